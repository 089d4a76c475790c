//! The rows of `pg_settings`.

use base::Result;
use types::{Array, Type, Value};

use super::SessionSettings;
use super::kind::Kind;
use super::table::{Scope, TABLE};

impl SessionSettings {
    pub fn describe(&self, values: &mut Vec<Value>) -> Result<()> {
        let mut all = Vec::from_iter(TABLE.iter().zip(self.current.0.iter().zip(&self.initial.0)));
        all.sort_by_cached_key(|(setting, _)| setting.name.to_lowercase());
        for (setting, (current, initial)) in all {
            // A number is given in the setting's own unit.
            let plain = |value: &Value| {
                if let Kind::Int { .. } = setting.kind { value.as_int().to_string() } else { setting.kind.show(value) }
            };
            let (kind, unit, range, choices) = match setting.kind {
                Kind::Bool => ("bool", None, None, None),
                Kind::Int { min, max, unit } => (
                    "integer",
                    Some(unit.label.trim()).filter(|it| !it.is_empty()),
                    Some((min.to_string(), max.to_string())),
                    None,
                ),
                Kind::Real { min, max } => {
                    ("real", None, Some((setting.kind.show(&min.into()), setting.kind.show(&max.into()))), None)
                }
                Kind::Choice(choices, _) => (
                    "enum",
                    None,
                    None,
                    Some(Array::new(Type::TEXT.def(), choices.iter().map(|&it| it.into()).collect())),
                ),
                Kind::Text(_) | Kind::List(_) | Kind::Names => ("string", None, None, None),
            };
            let context = match setting.scope {
                Scope::Fixed => "internal",
                Scope::Server => "postmaster",
                Scope::Session | Scope::Identity | Scope::Transaction => "user",
            };
            let (default, (min, max)) = (setting.kind.read(setting.name, setting.default)?, range.unzip());
            let source = if current != initial {
                "session"
            } else if *initial == default {
                "default"
            } else {
                "command line"
            };
            values.extend([
                setting.name.into(),
                plain(current).into(),
                unit.into(),
                Value::Null,
                setting.description.into(),
                Value::Null,
            ]);
            values.extend([context.into(), kind.into(), source.into(), min.into(), max.into(), choices.into()]);
            values.extend([plain(&default).into(), plain(initial).into(), Value::Null, Value::Null, false.into()]);
        }
        Ok(())
    }
}
