//! Runs statements from arguments, files or a prompt.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::time::Instant;

use base::{Error, Result, Severity, bail};
use client::{Column, Connection, Reply, literal};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use crate::script::{Splitter, Step};
use crate::{complain, one_line, output_failed, say, table};

/// A longer result is shown as several tables, so that memory stays bounded.
const ROWS_AT_A_TIME: usize = 10_000;
const COPY_CHUNK_BYTES: usize = 64 << 10;
const MAX_FILE_DEPTH: usize = 16;

const HELP: &str = r"End a statement with a semicolon. Ctrl-C cancels it.
  \d          tables, views and sequences
  \d NAME     the columns, constraints and indexes of one
  \l  \du     databases, and roles
  \i FILE     run a file
  \timing     show how long statements take, or stop that
  \q          quit";

const RELATIONS: &str = "SELECT nspname AS schema, relname AS name,
    CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'S' THEN 'sequence' ELSE 'table' END AS kind
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'S') AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2";

const DESCRIPTION: &str = "SELECT attname AS column, format_type(atttypid, atttypmod) AS type, attnotnull AS not_null, pg_get_expr(adbin, adrelid) AS default
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
    SELECT pg_get_constraintdef(oid) AS constraints_and_indexes FROM pg_constraint WHERE conrelid = $1::regclass AND contype <> 'n'
    UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = $1::regclass";

enum Input<'a> {
    Script(&'a mut dyn BufRead),
    Prompt(Box<DefaultEditor>),
}

impl Input<'_> {
    /// With its line ending. Ctrl-C at a prompt gives QUERY_CANCELED.
    fn line(&mut self, prompt: &str) -> Result<Option<String>> {
        let mut line = String::new();
        match self {
            Input::Script(lines) => lines
                .read_line(&mut line)
                .map(|len| (len > 0).then_some(line))
                .map_err(|cause| Error::io("read the script", &cause)),
            Input::Prompt(editor) => match editor.readline(prompt) {
                Ok(line) => Ok(Some(line + "\n")),
                Err(ReadlineError::Eof) => Ok(None),
                Err(ReadlineError::Interrupted) => bail!(QUERY_CANCELED, "cancelled"),
                Err(cause) => Err(Error::io("read the terminal", &io::Error::other(cause)).severity(Severity::Fatal)),
            },
        }
    }
}

pub struct Shell {
    server: Connection,
    /// Values alone, between tabs.
    is_plain: bool,
    is_timed: bool,
    has_quit: bool,
    file_depth: usize,
}

impl Shell {
    pub fn new(server: Connection, is_plain: bool) -> Shell {
        Shell { server, is_plain, is_timed: false, has_quit: false, file_depth: 0 }
    }

    /// Several statements run as one transaction. COPY reads standard input.
    pub fn run_text(&mut self, text: &str) -> Result<()> {
        let step =
            text.strip_prefix('\\').map_or_else(|| Step::Sql(text.into()), |command| Step::Command(command.into()));
        self.take(step, &mut Input::Script(&mut io::stdin().lock()))
    }

    /// It stops at the first error.
    pub fn run_file(&mut self, path: &Path) -> Result<()> {
        if self.file_depth == MAX_FILE_DEPTH {
            bail!(PROGRAM_LIMIT_EXCEEDED, "files run one another more than {MAX_FILE_DEPTH} deep");
        }
        let file = File::open(path).map_err(|cause| Error::io(format_args!("open \"{}\"", path.display()), &cause))?;
        self.file_depth += 1;
        let outcome = self.run(&mut Input::Script(&mut BufReader::new(file)), &mut Splitter::default());
        self.file_depth -= 1;
        outcome.map_err(|error| error.context(format!("in {}", path.display())))
    }

    /// Prompts if standard input is a terminal.
    pub fn run_input(&mut self) -> Result<()> {
        if !io::stdin().is_terminal() {
            return self.run(&mut Input::Script(&mut io::stdin().lock()), &mut Splitter::default());
        }
        let fail = |cause| Error::io("use the terminal", &cause);
        let (mut interrupts, canceller) = (Signals::new([SIGINT]).map_err(fail)?, self.server.canceller());
        std::thread::spawn(move || {
            interrupts.forever().for_each(|_| canceller.cancel().unwrap_or_else(|error| complain("ERROR", &error)))
        });
        let editor = DefaultEditor::with_config(rustyline::Config::builder().auto_add_history(true).build());
        let mut input = Input::Prompt(editor.map_err(|cause| fail(io::Error::other(cause)))?.into());
        say(r"Type \? for help.")?;
        loop {
            match self.run(&mut input, &mut Splitter::default()) {
                Err(error) if error.severity == Severity::Error => complain(&format!("ERROR {}", error.code), &error),
                outcome => return outcome,
            }
        }
    }

    fn run(&mut self, input: &mut Input, splitter: &mut Splitter) -> Result<()> {
        let mut is_first = true;
        while !self.has_quit {
            if let Some(step) = splitter.next() {
                self.take(step, input)?;
                continue;
            }
            let prompt = match (splitter.is_at_rest(), self.server.is_in_transaction) {
                (false, _) => "  -> ",
                (_, true) => "sql*> ",
                _ => "sql> ",
            };
            let Some(line) = input.line(prompt)? else {
                return splitter.finish().map_or(Ok(()), |step| self.take(step, input));
            };
            splitter.push(if std::mem::take(&mut is_first) { line.trim_start_matches('\u{FEFF}') } else { &line });
        }
        Ok(())
    }

    fn take(&mut self, step: Step, input: &mut Input) -> Result<()> {
        let command = match step {
            Step::Sql(sql) => return self.execute(&sql, input),
            Step::Command(command) => command,
        };
        let (name, argument) = command
            .trim_end_matches(';')
            .split_once(char::is_whitespace)
            .unwrap_or((command.trim_end_matches(';'), ""));
        match (name, argument.trim()) {
            ("q", "") => self.has_quit = true,
            ("timing", "") => self.is_timed = !self.is_timed,
            // These keep a dump from running programs, which no command here can.
            ("restrict" | "unrestrict", _) => {}
            ("?", "") => HELP.lines().try_for_each(say)?,
            ("i", path) => self.run_file(path.as_ref())?,
            ("d" | "dt", "") => self.execute(RELATIONS, input)?,
            ("d", name) => self.execute(&DESCRIPTION.replace("$1", &literal(name)), input)?,
            ("l", "") => self.execute("SELECT datname AS name, pg_get_userbyid(datdba) AS owner FROM pg_database ORDER BY 1", input)?,
            ("du", "") => self.execute("SELECT rolname AS name, rolsuper AS superuser, rolcanlogin AS login FROM pg_roles WHERE rolname !~ '^pg_' ORDER BY 1", input)?,
            _ => return Err(Error::unsupported(format_args!("the command \\{name}")).hint(r"Type \? for help.")),
        }
        Ok(())
    }

    fn execute(&mut self, sql: &str, input: &mut Input) -> Result<()> {
        let (began, mut outcome) = (Instant::now(), Ok(()));
        let mut printer = Printer {
            out: BufWriter::new(io::stdout()),
            is_plain: self.is_plain,
            columns: None,
            rows: Vec::new(),
            count: 0,
        };
        self.server.start(sql)?;
        loop {
            match self.server.reply()? {
                Reply::Ready => break,
                Reply::Failed(error) => outcome = outcome.and(Err(error)),
                Reply::CopyIn => {
                    outcome = self.feed_copy(input);
                    self.server.end_copy(outcome.is_ok())?;
                }
                other => printer.show(other).map_err(output_failed)?,
            }
        }
        printer.out.flush().map_err(output_failed)?;
        if self.is_timed {
            say(&format!("Time: {:.3} ms", began.elapsed().as_secs_f64() * 1e3))?;
        }
        outcome
    }

    fn feed_copy(&mut self, input: &mut Input) -> Result<()> {
        let mut chunk = String::new();
        while let Some(line) = input.line("copy> ")?.filter(|line| line.trim_end_matches(['\r', '\n']) != r"\.") {
            chunk += &line;
            if chunk.len() >= COPY_CHUNK_BYTES {
                self.server.send_copy_data(std::mem::take(&mut chunk).as_bytes())?;
            }
        }
        self.server.send_copy_data(chunk.as_bytes())
    }
}

struct Printer {
    out: BufWriter<io::Stdout>,
    is_plain: bool,
    columns: Option<Vec<Column>>,
    rows: Vec<Vec<String>>,
    count: u64,
}

impl Printer {
    fn show(&mut self, reply: Reply) -> io::Result<()> {
        match reply {
            Reply::Columns(columns) => (self.columns, self.count) = (Some(columns), 0),
            Reply::Row(values) => {
                let cells = Vec::from_iter(
                    values.into_iter().map(|value| one_line(&String::from_utf8_lossy(value.unwrap_or_default()))),
                );
                if self.is_plain {
                    return writeln!(self.out, "{}", cells.join("\t"));
                } else if self.rows.len() == ROWS_AT_A_TIME {
                    self.show_table()?;
                }
                self.rows.push(cells);
                self.count += 1;
            }
            Reply::Done(_) if !self.is_plain && self.columns.is_some() => {
                self.show_table()?;
                self.columns = None;
                writeln!(self.out, "({} row{})", self.count, if self.count == 1 { "" } else { "s" })?;
            }
            Reply::Done(tag) if !self.is_plain => writeln!(self.out, "{}", one_line(&tag))?,
            Reply::CopyData(bytes) => {
                // The tag would pass for data.
                self.is_plain = true;
                self.out.write_all(bytes)?;
            }
            Reply::Notice(notice) => complain(notice.severity.as_str(), &notice),
            Reply::Notification { channel, payload } => {
                eprintln!("{}", one_line(&format!("NOTIFY {channel}: {payload}")))
            }
            _ => {}
        }
        Ok(())
    }

    fn show_table(&mut self) -> io::Result<()> {
        table::lines(self.columns.as_deref().unwrap_or_default(), &std::mem::take(&mut self.rows))
            .try_for_each(|line| writeln!(self.out, "{line}"))
    }
}
