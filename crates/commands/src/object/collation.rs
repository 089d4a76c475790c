//! CREATE COLLATION, and REFRESH VERSION.

use base::{Error, Result, Severity, bail, error};
use catalog::{NameSpace, UserCollation};
use storage::LockMode;
use syntax::ast::{Attribute, CollationSource, ObjectKind, ObjectName, QualifiedName};
use types::{Collation, CollationSpec};

use crate::Host;
use crate::object::{find, naming};

const ATTRIBUTES: [&str; 8] =
    ["provider", "locale", "lc_collate", "lc_ctype", "deterministic", "rules", "version", "from"];

pub fn create(host: &mut dyn Host, name: &QualifiedName, if_not_exists: bool, source: CollationSource) -> Result<()> {
    let schema = naming::creation_schema(host, name)?;
    let model = match source {
        CollationSource::Copy(other) => copy(host, &other)?,
        CollationSource::Attributes([("from", Attribute::Name(other))]) => copy(host, &other.name)?,
        CollationSource::Attributes([("from", Attribute::Text(other))]) => copy(host, &QualifiedName::bare(other, 0))?,
        CollationSource::Attributes(attributes) => {
            let mut spec = specify(attributes)?;
            if spec.is_icu {
                spec.locale = standard_locale(host, &spec.locale)?;
            }
            spec
        }
    };
    if !naming::claim_in(host, NameSpace::Collations(schema), name.name)? {
        let taken = error!(DUPLICATE_OBJECT, "collation \"{}\" already exists", name.name);
        return crate::skip_if(host, if_not_exists, taken);
    }
    let (oid, owner) = (crate::new_oid(host), host.role());
    let CollationSpec { is_icu, locale, deterministic, .. } = model;
    let collation = UserCollation { oid, schema, name: name.name.to_owned(), owner, is_icu, locale, deterministic };
    Collation::new(collation.spec())?;
    crate::put(host, collation)
}

fn copy(host: &mut dyn Host, other: &QualifiedName) -> Result<CollationSpec> {
    match binder::find_collation(host, other)? {
        Some(collation) => Ok(collation.spec().clone()),
        None => bail!(INVALID_OBJECT_DEFINITION, "collation \"default\" cannot be copied"),
    }
}

/// An ICU locale as a language tag. A language that ICU lacks sorts as the root locale does, and `icu_validation_level` says
/// whether that is worth a warning or an error.
fn standard_locale(host: &mut dyn Host, written: &str) -> Result<String> {
    types::require_collation_type(written)?;
    if !types::icu_locales::has_language_of(written) {
        let unknown = error!(INVALID_PARAMETER_VALUE, "ICU locale \"{written}\" has an unknown language");
        match host.setting("icu_validation_level").as_deref() {
            Some("error") => return Err(unknown),
            Some("warning") | None => host.notice(unknown.severity(Severity::Warning)),
            Some("notice") => crate::send_notice(host, unknown),
            Some(_) => {}
        }
    }
    let tag = types::canonical_tag(written).unwrap_or_else(|_| written.to_owned());
    if tag != written {
        let notice = error!(SUCCESSFUL_COMPLETION, "using standard form \"{tag}\" for ICU locale \"{written}\"");
        crate::send_notice(host, notice);
    }
    Ok(tag)
}

/// There is never anything to refresh: a start builds the indexes again that another version of a collation has shaped.
pub fn refresh_version(host: &mut dyn Host, object: &ObjectName) -> Result<()> {
    let is_builtin = object.kind == ObjectKind::Collation
        && binder::find_collation(host, &object.name)?.is_none_or(|it| it.spec().oid < catalog::oids::FIRST_USER);
    if !is_builtin {
        let found = find::open(host, object, LockMode::AccessShare)?;
        find::require_owner(host, &found)?;
    } else if !host.is_superuser() {
        bail!(INSUFFICIENT_PRIVILEGE, "must be owner of collation {}", object.name);
    }
    crate::send_notice(host, error!(SUCCESSFUL_COMPLETION, "version has not changed"));
    Ok(())
}

fn specify(attributes: &[(&str, Attribute)]) -> Result<CollationSpec> {
    let mut values = [None; ATTRIBUTES.len()];
    for (name, value) in attributes {
        let Some(position) = ATTRIBUTES.iter().position(|known| known == name) else {
            bail!(SYNTAX_ERROR, "collation attribute \"{name}\" not recognized");
        };
        let text = match value {
            Attribute::Text(text) => *text,
            Attribute::Name(word) => word.name.name,
            Attribute::Absent if *name == "deterministic" => "true",
            Attribute::Absent => bail!(SYNTAX_ERROR, "{name} requires a parameter"),
        };
        if values[position].replace(text).is_some() {
            bail!(SYNTAX_ERROR, "conflicting or redundant options");
        }
    }
    let [provider, locale, collate, ctype, deterministic, rules, _version, from] = values;
    let Some(deterministic) = deterministic.map_or(Some(true), types::scalar::parse_bool) else {
        bail!(SYNTAX_ERROR, "deterministic requires a Boolean value");
    };
    let provider = provider.unwrap_or("libc").to_ascii_lowercase();
    let locale = match (provider.as_str(), locale) {
        _ if from.is_some() => bail!(SYNTAX_ERROR, "conflicting or redundant options"),
        ("builtin" | "libc", _) if rules.is_some() => {
            bail!(INVALID_OBJECT_DEFINITION, "ICU rules cannot be specified unless locale provider is ICU")
        }
        // ICU4X has only the tailorings that were compiled into it.
        _ if rules.is_some_and(|rules| !rules.is_empty()) => return Err(Error::unsupported("a collation with RULES")),
        (_, Some(_)) if collate.or(ctype).is_some() => bail!(SYNTAX_ERROR, "conflicting or redundant options"),
        ("builtin", Some(locale)) if !["C", "C.UTF-8", "C.UTF8", "PG_UNICODE_FAST"].contains(&locale) => {
            bail!(WRONG_OBJECT_TYPE, "invalid locale name \"{locale}\" for builtin provider")
        }
        ("builtin" | "icu" | "libc", Some(locale)) => locale,
        ("libc", None) if let (Some(collate), Some(ctype)) = (collate, ctype) => {
            if collate != ctype {
                return Err(Error::unsupported("a collation with two locales"));
            }
            collate
        }
        ("builtin" | "icu" | "libc", None) => {
            bail!(INVALID_OBJECT_DEFINITION, "parameter \"locale\" must be specified")
        }
        _ => bail!(INVALID_OBJECT_DEFINITION, "unrecognized collation provider: {provider}"),
    };
    if !deterministic && provider != "icu" {
        bail!(FEATURE_NOT_SUPPORTED, "nondeterministic collations not supported with this provider");
    }
    Ok(CollationSpec {
        oid: base::Oid(0),
        name: String::new(),
        is_icu: provider == "icu",
        locale: locale.into(),
        deterministic,
    })
}
