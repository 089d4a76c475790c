//! Tables, indexes and their columns.

use base::Oid;
use catalog::{
    Catalog, Column, ConstraintKind, Generated, Index, IndexKey, IndexMethod, Object, Persistence, Rows, Table, oids,
};
use types::{Array, Type, TypeDef};

use crate::cluster::{PG_DATABASE, PG_TABLESPACE};
use crate::declare::{Key, NO_OID, NULL, letter, text_array, vector, virtual_table};
use crate::type_facts::{alignment, collation, is_by_value, operator_class, storage};

const HEAP: Oid = Oid(2);
const BTREE: Oid = Oid(403);
const HASH: Oid = Oid(405);
/// In the order of their `attnum`s, from -1 down.
const SYSTEM_COLUMNS: [(&str, Type); 6] = [
    ("ctid", Type::TID),
    ("xmin", Type::XID),
    ("cmin", Type::CID),
    ("xmax", Type::XID),
    ("cmax", Type::CID),
    ("tableoid", Type::OID),
];

/// A table, or one of its indexes.
#[derive(Clone, Copy)]
struct Relation<'a> {
    object: &'a Object,
    table: &'a Table,
    index: Option<&'a Index>,
}

impl<'a> Relation<'a> {
    fn of(catalog: &'a Catalog, object: &'a Object) -> Option<Self> {
        match object {
            Object::Table(table) => Some(Relation { object, table, index: None }),
            Object::Index(index) => Some(Relation { object, table: catalog.table(index.table)?, index: Some(index) }),
            _ => None,
        }
    }

    fn kind(self) -> u8 {
        match (self.index, &self.table.rows) {
            (Some(_), _) => b'i',
            (None, Rows::Virtual(table)) if table.is_view => b'v',
            (None, Rows::View(_)) => b'v',
            (None, Rows::Composite) => b'c',
            (None, Rows::Sequence(_)) => b'S',
            (None, _) => b'r',
        }
    }

    fn is_shared(self) -> bool {
        [PG_DATABASE.oid, PG_TABLESPACE.oid].contains(&self.table.oid)
    }

    fn tablespace(self) -> Oid {
        let own = self.index.map_or(self.table.tablespace, |index| index.tablespace);
        if self.is_shared() { oids::GLOBAL_TABLESPACE } else { own }
    }

    fn has_indexes(self, catalog: &Catalog) -> bool {
        catalog.indexes_of(self.object.oid()).next().is_some()
    }

    fn checks(self) -> usize {
        let constraints = self.table.constraints.iter().filter(|_| self.index.is_none());
        constraints.filter(|constraint| matches!(constraint.kind, ConstraintKind::Check { .. })).count()
    }

    /// With their `attnum`s.
    fn attributes(self) -> Vec<(i16, Column)> {
        let Some(index) = self.index else {
            let system = SYSTEM_COLUMNS.iter().filter(|_| self.kind() != b'v').zip(1..);
            let system = system.map(|(&(name, ty), n)| (-n, Column { not_null: true, ..Column::new(name, ty) }));
            return (1..).zip(self.table.columns.iter().cloned()).chain(system).collect();
        };
        (1..).zip(index.columns(self.table)).collect()
    }
}

fn relations<'a>(catalog: &'a Catalog, key: Key<'a>) -> impl Iterator<Item = Relation<'a>> {
    key.relations(catalog).into_iter().filter_map(|object| Relation::of(catalog, object))
}

fn indexes<'a>(catalog: &'a Catalog, key: Key<'a>) -> impl Iterator<Item = (&'a Index, &'a Table)> {
    let indexes: Vec<&Index> = match key {
        Key::Oid("indrelid", table) => catalog.indexes_of(table).map(|index| &**index).collect(),
        _ => relations(catalog, key).filter_map(|relation| relation.index).collect(),
    };
    indexes.into_iter().filter_map(|index| Some((index, &**catalog.table(index.table)?)))
}

fn missing_value(column: &Column) -> Option<Array> {
    (!column.missing.is_null()).then(|| Array::new(column.ty.def(), vec![column.missing.clone()]))
}

fn key_types(index: &Index, table: &Table) -> impl Iterator<Item = &'static TypeDef> {
    index.keys.iter().map(|key| key.attribute(table).1.def())
}

/// Zero stands for an expression.
fn attribute_numbers(index: &Index) -> impl Iterator<Item = i16> {
    let positions = index.keys.iter().map(IndexKey::column).chain(index.include.iter().copied().map(Some));
    positions.map(|position| position.map_or(0, |position| position as i16 + 1))
}

fn key_options(key: &IndexKey) -> i16 {
    i16::from(key.descending) | i16::from(key.nulls_first) << 1
}

virtual_table! {
    PG_CLASS = table "pg_class" 1259, keys [oid, relname];
    |catalog, key, engine| for relation @ Relation { object, table, index } in relations(catalog, key) => {
        oid: OID = object.oid(),
        relname: NAME = object.name(),
        relnamespace: OID = table.schema,
        reltype: OID = if index.is_some() { NO_OID } else { table.row_type },
        reloftype: OID = NO_OID,
        relowner: OID = table.owner,
        relam: OID = match index.map(|index| index.method) {
            Some(IndexMethod::Btree) => BTREE,
            Some(IndexMethod::Hash) => HASH,
            None if relation.kind() == b'r' => HEAP,
            None => NO_OID,
        },
        relfilenode: OID = object.storage().map_or(NO_OID, |(tree, _)| Oid(tree.0 as u32)),
        reltablespace: OID = relation.tablespace(),
        relpages: INT4 = object.storage().and_then(|(id, _)| engine.tree(id).ok()).map_or(0, |tree| tree.pages() as i32),
        // Unknown: an estimate reads the tree's pages, which takes a lock on the relation.
        reltuples: FLOAT4 = -1.0,
        relallvisible: INT4 = 0,
        relallfrozen: INT4 = 0,
        reltoastrelid: OID = NO_OID,
        relhasindex: BOOL = relation.has_indexes(catalog),
        relisshared: BOOL = relation.is_shared(),
        relpersistence: CHAR = letter(match table.persistence {
            Persistence::Permanent => b'p',
            Persistence::Unlogged => b'u',
            Persistence::Temporary(_) => b't',
        }),
        relkind: CHAR = letter(relation.kind()),
        relnatts: INT2 = index.map_or(table.columns.len(), |index| index.keys.len() + index.include.len()) as i16,
        relchecks: INT2 = relation.checks() as i16,
        relhasrules: BOOL = relation.kind() == b'v',
        relhastriggers: BOOL = false,
        relhassubclass: BOOL = false,
        relrowsecurity: BOOL = false,
        relforcerowsecurity: BOOL = false,
        relispopulated: BOOL = true,
        relreplident: CHAR = letter(if index.is_none() && table.tree().is_some() { b'd' } else { b'n' }),
        relispartition: BOOL = false,
        relrewrite: OID = NO_OID,
        relfrozenxid: XID = 0,
        relminmxid: XID = 0,
        relacl: ACLITEM_ARRAY = NULL,
        reloptions: TEXT_ARRAY = text_array(index.map_or(&table.options, |index| &index.options)),
        relpartbound: PG_NODE_TREE = NULL,
    }
}

virtual_table! {
    PG_ATTRIBUTE = table "pg_attribute" 1249, keys [attrelid];
    |catalog, key| for (relation, (number, column)) in relations(catalog, key).flat_map(|relation| {
        relation.attributes().into_iter().map(move |attribute| (relation, attribute))
    }) => {
        attrelid: OID = relation.object.oid(),
        attname: NAME = &*column.name,
        atttypid: OID = if column.dropped { NO_OID } else { column.ty.oid },
        attlen: INT2 = column.ty.def().len,
        attnum: INT2 = number,
        atttypmod: INT4 = column.ty.typmod,
        attndims: INT2 = i16::from(column.ty.element().is_some()),
        attbyval: BOOL = is_by_value(column.ty.def()),
        attalign: CHAR = letter(alignment(column.ty.def())),
        attstorage: CHAR = letter(storage(column.ty.def())),
        attcompression: CHAR = letter(0),
        attnotnull: BOOL = column.not_null,
        atthasdef: BOOL = column.default.is_some() && !column.is_identity(),
        atthasmissing: BOOL = !column.missing.is_null(),
        attidentity: CHAR = letter(match column.generated {
            Some(Generated::Identity { always }) => if always { b'a' } else { b'd' },
            _ => 0,
        }),
        attgenerated: CHAR = letter(match column.generated {
            Some(Generated::Expression { is_virtual }) => if is_virtual { b'v' } else { b's' },
            _ => 0,
        }),
        attisdropped: BOOL = column.dropped,
        attislocal: BOOL = true,
        attinhcount: INT2 = 0,
        attcollation: OID = collation(column.ty.def()),
        attstattarget: INT2 = NULL,
        attacl: ACLITEM_ARRAY = NULL,
        attoptions: TEXT_ARRAY = NULL,
        attfdwoptions: TEXT_ARRAY = NULL,
        attmissingval: ANYARRAY = missing_value(&column),
    }
}

virtual_table! {
    PG_INDEX = table "pg_index" 2610, keys [indexrelid, indrelid];
    |catalog, key| for (index, table) in indexes(catalog, key) => {
        indexrelid: OID = index.oid,
        indrelid: OID = table.oid,
        indnatts: INT2 = (index.keys.len() + index.include.len()) as i16,
        indnkeyatts: INT2 = index.keys.len() as i16,
        indisunique: BOOL = index.unique,
        indnullsnotdistinct: BOOL = !index.nulls_distinct,
        indisprimary: BOOL = index.primary,
        indisexclusion: BOOL = false,
        indimmediate: BOOL = true,
        indisclustered: BOOL = false,
        indisvalid: BOOL = true,
        indcheckxmin: BOOL = false,
        indisready: BOOL = true,
        indislive: BOOL = true,
        indisreplident: BOOL = false,
        indkey: INT2VECTOR = vector(Type::INT2, attribute_numbers(index)),
        indcollation: OIDVECTOR = vector(Type::OID, key_types(index, table).map(collation)),
        indclass: OIDVECTOR = vector(Type::OID, key_types(index, table).map(operator_class)),
        indoption: INT2VECTOR = vector(Type::INT2, index.keys.iter().map(key_options)),
        indexprs: PG_NODE_TREE = NULL,
        indpred: PG_NODE_TREE = NULL,
    }
}

virtual_table! {
    PG_TABLES = view "pg_tables" 12033, keys [tablename];
    |catalog, key| for relation in relations(catalog, key).filter(|relation| relation.kind() == b'r') => {
        schemaname: NAME = catalog.schema(relation.table.schema).map(|schema| &*schema.name),
        tablename: NAME = &*relation.table.name,
        tableowner: NAME = catalog.role(relation.table.owner).map(|role| &*role.name),
        tablespace: NAME = catalog.tablespace(relation.tablespace()).map(|tablespace| &*tablespace.name),
        hasindexes: BOOL = relation.has_indexes(catalog),
        hasrules: BOOL = false,
        hastriggers: BOOL = false,
        rowsecurity: BOOL = false,
    }
}

virtual_table! {
    PG_ATTRDEF = table "pg_attrdef" 2604, keys [adrelid];
    |catalog, key| for (table, position) in relations(catalog, key).filter(|it| it.index.is_none()).flat_map(|it| {
        let defaults = it.table.live_columns().filter(|(_, column)| column.default.is_some() && !column.is_identity());
        defaults.map(move |(position, _)| (it.table, position))
    }) => {
        // A default is no object of its own.
        oid: OID = NO_OID,
        adrelid: OID = table.oid,
        adnum: INT2 = position as i16 + 1,
        adbin: PG_NODE_TREE = (position + 1).to_string(),
    }
}
