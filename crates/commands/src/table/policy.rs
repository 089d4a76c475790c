//! Creates, changes and drops the policies of row-level security.

use base::{Error, Result, bail};
use catalog::{Address, Event, PUBLIC, Policy, PolicyScope, Table};
use storage::LockMode;
use syntax::ast::{self, PolicyAction, PolicyCommand, PolicyTerms};

use crate::Host;
use crate::object::find;

pub fn run(host: &mut dyn Host, &PolicyCommand { name, table, action }: &PolicyCommand) -> Result<()> {
    let found = find::open_own_table(host, &table, LockMode::Alter).map_err(Error::without_offset);
    let if_exists = action == PolicyAction::Drop { if_exists: true };
    let Some(found) = find::optional(host, found, if_exists)? else { return Ok(()) };
    let (mut table, old) = (Table::clone(&found), find::policy(&found, name).cloned());
    let policy = match action {
        _ if table.materialized.is_some() => return Err(find::wrong_kind(&table.name, ast::ObjectKind::Table)),
        PolicyAction::Create { is_permissive, scope, terms } => {
            let scope = match scope {
                ast::PolicyScope::All => PolicyScope::All,
                ast::PolicyScope::Select => PolicyScope::Select,
                ast::PolicyScope::Write(event) => PolicyScope::Write(Event::ALL[event as usize]),
            };
            let (oid, name) = (crate::new_oid(host), name.to_owned());
            let blank = Policy { oid, name, scope, is_permissive, roles: vec![PUBLIC], using: None, check: None };
            with_terms(host, &table, blank, terms)?
        }
        PolicyAction::Alter(terms) => with_terms(host, &table, old?, terms)?,
        PolicyAction::Rename(new) if new == name && old.is_ok() => return Err(taken(&table, new)),
        PolicyAction::Rename(new) => Policy { name: new.to_owned(), ..old? },
        PolicyAction::Drop { .. } => {
            let Some(old) = find::optional(host, old, if_exists)? else { return Ok(()) };
            return crate::object::drop::remove(host, &[Address::policy(table.oid, old.oid)], false);
        }
    };
    table.security.policies.retain(|other| other.oid != policy.oid);
    match table.security.policies.binary_search_by(|other| other.name.cmp(&policy.name)) {
        Ok(_) => return Err(taken(&table, &policy.name)),
        Err(place) => table.security.policies.insert(place, policy),
    }
    crate::put(host, table)
}

fn taken(table: &Table, name: &str) -> Error {
    base::error!(DUPLICATE_OBJECT, "policy \"{name}\" for table \"{}\" already exists", table.name)
}

fn with_terms(host: &mut dyn binder::Host, table: &Table, mut policy: Policy, terms: PolicyTerms) -> Result<Policy> {
    match policy.scope {
        PolicyScope::Select | PolicyScope::Write(Event::Delete) if terms.check.is_some() => {
            bail!(SYNTAX_ERROR, "WITH CHECK cannot be applied to SELECT or DELETE")
        }
        PolicyScope::Write(Event::Insert) if terms.using.is_some() => {
            bail!(SYNTAX_ERROR, "only WITH CHECK expression allowed for INSERT")
        }
        _ => {}
    }
    if terms.roles.contains(&Some("public")) {
        policy.roles = vec![PUBLIC];
    } else if !terms.roles.is_empty() {
        policy.roles = terms.roles.iter().map(|&role| crate::role(host, role)).collect::<Result<_>>()?;
    }
    for (condition, written) in [(&mut policy.using, terms.using), (&mut policy.check, terms.check)] {
        if let Some(written) = written {
            *condition = Some(binder::stored_policy(host, written, table)?);
        }
    }
    Ok(policy)
}
