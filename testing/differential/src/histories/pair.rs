//! A session on each server, and the rules by which their answers are compared.

use std::io;

use sqltest::{Address, Connection};

use super::step::{ANOTHER_ACTION, Request, RowOrder, Step};

/// The classes of errors that a row's values cause, as opposed to the statement's text.
const ROW_ERRORS: &[&str] = &["21", "22", "23", "27", "44", "P0", "42501"];
/// The errors that arise between two rows, and so may depend on which is changed first.
const COLLISIONS: &[&str] = &["23505", "23P01", "23503", "23001", "27000"];
const NO_ROWS: &[&str] = &["INSERT 0 0", "UPDATE 0", "DELETE 0", "SELECT 0"];
/// No SQL may bring these about.
const BREAKDOWNS: &[&str] = &["XX", "lost"];
/// PostgreSQL 18 fails with an ordinary code on a partition's generated column of a domain, and on WHERE CURRENT OF once the
/// cursor has pruned a partition.
const MISLABELLED_BREAKDOWNS: &[&str] =
    &["has wrong type", "query-specified row type do not match", "does not have a FOR UPDATE/SHARE reference"];

pub struct Pair {
    pub trunkline: Connection,
    pub postgres: Connection,
}

pub enum Verdict {
    Succeeded,
    /// On both servers.
    Failed,
    /// Trunkline says that it lacks a feature, with this message. The step has had no effect on either server.
    Unsupported(String),
    /// Trunkline's outcome may be right, but the servers now hold different rows.
    Diverged,
    Differs(Difference),
}

#[derive(Clone)]
pub struct Difference {
    /// Is equal for differences that probably have one cause.
    pub signature: String,
    pub detail: String,
}

enum Answer {
    /// Columns, rows and tags, sorted.
    Lines(Vec<String>),
    Error {
        code: String,
        message: String,
    },
}

impl Answer {
    fn code(&self) -> &str {
        match self {
            Answer::Lines(_) => "ok",
            Answer::Error { code, .. } => code,
        }
    }

    fn is_one_of(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.code().starts_with(code))
    }

    fn is_breakdown_of_postgres(&self) -> bool {
        let is_mislabelled = |message: &str| MISLABELLED_BREAKDOWNS.iter().any(|part| message.contains(part));
        self.is_one_of(BREAKDOWNS) || matches!(self, Answer::Error { message, .. } if is_mislabelled(message))
    }

    fn describe(&self, other: &Answer) -> String {
        match (self, other) {
            (Answer::Error { code, message }, _) => format!("{code} {message}"),
            (Answer::Lines(lines), Answer::Lines(others)) => {
                let only: Vec<_> = lines.iter().filter(|line| !others.contains(line)).take(6).collect();
                format!("{} lines, and only here {only:?}", lines.len())
            }
            (Answer::Lines(lines), _) => format!("{:?}", &lines[..lines.len().min(6)]),
        }
    }
}

impl Pair {
    pub fn open(trunkline: &Address, postgres: &Address) -> io::Result<Pair> {
        Ok(Pair { trunkline: Connection::open(trunkline)?, postgres: Connection::open(postgres)? })
    }

    pub fn require(&mut self, sql: &str) -> io::Result<()> {
        self.postgres.require(sql)?;
        self.trunkline.require(sql)
    }

    /// Fails only if PostgreSQL is lost.
    pub fn play(&mut self, step: &Step) -> io::Result<Verdict> {
        let request = step.request();
        let ours = match ask(&mut self.trunkline, &request) {
            Ok(answer) => answer,
            Err(error) => Answer::Error { code: "lost".to_owned(), message: error.to_string() },
        };
        if let Answer::Error { code, message } = &ours
            && code == "0A000"
        {
            let is_supported = self.rehearse(&request)?.code() == "ok";
            return Ok(if is_supported { Verdict::Unsupported(without_names(message)) } else { Verdict::Failed });
        }
        let theirs = ask(&mut self.postgres, &request)?;
        if ["ALTER", "ROLLBACK", "SET timezone"].iter().any(|start| request.sql.starts_with(start)) {
            // The plans that it caches for routines follow neither a field's new name or type, nor a literal's new
            // meaning. A new session's would.
            self.postgres.require("DISCARD PLANS")?;
        }
        match (&ours, &theirs) {
            (Answer::Lines(ours), Answer::Lines(theirs)) if ours == theirs => return Ok(Verdict::Succeeded),
            (Answer::Lines(_), Answer::Lines(_)) => {}
            _ if ours.is_one_of(BREAKDOWNS) => {}
            _ if theirs.is_breakdown_of_postgres() => return Ok(Verdict::Diverged),
            // A comparison with no collation fails if it is made, and a plan decides whether it is.
            (Answer::Error { message, .. }, Answer::Lines(_)) | (Answer::Lines(_), Answer::Error { message, .. })
                if message.contains("which collation to use for string")
                    && (step.changes_only_rows() || request.sql.contains(" MATERIALIZED VIEW ")) =>
            {
                return Ok(Verdict::Diverged);
            }
            _ if ours.code() == theirs.code() || has_two_faults(step, &ours, &theirs) => return Ok(Verdict::Failed),
            _ => {
                if let Some(verdict) = self.explain_by_row_order(step, &ours, &theirs)? {
                    return Ok(verdict);
                }
                if let Some(verdict) = self.explain_by_folding(request, &ours, &theirs)? {
                    return Ok(verdict);
                }
            }
        }
        let cause = match (&ours, &theirs) {
            (Answer::Error { message, .. }, _) | (_, Answer::Error { message, .. }) => without_names(message),
            _ => "other rows".to_owned(),
        };
        Ok(Verdict::Differs(Difference {
            signature: format!("{}: {} for {}: {cause}", step.label, ours.code(), theirs.code()),
            detail: format!("Trunkline: {}\nPostgreSQL: {}", ours.describe(&theirs), theirs.describe(&ours)),
        }))
    }

    /// What PostgreSQL would answer. The effects are rolled back.
    fn rehearse(&mut self, request: &Request) -> io::Result<Answer> {
        let (begin, end) = match self.postgres.in_transaction() {
            true => ("SAVEPOINT rehearsal", "ROLLBACK TO rehearsal; RELEASE rehearsal"),
            false => ("BEGIN", "ROLLBACK"),
        };
        self.postgres.require(begin)?;
        let answer = ask(&mut self.postgres, request)?;
        self.postgres.require(end)?;
        // A rollback leaves a prepared statement.
        if let ["PREPARE", name, ..] = request.sql.split(' ').collect::<Vec<_>>()[..]
            && answer.code() == "ok"
        {
            self.postgres.require(&format!("DEALLOCATE {name}"))?;
        }
        Ok(answer)
    }

    /// PostgreSQL computes constants and parameters as it plans, so it may fail on a value that no row needs, or before an
    /// earlier row has failed in another way. Its own generic plans do neither.
    fn explain_by_folding(&mut self, request: Request, ours: &Answer, theirs: &Answer) -> io::Result<Option<Verdict>> {
        let has_unused_parts = request.sql.starts_with("MERGE") || request.sql.contains(" DO UPDATE ");
        let is_computed_late = has_unused_parts || request.parameters.is_some() || request.sql.contains("), (");
        let verdict = match ours {
            Answer::Error { .. } if ours.is_one_of(ROW_ERRORS) && is_computed_late => Verdict::Failed,
            Answer::Lines(lines) if has_unused_parts || lines.iter().any(|line| NO_ROWS.contains(&line.as_str())) => {
                Verdict::Diverged
            }
            _ => return Ok(None),
        };
        let planning = Request { sql: format!("EXPLAIN {}", request.sql), ..request };
        let fails_in_planning =
            theirs.is_one_of(&["22"]) && ask(&mut self.postgres, &planning)?.code() == theirs.code();
        Ok(fails_in_planning.then_some(verdict))
    }

    fn explain_by_row_order(&mut self, step: &Step, ours: &Answer, theirs: &Answer) -> io::Result<Option<Verdict>> {
        let both_fail_on_a_row = ours.is_one_of(ROW_ERRORS) && theirs.is_one_of(ROW_ERRORS);
        let count = match &step.order {
            RowOrder::Fixed => return Ok(None),
            RowOrder::DecidesError => return Ok(both_fail_on_a_row.then_some(Verdict::Failed)),
            RowOrder::DecidesCollisions(count) => Step::new("count", format!("SELECT ({count}) > 1")).request(),
        };
        // The rows are counted on a server where the step has failed, and so has left them as they were.
        let (verdict, unchanged) = if both_fail_on_a_row {
            (Verdict::Failed, &mut self.postgres)
        } else if ours.code() == "ok" && theirs.is_one_of(COLLISIONS) {
            (Verdict::Diverged, &mut self.postgres)
        } else if theirs.code() == "ok" && ours.is_one_of(COLLISIONS) {
            (Verdict::Diverged, &mut self.trunkline)
        } else {
            return Ok(None);
        };
        let is_one_row =
            matches!(ask(unchanged, &count)?, Answer::Lines(lines) if lines.iter().any(|line| line == "f"));
        Ok(if is_one_row { None } else { Some(verdict) })
    }
}

/// A statement with two faults may report either. One fault under two codes shows by its message. But the order in which
/// a row meets its checks is fixed, unless the statement is made of several actions.
fn has_two_faults(step: &Step, ours: &Answer, theirs: &Answer) -> bool {
    let (Answer::Error { message: one, .. }, Answer::Error { message: other, .. }) = (ours, theirs) else {
        return false;
    };
    let both_fail_on_a_row = ours.is_one_of(ROW_ERRORS) && theirs.is_one_of(ROW_ERRORS);
    // Indexes are tested in the order of their OIDs, and PostgreSQL gives one a new OID when it is rebuilt for a new type.
    let both_fail_in_an_index = [ours, theirs].iter().all(|answer| answer.is_one_of(&["23505", "23P01"]));
    let is_order_open = !both_fail_on_a_row || both_fail_in_an_index || step.text.contains(ANOTHER_ACTION);
    without_names(one) != without_names(other) && is_order_open
}

/// A statement that fails inside a transaction is rolled back alone, as with psql's ON_ERROR_ROLLBACK.
fn ask(connection: &mut Connection, request: &Request) -> io::Result<Answer> {
    let is_guarded = connection.in_transaction();
    if is_guarded {
        connection.require("SAVEPOINT step")?;
    }
    let mut lines = connection.attempt(&request.sql, request.parameters.as_deref(), &request.copy_data)?;
    if let Some(error) = lines.iter().find_map(|line| line.strip_prefix("ERROR ")) {
        if is_guarded && connection.in_transaction() {
            connection.require("ROLLBACK TO step")?;
        }
        let (_, message) = error.split_once(": ").unwrap_or_default();
        return Ok(Answer::Error { code: error[..5].to_owned(), message: message.to_owned() });
    }
    lines.retain(|line| !line.starts_with("NOTICE ") && !line.starts_with("WARNING "));
    lines.sort_unstable();
    Ok(Answer::Lines(lines))
}

/// A message without the quoted names and the numbers that differ between histories.
pub fn without_names(message: &str) -> String {
    let unquoted: Vec<_> = message.split('"').step_by(2).collect();
    let text = unquoted.join("_").replace(|character: char| character.is_ascii_digit(), "");
    text.split(' ').take(7).collect::<Vec<_>>().join(" ")
}
