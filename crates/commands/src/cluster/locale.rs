//! The locale options of CREATE DATABASE. ALTER DATABASE takes them too while a database is empty, which PostgreSQL's does
//! not: that is how an import gives its target the source's locale.

use base::{Error, Result, bail, error};
use catalog::{Catalog, Database, Object, oids};
use syntax::ast::NamedOption;
use types::{DefaultCollation, Locale, Provider};

use crate::Host;

pub const OPTIONS: [&str; 7] =
    ["locale_provider", "locale", "lc_collate", "lc_ctype", "builtin_locale", "icu_locale", "icu_rules"];

/// The locale that the options ask for. What they leave out is as in `inherited`.
pub fn choose(options: &[NamedOption], inherited: &Locale) -> Result<Locale> {
    let given = |name| options.iter().find(|option| option.name.name == name).and_then(|option| option.text().ok());
    let [provider, general, collate, ctype, builtin, icu, rules] = OPTIONS.map(given);
    let (collate, ctype) = (collate.or(general), ctype.or(general));
    let provider = match provider {
        Some(name) => [Provider::Builtin, Provider::Icu, Provider::Libc]
            .into_iter()
            .find(|provider| provider.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| error!(INVALID_OBJECT_DEFINITION, "unrecognized locale provider: {name}"))?,
        // Most PostgreSQL servers have libc's provider, so scripts name a language and no provider.
        None if inherited.provider == Provider::Builtin
            && builtin.is_none()
            && collate.is_some_and(Locale::is_libc_language) =>
        {
            Provider::Libc
        }
        None => inherited.provider,
    };
    if builtin.is_some() && provider != Provider::Builtin {
        bail!(INVALID_OBJECT_DEFINITION, "BUILTIN_LOCALE cannot be specified unless locale provider is builtin");
    } else if icu.is_some() && provider != Provider::Icu {
        bail!(INVALID_OBJECT_DEFINITION, "ICU locale cannot be specified unless locale provider is ICU");
    } else if rules.is_some() && provider != Provider::Icu {
        bail!(INVALID_OBJECT_DEFINITION, "ICU rules cannot be specified unless locale provider is ICU");
    } else if rules.is_some_and(|rules| !rules.is_empty()) {
        return Err(Error::unsupported("a database with ICU_RULES"));
    }
    icu.or(general).map_or(Ok(()), types::require_collation_type)?;
    let name = builtin.or(icu).or(general).or((provider == inherited.provider).then_some(&inherited.name));
    if name.is_none() && provider != Provider::Libc {
        bail!(INVALID_PARAMETER_VALUE, "LOCALE or {}_LOCALE must be specified", provider.name().to_uppercase());
    }
    let locale = Locale {
        provider,
        name: name.unwrap_or_default().into(),
        collate: collate.unwrap_or(&inherited.collate).into(),
        ctype: ctype.unwrap_or(&inherited.ctype).into(),
    };
    locale.checked()
}

/// Fails unless a copy of the template, whose objects are `contents`, may have this locale.
pub fn require_fit(contents: &Catalog, template: &Database, new: &Locale) -> Result<()> {
    let old = &template.locale;
    let is_same_order = old.is_binary() && new.is_binary();
    let is_harmless = is_same_order && (is_empty(contents) || DefaultCollation::of(old)? == DefaultCollation::of(new)?);
    if new == old || is_harmless || (template.oid == oids::TEMPLATE0 && is_empty(contents)) {
        return Ok(());
    }
    let (what, new, old) = [
        ("collation", &*new.collate, &*old.collate),
        ("LC_CTYPE", &new.ctype, &old.ctype),
        ("locale provider", new.provider.name(), old.provider.name()),
        (if new.provider == Provider::Icu { "ICU locale" } else { "locale" }, &new.name, &old.name),
    ]
    .into_iter()
    .find(|(_, new, old)| new != old)
    .expect("the locales differ");
    let clashes = if what == "locale provider" { "does not match" } else { "is incompatible with the" };
    Err(error!(INVALID_PARAMETER_VALUE, "new {what} ({new}) {clashes} {what} of the template database ({old})")
        .hint(format!("Use the same {what} as in the template database, or use template0 as template.")))
}

/// The caller's lock on the database keeps new sessions out. Its own follows from its next statement on.
pub fn change(host: &mut dyn Host, database: &mut Database, options: &[NamedOption]) -> Result<()> {
    let locale = choose(options, &database.locale)?;
    if host.usage().is_in_routine() {
        bail!(ACTIVE_SQL_TRANSACTION, "the locale of a database cannot be changed from a function");
    }
    super::database::require_unused(host, database, false)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.refresh(txn);
    if !is_empty(&catalog.current().seen_from(database.oid)) {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot change the locale of database \"{}\" because it is not empty",
            database.name
        );
    }
    database.locale = locale;
    Ok(())
}

/// Whether a database has nothing that its default collation may have shaped: no relation and no type.
fn is_empty(contents: &Catalog) -> bool {
    !contents.own_objects().any(|object| matches!(object, Object::Table(_) | Object::UserType(_)))
}
