//! Writes SQL values as JSON. One walk over a value serves both types, through an [`Output`].

use base::Result;
use types::json::{self, JsonType, Jsonb, JsonbBuilder};
use types::{Array, Dimension, Env, Numeric, Record, Type, TypeDef, Value, datetime, oid};

/// A `json` or a `jsonb` value that is being written.
#[derive(Clone)]
pub(crate) enum Output {
    Text(Vec<u8>),
    Binary(JsonbBuilder),
}

impl Output {
    pub fn new(ty: Type) -> Output {
        const USUAL_BYTES: usize = 128;
        match ty.oid {
            oid::JSONB => Output::Binary(JsonbBuilder::with_capacity(USUAL_BYTES)),
            _ => Output::Text(Vec::with_capacity(USUAL_BYTES)),
        }
    }

    /// Adds what only text has: a comma, a colon or white space.
    #[inline(always)]
    pub fn punctuate(&mut self, marks: &str) {
        match (self, marks.as_bytes()) {
            (Output::Binary(_), _) | (_, []) => {}
            (Output::Text(out), &[mark]) => out.push(mark),
            (Output::Text(out), marks) => out.extend_from_slice(marks),
        }
    }

    pub fn begin(&mut self, shape: JsonType) {
        match self {
            Output::Text(out) => out.push(if shape == JsonType::Array { b'[' } else { b'{' }),
            Output::Binary(out) => out.begin(),
        }
    }

    pub fn end(&mut self, shape: JsonType) -> Result<()> {
        match self {
            Output::Text(out) => out.push(if shape == JsonType::Array { b']' } else { b'}' }),
            Output::Binary(out) => out.end(shape)?,
        }
        Ok(())
    }

    /// A string or a key.
    #[inline]
    pub fn string(&mut self, text: &str) -> Result<()> {
        match self {
            Output::Text(out) => json::put_string(text, out)?,
            Output::Binary(out) => out.string(text),
        }
        Ok(())
    }

    /// A string that needs no escapes, and whose text `print` appends.
    fn plain_string(&mut self, print: impl FnOnce(&mut Vec<u8>)) {
        match self {
            Output::Text(out) => {
                out.push(b'"');
                print(out);
                out.push(b'"');
            }
            Output::Binary(out) => out.printed_string(print),
        }
    }

    fn jsonb(&mut self, value: Jsonb) -> Result<()> {
        match self {
            Output::Text(out) => json::print(value, false, out)?,
            Output::Binary(out) => out.value(value),
        }
        Ok(())
    }

    /// A value whose text form is JSON.
    fn literal(&mut self, value: &Value, def: &TypeDef, env: &dyn Env) -> Result<()> {
        match (self, value) {
            (Output::Text(out), _) => def.print(value, env, out)?,
            (Output::Binary(out), &Value::Int(n)) => out.number(&Numeric::from(n)),
            (Output::Binary(out), Value::Numeric(n)) => out.number(n),
            (Output::Binary(out), Value::Text(text)) => json::parse_into(text, out)?,
            (Output::Binary(out), _) => json::parse_into(&def.to_text(value, env)?, out)?,
        }
        Ok(())
    }

    #[inline]
    pub fn len_bytes(&self) -> usize {
        match self {
            Output::Text(out) => out.len(),
            Output::Binary(out) => out.len_bytes(),
        }
    }

    pub fn finish(self) -> Result<Value> {
        match self {
            Output::Text(out) => types::Text::from_utf8(out).map(Value::Text),
            Output::Binary(out) => {
                let value = out.finish()?;
                Jsonb::of(&value).check_depth()?;
                Ok(value)
            }
        }
    }
}

pub(crate) fn is_structure(value: &Value, ty: Type) -> bool {
    matches!(value, Value::Array(_) | Value::Record(_)) && ty.base().range().is_none()
}

/// Whether a value of the type is held as the very text that its JSON string has.
pub(crate) fn is_plain_text(ty: Type) -> bool {
    matches!(ty.oid, oid::TEXT | oid::VARCHAR | oid::BPCHAR | oid::NAME | oid::UNKNOWN)
}

pub(crate) struct Writer<'a> {
    pub env: &'a mut dyn Env,
    pub out: &'a mut Output,
}

impl Writer<'_> {
    /// `separator` stands between the entries of the outermost container.
    pub fn value(&mut self, value: &Value, ty: Type, separator: &str) -> Result<()> {
        runtime::yield_point()?;
        let base = ty.base();
        let def = base.def();
        match (value, def.oid) {
            (Value::Null, _) => self.out.jsonb(Jsonb::NULL)?,
            (Value::Bool(value), _) => self.out.jsonb(Jsonb::boolean(*value))?,
            (Value::Text(text), _) if is_plain_text(base) => self.out.string(text)?,
            (Value::Record(record), _) => self.record(record, separator)?,
            (Value::Array(array), _) if is_structure(value, ty) => {
                self.slice(array, &array.dims, &array.items, separator)?
            }
            // An `hstore` is held as a `jsonb` object.
            (_, oid::JSONB | oid::HSTORE) => self.out.jsonb(Jsonb::of(value))?,
            (_, oid::JSON | oid::INT2 | oid::INT4 | oid::INT8) => self.out.literal(value, def, self.env)?,
            (Value::Numeric(number), _) if number.is_finite() => self.out.literal(value, def, self.env)?,
            (Value::Float(number), _) if number.is_finite() => self.out.literal(value, def, self.env)?,
            (&Value::Int(moment), oid::DATE | oid::TIMESTAMP | oid::TIMESTAMPTZ) => {
                self.out.plain_string(|out| datetime::print_xsd(def.oid, moment, &self.env.format().zone, out));
            }
            _ => match self.env.apply_user_cast(def.ty(), Type::JSON, value)? {
                Some(json) => self.value(&json, Type::JSON, separator)?,
                None => self.out.string(&def.to_text(value, self.env)?)?,
            },
        }
        types::check_size(self.out.len_bytes())
    }

    fn record(&mut self, record: &Record, separator: &str) -> Result<()> {
        base::stack::check()?;
        self.out.begin(JsonType::Object);
        for (i, (field, value)) in record.def.fields().unwrap_or_default().iter().zip(&record.values).enumerate() {
            self.out.punctuate(if i > 0 { separator } else { "" });
            self.out.string(field.name)?;
            self.out.punctuate(":");
            self.value(value, field.ty, ",")?;
        }
        self.out.end(JsonType::Object)
    }

    fn slice(&mut self, array: &Array, dims: &[Dimension], items: &[Value], separator: &str) -> Result<()> {
        self.out.begin(JsonType::Array);
        if let [outer, inner @ ..] = dims {
            for (i, part) in items.chunks(items.len() / outer.len as usize).enumerate() {
                self.out.punctuate(if i > 0 { separator } else { "" });
                match inner {
                    [] => self.value(&part[0], array.element.ty(), ",")?,
                    _ => self.slice(array, inner, part, ",")?,
                }
            }
        }
        self.out.end(JsonType::Array)
    }
}
