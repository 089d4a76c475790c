//! Servers on loopback, each with a temporary folder, that end when they are dropped.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getuid, kill_process};
use sqltest::{Address, Connection};
use tempfile::TempDir;

const START_TIME_LIMIT: Duration = Duration::from_secs(60);
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Trunkline {
    pub address: Address,
    program: PathBuf,
    process: Child,
    folder: TempDir,
}

impl Trunkline {
    pub fn start(program: &Path, port: Option<u16>, icu_locale: Option<&str>) -> io::Result<Trunkline> {
        let (folder, port) = (tempfile::tempdir()?, port_or_free(port)?);
        let process = Command::new(program)
            .args(["serve", "--auth", "trust", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string(), "-D"])
            .arg(folder.path().join("data"))
            .args(["-c", "shared_buffers=128MB", "-c", "synchronous_commit=off"])
            .args(icu_locale.map(|locale| format!("--locale={locale}")))
            .stdout(Stdio::null())
            .stderr(File::create(folder.path().join("log"))?)
            .spawn()?;
        let mut server = Trunkline { address: loopback(port), program: program.to_owned(), process, folder };
        wait_until_ready(&mut server.process, &server.address, server.folder.path())?;
        Ok(server)
    }

    /// Stops the server, and gives the complaints of `trunkline check` about its folder.
    pub fn stop_and_check(&mut self) -> io::Result<Vec<String>> {
        kill_process(Pid::from_child(&self.process), Signal::INT)?;
        let status = self.process.wait()?;
        if !status.success() {
            return Ok(vec![format!("the server ended with {status}")]);
        }
        let output = Command::new(&self.program).arg("check").arg(self.folder.path().join("data")).output()?;
        if output.status.success() {
            return Ok(Vec::new());
        }
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let complaints: Vec<_> = text.lines().filter(|line| !line.starts_with("checked ")).map(str::to_owned).collect();
        Ok(if complaints.is_empty() { vec![format!("the check ended with {}", output.status)] } else { complaints })
    }

    pub fn kill(&mut self) {
        // These fail only if the process has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Trunkline {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Postgres {
    pub address: Address,
    process: Child,
    folder: TempDir,
}

impl Postgres {
    /// Its databases behave as a new Trunkline's do, and nothing of it is durable.
    pub fn start(programs: &Path, port: Option<u16>, icu_locale: Option<&str>) -> io::Result<Postgres> {
        let (folder, port) = (tempfile::tempdir()?, port_or_free(port)?);
        if getuid().is_root() {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY))?;
        }
        let command = |name: &str| {
            let mut command = Command::new(programs.join(name));
            command.current_dir(folder.path()).args(["-D", "data"]);
            if getuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        let initdb = command("initdb")
            .args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync", "--locale=C"])
            .args(match icu_locale {
                Some(locale) => ["--locale-provider=icu", "--icu-locale", locale],
                None => ["--locale-provider=builtin", "--builtin-locale", "C.UTF-8"],
            })
            .output()?;
        if !initdb.status.success() {
            return Err(io::Error::other(format!("initdb failed: {}", String::from_utf8_lossy(&initdb.stderr))));
        }
        let process = command("postgres")
            .args(["-h", "127.0.0.1", "-k", "", "-p", &port.to_string()])
            .args(["--fsync=off", "--full_page_writes=off", "--synchronous_commit=off", "--autovacuum=off"])
            .args(["--jit=off", "--timezone=UTC", "--max_locks_per_transaction=512", "--log_min_messages=fatal"])
            .args(["--max_parallel_workers=0", "--shared_buffers=64MB", "--max_wal_size=256MB"])
            .stderr(File::create(folder.path().join("log"))?)
            .spawn()?;
        let mut server = Postgres { address: loopback(port), process, folder };
        wait_until_ready(&mut server.process, &server.address, server.folder.path())?;
        Ok(server)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // An immediate shutdown, which also ends the server's other processes.
        if let Ok(None) = self.process.try_wait() {
            let _ = kill_process(Pid::from_child(&self.process), Signal::QUIT);
            let _ = self.process.wait();
        }
    }
}

/// A port that is given must be free too, or the tester would talk to whoever has it.
fn port_or_free(port: Option<u16>) -> io::Result<u16> {
    Ok(TcpListener::bind(("127.0.0.1", port.unwrap_or(0)))?.local_addr()?.port())
}

fn loopback(port: u16) -> Address {
    Address { server: format!("127.0.0.1:{port}"), user: "postgres".to_owned(), database: "postgres".to_owned() }
}

fn wait_until_ready(process: &mut Child, address: &Address, folder: &Path) -> io::Result<()> {
    let started = Instant::now();
    while Connection::open(address).is_err() {
        if process.try_wait()?.is_some() || started.elapsed() > START_TIME_LIMIT {
            return Err(io::Error::other(format!("no server started: {}", fs::read_to_string(folder.join("log"))?)));
        }
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
