//! Looks ahead in a pipeline. A point query spends half of its time waiting for memory, or nearly all of it for the disk, and
//! the waits of several can overlap.

use std::ops::Range;

use executor::FirstLookup;
use smallvec::SmallVec;
use storage::MAX_PREFETCHED_LOOKUPS;
use types::{Type, Value};

use super::extended::read_argument;
use super::statement::PreparedStatement;
use crate::Session;
use crate::plans::{CachedPlan, PlanHandle};

/// An argument is read twice, so that must be cheap, and have no effects.
const MAX_ARGUMENT_BYTES: usize = 128;
const PLAIN_TYPES: [Type; 6] = [Type::INT2, Type::INT4, Type::INT8, Type::TEXT, Type::VARCHAR, Type::UUID];

impl Session {
    /// Fetches the pages that the first few of these Binds will need, and returns how many it took. Each is a statement's name
    /// and its arguments. Nothing that a client can see depends on it.
    pub fn foresee<'a, A>(&mut self, binds: impl Iterator<Item = (&'a str, A)>) -> usize
    where
        A: Iterator<Item = (Option<&'a [u8]>, bool)> + Clone,
    {
        let (mut keys, mut slot, mut taken) = (Vec::with_capacity(256), Value::Null, 0);
        // Handles are borrowed, since a plan's count of references is a cache line that all workers would write.
        let mut borrowed = Borrowed::new();
        // Each is a position in `borrowed`, and one in `keys`.
        let mut found = SmallVec::<[(usize, Range<usize>); MAX_PREFETCHED_LOOKUPS]>::new();
        for (name, arguments) in binds.take(MAX_PREFETCHED_LOOKUPS) {
            taken += 1;
            let Some(plan) = self.statement(name).ok().and_then(|it| borrow(it, &mut borrowed)) else { continue };
            let planned = &borrowed[plan].1.planned;
            let (Some(lookup), types) = (lookup_of(planned), &planned.plan.parameters) else { continue };
            let read = |parameter: usize, slot: &mut Value| {
                let argument = arguments.clone().nth(parameter).unwrap_or_default();
                let argument = (argument.0.filter(|bytes| bytes.len() <= MAX_ARGUMENT_BYTES), argument.1);
                read_argument(argument, types[parameter].def(), &self.cx, slot)
            };
            let start = keys.len();
            if lookup.append_key(&mut slot, read, &mut keys).is_ok() {
                found.push((plan, start..keys.len()));
            }
        }
        let with_key =
            |(plan, key): (usize, Range<usize>)| Some(lookup_of(&borrowed[plan].1.planned)?.with_key(&keys[key]));
        storage::prefetch_lookups(&SmallVec::<[_; MAX_PREFETCHED_LOOKUPS]>::from_iter(
            found.into_iter().filter_map(with_key),
        ));
        for (statement, handle) in borrowed {
            statement.keep(handle);
        }
        taken
    }
}

type Borrowed<'a> = SmallVec<[(&'a PreparedStatement, Box<PlanHandle>); 2]>;

/// Finds a statement among those whose handles have been borrowed, or adds it if it has one.
fn borrow<'a>(statement: &'a PreparedStatement, borrowed: &mut Borrowed<'a>) -> Option<usize> {
    borrowed.iter().position(|known| std::ptr::eq(known.0, statement)).or_else(|| {
        borrowed.push((statement, statement.take_spare()?));
        Some(borrowed.len() - 1)
    })
}

fn lookup_of(planned: &CachedPlan) -> Option<&FirstLookup> {
    let is_plain = |parameter: usize| PLAIN_TYPES.contains(&planned.plan.parameters[parameter]);
    let find = || FirstLookup::of(&planned.plan).filter(|lookup| lookup.parameters().all(is_plain));
    planned.first_lookup.get_or_init(find).as_ref()
}
