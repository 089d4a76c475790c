//! The functions that name objects, and give their definitions as SQL.

use std::sync::Arc;

use ::definitions::Definitions;
use base::{Oid, Result, bail};
use catalog::{Address, Column, Event, Object, ObjectPart, Table, Timing};
use functions::{Call, Hosted, builtins};
use introspection::Names;
use types::{ObjectKind, TypeCategory};

use crate::oid;

/// The capability to bind stored SQL in the midst of a statement, and to name objects as the search path would.
pub trait DefinitionAccess: binder::Host {
    fn names(&self) -> Names;

    /// [`binder::updatable_columns`].
    fn updatable_columns(&mut self, view: &Arc<Table>) -> Result<Option<Vec<bool>>>;
}

pub static BUILTINS: &[Hosted<dyn DefinitionAccess>] = builtins! {
    for dyn DefinitionAccess;
    stable "pg_get_viewdef" [call] (view: OID, pretty: BOOL = "false") -> TEXT { show(call, pretty).view(oid(view))? }
    stable "pg_get_viewdef" [call] (view: OID, width: INT4) -> TEXT { show(call, true).with_width(width).view(oid(view))? }
    stable "pg_get_viewdef" [call] (name: TEXT, pretty: BOOL = "false") -> TEXT {
        let view = call.env.object_oid(ObjectKind::Relation, name)?;
        show(call, pretty).view(view)?
    }
    stable "pg_get_ruledef" [call] (rule: OID, pretty: BOOL = "false") -> TEXT { show(call, pretty).rule(oid(rule))? }
    stable "pg_get_expr" [call] (tree: PG_NODE_TREE, _table: OID) -> TEXT { show(call, false).expression(tree)? }
    stable "pg_get_expr" [call] (tree: PG_NODE_TREE, _table: OID, pretty: BOOL) -> TEXT { show(call, pretty).expression(tree)? }
    stable "pg_get_indexdef" [call] (index: OID) -> TEXT { show(call, false).index(oid(index), 0)? }
    stable "pg_get_indexdef" [call] (index: OID, column: INT4, pretty: BOOL) -> TEXT {
        show(call, pretty).index(oid(index), column as usize)?
    }
    stable "pg_get_partkeydef" [call] (table: OID) -> TEXT { show(call, false).partition_key(oid(table))? }
    stable "pg_get_partition_constraintdef" [call] (table: OID) -> TEXT { show(call, false).partition_constraint(oid(table))? }
    stable "pg_get_constraintdef" [call] (it: OID, pretty: BOOL = "false") -> TEXT { show(call, pretty).constraint(oid(it))? }
    stable "pg_get_triggerdef" [call] (it: OID, pretty: BOOL = "false") -> TEXT { show(call, pretty).trigger(oid(it))? }
    stable "pg_get_statisticsobjdef" [call] (it: OID) -> TEXT { show(call, false).statistics(oid(it), false)? }
    stable "pg_get_statisticsobjdef_columns" [call] (it: OID) -> TEXT { show(call, false).statistics(oid(it), true)? }
    stable "pg_get_functiondef" [call] (it: OID) -> TEXT { show(call, false).function(oid(it))? }
    stable "pg_get_function_arguments" [call] (it: OID) -> TEXT { show(call, false).arguments(oid(it), true)? }
    stable "pg_get_function_identity_arguments" [call] (it: OID) -> TEXT { show(call, false).arguments(oid(it), false)? }
    stable "pg_get_function_result" [call] (it: OID) -> TEXT { show(call, false).result(oid(it)) }
    stable "pg_get_function_sqlbody" [call] (it: OID) -> TEXT { show(call, false).standard_body(oid(it))? }
    stable "pg_get_function_arg_default" [call] (it: OID, number: INT4) -> TEXT {
        show(call, false).argument_default(oid(it), number as usize)?
    }
    stable "trunkline_query_tree" [call] (view: OID) -> TEXT {
        let view = call.env.catalog().table(oid(view)).filter(|it| it.query().is_some()).cloned();
        view.map(|view| binder::column_origins(call.env, &view)).transpose()?.map(|it| introspection::query_tree(&it))
    }
    stable "pg_get_serial_sequence" [call] (table: TEXT, column: TEXT) -> TEXT { serial_sequence(call.env, table, column)? }
    stable "pg_sequence_parameters" [call] (sequence_oid: OID) -> RECORD [
        "start_value": INT8, "minimum_value": INT8, "maximum_value": INT8, "increment": INT8, "cycle_option": BOOL,
        "cache_size": INT8, "data_type": OID
    ] {
        use catalog::Privileges as P;
        let Some(it) = call.env.catalog().table(oid(sequence_oid)).and_then(|table| table.sequence()) else {
            bail!(UNDEFINED_TABLE, "sequence with OID {sequence_oid} does not exist")
        };
        call.env.require_privilege(oid(sequence_oid), P::SELECT | P::UPDATE | P::USAGE)?;
        crate::record(call, [it.start.into(), it.min.into(), it.max.into(), it.increment.into(), it.cycles.into(), it.cache.into(), it.ty.oid.into()])
    }
    stable "pg_basetype" [call] (ty: REGTYPE) -> REGTYPE { call.env.catalog().type_of(oid(ty)).map(|ty| ty.base().oid) }
    stable "pg_get_userbyid" [call] (role: OID) -> NAME {
        let name = call.env.catalog().role(oid(role)).map(|role| role.name.clone());
        name.unwrap_or_else(|| format!("unknown (OID={role})"))
    }

    stable "pg_table_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Relation, it) }
    stable "pg_type_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Type, it) }
    stable "pg_function_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Function, it) }
    stable "pg_collation_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Collation, it) }
    stable "pg_operator_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Operator, it) }
    stable "pg_opclass_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Operator, it) }
    stable "pg_opfamily_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Operator, it) }
    stable "pg_conversion_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Operator, it) }
    stable "pg_ts_config_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::SearchConfiguration, it) }
    stable "pg_ts_dict_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::SearchDictionary, it) }
    stable "pg_ts_parser_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Operator, it) }
    stable "pg_ts_template_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Operator, it) }
    stable "pg_statistics_obj_is_visible" [call] (it: OID) -> BOOL { is_visible(call, ObjectKind::Operator, it) }
    stable "pg_my_temp_schema" [call] () -> OID { own_temporary(call.env).unwrap_or_default() }
    stable "pg_is_other_temp_schema" [call] (schema: OID) -> BOOL {
        let host = &mut *call.env;
        host.catalog().schema(oid(schema)).is_some_and(|it| it.is_temporary() && own_temporary(host) != Some(it.oid))
    }

    stable "obj_description" [call] (it: OID) -> TEXT { description(call, it, None) }
    // No two objects that users make share an OID, so their catalog need not be known.
    stable "obj_description" [call] (it: OID, _catalog: NAME) -> TEXT { description(call, it, None) }
    stable "shobj_description" [call] (it: OID, _catalog: NAME) -> TEXT { description(call, it, None) }
    stable "col_description" [call] (table: OID, number: INT4) -> TEXT { description(call, table, (number as usize).checked_sub(1)) }
    stable "pg_describe_object" [call] (catalog: OID, it: OID, number: INT4) -> TEXT {
        describe(call.env, oid(catalog), it, (number as usize).checked_sub(1))
    }

    stable "pg_relation_is_updatable" [call] (relation: REGCLASS, with_triggers: BOOL) -> INT4 {
        updatable_events(call.env, oid(relation), with_triggers, None)?
    }
    stable "pg_column_is_updatable" [call] (relation: REGCLASS, number: INT2, with_triggers: BOOL) -> BOOL {
        let (events, position) = (UPDATE | DELETE, Some((number as usize).wrapping_sub(1)));
        updatable_events(call.env, oid(relation), with_triggers, position)? & events == events
    }
    stable "pg_relation_is_publishable" [call] (relation: REGCLASS) -> BOOL {
        let table = call.env.catalog().table(oid(relation));
        table.map(|it| it.tree().is_some() && it.materialized.is_none() && it.persistence == catalog::Persistence::Permanent)
    }
    stable "_pg_data_type" [call] (ty: OID) -> TEXT {
        call.env.catalog().type_of(oid(ty)).map(|ty| match ty.def() {
            def if def.category == TypeCategory::Array && !ty.is_domain() => "ARRAY",
            def if def.is_builtin() => def.sql_name,
            _ => "USER-DEFINED",
        })
    }
    stable "_pg_identity_sequence" [call] (table: OID, number: INT2) -> OID {
        let (catalog, position) = (call.env.catalog(), (number as usize).wrapping_sub(1));
        let column = catalog.table(oid(table)).and_then(|table| table.columns.get(position)).filter(|it| it.is_identity());
        column.and_then(|column| Some(column.default.as_ref()?.uses.first()?.object))
    }
};

/// The bits of `pg_relation_is_updatable`.
const UPDATE: i32 = 4;
const INSERT: i32 = 8;
const DELETE: i32 = 16;

fn show<'c>(call: &'c mut Call<dyn DefinitionAccess>, pretty: bool) -> Definitions<'c> {
    let host = &mut *call.env;
    let names = host.names();
    Definitions::new(host, names, pretty)
}

fn is_visible(call: &mut Call<dyn DefinitionAccess>, kind: ObjectKind, object: i64) -> Option<bool> {
    call.env.names().is_visible(kind, oid(object))
}

fn own_temporary(host: &dyn DefinitionAccess) -> Option<Oid> {
    host.catalog().schema_named(&host.temporary_schema()).map(|schema| schema.oid)
}

/// What an OID from any catalog stands for.
fn address(host: &dyn DefinitionAccess, object: i64, column: Option<usize>) -> Option<Address> {
    let (own, owner) = (oid(object), host.catalog().containing_object(oid(object))?);
    let part = match (owner, column) {
        (Object::Table(table), Some(position)) => ObjectPart::Column(table.columns.get(position).map(|_| position)?),
        (Object::Table(table), _) if table.policy(own).is_some() => ObjectPart::Policy(own),
        (Object::Table(table), _) if table.trigger(own).is_some() => ObjectPart::Trigger(own),
        (Object::Table(table), _) if own == table.row_type && owner.securable() == Some(catalog::Securable::Type) => {
            ObjectPart::Whole
        }
        _ if owner.oid() == own => ObjectPart::Whole,
        _ => ObjectPart::Constraint(own),
    };
    Some(Address { object: owner.oid(), part })
}

/// The address is PostgreSQL's, in which a relation's row type, a default and a view's rule are objects of their own.
fn describe(host: &dyn DefinitionAccess, class: Oid, object: i64, column: Option<usize>) -> Option<String> {
    let (own, catalog) = (oid(object), host.catalog());
    let named = |noun: &str, kind| Some(format!("{noun} {}", host.names().of(kind, own)?));
    let part = |part| Some(commands::describe(host, Address { object: catalog.containing_object(own)?.oid(), part }));
    match (&*catalog.table(class)?.name, catalog.containing_object(own)) {
        ("pg_type", _) => named("type", ObjectKind::Type),
        ("pg_proc", _) => named("function", ObjectKind::Signature),
        ("pg_operator", _) => named("operator", ObjectKind::OperatorSignature),
        ("pg_collation", _) => named("collation", ObjectKind::Collation),
        ("pg_rewrite", _) => Some(format!("rule _RETURN on {}", part(ObjectPart::Whole)?)),
        ("pg_attrdef", Some(Object::Table(table))) => {
            let has_it = |column: &Column| column.default.as_ref().is_some_and(|default| default.oid == own);
            part(ObjectPart::Default(table.columns.iter().position(has_it)?))
        }
        ("pg_constraint", Some(Object::UserType(ty))) => {
            Some(format!("constraint {}", ty.domain()?.constraints.iter().find(|it| it.oid == own)?.name))
        }
        _ => address(host, object, column).map(|address| commands::describe(host, address)),
    }
}

fn description(call: &mut Call<dyn DefinitionAccess>, object: i64, column: Option<usize>) -> Option<String> {
    let host = &mut *call.env;
    host.catalog().comment_on(address(host, object, column)?).map(|comment| comment.text.clone())
}

/// With a position, only as far as that column goes.
fn updatable_events(
    host: &mut dyn DefinitionAccess,
    relation: Oid,
    with_triggers: bool,
    position: Option<usize>,
) -> Result<i32> {
    let Some(table) = host.catalog().table(relation).cloned() else { return Ok(0) };
    if table.view().is_none() {
        let is_table = table.tree().is_some()
            && table.materialized.is_none()
            && position.is_none_or(|it| it < table.columns.len());
        return Ok(if is_table { UPDATE | INSERT | DELETE } else { 0 });
    }
    let events = [(Event::Update, UPDATE), (Event::Insert, INSERT), (Event::Delete, DELETE)].into_iter();
    let by_triggers: i32 =
        events.filter(|it| with_triggers && table.has_row_triggers(Timing::InsteadOf, it.0)).map(|it| it.1).sum();
    Ok(by_triggers
        | match host.updatable_columns(&table)? {
            Some(columns) if position.map_or(columns.contains(&true), |it| columns.get(it) == Some(&true)) => {
                UPDATE | INSERT | DELETE
            }
            Some(_) => DELETE,
            None => 0,
        })
}

fn serial_sequence(host: &dyn DefinitionAccess, table: &str, column: &str) -> Result<Option<String>> {
    let (oid, catalog) = (host.object_oid(ObjectKind::Relation, table)?, host.catalog());
    let Some((position, _)) = catalog.table(oid).and_then(|table| table.column_named(column)) else {
        bail!(UNDEFINED_COLUMN, "column \"{column}\" of relation \"{table}\" does not exist");
    };
    let owned = catalog.sequences_of(oid).find(|&(owner, _)| owner == position);
    Ok(owned.map(|(_, sequence)| host.names().qualified(&Object::Table(Arc::clone(sequence)))))
}
