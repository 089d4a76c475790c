//! A lazy DFA: the subset construction, done only for the transitions that a text takes (see Cox, "Regular expression
//! matching in the wild", 2010). Once a transition is known, a character costs one lookup in a table.
//!
//! A DFA state is the set of NFA states that the last character led to, and what kind of character that was. Anchors also
//! depend on the next character, so the epsilon closure is taken as part of a transition. The transition therefore says
//! whether a match ended *before* its character, and the end of the text counts as a character of its own.
//!
//! Lookaround depends on more than that, so a pattern that has any is left to the [Pike VM](crate::pike_vm).

use std::collections::HashMap;
use std::sync::Arc;

use base::Result;

use crate::nfa::{Label, Nfa, State};
use crate::parse::Neighbour;
use crate::{Regex, YieldPoint};

/// Beyond this, all states are forgotten and made again as they are needed.
const MAX_BYTES: usize = 256 << 10;
/// The states of a larger pattern would not fit.
const MAX_NFA_STATES: usize = 4096;
const BYTES_PER_YIELD: usize = 4096;

/// A transition is the position of its target's row in the table, shifted past these flags.
const MATCHED: u32 = 1;
const DEAD: u32 = 2;
const FLAG_BITS: u32 = 2;
const UNKNOWN: u32 = u32::MAX;
/// The column for the end of the text.
const END: usize = 0;

/// What a run of the automaton looks for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    pub first: State,
    pub goal: State,
    pub ahead: bool,
    /// Whether a match may start at any position, and not only at the first.
    pub floats: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Subset {
    run: Run,
    behind: Neighbour,
    /// Sorted.
    states: Vec<State>,
}

pub(crate) struct Dfa {
    /// The column of each ASCII character. Characters that the pattern cannot tell apart share one.
    columns: [u8; 128],
    width: usize,
    /// A row of transitions for each state.
    table: Vec<u32>,
    /// The transitions on other characters.
    wide: HashMap<(u32, char), u32>,
    subsets: Vec<Arc<Subset>>,
    rows: HashMap<Arc<Subset>, u32>,
    starts: Vec<(Run, Neighbour, u32)>,
    bytes: usize,
}

impl Dfa {
    pub fn serves(nfa: &Nfa) -> bool {
        nfa.states() <= MAX_NFA_STATES
            && !nfa.forward.iter().flatten().any(|(label, _)| matches!(label, Label::Lookaround { .. }))
    }

    pub fn new(regex: &Regex) -> Dfa {
        let of_kind = |kind| (0..128u8).filter(move |&byte| regex.neighbour(Some(byte.into())) == kind);
        let kinds =
            [Neighbour::Newline, Neighbour::Word].map(|kind| of_kind(kind).fold(0, |bits, byte| bits | 1 << byte));
        let mut classes = vec![u128::MAX];
        for set in regex.nfa.sets.iter().map(|set| set.ascii).chain(kinds) {
            classes =
                classes.iter().flat_map(|class| [class & set, class & !set]).filter(|&class| class != 0).collect();
        }
        let column = |byte| 1 + classes.iter().take_while(|&class| class >> byte & 1 == 0).count() as u8;
        Dfa {
            columns: std::array::from_fn(column),
            width: 1 + classes.len(),
            table: Vec::new(),
            wide: HashMap::new(),
            subsets: Vec::new(),
            rows: HashMap::new(),
            starts: Vec::new(),
            bytes: 0,
        }
    }

    /// Calls `goes_on` with each position up to `limit` where the run reaches its goal, until that returns false. Returns the
    /// position at which it stopped.
    #[inline]
    pub fn scan(
        &mut self,
        regex: &Regex,
        run: Run,
        text: &str,
        [from, limit]: [usize; 2],
        yield_point: YieldPoint,
        mut goes_on: impl FnMut(usize) -> bool,
    ) -> Result<usize> {
        let char_at = |at: usize, ahead| if ahead { text[at..].chars().next() } else { text[..at].chars().next_back() };
        let mut row = self.start(run, regex.neighbour(char_at(from, !run.ahead)));
        let (mut at, mut until_yield) = (from, BYTES_PER_YIELD);
        loop {
            let (mut transition, len) = match text.as_bytes().get(if run.ahead { at } else { at.wrapping_sub(1) }) {
                Some(&byte @ ..128) => (self.table[row as usize + usize::from(self.columns[usize::from(byte)])], 1),
                Some(_) => {
                    let c = char_at(at, run.ahead).expect("there is a byte");
                    (self.wide.get(&(row, c)).copied().unwrap_or(UNKNOWN), c.len_utf8())
                }
                None => (self.table[row as usize + END], 0),
            };
            if transition & (MATCHED | DEAD) != 0 {
                if transition == UNKNOWN {
                    transition = self.learn(regex, row, char_at(at, run.ahead));
                    until_yield = until_yield.saturating_sub(regex.nfa.states());
                }
                if (transition & MATCHED != 0 && !goes_on(at)) || transition & DEAD != 0 {
                    return Ok(at);
                }
            }
            if at == limit {
                return Ok(at);
            }
            row = transition >> FLAG_BITS;
            at = if run.ahead { at + len } else { at - len };
            if until_yield == 0 {
                until_yield = BYTES_PER_YIELD;
                runtime::yield_soon();
                yield_point()?;
            }
            until_yield -= 1;
        }
    }

    #[inline]
    fn start(&mut self, run: Run, behind: Neighbour) -> u32 {
        if let Some(known) = self.starts.iter().find(|known| known.0 == run && known.1 == behind) {
            return known.2;
        }
        let row = self.row_of(Arc::new(Subset { run, behind, states: vec![run.first] }));
        self.starts.push((run, behind, row));
        row
    }

    fn row_of(&mut self, subset: Arc<Subset>) -> u32 {
        *self.rows.entry(subset).or_insert_with_key(|subset| {
            self.bytes += 2 * size_of::<Subset>() + size_of_val(&subset.states[..]) + self.width * size_of::<u32>();
            self.subsets.push(Arc::clone(subset));
            self.table.resize(self.table.len() + self.width, UNKNOWN);
            (self.table.len() - self.width) as u32
        })
    }

    /// Works out a transition and remembers it. All other rows may become invalid.
    #[cold]
    fn learn(&mut self, regex: &Regex, mut row: u32, c: Option<char>) -> u32 {
        let subset = Arc::clone(&self.subsets[row as usize / self.width]);
        if self.bytes > MAX_BYTES {
            (self.table, self.wide, self.subsets, self.rows, self.starts, self.bytes) = Default::default();
            row = self.row_of(Arc::clone(&subset));
        }
        let (next, has_matched) = subset.step(regex, c);
        let target = if next.states.is_empty() { DEAD } else { self.row_of(Arc::new(next)) << FLAG_BITS };
        let transition = target | if has_matched { MATCHED } else { 0 };
        match c {
            None => self.table[row as usize + END] = transition,
            Some(c) if c.is_ascii() => self.table[row as usize + usize::from(self.columns[c as usize])] = transition,
            Some(c) => {
                self.bytes += 2 * size_of::<((u32, char), u32)>();
                self.wide.insert((row, c), transition);
            }
        }
        transition
    }
}

impl Subset {
    /// The subset after a character, and whether the goal is reached before it.
    fn step(&self, regex: &Regex, c: Option<char>) -> (Subset, bool) {
        let (run, nfa, next) = (self.run, &regex.nfa, regex.neighbour(c));
        let (edges, before, after) =
            if run.ahead { (&nfa.forward, self.behind, next) } else { (&nfa.backward, next, self.behind) };
        let (mut seen, mut pending, mut states) = (vec![false; nfa.states()], self.states.clone(), Vec::new());
        while let Some(state) = pending.pop() {
            if std::mem::replace(&mut seen[state as usize], true) || state == run.goal {
                continue;
            }
            for &(label, target) in &edges[state as usize] {
                match label {
                    Label::Epsilon => pending.push(target),
                    Label::Anchor(anchor) if anchor.holds(before, after) => pending.push(target),
                    Label::Set(set) if c.is_some_and(|c| nfa.sets[set as usize].contains(c)) => states.push(target),
                    Label::AnyChar if c.is_some() => states.push(target),
                    Label::Anchor(_) | Label::Set(_) | Label::AnyChar => {}
                    Label::Lookaround { .. } => unreachable!("the DFA does not serve lookaround"),
                }
            }
        }
        if run.floats && c.is_some() {
            states.push(run.first);
        }
        states.sort_unstable();
        states.dedup();
        (Subset { run, behind: next, states }, seen[run.goal as usize])
    }
}
