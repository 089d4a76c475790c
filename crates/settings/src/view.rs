//! The settings as `pg_settings`, SHOW ALL and the manual list them.

use types::{Array, Type, Value};

use super::SessionSettings;
use super::declare::{AUTOMATIC, Setting, SettingContext, by_name, default_of, find};
use super::kind::{SettingType, Unit, six_digits};
use super::table::TABLE;

fn listed(with_confidential: bool) -> impl Iterator<Item = (usize, &'static Setting)> {
    by_name().iter().copied().filter(move |(_, it)| it.is_listed() && (with_confidential || !it.is_confidential()))
}

/// `None` if there is no such setting.
pub fn flags_of(name: &str) -> Option<Array> {
    Some(Array::new(Type::TEXT.def(), find(name)?.1.flags().map(Value::from).collect()))
}

impl SessionSettings {
    /// The name, value and description of each.
    pub fn all(&self, with_confidential: bool) -> impl Iterator<Item = [Value; 3]> {
        listed(with_confidential)
            .map(|(index, it)| [it.name.into(), it.kind.show(self.current.at(index)).into(), it.description.into()])
    }

    /// Appends the rows of `pg_settings`.
    pub fn describe(&self, with_confidential: bool, values: &mut Vec<Value>) {
        for (index, setting) in listed(with_confidential) {
            let (current, initial) = (self.current.at(index), self.initial.at(index));
            // A number is given in the setting's own unit.
            let plain = |value: &Value| match setting.kind {
                SettingType::Int { .. } => value.as_int().to_string(),
                SettingType::Real { .. } => six_digits(value.as_float()),
                kind => kind.show(value),
            };
            let shown = match setting.kind {
                SettingType::Int { unit, .. } if unit.is_octal => setting.kind.show(current),
                _ => plain(current),
            };
            let label = |unit: Unit| Some(unit.label.trim()).filter(|it| !it.is_empty());
            let (kind, unit, range, choices) = match setting.kind {
                SettingType::Bool => ("bool", None, None, None),
                SettingType::Int { min, max, unit } => {
                    ("integer", label(unit), Some((min.to_string(), max.to_string())), None)
                }
                SettingType::Real { min, max, unit } => {
                    ("real", label(unit), Some((six_digits(min), six_digits(max))), None)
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
                SettingContext::PrivilegedLogin => "superuser-backend",
                SettingContext::Login => "backend",
                SettingContext::Privileged => "superuser",
                SettingContext::Session | SettingContext::Identity | SettingContext::Transaction => "user",
            };
            let (default, (min, max)) = (default_of(index), range.unzip());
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
                shown.into(),
                unit.into(),
                setting.category.into(),
                setting.description.into(),
                Value::Null,
            ]);
            values.extend([context.into(), kind.into(), source.into(), min.into(), max.into(), choices.into()]);
            values.extend([
                plain(default).into(),
                plain(initial).into(),
                file.into(),
                line.into(),
                self.server.pending.contains(&index).into(),
            ]);
        }
    }
}

/// The table of the manual's page on settings, in Markdown.
pub fn manual_table() -> String {
    let changeable = by_name().iter().filter(|(_, setting)| setting.scope != SettingContext::Fixed);
    let (acting, inert): (Vec<_>, Vec<_>) = changeable.copied().partition(|&(index, _)| index < TABLE.len());
    let mut text = "| Setting | Default | Changed by | Meaning |\n| --- | --- | --- | --- |\n".to_owned();
    for (_, setting) in acting {
        let by = match setting.scope {
            SettingContext::Server => "restart",
            SettingContext::Reload | SettingContext::PrivilegedLogin => "reload",
            SettingContext::Privileged => "superuser",
            _ => "SET",
        };
        let default = if ["", AUTOMATIC].contains(&setting.default) {
            setting.default.to_owned()
        } else {
            format!("`{}`", setting.default)
        };
        text += &format!("| `{}` | {default} | {by} | {} |\n", setting.name, setting.description.replace('*', "`*`"));
    }
    let names = |has_one_value: bool| {
        let chosen = inert.iter().filter(|(_, setting)| setting.has_one_value == has_one_value);
        let names = Vec::from_iter(chosen.map(|(_, setting)| format!("`{}`", setting.name)));
        Vec::from_iter(names.chunks(5).map(|line| line.join(", "))).join(",\n")
    };
    format!(
        "{text}\nThese have one value, and refuse others with 0A000:\n{}.\n\n\
         These are accepted and have no effect, which cannot change a result:\n{}.\n",
        names(true),
        names(false)
    )
}
