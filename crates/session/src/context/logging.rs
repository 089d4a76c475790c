//! What a session writes to the server's log, as PostgreSQL's `log_` settings direct. No password gets there.

use std::borrow::Cow;

use base::{Error, Severity};
use syntax::ast::{Command, Statement};
use syntax::{Arena, without_passwords};
use types::Env;

use crate::cluster::maintenance::INTERNAL_PID;
use crate::context::Context;
use crate::{Completion, Session};
use monitoring::{Execution, StatementMemo};
use settings::Id;

const MAX_STATEMENT_BYTES: usize = 8 << 10;

/// The choices of `log_statement`. Each takes in those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Definition = 1,
    Modification,
    Any,
}

fn fit_for_log(statement: &str) -> Cow<'_, str> {
    without_passwords(&statement[..statement.floor_char_boundary(MAX_STATEMENT_BYTES)])
}

impl Session {
    /// `statement` is the one that has failed, if that is not the one last shown as running.
    #[cold]
    pub fn log_error(&self, error: &Error, statement: Option<&str>) {
        self.cx.log_message(error, statement);
    }
}

impl Context {
    pub fn log_message(&self, error: &Error, statement: Option<&str>) {
        let settings = &self.settings.current;
        if !settings.logs(error.severity) || self.pid == INTERNAL_PID {
            return;
        }
        let running = self.activity.running_statement();
        let statement = statement.unwrap_or(&running);
        let [detail, hint, context] =
            [&error.detail, &error.hint, &error.context].map(|text| text.as_deref().map(without_passwords));
        // A syntax error quotes the text that it has met, and that may be the password itself.
        let has_password = |text: &str| matches!(without_passwords(text), Cow::Owned(_));
        let message = match error.message.split_once('"') {
            Some((before, _)) if has_password(statement) || error.context.as_deref().is_some_and(has_password) => {
                format!("{before}<hidden>").into()
            }
            _ => without_passwords(&error.message),
        };
        let is_shown = !statement.is_empty() && settings.is_logged_under(Id::LogMinErrorStatement, error.severity);
        let statement = is_shown.then(|| fit_for_log(statement));
        let (pid, user, database, code) = (self.pid, self.user(), self.database(), error.code.as_str());
        let [detail, hint, context, statement] = [&detail, &hint, &context, &statement].map(Option::as_deref);
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(pid, user, database, code, detail, hint, context, statement, "{message}")
            };
        }
        match error.severity {
            Severity::Error | Severity::Fatal => log!(error),
            Severity::Warning => log!(warn),
            _ => log!(info),
        }
    }

    /// For each text that the client has the session run.
    #[inline]
    pub fn log_statement(&self, text: &str) {
        let wanted = self.settings.current.get(Id::LogStatement).as_int();
        if wanted > 0 && self.class_of_text(text) as i64 <= wanted {
            self.log_event("statement", Some(text), None);
        }
    }

    /// For a statement of the client's that has succeeded: logs it if it was slow, and counts it in `pg_stat_statements`.
    #[inline]
    pub fn note_completed(&self, text: &str, memo: &StatementMemo, completion: Completion) {
        let settings = &self.settings.current;
        let is_counted = settings.get(Id::StatementsTrack).as_int() > 0;
        let slow_micros = settings.limit(Id::LogMinDurationStatement);
        if !is_counted && slow_micros.is_none() {
            return;
        }
        let started_at = self.transaction.statement_timestamp;
        let micros = (types::datetime::clock() - started_at).max(0);
        if slow_micros.is_some_and(|slow| micros as u64 >= slow) {
            self.log_event("slow statement", Some(text), Some(micros));
        }
        if is_counted && completion != Completion::Empty {
            let rows = if let Completion::Count(_, rows) = completion { rows } else { 0 };
            let (role, database) = (self.identity.current, self.catalog.current().current_database());
            let execution = Execution { role, database, text, started_at, micros, rows };
            self.slot.cluster.statement_stats.record(memo, execution, settings.amount(Id::StatementsMax) as usize);
        }
    }

    #[cold]
    fn class_of_text(&self, text: &str) -> Class {
        let arena = Arena::new();
        let statements = syntax::parse(&arena, text).map_or(&[][..], |script| script.statements);
        statements.iter().map(|parsed| self.class_of(&parsed.statement)).min().unwrap_or(Class::Any)
    }

    fn class_of(&self, statement: &Statement) -> Class {
        match statement {
            Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_) => {
                Class::Modification
            }
            Statement::Copy(copy) if copy.is_from => Class::Modification,
            Statement::Command(Command::Truncate { .. }) => Class::Modification,
            Statement::Command(Command::Checkpoint | Command::Vacuum { .. } | Command::Reindex { .. }) => Class::Any,
            Statement::Command(Command::Lock { .. }) => Class::Any,
            Statement::Command(_) | Statement::AlterSystem(_) => Class::Definition,
            Statement::Explain { options, statement } if options.iter().any(|option| option.name.name == "analyze") => {
                self.class_of(statement)
            }
            Statement::Prepare { body, .. } => self.class_of(&body.statement),
            Statement::Execute { name, .. } => {
                self.named.get(*name).map_or(Class::Any, |named| self.class_of_text(&named.statement.text))
            }
            _ => Class::Any,
        }
    }

    #[cold]
    pub fn log_event(&self, what: &str, statement: Option<&str>, micros: Option<i64>) {
        if self.settings.current.logs(Severity::Log) && self.pid != INTERNAL_PID {
            let (pid, user, database) = (self.pid, self.user(), self.database());
            let (duration_ms, statement) = (micros.map(|micros| micros as f64 / 1000.0), statement.map(fit_for_log));
            tracing::info!(pid, user, database, duration_ms, statement = statement.as_deref(), "{what}");
        }
    }
}
