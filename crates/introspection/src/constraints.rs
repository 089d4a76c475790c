//! Constraints and triggers.

use base::Oid;
use catalog::{
    Catalog, Constraint, ConstraintKind, ConstraintValidity, Deferral, Event, ForeignKey, Object, ReferentialAction,
    Table, Timing, Trigger, TriggerEnabled,
};
use types::{Array, Type};

use crate::declare::{Key, NO_OID, array, letter, numbers, vector, virtual_table};
use crate::node_tree::NodeTree;
use crate::operators::operator_oid;

/// The constraints that the key selects, each with the table or the domain that has it.
fn constraints<'a>(
    catalog: &'a Catalog,
    key: Key<'a>,
) -> impl Iterator<Item = (&'a Object, Option<&'a Table>, &'a Constraint)> {
    let owners = match key {
        Key::Oid("confrelid", parent) if parent != NO_OID => {
            catalog.dependents_of(parent).filter_map(|user| catalog.object(user)).collect()
        }
        Key::Oid(_, NO_OID) => Key::All.relations(catalog),
        _ => key.relations(catalog),
    };
    owners.into_iter().flat_map(|owner| {
        let (table, all) = match owner {
            Object::Table(table) => (Some(&**table), &table.constraints[..]),
            Object::UserType(defined) => (None, defined.domain().map_or(&[][..], |domain| &domain.constraints)),
            _ => (None, &[][..]),
        };
        all.iter().map(move |constraint| (owner, table, constraint))
    })
}

fn columns(catalog: &Catalog, table: &Table, constraint: &Constraint) -> Option<Array> {
    match &constraint.kind {
        ConstraintKind::Check { condition } => {
            Some(numbers(condition.columns_of(table.oid))).filter(|it| !it.items.is_empty())
        }
        &ConstraintKind::NotNull { column } => Some(numbers([column])),
        ConstraintKind::ForeignKey(key) => Some(numbers(key.columns.iter().copied())),
        _ => Some(array(
            Type::INT2,
            catalog.index(constraint.index()?)?.keys.iter().map(|key| key.column().map_or(0, |at| at as i16 + 1)),
        )),
    }
}

fn action(key: Option<&ForeignKey>, which: fn(&ForeignKey) -> ReferentialAction) -> i32 {
    letter(key.map_or(b' ', |key| b"arcnd"[which(key) as usize]))
}

/// The `=` between each pair of columns. `sides` chooses the referenced one, 0, or the referring one, 1.
fn equalities(catalog: &Catalog, table: Option<&Table>, key: Option<&ForeignKey>, sides: [usize; 2]) -> Option<Array> {
    let (key, tables) = (key?, [&**catalog.table(key?.parent)?, table?]);
    let ty = |side: usize, at: usize| tables[side].columns[[&key.parent_columns, &key.columns][side][at]].ty;
    Some(array(Type::OID, (0..key.columns.len()).map(|at| operator_oid("=", ty(sides[0], at), ty(sides[1], at)))))
}

virtual_table! {
    PG_CONSTRAINT = table "pg_constraint" 2606, keys [oid, conrelid, contypid, confrelid], about 2000 rows;
    |catalog, key| for (owner, table, it) in constraints(catalog, key) => {
        oid: OID = it.oid,
        conname: NAME = &*it.name,
        connamespace: OID = owner.schema(),
        contype: CHAR = letter(match it.kind {
            ConstraintKind::Check { .. } => b'c',
            ConstraintKind::PrimaryKey { .. } => b'p',
            ConstraintKind::Unique { .. } => b'u',
            ConstraintKind::Exclusion { .. } => b'x',
            ConstraintKind::NotNull { .. } => b'n',
            ConstraintKind::ForeignKey(_) => b'f',
            ConstraintKind::Trigger => b't',
        }),
        condeferrable: BOOL = it.deferral != Deferral::NotDeferrable,
        condeferred: BOOL = it.deferral == Deferral::InitiallyDeferred,
        conenforced: BOOL = it.is_enforced(),
        convalidated: BOOL = it.standing == ConstraintValidity::Valid,
        conrelid: OID = table.map_or(NO_OID, |table| table.oid),
        contypid: OID = table.map_or(owner.oid(), |_| NO_OID),
        conindid: OID = it.index().or(it.foreign_key().map(|key| key.index)).unwrap_or(NO_OID),
        conparentid: OID = it.parent.unwrap_or(NO_OID),
        confrelid: OID = it.foreign_key().map_or(NO_OID, |key| key.parent),
        confupdtype: CHAR = action(it.foreign_key(), |key| key.on_update),
        confdeltype: CHAR = action(it.foreign_key(), |key| key.on_delete),
        confmatchtype: CHAR = letter(it.foreign_key().map_or(b' ', |key| if key.match_full { b'f' } else { b's' })),
        conislocal: BOOL = it.is_local,
        coninhcount: INT2 = table.map_or(0, |table| catalog.constraint_inheritances(table, it) as i16),
        connoinherit: BOOL = match it.kind {
            ConstraintKind::Check { .. } | ConstraintKind::NotNull { .. } => it.no_inherit,
            _ => it.parent.is_none() && !(it.foreign_key().is_some() && table.is_some_and(Table::is_partitioned)),
        },
        conperiod: BOOL = false,
        conkey: INT2_ARRAY = table.and_then(|table| columns(catalog, table, it)),
        confkey: INT2_ARRAY = it.foreign_key().map(|key| numbers(key.parent_columns.iter().copied())),
        conpfeqop: OID_ARRAY = equalities(catalog, table, it.foreign_key(), [0, 1]),
        conppeqop: OID_ARRAY = equalities(catalog, table, it.foreign_key(), [0, 0]),
        conffeqop: OID_ARRAY = equalities(catalog, table, it.foreign_key(), [1, 1]),
        confdelsetcols: INT2_ARRAY =
            it.foreign_key().filter(|key| !key.set_columns.is_empty()).map(|key| numbers(key.set_columns.iter().copied())),
        conexclop: OID_ARRAY = table.and_then(|table| exclusion_operators(catalog, table, it)),
        conbin: PG_NODE_TREE = matches!(it.kind, ConstraintKind::Check { .. }).then(|| NodeTree::Check.of(it.oid)),
    }
}

fn exclusion_operators(catalog: &Catalog, table: &Table, constraint: &Constraint) -> Option<Array> {
    let index = catalog.index(constraint.index()?).filter(|index| !index.exclusion.is_empty())?;
    let types = index.keys.iter().map(|key| key.attribute(table).1);
    Some(array(Type::OID, index.exclusion.iter().zip(types).map(|(symbol, ty)| operator_oid(symbol, ty, ty))))
}

fn trigger_type(trigger: &Trigger) -> i16 {
    let timing = match trigger.timing {
        Timing::Before => 2,
        Timing::After => 0,
        Timing::InsteadOf => 64,
    };
    trigger.events.iter().fold(timing | i16::from(trigger.for_each_row), |bits, &event: &Event| bits | 4 << event as u8)
}

fn deferral(table: &Table, trigger: &Trigger) -> Deferral {
    trigger.constraint.and_then(|oid: Oid| table.constraint(oid)).map_or(Deferral::NotDeferrable, |it| it.deferral)
}

virtual_table! {
    PG_TRIGGER = table "pg_trigger" 2620, keys [oid, tgrelid];
    |catalog, key| for (table, it) in key.tables(catalog).flat_map(|table| table.triggers.iter().map(move |it| (table, it))) => {
        oid: OID = it.oid,
        tgrelid: OID = table.oid,
        tgparentid: OID = it.parent.unwrap_or(NO_OID),
        tgname: NAME = &*it.name,
        tgfoid: OID = it.function,
        tgtype: INT2 = trigger_type(it),
        tgenabled: CHAR = letter(match it.firing {
            TriggerEnabled::Origin => b'O',
            TriggerEnabled::Replica => b'R',
            TriggerEnabled::Always => b'A',
            TriggerEnabled::Never => b'D',
        }),
        tgisinternal: BOOL = false,
        tgconstrrelid: OID = it.from_table.unwrap_or(NO_OID),
        tgconstrindid: OID = NO_OID,
        tgconstraint: OID = it.constraint.unwrap_or(NO_OID),
        tgdeferrable: BOOL = deferral(table, it) != Deferral::NotDeferrable,
        tginitdeferred: BOOL = deferral(table, it) == Deferral::InitiallyDeferred,
        tgnargs: INT2 = it.arguments.len() as i16,
        tgattr: INT2VECTOR = vector(Type::INT2, it.columns.iter().map(|&position| position as i16 + 1)),
        tgargs: BYTEA = Vec::from_iter(it.arguments.iter().flat_map(|argument| argument.bytes().chain([0]))),
        tgqual: PG_NODE_TREE = it.condition.as_ref().map(|_| NodeTree::When.of(it.oid)),
        tgoldtable: NAME = it.old_table.as_deref(),
        tgnewtable: NAME = it.new_table.as_deref(),
    }
}
