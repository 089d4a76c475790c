//! The notices that could not be sent when they were raised, as on a compute thread. They wait for the next that can, or for the
//! end of their statement.

use base::{Error, Severity, error};

/// A function may raise them without end.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Notices {
    waiting: Vec<Error>,
    bytes: usize,
}

impl Notices {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn push(&mut self, notice: Error) {
        if self.bytes > MAX_BYTES {
            return;
        }
        let texts = [&notice.detail, &notice.hint, &notice.context].into_iter().flatten().chain([&notice.message]);
        self.bytes += size_of_val(&*notice) + texts.map(String::len).sum::<usize>();
        self.waiting.push(notice);
        if self.bytes > MAX_BYTES {
            let warning = error!(PROGRAM_LIMIT_EXCEEDED, "any further notices of this statement are left out");
            self.waiting.push(warning.severity(Severity::Warning));
        }
    }

    pub fn take(&mut self) -> Vec<Error> {
        std::mem::take(self).waiting
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_ends_with_one_warning() {
        let mut notices = Notices::default();
        for _ in 0..9 {
            notices.push(Error::new(base::SqlState::WARNING, "x".repeat(MAX_BYTES / 2)));
        }
        let codes: Vec<_> = notices.take().iter().map(|notice| notice.code).collect();
        assert_eq!(codes, [base::SqlState::WARNING, base::SqlState::WARNING, base::SqlState::PROGRAM_LIMIT_EXCEEDED]);
    }
}
