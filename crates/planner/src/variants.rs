//! Other plans of the same statement: for a snapshot that is older than an index, and for unusual arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use base::Result;
use ir::Statement;
use runtime::Mutex;
use types::Value;

use crate::estimate::Restriction;
use crate::{Host, Plan};

/// With more, all are forgotten and made again as they are needed.
const MAX_VARIANTS: usize = 32;
/// Each takes two bits of a signature.
const MAX_GUARDS: usize = 32;

/// A restriction on which a choice rested, and whose share of the rows depends on the arguments.
pub(crate) struct Guard {
    pub restriction: Restriction,
    /// The share that the plan was made for.
    pub assumed: f64,
}

/// Shares within one class are taken to suit the same plan. A sample tells little apart within the first.
fn class_of(share: f64) -> u64 {
    [0.01, 0.05, 0.25].into_iter().filter(|&edge| share >= edge).count() as u64
}

pub(crate) struct Variants {
    statement: Statement,
    /// The oldest snapshot that can read all the plan's indexes and tables.
    oldest_snapshot: u64,
    guards: Vec<Guard>,
    by_signature: Mutex<BTreeMap<u64, Arc<Plan>>>,
}

impl Variants {
    pub fn new(statement: Statement, oldest_snapshot: u64, mut guards: Vec<Guard>) -> Option<Box<Variants>> {
        guards.truncate(MAX_GUARDS);
        let by_signature = Mutex::default();
        (oldest_snapshot > 0 || !guards.is_empty())
            .then(|| Box::new(Variants { statement, oldest_snapshot, guards, by_signature }))
    }

    fn plan(&self, host: &mut dyn Host, snapshot: u64, arguments: &[Value]) -> Result<Arc<Plan>> {
        let catalog = host.catalog().clone();
        crate::plan_for(self.statement.clone(), &catalog, host, snapshot, Some(arguments)).map(Arc::new)
    }

    fn choose(&self, host: &mut dyn Host, snapshot: u64, arguments: &[Value]) -> Result<Option<Arc<Plan>>> {
        let (mut signature, mut assumed) = (0, 0);
        for guard in &self.guards {
            signature = signature << 2 | class_of(guard.restriction.share(Some(arguments), host)?);
            assumed = assumed << 2 | class_of(guard.assumed);
        }
        if signature == assumed {
            return (snapshot < self.oldest_snapshot).then(|| self.plan(host, snapshot, arguments)).transpose();
        }
        let known = self.by_signature.lock().get(&signature).filter(|plan| !plan.is_stale()).cloned();
        let plan = known.map_or_else(|| self.plan(host, u64::MAX, arguments), Ok)?;
        let mut kept = self.by_signature.lock();
        if kept.len() == MAX_VARIANTS {
            kept.clear();
        }
        kept.insert(signature, Arc::clone(&plan));
        drop(kept);
        let is_too_new = plan.variants.as_ref().is_some_and(|own| snapshot < own.oldest_snapshot);
        if is_too_new { self.plan(host, snapshot, arguments).map(Some) } else { Ok(Some(plan)) }
    }
}

impl Plan {
    /// The plan to run in this one's place, with the snapshot of this number and these arguments.
    #[inline]
    pub fn variant(&self, host: &mut dyn Host, snapshot: u64, arguments: &[Value]) -> Result<Option<Arc<Plan>>> {
        self.variants.as_ref().map_or(Ok(None), |variants| variants.choose(host, snapshot, arguments))
    }
}
