//! SQL text that remembers how it was put together, so that it can be made smaller.

use std::fmt;

#[derive(Clone)]
pub enum Sql {
    Text(String),
    Parts(Vec<Sql>),
    /// It may be replaced by `simplest`, or by a part of its own that has the same `simplest`.
    Optional {
        full: Box<Sql>,
        simplest: &'static str,
    },
}

/// Joins anything that converts to [`Sql`].
macro_rules! sql {
    ($($part:expr),* $(,)?) => { $crate::queries::text::Sql::Parts(vec![$($part.into()),*]) };
}
pub(crate) use sql;

impl<T: Into<String>> From<T> for Sql {
    fn from(text: T) -> Sql {
        Sql::Text(text.into())
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Sql::Text(text) => f.write_str(text),
            Sql::Parts(parts) => parts.iter().try_for_each(|part| part.fmt(f)),
            Sql::Optional { full, .. } => full.fmt(f),
        }
    }
}

impl Sql {
    pub fn or(self, simplest: &'static str) -> Sql {
        Sql::Optional { full: Box::new(self), simplest }
    }

    pub fn list(items: impl IntoIterator<Item = Sql>) -> Sql {
        Sql::Parts(items.into_iter().flat_map(|item| [", ".into(), item]).skip(1).collect())
    }

    /// Each text that one step of simplifying gives, the boldest first.
    pub fn smaller(&self) -> Vec<Sql> {
        match self {
            Sql::Text(_) => Vec::new(),
            Sql::Parts(parts) => {
                let with = |at: usize, part: Sql| Sql::Parts([&parts[..at], &[part], &parts[at + 1..]].concat());
                (0..parts.len())
                    .flat_map(|at| parts[at].smaller().into_iter().map(move |part| with(at, part)))
                    .collect()
            }
            Sql::Optional { full, simplest } => {
                let mut found = vec![Sql::from(*simplest)];
                full.add_parts_like(simplest, &mut found);
                found.extend(full.smaller().into_iter().map(|full| full.or(simplest)));
                found
            }
        }
    }

    fn add_parts_like(&self, wanted: &str, found: &mut Vec<Sql>) {
        match self {
            Sql::Text(_) => {}
            Sql::Parts(parts) => parts.iter().for_each(|part| part.add_parts_like(wanted, found)),
            Sql::Optional { simplest, .. } if *simplest == wanted && !wanted.is_empty() => found.push(self.clone()),
            Sql::Optional { full, .. } => full.add_parts_like(wanted, found),
        }
    }
}
