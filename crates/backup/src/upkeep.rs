//! Verification and retention.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::mpsc;

use base::{Error, Lsn, Result, bail, share_out};

use crate::inventory::{Manifest, Stretch, log_folder};
use crate::place::{Place, THREADS, progress};

/// Where each timeline's archive is first needed.
fn needs<'a>(backups: impl IntoIterator<Item = &'a Manifest>) -> BTreeMap<u64, Lsn> {
    let mut needs = BTreeMap::new();
    for backup in backups {
        needs
            .entry(backup.timeline)
            .and_modify(|from: &mut Lsn| *from = backup.log_end.min(*from))
            .or_insert(backup.log_end);
    }
    needs
}

/// Reads every piece that a restore could need. Gives their number, and all that is wrong.
pub fn verify(place: &Place) -> Result<(usize, Vec<Error>)> {
    let (ids, mut faults) = (place.backups()?, Vec::new());
    if ids.is_empty() {
        bail!(UNDEFINED_FILE, "there is no complete backup in that place");
    }
    let backups = Vec::from_iter(
        ids.iter().filter_map(|(id, _)| Manifest::read(place, id).map_err(|fault| faults.push(fault)).ok()),
    );
    let mut names =
        Vec::from_iter(backups.iter().flat_map(|backup| backup.pieces.iter().map(|piece| backup.path(piece))));
    for (timeline, mut end) in needs(&backups) {
        for stretch in place.archive(timeline).map_err(|fault| faults.push(fault)).unwrap_or_default() {
            if stretch.end > end {
                faults.extend(stretch.follows(end).err());
                end = stretch.end;
                names.push(stretch.name);
            }
        }
    }
    let (bar, (tell, told)) = (progress("verifying", names.len() as u64), mpsc::channel());
    share_out(THREADS, bar.wrap_iter(names.iter()), |names| {
        names.filter_map(|name| place.get(name).err()).for_each(|fault| _ = tell.send(fault));
        Ok(())
    })?;
    faults.extend(told.try_iter());
    Ok((names.len(), faults))
}

/// Keeps the newest backups and the log that follows them. Gives the ids of those that went.
pub fn prune(place: &Place, keep: NonZeroUsize) -> Result<Vec<String>> {
    let backups = place.backups()?.iter().map(|(id, _)| Manifest::read(place, id)).collect::<Result<Vec<_>>>()?;
    let Some(newest) = backups.last() else { return Ok(Vec::new()) };
    let (old, kept) = backups.split_at(backups.len().saturating_sub(keep.get()));
    let (stored, needed) = (place.list("backups")?, needs(kept));
    let is_stored = |name: &String| stored.binary_search_by(|(other, _)| other.cmp(name)).is_ok();
    if let Some(lost) = kept
        .iter()
        .flat_map(|backup| backup.pieces.iter().map(|piece| backup.path(piece)))
        .find(|name| !is_stored(name))
    {
        bail!(UNDEFINED_FILE, "{lost} is missing, so nothing was deleted");
    }
    old.iter().try_for_each(|backup| place.delete(&backup.path(Manifest::NAME)))?;
    // An unfinished one that is newer than all may still be running.
    let is_dead = |id: &str| id < newest.id.as_str() && kept.iter().all(|backup| backup.id != id);
    for (name, _) in place.list("backups")? {
        if name.split('/').nth(1).is_some_and(is_dead) {
            place.delete(&name)?;
        }
    }
    for timeline in needs(&backups).into_keys() {
        let (mut stretches, from) = (place.archive(timeline)?, needed.get(&timeline));
        // The archiver resumes from the newest.
        let newest = stretches.pop().map(|stretch| stretch.name);
        for (name, _) in place.list(&log_folder(timeline))? {
            let is_past = Stretch::named(&name).is_some_and(|stretch| from.is_none_or(|&from| stretch.end <= from));
            if is_past && newest.as_ref() != Some(&name) {
                place.delete(&name)?;
            }
        }
    }
    Ok(old.iter().map(|backup| backup.id.clone()).collect())
}
