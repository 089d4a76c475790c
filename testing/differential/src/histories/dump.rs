//! The output of `pg_dump`, cut into entries so that each can be traced to its history.

use std::io;
use std::path::Path;
use std::process::Command;

use sqltest::Address;

use super::step::COPY_DATA;

pub struct Dump {
    /// The settings under which the entries are restored.
    pub preamble: String,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    /// Such as `t1; Type: TABLE; Schema: h7; Owner: postgres`.
    pub title: String,
    /// The rows of a COPY are sorted.
    pub sql: String,
}

impl Entry {
    pub fn kind(&self) -> &str {
        self.title.split("; ").find_map(|part| part.strip_prefix("Type: ")).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.title.split("; ").next().unwrap_or_default()
    }
}

impl Dump {
    /// The inner error is what `pg_dump` said when it failed.
    pub fn take(programs: &Path, address: &Address, options: &[String]) -> io::Result<Result<Dump, String>> {
        let Address { server, user, database } = address;
        let url = format!("postgres://{user}@{server}/{database}");
        let output = Command::new(programs.join("pg_dump")).arg(url).args(options).output()?;
        if !output.status.success() {
            return Ok(Err(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned()));
        }
        Ok(Ok(Dump::parse(&String::from_utf8_lossy(&output.stdout))))
    }

    fn parse(text: &str) -> Dump {
        let mut dump = Dump { preamble: String::new(), entries: Vec::new() };
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(title) = line.strip_prefix("-- Name: ").or(line.strip_prefix("-- Data for Name: ")) {
                dump.entries.push(Entry { title: title.to_owned(), sql: String::new() });
            }
            // `SET default_...` belongs to the next entry, and only repeats the defaults.
            if line.is_empty() || ["--", "\\", "SET default_"].iter().any(|start| line.starts_with(start)) {
                continue;
            }
            let sql = dump.entries.last_mut().map_or(&mut dump.preamble, |entry| &mut entry.sql);
            if let Some(copy) = line.strip_suffix("FROM stdin;") {
                let mut rows: Vec<_> = lines.by_ref().take_while(|&row| row != "\\.").collect();
                rows.sort_unstable();
                sql.extend([copy, COPY_DATA]);
                sql.extend(rows.into_iter().flat_map(|row| [row, "\n"]));
            } else {
                sql.extend([line, "\n"]);
            }
        }
        for entry in dump.entries.iter_mut().filter(|entry| entry.sql.contains("NULLIF(")) {
            // NULLIF cannot name its operator's schema, so under a dump's empty path PostgreSQL misses an extension's.
            entry.sql = format!("SET search_path = public;\n{}SET search_path = '';\n", entry.sql);
        }
        dump
    }
}
