//! The configurations, the dictionaries, the templates and the parser of text search.

use base::Oid;
use catalog::{AvailableExtension, Catalog, NameSpace, Object, SearchConfiguration, SearchDictionary, oids};
use search::{LANGUAGES, Language, PARSER, TEMPLATES};
use types::ObjectKind;
use types::search::{DictionaryDefinition, UNACCENT_DICTIONARY, UNACCENT_TEMPLATE};

use crate::declare::{NO_OID, virtual_table};

/// The name space of the dictionaries, or else of the configurations.
fn name_space(kind: ObjectKind, schema: Oid) -> NameSpace {
    match kind {
        ObjectKind::SearchDictionary => NameSpace::SearchDictionaries(schema),
        _ => NameSpace::SearchConfigurations(schema),
    }
}

fn builtin_oid(kind: ObjectKind, language: &Language) -> Oid {
    if kind == ObjectKind::SearchDictionary { language.dictionary } else { language.configuration }
}

fn builtin_name(kind: ObjectKind, language: &Language) -> String {
    if kind == ObjectKind::SearchDictionary { language.dictionary_name() } else { language.name.to_owned() }
}

/// The dictionary or the configuration that a schema has under a name.
pub fn find(catalog: &Catalog, kind: ObjectKind, schema: Oid, name: &str) -> Option<Oid> {
    let is_unaccent = (kind, name) == (ObjectKind::SearchDictionary, "unaccent");
    if is_unaccent && catalog.extension_schema(Some(AvailableExtension::UNACCENT)) == Some(schema) {
        Some(UNACCENT_DICTIONARY)
    } else if schema == oids::PG_CATALOG {
        let language = Language::named(name.strip_suffix("_stem").unwrap_or(name))?;
        (builtin_name(kind, language) == name).then(|| builtin_oid(kind, language))
    } else {
        catalog.named(name_space(kind, schema), name).map(Object::oid)
    }
}

/// The schema and the name of a dictionary or a configuration.
pub fn locate(catalog: &Catalog, kind: ObjectKind, oid: Oid) -> Option<(Oid, String)> {
    if let Some(language) = LANGUAGES.iter().find(|language| builtin_oid(kind, language) == oid) {
        return Some((oids::PG_CATALOG, builtin_name(kind, language)));
    } else if (kind, oid) == (ObjectKind::SearchDictionary, UNACCENT_DICTIONARY) {
        return catalog.extension(AvailableExtension::UNACCENT).map(|it| (it.schema, it.name.clone()));
    }
    let object = catalog.object(oid)?;
    let schema = object.schema().filter(|&schema| object.name_space() == name_space(kind, schema))?;
    Some((schema, object.name().to_owned()))
}

fn defined(catalog: &Catalog, kind: ObjectKind) -> impl Iterator<Item = &Object> {
    catalog.schemas().flat_map(move |schema| catalog.objects_in(name_space(kind, schema.oid)))
}

fn configurations(catalog: &Catalog) -> impl Iterator<Item = SearchConfiguration> {
    let builtin = LANGUAGES.iter().map(|language| SearchConfiguration {
        oid: language.configuration,
        schema: oids::PG_CATALOG,
        name: language.name.to_owned(),
        owner: oids::BOOTSTRAP_ROLE,
        mappings: language.mappings(),
    });
    builtin.chain(defined(catalog, ObjectKind::SearchConfiguration).filter_map(|object| match object {
        Object::SearchConfiguration(it) => Some(SearchConfiguration::clone(it)),
        _ => None,
    }))
}

fn dictionaries(catalog: &Catalog) -> impl Iterator<Item = SearchDictionary> {
    let builtin = LANGUAGES.iter().map(|language| SearchDictionary {
        oid: language.dictionary,
        schema: oids::PG_CATALOG,
        name: language.dictionary_name(),
        owner: oids::BOOTSTRAP_ROLE,
        definition: language.dictionary_definition(),
    });
    let unaccent = catalog.extension(AvailableExtension::UNACCENT).map(|extension| SearchDictionary {
        oid: UNACCENT_DICTIONARY,
        schema: extension.schema,
        name: extension.name.clone(),
        owner: oids::BOOTSTRAP_ROLE,
        definition: DictionaryDefinition {
            template: UNACCENT_TEMPLATE,
            options: vec![("rules".to_owned(), extension.name.clone())],
        },
    });
    builtin.chain(unaccent).chain(defined(catalog, ObjectKind::SearchDictionary).filter_map(|object| match object {
        Object::SearchDictionary(it) => Some(SearchDictionary::clone(it)),
        _ => None,
    }))
}

virtual_table! {
    PG_TS_CONFIG = table "pg_ts_config" 3602, keys [], about 30 rows;
    |catalog, _| for it in configurations(catalog) => {
        oid: OID = it.oid,
        cfgname: NAME = &*it.name,
        cfgnamespace: OID = it.schema,
        cfgowner: OID = it.owner,
        cfgparser: OID = PARSER,
    }
}

/// A configuration, a token type, a number from 1, and a dictionary.
fn mappings(configuration: SearchConfiguration) -> Vec<(Oid, i32, i32, Oid)> {
    let mut rows = Vec::new();
    for (token_type, dictionaries) in (1..).zip(configuration.mappings.iter()) {
        rows.extend((1..).zip(dictionaries).map(|(number, &it)| (configuration.oid, token_type, number, it)));
    }
    rows
}

virtual_table! {
    PG_TS_CONFIG_MAP = table "pg_ts_config_map" 3603, keys [];
    |catalog, _| for (configuration, token_type, number, dictionary) in configurations(catalog).flat_map(mappings) => {
        mapcfg: OID = configuration,
        maptokentype: INT4 = token_type,
        mapseqno: INT4 = number,
        mapdict: OID = dictionary,
    }
}

/// As CREATE takes them, since `pg_dump` copies this text. Valid options hold no quote.
fn spelled(options: &[(String, String)]) -> Option<String> {
    let spell = |(name, value): &(String, String)| match value.parse::<u8>() {
        Ok(_) => format!("{name} = {value}"),
        Err(_) => format!("{name} = '{value}'"),
    };
    (!options.is_empty()).then(|| Vec::from_iter(options.iter().map(spell)).join(", "))
}

virtual_table! {
    PG_TS_DICT = table "pg_ts_dict" 3600, keys [], about 30 rows;
    |catalog, _| for it in dictionaries(catalog) => {
        oid: OID = it.oid,
        dictname: NAME = &*it.name,
        dictnamespace: OID = it.schema,
        dictowner: OID = it.owner,
        dicttemplate: OID = it.definition.template,
        dictinitoption: TEXT = spelled(&it.definition.options),
    }
}

/// `None` if its extension has not been created.
fn template_schema(catalog: &Catalog, template: Oid) -> Option<Oid> {
    catalog.extension_schema((template == UNACCENT_TEMPLATE).then_some(AvailableExtension::UNACCENT))
}

virtual_table! {
    PG_TS_TEMPLATE = table "pg_ts_template" 3764, keys [], about 3 rows;
    |catalog, _| for (oid, name, schema) in TEMPLATES.into_iter().filter_map(|(oid, name)| Some((oid, name, template_schema(catalog, oid)?))) => {
        oid: OID = oid,
        tmplname: NAME = name,
        tmplnamespace: OID = schema,
        tmplinit: REGPROC = NO_OID,
        tmpllexize: REGPROC = NO_OID,
    }
}

virtual_table! {
    PG_TS_PARSER = table "pg_ts_parser" 3601, keys [];
    |_, _| for name in ["default"] => {
        oid: OID = PARSER,
        prsname: NAME = name,
        prsnamespace: OID = oids::PG_CATALOG,
        prsstart: REGPROC = NO_OID,
        prstoken: REGPROC = NO_OID,
        prsend: REGPROC = NO_OID,
        prsheadline: REGPROC = NO_OID,
        prslextype: REGPROC = NO_OID,
    }
}
