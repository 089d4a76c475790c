//! Which recent transactions did not commit, for `pg_xact_status`. Reading data never needs this, since a rollback leaves no
//! trace. It is for the client that lost its connection during a commit, and asks what happened.

use std::collections::BTreeMap;
use std::ops::Range;

use base::codec::{Put, Reader};
use base::{Lsn, Result, Xid, bail};

use crate::engine::{Core, Engine};
use crate::mvcc::commit_log::Status;

/// The most runs of ids that are kept. Beyond this, the oldest run is forgotten, and with it every outcome before it.
const MAX_RUNS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnOutcome {
    InProgress,
    Committed,
    Aborted,
}

#[derive(Clone)]
pub(crate) struct Outcomes {
    known_from: Xid,
    /// Runs of ids: the first of each, and the one after its last.
    uncommitted: BTreeMap<u64, u64>,
}

impl Outcomes {
    pub fn since(known_from: Xid) -> Outcomes {
        Outcomes { known_from, uncommitted: BTreeMap::new() }
    }

    /// Adds ids, none of which may be below those that were added before.
    pub fn add_uncommitted(&mut self, xids: Range<u64>) {
        match self.uncommitted.last_entry() {
            Some(mut last) if *last.get() >= xids.start => *last.get_mut() = xids.end.max(*last.get()),
            _ => _ = self.uncommitted.insert(xids.start, xids.end),
        }
        while self.uncommitted.len() > MAX_RUNS {
            self.known_from = self.uncommitted.pop_first().map_or(self.known_from, |run| Xid(run.1));
        }
    }

    pub fn set_committed(&mut self, Xid(xid): Xid) {
        let Some(run) = self.run_with(Xid(xid)) else { return };
        self.uncommitted.remove(&run.start);
        self.uncommitted.extend([(run.start, xid), (xid + 1, run.end)].into_iter().filter(|part| part.0 < part.1));
    }

    /// Forgets what it was told about `end` and later ids.
    pub fn truncate(&mut self, end: Xid) {
        self.uncommitted.split_off(&end.0);
        if let Some(mut last) = self.uncommitted.last_entry() {
            *last.get_mut() = end.0.min(*last.get());
        }
    }

    fn run_with(&self, xid: Xid) -> Option<Range<u64>> {
        self.uncommitted.range(..=xid.0).next_back().map(|(&start, &end)| start..end).filter(|run| xid.0 < run.end)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.known_from.0);
        out.put_varint(self.uncommitted.len() as u64);
        for (&start, &end) in &self.uncommitted {
            out.put_varint(start);
            out.put_varint(end - start);
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Outcomes> {
        let (known_from, count) = (Xid(reader.varint()?), reader.varint()?);
        let run = |_| reader.varint().and_then(|start| Ok((start, start.saturating_add(reader.varint()?))));
        Ok(Outcomes { known_from, uncommitted: (0..count).map(run).collect::<Result<_>>()? })
    }
}

impl Core {
    /// The outcomes of all ids before `end`, for a checkpoint. One that is still open counts as not committed.
    pub(crate) fn outcomes_before(&self, end: Xid) -> Result<Outcomes> {
        let settled = self.commit_log.settled();
        let mut open = Vec::new();
        for xid in settled.0..end.0 {
            let status = self.commit_log.status(Xid(xid))?;
            let is_aborted = status == Status::ANCIENT && self.outcomes.lock().run_with(Xid(xid)).is_some();
            if is_aborted || !matches!(status, Status::Committed { .. }) {
                open.push(xid);
            }
        }
        let mut outcomes = self.outcomes.lock().clone();
        outcomes.truncate(settled);
        for xid in open {
            outcomes.add_uncommitted(xid..xid + 1);
        }
        Ok(outcomes)
    }
}

impl Engine {
    /// A transaction's outcome, and the LSN that a session must [observe](crate::Txn::observe) before it tells a client.
    /// `None` if the transaction is too old to be remembered.
    pub fn outcome(&self, xid: Xid) -> Result<Option<(TxnOutcome, Lsn)>> {
        if xid >= self.0.commit_log.next_xid() {
            bail!(INVALID_PARAMETER_VALUE, "transaction ID {xid} is in the future");
        }
        Ok(match self.0.commit_log.status(xid)? {
            Status::ANCIENT => {
                let outcomes = self.0.outcomes.lock();
                let outcome =
                    if outcomes.run_with(xid).is_some() { TxnOutcome::Aborted } else { TxnOutcome::Committed };
                (xid >= outcomes.known_from).then_some((outcome, Lsn(0)))
            }
            Status::Committed { lsn, .. } => Some((TxnOutcome::Committed, lsn)),
            Status::Aborting | Status::Aborted { .. } => Some((TxnOutcome::Aborted, Lsn(0))),
            Status::Starting(_) | Status::Running(_) => Some((TxnOutcome::InProgress, Lsn(0))),
        })
    }
}
