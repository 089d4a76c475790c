//! Finds the partitions that take a key, or some range of keys.

use std::cmp::Ordering;
use std::sync::Arc;

use base::Result;
use catalog::{Catalog, PartitionBound, PartitionStrategy, RangeBound, Table};
use smallvec::SmallVec;
use types::{Type, Value};

use crate::plan::{KeyMatch, KeySearch};

pub type Key<'a> = SmallVec<[&'a Value; 4]>;

/// One end of a search, and whether it is inclusive.
type Limit<'a> = Option<(&'a Value, bool)>;

/// Some partitions of one table. It knows them by their places in `tables`.
#[derive(Debug)]
pub struct PartitionMap {
    /// In the order of their bounds, with the default last.
    pub tables: Vec<Arc<Table>>,
    pub types: Vec<Type>,
    layout: Layout,
    default: Option<usize>,
}

#[derive(Debug)]
enum Layout {
    Ranges(Vec<[Vec<RangeBound<Value>>; 2]>),
    /// Each value with its partition, in order. NULL comes last.
    Lists(Vec<(Value, usize)>),
    /// The modulus and the remainder of each partition.
    Hashes(Vec<(u64, u64)>, types::versions::HashVersion),
}

/// Over as many columns as the shorter has.
pub fn compare_ends(types: &[Type], a: &[RangeBound<Value>], b: &[RangeBound<Value>]) -> Ordering {
    let rank = |edge: &RangeBound<Value>| matches!(edge, RangeBound::Max) as i8 - matches!(edge, RangeBound::Min) as i8;
    let mut orders = types.iter().zip(a).zip(b).map(|((ty, a), b)| match (a, b) {
        (RangeBound::At(a), RangeBound::At(b)) => ty.def().compare(a, b),
        _ => rank(a).cmp(&rank(b)),
    });
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

impl PartitionMap {
    /// Those that the table reads and fills for a snapshot.
    pub fn of(catalog: &Catalog, parent: &Table, snapshot: u64) -> Result<PartitionMap> {
        PartitionMap::new(
            parent,
            catalog.children_of(parent.oid).filter(|it| !it.is_detaching || snapshot < it.detached_at),
        )
    }

    /// As few as tell whether a key belongs in `partition`. A default partition is defined by all the others.
    pub fn around(catalog: &Catalog, parent: &Table, partition: &Arc<Table>) -> Result<PartitionMap> {
        let others = partition.is_default_partition().then(|| catalog.children_of(parent.oid));
        PartitionMap::new(
            parent,
            others.into_iter().flatten().filter(|other| other.oid != partition.oid).chain([partition]),
        )
    }

    fn new<'a>(parent: &Table, partitions: impl Iterator<Item = &'a Arc<Table>>) -> Result<PartitionMap> {
        let (types, mut bounded) = (parent.key_types(), Vec::new());
        for (partition, bound) in partitions.filter_map(|partition| Some((partition, partition.bound.as_ref()?))) {
            bounded.push((Arc::clone(partition), bound.decode(&types)?));
        }
        let compare = |a: &Value, b: &Value| types[0].def().compare(a, b);
        bounded.sort_by(|(_, a), (_, b)| match (a, b) {
            (PartitionBound::Range { from: a, .. }, PartitionBound::Range { from: b, .. }) => {
                compare_ends(&types, a, b)
            }
            (PartitionBound::List(a), PartitionBound::List(b)) => {
                let [a, b] = [a, b].map(|values| values.iter().min_by(|a, b| compare(a, b)).unwrap_or(&Value::Null));
                compare(a, b)
            }
            (
                PartitionBound::Hash { modulus, remainder },
                PartitionBound::Hash { modulus: other, remainder: others },
            ) => (modulus, remainder).cmp(&(other, others)),
            _ => matches!(a, PartitionBound::Default).cmp(&matches!(b, PartitionBound::Default)),
        });
        let (mut tables, mut ranges, mut lists, mut hashes, mut default) =
            <(Vec<_>, Vec<_>, Vec<_>, Vec<_>, _)>::default();
        for (place, (table, bound)) in bounded.into_iter().enumerate() {
            tables.push(table);
            match bound {
                PartitionBound::Default => default = Some(place),
                PartitionBound::Range { from, to } => ranges.push([from, to]),
                PartitionBound::List(values) => lists.extend(values.into_iter().map(|value| (value, place))),
                PartitionBound::Hash { modulus, remainder } => hashes.push((modulus as u64, remainder as u64)),
            }
        }
        lists.sort_by(|a, b| compare(&a.0, &b.0));
        let layout = match parent.partition_key.as_ref().map(|key| (key.strategy, key.hash_version)) {
            Some((PartitionStrategy::List, _)) => Layout::Lists(lists),
            Some((PartitionStrategy::Hash, version)) => Layout::Hashes(hashes, version),
            _ => Layout::Ranges(ranges),
        };
        Ok(PartitionMap { tables, types, layout, default })
    }

    /// Whether reading the partitions in turn gives the keys in order.
    pub fn is_ordered(&self) -> bool {
        matches!(self.layout, Layout::Ranges(_)) && self.default.is_none()
    }

    /// Over as many columns as `key` has.
    fn compare(&self, end: &[RangeBound<Value>], key: &[&Value]) -> Ordering {
        let mut orders = self.types.iter().zip(end).zip(key).map(|((ty, edge), value)| match edge {
            RangeBound::Min => Ordering::Less,
            RangeBound::At(edge) => ty.def().compare(edge, value),
            RangeBound::Max => Ordering::Greater,
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    pub fn find(&self, key: &[&Value]) -> Option<usize> {
        let found = match &self.layout {
            Layout::Ranges(_) if key.iter().any(|value| value.is_null()) => None,
            Layout::Ranges(ranges) => {
                let place = ranges.partition_point(|[_, to]| self.compare(to, key).is_le());
                ranges.get(place).filter(|[from, _]| self.compare(from, key).is_le()).map(|_| place)
            }
            Layout::Lists(values) => values
                .binary_search_by(|(value, _)| self.types[0].def().compare(value, key[0]))
                .ok()
                .map(|at| values[at].1),
            Layout::Hashes(hashes, version) => {
                let hash = functions::partition_hash(self.types.iter().copied().zip(key.iter().copied()), *version);
                let after =
                    |modulus: u64| hashes.get(hashes.partition_point(|other| other.0 <= modulus)).map(|it| it.0);
                let mut moduli = std::iter::successors(after(0), |&modulus| after(modulus));
                moduli.find_map(|modulus| hashes.binary_search(&(modulus, hash % modulus)).ok())
            }
        };
        found.or(self.default)
    }

    /// Adds those that may have a row that the search is for. `values` are those of [`KeySearch::values`].
    pub fn select(&self, search: &KeySearch, values: &mut dyn Iterator<Item = &Value>, found: &mut Vec<usize>) {
        let mut next = || values.next().expect("there is a value for each part of the search");
        // Only one list is taken apart, since the combinations of several could be any number.
        let (mut prefix, mut list, mut is_cut) = (Key::new(), None, false);
        let mut is_possible = true;
        for key_match in &search.prefix {
            let value = if let KeyMatch::Null = key_match { &Value::Null } else { next() };
            is_possible &= matches!(key_match, KeyMatch::Null) || !value.is_null();
            if let (KeyMatch::AnyOf(_), Value::Array(array)) = (key_match, value) {
                is_cut |= list.is_some();
                list.get_or_insert((prefix.len(), &array.items));
            }
            prefix.extend((!is_cut).then_some(value));
        }
        let ends = search.range.as_ref().map_or([None; 2], |range| [range.lower.as_ref(), range.upper.as_ref()]);
        let limits = ends.map(|end| end.map(|bound| (next(), bound.inclusive)).filter(|_| !is_cut));
        if !is_possible || limits.iter().flatten().any(|(value, _)| value.is_null()) {
            return;
        }
        let Some((column, items)) = list else { return self.select_within(&prefix, limits, found) };
        for item in items.iter().filter(|item| !item.is_null()) {
            prefix[column] = item;
            self.select_within(&prefix, limits, found);
        }
    }

    fn select_within(&self, prefix: &[&Value], [lower, upper]: [Limit<'_>; 2], found: &mut Vec<usize>) {
        if prefix.len() == self.types.len() {
            return found.extend(self.find(prefix));
        }
        match &self.layout {
            Layout::Hashes(hashes, _) => found.extend(0..hashes.len()),
            Layout::Ranges(_) if prefix.iter().any(|value| value.is_null()) => {}
            Layout::Ranges(ranges) => {
                let probe = |limit: Limit<'_>| -> (Vec<Value>, bool) {
                    (prefix.iter().copied().chain(limit.map(|it| it.0)).cloned().collect(), limit.is_none_or(|it| it.1))
                };
                let ((least, has_least), (greatest, has_greatest)) = (probe(lower), probe(upper));
                let (least, greatest) = (Key::from_iter(&least), Key::from_iter(&greatest));
                let first = ranges.partition_point(|[_, to]| match self.compare(to, &least) {
                    Ordering::Equal => !has_least || matches!(to.get(least.len()), None | Some(RangeBound::Min)),
                    order => order.is_lt(),
                });
                let is_within = |order: Ordering| order.is_lt() || (order.is_eq() && has_greatest);
                found.extend(first..ranges.partition_point(|[from, _]| is_within(self.compare(from, &greatest))));
            }
            Layout::Lists(values) => {
                let passes = |value: &Value, limit: Limit<'_>, side: Ordering| {
                    limit.is_none_or(|(limit, inclusive)| match self.types[0].def().compare(value, limit) {
                        Ordering::Equal => inclusive,
                        order => order == side && !value.is_null(),
                    })
                };
                let within = values.iter().filter(|(value, _)| {
                    passes(value, lower, Ordering::Greater) && passes(value, upper, Ordering::Less)
                });
                found.extend(within.map(|&(_, place)| place));
            }
        }
        found.extend(self.default);
    }
}
