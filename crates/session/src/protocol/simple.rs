//! The simple query protocol: any number of statements, without parameters, as one transaction unless they say otherwise.
//!
//! Statements that differ only in their literals share a plan, which is known as auto-parameterization. So `SELECT a FROM t
//! WHERE id = 7` is neither parsed nor planned once `... id = 5` has run.

use base::{Error, Result};
use syntax::Arena;
use types::Env;

use crate::context::Context;
use crate::plans::{MAX_CACHED_TEXT_BYTES, PlanHandle, PlanKey};
use crate::protocol::outcome::Fetch;
use crate::protocol::statement::PreparedKind;
use crate::{Client, Completion, Session, Status, locate};

impl Session {
    pub fn run_script(&mut self, text: &str, client: &mut dyn Client) -> Result<()> {
        self.unnamed = None;
        self.close_portal("");
        self.cx.begin_statement();
        self.cx.show_running(text);
        self.cx.log_statement(text);
        self.require_safe_quotes(text)?;
        let completion = match self.run_by_shape(text, client) {
            Ok(Some(completion)) => Ok(completion),
            Ok(None) => self.run_statements(text, client),
            Err(error) => Err(error),
        };
        let completion = completion.map_err(|error| locate(error, text))?;
        // The last tag waits for the commit, which may still fail.
        self.sync()?;
        self.cx.send_notices(client);
        client.complete(completion);
        Ok(())
    }

    /// Returns the last statement's completion.
    fn run_statements(&mut self, text: &str, client: &mut dyn Client) -> Result<Completion> {
        let arena = Arena::new();
        let script = syntax::parse(&arena, text)?;
        for notice in script.notices {
            self.cx.notice(notice);
        }
        let mut last = None;
        for parsed in script.statements {
            self.cx.send_notices(client);
            if let Some(completion) = last {
                client.complete(completion);
                self.cx.end_statement();
                crate::protocol::client::flush_if_full(client, &mut self.cx)?;
                self.cx.begin_statement();
                runtime::yield_point()?;
            }
            if script.statements.len() > 1 {
                self.cx.transaction.widen();
            }
            PreparedKind::of(&parsed.statement).admit(&self.cx)?;
            // A statement that stands alone has tried this already.
            if script.statements.len() > 1
                && let Some(completion) =
                    self.run_by_shape(parsed.text, client).map_err(|error| shifted(error, parsed.offset))?
            {
                last = Some(completion);
                continue;
            }
            let mut outcome = self.start(&parsed.statement, text, client)?;
            let binary = &outcome.binary();
            if let Some(columns) = outcome.columns() {
                client.columns(columns, binary);
            }
            let completion = outcome.fetch(&mut self.cx, Fetch { client, binary, max_rows: None });
            outcome.close(&mut self.cx);
            let completion = completion?;
            self.cx.note_completed(parsed.text, &Default::default(), completion);
            last = Some(completion);
        }
        Ok(last.unwrap_or(Completion::Empty))
    }

    /// Runs a statement by the plan of all those that differ from it only in their literals, if there is such a plan.
    fn run_by_shape(&mut self, text: &str, client: &mut dyn Client) -> Result<Option<Completion>> {
        if text.len() > MAX_CACHED_TEXT_BYTES || self.status() == Status::Failed || !self.fingerprint.scan(text) {
            return Ok(None);
        }
        let (cx, fingerprint) = (&mut self.cx, &self.fingerprint);
        let mut slot = self.by_fingerprint.get_mut(fingerprint.key());
        let mut known = slot.as_mut().and_then(|slot| slot.take());
        let is_valid = known.as_mut().map_or(Ok(false), |handle| handle.acquire(cx))?;
        let mut handle = match known {
            Some(handle) if is_valid => handle,
            _ => match plan_shape(cx, text, fingerprint) {
                Ok(handle) => handle,
                Err(error) if depends_on_text(&error) => return Ok(None),
                Err(error) => return Err(error),
            },
        };
        let (planned, state) = handle.state()?;
        let lifted = planned.auto_parameters.as_ref().expect("a fingerprint's plan has lifted literals");
        let completion = lifted.arguments(text, fingerprint, cx, &mut state.arguments).then(|| {
            if !handle.try_start(cx)? {
                return Ok(None);
            }
            if let Some(columns) = &handle.planned.columns {
                client.columns(columns, &[]);
            }
            let completion = handle.fetch(cx, Fetch { client, binary: &[], max_rows: None })?;
            cx.note_completed(text, &handle.planned.counts, completion);
            Ok(Some(completion))
        });
        handle.finish(cx);
        match slot {
            _ if !handle.is_reusable() => {}
            Some(slot) => *slot = Some(handle),
            None => self.by_fingerprint.insert(fingerprint.key(), Some(handle)),
        }
        completion.unwrap_or(Ok(None))
    }
}

/// Makes an error's offset in a statement one in its script, where the statement begins at `start`.
fn shifted(mut error: Error, start: u32) -> Error {
    error.offset = error.offset.map(|offset| start + offset);
    error
}

pub(crate) fn plan_shape(cx: &mut Context, text: &str, fingerprint: &syntax::Fingerprint) -> Result<Box<PlanHandle>> {
    cx.find_or_make_plan(PlanKey::Fingerprint(fingerprint.key()), |cx| {
        let arena = Arena::new();
        let script = syntax::parse(&arena, text)?;
        match script.statements {
            [only]
                if script.notices.is_empty() && matches!(PreparedKind::of(&only.statement), PreparedKind::Planned) =>
            {
                binder::bind_auto_parameterized(cx, &only.statement, text, fingerprint)
                    .map(|(statement, lifted)| (statement, Some(lifted)))
            }
            _ => Err(Error::unsupported("sharing this statement's plan")),
        }
    })
}

/// Whether an error may be due to the literals having become parameters, unlike a lock time-out or a cancel request.
pub(crate) fn depends_on_text(error: &Error) -> bool {
    ["0A", "22", "42"].iter().any(|class| error.code.as_str().starts_with(class))
}
