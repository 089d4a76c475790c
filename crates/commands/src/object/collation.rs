//! CREATE COLLATION.

use base::{Error, Result, bail, error};
use catalog::{NameSpace, UserCollation};
use syntax::ast::{Attribute, CollationSource, QualifiedName};
use types::{Collation, CollationSpec};

use crate::Host;
use crate::object::naming;

const ATTRIBUTES: [&str; 8] =
    ["provider", "locale", "lc_collate", "lc_ctype", "deterministic", "rules", "version", "from"];

pub fn create(host: &mut dyn Host, name: &QualifiedName, if_not_exists: bool, source: CollationSource) -> Result<()> {
    let schema = naming::creation_schema(host, name)?;
    let model = match source {
        CollationSource::Copy(other) => match binder::find_collation(host, &other)? {
            Some(collation) => collation.spec().clone(),
            None => bail!(INVALID_OBJECT_DEFINITION, "collation \"default\" cannot be copied"),
        },
        CollationSource::Attributes(attributes) => specify(attributes)?,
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
        _ if rules.or(from).is_some() => {
            return Err(Error::unsupported("a collation with the attribute RULES or FROM"));
        }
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
