//! Backing up and importing, beside PostgreSQL 18's own tools.

use std::process::{Command, Stdio};

use crate::pair::Pair;
use crate::report::Report;
use crate::server::{Server, temporary_folder};
use crate::table::Table;
use crate::threads::timed;
use crate::{Options, Result, pgbench, programs};

const SETTINGS: &str = "shared_buffers=1GB max_wal_size=4GB";

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let scale = options.size(30, 2);
    let pair = Pair::new(options)?;
    let trunkline = programs::trunkline(options)?;
    let [(_, ours), (_, theirs)] = &pair.start(SETTINGS)?;
    [ours, theirs].into_iter().try_for_each(|server| pgbench::initialize(server, scale, &[]))?;
    let source = theirs.url("postgres");
    let time = |command: &mut Command| timed(|| programs::output(command).map(drop));
    let mut backups = Table::new("Backing up", "s", "Tool");
    let mut imports = Table::new("Importing", "s", "Tool");
    for _ in options.rounds() {
        let folder = temporary_folder()?;
        let mut backup = Command::new(&trunkline);
        backup.args(["backup", "--from", &ours.url("postgres"), "--to"]).arg(folder.path().join("ours"));
        backups.record("trunkline backup", "time", time(&mut backup)?);
        let mut backup = Command::new(programs::postgres("pg_basebackup")?.0);
        backup.args(["--checkpoint=fast", "--dbname", &source, "--pgdata"]).arg(folder.path().join("theirs"));
        backups.record("pg_basebackup", "time", time(&mut backup)?);

        let mut import = Command::new(&trunkline);
        import.args(["import", "--from", &source, "--pg-dump"]).arg(programs::postgres("pg_dump")?.0);
        imports.record("trunkline import", "time", into_copy(ours, |url| time(import.args(["--to", url])))?);
        for (row, server) in [("dump to Trunkline", ours), ("dump to PostgreSQL", theirs)] {
            imports.record(row, "time", into_copy(server, |url| timed(|| dump(&source, url)))?);
        }
    }
    report.method(&format!(
        "pgbench's tables at scale {scale}, on idle servers with `{SETTINGS}`. Each tool backs up its own server to a folder. \
         Every import reads from PostgreSQL. A dump is `pg_dump` piped to `psql`, which verifies nothing."
    ));
    report.table_and_bars(&backups);
    report.table_and_bars(&imports);
    Ok(())
}

/// Gives `fill` the URL of a new database.
fn into_copy(server: &Server<'_>, fill: impl FnOnce(&str) -> Result<f64>) -> Result<f64> {
    server.run("CREATE DATABASE copy")?;
    let seconds = fill(&server.url("copy"))?;
    server.run("DROP DATABASE copy WITH (FORCE)").and_then(|()| server.run("CHECKPOINT")).map(|()| seconds)
}

fn dump(source: &str, target: &str) -> Result<()> {
    let mut dump = Command::new(programs::postgres("pg_dump")?.0).arg(source).stdout(Stdio::piped()).spawn()?;
    let mut psql = Command::new(programs::postgres("psql")?.0);
    psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=on", target])
        .stdin(dump.stdout.take().ok_or("pg_dump has no output")?);
    let loaded = programs::output(&mut psql);
    // The command holds the pipe's end, and pg_dump would wait for a reader for as long as that is open.
    drop(psql);
    let is_whole = dump.wait()?.success();
    loaded.and_then(|_| if is_whole { Ok(()) } else { Err("pg_dump failed".into()) })
}
