//! Access methods: what each kind of index stores for a row. PostgreSQL's counterpart is `IndexAmRoutine`.
//!
//! | Method | A row's keys | Serves |
//! | --- | --- | --- |
//! | [`ordered`] | one, in the order of its values | equality, ranges, order, constraints |
//! | [`hashed`] | a hash of its value | equality |
//! | [`inverted`] | one for each token | containment, text search, similarity |
//! | [`summarized`] | one, which only widens a summary | equality and ranges, on values that follow the order of the rows |

pub mod hashed;
pub mod inverted;
pub mod ordered;
pub mod summarized;

use std::sync::Arc;

use base::{Result, RowId};
use catalog::{Index, IndexLayout, Table};
use expr::Register;
use ir::SortOrder;
use storage::{Tree, Txn};
use types::Value;
use types::key::KeyColumn;

use crate::index::build::IndexBuild;
use crate::keys::key_column;
use crate::maintenance::verify::IndexCheck;

/// The defaults suit a method that stores each key of a row as an entry of its own.
pub trait AccessMethod: Send + Sync {
    /// Packs the keys of the row in the registers into the empty `packed`: one after another, in ascending order and without
    /// repeats. No key may be a prefix of another row's.
    fn encode(&self, registers: &[Value], packed: &mut Vec<u8>);

    /// The length of the first of some packed keys.
    fn first_key_bytes(&self, packed: &[u8]) -> usize {
        packed.len()
    }

    fn insert(&self, tree: &Tree, key: &[u8], id: RowId, txn: &mut Txn) -> Result<()> {
        txn.index_insert(tree, key, id)
    }

    fn delete(&self, tree: &Tree, key: &[u8], id: RowId, txn: &mut Txn) -> Result<()> {
        txn.index_delete(tree, key, id)
    }

    /// Whether the newest version of the index has this key of a locked row.
    fn contains(&self, tree: &Tree, key: &[u8], id: RowId, txn: &mut Txn) -> Result<bool> {
        txn.index_has(tree, key, id)
    }

    /// Fills a new, empty tree.
    fn build(&self, build: &mut IndexBuild<'_>) -> Result<()> {
        build.sort_and_load()
    }

    /// Fails with XX001 unless the index agrees with its table.
    fn verify(&self, check: &mut IndexCheck<'_>) -> Result<()> {
        check.compare_entries()
    }
}

/// `registers` hold the values of the index's keys, and then those of its [stored columns](Index::stored_columns).
pub fn of(index: &Index, table: &Table, registers: &[Register]) -> Arc<dyn AccessMethod> {
    let keys = Vec::from_iter(registers.iter().copied().zip(key_columns(index, table)));
    match index.layout() {
        IndexLayout::Ordered => Arc::new(ordered::Ordered::new(index, table, keys, &registers[index.keys.len()..])),
        IndexLayout::Hashed => Arc::new(hashed::Hashed { key: keys[0] }),
        IndexLayout::Inverted => Arc::new(inverted::Inverted::new(index, table, registers)),
        IndexLayout::Summarized => Arc::new(summarized::Summarized { keys }),
    }
}

/// How each of an index's keys is encoded, for those who write it and those who search it. Only the catalog has a say.
pub fn key_columns<'a>(index: &'a Index, table: &'a Table) -> impl Iterator<Item = KeyColumn> + 'a {
    index.keys.iter().map(|key| {
        let order = SortOrder { descending: key.descending, nulls_first: key.nulls_first };
        let column = key_column(key.attribute(table).1, order);
        // A hash needs no sort key where equal texts are identical.
        if index.layout() == IndexLayout::Hashed { KeyColumn::ascending(column.order.for_equality()) } else { column }
    })
}
