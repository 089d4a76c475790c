//! What a repository holds: backups, and the archived WAL of each timeline.

use std::collections::BTreeMap;

use base::format::{VERSION, require_known};
use base::{Error, Lsn, Result, SqlState, error};
use storage::{BackupLabel, WalPiece};

use crate::Repository;

pub(crate) const BACKUPS: &str = "backups";
pub(crate) const MANIFEST: &str = "manifest.zst";
pub(crate) const CONTROL: &str = "control.zst";
pub(crate) const PAGES: &str = "pages.";
pub(crate) const SETTINGS_FILES: [&str; 3] = ["postgresql.conf", "postgresql.auto.conf", "pg_hba.conf"];
/// A backup's id is the time at which it began.
pub(crate) const ID_FORMAT: &str = "%Y%m%d-%H%M%S-%6f";

pub fn show_time(micros: u64) -> String {
    jiff::Timestamp::from_microsecond(micros as i64).map_or_else(|_| micros.to_string(), |time| time.to_string())
}

/// The text of a small piece: a line with the format and some numbers, and then any other lines.
pub(crate) struct Fields<'a, const N: usize> {
    pub numbers: [u64; N],
    pub lines: std::str::Lines<'a>,
}

impl<'a, const N: usize> Fields<'a, N> {
    pub fn text<'b>(numbers: [u64; N], lines: impl IntoIterator<Item = &'b String>) -> String {
        let head = numbers.iter().fold(VERSION.to_string(), |head, number| format!("{head} {number}"));
        lines.into_iter().fold(head + "\n", |text, line| text + line + "\n")
    }

    pub fn parse(name: &str, text: &'a str) -> Result<Self> {
        let mut lines = text.lines();
        let head: Option<Vec<u64>> = lines.next().and_then(|head| head.split(' ').map(|it| it.parse().ok()).collect());
        let (version, numbers) = head.as_deref().and_then(<[u64]>::split_first).ok_or_else(|| malformed(name))?;
        require_known(*version, name)?;
        Ok(Fields { numbers: numbers.try_into().map_err(|_| malformed(name))?, lines })
    }
}

pub(crate) fn malformed(name: &str) -> Error {
    Error::corrupted(format!("{name} is damaged: its contents make no sense"))
}

/// The number that the last part of a path spells.
pub(crate) fn hex_name(path: &str) -> Option<u64> {
    u64::from_str_radix(path.rsplit('/').next().filter(|digits| digits.len() == 16)?, 16).ok()
}

pub struct Manifest {
    pub id: String,
    pub timeline: u64,
    /// By the server's clock. No commit in the backup is later.
    pub finished_micros: u64,
    pub(crate) wal_end: Lsn,
    /// The names of its pieces, within the backup.
    pub(crate) pieces: Vec<String>,
}

pub(crate) fn in_backup(id: &str, piece: &str) -> String {
    format!("{BACKUPS}/{id}/{piece}")
}

/// The backup and the piece that a name stands for, if we could have given it. A draft counts as its piece (BK6).
pub(crate) fn backup_piece(name: &str) -> Option<(&str, &str)> {
    let [BACKUPS, id, file] = name.split('/').collect::<Vec<_>>()[..] else { return None };
    let (stem, rest) = file.split_once(".zst")?;
    let piece = &file[..file.len() - rest.len()];
    let is_ours = [MANIFEST, CONTROL].contains(&piece)
        || SETTINGS_FILES.contains(&stem)
        || stem.strip_prefix(PAGES).is_some_and(|number| number.parse::<u32>().is_ok())
        || WalFile::named(piece).is_some();
    let has_our_id = jiff::civil::DateTime::strptime(ID_FORMAT, id).is_ok();
    (is_ours && has_our_id && (rest.is_empty() || rest.ends_with(crate::directory_store::DRAFT))).then_some((id, file))
}

impl Manifest {
    pub(crate) fn path(&self, piece: &str) -> String {
        in_backup(&self.id, piece)
    }

    pub(crate) fn write(&self, repository: &Repository) -> Result<()> {
        let text = Fields::text([self.timeline, self.finished_micros, self.wal_end.0], &self.pieces);
        repository.put(&self.path(MANIFEST), text.as_bytes())
    }

    pub fn read(repository: &Repository, id: &str) -> Result<Manifest> {
        let name = in_backup(id, MANIFEST);
        let text = repository.get_text(&name)?;
        let Fields { numbers: [timeline, finished_micros, wal_end], lines } = Fields::parse(&name, &text)?;
        let pieces = lines.map(str::to_owned).collect();
        Ok(Manifest { id: id.into(), timeline, finished_micros, wal_end: Lsn(wal_end), pieces })
    }

    /// The system identifier of the cluster that was backed up.
    pub(crate) fn identity(&self, repository: &Repository) -> Result<u64> {
        Ok(BackupLabel::of(&repository.get(&self.path(CONTROL))?)?.identity)
    }

    pub(crate) fn pages(&self) -> impl Iterator<Item = String> {
        self.pieces.iter().filter(|piece| piece.starts_with(PAGES)).map(|piece| self.path(piece))
    }

    pub(crate) fn log(&self) -> Vec<WalFile> {
        self.pieces.iter().filter_map(|piece| WalFile::named(&self.path(piece))).collect()
    }
}

/// A stored range of the WAL.
#[derive(Clone)]
pub(crate) struct WalFile {
    pub name: String,
    pub start: Lsn,
}

impl WalFile {
    pub fn file_name(start: Lsn) -> String {
        format!("{:016x}.zst", start.0)
    }

    /// Parses a WAL file's name. In format 1 the name has the end too.
    pub fn named(name: &str) -> Option<WalFile> {
        let file = name.rsplit('/').next()?.strip_suffix(".zst")?;
        let (start, end) = file.split_once('-').unwrap_or((file, file));
        hex_name(end).and(hex_name(start)).map(|start| WalFile { name: name.into(), start: Lsn(start) })
    }

    pub fn fetch(&self, repository: &Repository) -> Result<WalPiece> {
        Ok(WalPiece { start: self.start, bytes: repository.get(&self.name)? })
    }
}

pub(crate) fn wal_directory(timeline: u64) -> String {
    format!("log/{timeline:016x}")
}

pub(crate) fn missing_wal_file(directory: &str, start: Lsn) -> Error {
    error!(UNDEFINED_FILE, "{directory}/{} is missing", WalFile::file_name(start))
}

/// What a timeline's archiver has last said.
#[derive(Default)]
pub(crate) struct TimelineHead {
    /// The end of the archived WAL. Without it, the loss of the newest file would go unnoticed.
    pub end: Lsn,
    /// Every commit up to this time lies before `end`.
    pub as_of_micros: u64,
    /// Until then the archiver is taken to be running, on the mount with that id.
    pub lease_micros: u64,
    pub mount_id: String,
    /// False if format 1 has written it, or if there is none.
    pub has_claim: bool,
}

pub(crate) fn head_name(timeline: u64) -> String {
    format!("{}/head.zst", wal_directory(timeline))
}

impl TimelineHead {
    pub fn write(&self, repository: &Repository, timeline: u64) -> Result<()> {
        let text = Fields::text([self.end.0, self.as_of_micros, self.lease_micros], [&self.mount_id]);
        repository.put(&head_name(timeline), text.as_bytes())
    }

    pub fn read(repository: &Repository, timeline: u64) -> Result<TimelineHead> {
        let name = head_name(timeline);
        let text = match repository.get_text(&name) {
            Err(error) if error.code == SqlState::UNDEFINED_FILE => return Ok(TimelineHead::default()),
            text => text?,
        };
        // Format 1 has only the name of the newest WAL file.
        if let Some((_, end)) = text.strip_suffix(".zst").and_then(|wal_file| wal_file.rsplit_once('-')) {
            return Ok(TimelineHead {
                end: Lsn(hex_name(end).ok_or_else(|| malformed(&name))?),
                ..TimelineHead::default()
            });
        }
        let Fields { numbers: [end, as_of_micros, lease_micros], mut lines } = Fields::parse(&name, &text)?;
        Ok(TimelineHead {
            end: Lsn(end),
            as_of_micros,
            lease_micros,
            mount_id: lines.next().unwrap_or_default().to_owned(),
            has_claim: true,
        })
    }

    /// Fails while a server on another disk holds the lease. A copy of a whole disk has the owner's fingerprint, so only
    /// this keeps it out.
    pub fn require_free_for(&self, mount_id: &str, now_micros: u64) -> Result<()> {
        if self.mount_id != mount_id && now_micros < self.lease_micros {
            let until = show_time(self.lease_micros);
            let error =
                error!(LOCK_NOT_AVAILABLE, "a server on another disk is archiving there, and holds it until {until}");
            return Err(
                error.hint("If that is this server before a reboot, it goes on then. Run a copy with archive_to = ''.")
            );
        }
        Ok(())
    }
}

impl Repository {
    /// The ids of the complete backups, oldest first, with their stored sizes.
    pub fn backup_ids(&self) -> Result<Vec<(String, u64)>> {
        let mut all = BTreeMap::<String, (bool, u64)>::new();
        for (name, bytes) in self.list(BACKUPS)? {
            if let Some((id, piece)) = backup_piece(&name) {
                let (is_complete, size) = all.entry(id.into()).or_default();
                *is_complete |= piece == MANIFEST;
                *size += bytes;
            }
        }
        Ok(all.into_iter().filter_map(|(id, (is_complete, size))| is_complete.then_some((id, size))).collect())
    }

    /// The complete backups, oldest first. One whose manifest is damaged is left out, with a warning.
    pub(crate) fn backups(&self) -> Result<Vec<Manifest>> {
        let mut backups = Vec::new();
        for (id, _) in self.backup_ids()? {
            match Manifest::read(self, &id) {
                Ok(manifest) => backups.push(manifest),
                Err(error) if error.code == SqlState::DATA_CORRUPTED => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(backups)
    }

    pub(crate) fn archived_timelines(&self) -> Result<Vec<u64>> {
        Ok(self.list("log")?.iter().filter_map(|(name, _)| hex_name(name.strip_suffix("/head.zst")?)).collect())
    }

    /// A timeline's WAL files, in order.
    pub(crate) fn wal_files(&self, timeline: u64) -> Result<Vec<WalFile>> {
        Ok(self.list(&wal_directory(timeline))?.iter().filter_map(|(name, _)| WalFile::named(name)).collect())
    }

    /// Where a timeline's archive ends, if it has one.
    pub fn archive_end(&self, timeline: u64) -> Result<Option<Lsn>> {
        Ok(Some(TimelineHead::read(self, timeline)?.end).filter(|end| end.0 > 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_are_pieces() {
        let is_piece = |file: &str| backup_piece(&format!("backups/20270102-123456-000001/{file}")).is_some();
        let ours = ["manifest.zst", "pages.000001.zstAb12Cd.new", "pg_hba.conf.zst", "0000000001000000.zst"];
        assert_eq!(ours.map(is_piece), [true; 4]);
        assert_eq!(
            ["notes.txt", "shop.zst", "pages.old.zst", "control.zst.bak", "a/control.zst"].map(is_piece),
            [false; 5]
        );
        assert!(backup_piece("backups/2026-11-30/manifest.zst").is_none());
    }
}
