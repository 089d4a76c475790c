//! Inheritance, partitioning and row-level security.

use base::Oid;
use catalog::{Catalog, Event, IndexMethod, Object, PartitionStrategy, PolicyScope, Table};
use types::Type;

use crate::declare::{Key, NO_OID, array, letter, vector, virtual_table};
use crate::node_tree::NodeTree;
use crate::pg_type::collation;
use crate::relations::{attribute_numbers, operator_classes};

/// The rows of `pg_inherits`: a child, a parent, the parent's number, and whether a DETACH is pending.
fn inheritances(catalog: &Catalog, key: Key) -> Vec<(Oid, Oid, i32, bool)> {
    let children = match key {
        Key::Oid("inhparent", parent) => {
            catalog.dependents_of(parent).filter_map(|user| catalog.object(user)).collect()
        }
        _ => key.relations(catalog),
    };
    let ties = |child: &Object| match child {
        Object::Table(table) => table
            .parents
            .iter()
            .zip(1..)
            .map(|(&parent, number)| (table.oid, parent, number, table.is_detaching))
            .collect(),
        Object::Index(index) => Vec::from_iter(index.parent.map(|parent| (index.oid, parent, 1, false))),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(ties).collect()
}

virtual_table! {
    PG_INHERITS = table "pg_inherits" 2611, keys [inhrelid, inhparent];
    |catalog, key| for (child, parent, number, is_detaching) in inheritances(catalog, key) => {
        inhrelid: OID = child,
        inhparent: OID = parent,
        inhseqno: INT4 = number,
        inhdetachpending: BOOL = is_detaching,
    }
}

fn key_index(table: &Table) -> Option<(&Table, PartitionStrategy, catalog::Index)> {
    let strategy = table.partition_key.as_ref()?.strategy;
    let method = if strategy == PartitionStrategy::Hash { IndexMethod::Hash } else { IndexMethod::Btree };
    Some((table, strategy, catalog::Index { method, ..table.key_as_index() }))
}

virtual_table! {
    PG_PARTITIONED_TABLE = table "pg_partitioned_table" 3350, keys [partrelid];
    |catalog, key| for (table, strategy, index) in key.tables(catalog).filter_map(key_index) => {
        partrelid: OID = table.oid,
        partstrat: CHAR = letter(strategy.name().as_bytes()[0]),
        partnatts: INT2 = index.keys.len() as i16,
        partdefid: OID = catalog.children_of(table.oid).find(|it| it.is_default_partition()).map_or(NO_OID, |it| it.oid),
        partattrs: INT2VECTOR = vector(Type::INT2, attribute_numbers(&index)),
        partclass: OIDVECTOR = vector(Type::OID, operator_classes(&index, table)),
        partcollation: OIDVECTOR = vector(Type::OID, table.key_types().iter().map(|ty| collation(ty.def()))),
        partexprs: PG_NODE_TREE = index.keys.iter().any(|key| key.column().is_none()).then(|| NodeTree::Keys.of(table.oid)),
    }
}

virtual_table! {
    PG_POLICY = table "pg_policy" 3256, keys [oid, polrelid];
    |catalog, key| for (table, it) in key.tables(catalog).flat_map(|table| {
        table.security.policies.iter().map(move |policy| (table, policy))
    }) => {
        oid: OID = it.oid,
        polname: NAME = &*it.name,
        polrelid: OID = table.oid,
        polcmd: CHAR = letter(match it.scope {
            PolicyScope::All => b'*',
            PolicyScope::Select => b'r',
            PolicyScope::Write(Event::Insert) => b'a',
            PolicyScope::Write(Event::Update) => b'w',
            PolicyScope::Write(_) => b'd',
        }),
        polpermissive: BOOL = it.is_permissive,
        polroles: OID_ARRAY = array(Type::OID, it.roles.iter().copied()),
        polqual: PG_NODE_TREE = it.using.as_ref().map(|_| NodeTree::Using.of(it.oid)),
        polwithcheck: PG_NODE_TREE = it.check.as_ref().map(|_| NodeTree::WithCheck.of(it.oid)),
    }
}
