//! What a path yields.

use base::Result;
use types::json::{JsonType, Jsonb, JsonbBuilder, JsonbView};
use types::{Numeric, Value};

use super::datetime::DateTimeItem;

#[derive(Clone)]
pub(crate) enum Item<'a> {
    Json(Jsonb<'a>),
    String(&'a str),
    Number(Numeric),
    DateTimeItem(DateTimeItem),
}

impl<'a> Item<'a> {
    /// The item for a truth value. Unknown becomes JSON's null.
    pub fn truth(truth: Option<bool>) -> Self {
        Item::Json(truth.map_or(Jsonb::NULL, Jsonb::boolean))
    }

    /// The item as a JSON value. A date or a time is none.
    pub fn view(&self) -> Option<JsonbView<'a>> {
        match self {
            Item::Json(json) => Some(json.view()),
            Item::String(text) => Some(JsonbView::String(text)),
            Item::Number(number) => Some(JsonbView::Number(number.clone())),
            Item::DateTimeItem(_) => None,
        }
    }

    pub fn container(&self, shape: JsonType) -> Option<Jsonb<'a>> {
        if let Item::Json(json) = *self { (json.json_type() == shape).then_some(json) } else { None }
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Item::Json(json) if !json.json_type().is_scalar())
    }

    pub fn number(&self) -> Option<Numeric> {
        if let JsonbView::Number(number) = self.view()? { Some(number) } else { None }
    }

    pub fn string(&self) -> Option<&'a str> {
        if let JsonbView::String(text) = self.view()? { Some(text) } else { None }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Item::Json(json) => json.json_type().name(),
            Item::String(_) => JsonType::String.name(),
            Item::Number(_) => JsonType::Number.name(),
            Item::DateTimeItem(moment) => moment.ty.def().sql_name,
        }
    }

    pub fn put(&self, out: &mut JsonbBuilder) -> Result<()> {
        match self {
            Item::Json(json) => out.value(*json),
            Item::String(text) => out.string(text),
            Item::Number(number) => out.number(number),
            Item::DateTimeItem(moment) => out.string(&moment.to_text()),
        }
        types::check_size(out.len_bytes())
    }

    /// As `jsonb`.
    pub fn to_value(&self) -> Result<Value> {
        JsonbBuilder::build(|out| self.put(out))
    }
}
