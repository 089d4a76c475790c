//! What a history's schema holds. It is read from PostgreSQL after each change, so the generator needs no model of DDL.

use std::io;
use std::rc::Rc;

use sqltest::Connection;

use super::kinds::{self, Kind};

/// One row for each column, index key, constraint, trigger, policy and other object.
const QUERY: &str = "
    WITH member AS MATERIALIZED (
        SELECT objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = current_schema()::regnamespace
    )
    SELECT coalesce(relname, ''), relkind, relispartition, part.*
    FROM member LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE oid = objid OFFSET 0) class ON true, LATERAL (
        SELECT 'column' AS sort, attname::text AS name, attnum AS place, '' AS key, '' AS predicate, false AS is_unique,
            (SELECT format_type(coalesce(nullif(typbasetype, 0), oid), NULL) FROM pg_type WHERE oid = atttypid)
        FROM pg_attribute WHERE attrelid = objid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT 'index', indexrelid::regclass::text, place, pg_get_indexdef(indexrelid, place, false),
            pg_get_expr(indpred, indrelid), indisunique,
            (SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = indexrelid AND attnum = place)
        FROM pg_index, generate_series(1, indnkeyatts) place WHERE indrelid = objid
        UNION ALL
        SELECT 'constraint', conname, 0, '', '', false, '' FROM pg_constraint own WHERE conrelid = objid
            -- A foreign key to a partitioned table has a row for each partition only in PostgreSQL.
            AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = own.conparentid AND conrelid = objid)
        UNION ALL
        SELECT 'trigger', tgname, 0, '', '', false, '' FROM pg_trigger WHERE tgrelid = objid AND NOT tgisinternal
        UNION ALL
        SELECT 'policy', polname, 0, '', '', false, '' FROM pg_policy WHERE polrelid = objid
        UNION ALL
        SELECT 'object', coalesce(
            relname,
            (SELECT proname FROM pg_proc WHERE oid = objid),
            (SELECT typname FROM pg_type WHERE oid = objid),
            (SELECT collname FROM pg_collation WHERE oid = objid),
            (SELECT cfgname FROM pg_ts_config WHERE oid = objid)
        ), 0, '', '', false, ''
    ) part
    ORDER BY 1, sort, CASE WHEN sort <> 'column' THEN name END, place";

#[derive(Default)]
pub struct Catalog {
    /// Tables, views and materialized views.
    pub relations: Vec<Rc<Relation>>,
    pub sequences: Vec<String>,
    /// The names of all relations, functions, types, collations and text search configurations.
    pub objects: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Relation {
    pub name: String,
    /// As in `pg_class`.
    pub relkind: char,
    pub is_partition: bool,
    /// The name of an integer column that every relation has. It need not be unique.
    pub id: String,
    /// The other columns.
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    pub constraints: Vec<String>,
    pub triggers: Vec<String>,
    pub policies: Vec<String>,
}

/// A column, or an index's expression. The first letter of a column's name gives its role, through views and renames:
/// `c` is plain, `g` generated, `s` fed by a sequence, and `e` computed by a view.
#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: &'static Kind,
}

#[derive(Clone)]
pub struct Index {
    pub name: String,
    pub keys: Vec<Column>,
    /// Empty if it has none.
    pub predicate: String,
    pub is_unique: bool,
}

impl Relation {
    pub fn is_table(&self) -> bool {
        matches!(self.relkind, 'r' | 'p')
    }
}

impl Catalog {
    pub fn prepare(postgres: &mut Connection) -> io::Result<()> {
        postgres.prepare("catalog", QUERY)
    }

    pub fn read(postgres: &mut Connection) -> io::Result<Catalog> {
        postgres.queue("catalog", &[]);
        let (mut catalog, mut relations) = (Catalog::default(), Vec::<Relation>::new());
        for row in postgres.sync()?.concat() {
            let [owner, relkind, is_partition, sort, name, _place, key, predicate, is_unique, type_name] =
                row.try_into().expect("ten columns");
            if sort == "object" {
                if relkind == "S" {
                    catalog.sequences.push(name.clone());
                }
                catalog.objects.push(name);
                continue;
            }
            let Some(relkind @ ('r' | 'p' | 'v' | 'm')) = relkind.chars().next() else { continue };
            if relations.last().is_none_or(|last| last.name != owner) {
                relations.push(Relation {
                    name: owner,
                    relkind,
                    is_partition: is_partition == "t",
                    ..Relation::default()
                });
            }
            let (relation, kind) = (relations.last_mut().expect("just pushed"), kinds::named(&type_name));
            match sort.as_str() {
                "column" if name.starts_with("id") && relation.id.is_empty() => relation.id = name,
                "column" => relation.columns.push(Column { name, kind }),
                "index" => match relation.indexes.last_mut() {
                    Some(index) if index.name == name => index.keys.push(Column { name: key, kind }),
                    _ => {
                        let keys = vec![Column { name: key, kind }];
                        relation.indexes.push(Index { name, keys, predicate, is_unique: is_unique == "t" });
                    }
                },
                "constraint" => relation.constraints.push(name),
                "trigger" => relation.triggers.push(name),
                _ => relation.policies.push(name),
            }
        }
        catalog.relations = relations.into_iter().filter(|relation| !relation.id.is_empty()).map(Rc::new).collect();
        Ok(catalog)
    }
}
