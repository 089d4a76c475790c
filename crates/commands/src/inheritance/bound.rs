//! Checks the bound of a new partition, against the key and against the other partitions.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{PartitionBound, PartitionStrategy, RangeBound, Table};
use planner::compare_ends;
use syntax::ast::{self, ExprKind};
use types::{Type, Value};

pub fn define(
    host: &mut dyn binder::Host,
    parent: &Table,
    name: &str,
    written: &ast::PartitionBound,
) -> Result<PartitionBound> {
    let bound = evaluate(host, parent, written)?;
    require_disjoint(parent, name, &bound, host.catalog().children_of(parent.oid))?;
    bound.encode(&parent.key_types())
}

/// Fails if the bound of the partition `name` is empty, or overlaps that of one of the `others`.
pub fn require_disjoint<'a>(
    parent: &Table,
    name: &str,
    bound: &PartitionBound<Value>,
    others: impl Iterator<Item = &'a Arc<Table>>,
) -> Result<()> {
    let types = parent.key_types();
    if matches!(bound, PartitionBound::Range { from, to } if compare_ends(&types, from, to).is_ge()) {
        bail!(INVALID_OBJECT_DEFINITION, "empty range bound specified for partition \"{name}\"");
    }
    for (other, stored) in others.filter_map(|other| Some((other, other.bound.as_ref()?))) {
        if overlap(&types, bound, &stored.decode(&types)?)? {
            bail!(INVALID_OBJECT_DEFINITION, "partition \"{name}\" would overlap partition \"{}\"", other.name);
        }
    }
    Ok(())
}

fn overlap(types: &[Type], a: &PartitionBound<Value>, b: &PartitionBound<Value>) -> Result<bool> {
    use PartitionBound::{Default, Hash, List, Range};
    Ok(match (a, b) {
        (Default, Default) => true,
        (List(a), List(b)) => {
            let mut sorted = Vec::from_iter(a);
            sorted.sort_by(|a, b| types[0].def().compare(a, b));
            b.iter().any(|value| sorted.binary_search_by(|it| types[0].def().compare(it, value)).is_ok())
        }
        (Range { from, to }, Range { from: other_from, to: other_to }) => {
            compare_ends(types, from, other_to).is_lt() && compare_ends(types, other_from, to).is_lt()
        }
        (&Hash { modulus, remainder }, &Hash { modulus: other, remainder: others }) => {
            let least = modulus.min(other);
            if modulus.max(other) % least != 0 {
                bail!(
                    INVALID_OBJECT_DEFINITION,
                    "every hash partition modulus must be a factor of the next larger modulus"
                );
            }
            remainder % least == others % least
        }
        _ => false,
    })
}

fn evaluate(
    host: &mut dyn binder::Host,
    parent: &Table,
    written: &ast::PartitionBound,
) -> Result<PartitionBound<Value>> {
    let strategy = parent.partition_key.as_ref().expect("the parent is partitioned").strategy;
    let problem = match (*written, strategy) {
        (ast::PartitionBound::Default, PartitionStrategy::Hash) => {
            "a hash-partitioned table may not have a default partition"
        }
        (ast::PartitionBound::Default, _) => return Ok(PartitionBound::Default),
        (ast::PartitionBound::Hash { modulus: 0, .. }, PartitionStrategy::Hash) => {
            "modulus for hash partition must be an integer value greater than zero"
        }
        (ast::PartitionBound::Hash { modulus, remainder }, PartitionStrategy::Hash) if remainder >= modulus => {
            "remainder for hash partition must be less than modulus"
        }
        (ast::PartitionBound::Hash { modulus, remainder }, PartitionStrategy::Hash) => {
            return Ok(PartitionBound::Hash { modulus: modulus as usize, remainder: remainder as usize });
        }
        (ast::PartitionBound::List(written), PartitionStrategy::List) => {
            let mut values = Vec::new();
            for item in written {
                host.yield_point()?;
                let value = value(host, parent, 0, item)?;
                if !values.contains(&value) {
                    values.push(value);
                }
            }
            return Ok(PartitionBound::List(values));
        }
        (ast::PartitionBound::Range { from, to }, PartitionStrategy::Range) => {
            return Ok(PartitionBound::Range { from: end(host, parent, from)?, to: end(host, parent, to)? });
        }
        _ => &format!("invalid bound specification for a {} partition", strategy.name()),
    };
    bail!(INVALID_TABLE_DEFINITION, "{problem}")
}

fn value(host: &mut dyn binder::Host, parent: &Table, column: usize, written: &ast::Expr) -> Result<Value> {
    let key = &parent.key_as_index().keys[column];
    // A column under a COLLATE keeps its domain.
    let own = binder::collated_column(host, parent, &key.value)?.map(|position| &parent.columns[position]);
    let wanted = own.map_or(key.attribute(parent), |own| (&own.name, own.ty));
    let bound = binder::bind_partition_bound_value(host, written, wanted)?;
    expr::evaluate(&bound, host)
}

fn end(host: &mut dyn binder::Host, parent: &Table, written: &[ast::Expr]) -> Result<Vec<RangeBound<Value>>> {
    if written.len() != parent.key_types().len() {
        bail!(INVALID_TABLE_DEFINITION, "FROM and TO must specify exactly one value per partitioning column");
    }
    let mut edges = Vec::new();
    for (column, item) in written.iter().enumerate() {
        let edge = match item.kind {
            ExprKind::Column(["minvalue"]) => RangeBound::Min,
            ExprKind::Column(["maxvalue"]) => RangeBound::Max,
            _ => RangeBound::At(value(host, parent, column, item)?),
        };
        match (edges.last(), &edge) {
            (_, RangeBound::At(Value::Null)) => bail!(INVALID_OBJECT_DEFINITION, "cannot specify NULL in range bound"),
            (None | Some(RangeBound::At(_)), _)
            | (Some(RangeBound::Min), RangeBound::Min)
            | (Some(RangeBound::Max), RangeBound::Max) => edges.push(edge),
            _ => {
                return Err(error!(DATATYPE_MISMATCH, "every bound following MINVALUE or MAXVALUE must be the same")
                    .at(item.offset));
            }
        }
    }
    Ok(edges)
}
