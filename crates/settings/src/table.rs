//! Every setting, declared once, with PostgreSQL's name, unit and range.

use base::{Error, Result};

use super::formats::{c_locale, complete_date_style, planner_rules, time_zone};
use super::kind::{BYTES_8KB, BYTES_KB, BYTES_MB, MILLISECONDS, SECONDS, SettingType, UNITLESS, Unit};

/// Who may change a setting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SettingContext {
    /// Nobody.
    Fixed,
    /// The server's configuration, when it starts.
    Server,
    /// The server's configuration, when it starts and when it is reloaded.
    Reload,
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
    pub scope: SettingContext,
    /// Whether clients are told of every change.
    pub reported: bool,
    pub default: &'static str,
    pub kind: SettingType,
    pub description: &'static str,
}

macro_rules! settings {
    ($($id:ident $name:literal $scope:ident $($reported:ident)? = $default:expr, $kind:expr, $description:literal;)*) => {
        /// Indexes [`TABLE`].
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Id { $($id),* }

        pub(crate) static TABLE: &[Setting] = &[$(Setting {
            name: $name,
            scope: SettingContext::$scope,
            reported: !stringify!($($reported)?).is_empty(),
            default: $default,
            kind: $kind,
            description: $description,
        }),*];
    };
}

const MAX: i64 = i32::MAX as i64;
const BOOL: SettingType = SettingType::Bool;
const TEXT: SettingType = SettingType::Text(any_text);
/// The default of a setting that [`Setting::default_value`] works out.
pub(crate) const AUTOMATIC: &str = "automatic";
const COST: SettingType = SettingType::Real { min: -1.0, max: f64::MAX };
const SHARE: SettingType = SettingType::Real { min: 0.0, max: 1.0 };
const TIMEOUT: SettingType = int(0, MAX, MILLISECONDS);
const ISOLATION: SettingType = one_of(&["read uncommitted", "read committed", "repeatable read", "serializable"]);
const MESSAGE_LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"];
const LOG_LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "info", "notice", "warning", "error", "log", "fatal", "panic"];

const fn int(min: i64, max: i64, unit: Unit) -> SettingType {
    SettingType::Int { min, max, unit }
}

const fn one_of(choices: &'static [&'static str]) -> SettingType {
    SettingType::Choice(choices, &[])
}

settings! {
    AllowAlterSystem "allow_alter_system" Reload = "on", BOOL, "Whether ALTER SYSTEM may be used.";
    ApplicationName "application_name" Session reported = "", SettingType::Text(application_name),
        "The name that the client goes by.";
    ArchiveTimeout "archive_timeout" Reload = "10s", int(0, MAX, SECONDS),
        "The longest that WAL waits to be archived; zero waits for 16 MB.";
    ArchiveTo "archive_to" Server = "", TEXT, "The directory or the s3:// URL where the WAL is archived.";
    AuthenticationTimeout "authentication_timeout" Reload = "1min", int(1, 600, SECONDS),
        "How long a client may take to log in.";
    BgwriterFlushAfter "bgwriter_flush_after" Server = "512kB", int(0, 256, BYTES_8KB),
        "How much the background writer writes before it starts write-back.";
    BgwriterFreeList "bgwriter_free_list" Server = "on", BOOL,
        "Whether the background writer keeps clean buffers ready.";
    BlockSize "block_size" Fixed = "8192", TEXT, "The size of a page.";
    ByteaOutput "bytea_output" Session = "hex", one_of(&["escape", "hex"]), "The text form of bytea.";
    CheckFunctionBodies "check_function_bodies" Session = "on", BOOL, "Whether CREATE FUNCTION checks a body that is given as a string.";
    CheckpointCompletionTarget "checkpoint_completion_target" Server = "0.9", SHARE,
        "The share of the interval over which a checkpoint spreads its writes.";
    CheckpointFlushAfter "checkpoint_flush_after" Server = "256kB", int(0, 256, BYTES_8KB),
        "How much a checkpoint writes before it starts write-back.";
    CheckpointSort "checkpoint_sort" Server = "on", BOOL, "Whether a checkpoint writes pages in file order.";
    CheckpointTimeout "checkpoint_timeout" Server = "5min", int(1, 86_400, SECONDS),
        "The longest time between checkpoints.";
    ClientEncoding "client_encoding" Session reported = "UTF8", SettingType::Text(encoding),
        "The client's character encoding.";
    ClientMinMessages "client_min_messages" Session = "notice", one_of(MESSAGE_LEVELS),
        "The least severe message that the client is sent.";
    CommitGroupUpdate "commit_group_update" Server = "on", BOOL, "Whether concurrent commits are published as a group.";
    ConfigFile "config_file" Server = "postgresql.conf", TEXT, "The file of settings.";
    DataDirectory "data_directory" Fixed = "", TEXT, "The data directory.";
    DateStyle "DateStyle" Session reported = "ISO, MDY", SettingType::List(|text| complete_date_style(text, "")),
        "The text form of dates.";
    DeadlockTimeout "deadlock_timeout" Privileged = "1s", int(1, MAX, MILLISECONDS),
        "How long a lock is awaited before looking for a deadlock.";
    DefaultTableAccessMethod "default_table_access_method" Session = "heap", one_of(&["heap"]), "Has no effect.";
    DefaultTablespace "default_tablespace" Session = "", TEXT, "Where new tables and indexes are kept.";
    DefaultTransactionDeferrable "default_transaction_deferrable" Session = "off", BOOL,
        "Whether new transactions are deferrable.";
    DefaultTransactionIsolation "default_transaction_isolation" Session = "read committed", ISOLATION,
        "The isolation level of new transactions.";
    DefaultTransactionReadOnly "default_transaction_read_only" Session reported = "off", BOOL,
        "Whether new transactions are read-only.";
    DisabledPlannerRules "disabled_planner_rules" Session = "", SettingType::Text(planner_rules),
        "Rewrites and kinds of plan that the planner is not to use, by name.";
    EnableBitmapscan "enable_bitmapscan" Session = "on", BOOL, "Off keeps the planner from combining indexes.";
    EnableHashagg "enable_hashagg" Session = "on", BOOL, "Off makes the planner avoid grouping by hashing.";
    EnableHashjoin "enable_hashjoin" Session = "on", BOOL, "Off makes the planner avoid hash joins.";
    EnableIndexonlyscan "enable_indexonlyscan" Session = "on", BOOL, "Off makes every index scan read the table.";
    EnableIndexscan "enable_indexscan" Session = "on", BOOL, "Off makes the planner avoid index scans.";
    EnableMergejoin "enable_mergejoin" Session = "on", BOOL, "Off makes the planner avoid merge joins.";
    EnableNestloop "enable_nestloop" Session = "on", BOOL, "Off makes the planner avoid nested loops.";
    EnableSeqscan "enable_seqscan" Session = "on", BOOL, "Off makes the planner avoid scanning whole tables.";
    EnableSort "enable_sort" Session = "on", BOOL, "Off makes the planner avoid sorting.";
    ExtraFloatDigits "extra_float_digits" Session = "1", int(-15, 3, UNITLESS),
        "Above zero, floats print exactly; otherwise it takes digits away.";
    Fsync "fsync" Fixed = "on", BOOL, "Writes are always synced.";
    HbaFile "hba_file" Reload = "pg_hba.conf", TEXT, "The file of rules for who may connect, and how.";
    IdleInTransactionSessionTimeout "idle_in_transaction_session_timeout" Session = "0", TIMEOUT,
        "How long a client may be silent within a transaction.";
    IdleSessionTimeout "idle_session_timeout" Session = "0", TIMEOUT,
        "How long a client may be silent outside a transaction.";
    InHotStandby "in_hot_standby" Fixed reported = "off", BOOL, "Whether this is a standby.";
    InitialLocale "initial_locale" Server = "C.UTF-8", SettingType::Text(|name| types::Locale::named(name).map(|_| name.into())),
        "The locale of the databases of a new data directory: ICU's, such as en-US, or libc's, such as en_US.UTF-8.";
    IntegerDatetimes "integer_datetimes" Fixed reported = "on", BOOL, "Timestamps are integers.";
    IntervalStyle "IntervalStyle" Session reported = "postgres",
        one_of(&["postgres", "postgres_verbose", "sql_standard", "iso_8601"]),
        "The text form of intervals.";
    IsSuperuser "is_superuser" Fixed reported = "off", BOOL, "Whether the user is a superuser.";
    Jit "jit" Session = "off", BOOL, "Has no effect.";
    ListenAddresses "listen_addresses" Server = "localhost", SettingType::List(any_text),
        "Where to listen; * is every address.";
    LogCheckpoints "log_checkpoints" Reload = "on", BOOL, "Whether checkpoints are logged.";
    LogConnections "log_connections" Reload = "", SettingType::List(login_steps),
        "Which steps of a login are logged: receipt, authentication, authorization, or all.";
    LogDisconnections "log_disconnections" Reload = "off", BOOL, "Whether the end of each session is logged.";
    LogDestination "log_destination" Reload = "stderr", SettingType::Choice(&["stderr", "jsonlog"], &["csvlog", "syslog"]),
        "Whether the server log on standard error is text or JSON.";
    LogLockWaits "log_lock_waits" Privileged = "on", BOOL, "Whether a wait beyond deadlock_timeout is logged.";
    LogMinDurationStatement "log_min_duration_statement" Privileged = "-1", int(-1, MAX, MILLISECONDS),
        "Statements that take this long are logged; -1 logs none.";
    LogMinErrorStatement "log_min_error_statement" Privileged = "error", one_of(LOG_LEVELS),
        "The least severe message that is logged with its statement.";
    LogMinMessages "log_min_messages" Privileged = "warning", one_of(LOG_LEVELS),
        "The least severe message of a session that is logged.";
    LogStatement "log_statement" Privileged = "none", one_of(&["none", "ddl", "mod", "all"]),
        "Which statements are logged before they run.";
    LockTimeout "lock_timeout" Session = "0", TIMEOUT, "How long a lock is awaited.";
    LcMessages "lc_messages" Session = "C", SettingType::Text(c_locale), "The language of messages.";
    LcMonetary "lc_monetary" Session = "C", SettingType::Text(c_locale), "The locale in which money is written.";
    LcNumeric "lc_numeric" Session = "C", SettingType::Text(c_locale), "The locale in which to_char writes numbers.";
    LcTime "lc_time" Session = "C", SettingType::Text(c_locale), "The locale in which to_char writes dates.";
    MaintenanceWorkMem "maintenance_work_mem" Session = "64MB", int(64, MAX, BYTES_KB), "Has no effect.";
    MaxConnections "max_connections" Server = AUTOMATIC, int(1, 262_143, UNITLESS), "How many clients may be connected.";
    MaxIdentifierLength "max_identifier_length" Fixed = "63", TEXT, "The longest name, in bytes.";
    MaxFunctionArgs "max_function_args" Fixed = "100", TEXT, "The most arguments of a function.";
    MaxPreparedTransactions "max_prepared_transactions" Server = "100", int(0, 262_143, UNITLESS),
        "How many transactions may be prepared.";
    PasswordEncryption "password_encryption" Session = "scram-sha-256", SettingType::Choice(&["scram-sha-256"], &["md5"]),
        "How passwords are kept.";
    DefaultTextSearchConfig "default_text_search_config" Session = "pg_catalog.english", SettingType::Text(search_language),
        "The configuration of text search, where none is named.";
    DefaultToastCompression "default_toast_compression" Session = "pglz", one_of(&["pglz", "lz4"]), "Has no effect.";
    DefaultWithOids "default_with_oids" Session = "false", one_of(&["false", "off"]), "Has no effect.";
    EscapeStringWarning "escape_string_warning" Session = "on", BOOL, "Has no effect.";
    MaxIndexKeys "max_index_keys" Fixed = "32", TEXT, "The most columns in an index.";
    MaxPendingLogins "max_pending_logins" Reload = "1000", int(1, 262_143, UNITLESS),
        "How many clients may be logging in; one more displaces the slowest.";
    MaxSnapshotUndo "max_snapshot_undo" Reload = "0", int(0, MAX, BYTES_MB),
        "The undo that an old snapshot may keep before its session is ended; zero is no limit.";
    MetricsAddress "metrics_address" Server = "127.0.0.1", TEXT, "The address of the HTTP port.";
    MetricsPort "metrics_port" Server = "-1", int(-1, 65_535, UNITLESS),
        "The HTTP port for metrics and health; -1 is none.";
    MaxWalSize "max_wal_size" Server = "1GB", int(2, MAX, BYTES_MB),
        "The size of the WAL that checkpoints aim to stay within.";
    MinWalSize "min_wal_size" Server = "80MB", int(2, MAX, BYTES_MB), "Has no effect.";
    Autoprewarm "pg_prewarm.autoprewarm" Server = "on", BOOL,
        "Whether the pages that were in the pool are loaded again after a restart.";
    StatementsMax "pg_stat_statements.max" Reload = "5000", int(100, MAX, UNITLESS), "How many statements are counted.";
    StatementsTrack "pg_stat_statements.track" Privileged = "top", SettingType::Choice(&["none", "top"], &["all"]),
        "Whether statements are counted.";
    SimilarityThreshold "pg_trgm.similarity_threshold" Session = "0.3", SHARE, "The similarity that % asks for.";
    StrictWordThreshold "pg_trgm.strict_word_similarity_threshold" Session = "0.5", SHARE,
        "The similarity that <<% asks for.";
    WordThreshold "pg_trgm.word_similarity_threshold" Session = "0.6", SHARE, "The similarity that <% asks for.";
    CheckAsserts "plpgsql.check_asserts" Session = "on", BOOL, "Whether ASSERT is checked.";
    VariableConflict "plpgsql.variable_conflict" Session = "error", one_of(&["error", "use_variable", "use_column"]),
        "What a name means that both a column and a variable have.";
    Port "port" Server = "5432", int(0, 65_535, UNITLESS), "The port; zero picks a free one.";
    Role "role" Identity = "none", TEXT, "The role whose privileges count, if it is another than the session's.";
    RowSecurity "row_security" Session = "on", BOOL, "If off, a query that policies would apply to fails.";
    ScramIterations "scram_iterations" Fixed reported = "4096", TEXT, "How many times a password is hashed.";
    SearchPath "search_path" Session reported = "\"$user\", public", SettingType::Names,
        "The schemas in which unqualified names are sought.";
    ServerEncoding "server_encoding" Fixed reported = "UTF8", TEXT, "The encoding of stored text.";
    ServerVersion "server_version" Fixed reported = functions::SERVER_VERSION, TEXT,
        "The release of PostgreSQL that the server follows.";
    ServerVersionNum "server_version_num" Fixed = "180000", TEXT, "That release, as a number.";
    SessionAuthorization "session_authorization" Identity reported = "", TEXT, "The role that the session is for.";
    RestrictNonsystemRelationKind "restrict_nonsystem_relation_kind" Session = "", TEXT, "Has no effect.";
    SessionReplicationRole "session_replication_role" Privileged = "origin", one_of(&["origin", "replica", "local"]),
        "With replica, foreign keys and ordinary triggers are off.";
    SharedBuffers "shared_buffers" Server = AUTOMATIC, int(128, MAX / 2, BYTES_8KB), "The size of the buffer pool.";
    Ssl "ssl" Reload = "auto", one_of(&["auto", "on", "off"]),
        "Whether TLS is offered; auto is with a certificate or a remote address.";
    SslCertFile "ssl_cert_file" Reload = "server.crt", TEXT, "The certificate, and its chain.";
    SslKeyFile "ssl_key_file" Reload = "server.key", TEXT, "The certificate's private key.";
    SslMinProtocolVersion "ssl_min_protocol_version" Reload = "TLSv1.2",
        SettingType::Choice(&["TLSv1.2", "TLSv1.3"], &["TLSv1", "TLSv1.1"]), "The oldest TLS that is allowed.";
    StandardConformingStrings "standard_conforming_strings" Session reported = "on", SettingType::Text(always_on),
        "Backslashes in plain strings stand for themselves.";
    StatementTimeout "statement_timeout" Session = "0", TIMEOUT, "How long a statement may run.";
    SuperuserReservedConnections "superuser_reserved_connections" Server = "3", int(0, 262_143, UNITLESS),
        "How many of the connections only superusers may take.";
    SynchronizeSeqscans "synchronize_seqscans" Session = "on", BOOL, "Has no effect.";
    SynchronousCommit "synchronous_commit" Session = "on", one_of(&["off", "local", "remote_write", "remote_apply", "on"]),
        "Off lets replies go out before commits are on disk.";
    TcpKeepalivesCount "tcp_keepalives_count" Reload = "6", int(0, 127, UNITLESS),
        "How many lost probes end a connection; zero is the system's number.";
    TcpKeepalivesIdle "tcp_keepalives_idle" Reload = "1min", int(0, 32_767, SECONDS),
        "The silence after which a client is probed; zero is the system's.";
    TcpKeepalivesInterval "tcp_keepalives_interval" Reload = "10s", int(0, 32_767, SECONDS),
        "The time between probes; zero is the system's.";
    TcpUserTimeout "tcp_user_timeout" Reload = "0", TIMEOUT,
        "How long sent data may go unacknowledged; zero is the system's time.";
    TempFileLimit "temp_file_limit" Privileged = "-1", int(-1, MAX, BYTES_KB),
        "The disk space of a session's sorts and other spills; -1 is no limit.";
    TimeZone "TimeZone" Session reported = "UTC", SettingType::Text(time_zone),
        "The zone in which timestamps are read and shown.";
    TransactionBuffers "transaction_buffers" Server = "0", int(0, 131_072, BYTES_8KB),
        "The memory for the commit log; zero sizes it from the pool.";
    TransactionDeferrable "transaction_deferrable" Transaction = "off", BOOL, "Whether this transaction is deferrable.";
    TransactionIsolation "transaction_isolation" Transaction = "read committed", ISOLATION,
        "This transaction's isolation level.";
    TransactionReadOnly "transaction_read_only" Transaction = "off", BOOL, "Whether this transaction is read-only.";
    TransactionTimeout "transaction_timeout" Session = "0", TIMEOUT,
        "How long a transaction may last before its connection is ended.";
    UnixSocketDirectories "unix_socket_directories" Server = "/tmp", SettingType::List(any_text), "Where Unix sockets go.";
    UnixSocketGroup "unix_socket_group" Server = "", TEXT, "The group that owns the Unix sockets.";
    UnixSocketPermissions "unix_socket_permissions" Server = "0777", SettingType::Text(file_mode),
        "Who may reach the Unix sockets.";
    WalBuffers "wal_buffers" Server = "-1", int(-1, 262_143, BYTES_8KB),
        "The memory for the WAL's tail; -1 chooses a size.";
    WorkMem "work_mem" Session = AUTOMATIC, int(64, MAX, BYTES_KB), "The memory that a sort or a hash table may use.";
    WorkerThreads "worker_threads" Server = "0", int(0, 1024, UNITLESS),
        "How many threads serve clients; zero is one for each core.";
    XmlOption "xmloption" Session = "content", one_of(&["content", "document"]), "Has no effect.";
    ZeroDamagedPages "zero_damaged_pages" Privileged = "off", BOOL,
        "Whether a scan of a table leaves out the rows of a damaged page, with a warning.";
    // For the planner, the buffers and the vacuum of PostgreSQL. Applications and scripts set them.
    EnableAsyncAppend "enable_async_append" Session = "on", BOOL, "Has no effect.";
    EnableDistinctReordering "enable_distinct_reordering" Session = "on", BOOL, "Has no effect.";
    EnableGathermerge "enable_gathermerge" Session = "on", BOOL, "Has no effect.";
    EnableGroupByReordering "enable_group_by_reordering" Session = "on", BOOL, "Has no effect.";
    EnableIncrementalSort "enable_incremental_sort" Session = "on", BOOL, "Off makes a sort ignore any order that its rows have.";
    EnableMaterial "enable_material" Session = "on", BOOL, "Has no effect.";
    EnableMemoize "enable_memoize" Session = "on", BOOL, "Off keeps correlated plans from remembering their rows.";
    EnableParallelAppend "enable_parallel_append" Session = "on", BOOL, "Has no effect.";
    EnableParallelHash "enable_parallel_hash" Session = "on", BOOL, "Has no effect.";
    EnablePartitionPruning "enable_partition_pruning" Session = "on", BOOL, "Has no effect.";
    EnablePresortedAggregate "enable_presorted_aggregate" Session = "on", BOOL, "Has no effect.";
    EnableSelfJoinElimination "enable_self_join_elimination" Session = "on", BOOL, "Off keeps needless joins of a table to itself.";
    EnableTidscan "enable_tidscan" Session = "on", BOOL, "Has no effect.";
    EnablePartitionwiseAggregate "enable_partitionwise_aggregate" Session = "off", BOOL, "Has no effect.";
    EnablePartitionwiseJoin "enable_partitionwise_join" Session = "off", BOOL, "Has no effect.";
    Geqo "geqo" Session = "on", BOOL, "Has no effect.";
    ParallelLeaderParticipation "parallel_leader_participation" Session = "on", BOOL, "Has no effect.";
    CpuIndexTupleCost "cpu_index_tuple_cost" Session = "0.005", COST, "Has no effect.";
    CpuOperatorCost "cpu_operator_cost" Session = "0.0025", COST, "Has no effect.";
    CpuTupleCost "cpu_tuple_cost" Session = "0.01", COST, "Has no effect.";
    CursorTupleFraction "cursor_tuple_fraction" Session = "0.1", COST, "Has no effect.";
    HashMemMultiplier "hash_mem_multiplier" Session = "2", COST, "Has no effect.";
    JitAboveCost "jit_above_cost" Session = "100000", COST, "Has no effect.";
    ParallelSetupCost "parallel_setup_cost" Session = "1000", COST, "Has no effect.";
    ParallelTupleCost "parallel_tuple_cost" Session = "0.1", COST, "Has no effect.";
    RandomPageCost "random_page_cost" Session = "4", COST, "Has no effect.";
    SeqPageCost "seq_page_cost" Session = "1", COST, "Has no effect.";
    DefaultStatisticsTarget "default_statistics_target" Session = "100", int(0, MAX, UNITLESS), "Has no effect.";
    FromCollapseLimit "from_collapse_limit" Session = "8", int(0, MAX, UNITLESS), "Has no effect.";
    GeqoThreshold "geqo_threshold" Session = "12", int(0, MAX, UNITLESS), "Has no effect.";
    JoinCollapseLimit "join_collapse_limit" Session = "8", int(0, MAX, UNITLESS), "Has no effect.";
    MaxParallelMaintenanceWorkers "max_parallel_maintenance_workers" Session = "2", int(0, MAX, UNITLESS), "Has no effect.";
    MaxParallelWorkers "max_parallel_workers" Session = "8", int(0, MAX, UNITLESS), "Has no effect.";
    MaxParallelWorkersPerGather "max_parallel_workers_per_gather" Session = "2", int(0, MAX, UNITLESS), "Has no effect.";
    EffectiveCacheSize "effective_cache_size" Session = "4GB", int(0, MAX, BYTES_8KB), "Has no effect.";
    MinParallelIndexScanSize "min_parallel_index_scan_size" Session = "512kB", int(0, MAX, BYTES_8KB), "Has no effect.";
    MinParallelTableScanSize "min_parallel_table_scan_size" Session = "8MB", int(0, MAX, BYTES_8KB), "Has no effect.";
    TempBuffers "temp_buffers" Session = "8MB", int(0, MAX, BYTES_8KB), "Has no effect.";
    VacuumCostDelay "vacuum_cost_delay" Session = "0", int(0, 100, MILLISECONDS), "Has no effect.";
    PlanCacheMode "plan_cache_mode" Session = "auto", one_of(&["auto", "force_generic_plan", "force_custom_plan"]), "Has no effect.";
    DebugParallelQuery "debug_parallel_query" Session = "off", one_of(&["off", "on", "regress"]), "Has no effect.";
    ConstraintExclusion "constraint_exclusion" Session = "partition", one_of(&["partition", "on", "off"]), "Has no effect.";
}

/// These tell of the server's machine, so not every role may read them.
pub(crate) const CONFIDENTIAL: [Id; 6] = [
    Id::ArchiveTo,
    Id::ConfigFile,
    Id::DataDirectory,
    Id::HbaFile,
    Id::SslMinProtocolVersion,
    Id::UnixSocketDirectories,
];

impl Setting {
    pub fn default_value(&self) -> types::Value {
        static MEMORY_KB: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| base::machine::memory_bytes() >> 10);
        let text = match self.name {
            "shared_buffers" => &format!("{}MB", (*MEMORY_KB / 4 / 1024).max(16)),
            "work_mem" => &format!("{}MB", (*MEMORY_KB / 1024 / 1024).clamp(4, 64)),
            "max_connections" => &((*MEMORY_KB / 1024 / 4).clamp(100, 10_000) / 100 * 100).to_string(),
            _ => self.default,
        };
        self.kind.read(self.name, text).expect("a default is valid")
    }

    pub fn has_effect(&self) -> bool {
        self.description != "Has no effect."
    }
}

fn any_text(text: &str) -> Result<String> {
    Ok(text.to_owned())
}

fn application_name(name: &str) -> Result<String> {
    let printable =
        |byte: u8| if matches!(byte, b' '..=b'~') { char::from(byte).into() } else { format!("\\x{byte:02x}") };
    Ok(types::string::clip_name(name).bytes().map(printable).collect())
}

fn login_steps(text: &str) -> Result<String> {
    const STEPS: [&str; 6] = ["", "all", "receipt", "authentication", "authorization", "setup_durations"];
    let is_step = |step: &str| STEPS.iter().any(|known| known.eq_ignore_ascii_case(step.trim()));
    if types::scalar::parse_bool(text).is_none() && !text.split(',').all(is_step) {
        base::bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"log_connections\": \"{text}\"");
    }
    Ok(text.to_owned())
}

/// As in PostgreSQL, the number is octal only if it begins with a zero.
fn file_mode(text: &str) -> Result<String> {
    let mode = u32::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok().filter(|&mode| mode <= 0o777);
    let invalid = || base::error!(INVALID_PARAMETER_VALUE, "\"{text}\" is no mode from 0000 to 0777");
    mode.map(|mode| format!("{mode:04o}")).ok_or_else(invalid)
}

fn encoding(name: &str) -> Result<String> {
    types::Encoding::named(name).map(|encoding| encoding.name.to_owned())
}

fn always_on(value: &str) -> Result<String> {
    match types::scalar::parse_bool(value) {
        Some(true) => Ok("on".into()),
        _ => Err(Error::unsupported(format_args!("standard_conforming_strings = {value}"))),
    }
}

/// A name that is not built in may be that of a user's configuration, which only a session can look up.
fn search_language(text: &str) -> Result<String> {
    let name = text.to_ascii_lowercase().replace('"', "");
    match name.rsplit_once('.').unwrap_or(("pg_catalog", &name)) {
        ("pg_catalog", name) if search::Language::named(name).is_some() => Ok(format!("pg_catalog.{name}")),
        _ => Ok(text.to_owned()),
    }
}
