//! A uniform sample of a table that is the same whenever it is drawn, and so need not be stored.
//!
//! Row ids play a knockout tournament. Ids 0 and 1 meet in the first round, as do 2 and 3, their winners meet in the second,
//! and a hash of the match decides it. After k rounds, each aligned stretch of 2^k ids has one winner, which can be computed
//! and looked up. The sample is the rows whose ids have gone furthest. So it is spread evenly over the table, it depends only
//! on which rows exist, and a change to a few rows changes it by a few at most. This is Owen's nested scrambling (1995).
//!
//! Where most ids have lost their rows, most winners would be looked up in vain. Rows are then picked by their place in the
//! tree, which gives the same ones only for as long as the tree keeps its shape.

use std::collections::BTreeSet;

use base::{Result, Rng, RowId, SqlState};
use pager::{Access, Page};

use super::node::{Node, Searchable};
use super::{ROW_ID_BYTES, Seek, Tree, row_key, split_row_id};
use crate::mvcc::version::Version;

const ID_BITS: u32 = 8 * ROW_ID_BYTES as u32;
/// How many look-ups there may be for each row that is wanted.
const EFFORT: usize = 4;

/// Makes something of an entry of a leaf, or passes over it.
type Take<'a, T> = &'a dyn Fn(&Page, usize) -> Option<T>;

/// A row, and the next if its leaf has one.
type Neighbours = (Vec<u8>, Option<Vec<u8>>);

/// Which half wins, 0 or 1, in the match of a round that decides the stretch with this number.
fn winning_half(round: u32, stretch: u64) -> u64 {
    Rng::new(stretch << 6 | u64::from(round)).next_u64() >> 63
}

fn winner(rounds: u32, stretch: u64) -> u64 {
    (0..rounds).rev().fold(stretch, |stretch, round| stretch << 1 | winning_half(round, stretch))
}

/// Has a bit for each round, from the highest down, that is set if the id's half has lost. The least has gone furthest.
fn rank(id: u64) -> u64 {
    let has_lost = |round: u32| (id >> round & 1) ^ winning_half(round, id >> (round + 1));
    (0..ID_BITS).fold(0, |rank, round| rank << 1 | has_lost(round))
}

impl Tree {
    /// Copies of up to `count` rows of a table in their newest versions, committed or not. Any first few of them are a uniform
    /// sample too. Rows that are compressed whole are left out.
    pub fn sample(&self, count: usize) -> Result<Vec<Neighbours>> {
        self.draw(count, &|leaf, index| Some((row_at(leaf, index)?, row_at(leaf, index + 1))))
    }

    /// The same, for a reader with a snapshot: only the ids, of deleted rows too.
    pub fn sample_ids(&self, count: usize) -> Result<Vec<RowId>> {
        self.draw(count, &|leaf, index| Some(split_row_id(leaf.key(index)).1))
    }

    /// The table's estimated size only says where to start: fewer rounds leave more winners, and the best are the same.
    fn draw<T>(&self, count: usize, take: Take<'_, T>) -> Result<Vec<T>> {
        let mut rounds = (self.estimate_entries()? / count.max(1) as u64).max(1).ilog2().min(ID_BITS);
        while let Some(mut winners) = self.winners(rounds, EFFORT * count, take)? {
            if winners.len() >= count || rounds == 0 {
                winners.sort_unstable_by_key(|&(rank, _)| rank);
                return Ok(winners.into_iter().filter_map(|(_, taken)| taken).take(count).collect());
            }
            rounds -= 1;
        }
        self.draw_by_place(count, take)
    }

    /// The entries whose ids win so many rounds, with their ranks. `None` if that takes too many look-ups, or meets damage.
    #[expect(clippy::type_complexity)]
    fn winners<T>(&self, rounds: u32, most_lookups: usize, take: Take<'_, T>) -> Result<Option<Vec<(u64, Option<T>)>>> {
        let first_winner_from = |id: u64| match winner(rounds, id >> rounds) {
            own if own >= id => own,
            _ => winner(rounds, (id >> rounds) + 1),
        };
        let (mut winners, mut sought, mut fence) = (Vec::new(), first_winner_from(1), Vec::new());
        for _ in 0..most_lookups {
            if sought >> ID_BITS != 0 {
                return Ok(Some(winners));
            }
            runtime::yield_point()?;
            let leaf = match self.read_leaf(Seek::At(&row_key(RowId(sought))), Access::Normal) {
                Err(error) if error.code == SqlState::DATA_CORRUPTED => break,
                leaf => leaf?,
            };
            if leaf.found {
                winners.push((rank(sought), take(&leaf.page, leaf.index)));
            }
            // Stretches that have no rows are passed over at once.
            let following = leaf.index + usize::from(leaf.found);
            let next_id = match leaf.upper {
                _ if following < leaf.page.count() => split_row_id(leaf.page.key(following)).1.0,
                None => return Ok(Some(winners)),
                Some(upper) if upper.copy_to(&mut fence) => {
                    fence.resize(ROW_ID_BYTES, 0);
                    split_row_id(&fence).1.0
                }
                Some(_) => sought,
            };
            sought = first_winner_from(next_id.max(sought + 1));
        }
        Ok(None)
    }

    fn draw_by_place<T>(&self, count: usize, take: Take<'_, T>) -> Result<Vec<T>> {
        let (mut rng, mut met, mut taken, mut most_leaves) = (Rng::new(0), BTreeSet::new(), Vec::new(), 1);
        for descent in 1..=(EFFORT * count) as u64 {
            runtime::yield_point()?;
            let Some((leaf, leaves)) = self.probed_leaf(descent)? else { continue };
            // A leaf beneath thin pages is met too often, and so is rejected as often (Olken and Rotem, 1989).
            most_leaves = most_leaves.max(leaves);
            let first = self.first_counted(&leaf);
            let index = first + rng.index(leaf.count() - first);
            if rng.below(most_leaves) < leaves && index < leaf.count() && met.insert(leaf.key(index).to_vec()) {
                taken.extend(take(&leaf, index));
            }
            if met.len() == count {
                break;
            }
        }
        Ok(taken)
    }
}

fn row_at(leaf: &Page, index: usize) -> Option<Vec<u8>> {
    let (key, value) = (index < leaf.count()).then(|| leaf.cell(index))?;
    let (version, body) = Version::of(value);
    (key.len() == ROW_ID_BYTES && !version.has(Version::DELETED | Version::TOASTED)).then(|| body.to_vec())
}
