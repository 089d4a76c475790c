//! The normal form of joins: decorrelation, the placing of conditions, and the reduction of outer joins.

use base::Result;
use functions::Comparison;
use ir::{Expr, ExprKind};

use super::condition::{normalize, transferred};
use super::filter::filter_here;
use super::project::{inlined, movable_projection};
use crate::analyze::{conjuncts, is_volatile, reads, rejects_nulls};
use crate::column_set::ColumnSet;
use crate::logical::properties::{is_never_null, pinned, pins};
use crate::logical::{Rel, RelOp};
use crate::plan::JoinKind::{self, Anti, Full, Inner, Left, Semi};
use crate::{Planner, Rule};

impl Planner<'_> {
    pub(crate) fn join(&mut self, kind: JoinKind, left: Rel, mut right: Rel, mut on: Vec<Expr>) -> Result<Rel> {
        base::stack::check()?;
        runtime::yield_point()?;
        if kind == Inner && right.is_single() {
            return self.filter(left, on);
        } else if kind == Inner && left.is_single() {
            return self.filter(right, on);
        } else if let Some(pulled) = self.pull_projection(kind, &left, &right, &on)? {
            return Ok(pulled);
        }
        if kind != Full
            && right.outer.overlaps(&left.defined)
            && !right.has_effects
            && self.settings.allows(Rule::Decorrelate)
            && let Some((independent, lifted)) = lift_correlated(&right, &left.defined)?
        {
            on.splice(..0, lifted);
            right = independent;
            return self.join(kind, left, right, on);
        }
        if kind == Inner {
            let product = Rel::new(RelOp::Join(Inner, Vec::new()), vec![left, right])?;
            return self.filter(product, on);
        }
        let (mut for_left, mut for_right, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for condition in on {
            let read = reads(&condition)?;
            let place = match (read.overlaps(&left.defined), read.overlaps(&right.defined)) {
                _ if kind == Full || is_volatile(&condition)? => &mut rest,
                (false, _) => &mut for_right,
                (true, false) if kind == Semi => &mut for_left,
                _ => &mut rest,
            };
            place.push(condition);
        }
        let (left, right) = (self.filter(left, for_left)?, self.filter(right, for_right)?);
        self.joined(kind, left, right, rest)
    }

    /// Makes the join, once its inputs have the conditions that are theirs alone. A value that one side of an equality is
    /// pinned to is handed to the other side.
    fn joined(&mut self, kind: JoinKind, mut left: Rel, mut right: Rel, on: Vec<Expr>) -> Result<Rel> {
        let transfers = kind != Full && self.settings.allows(Rule::TransferConstants);
        for condition in on.iter().filter(|_| transfers) {
            let Some((Comparison::Eq, a, b)) = condition.comparison() else { continue };
            let is_of = |rel: &Rel, side: &Expr| side.as_column().is_some_and(|column| rel.defined.contains(&column));
            let (a, b) = if is_of(&left, a) { (a, b) } else { (b, a) };
            if is_of(&left, a) && is_of(&right, b) {
                right = self.transfer((&left, a), (right.clone(), b))?;
                if matches!(kind, Inner | Semi) {
                    left = self.transfer((&right, b), (left.clone(), a))?;
                }
            }
        }
        Rel::new(RelOp::Join(kind, on), vec![left, right])
    }

    fn transfer(&mut self, (from, known): (&Rel, &Expr), (to, other): (Rel, &Expr)) -> Result<Rel> {
        let mut copies = Vec::new();
        for pin in pins(from, known)? {
            // The pin of a lateral input may read the other input.
            if reads(pin)?.is_disjoint(&to.defined)
                && let Some(copy) = transferred(pin, known, other)?
                && pinned(&copy, &to.defined)?.is_some()
                && !pins(&to, other)?.into_iter().any(|own| has_same_operands(own, &copy))
            {
                copies.push(copy);
            }
        }
        self.filter(to, copies)
    }

    /// Moves the computed columns of an input above the join. Those of a nullable input stay, since the join nulls them.
    fn pull_projection(&mut self, kind: JoinKind, left: &Rel, right: &Rel, on: &[Expr]) -> Result<Option<Rel>> {
        if kind == Full || !self.settings.allows(Rule::PullProjections) {
            return Ok(None);
        }
        for (side, rel) in [left, right].into_iter().enumerate().take(if matches!(kind, Inner | Semi) { 2 } else { 1 })
        {
            let Some((columns, input)) = movable_projection(rel)? else { continue };
            if side == 0 && columns.iter().any(|column| right.outer.contains(&column.id)) {
                continue;
            }
            let Some(on) = on.iter().map(|it| inlined(it, columns)).collect::<Result<Option<Vec<_>>>>()? else {
                continue;
            };
            let on = normalize(on.into_iter().flat_map(conjuncts).collect())?;
            let (left, right) = if side == 0 { (input, right) } else { (left, input) };
            let joined = self.join(kind, left.clone(), right.clone(), on)?;
            // Nothing above a semi-join reads its second input.
            return if side == 1 && kind == Semi { Ok(joined) } else { self.project(joined, columns.to_vec()) }
                .map(Some);
        }
        Ok(None)
    }

    /// Gives the join with the conditions that it can take, and those that must still be tested above it.
    pub(super) fn push_into_join(
        &mut self,
        kind: JoinKind,
        join: &Rel,
        on: &[Expr],
        mut conditions: Vec<Expr>,
    ) -> Result<(Rel, Vec<Expr>)> {
        let (left, right) = (join.inputs[0].clone(), join.inputs[1].clone());
        if self.settings.allows(Rule::ReduceOuterJoins) && matches!(kind, Left | Full) {
            let rejects = |side: &Rel| conditions.iter().any(|condition| rejects_nulls(condition, &side.defined));
            let reduced = match (kind, rejects(&left), rejects(&right)) {
                (Left, _, true) | (Full, true, true) => Some((Inner, &left, &right)),
                (Full, true, false) => Some((Left, &left, &right)),
                (Full, false, true) => Some((Left, &right, &left)),
                (Left, ..) if let Some(at) = conditions.iter().position(|it| asks_for_padding(it, &right, on)) => {
                    conditions.remove(at);
                    Some((Anti, &left, &right))
                }
                _ => None,
            };
            if let Some((kind, left, right)) = reduced {
                let joined = self.join(kind, left.clone(), right.clone(), on.to_vec())?;
                return Ok((self.filter(joined, conditions)?, Vec::new()));
            }
        }
        let (mut for_left, mut for_right, mut for_both) = (Vec::new(), Vec::new(), Vec::new());
        for condition in conditions {
            let read = reads(&condition)?;
            let place = match (read.overlaps(&left.defined), read.overlaps(&right.defined)) {
                (true, false) if kind != Full => &mut for_left,
                (false, true) if kind == Inner => &mut for_right,
                _ => &mut for_both,
            };
            place.push(condition);
        }
        let (mut left, mut right) = (self.filter(left, for_left)?, self.filter(right, for_right)?);
        let mut on = on.to_vec();
        if kind == Inner {
            for condition in std::mem::take(&mut for_both) {
                // It also rejects the NULLs that outer joins within the inputs pad with.
                (left, right) = (self.reject_padding(left, &condition)?, self.reject_padding(right, &condition)?);
                on.extend((!on.contains(&condition)).then_some(condition));
            }
        }
        Ok((self.joined(kind, left, right, on)?, for_both))
    }

    /// Makes inner joins of the left joins in `rel` whose padded rows cannot meet a condition that is tested above.
    fn reject_padding(&mut self, rel: Rel, condition: &Expr) -> Result<Rel> {
        base::stack::check()?;
        if !self.settings.allows(Rule::ReduceOuterJoins) || !rejects_nulls(condition, &rel.defined) {
            return Ok(rel);
        }
        let reachable = match &*rel.op {
            RelOp::Join(Left, on) if rejects_nulls(condition, &rel.inputs[1].defined) => {
                let inner = self.join(Inner, rel.inputs[0].clone(), rel.inputs[1].clone(), on.clone())?;
                return self.reject_padding(inner, condition);
            }
            RelOp::Join(Inner, _) => 2,
            RelOp::Join(Left | Semi | Anti, _) | RelOp::Filter(_) => 1,
            _ => 0,
        };
        let mut inputs = rel.inputs.clone();
        for input in &mut inputs[..reachable] {
            *input = self.reject_padding(input.clone(), condition)?;
        }
        rel.with_inputs(inputs)
    }
}

/// Whether two pins of one column pin it to the same values.
fn has_same_operands(a: &Expr, b: &Expr) -> bool {
    match (&a.kind, &b.kind) {
        (ExprKind::Call { args: a, .. }, ExprKind::Call { args: b, .. }) => a.iter().all(|operand| b.contains(operand)),
        (ExprKind::Quantified { array: a, .. }, ExprKind::Quantified { array: b, .. }) => a == b,
        _ => false,
    }
}

/// Whether the condition is `x IS NULL`, for an `x` that is NULL only where a left join has found no partner.
fn asks_for_padding(condition: &Expr, right: &Rel, on: &[Expr]) -> bool {
    let ExprKind::IsNull(operand) = &condition.kind else { return false };
    let Some(column) = operand.as_column().filter(|column| right.defined.contains(column)) else { return false };
    let only = ColumnSet::from_iter([column]);
    is_never_null(right, column) || on.iter().any(|condition| rejects_nulls(condition, &only))
}

/// Decorrelation. Takes the conditions that read the `outer` columns out of a tree, if then nothing else in it does.
///
/// `EXISTS (SELECT FROM u WHERE u.k = t.k AND u.b > 0)` is first a dependent semi-join, whose second input runs for each row
/// of `t`. With `u.k = t.k` lifted into the join, it can be hashed, or driven from `u`. A subquery that groups or limits its
/// rows stays dependent, and is run once for each distinct value of the outer columns.
pub fn lift_correlated(rel: &Rel, outer: &ColumnSet) -> Result<Option<(Rel, Vec<Expr>)>> {
    base::stack::check()?;
    if rel.outer.is_disjoint(outer) {
        return Ok(Some((rel.clone(), Vec::new())));
    }
    let (liftable_inputs, conditions) = match &*rel.op {
        RelOp::Filter(conditions) => (1, conditions),
        RelOp::Join(Inner, on) => (2, on),
        RelOp::Join(Left | Semi | Anti, on) if rel.inputs[1].outer.is_disjoint(outer) => (1, on),
        _ => return Ok(None),
    };
    let (mut inputs, mut lifted, mut kept) = (rel.inputs.clone(), Vec::new(), Vec::new());
    for input in &mut inputs[..liftable_inputs] {
        let Some((independent, mut found)) = lift_correlated(input, outer)? else { return Ok(None) };
        *input = independent;
        lifted.append(&mut found);
    }
    for condition in conditions {
        match reads(condition)?.overlaps(outer) {
            true if liftable_inputs < inputs.len() => return Ok(None),
            true => lifted.push(condition.clone()),
            false => kept.push(condition.clone()),
        }
    }
    let independent = match &*rel.op {
        RelOp::Join(kind, _) => Rel::new(RelOp::Join(*kind, kept), inputs)?,
        _ => filter_here(inputs.remove(0), kept)?,
    };
    Ok(Some((independent, lifted)))
}
