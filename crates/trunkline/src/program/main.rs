//! The `trunkline` program.

mod allocator;
mod backups;
mod cli;
mod log;
mod serve;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use base::{Error, Result};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use cli::Command;
use client::Address;
use tools::import::Import;
use tools::say;
use tools::shell::Shell;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

fn main() -> ExitCode {
    let default = (std::env::args_os().len() < 2).then(|| "serve".into());
    let matches = Command::command().get_matches_from(std::env::args_os().chain(default));
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    log::install(matches!(command, Command::Serve(_) | Command::Check { .. }));
    serve::raise_open_file_limit();
    let prefix = |error: &Error| {
        if matches.subcommand_name() == Some("sql") { format!("ERROR {}", error.code) } else { "trunkline".into() }
    };
    run(command, &matches).unwrap_or_else(|error| {
        tools::complain(&prefix(&error), &error);
        ExitCode::FAILURE
    })
}

fn run(command: Command, matches: &ArgMatches) -> Result<ExitCode> {
    match command {
        Command::Serve(options) => serve::serve(options)?,
        Command::Sql(options) => sql(&options, matches.subcommand_matches("sql").unwrap_or(matches))?,
        Command::Import(cli::Import { from, to, jobs, dry_run, skip_unsupported, pg_dump }) => {
            let (source, target) = (Address::parse(&from)?, Address::parse(&to)?);
            Import {
                source,
                target,
                jobs: jobs.get(),
                pg_dump: &pg_dump,
                is_rehearsal: dry_run,
                skips_unsupported: skip_unsupported,
            }
            .run()?;
        }
        Command::Backup { from, to } => backups::take(&from, &to)?,
        Command::Backups(command) => backups::manage(command)?,
        Command::Restore(options) => backups::restore(options)?,
        Command::Top { url, interval } => {
            tools::top::run(&mut Address::parse(&url)?.connect()?, Duration::from_secs(interval.get()))?
        }
        Command::Check { data } => return check(&data),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "trunkline", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)
                .map_err(|cause| Error::io("write the output", &cause))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn sql(options: &cli::Sql, matches: &ArgMatches) -> Result<()> {
    let own = options.data.as_deref().map(serve::Private::start).transpose()?;
    let url = own.as_ref().map_or_else(|| options.url.clone(), |own| own.server.url());
    let mut shell = Shell::new(Address::parse(&url)?.connect()?, options.plain);
    let places = |name| matches.indices_of(name).into_iter().flatten();
    let texts = places("command").zip(options.command.iter().map(Ok));
    let steps = std::collections::BTreeMap::from_iter(texts.chain(places("file").zip(options.file.iter().map(Err))));
    if steps.is_empty() {
        shell.run_input()?;
    }
    for step in steps.into_values() {
        match step {
            Ok(text) => shell.run_text(text)?,
            Err(file) if file.as_os_str() == "-" => shell.run_input()?,
            Err(file) => shell.run_file(file)?,
        }
    }
    own.map_or(Ok(()), |own| own.server.stop())
}

fn check(data: &Path) -> Result<ExitCode> {
    let mut damaged = 0;
    // The exit status tells the outcome even if nobody reads these lines.
    let trees = trunkline::check(data, &mut |damage| {
        _ = say(&format!("{}: {}", damage.object, damage.error.message));
        damaged += 1;
    })?;
    _ = say(&format!("checked {trees} tables and indexes: {damaged} damaged"));
    Ok(if damaged == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
