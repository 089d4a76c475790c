//! The text search configurations and dictionaries that users define. The built-in ones are no objects of the catalog.

use base::Oid;
use types::search::{DictionaryDefinition, Mappings};

/// Its parser is `default`, as there is no other.
#[derive(Clone, Debug)]
pub struct SearchConfiguration {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub mappings: Mappings,
}

#[derive(Clone, Debug)]
pub struct SearchDictionary {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub definition: DictionaryDefinition,
}
