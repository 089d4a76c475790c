//! A path's conditions, in three-valued logic: `None` is unknown.

use base::Result;
use functions::Comparison;
use types::json::View;
use types::jsonpath::{Node, Operator};

use super::evaluate::Place;
use super::{Evaluator, Fault, Item, Outcome};

fn unless_misfit<T>(outcome: Outcome<T>) -> Result<Option<T>> {
    match outcome {
        Err(Fault::Misfit(_)) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn predicate(&self, node: &'a Node, place: Place<'_, 'a>) -> Result<Option<bool>> {
        base::stack::check()?;
        let operand = |node, unwraps| unless_misfit(self.operand(node, unwraps, place));
        match node {
            Node::Not(inner) => Ok(self.predicate(inner, place)?.map(|truth| !truth)),
            Node::IsUnknown(inner) => Ok(Some(self.predicate(inner, place)?.is_none())),
            Node::Exists(inner) => unless_misfit(self.yields_any(inner, place)),
            Node::Binary(operator @ (Operator::And | Operator::Or), sides) => {
                let (decisive, left) = (Some(*operator == Operator::Or), self.predicate(&sides[0], place)?);
                let right = if left == decisive { left } else { self.predicate(&sides[1], place)? };
                Ok(if right == decisive { right } else { left.and(right) })
            }
            Node::Binary(operator, sides) => {
                let Some(left) = operand(&sides[0], true)? else { return Ok(None) };
                let Some(right) = operand(&sides[1], *operator != Operator::StartsWith)? else { return Ok(None) };
                self.any(left.iter().flat_map(|a| right.iter().map(move |b| self.test(*operator, a, b))))
            }
            Node::LikeRegex(inner, pattern) => {
                let Some(items) = operand(inner, true)? else { return Ok(None) };
                let regex = pattern.compile()?;
                self.any(items.iter().map(|item| item.string().map(|text| regex.is_match(text, self.env)).transpose()))
            }
            _ => unreachable!("the parser lets only predicates stand here"),
        }
    }

    /// In lax mode truth outweighs an unknown, and in strict mode the reverse.
    fn any(&self, truths: impl Iterator<Item = Result<Option<bool>>>) -> Result<Option<bool>> {
        let (decisive, mut so_far) = (self.is_lax().then_some(true), Some(false));
        for truth in truths {
            self.env.breathe()?;
            match truth? {
                truth if truth == decisive => return Ok(truth),
                Some(false) => {}
                truth => so_far = truth,
            }
        }
        Ok(so_far)
    }

    fn test(&self, operator: Operator, a: &Item, b: &Item) -> Result<Option<bool>> {
        let comparison = match operator {
            Operator::Eq => Comparison::Eq,
            Operator::Ne => Comparison::Ne,
            Operator::Lt => Comparison::Lt,
            Operator::Le => Comparison::Le,
            Operator::Gt => Comparison::Gt,
            Operator::Ge => Comparison::Ge,
            _ => return Ok(a.string().zip(b.string()).map(|(whole, prefix)| whole.starts_with(prefix))),
        };
        let order = match (a, b, a.view(), b.view()) {
            (Item::Moment(a), Item::Moment(b), ..) => self.compare_moments(*a, *b)?,
            (.., Some(x), Some(y)) if a.is_scalar() && a.type_name() == b.type_name() => Some(x.cmp(&y)),
            (.., Some(View::Null), _) | (.., Some(View::Null)) => return Ok(Some(comparison == Comparison::Ne)),
            _ => None,
        };
        Ok(order.map(|order| comparison.holds(order)))
    }
}
