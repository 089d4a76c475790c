//! The functions that describe partitions.

use base::{Oid, bail};
use catalog::CatalogAccess;
use catalog::{Catalog, Object, PartitionStrategy};
use functions::{Hosted, builtins};
use types::{Record, Value};

use crate::oid;

pub static BUILTINS: &[Hosted<dyn CatalogAccess>] = builtins! {
    for dyn CatalogAccess;
    immutable "pg_partition_root" [call] (relation: REGCLASS) -> REGCLASS {
        lineage(call.env.catalog(), oid(relation)).pop()
    }
    volatile "pg_partition_ancestors" [call] (partitionid: REGCLASS) -> REGCLASS ["relid": REGCLASS] rows {
        lineage(call.env.catalog(), oid(partitionid)).into_iter().map(|oid| Ok(oid.into()))
    }
    volatile "pg_partition_tree" [call] (rootrelid: REGCLASS) -> RECORD [
        "relid": REGCLASS, "parentrelid": REGCLASS, "isleaf": BOOL, "level": INT4
    ] rows {
        let def = call.result_type.def();
        tree(call.env.catalog(), oid(rootrelid)).into_iter().map(move |values| Ok(Record { def, values }.into()))
    }
    immutable "satisfies_hash_partition" [call, args] (table: OID?, modulus: INT4?, remainder: INT4?, _key: ANY?) variadic -> BOOL {
        let (Some(table), Some(modulus), Some(remainder)) = (table, modulus, remainder) else { return Ok(false.into()) };
        let table = call.env.catalog().table(oid(table));
        let hashed = table.and_then(|it| Some((it.key_types(), it.partition_key.as_ref()?)));
        let Some((types, key)) = hashed.filter(|(_, key)| key.strategy == PartitionStrategy::Hash) else {
            bail!(INVALID_PARAMETER_VALUE, "the table is not partitioned by hash")
        };
        if !(0..modulus).contains(&remainder) {
            bail!(INVALID_PARAMETER_VALUE, "the remainder must be less than the modulus, and neither may be negative");
        } else if !types.iter().map(|ty| ty.base().oid).eq(call.arg_types[3..].iter().map(|ty| ty.base().oid)) {
            bail!(INVALID_PARAMETER_VALUE, "the values must be of the types of the partition key");
        }
        let hash = functions::partition_hash(types.into_iter().zip(args[3..].iter().copied()), key.hash_version);
        hash % modulus as u64 == remainder as u64
    }
};

/// What a table or an index is a partition of, and whether it is partitioned.
fn standing(catalog: &Catalog, relation: Oid) -> (Option<Oid>, bool) {
    match catalog.object(relation) {
        Some(Object::Table(table)) => (table.partition_of(), table.is_partitioned()),
        Some(Object::Index(index)) => (index.parent, standing(catalog, index.table).1),
        _ => (None, false),
    }
}

/// The relation and its ancestors, or nothing if it has no part in partitioning.
fn lineage(catalog: &Catalog, relation: Oid) -> Vec<Oid> {
    let first = (standing(catalog, relation) != (None, false)).then_some(relation);
    std::iter::successors(first, |&below| standing(catalog, below).0).collect()
}

fn tree(catalog: &Catalog, root: Oid) -> Vec<Vec<Value>> {
    let (mut members, mut rows) = (Vec::from_iter(lineage(catalog, root).first().map(|&root| (root, 0))), Vec::new());
    while let Some(&(member, level)) = members.get(rows.len()) {
        let (parent, is_partitioned) = standing(catalog, member);
        rows.push(vec![member.into(), parent.into(), (!is_partitioned).into(), Value::Int(level)]);
        members.extend(
            catalog
                .dependents_of(member)
                .filter(|&user| standing(catalog, user).0 == Some(member))
                .map(|it| (it, level + 1)),
        );
    }
    rows
}
