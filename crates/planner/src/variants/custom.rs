//! Custom plans: a statement planned again with its arguments as constants.
//!
//! `$1 = '' OR a = $1` and `a LIKE $1 || '%'` can use an index only once `$1` is known. Planning takes time too, so this
//! is done only where the general plan may be slow, and only for as long as it gives plans of another shape.

use std::sync::Arc;

use base::Result;
use runtime::Mutex;
use types::Value;

use super::{Fact, MAX_VARIANTS, Sensitivities};
use crate::estimate::trial::unnoticed;
use crate::{Host, Plan, cost};

/// About what planning and readying a small statement costs.
const PLANNING: f64 = 50.0;
/// A plan that costs this many times as much is worth making for the exact values, even if guards watch them all.
const DEAR: f64 = 20.0;
/// After so many custom plans in a row that have the shape of the general one, that is used.
const TRIES: u32 = 5;
/// Larger arguments are not kept.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

pub struct CustomPlans {
    /// The numbers of the arguments that become constants.
    numbers: Vec<usize>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// For the latest values of those arguments, their plan if it is unlike the general one.
    recent: Vec<(Vec<Value>, Option<Arc<Plan>>)>,
    /// How many custom plans in a row have been of no use, by which arguments are NULL, since that often switches a condition off.
    useless: Vec<(Vec<bool>, u32)>,
}

impl CustomPlans {
    /// For a general plan that is expected to cost `expected`.
    pub fn new(sensitivities: &Sensitivities, expected: f64) -> Option<CustomPlans> {
        let Sensitivities { guarded, consulted, worst_cost, .. } = sensitivities;
        let is_wanted =
            (*worst_cost > PLANNING && !consulted.is_empty()) || expected % cost::DISABLED > DEAR * PLANNING;
        let numbers = Vec::from_iter(guarded.union(consulted).copied());
        (is_wanted && !numbers.is_empty()).then(|| CustomPlans { numbers, history: Mutex::default() })
    }

    /// The plan for these arguments, if it is to take the place of the general one.
    pub fn choose(
        &self,
        general: &Plan,
        arguments: &[Value],
        host: &mut dyn Host,
        plan_with: impl FnOnce(&mut dyn Host, Vec<Fact>) -> Result<Arc<Plan>>,
    ) -> Result<Option<Arc<Plan>>> {
        let values = || self.numbers.iter().map(|&number| &arguments[number]);
        let has_these_nulls = |nulls: &[bool]| values().map(Value::is_null).eq(nulls.iter().copied());
        {
            let history = self.history.lock();
            let known = history.recent.iter().find(|(own, _)| values().eq(own));
            if let Some((_, plan)) = known.filter(|(_, plan)| !plan.as_ref().is_some_and(|plan| plan.is_stale())) {
                return Ok(plan.clone());
            } else if history.useless.iter().any(|(nulls, count)| *count >= TRIES && has_these_nulls(nulls)) {
                return Ok(None);
            }
        }
        if values().map(Value::memory_bytes).sum::<usize>() > MAX_ARGUMENT_BYTES {
            return Ok(None);
        }
        // Folding may fail on a value that the execution would never have come to.
        let facts = self.numbers.iter().map(|&number| Fact::Equals(number, arguments[number].clone())).collect();
        let plan = unnoticed(host, |host| plan_with(host, facts))?.filter(|plan| plan.shape != general.shape);

        let History { recent, useless } = &mut *self.history.lock();
        let before = useless.extract_if(.., |(nulls, _)| has_these_nulls(nulls)).map(|(_, count)| count).sum::<u32>();
        useless.insert(0, (values().map(Value::is_null).collect(), if plan.is_some() { 0 } else { before + 1 }));
        recent.insert(0, (values().cloned().collect(), plan.clone()));
        useless.truncate(MAX_VARIANTS);
        recent.truncate(MAX_VARIANTS);
        Ok(plan)
    }
}
