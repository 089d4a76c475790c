//! CREATE TYPE AS RANGE, which also makes a multirange.

use base::{Error, Oid, Result, bail, error};
use catalog::{Multirange, UserType, UserTypeKind};
use syntax::ast::{Attribute, QualifiedName, TypeName};
use types::string::clip_name;
use types::{Type, TypeCategory};

use crate::Host;
use crate::object::naming;
use crate::table::column;

const ATTRIBUTES: [&str; 6] =
    ["subtype", "collation", "multirange_type_name", "subtype_diff", "subtype_opclass", "canonical"];

pub fn create(host: &mut dyn Host, schema: Oid, name: &str, attributes: &[(&str, Attribute)]) -> Result<()> {
    let mut given = [None; ATTRIBUTES.len()];
    for &(attribute, value) in attributes {
        let known = ATTRIBUTES.iter().position(|&known| known == attribute);
        let position = known.ok_or_else(|| error!(SYNTAX_ERROR, "type attribute \"{attribute}\" not recognized"))?;
        let value = match value {
            Attribute::Name(name) => name,
            Attribute::Text(text) => TypeName { name: QualifiedName::bare(text, 0), modifiers: &[], dimensions: 0 },
            Attribute::Absent => bail!(SYNTAX_ERROR, "{attribute} requires a parameter"),
        };
        if given[position].replace(value).is_some() {
            bail!(SYNTAX_ERROR, "conflicting or redundant options");
        }
    }
    let [subtype, collation, multirange_name, difference, operator_class, canonical] = given;
    let subtype = subtype.ok_or_else(|| error!(SYNTAX_ERROR, "type attribute \"subtype\" is required"))?;
    let subtype = column::collated_type(host, &subtype, collation.map(|collation| collation.name))?.without_typmod();
    if matches!(subtype.def().category, TypeCategory::Pseudo | TypeCategory::Unknown) {
        bail!(DATATYPE_MISMATCH, "range subtype cannot be {subtype}");
    } else if !subtype.def().is_ordered() {
        bail!(UNDEFINED_OBJECT, "data type {subtype} has no default operator class for access method \"btree\"");
    } else if collation.is_some() && !subtype.def().is_collatable() {
        bail!(WRONG_OBJECT_TYPE, "range collation specified but subtype does not support collation");
    } else if operator_class.is_some() || canonical.is_some() {
        return Err(Error::unsupported("a range's own operator class or canonical function"));
    }
    difference.map_or(Ok(()), |function| check_difference(host, &function.name, subtype))?;
    let (multirange_schema, multirange_name) = match (multirange_name, name.split_once("range")) {
        (Some(given), _) => (naming::creation_schema(host, &given.name)?, given.name.name.to_owned()),
        (None, Some((before, after))) => (schema, clip_name(&format!("{before}multirange{after}")).to_owned()),
        (None, None) => (schema, format!("{}_multirange", &name[..name.floor_char_boundary(52)])),
    };
    let [oid, array_type] = [(); 2].map(|()| crate::new_oid(host));
    let multirange = Multirange { oid, array_type, name: multirange_name.clone() };
    let range = super::add(host, schema, name, UserTypeKind::Range { subtype, multirange })?;
    super::claim(host, multirange_schema, &multirange_name)?;
    let (owner, shape) = (host.role(), UserTypeKind::Multirange { range });
    crate::put(
        host,
        UserType { acl: None, oid, schema: multirange_schema, name: multirange_name, owner, array_type, shape },
    )
}

/// Checks a `subtype_diff` function. It only guides estimates in PostgreSQL, so it is not kept.
fn check_difference(host: &mut dyn binder::Host, name: &QualifiedName, subtype: Type) -> Result<()> {
    match binder::exact_function(host, name, &[subtype; 2])? {
        None => bail!(UNDEFINED_FUNCTION, "function {name}({subtype}, {subtype}) does not exist"),
        Some(function) if function.result != Type::FLOAT8 => {
            bail!(INVALID_OBJECT_DEFINITION, "range subtype diff function {name} must return type double precision")
        }
        Some(_) => Ok(()),
    }
}
