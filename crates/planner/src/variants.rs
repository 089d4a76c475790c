//! Other plans of the same statement: for a snapshot that is older than an index, and for unusual arguments.

use std::sync::Arc;

use base::{Result, bail};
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

/// Something about an argument that would let an index serve.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fact {
    /// It is the constant that the index's predicate or key has in its place.
    Equals(usize, Value),
    /// It is a LIKE pattern that starts with plain text.
    HasPrefix(usize),
}

impl Fact {
    fn holds(&self, arguments: &[Value]) -> bool {
        match self {
            Fact::Equals(number, value) => arguments[*number] == *value,
            Fact::HasPrefix(number) => crate::implied::has_prefix(&arguments[*number]),
        }
    }
}

/// What a plan is made for.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    /// The number of the snapshot. Indexes that are too new for it are left out.
    pub snapshot: u64,
    /// They steer estimates only, but for the decisive ones.
    pub arguments: Option<&'a [Value]>,
    /// The plan may rely on these.
    pub facts: &'a [Fact],
}

impl Occasion<'_> {
    pub const ANY: Occasion<'static> = Occasion { snapshot: u64::MAX, arguments: None, facts: &[] };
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
    questions: Vec<Fact>,
    /// The numbers of the arguments whose very values a variant relies on.
    decisive: Vec<usize>,
    by_signature: Mutex<Vec<(Signature, Arc<Plan>)>>,
}

/// What the arguments that share a variant have in common.
#[derive(PartialEq)]
struct Signature {
    /// Of the guards' shares.
    classes: u64,
    /// To the questions.
    answers: u64,
    decisive: Vec<Value>,
}

impl Variants {
    pub fn new(
        statement: Statement,
        oldest_snapshot: u64,
        mut guards: Vec<Guard>,
        mut questions: Vec<Fact>,
        decisive: Vec<usize>,
    ) -> Option<Box<Variants>> {
        guards.truncate(MAX_GUARDS);
        questions.truncate(MAX_GUARDS);
        let is_needed = oldest_snapshot > 0 || !guards.is_empty() || !questions.is_empty() || !decisive.is_empty();
        let by_signature = Mutex::default();
        is_needed.then(|| Box::new(Variants { statement, oldest_snapshot, guards, questions, decisive, by_signature }))
    }

    fn plan(&self, host: &mut dyn Host, snapshot: u64, arguments: &[Value]) -> Result<Arc<Plan>> {
        let facts: Vec<_> = self.questions.iter().filter(|fact| fact.holds(arguments)).cloned().collect();
        let (catalog, occasion) =
            (host.catalog().clone(), Occasion { snapshot, arguments: Some(arguments), facts: &facts });
        crate::plan_for(self.statement.clone(), &catalog, host, occasion).map(Arc::new)
    }

    fn choose(&self, host: &mut dyn Host, snapshot: u64, arguments: &[Value]) -> Result<Option<Arc<Plan>>> {
        let (mut classes, mut assumed) = (0, 0);
        for guard in &self.guards {
            classes = classes << 2 | class_of(guard.restriction.share(Some(arguments), host)?);
            assumed = assumed << 2 | class_of(guard.assumed);
        }
        let answers = self.questions.iter().fold(0, |answers, fact| answers << 1 | u64::from(fact.holds(arguments)));
        if classes == assumed && answers == 0 && self.decisive.is_empty() {
            return (snapshot < self.oldest_snapshot).then(|| self.plan(host, snapshot, arguments)).transpose();
        }
        let decisive = self.decisive.iter().map(|&number| arguments[number].clone()).collect();
        let signature = Signature { classes, answers, decisive };
        let fits = |(own, plan): &&(Signature, Arc<Plan>)| *own == signature && !plan.is_stale();
        let known = self.by_signature.lock().iter().find(fits).map(|(_, plan)| Arc::clone(plan));
        let plan = match known {
            Some(plan) => plan,
            None => self.plan(host, u64::MAX, arguments).inspect(|plan| self.keep(signature, plan))?,
        };
        let is_too_new = snapshot < plan.oldest_snapshot;
        if is_too_new { self.plan(host, snapshot, arguments).map(Some) } else { Ok(Some(plan)) }
    }

    fn keep(&self, signature: Signature, plan: &Arc<Plan>) {
        let mut kept = self.by_signature.lock();
        if kept.len() == MAX_VARIANTS {
            kept.clear();
        }
        kept.retain(|(own, _)| *own != signature);
        kept.push((signature, Arc::clone(plan)));
    }
}

impl Plan {
    /// The plan to run in this one's place, with the snapshot of this number and these arguments.
    #[inline]
    pub fn variant(&self, host: &mut dyn Host, snapshot: u64, arguments: &[Value]) -> Result<Option<Arc<Plan>>> {
        let variant = self.variants.as_ref().map_or(Ok(None), |variants| variants.choose(host, snapshot, arguments))?;
        if variant.as_deref().unwrap_or(self).lacks_arbiter {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "there is no unique or exclusion constraint matching the ON CONFLICT specification"
            );
        }
        Ok(variant)
    }
}
