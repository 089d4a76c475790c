//! An object as a row of the system table: the row's format, its database, and then the object, laid out by [`codec`].
//!
//! A row keeps its format until its object is next changed, so every format stays readable.

mod codec;

use base::codec::{Put, Reader};
use base::format::VERSION;
use base::{Oid, Result};
use codec::{END_OF_FIELDS, Fields, Input, Stored, enums, structs, unknown, write_field};
use types::search::DictionaryDefinition;
use types::versions::HashVersion;
use types::versions::STEMMER;
use types::{Collation, CollationSpec, Derivation, Locale, Provider, Type};

use crate::*;

pub fn encode(scope: Oid, object: &Object) -> Vec<u8> {
    let mut row = vec![VERSION];
    scope.write(&mut row);
    object.write(&mut row);
    row
}

pub fn decode(row: &[u8]) -> Result<(Oid, Object)> {
    let mut bytes = Reader::new(row);
    let version = bytes.u8()?;
    base::format::require_known(version.into(), "the catalog")?;
    Stored::read(&mut Input { bytes, is_tagged: version > 1 })
}

impl Stored for &'static VirtualTable {
    fn write(&self, _: &mut Vec<u8>) {
        unreachable!("builtin objects are not stored")
    }

    fn read(_: &mut Input<'_>) -> Result<Self> {
        Err(unknown("virtual table"))
    }
}

impl Stored for Type {
    fn write(&self, out: &mut Vec<u8>) {
        self.oid.write(out);
        self.typmod.write(out);
        self.own_derivation().and_then(Derivation::collation).map(|collation| collation.spec().clone()).write(out);
    }

    fn read(input: &mut Input<'_>) -> Result<Self> {
        let oid = Oid::read(input)?;
        let ty = types::lookup(oid).map_or(Type::unresolved(oid), |def| def.ty()).with_typmod(i32::read(input)?);
        match Stored::read(input)? {
            Some(spec) if !ty.is_resolved() => {
                Ok(Type::unresolved_under(oid, Collation::new(spec)?)?.with_typmod(ty.typmod))
            }
            Some(spec) => ty.collated(Derivation::Implicit(Collation::new(spec)?)),
            None => Ok(ty),
        }
    }
}

/// Written without the macro, since its missing value can be read only with its type.
impl Stored for Column {
    fn write(&self, out: &mut Vec<u8>) {
        write_field(1, &self.name, out);
        write_field(2, &self.ty, out);
        write_field(3, &self.not_null, out);
        write_field(4, &self.dropped, out);
        write_field(5, &self.default, out);
        write_field(6, &self.generated, out);
        write_field(7, &self.stored_missing(), out);
        write_field(8, &self.tuning, out);
        write_field(9, &self.acl, out);
        write_field(10, &self.is_local, out);
        if !self.predates_stemmers {
            write_field(11, &STEMMER.to_owned(), out);
        }
        out.put_varint(END_OF_FIELDS);
    }

    fn read(input: &mut Input<'_>) -> Result<Self> {
        let mut fields = Fields::open(input)?;
        let name = fields.required(1)?;
        let ty = fields.required(2)?;
        let column = Column {
            name,
            ty,
            not_null: fields.required(3)?,
            dropped: fields.required(4)?,
            default: fields.required(5)?,
            generated: fields.required(6)?,
            missing: Column::read_missing(ty, &fields.required::<Vec<u8>>(7)?)?,
            tuning: fields.required(8)?,
            acl: fields.required(9)?,
            is_local: fields.required(10)?,
            predates_stemmers: fields.added::<String>(11)? != STEMMER,
        };
        fields.close("Column")?;
        Ok(column)
    }
}

/// Written without the macro, since its last field is true where it is missing.
impl Stored for Sql {
    fn write(&self, out: &mut Vec<u8>) {
        write_field(1, &self.oid, out);
        write_field(2, &self.text, out);
        write_field(3, &self.meanings, out);
        write_field(4, &self.constants, out);
        write_field(5, &self.uses, out);
        write_field(6, &self.casts, out);
        write_field(7, &!self.has_old_collations, out);
        out.put_varint(END_OF_FIELDS);
    }

    fn read(input: &mut Input<'_>) -> Result<Self> {
        let mut fields = Fields::open(input)?;
        let sql = Sql {
            oid: fields.required(1)?,
            text: fields.required(2)?,
            meanings: fields.required(3)?,
            constants: fields.required(4)?,
            uses: fields.required(5)?,
            casts: fields.added(6)?,
            has_old_collations: !fields.added::<bool>(7)?,
        };
        fields.close("Sql")?;
        Ok(sql)
    }
}

structs! {
    Role {
        1 oid, 2 name, 3 superuser, 4 can_login, 5 inherits, 6 creates_roles, 7 creates_databases, 8 replicates,
        9 bypasses_row_security, 10 connection_limit, 11 password, 12 valid_until, 13 settings, 14 memberships;
        added 15 has_set_password
    }
    Membership { 1 oid, 2 role, 3 grantor, 4 admin, 5 inherit, 6 set }
    Grant { 1 grantee, 2 grantor, 3 privileges, 4 options }
    DefaultGrants { 1 oid, 2 name, 3 role, 4 schema, 5 kind, 6 grants }
    Database {
        1 oid, 2 name, 3 owner, 4 tablespace, 5 is_template, 6 allows_connections, 7 connection_limit, 8 acl, 9 settings;
        added 10 locale
    }
    Locale { 1 provider, 2 name, 3 collate, 4 ctype }
    Tablespace { 1 oid, 2 name, 3 owner, 4 acl }
    Schema { 1 oid, 2 name, 3 owner, 4 acl }
    Statistics { 1 oid, 2 schema, 3 name, 4 owner, 5 table, 6 keys, 7 kinds, 8 target }
    Cast { 1 oid, 2 name, 3 source, 4 target, 5 context, 6 method }
    Materialized { 1 query, 2 is_populated }
    Extension { 1 oid, 2 name, 3 schema, 4 owner }
    UserCollation { 1 oid, 2 schema, 3 name, 4 owner, 5 is_icu, 6 locale, 7 deterministic }
    SearchConfiguration { 1 oid, 2 schema, 3 name, 4 owner, 5 mappings }
    SearchDictionary { 1 oid, 2 schema, 3 name, 4 owner, 5 definition }
    DictionaryDefinition { 1 template, 2 options }
    CollationSpec { 1 oid, 2 name, 3 is_icu, 4 locale, 5 deterministic }
    Table {
        1 oid, 2 schema, 3 name, 4 owner, 5 row_type, 6 array_type, 7 tablespace, 8 persistence, 9 columns,
        10 constraints, 11 triggers, 12 suspended, 13 replica_identity, 14 clustered_on, 15 options, 16 rows,
        17 materialized, 18 acl, 19 parents, 20 bound, 21 is_detaching, 22 partition_key, 23 security;
        added 24 conversions, 25 distinct_counts;
        transient detached_at: 0, constrained_at: 0
    }
    DistinctCounts { 1 tree, 2 rows, 3 columns }
    DistinctCount { 1 counted, 2 sampled }
    PartitionKey { 1 strategy, 2 keys; added 3 hash_version }
    RowSecurity { 1 is_enabled, 2 is_forced, 3 policies }
    Policy { 1 oid, 2 name, 3 scope, 4 is_permissive, 5 roles, 6 using, 7 check }
    Sequence { 1 tree, 2 ty, 3 start, 4 increment, 5 min, 6 max, 7 cache, 8 cycles, 9 owned_by }
    Tuning { 1 statistics, 2 storage, 3 compression, 4 options; added 5 dimensions }
    Constraint { 1 oid, 2 name, 3 kind, 4 standing, 5 deferral, 6 no_inherit, 7 is_local, 8 parent }
    ForeignKey { 1 columns, 2 parent, 3 parent_columns, 4 index, 5 match_full, 6 on_update, 7 on_delete, 8 set_columns }
    Trigger {
        1 oid, 2 name, 3 function, 4 arguments, 5 timing, 6 events, 7 columns, 8 for_each_row, 9 condition,
        10 old_table, 11 new_table, 12 constraint, 13 from_table, 14 firing, 15 parent
    }
    Index {
        1 oid, 2 schema, 3 name, 4 table, 5 tablespace, 6 method, 7 keys, 8 include, 9 predicate, 10 unique,
        11 nulls_distinct, 12 primary, 13 deferrable, 14 exclusion, 15 options, 16 state, 17 tree, 18 parent,
        19 is_inverted; added 20 stored_keys, 21 key_versions, 22 is_damaged; transient built_at: 0
    }
    IndexKey { 1 value, 2 descending, 3 nulls_first, 4 class; added 5 collation }
    KeyCollation { 1 oid, 2 sql }
    Routine {
        1 oid, 2 schema, 3 name, 4 owner, 5 parameters, 6 result, 7 returns_set, 8 is_procedure, 9 volatility,
        10 strict, 11 security_definer, 12 hints, 13 settings, 14 body, 15 acl
    }
    Hints { 1 leakproof, 2 cost, 3 rows, 4 parallel }
    Parameter { 1 name, 2 mode, 3 ty, 4 default }
    Aggregate { 1 state, 2 initial, 3 transition, 4 finish }
    UserType { 1 oid, 2 schema, 3 name, 4 owner, 5 array_type, 6 shape, 7 acl }
    Label { 1 oid, 2 text, 3 key, 4 sort_order }
    Domain { 1 base, 2 default, 3 constraints }
    Multirange { 1 oid, 2 array_type, 3 name }
    Comment { 1 oid, 2 name, 3 subject, 4 is_shared, 5 text }
    UsedCast { 1 source, 2 target, 3 context, 4 method }
    Meaning { 1 name_kind, 2 schema, 3 name, 4 oid, 5 columns }
    Constant { 1 text, 2 ty, 3 typmod, 4 row }
    Address { 1 object, 2 part }
}

enums! {
    Persistence "persistence" { b'p' Permanent {}, b'u' Unlogged {}, b't' Temporary { 0: it } }
    OnCommit "action at commit" { b'p' PreserveRows {}, b'd' DeleteRows {}, b'x' Drop {} }
    RelationKind "kind of relation" {
        b'r' Stored { 0: it }, b'v' View { 0: it }, b'S' Sequence { 0: it }, b'-' Virtual { 0: it },
        b'c' Composite {}
    }
    Provider "locale provider" { b'b' Builtin {}, b'i' Icu {}, b'c' Libc {} }
    HashVersion "partition hash" { b'1' Format1 {}, b'2' Current {} }
    PartitionStrategy "way of partitioning" { b'r' Range {}, b'l' List {}, b'h' Hash {} }
    PartitionBound "kind of partition bound" {
        b'd' Default {}, b'l' List { 0: it }, b'r' Range { from: from, to: to },
        b'h' Hash { modulus: modulus, remainder: remainder }
    }
    RangeBound "end of a range" { b'<' Min {}, b'=' At { 0: it }, b'>' Max {} }
    PolicyScope "scope of a policy" { b'*' All {}, b'r' Select {}, b'w' Write { 0: it } }
    Generated "kind of generation" { b'e' Expression { is_virtual: it }, b'i' Identity { always: it } }
    ConstraintKind "kind of constraint" {
        b'c' Check { condition: sql }, b'p' PrimaryKey { index: oid }, b'u' Unique { index: oid },
        b'x' Exclusion { index: oid }, b'n' NotNull { column: it }, b'f' ForeignKey { 0: it }, b't' Trigger {}
    }
    ConstraintValidity "standing of a constraint" { b'v' Valid {}, b'n' NotValid {}, b'-' NotEnforced {} }
    Deferral "deferral" { b'-' NotDeferrable {}, b'i' InitiallyImmediate {}, b'd' InitiallyDeferred {} }
    ReferentialAction "action of a foreign key" {
        b'a' NoAction {}, b'r' Restrict {}, b'c' Cascade {}, b'n' SetNull {}, b'd' SetDefault {}
    }
    Timing "timing of a trigger" { b'b' Before {}, b'a' After {}, b'i' InsteadOf {} }
    Event "event" { b'i' Insert {}, b'd' Delete {}, b'u' Update {}, b't' Truncate {} }
    TriggerEnabled "state of a trigger" { b'O' Origin {}, b'R' Replica {}, b'A' Always {}, b'D' Never {} }
    ReplicaIdentity "replica identity" { b'd' Default {}, b'n' Nothing {}, b'f' Full {}, b'i' Index { 0: it } }
    IndexMethod "index method" { b'b' Btree {}, b'h' Hash {}, b'g' Gist {}, b'i' Gin {}, b'r' Brin {}, b's' SpGist {} }
    IndexState "state of an index" { b'v' Valid {}, b'i' Incomplete {}, b'a' Abandoned {}, b'd' Violated {} }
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
        b't' Text { 0: it }, b'p' Procedural { 0: it }, b's' Standard { 0: it }, b'a' Aggregate { 0: it },
        b'b' Builtin { extension: it }
    }
    UserTypeKind "kind of type" {
        b'e' Enum { 0: it }, b'd' Domain { 0: it }, b'r' Range { subtype: subtype, multirange: multirange },
        b'm' Multirange { range: it }
    }
    NameKind "family of names" { b'r' Relation {}, b't' Type {}, b'f' Routine {}, b'c' Collation {}, b's' Statistics {} }
    ObjectPart "part of an object" {
        b'w' Whole {}, b'a' Column { 0: it }, b'd' Default { 0: it }, b'c' Constraint { 0: it }, b't' Trigger { 0: it },
        b'p' Policy { 0: it }
    }
    Object "kind of object" {
        b'e' Extension { 0: it }, b'c' UserCollation { 0: it }, b's' Statistics { 0: it }, b'>' Cast { 0: it },
        b'g' DefaultGrants { 0: it }, b'F' SearchConfiguration { 0: it }, b'D' SearchDictionary { 0: it },
        b'o' Role { 0: it }, b'd' Database { 0: it }, b'n' Schema { 0: it }, b'r' Table { 0: it }, b'i' Index { 0: it },
        b't' Tablespace { 0: it }, b'f' Routine { 0: it }, b'y' UserType { 0: it }, b'#' Comment { 0: it }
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
            ..Table::new(Oid(20000), Oid(2200), "t", Oid(10), vec![column], RelationKind::Stored(base::TreeId(77)))
        });
        let row = encode(Oid(5), &table);
        assert_eq!(format!("{:?}", decode(&row).unwrap()), format!("{:?}", (Oid(5), table)));
        assert!((0..row.len()).all(|len| decode(&row[..len]).is_err()));
    }

    /// A tablespace with the OID 7, the name "t" and the owner 10, in database 0, and then `more` fields.
    fn tagged_tablespace(more: &[u8]) -> Vec<u8> {
        [&[2, 0, b't', 3, 1, 10, 2, 2, 1, b't', 1, 1, 7, 4, 1, 0], more, &[0]].concat()
    }

    #[test]
    fn fields_are_found_by_their_tags_and_format_1_by_position() {
        let expected = Object::from(Tablespace { oid: Oid(7), name: "t".into(), owner: Oid(10), acl: None });
        for row in [tagged_tablespace(&[]), vec![1, 0, b't', 7, 1, b't', 10, 0]] {
            assert_eq!(format!("{:?}", decode(&row).unwrap().1), format!("{expected:?}"));
        }
    }

    #[test]
    fn an_unknown_field_or_format_is_refused() {
        for row in [tagged_tablespace(&[99, 1, 0]), vec![VERSION + 1]] {
            assert_eq!(decode(&row).unwrap_err().code, base::SqlState::FEATURE_NOT_SUPPORTED);
        }
    }
}
