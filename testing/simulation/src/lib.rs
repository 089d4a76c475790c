//! Deterministic simulation testing: runs the real engine on the simulated runtime and disk, from one seed that replays
//! exactly.
//!
//! A run is several *lives* of one data directory, each from a start of the process to its end. In each, clients work
//! until the process is killed, the power is cut, the engine halts itself, or it is shut down. The next life recovers,
//! and a simple [`model`] judges what it finds, as it judges every read. [`sql`] does the same with whole sessions.

mod audit;
mod backups;
mod client;
mod fault_injection;
mod history;
mod model;
mod schema;
pub mod sql;
#[cfg(test)]
mod threads;
mod transaction;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use base::{Result, Rng, SqlState};
use fault_injection::FaultPlan;
use model::Model;
use runtime::{Mutex, Simulation, SimulationEnd};
use storage::{Config, Engine, PAGE_BYTES};
use vfs::SimDisk;

/// What one run did. Two runs of a seed give equal reports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub lives: u64,
    pub crashes: u64,
    /// Times that the engine ended itself over a failed sync.
    pub halts: u64,
    pub commits: u64,
    pub rollbacks: u64,
    pub reads: u64,
    /// Statements that failed, and why.
    pub conflicts: u64,
    pub disk_errors: u64,
    /// Commits that a crash took back before any client had been told of them.
    pub commits_lost: u64,
    pub restores: u64,
    /// The restores to a restore point or a time.
    pub point_in_time_restores: u64,
    pub damaged_pages: u64,
}

impl Report {
    fn note_life(&mut self, ending: &SimulationEnd) {
        self.lives += 1;
        self.crashes += u64::from(*ending == SimulationEnd::Crashed);
        self.halts += u64::from(matches!(ending, SimulationEnd::Halted(_)));
    }
}

/// What the seed decides about the work.
#[derive(Clone, Copy)]
struct Workload {
    clients: u64,
    transactions: u64,
    /// Few keys make conflicts, and many make splits.
    keys: u64,
    /// Long keys make deep trees out of few rows.
    key_padding: usize,
    row_bytes: usize,
    large_row_odds: u64,
    ddl_odds: u64,
    /// Whether every transaction is SERIALIZABLE, or none.
    is_serializable: bool,
    is_archived: bool,
}

/// What the tasks of one run share.
struct World {
    model: Mutex<Model>,
    report: Mutex<Report>,
    workload: Workload,
    disk: SimDisk,
    faults: FaultPlan,
    store: backups::FlakyStore,
}

/// Runs one seed. It panics at the first broken promise.
pub fn run(seed: u64) -> Report {
    let mut rng = Rng::new(seed);
    let scale = if rng.one_in(100) { 15 } else { 1 };
    let workload = Workload {
        clients: 1 + rng.below(8),
        transactions: scale * (5 + rng.below(25)),
        keys: *rng.pick(&[4, 30, 200, 1000]),
        key_padding: *rng.pick(&[0, 0, 100, 900, 2500]),
        row_bytes: *rng.pick(&[10, 200, 1500]),
        large_row_odds: *rng.pick(&[10, 200]),
        ddl_odds: *rng.pick(&[6, 50]),
        is_serializable: rng.one_in(4),
        is_archived: rng.one_in(3),
    };
    let (disk, faults) = (SimDisk::new(rng.next_u64()), FaultPlan::draw(&mut rng));
    let world = Arc::new(World {
        model: Mutex::default(),
        report: Mutex::default(),
        workload,
        disk,
        faults,
        store: backups::FlakyStore::new(rng.fork()),
    });
    for _ in 0..1 + rng.below(5) {
        // Early crashes strike the directory's creation, and recovery.
        let steps = *rng.pick(&[60, 400, 4000, 20_000, 100_000]) * scale;
        let steps = rng.below(steps);
        live(&world, &mut rng, Some(steps));
    }
    // With no trouble at all, it must recover and finish.
    assert_eq!(live(&world, &mut rng, None), SimulationEnd::Finished);
    world.report.lock().clone()
}

fn draw_config(rng: &mut Rng) -> Config {
    Config {
        pool_bytes: *rng.pick(&[24, 40, 100, 1000]) * PAGE_BYTES as u64,
        max_txns: 16,
        max_wal_bytes: *rng.pick(&[128 << 10, 1 << 20, 64 << 20]),
        checkpoint_timeout: Duration::from_millis(*rng.pick(&[20, 300, 300_000])),
        checkpoint_sort: !rng.one_in(5),
        free_list: !rng.one_in(5),
        direct_io: *rng.pick(&[storage::DirectIo::On, storage::DirectIo::Auto, storage::DirectIo::Off]),
        memory_bytes: *rng.pick(&[1 << 18, 1 << 30]),
        group_update: !rng.one_in(5),
        commit_log_bytes: *rng.pick(&[64, 512, 0]),
        wal_buffer_bytes: 1,
        wal_segment_bytes: 64 << 10,
        autoprewarm: rng.one_in(2),
        max_predicate_locks: *rng.pick(&[0, 20, 10_000]),
        threads: 0,
        ..Config::default()
    }
}

fn live(world: &Arc<World>, rng: &mut Rng, crash_after: Option<u64>) -> SimulationEnd {
    let (shared, has_trouble) = (Arc::clone(world), crash_after.is_some());
    let (ending, was_closed) =
        life(&world.disk, rng, crash_after, move |disk, rng| serve(&shared, disk, rng, has_trouble));
    world.model.lock().end_life(was_closed);
    world.report.lock().note_life(&ending);
    ending
}

/// One life of the process, which has trouble and is cut off if `crash_after` says so. Also says whether `serve` came to
/// its end.
fn life(
    disk: &SimDisk,
    rng: &mut Rng,
    crash_after: Option<u64>,
    serve: impl FnOnce(SimDisk, &mut Rng) -> Result<()> + 'static,
) -> (SimulationEnd, bool) {
    let (connected, was_closed) = (disk.reconnect(), Rc::new(Cell::new(false)));
    let main = {
        let disk = connected.clone();
        let was_closed = was_closed.clone();
        let mut rng = rng.fork();
        move || match serve(disk, &mut rng) {
            Ok(()) => was_closed.set(true),
            Err(error) => assert!(crash_after.is_some() && is_disk_error(&error), "{error:?}"),
        }
    };
    let simulation = Simulation::new(rng.next_u64()).crash_after(crash_after.unwrap_or(u64::MAX));
    let ending = simulation.run(main, || connected.disconnect());
    match &ending {
        SimulationEnd::Stuck => panic!("the engine is stuck"),
        SimulationEnd::Halted(error) => assert!(crash_after.is_some() && is_disk_error(error), "halted: {error:?}"),
        SimulationEnd::Finished | SimulationEnd::Crashed => {}
    }
    FaultPlan::NONE.apply(disk);
    if !rng.one_in(3) {
        disk.cut_power();
    }
    (ending, was_closed.get())
}

fn serve(world: &Arc<World>, disk: SimDisk, rng: &mut Rng, has_trouble: bool) -> Result<()> {
    let mut faults = (has_trouble && rng.one_in(3)).then(|| world.faults.start(&world.disk, rng.fork()));
    let engine = Engine::open_on(
        Arc::new(disk),
        Path::new("/data"),
        Config { archiving: backups::archiving(world.workload.is_archived), ..draw_config(rng) },
        1,
    )?;
    audit::after_recovery(world, &engine)?;
    if has_trouble && faults.is_none() {
        faults = Some(world.faults.start(&world.disk, rng.fork()));
    }
    let start_client = |_| {
        let world = world.clone();
        let engine = engine.clone();
        let rng = rng.fork();
        runtime::spawn("client", move || client::run(&world, &engine, rng))
    };
    let clients = (0..world.workload.clients).map(start_client).collect::<Result<Vec<_>>>()?;
    let mut marks = Vec::new();
    if let Err(error) = backups::run_operator(world, &engine, &mut marks, rng.fork()) {
        assert!(has_trouble && is_disk_error(&error), "{error:?}");
    }
    for client in clients {
        client.join();
    }
    drop(faults);
    audit::at_rest(world, &engine)?;
    if !has_trouble {
        backups::judge(world, &engine, &marks, draw_config(rng), rng)?;
    }
    world.model.lock().begin_shutdown();
    engine.close()
}

fn is_disk_error(error: &base::Error) -> bool {
    [SqlState::DISK_FULL, SqlState::IO_ERROR].contains(&error.code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_replays_exactly() {
        for seed in 0..10 {
            assert_eq!(run(seed), run(seed));
        }
    }

    #[test]
    fn no_promise_is_broken() {
        let reports: Vec<_> = (10..300).inspect(|seed| println!("seed {seed}")).map(run).collect();
        let counts: [fn(&Report) -> u64; 8] = [
            |r| r.crashes,
            |r| r.halts,
            |r| r.conflicts,
            |r| r.disk_errors,
            |r| r.commits_lost,
            |r| r.rollbacks,
            |r| r.restores,
            |r| r.point_in_time_restores,
        ];
        assert!(counts.iter().all(|count| reports.iter().any(|report| count(report) > 0)), "some trouble never struck");
    }
}
