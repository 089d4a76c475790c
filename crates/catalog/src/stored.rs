//! An object as a row of the system table: a format version, its database, its kind, then its fields in order.

use base::codec::{Put, Reader};
use base::{Error, Oid, Result, TreeId, bail};
use types::{Collation, CollationSpec, Derivation, Type};

use crate::*;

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
    Privileges: |it, out| out.put_varint(it.0.into()), |bytes| Privileges(bytes.varint_as()?);
    f32: |it, out| out.put_u32(it.to_bits()), |bytes| f32::from_bits(bytes.u32()?);
    u8: |it, out| out.put_u8(*it), |bytes| bytes.u8()?;
    i64: |it, out| out.put_varint(*it as u64), |bytes| bytes.varint()? as i64;
}

impl Stored for &'static VirtualTable {
    fn write(&self, _: &mut Vec<u8>) {
        unreachable!("builtin objects are not stored")
    }

    fn read(_: &mut Reader<'_>) -> Result<Self> {
        Err(unknown("virtual table"))
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        Ok((A::read(bytes)?, B::read(bytes)?))
    }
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
        self.derivation()
            .collation()
            .filter(|_| !self.is_domain())
            .map(|collation| collation.spec().clone())
            .write(out);
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        let oid = Oid::read(bytes)?;
        let ty = types::lookup(oid).map_or(Type::unresolved(oid), |def| def.ty()).with_typmod(i32::read(bytes)?);
        match Stored::read(bytes)? {
            Some(spec) => ty.collated(Derivation::Implicit(Collation::new(spec)?)),
            None => Ok(ty),
        }
    }
}

impl Stored for Column {
    fn write(&self, out: &mut Vec<u8>) {
        self.name.write(out);
        self.ty.write(out);
        (self.not_null, self.dropped).write(out);
        self.default.write(out);
        self.generated.write(out);
        out.put_counted(&self.stored_missing());
        self.tuning.write(out);
        self.acl.write(out);
        self.is_local.write(out);
    }

    fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        let ((name, ty), (not_null, dropped)): ((_, Type), _) = Stored::read(bytes)?;
        let ((default, generated), missing) = (Stored::read(bytes)?, Column::read_missing(ty, bytes.counted()?)?);
        Ok(Column {
            name,
            ty,
            not_null,
            default,
            generated,
            missing,
            dropped,
            tuning: Stored::read(bytes)?,
            acl: Stored::read(bytes)?,
            is_local: Stored::read(bytes)?,
        })
    }
}

/// The fields after a semicolon are not stored, and start from the value given.
macro_rules! structs {
    ($($name:ident { $($field:ident),* $(; $($transient:ident: $start:expr),*)? })*) => {$(
        impl Stored for $name {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)*
            }

            fn read(bytes: &mut Reader<'_>) -> Result<Self> {
                Ok($name { $($field: Stored::read(bytes)?,)* $($($transient: $start),*)? })
            }
        }
    )*};
}

structs! {
    Role {
        oid, name, superuser, can_login, inherits, creates_roles, creates_databases, replicates, bypasses_row_security,
        connection_limit, password, valid_until, settings, memberships
    }
    Membership { oid, role, grantor, admin, inherit, set }
    Grant { grantee, grantor, privileges, options }
    DefaultGrants { oid, name, role, schema, kind, grants }
    Database { oid, name, owner, tablespace, is_template, allows_connections, connection_limit, acl, settings }
    Tablespace { oid, name, owner, acl }
    Schema { oid, name, owner, acl }
    Statistics { oid, schema, name, owner, table, keys, kinds, target }
    Cast { oid, name, source, target, context, method }
    Materialized { query, is_populated }
    Extension { oid, name, schema, owner }
    UserCollation { oid, schema, name, owner, is_icu, locale, deterministic }
    CollationSpec { oid, name, is_icu, locale, deterministic }
    Table {
        oid, schema, name, owner, row_type, array_type, tablespace, persistence, columns, constraints, triggers,
        suspended, replica_identity, clustered_on, options, rows, materialized, acl, parents, bound, is_detaching, partition_key, security;
        copied_at: 0, detached_at: 0
    }
    PartitionKey { strategy, keys }
    RowSecurity { is_enabled, is_forced, policies }
    Policy { oid, name, scope, is_permissive, roles, using, check }
    Sequence { tree, ty, start, increment, min, max, cache, cycles, owned_by }
    Tuning { statistics, storage, compression, options }
    Constraint { oid, name, kind, standing, deferral, no_inherit, is_local, parent }
    ForeignKey { columns, parent, parent_columns, index, match_full, on_update, on_delete, set_columns }
    Trigger {
        oid, name, function, arguments, timing, events, columns, for_each_row, condition, old_table, new_table,
        constraint, from_table, firing, parent
    }
    Index {
        oid, schema, name, table, tablespace, method, keys, include, predicate, unique, nulls_distinct, primary,
        deferrable, exclusion, options, state, tree, parent, is_inverted; built_at: 0
    }
    IndexKey { value, descending, nulls_first, class }
    Routine {
        oid, schema, name, owner, parameters, result, returns_set, is_procedure, volatility, strict, security_definer,
        hints, settings, body, acl
    }
    Hints { leakproof, cost, rows, parallel }
    Parameter { name, mode, ty, default }
    Aggregate { state, initial, transition, finish }
    UserType { oid, schema, name, owner, array_type, shape, acl }
    Label { oid, text, key, sort_order }
    Domain { base, default, constraints }
    Multirange { oid, array_type, name }
    Comment { oid, name, subject, is_shared, text }
    Sql { oid, text, meanings, constants, uses }
    Meaning { family, schema, name, oid, columns }
    Constant { text, ty, typmod, row }
    Address { object, part }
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
    Persistence "persistence" { b'p' Permanent {}, b'u' Unlogged {}, b't' Temporary { 0: it } }
    OnCommit "action at commit" { b'p' PreserveRows {}, b'd' DeleteRows {}, b'x' Drop {} }
    Rows "kind of relation" {
        b'r' Stored { 0: it }, b'v' View { 0: it }, b'S' Sequence { 0: it }, b'-' Virtual { 0: it },
        b'c' Composite {}
    }
    Strategy "way of partitioning" { b'r' Range {}, b'l' List {}, b'h' Hash {} }
    PartitionBound "kind of partition bound" {
        b'd' Default {}, b'l' List { 0: it }, b'r' Range { from: from, to: to },
        b'h' Hash { modulus: modulus, remainder: remainder }
    }
    Edge "end of a range" { b'<' Min {}, b'=' At { 0: it }, b'>' Max {} }
    PolicyScope "scope of a policy" { b'*' All {}, b'r' Select {}, b'w' Write { 0: it } }
    Generated "kind of generation" { b'e' Expression { is_virtual: it }, b'i' Identity { always: it } }
    ConstraintKind "kind of constraint" {
        b'c' Check { condition: sql }, b'p' PrimaryKey { index: oid }, b'u' Unique { index: oid },
        b'x' Exclusion { index: oid }, b'n' NotNull { column: it }, b'f' ForeignKey { 0: it }, b't' Trigger {}
    }
    Standing "standing of a constraint" { b'v' Valid {}, b'n' NotValid {}, b'-' NotEnforced {} }
    Deferral "deferral" { b'-' NotDeferrable {}, b'i' InitiallyImmediate {}, b'd' InitiallyDeferred {} }
    KeyAction "action of a foreign key" {
        b'a' NoAction {}, b'r' Restrict {}, b'c' Cascade {}, b'n' SetNull {}, b'd' SetDefault {}
    }
    Timing "timing of a trigger" { b'b' Before {}, b'a' After {}, b'i' InsteadOf {} }
    Event "event" { b'i' Insert {}, b'd' Delete {}, b'u' Update {}, b't' Truncate {} }
    Firing "state of a trigger" { b'O' Origin {}, b'R' Replica {}, b'A' Always {}, b'D' Never {} }
    ReplicaIdentity "replica identity" { b'd' Default {}, b'n' Nothing {}, b'f' Full {}, b'i' Index { 0: it } }
    IndexMethod "index method" { b'b' Btree {}, b'h' Hash {}, b'g' Gist {}, b'i' Gin {}, b'r' Brin {}, b's' SpGist {} }
    IndexState "state of an index" { b'v' Valid {}, b'i' Incomplete {}, b'a' Abandoned {} }
    Securable "kind of thing with privileges" {
        b'r' Table {}, b'c' Column {}, b'S' Sequence {}, b'f' Routine {}, b'T' Type {}, b'n' Schema {}, b'd' Database {},
        b't' Tablespace {}
    }
    CastContext "context of a cast" { b'i' Implicit {}, b'a' Assignment {}, b'e' Explicit {} }
    CastMethod "method of a cast" { b'f' Function { 0: it }, b'i' ViaText {} }
    KeyValue "kind of index key" { b'c' Column { 0: it }, b'e' Expression { sql: sql, name: name, ty: ty } }
    ParameterMode "parameter mode" { b'i' In {}, b'o' Out {}, b'b' InOut {}, b'v' Variadic {}, b't' Table {} }
    Volatility "volatility" { b'i' Immutable {}, b's' Stable {}, b'v' Volatile {} }
    RoutineBody "kind of routine" {
        b't' Text { 0: it }, b'p' Procedural { 0: it }, b's' Standard { 0: it }, b'a' Aggregate { 0: it }
    }
    Shape "kind of type" {
        b'e' Enum { 0: it }, b'd' Domain { 0: it }, b'r' Range { subtype: subtype, multirange: multirange },
        b'm' Multirange { range: it }
    }
    Family "family of names" { b'r' Relation {}, b't' Type {}, b'f' Routine {}, b'c' Collation {}, b's' Statistics {} }
    Part "part of an object" {
        b'w' Whole {}, b'a' Column { 0: it }, b'd' Default { 0: it }, b'c' Constraint { 0: it }, b't' Trigger { 0: it },
        b'p' Policy { 0: it }
    }
    Object "kind of object" {
        b'e' Extension { 0: it }, b'c' UserCollation { 0: it }, b's' Statistics { 0: it }, b'>' Cast { 0: it }, b'g' DefaultGrants { 0: it },
        b'o' Role { 0: it }, b'd' Database { 0: it }, b'n' Schema { 0: it }, b'r' Table { 0: it }, b'i' Index { 0: it },
        b't' Tablespace { 0: it }, b'f' Routine { 0: it }, b'y' UserType { 0: it }, b'#' Comment { 0: it }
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
        let sql =
            std::sync::Arc::new(Sql { text: "'x'".into(), uses: vec![Address::column(Oid(7), 2)], ..Sql::default() });
        let column = Column {
            default: Some(sql.clone()),
            missing: types::Value::text("x"),
            ..Column::new("größe", Type::VARCHAR.with_typmod(14))
        };
        let table = Object::from(Table {
            row_type: Oid(20001),
            persistence: Persistence::Unlogged,
            constraints: vec![Constraint::new(Oid(9), "c".into(), ConstraintKind::Check { condition: sql })],
            options: vec!["fillfactor=100".into()],
            ..Table::new(Oid(20000), Oid(2200), "t", Oid(10), vec![column], Rows::Stored(TreeId(77)))
        });
        let row = encode(Oid(5), &table);
        assert_eq!(format!("{:?}", decode(&row).unwrap()), format!("{:?}", (Oid(5), table)));
        assert!((0..row.len()).all(|len| decode(&row[..len]).is_err()));
    }
}
