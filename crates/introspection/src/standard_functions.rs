//! The functions about objects that need no catalog, most of them for `information_schema`.

use base::Oid;
use catalog::AvailableExtension;
use functions::{Function, builtins};
use syntax::{Keyword, KeywordCategory};
use types::{Record, Type, Value, oid};

pub static BUILTINS: &[Function] = builtins! {
    immutable "_pg_char_max_length" (ty: OID, typmod: INT4) -> INT4 { max_length(Oid(ty as u32), typmod) }
    immutable "_pg_char_octet_length" (ty: OID, typmod: INT4) -> INT4 {
        let is_text = matches!(Oid(ty as u32), oid::TEXT | oid::BPCHAR | oid::VARCHAR);
        is_text.then(|| max_length(Oid(ty as u32), typmod).map_or(1 << 30, |characters| characters * 4))
    }
    immutable "_pg_numeric_precision" (ty: OID, typmod: INT4) -> INT4 { number(Oid(ty as u32), typmod).0 }
    immutable "_pg_numeric_precision_radix" (ty: OID, typmod: INT4) -> INT4 { number(Oid(ty as u32), typmod).1 }
    immutable "_pg_numeric_scale" (ty: OID, typmod: INT4) -> INT4 { number(Oid(ty as u32), typmod).2 }
    immutable "_pg_datetime_precision" (ty: OID, typmod: INT4) -> INT4 {
        match Oid(ty as u32) {
            oid::DATE => Some(0),
            oid::TIME | oid::TIMETZ | oid::TIMESTAMP | oid::TIMESTAMPTZ | oid::INTERVAL => Some((typmod & 0xFFFF).min(6)),
            _ => None,
        }
    }
    immutable "_pg_interval_type" (ty: OID, typmod: INT4) -> TEXT {
        let name = (Oid(ty as u32) == oid::INTERVAL).then(|| Type::INTERVAL.with_typmod(typmod as i32).full_name());
        name.and_then(|name| name.strip_prefix("interval ").map(str::to_uppercase))
    }
    // The name is cut short, so that the OID always fits.
    immutable "_pg_specific_name" (name: NAME, oid: OID) -> NAME {
        let suffix = format!("_{oid}");
        format!("{}{suffix}", &name[..name.floor_char_boundary(63 - suffix.len())])
    }
    immutable "_pg_truetypid" (attribute: RECORD, ty: RECORD) -> OID { base_type_field(attribute, "atttypid", ty, "typbasetype") }
    immutable "_pg_truetypmod" (attribute: RECORD, ty: RECORD) -> INT4 {
        base_type_field(attribute, "atttypmod", ty, "typtypmod")
    }
    immutable "_pg_expandarray" [call] (array: ANYARRAY) -> RECORD ["x": ANYELEMENT, "n": INT4] rows {
        let def = call.result_type.def();
        array.items.clone().into_iter().zip(1..)
            .map(move |(item, number)| Ok(Record { def, values: vec![item, Value::Int(number)] }.into()))
    }
    stable "pg_available_extensions" [call] () -> RECORD ["name": NAME, "default_version": TEXT, "comment": TEXT] rows {
        let def = call.result_type.def();
        AvailableExtension::ALL.iter()
            .map(move |it| Ok(Record { def, values: [it.name, it.version, it.summary].map(Value::from).to_vec() }.into()))
    }
    stable "pg_available_extension_versions" [call] () -> RECORD [
        "name": NAME, "version": TEXT, "superuser": BOOL, "trusted": BOOL, "relocatable": BOOL, "schema": NAME,
        "requires": NAME_ARRAY, "comment": TEXT
    ] rows {
        let def = call.result_type.def();
        AvailableExtension::ALL.iter().map(move |it| {
            let schema = (it.oid == AvailableExtension::PLPGSQL).then_some("pg_catalog");
            let mut values = vec![it.name.into(), it.version.into()];
            values.extend([true, it.is_trusted, schema.is_none()].map(Value::from));
            values.extend([schema.into(), Value::Null, it.summary.into()]);
            Ok(Record { def, values }.into())
        })
    }
    // Each extension has one version, so there is no path between two.
    stable "pg_extension_update_paths" (name: NAME) -> RECORD ["source": TEXT, "target": TEXT, "path": TEXT] rows {
        AvailableExtension::named(name)?;
        std::iter::empty()
    }
    stable "pg_options_to_table" [call] (options: TEXT_ARRAY)
        -> RECORD ["option_name": TEXT, "option_value": TEXT] rows {
        let def = call.result_type.def();
        options.items.clone().into_iter().filter(|option| !option.is_null()).map(move |option| {
            let (name, value) = option.as_str().split_once('=').unzip();
            Ok(Record { def, values: vec![name.unwrap_or(option.as_str()).into(), value.into()] }.into())
        })
    }
    stable "pg_get_keywords" [call] ()
        -> RECORD ["word": TEXT, "catcode": CHAR, "barelabel": BOOL, "catdesc": TEXT, "baredesc": TEXT] rows {
        let (def, mut words) = (call.result_type.def(), Vec::from_iter(Keyword::all()));
        words.sort_by_key(|word| word.as_str());
        words.into_iter().map(move |word| Ok(Record { def, values: keyword(word) }.into()))
    }

};

fn max_length(ty: Oid, typmod: i64) -> Option<i64> {
    match (ty, typmod) {
        (oid::BPCHAR | oid::VARCHAR, 4..) => Some(typmod - 4),
        (oid::BIT | oid::VARBIT, 0..) => Some(typmod),
        _ => None,
    }
}

/// A numeric type's precision, the base that the precision is in, and its scale.
fn number(ty: Oid, typmod: i64) -> (Option<i64>, Option<i64>, Option<i64>) {
    let declared = (typmod >= 4).then_some(typmod - 4);
    match ty {
        oid::INT2 | oid::INT4 | oid::INT8 => (types::lookup(ty).map(|def| i64::from(def.len) * 8), Some(2), Some(0)),
        oid::FLOAT4 => (Some(f32::MANTISSA_DIGITS.into()), Some(2), None),
        oid::FLOAT8 => (Some(f64::MANTISSA_DIGITS.into()), Some(2), None),
        oid::NUMERIC => (declared.map(|both| both >> 16), Some(10), declared.map(|both| both & 0xFFFF)),
        _ => (None, None, None),
    }
}

/// A field of a row of `pg_attribute`, or if its type is a domain one of that row of `pg_type`.
fn base_type_field(attribute: &Record, own: &str, ty: &Record, of_domain: &str) -> Value {
    let field = |row: &Record, name: &str| {
        let position = row
            .def
            .fields()
            .unwrap_or_default()
            .iter()
            .position(|field| field.name == name && field.ty.def().order() == types::Order::Int);
        position.map_or(Value::Null, |position| row.values[position].clone())
    };
    if field(ty, "typtype") == Value::Int(b'd'.into()) { field(ty, of_domain) } else { field(attribute, own) }
}

fn keyword(word: Keyword) -> Vec<Value> {
    let (code, category) = match word.category() {
        KeywordCategory::Unreserved => (b'U', "unreserved"),
        KeywordCategory::ColumnName => (b'C', "unreserved (cannot be function or type name)"),
        KeywordCategory::TypeOrFunctionName => (b'T', "reserved (can be function or type name)"),
        KeywordCategory::Reserved => (b'R', "reserved"),
    };
    let label = if word.is_bare_label() { "can be bare label" } else { "requires AS" };
    vec![word.as_str().into(), i32::from(code).into(), word.is_bare_label().into(), category.into(), label.into()]
}
