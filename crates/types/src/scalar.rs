//! Text and binary forms of booleans, integers, floats and the types that are numbers underneath.

use std::io::Write;

use base::{Error, Lsn, Oid, Result, bail, error};

use crate::def::{IoFunctions, exact, trim};
use crate::{ObjectKind, TypeDef, Value, oid};

pub(crate) static BOOL: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| {
        *slot = parse_bool(trim(text)).ok_or_else(|| def.invalid_text(text))?.into();
        Ok(())
    },
    print: |_, value, _, out| {
        out.push(if value.as_bool() { b't' } else { b'f' });
        Ok(())
    },
    receive: |_, bytes, slot| exact(bytes).map(|[byte]| *slot = Value::Bool(byte != 0)),
    send: |_, value, out| {
        out.push(value.as_bool().into());
        Ok(())
    },
};

/// Any unambiguous start of true, false, yes, no, on or off, or a digit.
pub fn parse_bool(text: &str) -> Option<bool> {
    let starts = |word: &&str| word.get(..text.len()).is_some_and(|head| head.eq_ignore_ascii_case(text));
    let truth = ["true", "yes", "on", "1"].iter().any(starts);
    let falsity = ["false", "no", "off", "0"].iter().any(starts);
    (truth != falsity).then_some(truth)
}

pub(crate) static INT: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| {
        let n = parse_integer(text).ok_or_else(|| def.invalid_text(text))?;
        let limit = 1i128 << (def.len * 8 - 1);
        if !(-limit..limit).contains(&n) {
            return Err(out_of_range(def, text));
        }
        slot.set_int(n as i64);
        Ok(())
    },
    print: |_, value, _, out| {
        print_int(value.as_int(), out);
        Ok(())
    },
    receive: |def, bytes, slot| {
        slot.set_int(match def.len {
            2 => i16::from_be_bytes(exact(bytes)?).into(),
            4 => i32::from_be_bytes(exact(bytes)?).into(),
            _ => i64::from_be_bytes(exact(bytes)?),
        });
        Ok(())
    },
    send: send_int,
};

#[inline]
pub(crate) fn print_int(n: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes());
}

pub(crate) fn print_fmt(text: std::fmt::Arguments, out: &mut Vec<u8>) {
    out.write_fmt(text).expect("a Vec takes every write");
}

pub(crate) fn send_int(def: &TypeDef, value: &Value, out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(&value.as_int().to_be_bytes()[8 - def.len as usize..]);
    Ok(())
}

fn receive_unsigned(def: &TypeDef, bytes: &[u8], slot: &mut Value) -> Result<()> {
    match def.len {
        4 => exact::<4>(bytes).map(drop),
        6 => exact::<6>(bytes).map(drop),
        _ => exact::<8>(bytes).map(drop),
    }?;
    slot.set_int(bytes.iter().fold(0, |n, &byte| n << 8 | i64::from(byte)));
    Ok(())
}

#[cold]
fn out_of_range(def: &TypeDef, text: &str) -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "value \"{text}\" is out of range for type {}", def.sql_name)
}

/// Splits off a sign, and says whether it was a minus.
pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Splits off `0x`, `0o` or `0b`, and the underscore that may follow it.
pub(crate) fn split_radix(text: &str) -> (u32, &str) {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return (10, text),
    };
    (radix, text[2..].strip_prefix('_').unwrap_or(&text[2..]))
}

/// Digits, with single underscores between them.
pub(crate) fn is_digit_run(text: &str, radix: u32) -> bool {
    text.split('_').all(|group| !group.is_empty() && group.chars().all(|c| c.is_digit(radix)))
}

/// Parses an integer in any radix. One that is too long saturates, which puts it outside every integer type.
#[inline]
fn parse_integer(text: &str) -> Option<i128> {
    if let Ok(n) = text.parse::<i64>() {
        return Some(n.into());
    }
    let (negative, rest) = split_sign(trim(text));
    let (radix, digits) = split_radix(rest);
    if !is_digit_run(digits, radix) {
        return None;
    }
    let values = digits.chars().filter_map(|c| c.to_digit(radix));
    let n = values.fold(0i128, |n, digit| n.saturating_mul(radix.into()).saturating_add(digit.into()));
    Some(if negative { -n } else { n })
}

/// A negative number wraps around, as it does in PostgreSQL.
fn parse_unsigned(def: &TypeDef, text: &str) -> Result<i64> {
    let n = parse_integer(text).ok_or_else(|| def.invalid_text(text))?;
    let modulus = 1i128 << (def.len * 8);
    if !(-modulus / 2..modulus).contains(&n) {
        return Err(out_of_range(def, text));
    }
    Ok(n.rem_euclid(modulus) as i64)
}

pub(crate) static UNSIGNED: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| parse_unsigned(def, text).map(|n| slot.set_int(n)),
    print: |_, value, _, out| {
        print_int(value.as_int() as u64, out);
        Ok(())
    },
    receive: receive_unsigned,
    send: send_int,
};

fn object_kind(def: &TypeDef) -> ObjectKind {
    match def.oid {
        oid::REGPROC => ObjectKind::Function,
        oid::REGTYPE => ObjectKind::Type,
        oid::REGPROCEDURE => ObjectKind::Signature,
        oid::REGOPER => ObjectKind::Operator,
        oid::REGOPERATOR => ObjectKind::OperatorSignature,
        oid::REGNAMESPACE => ObjectKind::Schema,
        oid::REGROLE => ObjectKind::Role,
        oid::REGCONFIG => ObjectKind::SearchConfiguration,
        oid::REGDICTIONARY => ObjectKind::SearchDictionary,
        oid::REGCOLLATION => ObjectKind::Collation,
        _ => ObjectKind::Relation,
    }
}

/// For these, `-` is an operator's name, and does not stand for zero.
fn names_operator(def: &TypeDef) -> bool {
    matches!(def.oid, oid::REGOPER | oid::REGOPERATOR)
}

pub(crate) static OBJECT: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        slot.set_int(match text {
            "-" if !names_operator(def) => 0,
            _ if !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()) => parse_unsigned(def, text)?,
            _ => env.object_oid(object_kind(def), text)?.0.into(),
        });
        Ok(())
    },
    print: |def, value, env, out| {
        let oid = Oid(value.as_int() as u32);
        match env.object_name(object_kind(def), oid) {
            Some(name) => out.extend_from_slice(name.as_bytes()),
            None if oid.0 == 0 && !names_operator(def) => out.push(b'-'),
            None => print_int(oid.0, out),
        }
        Ok(())
    },
    ..UNSIGNED
};

pub(crate) static TID: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| {
        let parts = || {
            let (block, item) = trim(text).strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
            Some(i64::from(trim(block).parse::<u32>().ok()?) << 16 | i64::from(trim(item).parse::<u16>().ok()?))
        };
        parts().map(|n| slot.set_int(n)).ok_or_else(|| def.invalid_text(text))
    },
    print: |_, value, _, out| {
        print_fmt(format_args!("({},{})", value.as_int() >> 16, value.as_int() & 0xFFFF), out);
        Ok(())
    },
    ..UNSIGNED
};

pub(crate) static LSN: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| {
        let half =
            |hex: &str| if hex.len() > 8 || hex.starts_with('+') { None } else { u32::from_str_radix(hex, 16).ok() };
        let halves = text.split_once('/').and_then(|(high, low)| half(high).zip(half(low)));
        let (high, low) = halves.ok_or_else(|| def.invalid_text(text))?;
        slot.set_int(i64::from(high) << 32 | i64::from(low));
        Ok(())
    },
    print: |_, value, _, out| {
        print_fmt(format_args!("{}", Lsn(value.as_int() as u64)), out);
        Ok(())
    },
    ..UNSIGNED
};

pub(crate) static FLOAT: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| {
        let number = trim(text);
        let parsed = if def.len == 4 { number.parse::<f32>().map(f64::from) } else { number.parse() };
        let x = parsed.map_err(|_| def.invalid_text(text))?;
        let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
        if (x == 0.0 || x.is_infinite()) && mantissa.contains(|c| matches!(c, '1'..='9')) {
            bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"{number}\" is out of range for type {}", def.sql_name);
        }
        *slot = x.into();
        Ok(())
    },
    print: |def, value, env, out| {
        print_float(value.as_float(), def.len == 4, env.format().extra_float_digits, out);
        Ok(())
    },
    receive: |def, bytes, slot| {
        *slot = Value::Float(match def.len {
            4 => f32::from_be_bytes(exact(bytes)?).into(),
            _ => f64::from_be_bytes(exact(bytes)?),
        });
        Ok(())
    },
    send: |def, value, out| {
        match def.len {
            4 => out.extend((value.as_float() as f32).to_be_bytes()),
            _ => out.extend(value.as_float().to_be_bytes()),
        }
        Ok(())
    },
};

/// The shortest text that reads back as `x`, and of two that are as near, the even one (Ryū). A large float's shortest digits
/// may lie exactly halfway to its neighbour, which parsers round differently, so such a float gets more digits.
fn shortest<F: ryu::Float + std::fmt::LowerExp + std::str::FromStr + PartialEq>(x: F, is_large: bool) -> String {
    if !is_large {
        return ryu::Buffer::new().format_finite(x).to_owned();
    }
    let text = format!("{x:e}");
    let is_safe = |text: &String| {
        let Some((mantissa, exponent)) = text.split_once('e') else { return false };
        let digits = mantissa.replace('.', "");
        let (Ok(n), Ok(exponent)) = (digits.parse::<u128>(), exponent.parse::<i32>()) else { return false };
        let reads_back = |near: u128| format!("{near}e{}", exponent - digits.len() as i32 - 19).parse().ok() == Some(x);
        reads_back(n * 10u128.pow(20) - 1) && reads_back(n * 10u128.pow(20) + 1)
    };
    if is_safe(&text) {
        return text;
    }
    (0..17).map(|decimals| format!("{x:.decimals$e}")).find(is_safe).unwrap_or(text)
}

/// With extra digits, the shortest text that reads back exactly. Without, C's `%g`.
pub fn print_float(x: f64, single: bool, extra_digits: i32, out: &mut Vec<u8>) {
    if !x.is_finite() {
        let name = if x.is_nan() { "NaN" } else { &"-Infinity"[usize::from(x > 0.0)..] };
        return out.extend_from_slice(name.as_bytes());
    }
    if !single
        && extra_digits >= 0
        && x.abs() >= 1e-4
        && let Some(n) = crate::Decimal::from_float(x)
    {
        return crate::Numeric::from(n).print(out);
    }
    let precision = (if single { 6 } else { 15 } + extra_digits.min(0)).max(1);
    let text = match (extra_digits > 0, single) {
        (true, true) => shortest(x.abs() as f32, x.abs() >= (1u64 << f32::MANTISSA_DIGITS) as f64),
        (true, false) => shortest(x.abs(), x.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64),
        (false, _) => format!("{:.*e}", precision as usize - 1, x.abs()),
    };
    let (digits, exponent) = significant_digits(text);
    if x.is_sign_negative() {
        out.push(b'-');
    }
    let is_scientific = exponent < -4 || exponent >= precision;
    let whole_digits = if is_scientific { 1 } else { exponent + 1 };
    let (whole, fraction) = digits.split_at(digits.len().min(whole_digits.max(0) as usize));
    out.extend_from_slice(whole);
    out.resize(out.len() + whole_digits.max(1) as usize - whole.len(), b'0');
    if !fraction.is_empty() {
        out.push(b'.');
        out.resize(out.len() + (-whole_digits).max(0) as usize, b'0');
        out.extend_from_slice(fraction);
    }
    if is_scientific {
        print_fmt(format_args!("e{exponent:+03}"), out);
    }
}

/// The digits of a positive number's text, less the zeros at both ends, and the power of ten of the first.
fn significant_digits(text: String) -> (Vec<u8>, i32) {
    let end = text.bytes().position(|byte| byte == b'e').unwrap_or(text.len());
    let exponent: i32 = text.get(end + 1..).map_or(0, |exponent| exponent.parse().expect("it is a number"));
    let mut digits = text.into_bytes();
    digits.truncate(end);
    let point = digits.iter().position(|&byte| byte == b'.').inspect(|&point| _ = digits.remove(point)).unwrap_or(end);
    while digits.pop_if(|digit| *digit == b'0').is_some() {}
    let zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
    digits.drain(..zeros);
    let power = if digits.is_empty() { 0 } else { exponent + point as i32 - zeros as i32 - 1 };
    (digits, power)
}

pub(crate) static VOID: IoFunctions = IoFunctions {
    parse: |_, _, _, slot| {
        slot.set_text("");
        Ok(())
    },
    print: |_, _, _, _| Ok(()),
    receive: |_, bytes, slot| exact::<0>(bytes).map(|_| slot.set_text("")),
    send: |_, _, _| Ok(()),
};

pub(crate) static PSEUDO: IoFunctions = IoFunctions {
    parse: |def, _, _, _| bail!(FEATURE_NOT_SUPPORTED, "cannot accept a value of type {}", def.name),
    print: |def, _, _, _| bail!(FEATURE_NOT_SUPPORTED, "cannot display a value of type {}", def.name),
    receive: |def, _, _| bail!(FEATURE_NOT_SUPPORTED, "cannot accept a value of type {}", def.name),
    ..VOID
};

/// Text that only the server writes.
pub(crate) static INTERNAL_TEXT: IoFunctions =
    IoFunctions { parse: PSEUDO.parse, receive: PSEUDO.receive, ..crate::string::TEXT };
