//! Whose a place is (K4).

use base::{Lsn, Result, bail, error};
use storage::Branch;

use crate::Place;
use crate::inventory::{Fields, hex_name, malformed};

const OWNER: &str = "owner";

/// One data folder, among all the copies and restores of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub identity: u64,
    pub timeline: u64,
    pub fingerprint: String,
}

pub(crate) struct Claim {
    pub number: u64,
    pub owner: Owner,
    pub branch: Option<Branch>,
    pub since_micros: u64,
}

fn name_of(number: u64) -> String {
    format!("{OWNER}/{number:016x}.zst")
}

impl Place {
    fn claim_numbers(&self) -> Result<Vec<u64>> {
        Ok(self.list(OWNER)?.iter().filter_map(|(name, _)| hex_name(name.strip_suffix(".zst")?)).collect())
    }

    pub(crate) fn newest_claim_number(&self) -> Result<Option<u64>> {
        Ok(self.claim_numbers()?.pop())
    }

    /// The oldest comes first.
    pub(crate) fn claims(&self) -> Result<Vec<Claim>> {
        self.claim_numbers()?.into_iter().map(|number| self.read_claim(number)).collect()
    }

    fn read_claim(&self, number: u64) -> Result<Claim> {
        let name = name_of(number);
        let text = self.get_text(&name)?;
        let Fields { numbers: [identity, timeline, since_micros, parent, at], mut lines } =
            Fields::parse(&name, &text)?;
        let fingerprint = lines.next().ok_or_else(|| malformed(&name))?.to_owned();
        let branch = (at > 0).then_some(Branch { parent, at: Lsn(at) });
        Ok(Claim { number, owner: Owner { identity, timeline, fingerprint }, branch, since_micros })
    }

    /// Makes sure that the place is this folder's, and claims it if it is nobody's. Gives the number of the claim.
    pub(crate) fn hold(&self, own: &Owner, branch: Option<Branch>, takes_over: bool) -> Result<u64> {
        loop {
            let newest = self.newest_claim_number()?.map(|number| self.read_claim(number)).transpose()?;
            let holder = match &newest {
                Some(claim) if claim.owner == *own => return Ok(claim.number),
                Some(claim) => Some(claim.owner.clone()),
                None => self.owner_of_backups(own)?,
            };
            match holder {
                Some(holder) if holder.identity != own.identity => {
                    let error = error!(OBJECT_IN_USE, "the place \"{self}\" has the backups of another cluster");
                    return Err(error.hint("Give each server a place of its own."));
                }
                Some(holder) if holder != *own && !takes_over => return Err(self.belongs_to_another()),
                _ => {}
            }
            let number = newest.map_or(1, |claim| claim.number + 1);
            let Branch { parent, at } = branch.unwrap_or(Branch { parent: 0, at: Lsn(0) });
            let text =
                Fields::text([own.identity, own.timeline, storage::unix_micros(), parent, at.0], [&own.fingerprint]);
            if self.create(&name_of(number), text.as_bytes())? {
                return Ok(number);
            }
        }
    }

    /// Format 1 made no claims, and kept no fingerprint.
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

    /// Fails if there is no sign of Trunkline in the place.
    pub fn require_used(&self) -> Result<()> {
        if self.newest_claim_number()?.is_none() && self.backup_ids()?.is_empty() {
            bail!(UNDEFINED_FILE, "there is no complete backup in \"{self}\", and no server archives there");
        }
        Ok(())
    }
}
