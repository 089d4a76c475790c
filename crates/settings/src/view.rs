//! The rows of `pg_settings`.

use base::Result;
use types::{Array, Type, Value};

use super::SessionSettings;
use super::kind::SettingType;
use super::table::{SettingContext, TABLE};

impl SessionSettings {
    pub fn describe(&self, with_confidential: bool, values: &mut Vec<Value>) -> Result<()> {
        let mut all = Vec::from_iter(TABLE.iter().zip(self.current.0.iter().zip(&self.initial.0).enumerate()));
        all.retain(|(setting, _)| with_confidential || !Self::is_confidential(setting.name));
        all.sort_by_cached_key(|(setting, _)| setting.name.to_lowercase());
        for (setting, (index, (current, initial))) in all {
            // A number is given in the setting's own unit.
            let plain = |value: &Value| {
                if let SettingType::Int { .. } = setting.kind {
                    value.as_int().to_string()
                } else {
                    setting.kind.show(value)
                }
            };
            let (kind, unit, range, choices) = match setting.kind {
                SettingType::Bool => ("bool", None, None, None),
                SettingType::Int { min, max, unit } => (
                    "integer",
                    Some(unit.label.trim()).filter(|it| !it.is_empty()),
                    Some((min.to_string(), max.to_string())),
                    None,
                ),
                SettingType::Real { min, max } => {
                    ("real", None, Some((setting.kind.show(&min.into()), setting.kind.show(&max.into()))), None)
                }
                SettingType::Choice(choices, _) => (
                    "enum",
                    None,
                    None,
                    Some(Array::new(Type::TEXT.def(), choices.iter().map(|&it| it.into()).collect())),
                ),
                SettingType::Text(_) | SettingType::List(_) | SettingType::Names => ("string", None, None, None),
            };
            let context = match setting.scope {
                SettingContext::Fixed => "internal",
                SettingContext::Server => "postmaster",
                SettingContext::Reload => "sighup",
                SettingContext::Privileged => "superuser",
                SettingContext::Session | SettingContext::Identity | SettingContext::Transaction => "user",
            };
            let (default, (min, max)) = (setting.default_value(), range.unzip());
            let is_the_servers = current == initial && !self.pinned.contains(&index);
            let origin = if is_the_servers { self.server.origins.get(&index) } else { None };
            let source = match origin {
                _ if current != initial => "session",
                Some(None) => "command line",
                Some(Some(_)) => "configuration file",
                None if self.pinned.contains(&index) => "client",
                None => "default",
            };
            let shown_origin = if with_confidential { origin.cloned().flatten() } else { None };
            let (file, line) = shown_origin.map(|place| (place.file.display().to_string(), place.line as i32)).unzip();
            values.extend([
                setting.name.into(),
                plain(current).into(),
                unit.into(),
                Value::Null,
                setting.description.into(),
                Value::Null,
            ]);
            values.extend([context.into(), kind.into(), source.into(), min.into(), max.into(), choices.into()]);
            values.extend([
                plain(&default).into(),
                plain(initial).into(),
                file.into(),
                line.into(),
                self.server.pending.contains(&index).into(),
            ]);
        }
        Ok(())
    }
}

/// The table of the manual's page on settings, in Markdown.
pub fn manual_table() -> String {
    let mut all = Vec::from_iter(TABLE.iter().filter(|setting| setting.scope != SettingContext::Fixed));
    all.sort_by_key(|setting| setting.name.to_lowercase());
    let mut text = "| Setting | Default | Changed by | Meaning |\n| --- | --- | --- | --- |\n".to_owned();
    for setting in all.iter().filter(|setting| setting.has_effect()) {
        let by = match setting.scope {
            SettingContext::Server => "restart",
            SettingContext::Reload => "reload",
            SettingContext::Privileged => "superuser",
            _ => "SET",
        };
        let default = if ["", super::table::AUTOMATIC].contains(&setting.default) {
            setting.default.to_owned()
        } else {
            format!("`{}`", setting.default)
        };
        text += &format!("| `{}` | {default} | {by} | {} |\n", setting.name, setting.description.replace('*', "`*`"));
    }
    let idle = all.iter().filter(|setting| !setting.has_effect()).map(|setting| format!("`{}`", setting.name));
    let lines = Vec::from_iter(Vec::from_iter(idle).chunks(4).map(|names| names.join(", ")));
    format!("{text}\nThese are accepted and have no effect, which cannot change a result:\n{}.\n", lines.join(",\n"))
}
