//! Arrays of any element type.

use std::num::IntErrorKind;

use base::{Error, Oid, Result, bail, error};

use crate::def::{IoFunctions, invalid_binary, is_space, receive_counted, send_counted, take};
use crate::scalar::print_fmt;
use crate::{Env, TypeCategory, TypeDef, Value};

pub const MAX_DIMENSIONS: usize = 6;
const MAX_ITEMS: usize = (1 << 27) - 1;

/// Invariant: the dimensions' lengths multiply to the number of items, and an empty array has no dimensions.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub element: &'static TypeDef,
    pub dims: Vec<Dimension>,
    /// The last subscript varies fastest.
    pub items: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub len: i32,
    pub lower: i32,
}

impl Dimension {
    pub fn new(lower: i64, len: i64) -> Result<Dimension> {
        let fit = |n: i64| i32::try_from(n).map_err(|_| out_of_bounds());
        fit(lower + len)?;
        if len < 0 {
            return Err(out_of_bounds());
        }
        Ok(Dimension { len: fit(len)?, lower: fit(lower)? })
    }

    pub fn spanning(lower: i64, upper: i64) -> Result<Dimension> {
        if upper < lower {
            bail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
        }
        Dimension::new(lower, upper - lower + 1)
    }

    pub fn upper(self) -> i32 {
        self.lower + (self.len - 1)
    }
}

impl Array {
    /// One dimension, counted from 1.
    pub fn new(element: &'static TypeDef, items: Vec<Value>) -> Array {
        let dims = if items.is_empty() { Vec::new() } else { vec![Dimension { len: items.len() as i32, lower: 1 }] };
        Array { element, dims, items }
    }

    /// An array of this shape, with the same value throughout.
    pub fn filled(element: &'static TypeDef, mut dims: Vec<Dimension>, value: &Value) -> Result<Array> {
        check_dimensions(dims.len())?;
        let count = dims.iter().fold(usize::from(!dims.is_empty()), |n, dim| n.saturating_mul(dim.len as usize));
        if count > MAX_ITEMS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array size exceeds the maximum allowed ({MAX_ITEMS})");
        }
        crate::check_size(count.saturating_mul(value.memory_bytes()))?;
        if count == 0 {
            dims.clear();
        }
        let items = crate::cost::offload_if_heavy(count * size_of::<Value>(), || vec![value.clone(); count]);
        Ok(Array { element, dims, items })
    }

    /// Stacks arrays of one shape along a new first dimension, as `ARRAY[a, b]` does.
    pub fn stack(element: &'static TypeDef, parts: &[Value]) -> Result<Array> {
        let dims_of = |part: &Value| if part.is_null() { Vec::new() } else { part.as_array().dims.clone() };
        let mut dims = parts.first().map(dims_of).unwrap_or_default();
        if parts.iter().any(|part| dims_of(part) != dims) {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "multidimensional arrays must have array expressions with matching dimensions"
            );
        } else if dims.is_empty() {
            return Ok(Array::new(element, Vec::new()));
        }
        dims.insert(0, Dimension { len: parts.len() as i32, lower: 1 });
        check_dimensions(dims.len())?;
        crate::check_size(parts.len().saturating_mul(size_of_val(&parts[0].as_array().items[..])))?;
        Ok(Array { element, dims, items: parts.iter().flat_map(|part| part.as_array().items.clone()).collect() })
    }

    /// The item at these subscripts, if there is one.
    #[inline]
    pub fn get(&self, subscripts: &[i64]) -> Option<&Value> {
        self.items.get(self.position(subscripts)?)
    }

    /// The position in `items` of the item at these subscripts, if there is one.
    #[inline]
    pub fn position(&self, subscripts: &[i64]) -> Option<usize> {
        if subscripts.len() != self.dims.len() {
            return None;
        }
        let mut offset = 0;
        for (dim, subscript) in self.dims.iter().zip(subscripts) {
            let index = subscript.checked_sub(dim.lower.into()).filter(|i| (0..dim.len.into()).contains(i))?;
            offset = offset * dim.len as usize + index as usize;
        }
        Some(offset)
    }

    /// The positions in `items` of a slice. `window` has the slice's range in each dimension.
    pub fn positions(&self, window: &[Dimension]) -> Vec<usize> {
        self.dims.iter().zip(window).fold(vec![0], |outer, (dim, part)| {
            let first = |outer: usize| outer * dim.len as usize + (part.lower - dim.lower) as usize;
            outer.into_iter().flat_map(|outer| first(outer)..first(outer) + part.len as usize).collect()
        })
    }

    /// The number of dimensions, their lengths and their lower bounds: the tie-break between arrays whose items are equal.
    pub(crate) fn shape(&self) -> impl Iterator<Item = i32> {
        let (lengths, lowers) = (self.dims.iter().map(|dim| dim.len), self.dims.iter().map(|dim| dim.lower));
        [self.dims.len() as i32].into_iter().chain(lengths).chain(lowers)
    }
}

fn out_of_bounds() -> Error {
    error!(PROGRAM_LIMIT_EXCEEDED, "array bounds are out of range")
}

fn check_dimensions(count: usize) -> Result<()> {
    if count > MAX_DIMENSIONS {
        bail!(PROGRAM_LIMIT_EXCEEDED, "number of array dimensions exceeds the maximum allowed ({MAX_DIMENSIONS})");
    }
    Ok(())
}

fn element_of(def: &TypeDef) -> &'static TypeDef {
    def.element.expect("an array type has an element type")
}

/// The I/O functions of `anyarray`, for a catalog column whose arrays differ in type.
pub(crate) static OF_ANY: IoFunctions = IoFunctions { print: IO.print, send: IO.send, ..crate::scalar::PSEUDO };

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        let parser =
            Parser { whole: text, rest: text, env, array: Array::new(element_of(def), Vec::new()), depth: None };
        *slot = parser.parse()?.into();
        Ok(())
    },
    print: |def, value, env, out| {
        let array = value.as_array();
        if array.dims.iter().any(|dim| dim.lower != 1) {
            for dim in &array.dims {
                print_fmt(format_args!("[{}:{}]", dim.lower, dim.upper()), out);
            }
            out.push(b'=');
        }
        print_slice(
            def.element.filter(|def| def.category != TypeCategory::Pseudo).unwrap_or(array.element),
            &array.dims,
            &array.items,
            env,
            out,
        )
    },
    receive: |def, bytes, slot| receive(element_of(def), bytes).map(|array| *slot = array.into()),
    send: |_, value, out| {
        let Array { element, dims, items } = value.as_array();
        let header = [dims.len() as i32, items.iter().any(Value::is_null).into(), element.oid.0 as i32];
        let bounds = dims.iter().flat_map(|dim| [dim.len, dim.lower]);
        out.extend(header.into_iter().chain(bounds).flat_map(i32::to_be_bytes));
        items.iter().try_for_each(|item| send_counted(element, item, out))?;
        Ok(())
    },
};

/// `int2vector` and `oidvector`: one dimension that counts from 0, written with spaces between its items.
pub(crate) static VECTOR: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        let items = text.split_ascii_whitespace().map(|item| element_of(def).parse(item, env));
        let mut array = Array::new(element_of(def), crate::cost::collect_values(items)?);
        for dim in &mut array.dims {
            dim.lower = 0;
        }
        *slot = array.into();
        Ok(())
    },
    print: |_, value, env, out| {
        let Array { element, items, .. } = value.as_array();
        for (i, item) in items.iter().enumerate() {
            if i > 0 {
                out.push(b' ');
            }
            print_item(element, item, env, out)?;
        }
        Ok(())
    },
    ..IO
};

fn print_slice(def: &TypeDef, dims: &[Dimension], items: &[Value], env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'{');
    if let [outer, inner @ ..] = dims {
        for (i, part) in items.chunks(items.len() / outer.len as usize).enumerate() {
            if i > 0 {
                out.push(b',');
            }
            match inner {
                [] => print_item(def, &part[0], env, out)?,
                _ => print_slice(def, inner, part, env, out)?,
            }
        }
    }
    out.push(b'}');
    Ok(())
}

fn print_item(def: &TypeDef, item: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    env.yield_point()?;
    if item.is_null() {
        out.extend_from_slice(b"NULL");
        return Ok(());
    }
    let start = out.len();
    def.print(item, env, out)?;
    let text = &out[start..];
    let is_special = |byte: &u8| is_space(char::from(*byte)) || b"{},\"\\".contains(byte);
    if text.is_empty() || text.eq_ignore_ascii_case(b"null") || text.iter().any(is_special) {
        let text = out.split_off(start);
        put_escaped(&text, out)?;
    }
    crate::check_size(out.len())
}

/// Appends a text in double quotes, with a backslash before each quote and backslash.
pub(crate) fn put_escaped(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    put_in_quotes(text, |_| b'\\', out)
}

/// Appends a text in double quotes. `escape` gives the byte that goes before a quote or a backslash.
pub(crate) fn put_in_quotes(text: &[u8], escape: fn(u8) -> u8, out: &mut Vec<u8>) -> Result<()> {
    crate::check_size(out.len() + text.len())?;
    out.push(b'"');
    let mut copied = 0;
    for at in memchr::memchr2_iter(b'"', b'\\', text) {
        runtime::yield_point()?;
        crate::check_size(out.len() + text.len() - copied)?;
        out.extend_from_slice(&text[copied..at]);
        out.push(escape(text[at]));
        copied = at;
    }
    out.extend_from_slice(&text[copied..]);
    out.push(b'"');
    Ok(())
}

fn receive(element: &'static TypeDef, mut bytes: &[u8]) -> Result<Array> {
    let int = |bytes: &mut &[u8]| take(bytes).map(i32::from_be_bytes);
    let dimensions = int(&mut bytes)?;
    let flags = int(&mut bytes)?;
    let oid = Oid(int(&mut bytes)? as u32);
    if dimensions < 0 || flags & !1 != 0 {
        return Err(invalid_binary());
    } else if oid != element.oid {
        let found = crate::lookup(oid).map_or("-", |def| def.sql_name);
        let wanted = element.sql_name;
        let expected = element.oid;
        bail!(
            DATATYPE_MISMATCH,
            "binary data has array element type {oid} ({found}) instead of expected {expected} ({wanted})"
        );
    }
    check_dimensions(dimensions as usize)?;
    let mut array = Array::new(element, Vec::new());
    let mut count = u64::from(dimensions > 0);
    for _ in 0..dimensions {
        let dim = Dimension { len: int(&mut bytes)?, lower: int(&mut bytes)? };
        if dim.len < 0 || dim.lower.checked_add(dim.len).is_none() {
            return Err(out_of_bounds());
        }
        count = count.saturating_mul(dim.len as u64);
        array.dims.push(dim);
    }
    for _ in 0..count {
        crate::check_size(size_of_val(&array.items[..]))?;
        array.items.push(receive_counted(element, &mut bytes)?);
    }
    if count == 0 {
        array.dims.clear();
    }
    if bytes.is_empty() { Ok(array) } else { Err(invalid_binary()) }
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    env: &'a dyn Env,
    array: Array,
    /// How deep the items lie, once one has been seen.
    depth: Option<usize>,
}

impl Parser<'_> {
    fn parse(mut self) -> Result<Array> {
        let mut declared = Vec::new();
        while self.eat('[') {
            check_dimensions(declared.len() + 1)?;
            declared.push(self.bounds()?);
        }
        if !declared.is_empty() && !self.eat('=') || !self.eat('{') {
            return Err(self.malformed("Array value must start with \"{\" or dimension information."));
        }
        self.list(0)?;
        if !self.rest.chars().all(is_space) {
            return Err(self.malformed("Junk after closing right brace."));
        } else if self.array.items.is_empty() {
            self.array.dims.clear();
        }
        if !declared.is_empty() {
            if !declared.iter().map(|dim| dim.len).eq(self.array.dims.iter().map(|dim| dim.len)) {
                return Err(self.malformed("Specified array dimensions do not match array contents."));
            }
            self.array.dims = declared;
        }
        Ok(self.array)
    }

    fn bounds(&mut self) -> Result<Dimension> {
        let invalid = || self.malformed("The array's bounds are not valid.");
        let (inside, rest) = self.rest.split_once(']').ok_or_else(invalid)?;
        let (lower, upper) = inside.split_once(':').unwrap_or(("1", inside));
        let number = |text: &str| {
            text.parse::<i32>().map_err(|error| match error.kind() {
                IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => out_of_bounds(),
                _ => invalid(),
            })
        };
        let dim = Dimension::spanning(number(lower)?.into(), number(upper)?.into())?;
        self.rest = rest;
        Ok(dim)
    }

    /// Reads up to and including the closing brace.
    fn list(&mut self, level: usize) -> Result<()> {
        const RAGGED: &str = "Multidimensional arrays must have sub-arrays with matching dimensions.";
        check_dimensions(level + 1)?;
        if self.array.dims.len() == level {
            self.array.dims.push(Dimension { len: -1, lower: 1 });
        }
        let mut len = 0;
        while !self.eat('}') {
            if len > 0 && !self.eat(',') {
                return Err(self.unexpected());
            }
            if self.eat('{') {
                self.list(level + 1)?;
            } else {
                self.depth.get_or_insert(level);
                if self.depth != Some(level) {
                    return Err(self.malformed(RAGGED));
                }
                self.item()?;
            }
            len += 1;
        }
        let known = std::mem::replace(&mut self.array.dims[level].len, len);
        if known >= 0 && known != len || self.depth.is_some_and(|depth| depth + 1 != self.array.dims.len()) {
            return Err(self.malformed(RAGGED));
        }
        Ok(())
    }

    fn item(&mut self) -> Result<()> {
        self.env.yield_point()?;
        crate::check_size(size_of_val(&self.array.items[..]))?;
        let quoted = self.eat('"');
        let mut text = String::new();
        let mut escaped = false;
        // The length of `text` without its unquoted trailing blanks.
        let mut kept = 0;
        loop {
            let mut chars = self.rest.chars();
            let c = match chars.next() {
                Some('"') if quoted => break self.rest = chars.as_str(),
                Some(',' | '}') if !quoted && kept > 0 => break,
                Some(',' | '}' | '{' | '"') if !quoted => None,
                other => other,
            };
            let c = c.ok_or_else(|| self.unexpected())?;
            escaped |= c == '\\';
            text.push(if c == '\\' { chars.next().ok_or_else(|| self.unexpected())? } else { c });
            if quoted || !is_space(c) {
                kept = text.len();
            }
            self.rest = chars.as_str();
        }
        let is_null = !quoted && !escaped && text[..kept].eq_ignore_ascii_case("null");
        self.array.items.push(if is_null { Value::Null } else { self.array.element.parse(&text[..kept], self.env)? });
        Ok(())
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.rest = self.rest.trim_start_matches(is_space);
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self) -> Error {
        match self.rest.chars().next() {
            Some(c) => self.malformed(&format!("Unexpected \"{c}\" character.")),
            None => self.malformed("Unexpected end of input."),
        }
    }

    fn malformed(&self, detail: &str) -> Error {
        error!(INVALID_TEXT_REPRESENTATION, "malformed array literal: \"{}\"", self.whole).detail(detail)
    }
}
