//! Functions, operators and aggregates on ranges and multiranges. Most treat both as a sorted list of spans.

use std::cmp::Ordering;
use std::sync::Arc;

use base::{Result, bail};
use types::{Bound, Range, Type, TypeDef, Value};

use crate::{Accumulator, Body, Call, CastContext, Function, builtins};

macro_rules! relations {
    ($left:ident $right:ident $prefix:literal $suffix:literal) => {
        relations!($left $right $prefix $suffix
            "overlaps" "&&" |a, b| overlaps(a, b);
            "contains" "@>" |a, b| contains(a, b);
            "contained_by" "<@" |a, b| contains(b, a);
            "before" "<<" |a, b| precedes(a, b);
            "after" ">>" |a, b| precedes(b, a);
            "overleft" "&<" |a, b| order(upper(a), upper(b), a).is_some_and(Ordering::is_le);
            "overright" "&>" |a, b| order(lower(a), lower(b), a).is_some_and(Ordering::is_ge);
            "adjacent" "-|-" |a, b| meets(a, b) || meets(b, a);
        )
    };
    ($left:ident $right:ident $prefix:literal $suffix:literal $($name:literal $symbol:literal |$a:ident, $b:ident| $test:expr;)+) => {
        builtins! {$(
            immutable (concat!($prefix, $name, $suffix)) operator $symbol ($a: $left, $b: $right) -> BOOL { $test }
        )+}
    };
}

macro_rules! properties {
    ($type:ident $prefix:literal) => {
        builtins! {
            immutable "isempty" (set: $type) -> BOOL { spans(set).is_empty() }
            immutable "lower" (set: $type) -> ANYELEMENT { lower(set).map(|bound| bound.value.clone()) }
            immutable "upper" (set: $type) -> ANYELEMENT { upper(set).map(|bound| bound.value.clone()) }
            immutable "lower_inc" (set: $type) -> BOOL { lower(set).is_some_and(|bound| bound.inclusive) }
            immutable "upper_inc" (set: $type) -> BOOL { upper(set).is_some_and(|bound| bound.inclusive) }
            immutable "lower_inf" (set: $type) -> BOOL { lower(set).is_some_and(|bound| bound.value.is_null()) }
            immutable "upper_inf" (set: $type) -> BOOL { upper(set).is_some_and(|bound| bound.value.is_null()) }
            immutable (concat!($prefix, "_contains_elem")) operator "@>" (set: $type, point: ANYELEMENT) -> BOOL {
                holds(set, point)
            }
            immutable (concat!("elem_contained_by_", $prefix)) operator "<@" (point: ANYELEMENT, set: $type) -> BOOL {
                holds(set, point)
            }
            immutable (concat!($prefix, "_cmp")) [call] (a: $type, b: $type) -> INT4 {
                call.arg_types[0].def().compare(a, b) as i32
            }
            immutable (concat!($prefix, "_intersect")) operator "*" (a: $type, b: $type) -> $type { intersection(a, b)? }
        }
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    relations!(ANYRANGE ANYRANGE "range_" ""),
    relations!(ANYRANGE ANYMULTIRANGE "range_" "_multirange"),
    relations!(ANYMULTIRANGE ANYRANGE "multirange_" "_range"),
    relations!(ANYMULTIRANGE ANYMULTIRANGE "multirange_" "_multirange"),
    properties!(ANYRANGE "range"),
    properties!(ANYMULTIRANGE "multirange"),
    builtins! {
        immutable "range_union" operator "+" (a: ANYRANGE, b: ANYRANGE) -> ANYRANGE { single(&union(a, b), "union")? }
        immutable "range_minus" operator "-" (a: ANYRANGE, b: ANYRANGE) -> ANYRANGE {
            single(&difference(a, b)?, "difference")?
        }
        immutable "multirange_union" operator "+" (a: ANYMULTIRANGE, b: ANYMULTIRANGE) -> ANYMULTIRANGE { union(a, b) }
        immutable "multirange_minus" operator "-" (a: ANYMULTIRANGE, b: ANYMULTIRANGE) -> ANYMULTIRANGE { difference(a, b)? }
        immutable "range_merge" (a: ANYRANGE, b: ANYRANGE) -> ANYRANGE { hull(&union(a, b)) }
        immutable "range_merge" (set: ANYMULTIRANGE) -> ANYRANGE { hull(set) }
        immutable "multirange" (range: ANYRANGE) -> ANYMULTIRANGE { Range::to_multirange(range_type(range), owned(range)) }
        immutable "unnest" (set: ANYMULTIRANGE) -> ANYRANGE rows { Vec::from(spans(set)).into_iter().map(Ok) }
    },
    &[
        Function::plain("range_agg", &[Type::ANYRANGE], Type::ANYMULTIRANGE, UNION),
        Function::plain("range_agg", &[Type::ANYMULTIRANGE], Type::ANYMULTIRANGE, UNION),
        Function::plain("range_intersect_agg", &[Type::ANYRANGE], Type::ANYRANGE, INTERSECTION),
        Function::plain("range_intersect_agg", &[Type::ANYMULTIRANGE], Type::ANYMULTIRANGE, INTERSECTION),
    ],
];

/// The functions that bear the names of a range type and of its multirange.
pub fn range_constructors(range: Type) -> &'static [Function] {
    let (Some(subtype), Some(multirange)) = (range.subtype(), range.multirange()) else { return &[] };
    let ranges = range.array();
    let make = |arena: &mut types::Arena| {
        let mut function = |result: Type, args: &[Type], body| {
            Function::plain(result.def().name, arena.slice(args.to_vec()), result, Body::Scalar(body))
        };
        let mut all = vec![
            Function { strict: false, ..function(range, &[subtype, subtype], construct_range) },
            Function { strict: false, ..function(range, &[subtype, subtype, Type::TEXT], construct_range) },
            function(multirange, &[], construct_multirange),
            Function { cast: Some(CastContext::Explicit), ..function(multirange, &[range], construct_multirange) },
        ];
        all.extend(
            ranges.map(|ranges| Function { variadic: true, ..function(multirange, &[ranges], construct_multirange) }),
        );
        arena.slice(all)
    };
    let parts = [range, multirange].into_iter().chain(ranges).map(Type::handle);
    types::intern(&format!("range constructors {:?}", range.handle()), parts, make).map_or(&[], |made| *made)
}

fn construct_range(call: &mut Call, args: &[&Value]) -> Result<Value> {
    let marks = match args.get(2) {
        None => "[)",
        Some(Value::Text(marks)) if matches!(&**marks, "[]" | "[)" | "(]" | "()") => marks,
        Some(Value::Null) => bail!(DATA_EXCEPTION, "range constructor flags argument must not be null"),
        Some(_) => bail!(SYNTAX_ERROR, "invalid range bound flags"),
    };
    let lower = Bound::lower(args[0].clone(), marks.starts_with('['));
    let upper = Bound::upper(args[1].clone(), marks.ends_with(']'));
    Range::new(call.result_type.def(), lower, upper).map(Value::from)
}

fn construct_multirange(call: &mut Call, args: &[&Value]) -> Result<Value> {
    if matches!(args, [Value::Array(array)] if array.dims.len() > 1) {
        bail!(CARDINALITY_VIOLATION, "multiranges cannot be constructed from multidimensional arrays");
    } else if args.iter().flat_map(|arg| spans(arg)).any(Value::is_null) {
        bail!(NULL_VALUE_NOT_ALLOWED, "multirange values cannot contain null members");
    }
    let range = call.result_type.range().expect("the result is a multirange");
    Ok(Range::to_multirange(range.def(), args.iter().flat_map(|arg| owned(arg))))
}

/// The ranges, none of them empty, that make up a range or a multirange.
fn spans(set: &Value) -> &[Value] {
    match set {
        Value::Range(range) if range.bounds.is_none() => &[],
        Value::Range(_) => std::slice::from_ref(set),
        _ => &set.as_array().items,
    }
}

fn owned(set: &Value) -> impl Iterator<Item = Range> {
    spans(set).iter().map(|span| span.as_range().clone())
}

fn range_type(set: &Value) -> &'static TypeDef {
    if let Value::Range(range) = set { range.def } else { set.as_array().element }
}

fn bounds(span: &Value) -> &[Bound; 2] {
    span.as_range().bounds.as_ref().expect("a span is not empty")
}

fn lower(set: &Value) -> Option<&Bound> {
    spans(set).first().map(|span| &bounds(span)[0])
}

fn upper(set: &Value) -> Option<&Bound> {
    spans(set).last().map(|span| &bounds(span)[1])
}

fn order(a: Option<&Bound>, b: Option<&Bound>, set: &Value) -> Option<Ordering> {
    Some(Range::empty(range_type(set)).compare_bounds(a?, b?))
}

fn precedes(a: &Value, b: &Value) -> bool {
    order(upper(a), lower(b), a).is_some_and(Ordering::is_lt)
}

fn meets(a: &Value, b: &Value) -> bool {
    upper(a).zip(lower(b)).is_some_and(|(upper, lower)| Range::empty(range_type(a)).are_adjacent(upper, lower))
}

/// The spans of `set` that reach `from` and begin no later than `to`.
fn between<'a>(set: &'a Value, from: &'a Bound, to: &'a Bound) -> impl Iterator<Item = &'a [Bound; 2]> {
    let (comparator, spans) = (Range::empty(range_type(set)), spans(set));
    let first = spans.partition_point(|span| comparator.compare_bounds(&bounds(span)[1], from).is_lt());
    spans[first..].iter().map(bounds).take_while(move |[lower, _]| comparator.compare_bounds(lower, to).is_le())
}

fn holds(set: &Value, point: &Value) -> bool {
    let point = Bound::lower(point.clone(), true);
    between(set, &point, &point).next().is_some()
}

fn overlaps(a: &Value, b: &Value) -> bool {
    spans(b).iter().map(bounds).any(|[lower, upper]| between(a, lower, upper).next().is_some())
}

fn contains(whole: &Value, part: &Value) -> bool {
    spans(part).iter().map(bounds).all(|[lower, upper]| between(whole, upper, lower).next().is_some())
}

fn union(a: &Value, b: &Value) -> Value {
    Range::to_multirange(range_type(a), owned(a).chain(owned(b)))
}

/// The parts of `set` that lie within the windows, as a multirange.
fn clipped<'a>(set: &Value, windows: impl Iterator<Item = &'a [Bound; 2]>) -> Result<Value> {
    let (comparator, mut parts) = (Range::empty(range_type(set)), Vec::new());
    for [from, to] in windows {
        for [lower, upper] in between(set, from, to) {
            let lower = std::cmp::max_by(from, lower, |a, b| comparator.compare_bounds(a, b));
            let upper = std::cmp::min_by(upper, to, |a, b| comparator.compare_bounds(a, b));
            parts.push(Range::new(comparator.def, lower.clone(), upper.clone())?);
        }
    }
    Ok(Range::to_multirange(comparator.def, parts))
}

fn intersection(a: &Value, b: &Value) -> Result<Value> {
    let common = clipped(a, spans(b).iter().map(bounds))?;
    Ok(if matches!(a, Value::Range(_)) { hull(&common).into() } else { common })
}

fn difference(a: &Value, b: &Value) -> Result<Value> {
    let (mut gaps, mut from) = (Vec::new(), Some(Bound::lower(Value::Null, false)));
    let beyond = |bound: &Bound| (!bound.value.is_null()).then(|| bound.opposite());
    for [lower, upper] in spans(b).iter().map(bounds) {
        gaps.extend(std::mem::replace(&mut from, beyond(upper)).zip(beyond(lower)).map(<[Bound; 2]>::from));
    }
    gaps.extend(from.map(|from| [from, Bound::upper(Value::Null, false)]));
    clipped(a, gaps.iter())
}

fn hull(set: &Value) -> Range {
    Range { def: range_type(set), bounds: lower(set).cloned().zip(upper(set).cloned()).map(Into::into) }
}

fn single(set: &Value, operation: &str) -> Result<Range> {
    if spans(set).len() > 1 {
        bail!(DATA_EXCEPTION, "result of range {operation} would not be contiguous");
    }
    Ok(hull(set))
}

const UNION: Body = Body::Aggregate(|| Box::new(Union { def: None, ranges: Vec::new(), bytes: 0 }));
const INTERSECTION: Body = Body::Aggregate(|| Box::new(Intersection(Value::Null)));

struct Union {
    def: Option<&'static TypeDef>,
    ranges: Vec<Arc<Range>>,
    bytes: usize,
}

impl Accumulator for Union {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.def = Some(range_type(args[0]));
        match args[0] {
            Value::Range(range) => self.ranges.push(Arc::clone(range)),
            set => self.ranges.extend(owned(set).map(Arc::new)),
        }
        self.bytes += args[0].memory_bytes();
        types::check_size(self.bytes)
    }

    fn cost(&self) -> usize {
        self.bytes
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.def.map(|def| Range::to_multirange(def, self.ranges.iter().cloned())).into())
    }
}

struct Intersection(Value);

impl Accumulator for Intersection {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.0 = if self.0.is_null() { args[0].clone() } else { intersection(&self.0, args[0])? };
        Ok(())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.0.clone())
    }
}

/// What `pg_range` names. A value of a discrete range is canonical already.
pub(crate) static SUPPORT: &[&[Function]] = &[
    &[
        Function::plain("int4range_canonical", &[Type::INT4RANGE], Type::INT4RANGE, UNCHANGED),
        Function::plain("int8range_canonical", &[Type::INT8RANGE], Type::INT8RANGE, UNCHANGED),
        Function::plain("daterange_canonical", &[Type::DATERANGE], Type::DATERANGE, UNCHANGED),
    ],
    builtins! {
        immutable "int4range_subdiff" (a: INT4, b: INT4) -> FLOAT8 { a as f64 - b as f64 }
        immutable "int8range_subdiff" (a: INT8, b: INT8) -> FLOAT8 { a as f64 - b as f64 }
        immutable "daterange_subdiff" (a: DATE, b: DATE) -> FLOAT8 { a as f64 - b as f64 }
        immutable "tsrange_subdiff" (a: TIMESTAMP, b: TIMESTAMP) -> FLOAT8 { (a as f64 - b as f64) / 1e6 }
        immutable "tstzrange_subdiff" (a: TIMESTAMPTZ, b: TIMESTAMPTZ) -> FLOAT8 { (a as f64 - b as f64) / 1e6 }
        immutable "numrange_subdiff" [call] (a: NUMERIC, b: NUMERIC) -> FLOAT8 {
            Type::FLOAT8.parse(&a.minus(b)?.to_string(), call.env)?
        }
    },
];

const UNCHANGED: crate::Body = crate::Body::Scalar(|_, args| Ok(args[0].clone()));
