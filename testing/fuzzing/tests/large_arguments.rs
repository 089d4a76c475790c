//! Calls every builtin with large arguments, to see that none stalls its worker, hoards memory or ignores a cancel request.
//!
//! The limits are scaled down, so that "large" is quick to reach. Nothing is timed: the test counts the calls that leave
//! the worker, the bytes that are in use, and the allocations that follow a cancel request.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use functions::{Body, Comparison, Function, Intrinsic, builtins};
use fuzzing::builtins::{Binding, all_builtins, call_of, ordinary_value};
use fuzzing::values::{RANGES, SCHEMA};
use sqltest::Connection;
use trunkline::{Auth, Config, Server};

/// Stands for 1 GB.
const VALUE_LIMIT: usize = 256 << 10;
const HEAVY_COST: usize = 16 << 10;
/// A buffer may have twice the capacity that it fills, and a result may be built from a copy of its input.
const MEMORY_LIMIT: usize = 5 * VALUE_LIMIT;
/// The allocation of a call at which it is cancelled, and how many more it may then make.
const CANCEL_AT: usize = 100;
const ALLOCATIONS_AFTER_CANCEL: usize = 2000;

/// Their templates have a limit of their own, which is not scaled down, and which keeps them far below a gigabyte.
const BOUNDED_BY_TEMPLATE: [&str; 4] = ["to_char", "to_date", "to_number", "to_timestamp"];

/// Large values of each type that has them, each of about 160 kB.
#[rustfmt::skip]
const LARGE: &[(&[&str], &[&str])] = &[
    (&["text", "bpchar", "varchar", "citext"], &[
        "(SELECT string_agg('a' || n, ' ') FROM generate_series(1, 24000) n)",
        r#"repeat('a.ΐ"''\' || chr(1), 20000)"#,
    ]),
    (&["xml"], &["repeat('<a b=\"c\">&lt;</a>', 9000)"]),
    (&["bytea"], &[r"decode(repeat('61ff0125', 40000), 'hex')"]),
    (&["bit", "varbit"], &["repeat('01', 80000)"]),
    (&["numeric"], &["repeat('7', 2000)"]),
    (&["json", "jsonb"], &[
        "'[' || repeat('1,', 16000) || '1]'",
        "'[' || repeat('{},', 16000) || '{}]'",
        "(SELECT jsonb_object_agg(n, 'a') FROM generate_series(1, 10000) n)::text",
        "repeat('[', 300) || repeat('\"a\",', 16000) || '1' || repeat(']', 300)",
    ]),
    (&["jsonpath"], &["'$[' || repeat('0 to last,', 2000) || '0]'"]),
    (&["hstore"], &["(SELECT string_agg(n || '=>a', ',') FROM generate_series(1, 3000) n)"]),
    (&["tsvector"], &["(SELECT string_agg('a' || n || ':' || n, ' ') FROM generate_series(1, 3000) n)"]),
    (&["tsquery"], &["(SELECT string_agg(repeat('a', 200) || n, ' & ') FROM generate_series(1, 100) n)"]),
    (&["_text"], &["array_fill('a'::text, '{6000}')", "ARRAY[repeat('a\"', 40000), repeat('b', 80000)]"]),
    (&["_int4", "_int8", "_float4", "_float8", "_char"], &["array_fill(1, '{6000}')::text"]),
    (&["pair"], &["ROW(1, repeat('\"', 160000), NULL)"]),
    (&["textrange"], &["textrange('a', repeat('b\"', 80000))"]),
    (&["textmultirange"], &["(SELECT range_agg(textrange(n::text, n || ' ')) FROM generate_series(1, 1000) n)"]),
];

static IN_USE: AtomicUsize = AtomicUsize::new(0);
/// The rest are of one statement, from the moment that its first large argument is at hand.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static IN_USE_BEFORE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static OFFLOADS_BEFORE: AtomicU64 = AtomicU64::new(0);
static CANCELS: AtomicBool = AtomicBool::new(false);
static TASK: OnceLock<runtime::Task> = OnceLock::new();

static PROBES: &[Function] = builtins! {
    // Stands around each argument, and so runs just before the builtin does.
    volatile "probe" (value: ANYELEMENT) -> ANYELEMENT {
        TASK.get_or_init(runtime::current);
        OFFLOADS_BEFORE.store(runtime::OFFLOADS.load(Relaxed), Relaxed);
        if !HAS_BEGUN.swap(true, Relaxed) {
            IN_USE_BEFORE.store(IN_USE.load(Relaxed), Relaxed);
            PEAK.store(IN_USE.load(Relaxed), Relaxed);
            ALLOCATIONS.store(0, Relaxed);
        }
        value.clone()
    }
    // A large value is read from its table when it is first used. This uses it before any call is measured.
    volatile "load" (value: ANYELEMENT) -> ANYELEMENT { value.clone() }
};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count_allocation(bytes: usize) {
    PEAK.fetch_max(IN_USE.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    if ALLOCATIONS.fetch_add(1, Relaxed) == CANCEL_AT
        && HAS_BEGUN.load(Relaxed)
        && CANCELS.swap(false, Relaxed)
        && let Some(task) = TASK.get()
    {
        task.interrupt(base::error!(QUERY_CANCELED, "cancelled"));
    }
}

#[allow(unsafe_code)]
// SAFETY: Every call goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count_allocation(layout.size());
        // SAFETY: Our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: The block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        count_allocation(new_size);
        // SAFETY: The block came from `System`, with this layout.
        unsafe { System.realloc(block, layout, new_size) }
    }
}

struct Measure {
    error: Option<String>,
    left_the_worker: bool,
    peak_bytes: usize,
    allocations: usize,
}

/// `None` if the builtin was never reached.
fn measure(server: &mut Connection, sql: &str, cancels: bool) -> Option<Measure> {
    HAS_BEGUN.store(false, Relaxed);
    CANCELS.store(cancels, Relaxed);
    let error = server.query(sql).err().map(|error| error.to_string().chars().take(100).collect());
    HAS_BEGUN.load(Relaxed).then(|| Measure {
        error,
        left_the_worker: runtime::OFFLOADS.load(Relaxed) > OFFLOADS_BEFORE.load(Relaxed),
        peak_bytes: PEAK.load(Relaxed) - IN_USE_BEFORE.load(Relaxed),
        allocations: ALLOCATIONS.load(Relaxed),
    })
}

/// What is wrong with a call, if anything.
fn judge(server: &mut Connection, sql: &str, must_leave_worker: bool) -> Option<String> {
    let run = measure(server, sql, false)?;
    let timed_out = run.error.as_ref().is_some_and(|error| error.contains("57014"));
    if run.error.as_ref().is_some_and(|error| error.contains("XX000")) {
        return run.error;
    } else if must_leave_worker && !run.left_the_worker && !timed_out {
        return Some("it ran on the worker".into());
    } else if run.peak_bytes > MEMORY_LIMIT && !BOUNDED_BY_TEMPLATE.iter().any(|name| sql.contains(name)) {
        return Some(format!("it took {} times the limit on a value", run.peak_bytes / VALUE_LIMIT));
    } else if run.allocations <= ALLOCATIONS_AFTER_CANCEL {
        return None;
    }
    let allocations = measure(server, sql, true)?.allocations;
    (allocations > CANCEL_AT + ALLOCATIONS_AFTER_CANCEL)
        .then(|| format!("it made {allocations} allocations though cancelled"))
}

/// The tables that each hold a large value of a type.
fn tables_of(name: &str) -> Vec<String> {
    let count = LARGE.iter().find(|(names, _)| names.contains(&name)).map_or(0, |(_, values)| values.len());
    (0..count).map(|number| format!("large_{name}_{number}")).collect()
}

/// Queries that call a builtin, each with whether some argument is large: with none, with each alone, and with all.
fn queries_of(function: &Function) -> Vec<(String, bool)> {
    let binding = Binding { element: "text", range: RANGES[RANGES.len() - 1] };
    let mut types = Vec::from_iter(function.args.iter().map(|&ty| binding.type_of(function, ty)));
    if function.variadic && function.args.last() == Some(&types::Type::ANY) {
        types.extend(["text"; 7].map(String::from));
    }
    let mut choices = vec![vec![None; types.len()]];
    for (position, name) in types.iter().enumerate().take(function.args.len()) {
        for table in tables_of(name) {
            choices.push(Vec::from_iter((0..types.len()).map(|at| (at == position).then(|| table.clone()))));
        }
    }
    choices.push(types.iter().map(|name| tables_of(name).first().cloned()).collect());
    choices.sort();
    choices.dedup();
    let query = |tables: Vec<Option<String>>| {
        let (mut args, mut sources) = (Vec::new(), Vec::new());
        let is_large = tables.iter().any(Option::is_some);
        for (position, (name, table)) in types.iter().zip(tables).enumerate() {
            args.push(match table {
                Some(table) => {
                    sources.push(format!("(SELECT load(value) AS value FROM {table}) t{position}"));
                    format!("probe(t{position}.value)")
                }
                // A small number may be a count of something.
                None if name == "int4" && !is_large => "probe(1000000)".into(),
                None => format!("probe({})", ordinary_value(name)),
            });
        }
        let rows = if matches!(function.body, Body::Aggregate(_)) { 3 } else { 1 };
        sources.push(format!("generate_series(1, {rows})"));
        let call = call_of(function, &args, &format!("FROM {} LIMIT 1", sources.join(", ")));
        (format!("SELECT count(result) FROM ({call}) call (result)"), is_large)
    };
    choices.into_iter().map(query).collect()
}

#[test]
fn every_builtin_leaves_its_worker_free_counts_its_memory_and_can_be_cancelled() {
    let builtins = all_builtins();
    fuzzing::stop_server();
    functions::register(PROBES);
    let folder = tempfile::tempdir().unwrap();
    let config = Config::new(folder.path()).auth(Auth::Trust).set("port", "0").set("unix_socket_directories", "");
    let running = Server::start(config.set("shared_buffers", "16MB").set("pg_prewarm.autoprewarm", "off")).unwrap();
    let server = &mut Connection::open(&running.url().parse().unwrap()).unwrap();
    server.require(SCHEMA).unwrap();
    let mut queries = Vec::new();
    for (names, values) in LARGE {
        for name in *names {
            for (table, value) in tables_of(name).iter().zip(*values) {
                server.require(&format!("CREATE TABLE {table} AS SELECT ({value})::\"{name}\" AS value")).unwrap();
                // A type's output, and its input.
                queries.push((format!("SELECT concat(probe(value)) IS NULL FROM {table}"), true));
                queries.push((format!("SELECT probe(value::text)::\"{name}\" IS NULL FROM {table}"), false));
            }
        }
    }
    types::cost::lower_limits(VALUE_LIMIT, HEAVY_COST);
    // Work that grows with the square of its input is cut short.
    server.require("SET statement_timeout = '50ms'; SET search_path = public, information_schema").unwrap();
    for function in builtins {
        // The other comparisons of a type run the same code as its equality.
        let is_twin = matches!(function.intrinsic, Some(Intrinsic::Compare(test, _)) if test != Comparison::Eq);
        // The executor computes window functions itself.
        if is_twin || matches!(function.body, Body::Window(_)) {
            continue;
        }
        let must_leave = |is_large| is_large && !function.is_quick();
        queries.extend(queries_of(function).into_iter().map(|(sql, is_large)| (sql, must_leave(is_large))));
    }
    let mut faults = Vec::new();
    for (sql, must_leave_worker) in &queries {
        // The first call may fill a cache, and the server's other threads are counted too, so a fault must come twice.
        if judge(server, sql, *must_leave_worker).is_some()
            && let Some(fault) = judge(server, sql, *must_leave_worker)
        {
            faults.push(format!("{fault}: {sql}"));
        }
    }
    assert!(faults.is_empty(), "of {} calls:\n{}", queries.len(), faults.join("\n"));
    assert!(runtime::OFFLOADS.load(Relaxed) > 1000, "few of the calls were made");
}
