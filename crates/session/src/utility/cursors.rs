//! Cursors. A plan runs only forward, so a cursor that may go back keeps the rows that it has read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base::{Oid, Result, bail, error};
use binder::Parameters;
use catalog::TransactionAccess;
use executor::{Row, Sink, Spool};
use syntax::ast::{Declare, FetchDirection};
use types::{DefinitionId, Pins, Type, Value};

use crate::context::Context;
use crate::plans::{PlanHandle, PlanKey};
use crate::protocol::client::flush_if_full;
use crate::protocol::outcome::Fetch;
use crate::{Column, Completion};

/// How many rows are read from the plan at a time, at most.
const BATCH_ROWS: usize = 256;

#[derive(Default)]
pub(crate) struct Cursors {
    pub open: BTreeMap<Box<str>, Box<Cursor>>,
    declared: u64,
}

pub(crate) struct Cursor {
    pub text: Box<str>,
    pub columns: Arc<[Column]>,
    /// One for each column if they are to be binary, and otherwise none.
    pub binary: Vec<bool>,
    pub scrolls: bool,
    pub holds: bool,
    /// Whether a loop is reading it.
    pub is_pinned: bool,
    row_type: Option<Type>,
    /// If it is held, those that its compound values name.
    types_within: BTreeSet<DefinitionId>,
    /// Of those and of its columns' types, once it has outlived its session's epoch guard.
    pins: Pins,
    pub declared_at: i64,
    /// Orders it among savepoints. `None` once its transaction has committed.
    serial: Option<u64>,
    /// `None` once all rows have been read.
    handle: Option<Box<PlanHandle>>,
    /// The tables whose row ids follow the columns, for WHERE CURRENT OF.
    tables: Vec<Oid>,
    rows: Spool,
    /// How many rows came before those.
    forgotten: usize,
    /// The number of the current row: zero before the first, and one more than there are after the last.
    position: usize,
    has_failed: bool,
}

/// The row that a cursor is on, for WHERE CURRENT OF.
pub(crate) struct CurrentRow {
    pub ctid: Value,
    pub tableoid: Value,
}

/// Adds rows to a cursor's.
struct CursorSink<'a> {
    rows: &'a mut Spool,
    /// If the cursor is held.
    types_within: Option<&'a mut BTreeSet<DefinitionId>>,
}

impl Sink for CursorSink<'_> {
    fn row(&mut self, row: Row<'_>, host: &mut dyn executor::Host) -> Result<()> {
        if let Some(types) = &mut self.types_within {
            for value in row.iter() {
                value.for_each_type_within(&mut |handle| _ = types.insert(handle));
            }
        }
        self.rows.push(host, row.iter())
    }
}

impl Cursors {
    /// Has the held cursors pin the definitions that they point at. False if one still has its plan.
    pub fn pin_definitions(&mut self) -> bool {
        for cursor in self.open.values_mut() {
            if cursor.handle.is_some() {
                return false;
            }
            let of_columns = cursor.columns.iter().flat_map(|it| [it.ty.handle(), it.def.ty().handle()]);
            cursor.pins = Pins::new(of_columns.chain(cursor.types_within.iter().copied()));
            cursor.row_type = None;
        }
        true
    }
}

impl Cursor {
    /// `hidden` columns follow the others in each row.
    fn new(all: &[Column], hidden: usize) -> Cursor {
        Cursor {
            text: Box::default(),
            columns: all[..all.len() - hidden].into(),
            binary: Vec::new(),
            scrolls: true,
            holds: false,
            is_pinned: false,
            row_type: None,
            types_within: BTreeSet::new(),
            pins: Pins::default(),
            declared_at: 0,
            serial: None,
            handle: None,
            tables: Vec::new(),
            rows: Spool::new(all.iter().map(|column| column.def).collect()),
            forgotten: 0,
            position: 0,
            has_failed: false,
        }
    }

    /// For a plan that has been started.
    pub fn running(handle: Box<PlanHandle>, tables: Vec<Oid>) -> Cursor {
        let blank = Cursor::new(handle.planned.columns.as_deref().unwrap_or_default(), 2 * tables.len());
        Cursor { handle: Some(handle), tables, ..blank }
    }

    /// For rows that its [`filler`](Self::filler) is given.
    pub fn empty(columns: &[(String, Type)]) -> Cursor {
        Cursor::new(&Vec::from_iter(columns.iter().map(|(name, ty)| Column::new(name, *ty))), 0)
    }

    pub fn filler(&mut self) -> impl Sink {
        CursorSink { rows: &mut self.rows, types_within: self.holds.then_some(&mut self.types_within) }
    }

    fn rows_read(&self) -> usize {
        self.forgotten + self.rows.len()
    }

    /// Reads up to row `wanted`, and perhaps on to `expected`. Returns whether there is such a row.
    fn read_up_to(&mut self, cx: &mut Context, wanted: usize, expected: usize, keeps_all: bool) -> Result<bool> {
        while let (read, Some(handle)) = (self.forgotten + self.rows.len(), &mut self.handle)
            && read < wanted
        {
            if !keeps_all {
                self.forgotten = read;
                self.rows.clear();
            }
            self.has_failed = true;
            let mut keep =
                CursorSink { rows: &mut self.rows, types_within: self.holds.then_some(&mut self.types_within) };
            if handle.run(cx, &mut keep, Some((expected - read).min(BATCH_ROWS) as u64))?.done {
                self.stop(cx);
            }
            self.has_failed = false;
        }
        Ok(self.rows_read() >= wanted)
    }

    fn stop(&mut self, cx: &mut Context) {
        if let Some(mut handle) = self.handle.take() {
            handle.finish(cx);
        }
    }

    fn current(&mut self) -> Result<Option<&[Value]>> {
        let index = self.position.checked_sub(self.forgotten + 1).filter(|&index| index < self.rows.len());
        index.map(|index| self.rows.row(index)).transpose()
    }

    /// Goes to a row, or as near as there is one. Returns whether there is.
    fn go_to(&mut self, cx: &mut Context, target: usize, expected: usize) -> Result<bool> {
        let exists = self.read_up_to(cx, target, expected, self.scrolls)?;
        self.position = if exists { target } else { self.rows_read() + 1 };
        Ok(exists && target > 0)
    }

    /// Takes rows straight from the plan. `None` unless a loop is reading the cursor and nothing can return to its rows.
    fn fetch_for_loop(&mut self, cx: &mut Context, count: u64, rows: &mut Vec<Vec<Value>>) -> Result<Option<u64>> {
        let needs_rows = !self.is_pinned || self.scrolls || !self.tables.is_empty() || self.position < self.rows_read();
        let (false, Some(handle)) = (needs_rows, &mut self.handle) else { return Ok(None) };
        self.has_failed = true;
        let progress = handle.run(cx, rows, Some(count))?;
        self.has_failed = false;
        self.rows.clear();
        self.position += progress.rows as usize;
        self.forgotten = self.position;
        if progress.done {
            self.stop(cx);
        }
        Ok(Some(progress.rows))
    }

    /// Calls `visit` at each row that the motion fetches, and counts them.
    fn fetch(
        &mut self,
        cx: &mut Context,
        motion: FetchDirection,
        visit: &mut dyn FnMut(&mut Cursor, &mut Context) -> Result<()>,
    ) -> Result<u64> {
        let goes_back = match motion {
            FetchDirection::Count(steps) | FetchDirection::Relative(steps) => {
                steps < 0 || (steps == 0 && self.current()?.is_some())
            }
            FetchDirection::Absolute(number) => number < 0 || (self.position > 0 && number as usize <= self.position),
        };
        if goes_back && !self.scrolls {
            return Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cursor can only scan forward")
                .hint("Declare it with SCROLL option to enable backward scan."));
        }
        let from = self.position;
        let (first, count, step) = match motion {
            FetchDirection::Count(0) => (from, 1, 0),
            FetchDirection::Count(steps) => {
                (from.saturating_add_signed(steps.signum() as isize), steps.unsigned_abs(), steps.signum())
            }
            FetchDirection::Relative(steps) => (from.saturating_add_signed(steps as isize), 1, 0),
            FetchDirection::Absolute(number @ 0..) => (number as usize, 1, 0),
            FetchDirection::Absolute(from_end) => {
                self.read_up_to(cx, usize::MAX, usize::MAX, true)?;
                ((self.rows_read() + 1).saturating_add_signed(from_end as isize), 1, 0)
            }
        };
        let (mut visited, furthest) = (0, if step > 0 { from.saturating_add(count as usize) } else { first });
        while visited < count
            && self.go_to(cx, first.saturating_add_signed(visited as isize * step as isize), furthest)?
        {
            runtime::yield_point()?;
            visit(self, cx)?;
            visited += 1;
        }
        Ok(visited)
    }
}

impl Cursors {
    pub fn mark(&self) -> u64 {
        self.declared + 1
    }

    pub fn unused_name(&self) -> String {
        let mut names = (self.mark()..).map(|number| format!("<unnamed portal {number}>"));
        names.find(|name| !self.open.contains_key(name.as_str())).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Result<&Cursor> {
        self.open.get(name).map(Box::as_ref).ok_or_else(|| missing(name))
    }

    pub fn plans(&self) -> impl Iterator<Item = &Arc<planner::Plan>> {
        self.open.values().filter_map(|cursor| Some(&cursor.handle.as_ref()?.planned.plan))
    }
}

fn missing(name: &str) -> base::Error {
    error!(INVALID_CURSOR_NAME, "cursor \"{name}\" does not exist")
}

impl Context {
    /// `arguments` are those of a DECLARE that came with parameters.
    pub fn declare(&mut self, declare: &Declare, text: &str, types: &[Oid], arguments: Vec<Value>) -> Result<()> {
        let (&Declare { name, binary, scroll, hold, query }, mut tables) = (declare, Vec::new());
        if hold {
            self.require_unrestricted("create a cursor WITH HOLD")?;
        }
        let mut plan = |cx: &mut Context| {
            cx.find_or_make_plan(PlanKey::None, |cx| {
                let parameters = if types.is_empty() { Parameters::None } else { Parameters::Declared(types) };
                let mut statement = binder::bind(cx, &syntax::ast::Statement::Query(query), parameters)?;
                tables = binder::add_row_ids(&mut statement);
                statement.is_for_cursor = true;
                Ok((statement, None))
            })
        };
        let mut handle = plan(self)?;
        let locks_rows = !query.locking.is_empty();
        if handle.planned.plan.changes_rows {
            bail!(FEATURE_NOT_SUPPORTED, "DECLARE CURSOR must not contain data-modifying statements in WITH");
        } else if locks_rows && (hold || scroll == Some(true)) {
            bail!(FEATURE_NOT_SUPPORTED, "a cursor with SCROLL or WITH HOLD must be read-only");
        } else if !hold && !self.is_in_transaction_block() {
            bail!(NO_ACTIVE_SQL_TRANSACTION, "DECLARE CURSOR can only be used in transaction blocks");
        }
        handle.state()?.1.arguments = arguments;
        handle.start(self, plan)?;
        let mut cursor = Cursor {
            text: text.into(),
            scrolls: scroll.unwrap_or(!locks_rows),
            holds: hold,
            ..Cursor::running(handle, tables)
        };
        cursor.binary = vec![true; if binary { cursor.columns.len() } else { 0 }];
        self.add_cursor(name, cursor)
    }

    pub fn add_cursor(&mut self, name: &str, mut cursor: Cursor) -> Result<()> {
        if self.cursors.open.contains_key(name) {
            cursor.stop(self);
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        self.cursors.declared += 1;
        (cursor.serial, cursor.declared_at) = (Some(self.cursors.declared), self.transaction.statement_timestamp);
        self.cursors.open.insert(name.into(), Box::new(cursor));
        Ok(())
    }

    /// The cursor is out of the session while it runs, where its own query cannot reach it.
    fn with_cursor<T>(&mut self, name: &str, work: impl FnOnce(&mut Cursor, &mut Context) -> Result<T>) -> Result<T> {
        let (name, mut cursor) = self.cursors.open.remove_entry(name).ok_or_else(|| missing(name))?;

        let outcome = match cursor.has_failed {
            true => Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "portal \"{name}\" cannot be run")),
            false => work(&mut cursor, self),
        };

        if let Some(mut namesake) = self.cursors.open.insert(name, cursor) {
            namesake.stop(self);
        }
        outcome
    }

    pub fn move_cursor(&mut self, name: &str, motion: FetchDirection) -> Result<u64> {
        self.with_cursor(name, |cursor, cx| match motion {
            FetchDirection::Count(0) | FetchDirection::Relative(0) => Ok(cursor.current()?.is_some().into()),
            _ => cursor.fetch(cx, motion, &mut |_, _| Ok(())),
        })
    }

    /// Adds the rows that a motion fetches to `rows`, and gives their number and their type.
    pub fn collect_cursor(
        &mut self,
        name: &str,
        motion: FetchDirection,
        rows: &mut Vec<Vec<Value>>,
    ) -> Result<(u64, Type)> {
        self.with_cursor(name, |cursor, cx| {
            let (width, columns) = (cursor.columns.len(), cursor.columns.iter().map(|it| (&*it.name, it.ty)));
            let row_type = *cursor.row_type.insert(cursor.row_type.map_or_else(|| types::record_of(columns), Ok)?);
            if let FetchDirection::Count(count @ 2..) = motion
                && let Some(fetched) = cursor.fetch_for_loop(cx, count as u64, rows)?
            {
                return Ok((fetched, row_type));
            }
            let mut keep = |cursor: &mut Cursor, _: &mut Context| {
                cursor.current().map(|row| rows.extend(row.map(|row| row[..width].to_vec())))
            };
            Ok((cursor.fetch(cx, motion, &mut keep)?, row_type))
        })
    }

    /// If the client's limit on rows is reached first, `motion` is left as what remains of it.
    pub fn fetch_cursor(&mut self, name: &str, motion: &mut FetchDirection, fetch: Fetch) -> Result<Completion> {
        let (Fetch { client, binary, max_rows }, mut now) = (fetch, *motion);
        let limit = max_rows
            .map(|rows| rows as i64)
            .filter(|&limit| matches!(now, FetchDirection::Count(steps) if steps.abs() > limit));
        if let (Some(limit), FetchDirection::Count(steps)) = (limit, now) {
            (now, *motion) =
                (FetchDirection::Count(limit * steps.signum()), FetchDirection::Count(steps - limit * steps.signum()));
        }
        self.output_needs_durability = true;
        let count = self.with_cursor(name, |cursor, cx| {
            let columns = Arc::clone(&cursor.columns);
            cursor.fetch(cx, now, &mut |cursor, cx| {
                let row = cursor.current()?.unwrap_or_default();
                client.row(&mut row.iter().take(columns.len()), &columns, binary, cx)?;
                flush_if_full(client, cx)
            })
        })?;
        Ok(if limit == Some(count as i64) { Completion::Suspended } else { Completion::Count("FETCH", count) })
    }

    pub fn close_cursor(&mut self, name: &str) -> Result<()> {
        if self.cursors.get(name)?.is_pinned {
            bail!(INVALID_CURSOR_STATE, "cannot drop pinned portal \"{name}\"");
        }
        self.cursors.open.remove(name).ok_or_else(|| missing(name)).map(|mut cursor| cursor.stop(self))
    }

    pub fn close_cursors(&mut self, which: impl Fn(&Cursor) -> bool) {
        let closed: Vec<_> = self.cursors.open.extract_if(.., |_, cursor| which(cursor)).collect();
        for (_, mut cursor) in closed {
            cursor.stop(self);
        }
    }

    /// For a rollback, to a mark or with zero of the whole transaction.
    #[inline]
    pub fn close_cursors_since(&mut self, mark: u64) {
        if !self.cursors.open.is_empty() {
            self.close_cursors(|cursor| cursor.serial.is_some_and(|serial| serial >= mark));
        }
    }

    /// For a commit: reads the cursors WITH HOLD to their ends, and closes the others.
    #[cold]
    pub fn hold_cursors(&mut self) -> Result<()> {
        self.close_cursors(|cursor| !cursor.holds || cursor.has_failed);
        for name in self.cursors.open.keys().cloned().collect::<Vec<_>>() {
            self.with_cursor(&name, |cursor, cx| cursor.read_up_to(cx, usize::MAX, usize::MAX, true))?;
        }
        Ok(())
    }

    /// For the end of a transaction within a routine: reads the cursors of its loops to their ends, so that they last.
    pub fn hold_pinned_cursors(&mut self) -> Result<()> {
        for name in Vec::from_iter(
            self.cursors.open.iter().filter(|(_, cursor)| cursor.is_pinned).map(|(name, _)| name.clone()),
        ) {
            self.with_cursor(&name, |cursor, cx| {
                if cursor.handle.as_ref().is_some_and(|handle| handle.planned.plan.changes_rows) {
                    bail!(
                        OBJECT_NOT_IN_PREREQUISITE_STATE,
                        "cannot perform transaction commands inside a cursor loop that is not read-only"
                    );
                }
                cursor
                    .read_up_to(cx, usize::MAX, usize::MAX, true)
                    .map(|_| (cursor.holds, cursor.serial) = (true, None))
            })?;
        }
        Ok(())
    }

    /// The transaction is being prepared, and only the cursors that were held before it outlast that.
    pub fn close_own_cursors(&mut self) -> Result<()> {
        if self.cursors.open.values().any(|cursor| cursor.holds && cursor.serial.is_some()) {
            base::bail!(FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that has created a cursor WITH HOLD");
        }
        self.close_cursors_since(0);
        Ok(())
    }

    pub fn note_cursors_committed(&mut self) {
        for cursor in self.cursors.open.values_mut() {
            cursor.serial = None;
        }
    }

    /// The `ctid` and the `tableoid` of the row that a cursor is on, in `table` or in an ancestor.
    pub fn current_of(&mut self, name: &str, table: Oid) -> Result<CurrentRow> {
        let (cursor, lineage) = (
            self.cursors.open.get_mut(name).ok_or_else(|| missing(name))?,
            self.catalog.current().with_ancestors(table),
        );
        let places = cursor.tables.iter().zip((cursor.columns.len()..).step_by(2));
        let mut mentions = places.filter(|&(&known, _)| lineage.iter().any(|table| table.oid == known));
        match (cursor.serial, mentions.next(), mentions.next()) {
            (None, ..) => bail!(INVALID_CURSOR_STATE, "cursor \"{name}\" is held from a previous transaction"),
            (_, Some((_, column)), None) => match cursor.current()? {
                Some(row) => Ok(CurrentRow { ctid: row[column].clone(), tableoid: row[column + 1].clone() }),
                None => bail!(INVALID_CURSOR_STATE, "cursor \"{name}\" is not positioned on a row"),
            },
            _ => bail!(INVALID_CURSOR_STATE, "cursor \"{name}\" is not a simply updatable scan of this table"),
        }
    }
}
