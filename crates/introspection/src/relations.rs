//! Tables, indexes and their columns.

use std::borrow::Cow;
use std::sync::LazyLock;

use base::Oid;
use catalog::{
    Catalog, Column, ConstraintKind, Generated, Index, IndexKey, IndexState, KeyValue, NameSpace, Object, Persistence,
    RelationKind, ReplicaIdentity, Table, oids,
};
use types::{Array, Type, Value};

use crate::access::acl;
use crate::builtin_objects::HEAP;
use crate::declare::{Key, NO_OID, NULL, array, call_builtin, letter, text_array, vector, virtual_table};
use crate::node_tree::NodeTree;
use crate::pg_type::{alignment, collation, is_by_value, storage};

/// In the order of their `attnum`s, from -1 down.
static SYSTEM_COLUMNS: LazyLock<[Column; 6]> = LazyLock::new(|| {
    [
        ("ctid", Type::TID),
        ("xmin", Type::XID),
        ("cmin", Type::CID),
        ("xmax", Type::XID),
        ("cmax", Type::CID),
        ("tableoid", Type::OID),
    ]
    .map(|(name, ty)| Column { not_null: true, ..Column::new(name, ty) })
});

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
            (Some(_), _) if self.table.is_partitioned() => b'I',
            _ if self.table.is_partitioned() => b'p',
            (Some(_), _) => b'i',
            _ if self.table.materialized.is_some() => b'm',
            (None, RelationKind::Virtual(table)) if table.is_view => b'v',
            (None, RelationKind::View(_)) => b'v',
            (None, RelationKind::Composite) => b'c',
            (None, RelationKind::Sequence(_)) => b'S',
            (None, _) => b'r',
        }
    }

    fn is_shared(self) -> bool {
        #[rustfmt::skip]
        const SHARED: &[&str] = &[
            "pg_auth_members", "pg_authid", "pg_database", "pg_db_role_setting", "pg_parameter_acl", "pg_replication_origin",
            "pg_shdepend", "pg_shdescription", "pg_shseclabel", "pg_subscription", "pg_tablespace",
        ];
        self.table.is_catalog() && SHARED.contains(&&*self.table.name)
    }

    fn tablespace(self) -> Oid {
        let own = self.index.map_or(self.table.tablespace, |index| index.tablespace);
        if self.is_shared() { oids::GLOBAL_TABLESPACE } else { own }
    }

    fn has_indexes(self, catalog: &Catalog) -> bool {
        catalog.indexes_of(self.object.oid()).next().is_some()
    }

    /// In PostgreSQL foreign keys are triggers, and clients look for them only where this says that there are any.
    fn has_triggers(self, catalog: &Catalog) -> bool {
        let Table { oid, triggers, .. } = self.table;
        self.index.is_none()
            && (!triggers.is_empty()
                || self.table.foreign_keys().next().is_some()
                || catalog.references_to(*oid).next().is_some())
    }

    fn replica_identity(self) -> u8 {
        match self.table.replica_identity {
            _ if self.index.is_some() || self.table.tree().is_none() => b'n',
            ReplicaIdentity::Default => b'd',
            ReplicaIdentity::Nothing => b'n',
            ReplicaIdentity::Full => b'f',
            ReplicaIdentity::Index(_) => b'i',
        }
    }

    fn checks(self) -> usize {
        let constraints = if self.index.is_none() { &self.table.constraints[..] } else { &[] }.iter();
        constraints.filter(|constraint| matches!(constraint.kind, ConstraintKind::Check { .. })).count()
    }

    /// The columns of the relation, system columns included, with their `attnum`s.
    fn attributes(self) -> impl Iterator<Item = (i16, Cow<'a, Column>)> {
        let (own, indexed) = match self.index {
            Some(index) => (&[][..], index.columns(self.table)),
            None => (&self.table.columns[..], Vec::new()),
        };
        let system = if matches!(self.kind(), b'v' | b'c' | b'i' | b'I') { &[][..] } else { &*SYSTEM_COLUMNS };
        let columns = own.iter().map(Cow::Borrowed).chain(indexed.into_iter().map(Cow::Owned));
        (1..).zip(columns).chain((1..).zip(system).map(|(n, column): (i16, _)| (-n, Cow::Borrowed(column))))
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

fn key_collation(key: &IndexKey, table: &Table) -> Oid {
    key.collation.as_ref().map_or_else(|| collation(key.attribute(table).1.def()), |collation| collation.oid)
}

pub fn operator_classes(index: &Index, table: &Table) -> impl Iterator<Item = Oid> {
    index
        .keys
        .iter()
        .map(|key| key.operator_class(index.method, key.attribute(table).1).map_or(NO_OID, |class| class.oid))
}

/// Zero stands for an expression.
pub fn attribute_numbers(index: &Index) -> impl Iterator<Item = i16> {
    let positions = index.keys.iter().map(IndexKey::column).chain(index.include.iter().copied().map(Some));
    positions.map(|position| position.map_or(0, |position| position as i16 + 1))
}

fn key_options(key: &IndexKey) -> i16 {
    i16::from(key.descending) | i16::from(key.nulls_first) << 1
}

virtual_table! {
    PG_CLASS = table "pg_class" 1259, keys [oid, relname], about 2000 rows;
    |catalog, key, engine, env| for relation @ Relation { object, table, index } in relations(catalog, key) => {
        oid: OID = object.oid(),
        relname: NAME = object.name(),
        relnamespace: OID = table.schema,
        reltype: OID = if index.is_some() { NO_OID } else { table.row_type },
        reloftype: OID = NO_OID,
        relowner: OID = table.owner,
        relam: OID = match index.map(|index| index.method) {
            Some(method) => method.oid(),
            None if matches!(relation.kind(), b'r' | b'm') => HEAP,
            None => NO_OID,
        },
        relfilenode: OID = match object.storage() {
            Some((tree, _)) if !table.is_partitioned() => Oid(tree.0 as u32),
            _ => NO_OID,
        },
        reltablespace: OID = relation.tablespace(),
        relpages: INT4 = match call_builtin(env, "trunkline_block_count", &[&object.oid().into()])? {
            Value::Int(blocks) => i32::try_from(blocks).unwrap_or(i32::MAX),
            _ => object.storage().and_then(|(id, _)| engine.tree(id).ok()).map_or(0, |tree| tree.pages() as i32),
        },
        reltuples: FLOAT4 = match call_builtin(env, "pg_stat_get_live_tuples", &[&table.oid.into()])? {
            Value::Int(rows @ 1..) => f64::from(rows as f32),
            _ => -1.0,
        },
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
        relhasrules: BOOL = matches!(relation.kind(), b'v' | b'm'),
        relhastriggers: BOOL = relation.has_triggers(catalog),
        relhassubclass: BOOL =
            catalog.children_of(object.oid()).next().is_some() || catalog.partitions_of_index(object.oid()).next().is_some(),
        relrowsecurity: BOOL = index.is_none() && table.security.is_enabled,
        relforcerowsecurity: BOOL = index.is_none() && table.security.is_forced,
        relispopulated: BOOL = index.is_some() || table.materialized.as_ref().is_none_or(|it| it.is_populated),
        relreplident: CHAR = letter(relation.replica_identity()),
        relispartition: BOOL = index.map_or(table.bound.is_some(), |index| index.parent.is_some()),
        relrewrite: OID = NO_OID,
        relfrozenxid: XID = if matches!(relation.kind(), b'r' | b'm') { i64::from(engine.next_xid().0 as u32) } else { 0 },
        relminmxid: XID = i32::from(matches!(relation.kind(), b'r' | b'm')),
        relacl: ACLITEM_ARRAY = if matches!(relation.kind(), b'i' | b'I' | b'c') { None } else { acl(catalog, &table.acl) },
        reloptions: TEXT_ARRAY = text_array(index.map_or(&table.options, |index| &index.options)),
        relpartbound: PG_NODE_TREE = (index.is_none() && table.bound.is_some()).then(|| NodeTree::Bound.of(table.oid)),
    }
}

virtual_table! {
    PG_ATTRIBUTE = table "pg_attribute" 1249, keys [attrelid], about 10000 rows;
    |catalog, key| for (relation, (number, column)) in relations(catalog, key).flat_map(|relation| {
        relation.attributes().map(move |attribute| (relation, attribute))
    }) => {
        attrelid: OID = relation.object.oid(),
        attname: NAME = &*column.name,
        atttypid: OID = if column.dropped { NO_OID } else { column.ty.oid },
        attlen: INT2 = column.ty.def().len,
        attnum: INT2 = number,
        atttypmod: INT4 = column.ty.typmod,
        attndims: INT2 = match column.ty.element() {
            Some(_) if relation.table.query().is_none() => i16::from(column.tuning.dimensions.max(1)),
            _ => 0,
        },
        attbyval: BOOL = is_by_value(column.ty.def()),
        attalign: CHAR = letter(alignment(column.ty.def())),
        attstorage: CHAR = letter(column.tuning.storage.unwrap_or(storage(column.ty.def()))),
        attcompression: CHAR = letter(column.tuning.compression.unwrap_or(0)),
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
        attislocal: BOOL = column.is_local,
        attinhcount: INT2 = match usize::try_from(number - 1) {
            Ok(position) if relation.index.is_none() => catalog.column_inheritances(relation.table, position) as i16,
            _ => 0,
        },
        attcollation: OID = collation(column.ty.def()),
        attstattarget: INT2 = column.tuning.statistics,
        attacl: ACLITEM_ARRAY = acl(catalog, &column.acl),
        attoptions: TEXT_ARRAY = text_array(&column.tuning.options),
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
        indisexclusion: BOOL = !index.exclusion.is_empty(),
        indimmediate: BOOL = !index.deferrable,
        indisclustered: BOOL = table.clustered_on == Some(index.oid),
        indisvalid: BOOL = index.state == IndexState::Valid && !index.is_damaged,
        indcheckxmin: BOOL = false,
        indisready: BOOL = index.state != IndexState::Abandoned,
        indislive: BOOL = true,
        indisreplident: BOOL = table.replica_identity == ReplicaIdentity::Index(index.oid),
        indkey: INT2VECTOR = vector(Type::INT2, attribute_numbers(index)),
        indcollation: OIDVECTOR = vector(Type::OID, index.keys.iter().map(|key| key_collation(key, table))),
        indclass: OIDVECTOR = vector(Type::OID, operator_classes(index, table)),
        indoption: INT2VECTOR = vector(Type::INT2, index.keys.iter().map(key_options)),
        indexprs: PG_NODE_TREE = index.keys.iter().any(|key| key.column().is_none()).then(|| NodeTree::Keys.of(index.oid)),
        indpred: PG_NODE_TREE = index.predicate.as_ref().map(|_| NodeTree::Predicate.of(index.oid)),
    }
}

virtual_table! {
    PG_ATTRDEF = table "pg_attrdef" 2604, keys [oid, adrelid];
    |catalog, key| for (table, position, default) in key.tables(catalog).flat_map(|table| {
        let columns = table.live_columns().filter(|(_, column)| !column.is_identity());
        columns.filter_map(move |(position, column)| Some((table, position, column.default.as_ref()?)))
    }) => {
        oid: OID = default.oid,
        adrelid: OID = table.oid,
        adnum: INT2 = position as i16 + 1,
        adbin: PG_NODE_TREE = NodeTree::Default.of(default.oid),
    }
}

virtual_table! {
    PG_SEQUENCE = table "pg_sequence" 2224, keys [seqrelid];
    |catalog, key| for (oid, it) in key.tables(catalog).filter_map(|table| Some((table.oid, table.sequence()?))) => {
        seqrelid: OID = oid,
        seqtypid: OID = it.ty.oid,
        seqstart: INT8 = it.start,
        seqincrement: INT8 = it.increment,
        seqmax: INT8 = it.max,
        seqmin: INT8 = it.min,
        seqcache: INT8 = it.cache,
        seqcycle: BOOL = it.cycles,
    }
}

// The only rules are those that stand for the queries of views.
virtual_table! {
    PG_REWRITE = table "pg_rewrite" 2618, keys [oid, ev_class];
    |catalog, key, _, env| for (view, query) in key.tables(catalog).filter_map(|table| {
        Some((table.oid, table.query().filter(|query| query.oid != NO_OID)?))
    }) => {
        oid: OID = query.oid,
        rulename: NAME = "_RETURN",
        ev_class: OID = view,
        ev_type: CHAR = letter(b'1'),
        ev_enabled: CHAR = letter(b'O'),
        is_instead: BOOL = true,
        ev_qual: PG_NODE_TREE = "<>",
        ev_action: PG_NODE_TREE = call_builtin(env, "trunkline_query_tree", &[&view.into()])?,
    }
}

virtual_table! {
    PG_STATISTIC_EXT = table "pg_statistic_ext" 3381, keys [], about 10 rows;
    |catalog, _| for it in catalog.schemas().flat_map(|it| catalog.objects_in(NameSpace::Statistics(it.oid))).filter_map(|it| {
        if let Object::Statistics(statistics) = it { Some(statistics) } else { None }
    }) => {
        oid: OID = it.oid,
        stxrelid: OID = it.table,
        stxname: NAME = &*it.name,
        stxnamespace: OID = it.schema,
        stxowner: OID = it.owner,
        stxkeys: INT2VECTOR = vector(Type::INT2, it.keys.iter().filter_map(|key| {
            if let KeyValue::Column(position) = key { Some(*position as i16 + 1) } else { None }
        })),
        stxstattarget: INT2 = it.target,
        stxkind: CHAR_ARRAY = array(Type::CHAR, it.kinds.iter().copied().map(letter)),
        stxexprs: PG_NODE_TREE = it.kinds.contains(&b'e').then(|| NodeTree::Opaque.of(it.oid)),
    }
}
