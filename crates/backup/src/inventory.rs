//! What a place holds: backups, and the archived log of each timeline.

use std::collections::BTreeMap;

use base::format::{VERSION, require_known};
use base::{Error, Lsn, Result, error};
use storage::LogPiece;

use crate::Place;

pub fn show_time(micros: u64) -> String {
    jiff::Timestamp::from_microsecond(micros as i64).map_or_else(|_| micros.to_string(), |time| time.to_string())
}

pub struct Manifest {
    pub id: String,
    pub timeline: u64,
    /// By the server's clock. No commit in the backup is later.
    pub finished_micros: u64,
    pub(crate) log_end: Lsn,
    /// Their names within the backup.
    pub(crate) pieces: Vec<String>,
}

pub(crate) fn in_backup(id: &str, piece: &str) -> String {
    format!("backups/{id}/{piece}")
}

impl Manifest {
    pub(crate) const NAME: &str = "manifest.zst";

    pub(crate) fn path(&self, piece: &str) -> String {
        in_backup(&self.id, piece)
    }

    pub(crate) fn write(&self, place: &Place) -> Result<()> {
        let head = format!("{VERSION} {} {} {}\n", self.timeline, self.finished_micros, self.log_end.0);
        place.put(
            &self.path(Manifest::NAME),
            self.pieces.iter().fold(head, |text, piece| text + piece + "\n").as_bytes(),
        )
    }

    pub fn read(place: &Place, id: &str) -> Result<Manifest> {
        let text = String::from_utf8(place.get(&in_backup(id, Manifest::NAME))?).unwrap_or_default();
        let mut lines = text.lines();
        let head: Option<Vec<u64>> =
            lines.next().and_then(|head| head.split(' ').map(|number| number.parse().ok()).collect());
        let Some(&[version, timeline, finished_micros, log_end]) = head.as_deref() else {
            return Err(Error::unsupported(format_args!("the format of backup {id}")));
        };
        require_known(version, format_args!("backup {id}"))?;
        Ok(Manifest {
            id: id.into(),
            timeline,
            finished_micros,
            log_end: Lsn(log_end),
            pieces: lines.map(str::to_owned).collect(),
        })
    }
}

/// A stored piece of the log.
#[derive(Clone)]
pub struct Stretch {
    pub(crate) name: String,
    pub start: Lsn,
    pub end: Lsn,
}

impl Stretch {
    pub(crate) fn file_name(piece: &LogPiece) -> String {
        format!("{:016x}-{:016x}.zst", piece.start.0, piece.end().0)
    }

    pub(crate) fn named(name: &str) -> Option<Stretch> {
        let (start, end) = name.rsplit('/').next()?.strip_suffix(".zst")?.split_once('-')?;
        let place = |digits| u64::from_str_radix(digits, 16).ok().map(Lsn);
        Some(Stretch { name: name.into(), start: place(start)?, end: place(end)? })
    }

    pub(crate) fn fetch(&self, place: &Place) -> Result<LogPiece> {
        Ok(LogPiece { start: self.start, bytes: place.get(&self.name)? })
    }

    /// Fails unless it joins a log that ends at `end`.
    pub(crate) fn follows(&self, end: Lsn) -> Result<()> {
        let folder = self.name.rsplit_once('/').map_or("", |(folder, _)| folder);
        if self.start <= end {
            Ok(())
        } else {
            Err(error!(UNDEFINED_FILE, "{folder}/{:016x}-{:016x}.zst is missing", end.0, self.start.0))
        }
    }
}

pub(crate) fn log_folder(timeline: u64) -> String {
    format!("log/{timeline:016x}")
}

/// It names the newest stretch, whose loss would otherwise go unnoticed.
pub(crate) fn head_of(timeline: u64) -> String {
    format!("{}/head.zst", log_folder(timeline))
}

impl Place {
    /// The ids of the complete backups, oldest first, with their stored sizes.
    pub fn backups(&self) -> Result<Vec<(String, u64)>> {
        let mut all = BTreeMap::<String, (bool, u64)>::new();
        for (name, bytes) in self.list("backups")? {
            if let [_, id, piece] = name.split('/').collect::<Vec<_>>()[..] {
                let (is_complete, size) = all.entry(id.into()).or_default();
                (*is_complete, *size) = (*is_complete || piece == Manifest::NAME, *size + bytes);
            }
        }
        Ok(all.into_iter().filter_map(|(id, (is_complete, size))| is_complete.then_some((id, size))).collect())
    }

    /// The stretches that there should be, in order.
    pub fn archive(&self, timeline: u64) -> Result<Vec<Stretch>> {
        let (mut names, head) =
            (Vec::from_iter(self.list(&log_folder(timeline))?.into_iter().map(|(name, _)| name)), head_of(timeline));
        if names.contains(&head) {
            names.push(String::from_utf8(self.get(&head)?).unwrap_or_default());
            names.sort();
            names.dedup();
        }
        Ok(names.iter().filter_map(|name| Stretch::named(name)).collect())
    }
}
