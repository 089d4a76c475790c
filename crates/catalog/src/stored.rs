//! An object as a row of the system table: a format version, its database, its kind, then its fields in order.

use base::codec::{Put, Reader};
use base::{Error, Oid, Result, TreeId, bail};
use types::row::{self, RowReader};
use types::{Type, Value};

use crate::{
    Column, Constraint, ConstraintKind, Database, Index, IndexKey, Object, Persistence, Role, Rows, Schema, Table,
    Tablespace,
};

const VERSION: u8 = 1;

pub fn encode(scope: Oid, object: &Object) -> Vec<u8> {
    let mut row = vec![VERSION];
    scope.write(&mut row);
    object.write(&mut row);
    row
}

pub fn decode(row: &[u8]) -> Result<(Oid, Object)> {
    let bytes = &mut Reader::new(row);
    let version = bytes.u8()?;
    if version != VERSION {
        bail!(FEATURE_NOT_SUPPORTED, "the catalog has format version {version}, and this server reads only {VERSION}");
    }
    Ok((Stored::read(bytes)?, Stored::read(bytes)?))
}

trait Stored: Sized {
    fn write(&self, out: &mut Vec<u8>);

    fn read(bytes: &mut Reader<'_>) -> Result<Self>;
}

fn unknown(what: &str) -> Error {
    Error::corrupted(format!("the catalog holds an unknown {what}"))
}

macro_rules! scalars {
    ($($type:ty: |$it:ident, $out:ident| $write:expr, |$bytes:ident| $read:expr;)*) => {$(
        impl Stored for $type {
            fn write(&self, $out: &mut Vec<u8>) {
                let $it = self;
                $write
            }

            fn read($bytes: &mut Reader<'_>) -> Result<Self> {
                Ok($read)
            }
        }
    )*};
}

scalars! {
    bool: |it, out| out.put_u8(u8::from(*it)), |bytes| bytes.u8()? != 0;
    i32: |it, out| out.put_u32(*it as u32), |bytes| bytes.u32()? as i32;
    usize: |it, out| out.put_varint(*it as u64), |bytes| bytes.varint_as()?;
    Oid: |it, out| out.put_varint(it.0.into()), |bytes| Oid(bytes.varint_as()?);
    TreeId: |it, out| out.put_varint(it.0), |bytes| TreeId(bytes.varint()?);
    String: |it, out| out.put_counted(it.as_bytes()), |bytes| bytes.str()?.to_owned();
    Rows: |it, out| match it {
        Rows::Stored(tree) => tree.write(out),
        Rows::Virtual(_) => unreachable!("builtin objects are not stored"),
    }, |bytes| Rows::Stored(Stored::read(bytes)?);
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        bool::read(bytes)?.then(|| T::read(bytes)).transpose()
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.len().write(out);
        self.iter().for_each(|item| item.write(out));
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        (0..usize::read(bytes)?).map(|_| T::read(bytes)).collect()
    }
}

impl Stored for Type {
    fn write(&self, out: &mut Vec<u8>) {
        self.oid.write(out);
        self.typmod.write(out);
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        let def = types::lookup(Oid::read(bytes)?).ok_or_else(|| unknown("type"))?;
        Ok(def.ty().with_typmod(i32::read(bytes)?))
    }
}

/// As a row of one column, which can be read without knowing its type.
impl Stored for Value {
    fn write(&self, out: &mut Vec<u8>) {
        let mut row = Vec::new();
        row::encode(&[Type::ANY.def()], std::slice::from_ref(self), &mut row);
        out.put_counted(&row);
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        let mut value = Value::Null;
        RowReader::new(bytes.counted()?)?.read_into(Type::ANY.def(), &mut value)?;
        Ok(value)
    }
}

/// The fields after a semicolon are not stored, and start from the value given.
macro_rules! structs {
    ($($name:ident { $($field:ident),* $(; $transient:ident: $start:expr)? })*) => {$(
        impl Stored for $name {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)*
            }

            fn read(bytes: &mut Reader<'_>) -> Result<Self> {
                Ok($name { $($field: Stored::read(bytes)?,)* $($transient: $start)? })
            }
        }
    )*};
}

structs! {
    Role { oid, name, superuser, can_login, password }
    Database { oid, name, owner, tablespace, is_template, allows_connections }
    Tablespace { oid, name, owner }
    Schema { oid, name, owner }
    Table { oid, schema, name, owner, tablespace, persistence, columns, constraints, options, rows; copied_at: 0 }
    Column { name, ty, not_null, default, missing, dropped }
    Constraint { oid, name, kind }
    Index { oid, schema, name, table, tablespace, keys, unique, nulls_distinct, primary, options, tree; built_at: 0 }
    IndexKey { column, descending, nulls_first }
}

macro_rules! enums {
    ($($name:ident $what:literal { $($tag:literal $variant:ident { $($field:tt: $binding:ident),* }),* })*) => {$(
        impl Stored for $name {
            fn write(&self, out: &mut Vec<u8>) {
                match self {$(
                    $name::$variant { $($field: $binding),* } => {
                        out.put_u8($tag);
                        $($binding.write(out);)*
                    }
                )*}
            }

            fn read(bytes: &mut Reader<'_>) -> Result<Self> {
                match bytes.u8()? {
                    $($tag => Ok($name::$variant { $($field: Stored::read(bytes)?),* }),)*
                    _ => Err(unknown($what)),
                }
            }
        }
    )*};
}

enums! {
    Persistence "persistence" { b'p' Permanent {}, b'u' Unlogged {} }
    ConstraintKind "kind of constraint" {
        b'c' Check { condition: text }, b'p' PrimaryKey { index: oid }, b'u' Unique { index: oid }
    }
    Object "kind of object" {
        b'o' Role { 0: it }, b'd' Database { 0: it }, b'n' Schema { 0: it }, b'r' Table { 0: it }, b'i' Index { 0: it },
        b't' Tablespace { 0: it }
    }
}

impl<T: Stored> Stored for std::sync::Arc<T> {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        T::read(bytes).map(Self::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_round_trips_and_a_cut_row_is_refused() {
        let column = Column {
            default: Some("'x'".into()),
            missing: Value::text("x"),
            ..Column::new("größe", Type::VARCHAR.with_typmod(14))
        };
        let check =
            Constraint { oid: Oid(9), name: "c".into(), kind: ConstraintKind::Check { condition: "true".into() } };
        let table = Object::from(Table {
            oid: Oid(20000),
            schema: Oid(2200),
            name: "t".into(),
            owner: Oid(10),
            tablespace: Oid(0),
            persistence: Persistence::Unlogged,
            columns: vec![column],
            constraints: vec![check],
            options: vec!["fillfactor=100".into()],
            rows: Rows::Stored(TreeId(77)),
            copied_at: 0,
        });
        let row = encode(Oid(5), &table);
        assert_eq!(format!("{:?}", decode(&row).unwrap()), format!("{:?}", (Oid(5), table)));
        assert!((0..row.len()).all(|len| decode(&row[..len]).is_err()));
    }
}
