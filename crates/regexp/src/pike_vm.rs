//! Simulates an NFA in all its states at once: Thompson's algorithm, with each thread remembering where it started as in
//! Pike's VM (see Cox, "Regular expression matching: the virtual machine approach", 2009).
//!
//! A thread is a path through the NFA that waits for a character. For each character of the text, every thread either dies or
//! moves on, through the epsilon closure of its next state. Searching "aab" for `ab`:
//!
//! ```text
//! at 0   [wants a, from 0]
//! at 1   [wants b, from 0] [wants a, from 1]    a new thread starts at each position until there is a match
//! at 2   [wants b, from 1] [wants a, from 2]    the thread from 0 wanted b, and has died
//! at 3   the thread from 1 reaches the exit: the match is 1..3
//! ```
//!
//! A state is entered at most once at each position, which bounds the threads by the size of the NFA. Older threads go first,
//! so the one that keeps a state is the one that started leftmost.
//!
//! Whatever does not need to know where threads started is passed on to the [DFA](crate::dfa), if the pattern has one.

use std::ops::Range;

use base::Result;

use crate::Regex;
use crate::YieldPoint;
use crate::dfa::{Dfa, Run};
use crate::nfa::{Fragment, Label, State};
use crate::parse::{Anchor, Preference};

const STEPS_PER_YIELD: u64 = 1 << 12;
/// The threads take about as long for one byte as the DFA does for this many.
const DFA_STEPS_PER_BYTE: u64 = 16;

pub(crate) struct PikeVm<'a> {
    pub regex: &'a Regex,
    pub text: &'a str,
    yield_point: YieldPoint<'a>,
    /// For each state, the last generation that has entered it. Each position of each run is a new generation, so this never
    /// needs clearing.
    reached: Vec<u64>,
    generations: u64,
    pending: Vec<State>,
    pub steps: u64,
    /// The pattern's own, which goes back to it afterwards.
    dfa: Option<Box<Dfa>>,
}

impl Drop for PikeVm<'_> {
    fn drop(&mut self) {
        if self.dfa.is_some() && !std::thread::panicking() {
            *self.regex.idle_dfa.lock() = self.dfa.take();
        }
    }
}

/// A path through the NFA that waits for a character.
#[derive(Clone, Copy)]
struct Thread {
    /// `None` takes any character.
    set: Option<u32>,
    next: State,
    start: usize,
}

/// All the threads at one position, those that started first in front.
struct ThreadList {
    ahead: bool,
    goal: State,
    at: usize,
    generation: u64,
    threads: Vec<Thread>,
    spare: Vec<Thread>,
    /// Where the first thread that has reached the goal here started.
    match_start: Option<usize>,
}

impl<'a> PikeVm<'a> {
    pub fn new(regex: &'a Regex, text: &'a str, yield_point: YieldPoint<'a>) -> PikeVm<'a> {
        let idle = regex.idle_dfa.lock().take();
        let dfa = idle.or_else(|| regex.has_dfa.then(|| Dfa::new(regex).into()));
        PikeVm { regex, text, yield_point, reached: Vec::new(), generations: 0, pending: Vec::new(), steps: 0, dfa }
    }

    pub fn count_step(&mut self) -> Result<()> {
        self.count_steps(1)
    }

    fn count_steps(&mut self, steps: u64) -> Result<()> {
        self.steps += steps;
        if self.steps % STEPS_PER_YIELD < steps {
            runtime::yield_soon();
            (self.yield_point)()
        } else {
            Ok(())
        }
    }

    fn list(&mut self, goal: State, at: usize, ahead: bool) -> ThreadList {
        self.generations += 1;
        let (threads, spare) = Default::default();
        ThreadList { ahead, goal, at, generation: self.generations, threads, spare, match_start: None }
    }

    /// Adds the threads for the epsilon closure of a state: all that it leads to without consuming a character.
    fn add_closure(&mut self, list: &mut ThreadList, state: State, start: usize) -> Result<()> {
        let nfa = &self.regex.nfa;
        let edges = if list.ahead { &nfa.forward } else { &nfa.backward };
        self.reached.resize(edges.len(), 0);
        let base = self.pending.len();
        self.pending.push(state);
        while self.pending.len() > base {
            let state = self.pending.pop().expect("it is longer than it was");
            if std::mem::replace(&mut self.reached[state as usize], list.generation) == list.generation {
                continue;
            } else if state == list.goal {
                list.match_start = Some(start);
                continue;
            }
            self.count_step()?;
            for &(label, next) in &edges[state as usize] {
                match label {
                    Label::Set(set) => list.threads.push(Thread { set: Some(set), next, start }),
                    Label::AnyChar => list.threads.push(Thread { set: None, next, start }),
                    Label::Anchor(anchor) if !self.holds(anchor, list.at) => {}
                    Label::Lookaround { ahead, expected, body }
                        if self.lookaround_matches(body, list.at, ahead)? != expected => {}
                    _ => self.pending.push(next),
                }
            }
        }
        Ok(())
    }

    /// Moves over one character. False at the text's end.
    fn advance(&mut self, list: &mut ThreadList) -> Result<bool> {
        let next =
            if list.ahead { self.text[list.at..].chars().next() } else { self.text[..list.at].chars().next_back() };
        let Some(c) = next else { return Ok(false) };
        list.at = if list.ahead { list.at + c.len_utf8() } else { list.at - c.len_utf8() };
        self.generations += 1;
        (list.generation, list.match_start) = (self.generations, None);
        let mut waiting = std::mem::replace(&mut list.threads, std::mem::take(&mut list.spare));
        for Thread { set, next, start } in waiting.drain(..) {
            if set.is_none_or(|set| self.regex.nfa.sets[set as usize].contains(c)) {
                self.add_closure(list, next, start)?;
            }
        }
        list.spare = waiting;
        Ok(true)
    }

    fn holds(&self, anchor: Anchor, at: usize) -> bool {
        let (before, after) = self.text.split_at(at);
        anchor.holds(self.regex.neighbour(before.chars().next_back()), self.regex.neighbour(after.chars().next()))
    }

    fn lookaround_matches(&mut self, body: Fragment, at: usize, ahead: bool) -> Result<bool> {
        base::stack::check()?;
        let mut found = false;
        self.scan(body, at, if ahead { self.text.len() } else { 0 }, ahead, |_| {
            found = true;
            false
        })?;
        Ok(found)
    }

    /// Calls `goes_on` with each position up to `limit` where the fragment can end, until that returns false.
    fn scan(
        &mut self,
        fragment: Fragment,
        from: usize,
        limit: usize,
        ahead: bool,
        mut goes_on: impl FnMut(usize) -> bool,
    ) -> Result<()> {
        let (first, goal) = if ahead { (fragment.entry, fragment.exit) } else { (fragment.exit, fragment.entry) };
        if let Some(dfa) = &mut self.dfa {
            let run = Run { first, goal, ahead, floats: false };
            let stop = dfa.scan(self.regex, run, self.text, [from, limit], self.yield_point, goes_on)?;
            return self.count_steps(1 + stop.abs_diff(from) as u64);
        }
        let mut list = self.list(goal, from, ahead);
        self.add_closure(&mut list, first, from)?;
        while (list.match_start.is_none() || goes_on(list.at)) && list.at != limit && !list.threads.is_empty() {
            self.advance(&mut list)?;
        }
        Ok(())
    }

    /// Where the fragment can end if it starts where the span does, in ascending order.
    pub fn ends(&mut self, fragment: Fragment, span: &Range<usize>) -> Result<Vec<usize>> {
        let mut ends = Vec::new();
        self.scan(fragment, span.start, span.end, true, |end| {
            ends.push(end);
            true
        })?;
        Ok(ends)
    }

    /// Where the fragment can start if it ends where the span does, in ascending order.
    pub fn starts(&mut self, fragment: Fragment, span: &Range<usize>) -> Result<Vec<usize>> {
        let mut starts = Vec::new();
        self.scan(fragment, span.end, span.start, false, |start| {
            starts.push(start);
            true
        })?;
        starts.reverse();
        Ok(starts)
    }

    pub fn is_match(&mut self) -> Result<bool> {
        let Some(dfa) = &mut self.dfa else { return Ok(self.search_by_threads(0, true)?.is_some()) };
        let Regex { nfa, root, .. } = self.regex;
        let Some(from) = nfa.next_candidate(self.text, 0) else { return Ok(false) };
        let run = Run { first: root.fragment.entry, goal: root.fragment.exit, ahead: true, floats: !nfa.is_anchored };
        let mut found = false;
        dfa.scan(self.regex, run, self.text, [from, self.text.len()], self.yield_point, |_| {
            found = true;
            false
        })?;
        Ok(found)
    }

    /// The leftmost match, of the length that the pattern prefers.
    ///
    /// The DFA is tried at one start after another. That is quadratic if it keeps failing late, so the threads take over once
    /// it has wasted too many steps.
    pub fn search(&mut self, from: usize) -> Result<Option<Range<usize>>> {
        let Regex { nfa, root, .. } = self.regex;
        let wants_longest = root.preference != Some(Preference::Shortest);
        let (mut at, steps_before) = (from, self.steps);
        while self.dfa.is_some() && self.steps - steps_before <= DFA_STEPS_PER_BYTE * (at - from + 256) as u64 {
            let Some(start) = nfa.next_candidate(self.text, at) else { return Ok(None) };
            let mut found = None;
            self.scan(root.fragment, start, self.text.len(), true, |end| {
                found = Some(start..end);
                wants_longest
            })?;
            match self.text[start..].chars().next() {
                Some(passed) if found.is_none() => at = start + passed.len_utf8(),
                _ => return Ok(found),
            }
        }
        self.search_by_threads(at, false)
    }

    /// Like [`search`](Self::search). With `any`, gives the match that is seen first.
    fn search_by_threads(&mut self, from: usize, any: bool) -> Result<Option<Range<usize>>> {
        let Regex { nfa, root, .. } = self.regex;
        let wants_longest = root.preference != Some(Preference::Shortest);
        let mut list = self.list(root.fragment.exit, from, true);
        let mut best = None;
        loop {
            if list.threads.is_empty() && list.match_start.is_none() {
                if best.is_some() {
                    return Ok(best);
                }
                let Some(start) = nfa.next_candidate(self.text, list.at) else { return Ok(None) };
                self.generations += 1;
                (list.at, list.generation) = (start, self.generations);
            }
            if best.is_none() {
                let at = list.at;
                self.add_closure(&mut list, root.fragment.entry, at)?;
            }
            if let Some(start) = list.match_start {
                best = Some(start..list.at);
                list.threads.retain(|thread| thread.start < start || wants_longest && thread.start == start);
            }
            if any && best.is_some() || !self.advance(&mut list)? {
                return Ok(best);
            }
        }
    }
}
