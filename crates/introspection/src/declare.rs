//! Declares a virtual table's columns and rows together, so that they cannot disagree.

use base::Oid;
use catalog::{Catalog, Object};
use types::{Array, Dimension, Type, Value};

/// ```text
/// virtual_table! {
///     PG_NAMESPACE = table "pg_namespace" 2615, keys [oid];
///     |catalog, key| for schema in schemas(catalog, key) => {
///         oid: OID = schema.oid,
///         nspname: NAME = &*schema.name,
///     }
/// }
/// ```
///
/// A column's value is anything that converts to a `Value`. `key` is a [`Key`]. A third parameter gets the engine.
macro_rules! virtual_table {
    (
        $id:ident = $kind:ident $name:literal $oid:literal, keys [$($key_column:ident),*];
        |$catalog:pat_param, $key:pat_param $(, $engine:ident)?| for $row:pat in $rows:expr => {
            $($column:ident: $type:ident = $value:expr,)*
        }
    ) => {
        pub static $id: catalog::VirtualTable = catalog::VirtualTable {
            oid: base::Oid($oid),
            name: $name,
            is_view: $crate::declare::virtual_table!(@is_view $kind),
            columns: &[$((stringify!($column), types::Type::$type)),*],
            keys: &[$(stringify!($key_column)),*],
            scan: |scan| {
                let ($catalog, $key) = (scan.catalog, $crate::declare::Key::from(scan.key));
                $(let $engine = scan.engine;)?
                for $row in $rows {
                    scan.env.breathe()?;
                    scan.values.extend([$(types::Value::from($value)),*]);
                }
                Ok(())
            },
        };
    };
    (@is_view table) => { false };
    (@is_view view) => { true };
}
pub(crate) use virtual_table;

/// What the rows are looked up by.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    All,
    /// With the name of its column.
    Oid(&'static str, Oid),
    Name(&'a str),
}

impl<'a> From<Option<(&'static str, &'a Value)>> for Key<'a> {
    fn from(key: Option<(&'static str, &'a Value)>) -> Self {
        match key {
            Some((column, &Value::Int(oid))) => Key::Oid(column, Oid(oid as u32)),
            Some((_, Value::Text(name))) => Key::Name(name),
            _ => Key::All,
        }
    }
}

impl<'a> Key<'a> {
    /// The objects among which the key's relations are.
    pub fn relations(self, catalog: &'a Catalog) -> Vec<&'a Object> {
        match self {
            Key::All => catalog.objects().collect(),
            Key::Oid(_, oid) => catalog.object(oid).into_iter().collect(),
            Key::Name(name) => catalog.relations_named(name).collect(),
        }
    }
}

pub const NULL: Value = Value::Null;
pub const NO_OID: Oid = Oid(0);

/// A value of type `"char"`.
pub fn letter(letter: u8) -> i32 {
    letter.into()
}

/// NULL if there are none.
pub fn text_array(items: &[String]) -> Option<Array> {
    (!items.is_empty()).then(|| Array::new(Type::TEXT.def(), items.iter().map(|item| item.as_str().into()).collect()))
}

/// An `int2vector` or an `oidvector`: an array that starts at zero.
pub fn vector<T: Into<Value>>(element: Type, items: impl Iterator<Item = T>) -> Array {
    let mut array = Array::new(element.def(), items.map(Into::into).collect());
    array.dims.iter_mut().for_each(|dim| *dim = Dimension { lower: 0, ..*dim });
    array
}
