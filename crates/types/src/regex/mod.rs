//! Regular expressions with PostgreSQL's syntax and its rules for which match is taken.
//!
//! The match is the leftmost, and then the longest or the shortest as the whole pattern prefers. It is found by running
//! an automaton in all its states at once, in time proportional to the text times the pattern. Only then is it divided
//! among the groups, from the outside in. Back-references are checked during that division, which may have to try many
//! ways: it stops at a limit.

mod automaton;
mod dissect;
mod parse;
mod run;
mod set;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use automaton::{Automaton, Part};
use base::{Error, Result, error};
use run::Runner;

use crate::{Env, Letters};

const CACHED_PATTERNS: usize = 32;
const MAX_CACHED_STATES: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavor {
    #[default]
    Advanced,
    Extended,
    Basic,
    Literal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub flavor: Flavor,
    pub ignore_case: bool,
    /// `.` and `[^x]` do not match a newline.
    pub newline_stops: bool,
    /// `^` and `$` match at each line.
    pub newline_anchors: bool,
    /// Blanks and comments in the pattern mean nothing.
    pub expanded: bool,
    pub letters: Letters,
}

impl Flags {
    /// Applies an option's letter. False if there is no such option.
    pub fn apply(&mut self, letter: char) -> bool {
        match letter {
            'b' => self.flavor = Flavor::Basic,
            'e' => self.flavor = Flavor::Extended,
            'q' => self.flavor = Flavor::Literal,
            'c' | 'i' => self.ignore_case = letter == 'i',
            't' | 'x' => self.expanded = letter == 'x',
            'm' | 'n' | 'p' | 's' | 'w' => {
                (self.newline_stops, self.newline_anchors) = ("mnp".contains(letter), "mnw".contains(letter));
            }
            _ => return false,
        }
        true
    }
}

pub struct Regex {
    automaton: Automaton,
    root: Part,
    groups: usize,
    flags: Flags,
}

/// The byte ranges of the whole match and of each group.
pub type Captures = Vec<Option<Range<usize>>>;

fn invalid(problem: &str) -> Error {
    error!(INVALID_REGULAR_EXPRESSION, "invalid regular expression: {problem}")
}

/// Each thread keeps the patterns that it has used last.
pub fn compile(pattern: &str, flags: Flags) -> Result<Arc<Regex>> {
    type Entry = (Box<str>, Flags, Arc<Regex>);
    thread_local!(static CACHE: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) });
    CACHE.with_borrow_mut(|cache| {
        if let Some(position) = cache.iter().position(|entry| entry.1 == flags && *entry.0 == *pattern) {
            cache[..=position].rotate_right(1);
            return Ok(cache[0].2.clone());
        }
        let parsed = parse::parse(pattern, flags)?;
        let (automaton, root) = Automaton::build(&parsed.root, parsed.sets)?;
        let regex = Arc::new(Regex { automaton, root, groups: parsed.groups, flags: parsed.flags });
        if regex.automaton.states() <= MAX_CACHED_STATES {
            cache.truncate(CACHED_PATTERNS - 1);
            cache.insert(0, (pattern.into(), flags, regex.clone()));
        }
        Ok(regex)
    })
}

impl Regex {
    /// How many capturing groups it has.
    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn is_match(&self, text: &str, env: &dyn Env) -> Result<bool> {
        if self.root.has_back_references {
            return Ok(self.find(text, 0, true, env)?.is_some());
        }
        Ok(Runner::new(self, text, env).search(0, true)?.is_some())
    }

    /// The first match that starts at the byte `from` or later. The groups are filled in only if `with_groups`.
    pub fn find(&self, text: &str, from: usize, with_groups: bool, env: &dyn Env) -> Result<Option<Captures>> {
        let mut runner = Runner::new(self, text, env);
        if self.root.has_back_references {
            return runner.search_with_back_references(from);
        }
        let Some(whole) = runner.search(from, false)? else { return Ok(None) };
        let mut captures = vec![None; self.groups + 1];
        if with_groups {
            runner.dissect(&self.root, whole.clone(), &mut captures)?;
        }
        captures[0] = Some(whole);
        Ok(Some(captures))
    }
}
