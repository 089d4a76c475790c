//! The checks that a table makes of a new row, and their errors. [`NewRow`](crate::write::pipeline::NewRow) decides their order.

use std::sync::Arc;

use base::{Error, Result, error};
use catalog::Table;
use expr::{Program, Register};
use types::{Env, Type, TypeDef, Value};

use crate::Host;
use crate::hierarchy::PartitionCheck;
use crate::keys::encode_row;
use crate::operator::Context;

/// How much of each value a "Failing row" shows.
const SHOWN_BYTES: usize = 64;

/// Computes, checks and encodes a table's new rows.
pub struct RowMaker {
    pub table: Arc<Table>,
    pub compute: Program,
    pub columns: Vec<(Register, &'static TypeDef)>,
    /// Positions in the table.
    pub not_null: Vec<usize>,
    /// The position of each virtual generated column that is NOT NULL, with the test that it has a value.
    pub virtual_not_null: Vec<(usize, Program)>,
    pub checks: Vec<(String, Program)>,
    /// The checks of row-level security. Like the views' check options, each raises its own error.
    pub policies: Vec<Program>,
    pub check_options: Vec<Program>,
    /// If the table is a partition, its bound at each level above it.
    pub fits: Vec<PartitionCheck>,
}

impl RowMaker {
    #[inline]
    pub fn check_policies(&self, cx: &mut Context<'_>) -> Result<()> {
        self.policies.iter().try_for_each(|policy| policy.run(cx))
    }

    #[inline]
    pub fn check_views(&self, cx: &mut Context<'_>) -> Result<()> {
        self.check_options.iter().try_for_each(|option| option.run(cx))
    }

    /// Holds the row in the registers to the NOT NULL and CHECK constraints.
    #[inline]
    pub fn check_constraints(&self, cx: &mut Context<'_>) -> Result<()> {
        let table = &self.table.name;
        if let Some(&position) = self.not_null.iter().find(|&&at| cx.registers[self.columns[at].0].is_null()) {
            return Err(self.not_null_violation(position, cx)?);
        }
        for (position, has_value) in &self.virtual_not_null {
            if let Value::Bool(false) = has_value.value(cx)? {
                return Err(self.not_null_violation(*position, cx)?);
            }
        }
        for (name, condition) in &self.checks {
            if let Value::Bool(false) = condition.value(cx)? {
                let error =
                    error!(CHECK_VIOLATION, "new row for relation \"{table}\" violates check constraint \"{name}\"");
                return Err(self.failing_row(error.constraint(name), cx)?);
            }
        }
        Ok(())
    }

    #[cold]
    fn not_null_violation(&self, position: usize, cx: &Context<'_>) -> Result<Error> {
        let (table, column) = (&self.table.name, &self.table.columns[position].name);
        let error = error!(
            NOT_NULL_VIOLATION,
            "null value in column \"{column}\" of relation \"{table}\" violates not-null constraint"
        );
        self.failing_row(error.column(column), cx)
    }

    /// Whether the row lies within the partition's bound, at every level above it.
    #[inline]
    pub fn fits(&self, cx: &mut Context<'_>) -> Result<bool> {
        for fit in &self.fits {
            if !fit.holds(cx)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    pub fn require_within_bounds(&self, cx: &mut Context<'_>) -> Result<()> {
        if self.fits(cx)? { Ok(()) } else { Err(self.bound_violation(cx)?) }
    }

    #[cold]
    pub fn bound_violation(&self, cx: &Context<'_>) -> Result<Error> {
        let table = &self.table.name;
        self.failing_row(error!(CHECK_VIOLATION, "new row for relation \"{table}\" violates partition constraint"), cx)
    }

    #[inline]
    pub fn encode(&self, registers: &[Value], out: &mut Vec<u8>) {
        encode_row(&self.columns, registers, out);
    }

    #[cold]
    fn failing_row(&self, error: Error, cx: &Context<'_>) -> Result<Error> {
        let (mut names, mut shown) = (Vec::new(), Vec::new());
        for (position, column) in
            self.table.live_columns().filter(|it| cx.host.may_show_column(&self.table, Some(it.0)))
        {
            names.push(column.name.as_str());
            let (register, def) = self.columns[position];
            let mut text =
                if column.is_virtual() { "virtual".to_owned() } else { show(def, &cx.registers[register], cx.host)? };
            if text.len() > SHOWN_BYTES {
                text.replace_range(text.floor_char_boundary(SHOWN_BYTES).., "...");
            }
            shown.push(text);
        }
        let error = match (cx.host.may_show_column(&self.table, None), shown.join(", ")) {
            (true, shown) => error.detail(format!("Failing row contains ({shown}).")),
            _ if names.is_empty() => error,
            (false, shown) => error.detail(format!("Failing row contains ({}) = ({shown}).", names.join(", "))),
        };
        Ok(with_table_fields(error, &self.table, cx.host))
    }
}

fn show(def: &TypeDef, value: &Value, env: &dyn Env) -> Result<String> {
    match value {
        Value::Null => Ok("null".to_owned()),
        Value::Large(large) => def.to_text(&large.load(env)?, env),
        _ => def.to_text(value, env),
    }
}

/// Fills in the error's schema and table.
pub fn with_table_fields(error: Error, table: &Table, host: &dyn Host) -> Error {
    let schema = host.catalog().schema(table.schema).map_or("", |schema| &schema.name);
    error.schema(schema).table(&table.name)
}

/// `(a, b)=(1, 2)`, where the `names` are SQL.
pub fn describe_key<'a>(
    names: &[String],
    values: impl Iterator<Item = (Type, &'a Value)>,
    env: &dyn Env,
) -> Result<String> {
    let values = values.map(|(ty, value)| show(ty.def(), value, env)).collect::<Result<Vec<_>>>()?;
    Ok(format!("({})=({})", names.join(", "), values.join(", ")))
}
