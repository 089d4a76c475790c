//! Storage parameters, and the settings that an object carries.

use base::{Result, bail, error};
use syntax::ast::{NamedOption, OptionValue, SettingChange};

use crate::Host;

/// A table's parameters, other than those of autovacuum. None can change a result, and none has an effect.
pub const FOR_TABLES: &[&str] = &[
    "fillfactor",
    "log_autovacuum_min_duration",
    "parallel_workers",
    "toast_tuple_target",
    "user_catalog_table",
    "vacuum_index_cleanup",
    "vacuum_max_eager_freeze_failure_rate",
    "vacuum_truncate",
];
pub const FOR_INDEXES: &[&str] = &[
    "fillfactor",
    "deduplicate_items",
    "autosummarize",
    "buffering",
    "fastupdate",
    "gin_pending_list_limit",
    "pages_per_range",
];
pub const FOR_COLUMNS: &[&str] = &["n_distinct", "n_distinct_inherited"];
pub const FOR_VIEWS: &[&str] = &["check_option", "security_barrier", "security_invoker"];

/// The parameters whose change takes an ACCESS EXCLUSIVE lock, as in PostgreSQL.
pub const EXCLUSIVE: &[&str] = &[
    "user_catalog_table",
    "autosummarize",
    "buffering",
    "fastupdate",
    "gin_pending_list_limit",
    "pages_per_range",
    "check_option",
    "security_barrier",
    "security_invoker",
];

/// Checks parameters, and returns them as the catalog keeps them.
pub fn storage_parameters(options: &[NamedOption], known: &[&str]) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for (position, option) in options.iter().enumerate() {
        let name = option.name.name;
        if name == "oids" && known == FOR_TABLES {
            if option.boolean()? {
                bail!(FEATURE_NOT_SUPPORTED, "tables declared WITH OIDS are not supported");
            }
            continue;
        }
        let bare = name.strip_prefix("toast.").unwrap_or(name);
        if !(known.contains(&bare) || (known == FOR_TABLES && bare.starts_with("autovacuum_"))) {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{bare}\"");
        }
        if options[..position].iter().any(|earlier| earlier.name.name == name) {
            bail!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" specified more than once");
        }
        let value = if option.value == OptionValue::Absent { "true" } else { option.text()? };
        match name {
            "fillfactor" => check_fillfactor(value)?,
            "check_option" if matches!(value, "local" | "cascaded") => {}
            "security_barrier" | "security_invoker" if types::scalar::parse_bool(value).is_some() => {}
            _ if known == FOR_VIEWS => bail!(INVALID_PARAMETER_VALUE, "invalid value for option \"{name}\": {value}"),
            _ => {}
        }
        if name == bare {
            kept.push(format!("{name}={value}"));
        }
    }
    Ok(kept)
}

fn check_fillfactor(value: &str) -> Result<()> {
    match value.trim().parse::<f64>() {
        Ok(percent) if (10.0..=100.0).contains(&percent.round()) => Ok(()),
        Ok(_) => Err(error!(INVALID_PARAMETER_VALUE, "value {value} out of bounds for option \"fillfactor\"")
            .detail("Valid values are between \"10\" and \"100\".")),
        Err(_) => bail!(INVALID_PARAMETER_VALUE, "invalid value for integer option \"fillfactor\": {value}"),
    }
}

fn forget(kept: &mut Vec<String>, given: &[NamedOption]) {
    kept.retain(|old| given.iter().all(|new| old.split('=').next() != Some(new.name.name)));
}

pub fn set(kept: &mut Vec<String>, given: &[NamedOption], known: &[&str]) -> Result<()> {
    forget(kept, given);
    kept.extend(storage_parameters(given, known)?);
    Ok(())
}

pub fn reset(kept: &mut Vec<String>, given: &[NamedOption]) -> Result<()> {
    if given.iter().any(|option| option.value != OptionValue::Absent) {
        bail!(SYNTAX_ERROR, "RESET must not include values for parameters");
    }
    forget(kept, given);
    Ok(())
}

pub fn change_setting(host: &mut dyn Host, settings: &mut Vec<(String, String)>, change: SettingChange) -> Result<()> {
    let (name, value) = match change {
        SettingChange::Set(name, values) => (name, host.settings().check(name, values)?),
        SettingChange::FromCurrent(name) => (name, host.settings().check(name, &[]).map(|_| host.setting(name))?),
        SettingChange::ResetAll => {
            settings.retain(|(name, _)| !host.settings().may_change(name));
            return Ok(());
        }
    };
    settings.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
    settings.extend(value.map(|value| (name.to_owned(), value)));
    Ok(())
}
