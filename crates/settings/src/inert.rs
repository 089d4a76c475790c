//! The settings of PostgreSQL that no code here reads. Tools show them, and applications and scripts set them. They cost a
//! session nothing until it sets one.
//!
//! Each has the value that leads a tool to behave rightly. Most take any value, which can change no result and weaken no guard.
//! One that is marked `only` refuses all but its own.

use base::{Result, bail};

use super::declare::{BOOL, LIST, MAX, SHARE, Setting, SettingContext, TEXT, TIMEOUT, int, one_of, real};
use super::kind::{BYTES, BYTES_8KB, BYTES_KB, BYTES_MB, MILLISECONDS, MINUTES, OCTAL, SECONDS, SettingType, UNITLESS};

macro_rules! inert {
    (@usual) => { "Has no effect in Trunkline." };
    (@usual only) => { "Trunkline supports only this value." };
    ($($category:literal {
        $($name:literal $scope:ident $($only:ident)? = $default:expr, $kind:expr $(, $description:literal)?;)*
    })*) => {
        pub(crate) static INERT: &[Setting] = &[$($(Setting {
            name: $name,
            category: $category,
            scope: SettingContext::$scope,
            reported: false,
            has_one_value: !stringify!($($only)?).is_empty(),
            default: $default,
            kind: $kind,
            description: [$($description,)? inert!(@usual $($only)?)][0],
        },)*)*];
    };
}

const COST: SettingType = real(0.0, f64::MAX);

inert! {
    "Client Connection Defaults / Locale and Formatting" {
        "timezone_abbreviations" Session only = "Default", TEXT;
    }
    "Client Connection Defaults / Other Defaults" {
        "dynamic_library_path" Privileged = "$libdir", TEXT;
        "extension_control_path" Privileged = "$system", TEXT;
        "gin_fuzzy_search_limit" Session = "0", int(0, MAX, UNITLESS);
    }
    "Client Connection Defaults / Shared Library Preloading" {
        "jit_provider" Server = "", TEXT;
        "local_preload_libraries" Session only = "", LIST;
        "session_preload_libraries" Privileged only = "", LIST;
        "shared_preload_libraries" Server only = "pg_stat_statements", LIST,
            "No library can be loaded, and pg_stat_statements is built in.";
    }
    "Client Connection Defaults / Statement Behavior" {
        "default_table_access_method" Session = "heap", SettingType::Text(table_access_method);
        "default_toast_compression" Session = "pglz", one_of(&["pglz", "lz4"]);
        "event_triggers" Privileged = "on", BOOL;
        "gin_pending_list_limit" Session = "4096", int(64, MAX, BYTES_KB);
        "temp_tablespaces" Session = "", LIST;
        "xmlbinary" Session = "base64", one_of(&["base64", "hex"]);
    }
    "Connections and Authentication / Authentication" {
        "gss_accept_delegation" Reload = "off", BOOL;
        "krb_caseins_users" Reload = "off", BOOL;
        "krb_server_keyfile" Reload = "", TEXT;
        "md5_password_warnings" Session = "on", BOOL;
        "oauth_validator_libraries" Reload only = "", LIST;
    }
    "Connections and Authentication / Connection Settings" {
        "bonjour" Server only = "off", BOOL;
        "bonjour_name" Server = "", TEXT;
    }
    "Connections and Authentication / SSL" {
        "ssl_ciphers" Reload only = "HIGH:MEDIUM:+3DES:!aNULL", TEXT;
        "ssl_crl_dir" Reload only = "", TEXT;
        "ssl_dh_params_file" Reload = "", TEXT;
        "ssl_groups" Reload only = "X25519:prime256v1", TEXT;
        "ssl_max_protocol_version" Reload only = "", one_of(&["", "TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]);
        "ssl_passphrase_command" Reload only = "", TEXT;
        "ssl_passphrase_command_supports_reload" Reload = "off", BOOL;
        "ssl_prefer_server_ciphers" Reload = "on", BOOL;
        "ssl_tls13_ciphers" Reload only = "", TEXT;
    }
    "Connections and Authentication / TCP Settings" {
        "client_connection_check_interval" Session = "0", TIMEOUT;
    }
    "Developer Options" {
        "allow_in_place_tablespaces" Privileged only = "off", BOOL;
        "allow_system_table_mods" Privileged only = "off", BOOL;
        "backtrace_functions" Privileged = "", TEXT;
        "debug_discard_caches" Privileged = "0", int(0, 0, UNITLESS);
        "debug_io_direct" Server = "", LIST;
        "debug_logical_replication_streaming" Session = "buffered", one_of(&["buffered", "immediate"]);
        "debug_parallel_query" Session = "off", one_of(&["off", "on", "regress"]);
        "ignore_checksum_failure" Privileged only = "off", BOOL;
        "ignore_invalid_pages" Server only = "off", BOOL;
        "ignore_system_indexes" Login = "off", BOOL;
        "jit_debugging_support" PrivilegedLogin = "off", BOOL;
        "jit_dump_bitcode" Privileged = "off", BOOL;
        "jit_expressions" Session = "on", BOOL;
        "jit_profiling_support" PrivilegedLogin = "off", BOOL;
        "jit_tuple_deforming" Session = "on", BOOL;
        "post_auth_delay" Login = "0", int(0, 2147, SECONDS);
        "pre_auth_delay" Reload = "0", int(0, 60, SECONDS);
        "remove_temp_files_after_crash" Reload = "on", BOOL;
        "send_abort_for_crash" Reload = "off", BOOL;
        "send_abort_for_kill" Reload = "off", BOOL;
        "trace_connection_negotiation" Server = "off", BOOL;
        "trace_notify" Session = "off", BOOL;
        "trace_sort" Session = "off", BOOL;
        "wal_consistency_checking" Privileged = "", LIST;
    }
    "Error Handling" {
        "data_sync_retry" Server only = "off", BOOL;
        "recovery_init_sync_method" Reload = "fsync", one_of(&["fsync", "syncfs"]);
        "restart_after_crash" Reload = "on", BOOL;
    }
    "File Locations" {
        "external_pid_file" Server only = "", TEXT;
    }
    "Lock Management" {
        "max_locks_per_transaction" Server = "64", int(10, MAX, UNITLESS);
        "max_pred_locks_per_page" Reload = "2", int(0, MAX, UNITLESS);
        "max_pred_locks_per_relation" Reload = "-2", int(-MAX - 1, MAX, UNITLESS);
        "max_pred_locks_per_transaction" Server = "64", int(10, MAX, UNITLESS);
    }
    "Preset Options" {
        "block_size" Fixed = "8192", int(8192, 8192, UNITLESS), "The size of a page.";
        "data_checksums" Fixed = "on", BOOL, "Every page has a checksum.";
        "data_directory_mode" Fixed = "0700", int(0, 511, OCTAL), "The mode that a new data directory gets.";
        "debug_assertions" Fixed = if cfg!(debug_assertions) { "on" } else { "off" }, BOOL,
            "Whether this is a build for debugging.";
        "huge_pages_status" Fixed = "off", one_of(&["off", "on", "unknown"]);
        "max_function_args" Fixed = "100", int(100, 100, UNITLESS), "The most arguments of a function.";
        "max_identifier_length" Fixed = "63", int(63, 63, UNITLESS), "The longest name, in bytes.";
        "max_index_keys" Fixed = "32", int(32, 32, UNITLESS), "The most columns in an index.";
        "num_os_semaphores" Fixed = "0", int(0, MAX, UNITLESS);
        "segment_size" Fixed = "131072", int(131_072, 131_072, BYTES_8KB);
        "server_version_num" Fixed = "180000", int(180_000, 180_000, UNITLESS), "That release, as a number.";
        "shared_memory_size" Fixed = "0", int(0, MAX, BYTES_MB);
        "shared_memory_size_in_huge_pages" Fixed = "-1", int(-1, MAX, UNITLESS);
        "ssl_library" Fixed = "rustls", TEXT, "The library that speaks TLS.";
        "wal_block_size" Fixed = "8192", int(8192, 8192, UNITLESS);
        "wal_segment_size" Fixed = "16777216", int(1_048_576, 1_073_741_824, BYTES), "The size of a file of the WAL.";
    }
    "Query Tuning / Genetic Query Optimizer" {
        "geqo" Session = "on", BOOL;
        "geqo_effort" Session = "5", int(1, 10, UNITLESS);
        "geqo_generations" Session = "0", int(0, MAX, UNITLESS);
        "geqo_pool_size" Session = "0", int(0, MAX, UNITLESS);
        "geqo_seed" Session = "0", SHARE;
        "geqo_selection_bias" Session = "2", real(1.5, 2.0);
        "geqo_threshold" Session = "12", int(2, MAX, UNITLESS);
    }
    "Query Tuning / Other Planner Options" {
        "constraint_exclusion" Session = "partition", one_of(&["partition", "on", "off"]);
        "cursor_tuple_fraction" Session = "0.1", SHARE;
        "default_statistics_target" Session = "100", int(1, 10_000, UNITLESS);
        "from_collapse_limit" Session = "8", int(1, MAX, UNITLESS);
        "jit" Session = "off", BOOL;
        "join_collapse_limit" Session = "8", int(1, MAX, UNITLESS);
        "plan_cache_mode" Session = "auto", one_of(&["auto", "force_generic_plan", "force_custom_plan"]);
        "recursive_worktable_factor" Session = "10", real(0.001, 1e6);
    }
    "Query Tuning / Planner Cost Constants" {
        "cpu_index_tuple_cost" Session = "0.005", COST;
        "cpu_operator_cost" Session = "0.0025", COST;
        "cpu_tuple_cost" Session = "0.01", COST;
        "effective_cache_size" Session = "4GB", int(1, MAX, BYTES_8KB);
        "jit_above_cost" Session = "100000", real(-1.0, f64::MAX);
        "jit_inline_above_cost" Session = "500000", real(-1.0, f64::MAX);
        "jit_optimize_above_cost" Session = "500000", real(-1.0, f64::MAX);
        "min_parallel_index_scan_size" Session = "512kB", int(0, 715_827_882, BYTES_8KB);
        "min_parallel_table_scan_size" Session = "8MB", int(0, 715_827_882, BYTES_8KB);
        "parallel_setup_cost" Session = "1000", COST;
        "parallel_tuple_cost" Session = "0.1", COST;
        "random_page_cost" Session = "4", COST;
        "seq_page_cost" Session = "1", COST;
    }
    "Query Tuning / Planner Method Configuration" {
        "enable_async_append" Session = "on", BOOL;
        "enable_distinct_reordering" Session = "on", BOOL;
        "enable_gathermerge" Session = "on", BOOL;
        "enable_group_by_reordering" Session = "on", BOOL;
        "enable_material" Session = "on", BOOL;
        "enable_parallel_append" Session = "on", BOOL;
        "enable_parallel_hash" Session = "on", BOOL;
        "enable_partition_pruning" Session = "on", BOOL;
        "enable_partitionwise_aggregate" Session = "off", BOOL;
        "enable_partitionwise_join" Session = "off", BOOL;
        "enable_presorted_aggregate" Session = "on", BOOL;
        "enable_tidscan" Session = "on", BOOL;
    }
    "Replication / Primary Server" {
        "synchronized_standby_slots" Reload only = "", LIST;
        "synchronous_standby_names" Reload only = "", TEXT;
    }
    "Replication / Sending Servers" {
        "idle_replication_slot_timeout" Reload = "0", int(0, MAX, SECONDS);
        "max_replication_slots" Server only = "0", int(0, 262_143, UNITLESS);
        "max_slot_wal_keep_size" Reload = "-1", int(-1, MAX, BYTES_MB);
        "max_wal_senders" Server only = "0", int(0, 262_143, UNITLESS);
        "output_plugin_libraries" Privileged = "", LIST;
        "track_commit_timestamp" Server only = "off", BOOL;
        "wal_keep_size" Reload = "0", int(0, MAX, BYTES_MB);
        "wal_sender_timeout" Session = "60000", TIMEOUT;
    }
    "Replication / Standby Servers" {
        "hot_standby" Server = "on", BOOL;
        "hot_standby_feedback" Reload = "off", BOOL;
        "max_standby_archive_delay" Reload = "30000", int(-1, MAX, MILLISECONDS);
        "max_standby_streaming_delay" Reload = "30000", int(-1, MAX, MILLISECONDS);
        "primary_conninfo" Reload only = "", TEXT;
        "primary_slot_name" Reload only = "", TEXT;
        "recovery_min_apply_delay" Reload = "0", TIMEOUT;
        "sync_replication_slots" Reload only = "off", BOOL;
        "wal_receiver_create_temp_slot" Reload = "off", BOOL;
        "wal_receiver_status_interval" Reload = "10", int(0, 2_147_483, SECONDS);
        "wal_receiver_timeout" Reload = "60000", TIMEOUT;
        "wal_retrieve_retry_interval" Reload = "5000", int(1, MAX, MILLISECONDS);
    }
    "Replication / Subscribers" {
        "max_active_replication_origins" Server = "10", int(0, 262_143, UNITLESS);
        "max_logical_replication_workers" Server = "4", int(0, 262_143, UNITLESS);
        "max_parallel_apply_workers_per_subscription" Reload = "2", int(0, 1024, UNITLESS);
        "max_sync_workers_per_subscription" Reload = "2", int(0, 262_143, UNITLESS);
    }
    "Reporting and Logging / Process Title" {
        "cluster_name" Server = "", TEXT;
        "update_process_title" Privileged = "off", BOOL;
    }
    "Reporting and Logging / What to Log" {
        "debug_pretty_print" Session = "on", BOOL;
        "debug_print_parse" Session = "off", BOOL;
        "debug_print_plan" Session = "off", BOOL;
        "debug_print_rewritten" Session = "off", BOOL;
        "log_autovacuum_min_duration" Reload = "600000", int(-1, MAX, MILLISECONDS);
        "log_duration" Privileged = "off", BOOL;
        "log_error_verbosity" Privileged = "default", one_of(&["terse", "default", "verbose"]);
        "log_hostname" Reload = "off", BOOL;
        "log_line_prefix" Reload = "", TEXT;
        "log_lock_failures" Privileged = "off", BOOL;
        "log_parameter_max_length" Privileged = "-1", int(-1, MAX / 2, BYTES);
        "log_parameter_max_length_on_error" Session = "0", int(-1, MAX / 2, BYTES);
        "log_recovery_conflict_waits" Reload = "off", BOOL;
        "log_replication_commands" Privileged = "off", BOOL;
        "log_temp_files" Privileged = "-1", int(-1, MAX, BYTES_KB);
        "log_timezone" Reload = "UTC", TEXT;
    }
    "Reporting and Logging / When to Log" {
        "log_min_duration_sample" Privileged = "-1", int(-1, MAX, MILLISECONDS);
        "log_startup_progress_interval" Reload = "10000", TIMEOUT;
        "log_statement_sample_rate" Privileged = "1", SHARE;
        "log_transaction_sample_rate" Privileged = "0", SHARE;
    }
    "Reporting and Logging / Where to Log" {
        "event_source" Server = "PostgreSQL", TEXT;
        "log_directory" Reload = "log", TEXT;
        "log_file_mode" Reload = "0600", int(0, 511, OCTAL);
        "log_filename" Reload = "postgresql-%Y-%m-%d_%H%M%S.log", TEXT;
        "log_rotation_age" Reload = "1440", int(0, 35_791_394, MINUTES);
        "log_rotation_size" Reload = "10240", int(0, MAX, BYTES_KB);
        "log_truncate_on_rotation" Reload = "off", BOOL;
        "logging_collector" Server only = "off", BOOL;
        "syslog_facility" Reload = "local0",
            one_of(&["local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"]);
        "syslog_ident" Reload = "postgres", TEXT;
        "syslog_sequence_numbers" Reload = "on", BOOL;
        "syslog_split_messages" Reload = "on", BOOL;
    }
    "Resource Usage / Background Writer" {
        "bgwriter_delay" Reload = "200", int(10, 10_000, MILLISECONDS);
        "bgwriter_lru_maxpages" Reload = "100", int(0, MAX / 2, UNITLESS);
        "bgwriter_lru_multiplier" Reload = "2", real(0.0, 10.0);
    }
    "Resource Usage / Disk" {
        "file_copy_method" Session = "copy", one_of(&["copy"]);
        "file_extend_method" Reload = "posix_fallocate", one_of(&["posix_fallocate", "write_zeros"]);
        "max_notify_queue_pages" Server = "1048576", int(64, MAX, UNITLESS);
    }
    "Resource Usage / I/O" {
        "backend_flush_after" Session = "0", int(0, 256, BYTES_8KB);
        "effective_io_concurrency" Session = "16", int(0, 1000, UNITLESS);
        "io_combine_limit" Session = "16", int(1, 128, BYTES_8KB);
        "io_max_combine_limit" Server = "16", int(1, 128, BYTES_8KB);
        "io_max_concurrency" Server = "-1", int(-1, 1024, UNITLESS);
        "io_workers" Reload = "3", int(1, 32, UNITLESS);
        "maintenance_io_concurrency" Session = "16", int(0, 1000, UNITLESS);
    }
    "Resource Usage / Kernel Resources" {
        "max_files_per_process" Server = "1000", int(64, MAX, UNITLESS);
    }
    "Resource Usage / Memory" {
        "autovacuum_work_mem" Reload = "-1", int(-1, MAX, BYTES_KB);
        "commit_timestamp_buffers" Server = "0", int(0, 131_072, BYTES_8KB);
        "dynamic_shared_memory_type" Server = "posix", one_of(&["posix", "sysv", "mmap"]);
        "hash_mem_multiplier" Session = "2", real(1.0, 1000.0);
        "huge_page_size" Server = "0", int(0, MAX, BYTES_KB);
        "huge_pages" Server = "off", one_of(&["off", "on", "try"]);
        "logical_decoding_work_mem" Session = "65536", int(64, MAX, BYTES_KB);
        "maintenance_work_mem" Session = "64MB", int(64, MAX, BYTES_KB);
        "max_stack_depth" Privileged = "2MB", int(100, MAX, BYTES_KB);
        "min_dynamic_shared_memory" Server = "0", int(0, MAX, BYTES_MB);
        "multixact_member_buffers" Server = "32", int(16, 131_072, BYTES_8KB);
        "multixact_offset_buffers" Server = "16", int(16, 131_072, BYTES_8KB);
        "notify_buffers" Server = "16", int(16, 131_072, BYTES_8KB);
        "serializable_buffers" Server = "32", int(16, 131_072, BYTES_8KB);
        "shared_memory_type" Server = "mmap", one_of(&["sysv", "mmap"]);
        "subtransaction_buffers" Server = "0", int(0, 131_072, BYTES_8KB);
        "temp_buffers" Session = "8MB", int(100, MAX / 2, BYTES_8KB);
        "vacuum_buffer_usage_limit" Session = "2048", int(0, 16_777_216, BYTES_KB);
    }
    "Resource Usage / Worker Processes" {
        "max_parallel_maintenance_workers" Session = "2", int(0, 1024, UNITLESS);
        "max_parallel_workers" Session = "8", int(0, 1024, UNITLESS);
        "max_parallel_workers_per_gather" Session = "2", int(0, 1024, UNITLESS);
        "max_worker_processes" Server = "8", int(0, 262_143, UNITLESS);
        "parallel_leader_participation" Session = "on", BOOL;
    }
    "Statistics / Cumulative Query and Index Statistics" {
        "stats_fetch_consistency" Session = "none", one_of(&["none", "cache", "snapshot"]);
        "track_activity_query_size" Server only = "1024", int(100, 1_048_576, BYTES);
        "track_cost_delay_timing" Privileged = "off", BOOL;
        "track_counts" Privileged = "on", BOOL;
        "track_functions" Privileged only = "none", one_of(&["none", "pl", "all"]);
        "track_io_timing" Privileged only = "off", BOOL;
        "track_wal_io_timing" Privileged only = "off", BOOL;
    }
    "Statistics / Monitoring" {
        "log_executor_stats" Privileged = "off", BOOL;
        "log_parser_stats" Privileged = "off", BOOL;
        "log_planner_stats" Privileged = "off", BOOL;
        "log_statement_stats" Privileged = "off", BOOL;
    }
    "Ungrouped" {
        "default_with_oids" Session only = "off", BOOL;
    }
    "Vacuuming / Automatic Vacuuming" {
        "autovacuum" Reload = "on", BOOL, "Has no effect in Trunkline, where purge always removes dead rows.";
        "autovacuum_analyze_scale_factor" Reload = "0.1", real(0.0, 100.0);
        "autovacuum_analyze_threshold" Reload = "50", int(0, MAX, UNITLESS);
        "autovacuum_freeze_max_age" Server = "200000000", int(100_000, 2_000_000_000, UNITLESS);
        "autovacuum_max_workers" Reload = "3", int(1, 262_143, UNITLESS);
        "autovacuum_multixact_freeze_max_age" Server = "400000000", int(10_000, 2_000_000_000, UNITLESS);
        "autovacuum_naptime" Reload = "60", int(1, 2_147_483, SECONDS);
        "autovacuum_vacuum_cost_delay" Reload = "2", SettingType::Real { min: -1.0, max: 100.0, unit: MILLISECONDS };
        "autovacuum_vacuum_cost_limit" Reload = "-1", int(-1, 10_000, UNITLESS);
        "autovacuum_vacuum_insert_scale_factor" Reload = "0.2", real(0.0, 100.0);
        "autovacuum_vacuum_insert_threshold" Reload = "1000", int(-1, MAX, UNITLESS);
        "autovacuum_vacuum_max_threshold" Reload = "100000000", int(-1, MAX, UNITLESS);
        "autovacuum_vacuum_scale_factor" Reload = "0.2", real(0.0, 100.0);
        "autovacuum_vacuum_threshold" Reload = "50", int(0, MAX, UNITLESS);
        "autovacuum_worker_slots" Server = "16", int(1, 262_143, UNITLESS);
    }
    "Vacuuming / Cost-Based Vacuum Delay" {
        "vacuum_cost_delay" Session = "0", SettingType::Real { min: 0.0, max: 100.0, unit: MILLISECONDS };
        "vacuum_cost_limit" Session = "200", int(1, 10_000, UNITLESS);
        "vacuum_cost_page_dirty" Session = "20", int(0, 10_000, UNITLESS);
        "vacuum_cost_page_hit" Session = "1", int(0, 10_000, UNITLESS);
        "vacuum_cost_page_miss" Session = "2", int(0, 10_000, UNITLESS);
    }
    "Vacuuming / Default Behavior" {
        "vacuum_truncate" Session = "on", BOOL;
    }
    "Vacuuming / Freezing" {
        "vacuum_failsafe_age" Session = "1600000000", int(0, 2_100_000_000, UNITLESS);
        "vacuum_freeze_min_age" Session = "50000000", int(0, 1_000_000_000, UNITLESS);
        "vacuum_freeze_table_age" Session = "150000000", int(0, 2_000_000_000, UNITLESS);
        "vacuum_max_eager_freeze_failure_rate" Session = "0.03", SHARE;
        "vacuum_multixact_failsafe_age" Session = "1600000000", int(0, 2_100_000_000, UNITLESS);
        "vacuum_multixact_freeze_min_age" Session = "5000000", int(0, 1_000_000_000, UNITLESS);
        "vacuum_multixact_freeze_table_age" Session = "150000000", int(0, 2_000_000_000, UNITLESS);
    }
    "Version and Platform Compatibility / Previous PostgreSQL Versions" {
        "array_nulls" Session only = "on", BOOL, "An unquoted NULL in the text of an array is always a null.";
        "escape_string_warning" Session = "on", BOOL;
        "lo_compat_privileges" Privileged only = "off", BOOL;
        "quote_all_identifiers" Session only = "off", BOOL;
        "synchronize_seqscans" Session = "on", BOOL;
    }
    "Write-Ahead Log / Archive Recovery" {
        "archive_cleanup_command" Reload only = "", TEXT;
        "recovery_end_command" Reload only = "", TEXT;
        "restore_command" Reload only = "", TEXT;
    }
    "Write-Ahead Log / Archiving" {
        "archive_command" Reload only = "", TEXT;
        "archive_library" Reload only = "", TEXT;
        "archive_mode" Server only = "off", one_of(&["always", "on", "off"]),
            "The WAL is archived by archive_to instead.";
    }
    "Write-Ahead Log / Checkpoints" {
        "checkpoint_warning" Reload = "30", int(0, MAX, SECONDS);
        "min_wal_size" Reload = "80MB", int(2, MAX, BYTES_MB);
    }
    "Write-Ahead Log / Recovery" {
        "recovery_prefetch" Reload = "try", one_of(&["off", "on", "try"]);
        "wal_decode_buffer_size" Server = "524288", int(65_536, MAX / 2, BYTES);
    }
    "Write-Ahead Log / Recovery Target" {
        "recovery_target" Server only = "", TEXT;
        "recovery_target_action" Server = "pause", one_of(&["pause", "promote", "shutdown"]);
        "recovery_target_inclusive" Server = "on", BOOL;
        "recovery_target_lsn" Server only = "", TEXT;
        "recovery_target_name" Server only = "", TEXT;
        "recovery_target_time" Server only = "", TEXT;
        "recovery_target_timeline" Server = "latest", TEXT;
        "recovery_target_xid" Server only = "", TEXT;
    }
    "Write-Ahead Log / Settings" {
        "commit_delay" Privileged = "0", int(0, 100_000, UNITLESS);
        "commit_siblings" Session = "5", int(0, 1000, UNITLESS);
        "fsync" Reload only = "on", BOOL, "Writes are always synced.";
        "full_page_writes" Reload = "on", BOOL;
        "wal_compression" Privileged = "off", one_of(&["pglz", "lz4", "zstd", "on", "off"]);
        "wal_init_zero" Privileged = "on", BOOL;
        "wal_level" Server only = "replica", one_of(&["minimal", "replica", "logical"]),
            "The WAL is enough for backups and the archive.";
        "wal_log_hints" Server = "off", BOOL;
        "wal_recycle" Privileged = "on", BOOL;
        "wal_skip_threshold" Session = "2048", int(0, MAX, BYTES_KB);
        "wal_sync_method" Reload = "fdatasync", one_of(&["fsync", "fdatasync", "open_sync", "open_datasync"]);
        "wal_writer_delay" Reload = "200", int(1, 10_000, MILLISECONDS);
        "wal_writer_flush_after" Reload = "128", int(0, MAX, BYTES_8KB);
    }
    "Write-Ahead Log / Summarization" {
        "summarize_wal" Reload only = "off", BOOL;
        "wal_summary_keep_time" Reload = "14400", int(0, 35_791_394, MINUTES);
    }
}

fn table_access_method(name: &str) -> Result<String> {
    if name != "heap" {
        bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"default_table_access_method\": \"{name}\"");
    }
    Ok(name.to_owned())
}
