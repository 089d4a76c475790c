//! Which server owns a repository (BK4). There is no lock service: a server takes ownership by creating the next numbered claim
//! with a conditional write, so of two that both try to create claim 4, one fails.

use base::{Lsn, Result, bail, error};
use storage::TimelineBranch;

use crate::Repository;
use crate::inventory::{Fields, TimelineHead, hex_name, malformed, wal_directory};

const OWNER: &str = "owner";

/// One data directory, among all the copies and restores of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub identity: u64,
    pub timeline: u64,
    pub fingerprint: String,
}

pub(crate) struct Claim {
    pub number: u64,
    pub owner: Owner,
    pub branch: Option<TimelineBranch>,
    pub since_micros: u64,
    /// Whether the owner has archived WAL. If so, its timeline has a head, and the loss of its whole archive can be told
    /// from having none.
    pub is_archived: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Write,
    /// To write, and to record in the claim that the timeline has a head.
    Archive,
    TakeOver,
}

fn name_of(number: u64) -> String {
    format!("{OWNER}/{number:016x}.zst")
}

impl Repository {
    fn claim_numbers(&self) -> Result<Vec<u64>> {
        Ok(self.list(OWNER)?.iter().filter_map(|(name, _)| hex_name(name.strip_suffix(".zst")?)).collect())
    }

    pub(crate) fn newest_claim_number(&self) -> Result<Option<u64>> {
        Ok(self.claim_numbers()?.pop())
    }

    /// The claims, oldest first.
    pub(crate) fn claims(&self) -> Result<Vec<Claim>> {
        self.claim_numbers()?.into_iter().map(|number| self.read_claim(number)).collect()
    }

    /// The claims, or an error if one has been lost. Without its newest claim, a repository would pass for that of the
    /// server before.
    pub(crate) fn all_claims(&self) -> Result<Vec<Claim>> {
        let (timelines, claims) = (self.archived_timelines()?, self.claims()?);
        for timeline in timelines.into_iter().filter(|&it| claims.iter().all(|claim| claim.owner.timeline != it)) {
            if TimelineHead::read(self, timeline).is_ok_and(|head| head.has_claim) {
                let number =
                    (1..).find(|&number| claims.iter().all(|claim| claim.number != number)).unwrap_or_default();
                let error = error!(
                    UNDEFINED_FILE,
                    "{} is missing: it is the claim of {}",
                    name_of(number),
                    wal_directory(timeline)
                );
                return Err(error.hint("To restore without it, name a backup with --backup."));
            }
        }
        Ok(claims)
    }

    fn read_claim(&self, number: u64) -> Result<Claim> {
        let name = name_of(number);
        let text = self.get_text(&name)?;
        let Fields { numbers, mut lines } = Fields::parse(&name, &text)?;
        let [identity, timeline, since_micros, parent, at, is_archived] = numbers;
        let fingerprint = lines.next().ok_or_else(|| malformed(&name))?.to_owned();
        let branch = (at > 0).then_some(TimelineBranch { parent, at: Lsn(at) });
        let owner = Owner { identity, timeline, fingerprint };
        Ok(Claim { number, owner, branch, since_micros, is_archived: is_archived > 0 })
    }

    /// Makes sure that the repository is this data directory's, and claims it if it is nobody's. Gives the number of the
    /// claim.
    pub(crate) fn hold(&self, own: &Owner, branch: Option<TimelineBranch>, intent: Intent) -> Result<u64> {
        let is_archived = intent == Intent::Archive;
        loop {
            let newest = self.newest_claim_number()?.map(|number| self.read_claim(number)).transpose()?;
            let holder = match &newest {
                Some(claim) if claim.owner == *own && (claim.is_archived || !is_archived) => return Ok(claim.number),
                Some(claim) => Some(claim.owner.clone()),
                None => self.owner_of_backups(own)?,
            };
            match holder {
                Some(holder) if holder.identity != own.identity => {
                    let error = error!(OBJECT_IN_USE, "the place \"{self}\" has the backups of another cluster");
                    return Err(error.hint("Give each server a place of its own."));
                }
                Some(holder) if holder != *own && intent != Intent::TakeOver => return Err(self.belongs_to_another()),
                _ => {}
            }
            let number = newest.map_or(1, |claim| claim.number + 1);
            let TimelineBranch { parent, at } = branch.unwrap_or(TimelineBranch { parent: 0, at: Lsn(0) });
            let numbers = [own.identity, own.timeline, storage::unix_micros(), parent, at.0, is_archived.into()];
            if self.create(&name_of(number), Fields::text(numbers, [&own.fingerprint]).as_bytes())? {
                return Ok(number);
            }
        }
    }

    /// The owner by the newest backup, for format 1, which made no claims and kept no fingerprint.
    fn owner_of_backups(&self, own: &Owner) -> Result<Option<Owner>> {
        let Some(newest) = self.backups()?.pop() else { return Ok(None) };
        Ok(Some(Owner { identity: newest.identity(self)?, timeline: newest.timeline, ..own.clone() }))
    }

    pub(crate) fn belongs_to_another(&self) -> base::Error {
        error!(OBJECT_IN_USE, "the place \"{self}\" belongs to another copy of this data folder").hint(
            "Run a copy with archive_to = '', and back it up elsewhere. If this folder is to replace the other, stop its \
             server and run: trunkline backups take-over PLACE -D DIR",
        )
    }

    /// Fails if there is no sign of Trunkline in the repository.
    pub fn require_used(&self) -> Result<()> {
        if self.newest_claim_number()?.is_none() && self.backup_ids()?.is_empty() {
            bail!(UNDEFINED_FILE, "there is no complete backup in \"{self}\", and no server archives there");
        }
        Ok(())
    }
}
