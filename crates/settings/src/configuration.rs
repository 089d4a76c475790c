//! The server's settings: the defaults, then `postgresql.conf`, then what ALTER SYSTEM has written, then the command line.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use base::{Error, Result, SqlState, bail};
use storage::Archiving;
use types::Value;

use super::declare::{SettingContext, by_name, find};
use super::file::{self, Entry, SourceLine};
use super::table::TABLE;
use super::{Id, Settings, unchangeable, unrecognized};

const ALTERED: &str = "postgresql.auto.conf";
/// Settings of older releases of PostgreSQL, and of its extensions, that a file may have.
#[rustfmt::skip]
const FOREIGN: &[&str] = &[
    "db_user_namespace", "force_parallel_mode", "old_snapshot_threshold", "operator_precedence_warning",
    "pg_stat_statements.save", "pg_stat_statements.track_planning", "pg_stat_statements.track_utility",
    "promote_trigger_file", "ssl_ecdh_curve", "stats_temp_directory", "trace_recovery_messages",
    "vacuum_cleanup_index_scale_factor", "vacuum_defer_cleanup_age", "wal_keep_segments",
];
/// The settings that mean nothing here and restrict access, each with its values that do not. To ignore one would let in
/// clients that it keeps out.
const RESTRICTIONS: [(&str, &[&str]); 6] = [
    ("ssl_ciphers", &["HIGH:MEDIUM:+3DES:!aNULL", "HIGH:!aNULL"]),
    ("ssl_crl_dir", &[""]),
    ("ssl_ecdh_curve", &["prime256v1"]),
    ("ssl_groups", &["X25519:prime256v1"]),
    ("ssl_max_protocol_version", &["", "TLSv1.3"]),
    ("ssl_tls13_ciphers", &[""]),
];

#[derive(Clone)]
pub struct Sources {
    pub data_directory: PathBuf,
    /// Names and values.
    pub overrides: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Configuration {
    pub settings: Settings,
    /// The settings that applications define, whose names have a dot.
    pub custom: BTreeMap<String, String>,
    /// Where each setting was given, by its index in the table. `None` is the command line.
    pub(crate) origins: BTreeMap<usize, Option<SourceLine>>,
    /// The settings that a restart would change.
    pub(crate) pending: Vec<usize>,
    pub warnings: Vec<String>,
    pub loaded_at: i64,
    has_main_file: bool,
    /// Whether it is for a server that only its own process uses, and that is not told what the usual one is.
    pub is_private: bool,
}

impl Configuration {
    pub fn defaults() -> Configuration {
        let (settings, (custom, origins, pending, warnings)) = (Settings::defaults(), Default::default());
        Configuration {
            settings,
            custom,
            origins,
            pending,
            warnings,
            loaded_at: types::datetime::clock(),
            has_main_file: false,
            is_private: false,
        }
    }

    pub fn load(sources: &Sources) -> Result<Configuration> {
        Configuration::read(sources, false)
    }

    /// Loads the files again. One that has gone is an error, since the defaults may be more open than it was.
    pub fn reload(&self, sources: &Sources) -> Result<Configuration> {
        Configuration::read(sources, self.has_main_file)
    }

    pub fn storage(&self) -> storage::Config {
        let is_given = self.origins.contains_key(&(Id::ArchiveTo as usize));
        let archiving = match self.settings.get(Id::ArchiveTo).as_str() {
            "" if is_given && !self.is_private => Archiving::Off,
            "" => Archiving::Unknown,
            place => Archiving::To(place.to_owned()),
        };
        storage::Config { archiving, ..self.settings.storage() }
    }

    fn read(sources: &Sources, needs_main_file: bool) -> Result<Configuration> {
        let (mut loaded, mut entries) = (Configuration::defaults(), Vec::new());
        loaded.has_main_file = sources.main_file().0.exists();
        sources.read_files(needs_main_file, &mut entries)?;
        entries.into_iter().try_for_each(|entry| loaded.take_entry(entry))?;
        sources.overrides.iter().try_for_each(|(name, text)| loaded.assign(&name.replace('-', "_"), text, None))?;
        let (storage, folder) =
            (loaded.settings.storage(), std::path::absolute(&sources.data_directory).unwrap_or_default());
        let pages = |bytes: u64| Value::Int((bytes / storage::PAGE_BYTES as u64) as i64);
        loaded.settings.acting[Id::TransactionBuffers as usize] = pages(storage.effective_commit_log_bytes());
        loaded.settings.acting[Id::WalBuffers as usize] = pages(storage.effective_wal_buffer_bytes());
        loaded.settings.acting[Id::DataDirectory as usize] = folder.display().to_string().into();
        if !loaded.origins.contains_key(&(Id::Ssl as usize)) {
            loaded.settings.acting[Id::Ssl as usize] =
                (loaded.settings.has_certificate() || loaded.listens_remotely()).into();
        }
        Ok(loaded)
    }

    /// A host's name is taken to be remote.
    fn listens_remotely(&self) -> bool {
        let is_local = |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        !self.settings.items(Id::ListenAddresses).all(is_local)
    }

    /// A file may have been written for PostgreSQL, so what is only valid there is left out with a warning.
    fn take_entry(&mut self, Entry { name, value, place }: Entry) -> Result<()> {
        if RESTRICTIONS.iter().any(|(known, harmless)| *known == name && !harmless.contains(&&*value)) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "{place}: \"{name}\" is not supported, and without it more clients would get in"
            );
        }
        let is_inert = find(&name).is_some_and(|(index, _)| index >= TABLE.len());
        let is_foreign = FOREIGN.contains(&&*name);
        let outcome = if is_foreign { Ok(()) } else { self.assign(&name, &value, Some(place.clone())) };
        match outcome {
            Ok(()) if !is_foreign && !is_inert => {}
            Ok(()) => self.warnings.push(format!("{place}: \"{name}\" means nothing to Trunkline")),
            Err(error)
                if is_inert
                    || [SqlState::FEATURE_NOT_SUPPORTED, SqlState::CANT_CHANGE_RUNTIME_PARAM].contains(&error.code) =>
            {
                self.warnings.push(format!("{place}: \"{name}\" is left out, since {}", error.message));
            }
            Err(error) => return Err(Error::new(error.code, format!("{place}: {}", error.message))),
        }
        Ok(())
    }

    fn assign(&mut self, name: &str, text: &str, origin: Option<SourceLine>) -> Result<()> {
        let Some((index, setting)) = find(name) else {
            super::require_custom(name)?;
            self.custom.insert(name.to_ascii_lowercase(), text.to_owned());
            return Ok(());
        };
        if index == Id::Ssl as usize && text.eq_ignore_ascii_case("auto") {
            self.origins.remove(&index);
            return Ok(());
        }
        let value = setting.read(text)?;
        if matches!(setting.scope, SettingContext::Fixed | SettingContext::Transaction | SettingContext::Identity)
            && value != *self.settings.at(index)
        {
            return Err(unchangeable(name, ""));
        }
        self.settings.put(index, value);
        self.origins.insert(index, origin);
        Ok(())
    }

    /// Records the port that the system has picked for a setting of zero.
    pub fn show_port(&mut self, id: Id, port: u16) {
        self.settings.acting[id as usize] = i32::from(port).into();
    }

    /// Keeps what only a restart can change. `at_start` is as it was loaded then.
    pub fn keep_restart_settings(&mut self, at_start: &Settings, running: &Settings) {
        for &(index, setting) in by_name().iter().filter(|(_, setting)| setting.scope == SettingContext::Server) {
            if self.settings.at(index) != at_start.at(index) {
                self.pending.push(index);
                self.warnings.push(format!("\"{}\" will change only with a restart", setting.name));
            }
            if self.settings.at(index) != running.at(index) {
                self.settings.put(index, running.at(index).clone());
            }
        }
    }
}

impl Sources {
    /// And whether it has been named.
    fn main_file(&self) -> (PathBuf, bool) {
        match self.overrides.iter().rfind(|(name, _)| name.replace('-', "_").eq_ignore_ascii_case("config_file")) {
            Some((_, path)) => (path.into(), true),
            None => (self.data_directory.join(TABLE[Id::ConfigFile as usize].default), false),
        }
    }

    fn read_files(&self, needs_main_file: bool, entries: &mut Vec<Entry>) -> Result<()> {
        let (main, is_named) = self.main_file();
        file::read(&main, !is_named && !needs_main_file, 0, entries)?;
        file::read(&self.data_directory.join(ALTERED), true, 0, entries)
    }

    /// The rows of `pg_file_settings`: what the files hold now, and what a reload would make of it.
    pub fn describe_files(&self, running: &Settings) -> Vec<Vec<Value>> {
        let (mut entries, mut trial) = (Vec::new(), Configuration::defaults());
        let unreadable = self.read_files(false, &mut entries).err();
        let faults = Vec::from_iter(entries.iter().map(|entry| trial.take_entry(entry.clone()).err()));
        let is_loadable = unreadable.is_none() && faults.iter().all(Option::is_none);
        let last_of = BTreeMap::from_iter(entries.iter().zip(1i32..).map(|(entry, number)| (&entry.name, number)));
        let mut rows = Vec::new();
        for ((Entry { name, value, place }, fault), number) in entries.iter().zip(faults).zip(1i32..) {
            let is_last = last_of[name] == number;
            let obstacle = fault.map(|fault| fault.message.clone()).or_else(|| {
                let (index, setting) = find(name)?;
                let needs_restart = is_last && setting.scope == SettingContext::Server;
                match trial.assign(name, value, None) {
                    Err(error) => Some(error.message.clone()),
                    Ok(()) if needs_restart && trial.settings.at(index) != running.at(index) => {
                        Some("setting could not be applied".to_owned())
                    }
                    Ok(()) => None,
                }
            });
            let is_applied = is_loadable && is_last && obstacle.is_none();
            let mut row = vec![place.file.display().to_string().into(), (place.line as i32).into(), number.into()];
            row.extend([name.as_str().into(), value.as_str().into(), is_applied.into(), obstacle.into()]);
            rows.push(row);
        }
        if let Some(error) = unreadable {
            let (number, message) = (rows.len() as i32 + 1, error.message.as_str());
            rows.push(vec![
                Value::Null,
                Value::Null,
                number.into(),
                Value::Null,
                Value::Null,
                false.into(),
                message.into(),
            ]);
        }
        rows
    }

    /// The data directory's [`base::fingerprint`] and [`base::mount_id`].
    pub fn home(&self) -> Result<[String; 2]> {
        // The directory itself may be the root of a file system, and those are all alike.
        let log = self.data_directory.join("log");
        let home = || Ok([base::fingerprint(&log)?, base::mount_id(&log)?]);
        home().map_err(|cause| Error::io(format_args!("look at \"{}\"", log.display()), &cause))
    }

    /// ALTER SYSTEM. With no name, it resets all. The caller keeps others from doing the same meanwhile.
    pub fn alter(&self, name: Option<&str>, value: Option<&str>) -> Result<()> {
        if let Some(name) = name {
            match find(name).map(|(index, setting)| (index, setting.scope)) {
                Some((index, scope))
                    if [Id::ConfigFile, Id::AllowAlterSystem].map(|id| id as usize).contains(&index)
                        || matches!(
                            scope,
                            SettingContext::Fixed | SettingContext::Transaction | SettingContext::Identity
                        ) =>
                {
                    return Err(unchangeable(name, ""));
                }
                None if value.is_some() && FOREIGN.contains(&name) => {
                    bail!(FEATURE_NOT_SUPPORTED, "the setting \"{name}\" is not supported")
                }
                None if !name.contains('.') && value.is_some() => return Err(unrecognized(name)),
                _ => value.map_or(Ok(()), |value| Configuration::defaults().assign(name, value, None))?,
            }
        }
        let (path, mut entries) = (self.data_directory.join(ALTERED), Vec::new());
        name.map_or(Ok(()), |_| file::read(&path, true, 0, &mut entries))?;
        let kept = entries.iter().filter(|entry| name.is_some_and(|name| !name.eq_ignore_ascii_case(&entry.name)));
        let lines = kept
            .map(|entry| (&*entry.name, &*entry.value))
            .chain(name.zip(value))
            .map(|(name, value)| file::line(name, value));
        let text = lines.fold("# ALTER SYSTEM rewrites this file.\n".to_owned(), |text, line| text + &line);
        base::write_private_file(&path, text.as_bytes())
            .map_err(|cause| Error::io(format_args!("write \"{}\"", path.display()), &cause))
    }
}
