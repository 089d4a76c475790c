//! Makes a backup of a running server.

use std::iter::from_fn;

use base::{Error, Lsn, Result, bail, share_out};
use client::Connection;
use storage::{LogPiece, Origin};

use crate::inventory::{Manifest, Stretch, in_backup};
use crate::place::{Place, THREADS, progress};

pub(crate) const CONTROL: &str = "control.zst";
pub(crate) const PAGES: &str = "pages.";
pub(crate) const SETTINGS_FILES: [&str; 3] = ["postgresql.conf", "postgresql.auto.conf", "pg_hba.conf"];

pub fn take(server: &mut Connection, place: &Place) -> Result<Manifest> {
    server.query("SET statement_timeout = 0; SET idle_session_timeout = 0; SET transaction_timeout = 0")?;
    let control = server.binary("SELECT pg_catalog.trunkline_backup_begin()")?.concat();
    let Origin { timeline, log_start: mut log_end, page_bytes } = Origin::of(&control)?;
    let id = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%6f").to_string();
    let files = server.binary("SELECT name, contents FROM pg_catalog.trunkline_backup_settings()")?;
    let files = files.as_chunks().0.iter().filter_map(|[name, contents]| {
        SETTINGS_FILES
            .iter()
            .find(|known| known.as_bytes() == name)
            .map(|name| (format!("{name}.zst"), contents.clone()))
    });
    let small = files.chain([(CONTROL.to_owned(), control)]).map(Ok);

    let (bar, mut pieces, mut page_pieces, mut has_pages) = (progress("backing up", page_bytes), Vec::new(), 0, true);
    let mut next = || -> Result<Option<(String, Vec<u8>)>> {
        if has_pages && let Some(runs) = server.binary("SELECT pg_catalog.trunkline_backup_pages()")?.pop() {
            page_pieces += 1;
            bar.inc(runs.len() as u64);
            return Ok(Some((format!("{PAGES}{page_pieces:06}.zst"), runs)));
        }
        has_pages = false;
        Ok(server.binary("SELECT pg_catalog.trunkline_backup_log()")?.pop().map(|bytes| {
            let piece = LogPiece { start: log_end, bytes };
            log_end = piece.end();
            (Stretch::file_name(&piece), piece.bytes)
        }))
    };
    // The first failure is the one to tell, so nothing is asked after it.
    let mut has_failed = false;
    let large =
        from_fn(|| if has_failed { None } else { next().inspect_err(|_| has_failed = true).transpose() }).fuse();
    let jobs = small.chain(large).inspect(|job| pieces.extend(job.iter().map(|(name, _)| name.clone())));
    share_out(THREADS, jobs, |jobs| {
        for job in jobs {
            job.and_then(|(name, bytes)| place.put(&in_backup(&id, &name), &bytes))?;
        }
        Ok(())
    })?;
    finish(server, place, id, timeline, log_end, pieces)
}

fn finish(
    server: &mut Connection,
    place: &Place,
    id: String,
    timeline: u64,
    log_end: Lsn,
    pieces: Vec<String>,
) -> Result<Manifest> {
    let now = server.value("SELECT (extract(epoch FROM pg_catalog.clock_timestamp()) * 1000000)::pg_catalog.int8")?;
    let finished_micros = now.parse().map_err(|_| Error::internal("the server's clock makes no sense"))?;
    if place.list(&format!("backups/{id}"))?.len() < pieces.len() {
        bail!(UNDEFINED_FILE, "pieces of backup {id} were deleted while it was made");
    }
    let manifest = Manifest { id, timeline, finished_micros, log_end, pieces };
    manifest.write(place).map(|()| manifest)
}
