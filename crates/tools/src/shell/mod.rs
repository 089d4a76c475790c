//! Runs statements from arguments, files or a prompt.

mod arguments;
mod branches;
mod commands;
mod copy;
mod encoding;
mod printer;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use base::{Error, Result, Severity, bail};
use client::{Address, Canceller, Connection, Reply};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use crate::script::{ScriptItem, Splitter, Variables};
use crate::{output_failed, print_error, say};
pub(crate) use branches::Branches;
use copy::Files;
use encoding::ScriptEncoding;
use printer::{Printer, Style};

const MAX_FILE_DEPTH: usize = 16;

enum Input<'a> {
    /// With the number of lines that have been read.
    Script(&'a mut dyn BufRead, u64),
    Prompt(Box<DefaultEditor>),
}

impl Input<'_> {
    /// Appends it with its line ending, and is false if there is none. Ctrl-C at a prompt gives QUERY_CANCELED.
    fn read_line(&mut self, prompt: &str, out: &mut Vec<u8>) -> Result<bool> {
        match self {
            Input::Script(lines, count) => lines
                .read_until(b'\n', out)
                .map(|len| len > 0)
                .inspect(|&has_line| *count += u64::from(has_line))
                .map_err(|cause| Error::io("read the script", &cause).severity(Severity::Fatal)),
            Input::Prompt(editor) => match editor.readline(prompt) {
                Ok(line) => {
                    out.extend((line + "\n").bytes());
                    Ok(true)
                }
                Err(ReadlineError::Eof) => Ok(false),
                Err(ReadlineError::Interrupted) => bail!(QUERY_CANCELED, "cancelled"),
                Err(cause) => Err(Error::io("read the terminal", &io::Error::other(cause)).severity(Severity::Fatal)),
            },
        }
    }
}

pub struct Shell {
    address: Address,
    server: Connection,
    /// Cancels the statement of `server`, for the thread that hears of Ctrl-C.
    canceller: Arc<Mutex<Canceller>>,
    style: Style,
    encoding: ScriptEncoding,
    variables: Variables,
    /// The key of a dump's `\restrict`, until its `\unrestrict`.
    restriction: Option<String>,
    is_timed: bool,
    has_quit: bool,
    /// Those that are running, the innermost last.
    files: Vec<PathBuf>,
    /// For a `\g` that follows a semicolon.
    last_statement: Option<String>,
}

impl Shell {
    /// If it `is_plain`, values are shown alone, between tabs.
    pub fn connect(mut address: Address, is_plain: bool) -> Result<Shell> {
        let server = address.connect()?;
        let mut shell = Shell {
            address,
            canceller: Arc::new(Mutex::new(server.canceller())),
            server,
            style: Style { is_plain, ..Style::default() },
            encoding: ScriptEncoding::from_environment()?,
            variables: Variables::from([("LAST_ERROR_SQLSTATE".into(), "00000".into())]),
            restriction: None,
            is_timed: false,
            has_quit: false,
            files: Vec::new(),
            last_statement: None,
        };
        shell.describe_connection();
        Ok(shell)
    }

    /// Several statements run as one transaction. COPY reads standard input.
    pub fn run_text(&mut self, text: &str) -> Result<()> {
        let step = text
            .strip_prefix('\\')
            .map_or_else(|| ScriptItem::Sql(text.into()), |command| ScriptItem::Command(command.into()));
        self.take(step, &mut Input::Script(&mut BufReader::new(io::stdin()), 0), &mut Splitter::default())
    }

    /// It stops at the first error, unless the script has turned `ON_ERROR_STOP` off.
    pub fn run_file(&mut self, path: &Path) -> Result<()> {
        if self.files.len() == MAX_FILE_DEPTH {
            bail!(PROGRAM_LIMIT_EXCEEDED, "files run one another more than {MAX_FILE_DEPTH} deep");
        }
        let file = File::open(path).map_err(|cause| Error::io(format_args!("open \"{}\"", path.display()), &cause))?;
        self.files.push(path.into());
        let outcome = self.run(&mut Input::Script(&mut BufReader::new(file), 0));
        self.files.pop();
        outcome
    }

    /// Prompts if standard input is a terminal.
    pub fn run_input(&mut self) -> Result<()> {
        if !io::stdin().is_terminal() {
            return self.run(&mut Input::Script(&mut BufReader::new(io::stdin()), 0));
        }
        let fail = |cause| Error::io("use the terminal", &cause);
        let (mut interrupts, canceller) = (Signals::new([SIGINT]).map_err(fail)?, self.canceller.clone());
        std::thread::spawn(move || {
            for _ in interrupts.forever() {
                let cancelled = canceller.lock().unwrap_or_else(PoisonError::into_inner).cancel();
                cancelled.unwrap_or_else(|error| print_error("ERROR", &error));
            }
        });
        let editor = DefaultEditor::with_config(rustyline::Config::builder().auto_add_history(true).build());
        let mut input = Input::Prompt(editor.map_err(|cause| fail(io::Error::other(cause)))?.into());
        say(r"Type \? for help.")?;
        loop {
            match self.run(&mut input) {
                Err(error) if error.severity == Severity::Error => {
                    print_error(&format!("ERROR {}", error.code), &error)
                }
                outcome => return outcome,
            }
        }
    }

    fn run(&mut self, input: &mut Input) -> Result<()> {
        let (mut splitter, mut line, mut is_first) = (Splitter::default(), Vec::new(), true);
        while !self.has_quit {
            if let Some(step) = splitter.next(&self.variables) {
                self.take(step, input, &mut splitter)?;
                continue;
            }
            let prompt = match (splitter.is_at_rest(), self.server.is_in_transaction) {
                (false, _) => "  -> ",
                (_, true) => "sql*> ",
                _ => "sql> ",
            };
            line.clear();
            if !input.read_line(prompt, &mut line)? {
                if splitter.branches.is_open() {
                    bail!(SYNTAX_ERROR, "the script ends within an \\if");
                }
                return splitter.finish().map_or(Ok(()), |step| self.take(step, input, &mut splitter));
            }
            let text = self.encoding.decode(&line)?;
            splitter.push(if std::mem::take(&mut is_first) { text.trim_start_matches('\u{FEFF}') } else { &text });
        }
        Ok(())
    }

    fn take(&mut self, step: ScriptItem, input: &mut Input, splitter: &mut Splitter) -> Result<()> {
        let outcome = match step {
            ScriptItem::Sql(sql) => {
                let outcome = self.execute(&sql, input, Files::default());
                self.last_statement = Some(sql);
                outcome
            }
            ScriptItem::Command(command) => {
                self.run_command(&command, input, splitter).inspect_err(|_| splitter.skip_line())
            }
        };
        let outcome = outcome.map_err(|error| match (self.files.last(), &*input) {
            (Some(file), Input::Script(_, line)) => error.context(format!("in {}, line {line}", file.display())),
            _ => error,
        });
        outcome.or_else(|error| self.go_on_after(error))
    }

    /// Shows the error, or gives it back if the script must stop.
    fn go_on_after(&self, error: Error) -> Result<()> {
        if error.severity != Severity::Error || self.is_on("ON_ERROR_STOP") {
            return Err(error);
        }
        print_error(&format!("ERROR {}", error.code), &error);
        Ok(())
    }

    /// For a variable that is on unless it is set.
    fn is_on(&self, variable: &str) -> bool {
        self.variables.get(variable).is_none_or(|value| types::scalar::parse_bool(value) != Some(false))
    }

    fn execute(&mut self, sql: &str, input: &mut Input, mut files: Files) -> Result<()> {
        if let Some(name) = encoding::set_by(sql) {
            self.encoding = ScriptEncoding::named(&name)?;
            return if self.style.is_plain { Ok(()) } else { say("SET") };
        } else if !self.is_on("AUTOCOMMIT") && !self.server.is_in_transaction && commands::needs_begin(sql) {
            self.server.query("BEGIN")?;
        }
        let (began, mut outcome, mut printer) = (Instant::now(), Ok(()), Printer::new(self.style));
        let data_encoding = if copy::states_its_encoding(sql) { ScriptEncoding::default() } else { self.encoding };
        let mut row_count = 0;
        self.server.start(sql)?;
        loop {
            match self.server.reply()? {
                Reply::Ready => break,
                Reply::Failed(error) => outcome = outcome.and(Err(error)),
                Reply::CopyIn => {
                    outcome = copy::feed(&mut self.server, input, files.source.take(), data_encoding);
                    self.server.end_copy(outcome.is_ok())?;
                }
                Reply::CopyData(bytes) if outcome.is_ok() => {
                    outcome = data_encoding.encode(bytes).and_then(|bytes| match &mut files.target {
                        Some(target) => target.write(&bytes),
                        None => printer.show(Reply::CopyData(&bytes)).map_err(output_failed),
                    });
                }
                Reply::CopyData(_) => {}
                other => {
                    if let Reply::Done(tag) = &other {
                        row_count = tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
                    }
                    printer.show(other).map_err(output_failed)?;
                }
            }
        }
        self.describe_outcome(outcome.as_ref().map(|()| row_count));
        printer.flush().map_err(output_failed)?;
        // The statement has set it in some other way.
        if self.server.encoding != "UTF8" {
            self.encoding = ScriptEncoding::named(&self.server.encoding)?;
            self.server.query("SET client_encoding = UTF8")?;
        }
        if self.is_timed {
            say(&format!("Time: {:.3} ms", began.elapsed().as_secs_f64() * 1e3))?;
        }
        outcome.and_then(|()| files.target.map_or(Ok(()), copy::Target::close))
    }
}
