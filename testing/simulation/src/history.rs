//! What committed SERIALIZABLE transactions read and wrote, and whether some serial order explains it: that is, whether their
//! direct serialization graph (Adya, 1999) has no cycle.

use std::ops::{Bound, RangeBounds};

use base::{RowId, TreeId};

use crate::model::{CommitNo, Model, Row};

#[derive(Clone)]
pub enum Read {
    Table,
    Row(RowId),
    /// Of the unique index alone, by the two bytes that vary.
    Keys(Bound<[u8; 2]>, Bound<[u8; 2]>),
}

impl Read {
    fn is_changed_by(&self, id: RowId, old: Option<&Row>, new: Option<&Row>) -> bool {
        match *self {
            Read::Table => old != new,
            Read::Row(read) => read == id && old != new,
            Read::Keys(lower, upper) => {
                let entry =
                    |row: Option<&Row>| row.map(|row| [row[0], row[1]]).filter(|key| (lower, upper).contains(key));
                entry(old) != entry(new)
            }
        }
    }
}

#[derive(Clone)]
pub struct Committed {
    /// How many commits its snapshot saw.
    pub view: CommitNo,
    /// `None` if it wrote nothing.
    pub commit: Option<CommitNo>,
    pub reads: Vec<(TreeId, Read)>,
}

/// Panics if the dependencies have a cycle. Every writer of the tables that were read must be in the history.
pub fn assert_serializable(model: &Model, ignored: TreeId) {
    let history = &model.history;
    let by_commit = |commit| history.iter().position(|transaction| transaction.commit == Some(commit));
    let mut edges = Vec::new();
    for (&(table, id), versions) in model.versions.iter().filter(|(key, _)| key.0 != ignored) {
        for (index, (commit, new)) in versions.iter().enumerate() {
            let (Some(writer), before) = (by_commit(*commit), index.checked_sub(1).map(|index| &versions[index]))
            else {
                continue;
            };
            edges.extend(before.and_then(|before| by_commit(before.0)).map(|earlier| (earlier, writer)));
            let is_changed =
                |read: &Read| read.is_changed_by(id, before.and_then(|before| before.1.as_ref()), new.as_ref());
            for (reader, transaction) in history.iter().enumerate().filter(|&(reader, _)| reader != writer) {
                if transaction.reads.iter().any(|read| read.0 == table && is_changed(&read.1)) {
                    edges.push(if *commit <= transaction.view { (writer, reader) } else { (reader, writer) });
                }
            }
        }
    }
    edges.sort_unstable();
    edges.dedup();
    // Whatever depends on nothing can go first. A cycle is what is left when nothing can.
    loop {
        let (mut must_wait, before) = (vec![false; history.len()], edges.len());
        for &(_, later) in &edges {
            must_wait[later] = true;
        }
        edges.retain(|edge| must_wait[edge.0]);
        if edges.len() == before {
            return assert_eq!(edges, [], "no serial order explains these transactions");
        }
    }
}
