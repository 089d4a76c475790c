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
    let matches = match Command::command().try_get_matches_from(std::env::args_os().chain(default)) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => {
            eprint!("{}", without_urls(&error.to_string()));
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    log::install(matches!(command, Command::Serve(_) | Command::Check { .. }));
    serve::raise_open_file_limit();
    let prefix = |error: &Error| {
        if matches.subcommand_name() == Some("sql") { format!("ERROR {}", error.code) } else { "trunkline".into() }
    };
    run(command, &matches).unwrap_or_else(|mut error| {
        error.message = without_urls(&error.message);
        tools::print_error(&prefix(&error), &error);
        ExitCode::FAILURE
    })
}

/// A URL that is given in the wrong place would be quoted back, with its password.
fn without_urls(message: &str) -> String {
    let arguments = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    arguments.fold(message.to_owned(), |message, argument| {
        let login = argument.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map(|(login, _)| login);
        let password = argument.split_once("password=").map(|(_, rest)| rest);
        let secrets = login.filter(|login| login.contains(':')).into_iter().chain(password);
        secrets.filter(|secret| !secret.is_empty()).fold(message, |message, secret| message.replace(secret, "<hidden>"))
    })
}

fn run(command: Command, matches: &ArgMatches) -> Result<ExitCode> {
    match command {
        Command::Serve(options) => serve::serve(options)?,
        Command::Sql(options) => sql(&options, matches.subcommand_matches("sql").unwrap_or(matches))?,
        Command::Import(cli::Import { from, to, jobs, dry_run, skip_unsupported, accept_differences, pg_dump }) => {
            let (source, target) = (Address::parse(&from)?, Address::parse(&to)?);
            Import {
                source,
                target,
                jobs: jobs.get(),
                pg_dump: &pg_dump,
                is_dry_run: dry_run,
                skips_unsupported: skip_unsupported,
                accepts_differences: accept_differences,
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
    let new_folder = options.data.as_deref().filter(|data| !data.join("control").exists());
    let own = options.data.as_deref().map(|data| serve::Private::start(data, |config| config)).transpose()?;
    if let Some(data) = new_folder {
        eprintln!("NOTICE: created a new, empty data folder in {data:?}");
    }
    let url = own.as_ref().map_or_else(|| options.url.clone(), |own| own.server.url());
    let mut shell = Shell::connect(Address::parse(&url)?, options.plain)?;
    for (name, value) in &options.variables {
        shell.set(name, value.clone())?;
    }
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
