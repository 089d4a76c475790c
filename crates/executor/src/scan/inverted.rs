//! Scans an inverted index, the counterpart of PostgreSQL's GIN. It gives the rows that the index cannot rule out, in the
//! order of their ids, and the plan's filter rechecks each.
//!
//! `tags @> '{a, b}'` intersects the posting lists (the row ids) of `a` and `b`. A common token tells little and costs much,
//! so no list is read past a budget: if `a` is in most rows, the list of `b` alone is used. The budget grows until some list
//! fits, and at `work_mem` the scan reads the whole table instead.

use std::ops::Bound::Included;

use base::{Result, RowId};
use expr::{Program, Register};
use search::inverted::{InvertedColumn, TokenQuery};
use storage::{Cursor, Direction, Tree};

use crate::operator::{Context, Operator};
use crate::scan::{RowIdScan, SeqScan};

const FIRST_BUDGET: usize = 512;
/// About how many entries can be read for the price of fetching and testing a row.
const ENTRIES_PER_ROW: usize = 16;

/// `column operator operand`, on the index that has this tree.
pub struct IndexTest {
    pub tree: Tree,
    pub column: InvertedColumn,
    pub operator: &'static str,
    pub operand: Register,
}

/// What one index is asked.
type Need<'a> = (&'a Tree, &'a TokenQuery);

/// A row that may meet enough of the parts of a [`TokenQuery::AtLeast`].
struct Candidate {
    id: RowId,
    /// How many of the parts that are still unread it can fail.
    spare: isize,
}

pub struct InvertedScan {
    pub compute_operands: Program,
    /// The conditions that the table's inverted indexes serve.
    pub tests: Vec<IndexTest>,
    pub found: RowIdScan,
    /// The fallback for when the index tells nothing, or the ids would outgrow `work_mem`.
    pub all: SeqScan,
    pub reads_all: bool,
}

impl InvertedScan {
    /// The ids in order, among which are all that meet the need. `None` if it takes more than `budget` entries to tell.
    fn find(&self, (tree, need): Need<'_>, budget: usize, cx: &mut Context<'_>) -> Result<Option<Vec<RowId>>> {
        base::stack::check()?;
        let mut ids = Vec::new();
        match need {
            TokenQuery::FullScan => return Ok(None),
            TokenQuery::Keys(first, last) => {
                let mut cursor = Cursor::default();
                cursor.open_index(
                    first.as_ref().map(Vec::as_slice),
                    last.as_ref().map(Vec::as_slice),
                    Direction::Forward,
                );
                while let Some(entry) = cursor.next(cx.host.txn(), tree, cx.snapshot)? {
                    if ids.len() == budget {
                        return Ok(None);
                    }
                    runtime::yield_point()?;
                    ids.push(entry.id);
                }
                tree.count_usage(storage::UsageCounter::Read, ids.len() as u64);
                ids.sort_unstable();
                ids.dedup();
            }
            TokenQuery::Ranges(ranges) => return find_in_ranges(tree, ranges, budget, cx),
            TokenQuery::All(parts) => {
                return self.find_all(&Vec::from_iter(parts.iter().map(|it| (tree, it))), budget, cx);
            }
            TokenQuery::AtLeast(count, parts) => return self.find_at_least(*count, tree, parts, budget, cx),
        }
        Ok(Some(ids))
    }

    /// A part that is too common for the budget is taken to be met, unless reading it costs less than the rows in doubt.
    fn find_at_least(
        &self,
        mut count: usize,
        tree: &Tree,
        parts: &[TokenQuery],
        budget: usize,
        cx: &mut Context<'_>,
    ) -> Result<Option<Vec<RowId>>> {
        // An id is listed once for each part that it meets.
        let (mut ids, mut common_parts) = (Vec::new(), Vec::new());
        for part in parts {
            match self.find((tree, part), budget - ids.len(), cx)? {
                Some(found) => ids.extend(found),
                None if count == 1 => return Ok(None),
                None => {
                    count -= 1;
                    common_parts.push(part);
                }
            }
        }
        ids.sort();
        let runs = ids.chunk_by(|a, b| a == b).filter(|run| run.len() >= count);
        let mut candidates =
            Vec::from_iter(runs.map(|run| Candidate { id: run[0], spare: (run.len() - count) as isize }));
        for part in common_parts {
            let in_doubt = candidates.iter().filter(|candidate| candidate.spare == 0).count();
            let budget = (in_doubt * ENTRIES_PER_ROW).min(most_ids(cx));
            let Some(found) = self.find((tree, part), budget, cx)? else { continue };
            let mut found = found.into_iter().peekable();
            candidates.retain_mut(|candidate| {
                while found.next_if(|id| *id < candidate.id).is_some() {}
                candidate.spare -= isize::from(found.peek() != Some(&candidate.id));
                candidate.spare >= 0
            });
        }
        Ok(Some(candidates.into_iter().map(|candidate| candidate.id).collect()))
    }

    fn find_all(&self, parts: &[Need<'_>], budget: usize, cx: &mut Context<'_>) -> Result<Option<Vec<RowId>>> {
        for (first, &part) in parts.iter().enumerate() {
            let Some(mut ids) = self.find(part, budget, cx)? else { continue };
            for &other in parts[first + 1..].iter().chain(&parts[..first]) {
                let budget = (ids.len() * ENTRIES_PER_ROW).min(most_ids(cx));
                if budget > 0
                    && let Some(found) = self.find(other, budget, cx)?
                {
                    ids.retain(|id| found.binary_search(id).is_ok());
                }
            }
            return Ok(Some(ids));
        }
        Ok(None)
    }
}

/// Each key that is met tells which of the ranges are empty, so only those that may not be cost a descent.
fn find_in_ranges(
    tree: &Tree,
    mut ranges: &[[Vec<u8>; 2]],
    budget: usize,
    cx: &mut Context<'_>,
) -> Result<Option<Vec<RowId>>> {
    let (mut ids, mut cursor) = (Vec::new(), Cursor::default());
    'descend: while let (Some([start, _]), Some([_, end])) = (ranges.first(), ranges.last()) {
        cursor.open_index(Included(start), Included(end), Direction::Forward);
        while let Some(entry) = cursor.next(cx.host.txn(), tree, cx.snapshot)? {
            runtime::yield_point()?;
            let is_before_key = |[_, last]: &[Vec<u8>; 2]| entry.bytes > &last[..] && !entry.bytes.starts_with(last);
            ranges = &ranges[ranges.iter().take_while(|range| is_before_key(range)).count()..];
            if ranges.first().is_none_or(|[first, _]| entry.bytes < &first[..]) {
                continue 'descend;
            } else if ids.len() == budget {
                return Ok(None);
            }
            ids.push(entry.id);
        }
        break;
    }
    tree.count_usage(storage::UsageCounter::Read, ids.len() as u64);
    ids.sort_unstable();
    Ok(Some(ids))
}

fn most_ids(cx: &Context<'_>) -> usize {
    cx.host.work_mem_bytes() / size_of::<RowId>()
}

impl Operator for InvertedScan {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.compute_operands.run(cx)?;
        let mut queries = Vec::new();
        for of_one_index in self.tests.chunk_by(|a, b| a.tree.id() == b.tree.id()) {
            of_one_index[0].tree.count_usage(storage::UsageCounter::Scans, 1);
            for test in of_one_index {
                queries.push(test.column.token_query(test.operator, &cx.registers[test.operand], cx.host)?);
            }
        }
        let (needs, mut budget) =
            (Vec::from_iter(self.tests.iter().map(|test| &test.tree).zip(&queries)), FIRST_BUDGET);
        let found = loop {
            match self.find_all(&needs, budget, cx)? {
                None if budget < most_ids(cx) => budget = (8 * budget).min(most_ids(cx)),
                found => break found,
            }
        };
        self.reads_all = found.is_none();
        self.found.ids = found.into_iter().flatten().rev().map(|id| id.0 as i64).collect();
        if self.reads_all { self.all.open(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if self.reads_all { self.all.next(cx) } else { self.found.next(cx) }
    }

    fn close(&mut self) {
        self.found.close();
        self.all.close();
    }
}
