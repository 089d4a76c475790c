//! Follows a path's accessors and does its arithmetic.

use std::cell::Cell;

use base::error;
use bumpalo::Bump;
use types::json::{Jsonb, Shape};
use types::jsonpath::{DEEPEST, Method, Node, Operator, Path, Step};
use types::{Env, Numeric};

use super::{Fault, Item, Outcome, misfit};

#[derive(Clone, Copy)]
pub(crate) enum Variables<'a> {
    Object(Jsonb<'a>),
    Passed(&'a [(&'a str, Item<'a>)]),
}

pub(crate) struct Evaluator<'a> {
    path: &'a Path,
    pub(super) root: Jsonb<'a>,
    variables: Variables<'a>,
    /// Whether dates and times may be converted through the session's time zone.
    pub(super) uses_zone: bool,
    pub(super) env: &'a dyn Env,
    /// Holds the strings and objects that methods make.
    pub(super) arena: &'a Bump,
    /// How many objects from outside the document `.keyvalue()` has numbered.
    pub(super) foreign_objects: Cell<i64>,
}

/// Where in the path the evaluation is.
#[derive(Clone, Copy)]
pub(super) struct Place<'p, 'a> {
    /// `@`
    pub current: &'p Item<'a>,
    last_index: i64,
    /// An accessor that finds nothing is no error.
    forgiving: bool,
}

#[derive(Default)]
pub(super) struct Found<'a> {
    pub items: Vec<Item<'a>>,
    wants_one: bool,
}

impl<'a> Found<'a> {
    /// Visits each of `sources` until enough has been found.
    pub fn gather<T>(
        &mut self,
        sources: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(T, &mut Self) -> Outcome,
    ) -> Outcome {
        for source in sources {
            if self.wants_one && !self.items.is_empty() {
                break;
            }
            visit(source, self)?;
        }
        Ok(())
    }
}

fn children(json: Jsonb<'_>) -> impl Iterator<Item = Jsonb<'_>> {
    json.elements().chain(json.members().map(|(_, value)| value))
}

impl<'a> Evaluator<'a> {
    pub fn new(
        path: &'a Path,
        root: Jsonb<'a>,
        variables: Variables<'a>,
        uses_zone: bool,
        env: &'a dyn Env,
        arena: &'a Bump,
    ) -> Self {
        Evaluator { path, root, variables, uses_zone, env, arena, foreign_objects: Cell::new(0) }
    }

    pub(super) fn is_lax(&self) -> bool {
        !self.path.strict
    }

    fn at_root<T>(&self, run: impl FnOnce(&'a Node, Place<'_, 'a>) -> T) -> T {
        run(&self.path.root, Place { current: &Item::Json(self.root), last_index: 0, forgiving: self.is_lax() })
    }

    /// After a fault, the items that came before it.
    pub fn items(&self) -> (Vec<Item<'a>>, Outcome) {
        let mut found = Found::default();
        let outcome = self.at_root(|node, place| self.node(node, &[], place, &mut found));
        (found.items, outcome)
    }

    pub fn exists(&self) -> Outcome<bool> {
        self.at_root(|node, place| self.yields_any(node, place))
    }

    /// A strict path must also be free of errors past its first item.
    pub(super) fn yields_any(&self, node: &'a Node, place: Place<'_, 'a>) -> Outcome<bool> {
        let mut found = Found { items: Vec::new(), wants_one: self.is_lax() };
        self.node(node, &[], place, &mut found).map(|()| !found.items.is_empty())
    }

    fn sequence(&self, node: &'a Node, place: Place<'_, 'a>) -> Outcome<Vec<Item<'a>>> {
        let mut found = Found::default();
        self.node(node, &[], place, &mut found).map(|()| found.items)
    }

    /// In lax mode an operand that is an array stands for its elements.
    pub(super) fn operand(&self, node: &'a Node, unwraps: bool, place: Place<'_, 'a>) -> Outcome<Vec<Item<'a>>> {
        let items = self.sequence(node, place)?;
        if !unwraps || !self.is_lax() || items.iter().all(Item::is_scalar) {
            return Ok(items);
        }
        let mut unwrapped = Vec::new();
        for item in items {
            match item.container(Shape::Array) {
                Some(array) => {
                    types::check_size((unwrapped.len() + array.len()) * size_of::<Item>())?;
                    unwrapped.extend(array.elements().map(Item::Json));
                }
                None => unwrapped.push(item),
            }
        }
        Ok(unwrapped)
    }

    /// Applies `steps` to each item of `node`.
    fn node(&self, node: &'a Node, steps: &'a [Step], place: Place<'_, 'a>, found: &mut Found<'a>) -> Outcome {
        base::stack::check()?;
        let item = match node {
            Node::Null => Item::Json(Jsonb::NULL),
            Node::Boolean(value) => Item::truth(Some(*value)),
            Node::Number(number) => Item::Number(number.clone()),
            Node::String(text) => Item::String(text),
            Node::Variable(name) => self.variable(name)?,
            Node::Root => Item::Json(self.root),
            Node::Current => place.current.clone(),
            Node::Last => Item::Number(place.last_index.into()),
            Node::Chain(start, steps) => return self.node(start, steps, place, found),
            Node::Sign { negative, operand } => {
                return found.gather(self.operand(operand, true, place)?, |item, found| match item.number() {
                    Some(n) => self.follow(Item::Number(if *negative { n.negated() } else { n }), steps, place, found),
                    None if found.wants_one && steps.is_empty() => Ok(()),
                    None => Err(misfit!(
                        SQL_JSON_NUMBER_NOT_FOUND,
                        "operand of unary jsonpath operator {} is not a numeric value",
                        if *negative { '-' } else { '+' }
                    )),
                });
            }
            Node::Binary(operator, sides) if !node.is_predicate() => self.arithmetic(*operator, sides, place)?,
            _ => Item::truth(self.predicate(node, place)?),
        };
        self.follow(item, steps, place, found)
    }

    fn variable(&self, name: &str) -> Outcome<Item<'a>> {
        let item = match self.variables {
            Variables::Object(object) => object.member(name).map(Item::Json),
            Variables::Passed(passed) => passed.iter().find(|each| each.0 == name).map(|each| each.1.clone()),
        };
        Ok(item.ok_or_else(|| error!(UNDEFINED_OBJECT, "could not find jsonpath variable \"{name}\""))?)
    }

    fn arithmetic(&self, operator: Operator, [left, right]: &'a [Node; 2], place: Place<'_, 'a>) -> Outcome<Item<'a>> {
        let (left, right) = (self.operand(left, true, place)?, self.operand(right, true, place)?);
        let number = |items: &[Item], side| {
            let name = operator.name();
            only_number(items).ok_or_else(|| {
                misfit!(
                    SINGLETON_SQL_JSON_ITEM_REQUIRED,
                    "{side} operand of jsonpath operator {name} is not a single numeric value"
                )
            })
        };
        let (a, b) = (number(&left, "left")?, number(&right, "right")?);
        let result = match operator {
            Operator::Add => a.plus(&b),
            Operator::Subtract => a.minus(&b),
            Operator::Multiply => a.times(&b),
            Operator::Divide => a.divided_by(&b),
            _ => a.remainder(&b),
        };
        result.map(Item::Number).map_err(Fault::of)
    }

    fn follow(&self, item: Item<'a>, steps: &'a [Step], place: Place<'_, 'a>, found: &mut Found<'a>) -> Outcome {
        base::stack::check()?;
        self.env.breathe()?;
        let Some((step, rest)) = steps.split_first() else {
            found.items.push(item);
            return Ok(types::check_size(size_of_val(&found.items[..]) + self.arena.allocated_bytes())?);
        };
        let sees_arrays = matches!(
            step,
            Step::AnyElement | Step::Elements(_) | Step::Descendants(..) | Step::Method(Method::Type | Method::Size, _)
        );
        match item.container(Shape::Array).filter(|_| self.is_lax() && !sees_arrays) {
            Some(array) => {
                found.gather(array.elements(), |each, found| self.step(Item::Json(each), step, rest, place, found))
            }
            None => self.step(item, step, rest, place, found),
        }
    }

    fn step(
        &self,
        item: Item<'a>,
        step: &'a Step,
        rest: &'a [Step],
        place: Place<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        let next = |json, found: &mut Found<'a>| self.follow(Item::Json(json), rest, place, found);
        let (array, object) = (item.container(Shape::Array), item.container(Shape::Object));
        match (step, array, object) {
            (Step::Key(key), _, Some(object)) => match object.member(key) {
                Some(value) => next(value, found),
                None if place.forgiving => Ok(()),
                None => Err(misfit!(SQL_JSON_MEMBER_NOT_FOUND, "JSON object does not contain key \"{key}\"")),
            },
            (Step::AnyKey, _, Some(container)) | (Step::AnyElement, Some(container), _) => {
                found.gather(children(container), next)
            }
            (Step::AnyElement, ..) if self.is_lax() => self.follow(item, rest, place, found),
            (Step::Elements(ranges), ..) if array.is_some() || self.is_lax() => {
                let len = array.map_or(1, |array| array.len() as i64);
                found.gather(ranges, |(from, to), found| {
                    let within = Place { last_index: len - 1, ..place };
                    let from = self.index(from, within)?;
                    let to = to.as_ref().map_or(Ok(from), |to| self.index(to, within))?;
                    if !place.forgiving && (from < 0 || from > to || to >= len) {
                        return Err(misfit!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is out of bounds"));
                    }
                    found.gather(from.max(0)..=to.min(len - 1), |index, found| {
                        let element = array.and_then(|array| array.element(index));
                        self.follow(element.map_or_else(|| item.clone(), Item::Json), rest, place, found)
                    })
                })
            }
            (&Step::Descendants(first, last), ..) => {
                self.descendants(item, 0, [first, last], rest, Place { forgiving: true, ..place }, found)
            }
            (Step::Filter(condition), ..) => match self.predicate(condition, Place { current: &item, ..place })? {
                Some(true) => self.follow(item, rest, place, found),
                _ => Ok(()),
            },
            (Step::Method(Method::KeyValue, _), _, Some(object)) => found.gather(self.pairs(object)?, next),
            (Step::Method(method, args), ..) if *method != Method::Size || array.is_some() || self.is_lax() => {
                self.follow(self.method(*method, args, item)?, rest, place, found)
            }
            _ if place.forgiving => Ok(()),
            (Step::Key(_), ..) => {
                Err(misfit!(SQL_JSON_MEMBER_NOT_FOUND, "jsonpath member accessor can only be applied to an object"))
            }
            (Step::AnyKey, ..) => Err(misfit!(
                SQL_JSON_OBJECT_NOT_FOUND,
                "jsonpath wildcard member accessor can only be applied to an object"
            )),
            _ => Err(misfit!(SQL_JSON_ARRAY_NOT_FOUND, "jsonpath array accessor can only be applied to an array")),
        }
    }

    fn index(&self, node: &'a Node, place: Place<'_, 'a>) -> Outcome<i64> {
        let invalid = |problem| misfit!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is {problem}");
        let number = only_number(&self.sequence(node, place)?).ok_or_else(|| invalid("not a single numeric value"))?;
        let index = number.truncate(0)?.to_int("integer")?.filter(|&index| i32::try_from(index).is_ok());
        index.ok_or_else(|| invalid("out of integer range"))
    }

    fn descendants(
        &self,
        item: Item<'a>,
        depth: u32,
        [first, last]: [u32; 2],
        rest: &'a [Step],
        place: Place<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        base::stack::check()?;
        if depth >= first || [first, last] == [DEEPEST; 2] && depth > 0 && item.is_scalar() {
            self.follow(item.clone(), rest, place, found)?;
        }
        let (Item::Json(json), true) = (item, depth < last) else { return Ok(()) };
        found.gather(children(json), |child, found| {
            self.descendants(Item::Json(child), depth + 1, [first, last], rest, place, found)
        })
    }
}

fn only_number(items: &[Item]) -> Option<Numeric> {
    if let [only] = items { only.number() } else { None }
}
