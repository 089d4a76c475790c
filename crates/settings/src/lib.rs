//! Settings: the server's, and each session's transactional copy of them.

mod configuration;
mod declare;
mod file;
mod formats;
mod inert;
mod kind;
mod logging;
mod table;
mod view;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use base::{Error, Result, Severity, bail, error};
pub use configuration::{Configuration, Sources};
use declare::{DECLARED, SettingContext, declared, default_of, find};
pub use file::flattened;
use kind::SettingType;
use std::sync::Arc;
use syntax::ast::SetValue;
pub use table::Id;
use table::TABLE;
use types::datetime::{IntervalStyle, Zone};
use types::{FormatSettings, Value};
pub use view::{flags_of, manual_table};

/// Transactions beyond `max_connections`, for start-up and upkeep.
const SPARE_TXNS: usize = 4;

/// A value for each setting.
#[derive(Clone)]
pub struct Settings {
    /// By [`Id`].
    acting: Vec<Value>,
    /// The inert ones and the application's own, by index, as far as they have been set. Copies share it until one changes.
    others: Arc<BTreeMap<usize, Value>>,
}

pub fn unrecognized(name: &str) -> Error {
    error!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\"")
}

/// The name of an application's own setting has a dot.
fn require_custom(name: &str) -> Result<()> {
    let is_word = |word: &str| {
        word.starts_with(|c: char| !c.is_ascii_digit() && c != '$')
            && word.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '\u{80}'..))
    };
    if !name.contains('.') {
        return Err(unrecognized(name));
    } else if !name.split('.').all(is_word) {
        bail!(INVALID_NAME, "invalid configuration parameter name \"{name}\"");
    }
    Ok(())
}

fn unchangeable(name: &str, when: &str) -> Error {
    error!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{name}\" cannot be changed{when}")
}

impl Settings {
    fn defaults() -> Settings {
        Settings { acting: (0..TABLE.len()).map(|index| default_of(index).clone()).collect(), others: Arc::default() }
    }

    fn at(&self, index: usize) -> &Value {
        self.acting.get(index).or_else(|| self.others.get(&index)).unwrap_or_else(|| default_of(index))
    }

    /// Returns the value before.
    fn put(&mut self, index: usize, value: Value) -> Value {
        match self.acting.get_mut(index) {
            Some(slot) => std::mem::replace(slot, value),
            None => Arc::make_mut(&mut self.others).insert(index, value).unwrap_or_else(|| default_of(index).clone()),
        }
    }

    #[inline]
    pub fn get(&self, id: Id) -> &Value {
        &self.acting[id as usize]
    }

    #[inline]
    pub fn is_on(&self, id: Id) -> bool {
        self.get(id).as_bool()
    }

    #[inline]
    pub fn choice(&self, id: Id) -> &'static str {
        let SettingType::Choice(choices, _) = TABLE[id as usize].kind else { unreachable!("the setting is a choice") };
        choices[self.get(id).as_int() as usize]
    }

    /// In bytes or microseconds. A negative value counts as zero.
    #[inline]
    pub fn amount(&self, id: Id) -> u64 {
        let SettingType::Int { unit, .. } = TABLE[id as usize].kind else { unreachable!("the setting is a number") };
        (self.get(id).as_int().max(0) * unit.size) as u64
    }

    /// `None` if it is negative.
    #[inline]
    pub fn limit(&self, id: Id) -> Option<u64> {
        (self.get(id).as_int() >= 0).then(|| self.amount(id))
    }

    /// The items of a list.
    pub fn items(&self, id: Id) -> impl Iterator<Item = &str> {
        self.get(id).as_str().split(',').map(|item| item.trim().trim_matches('"')).filter(|item| !item.is_empty())
    }

    /// A setting as a path. A relative one starts in the data directory.
    pub fn path(&self, id: Id) -> std::path::PathBuf {
        std::path::Path::new(self.get(Id::DataDirectory).as_str()).join(self.get(id).as_str())
    }

    pub fn is_default(&self, id: Id) -> bool {
        self.get(id) == default_of(id as usize)
    }

    /// Whether the server's certificate is there, or has been named.
    pub fn has_certificate(&self) -> bool {
        self.path(Id::SslCertFile).symlink_metadata().is_ok()
            || !self.is_default(Id::SslCertFile)
            || !self.is_default(Id::SslKeyFile)
    }

    pub fn duration(&self, id: Id) -> Duration {
        Duration::from_micros(self.amount(id))
    }

    /// Zero turns a time-out off.
    #[inline]
    pub fn timeout(&self, id: Id) -> Option<Duration> {
        (self.get(id).as_int() != 0).then(|| self.duration(id))
    }

    pub fn max_prepared(&self) -> usize {
        self.amount(Id::MaxPreparedTransactions) as usize
    }

    pub fn max_connections(&self) -> usize {
        self.amount(Id::MaxConnections) as usize
    }

    pub fn worker_threads(&self) -> usize {
        match self.amount(Id::WorkerThreads) {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            count => count as usize,
        }
    }

    pub fn storage(&self) -> storage::Config {
        storage::Config {
            pool_bytes: self.amount(Id::SharedBuffers),
            max_txns: self.max_connections() + self.max_prepared() + SPARE_TXNS,
            max_wal_bytes: self.amount(Id::MaxWalSize),
            checkpoint_timeout: self.duration(Id::CheckpointTimeout),
            checkpoint_completion_target: self.get(Id::CheckpointCompletionTarget).as_float(),
            checkpoint_flush_after_bytes: self.amount(Id::CheckpointFlushAfter),
            bgwriter_flush_after_bytes: self.amount(Id::BgwriterFlushAfter),
            checkpoint_sort: self.is_on(Id::CheckpointSort),
            free_list: self.is_on(Id::BgwriterFreeList),
            direct_io: match self.choice(Id::DirectIo) {
                "on" => storage::DirectIo::On,
                "off" => storage::DirectIo::Off,
                _ => storage::DirectIo::Auto,
            },
            group_update: self.is_on(Id::CommitGroupUpdate),
            commit_log_bytes: self.amount(Id::TransactionBuffers),
            wal_buffer_bytes: self.amount(Id::WalBuffers),
            autoprewarm: self.is_on(Id::Autoprewarm),
            threads: self.worker_threads(),
            salvages: self.is_on(Id::ZeroDamagedPages),
            ..storage::Config::default()
        }
    }

    pub fn planner(&self) -> planner::Settings {
        planner::Settings {
            enable_seqscan: self.is_on(Id::EnableSeqscan),
            enable_indexscan: self.is_on(Id::EnableIndexscan),
            enable_indexonlyscan: self.is_on(Id::EnableIndexonlyscan),
            enable_hashjoin: self.is_on(Id::EnableHashjoin),
            enable_mergejoin: self.is_on(Id::EnableMergejoin),
            enable_nestloop: self.is_on(Id::EnableNestloop),
            enable_sort: self.is_on(Id::EnableSort),
            enable_bitmapscan: self.is_on(Id::EnableBitmapscan),
            enable_memoize: self.is_on(Id::EnableMemoize),
            enable_hashagg: self.is_on(Id::EnableHashagg),
            enable_incremental_sort: self.is_on(Id::EnableIncrementalSort),
            enable_self_join_elimination: self.is_on(Id::EnableSelfJoinElimination),
            disabled_rules: planner::RuleSet::parse(self.get(Id::DisabledPlannerRules).as_str())
                .expect("the rules were checked when they were set"),
        }
    }

    /// [`planner`](Self::planner), as part of a plan's key.
    pub fn planner_switches(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.planner())
    }

    pub fn format(&self) -> FormatSettings {
        use IntervalStyle::*;
        let (date_style, date_order) = formats::date_style_of(self.get(Id::DateStyle).as_str()).unwrap_or_default();
        FormatSettings {
            date_style: date_style.unwrap_or_default(),
            date_order: date_order.unwrap_or_default(),
            interval_style: [Postgres, Verbose, SqlStandard, Iso8601][self.get(Id::IntervalStyle).as_int() as usize],
            encoding: types::Encoding::named(self.get(Id::ClientEncoding).as_str())
                .expect("it was checked when it was set"),
            zone: Zone::named(self.get(Id::TimeZone).as_str()).expect("the zone was checked when it was set"),
            extra_float_digits: self.get(Id::ExtraFloatDigits).as_int() as i32,
            escape_bytea: self.choice(Id::ByteaOutput) == "escape",
        }
    }

    pub fn search_path(&self) -> Vec<String> {
        kind::split_names(self.get(Id::SearchPath).as_str()).expect("the path was checked when it was set")
    }

    /// Whether `client_min_messages` lets a notice through.
    pub fn is_sent_to_client(&self, severity: Severity) -> bool {
        let least = match self.choice(Id::ClientMinMessages) {
            "error" => Severity::Error,
            "warning" => Severity::Warning,
            "notice" => Severity::Notice,
            "log" => Severity::Log,
            _ => Severity::Debug,
        };
        severity >= least || severity == Severity::Info
    }
}

/// One session's settings. Changes are undone when their transaction or savepoint is rolled back.
pub struct SessionSettings {
    pub current: Settings,
    /// What RESET goes back to.
    initial: Settings,
    /// The server's configuration, as of the last reload that this session has followed.
    pub server: Arc<Configuration>,
    /// The settings that the login, the role or the database has given, which a reload leaves alone.
    pinned: Vec<usize>,
    /// Where the application's own settings, which have dotted names, stand.
    custom: HashMap<String, usize>,
    changes: Vec<Change>,
    /// Set by every change, for whoever derives something from the values to clear.
    pub changed: bool,
    /// Set by a change of a `tcp_` setting, for whoever applies those to clear.
    pub socket_changed: bool,
    is_logging_in: bool,
    /// What the client was last told of each reported setting. Empty before the first report.
    reported: Vec<Value>,
    may_need_report: bool,
}

/// The values of the settings that belong to one transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TransactionModes {
    pub isolation: i64,
    pub read_only: bool,
    pub deferrable: bool,
}

impl TransactionModes {
    /// READ COMMITTED, with writes.
    pub const PLAIN: TransactionModes = TransactionModes { isolation: 2, read_only: false, deferrable: false };
}

struct Change {
    index: usize,
    before: Value,
    local: bool,
}

impl SessionSettings {
    pub fn new(server: Arc<Configuration>, user: &str) -> Self {
        let mut current = server.settings.clone();
        current.acting[Id::SessionAuthorization as usize] = user.into();
        let (initial, (custom, changes, pinned)) = (current.clone(), Default::default());
        let mut own = Self {
            current,
            initial,
            server: Arc::clone(&server),
            pinned,
            custom,
            changes,
            changed: true,
            socket_changed: false,
            is_logging_in: true,
            reported: Vec::new(),
            may_need_report: true,
        };
        own.follow_custom(&server);
        own
    }

    /// Takes over a reloaded configuration. It is for between transactions.
    pub fn follow(&mut self, server: Arc<Configuration>) {
        let follows = |&index: &usize| server.settings.at(index) != self.server.settings.at(index);
        for index in Vec::from_iter((0..DECLARED).filter(follows)) {
            self.take_over(index, server.settings.at(index).clone());
        }
        self.follow_custom(&server);
        self.server = server;
    }

    fn follow_custom(&mut self, server: &Configuration) {
        let removed = self
            .server
            .custom
            .keys()
            .filter(|name| !server.custom.contains_key(*name))
            .map(|name| (name.clone(), String::new()));
        for (name, text) in Vec::from_iter(removed.chain(server.custom.clone())) {
            if let Ok(index) = self.index_of(&name).map_or_else(|| self.add_custom(&name), Ok) {
                self.take_over(index, text.into());
            }
        }
    }

    fn take_over(&mut self, index: usize, value: Value) {
        if !self.pinned.contains(&index) && self.initial.put(index, value.clone()) == *self.current.at(index) {
            self.replace(index, value);
        }
    }

    pub fn is_privileged(name: &str) -> bool {
        find(name)
            .is_some_and(|(_, it)| matches!(it.scope, SettingContext::Privileged | SettingContext::PrivilegedLogin))
    }

    pub fn is_confidential(name: &str) -> bool {
        find(name).is_some_and(|(_, setting)| setting.is_confidential())
    }

    /// Makes the values so far those that RESET goes back to.
    pub fn make_initial(&mut self) {
        self.pinned = self.changes.iter().map(|change| change.index).collect();
        self.commit();
        self.initial = self.current.clone();
        self.is_logging_in = false;
    }

    pub fn show_superuser(&mut self, is_superuser: bool) {
        self.may_need_report |= self.current.is_on(Id::IsSuperuser) != is_superuser;
        self.current.acting[Id::IsSuperuser as usize] = is_superuser.into();
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        find(name).map(|(index, _)| index).or_else(|| self.custom.get(&name.to_ascii_lowercase()).copied())
    }

    /// The setting's own spelling of its name, and its value.
    pub fn show<'a>(&self, name: &'a str) -> Option<(&'a str, String)> {
        let index = self.index_of(name)?;
        let value = self.current.at(index);
        Some(
            declared(index)
                .map_or_else(|| (name, value.as_str().to_owned()), |known| (known.name, known.kind.show(value))),
        )
    }

    /// The value of a setting that is a real number.
    pub fn real(&self, name: &str) -> Option<f64> {
        if let Value::Float(x) = *self.current.at(find(name)?.0) { Some(x) } else { None }
    }

    /// Joins the items of a SET into one value.
    pub fn flatten(name: &str, items: &[SetValue]) -> Result<Option<String>> {
        let kind = find(name).map(|(_, setting)| setting.kind);
        if items.len() > 1 && !matches!(kind, Some(SettingType::List(_) | SettingType::Names)) {
            bail!(INVALID_PARAMETER_VALUE, "SET {name} takes only one argument");
        }
        let spelled = items.iter().map(|item| match (item, kind) {
            (SetValue::Text(name), Some(SettingType::Names)) => syntax::quote_identifier(name),
            _ => item.as_str().into(),
        });
        Ok((!items.is_empty()).then(|| spelled.collect::<Vec<_>>().join(", ")))
    }

    /// `None` resets it. A local change lasts until the transaction ends.
    pub fn set(&mut self, name: &str, text: Option<&str>, local: bool) -> Result<()> {
        let index = self.index_of(name).map_or_else(|| self.add_custom(name), Ok)?;
        let value = match (declared(index), text) {
            (Some(setting), _) if setting.scope == SettingContext::Fixed => return Err(unchangeable(setting.name, "")),
            (Some(setting), _) if setting.scope == SettingContext::Server => {
                return Err(unchangeable(setting.name, " without restarting the server"));
            }
            (Some(setting), _) if setting.scope == SettingContext::Reload => {
                return Err(unchangeable(setting.name, " now"));
            }
            (Some(setting), _)
                if matches!(setting.scope, SettingContext::Login | SettingContext::PrivilegedLogin)
                    && !self.is_logging_in =>
            {
                bail!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{}\" cannot be set after connection start", setting.name)
            }
            (Some(setting), None) if setting.scope == SettingContext::Transaction => {
                bail!(FEATURE_NOT_SUPPORTED, "parameter \"{}\" cannot be reset", setting.name)
            }
            (_, None) => self.initial.at(index).clone(),
            (_, Some(text)) if index == Id::DateStyle as usize => {
                formats::complete_date_style(text, self.current.get(Id::DateStyle).as_str())?.into()
            }
            (Some(setting), Some(text)) => setting.read(text)?,
            (None, Some(text)) => text.into(),
        };
        if index == Id::SessionAuthorization as usize {
            self.change(Id::Role as usize, "none".into(), local);
        }
        self.change(index, value, local);
        Ok(())
    }

    fn add_custom(&mut self, name: &str) -> Result<usize> {
        require_custom(name)?;
        let index = DECLARED + self.custom.len();
        self.custom.insert(name.to_ascii_lowercase(), index);
        Ok(index)
    }

    pub fn reset_all(&mut self) {
        for index in (0..TABLE.len()).chain(Vec::from_iter(self.current.others.keys().copied())) {
            let is_resettable = declared(index)
                .is_none_or(|setting| matches!(setting.scope, SettingContext::Session | SettingContext::Privileged));
            if is_resettable && (self.current.at(index) != self.initial.at(index) || !self.changes.is_empty()) {
                self.change(index, self.initial.at(index).clone(), false);
            }
        }
    }

    fn change(&mut self, index: usize, value: Value, local: bool) {
        let before = self.replace(index, value);
        self.changes.push(Change { index, before, local });
    }

    fn replace(&mut self, index: usize, value: Value) -> Value {
        if value != *self.current.at(index)
            && TABLE.get(index).is_some_and(|setting| {
                matches!(setting.scope, SettingContext::Session | SettingContext::Privileged | SettingContext::Identity)
            })
        {
            (self.changed, self.may_need_report) = (true, true);
            self.socket_changed |= TABLE[index].name.starts_with("tcp_");
        }
        self.current.put(index, value)
    }

    #[inline]
    fn read_modes(&self, ids: [Id; 3]) -> TransactionModes {
        let [isolation, read_only, deferrable] = ids.map(|id| self.current.get(id));
        TransactionModes {
            isolation: isolation.as_int(),
            read_only: read_only.as_bool(),
            deferrable: deferrable.as_bool(),
        }
    }

    #[inline]
    pub fn modes(&self) -> TransactionModes {
        self.read_modes([Id::TransactionIsolation, Id::TransactionReadOnly, Id::TransactionDeferrable])
    }

    #[inline]
    pub fn default_modes(&self) -> TransactionModes {
        self.read_modes([
            Id::DefaultTransactionIsolation,
            Id::DefaultTransactionReadOnly,
            Id::DefaultTransactionDeferrable,
        ])
    }

    /// Sets the modes of a new transaction. There is nothing to undo, so no change is recorded.
    #[inline]
    pub fn set_modes(&mut self, modes: TransactionModes) {
        if modes != self.modes() {
            self.current.acting[Id::TransactionIsolation as usize] = modes.isolation.into();
            self.current.acting[Id::TransactionReadOnly as usize] = modes.read_only.into();
            self.current.acting[Id::TransactionDeferrable as usize] = modes.deferrable.into();
        }
    }

    pub fn mark(&self) -> usize {
        self.changes.len()
    }

    pub fn rollback_to(&mut self, mark: usize) {
        for Change { index, before, .. } in self.changes.split_off(mark).into_iter().rev() {
            self.replace(index, before);
        }
    }

    /// Undoes the local changes to one setting since a mark, back to any lasting one.
    pub fn end_local(&mut self, name: &str, mark: usize) {
        let index = self.index_of(name);
        while let Some(last) = self.changes[mark..].iter().rposition(|change| Some(change.index) == index)
            && self.changes[mark + last].local
        {
            let Change { index, before, .. } = self.changes.remove(mark + last);
            self.replace(index, before);
        }
    }

    /// Undoes each local change that no lasting one has followed.
    #[inline]
    pub fn commit(&mut self) {
        if self.changes.is_empty() {
            return;
        }
        let mut settled = HashSet::new();
        while let Some(Change { index, before, local }) = self.changes.pop() {
            if !local {
                settled.insert(index);
            } else if !settled.contains(&index) {
                self.replace(index, before);
            }
        }
    }

    /// Tells of each reported setting that differs from what the client knows.
    #[inline]
    pub fn report(&mut self, mut tell: impl FnMut(&str, &str)) {
        if !std::mem::take(&mut self.may_need_report) {
            return;
        }
        let reported = TABLE.iter().zip(&self.current.acting).filter(|(setting, _)| setting.reported);
        let known = std::mem::replace(&mut self.reported, reported.clone().map(|(_, value)| value.clone()).collect());
        for (position, (setting, value)) in reported.enumerate() {
            if known.get(position) != Some(value) {
                tell(setting.name, &setting.kind.show(value));
            }
        }
    }
}
