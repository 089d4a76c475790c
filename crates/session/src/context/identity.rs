//! Whose privileges a session has: SET ROLE, SET SESSION AUTHORIZATION, and the owners of routines.

use base::{Oid, Result, bail, error};
use catalog::{Catalog, CatalogAccess, Role};

use crate::context::Context;
use settings::{Id, SessionSettings};

pub(crate) struct Identity {
    /// The role that logged in.
    login: Oid,
    pub session: Oid,
    pub current: Oid,
    /// Takes the place of the current role for a while.
    acting_as: Option<Oid>,
    /// Whether that is for a [security-restricted operation](crate::cluster::maintenance).
    pub is_restricted: bool,
    /// The settings hold names, and these are the roles that had them then.
    named: Vec<(String, Oid)>,
}

impl Identity {
    pub fn new(role: &Role) -> Identity {
        Identity {
            login: role.oid,
            session: role.oid,
            current: role.oid,
            acting_as: None,
            is_restricted: false,
            named: vec![(role.name.clone(), role.oid)],
        }
    }

    pub fn follow(&mut self, settings: &mut SessionSettings, catalog: &Catalog) {
        let find =
            |id| self.named.iter().find(|(name, _)| name == settings.current.get(id).as_str()).map(|&(_, oid)| oid);
        self.session = find(Id::SessionAuthorization).unwrap_or(self.login);
        let chosen = find(Id::Role).unwrap_or(self.session);
        self.current = self.acting_as.unwrap_or(chosen);
        settings.show_superuser(catalog.is_superuser(chosen));
    }
}

impl Context {
    pub fn reads_all_settings(&self) -> bool {
        self.catalog.current().has_privileges_of(self.identity.current, catalog::oids::READ_ALL_SETTINGS)
    }

    /// Some settings take a superuser.
    pub fn may_change_setting(&self, name: &str) -> bool {
        !SessionSettings::is_privileged(name) || self.is_superuser()
    }

    /// Fails unless the session may change a setting so. `None` resets it.
    pub fn check_may_set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        if !self.may_change_setting(name) {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set parameter \"{name}\"");
        }
        let (catalog, Identity { login, session, acting_as: stand_in, is_restricted, named, .. }) =
            (self.catalog.current(), &mut self.identity);
        let is = |other: &str| name.eq_ignore_ascii_case(other);
        if !is("role") && !is("session_authorization") {
            return Ok(());
        } else if stand_in.is_some() {
            let place = if *is_restricted { "security-restricted operation" } else { "security-definer function" };
            bail!(INSUFFICIENT_PRIVILEGE, "cannot set parameter \"{name}\" within {place}");
        }
        let Some(value) = value.filter(|&value| value != "none" || !is("role")) else { return Ok(()) };
        let role = catalog
            .role_named(value)
            .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "role \"{value}\" does not exist"))?
            .oid;
        if is("role") && !catalog.may_set_role(*session, role) {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set role \"{value}\"");
        } else if !is("role") && role != *login && !catalog.is_superuser(*login) {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set session authorization \"{value}\"");
        }
        named.retain(|(known, _)| known != value);
        named.push((value.to_owned(), role));
        Ok(())
    }

    pub fn acting_as<T>(&mut self, role: Oid, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        let (outer, changes) = (self.identity.acting_as.replace(role), role != self.identity.current);
        self.settings.changed |= changes;
        self.apply_settings();
        let outcome = work(self);
        self.identity.acting_as = outer;
        self.settings.changed |= changes;
        self.apply_settings();
        outcome
    }

    /// Goes back to the session's own role after an error or a panic.
    pub fn stop_acting(&mut self) {
        self.settings.changed |= self.identity.acting_as.take().is_some();
        self.identity.is_restricted = false;
    }
}
