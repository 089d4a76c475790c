//! `pg_snapshot`, and `txid_snapshot`, its older name. A value is its canonical text.

use std::fmt;

use base::{Result, bail};

use crate::def::{IoFunctions, invalid_binary, take};
use crate::{Type, Value};

/// Which transactions had ended at some moment.
pub struct Snapshot {
    /// Every transaction below this id had ended.
    pub xmin: u64,
    /// No transaction from this id on had ended.
    pub xmax: u64,
    /// The transactions in between that were still in progress, in order.
    pub open: Vec<u64>,
}

impl Snapshot {
    pub fn parse(text: &str) -> Result<Snapshot> {
        let read = || {
            let (xmin, rest) = text.split_once(':')?;
            let (xmax, open) = rest.split_once(':')?;
            let id = |digits: &str| digits.trim_ascii_start().parse().ok();
            let open = open.split_terminator(',').map(id).collect::<Option<_>>()?;
            Snapshot { xmin: id(xmin)?, xmax: id(xmax)?, open }.checked()
        };
        read().ok_or_else(|| Type::PG_SNAPSHOT.def().invalid_text(text))
    }

    fn checked(mut self) -> Option<Snapshot> {
        self.open.dedup();
        let span = self.xmin..self.xmax;
        let is_sound = self.open.is_sorted() && self.open.iter().all(|id| span.contains(id));
        (is_sound && (1..=self.xmax).contains(&self.xmin)).then_some(self)
    }

    pub fn sees(&self, id: u64) -> bool {
        id < self.xmax && self.open.binary_search(&id).is_err()
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:", self.xmin, self.xmax)?;
        self.open.iter().enumerate().try_for_each(|(i, id)| write!(f, "{}{id}", if i == 0 { "" } else { "," }))
    }
}

impl From<Snapshot> for Value {
    fn from(snapshot: Snapshot) -> Value {
        snapshot.to_string().into()
    }
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| Snapshot::parse(text).map(|snapshot| *slot = snapshot.into()),
    print: |_, value, _, out| {
        out.extend_from_slice(value.as_str().as_bytes());
        Ok(())
    },
    receive: |_, mut bytes, slot| {
        let count = u32::from_be_bytes(take(&mut bytes)?);
        let mut id = || take(&mut bytes).map(u64::from_be_bytes);
        let snapshot = Snapshot { xmin: id()?, xmax: id()?, open: (0..count).map(|_| id()).collect::<Result<_>>()? };
        let Some(snapshot) = snapshot.checked() else {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid external pg_snapshot data");
        };
        *slot = snapshot.into();
        if bytes.is_empty() { Ok(()) } else { Err(invalid_binary()) }
    },
    send: |_, value, out| {
        let Snapshot { xmin, xmax, open } = Snapshot::parse(value.as_str()).expect("input is checked");
        out.extend((open.len() as u32).to_be_bytes());
        out.extend([xmin, xmax].into_iter().chain(open).flat_map(u64::to_be_bytes));
        Ok(())
    },
};
