//! A script: reading it, running it and writing it back.

use std::collections::hash_map::{Entry, HashMap};
use std::{fmt, io};

use crate::{Address, Connection};

pub struct Script {
    steps: Vec<Step>,
    /// Comments after the last step.
    tail: String,
}

#[derive(Default)]
struct Step {
    /// Everything up to the answer as it was written, with the comments before it.
    source: String,
    line: usize,
    connection: String,
    timing: Timing,
    sql: String,
    parameters: Option<Vec<String>>,
    copy_data: String,
    answer: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Timing {
    #[default]
    AtOnce,
    Waits,
    Resumes,
}

/// A step whose answer was not the one in the script.
pub struct Change {
    line: usize,
    sql: String,
    expected: Vec<String>,
    actual: Vec<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.line, self.sql)?;
        self.expected.iter().try_for_each(|line| writeln!(f, "  - {line}"))?;
        self.actual.iter().try_for_each(|line| writeln!(f, "  + {line}"))
    }
}

impl Step {
    fn starting_with(first: &str, line: usize, comments: String) -> Step {
        let heading = first.split_once(':').and_then(|(heading, sql)| {
            let (connection, timing) = match heading.split_once(' ') {
                None => (heading, Timing::AtOnce),
                Some((connection, "waits")) => (connection, Timing::Waits),
                Some((connection, "resumes")) => (connection, Timing::Resumes),
                Some(_) => return None,
            };
            connection.chars().all(char::is_alphanumeric).then_some((connection, timing, sql.trim_start()))
        });
        let (connection, timing, sql) = heading.unwrap_or(("", Timing::AtOnce, first));
        Step {
            source: comments,
            line,
            connection: connection.to_owned(),
            timing,
            sql: sql.to_owned(),
            ..Step::default()
        }
    }

    fn is_complete(&self) -> bool {
        self.sql.ends_with(';') || self.timing == Timing::Resumes
    }

    fn run(&self, connection: &mut Connection) -> io::Result<Vec<String>> {
        if self.timing != Timing::Resumes {
            connection.send(&self.sql, self.parameters.as_deref())?;
        }
        if self.timing == Timing::Waits && connection.stays_silent()? {
            return Ok(vec!["waiting".to_owned()]);
        }
        connection.answer(&self.copy_data)
    }
}

impl Script {
    pub fn parse(text: &str) -> io::Result<Script> {
        let (mut steps, mut comments) = (Vec::<Step>::new(), String::new());
        for (number, line) in (1..).zip(text.lines()) {
            let rest = line.get(2..).unwrap_or_default();
            match (steps.last_mut(), line.chars().next()) {
                (Some(step), _) if !step.is_complete() => step.sql.extend(["\n", line]),
                (_, None | Some('#')) => {
                    comments.extend([line, "\n"]);
                    continue;
                }
                (Some(step), Some('>')) => {
                    step.answer.push(rest.to_owned());
                    continue;
                }
                (Some(step), Some('<')) => step.copy_data.extend([rest, "\n"]),
                (Some(step), Some('$')) => {
                    step.parameters = Some(rest.split_terminator(" | ").map(str::to_owned).collect())
                }
                _ => steps.push(Step::starting_with(line, number, std::mem::take(&mut comments))),
            }
            if let Some(step) = steps.last_mut() {
                step.source.extend([line, "\n"]);
            }
        }
        match steps.last().filter(|step| !step.is_complete()) {
            Some(step) => Err(io::Error::other(format!("the statement at line {} has no semicolon", step.line))),
            None => Ok(Script { steps, tail: comments }),
        }
    }

    pub fn is_recorded(&self) -> bool {
        !self.is_marked("# Not recorded")
    }

    /// The ICU locale that its database is to have, if any.
    pub fn icu_locale(&self) -> Option<&str> {
        self.steps.first()?.source.strip_prefix("# ICU locale ")?.lines().next()
    }

    fn is_marked(&self, mark: &str) -> bool {
        self.steps.first().is_some_and(|step| step.source.starts_with(mark))
    }

    /// Runs every step, and keeps the server's answers in place of the script's.
    pub fn run(&mut self, server: &Address) -> io::Result<Vec<Change>> {
        let (mut connections, mut changes) = (HashMap::new(), Vec::new());
        let has_codes_only = self.is_marked("# Codes only");
        for step in &mut self.steps {
            let connection = match connections.entry(step.connection.clone()) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(slot) => slot.insert(Connection::open(server)?),
            };
            let mut actual =
                step.run(connection).map_err(|error| io::Error::other(format!("line {}: {error}", step.line)))?;
            if has_codes_only {
                for error in actual.iter_mut().filter(|line| line.starts_with("ERROR ")) {
                    error.truncate("ERROR 00000".len());
                }
            }
            if actual != step.answer {
                let expected = std::mem::replace(&mut step.answer, actual.clone());
                changes.push(Change { line: step.line, sql: step.sql.clone(), expected, actual });
            }
        }
        Ok(changes)
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            f.write_str(&step.source)?;
            step.answer.iter().try_for_each(|line| writeln!(f, ">{}{line}", if line.is_empty() { "" } else { " " }))?;
        }
        f.write_str(&self.tail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_written_back_as_it_was_read() {
        let text = "# Why.\nSELECT $1::text,\n> 2;\n$ a | b\n> x\n>\n\nb waits: COPY t FROM STDIN;\n< 1\nb resumes:\n> COPY 1\n# End.\n";
        let script = Script::parse(text).unwrap();
        assert_eq!(script.to_string(), text);
        let [select, copy, resume] = &script.steps[..] else { panic!("not three steps") };
        assert_eq!((select.sql.as_str(), select.connection.as_str()), ("SELECT $1::text,\n> 2;", ""));
        assert_eq!((copy.copy_data.as_str(), copy.connection.as_str()), ("1\n", "b"));
        assert_eq!(resume.answer, ["COPY 1"]);
    }
}
