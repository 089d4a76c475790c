//! Inverted indexes, the counterpart of PostgreSQL's GIN: a row has an entry for each of its [tokens](search::inverted).
//!
//! Tokens repeat, so a build does not sort every entry. It gathers each token's row ids (its *posting list*) in a hash table,
//! and sorts the lists. Whenever the table outgrows its memory, its lists go to the sorter, and new ones begin.

use base::codec::{Put, Reader};
use base::{Result, RowId};
use catalog::{Index, Table};
use expr::Register;
use search::inverted::{self, InvertedColumn, InvertedOpClass};
use storage::{Engine, IndexLoader};
use types::Value;

use super::AccessMethod;
use crate::index::build::IndexBuild;
use crate::key_table::KeyTable;
use crate::memory::{Budget, Charge};
use crate::sort::external::Sorter;

/// What the posting lists may take before they go to the sorter.
const MAX_POSTING_BYTES: usize = 32 << 20;

pub struct Inverted {
    columns: Vec<(InvertedColumn, Register)>,
}

impl Inverted {
    pub fn new(index: &Index, table: &Table, registers: &[Register]) -> Inverted {
        let columns = (0..).zip(&index.keys).map(|(number, key)| InvertedColumn {
            number,
            class: InvertedOpClass::of(key.class.as_deref(), key.attribute(table).1, index.is_spatial()),
        });
        Inverted { columns: columns.zip(registers.iter().copied()).collect() }
    }
}

impl AccessMethod for Inverted {
    fn encode(&self, registers: &[Value], packed: &mut Vec<u8>) {
        inverted::pack(self.columns.iter().map(|&(column, register)| (column, &registers[register])), packed);
    }

    fn first_key_bytes(&self, packed: &[u8]) -> usize {
        inverted::first_key_bytes(packed)
    }

    fn build(&self, build: &mut IndexBuild<'_>) -> Result<()> {
        let (engine, mut sorter) = (build.txn().engine().clone(), build.sorter());
        let mut postings = PostingLists::new();
        while let Some(id) = build.next_row()? {
            for key in build.entry().keys() {
                runtime::yield_point()?;
                postings.add(key, id)?;
            }
            if postings.bytes() > MAX_POSTING_BYTES {
                postings.drain_into(&mut sorter, &engine)?;
            }
        }
        postings.drain_into(&mut sorter, &engine)?;
        sorter.sort(&engine)?;

        // The sort is stable, so a token's lists come in the order of their rows.
        let mut loader = IndexLoader::new(&build.entry().tree);
        while let Some(record) = sorter.next()? {
            let (mut gaps, mut id) = (Reader::new(record.payload), RowId(0));
            while !gaps.is_empty() {
                runtime::yield_point()?;
                id.0 += gaps.varint()?;
                loader.push(build.txn(), record.key, id)?;
            }
        }
        loader.finish(build.txn())
    }
}

#[derive(Default)]
struct PostingList {
    /// Each id's distance from the one before, as a varint.
    gaps: Vec<u8>,
    last: u64,
}

struct PostingLists {
    tokens: KeyTable,
    /// By the numbers of the tokens.
    lists: Vec<PostingList>,
    budget: Budget,
    charge: Charge,
}

impl PostingLists {
    fn new() -> PostingLists {
        let budget = Budget::new(MAX_POSTING_BYTES);
        PostingLists { tokens: KeyTable::default(), lists: Vec::new(), budget, charge: Charge::default() }
    }

    fn bytes(&self) -> usize {
        self.tokens.bytes() + self.charge.bytes()
    }

    /// Rows must come in the order of their ids.
    #[inline]
    fn add(&mut self, token: &[u8], RowId(id): RowId) -> Result<()> {
        let (number, is_new) = self.tokens.insert(token, &mut self.budget)?;
        if is_new {
            self.charge.add(&mut self.budget, size_of::<PostingList>())?;
            self.lists.push(PostingList::default());
        }
        let list = &mut self.lists[number];
        let capacity = list.gaps.capacity();
        list.gaps.put_varint(id - list.last);
        list.last = id;
        match list.gaps.capacity() - capacity {
            0 => Ok(()),
            growth => self.charge.add(&mut self.budget, growth),
        }
    }

    fn drain_into(&mut self, sorter: &mut Sorter, engine: &Engine) -> Result<()> {
        for (number, list) in self.lists.drain(..).enumerate() {
            runtime::yield_point()?;
            sorter.push(engine, self.tokens.get(number), &list.gaps)?;
        }
        self.tokens.clear(&mut self.budget);
        self.charge.release(&mut self.budget);
        Ok(())
    }
}
