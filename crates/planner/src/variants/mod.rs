//! Other plans of the same statement: for a snapshot that is older than an index, and for unusual arguments.
//!
//! A statement is first planned with no knowledge of its arguments. Where a choice rested on a comparison with one, a *guard*
//! checks at each execution that it lets through about as many rows as was assumed, which takes a binary search. Arguments
//! that are alike in that share one variant. What no guard can judge is left to `custom` plans.

mod custom;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use base::{Result, bail};
use ir::{Expr, ExprKind, Statement};
use runtime::Mutex;
use types::Value;

use self::custom::CustomPlans;
use crate::estimate::selectivity::Restriction;
use crate::implied::Syntax;
use crate::plan::{Node, Op};
use crate::{Host, Plan, Planner, Rule, Settings, cost};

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
    /// It is not NULL, which switches on a condition such as `$1 IS NULL OR a = $1`.
    NotNull(usize),
    /// It is a pattern that starts with plain text.
    HasPrefix(usize, Syntax),
}

impl Fact {
    fn holds(&self, arguments: &[Value]) -> bool {
        match self {
            Fact::Equals(number, value) => arguments[*number] == *value,
            Fact::NotNull(number) => !arguments[*number].is_null(),
            Fact::HasPrefix(number, syntax) => syntax.has_prefix(&arguments[*number]),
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
    /// Whether there is another plan to fall back on.
    pub is_custom: bool,
    /// Whether the rows that the plan sees obey the unique indexes.
    pub has_unique_keys: bool,
}

impl Occasion<'_> {
    pub const ANY: Occasion<'static> =
        Occasion { snapshot: u64::MAX, arguments: None, facts: &[], is_custom: false, has_unique_keys: true };
}

/// How a plan depends on the arguments.
#[derive(Default)]
pub(crate) struct Sensitivities {
    pub guards: Vec<Guard>,
    questions: Vec<Fact>,
    /// The numbers of the arguments whose very values a variant relies on.
    pub decisive: Vec<usize>,
    /// Of those that the guards read, and of those that an estimate needed and no guard reads.
    pub guarded: BTreeSet<usize>,
    consulted: BTreeSet<usize>,
    /// What the dearest node costs if all its rows are read.
    worst_cost: f64,
    shape: DefaultHasher,
}

impl Sensitivities {
    /// Takes each node of the finished plan in turn.
    pub fn note(&mut self, node: &Node) {
        self.note_risk(node.cost.total() % cost::DISABLED);
        match &node.op {
            // These come and go as constants are folded.
            Op::Project(_) | Op::Gate(_) => return,
            Op::IndexScan(_, access) => (access.index.oid, access.search.values().count()).hash(&mut self.shape),
            Op::Aggregate(aggregate) => aggregate.is_sorted.hash(&mut self.shape),
            _ => {}
        }
        (std::mem::discriminant(&node.op), node.op.scan().map(|scan| scan.source.row_id)).hash(&mut self.shape);
    }

    /// Notes what a part of the statement costs if the guesses about it are wrong.
    pub fn note_risk(&mut self, cost: f64) {
        self.worst_cost = self.worst_cost.max(cost);
    }

    pub fn ask(&mut self, question: Fact) {
        if self.questions.len() < MAX_GUARDS && !self.questions.contains(&question) {
            self.questions.push(question);
        }
    }

    pub fn shape(&self) -> u64 {
        self.shape.finish()
    }
}

/// Adds the numbers of the parameters that an expression reads.
pub(crate) fn parameters(expr: &Expr, found: &mut impl Extend<usize>) -> Result<()> {
    expr.walk(&mut |node| {
        if let ExprKind::Param(number) = node.kind {
            found.extend([number]);
        }
        Ok(())
    })
}

impl Planner<'_> {
    /// Notes that the plan might be another if the values of the expression's parameters were known.
    pub(crate) fn consult(&mut self, expr: &Expr) -> Result<()> {
        parameters(expr, &mut self.parts.sensitivities.consulted)
    }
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
    decisive: Vec<usize>,
    by_signature: Mutex<Vec<(Signature, Arc<Plan>)>>,
    custom: Option<CustomPlans>,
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
        (oldest_snapshot, relies_on_keys): (u64, bool),
        (sensitivities, cost): (Sensitivities, f64),
        settings: &Settings,
    ) -> Option<Box<Variants>> {
        let custom = CustomPlans::new(&sensitivities, cost).filter(|_| settings.allows(Rule::CustomPlans));
        let Sensitivities { mut guards, questions, decisive, .. } = sensitivities;
        guards.truncate(MAX_GUARDS);
        let is_plain = guards.is_empty() && questions.is_empty() && decisive.is_empty() && custom.is_none();
        let by_signature = Mutex::default();
        (oldest_snapshot > 0 || relies_on_keys || !is_plain).then(|| {
            Box::new(Variants { statement, oldest_snapshot, guards, questions, decisive, by_signature, custom })
        })
    }

    fn plan(&self, host: &mut dyn Host, snapshot: u64, arguments: &[Value]) -> Result<Arc<Plan>> {
        self.plan_with(Vec::new(), host, snapshot, arguments)
    }

    fn plan_with(
        &self,
        mut facts: Vec<Fact>,
        host: &mut dyn Host,
        snapshot: u64,
        arguments: &[Value],
    ) -> Result<Arc<Plan>> {
        let is_custom = !facts.is_empty();
        facts.extend(self.questions.iter().filter(|fact| fact.holds(arguments)).cloned());
        self.plan_for(
            host,
            Occasion { snapshot, arguments: Some(arguments), facts: &facts, is_custom, ..Occasion::ANY },
        )
    }

    fn plan_for(&self, host: &mut dyn Host, occasion: Occasion<'_>) -> Result<Arc<Plan>> {
        let catalog = host.catalog().clone();
        crate::plan_for(self.statement.clone(), &catalog, host, occasion).map(Arc::new)
    }

    /// These are the variants of `plan`.
    fn best_for(
        &self,
        plan: &Plan,
        host: &mut dyn Host,
        snapshot: u64,
        arguments: &[Value],
    ) -> Result<Option<Arc<Plan>>> {
        let variant = self.choose(host, snapshot, arguments)?;
        let general = variant.as_deref().unwrap_or(plan);
        let Some(custom) = general.variants.as_ref().and_then(|variants| variants.custom.as_ref()) else {
            return Ok(variant);
        };
        // Each general plan keeps its own, so they all rely on the same answers to the questions as it does.
        let found =
            custom.choose(general, arguments, host, |host, facts| self.plan_with(facts, host, u64::MAX, arguments))?;
        Ok(found.filter(|plan| plan.oldest_snapshot <= snapshot).or(variant))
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
        let mut variant = self.variants.as_ref().map_or(Ok(None), |it| it.best_for(self, host, snapshot, arguments))?;
        if let Some(variants) = &self.variants
            && variant.as_deref().unwrap_or(self).relies_on_keys
            && host.txn().may_see_duplicates()
        {
            let occasion = Occasion { snapshot, arguments: Some(arguments), has_unique_keys: false, ..Occasion::ANY };
            variant = Some(variants.plan_for(host, occasion)?);
        }
        if variant.as_deref().unwrap_or(self).lacks_arbiter {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "there is no unique or exclusion constraint matching the ON CONFLICT specification"
            );
        }
        Ok(variant)
    }
}
