//! Reads `postgresql.tsv`. A line starts with its kind. Tabs part its fields, and blanks the items of a list.
//!
//! | Kind | Fields |
//! | --- | --- |
//! | `routine` | OID, name, argument types, result type, flags, symbol, argument names, number of defaults, extension, grantees |
//! | `operator` | OID, symbol, argument types; the OIDs of its routine, commutator and negator; `M` if it merges, `H` if it hashes |
//! | `cast` | Source, target, routine, the letters of `castcontext` and `castmethod` |
//! | `type` | Name, the letters of `typalign` and `typstorage`; its input, output, receive, send, two typmod and subscript routines |
//! | `aggregate` | The OIDs of itself, its transition and final routines and its sort operator; flags; direct arguments, state, first state |
//! | `class` | Index method, name, family, the family's name |
//! | `strategy` | Family, strategy number, operator |
//! | `support` | Family, support number, routine, the two types |

use std::collections::HashMap;
use std::sync::LazyLock;

use base::Oid;
use catalog::{AvailableExtension, Volatility};
use types::Type;

const TABLE: &str = include_str!("postgresql.tsv");

/// The first `N` fields of each line of a kind. Those that a line leaves out are empty.
pub(crate) fn lines<const N: usize>(kind: &'static str) -> impl Iterator<Item = [&'static str; N]> {
    TABLE.lines().filter_map(move |line| {
        let mut fields = line.strip_prefix(kind)?.strip_prefix('\t')?.split('\t');
        Some(std::array::from_fn(|_| fields.next().unwrap_or_default()))
    })
}

pub(crate) fn oid(digits: &str) -> Oid {
    Oid(digits.parse().expect("the table has a number here"))
}

pub(crate) fn oids<const N: usize>(list: &str) -> [Oid; N] {
    let mut items = list.split(' ');
    std::array::from_fn(|_| oid(items.next().unwrap_or_default()))
}

/// `None` if there is no such type here.
pub(crate) fn type_named(name: &str) -> Option<Type> {
    static TYPES: LazyLock<HashMap<&str, Type>> =
        LazyLock::new(|| types::all().iter().map(|def| (def.name, def.ty())).collect());
    TYPES.get(name).copied()
}

pub(crate) fn types_named(list: &str) -> Option<Vec<Type>> {
    list.split_ascii_whitespace().map(type_named).collect()
}

pub(crate) struct RoutineFacts {
    pub oid: Oid,
    pub name: &'static str,
    /// The names of the types, which may not exist here.
    pub arguments: &'static str,
    pub result: &'static str,
    /// The letters of `provolatile` and `proparallel`; then `!` if it is strict, `L` if it is leakproof, and `S` if it is a
    /// support routine.
    flags: &'static str,
    /// The name of its code. Routines that share that and a signature are one function under several names.
    pub symbol: &'static str,
    pub argument_names: &'static str,
    pub defaults: usize,
    pub extension: Option<Oid>,
    /// The roles that may call it. Empty if all may.
    pub grantees: &'static str,
}

impl RoutineFacts {
    pub fn volatility(&self) -> Volatility {
        match self.flags.as_bytes()[0] {
            b'i' => Volatility::Immutable,
            b's' => Volatility::Stable,
            _ => Volatility::Volatile,
        }
    }

    pub fn parallel(&self) -> u8 {
        self.flags.as_bytes()[1]
    }

    pub fn is_strict(&self) -> bool {
        self.flags.contains('!')
    }

    pub fn is_leakproof(&self) -> bool {
        self.flags.contains('L')
    }

    pub fn is_support(&self) -> bool {
        self.flags.contains('S')
    }
}

/// In the order of their names.
pub(crate) static ROUTINES: LazyLock<Vec<RoutineFacts>> = LazyLock::new(|| {
    let read =
        |[number, name, arguments, result, flags, symbol, argument_names, defaults, extension, grantees]: [&'static str;
             10]| {
            RoutineFacts {
                oid: oid(number),
                name,
                arguments,
                result,
                flags,
                symbol: if symbol.is_empty() { name } else { symbol },
                argument_names,
                defaults: defaults.parse().unwrap_or(0),
                extension: AvailableExtension::ALL.iter().find(|it| it.name == extension).map(|it| it.oid),
                grantees,
            }
        };
    let all = Vec::from_iter(lines("routine").map(read));
    debug_assert!(all.is_sorted_by_key(|it| it.name));
    all
});

/// How PostgreSQL computes an aggregate. A routine that is not listed is zero.
#[derive(Clone, Copy)]
pub struct AggregateFacts<'a> {
    /// The letters of `aggkind` and `aggfinalmodify`.
    pub kind: u8,
    pub final_modify: u8,
    pub final_extra: bool,
    pub direct_arguments: i16,
    pub transition: Oid,
    pub finish: Oid,
    pub sort_operator: Oid,
    pub state: Type,
    pub initial: Option<&'a str>,
}

pub fn aggregate(oid: Oid) -> Option<&'static AggregateFacts<'static>> {
    static ALL: LazyLock<HashMap<Oid, AggregateFacts>> = LazyLock::new(|| {
        let read = |[numbers, flags, direct, state, initial]: [&'static str; 5]| {
            let [own, transition, finish, sort_operator] = oids(numbers);
            let facts = AggregateFacts {
                kind: flags.as_bytes()[0],
                final_modify: flags.as_bytes()[1],
                final_extra: flags.contains('X'),
                direct_arguments: direct.parse().ok()?,
                transition: crate::routines::if_listed(transition),
                finish: crate::routines::if_listed(finish),
                sort_operator,
                state: type_named(state)?,
                initial: Some(initial).filter(|text| !text.is_empty()),
            };
            Some((own, facts))
        };
        lines("aggregate").filter_map(read).collect()
    });
    ALL.get(&oid)
}
