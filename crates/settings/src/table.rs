//! The settings that act, each declared once, with PostgreSQL's name, category, unit and range. `inert.rs` has the rest.

use base::{Error, Result};

use super::declare::{AUTOMATIC, BOOL, LIST, MAX, SHARE, Setting, SettingContext, TEXT, TIMEOUT, int, one_of};
use super::formats::{c_locale, complete_date_style, planner_rules, time_zone};
use super::kind::{BYTES_8KB, BYTES_KB, BYTES_MB, MILLISECONDS, OCTAL, SECONDS, SettingType, UNITLESS};

macro_rules! settings {
    ($($category:literal {
        $($id:ident $name:literal $scope:ident $($reported:ident $($only:ident)?)?
            = $default:expr, $kind:expr, $description:literal;)*
    })*) => {
        /// Indexes [`TABLE`].
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Id { $($($id,)*)* }

        pub(crate) static TABLE: &[Setting] = &[$($(Setting {
            name: $name,
            category: $category,
            scope: SettingContext::$scope,
            reported: !stringify!($($reported)?).is_empty(),
            has_one_value: !stringify!($($($only)?)?).is_empty(),
            default: $default,
            kind: $kind,
            description: $description,
        },)*)*];
    };
}

const ISOLATION: SettingType = one_of(&["serializable", "repeatable read", "read committed", "read uncommitted"]);
const MESSAGE_LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"];
const LOG_LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "info", "notice", "warning", "error", "log", "fatal", "panic"];

settings! {
    "Client Connection Defaults / Locale and Formatting" {
        ClientEncoding "client_encoding" Session reported = "UTF8", SettingType::Text(encoding),
            "The client's character encoding.";
        DateStyle "DateStyle" Session reported = "ISO, MDY", SettingType::List(|text| complete_date_style(text, "")),
            "The text form of dates.";
        DefaultTextSearchConfig "default_text_search_config" Session = "pg_catalog.english",
            SettingType::Text(search_language), "The configuration of text search, where none is named.";
        ExtraFloatDigits "extra_float_digits" Session = "1", int(-15, 3, UNITLESS),
            "Above zero, floats print exactly; otherwise it takes digits away.";
        IcuValidationLevel "icu_validation_level" Session = "warning",
            one_of(&["disabled", "debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"]),
            "How an ICU locale of an unknown language is reported.";
        InitialLocale "initial_locale" Server = "C.UTF-8",
            SettingType::Text(|name| types::Locale::named(name).map(|_| name.into())),
            "The locale of the databases of a new data directory: ICU's, such as en-US, or libc's, such as en_US.UTF-8.";
        IntervalStyle "IntervalStyle" Session reported = "postgres",
            one_of(&["postgres", "postgres_verbose", "sql_standard", "iso_8601"]), "The text form of intervals.";
        LcMessages "lc_messages" Session = "C", SettingType::Text(c_locale), "The language of messages.";
        LcMonetary "lc_monetary" Session = "C", SettingType::Text(c_locale), "The locale in which money is written.";
        LcNumeric "lc_numeric" Session = "C", SettingType::Text(c_locale),
            "The locale in which to_char writes numbers.";
        LcTime "lc_time" Session = "C", SettingType::Text(c_locale), "The locale in which to_char writes dates.";
        TimeZone "TimeZone" Session reported = "UTC", SettingType::Text(time_zone),
            "The zone in which timestamps are read and shown.";
    }
    "Client Connection Defaults / Statement Behavior" {
        ByteaOutput "bytea_output" Session = "hex", one_of(&["escape", "hex"]), "The text form of bytea.";
        CheckFunctionBodies "check_function_bodies" Session = "on", BOOL,
            "Whether CREATE FUNCTION checks a body that is given as a string.";
        ClientMinMessages "client_min_messages" Session = "notice", one_of(MESSAGE_LEVELS),
            "The least severe message that the client is sent.";
        CreateroleSelfGrant "createrole_self_grant" Session = "", SettingType::Text(self_grants),
            "What a role that is no superuser gets in each role that it creates: set, inherit or both.";
        DefaultTablespace "default_tablespace" Session = "", TEXT, "Where new tables and indexes are kept.";
        DefaultTransactionDeferrable "default_transaction_deferrable" Session = "off", BOOL,
            "Whether new transactions are deferrable.";
        DefaultTransactionIsolation "default_transaction_isolation" Session = "read committed", ISOLATION,
            "The isolation level of new transactions.";
        DefaultTransactionReadOnly "default_transaction_read_only" Session reported = "off", BOOL,
            "Whether new transactions are read-only.";
        IdleInTransactionSessionTimeout "idle_in_transaction_session_timeout" Session = "0", TIMEOUT,
            "How long a client may be silent within a transaction.";
        IdleSessionTimeout "idle_session_timeout" Session = "0", TIMEOUT,
            "How long a client may be silent outside a transaction.";
        LockTimeout "lock_timeout" Session = "0", TIMEOUT, "How long a lock is awaited.";
        RestrictRelationKinds "restrict_nonsystem_relation_kind" Session = "",
            SettingType::List(|text| words_among(text, &["view", "foreign-table"])),
            "With view, a statement may not read or write the views of users.";
        RowSecurity "row_security" Session = "on", BOOL, "If off, a query that policies would apply to fails.";
        SearchPath "search_path" Session reported = "\"$user\", public", SettingType::Names,
            "The schemas in which unqualified names are sought.";
        SessionReplicationRole "session_replication_role" Privileged = "origin",
            one_of(&["origin", "replica", "local"]), "With replica, foreign keys and ordinary triggers are off.";
        StatementTimeout "statement_timeout" Session = "0", TIMEOUT, "How long a statement may run.";
        TransactionDeferrable "transaction_deferrable" Transaction = "off", BOOL,
            "Whether this transaction is deferrable.";
        TransactionIsolation "transaction_isolation" Transaction = "read committed", ISOLATION,
            "This transaction's isolation level.";
        TransactionReadOnly "transaction_read_only" Transaction = "off", BOOL, "Whether this transaction is read-only.";
        TransactionTimeout "transaction_timeout" Session = "0", TIMEOUT,
            "How long a transaction may last before its connection is ended.";
        XmlOption "xmloption" Session = "content", one_of(&["content", "document"]),
            "Whether text that becomes XML must be a whole document.";
    }
    "Connections and Authentication / Authentication" {
        AuthenticationTimeout "authentication_timeout" Reload = "1min", int(1, 600, SECONDS),
            "How long a client may take to log in.";
        PasswordEncryption "password_encryption" Session = "scram-sha-256",
            SettingType::Choice(&["md5", "scram-sha-256"], &["md5"]), "How passwords are kept.";
        ScramIterations "scram_iterations" Session reported = "4096", int(1, MAX, UNITLESS),
            "How many times a new password is hashed.";
    }
    "Connections and Authentication / Connection Settings" {
        ListenAddresses "listen_addresses" Server = "localhost", LIST,
            "Where to listen; * is every address.";
        MaxConnections "max_connections" Server = AUTOMATIC, int(1, 262_143, UNITLESS),
            "How many clients may be connected.";
        MaxPendingLogins "max_pending_logins" Reload = "1000", int(1, 262_143, UNITLESS),
            "How many clients may be logging in; one more displaces the slowest.";
        MetricsAddress "metrics_address" Server = "127.0.0.1", TEXT, "The address of the HTTP port.";
        MetricsPort "metrics_port" Server = "-1", int(-1, 65_535, UNITLESS),
            "The HTTP port for metrics and health; -1 is none.";
        Port "port" Server = "5432", int(0, 65_535, UNITLESS), "The port; zero picks a free one.";
        ReservedConnections "reserved_connections" Server = "0", int(0, 262_143, UNITLESS),
            "How many more of the connections only members of pg_use_reserved_connections may take.";
        SuperuserReservedConnections "superuser_reserved_connections" Server = "3", int(0, 262_143, UNITLESS),
            "How many of the connections only superusers may take.";
        UnixSocketDirectories "unix_socket_directories" Server = "/tmp", LIST,
            "Where Unix sockets go.";
        UnixSocketGroup "unix_socket_group" Server = "", TEXT, "The group that owns the Unix sockets.";
        UnixSocketPermissions "unix_socket_permissions" Server = "0777", int(0, 511, OCTAL),
            "Who may reach the Unix sockets.";
    }
    "Connections and Authentication / SSL" {
        Ssl "ssl" Reload = AUTOMATIC, BOOL,
            "Whether TLS is offered; automatic, or auto, is with a certificate or a remote address.";
        SslCaFile "ssl_ca_file" Reload = "", TEXT, "The authorities that sign clients' certificates.";
        SslCertFile "ssl_cert_file" Reload = "server.crt", TEXT, "The certificate, and its chain.";
        SslCrlFile "ssl_crl_file" Reload = "", TEXT, "The lists of clients' certificates that are revoked.";
        SslKeyFile "ssl_key_file" Reload = "server.key", TEXT, "The certificate's private key.";
        SslMinProtocolVersion "ssl_min_protocol_version" Reload = "TLSv1.2",
            SettingType::Choice(&["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"], &["TLSv1", "TLSv1.1"]),
            "The oldest TLS that is allowed.";
    }
    "Connections and Authentication / TCP Settings" {
        TcpKeepalivesCount "tcp_keepalives_count" Session = "6", int(0, MAX, UNITLESS),
            "How many lost probes end a connection; zero is the system's number.";
        TcpKeepalivesIdle "tcp_keepalives_idle" Session = "1min", int(0, MAX, SECONDS),
            "The silence after which a client is probed; zero is the system's.";
        TcpKeepalivesInterval "tcp_keepalives_interval" Session = "10s", int(0, MAX, SECONDS),
            "The time between probes; zero is the system's.";
        TcpUserTimeout "tcp_user_timeout" Session = "0", TIMEOUT,
            "How long sent data may go unacknowledged; zero is the system's time.";
    }
    "Customized Options" {
        Autoprewarm "pg_prewarm.autoprewarm" Server = "on", BOOL,
            "Whether the pages that were in the pool are loaded again after a restart.";
        StatementsMax "pg_stat_statements.max" Reload = "5000", int(100, MAX, UNITLESS),
            "How many statements are counted.";
        StatementsTrack "pg_stat_statements.track" Privileged = "top",
            SettingType::Choice(&["none", "top", "all"], &["all"]), "Whether statements are counted.";
        SimilarityThreshold "pg_trgm.similarity_threshold" Session = "0.3", SHARE, "The similarity that % asks for.";
        StrictWordThreshold "pg_trgm.strict_word_similarity_threshold" Session = "0.5", SHARE,
            "The similarity that <<% asks for.";
        WordThreshold "pg_trgm.word_similarity_threshold" Session = "0.6", SHARE, "The similarity that <% asks for.";
        CheckAsserts "plpgsql.check_asserts" Session = "on", BOOL, "Whether ASSERT is checked.";
        ExtraErrors "plpgsql.extra_errors" Session = "none",
            SettingType::List(|text| {
                words_among(text, &["none", "all", "shadowed_variables", "strict_multi_assignment", "too_many_rows"])
            }),
            "Makes errors of too_many_rows and strict_multi_assignment. shadowed_variables is not checked.";
        VariableConflict "plpgsql.variable_conflict" Session = "error",
            one_of(&["error", "use_variable", "use_column"]),
            "What a name means that both a column and a variable have.";
    }
    "Developer Options" {
        ZeroDamagedPages "zero_damaged_pages" Privileged = "off", BOOL,
            "Whether a scan of a table leaves out the rows of a damaged page, with a warning.";
    }
    "Error Handling" {
        ExitOnError "exit_on_error" Session = "off", BOOL, "Whether any error ends the session.";
    }
    "File Locations" {
        ConfigFile "config_file" Server = "postgresql.conf", TEXT, "The file of settings.";
        DataDirectory "data_directory" Fixed = "", TEXT, "The data directory.";
        HbaFile "hba_file" Reload = "pg_hba.conf", TEXT, "The file of rules for who may connect, and how.";
        IdentFile "ident_file" Reload = "pg_ident.conf", TEXT,
            "The file that maps the names in certificates, and of system users, to roles.";
    }
    "Lock Management" {
        DeadlockTimeout "deadlock_timeout" Privileged = "1s", int(1, MAX, MILLISECONDS),
            "How long a lock is awaited before looking for a deadlock.";
    }
    "Preset Options" {
        InHotStandby "in_hot_standby" Fixed reported = "off", BOOL, "Whether this is a standby.";
        IntegerDatetimes "integer_datetimes" Fixed reported = "on", BOOL, "Timestamps are integers.";
        ServerEncoding "server_encoding" Fixed reported = "UTF8", TEXT, "The encoding of stored text.";
        ServerVersion "server_version" Fixed reported = functions::SERVER_VERSION, TEXT,
            "The release of PostgreSQL that the server follows.";
    }
    "Query Tuning / Planner Method Configuration" {
        DisabledPlannerRules "disabled_planner_rules" Session = "", SettingType::Text(planner_rules),
            "Rewrites and kinds of plan that the planner is not to use, by name.";
        EnableBitmapscan "enable_bitmapscan" Session = "on", BOOL, "Off keeps the planner from combining indexes.";
        EnableHashagg "enable_hashagg" Session = "on", BOOL, "Off makes the planner avoid grouping by hashing.";
        EnableHashjoin "enable_hashjoin" Session = "on", BOOL, "Off makes the planner avoid hash joins.";
        EnableIncrementalSort "enable_incremental_sort" Session = "on", BOOL,
            "Off makes a sort ignore any order that its rows have.";
        EnableIndexonlyscan "enable_indexonlyscan" Session = "on", BOOL, "Off makes every index scan read the table.";
        EnableIndexscan "enable_indexscan" Session = "on", BOOL, "Off makes the planner avoid index scans.";
        EnableMemoize "enable_memoize" Session = "on", BOOL, "Off keeps correlated plans from remembering their rows.";
        EnableMergejoin "enable_mergejoin" Session = "on", BOOL, "Off makes the planner avoid merge joins.";
        EnableNestloop "enable_nestloop" Session = "on", BOOL, "Off makes the planner avoid nested loops.";
        EnableSelfJoinElimination "enable_self_join_elimination" Session = "on", BOOL,
            "Off keeps needless joins of a table to itself.";
        EnableSeqscan "enable_seqscan" Session = "on", BOOL, "Off makes the planner avoid scanning whole tables.";
        EnableSort "enable_sort" Session = "on", BOOL, "Off makes the planner avoid sorting.";
    }
    "Reporting and Logging / What to Log" {
        ApplicationName "application_name" Session reported = "", SettingType::Text(application_name),
            "The name that the client goes by.";
        LogCheckpoints "log_checkpoints" Reload = "on", BOOL, "Whether checkpoints are logged.";
        LogConnections "log_connections" PrivilegedLogin = "", SettingType::List(login_steps),
            "Which steps of a login are logged: receipt, authentication, authorization, or all.";
        LogDisconnections "log_disconnections" PrivilegedLogin = "off", BOOL,
            "Whether the end of each session is logged.";
        LogLockWaits "log_lock_waits" Privileged = "on", BOOL, "Whether a wait beyond deadlock_timeout is logged.";
        LogStatement "log_statement" Privileged = "none", one_of(&["none", "ddl", "mod", "all"]),
            "Which statements are logged before they run.";
    }
    "Reporting and Logging / When to Log" {
        LogMinDurationStatement "log_min_duration_statement" Privileged = "-1", int(-1, MAX, MILLISECONDS),
            "Statements that take this long are logged; -1 logs none.";
        LogMinErrorStatement "log_min_error_statement" Privileged = "error", one_of(LOG_LEVELS),
            "The least severe message that is logged with its statement.";
        LogMinMessages "log_min_messages" Privileged = "warning", one_of(LOG_LEVELS),
            "The least severe message of a session that is logged.";
    }
    "Reporting and Logging / Where to Log" {
        LogDestination "log_destination" Reload = "stderr", SettingType::Text(log_destination),
            "Whether the server log on standard error is text or JSON.";
    }
    "Resource Usage / Background Writer" {
        BgwriterFlushAfter "bgwriter_flush_after" Server = "0", int(0, 256, BYTES_8KB),
            "How much the background writer writes before it starts write-back; zero leaves that to checkpoints.";
        BgwriterFreeList "bgwriter_free_list" Server = "on", BOOL,
            "Whether the background writer keeps clean buffers ready.";
    }
    "Resource Usage / Disk" {
        MaxSnapshotUndo "max_snapshot_undo" Reload = "0", int(0, MAX, BYTES_MB),
            "The undo that an old snapshot may keep before its session is ended; zero is no limit.";
        TempFileLimit "temp_file_limit" Privileged = "-1", int(-1, MAX, BYTES_KB),
            "The disk space of a session's sorts and other spills; -1 is no limit.";
    }
    "Resource Usage / I/O" {
        DirectIo "direct_io" Server = "auto", one_of(&["auto", "on", "off"]),
            "Whether pages bypass the operating system's cache; auto uses that cache while it saves reads.";
        IoMethod "io_method" Server = AUTOMATIC, one_of(&["sync", "worker", "io_uring"]),
            "With io_uring, workers queue reads and writes in the kernel; otherwise threads wait for them.";
    }
    "Resource Usage / Memory" {
        MaxPreparedTransactions "max_prepared_transactions" Server = "100", int(0, 262_143, UNITLESS),
            "How many transactions may be prepared.";
        SharedBuffers "shared_buffers" Server = AUTOMATIC, int(128, MAX / 2, BYTES_8KB), "The size of the buffer pool.";
        TransactionBuffers "transaction_buffers" Server = "0", int(0, 131_072, BYTES_8KB),
            "The memory for the commit log; zero sizes it from the pool.";
        WorkMem "work_mem" Session = AUTOMATIC, int(64, MAX, BYTES_KB),
            "The memory that a sort or a hash table may use.";
    }
    "Resource Usage / Worker Processes" {
        BusyPoll "busy_poll" Server = AUTOMATIC, BOOL,
            "Whether a worker that has just been busy looks for more work for a moment before it sleeps.";
        WorkerThreads "worker_threads" Server = "0", int(0, 1024, UNITLESS),
            "How many threads serve clients; zero is one for each core.";
    }
    "Statistics / Cumulative Query and Index Statistics" {
        TrackActivities "track_activities" Privileged = "on", BOOL,
            "Off keeps the session's statements out of pg_stat_activity.";
    }
    "Statistics / Monitoring" {
        ComputeQueryId "compute_query_id" Privileged = "auto", one_of(&["auto", "regress", "on", "off"]),
            "Off leaves query_id out of pg_stat_activity.";
    }
    "Ungrouped" {
        IsSuperuser "is_superuser" Fixed reported = "off", BOOL, "Whether the user is a superuser.";
        Role "role" Identity = "none", TEXT, "The role whose privileges count, if it is another than the session's.";
        SessionAuthorization "session_authorization" Identity reported = "", TEXT, "The role that the session is for.";
    }
    "Version and Platform Compatibility / Other Platforms and Clients" {
        AllowAlterSystem "allow_alter_system" Reload = "on", BOOL, "Whether ALTER SYSTEM may be used.";
        TransformNullEquals "transform_null_equals" Session = "off", BOOL, "Whether x = NULL is read as x IS NULL.";
    }
    "Version and Platform Compatibility / Previous PostgreSQL Versions" {
        BackslashQuote "backslash_quote" Session = "safe_encoding",
            SettingType::Choice(&["safe_encoding", "on", "off"], &["off"]),
            "With on, a backslash may escape a quote even under a client encoding in which that is unsafe.";
        StandardConformingStrings "standard_conforming_strings" Session reported only = "on", BOOL,
            "Backslashes in plain strings stand for themselves.";
    }
    "Write-Ahead Log / Archiving" {
        ArchiveTimeout "archive_timeout" Reload = "10s", int(0, MAX / 2, SECONDS),
            "The longest that WAL waits to be archived; zero waits for 16 MB.";
        ArchiveTo "archive_to" Server = "", TEXT, "The directory or the s3:// URL where the WAL is archived.";
    }
    "Write-Ahead Log / Checkpoints" {
        CheckpointCompletionTarget "checkpoint_completion_target" Server = "0.9", SHARE,
            "The share of the interval over which a checkpoint spreads its writes.";
        CheckpointFlushAfter "checkpoint_flush_after" Server = "256kB", int(0, 256, BYTES_8KB),
            "How much a checkpoint writes before it starts write-back.";
        CheckpointSort "checkpoint_sort" Server = "on", BOOL, "Whether a checkpoint writes pages in file order.";
        CheckpointTimeout "checkpoint_timeout" Server = "5min", int(1, 86_400, SECONDS),
            "The longest time between checkpoints.";
        MaxWalSize "max_wal_size" Server = "1GB", int(2, MAX, BYTES_MB),
            "The size of the WAL that checkpoints aim to stay within.";
    }
    "Write-Ahead Log / Settings" {
        CommitGroupUpdate "commit_group_update" Server = "on", BOOL,
            "Whether concurrent commits are published as a group.";
        SynchronousCommit "synchronous_commit" Session = "on",
            one_of(&["local", "remote_write", "remote_apply", "on", "off"]),
            "Off lets replies go out before commits are on disk.";
        WalBuffers "wal_buffers" Server = "-1", int(-1, 262_143, BYTES_8KB),
            "The memory for the WAL's tail; -1 chooses a size.";
    }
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

fn encoding(name: &str) -> Result<String> {
    types::Encoding::named(name).map(|encoding| encoding.name.to_owned())
}

/// A list of some of the `known` words.
fn words_among(text: &str, known: &[&str]) -> Result<String> {
    let mut words = text.split(',').map(|word| word.trim().trim_matches('"')).filter(|word| !word.is_empty());
    match words.find(|word| !known.iter().any(|it| it.eq_ignore_ascii_case(word))) {
        Some(unknown) => Err(base::error!(INVALID_PARAMETER_VALUE, "unrecognized key word: \"{unknown}\"")),
        None => Ok(text.to_ascii_lowercase()),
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

fn log_destination(text: &str) -> Result<String> {
    let destination = text.to_ascii_lowercase();
    match &*destination {
        "stderr" | "jsonlog" => Ok(destination),
        "csvlog" | "syslog" => Err(Error::unsupported(format_args!("log_destination = {text}"))),
        _ => base::bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"log_destination\": \"{text}\""),
    }
}

fn self_grants(text: &str) -> Result<String> {
    let are_known = |words: Vec<String>| words.iter().all(|word| ["set", "inherit"].contains(&&*word.to_lowercase()));
    if !super::kind::split_names(text).is_some_and(are_known) {
        base::bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"createrole_self_grant\": \"{text}\"");
    }
    Ok(text.to_owned())
}
