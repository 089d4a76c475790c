//! Puts values into SQL text, and takes names out of it.

use std::borrow::Cow;

use base::{Result, bail, error};
use types::{Array, Type, Value, check_size};

use crate::string::cast_to_text;
use crate::{Call, Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "quote_ident" (name: TEXT) -> TEXT { syntax::quote_identifier(name).into_owned() }
    immutable "quote_literal" (text: TEXT) -> TEXT { literal(Some(text))? }
    stable "quote_literal" [call] (value: ANYELEMENT) -> TEXT {
        cast_to_text(call, 0, value)?.map(|text| literal(Some(&text))).transpose()?
    }
    immutable "quote_nullable" (text: TEXT?) -> TEXT { literal(text)? }
    stable "quote_nullable" [call] (value: ANYELEMENT?) -> TEXT {
        literal(value.map(|value| cast_to_text(call, 0, value)).transpose()?.flatten().as_deref())?
    }
    stable "format" [call, args] (template: TEXT?) -> TEXT {
        template.map(|template| format(call, template, args)).transpose()?
    }
    stable "format" [call, args] (template: TEXT?, _first: ANY?) variadic -> TEXT {
        template.map(|template| format(call, template, args)).transpose()?
    }
    immutable "parse_ident" (str: TEXT, strict: BOOL = "true") -> TEXT_ARRAY {
        let names = split_name(str, strict);
        Array::new(Type::TEXT.def(), names.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "string is not a valid identifier: \"{str}\""))?)
    }
};

fn literal(text: Option<&str>) -> Result<String> {
    let Some(text) = text else { return Ok("NULL".into()) };
    check_size(text.len() + text.matches(['\'', '\\']).count() + "E''".len())?;
    let prefix = if text.contains('\\') { "E" } else { "" };
    let mut quoted = format!("{prefix}'");
    for piece in text.split_inclusive(['\'', '\\']) {
        runtime::yield_point()?;
        quoted.push_str(piece);
        quoted.extend(piece.chars().next_back().filter(|last| matches!(last, '\'' | '\\')));
    }
    quoted.push('\'');
    Ok(quoted)
}

/// Unless `strict`, anything may follow the last part.
fn split_name(text: &str, strict: bool) -> Option<Vec<Value>> {
    let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    let (mut rest, mut names) = (text, Vec::new());
    loop {
        rest = rest.trim_ascii_start();
        let mut name = String::new();
        if rest.starts_with(is_letter) {
            let len = rest.find(|c| !is_letter(c) && !c.is_ascii_digit() && c != '$').unwrap_or(rest.len());
            (name, rest) = (rest[..len].to_ascii_lowercase(), &rest[len..]);
        } else {
            while let Some(quoted) = rest.strip_prefix('"') {
                let part;
                (part, rest) = quoted.split_once('"')?;
                name.extend([part, if rest.starts_with('"') { "\"" } else { "" }]);
            }
        }
        names.push(Some(name).filter(|name| !name.is_empty())?.into());
        match rest.trim_ascii_start().strip_prefix('.') {
            Some(more) => rest = more,
            None => return (!strict || rest.trim_ascii_start().is_empty()).then_some(names),
        }
    }
}

/// SQL's `format`. `args[0]` is the template itself, so `%1$s` is `args[1]`.
fn format(call: &Call, template: &str, args: &[&Value]) -> Result<String> {
    let mut specifiers = SpecifierParser { rest: template, next: 1 };
    let mut out = String::with_capacity(template.len() + 16 * args.len());
    let text_of = |position: usize| match args.get(position) {
        None => bail!(INVALID_PARAMETER_VALUE, "too few arguments for format()"),
        Some(Value::Null) => Ok(None),
        Some(Value::Text(text)) if call.arg_types[position] == Type::TEXT => Ok(Some(Cow::from(&**text))),
        Some(value) => call.arg_types[position].def().to_text(value, call.env).map(|text| Some(text.into())),
    };
    while let Some(plain) = memchr::memchr(b'%', specifiers.rest.as_bytes()) {
        call.env.yield_point()?;
        out.push_str(&specifiers.rest[..plain]);
        specifiers.rest = &specifiers.rest[plain + 1..];
        if specifiers.eat('%') {
            out.push('%');
            continue;
        }
        let Specifier { position, on_left, width, kind } = specifiers.read()?;
        let width = match width {
            Width::Given(width) => width,
            Width::Argument(at) => {
                text_of(at)?.map_or(Ok(0), |text| Type::INT4.parse(&text, call.env).map(|n| n.as_int()))?
            }
        };
        let text = match (kind, text_of(position)?) {
            ('s', text) => text.unwrap_or_default(),
            ('L', text) => literal(text.as_deref())?.into(),
            (_, Some(name)) => syntax::quote_identifier(&name).into_owned().into(),
            (_, None) => bail!(NULL_VALUE_NOT_ALLOWED, "null values cannot be formatted as an SQL identifier"),
        };
        let least = crate::IntWidth::Int4.check(width.abs())? as usize;
        let padding = least - text.chars().take(least).count();
        check_size(out.len() + text.len() + padding)?;
        let (before, after) = if on_left || width < 0 { (0, padding) } else { (padding, 0) };
        types::cost::offload_if_heavy(text.len() + padding, || {
            out.extend(std::iter::repeat_n(' ', before));
            out.push_str(&text);
            out.extend(std::iter::repeat_n(' ', after));
        });
    }
    check_size(out.len() + specifiers.rest.len())?;
    Ok(out + specifiers.rest)
}

/// `%[position$][-][width]kind`
struct Specifier {
    position: usize,
    on_left: bool,
    width: Width,
    kind: char,
}

enum Width {
    Given(i64),
    Argument(usize),
}

struct SpecifierParser<'a> {
    rest: &'a str,
    /// The argument after the last one used.
    next: usize,
}

impl SpecifierParser<'_> {
    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i64>> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        let number = (!digits.is_empty()).then(|| digits.parse::<i32>().map(i64::from)).transpose();
        number.map_err(|_| error!(NUMERIC_VALUE_OUT_OF_RANGE, "number is out of range"))
    }

    fn position(&mut self) -> Result<Option<usize>> {
        let start = self.rest;
        if let Some(position) = self.number()?
            && self.eat('$')
        {
            if position == 0 {
                bail!(INVALID_PARAMETER_VALUE, "format specifies argument 0, but arguments are numbered from 1");
            }
            return Ok(Some(position as usize));
        }
        self.rest = start;
        Ok(None)
    }

    fn take(&mut self, position: Option<usize>) -> usize {
        self.next = position.unwrap_or(self.next) + 1;
        self.next - 1
    }

    fn read(&mut self) -> Result<Specifier> {
        let position = self.position()?;
        let on_left = self.eat('-');
        self.rest = self.rest.trim_start_matches('-');
        let width = match self.eat('*') {
            true => self.position().map(|at| Width::Argument(self.take(at)))?,
            false => Width::Given(self.number()?.unwrap_or(0)),
        };
        match self.rest.chars().next() {
            Some(kind @ ('s' | 'I' | 'L')) if self.eat(kind) => {
                Ok(Specifier { position: self.take(position), on_left, width, kind })
            }
            Some(c) => bail!(INVALID_PARAMETER_VALUE, "unrecognized format() type specifier \"{c}\""),
            None => bail!(INVALID_PARAMETER_VALUE, "unterminated format() type specifier"),
        }
    }
}
