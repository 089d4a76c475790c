//! The commands that define text search configurations and dictionaries.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchAction<'a> {
    Create(&'a [(&'a str, Attribute<'a>)]),
    /// Of a dictionary. An option with no value is removed.
    SetOptions(&'a [(&'a str, Attribute<'a>)]),
    /// `ADD MAPPING`, or `ALTER MAPPING` if it `replaces`.
    Map {
        token_types: &'a [&'a str],
        dictionaries: &'a [QualifiedName<'a>],
        replaces: bool,
    },
    /// With no token types, in all the mappings.
    ReplaceDictionary {
        token_types: &'a [&'a str],
        old: QualifiedName<'a>,
        new: QualifiedName<'a>,
    },
    DropMapping {
        token_types: &'a [&'a str],
        if_exists: bool,
    },
}
