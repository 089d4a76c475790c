//! Declares a virtual table's columns and rows together, so that they cannot disagree.

use base::Oid;
use catalog::{Catalog, Object};
use types::{Array, Dimension, Type, Value};

/// ```text
/// virtual_table! {
///     PG_NAMESPACE = table "pg_namespace" 2615, keys [oid], about 10 rows;
///     |catalog, key| for schema in schemas(catalog, key) => {
///         oid: OID = schema.oid,
///         nspname: NAME = &*schema.name,
///     }
/// }
/// ```
///
/// A column's value is anything that converts to a `Value`. `key` is a [`Key`]. A third parameter gets the engine, and a
/// fourth the session. `, about OID` after the rows names the object whose last writer is a row's `xmin`, if that is not the
/// one in the first key.
macro_rules! virtual_table {
    (
        $id:ident = $kind:ident $name:literal $oid:literal, keys [$($key_column:ident),*] $(, about $typical:literal rows)?;
        |$catalog:pat_param, $key:pat_param $(, $engine:pat_param $(, $env:ident)?)?| for $row:pat in $rows:expr $(, about $object:expr)? => {
            $($column:ident: $type:ident = $value:expr,)*
        }
    ) => {
        pub static $id: catalog::VirtualTable = catalog::VirtualTable {
            oid: base::Oid($oid),
            name: $name,
            is_view: $crate::declare::virtual_table!(@is_view $kind),
            columns: &[$((stringify!($column), types::Type::$type)),*],
            keys: &[$(stringify!($key_column)),*],
            typical_rows: [$($typical,)? catalog::VirtualTable::DEFAULT_ROWS][0],
            scan: |scan| {
                let ($catalog, $key) = (scan.catalog, $crate::declare::Key::from(scan.key));
                $(let $engine = scan.engine;)?
                #[allow(non_camel_case_types)]
                enum Named { $($column),* }
                const COLUMNS: &[Named] = &[$(Named::$column),*];
                for $row in $rows {
                    scan.add_row(|position, _env| {
                        $($(let $env = _env;)?)?
                        Ok(match COLUMNS.get(position) {
                            $(Some(Named::$column) => types::Value::from($value),)*
                            None => types::Value::from([$(Some($object),)? None::<base::Oid>][0]),
                        })
                    })?;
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
    /// An OID, with the name of the column that must have it.
    Oid(&'static str, Oid),
    Name(&'a str),
}

impl<'a> From<Option<(&'static str, &'a Value)>> for Key<'a> {
    fn from(key: Option<(&'static str, &'a Value)>) -> Self {
        match key {
            Some((column, &Value::Int(oid))) => Key::Oid(column, Oid(oid as u32)),
            Some((_, Value::Text(name))) if !name.is_empty() => Key::Name(name),
            _ => Key::All,
        }
    }
}

impl<'a> Key<'a> {
    /// The tables, views and sequences that the key selects.
    pub fn tables(self, catalog: &'a Catalog) -> impl Iterator<Item = &'a catalog::Table> {
        self.relations(catalog)
            .into_iter()
            .filter_map(|object| if let Object::Table(table) = object { Some(&**table) } else { None })
    }

    /// The objects among which the key's relations are.
    pub fn relations(self, catalog: &'a Catalog) -> Vec<&'a Object> {
        match self {
            Key::All => catalog.objects().collect(),
            Key::Oid(_, oid) => catalog.containing_object(oid).into_iter().collect(),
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

pub fn array<T: Into<Value>>(element: Type, items: impl IntoIterator<Item = T>) -> Array {
    Array::new(element.def(), items.into_iter().map(Into::into).collect())
}

/// The `attnum`s of the columns at these positions.
pub fn numbers(positions: impl IntoIterator<Item = usize>) -> Array {
    array(Type::INT2, positions.into_iter().map(|position| position as i16 + 1))
}

/// Each as `name=value`, or NULL if there are none.
pub fn settings(all: &[(String, String)]) -> Option<Array> {
    text_array(&Vec::from_iter(all.iter().map(|(name, value)| format!("{name}={value}"))))
}

/// Calls a builtin by its name. It is for those that a higher crate defines, which this one cannot link to.
pub fn call_builtin(env: &mut dyn types::Env, function: &str, args: &[&Value]) -> base::Result<Value> {
    let overload = functions::functions(function).iter().find(|overload| overload.args.len() == args.len());
    overload.ok_or_else(|| base::Error::internal(format!("there is no function {function}")))?.invoke(env, args)
}

/// An `int2vector` or an `oidvector`: an array that starts at zero.
pub fn vector<T: Into<Value>>(element: Type, items: impl Iterator<Item = T>) -> Array {
    let mut array = Array::new(element.def(), items.map(Into::into).collect());
    for dim in &mut array.dims {
        *dim = Dimension { lower: 0, ..*dim };
    }
    array
}
