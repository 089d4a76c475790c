//! What a setting is, and how one is found by its name.
//!
//! A setting's index is its place in [`TABLE`], which its [`Id`] gives too, or else its place in [`INERT`] behind those. The
//! indexes from [`DECLARED`] on are for the settings that applications define.

use std::sync::LazyLock;

use base::{Error, Result, bail};
use types::Value;

use crate::inert::INERT;
use crate::kind::{MILLISECONDS, SettingType, UNITLESS, Unit};
use crate::table::TABLE;

/// Who may change a setting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SettingContext {
    /// Nobody.
    Fixed,
    /// The server's configuration, when it starts.
    Server,
    /// The server's configuration, when it starts and when it is reloaded.
    Reload,
    /// A superuser's client, when it logs in.
    PrivilegedLogin,
    /// Any client, when it logs in.
    Login,
    /// Any session of a superuser.
    Privileged,
    Session,
    /// Any session, but RESET ALL leaves it.
    Identity,
    /// Reset from its default when a transaction starts.
    Transaction,
}

pub(crate) struct Setting {
    pub name: &'static str,
    pub category: &'static str,
    pub scope: SettingContext,
    /// Whether clients are told of every change.
    pub reported: bool,
    /// Whether any value but the default is refused, since it would promise what the server does not do.
    pub has_one_value: bool,
    pub default: &'static str,
    pub kind: SettingType,
    pub description: &'static str,
}

pub(crate) const MAX: i64 = i32::MAX as i64;
pub(crate) const BOOL: SettingType = SettingType::Bool;
pub(crate) const TEXT: SettingType = SettingType::Text(|text| Ok(text.to_owned()));
pub(crate) const LIST: SettingType = SettingType::List(|text| Ok(text.to_owned()));
pub(crate) const SHARE: SettingType = real(0.0, 1.0);
pub(crate) const TIMEOUT: SettingType = int(0, MAX, MILLISECONDS);
/// The default of a setting that depends on the machine, or on other settings.
pub(crate) const AUTOMATIC: &str = "automatic";

pub(crate) const fn int(min: i64, max: i64, unit: Unit) -> SettingType {
    SettingType::Int { min, max, unit }
}

pub(crate) const fn real(min: f64, max: f64) -> SettingType {
    SettingType::Real { min, max, unit: UNITLESS }
}

pub(crate) const fn one_of(choices: &'static [&'static str]) -> SettingType {
    SettingType::Choice(choices, &[])
}

pub(crate) const DECLARED: usize = TABLE.len() + INERT.len();

/// `None` for an application's own.
pub(crate) fn declared(index: usize) -> Option<&'static Setting> {
    TABLE.get(index).or_else(|| INERT.get(index - TABLE.len()))
}

/// Each with its index, in the order of their names.
pub(crate) fn by_name() -> &'static [(usize, &'static Setting)] {
    static SORTED: LazyLock<Vec<(usize, &Setting)>> = LazyLock::new(|| {
        let mut all = Vec::from_iter(TABLE.iter().chain(INERT).enumerate());
        all.sort_by_cached_key(|(_, setting)| setting.name.to_ascii_lowercase());
        all
    });
    &SORTED
}

pub(crate) fn find(name: &str) -> Option<(usize, &'static Setting)> {
    fn folded(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().map(|byte| byte.to_ascii_lowercase())
    }
    let all = by_name();
    all.binary_search_by(|(_, setting)| folded(setting.name).cmp(folded(name))).ok().map(|at| all[at])
}

/// That of an application's own setting is empty.
pub(crate) fn default_of(index: usize) -> &'static Value {
    static DEFAULTS: LazyLock<Vec<Value>> =
        LazyLock::new(|| TABLE.iter().chain(INERT).map(Setting::default_value).chain(["".into()]).collect());
    &DEFAULTS[index.min(DECLARED)]
}

impl Setting {
    fn default_value(&self) -> Value {
        let memory_mb = || base::machine::memory_bytes() >> 20;
        let text = match self.name {
            // With direct I/O it is the only cache. A small machine needs most of its memory for other things.
            "shared_buffers" => &format!("{}MB", (memory_mb().saturating_sub(1024) / 2).max(memory_mb() / 4).max(16)),
            "busy_poll" if runtime::has_processor_quota() => "off",
            "busy_poll" => "on",
            "io_method" if runtime::probe_io_uring().is_ok() => "io_uring",
            "io_method" => "worker",
            "work_mem" => &format!("{}MB", (memory_mb() / 1024).clamp(4, 64)),
            "max_connections" => &((memory_mb() / 4).clamp(100, 10_000) / 100 * 100).to_string(),
            "ssl" => "off",
            _ => self.default,
        };
        self.kind.read(self.name, text).expect("a default is valid")
    }

    pub fn read(&self, text: &str) -> Result<Value> {
        let (name, value) = (self.name, self.kind.read(self.name, text)?);
        if self.has_one_value && value != self.default_value() {
            return Err(Error::unsupported(format_args!("{name} = {text}")));
        } else if name == "vacuum_buffer_usage_limit" && (1..128).contains(&value.as_int()) {
            bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": {}", value.as_int());
        }
        Ok(value)
    }

    /// PostgreSQL lists a few, such as `role`, only when they are asked for by name.
    pub fn is_listed(&self) -> bool {
        self.category != "Ungrouped"
    }

    /// Whether it tells of the server's machine, so that not every role may read it.
    pub fn is_confidential(&self) -> bool {
        CONFIDENTIAL.contains(&self.name)
    }

    /// For `pg_settings_get_flags`.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        let (name, scope) = (self.name, self.scope);
        let shapes_plans = self.category.starts_with("Query Tuning") && name != "default_statistics_target";
        let is_never_in_files = ["Developer Options", "Preset Options", "Ungrouped"].contains(&self.category)
            || ["application_name", "restrict_nonsystem_relation_kind"].contains(&name);
        let flags = [
            ("EXPLAIN", shapes_plans || ALSO_SHAPE_PLANS.contains(&name)),
            ("NO_RESET", scope == SettingContext::Transaction),
            ("NO_RESET_ALL", matches!(scope, SettingContext::Transaction | SettingContext::Identity)),
            ("NO_SHOW_ALL", !self.is_listed()),
            ("NOT_IN_SAMPLE", is_never_in_files || scope == SettingContext::Transaction),
            ("RUNTIME_COMPUTED", KNOWN_ONCE_RUNNING.contains(&name)),
        ];
        flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag))
    }
}

#[rustfmt::skip]
const CONFIDENTIAL: &[&str] = &[
    "archive_to", "config_file", "data_directory", "dynamic_library_path", "extension_control_path",
    "external_pid_file", "hba_file", "ident_file", "jit_provider", "krb_server_keyfile", "log_directory",
    "log_filename", "oauth_validator_libraries", "output_plugin_libraries", "primary_conninfo",
    "session_preload_libraries", "shared_preload_libraries", "ssl_ciphers", "ssl_dh_params_file", "ssl_groups",
    "ssl_max_protocol_version", "ssl_min_protocol_version", "ssl_passphrase_command", "ssl_tls13_ciphers",
    "unix_socket_directories",
];

#[rustfmt::skip]
const ALSO_SHAPE_PLANS: &[&str] = &[
    "debug_parallel_query", "effective_io_concurrency", "hash_mem_multiplier", "maintenance_io_concurrency",
    "max_parallel_workers", "max_parallel_workers_per_gather", "parallel_leader_participation", "search_path",
    "temp_buffers", "work_mem",
];

#[rustfmt::skip]
const KNOWN_ONCE_RUNNING: &[&str] = &[
    "data_checksums", "data_directory_mode", "num_os_semaphores", "shared_memory_size",
    "shared_memory_size_in_huge_pages", "wal_segment_size",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_is_found_by_its_name_and_takes_its_own_default() {
        for index in 0..DECLARED {
            let setting = declared(index).unwrap();
            assert_eq!(find(&setting.name.to_uppercase()).map(|found| found.0), Some(index), "{}", setting.name);
            assert_eq!(setting.read(&setting.kind.show(default_of(index))).as_ref(), Ok(default_of(index)));
        }
    }
}
