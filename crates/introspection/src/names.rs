//! Relations by their names as SQL spells them, for `regclass`.

use base::{Oid, Result, bail, error};
use catalog::{Catalog, NameSpace};
use syntax::quote_identifier;

/// `search_path` includes the schemas that are searched implicitly.
pub fn find_relation(catalog: &Catalog, search_path: &[Oid], text: &str) -> Result<Oid> {
    let parts = split_name(text).ok_or_else(|| error!(INVALID_NAME, "invalid name syntax"))?;
    let is_current = |name: &str| catalog.database(catalog.current_database()).is_some_and(|own| own.name == name);
    let (schema, name) = match &parts[..] {
        [name] => (None, name),
        [schema, name] => (Some(schema), name),
        [database, schema, name] if is_current(database) => (Some(schema), name),
        [_, _, _] => {
            bail!(FEATURE_NOT_SUPPORTED, "cross-database references are not implemented: \"{}\"", parts.join("."))
        }
        _ => bail!(SYNTAX_ERROR, "improper relation name (too many dotted names): {}", parts.join(".")),
    };
    let found = match schema {
        None => catalog.find_relation(search_path, name),
        Some(schema) => catalog.schema_named(schema).and_then(|schema| catalog.find_relation(&[schema.oid], name)),
    };
    let shown = || parts[parts.len().saturating_sub(2)..].join(".");
    found
        .map(|relation| relation.oid())
        .ok_or_else(|| error!(UNDEFINED_TABLE, "relation \"{}\" does not exist", shown()))
}

/// With its schema only if the search path would not lead to it.
pub fn relation_name(catalog: &Catalog, search_path: &[Oid], oid: Oid) -> Option<String> {
    let relation = catalog.object(oid)?;
    let NameSpace::Relations(schema) = relation.name_space() else { return None };
    let name = quote_identifier(relation.name());
    if catalog.find_relation(search_path, relation.name()).is_some_and(|found| found.oid() == oid) {
        return Some(name.into_owned());
    }
    Some(format!("{}.{name}", quote_identifier(&catalog.schema(schema)?.name)))
}

/// With its schema only if the search path would not lead to it.
pub fn type_name(catalog: &Catalog, search_path: &[Oid], oid: Oid) -> Option<String> {
    if let Some(def) = types::lookup(oid) {
        return Some(def.ty().full_name());
    }
    let object = catalog.owner_of(oid)?;
    let brackets = ["", "[]"][object.type_oids()?.iter().position(|&own| own == oid)?];
    let name = format!("{}{brackets}", quote_identifier(object.name()));
    let first = search_path.iter().find_map(|&schema| catalog.type_definer(schema, object.name()));
    if first.is_some_and(|first| first.oid() == object.oid()) && types::by_name(object.name()).is_none() {
        return Some(name);
    }
    Some(format!("{}.{name}", quote_identifier(&catalog.schema(object.schema()?)?.name)))
}

/// Splits at dots. What is not quoted is folded to lower case.
fn split_name(text: &str) -> Option<Vec<String>> {
    let (mut parts, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_ascii_start();
        let mut part = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let piece;
                (piece, rest) = quoted.split_once('"')?;
                part.extend([piece, if rest.starts_with('"') { "\"" } else { "" }]);
            }
        } else {
            let end = rest.find(|c: char| c == '.' || c.is_ascii_whitespace()).unwrap_or(rest.len());
            part = Some(rest[..end].to_ascii_lowercase()).filter(|word| !word.is_empty())?;
            rest = &rest[end..];
        }
        parts.push(types::string::clip_name(&part).to_owned());
        match rest.trim_ascii_start() {
            "" => return Some(parts),
            more => rest = more.strip_prefix('.')?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::split_name;

    #[test]
    fn names_are_split_folded_and_unquoted() {
        assert_eq!(split_name(r#" Public . "My ""T"".x" "#).unwrap(), ["public", r#"My "T".x"#]);
        for bad in ["", "a.", ".a", "a b", "\"a", "\"a\"b"] {
            assert_eq!(split_name(bad), None, "{bad}");
        }
    }
}
