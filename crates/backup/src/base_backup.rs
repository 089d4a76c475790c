//! Makes a backup of a running server.

use std::ops::ControlFlow;

use base::{Error, Lsn, Result, bail};
use client::Connection;
use storage::BackupLabel;

use crate::DirectoryIdentity;
use crate::claims::{Intent, Owner};
use crate::inventory::{
    BACKUPS, CONTROL, ID_FORMAT, Manifest, PAGES, SETTINGS_FILES, TimelineHead, WalFile, in_backup,
};
use crate::pipeline::pipeline;
use crate::repository::{Repository, progress};

/// A server, as a backup reads it: first all its pages, and then its WAL.
pub trait BackupSource {
    fn begin(&mut self) -> Result<BackupStart>;
    fn next_pages(&mut self) -> Result<Option<Vec<u8>>>;
    /// The first call fixes where the WAL ends.
    fn next_wal(&mut self) -> Result<Option<Vec<u8>>>;
    fn now_micros(&mut self) -> Result<u64>;
    /// Tells it that the backup is stored.
    fn end(&mut self) -> Result<()>;
}

pub struct BackupStart {
    pub control: Vec<u8>,
    pub home: DirectoryIdentity,
    /// Each file's name and contents.
    pub settings: Vec<(String, Vec<u8>)>,
}

impl BackupSource for Connection {
    fn begin(&mut self) -> Result<BackupStart> {
        self.query("SET statement_timeout = 0; SET idle_session_timeout = 0; SET transaction_timeout = 0")?;
        self.query(client::SAFE_PATH)?;
        let control = self.binary("SELECT trunkline_backup_begin()")?.concat();
        let home = self.table("SELECT fingerprint, mount_id FROM trunkline_backup_home()")?.pop();
        let [fingerprint, mount_id] = home.ok_or_else(|| Error::internal("the server has no data folder"))?;
        let files = self.binary("SELECT name, contents FROM trunkline_backup_settings()")?;
        let settings = files.as_chunks().0.iter().filter_map(|[name, contents]| {
            let name = SETTINGS_FILES.iter().find(|known| known.as_bytes() == name)?;
            Some((name.to_string(), contents.clone()))
        });
        Ok(BackupStart { control, home: DirectoryIdentity { fingerprint, mount_id }, settings: settings.collect() })
    }

    fn next_pages(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.binary("SELECT trunkline_backup_pages()")?.pop())
    }

    fn next_wal(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.binary("SELECT trunkline_backup_log()")?.pop())
    }

    fn now_micros(&mut self) -> Result<u64> {
        let now = self.value("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8")?;
        now.parse().map_err(|_| Error::internal("the server's clock makes no sense"))
    }

    fn end(&mut self) -> Result<()> {
        self.query("SELECT trunkline_backup_end()").map(drop)
    }
}

pub fn take(server: &mut dyn BackupSource, repository: &Repository) -> Result<Manifest> {
    let BackupStart { control, home, settings } = server.begin()?;
    let BackupLabel { identity, timeline, branch, wal_start: log_start, page_bytes } = BackupLabel::of(&control)?;
    repository.hold(&Owner { identity, timeline, fingerprint: home.fingerprint }, branch, Intent::Write)?;
    if let Ok(head) = TimelineHead::read(repository, timeline) {
        head.require_free_for(&home.mount_id, server.now_micros()?)?;
    }
    let id = jiff::Timestamp::now().strftime(ID_FORMAT).to_string();
    let mut manifest = Manifest { id, timeline, finished_micros: 0, wal_end: log_start, pieces: Vec::new() };

    let settings = settings.into_iter().map(|(name, contents)| (format!("{name}.zst"), contents));
    let mut small = settings.chain([(CONTROL.to_owned(), control)]);
    store(repository, &mut manifest, |_| Ok(small.next()))?;

    let (bar, mut count) = (progress("backing up", page_bytes), 0);
    store(repository, &mut manifest, |_| {
        let Some(runs) = server.next_pages()? else { return Ok(None) };
        count += 1;
        bar.inc(runs.len() as u64);
        Ok(Some((format!("{PAGES}{count:06}.zst"), runs)))
    })?;
    store(repository, &mut manifest, |manifest| {
        let bytes = server.next_wal()?;
        if manifest.finished_micros == 0 {
            manifest.finished_micros = server.now_micros()?;
        }
        let Some(bytes) = bytes else { return Ok(None) };
        let name = WalFile::file_name(manifest.wal_end);
        manifest.wal_end = Lsn(manifest.wal_end.0 + bytes.len() as u64);
        Ok(Some((name, bytes)))
    })?;

    if repository.list(&format!("{BACKUPS}/{}", manifest.id))?.len() < manifest.pieces.len() {
        bail!(UNDEFINED_FILE, "pieces of backup {} were deleted while it was made", manifest.id);
    }
    manifest.write(repository)?;
    server.end().map(|()| manifest)
}

/// Stores the pieces that `next` gives by name, and lists them in the manifest.
fn store(
    repository: &Repository,
    manifest: &mut Manifest,
    mut next: impl FnMut(&mut Manifest) -> Result<Option<(String, Vec<u8>)>>,
) -> Result<()> {
    let mut outcome = Ok(());
    let jobs = std::iter::from_fn(|| {
        let (name, bytes) = next(manifest).map_err(|error| outcome = Err(error)).ok()??;
        manifest.pieces.push(name.clone());
        Some((in_backup(&manifest.id, &name), bytes))
    });
    let put = |(name, bytes): (String, Vec<u8>)| repository.put(&name, &bytes);
    pipeline(repository.parallel_requests(), jobs.fuse(), put, |stored| stored.map(ControlFlow::Continue))?;
    outcome
}
