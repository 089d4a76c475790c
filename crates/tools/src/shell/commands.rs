//! The backslash commands. Their queries qualify every name, since the session's `search_path` is the user's.

use std::io::Write;
use std::path::Path;
use std::sync::PoisonError;

use base::{Error, Result, Severity, bail, error};
use client::{Reply, literal};
use syntax::Lexer;

use super::arguments::{self, without_double_quotes};
use super::copy::{self, Files};
use super::encoding::ScriptEncoding;
use super::{Input, Shell};
use crate::script::Splitter;
use crate::{output_failed, say};

const HELP: &str = r#"End a statement with a semicolon. Ctrl-C cancels it.
  \d                      tables, views and sequences
  \d NAME                 the columns, constraints and indexes of one
  \l  \du                 databases, and roles
  \c DATABASE [USER]      connect anew; a URL works too
  \i FILE  \ir FILE       run a file, found from here or from the file that names it
  \copy ...               COPY from or to a file on this machine
  \set NAME VALUE         set a variable, for :NAME, :'NAME' and :"NAME"; \unset NAME
  \g  \gset  \gexec       run the statement so far; keep its row in variables; run each of its values
  \if BOOLEAN             run what follows only if it is true; \elif, \else, \endif
  \echo TEXT              print a line
  \encoding NAME          the encoding of what follows
  \x [on|off]             a line for each value
  \timing [on|off]        show how long statements take
  \q                      quit"#;

const RELATIONS: &str = "SELECT nspname AS schema, relname AS name,
    CASE WHEN relkind OPERATOR(pg_catalog.=) 'v' THEN 'view' WHEN relkind OPERATOR(pg_catalog.=) 'm' THEN 'materialized view'
        WHEN relkind OPERATOR(pg_catalog.=) 'S' THEN 'sequence' ELSE 'table' END AS kind
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) relnamespace
    WHERE relkind OPERATOR(pg_catalog.=) ANY ('{r,p,v,m,S}')
        AND nspname OPERATOR(pg_catalog.<>) ALL ('{pg_catalog,information_schema}') ORDER BY 1, 2";

const DESCRIPTION: &str = "SELECT attname AS column, pg_catalog.format_type(atttypid, atttypmod) AS type,
        attnotnull AS not_null, pg_catalog.pg_get_expr(adbin, adrelid) AS default
    FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_attrdef
        ON adrelid OPERATOR(pg_catalog.=) attrelid AND adnum OPERATOR(pg_catalog.=) attnum
    WHERE attrelid OPERATOR(pg_catalog.=) $1 AND attnum OPERATOR(pg_catalog.>) 0 AND NOT attisdropped ORDER BY attnum;
    SELECT pg_catalog.pg_get_constraintdef(oid) AS constraints_and_indexes FROM pg_catalog.pg_constraint
    WHERE conrelid OPERATOR(pg_catalog.=) $1 AND contype OPERATOR(pg_catalog.<>) 'n'
    UNION ALL SELECT pg_catalog.pg_get_indexdef(indexrelid) FROM pg_catalog.pg_index WHERE indrelid OPERATOR(pg_catalog.=) $1";

const DATABASES: &str =
    "SELECT datname AS name, pg_catalog.pg_get_userbyid(datdba) AS owner FROM pg_catalog.pg_database ORDER BY 1";

const ROLES: &str = "SELECT rolname AS name, rolsuper AS superuser, rolcanlogin AS login FROM pg_catalog.pg_roles
    WHERE rolname OPERATOR(pg_catalog.!~) '^pg_' ORDER BY 1";

impl Shell {
    pub(super) fn run_command(&mut self, command: &str, input: &mut Input, splitter: &mut Splitter) -> Result<()> {
        let (name, line) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        let name = name.trim_end_matches(';');
        if self.restriction.is_some() && name != "unrestrict" {
            // A dump says so, in case a name in it has been made to look like a command.
            bail!(INSUFFICIENT_PRIVILEGE, "backslash commands are restricted; only \\unrestrict is allowed");
        }
        let condition = || switch(false, &[&arguments::split(line, &self.variables)?.join(" ")]);
        if splitter.branches.run_command(name, condition)? || splitter.branches.is_skipping() {
            return Ok(());
        } else if name.eq_ignore_ascii_case("copy") {
            let (sql, files) = copy::translate(line)?;
            return self.execute(&sql, input, files);
        }
        let line = if ["set", "echo", "qecho", "warn"].contains(&name) { line } else { line.trim_end_matches(';') };
        let arguments = arguments::split(line, &self.variables)?;
        let mut statement = || {
            self.last_statement = splitter.take_statement().or(self.last_statement.take());
            self.last_statement.clone().ok_or_else(|| error!(SYNTAX_ERROR, "\\{name} must follow a statement"))
        };
        let sql = match (name, &Vec::from_iter(arguments.iter().map(String::as_str))[..]) {
            ("d" | "dt", []) => RELATIONS.into(),
            ("d", [name]) => {
                DESCRIPTION.replace("$1", &format!("{}::pg_catalog.regclass::pg_catalog.oid", literal(name)))
            }
            ("l", []) => DATABASES.into(),
            ("du", []) => ROLES.into(),
            ("g", []) => statement()?,
            ("gset", prefix @ ([] | [_])) => {
                let sql = statement()?;
                let outcome = self.keep_row(&sql, &prefix.concat());
                self.describe_outcome(outcome.as_ref().map(|()| 1));
                return outcome;
            }
            ("gexec", []) => {
                let sql = statement()?;
                return self.run_generated(&sql, input);
            }
            (_, arguments) => return self.run_local_command(name, arguments),
        };
        self.execute(&sql, input, Files::default())
    }

    fn run_local_command(&mut self, name: &str, arguments: &[&str]) -> Result<()> {
        match (name, arguments) {
            ("q" | "quit", []) => self.has_quit = true,
            ("?", []) => HELP.lines().try_for_each(say)?,
            ("timing", [] | [_]) => self.is_timed = switch(self.is_timed, arguments)?,
            ("x", ["auto"]) => self.style.is_expanded = false,
            ("x", [] | [_]) => self.style.is_expanded = switch(self.style.is_expanded, arguments)?,
            ("pset", ["pager", ..]) => {}
            ("echo" | "qecho", ["-n", words @ ..]) => print(&words.join(" "))?,
            ("echo" | "qecho", words) => print(&(words.join(" ") + "\n"))?,
            ("warn", words) => eprintln!("{}", crate::one_line(&words.join(" "))),
            ("set", []) => self.variables.iter().try_for_each(|(name, value)| say(&format!("{name} = '{value}'")))?,
            ("set", [name, value @ ..]) => self.set(name, value.concat())?,
            ("unset", [name @ "ON_ERROR_STOP"]) => self.set(name, "off".into())?,
            ("unset", [name]) => _ = self.variables.remove(*name),
            ("encoding", [name]) => self.encoding = ScriptEncoding::named(name)?,
            ("restrict", [key]) => self.restriction = Some(key.to_string()),
            ("unrestrict", [key]) if self.restriction.as_deref() == Some(key) => self.restriction = None,
            ("unrestrict", _) => bail!(INSUFFICIENT_PRIVILEGE, "\\unrestrict has the wrong key"),
            ("i" | "include", [_, ..]) => self.include(arguments.join(" ").as_ref())?,
            ("ir" | "include_relative", [path]) => {
                let folder = self.files.last().and_then(|file| file.parent()).unwrap_or(Path::new(""));
                self.include(&folder.join(path))?;
            }
            // The rest of a script must not run in the wrong database.
            ("c" | "connect", _) if self.files.is_empty() && self.is_on("ON_ERROR_STOP") => {
                self.reconnect(arguments)?
            }
            ("c" | "connect", _) => self.reconnect(arguments).map_err(|error| error.severity(Severity::Fatal))?,
            _ => return Err(Error::unsupported(format_args!("this use of \\{name}")).hint(r"Type \? for help.")),
        }
        Ok(())
    }

    /// A `\q` in the file ends only that.
    fn include(&mut self, path: &Path) -> Result<()> {
        let outcome = self.run_file(path);
        self.has_quit = false;
        outcome
    }

    pub fn set(&mut self, name: &str, mut value: String) -> Result<()> {
        if ["ON_ERROR_STOP", "AUTOCOMMIT"].contains(&name) && !value.is_empty() {
            switch(false, &[&value])?;
        } else if name == "ON_ERROR_ROLLBACK" && value.is_empty() {
            value = "on".into();
        }
        if name == "ON_ERROR_ROLLBACK" && types::scalar::parse_bool(&value) == Some(true) {
            return Err(Error::unsupported(name));
        }
        self.variables.insert(name.into(), value);
        Ok(())
    }

    /// Runs each value that a query gives, as a statement.
    fn run_generated(&mut self, query: &str, input: &mut Input) -> Result<()> {
        let rows = self.server.query(query).inspect_err(|error| self.describe_outcome(Err(error)))?;
        let mut failure = None;
        for sql in rows.into_iter().flatten().flatten() {
            if let Err(error) = self.execute(&sql, input, Files::default()) {
                self.go_on_after(failure.insert(error).clone())?;
            }
        }
        if let Some(error) = failure {
            self.describe_outcome(Err(&error));
        }
        Ok(())
    }

    fn keep_row(&mut self, sql: &str, prefix: &str) -> Result<()> {
        let (mut names, mut rows) = (Vec::new(), Vec::new());
        self.server.start(sql)?;
        self.server.finish(|reply| {
            match reply {
                // Of several statements, the last counts.
                Reply::Columns(columns) => {
                    (names, rows) = (columns.into_iter().map(|column| column.name).collect(), Vec::new())
                }
                Reply::Row(values) if rows.len() < 2 => {
                    rows.push(Vec::from_iter(
                        values.into_iter().map(|it| it.map(|it| String::from_utf8_lossy(it).into_owned())),
                    ));
                }
                _ => {}
            }
            Ok(())
        })?;
        let Ok([row]) = <[_; 1]>::try_from(rows) else { bail!(CARDINALITY_VIOLATION, "\\gset needs exactly one row") };
        for (name, value) in names.iter().map(|name| format!("{prefix}{name}")).zip(row) {
            match value {
                Some(value) => self.set(&name, value)?,
                None => _ = self.variables.remove(&name),
            }
        }
        Ok(())
    }

    fn reconnect(&mut self, arguments: &[&str]) -> Result<()> {
        let arguments = arguments.iter().filter(|argument| !argument.starts_with("-reuse-previous="));
        let arguments = Vec::from_iter(arguments.map(|argument| without_double_quotes(argument)));
        let parameters = match &arguments[..] {
            [url] if url.starts_with("postgres") && url.contains("://") => client::parameters_of(url)?,
            [text] if text.contains('=') => arguments::connection_parameters(text)?,
            _ => {
                let named = ["dbname", "user", "host", "port"].map(String::from).into_iter().zip(arguments);
                named.filter(|(_, value)| value != "-").collect()
            }
        };
        // With no database named, the server would go by the new user's name.
        let database =
            self.server.value("SELECT pg_catalog.current_database()").ok().map(|it| ("dbname".to_owned(), it));
        let mut address = self.address.moved(database.into_iter().chain(parameters).collect())?;
        self.server = address.connect().map_err(|error| error.severity(Severity::Error))?;
        *self.canceller.lock().unwrap_or_else(PoisonError::into_inner) = self.server.canceller();
        (self.address, self.encoding) = (address, ScriptEncoding::from_environment()?);
        self.describe_connection();
        Ok(())
    }

    /// Sets the variables that psql does after a statement.
    pub(super) fn describe_outcome(&mut self, outcome: Result<u64, &Error>) {
        let mut set = |name: &str, value: String| self.variables.insert(name.into(), value);
        set("ERROR", outcome.is_err().to_string());
        set("ROW_COUNT", outcome.unwrap_or(0).to_string());
        set("SQLSTATE", outcome.map_or_else(|error| error.code.to_string(), |_| "00000".into()));
        if let Err(error) = outcome {
            set("LAST_ERROR_SQLSTATE", error.code.to_string());
            set("LAST_ERROR_MESSAGE", error.message.clone());
        }
    }

    /// Sets the variables that psql does for a connection.
    pub(super) fn describe_connection(&mut self) {
        let [database, user, host, port] = ["dbname", "user", "host", "port"].map(|name| self.address.get(name));
        let database = if database.is_empty() { user } else { database };
        let facts = [("DBNAME", database), ("USER", user), ("HOST", host), ("PORT", port)];
        self.variables.extend(facts.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let version = &self.server.server_version;
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().unwrap_or(0));
        let number: u32 = numbers.next().unwrap_or(0) * 10_000 + numbers.next().unwrap_or(0);
        self.variables.insert("SERVER_VERSION_NUM".into(), number.to_string());
        self.variables.insert("SERVER_VERSION_NAME".into(), version.clone());
    }
}

/// Line breaks and tabs pass, and other control characters do not.
fn print(text: &str) -> Result<()> {
    let shown = text.chars().map(|c| if "\n\t".contains(c) { c.into() } else { crate::one_line(&c.to_string()) });
    let mut out = std::io::stdout();
    out.write_all(String::from_iter(shown).as_bytes()).and_then(|()| out.flush()).map_err(output_failed)
}

/// The new value of a switch such as `\timing`. With no argument, it is toggled.
fn switch(is_on: bool, arguments: &[&str]) -> Result<bool> {
    let Some(word) = arguments.first() else { return Ok(!is_on) };
    types::scalar::parse_bool(word).ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "\"{word}\" is neither on nor off"))
}

/// For when `AUTOCOMMIT` is off: whether a statement can run in a transaction block, and does not start or end one.
pub(super) fn needs_begin(sql: &str) -> bool {
    let mut lexer = Lexer::new(sql);
    let words: [_; 4] = std::array::from_fn(|_| lexer.next_token().text(sql).to_ascii_lowercase());
    !matches!(
        words.each_ref().map(String::as_str),
        ["begin" | "start" | "commit" | "end" | "rollback" | "abort" | "vacuum", ..]
            | ["create" | "drop" | "reindex", "database" | "tablespace", ..]
            | ["alter", "system", ..]
            | ["discard", "all", ..]
            | [_, _, "concurrently", _]
            | [_, "unique", _, "concurrently"]
    )
}
