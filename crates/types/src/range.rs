//! Ranges, and multiranges, which are held as arrays of ranges that are sorted, not empty, and do not touch.

use std::cmp::Ordering;
use std::sync::Arc;

use base::{Error, Result, bail, error};

use crate::def::{IoFunctions, invalid_binary, is_space, receive_counted, send_counted, take, trim};
use crate::record::{put_quoted, read_quoted};
use crate::{Array, Env, TypeDef, TypeKind, Value, datetime, oid};

#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub def: &'static TypeDef,
    /// The lower and the upper, unless it is empty.
    pub bounds: Option<[Bound; 2]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    /// NULL where the range has no end.
    pub value: Value,
    pub inclusive: bool,
    pub is_lower: bool,
}

/// The flags of the binary form.
mod flag {
    pub const EMPTY: u8 = 1;
    /// Each shifted left by one for the upper bound.
    pub const INCLUSIVE: u8 = 2;
    pub const INFINITE: u8 = 8;
}

impl Bound {
    pub fn lower(value: Value, inclusive: bool) -> Bound {
        Bound { inclusive: inclusive && !value.is_null(), value, is_lower: true }
    }

    pub fn upper(value: Value, inclusive: bool) -> Bound {
        Bound { is_lower: false, ..Bound::lower(value, inclusive) }
    }

    /// The bound of what lies just outside this one.
    pub fn opposite(&self) -> Bound {
        Bound { value: self.value.clone(), inclusive: !self.inclusive, is_lower: !self.is_lower }
    }

    /// -1 for an unbounded lower end, 1 for an unbounded upper end, and 0 for a finite bound.
    pub(crate) fn infinity(&self) -> i8 {
        if self.value.is_null() { -self.inward() } else { 0 }
    }

    /// Where the bound lies relative to its value: 0 if inclusive, 1 (just above) for `(5,` and -1 (just below) for `,5)`.
    pub(crate) fn offset_from_value(&self) -> i8 {
        if self.inclusive { 0 } else { self.inward() }
    }

    fn inward(&self) -> i8 {
        if self.is_lower { 1 } else { -1 }
    }
}

impl Range {
    pub fn empty(def: &'static TypeDef) -> Range {
        Range { def, bounds: None }
    }

    /// Checks the bounds, and brings those of a discrete type into the canonical form `[)`: `[1,3]` becomes `[1,4)`.
    pub fn new(def: &'static TypeDef, lower: Bound, upper: Bound) -> Result<Range> {
        let (mut range, mut bounds) = (Range::empty(def), [lower, upper]);
        let [lower, upper] = &bounds;
        if !upper.value.is_null()
            && !lower.value.is_null()
            && range.subtype().compare(&lower.value, &upper.value).is_gt()
        {
            bail!(DATA_EXCEPTION, "range lower bound must be less than or equal to range upper bound");
        }
        if range.compare_bounds(lower, upper).is_le() {
            bounds.iter_mut().try_for_each(|bound| canonicalize(def, bound))?;
        }
        range.bounds = range.compare_bounds(&bounds[0], &bounds[1]).is_le().then_some(bounds);
        Ok(range)
    }

    pub fn subtype(&self) -> &'static TypeDef {
        subtype_of(self.def)
    }

    /// Orders any two bounds of this type of range.
    pub fn compare_bounds(&self, a: &Bound, b: &Bound) -> Ordering {
        let by_value = || self.subtype().compare(&a.value, &b.value);
        a.infinity().cmp(&b.infinity()).then_with(by_value).then(a.offset_from_value().cmp(&b.offset_from_value()))
    }

    pub fn compare(&self, other: &Range) -> Ordering {
        match (&self.bounds, &other.bounds) {
            (Some(a), Some(b)) => self.compare_bounds(&a[0], &b[0]).then_with(|| self.compare_bounds(&a[1], &b[1])),
            (a, b) => a.is_some().cmp(&b.is_some()),
        }
    }

    /// Whether two bounds are adjacent: `lower` starts exactly where `upper` ends.
    pub fn are_adjacent(&self, upper: &Bound, lower: &Bound) -> bool {
        upper.inclusive != lower.inclusive && self.subtype().compare(&upper.value, &lower.value).is_eq()
    }

    /// The union of any ranges of the type `def`, as a multirange.
    pub fn to_multirange(def: &'static TypeDef, ranges: impl IntoIterator<Item = impl Into<Arc<Range>>>) -> Value {
        fn bounds(span: &Range) -> &[Bound; 2] {
            span.bounds.as_ref().expect("a span is not empty")
        }
        let mut spans = Vec::from_iter(ranges.into_iter().map(Into::into).filter(|range| range.bounds.is_some()));
        let comparator = Range::empty(def);
        spans.sort_by(|a, b| comparator.compare_bounds(&bounds(a)[0], &bounds(b)[0]));
        spans.dedup_by(|span, previous| {
            let ([lower, upper], [start, reached]) = (bounds(span), bounds(previous));
            let joins = comparator.compare_bounds(lower, reached).is_le() || comparator.are_adjacent(reached, lower);
            if joins && comparator.compare_bounds(upper, reached).is_gt() {
                let joined = Some([start.clone(), upper.clone()]);
                Arc::make_mut(previous).bounds = joined;
            }
            joins
        });
        Array::new(def, spans.into_iter().map(Value::Range).collect()).into()
    }

    /// The first byte of the binary form.
    pub fn flags(&self) -> u8 {
        let of = |b: &Bound| if b.value.is_null() { flag::INFINITE } else { u8::from(b.inclusive) * flag::INCLUSIVE };
        self.bounds.as_ref().map_or(flag::EMPTY, |[lower, upper]| of(lower) | of(upper) << 1)
    }

    /// The values of the finite bounds.
    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        self.bounds.iter().flatten().map(|bound| &bound.value).filter(|value| !value.is_null())
    }

    /// The reverse of [`flags`](Self::flags) and [`values`](Self::values).
    pub(crate) fn read_bounds(flags: u8, mut next: impl FnMut() -> Result<Value>) -> Result<Option<[Bound; 2]>> {
        if flags & flag::EMPTY != 0 {
            return Ok(None);
        }
        let mut bound = |flags: u8, make: fn(Value, bool) -> Bound| -> Result<Bound> {
            Ok(make(if flags & flag::INFINITE == 0 { next()? } else { Value::Null }, flags & flag::INCLUSIVE != 0))
        };
        Ok(Some([bound(flags, Bound::lower)?, bound(flags >> 1, Bound::upper)?]))
    }
}

fn canonicalize(def: &TypeDef, bound: &mut Bound) -> Result<()> {
    let (Value::Int(n), true) = (&mut bound.value, bound.inclusive != bound.is_lower) else { return Ok(()) };
    let out_of_range = || error!(NUMERIC_VALUE_OUT_OF_RANGE, "{} out of range", subtype_of(def).sql_name);
    *n = match def.oid {
        oid::INT4RANGE => (*n as i32).checked_add(1).ok_or_else(out_of_range)?.into(),
        oid::INT8RANGE => n.checked_add(1).ok_or_else(out_of_range)?,
        oid::DATERANGE if !datetime::is_infinite_date(*n) => datetime::check_date(*n + 1)?,
        _ => return Ok(()),
    };
    bound.inclusive = bound.is_lower;
    Ok(())
}

pub(crate) fn subtype_of(range: &TypeDef) -> &'static TypeDef {
    match range.kind {
        TypeKind::Range { subtype, .. } => subtype,
        _ => unreachable!("{range:?} is not a range type"),
    }
}

fn range_of(multirange: &TypeDef) -> &'static TypeDef {
    multirange.item().expect("a multirange type has a range type")
}

/// Takes a range off the front of `rest`.
fn read(def: &'static TypeDef, rest: &mut &str, env: &dyn Env, malformed: &dyn Fn(&str) -> Error) -> Result<Range> {
    base::stack::check()?;
    *rest = rest.trim_start_matches(is_space);
    if rest.get(..5).is_some_and(|word| word.eq_ignore_ascii_case("empty")) {
        *rest = &rest[5..];
        return Ok(Range::empty(def));
    }
    let mark = |rest: &mut &str, marks: &[char], problem| {
        let first = rest.chars().next();
        *rest = rest.strip_prefix(marks).ok_or_else(|| malformed(problem))?;
        Ok::<_, Error>(matches!(first, Some('[' | ']')))
    };
    let bound = |rest: &mut &str| read_quoted(rest, ",)]").ok_or_else(|| malformed("Unexpected end of input."));
    let lower_inclusive = mark(rest, &['[', '('], "Missing left parenthesis or bracket.")?;
    let lower = bound(rest)?;
    mark(rest, &[','], "Missing comma after lower bound.")?;
    let upper = bound(rest)?;
    let upper_inclusive = mark(rest, &[']', ')'], "Too many commas.")?;
    let value = |text: Option<String>| text.map_or(Ok(Value::Null), |text| subtype_of(def).parse(&text, env));
    Range::new(def, Bound::lower(value(lower)?, lower_inclusive), Bound::upper(value(upper)?, upper_inclusive))
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        let malformed =
            |detail: &str| error!(INVALID_TEXT_REPRESENTATION, "malformed range literal: \"{text}\"").detail(detail);
        let mut rest = text;
        *slot = read(def, &mut rest, env, &malformed)?.into();
        if trim(rest).is_empty() { Ok(()) } else { Err(malformed("Junk after right parenthesis or bracket.")) }
    },
    print: |def, value, env, out| {
        base::stack::check()?;
        let Some([lower, upper]) = &value.as_range().bounds else {
            out.extend_from_slice(b"empty");
            return Ok(());
        };
        out.push(if lower.inclusive { b'[' } else { b'(' });
        put_quoted(subtype_of(def), &lower.value, "()[]", env, out)?;
        out.push(b',');
        put_quoted(subtype_of(def), &upper.value, "()[]", env, out)?;
        out.push(if upper.inclusive { b']' } else { b')' });
        Ok(())
    },
    receive: |def, mut bytes, slot| {
        let [flags] = take(&mut bytes)?;
        *slot = match Range::read_bounds(flags, || receive_counted(subtype_of(def), &mut bytes))? {
            Some([lower, upper]) => Range::new(def, lower, upper)?.into(),
            None => Range::empty(def).into(),
        };
        if bytes.is_empty() { Ok(()) } else { Err(invalid_binary()) }
    },
    send: |def, value, out| {
        out.push(value.as_range().flags());
        value.as_range().values().try_for_each(|value| send_counted(subtype_of(def), value, out))?;
        Ok(())
    },
};

pub(crate) static MULTI_IO: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        let malformed = |detail: &str| {
            error!(INVALID_TEXT_REPRESENTATION, "malformed multirange literal: \"{text}\"").detail(detail)
        };
        let mut rest = trim(text).strip_prefix('{').ok_or_else(|| malformed("Missing left brace."))?;
        let mut ranges = Vec::new();
        while trim(rest) != "}" {
            env.yield_point()?;
            crate::check_size(size_of_val(&ranges[..]))?;
            if !ranges.is_empty() {
                let problem = if trim(rest).is_empty() {
                    "Unexpected end of input."
                } else {
                    "Expected comma or end of multirange."
                };
                rest = trim(rest).strip_prefix(',').ok_or_else(|| malformed(problem))?;
            }
            ranges.push(read(range_of(def), &mut rest, env, &malformed)?);
        }
        *slot = Range::to_multirange(range_of(def), ranges);
        Ok(())
    },
    print: |def, value, env, out| {
        out.push(b'{');
        for (i, range) in value.as_array().items.iter().enumerate() {
            if i > 0 {
                out.push(b',');
            }
            range_of(def).print(range, env, out)?;
        }
        out.push(b'}');
        Ok(())
    },
    receive: |def, mut bytes, slot| {
        let ranges =
            (0..u32::from_be_bytes(take(&mut bytes)?)).map(|_| match receive_counted(range_of(def), &mut bytes)? {
                Value::Range(range) => Ok(Range::clone(&range)),
                _ => Err(invalid_binary()),
            });
        *slot = Range::to_multirange(range_of(def), ranges.collect::<Result<Vec<_>>>()?);
        if bytes.is_empty() { Ok(()) } else { Err(invalid_binary()) }
    },
    send: |def, value, out| {
        let ranges = &value.as_array().items;
        out.extend((ranges.len() as u32).to_be_bytes());
        ranges.iter().try_for_each(|range| send_counted(range_of(def), range, out))?;
        Ok(())
    },
};
