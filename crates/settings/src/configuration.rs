//! The server's settings: the defaults, then `postgresql.conf`, then what ALTER SYSTEM has written, then the command line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base::{Error, Result, SqlState, bail};
use storage::Archiving;
use types::Value;

use super::file::{self, Entry, SourceLine};
use super::table::{Setting, SettingContext, TABLE};
use super::{Id, Settings, find, unchangeable, unrecognized};

const ALTERED: &str = "postgresql.auto.conf";
/// The settings of PostgreSQL that mean nothing here.
const FOREIGN: &str = include_str!("foreign.names");
/// The settings among those that restrict access, each with its values that do not. To ignore one would let in clients that it
/// keeps out.
const RESTRICTIONS: [(&str, &[&str]); 8] = [
    ("reserved_connections", &["0"]),
    ("ssl_ciphers", &["HIGH:MEDIUM:+3DES:!aNULL", "HIGH:!aNULL"]),
    ("ssl_crl_dir", &[""]),
    ("ssl_crl_file", &[""]),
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
        let (settings, (custom, origins, pending, warnings)) =
            (Settings(TABLE.iter().map(Setting::default_value).collect()), Default::default());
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
        let given =
            sources.overrides.iter().rfind(|(name, _)| find(&name.replace('-', "_")) == Some(Id::ConfigFile as usize));
        let main = given.map_or_else(
            || sources.data_directory.join(loaded.settings.get(Id::ConfigFile).as_str()),
            |(_, path)| path.into(),
        );
        loaded.has_main_file = main.exists();
        file::read(&main, given.is_none() && !needs_main_file, 0, &mut entries)?;
        file::read(&sources.data_directory.join(ALTERED), true, 0, &mut entries)?;
        entries.into_iter().try_for_each(|entry| loaded.take_entry(entry))?;
        sources.overrides.iter().try_for_each(|(name, text)| loaded.assign(&name.replace('-', "_"), text, None))?;
        let (storage, folder) =
            (loaded.settings.storage(), std::path::absolute(&sources.data_directory).unwrap_or_default());
        let pages = |bytes: u64| Value::Int((bytes / storage::PAGE_BYTES as u64) as i64);
        loaded.settings.0[Id::TransactionBuffers as usize] = pages(storage.effective_commit_log_bytes());
        loaded.settings.0[Id::WalBuffers as usize] = pages(storage.effective_wal_buffer_bytes());
        loaded.settings.0[Id::DataDirectory as usize] = folder.display().to_string().into();
        Ok(loaded)
    }

    /// A file may have been written for PostgreSQL, so what is only valid there is left out with a warning.
    fn take_entry(&mut self, Entry { name, value, place }: Entry) -> Result<()> {
        if RESTRICTIONS.iter().any(|(known, harmless)| *known == name && !harmless.contains(&&*value)) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "{place}: \"{name}\" is not supported, and without it more clients would get in"
            );
        }
        let is_foreign = find(&name)
            .map_or_else(|| FOREIGN.split_whitespace().any(|known| known == name), |index| !TABLE[index].has_effect());
        let outcome = if is_foreign { Ok(()) } else { self.assign(&name, &value, Some(place.clone())) };
        match outcome {
            Ok(()) if !is_foreign => {}
            Ok(()) => self.warnings.push(format!("{place}: \"{name}\" means nothing to Trunkline, and is left out")),
            Err(error)
                if [SqlState::FEATURE_NOT_SUPPORTED, SqlState::CANT_CHANGE_RUNTIME_PARAM].contains(&error.code) =>
            {
                self.warnings.push(format!("{place}: \"{name}\" is left out, since {}", error.message));
            }
            Err(error) => return Err(Error::new(error.code, format!("{place}: {}", error.message))),
        }
        Ok(())
    }

    fn assign(&mut self, name: &str, text: &str, origin: Option<SourceLine>) -> Result<()> {
        let Some(index) = find(name) else {
            super::require_custom(name)?;
            self.custom.insert(name.to_ascii_lowercase(), text.to_owned());
            return Ok(());
        };
        let value = TABLE[index].kind.read(name, text)?;
        if matches!(TABLE[index].scope, SettingContext::Fixed | SettingContext::Transaction | SettingContext::Identity)
            && value != self.settings.0[index]
        {
            return Err(unchangeable(name, ""));
        }
        self.settings.0[index] = value;
        self.origins.insert(index, origin);
        Ok(())
    }

    /// Records the port that the system has picked for a setting of zero.
    pub fn show_port(&mut self, id: Id, port: u16) {
        self.settings.0[id as usize] = i32::from(port).into();
    }

    /// Keeps what only a restart can change. `at_start` is as it was loaded then.
    pub fn keep_restart_settings(&mut self, at_start: &Settings, running: &Settings) {
        for (index, setting) in TABLE.iter().enumerate().filter(|(_, setting)| setting.scope == SettingContext::Server)
        {
            if std::mem::replace(&mut self.settings.0[index], running.0[index].clone()) != at_start.0[index] {
                self.pending.push(index);
                self.warnings.push(format!("\"{}\" will change only with a restart", setting.name));
            }
        }
    }
}

impl Sources {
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
            match find(name).map(|index| (index, TABLE[index].scope)) {
                Some((index, scope))
                    if [Id::ConfigFile, Id::AllowAlterSystem].map(|id| id as usize).contains(&index)
                        || matches!(
                            scope,
                            SettingContext::Fixed | SettingContext::Transaction | SettingContext::Identity
                        ) =>
                {
                    return Err(unchangeable(name, ""));
                }
                None if value.is_some() && FOREIGN.split_whitespace().any(|known| known == name) => {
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
