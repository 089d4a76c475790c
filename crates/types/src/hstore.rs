//! `hstore`. It is held as a `jsonb` object of strings and nulls, whose keys come in the same order.

use base::{Result, error};

use crate::Value;
use crate::def::{IoFunctions, invalid_binary, is_space, take, too_short};
use crate::json::{Jsonb, JsonbBuilder};

pub fn pairs(value: &Value) -> impl Iterator<Item = (&str, Option<&str>)> {
    Jsonb::of(value).members().map(|(key, value)| (key, value.as_str()))
}

/// Of equal keys, the first is kept.
pub fn build<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, Option<V>)>) -> Result<Value> {
    JsonbBuilder::build(|builder| {
        builder.object(|object| {
            for (key, value) in Vec::from_iter(pairs).into_iter().rev() {
                runtime::yield_point()?;
                crate::check_size(object.len_bytes())?;
                object.string(key.as_ref());
                match value {
                    Some(text) => object.string(text.as_ref()),
                    None => object.value(Jsonb::NULL),
                }
            }
            Ok(())
        })
    })
}

/// Takes a key or a value off the front of `rest`, and says whether it was quoted.
fn read_word(rest: &mut &str, end: char) -> Option<(String, bool)> {
    let is_quoted = rest.starts_with('"');
    let (mut word, mut chars) = (String::new(), rest[usize::from(is_quoted)..].chars());
    loop {
        *rest = chars.as_str();
        match chars.next() {
            Some('\\') => word.push(chars.next()?),
            Some('"') if is_quoted => break *rest = chars.as_str(),
            Some(c) if is_quoted || !(is_space(c) || c == end) => word.push(c),
            _ if is_quoted || word.is_empty() => return None,
            _ => break,
        }
    }
    *rest = rest.trim_start_matches(is_space);
    Some((word, is_quoted))
}

fn read_pair(rest: &mut &str) -> Option<(String, Option<String>)> {
    let (key, _) = read_word(rest, '=')?;
    *rest = rest.strip_prefix("=>")?.trim_start_matches(is_space);
    let (value, is_quoted) = read_word(rest, ',')?;
    *rest = rest.strip_prefix(',').or(rest.is_empty().then_some(rest))?.trim_start_matches(is_space);
    Some((key, (is_quoted || !value.eq_ignore_ascii_case("null")).then_some(value)))
}

fn parse(text: &str) -> Result<Value> {
    let (mut rest, mut pairs) = (text.trim_start_matches(is_space), Vec::new());
    while !rest.is_empty() {
        runtime::yield_point()?;
        crate::check_size(size_of_val(&pairs[..]))?;
        pairs.push(read_pair(&mut rest).ok_or_else(|| error!(SYNTAX_ERROR, "syntax error in hstore: \"{text}\""))?);
    }
    build(pairs)
}

fn print(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    for (i, (key, value)) in pairs(value).enumerate() {
        runtime::yield_point()?;
        if i > 0 {
            out.extend_from_slice(b", ");
        }
        crate::array::put_escaped(key.as_bytes(), out)?;
        out.extend_from_slice(b"=>");
        match value {
            Some(text) => crate::array::put_escaped(text.as_bytes(), out)?,
            None => out.extend_from_slice(b"NULL"),
        }
    }
    Ok(())
}

fn receive_text<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a str>> {
    let len = usize::try_from(i32::from_be_bytes(take(bytes)?)).ok();
    len.map(|len| crate::string::validate(bytes.split_off(..len).ok_or_else(too_short)?)).transpose()
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| parse(text).map(|value| *slot = value),
    print: |_, value, _, out| print(value, out),
    receive: |_, mut bytes, slot| {
        let count = u32::from_be_bytes(take(&mut bytes)?);
        let mut pair = |_| Ok((receive_text(&mut bytes)?.ok_or_else(invalid_binary)?, receive_text(&mut bytes)?));
        build((0..count).map(&mut pair).collect::<Result<Vec<_>>>()?).map(|value| *slot = value)
    },
    send: |_, value, out| {
        out.extend((Jsonb::of(value).len() as u32).to_be_bytes());
        for text in pairs(value).flat_map(|(key, value)| [Some(key), value]) {
            out.extend(text.map_or(-1, |text| text.len() as i32).to_be_bytes());
            out.extend(text.unwrap_or_default().bytes());
        }
        Ok(())
    },
};
