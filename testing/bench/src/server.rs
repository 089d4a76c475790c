//! Servers in temporary directories, on free loopback ports. Dropping one stops it.

use std::collections::HashMap;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use sqltest::{Address, Connection};
use tempfile::TempDir;

use crate::report::proc_number;
use crate::threads::timed;
use crate::{Options, Result, programs};

pub const MB: f64 = (1 << 20) as f64;
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);
const COUNTERS: &str = "SELECT name, value FROM trunkline_stats;
    SELECT 'pages_read', sum(reads) FROM pg_stat_io WHERE object = 'relation';
    SELECT 'bytes_written_by_clients', sum(write_bytes) FROM pg_stat_io WHERE backend_type = 'client backend'";

/// A data directory, which outlives the servers that are started on it.
pub struct Cluster {
    home: TempDir,
    program: PathBuf,
    /// What comes before the options that both kinds of server take.
    arguments: &'static [&'static str],
    /// The user and group to run as, if not ours.
    owner: Option<(u32, u32)>,
}

pub struct Server<'a> {
    cluster: &'a Cluster,
    process: Child,
    pub port: u16,
}

impl Cluster {
    pub fn trunkline(options: &Options) -> Result<Cluster> {
        let program = programs::trunkline(options)?;
        Ok(Cluster { home: temporary_folder()?, program, arguments: &["serve", "--auth", "trust"], owner: None })
    }

    pub fn postgres() -> Result<Cluster> {
        // PostgreSQL refuses to run as root.
        let id = |flag| -> Result<u32> {
            Ok(programs::output(Command::new("id").args([flag, "nobody"]))?.0.trim().parse()?)
        };
        let owner = if geteuid().is_root() { Some((id("-u")?, id("-g")?)) } else { None };
        let cluster =
            Cluster { home: temporary_folder()?, program: programs::postgres("postgres")?.0, arguments: &[], owner };
        chown(cluster.home.path(), owner.map(|owner| owner.0), owner.map(|owner| owner.1))?;
        let mut initdb = cluster.command(&programs::postgres("initdb")?.0);
        programs::output(initdb.args(["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C"]))?;
        Ok(cluster)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home);
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    /// `settings` is `name=value` pairs with spaces between.
    pub fn start(&self, settings: &str) -> Result<Server<'_>> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let log_path = self.home.path().join("server.log");
        let log = fs::File::create(&log_path)?;
        let mut command = self.command(&self.program);
        command.args(self.arguments).args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
        command.args(settings.split_whitespace().flat_map(|setting| ["-c", setting]));
        let mut server = Server { cluster: self, process: command.stdout(log.try_clone()?).stderr(log).spawn()?, port };
        let began = Instant::now();
        while let Err(cause) = server.connect() {
            if server.process.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                let log = programs::tail(&fs::read_to_string(log_path)?);
                return Err(format!("{} did not start ({cause}):\n{log}", self.program.display()).into());
            }
            std::thread::sleep(POLL);
        }
        Ok(server)
    }

    /// The disk space that the files in one of Trunkline's subdirectories take.
    pub fn megabytes_in(&self, subfolder: &str) -> Result<f64> {
        let files = fs::read_dir(self.home.path().join("data").join(subfolder))?;
        // A file may go while we look.
        let blocks: u64 = files.filter_map(|file| file.ok()?.metadata().ok()).map(|file| file.blocks()).sum();
        Ok(blocks as f64 * 512.0 / MB)
    }
}

impl Server<'_> {
    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    pub fn connect(&self) -> Result<Connection> {
        let address: Address = self.url("postgres").parse()?;
        let mut connection = Connection::open(&address)?;
        connection.be_patient()?;
        Ok(connection)
    }

    pub fn run(&self, sql: &str) -> Result<()> {
        Ok(self.connect()?.require(sql).map_err(|cause| format!("{sql}: {cause}"))?)
    }

    /// How long a statement takes, in seconds.
    pub fn time(&self, sql: &str) -> Result<f64> {
        timed(|| self.run(sql))
    }

    /// The one value that a query gives.
    pub fn value(&self, sql: &str) -> Result<String> {
        match &mut self.connect()?.query(sql)?[..] {
            [_columns, value, _tag] => Ok(std::mem::take(value)),
            _ => Err(format!("{sql}: expected one row").into()),
        }
    }

    /// Trunkline's counters, as they stand.
    pub fn counters(&self) -> Result<Counters> {
        let lines = self.connect()?.query(COUNTERS)?;
        let rows = lines.iter().filter_map(|line| line.split_once('|'));
        Ok(Counters(
            rows.filter_map(|(name, value)| Some((name.trim().to_owned(), value.trim().parse().ok()?))).collect(),
        ))
    }

    pub fn resident_kilobytes(&self) -> Result<f64> {
        proc_number(&format!("/proc/{}/smaps_rollup", self.process.id()), "Rss")
    }

    /// The most that has ever been resident.
    pub fn peak_megabytes(&self) -> Result<f64> {
        Ok(proc_number(&format!("/proc/{}/status", self.process.id()), "VmHWM")? / 1024.0)
    }

    /// What it has read from the device, past the operating system's cache.
    pub fn megabytes_from_disk(&self) -> Result<f64> {
        Ok(proc_number(&format!("/proc/{}/io", self.process.id()), "read_bytes")? / MB)
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        let began = Instant::now();
        if matches!(self.process.try_wait(), Ok(None)) {
            // A clean, fast shutdown for either kind.
            _ = kill_process(Pid::from_child(&self.process), Signal::INT);
        }
        while matches!(self.process.try_wait(), Ok(None)) {
            if began.elapsed() > PATIENCE {
                eprintln!("{} did not stop, and is killed", self.cluster.program.display());
                _ = self.process.kill();
            }
            std::thread::sleep(POLL);
        }
    }
}

pub struct Counters(HashMap<String, f64>);

impl Counters {
    pub fn get(&self, name: &str) -> Result<f64> {
        Ok(*self.0.get(name).ok_or_else(|| format!("the server has no counter named {name}"))?)
    }

    pub fn since(&self, earlier: &Counters, name: &str) -> Result<f64> {
        Ok(self.get(name)? - earlier.get(name)?)
    }
}

/// Under `TMPDIR`, which therefore chooses the disk that is measured.
pub fn temporary_folder() -> Result<TempDir> {
    Ok(TempDir::with_prefix("trunkline-bench-")?)
}
