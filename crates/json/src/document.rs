//! [`Json`]: a value or a part of one, whether `json` or `jsonb`, so that a function can be written once for both types.

use std::borrow::Cow;
use std::fmt::Display;

use base::{Result, bail};
use types::Value;
use types::json::{self, JsonText, JsonType, Jsonb};

#[derive(Clone, Copy)]
pub(crate) enum Json<'a> {
    Text(JsonText<'a>),
    Binary(Jsonb<'a>),
}

impl<'a> Json<'a> {
    #[inline]
    pub fn of(value: &'a Value) -> Self {
        if let Value::Text(text) = value { Json::Text(JsonText::new(text)) } else { Json::Binary(Jsonb::of(value)) }
    }

    /// Like [`Json::of`], for a function that decodes strings. It refuses escapes that no text can hold.
    #[inline]
    pub fn decodable(value: &'a Value) -> Result<Self> {
        if let Value::Text(text) = value {
            json::check_escapes(text)?;
        }
        Ok(Json::of(value))
    }

    #[inline]
    pub fn shape(self) -> JsonType {
        match self {
            Json::Text(json) => json.json_type(),
            Json::Binary(json) => json.json_type(),
        }
    }

    /// Fails unless the value is of this JSON type. `action` completes the message "cannot ...".
    pub fn require(self, shape: JsonType, action: impl Display) -> Result<Self> {
        match self.shape() {
            found if found == shape => Ok(self),
            JsonType::Array => bail!(INVALID_PARAMETER_VALUE, "cannot {action} an array"),
            JsonType::Object => bail!(INVALID_PARAMETER_VALUE, "cannot {action} an object"),
            _ => bail!(INVALID_PARAMETER_VALUE, "cannot {action} a scalar"),
        }
    }

    /// An array's elements. Any other value has none.
    pub fn elements(self) -> Box<dyn Iterator<Item = Json<'a>> + 'a> {
        match self {
            Json::Text(json) => {
                Box::new(json.entries().take_while(move |_| json.json_type() == JsonType::Array).map(Json::Text))
            }
            Json::Binary(json) => Box::new(json.elements().map(Json::Binary)),
        }
    }

    /// An object's members. Any other value has none.
    pub fn members(self) -> Box<dyn Iterator<Item = Result<(Cow<'a, str>, Json<'a>)>> + 'a> {
        match self {
            Json::Text(json) if json.json_type() == JsonType::Object => {
                let mut entries = json.entries();
                let pairs = std::iter::from_fn(move || entries.next().zip(entries.next()));
                Box::new(pairs.map(|(key, value)| Ok((key.unquoted()?, Json::Text(value)))))
            }
            Json::Text(_) => Box::new(std::iter::empty()),
            Json::Binary(json) => Box::new(json.members().map(|(key, value)| Ok((key.into(), Json::Binary(value))))),
        }
    }

    /// The value of an object's member. If `json` repeats the key, the last one counts.
    #[inline]
    pub fn member(self, key: &str) -> Result<Option<Json<'a>>> {
        match self {
            Json::Text(_) => self.last_member(key),
            Json::Binary(json) => Ok(json.member(key).map(Json::Binary)),
        }
    }

    fn last_member(self, key: &str) -> Result<Option<Json<'a>>> {
        let mut found = None;
        for member in self.members() {
            runtime::yield_point()?;
            let (name, value) = member?;
            if name == key {
                found = Some(value);
            }
        }
        Ok(found)
    }

    /// A negative index counts from the end.
    pub fn element(self, index: i64) -> Option<Json<'a>> {
        match self {
            Json::Text(_) => {
                let index = if index < 0 { index + self.elements().count() as i64 } else { index };
                self.elements().nth(index.try_into().ok()?)
            }
            Json::Binary(json) => json.element(index).map(Json::Binary),
        }
    }

    /// As JSON text.
    pub fn source(self) -> Result<Cow<'a, str>> {
        Ok(match self {
            Json::Text(json) => json.source().into(),
            Json::Binary(json) => printed(json, false)?.into(),
        })
    }

    /// What a string stands for, or else the JSON text.
    pub fn unquoted(self) -> Result<Cow<'a, str>> {
        match self {
            Json::Text(json) => json.unquoted(),
            Json::Binary(json) => json.as_str().map_or_else(|| self.source(), |text| Ok(text.into())),
        }
    }

    /// As `->>` gives it.
    pub fn to_text(self) -> Result<Value> {
        if let Json::Binary(json) = self
            && let Some(text) = json.as_str()
        {
            Ok(text.into())
        } else if self.shape() == JsonType::Null {
            Ok(Value::Null)
        } else {
            Ok(match self.unquoted()? {
                Cow::Borrowed(text) => text.into(),
                Cow::Owned(text) => text.into(),
            })
        }
    }
}

impl From<Json<'_>> for Value {
    fn from(json: Json) -> Value {
        match json {
            Json::Text(json) => json.source().into(),
            Json::Binary(json) => json.into(),
        }
    }
}

pub(crate) fn printed(json: Jsonb, pretty: bool) -> Result<String> {
    let mut out = Vec::with_capacity(32);
    json::print(json, pretty, &mut out)?;
    Ok(String::from_utf8(out).expect("JSON is printed from strings"))
}

/// Reads a step of a text path, such as `{a,0}`, as an array index.
pub(crate) fn parse_index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}
