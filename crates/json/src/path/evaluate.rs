//! Follows a path's accessors and does its arithmetic.

use std::cell::Cell;

use base::error;
use bumpalo::Bump;
use smallvec::SmallVec;
use types::json::{JsonType, Jsonb};
use types::jsonpath::{Accessor, DEEPEST, Method, Operator, Path, PathNode};
use types::{Env, Numeric};

use super::{Item, PathError, PathResult, suppressible};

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

/// What an accessor needs to know of the filters and subscripts around it.
#[derive(Clone, Copy)]
pub(super) struct Scope<'p, 'a> {
    /// `@`
    pub current: &'p Item<'a>,
    last_index: i64,
    /// Whether an accessor may find nothing without an error, as in lax mode and under `.**`.
    ignores_structural_errors: bool,
}

#[derive(Default)]
pub(super) struct ItemSink<'a> {
    pub items: Items<'a>,
    wants_one: bool,
}

impl<'a> ItemSink<'a> {
    /// Visits each of `sources` until enough has been found.
    pub fn gather<T>(
        &mut self,
        sources: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(T, &mut Self) -> PathResult,
    ) -> PathResult {
        for source in sources {
            if self.wants_one && !self.items.is_empty() {
                break;
            }
            visit(source, self)?;
        }
        Ok(())
    }
}

/// Most sequences have just one item.
type Items<'a> = SmallVec<[Item<'a>; 1]>;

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

    fn at_root<T>(&self, run: impl FnOnce(&'a PathNode, Scope<'_, 'a>) -> T) -> T {
        run(
            &self.path.root,
            Scope { current: &Item::Json(self.root), last_index: 0, ignores_structural_errors: self.is_lax() },
        )
    }

    /// All the items of the path. After an error, they are those that came before it.
    pub fn items(&self) -> (Items<'a>, PathResult) {
        let mut found = ItemSink::default();
        let outcome = self.at_root(|node, scope| self.node(node, &[], scope, &mut found));
        (found.items, outcome)
    }

    pub fn exists(&self) -> PathResult<bool> {
        self.at_root(|node, scope| self.yields_any(node, scope))
    }

    /// Whether a node yields any item. In strict mode it runs to the end, since a later error must still be raised.
    pub(super) fn yields_any(&self, node: &'a PathNode, scope: Scope<'_, 'a>) -> PathResult<bool> {
        let mut found = ItemSink { items: Items::new(), wants_one: self.is_lax() };
        self.node(node, &[], scope, &mut found).map(|()| !found.items.is_empty())
    }

    fn sequence(&self, node: &'a PathNode, scope: Scope<'_, 'a>) -> PathResult<Items<'a>> {
        let mut found = ItemSink::default();
        self.node(node, &[], scope, &mut found).map(|()| found.items)
    }

    /// In lax mode an operand that is an array stands for its elements.
    pub(super) fn operand(&self, node: &'a PathNode, unwraps: bool, scope: Scope<'_, 'a>) -> PathResult<Items<'a>> {
        let items = self.sequence(node, scope)?;
        if !unwraps || !self.is_lax() || items.iter().all(Item::is_scalar) {
            return Ok(items);
        }
        let mut unwrapped = Items::new();
        for item in items {
            match item.container(JsonType::Array) {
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
    fn node(
        &self,
        node: &'a PathNode,
        steps: &'a [Accessor],
        scope: Scope<'_, 'a>,
        found: &mut ItemSink<'a>,
    ) -> PathResult {
        base::stack::check()?;
        let item = match node {
            PathNode::Null => Item::Json(Jsonb::NULL),
            PathNode::Boolean(value) => Item::truth(Some(*value)),
            PathNode::Number(number) => Item::Number(number.clone()),
            PathNode::String(text) => Item::String(text),
            PathNode::Variable(name) => self.variable(name)?,
            PathNode::Root => Item::Json(self.root),
            PathNode::Current => scope.current.clone(),
            PathNode::Last => Item::Number(scope.last_index.into()),
            PathNode::Chain(start, steps) => return self.node(start, steps, scope, found),
            PathNode::Sign { negative, operand } => {
                return found.gather(self.operand(operand, true, scope)?, |item, found| match item.number() {
                    Some(n) => self.follow(Item::Number(if *negative { n.negated() } else { n }), steps, scope, found),
                    None if found.wants_one && steps.is_empty() => Ok(()),
                    None => Err(suppressible!(
                        SQL_JSON_NUMBER_NOT_FOUND,
                        "operand of unary jsonpath operator {} is not a numeric value",
                        if *negative { '-' } else { '+' }
                    )),
                });
            }
            PathNode::Binary(operator, sides) if !node.is_predicate() => self.arithmetic(*operator, sides, scope)?,
            _ => Item::truth(self.predicate(node, scope)?),
        };
        self.follow(item, steps, scope, found)
    }

    fn variable(&self, name: &str) -> PathResult<Item<'a>> {
        let item = match self.variables {
            Variables::Object(object) => object.member(name).map(Item::Json),
            Variables::Passed(passed) => passed.iter().find(|each| each.0 == name).map(|each| each.1.clone()),
        };
        Ok(item.ok_or_else(|| error!(UNDEFINED_OBJECT, "could not find jsonpath variable \"{name}\""))?)
    }

    fn arithmetic(
        &self,
        operator: Operator,
        [left, right]: &'a [PathNode; 2],
        scope: Scope<'_, 'a>,
    ) -> PathResult<Item<'a>> {
        let (left, right) = (self.operand(left, true, scope)?, self.operand(right, true, scope)?);
        let number = |items: &[Item], side| {
            let name = operator.name();
            only_number(items).ok_or_else(|| {
                suppressible!(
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
        result.map(Item::Number).map_err(PathError::of)
    }

    fn follow(
        &self,
        item: Item<'a>,
        steps: &'a [Accessor],
        scope: Scope<'_, 'a>,
        found: &mut ItemSink<'a>,
    ) -> PathResult {
        base::stack::check()?;
        self.env.yield_point()?;
        let Some((step, rest)) = steps.split_first() else {
            found.items.push(item);
            return Ok(types::check_size(size_of_val(&found.items[..]) + self.arena.allocated_bytes())?);
        };
        let sees_arrays = matches!(
            step,
            Accessor::AnyElement
                | Accessor::Elements(_)
                | Accessor::Descendants(..)
                | Accessor::Method(Method::Type | Method::Size, _)
        );
        match item.container(JsonType::Array) {
            Some(array) if self.is_lax() && !sees_arrays => {
                found.gather(array.elements(), |each, found| self.step(Item::Json(each), step, rest, scope, found))
            }
            _ => self.step(item, step, rest, scope, found),
        }
    }

    fn step(
        &self,
        item: Item<'a>,
        step: &'a Accessor,
        rest: &'a [Accessor],
        scope: Scope<'_, 'a>,
        found: &mut ItemSink<'a>,
    ) -> PathResult {
        let next = |json, found: &mut ItemSink<'a>| self.follow(Item::Json(json), rest, scope, found);
        let (array, object) = (item.container(JsonType::Array), item.container(JsonType::Object));
        match (step, array, object) {
            (Accessor::Key(key), _, Some(object)) => match object.member(key) {
                Some(value) => next(value, found),
                None if scope.ignores_structural_errors => Ok(()),
                None => Err(suppressible!(SQL_JSON_MEMBER_NOT_FOUND, "JSON object does not contain key \"{key}\"")),
            },
            (Accessor::AnyKey, _, Some(container)) | (Accessor::AnyElement, Some(container), _) => {
                found.gather(children(container), next)
            }
            (Accessor::AnyElement, ..) if self.is_lax() => self.follow(item, rest, scope, found),
            (Accessor::Elements(ranges), ..) if array.is_some() || self.is_lax() => {
                let len = array.map_or(1, |array| array.len() as i64);
                found.gather(ranges, |(from, to), found| {
                    let within = Scope { last_index: len - 1, ..scope };
                    let from = self.index(from, within)?;
                    let to = to.as_ref().map_or(Ok(from), |to| self.index(to, within))?;
                    if !scope.ignores_structural_errors && (from < 0 || from > to || to >= len) {
                        return Err(suppressible!(
                            INVALID_SQL_JSON_SUBSCRIPT,
                            "jsonpath array subscript is out of bounds"
                        ));
                    }
                    found.gather(from.max(0)..=to.min(len - 1), |index, found| {
                        let element = array.and_then(|array| array.element(index));
                        self.follow(element.map_or_else(|| item.clone(), Item::Json), rest, scope, found)
                    })
                })
            }
            (&Accessor::Descendants(first, last), ..) => self.descendants(
                item,
                0,
                [first, last],
                rest,
                Scope { ignores_structural_errors: true, ..scope },
                found,
            ),
            (Accessor::Filter(condition), ..) => match self.predicate(condition, Scope { current: &item, ..scope })? {
                Some(true) => self.follow(item, rest, scope, found),
                _ => Ok(()),
            },
            (Accessor::Method(Method::KeyValue, _), _, Some(object)) => found.gather(self.pairs(object)?, next),
            (Accessor::Method(method, args), ..) if *method != Method::Size || array.is_some() || self.is_lax() => {
                self.follow(self.method(*method, args, item)?, rest, scope, found)
            }
            _ if scope.ignores_structural_errors => Ok(()),
            (Accessor::Key(_), ..) => Err(suppressible!(
                SQL_JSON_MEMBER_NOT_FOUND,
                "jsonpath member accessor can only be applied to an object"
            )),
            (Accessor::AnyKey, ..) => Err(suppressible!(
                SQL_JSON_OBJECT_NOT_FOUND,
                "jsonpath wildcard member accessor can only be applied to an object"
            )),
            _ => {
                Err(suppressible!(SQL_JSON_ARRAY_NOT_FOUND, "jsonpath array accessor can only be applied to an array"))
            }
        }
    }

    fn index(&self, node: &'a PathNode, scope: Scope<'_, 'a>) -> PathResult<i64> {
        let invalid = |problem| suppressible!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is {problem}");
        let number = only_number(&self.sequence(node, scope)?).ok_or_else(|| invalid("not a single numeric value"))?;
        let index = number.truncate(0)?.to_int("integer")?.filter(|&index| i32::try_from(index).is_ok());
        index.ok_or_else(|| invalid("out of integer range"))
    }

    fn descendants(
        &self,
        item: Item<'a>,
        depth: u32,
        [first, last]: [u32; 2],
        rest: &'a [Accessor],
        scope: Scope<'_, 'a>,
        found: &mut ItemSink<'a>,
    ) -> PathResult {
        base::stack::check()?;
        if depth >= first || [first, last] == [DEEPEST; 2] && depth > 0 && item.is_scalar() {
            self.follow(item.clone(), rest, scope, found)?;
        }
        let (Item::Json(json), true) = (item, depth < last) else { return Ok(()) };
        found.gather(children(json), |child, found| {
            self.descendants(Item::Json(child), depth + 1, [first, last], rest, scope, found)
        })
    }
}

fn only_number(items: &[Item]) -> Option<Numeric> {
    if let [only] = items { only.number() } else { None }
}
