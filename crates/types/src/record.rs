//! Rows as values.

use base::{Result, bail};

use crate::def::{Io, is_space, send_counted};
use crate::{TypeDef, Value};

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

fn refuse_input() -> Result<()> {
    bail!(FEATURE_NOT_SUPPORTED, "input of anonymous composite types is not implemented")
}

pub(crate) static IO: Io = Io {
    parse: |_, _, _, _| refuse_input(),
    print: |_, value, env, out| {
        base::stack::check()?;
        out.push(b'(');
        for (i, (def, field)) in value.as_record().fields().enumerate() {
            if i > 0 {
                out.push(b',');
            }
            if field.is_null() {
                continue;
            }
            let text = def.to_text(field, env)?;
            crate::check_size(out.len() + 2 * text.len())?;
            if text.is_empty() || text.contains(|c| is_space(c) || "\"\\(),".contains(c)) {
                out.push(b'"');
                out.extend_from_slice(text.replace('"', "\"\"").replace('\\', "\\\\").as_bytes());
                out.push(b'"');
            } else {
                out.extend_from_slice(text.as_bytes());
            }
        }
        out.push(b')');
        Ok(())
    },
    receive: |_, _, _| refuse_input(),
    send: |_, value, out| {
        let record = value.as_record();
        out.extend((record.values.len() as u32).to_be_bytes());
        for (def, field) in record.fields() {
            out.extend(def.oid.0.to_be_bytes());
            send_counted(def, field, out);
        }
    },
};
