//! Partition keys and bounds.

use base::{Oid, Result};
use catalog::{PartitionBound, RangeBound, Table};
use types::{Type, Value, oid};

use super::{Definitions, literal};

impl Definitions<'_> {
    pub fn partition_key(&mut self, oid: Oid) -> Result<Option<String>> {
        let catalog = self.catalog();
        let Some((table, key)) = catalog.table(oid).and_then(|it| Some((it, it.partition_key.as_ref()?))) else {
            return Ok(None);
        };
        let keys = Vec::from_iter(
            self.index_parts(&table.key_as_index())?.0.into_iter().map(|key| key.enclosed + &key.suffix),
        );
        Ok(Some(format!("{} ({})", key.strategy.name().to_uppercase(), keys.join(", "))))
    }

    /// A value in a bound. It is written with no cast, since the key gives the type.
    fn bound_value(&self, ty: Type, value: &Value) -> Result<String> {
        Ok(match (value, ty.oid) {
            (Value::Null, _) => "NULL".to_owned(),
            (Value::Bool(b), oid::BOOL) => b.to_string(),
            (Value::Int(n @ 0..), oid::INT4) => n.to_string(),
            (Value::Numeric(n), oid::NUMERIC) if n.to_string().contains('.') && !n.to_string().starts_with('-') => {
                n.to_string()
            }
            _ => literal(&ty.def().to_text(value, self.host)?),
        })
    }

    pub(super) fn partition_bound(&self, table: &Table) -> Result<Option<String>> {
        let Some((parent, bound)) = self.names.catalog.partition_ancestors(table).next().zip(table.bound.as_ref())
        else {
            return Ok(None);
        };
        let types = parent.key_types();
        let edge = |(edge, &ty): (&RangeBound<Value>, _)| match edge {
            RangeBound::Min => Ok("MINVALUE".to_owned()),
            RangeBound::At(value) => self.bound_value(ty, value),
            RangeBound::Max => Ok("MAXVALUE".to_owned()),
        };
        let end = |edges: &[RangeBound<Value>]| {
            edges.iter().zip(&types).map(edge).collect::<Result<Vec<_>>>().map(|it| it.join(", "))
        };
        Ok(Some(match bound.decode(&types)? {
            PartitionBound::Default => "DEFAULT".to_owned(),
            PartitionBound::List(values) => {
                let values = values.iter().map(|value| self.bound_value(types[0], value));
                format!("FOR VALUES IN ({})", values.collect::<Result<Vec<_>>>()?.join(", "))
            }
            PartitionBound::Range { from, to } => format!("FOR VALUES FROM ({}) TO ({})", end(&from)?, end(&to)?),
            PartitionBound::Hash { modulus, remainder } => {
                format!("FOR VALUES WITH (modulus {modulus}, remainder {remainder})")
            }
        }))
    }

    /// The condition that the rows of a partition meet, by its own bound and by those above it.
    pub fn partition_constraint(&mut self, oid: Oid) -> Result<Option<String>> {
        let (catalog, mut parts) = (self.catalog(), Vec::new());
        let Some(mut table) = catalog.table(oid) else { return Ok(None) };
        for parent in catalog.partition_ancestors(table) {
            let keys = Vec::from_iter(self.index_parts(&parent.key_as_index())?.0.into_iter().map(|key| key.bare));
            let own = match table.is_default_partition() {
                false => self.bound_conditions(parent, &keys, table)?,
                true => {
                    let others = catalog.children_of(parent.oid).filter(|other| other.oid != table.oid);
                    let others =
                        others.map(|other| self.bound_conditions(parent, &keys, other).map(|it| joined(it, "AND")));
                    let others = others.collect::<Result<Vec<_>>>()?;
                    Vec::from_iter((!others.is_empty()).then(|| format!("(NOT {})", joined(others, "OR"))))
                }
            };
            parts.splice(..0, own);
            table = parent;
        }
        Ok((!parts.is_empty()).then(|| joined(parts, "AND")))
    }

    fn bound_conditions(&self, parent: &Table, keys: &[String], partition: &Table) -> Result<Vec<String>> {
        let (types, columns) = (parent.key_types(), ir::Columns::default());
        let constant = |column: usize, value: &Value| {
            self.writer(&columns).expression(&ir::Expr::constant(value.clone(), types[column]))
        };
        let mut conditions = Vec::from_iter(keys.iter().map(|key| format!("({key} IS NOT NULL)")));
        match partition.bound.as_ref().map(|bound| bound.decode(&types)).transpose()? {
            None | Some(PartitionBound::Default) => conditions.clear(),
            Some(PartitionBound::Hash { modulus, remainder }) => {
                conditions = vec![format!(
                    "satisfies_hash_partition('{}'::oid, {modulus}, {remainder}, {})",
                    parent.oid,
                    keys.join(", ")
                )];
            }
            Some(PartitionBound::List(values)) => {
                let listed =
                    values.iter().filter(|it| !it.is_null()).map(|it| constant(0, it)).collect::<Result<Vec<_>>>()?;
                let test = match &listed[..] {
                    [] => None,
                    [only] => Some(format!("({} = {only})", keys[0])),
                    _ => Some(format!("({} = ANY (ARRAY[{}]))", keys[0], listed.join(", "))),
                };
                if listed.len() < values.len() {
                    return Ok(vec![joined(
                        [format!("({} IS NULL)", keys[0])].into_iter().chain(test).collect(),
                        "OR",
                    )]);
                }
                conditions.extend(test);
            }
            Some(PartitionBound::Range { from, to }) => {
                let finite = |end: &[RangeBound<Value>]| {
                    let values = end
                        .iter()
                        .enumerate()
                        .map_while(|(at, it)| if let RangeBound::At(it) = it { Some(constant(at, it)) } else { None });
                    values.collect::<Result<Vec<_>>>()
                };
                let (lower, upper) = (finite(&from)?, finite(&to)?);
                let shared = lower.iter().zip(&upper).take(keys.len() - 1).take_while(|(a, b)| a == b).count();
                let equal = |values: &[String], at: usize| format!("({} = {})", keys[at], values[at]);
                conditions.extend((0..shared).map(|at| equal(&lower, at)));
                let last_lower = if matches!(from.get(lower.len()), Some(RangeBound::Max)) { ">" } else { ">=" };
                let last_upper = if matches!(to.get(upper.len()), Some(RangeBound::Max)) { "<=" } else { "<" };
                for (values, strict, last) in [(&lower, ">", last_lower), (&upper, "<", last_upper)] {
                    let arm = |at: usize| {
                        let deciding = format!(
                            "({} {} {})",
                            keys[at],
                            if at + 1 == values.len() { last } else { strict },
                            values[at]
                        );
                        joined((shared..at).map(|before| equal(values, before)).chain([deciding]).collect(), "AND")
                    };
                    if shared < values.len() {
                        conditions.push(joined((shared..values.len()).map(arm).collect(), "OR"));
                    }
                }
            }
        }
        Ok(conditions)
    }
}

fn joined(mut parts: Vec<String>, word: &str) -> String {
    if parts.len() == 1 { parts.remove(0) } else { format!("({})", parts.join(&format!(" {word} "))) }
}
