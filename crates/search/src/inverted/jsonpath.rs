//! The tokens that a document must have to satisfy a `jsonpath`.
//!
//! A token is a scalar with the keys that lead to it, so what helps is an equality between a chain of keys and a literal.
//! `$.a[*] ? (@.b == 1 || @.c == "x")` needs (a, b, 1) or (a, c, "x"). Tokens leave out arrays, so subscripts and the
//! unwrapping of lax mode make no difference.

use base::Result;
use types::Value;
use types::json::{Jsonb, JsonbBuilder};
use types::jsonpath::{Accessor, Operator, Path, PathNode};

use super::{InvertedColumn, KeyPath, TokenQuery, with_prefix};

/// For `@?`.
pub(super) fn exists(column: InvertedColumn, path: &str) -> Result<TokenQuery> {
    let mut needs = Vec::new();
    follow(column, &Path::parse(path)?.root, None, &mut needs)?;
    Ok(TokenQuery::all(needs))
}

/// For `@@`.
pub(super) fn matches(column: InvertedColumn, path: &str) -> Result<TokenQuery> {
    when_true(column, &Path::parse(path)?.root, None)
}

/// Adds to `needs` what a node needs if it is to yield any item. Returns the keys that lead to its items, if they are known.
/// `current` is the same for `@`.
fn follow(
    column: InvertedColumn,
    node: &PathNode,
    current: Option<KeyPath>,
    needs: &mut Vec<TokenQuery>,
) -> Result<Option<KeyPath>> {
    base::stack::check()?;
    let (start, steps) = match node {
        PathNode::Root => return Ok(Some(KeyPath::ROOT)),
        PathNode::Current => return Ok(current),
        PathNode::Chain(start, steps) => (start, steps),
        _ => return Ok(None),
    };
    let mut keys = follow(column, start, current, needs)?;
    for step in steps {
        match step {
            Accessor::Key(key) => keys = keys.map(|keys| keys.then(key.as_bytes())),
            Accessor::AnyElement | Accessor::Elements(_) => {}
            Accessor::Filter(predicate) => needs.push(when_true(column, predicate, keys)?),
            Accessor::AnyKey | Accessor::Descendants(..) | Accessor::Method(..) => keys = None,
        }
    }
    Ok(keys)
}

/// What a predicate needs if it is to be true.
fn when_true(column: InvertedColumn, predicate: &PathNode, current: Option<KeyPath>) -> Result<TokenQuery> {
    base::stack::check()?;
    runtime::yield_point()?;
    let mut needs = Vec::new();
    match predicate {
        PathNode::Binary(operator @ (Operator::And | Operator::Or), sides) => {
            let both = vec![when_true(column, &sides[0], current)?, when_true(column, &sides[1], current)?];
            return Ok(if *operator == Operator::Or { TokenQuery::any(both) } else { TokenQuery::all(both) });
        }
        // A comparison is true only of a pair of items, so each side must yield one.
        PathNode::Binary(operator, sides) if predicate.is_predicate() => {
            for (side, other) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
                if let Some(keys) = follow(column, side, current, &mut needs)?
                    && *operator == Operator::Eq
                    && let Some(scalar) = literal(other)?
                {
                    needs.push(with_prefix(column.key(&keys.token(Jsonb::of(&scalar)))));
                }
            }
        }
        PathNode::Exists(operand) | PathNode::LikeRegex(operand, _) => {
            follow(column, operand, current, &mut needs)?;
        }
        _ => {}
    }
    Ok(TokenQuery::all(needs))
}

/// A literal, as `jsonb`.
fn literal(node: &PathNode) -> Result<Option<Value>> {
    let mut is_literal = true;
    let scalar = JsonbBuilder::build(|out| {
        match node {
            &PathNode::Boolean(value) => out.value(Jsonb::boolean(value)),
            PathNode::Number(number) => out.number(number),
            PathNode::String(text) => out.string(text),
            _ => {
                is_literal = matches!(node, PathNode::Null);
                out.value(Jsonb::NULL);
            }
        }
        Ok(())
    })?;
    Ok(is_literal.then_some(scalar))
}
