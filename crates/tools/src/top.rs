//! A live view of a server.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use base::Result;
use client::{Column, Connection};
use crossterm::event::{self, Event, KeyCode, KeyEvent};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use indicatif::{HumanBytes, HumanDuration};

use crate::{one_line, output_failed, say, table};

const SESSIONS: &str = r"SELECT pid, coalesce(round(extract(epoch FROM clock_timestamp() - xact_start), 1), 0), usename, state, wait_event,
    left(regexp_replace(query, '\s+', ' ', 'g'), 200) FROM pg_stat_activity WHERE state <> 'idle' AND pid <> pg_backend_pid() ORDER BY 2 DESC, 1 LIMIT 10";
const STATEMENTS: &str = r"SELECT calls, round(total_exec_time), round(mean_exec_time::numeric, 3), left(regexp_replace(query, '\s+', ' ', 'g'), 200)
    FROM pg_stat_statements ORDER BY total_exec_time DESC LIMIT 10";

/// A line with this word is shown in red.
const ALARM: &str = "ALARM";

struct Sample {
    at: Instant,
    values: HashMap<String, f64>,
}

impl Sample {
    fn take(server: &mut Connection) -> Result<Sample> {
        let rows = server.table("SELECT name, value FROM trunkline_stats")?;
        Ok(Sample {
            at: Instant::now(),
            values: rows.into_iter().map(|[name, value]| (name, value.parse().unwrap_or(0.0))).collect(),
        })
    }

    fn get(&self, name: &str) -> f64 {
        self.values.get(name).copied().unwrap_or(0.0)
    }
}

/// Without a terminal it prints one screen.
pub fn run(server: &mut Connection, interval: Duration) -> Result<()> {
    server.query(client::SAFE_PATH)?;
    let mut last = Sample::take(server)?;
    if !io::stdout().is_terminal() {
        std::thread::sleep(interval);
        return screen(server, &mut last)?.iter().try_for_each(|line| say(line));
    }
    let _screen = FullScreen::enter().map_err(output_failed)?;
    loop {
        let lines = screen(server, &mut last)?;
        if draw(&lines).and_then(|()| is_told_to_quit(interval)).map_err(output_failed)? {
            return Ok(());
        }
    }
}

fn screen(server: &mut Connection, last: &mut Sample) -> Result<Vec<String>> {
    let before = std::mem::replace(last, Sample::take(server)?);
    let now = |name| last.get(name);
    let rate = |name| (now(name) - before.get(name)) / (last.at - before.at).as_secs_f64();
    let (share, bytes) = (
        |part, whole| if rate(whole) > 0.0 { rate(part) / rate(whole) } else { 0.0 },
        |count: f64| HumanBytes(count as u64),
    );
    let mut lines = vec![
        format!(
            "Trunkline    {} sessions, {:.0} commits/s, {:.0} rollbacks/s, {} deadlocks",
            now("sessions"),
            rate("commits"),
            rate("rollbacks"),
            now("deadlocks")
        ),
        format!(
            "Commit log   {:.1} endings in a group, {:.0} syncs/s, {}/s of log",
            share("endings", "groups"),
            rate("log_flushes"),
            bytes(rate("log_bytes"))
        ),
        format!("Latches      {:.0} sleeps/s", rate("latch_sleeps")),
        format!(
            "Checkpoints  {} done, {:.0} pages/s, {} to go, writers held {:.0} ms/s",
            now("checkpoints"),
            rate("checkpoint_writes"),
            now("checkpoint_pages_left"),
            rate("throttled_microseconds") / 1e3
        ),
        format!(
            "Free list    {:.0} frames/s, {:.1}% by sweeping, {:.0} written ahead/s",
            rate("allocations"),
            100.0 * share("sweeps", "allocations"),
            rate("background_writes")
        ),
        format!(
            "Snapshots    the oldest is {} s old and keeps {} of undo (pid {})",
            now("oldest_snapshot_seconds"),
            bytes(now("oldest_snapshot_undo_bytes")),
            now("oldest_snapshot_pid")
        ),
    ];
    lines.extend(safety(last));
    lines.extend(section(server, SESSIONS, ["pid", "seconds", "user", "state", "waits for", "query"], 2)?);
    lines.extend(section(server, STATEMENTS, ["calls", "total ms", "mean ms", "statement"], 3)?);
    Ok(lines)
}

/// The archive, the last backup, and whatever puts the data at risk.
fn safety(sample: &Sample) -> Vec<String> {
    let behind = HumanBytes(sample.get("unarchived_bytes") as u64);
    let archive = match (sample.get("archive_enabled") > 0.0, sample.get("archive_failing") > 0.0) {
        (false, _) => "none".to_owned(),
        (true, true) => format!("{ALARM}: it is failing, and is {behind} behind"),
        (true, false) if sample.get("archive_gap") > 0.0 => format!("{ALARM}: it has a gap, and needs a new backup"),
        (true, false) if behind.0 == 0 => "up to date".to_owned(),
        (true, false) => format!("{behind} behind"),
    };
    let backup = match Duration::try_from_secs_f64(sample.get("last_backup_age_seconds")) {
        Ok(age) => format!("{} ago", HumanDuration(age)),
        Err(_) => "none".to_owned(),
    };
    let mut lines = vec![format!("Archive      {archive}"), format!("Last backup  {backup}")];
    if sample.get("disk_full") > 0.0 {
        lines.push(format!("Disk         {ALARM}: it is full"));
    }
    if let damaged @ 1.. = sample.get("damaged_relations") as u64 {
        lines.push(format!("Damage       {ALARM}: in {damaged} tables and indexes"));
    }
    lines
}

/// The first `numbers` columns are numbers.
fn section<const N: usize>(
    server: &mut Connection,
    sql: &str,
    names: [&str; N],
    numbers: usize,
) -> Result<Vec<String>> {
    let columns = Vec::from_iter(
        names.iter().enumerate().map(|(at, &name)| Column { name: name.into(), is_number: at < numbers }),
    );
    let rows =
        Vec::from_iter(server.table::<N>(sql)?.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect()));
    Ok([String::new()].into_iter().chain(table::lines(&columns, &rows)).collect())
}

fn draw(lines: &[String]) -> io::Result<()> {
    let ((width, height), mut out) = (terminal::size()?, Vec::new());
    for (row, line) in (0..height.saturating_sub(1)).zip(lines) {
        let shown = String::from_iter(line.chars().take(usize::from(width).saturating_sub(1)));
        let shown = if line.contains(ALARM) { shown.red() } else { shown.stylize() };
        queue!(out, cursor::MoveTo(0, row), Print(shown), Clear(ClearType::UntilNewLine))?;
    }
    queue!(out, Clear(ClearType::FromCursorDown), cursor::MoveTo(0, height.saturating_sub(1)), Print("q quits"))?;
    io::stdout().write_all(&out).and_then(|()| io::stdout().flush())
}

fn is_told_to_quit(patience: Duration) -> io::Result<bool> {
    Ok(event::poll(patience)?
        && matches!(event::read()?, Event::Key(KeyEvent { code: KeyCode::Char('q' | 'c') | KeyCode::Esc, .. })))
}

struct FullScreen;

impl FullScreen {
    fn enter() -> io::Result<FullScreen> {
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)
            .map(|()| FullScreen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
