//! Storage parameters.

use base::{Result, bail, error};
use syntax::ast::{NamedOption, OptionValue};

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
pub const FOR_INDEXES: &[&str] = &["fillfactor", "deduplicate_items"];

/// Checks parameters, and returns them as the catalog keeps them.
pub fn storage_parameters(options: &[NamedOption], known: &[&str]) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for (position, option) in options.iter().enumerate() {
        let name = option.name.name;
        let bare = name.strip_prefix("toast.").unwrap_or(name);
        if !(known.contains(&bare) || (known == FOR_TABLES && bare.starts_with("autovacuum_"))) {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{bare}\"");
        }
        if options[..position].iter().any(|earlier| earlier.name.name == name) {
            bail!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" specified more than once");
        }
        let value = if option.value == OptionValue::Absent { "true" } else { option.text()? };
        if name == "fillfactor" {
            check_fillfactor(value)?;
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
