//! A path's conditions, in three-valued logic: `None` is unknown.

use base::Result;
use functions::Comparison;
use types::json::JsonbView;
use types::jsonpath::{Operator, PathNode};

use super::evaluate::Scope;
use super::{Evaluator, Item, PathError, PathResult};

fn unless_suppressed<T>(outcome: PathResult<T>) -> Result<Option<T>> {
    match outcome {
        Err(PathError::Suppressible(_)) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn predicate(&self, node: &'a PathNode, scope: Scope<'_, 'a>) -> Result<Option<bool>> {
        base::stack::check()?;
        let operand = |node, unwraps| unless_suppressed(self.operand(node, unwraps, scope));
        match node {
            PathNode::Not(inner) => Ok(self.predicate(inner, scope)?.map(|truth| !truth)),
            PathNode::IsUnknown(inner) => Ok(Some(self.predicate(inner, scope)?.is_none())),
            PathNode::Exists(inner) => unless_suppressed(self.yields_any(inner, scope)),
            PathNode::Binary(operator @ (Operator::And | Operator::Or), sides) => {
                let decisive = Some(*operator == Operator::Or);
                let left = self.predicate(&sides[0], scope)?;
                let right = if left == decisive { left } else { self.predicate(&sides[1], scope)? };
                Ok(if right == decisive { right } else { left.and(right) })
            }
            PathNode::Binary(operator, sides) => {
                let Some(left) = operand(&sides[0], true)? else { return Ok(None) };
                let Some(right) = operand(&sides[1], *operator != Operator::StartsWith)? else { return Ok(None) };
                self.any(left.iter().flat_map(|a| right.iter().map(move |b| self.test(*operator, a, b))))
            }
            PathNode::LikeRegex(inner, pattern) => {
                let Some(items) = operand(inner, true)? else { return Ok(None) };
                let regex = pattern.compile()?;
                self.any(
                    items.iter().map(|item| {
                        item.string().map(|text| regex.is_match(text, &|| self.env.yield_point())).transpose()
                    }),
                )
            }
            _ => unreachable!("the parser lets only predicates stand here"),
        }
    }

    /// Whether any of the tests is true. In lax mode one true outweighs an unknown, and in strict mode the reverse.
    fn any(&self, truths: impl Iterator<Item = Result<Option<bool>>>) -> Result<Option<bool>> {
        let (decisive, mut so_far) = (self.is_lax().then_some(true), Some(false));
        for truth in truths {
            self.env.yield_point()?;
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
            (Item::DateTimeItem(a), Item::DateTimeItem(b), ..) => self.compare_moments(*a, *b)?,
            (.., Some(x), Some(y)) if a.is_scalar() && a.type_name() == b.type_name() => Some(x.cmp(&y)),
            (.., Some(JsonbView::Null), _) | (.., Some(JsonbView::Null)) => {
                return Ok(Some(comparison == Comparison::Ne));
            }
            _ => None,
        };
        Ok(order.map(|order| comparison.holds(order)))
    }
}
