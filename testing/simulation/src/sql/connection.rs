//! A client's end of a session. It has no socket, and speaks either protocol as the seed decides.

use std::sync::{Arc, LazyLock};

use base::{Error, Result, Rng, SqlState};
use session::{Client, Cluster, Column, Completion, Login, Session, Status};
use types::{Env, Value};

pub struct Connection {
    session: Session,
    rng: Rng,
    /// Whether the open transaction is at READ COMMITTED, which must never fail with 40001.
    is_read_committed: bool,
    /// What the next COPY reads.
    pub copy_data: Vec<u8>,
}

/// Each row is its values as text, with spaces between them.
#[derive(Default)]
struct Answer {
    rows: Vec<String>,
    copy_data: Vec<u8>,
    has_copied: bool,
}

/// Set `SHOW_SQL` to see each statement of a seed that is replayed, and its outcome.
static SHOWS_SQL: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SHOW_SQL").is_some());

/// What any statement may meet.
const COMMON: [SqlState; 2] = [SqlState::T_R_DEADLOCK_DETECTED, SqlState::LOCK_NOT_AVAILABLE];

impl Connection {
    pub fn open(cluster: &Arc<Cluster>, mut rng: Rng) -> Result<Connection> {
        let lock_timeout = if rng.one_in(5) { "20ms" } else { "5s" };
        let settings = [("deadlock_timeout", "10ms"), ("lock_timeout", lock_timeout)];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let login = Login { user: "postgres".into(), database: "postgres".into(), settings, ..Login::default() };
        let session = Session::open(cluster, login, 1 + rng.below(1 << 30) as i32)?;
        Ok(Connection { session, rng, is_read_committed: true, copy_data: Vec::new() })
    }

    pub fn close(self) {
        self.session.close();
    }

    /// Begins a transaction at some isolation level, and says whether it keeps one snapshot.
    pub fn begin(&mut self) -> Result<bool> {
        let level = *self.rng.pick(&["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]);
        self.run(&format!("BEGIN ISOLATION LEVEL {level}"))?;
        self.is_read_committed = level == "READ COMMITTED";
        Ok(!self.is_read_committed)
    }

    /// Rolls back whatever is open.
    pub fn end_block(&mut self) {
        if self.session.status() != Status::Idle {
            self.run("ROLLBACK").expect("a rollback cannot fail");
        }
        self.is_read_committed = true;
    }

    pub fn run(&mut self, sql: &str) -> Result<Vec<String>> {
        self.attempt(sql, &[])
    }

    pub fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.run(sql)?.concat())
    }

    /// Panics at any error but a conflict, a fault of the disk, or one of those `expected`.
    pub fn attempt(&mut self, sql: &str, expected: &[SqlState]) -> Result<Vec<String>> {
        let mut answer = Answer { copy_data: std::mem::take(&mut self.copy_data), ..Answer::default() };
        let outcome = match sql.contains(';') || self.rng.one_in(2) {
            true => self.session.run_script(sql, &mut answer),
            false => self.run_extended(sql, &mut answer),
        };
        if let Err(error) = &outcome {
            self.session.fail(error);
            let is_conflict = error.code == SqlState::T_R_SERIALIZATION_FAILURE && !self.is_read_committed;
            let is_allowed = COMMON.iter().chain(expected).any(|code| *code == error.code);
            assert!(is_allowed || is_conflict || crate::is_disk_error(error), "{sql}: {error:?}");
        }
        self.session.wait_until_durable();
        runtime::interleave();
        if *SHOWS_SQL {
            eprintln!("{:?} {:p}: {sql} => {outcome:?} {:?}", runtime::now(), self, answer.rows);
        }
        outcome.map(|()| answer.rows)
    }

    fn run_extended(&mut self, sql: &str, answer: &mut Answer) -> Result<()> {
        self.session.prepare("", sql, &[])?;
        runtime::interleave();
        self.session.bind("", "", std::iter::empty(), std::iter::empty())?;
        runtime::interleave();
        self.session.execute("", None, answer)?;
        self.session.sync()
    }
}

impl Client for Answer {
    fn row(
        &mut self,
        values: &mut dyn ExactSizeIterator<Item = &Value>,
        columns: &[Column],
        _: &[bool],
        env: &dyn Env,
    ) -> Result<()> {
        let show = |(value, column): (&Value, &Column)| match value {
            Value::Null => Ok("NULL".to_owned()),
            _ => column.def.to_text(value, env),
        };
        self.rows.push(values.zip(columns).map(show).collect::<Result<Vec<_>>>()?.join(" "));
        Ok(())
    }

    fn read_copy_data(&mut self) -> Result<Option<&[u8]>> {
        Ok(if std::mem::replace(&mut self.has_copied, true) { None } else { Some(&self.copy_data) })
    }

    fn is_full(&self) -> bool {
        false
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn columns(&mut self, _: &[Column], _: &[bool]) {}

    fn complete(&mut self, _: Completion) {}

    fn notice(&mut self, _: &Error) {}

    fn begin_copy(&mut self, _: bool, _: bool, _: usize) {}

    fn write_copy_data(&mut self, _: Option<&[u8]>) {}
}
