//! Dates and times as items of a path.

use std::cmp::Ordering;

use base::{Result, bail};
use functions::CastMethod;
use functions::template::{self, ParsedDateTime};
use types::datetime::{self, DAY, TimeTz, Zone};
use types::jsonpath::{Method, PathNode};
use types::{Env, Type, Value, oid};

use super::method::integer_argument;
use super::{Evaluator, Item, PathError, PathResult, suppressible};

/// What a string is tried against when no template is given.
const ISO_TEMPLATES: &[&str] = &[
    "yyyy-mm-dd",
    "HH24:MI:SS.USTZ",
    "HH24:MI:SSTZ",
    "HH24:MI:SS.US",
    "HH24:MI:SS",
    "yyyy-mm-dd HH24:MI:SS.USTZ",
    "yyyy-mm-dd HH24:MI:SSTZ",
    "yyyy-mm-dd\"T\"HH24:MI:SS.USTZ",
    "yyyy-mm-dd\"T\"HH24:MI:SSTZ",
    "yyyy-mm-dd HH24:MI:SS.US",
    "yyyy-mm-dd HH24:MI:SS",
    "yyyy-mm-dd\"T\"HH24:MI:SS.US",
    "yyyy-mm-dd\"T\"HH24:MI:SS",
];

#[derive(Clone, Copy)]
pub(crate) struct DateTimeItem {
    pub ty: Type,
    pub value: i64,
    /// The UTC offset with which a `timestamptz` is shown.
    offset: i64,
}

fn has_date(ty: Type) -> bool {
    !matches!(ty.oid, oid::TIME | oid::TIMETZ)
}

fn has_zone(ty: Type) -> bool {
    matches!(ty.oid, oid::TIMETZ | oid::TIMESTAMPTZ)
}

impl DateTimeItem {
    fn read(text: &str, template: &str, env: &dyn Env) -> Result<DateTimeItem> {
        let ParsedDateTime { date, time, offset, precision, has_date, has_time, has_zone } =
            template::read(text, template, true, env)?;
        let offset = offset.unwrap_or(0);
        let (ty, value) = match (has_date, has_time, has_zone) {
            (true, false, false) => (Type::DATE, datetime::check_date(date)?),
            (true, true, false) => (Type::TIMESTAMP, datetime::combine(date, time)?),
            (true, true, true) => (Type::TIMESTAMPTZ, datetime::combine(date, time - offset)?),
            (false, true, false) => (Type::TIME, time),
            (false, true, true) => (Type::TIMETZ, TimeTz { time, offset }.pack()),
            (true, false, true) => bail!(INVALID_DATETIME_FORMAT, "datetime format is zoned but not timed"),
            (false, false, _) => bail!(INVALID_DATETIME_FORMAT, "datetime format is not dated and not timed"),
        };
        DateTimeItem { ty, value, offset }.rounded(precision)
    }

    fn rounded(self, digits: Option<i32>) -> Result<DateTimeItem> {
        let mut value = Value::Int(self.value);
        self.ty.def().apply_typmod(&mut value, digits.map_or(-1, |digits| digits.min(6)), true)?;
        Ok(DateTimeItem { value: value.as_int(), ..self })
    }

    /// Converts to another type, through the session's time zone where that matters.
    fn cast(self, to: Type, env: &dyn Env) -> Result<DateTimeItem> {
        let Some(CastMethod::Function(function)) = functions::cast(self.ty, to).map(|cast| cast.method) else {
            return Ok(self);
        };
        let value = function.invoke(&mut types::PlainEnv(env.format().clone()), &[&Value::Int(self.value)])?.as_int();
        Ok(DateTimeItem::in_session(to, value, env))
    }

    fn in_session(ty: Type, value: i64, env: &dyn Env) -> DateTimeItem {
        let is_instant = ty.oid == oid::TIMESTAMPTZ && !datetime::is_infinite(value);
        DateTimeItem { ty, value, offset: if is_instant { env.format().zone.offset_at(value) } else { 0 } }
    }

    pub fn to_text(self) -> String {
        let mut text = Vec::new();
        datetime::print_xsd(self.ty.oid, self.value, &Zone::fixed(self.offset), &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }
}

impl Item<'_> {
    pub fn of_moment(value: &Value, ty: Type, env: &dyn Env) -> Option<Self> {
        let is_moment = ty.def().category == types::TypeCategory::DateTime && !value.is_null();
        is_moment.then(|| Item::DateTimeItem(DateTimeItem::in_session(ty.without_typmod(), value.as_int(), env)))
    }
}

impl Evaluator<'_> {
    pub(super) fn moment(&self, method: Method, arg: Option<&PathNode>, item: &Item) -> PathResult<DateTimeItem> {
        let name = method.name();
        let invalid = |problem: String| suppressible!(INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION, "{problem}");
        let not_string = || invalid(format!("jsonpath item method .{name}() can only be applied to a string"));
        let text = item.string().ok_or_else(not_string)?;
        if let Some(PathNode::String(template)) = arg {
            return DateTimeItem::read(text, template, self.env).map_err(PathError::of);
        }
        let too_large =
            || invalid(format!("time precision of jsonpath item method .{name}() is out of range for type integer"));
        let precision = arg.map(|arg| integer_argument(arg).ok_or_else(too_large)).transpose()?;
        let unrecognized = || invalid(format!("{name} format is not recognized: \"{text}\""));
        let mut readings =
            ISO_TEMPLATES.iter().map(|template| DateTimeItem::read(text, template, self.env).map_err(PathError::of));
        let moment =
            readings.find(|reading| !matches!(reading, Err(PathError::Suppressible(_)))).ok_or_else(unrecognized)??;
        let from = moment.ty;
        let to = match method {
            Method::Date => Type::DATE,
            Method::Time => Type::TIME,
            Method::TimeTz => Type::TIMETZ,
            Method::Timestamp => Type::TIMESTAMP,
            Method::TimestampTz => Type::TIMESTAMPTZ,
            _ => from,
        };
        if functions::cast(from, to).is_none() {
            return Err(unrecognized());
        }
        self.allow_conversion(from, to)?;
        Ok(moment.cast(to, self.env)?.rounded(precision)?)
    }

    fn allow_conversion(&self, from: Type, to: Type) -> Result<()> {
        if has_zone(from) == has_zone(to) || self.uses_zone {
            return Ok(());
        }
        let (from, to) = (from.def().name, to.def().name);
        Err(base::error!(FEATURE_NOT_SUPPORTED, "cannot convert value from {from} to {to} without time zone usage")
            .hint("Use *_tz() function for time zone support."))
    }

    /// `None` if only one of them has a date.
    pub(super) fn compare_moments(&self, a: DateTimeItem, b: DateTimeItem) -> Result<Option<Ordering>> {
        if has_date(a.ty) != has_date(b.ty) {
            return Ok(None);
        }
        self.allow_conversion(a.ty, b.ty)?;
        let is_zoned = has_zone(a.ty) || has_zone(b.ty);
        let rank = |moment: DateTimeItem| -> Result<i128> {
            let common = match (has_date(moment.ty), is_zoned) {
                (true, true) => Type::TIMESTAMPTZ,
                (true, false) => Type::TIMESTAMP,
                (false, true) => Type::TIMETZ,
                (false, false) => Type::TIME,
            };
            Ok(match moment.cast(common, self.env) {
                Ok(DateTimeItem { value, .. }) if datetime::is_infinite(value) => i128::from(value) << 32,
                Ok(converted) => converted.value.into(),
                // A date may lie beyond every timestamp.
                Err(_) => i128::from(moment.value) * i128::from(if moment.ty == Type::DATE { DAY } else { 1 }),
            })
        };
        Ok(Some(rank(a)?.cmp(&rank(b)?)))
    }
}
