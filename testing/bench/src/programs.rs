//! Finds the programs that the experiments run.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::{Options, Result};

const HINT: &str = "put PostgreSQL 18's programs on PATH, or name their folder in PG18_BIN";

/// One of PostgreSQL's programs, and its version.
pub fn postgres(name: &str) -> Result<(PathBuf, String)> {
    let program = env::var_os("PG18_BIN").map_or_else(|| name.into(), |folder| PathBuf::from(folder).join(name));
    let banner = output(Command::new(&program).arg("--version")).map_err(|cause| format!("{cause}: {HINT}"))?.0;
    // "pgbench (PostgreSQL) 18.1"
    let version = banner.split_whitespace().nth(2).unwrap_or_default();
    if version.split(|c: char| !c.is_ascii_digit()).next() != Some("18") {
        return Err(format!("found \"{}\", which is not version 18: {HINT}", banner.trim()).into());
    }
    Ok((program, version.to_owned()))
}

pub fn trunkline(options: &Options) -> Result<PathBuf> {
    let program = options.server.clone().unwrap_or(env::current_exe()?.with_file_name("trunkline"));
    program.canonicalize().map_err(|cause| {
        format!("could not find {} ({cause}): build it, or name one with --server", program.display()).into()
    })
}

/// Runs a program that must succeed, and returns its standard output and standard error.
pub fn output(command: &mut Command) -> Result<(String, String)> {
    let program = command.get_program().display().to_string();
    let done = command.output().map_err(|cause| format!("could not run {program} ({cause})"))?;
    let [out, errors] = [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if done.status.success() { Ok((out, errors)) } else { Err(format!("{program} failed:\n{}", tail(&errors)).into()) }
}

pub fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}
