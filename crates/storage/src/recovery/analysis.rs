//! The analysis pass: which transactions the WAL leaves open, and which trees it leaves in being.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base::{Error, Result, TreeId, Xid};

use crate::backup::Marker;
use crate::btree::TreeOptions;
use crate::mvcc::deletion_vector::{DeletionVector, VectorId};
use crate::mvcc::outcomes::Outcomes;
use crate::mvcc::undo::{MAX_UNDO_BYTES, Undo, UndoAddress};
use crate::recovery::control_file::{Control, ListedTree};
use crate::recovery::format_1::UnaddressedUndo;
use crate::recovery::txn_table::{SavedTxn, TxnState};
use crate::recovery::wal_record::{Record, RecordKind};

/// A bound on the ids in a record, out of reach of any real WAL and far from overflow.
const MAX_ID: u64 = 1 << 60;

/// A transaction that the WAL leaves open: in ARIES's terms a loser, unless it is prepared.
#[derive(Default)]
pub(crate) struct OpenTxn {
    /// Its pages are all that it has undo in.
    pub state: TxnState,
    pub last: UndoAddress,
    /// How many of its pages the checkpoint has written.
    pub(super) saved_pages: usize,
    has_saved_notes: bool,
    pub(super) unaddressed: Option<UnaddressedUndo>,
}

impl OpenTxn {
    fn saved_as(saved: &SavedTxn) -> OpenTxn {
        let mut state = saved.state.clone();
        let (saved_pages, has_saved_notes) = (state.pages.len(), !state.notes.is_empty());
        if saved.last != UndoAddress::NONE {
            state.pages.push(saved.last.page());
        }
        OpenTxn { state, last: saved.last, saved_pages, has_saved_notes, unaddressed: None }
    }
}

/// A deletion vector in its encoded form.
#[derive(Default)]
struct FoundVector {
    bytes: Vec<u8>,
    /// Whether the checkpoint has all of it. If not, the WAL has.
    is_saved: bool,
}

pub(super) struct Analysis {
    pub open: BTreeMap<Xid, OpenTxn>,
    /// The trees that were created from the redo point on.
    created: BTreeMap<TreeId, TreeOptions>,
    gone: BTreeSet<TreeId>,
    condemned: BTreeSet<TreeId>,
    vectors: BTreeMap<VectorId, FoundVector>,
    pub next_xid: Xid,
    pub next_tree: TreeId,
    pub outcomes: Outcomes,
}

impl Analysis {
    pub fn new(control: &Control) -> Analysis {
        let mut outcomes = control.outcomes.clone();
        outcomes.add_uncommitted(control.next_xid.0..u64::MAX);
        let Control { next_xid, next_tree, .. } = *control;
        let saved = |(&id, bytes): (_, &Vec<u8>)| (id, FoundVector { bytes: bytes.clone(), is_saved: true });
        Analysis {
            vectors: control.deletion_vectors.iter().map(saved).collect(),
            open: control.open_txns.iter().map(|(&xid, saved)| (xid, OpenTxn::saved_as(saved))).collect(),
            created: BTreeMap::new(),
            gone: BTreeSet::new(),
            condemned: BTreeSet::new(),
            next_xid,
            next_tree,
            outcomes,
        }
    }

    fn state_of(&mut self, xid: Xid) -> &mut TxnState {
        &mut self.open.entry(xid).or_default().state
    }

    pub fn note(&mut self, record: Record<'_>, is_redone: bool) -> Result<()> {
        let Record { kind, xid, tree, undo, address } = record;
        let is_anonymous = xid == Xid(0) && !matches!(kind, RecordKind::RedoOnly | RecordKind::Marker);
        let is_misplaced = address != UndoAddress::NONE && !address.has_room_for(undo);
        if is_anonymous || is_misplaced || xid.0.max(tree.0) > MAX_ID || undo.len() > MAX_UNDO_BYTES {
            return Err(Error::corrupted("a record is malformed"));
        }
        self.next_xid = self.next_xid.max(Xid(xid.0 + 1));
        self.next_tree = self.next_tree.max(TreeId(tree.0 + 1));
        match kind {
            RecordKind::RedoOnly if undo.is_empty() => {}
            RecordKind::RedoOnly | RecordKind::Write => {
                let undo = Undo::decode(undo)?;
                if is_redone && let Undo::CreatedTree(options) = undo {
                    self.created.insert(tree, options);
                }
                if kind == RecordKind::Write {
                    let state = self.state_of(xid);
                    match undo {
                        Undo::CreatedTree(_) => _ = state.created.insert(tree),
                        Undo::DroppedTree => _ = state.dropping.insert(tree),
                        _ if address == UndoAddress::NONE || state.pages.last() == Some(&address.page()) => {}
                        _ => state.pages.push(address.page()),
                    }
                }
            }
            RecordKind::Compensation | RecordKind::Rollback => {
                if undo == [Undo::CREATED_TREE] {
                    self.gone.insert(tree);
                }
                if let Some(OpenTxn { state, .. }) = self.open.get_mut(&xid) {
                    // If this came before a preparation that the checkpoint saw, that one's record is still to come.
                    state.is_prepared = false;
                    if undo == [Undo::DROPPED_TREE] {
                        state.dropping.remove(&tree);
                    }
                }
            }
            RecordKind::Marker => {
                if let Marker::Condemned(tree) = Marker::decode(undo)? {
                    self.condemned.insert(tree);
                }
            }
            RecordKind::Note => {
                let open = self.open.entry(xid).or_default();
                if !open.has_saved_notes {
                    open.state.notes.extend(undo);
                }
            }
            RecordKind::Prepare => self.state_of(xid).is_prepared = true,
            RecordKind::Commit => {
                self.gone.extend(self.open.remove(&xid).unwrap_or_default().state.dropping);
                self.outcomes.set_committed(xid);
            }
            RecordKind::Abort => {
                self.gone.extend(self.open.remove(&xid).unwrap_or_default().state.created);
                self.vectors.retain(|id, _| id.xid != xid);
            }
            RecordKind::VectorPiece => {
                let (id, piece) = VectorId::of(&record)?;
                let found = self.vectors.entry(id).or_default();
                if !found.is_saved {
                    found.bytes.extend(piece);
                }
            }
            RecordKind::VectorWithdrawn => drop(self.vectors.remove(&VectorId::of(&record)?.0)),
        }
        Ok(())
    }

    /// Comes after the last record.
    pub fn finish(&mut self) {
        for OpenTxn { state, .. } in self.open.values_mut() {
            // The WAL may name a page that the checkpoint has listed too.
            let mut seen = BTreeSet::new();
            state.pages.retain(|&page| seen.insert(page));
            if !state.is_prepared {
                self.gone.append(&mut state.created);
            }
        }
    }

    /// Those of the committed and the prepared transactions.
    pub fn live_vectors(&self) -> Result<Vec<Arc<DeletionVector>>> {
        let is_live = |id: &VectorId| self.open.get(&id.xid).is_none_or(|open| open.state.is_prepared);
        let live = self.vectors.iter().filter(|(id, _)| is_live(id));
        live.map(|(&id, found)| DeletionVector::decode(id, &found.bytes)).collect()
    }

    pub fn live_trees(&self, control: &Control) -> Vec<ListedTree> {
        let is_kept = |tree: &ListedTree| tree.options.logged || control.is_clean;
        let old =
            control.trees.iter().map(|&tree| ListedTree { pages: if is_kept(&tree) { tree.pages } else { 0 }, ..tree });
        let new = self.created.iter().map(|(&id, &options)| ListedTree {
            id,
            options,
            pages: 0,
            has_delete_marks: false,
            is_condemned: false,
        });
        let all = old.filter(|tree| !self.created.contains_key(&tree.id)).chain(new);
        all.filter(|tree| !self.gone.contains(&tree.id))
            .map(|tree| ListedTree { is_condemned: tree.is_condemned || self.condemned.contains(&tree.id), ..tree })
            .collect()
    }
}
