//! Databases.
//!
//! A session that connects first shows which database it is in, and then takes that one's lock for a moment. So whoever
//! holds the lock and sees no session has the database to itself.

use std::sync::Arc;
use std::time::Duration;

use base::{Error, Oid, Result, bail, error};
use catalog::{CatalogAccess, Database, NameSpace, Object, RelationKind, TransactionAccess, oids};
use storage::{LockMode, Txn};
use syntax::ast::{NamedOption, OptionValue, SettingChange};

use crate::Host;
use crate::cluster::{locale, tablespace};
use crate::object::drop::drop_tree;
use crate::object::{find, naming};

/// How long a session that is leaving is waited for.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);

fn open(host: &mut dyn TransactionAccess, name: &str, mode: LockMode) -> Result<Option<Arc<Database>>> {
    Ok(find::open_in(host, NameSpace::Databases, name, mode)?
        .and_then(|found| host.catalog().database(found.oid()).cloned()))
}

pub fn missing(name: &str) -> Error {
    error!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist")
}

pub fn require_unused(host: &mut dyn Host, database: &Database, terminate: bool) -> Result<()> {
    let give_up_at = runtime::now() + DISCONNECT_TIMEOUT;
    while let count @ 1.. = host.usage().other_sessions(database.oid, terminate) {
        if runtime::now() >= give_up_at {
            return Err(error!(OBJECT_IN_USE, "database \"{}\" is being accessed by other users", database.name)
                .detail(format!("Other sessions using the database: {count}.")));
        }
        runtime::sleep(POLL)?;
    }
    Ok(())
}

pub fn create(host: &mut dyn Host, name: &str, options: &[NamedOption]) -> Result<()> {
    crate::refuse_in_block(host, "CREATE DATABASE")?;
    if !host.catalog().role(host.role()).is_some_and(|role| role.superuser || role.creates_databases) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to create database");
    }
    let mut database = Database {
        oid: crate::new_oid(host),
        name: name.to_owned(),
        owner: host.role(),
        tablespace: oids::DEFAULT_TABLESPACE,
        is_template: false,
        allows_connections: true,
        connection_limit: -1,
        acl: None,
        settings: Vec::new(),
        locale: Default::default(),
    };
    apply_options(host, &mut database, options, true)?;
    let template = options.iter().find(|option| option.name.name == "template").and_then(|option| option.text().ok());
    let template = template.unwrap_or("template1");
    let template = open(host, template, LockMode::Share)?
        .ok_or_else(|| error!(INVALID_CATALOG_NAME, "template database \"{template}\" does not exist"))?;
    if !template.is_template {
        find::require_owner(host, &Object::Database(Arc::clone(&template)))?;
    }
    database.locale = locale::choose(options, &template.locale)?;
    if !naming::claim_in(host, NameSpace::Databases, name)? {
        bail!(DUPLICATE_DATABASE, "database \"{name}\" already exists");
    }
    require_unused(host, &template, false)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.refresh(txn);
    let source = catalog.current().seen_from(template.oid);
    locale::require_fit(&source, &template, &database.locale)?;
    let is_temporary =
        |schema: Option<Oid>| schema.and_then(|it| source.schema(it)).is_some_and(|it| it.is_temporary());
    let is_copied = |object: &Object| !is_temporary(object.schema().or(Some(object.oid())));
    for object in source.own_objects().filter(|object| is_copied(object)) {
        runtime::yield_point()?;
        if !matches!(object, Object::Comment(it) if !source.object(it.subject.object).is_some_and(is_copied)) {
            let copy = with_own_tree(txn, object.clone())?;
            catalog.put_in(txn, database.oid, copy)?;
        }
    }
    catalog.put(txn, database)
}

fn with_own_tree(txn: &mut Txn, mut object: Object) -> Result<Object> {
    let Some((tree, _)) = object.storage() else { return Ok(object) };
    let source = txn.engine().tree(tree)?;
    let target = txn.create_tree(source.options())?;
    match &mut object {
        Object::Index(index) => {
            let index = Arc::make_mut(index);
            (index.tree, index.built_at) = (target.id(), 0);
            if let Some(id) = &mut index.stored_keys {
                let source = txn.engine().tree(*id)?;
                let target = txn.create_tree(source.options())?;
                txn.copy_tree(&source, &target)?;
                *id = target.id();
            }
        }
        Object::Table(table) => {
            let table = Arc::make_mut(table);
            if let RelationKind::Sequence(sequence) = &mut table.rows {
                sequence.tree = target.id();
                let count = txn.read_sequence(&source, sequence.start)?;
                return txn.set_sequence(&target, count.value, count.is_called).map(|()| object);
            }
            table.rows = RelationKind::Stored(target.id());
        }
        _ => unreachable!("only relations have trees"),
    }
    txn.copy_tree(&source, &target).map(|()| object)
}

fn apply_options(
    host: &mut dyn TransactionAccess,
    database: &mut Database,
    options: &[NamedOption],
    is_new: bool,
) -> Result<()> {
    for (position, option) in options.iter().enumerate() {
        let name = option.name.name;
        let is_one_of = |values: &[&str]| {
            let simplified = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], "");
            option.text().map_or(true, |text| values.contains(&&*simplified(text)))
        };
        let is_supported = match name {
            _ if options[..position].iter().any(|earlier| earlier.name.name == name) => {
                return Err(error!(SYNTAX_ERROR, "conflicting or redundant options").at(option.name.offset));
            }
            "is_template" | "allow_connections" => {
                let flag =
                    if name == "is_template" { &mut database.is_template } else { &mut database.allows_connections };
                *flag = if option.value == OptionValue::Absent { *flag } else { option.boolean()? };
                true
            }
            "connection_limit" => {
                database.connection_limit = connection_limit(host, option.text().unwrap_or("-1"))?;
                true
            }
            "owner" if is_new => {
                crate::new_owner(host, option.text().ok()).map(|owner| database.owner = owner).map(|()| true)?
            }
            "template" | "strategy" if is_new => true,
            "encoding" if is_new => is_one_of(&["utf8", "unicode", "6"]),
            _ if locale::OPTIONS.contains(&name) => true,
            "tablespace" => {
                option
                    .text()
                    .map_or(Ok(Oid(0)), |name| tablespace::choose(host, Some(syntax::ast::Ident { name, offset: 0 })))?
                    == Oid(0)
            }
            "collation_version" | "oid" | "location" if is_new => false,
            _ => return Err(error!(SYNTAX_ERROR, "option \"{name}\" not recognized").at(option.name.offset)),
        };
        if !is_supported {
            return Err(Error::unsupported(format_args!(
                "a database with {name} {}",
                option.text().unwrap_or_default()
            )));
        }
    }
    Ok(())
}

pub fn connection_limit(host: &dyn CatalogAccess, text: &str) -> Result<i32> {
    match types::Type::INT4.parse(text, host)?.as_int() {
        limit @ -1.. => Ok(limit as i32),
        limit => bail!(INVALID_PARAMETER_VALUE, "invalid connection limit: {limit}"),
    }
}

pub fn alter(host: &mut dyn Host, name: &str, options: &[NamedOption], setting: Option<SettingChange>) -> Result<()> {
    let changes_locale = options.iter().any(|option| locale::OPTIONS.contains(&option.name.name));
    let mode = if changes_locale { LockMode::AccessExclusive } else { LockMode::ShareUpdateExclusive };
    let mut database = Database::clone(&*open(host, name, mode)?.ok_or_else(|| missing(name))?);
    find::require_owner(host, &database.clone().into())?;
    apply_options(host, &mut database, options, false)?;
    if changes_locale {
        locale::change(host, &mut database, options)?;
    }
    if !database.allows_connections && database.oid == host.catalog().current_database() {
        bail!(INVALID_PARAMETER_VALUE, "cannot disallow connections for current database");
    }
    setting.map_or(Ok(()), |change| crate::object::options::change_setting(host, &mut database.settings, change))?;
    crate::put(host, database)
}

pub fn drop(host: &mut dyn Host, name: &str, if_exists: bool, force: bool) -> Result<()> {
    crate::refuse_in_block(host, "DROP DATABASE")?;
    let Some(database) = open(host, name, LockMode::AccessExclusive)? else {
        return crate::skip_if(host, if_exists, missing(name));
    };
    find::require_owner(host, &Object::Database(Arc::clone(&database)))?;
    if database.is_template {
        bail!(WRONG_OBJECT_TYPE, "cannot drop a template database");
    } else if database.oid == host.catalog().current_database() {
        bail!(OBJECT_IN_USE, "cannot drop the currently open database");
    }
    require_unused(host, &database, force)?;
    crate::object::comment::set(host, catalog::Address::whole(database.oid), None)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.refresh(txn);
    for object in catalog.current().seen_from(database.oid).own_objects() {
        runtime::yield_point()?;
        object.trees().into_iter().try_for_each(|tree| drop_tree(txn, tree))?;
        catalog.remove_from(txn, database.oid, object)?;
    }
    catalog.remove(txn, database.oid)
}
