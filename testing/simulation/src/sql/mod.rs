//! The simulation at the level of SQL: whole sessions, on the simulated runtime and disk.
//!
//! Clients move money, book rooms, claim jobs and read slowly, while others alter, rewrite, refresh, attach and index the
//! same tables, and the process crashes. There is no model of the rows. The judge is a set of invariants that the work keeps
//! true in every committed state, so that every snapshot must find them true: see [`audit`].

mod audit;
mod connection;
mod ddl;
mod downtime;
#[cfg(test)]
mod upgrade;
mod work;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base::{Result, Rng};
use connection::Connection;
use runtime::{Mutex, SimulationEnd};
use session::{Cluster, Configuration, Sources};
use storage::{Config, Engine, PAGE_BYTES};
use vfs::SimDisk;

use crate::fault_injection::FaultPlan;
use crate::{Report, draw_config, life};

const FOLDER: &str = "/data";
const SCHEMA: &str = include_str!("schema.sql");

/// What the tasks of one run share.
struct World {
    faults: FaultPlan,
    clients: u64,
    transactions: u64,
    /// One in how many of a client's turns changes the schema.
    ddl_odds: u64,
    /// For each receipt that has been written, what its client was told.
    receipts: Mutex<BTreeMap<u64, Fate>>,
    downtime: Mutex<downtime::Downtime>,
    report: Mutex<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Committed,
    RolledBack,
    /// The client has not heard, so either is right until someone has looked.
    Unknown,
}

/// Runs one seed. It panics at the first broken promise.
pub fn run(seed: u64) -> Report {
    let mut rng = Rng::new(seed);
    let disk = SimDisk::new(rng.next_u64());
    let world = Arc::new(World {
        faults: if rng.one_in(3) { FaultPlan::draw(&mut rng) } else { FaultPlan::NONE },
        clients: 2 + rng.below(4),
        transactions: 4 + rng.below(12),
        ddl_odds: *rng.pick(&[2, 4, 10]),
        receipts: Mutex::default(),
        downtime: Mutex::default(),
        report: Mutex::default(),
    });
    let crashes = rng.below(3);
    for number in 0..=crashes {
        let crash_after = (number < crashes).then(|| {
            let steps = *rng.pick(&[1000, 5000, 20_000, 200_000]);
            rng.below(steps)
        });
        let (shared, has_trouble) = (Arc::clone(&world), crash_after.is_some());
        let (ending, _) = life(&disk, &mut rng, crash_after, move |disk, rng| serve(&shared, disk, rng, has_trouble));
        assert!(has_trouble || ending == SimulationEnd::Finished, "with no trouble at all, it must recover and finish");
        world.report.lock().note_life(&ending);
        if rng.one_in(4) {
            downtime::damage_an_index(&world, &disk, &mut rng);
        }
    }
    world.report.lock().clone()
}

/// Recovers the directory, or creates it, as a server's start does.
fn open(disk: SimDisk, config: Config) -> Result<Arc<Cluster>> {
    let folder = Path::new(FOLDER);
    let engine = Engine::open_on(Arc::new(disk), folder, config, 1)?;
    let sources = Sources { data_directory: folder.into(), overrides: Vec::new() };
    let configuration = Configuration::defaults();
    let settings = configuration.settings.clone();
    let cluster = Cluster::on(engine, sources, configuration, settings)?;
    cluster.clear_orphans().map(|()| cluster)
}

fn serve(world: &Arc<World>, disk: SimDisk, rng: &mut Rng, has_trouble: bool) -> Result<()> {
    let drafts = world.downtime.lock().take_drafts();
    let pool_bytes = *rng.pick(&[64, 200, 1000]) * PAGE_BYTES as u64;
    let cluster = open(disk.clone(), Config { pool_bytes, max_txns: 64, ..draw_config(rng) })?;
    let mut auditor = Connection::open(&cluster, rng.fork())?;
    if auditor.value("SELECT to_regclass('account') IS NULL")? == "t" {
        auditor.run(SCHEMA)?;
    }
    downtime::mend(world, &cluster, &mut auditor, drafts)?;
    audit::at_rest(world, &mut auditor)?;
    let injector = has_trouble.then(|| world.faults.start(&disk, rng.fork()));
    let start_client = |_| {
        let world = Arc::clone(world);
        let cluster = Arc::clone(&cluster);
        let rng = rng.fork();
        runtime::spawn("client", move || client(&world, &cluster, rng))
    };
    for client in (0..world.clients).map(start_client).collect::<Result<Vec<_>>>()? {
        client.join();
    }
    drop(injector);
    audit::at_rest(world, &mut auditor)?;
    downtime::stop(world, &cluster, auditor, rng)
}

fn client(world: &World, cluster: &Arc<Cluster>, mut rng: Rng) {
    let mut connection = Connection::open(cluster, rng.fork()).expect("a session reads no page to open");
    for _ in 0..world.transactions {
        runtime::pause(Duration::from_micros(rng.below(3000)));
        let outcome = match rng.below(6) {
            _ if rng.one_in(world.ddl_odds) => ddl::change_schema(&mut connection, &mut rng),
            0 | 1 => audit::read_slowly(world, &mut connection, &mut rng),
            _ => work::transact(world, &mut connection, &mut rng),
        };
        let mut report = world.report.lock();
        match &outcome {
            Ok(()) => report.commits += 1,
            Err(error) if crate::is_disk_error(error) => report.disk_errors += 1,
            Err(_) => report.conflicts += 1,
        }
        drop(report);
        connection.end_block();
    }
    connection.close();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_replays_exactly() {
        for seed in 0..5 {
            assert_eq!(run(seed), run(seed), "seed {seed}");
        }
    }

    #[test]
    fn every_invariant_holds() {
        let reports = Vec::from_iter((5..205).inspect(|seed| println!("seed {seed}")).map(run));
        let counts: [fn(&Report) -> u64; 5] =
            [|r| r.crashes, |r| r.conflicts, |r| r.disk_errors, |r| r.reads, |r| r.damaged_pages];
        assert!(counts.iter().all(|count| reports.iter().any(|report| count(report) > 0)), "some trouble never struck");
    }
}
