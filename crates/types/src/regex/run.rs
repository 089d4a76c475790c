//! Runs an automaton over a text.

use std::ops::Range;

use base::Result;

use super::Regex;
use super::automaton::{Fragment, Label, State};
use super::parse::{Anchor, Preference};
use crate::Env;
use crate::letters::Class;

const STEPS_PER_BREATH: u64 = 1 << 12;

pub(super) struct Runner<'a> {
    pub regex: &'a Regex,
    pub text: &'a str,
    env: &'a dyn Env,
    /// For each state, the last generation that has reached it.
    reached: Vec<u64>,
    generations: u64,
    pending: Vec<State>,
    pub steps: u64,
}

/// A way through the automaton that waits for a character.
#[derive(Clone, Copy)]
struct Thread {
    /// `None` takes any character.
    set: Option<u32>,
    next: State,
    start: usize,
}

/// All the threads at one position, those that started first in front.
struct Front {
    ahead: bool,
    goal: State,
    at: usize,
    generation: u64,
    threads: Vec<Thread>,
    spare: Vec<Thread>,
    /// Where the first thread that has reached the goal here started.
    arrival: Option<usize>,
}

impl<'a> Runner<'a> {
    pub fn new(regex: &'a Regex, text: &'a str, env: &'a dyn Env) -> Runner<'a> {
        Runner { regex, text, env, reached: Vec::new(), generations: 0, pending: Vec::new(), steps: 0 }
    }

    pub fn count_step(&mut self) -> Result<()> {
        self.steps += 1;
        if self.steps.is_multiple_of(STEPS_PER_BREATH) {
            runtime::breathe_soon();
            self.env.breathe()
        } else {
            Ok(())
        }
    }

    fn front(&mut self, goal: State, at: usize, ahead: bool) -> Front {
        self.generations += 1;
        let (threads, spare) = Default::default();
        Front { ahead, goal, at, generation: self.generations, threads, spare, arrival: None }
    }

    /// Adds a state and all that it leads to without a character.
    fn enter(&mut self, front: &mut Front, state: State, start: usize) -> Result<()> {
        let automaton = &self.regex.automaton;
        let edges = if front.ahead { &automaton.forward } else { &automaton.backward };
        self.reached.resize(edges.len(), 0);
        let base = self.pending.len();
        self.pending.push(state);
        while self.pending.len() > base {
            let state = self.pending.pop().expect("it is longer than it was");
            if std::mem::replace(&mut self.reached[state as usize], front.generation) == front.generation {
                continue;
            } else if state == front.goal {
                front.arrival = Some(start);
                continue;
            }
            self.count_step()?;
            for &(label, next) in &edges[state as usize] {
                match label {
                    Label::Set(set) => front.threads.push(Thread { set: Some(set), next, start }),
                    Label::AnyChar => front.threads.push(Thread { set: None, next, start }),
                    Label::Anchor(anchor) if !self.holds(anchor, front.at) => {}
                    Label::Look { ahead, expected, body } if self.looks(body, front.at, ahead)? != expected => {}
                    _ => self.pending.push(next),
                }
            }
        }
        Ok(())
    }

    /// Moves over one character. False at the text's end.
    fn advance(&mut self, front: &mut Front) -> Result<bool> {
        let next =
            if front.ahead { self.text[front.at..].chars().next() } else { self.text[..front.at].chars().next_back() };
        let Some(c) = next else { return Ok(false) };
        front.at = if front.ahead { front.at + c.len_utf8() } else { front.at - c.len_utf8() };
        self.generations += 1;
        (front.generation, front.arrival) = (self.generations, None);
        let mut waiting = std::mem::replace(&mut front.threads, std::mem::take(&mut front.spare));
        for Thread { set, next, start } in waiting.drain(..) {
            if set.is_none_or(|set| self.regex.automaton.sets[set as usize].contains(c)) {
                self.enter(front, next, start)?;
            }
        }
        front.spare = waiting;
        Ok(true)
    }

    fn holds(&self, anchor: Anchor, at: usize) -> bool {
        let (before, after) = self.text.split_at(at);
        let is_word = |c| self.regex.flags.letters.is(Class::Word, c);
        let words = || (before.ends_with(is_word), after.starts_with(is_word));
        match anchor {
            Anchor::TextStart => before.is_empty(),
            Anchor::TextEnd => after.is_empty(),
            Anchor::LineStart => before.is_empty() || before.ends_with('\n'),
            Anchor::LineEnd => after.is_empty() || after.starts_with('\n'),
            Anchor::WordStart => words() == (false, true),
            Anchor::WordEnd => words() == (true, false),
            Anchor::WordEdge => words().0 != words().1,
            Anchor::NoWordEdge => words().0 == words().1,
        }
    }

    fn looks(&mut self, body: Fragment, at: usize, ahead: bool) -> Result<bool> {
        base::stack::check()?;
        let mut found = false;
        self.scan(body, at, if ahead { self.text.len() } else { 0 }, ahead, |_| {
            found = true;
            false
        })?;
        Ok(found)
    }

    /// Tells of each position up to `limit` where the fragment can end, for as long as `goes_on`.
    fn scan(
        &mut self,
        fragment: Fragment,
        from: usize,
        limit: usize,
        ahead: bool,
        mut goes_on: impl FnMut(usize) -> bool,
    ) -> Result<()> {
        let (first, goal) = if ahead { (fragment.entry, fragment.exit) } else { (fragment.exit, fragment.entry) };
        let mut front = self.front(goal, from, ahead);
        self.enter(&mut front, first, from)?;
        while (front.arrival.is_none() || goes_on(front.at)) && front.at != limit && !front.threads.is_empty() {
            self.advance(&mut front)?;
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

    /// The leftmost match, of the length that the pattern prefers. With `any`, the one that is seen first.
    pub fn search(&mut self, from: usize, any: bool) -> Result<Option<Range<usize>>> {
        let Regex { automaton, root, .. } = self.regex;
        let wants_longest = root.preference != Some(Preference::Shortest);
        let mut front = self.front(root.fragment.exit, from, true);
        let mut best = None;
        loop {
            if front.threads.is_empty() && front.arrival.is_none() {
                if best.is_some() || automaton.is_anchored && front.at > 0 {
                    return Ok(best);
                } else if let Some(first) = automaton.first_ascii {
                    let can_start = |&byte: &u8| byte >= 128 || first >> byte & 1 == 1;
                    let Some(skipped) = self.text.as_bytes()[front.at..].iter().position(can_start) else {
                        return Ok(None);
                    };
                    self.generations += 1;
                    (front.at, front.generation) = (front.at + skipped, self.generations);
                }
            }
            if best.is_none() {
                let at = front.at;
                self.enter(&mut front, root.fragment.entry, at)?;
            }
            if let Some(start) = front.arrival {
                best = Some(start..front.at);
                front.threads.retain(|thread| thread.start < start || wants_longest && thread.start == start);
            }
            if any && best.is_some() || !self.advance(&mut front)? {
                return Ok(best);
            }
        }
    }
}
