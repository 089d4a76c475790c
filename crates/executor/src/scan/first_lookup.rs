//! The index look-up with which a plan begins, where its key follows from the parameters alone. A session that has several
//! statements waiting in a pipeline fetches their pages together, before it runs any of them.

use std::ops::Range;

use base::Result;
use expr::Register;
use planner::Plan;
use storage::{Lookup, Tree};
use types::Value;

use super::index::IndexScan;
use super::search::{Match, PrefixColumn};
use crate::build::Builder;

pub struct FirstLookup {
    index: Tree,
    table: Option<Tree>,
    /// Each column of the key, with the number of its parameter.
    columns: Vec<(PrefixColumn, usize)>,
}

impl FirstLookup {
    pub fn of(plan: &Plan) -> Option<FirstLookup> {
        let mut builder = Builder::new(plan, None);
        builder.node(&plan.root).ok()?;
        builder.first_lookup
    }

    pub(crate) fn of_scan(scan: &IndexScan, parameters: Range<Register>) -> Option<FirstLookup> {
        let as_parameter = |(column, key_match): &(PrefixColumn, Match)| match key_match {
            Match::Equal(register) if parameters.contains(register) => Some((*column, register - parameters.start)),
            _ => None,
        };
        let columns: Vec<_> = scan.search.prefix.iter().map(as_parameter).collect::<Option<_>>()?;
        let is_point = !columns.is_empty() && scan.search.range.is_none();
        let table = scan.covers.is_none().then(|| scan.table_tree.clone());
        is_point.then(|| FirstLookup { index: scan.index_tree.clone(), table, columns })
    }

    /// Appends the key. `read` puts the parameter with a given number in `slot`.
    pub fn append_key(
        &self,
        slot: &mut Value,
        mut read: impl FnMut(usize, &mut Value) -> Result<()>,
        key: &mut Vec<u8>,
    ) -> Result<()> {
        for &(column, parameter) in &self.columns {
            read(parameter, slot)?;
            if !slot.is_null() {
                column.encode(slot, key);
            }
        }
        Ok(())
    }

    pub fn parameters(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.1)
    }

    pub fn with_key<'a>(&'a self, key: &'a [u8]) -> Lookup<'a> {
        Lookup { index: &self.index, key, table: self.table.as_ref() }
    }
}
