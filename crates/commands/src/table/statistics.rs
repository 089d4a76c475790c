//! Extended statistics. They are recorded and dumped; the planner goes by its own samples.

use base::{Result, bail, error};
use catalog::{IndexMethod, KeyValue, NameSpace, Object, OperatorClass, Statistics};
use storage::LockMode;
use syntax::ast::{ColumnOption, CreateStatistics, ObjectName};

use crate::Host;
use crate::object::{find, naming};
use crate::table::column;

const MAX_KEYS: usize = 8;
const KINDS: [(&str, u8); 3] = [("ndistinct", b'd'), ("dependencies", b'f'), ("mcv", b'm')];

pub fn create(host: &mut dyn Host, create: &CreateStatistics) -> Result<()> {
    let table = find::open_own_table(host, &create.table, LockMode::ShareUpdateExclusive)?;
    let keys = create.keys.iter().map(|key| binder::stored_statistics_key(host, key.value, &table));
    let (mut keys, bound): (Vec<_>, Vec<_>) = keys.collect::<Result<_>>()?;
    for (key, expr) in keys.iter().zip(&bound) {
        let needs_order = keys.len() > 1 || matches!(key, KeyValue::Column(_));
        if needs_order && OperatorClass::default_for(IndexMethod::Btree, expr.ty).is_none() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "type {} cannot be used in statistics because it has no default btree operator class",
                expr.ty
            );
        }
        crate::table::column::refuse_virtual(host, &table, &key.columns_read(table.oid), "statistics")?;
    }
    let label =
        |key: &KeyValue| if let &KeyValue::Column(position) = key { &*table.columns[position].name } else { "expr" };
    let labels = Vec::from_iter(keys.iter().map(label));
    keys.sort_by_key(|key| if let &KeyValue::Column(position) = key { position } else { usize::MAX });
    if let Some(unknown) = create.kinds.iter().find(|written| KINDS.iter().all(|kind| kind.0 != written.name)) {
        bail!(SYNTAX_ERROR, "unrecognized statistics kind \"{}\"", unknown.name);
    } else if keys.len() > MAX_KEYS {
        bail!(TOO_MANY_COLUMNS, "cannot have more than {MAX_KEYS} columns in statistics");
    } else if keys.array_windows().any(|pair| matches!(pair, [KeyValue::Column(a), KeyValue::Column(b)] if a == b)) {
        bail!(DUPLICATE_COLUMN, "duplicate column name in statistics definition");
    } else if (1..bound.len()).any(|at| bound[..at].contains(&bound[at])) {
        bail!(DUPLICATE_COLUMN, "duplicate expression in statistics definition");
    } else if let [KeyValue::Column(_)] = keys[..] {
        bail!(INVALID_OBJECT_DEFINITION, "extended statistics require at least 2 columns");
    }
    let is_asked =
        |name| keys.len() > 1 && (create.kinds.is_empty() || create.kinds.iter().any(|written| written.name == name));
    let mut kinds = Vec::from_iter(KINDS.iter().filter(|kind| is_asked(kind.0)).map(|kind| kind.1));
    if matches!(keys.last(), Some(KeyValue::Expression { .. })) {
        kinds.push(b'e');
    }
    let schema = create.name.map_or(Ok(table.schema), |name| naming::creation_schema(host, &name))?;
    naming::require_may_create(host, schema)?;
    let name = match create.name.map(|name| name.name) {
        Some(name) if naming::claim_in(host, NameSpace::Statistics(schema), name)? => name.to_owned(),
        Some(name) => {
            return crate::skip_if(
                host,
                create.if_not_exists,
                error!(DUPLICATE_OBJECT, "statistics object \"{name}\" already exists"),
            );
        }
        None => naming::choose(&table.name, &labels, "stat", |name| {
            naming::claim_in(host, NameSpace::Statistics(schema), name)
        })?,
    };
    let (oid, owner) = (crate::new_oid(host), host.role());
    crate::put(host, Statistics { oid, schema, name, owner, table: table.oid, keys, kinds, target: None })
}

pub fn set_target(host: &mut dyn Host, name: &ObjectName, if_exists: bool, target: Option<&str>) -> Result<()> {
    let found = crate::object::alter::open(host, name, false, LockMode::ShareUpdateExclusive);
    let Some(Object::Statistics(statistics)) = find::optional(host, found, if_exists)? else { return Ok(()) };
    let mut checked = catalog::Column::new("", types::Type::INT4);
    column::tune(host, &mut checked, &ColumnOption::Statistics(target))?;
    crate::put(host, Statistics { target: checked.tuning.statistics, ..Statistics::clone(&statistics) })
}
