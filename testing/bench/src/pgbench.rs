//! Runs pgbench against a server, and reads what it reports.

use std::fs;
use std::process::Command;

use crate::server::{Server, temporary_folder};
use crate::{Result, programs};

const MANY_CLIENTS: u32 = 100;

#[derive(Clone, Copy)]
pub enum Script<'a> {
    Builtin(&'a str),
    Custom(&'a str),
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub script: Script<'a>,
    pub clients: u32,
    pub seconds: u32,
    pub protocol: &'a str,
    /// More of pgbench's options, with spaces between.
    pub arguments: &'a str,
    /// As `PGOPTIONS`.
    pub session_settings: &'a str,
    /// The share of transactions whose latency is logged.
    pub logged_share: f64,
}

pub struct Outcome {
    /// Transactions a second, without the time taken to connect.
    pub rate: f64,
    pub rate_by_second: Vec<f64>,
    pub percent_retried: f64,
    pub latencies_ms: Vec<f64>,
}

fn command(server: &Server<'_>) -> Result<Command> {
    let mut command = Command::new(programs::postgres("pgbench")?.0);
    // Nothing in the caller's environment may send the load elsewhere, or change it.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C").args(["-h", "127.0.0.1", "-p", &server.port.to_string(), "-U", "postgres", "postgres"]);
    Ok(command)
}

/// Creates and fills pgbench's tables.
pub fn initialize(server: &Server<'_>, scale: u32, arguments: &[&str]) -> Result<()> {
    eprintln!("loading pgbench's tables at scale {scale}");
    programs::output(command(server)?.args(["--initialize", "--quiet", &format!("--scale={scale}")]).args(arguments))?;
    server.run("CHECKPOINT")
}

impl<'a> Load<'a> {
    pub const fn new(script: Script<'a>, clients: u32, seconds: u32) -> Load<'a> {
        Load { script, clients, seconds, protocol: "prepared", arguments: "", session_settings: "", logged_share: 0.0 }
    }

    /// Fails if any client does.
    pub fn run(self, server: &Server<'_>) -> Result<Outcome> {
        let (folder, mut command) = (temporary_folder()?, command(server)?);
        let threads = std::thread::available_parallelism()?.get().min(self.clients as usize);
        let Load { clients, protocol, .. } = self;
        let seconds = self.seconds + seconds_to_connect(server, clients, threads)?;
        let arguments = format!("-n -P 1 -c {clients} -j {threads} -T {seconds} -M {protocol} {}", self.arguments);
        command.args(arguments.split_whitespace()).env("PGOPTIONS", self.session_settings);
        match self.script {
            Script::Builtin(name) => command.args(["--builtin", name]),
            Script::Custom(text) => {
                fs::write(folder.path().join("script"), text)?;
                command.arg("--file").arg(folder.path().join("script"))
            }
        };
        let logs = folder.path().join("logs");
        fs::create_dir(&logs)?;
        if self.logged_share > 0.0 {
            command
                .args(["--log", "--sampling-rate", &self.logged_share.to_string(), "--log-prefix"])
                .arg(logs.join("log"));
        }
        let (summary, progress) = programs::output(&mut command)?;

        let mut latencies_ms = Vec::new();
        for log in fs::read_dir(logs)? {
            let text = fs::read_to_string(log?.path())?;
            let micros = text.lines().filter_map(|line| line.split(' ').nth(2)?.parse::<f64>().ok());
            latencies_ms.extend(micros.map(|micros| micros / 1000.0));
        }
        let line = |start| summary.lines().find_map(|line| line.strip_prefix(start));
        Ok(Outcome {
            rate: number_after(&summary, "\ntps = ").ok_or_else(|| format!("pgbench gave no rate:\n{summary}"))?,
            rate_by_second: progress
                .lines()
                .filter_map(|line| number_after(line.strip_prefix("progress:")?, " s, "))
                .collect(),
            percent_retried: line("number of transactions retried:")
                .and_then(|line| number_after(line, "("))
                .unwrap_or(0.0),
            latencies_ms,
        })
    }
}

/// pgbench leaves the time to connect out of its rate, but takes it from the run. So we time it first, and add it.
fn seconds_to_connect(server: &Server<'_>, clients: u32, threads: usize) -> Result<u32> {
    if clients < MANY_CLIENTS {
        return Ok(0);
    }
    let arguments = format!("-n -S -t 1 -c {clients} -j {threads}");
    let (summary, _) = programs::output(command(server)?.args(arguments.split(' ')))?;
    let millis = number_after(&summary, "initial connection time = ").ok_or("pgbench gave no time to connect")?;
    Ok((millis / 1000.0 + 0.75) as u32)
}

fn number_after(text: &str, mark: &str) -> Option<f64> {
    text.split_once(mark)?.1.split(|c: char| c != '.' && !c.is_ascii_digit()).next()?.parse().ok()
}
