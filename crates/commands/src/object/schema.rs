//! CREATE SCHEMA.

use base::{Result, bail, error};
use catalog::{NameSpace, Schema};
use syntax::ast::{self, Command};

use crate::Host;
use crate::object::naming;

pub fn check_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(error!(RESERVED_NAME, "unacceptable schema name \"{name}\"")
            .detail("The prefix \"pg_\" is reserved for system schemas."));
    }
    Ok(())
}

pub fn create(
    host: &mut dyn Host,
    name: Option<&str>,
    owner: Option<&str>,
    if_not_exists: bool,
    elements: &[Command],
) -> Result<()> {
    let owner = crate::new_owner(host, owner)?;
    let name = name.or(host.catalog().role(owner).map(|role| &*role.name)).unwrap_or_default().to_owned();
    host.require_privilege(host.catalog().current_database(), catalog::Privileges::CREATE)?;
    check_name(&name)?;
    if !naming::claim_in(host, NameSpace::Schemas, &name)? {
        let taken = error!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
        return crate::skip_if(host, if_not_exists, taken);
    }
    let oid = crate::new_oid(host);
    let acl = crate::access::initial_acl(host, owner, None, catalog::Securable::Schema);
    crate::put(host, Schema { oid, name: name.clone(), owner, acl })?;
    if elements.is_empty() {
        Ok(())
    } else {
        host.security().as_role(owner, &mut |host| create_elements(host, &name, elements))
    }
}

/// Creates the objects that CREATE SCHEMA lists, in an order in which each can use the others, with the new schema first in the
/// path.
fn create_elements(host: &mut dyn Host, schema: &str, elements: &[Command]) -> Result<()> {
    let mut ordered = Vec::new();
    for element in elements {
        let (rank, name) = match element {
            Command::CreateSequence { head, .. } => (0, head.name),
            Command::CreateTable(create) => (1, create.head.name),
            Command::CreateView(create) => (2, create.head.name),
            Command::CreateIndex(create) => (3, create.table),
            Command::Trigger(command) => (4, command.table),
            Command::Access(_) => (5, ast::QualifiedName::bare("", 0)),
            _ => unreachable!("the parser admits no other"),
        };
        if let Command::CreateSequence { head, .. }
        | Command::CreateTable(ast::CreateTable { head, .. })
        | Command::CreateView(ast::CreateView { head, .. }) = element
            && head.persistence == ast::Persistence::Temporary
        {
            bail!(INVALID_TABLE_DEFINITION, "cannot create temporary relation in non-temporary schema");
        } else if let Some(other) = name.schema.filter(|&other| other != schema) {
            bail!(
                INVALID_SCHEMA_DEFINITION,
                "CREATE specifies a schema ({other}) different from the one being created ({schema})"
            );
        }
        ordered.push((rank, element));
    }
    ordered.sort_by_key(|&(rank, _)| rank);
    let (path, quoted) = (host.setting("search_path").unwrap_or_default(), syntax::quote_identifier(schema));
    let widened = if path.trim().is_empty() { quoted.into_owned() } else { format!("{quoted}, {path}") };
    host.set_setting("search_path", Some(&widened), true)?;
    ordered.into_iter().try_for_each(|(_, element)| crate::run(host, element).map(drop))?;
    host.set_setting("search_path", Some(&path), true)
}
