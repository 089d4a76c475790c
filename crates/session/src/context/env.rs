//! The session as an [`Env`]: what types and plain builtins can reach.

use std::sync::Arc;
use std::time::Duration;

use base::{Error, Oid, Result, error};
use catalog::{CatalogAccess, NameSpace, Object, Privileges};
use types::search::{DictionaryDefinition, Mappings};
use types::{Env, FormatSettings, ObjectKind, Upcalls};

use crate::context::Context;
use settings::SessionSettings;

impl Context {
    /// A running plan keeps the definitions that it began with. An index key outlasts it, and so takes the newest.
    fn search_definition(&self, oid: Oid) -> Option<&Object> {
        let kept = self.stack.search_definitions.as_ref().filter(|_| !self.stack.is_keying);
        kept.and_then(|catalog| catalog.object(oid)).or_else(|| self.catalog.current().object(oid))
    }
}

impl Env for Context {
    fn format(&self) -> &FormatSettings {
        &self.derived.format
    }

    fn read_large_value(
        &self,
        value: &types::LargeValueRef,
        range: std::ops::Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.txn.engine().tree(value.tree)?.read_large_value(value.number, value.bytes, range, out)
    }

    fn upcalls(&mut self) -> Result<&mut dyn Upcalls> {
        Ok(self)
    }

    fn yield_point(&self) -> Result<()> {
        runtime::yield_point()
    }

    fn note_constant(&self, bytes: usize) {
        self.planning.folded_bytes.set(self.planning.folded_bytes.get() + bytes);
    }

    fn sleep(&mut self, duration: Duration) -> Result<()> {
        runtime::waiting(runtime::Wait::PgSleep, || runtime::sleep(duration))
    }

    fn transaction_timestamp(&self) -> i64 {
        self.planning.clock_was_read.set(true);
        self.transaction.timestamp
    }

    fn statement_timestamp(&self) -> i64 {
        self.transaction.statement_timestamp
    }

    fn stable_version(&self) -> Option<[i64; 3]> {
        let version =
            [self.derived.version as i64, self.catalog.version() as i64, self.transaction.statement_timestamp];
        (!self.stack.stable_had_effect).then_some(version)
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.settings.show(name).map(|(_, value)| value)
    }

    fn real_setting(&self, name: &str) -> Option<f64> {
        self.settings.real(name)
    }

    fn check_setting_visible(&self, setting: &str) -> Result<()> {
        if SessionSettings::is_confidential(setting) && !self.reads_all_settings() {
            return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied to examine \"{setting}\"").detail(
                "Only roles with privileges of the \"pg_read_all_settings\" role may examine this parameter.",
            ));
        }
        Ok(())
    }

    fn set_setting(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        if let Some(tablespace) = value.filter(|value| !value.is_empty())
            && name.eq_ignore_ascii_case("default_tablespace")
            && self.catalog.current().named(NameSpace::Tablespaces, tablespace).is_none()
        {
            return Err(error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{tablespace}\"")
                .detail(format!("Tablespace \"{tablespace}\" does not exist.")));
        }
        let qualified = match value {
            Some(value) if name.eq_ignore_ascii_case("default_text_search_config") => {
                let invalid = || error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{value}\"");
                Some(self.names().qualified_configuration(value).ok_or_else(invalid)?)
            }
            _ => None,
        };
        let value = qualified.as_deref().or(value);
        self.check_may_set(name, value)?;
        let before = self.settings.modes();
        self.settings.set(name, value, local)?;
        self.apply_settings();
        self.accept_modes(before)
    }

    fn notice(&mut self, notice: Error) {
        if self.planning.is_quiet {
            return;
        }
        self.stack.effects += 1;
        self.log_message(&notice, None);
        if self.settings.current.is_sent_to_client(notice.severity) {
            self.notices.push(notice.without_offset());
            self.send_notices_now();
        }
    }

    fn backend_pid(&self) -> i32 {
        self.pid
    }

    fn database(&self) -> &str {
        &self.database
    }

    fn user(&self) -> &str {
        self.catalog.current().role(self.identity.current).map_or("", |role| &role.name)
    }

    fn schemas(&self, with_implicit: bool) -> Vec<String> {
        const SYSTEM: &str = "pg_catalog";
        let mut schemas = Vec::new();
        for name in self.settings.current.search_path() {
            let name = match &*name {
                "$user" => self.user().to_owned(),
                "pg_temp" => self.temporary_schema(),
                _ => name,
            };
            let is_usable = |schema: &Arc<catalog::Schema>| {
                name == self.temporary_schema() || self.require_privilege(schema.oid, Privileges::USAGE).is_ok()
            };
            if self.catalog.current().schema_named(&name).is_some_and(is_usable) && !schemas.contains(&name) {
                schemas.push(name);
            }
        }
        if with_implicit && !schemas.iter().any(|name| name == SYSTEM) {
            schemas.insert(0, SYSTEM.to_owned());
        }
        if with_implicit && self.uses_temporary {
            let own = Some(self.temporary_schema()).filter(|own| !schemas.contains(own));
            schemas.splice(..0, own.filter(|own| self.catalog.current().schema_named(own).is_some()));
        }
        schemas
    }

    fn object_oid(&self, kind: ObjectKind, name: &str) -> Result<Oid> {
        self.names().find(kind, name).map_err(Error::without_offset)
    }

    fn type_named(&self, name: &str) -> Result<types::Type> {
        self.names().find_type(name).map_err(Error::without_offset)
    }

    fn check_domain(&mut self, domain: types::Type, wanted: types::Type, value: &types::Value) -> Result<()> {
        crate::routines::domains::check(self, domain, wanted, value)
    }

    fn apply_user_cast(
        &mut self,
        from: types::Type,
        to: types::Type,
        value: &types::Value,
    ) -> Result<Option<types::Value>> {
        crate::routines::user_casts::apply(self, from, to, value)
    }

    fn random(&mut self) -> Option<&mut types::Random> {
        Some(&mut self.random)
    }

    fn replace_keying(&mut self, is_keying: bool) -> bool {
        std::mem::replace(&mut self.stack.is_keying, is_keying)
    }

    fn use_search_definition(&mut self, oid: Oid) -> Result<()> {
        if !self.stack.is_keying {
            return Ok(());
        }
        let (catalog, txn) = catalog::TransactionAccess::catalog_txn(self);
        catalog.lock_object(txn, oid, storage::LockMode::AccessShare)
    }

    fn search_mappings(&self, configuration: Oid) -> Option<Mappings> {
        let Object::SearchConfiguration(found) = self.search_definition(configuration)? else { return None };
        Some(Arc::clone(&found.mappings))
    }

    fn search_dictionary(&self, dictionary: Oid) -> Option<&DictionaryDefinition> {
        let Object::SearchDictionary(found) = self.search_definition(dictionary)? else { return None };
        Some(&found.definition)
    }

    fn object_name(&self, kind: ObjectKind, oid: Oid) -> Option<String> {
        self.names().of(kind, oid)
    }
}
