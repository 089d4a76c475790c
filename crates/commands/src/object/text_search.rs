//! CREATE and ALTER of text search configurations and dictionaries.

use std::sync::Arc;

use base::{Error, Oid, Result, bail, error};
use catalog::{AvailableExtension, NameKind, NameSpace, Object, SearchConfiguration, SearchDictionary, oids};
use search::{Dictionary, TokenKind};
use storage::LockMode;
use syntax::ast::{Attribute, ObjectKind, ObjectName, QualifiedName, SearchAction};
use syntax::quote_identifier;
use types::search::{DictionaryDefinition, UNACCENT_TEMPLATE};

use crate::Host;
use crate::index::lexemes;
use crate::object::{find, naming};

type Attributes<'a> = &'a [(&'a str, Attribute<'a>)];

pub fn run(host: &mut dyn Host, object: &ObjectName, action: SearchAction) -> Result<()> {
    match (action, object.kind) {
        (SearchAction::Create(options), ObjectKind::SearchDictionary) => create_dictionary(host, &object.name, options),
        (SearchAction::Create(options), _) => create_configuration(host, &object.name, options),
        _ => alter(host, object, action),
    }
}

/// Finds a configuration or a dictionary, which may be built in.
fn resolve(host: &mut dyn Host, kind: ObjectKind, name: &QualifiedName) -> Result<Oid> {
    binder::named_schema(host, name)?;
    let (catalog, txn) = host.catalog_txn();
    catalog.refresh(txn);
    let parts = Vec::from_iter(name.schema.into_iter().chain([name.name]).map(quote_identifier));
    match kind {
        ObjectKind::SearchDictionary => host.object_oid(types::ObjectKind::SearchDictionary, &parts.join(".")),
        _ => host.object_oid(types::ObjectKind::SearchConfiguration, &parts.join(".")),
    }
}

/// Finds and locks one that a user has defined.
pub fn open(host: &mut dyn Host, ObjectName { kind, name, .. }: &ObjectName, mode: LockMode) -> Result<Object> {
    let oid = resolve(host, *kind, name)?;
    if oid < oids::FIRST_USER && !host.is_superuser() {
        bail!(INSUFFICIENT_PRIVILEGE, "must be owner of {} {name}", kind.noun());
    } else if oid < oids::FIRST_USER {
        return Err(Error::unsupported(format_args!("changing the built-in {} \"{name}\"", kind.noun()))
            .hint("Create one of your own in its place."));
    }
    find::open_oid(host, oid, mode)?
        .ok_or_else(|| error!(UNDEFINED_OBJECT, "{} \"{name}\" does not exist", kind.noun()))
}

/// PostgreSQL leaves a name that is taken to the unique index of its catalog, hence the code.
fn claim(host: &mut dyn Host, space: NameSpace, kind: ObjectKind, name: &str) -> Result<Oid> {
    if !naming::claim_in(host, space, name)? {
        bail!(UNIQUE_VIOLATION, "{} \"{name}\" already exists", kind.noun());
    }
    Ok(crate::new_oid(host))
}

fn name_in<'a>(option: &str, value: &Attribute<'a>) -> Result<QualifiedName<'a>> {
    match value {
        Attribute::Name(written) => Ok(written.name),
        Attribute::Text(text) => Ok(QualifiedName::bare(text, 0)),
        Attribute::Absent => bail!(SYNTAX_ERROR, "{option} requires a parameter"),
    }
}

fn create_configuration(host: &mut dyn Host, name: &QualifiedName, options: Attributes) -> Result<()> {
    let schema = naming::creation_schema(host, name)?;
    let (mut has_parser, mut source) = (false, None);
    for (option, value) in options {
        match *option {
            "copy" => source = Some(resolve(host, ObjectKind::SearchConfiguration, &name_in(option, value)?)?),
            "parser" => match name_in(option, value)? {
                QualifiedName { schema: None | Some("pg_catalog"), name: "default", .. } => has_parser = true,
                parser => bail!(UNDEFINED_OBJECT, "text search parser \"{parser}\" does not exist"),
            },
            _ => bail!(SYNTAX_ERROR, "text search configuration parameter \"{option}\" not recognized"),
        }
    }
    let mappings = match source {
        Some(_) if has_parser => bail!(SYNTAX_ERROR, "cannot specify both PARSER and COPY options"),
        Some(source) => search::mappings(source, host)?,
        None => Arc::new(vec![Vec::new(); TokenKind::ALL.len()]),
    };
    let oid = claim(host, NameSpace::SearchConfigurations(schema), ObjectKind::SearchConfiguration, name.name)?;
    let owner = host.role();
    crate::put(host, SearchConfiguration { oid, schema, name: name.name.to_owned(), owner, mappings })
}

fn find_template(host: &mut dyn Host, name: &QualifiedName) -> Result<Oid> {
    if ["ispell", "synonym", "thesaurus"].contains(&name.name) {
        return Err(Error::unsupported(format_args!("the text search template \"{name}\""))
            .detail("It reads files of the server."));
    }
    let schemas = binder::schemas_for(host, NameKind::Routine, name)?;
    let is_in_sight = |template| {
        let extension = (template == UNACCENT_TEMPLATE).then_some(AvailableExtension::UNACCENT);
        host.catalog().extension_schema(extension).is_some_and(|home| schemas.contains(&home))
    };
    match search::TEMPLATES.into_iter().find(|&(oid, known)| known == name.name && is_in_sight(oid)) {
        Some((oid, _)) => Ok(oid),
        None => bail!(UNDEFINED_OBJECT, "text search template \"{name}\" does not exist"),
    }
}

fn create_dictionary(host: &mut dyn Host, name: &QualifiedName, written: Attributes) -> Result<()> {
    let schema = naming::creation_schema(host, name)?;
    let (mut template, mut options) = (None, Vec::new());
    for &(option, ref value) in written {
        match name_in(option, value)? {
            value if option == "template" => template = Some(find_template(host, &value)?),
            value => options.push((option.to_owned(), value.to_string())),
        }
    }
    let Some(template) = template else { bail!(INVALID_OBJECT_DEFINITION, "text search template is required") };
    let definition = DictionaryDefinition { template, options };
    Dictionary::defined(&definition)?;
    let oid = claim(host, NameSpace::SearchDictionaries(schema), ObjectKind::SearchDictionary, name.name)?;
    let owner = host.role();
    crate::put(host, SearchDictionary { oid, schema, name: name.name.to_owned(), owner, definition })
}

fn alter(host: &mut dyn Host, name: &ObjectName, action: SearchAction) -> Result<()> {
    let mut object = open(host, name, LockMode::ShareUpdateExclusive)?;
    find::require_owner(host, &object)?;
    match (&mut object, action) {
        (Object::SearchDictionary(dictionary), SearchAction::SetOptions(changes)) => {
            change_options(&mut Arc::make_mut(dictionary).definition, changes)?
        }
        (Object::SearchConfiguration(configuration), _) => {
            let mappings: &mut Vec<_> = Arc::make_mut(&mut Arc::make_mut(configuration).mappings);
            change_mappings(host, mappings, action)?
        }
        _ => unreachable!("the parser pairs each action with its kind of object"),
    }
    lexemes::redefine(host, object)
}

fn change_options(definition: &mut DictionaryDefinition, changes: Attributes) -> Result<()> {
    for &(option, ref value) in changes {
        definition.options.retain(|(name, _)| name != option);
        if *value != Attribute::Absent {
            definition.options.push((option.to_owned(), name_in(option, value)?.to_string()));
        }
    }
    Dictionary::defined(definition).map(drop)
}

/// The positions of token types among the mappings, each once.
fn positions(token_types: &[&str]) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for name in token_types {
        match TokenKind::ALL.iter().position(|(_, alias, _)| alias == name) {
            Some(position) if found.contains(&position) => {}
            Some(position) => found.push(position),
            None => bail!(INVALID_PARAMETER_VALUE, "token type \"{name}\" does not exist"),
        }
    }
    Ok(found)
}

fn change_mappings(host: &mut dyn Host, mappings: &mut [Vec<Oid>], action: SearchAction) -> Result<()> {
    let mut dictionary = |name| resolve(host, ObjectKind::SearchDictionary, name);
    let mapping_for = |position: usize| format!("mapping for token type \"{}\"", TokenKind::ALL[position].1);
    match &action {
        SearchAction::Map { token_types, dictionaries, replaces } => {
            let positions = positions(token_types)?;
            let dictionaries = dictionaries.iter().map(dictionary).collect::<Result<Vec<_>>>()?;
            for position in positions {
                if !replaces && !mappings[position].is_empty() {
                    bail!(UNIQUE_VIOLATION, "{} already exists", mapping_for(position));
                }
                mappings[position].clone_from(&dictionaries);
            }
        }
        SearchAction::ReplaceDictionary { token_types, old, new } => {
            let (chosen, old, new) = (positions(token_types)?, dictionary(old)?, dictionary(new)?);
            for position in if chosen.is_empty() { Vec::from_iter(0..mappings.len()) } else { chosen } {
                for used in mappings[position].iter_mut().filter(|used| **used == old) {
                    *used = new;
                }
            }
        }
        SearchAction::DropMapping { token_types, if_exists } => {
            for position in positions(token_types)? {
                if std::mem::take(&mut mappings[position]).is_empty() {
                    let missing = error!(UNDEFINED_OBJECT, "{} does not exist", mapping_for(position));
                    crate::skip_if(host, *if_exists, missing)?;
                }
            }
        }
        SearchAction::Create(_) | SearchAction::SetOptions(_) => unreachable!("these change no mapping"),
    }
    Ok(())
}
