//! Makes a data folder from a backup and the archive.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use base::{Error, Result, bail, error, share_out};
use storage::{Engine, Reached, Restoration, Target};

use crate::inventory::{Manifest, Stretch, show_time};
use crate::place::{Place, THREADS, progress};
use crate::take::{CONTROL, PAGES, SETTINGS_FILES};

pub struct Restored {
    pub backup: String,
    pub reached: Reached,
}

/// The folder is then as a crash would leave it. `only` names the backup to start from.
pub fn restore(place: &Place, folder: &Path, target: &Target, only: Option<&str>) -> Result<Restored> {
    let fail = |cause| Error::io(format_args!("restore into \"{}\"", folder.display()), &cause);
    let folder = &std::path::absolute(folder).map_err(fail)?;
    if folder.exists() && contents(folder).map_err(fail)?.next().is_some() {
        bail!(DUPLICATE_FILE, "\"{}\" is not empty, and a restore overwrites nothing", folder.display());
    }
    let ids = match only {
        Some(id) => vec![id.to_owned()],
        None => place.backups()?.into_iter().map(|(id, _)| id).collect(),
    };
    for id in ids.iter().rev() {
        let manifest = Manifest::read(place, id)?;
        if matches!(target, Target::Time(time) if *time < manifest.finished_micros) {
            continue;
        }
        let outcome = attempt(place, &manifest, folder, target);
        if !matches!(outcome, Ok(Some(_))) && folder.exists() {
            let remove =
                |entry: fs::DirEntry| fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()));
            contents(folder).and_then(|mut entries| entries.try_for_each(remove)).map_err(fail)?;
        }
        if let Some(reached) = outcome? {
            return Ok(Restored { backup: manifest.id, reached });
        }
    }
    Err(match target {
        Target::Time(time) if !ids.is_empty() => {
            error!(UNDEFINED_FILE, "no backup was complete by {}", show_time(*time))
        }
        Target::Point(name) if !ids.is_empty() => {
            error!(UNDEFINED_OBJECT, "the archive has no restore point \"{name}\" after a backup")
        }
        _ => error!(UNDEFINED_FILE, "there is no complete backup in that place"),
    })
}

/// All but what a new file system has.
fn contents(folder: &Path) -> std::io::Result<impl Iterator<Item = fs::DirEntry>> {
    Ok(fs::read_dir(folder)?
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .filter(|entry| entry.file_name() != "lost+found"))
}

/// `None` if the target is a point that does not follow this backup. The log comes first, to learn that early.
fn attempt(place: &Place, manifest: &Manifest, folder: &Path, target: &Target) -> Result<Option<Reached>> {
    let mut archived = place.archive(manifest.timeline)?;
    archived.retain(|stretch| stretch.end > manifest.log_end);
    let bar = progress("restoring", (manifest.pieces.len() + archived.len()) as u64);
    let mut restoration =
        Restoration::begin(Arc::new(vfs::Disk), folder, &place.get(&manifest.path(CONTROL))?, Engine::new_identity()?)?;
    for stretch in manifest.pieces.iter().filter_map(|piece| Stretch::named(&manifest.path(piece))) {
        restoration.add_log(&stretch.fetch(place)?)?;
        bar.inc(1);
    }
    let followed = archived.iter().try_fold(manifest.log_end, |end, stretch| {
        stretch.follows(end).and_then(|()| restoration.add_log(&stretch.fetch(place)?))?;
        bar.inc(1);
        Ok::<_, Error>(end.max(stretch.end))
    });
    let reached = restoration.cut_log(manifest.log_end, target)?;
    let whole_until = reached.last_commit_micros.unwrap_or(0).max(manifest.finished_micros);
    match followed {
        _ if reached.is_target || matches!(target, Target::Time(time) if *time <= whole_until) => {}
        Err(error) => {
            return Err(error.hint(format!(
                "The archive is whole up to {}. To restore that much, give it with --time.",
                show_time(whole_until)
            )));
        }
        Ok(_) if matches!(target, Target::Point(_)) => return Ok(None),
        Ok(_) => {}
    }
    share_out(THREADS, manifest.pieces.iter().filter(|piece| piece.starts_with(PAGES)), |pieces| {
        for piece in pieces {
            restoration.add_pages(&place.get(&manifest.path(piece))?)?;
            bar.inc(1);
        }
        Ok(())
    })?;
    restore_settings(place, manifest, folder)?;
    restoration.finish().map(|()| Some(reached))
}

fn restore_settings(place: &Place, manifest: &Manifest, folder: &Path) -> Result<()> {
    for name in SETTINGS_FILES {
        let piece = format!("{name}.zst");
        let mut contents =
            if manifest.pieces.contains(&piece) { place.get(&manifest.path(&piece))? } else { Vec::new() };
        // A trial must not write among the backups of the server that it was taken from.
        if name == "postgresql.auto.conf" {
            contents.extend(b"\narchive_to = ''\n");
        }
        if manifest.pieces.contains(&piece) || !contents.is_empty() {
            base::write_private_file(&folder.join(name), &contents)
                .map_err(|cause| Error::io(format_args!("write {name}"), &cause))?;
        }
    }
    Ok(())
}
