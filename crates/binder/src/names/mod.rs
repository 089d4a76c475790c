//! Finds schemas, relations and types by name.

pub(crate) mod clause;
pub(crate) mod columns;
pub(crate) mod scope;
pub(crate) mod variables;

use std::sync::Arc;

use base::{Error, Oid, Result, bail, error};
use catalog::{Address, AvailableExtension, NameKind, NameSpace, Object, Table, oids};
use storage::LockMode;
use syntax::ast::{self, ExprKind, Literal, QualifiedName};
use types::Type;

use crate::{Host, unsupported};

/// PostgreSQL has these types, so naming one is not the user's mistake.
const MISSING_TYPES: &[&str] = &["box", "circle", "line", "lseg", "path", "point", "polygon"];

/// The schemas in which an unqualified name is looked for.
pub fn search_path(host: &mut dyn Host) -> Vec<Oid> {
    let names = host.schemas(true);
    let catalog = host.catalog();
    names.iter().filter_map(|name| catalog.schema_named(name)).map(|schema| schema.oid).collect()
}

fn check_database(host: &dyn Host, name: &QualifiedName) -> Result<()> {
    if name.database.is_some_and(|database| database != host.database()) {
        return Err(
            error!(FEATURE_NOT_SUPPORTED, "cross-database references are not implemented: \"{name}\"").at(name.offset)
        );
    }
    Ok(())
}

/// Finds a schema. The role must be allowed to use it, unless the name is from a stored definition.
fn find_schema(host: &mut dyn Host, name: &str) -> Result<Option<Oid>> {
    let (own, role) = ((name == "pg_temp").then(|| host.temporary_schema()), host.role());
    let is_exempt = own.is_some()
        || name == host.temporary_schema()
        || matches!(host.lookup_mode(), crate::LookupMode::Replaying(_) | crate::LookupMode::Trusted);
    let catalog = host.catalog();
    let schema = catalog.named(NameSpace::Schemas, own.as_deref().unwrap_or(name));
    if !is_exempt && let Some(schema) = schema {
        catalog.require(role, schema, catalog::Privileges::USAGE)?;
    }
    Ok(schema.map(Object::oid))
}

/// The schema that a name is qualified with, if any. It must exist.
pub fn named_schema(host: &mut dyn Host, name: &QualifiedName) -> Result<Option<Oid>> {
    check_database(host, name)?;
    name.schema.map(|schema| existing_schema(host, schema)).transpose()
}

pub fn existing_schema(host: &mut dyn Host, name: &str) -> Result<Oid> {
    find_schema(host, name)?.ok_or_else(|| missing_schema(name))
}

fn missing_schema(name: &str) -> Error {
    error!(INVALID_SCHEMA_NAME, "schema \"{name}\" does not exist")
}

/// The schemas in which a name is looked for. Only relations and types are found among temporary objects unasked.
pub fn schemas_for(host: &mut dyn Host, name_kind: NameKind, name: &QualifiedName) -> Result<Vec<Oid>> {
    if let Some(schema) = named_schema(host, name)? {
        return Ok(vec![schema]);
    }
    let mut path = search_path(host);
    let catalog = host.catalog();
    let is_lasting = |&schema: &Oid| catalog.schema(schema).is_some_and(|schema| !schema.is_temporary());
    path.retain(|schema| matches!(name_kind, NameKind::Relation | NameKind::Type) || is_lasting(schema));
    Ok(path)
}

/// The type or the collation that a user has defined under a name. A table or a view is found as a type too.
///
/// `is_builtin` says that `pg_catalog` has one of that name, which hides those after it in the path.
pub fn find_named(
    host: &mut dyn Host,
    name_kind: NameKind,
    name: &QualifiedName,
    is_builtin: bool,
) -> Result<Option<Object>> {
    if let Some(meant) = host.lookup_mode().meanings(name_kind, name) {
        return Ok(meant.first().and_then(|&oid| host.catalog().object(oid).cloned()));
    }
    let schemas = schemas_for(host, name_kind, name)?;
    let catalog = host.catalog();
    let in_schema = |schema| match name_kind {
        NameKind::Statistics => catalog.named(NameSpace::Statistics(schema), name.name),
        NameKind::Collation => catalog.named(NameSpace::Collations(schema), name.name),
        _ => catalog.type_definer(schema, name.name),
    };
    let unhidden = schemas.into_iter().take_while(|&schema| !(is_builtin && schema == oids::PG_CATALOG));
    let found = unhidden.filter_map(in_schema).next().cloned();
    if let Some(object) = &found {
        host.lookup_mode().note_meaning(name_kind, name, object);
        host.lookup_mode().note_use(Address::whole(object.oid()));
    }
    Ok(found)
}

/// Finds and locks a relation.
pub fn open_relation(host: &mut dyn Host, name: &QualifiedName, mode: LockMode) -> Result<Option<Object>> {
    if let Some(meant) = host.lookup_mode().meanings(NameKind::Relation, name) {
        let (catalog, txn) = host.catalog_txn();
        let builtin =
            if name.schema == Some("information_schema") { oids::INFORMATION_SCHEMA } else { oids::PG_CATALOG };
        return catalog.find_and_lock(txn, mode, |catalog| {
            meant.first().map_or_else(|| catalog.find_relation(&[builtin], name.name), |&oid| catalog.object(oid))
        });
    }
    check_database(host, name)?;
    let schemas = match name.schema {
        Some(schema) => Vec::from_iter(find_schema(host, schema)?),
        None => search_path(host),
    };
    let (catalog, txn) = host.catalog_txn();
    let Some(found) = catalog.find_and_lock(txn, mode, |catalog| catalog.find_relation(&schemas, name.name))? else {
        return Ok(None);
    };
    let is_temporary = matches!(&found, Object::Table(table) if table.persistence.is_temporary());
    if is_temporary && found.schema() != find_schema(host, "pg_temp")? {
        bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
    }
    host.lookup_mode().note_meaning(NameKind::Relation, name, &found);
    host.lookup_mode().note_use(Address::whole(found.oid()));
    Ok(Some(found))
}

pub fn missing_relation(name: &QualifiedName) -> Error {
    error!(UNDEFINED_TABLE, "relation \"{}\" does not exist", QualifiedName { database: None, ..*name })
}

/// Finds and locks a table, a view or a sequence, which must exist.
pub fn open_table(host: &mut dyn Host, name: &QualifiedName, mode: LockMode) -> Result<Arc<Table>> {
    match open_relation(host, name, mode)? {
        Some(Object::Table(table)) if matches!(table.rows, catalog::RelationKind::Composite) => {
            Err(error!(WRONG_OBJECT_TYPE, "cannot open relation \"{}\"", table.name)
                .detail("This operation is not supported for composite types."))
        }
        Some(Object::Table(table)) => Ok(table),
        Some(other) => Err(error!(WRONG_OBJECT_TYPE, "cannot open relation \"{}\"", other.name())
            .detail("This operation is not supported for indexes.")),
        None => Err(missing_relation(name)),
    }
}

/// Whether a name can mean something that comes with an extension. Once created, that is found whatever the search path.
pub(crate) fn may_be_extended(catalog: &catalog::Catalog, name: &QualifiedName, extension: Oid) -> bool {
    let home = catalog.extension_schema(Some(extension)).and_then(|schema| catalog.schema(schema));
    home.is_some_and(|home| name.schema.is_none_or(|schema| schema == home.name))
}

/// Whether a name can mean something that is built in.
pub(crate) fn may_be_builtin(name: &QualifiedName) -> bool {
    name.schema.is_none_or(|schema| schema == "pg_catalog")
}

/// The enum, domain, range or multirange that a function's name also names.
pub(crate) fn user_type(host: &mut dyn Host, name: &QualifiedName) -> Result<Option<Type>> {
    if !matches!(host.lookup_mode(), crate::LookupMode::Replaying(_)) && !host.catalog().has_type_named(name.name) {
        return Ok(None);
    }
    match find_named(host, NameKind::Type, name, types::by_name(name.name).is_some())? {
        Some(Object::UserType(defined)) => defined.ty().map(Some),
        _ => Ok(None),
    }
}

pub fn resolve_type(host: &mut dyn Host, type_name: &ast::TypeName) -> Result<Type> {
    let is_builtin =
        types::by_name(type_name.name.name).is_some_and(|def| AvailableExtension::of_type(def.oid).is_none());
    check_database(host, &type_name.name)?;
    let catalog = host.catalog().clone();
    let is_stored = matches!(host.lookup_mode(), crate::LookupMode::Replaying(_));
    let ty = typed(
        type_name,
        |extension| is_stored || may_be_extended(&catalog, &type_name.name, extension),
        |name| match name.schema {
            Some("pg_catalog") => Ok(None),
            _ => find_named(host, NameKind::Type, name, is_builtin),
        },
    )?;
    if let Some(extension) = AvailableExtension::of_type(ty.oid) {
        host.lookup_mode().note_use(Address::whole(extension));
    }
    Ok(ty)
}

/// Resolves a type's name for `regtype`, which has no [`Host`]. `path` is the search path.
pub fn type_named(catalog: &catalog::Catalog, path: &[Oid], type_name: &ast::TypeName) -> Result<Type> {
    let is_builtin =
        types::by_name(type_name.name.name).is_some_and(|def| AvailableExtension::of_type(def.oid).is_none());
    typed(
        type_name,
        |extension| may_be_extended(catalog, &type_name.name, extension),
        |name| {
            let named = name
                .schema
                .map(|schema| catalog.schema_named(schema).map(|it| [it.oid]).ok_or_else(|| missing_schema(schema)));
            let named = named.transpose()?;
            let mut unhidden = named
                .as_ref()
                .map_or(path, |only| only)
                .iter()
                .take_while(|&&it| !(is_builtin && it == oids::PG_CATALOG));
            Ok(unhidden.find_map(|&schema| catalog.type_definer(schema, name.name)).cloned())
        },
    )
}

/// `find` gives the object that defines the type of a name, unless a built-in type hides it.
fn typed(
    type_name: &ast::TypeName,
    has_extension: impl Fn(Oid) -> bool,
    mut find: impl FnMut(&QualifiedName) -> Result<Option<Object>>,
) -> Result<Type> {
    let ast::TypeName { name, modifiers, dimensions } = type_name;
    let is_array = *dimensions > 0;
    let missing = || error!(UNDEFINED_OBJECT, "type \"{name}{}\" does not exist", if is_array { "[]" } else { "" });
    let mut defined = |name: &QualifiedName, which: usize| {
        Ok::<_, Error>(find(name)?.and_then(|object| object.defined_type(object.type_oids()?[which])).map(Type::def))
    };
    // The standard's domains, of which only the base types are kept.
    let standard = match (name.schema, name.name) {
        (Some("information_schema"), "sql_identifier") => Some(Type::NAME),
        (Some("information_schema"), "character_data" | "yes_or_no") => Some(Type::VARCHAR),
        (Some("information_schema"), "cardinal_number") => Some(Type::INT4),
        (Some("information_schema"), "time_stamp") => Some(Type::TIMESTAMPTZ),
        _ => None,
    };
    let mut found = defined(name, 0)?.or(standard.map(Type::def)).or(types::by_name(name.name)
        .filter(|def| AvailableExtension::of_type(def.oid).map_or(may_be_builtin(name), &has_extension)));
    if let (None, Some(element)) = (found, name.name.strip_prefix('_')) {
        found = defined(&QualifiedName { name: element, ..*name }, 1)?;
    }
    let Some(def) = found else {
        if may_be_builtin(name) && MISSING_TYPES.contains(&name.name) {
            return unsupported(&format!("type {}", name.name), name.offset);
        }
        return Err(missing().at(name.offset));
    };
    let resolve = || {
        let numbers = modifiers.iter().map(type_modifier).collect::<Result<Vec<_>>>()?;
        let ty = def.ty().with_typmod(def.typmod(&numbers)?);
        if is_array { ty.array().ok_or_else(missing) } else { Ok(ty) }
    };
    resolve().map_err(|error| error.at(name.offset))
}

fn type_modifier(modifier: &ast::Expr) -> Result<i32> {
    match modifier.kind {
        ExprKind::Literal(Literal::Integer { value, .. }) => i32::try_from(value)
            .map_err(|_| error!(NUMERIC_VALUE_OUT_OF_RANGE, "value \"{value}\" is out of range for type integer")),
        ExprKind::Literal(Literal::String(text) | Literal::Numeric { digits: text, .. })
        | ExprKind::Column(&[text]) => Ok(Type::INT4.def().parse(text, &types::PlainEnv::default())?.as_int() as i32),
        _ => Err(error!(SYNTAX_ERROR, "type modifiers must be simple constants or identifiers")),
    }
}

/// The name of a result column that has no alias.
pub(crate) fn column_label<'a>(expr: &ast::Expr<'a>) -> Option<&'a str> {
    // A cast or a CASE lends its own name only if what it wraps has none.
    let (mut expr, mut fallback) = (expr, None);
    loop {
        return match expr.kind {
            ExprKind::Cast { value, to } => {
                (expr, fallback) = (value, fallback.or(Some(to.name.name)));
                continue;
            }
            ExprKind::Case { otherwise: Some(value), .. } => {
                (expr, fallback) = (value, fallback.or(Some("case")));
                continue;
            }
            ExprKind::Subscript { value, .. } | ExprKind::Collate { value, .. } => {
                expr = value;
                continue;
            }
            ExprKind::Case { .. } => fallback.or(Some("case")),
            ExprKind::Column(&[.., name]) | ExprKind::Field { field: Some(name), .. } => Some(name),
            ExprKind::Call(call) if call.is_special_form && call.name.name == "xml_is_document" => fallback,
            ExprKind::Call(call) => Some(call.name.name),
            ExprKind::SessionValue { keyword, .. } => Some(keyword),
            ExprKind::Star(&[.., name]) => Some(name),
            ExprKind::Json(json) => json.label().or(fallback),
            ExprKind::Grouping(_) => Some("grouping"),
            ExprKind::MergeAction => Some("merge_action"),
            ExprKind::Exists(_) => Some("exists"),
            ExprKind::Array(_) | ExprKind::ArrayOfQuery(_) => Some("array"),
            ExprKind::Row(_) => Some("row"),
            ExprKind::Coalesce(_) => Some("coalesce"),
            ExprKind::Greatest(_) => Some("greatest"),
            ExprKind::Least(_) => Some("least"),
            ExprKind::NullIf(..) => Some("nullif"),
            _ => fallback,
        };
    }
}

/// Whether the expression takes its name from the one column of a subquery.
pub(crate) fn is_named_by_subquery(mut expr: &ast::Expr) -> bool {
    while let ExprKind::Cast { value, .. } | ExprKind::Subscript { value, .. } | ExprKind::Collate { value, .. } =
        expr.kind
    {
        expr = value;
    }
    matches!(expr.kind, ExprKind::Subquery(_))
}
