//! One step of a history, as SQL with marks in it.
//!
//! - `«:text»` is a fragment that the shrinker may leave out. Fragments nest.
//! - `«tag:text»` is one that goes only together with all others of its tag, as a column goes with its values.
//! - `‹text›` is a value: a string literal in the simple protocol, and a parameter in the extended one.

use std::fmt;
use std::ops::Range;

/// Separates a COPY from its data.
pub const COPY_DATA: &str = "FROM STDIN;\n";
/// Ends each action of an ALTER TABLE but the last.
pub const ANOTHER_ACTION: &str = ",\n    »";

#[derive(Clone)]
pub struct Step {
    /// What kind of step it is. Failures are grouped by this.
    pub label: &'static str,
    pub text: String,
    pub is_extended: bool,
    pub order: RowOrder,
}

/// How far the outcome of a step may depend on the order in which a server meets rows, which SQL leaves open.
#[derive(Clone)]
pub enum RowOrder {
    Fixed,
    /// Any of the rows may be the first to fail.
    DecidesError,
    /// The step changes the rows that this query counts. If they are several, any may be the first to fail, and one may
    /// collide with the old key of another that has not had its turn yet.
    DecidesCollisions(String),
}

/// What is sent to a server.
pub struct Request {
    pub sql: String,
    pub parameters: Option<Vec<String>>,
    pub copy_data: String,
}

pub struct Fragment {
    pub tag: String,
    /// Its place in the text, with its marks.
    pub bytes: Range<usize>,
}

impl Step {
    pub fn new(label: &'static str, text: String) -> Step {
        Step { label, text, is_extended: false, order: RowOrder::Fixed }
    }

    /// Whether it reads or writes rows, or changes the session's settings.
    pub fn changes_only_rows(&self) -> bool {
        let verbs = ["SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "WITH", "CALL", "SET", "RESET"];
        verbs.iter().any(|verb| self.text.starts_with(verb))
    }

    pub fn request(&self) -> Request {
        let (mut sql, mut parameters) = (String::new(), Vec::new());
        let mut characters = self.text.chars();
        while let Some(character) = characters.next() {
            match character {
                '«' => _ = characters.find(|&next| next == ':'),
                '»' => {}
                '‹' => {
                    let value: String = characters.by_ref().take_while(|&next| next != '›').collect();
                    if self.is_extended {
                        parameters.push(value);
                        sql += &format!("${}", parameters.len());
                    } else {
                        sql += &format!("'{}'", value.replace('\'', "''"));
                    }
                }
                other => sql.push(other),
            }
        }
        let mut copy_data = String::new();
        if let Some(at) = sql.find(COPY_DATA) {
            copy_data = sql.split_off(at + COPY_DATA.len());
            sql.truncate(sql.len() - ";\n".len());
        }
        Request { sql, parameters: self.is_extended.then_some(parameters), copy_data }
    }

    /// In the order in which they begin.
    pub fn fragments(&self) -> Vec<Fragment> {
        let (mut fragments, mut open) = (Vec::new(), Vec::new());
        for (at, character) in self.text.char_indices() {
            let after = at + character.len_utf8();
            if character == '«' {
                let (tag, _) = self.text[after..].split_once(':').expect("a fragment has a tag");
                open.push(fragments.len());
                fragments.push(Fragment { tag: tag.to_owned(), bytes: at..at });
            } else if character == '»' {
                fragments[open.pop().expect("fragments nest")].bytes.end = after;
            }
        }
        fragments
    }
}

/// As psql reads it.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Request { sql, parameters, copy_data } = self.request();
        match parameters {
            None if self.text.contains(COPY_DATA) => write!(f, "{sql};\n{copy_data}\\."),
            None => write!(f, "{sql};"),
            Some(parameters) => {
                write!(f, "{sql} \\bind")?;
                for value in parameters {
                    write!(f, " '{}'", value.replace('\\', "\\\\").replace('\'', "''"))?;
                }
                write!(f, " \\g")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_become_literals_or_parameters() {
        let mut step = Step::new("read", "SELECT 1«c1:, ‹it's›«:::text»»".to_owned());
        assert_eq!(step.to_string(), "SELECT 1, 'it''s'::text;");
        step.is_extended = true;
        assert_eq!(step.to_string(), "SELECT 1, $1::text \\bind 'it''s' \\g");
        let tags: Vec<_> = step.fragments().into_iter().map(|fragment| fragment.tag).collect();
        assert_eq!(tags, ["c1", ""]);
    }
}
