//! Creates the extensions, which are all built in.

use base::{Error, Result, SqlState, bail, error};
use catalog::{Address, AvailableExtension, Extension, NameSpace, Privileges};
use storage::LockMode;
use syntax::ast::{ObjectName, QualifiedName};

use crate::Host;
use crate::object::naming;

pub fn create(
    host: &mut dyn Host,
    name: &str,
    if_not_exists: bool,
    schema: Option<&str>,
    version: Option<&str>,
) -> Result<()> {
    let available = AvailableExtension::named(name)?;
    if !naming::claim_in(host, NameSpace::Extensions, name)? {
        return crate::skip_if(host, if_not_exists, error!(DUPLICATE_OBJECT, "extension \"{name}\" already exists"));
    }
    require_version(available, version)?;
    if !available.is_trusted && !host.catalog().is_superuser(host.role()) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to create extension \"{name}\"");
    }
    host.require_privilege(host.catalog().current_database(), Privileges::CREATE)?;
    if available.oid == AvailableExtension::PLPGSQL {
        if schema.is_some_and(|schema| schema != "pg_catalog") {
            bail!(FEATURE_NOT_SUPPORTED, "extension \"plpgsql\" must be installed in schema \"pg_catalog\"");
        }
        let (catalog, txn) = host.catalog_txn();
        return catalog.remove(txn, Extension::NO_PLPGSQL);
    }
    let schema = match schema {
        Some("pg_catalog") => catalog::oids::PG_CATALOG,
        _ => naming::creation_schema(host, &QualifiedName { schema, ..QualifiedName::bare(name, 0) })
            .map_err(Error::without_offset)?,
    };
    if host.catalog().schema(schema).is_some_and(|schema| schema.is_temporary()) {
        return Err(Error::unsupported("an extension in a temporary schema"));
    }
    let extension = Extension { oid: available.oid, name: name.to_owned(), schema, owner: host.role() };
    crate::put(host, extension)?;
    crate::object::comment::set(host, Address::whole(available.oid), Some(available.summary))
}

pub fn update(host: &mut dyn Host, name: &ObjectName, version: Option<&str>) -> Result<()> {
    let found = crate::object::alter::open(host, name, false, LockMode::AccessShare)?;
    let available = AvailableExtension::get(found.oid()).expect("only those are created");
    require_version(available, version)?;
    let message = format!("version \"{}\" of extension \"{}\" is already installed", available.version, available.name);
    crate::send_notice(host, Error::new(SqlState::SUCCESSFUL_COMPLETION, message));
    Ok(())
}

fn require_version(AvailableExtension { name, version, .. }: &AvailableExtension, wanted: Option<&str>) -> Result<()> {
    match wanted {
        Some(wanted) if wanted != *version => {
            bail!(INVALID_PARAMETER_VALUE, "extension \"{name}\" has no version \"{wanted}\", only \"{version}\"")
        }
        _ => Ok(()),
    }
}
