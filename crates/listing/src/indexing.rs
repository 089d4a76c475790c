//! Operator families, with their operators and support routines.

use std::collections::HashMap;
use std::sync::LazyLock;

use base::Oid;
use catalog::OperatorClass;
use types::Type;

use crate::BuiltinOperator;
use crate::facts::{lines, oid, types_named};

#[derive(Clone, Copy)]
pub struct Family {
    pub oid: Oid,
    pub name: &'static str,
    /// What the table of facts calls it. Zero if PostgreSQL has no such class.
    number: Oid,
}

/// A class whose family has no fixed OID gives the family its own.
pub fn family_of(class: &'static OperatorClass) -> Family {
    const FIRST_UNFIXED: Oid = Oid(10_000);
    static KNOWN: LazyLock<HashMap<(Oid, &str), Family>> = LazyLock::new(|| {
        let read = |[method, class, family, name]: [&'static str; 4]| {
            ((oid(method), class), Family { oid: oid(family), name, number: oid(family) })
        };
        lines("class").map(read).collect()
    });
    match KNOWN.get(&(class.method.oid(), &*class.name)) {
        Some(&family) if family.oid < FIRST_UNFIXED => family,
        Some(&family) => Family { oid: class.oid, ..family },
        None => Family { oid: class.oid, name: &class.name, number: Oid(0) },
    }
}

/// A row of `pg_amop`.
pub struct Strategy {
    pub oid: Oid,
    family: Oid,
    pub number: i16,
    pub operator: &'static BuiltinOperator,
}

pub fn strategies(family: Family) -> impl Iterator<Item = &'static Strategy> {
    static ALL: LazyLock<Vec<Strategy>> = LazyLock::new(|| {
        let read = |(own, [family, number, operator]): (u32, [&str; 3])| {
            let (number, operator) = (number.parse().ok()?, crate::operator(oid(operator))?);
            Some(Strategy { oid: Oid(own), family: oid(family), number, operator })
        };
        (10_000..).zip(lines("strategy")).filter_map(read).collect()
    });
    ALL.iter().filter(move |it| it.family == family.number)
}

/// A row of `pg_amproc`.
pub struct Support {
    pub oid: Oid,
    family: Oid,
    pub number: i16,
    pub routine: Oid,
    pub types: [Type; 2],
}

pub fn supports(family: Family) -> impl Iterator<Item = &'static Support> {
    static ALL: LazyLock<Vec<Support>> = LazyLock::new(|| {
        let read = |(own, [family, number, routine, types]): (u32, [&str; 4])| {
            let (routine, types) = (crate::routine(oid(routine))?.routine.oid, types_named(types)?.try_into().ok()?);
            Some(Support { oid: Oid(own), family: oid(family), number: number.parse().ok()?, routine, types })
        };
        (10_000..).zip(lines("support")).filter_map(read).collect()
    });
    ALL.iter().filter(move |it| it.family == family.number)
}
