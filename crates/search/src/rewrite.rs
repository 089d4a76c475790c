//! Replaces a part of a query. AND and OR are taken as sets, so the result has their operands in a canonical order.

use std::cmp::Ordering;

use base::Result;
use functions::{Function, builtins};
use types::search::{NodeCounter, Operator, Term, TsQuery};

use crate::queries::{join, negated};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "ts_rewrite" (query: TSQUERY, target: TSQUERY, substitute: TSQUERY) -> TSQUERY {
        match (Node::of(&query, true)?, Node::of(&target, true)?) {
            (Some(whole), Some(target)) => {
                let replaced = whole.replaced(&target, &Node::of(&substitute, false)?, &mut NodeCounter::default())?;
                replaced.map_or(Ok(TsQuery::Empty), Node::query)?.value()?
            }
            _ => query.value()?,
        }
    }
};

/// Operands are listed from the right.
#[derive(Clone)]
enum Node<'a> {
    Term(Term<'a>),
    /// With no operator, it is a negation.
    Group(Option<Operator>, Vec<Node<'a>>),
}

/// The checksum by which terms are sorted. It is PostgreSQL's, so that operands come out in the same order.
fn checksum(word: &str) -> i32 {
    let entry = |index: u32| (0..8).fold(index, |crc, _| crc >> 1 ^ if crc & 1 == 1 { 0xEDB8_8320 } else { 0 });
    !word.bytes().fold(u32::MAX, |crc, byte| entry(crc >> 24 ^ u32::from(byte)) ^ crc << 8) as i32
}

impl<'a> Node<'a> {
    fn of(query: &TsQuery<'a>, is_canonical: bool) -> Result<Option<Node<'a>>> {
        base::stack::check()?;
        runtime::yield_point()?;
        let (operator, sides) = match query {
            TsQuery::Empty => return Ok(None),
            TsQuery::Term(term) => return Ok(Some(Node::Term(term.clone()))),
            TsQuery::Not(inner) => (None, std::slice::from_ref(&**inner)),
            TsQuery::Binary(operator, sides) => (Some(*operator), &sides[..]),
        };
        let is_set = is_canonical && matches!(operator, Some(Operator::And | Operator::Or));
        let mut operands = Vec::new();
        for side in sides.iter().rev() {
            match Node::of(side, is_canonical)? {
                Some(Node::Group(inner, more)) if is_set && inner == operator => operands.extend(more),
                operand => operands.extend(operand),
            }
        }
        if is_set {
            operands.sort_by(Node::compare);
        }
        Ok(Some(Node::Group(operator, operands)))
    }

    fn count(&self) -> usize {
        match self {
            Node::Term(_) => 1,
            Node::Group(_, operands) => 1 + operands.iter().map(Node::count).sum::<usize>(),
        }
    }

    fn compare(&self, other: &Node) -> Ordering {
        match (self, other) {
            (Node::Term(a), Node::Term(b)) => checksum(&b.word).cmp(&checksum(&a.word)).then(a.word.cmp(&b.word)),
            (Node::Term(_), Node::Group(..)) => Ordering::Greater,
            (Node::Group(..), Node::Term(_)) => Ordering::Less,
            (Node::Group(a, ours), Node::Group(b, theirs)) => {
                let distance =
                    |it: &Option<Operator>| if let Some(Operator::Phrase(distance)) = it { *distance } else { 0 };
                let first_difference =
                    || ours.iter().zip(theirs).map(|(a, b)| a.compare(b)).find(|order| order.is_ne());
                let shapes = (b.map(Operator::code), theirs.len()).cmp(&(a.map(Operator::code), ours.len()));
                shapes.then_with(|| first_difference().unwrap_or(distance(b).cmp(&distance(a))))
            }
        }
    }

    fn replaced(
        self,
        target: &Node,
        substitute: &Option<Node<'a>>,
        size: &mut NodeCounter,
    ) -> Result<Option<Node<'a>>> {
        size.grow()?;
        if self.compare(target).is_eq() {
            for _ in 0..substitute.as_ref().map_or(0, Node::count) {
                size.grow()?;
            }
            return Ok(substitute.clone());
        }
        let Node::Group(operator, mut operands) = self else { return Ok(Some(self)) };
        let mut kept = Vec::new();
        if let (Node::Group(wanted, parts), Some(Operator::And | Operator::Or)) = (target, operator) {
            let mut rest = operands.clone();
            let mut take =
                |part: &Node| rest.iter().position(|it| it.compare(part).is_eq()).map(|at| rest.remove(at)).is_some();
            if *wanted == operator && parts.iter().all(&mut take) {
                kept = rest.into_iter().chain(substitute.clone()).collect();
                kept.sort_by(Node::compare);
                operands.clear();
            }
        }
        for operand in operands {
            kept.extend(operand.replaced(target, substitute, size)?);
        }
        Ok(if kept.len() <= usize::from(operator.is_some()) { kept.pop() } else { Some(Node::Group(operator, kept)) })
    }

    fn query(self) -> Result<TsQuery<'a>> {
        base::stack::check()?;
        let (operator, operands) = match self {
            Node::Term(term) => return Ok(TsQuery::Term(term)),
            Node::Group(operator, operands) => (operator, operands),
        };
        let mut queries = operands.into_iter().map(Node::query).collect::<Result<Vec<_>>>()?;
        let Some(operator) = operator else { return Ok(negated(queries.remove(0))) };
        while let [_, _, ..] = queries[..] {
            let (left, right) = (queries.swap_remove(1), std::mem::take(&mut queries[0]));
            queries[0] = join(operator, left, right);
        }
        Ok(queries.remove(0))
    }
}
