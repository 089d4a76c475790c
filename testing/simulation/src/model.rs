//! What the database should hold: a list of commits, in the order in which they became visible.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use base::{RowId, TreeId, Xid};

use crate::history::Committed;

pub type Row = Arc<[u8]>;
/// A row's new contents, or `None` if it is deleted.
pub type Changes = BTreeMap<(TreeId, RowId), Option<Row>>;
pub type Rows = BTreeMap<RowId, Row>;

/// A commit's place in the list, from 1. Zero stands for all that earlier lives left.
pub type CommitNo = usize;
pub type Version = (CommitNo, Option<Row>);

#[derive(Clone, Default)]
pub struct Model {
    /// For each row, its versions in order.
    pub versions: BTreeMap<(TreeId, RowId), Vec<Version>>,
    /// Transactions that have asked to commit, and that the model has not seen do so.
    pub offered: BTreeMap<Xid, Changes>,
    /// The commits, each with the number of a snapshot that sees it. No client has taken a snapshot in between.
    commits: Vec<(Xid, u64)>,
    /// Commits that became visible together. Their order in the WAL is not known.
    groups: Vec<Range<CommitNo>>,
    /// Commits that a client has been told of, or shown.
    promised: BTreeSet<CommitNo>,
    pub unlogged: BTreeSet<TreeId>,
    pub shutdown: Shutdown,
    /// This life's SERIALIZABLE transactions.
    pub history: Vec<Committed>,
}

/// How the last life that changed anything ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shutdown {
    #[default]
    Crash,
    /// The shutdown was cut short, before or after it counted.
    Unknown,
    Clean,
}

impl Model {
    /// Takes up offers that have just become visible.
    pub fn commit(&mut self, group: &[Xid], number: u64) {
        let first = self.commits() + 1;
        for (xid, changes) in group.iter().filter_map(|xid| self.offered.remove_entry(xid)) {
            self.commits.push((xid, number));
            for (key, row) in changes {
                self.versions.entry(key).or_default().push((self.commits.len(), row));
            }
        }
        if self.commits() >= first {
            self.groups.push(first..self.commits() + 1);
        }
    }

    pub fn commits(&self) -> CommitNo {
        self.commits.len()
    }

    pub fn commits_seen_by(&self, snapshot_number: u64) -> CommitNo {
        self.commits.partition_point(|commit| commit.1 <= snapshot_number)
    }

    pub fn xid_of(&self, commit: CommitNo) -> Xid {
        self.commits[commit - 1].0
    }

    pub fn place_of(&self, xid: Xid) -> CommitNo {
        1 + self.commits.iter().rposition(|committed| committed.0 == xid).expect("it has committed")
    }

    pub fn promise(&mut self, commits: impl IntoIterator<Item = CommitNo>) {
        self.promised.extend(commits);
    }

    /// Each set of commits that a crash may leave, the largest first: whole groups from the start, and part of the next.
    pub fn possible_survivors(&self) -> impl Iterator<Item = BTreeSet<CommitNo>> {
        let with_part_of = |group: &Range<CommitNo>| {
            let Range { start, end } = *group;
            let members = move |mask: u32| (start..end).filter(move |commit| mask >> (commit - start) & 1 == 1);
            (1..1 << group.len()).rev().map(move |mask| (0..start).chain(members(mask)).collect())
        };
        self.groups.iter().rev().flat_map(with_part_of).chain([BTreeSet::from([0])])
    }

    pub fn broken_promises(&self, survivors: &BTreeSet<CommitNo>) -> Vec<CommitNo> {
        self.promised.difference(survivors).copied().collect()
    }

    /// A row as the commits that are `seen` leave it, and the one that made it so.
    pub fn row(&self, table: TreeId, id: RowId, seen: impl Fn(CommitNo) -> bool) -> Version {
        let versions = self.versions.get(&(table, id)).map_or(&[][..], Vec::as_slice);
        versions.iter().rfind(|version| seen(version.0)).cloned().unwrap_or((0, None))
    }

    pub fn rows(&self, table: TreeId, seen: impl Fn(CommitNo) -> bool) -> Rows {
        let ids = self.versions.range((table, RowId(0))..(table, RowId(u64::MAX))).map(|(key, _)| key.1);
        ids.filter_map(|id| Some((id, self.row(table, id, &seen).1?))).collect()
    }

    pub fn begin_shutdown(&mut self) {
        self.shutdown = Shutdown::Unknown;
    }

    pub fn end_life(&mut self, was_closed: bool) {
        // Whether these got into the WAL is unknown.
        self.commit(&self.offered.keys().copied().collect::<Vec<_>>(), u64::MAX);
        match self.shutdown {
            _ if was_closed => {
                self.promise(0..=self.commits());
                self.shutdown = Shutdown::Clean;
            }
            // It may have been cut short before it marked the directory as in use.
            Shutdown::Clean => self.shutdown = Shutdown::Unknown,
            Shutdown::Crash | Shutdown::Unknown => {}
        }
    }

    /// Starts a life from what recovery was seen to leave.
    pub fn restart(&mut self, tables: BTreeMap<TreeId, Rows>) {
        let rows =
            tables.into_iter().flat_map(|(table, rows)| rows.into_iter().map(move |(id, row)| ((table, id), row)));
        self.versions = rows.map(|(key, row)| (key, vec![(0, Some(row))])).collect();
        (self.commits, self.groups, self.promised, self.shutdown, self.history) = Default::default();
    }
}
