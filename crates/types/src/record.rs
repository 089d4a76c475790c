//! Rows as values.

use base::{Oid, Result, bail, error};

use crate::def::{IoFunctions, invalid_binary, is_space, receive_counted, send_counted, take, trim};
use crate::{Env, Field, TypeDef, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Its fields are known, even where the static type is a plain `record`.
    pub def: &'static TypeDef,
    pub values: Vec<Value>,
}

impl Record {
    pub fn fields(&self) -> impl Iterator<Item = (&'static TypeDef, &Value)> {
        self.def.fields().unwrap_or_default().iter().map(|field| field.ty.def()).zip(&self.values)
    }
}

/// Reads a field, or a range's bound, up to one of `ends`. Nothing at all is NULL. `None` if the text ends first.
pub(crate) fn read_quoted(rest: &mut &str, ends: &str) -> Option<Option<String>> {
    let mut text = None::<String>;
    let mut quoted = false;
    let mut chars = rest.chars();
    loop {
        *rest = chars.as_str();
        let c = chars.next()?;
        if !quoted && ends.contains(c) {
            return Some(text);
        }
        let text = text.get_or_insert_default();
        match c {
            '"' if !(quoted && chars.as_str().starts_with('"')) => quoted = !quoted,
            '"' | '\\' => text.push(chars.next()?),
            _ => text.push(c),
        }
    }
}

/// The reverse of [`read_quoted`].
pub(crate) fn put_quoted(def: &TypeDef, value: &Value, brackets: &str, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    if value.is_null() {
        return Ok(());
    }
    let start = out.len();
    def.print(value, env, out)?;
    let is_special =
        |byte: &u8| is_space(char::from(*byte)) || b"\"\\,".contains(byte) || brackets.as_bytes().contains(byte);
    if out.len() == start || out[start..].iter().any(is_special) {
        let text = out.split_off(start);
        crate::array::put_in_quotes(&text, |byte| byte, out)?;
    }
    crate::check_size(out.len())
}

/// Builds a record from what `read` makes of each field.
fn read_fields(def: &'static TypeDef, mut read: impl FnMut(usize, &Field) -> Result<Value>) -> Result<Value> {
    base::stack::check()?;
    let Some(fields) = def.fields() else {
        bail!(FEATURE_NOT_SUPPORTED, "input of anonymous composite types is not implemented")
    };
    let values = fields.iter().enumerate().map(|(position, field)| {
        let mut value = read(position, field)?;
        field.ty.def().apply_typmod(&mut value, field.ty.typmod, false).map(|()| value)
    });
    Ok(Record { def, values: values.collect::<Result<_>>()? }.into())
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |def, text, env, slot| {
        let malformed =
            |detail| error!(INVALID_TEXT_REPRESENTATION, "malformed record literal: \"{text}\"").detail(detail);
        let mut rest = match text.trim_start_matches(is_space).strip_prefix('(') {
            Some(rest) => rest,
            None if def.fields().is_none() => text,
            None => return Err(malformed("Missing left parenthesis.")),
        };
        *slot = read_fields(def, |position, field| {
            if position > 0 {
                rest = rest.strip_prefix(',').ok_or_else(|| malformed("Too few columns."))?;
            }
            let text = read_quoted(&mut rest, ",)").ok_or_else(|| malformed("Unexpected end of input."))?;
            text.map_or(Ok(Value::Null), |text| field.ty.parse(&text, env))
        })?;
        match rest.strip_prefix(')').map(trim) {
            Some("") => Ok(()),
            Some(_) => Err(malformed("Junk after right parenthesis.")),
            None => Err(malformed("Too many columns.")),
        }
    },
    print: |_, value, env, out| {
        base::stack::check()?;
        out.push(b'(');
        for (i, (def, field)) in value.as_record().fields().enumerate() {
            if i > 0 {
                out.push(b',');
            }
            put_quoted(def, field, "()", env, out)?;
        }
        out.push(b')');
        Ok(())
    },
    receive: |def, mut bytes, slot| {
        let count = u32::from_be_bytes(take(&mut bytes)?) as usize;
        if let Some(expected) = def.fields().map(<[Field]>::len).filter(|&expected| expected != count) {
            bail!(DATATYPE_MISMATCH, "wrong number of columns: {count}, expected {expected}");
        }
        *slot = read_fields(def, |position, Field { ty, .. }| {
            // The OIDs of users' types differ from one server to the next.
            let found = crate::lookup(Oid(u32::from_be_bytes(take(&mut bytes)?)));
            if let Some(found) = found.filter(|found| found.oid != ty.oid && ty.def().is_builtin()) {
                let (found, number) = (found.sql_name, position + 1);
                bail!(DATATYPE_MISMATCH, "binary data has type {found} instead of {ty} in record column {number}");
            }
            receive_counted(ty.def(), &mut bytes)
        })?;
        if bytes.is_empty() { Ok(()) } else { Err(invalid_binary()) }
    },
    send: |_, value, out| {
        let record = value.as_record();
        out.extend((record.values.len() as u32).to_be_bytes());
        for (def, field) in record.fields() {
            out.extend(def.oid.0.to_be_bytes());
            send_counted(def, field, out)?;
        }
        Ok(())
    },
};
