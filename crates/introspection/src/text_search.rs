//! The configurations, the dictionaries and the parser of text search.

use base::Oid;
use catalog::{AvailableExtension, Catalog, oids};
use search::{LANGUAGES, Language, PARSER, TokenKind, UNACCENT};
use types::ObjectKind;

use crate::declare::{NO_OID, NULL, virtual_table};

pub struct Named {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
}

/// The dictionaries, or else the configurations.
pub fn objects(catalog: &Catalog, kind: ObjectKind) -> Vec<Named> {
    let builtin = |oid, name| Named { oid, schema: oids::PG_CATALOG, name };
    if kind != ObjectKind::SearchDictionary {
        return LANGUAGES.iter().map(|it| builtin(it.configuration, it.name.to_owned())).collect();
    }
    let unaccent = catalog.extension(AvailableExtension::UNACCENT).map(|it| Named {
        oid: UNACCENT,
        schema: it.schema,
        name: it.name.clone(),
    });
    LANGUAGES.iter().map(|it| builtin(it.dictionary, it.dictionary_name())).chain(unaccent).collect()
}

virtual_table! {
    PG_TS_CONFIG = table "pg_ts_config" 3602, keys [], about 30 rows;
    |catalog, _| for it in objects(catalog, ObjectKind::SearchConfiguration) => {
        oid: OID = it.oid,
        cfgname: NAME = &*it.name,
        cfgnamespace: OID = it.schema,
        cfgowner: OID = oids::BOOTSTRAP_ROLE,
        cfgparser: OID = PARSER,
    }
}

fn mappings(language: &'static Language) -> impl Iterator<Item = (Oid, TokenKind, Oid)> {
    TokenKind::ALL
        .into_iter()
        .filter_map(|(kind, ..)| Some((language.configuration, kind, language.for_kind(kind)?.dictionary)))
}

virtual_table! {
    PG_TS_CONFIG_MAP = table "pg_ts_config_map" 3603, keys [];
    |_, _| for (configuration, kind, dictionary) in LANGUAGES.iter().flat_map(mappings) => {
        mapcfg: OID = configuration,
        maptokentype: INT4 = kind as i32,
        mapseqno: INT4 = 1,
        mapdict: OID = dictionary,
    }
}

virtual_table! {
    PG_TS_DICT = table "pg_ts_dict" 3600, keys [], about 30 rows;
    |catalog, _| for it in objects(catalog, ObjectKind::SearchDictionary) => {
        oid: OID = it.oid,
        dictname: NAME = &*it.name,
        dictnamespace: OID = it.schema,
        dictowner: OID = oids::BOOTSTRAP_ROLE,
        dicttemplate: OID = NO_OID,
        dictinitoption: TEXT = NULL,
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
