//! The built-in entries of `pg_operator` and `pg_cast`.

use std::sync::LazyLock;

use base::Oid;
use catalog::AvailableExtension;
use functions::Function;
use types::Type;

use crate::facts::{lines, oid, oids, type_named, types_named};
use crate::routines::if_listed;

/// PostgreSQL fixes no OIDs for casts. Ours are numbered from here.
const FIRST_CAST: u32 = 10_000;

pub struct BuiltinOperator {
    pub oid: Oid,
    pub symbol: &'static str,
    pub function: &'static Function,
    pub routine: Oid,
    /// Each is zero if there is none.
    pub commutator: Oid,
    pub negator: Oid,
    pub merges: bool,
    pub hashes: bool,
}

pub(crate) fn declaration(symbol: &str, args: &[Type]) -> Option<&'static Function> {
    functions::operators(symbol).iter().copied().find(|function| function.args == args)
}

/// All of them, with those of every extension, in the order of their OIDs.
pub fn operators() -> &'static [BuiltinOperator] {
    static ALL: LazyLock<Vec<BuiltinOperator>> = LazyLock::new(|| {
        let read = |[number, symbol, arguments, numbers, flags]: [&'static str; 5]| {
            let (function, [routine, commutator, negator]) =
                (declaration(symbol, &types_named(arguments)?)?, oids(numbers));
            let (routine, merges, hashes) = (if_listed(routine), flags.contains('M'), flags.contains('H'));
            Some(BuiltinOperator { oid: oid(number), symbol, function, routine, commutator, negator, merges, hashes })
        };
        let mut all = Vec::from_iter(lines("operator").filter_map(read));
        all.sort_by_key(|it| it.oid);
        all
    });
    &ALL
}

pub fn operator(oid: Oid) -> Option<&'static BuiltinOperator> {
    operators().binary_search_by_key(&oid, |it| it.oid).ok().map(|position| &operators()[position])
}

#[derive(Clone, Copy)]
pub struct ListedCast {
    pub oid: Oid,
    pub source: Type,
    pub target: Type,
    pub extension: Option<Oid>,
    pub routine: Oid,
    /// The letters of `castcontext` and `castmethod`.
    pub context: u8,
    pub method: u8,
}

/// The casts that PostgreSQL lists and that work here, each with the context in which it does.
pub fn casts() -> &'static [ListedCast] {
    static ALL: LazyLock<Vec<ListedCast>> = LazyLock::new(|| {
        let read = |(number, [source, target, routine, letters]): (u32, [&str; 4])| {
            let (source, target) = (type_named(source)?, type_named(target)?);
            Some(ListedCast {
                oid: Oid(number),
                source,
                target,
                extension: AvailableExtension::of_type(source.oid).or(AvailableExtension::of_type(target.oid)),
                routine: if_listed(oid(routine)),
                context: b"iae"[functions::cast(source, target)?.context as usize],
                method: letters.as_bytes()[1],
            })
        };
        (FIRST_CAST..).zip(lines("cast")).filter_map(read).collect()
    });
    &ALL
}
