//! The clients' tables. Each has a unique index and a plain one, and a row in the system table that names the three.
//!
//! A row begins with its unique key (2 bytes) and its tag (1 byte).

use base::codec::{Put, Reader};
use base::{Result, RowId, TreeId};
use storage::{Cursor, Engine, Snapshot, Tree, Txn};

use crate::model::Rows;

#[derive(Clone, Debug)]
pub struct Table {
    pub rows: Tree,
    pub by_key: Tree,
    pub by_tag: Tree,
}

impl Table {
    pub fn trees(&self) -> [&Tree; 3] {
        [&self.rows, &self.by_key, &self.by_tag]
    }

    /// Its row in the system table. `name` is what clients lock and look up.
    pub fn describe(&self, name: u8) -> Vec<u8> {
        let mut row = vec![name];
        for tree in self.trees() {
            row.put_varint(tree.id().0);
        }
        row
    }

    pub fn open(engine: &Engine, description: &[u8]) -> Result<Table> {
        let mut reader = Reader::new(&description[1..]);
        let mut next = || engine.tree(TreeId(reader.varint()?));
        let table = Table { rows: next()?, by_key: next()?, by_tag: next()? };
        table.rows.keep_ids_clear_of(&table.by_key);
        Ok(table)
    }
}

/// Padded in front, so that separators are long too.
pub fn unique_key(row: &[u8], padding: usize) -> Vec<u8> {
    [&vec![b'k'; padding], &row[..2]].concat()
}

pub fn tag_key(row: &[u8]) -> Vec<u8> {
    vec![row[2]]
}

pub fn scan(txn: &mut Txn, cursor: &mut Cursor, tree: &Tree, snapshot: &Snapshot) -> Result<Vec<(RowId, Vec<u8>)>> {
    std::iter::from_fn(|| {
        cursor.next(txn, tree, snapshot).map(|entry| entry.map(|e| (e.id, e.bytes.to_vec()))).transpose()
    })
    .collect()
}

pub fn scan_table(txn: &mut Txn, table: &Tree, snapshot: &Snapshot) -> Result<Rows> {
    let mut cursor = Cursor::default();
    cursor.open_table();
    let rows = scan(txn, &mut cursor, table, snapshot)?;
    assert!(rows.is_sorted_by(|a, b| a.0 < b.0), "a scan repeated a row, or went back");
    Ok(rows.into_iter().map(|(id, row)| (id, row.into())).collect())
}

/// An index's entries for these rows, in its order.
pub fn entries(rows: &Rows, key: impl Fn(&[u8]) -> Vec<u8>) -> Vec<(RowId, Vec<u8>)> {
    let mut entries: Vec<_> = rows.iter().map(|(&id, row)| (id, key(row))).collect();
    entries.sort_by(|a, b| (&a.1, a.0).cmp(&(&b.1, b.0)));
    entries
}
