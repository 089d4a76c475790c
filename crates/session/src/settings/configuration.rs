//! The server's settings: the defaults, then `postgresql.conf`, then what ALTER SYSTEM has written, then the command line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base::{Error, Result, SqlState, bail};
use types::Value;

use super::file::{self, Entry, Place};
use super::table::{Scope, Setting, TABLE};
use super::{Id, Settings, find, unchangeable, unrecognized};

const ALTERED: &str = "postgresql.auto.conf";
/// The settings of PostgreSQL that mean nothing here.
const FOREIGN: &str = include_str!("foreign.names");

#[derive(Clone)]
pub struct Sources {
    pub folder: PathBuf,
    /// Names and values.
    pub overrides: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Configuration {
    pub settings: Settings,
    /// The applications' own.
    pub(crate) custom: BTreeMap<String, String>,
    /// Of those that were given, by their place in the table. `None` is the command line.
    pub(super) origins: BTreeMap<usize, Option<Place>>,
    /// Those that a restart would change.
    pub(super) pending: Vec<usize>,
    pub warnings: Vec<String>,
}

impl Configuration {
    pub fn defaults() -> Configuration {
        let (settings, (custom, origins, pending, warnings)) =
            (Settings(TABLE.iter().map(Setting::default_value).collect()), Default::default());
        Configuration { settings, custom, origins, pending, warnings }
    }

    pub fn load(sources: &Sources) -> Result<Configuration> {
        let (mut loaded, mut entries) = (Configuration::defaults(), Vec::new());
        let given =
            sources.overrides.iter().rfind(|(name, _)| find(&name.replace('-', "_")) == Some(Id::ConfigFile as usize));
        let main = given
            .map_or_else(|| sources.folder.join(loaded.settings.get(Id::ConfigFile).as_str()), |(_, path)| path.into());
        file::read(&main, given.is_none(), 0, &mut entries)?;
        file::read(&sources.folder.join(ALTERED), true, 0, &mut entries)?;
        entries.into_iter().try_for_each(|entry| loaded.take_entry(entry))?;
        sources.overrides.iter().try_for_each(|(name, text)| loaded.assign(&name.replace('-', "_"), text, None))?;
        let (storage, folder) = (loaded.settings.storage(), std::path::absolute(&sources.folder).unwrap_or_default());
        let pages = |bytes: u64| Value::Int((bytes / storage::PAGE_BYTES as u64) as i64);
        loaded.settings.0[Id::TransactionBuffers as usize] = pages(storage.effective_commit_log_bytes());
        loaded.settings.0[Id::WalBuffers as usize] = pages(storage.effective_wal_buffer_bytes());
        loaded.settings.0[Id::DataDirectory as usize] = folder.display().to_string().into();
        Ok(loaded)
    }

    /// A file may have been written for PostgreSQL, so what is only valid there is left out with a warning.
    fn take_entry(&mut self, Entry { name, value, place }: Entry) -> Result<()> {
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

    fn assign(&mut self, name: &str, text: &str, origin: Option<Place>) -> Result<()> {
        let Some(index) = find(name) else {
            super::require_custom(name)?;
            self.custom.insert(name.to_ascii_lowercase(), text.to_owned());
            return Ok(());
        };
        let value = TABLE[index].kind.read(name, text)?;
        if matches!(TABLE[index].scope, Scope::Fixed | Scope::Transaction | Scope::Identity)
            && value != self.settings.0[index]
        {
            return Err(unchangeable(name, ""));
        }
        self.settings.0[index] = value;
        self.origins.insert(index, origin);
        Ok(())
    }

    /// For when the port has been picked.
    pub fn show_port(&mut self, id: Id, port: u16) {
        self.settings.0[id as usize] = i32::from(port).into();
    }

    /// Keeps what only a restart can change. `at_start` is as it was loaded then.
    pub(crate) fn succeed(&mut self, at_start: &Settings, running: &Settings) {
        for (index, setting) in TABLE.iter().enumerate().filter(|(_, setting)| setting.scope == Scope::Server) {
            if std::mem::replace(&mut self.settings.0[index], running.0[index].clone()) != at_start.0[index] {
                self.pending.push(index);
                self.warnings.push(format!("\"{}\" will change only with a restart", setting.name));
            }
        }
    }
}

impl Sources {
    /// With no name, it resets all. The caller keeps others from doing the same meanwhile.
    pub(crate) fn alter(&self, name: Option<&str>, value: Option<&str>) -> Result<()> {
        if let Some(name) = name {
            match find(name).map(|index| (index, TABLE[index].scope)) {
                Some((index, scope))
                    if index == Id::ConfigFile as usize
                        || matches!(scope, Scope::Fixed | Scope::Transaction | Scope::Identity) =>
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
        let (path, mut entries) = (self.folder.join(ALTERED), Vec::new());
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
