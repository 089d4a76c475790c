//! The rows of JSON_TABLE, before its columns are computed from them.
//!
//! The paths are numbered with each ahead of those nested in it. A row has the PASSING values, and then an item and its
//! ordinal for each path, which are NULL for the paths that have no part in it.

use base::Result;
use bumpalo::Bump;
use functions::unlisted;
use types::json::Jsonb;
use types::{Array, Env, Record, TypeDef, Value};

use crate::path::{self, Evaluator, Item, PathError, Variables};
use crate::rows;
use crate::sql_json::variables;

unlisted! {
    /// `depths` says how deeply each of the paths is nested.
    ROWS = {
        stable "json_table" [call, args]
            (document: JSONB, passing: RECORD, paths: ANYARRAY, depths: INT4_ARRAY, raises: BOOL) -> RECORD rows
        {
            let arena = Bump::new();
            let variables = variables(passing, call.env, &arena)?;
            let mut row = vec![Value::Null; 1 + 2 * paths.items.len()];
            row[0] = args[1].clone();
            let mut table = Table { env: call.env, def: call.result_type.def(), variables: &variables, paths, depths, raises, row, rows: Vec::new(), bytes: 0 };
            table.expand(0, Jsonb::of(document))?;
            rows(table.rows)
        }
    }
}

struct Table<'a> {
    env: &'a dyn Env,
    def: &'static TypeDef,
    variables: &'a [(&'a str, Item<'a>)],
    paths: &'a Array,
    depths: &'a Array,
    raises: bool,
    row: Vec<Value>,
    rows: Vec<Value>,
    bytes: usize,
}

impl Table<'_> {
    /// Adds a row for each item of a path, or else those that the paths nested in it give, one path after another.
    fn expand(&mut self, number: usize, context: Jsonb) -> Result<()> {
        base::stack::check()?;
        let path = path::parsed(self.paths.items[number].as_str())?;
        let arena = Bump::new();
        let evaluator = Evaluator::new(&path, context, Variables::Passed(self.variables), true, self.env, &arena);
        let items = match evaluator.items() {
            (_, Err(PathError::Suppressible(_))) if !self.raises => Default::default(),
            (items, outcome) => outcome.map(|()| items)?,
        };
        let (depths, slot) = (&self.depths.items, 1 + 2 * number);
        let below = |other: &usize| depths[*other].as_int() - depths[number].as_int();
        for (ordinal, item) in (1..).zip(&items) {
            let item = item.to_value()?;
            let rows_before = self.rows.len();
            self.bytes += item.memory_bytes() + size_of_val(&self.row[..]);
            types::check_size(self.bytes)?;
            self.row[slot] = item.clone();
            self.row[slot + 1] = Value::Int(ordinal);
            for nested in
                (number + 1..depths.len()).take_while(|other| below(other) > 0).filter(|other| below(other) == 1)
            {
                self.expand(nested, Jsonb::of(&item))?;
            }
            if self.rows.len() == rows_before {
                self.rows.push(Record { def: self.def, values: self.row.clone() }.into());
            }
        }
        self.row[slot..slot + 2].fill(Value::Null);
        Ok(())
    }
}
