//! The methods of items.

use base::Result;
use types::json::{JsonType, Jsonb, JsonbBuilder, JsonbView};
use types::jsonpath::{Method, PathNode};
use types::{Numeric, Type, Value};

use super::{Evaluator, Item, PathError, PathResult, suppressible};

impl<'a> Evaluator<'a> {
    pub(super) fn method(&self, method: Method, args: &[PathNode], item: Item<'a>) -> PathResult<Item<'a>> {
        use Method::*;
        let only_for = |what| {
            suppressible!(
                NON_NUMERIC_SQL_JSON_ITEM,
                "jsonpath item method .{}() can only be applied to {what}",
                method.name()
            )
        };
        Ok(match (method, item.view()) {
            (Type, _) => Item::String(item.type_name()),
            (Size, _) => Item::Number((item.container(JsonType::Array).map_or(1, Jsonb::len) as i64).into()),
            (KeyValue, _) => {
                let message = "jsonpath item method .keyvalue() can only be applied to an object";
                return Err(suppressible!(SQL_JSON_OBJECT_NOT_FOUND, "{message}"));
            }
            (Datetime | Date | Time | TimeTz | Timestamp | TimestampTz, _) => {
                Item::DateTimeItem(self.moment(method, args.first(), &item)?)
            }
            (Abs, Some(JsonbView::Number(n))) => Item::Number(if n.signum() < 0 { n.negated() } else { n }),
            (Floor, Some(JsonbView::Number(n))) => Item::Number(n.floor()?),
            (Ceiling, Some(JsonbView::Number(n))) => Item::Number(n.negated().floor()?.negated()),
            (Abs | Floor | Ceiling, _) => return Err(only_for("a numeric value")),
            (String, Some(JsonbView::String(_))) | (Boolean, Some(JsonbView::Boolean(_))) => item,
            (String, _) => Item::String(self.arena.alloc_str(&match (&item, item.view()) {
                (Item::DateTimeItem(moment), _) => moment.to_text(),
                (_, Some(JsonbView::Number(n))) => n.to_string(),
                (_, Some(JsonbView::Boolean(value))) => value.to_string(),
                _ => return Err(only_for("a boolean, string, numeric, or datetime value")),
            })),
            (Boolean, Some(JsonbView::Number(n))) => {
                Item::truth(Some(self.read(&n.to_string(), types::Type::INT4, method)?.as_int() != 0))
            }
            (Boolean, Some(JsonbView::String(text))) => Item::truth(Some(
                types::scalar::parse_bool(text).ok_or_else(|| invalid(text, method, types::Type::BOOL))?,
            )),
            (Boolean, _) => return Err(only_for("a boolean, string, or numeric value")),
            (Double, Some(JsonbView::Number(n))) => {
                self.read(&n.to_string(), types::Type::FLOAT8, method).map(|_| item)?
            }
            (Integer | Bigint, Some(JsonbView::Number(n))) => self.number(&n.round(0)?.to_string(), method, args)?,
            (_, Some(JsonbView::Number(n))) => self.number(&n.to_string(), method, args)?,
            (_, Some(JsonbView::String(text))) => self.number(text, method, args)?,
            _ => return Err(only_for("a string or numeric value")),
        })
    }

    fn read(&self, text: &str, ty: Type, method: Method) -> PathResult<Value> {
        ty.def().parse(text, self.env).map_err(|_| invalid(text, method, ty))
    }

    fn number(&self, text: &str, method: Method, args: &[PathNode]) -> PathResult<Item<'a>> {
        let ty = match method {
            Method::Integer => Type::INT4,
            Method::Bigint => Type::INT8,
            Method::Double => Type::FLOAT8,
            _ => Type::NUMERIC,
        };
        let number = match self.read(text, ty, method)? {
            Value::Int(n) => n.into(),
            Value::Float(x) if x.is_finite() => significant_digits(x)?,
            Value::Numeric(n) if n.is_finite() => n,
            _ => {
                let name = method.name();
                return Err(suppressible!(
                    NON_NUMERIC_SQL_JSON_ITEM,
                    "NaN or Infinity is not allowed for jsonpath item method .{name}()"
                ));
            }
        };
        let out_of_range =
            || suppressible!(NON_NUMERIC_SQL_JSON_ITEM, "argument of .decimal() is out of range for type integer");
        let modifiers = args.iter().map(|arg| integer_argument(arg).ok_or_else(out_of_range));
        let typmod = ty.def().typmod(&modifiers.collect::<PathResult<Vec<_>>>()?)?;
        let mut value = number.into();
        ty.def().apply_typmod(&mut value, typmod, false).map_err(|_| invalid(text, method, ty))?;
        Ok(Item::Number(value.as_numeric().clone()))
    }

    /// What `.keyvalue()` yields. Its id tells the object from the others in the document.
    pub(super) fn pairs(&self, object: Jsonb<'a>) -> Result<Vec<Jsonb<'a>>> {
        const FOREIGN_ID_STEP: i64 = 10_000_000_000;
        let (whole, part) = (self.root.bytes().as_ptr_range(), object.bytes().as_ptr_range());
        let id = if whole.contains(&part.start) {
            (whole.end.addr() - part.end.addr()) as i64
        } else {
            self.foreign_objects.update(|count| count + 1);
            self.foreign_objects.get() * FOREIGN_ID_STEP
        };
        let pair = |(key, value)| {
            let fill = |out: &mut JsonbBuilder| {
                out.string("id");
                out.number(&id.into());
                out.string("key");
                out.string(key);
                out.member("value", value);
                Ok(())
            };
            Ok(Jsonb::new(self.arena.alloc_slice_copy(JsonbBuilder::build(|out| out.object(fill))?.as_bytes())))
        };
        object.members().map(pair).collect()
    }
}

pub(super) fn integer_argument(arg: &PathNode) -> Option<i32> {
    if let PathNode::Number(number) = arg { number.to_int("integer").ok()??.try_into().ok() } else { None }
}

/// Rounds a float to the 15 significant digits that `double precision` guarantees.
fn significant_digits(x: f64) -> Result<Numeric> {
    let text = format!("{x:.14e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    Numeric::parse(&format!("{}e{exponent}", digits.trim_end_matches('0').trim_end_matches('.')))
}

fn invalid(text: &str, method: Method, ty: Type) -> PathError {
    let name = method.name();
    suppressible!(
        NON_NUMERIC_SQL_JSON_ITEM,
        "argument \"{text}\" of jsonpath item method .{name}() is invalid for type {ty}"
    )
}
