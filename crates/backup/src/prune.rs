//! Deletes old backups, and the WAL that only they need.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use base::{Lsn, Result, bail};

use crate::claims::Claim;
use crate::inventory::{BACKUPS, MANIFEST, Manifest, backup_piece};
use crate::repository::Repository;
use crate::timelines::{current_timeline, route};

/// Keeps the newest backups and the WAL that follows them. Gives the ids of those that went.
pub fn prune(repository: &Repository, keep: NonZeroUsize) -> Result<Vec<String>> {
    repository.require_used()?;
    let (claims, stored) = (repository.all_claims()?, repository.list(BACKUPS)?);
    let complete = stored.iter().filter_map(|(name, _)| backup_piece(name)).filter(|&(_, piece)| piece == MANIFEST);
    let backups = complete.map(|(id, _)| Manifest::read(repository, id)).collect::<Result<Vec<_>>>()?;
    let Some(newest) = backups.last() else { return Ok(Vec::new()) };
    let kept = choose(repository, &claims, &backups, keep)?;
    let is_stored = |name: &String| stored.binary_search_by(|(other, _)| other.cmp(name)).is_ok();
    let mut needed = kept.iter().flat_map(|backup| backup.pieces.iter().map(|piece| backup.path(piece)));
    if let Some(lost) = needed.find(|name| !is_stored(name)) {
        bail!(UNDEFINED_FILE, "{lost} is missing, so nothing was deleted");
    }
    // An unfinished backup that is newer than all complete ones may still be running.
    let is_dead = |id: &str| id <= newest.id.as_str() && kept.iter().all(|backup| backup.id != id);
    let old = Vec::from_iter(backups.iter().filter(|backup| is_dead(&backup.id)));
    for backup in &old {
        repository.delete(&backup.path(MANIFEST))?;
    }
    for (name, _) in &stored {
        if backup_piece(name).is_some_and(|(id, piece)| is_dead(id) && piece != MANIFEST) {
            repository.delete(name)?;
        }
    }
    prune_wal(repository, &claims, &backups, &kept)?;
    Ok(old.iter().map(|backup| backup.id.clone()).collect())
}

fn choose<'a>(
    repository: &Repository,
    claims: &[Claim],
    backups: &'a [Manifest],
    keep: NonZeroUsize,
) -> Result<Vec<&'a Manifest>> {
    // Under format 1, several clusters could share a repository.
    let (mut kept, mut counts) = (Vec::new(), BTreeMap::<u64, usize>::new());
    // After a restore to an earlier time, the newest backups are of a future that was abandoned.
    let current = current_timeline(claims, backups);
    let base = backups.iter().rfind(|backup| current.is_some_and(|current| route(claims, backup, current).is_some()));
    for backup in backups.iter().rev() {
        let count = counts.entry(backup.identity(repository)?).or_default();
        *count += 1;
        if *count <= keep.get() || base.is_some_and(|base| base.id == backup.id) {
            kept.push(backup);
        }
    }
    Ok(kept)
}

fn prune_wal(repository: &Repository, claims: &[Claim], backups: &[Manifest], kept: &[&Manifest]) -> Result<()> {
    let timelines = claims.iter().map(|claim| claim.owner.timeline).chain(backups.iter().map(|backup| backup.timeline));
    for timeline in std::collections::BTreeSet::from_iter(timelines) {
        let leading_there = kept.iter().filter(|backup| route(claims, backup, timeline).is_some());
        let needed_from = leading_there.map(|backup| backup.wal_end).min().unwrap_or(Lsn(u64::MAX));
        // The newest WAL file stays, since the archiver resumes from it.
        for pair in repository.wal_files(timeline)?.windows(2).filter(|pair| pair[1].start < needed_from) {
            repository.delete(&pair[0].name)?;
        }
    }
    Ok(())
}
