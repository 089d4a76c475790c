//! Regular expressions with PostgreSQL's syntax and its rules for which match is taken.
//!
//! The match is the leftmost, and then the longest or the shortest as the whole pattern prefers. That is POSIX's rule and not
//! Perl's: in "abc", `a|ab` matches "ab". As in Henry Spencer's engine, which PostgreSQL uses, a search first finds the whole
//! match and only then the groups:
//!
//! 1. [`parse`] reads the pattern into a syntax tree.
//! 2. [`nfa`] compiles the tree into a nondeterministic finite automaton (NFA), by Thompson's construction.
//! 3. [`pike_vm`] runs the NFA in all its states at once. That finds the match in time proportional to the text times the
//!    pattern, with no backtracking. [`dfa`] remembers its steps, which makes most searches many times faster.
//! 4. [`dissect`] divides the match among the capturing groups, from the outside in. Back-references, which no NFA can
//!    check, are checked here. That may have to try many ways, so it stops at a limit.

mod char_set;
mod dfa;
mod dissect;
mod nfa;
mod outline;
mod parse;
mod pike_vm;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use base::{Error, Result, error};
use ctype::{CharClass, Ctype};
use dfa::Dfa;
use nfa::{Nfa, Subexpr};
pub use outline::{Mark, outlines};
use parking_lot::Mutex;
use parse::Neighbour;
use pike_vm::PikeVm;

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
    pub letters: Ctype,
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
    nfa: Nfa,
    root: Subexpr,
    groups: usize,
    flags: Flags,
    has_dfa: bool,
    /// A search may park, so it takes the DFA out. Another that comes meanwhile makes its own.
    idle_dfa: Mutex<Option<Box<Dfa>>>,
}

/// The byte ranges of the whole match and of each group.
pub type Captures = Vec<Option<Range<usize>>>;

/// A long search calls this now and then, so that the caller can yield, or cancel the search with an error.
pub type YieldPoint<'a> = &'a dyn Fn() -> Result<()>;

fn invalid(problem: &str) -> Error {
    error!(INVALID_REGULAR_EXPRESSION, "invalid regular expression: {problem}")
}

/// Compiles a pattern. Each thread has an LRU cache of the patterns that it has compiled.
pub fn compile(pattern: &str, flags: Flags) -> Result<Arc<Regex>> {
    struct Entry {
        pattern: Box<str>,
        flags: Flags,
        regex: Arc<Regex>,
    }
    thread_local!(static CACHE: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) });
    CACHE.with_borrow_mut(|cache| {
        if let Some(position) = cache.iter().position(|entry| entry.flags == flags && *entry.pattern == *pattern) {
            cache[..=position].rotate_right(1);
            return Ok(cache[0].regex.clone());
        }
        let regex = Arc::new(Regex::new(pattern, flags)?);
        if regex.nfa.states() <= MAX_CACHED_STATES {
            cache.truncate(CACHED_PATTERNS - 1);
            cache.insert(0, Entry { pattern: pattern.into(), flags, regex: regex.clone() });
        }
        Ok(regex)
    })
}

impl Regex {
    fn new(pattern: &str, flags: Flags) -> Result<Regex> {
        let parsed = parse::parse(pattern, flags)?;
        let (nfa, root) = Nfa::build(&parsed.root, parsed.sets)?;
        let has_dfa = Dfa::serves(&nfa);
        Ok(Regex { nfa, root, groups: parsed.groups, flags: parsed.flags, has_dfa, idle_dfa: Mutex::new(None) })
    }

    #[inline]
    fn neighbour(&self, c: Option<char>) -> Neighbour {
        match c {
            None => Neighbour::None,
            Some('\n') => Neighbour::Newline,
            Some(c) if self.flags.letters.is(CharClass::Word, c) => Neighbour::Word,
            Some(_) => Neighbour::Other,
        }
    }

    /// How many capturing groups it has.
    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn is_match(&self, text: &str, yield_point: YieldPoint) -> Result<bool> {
        if self.root.has_back_references {
            return Ok(self.find(text, 0, true, yield_point)?.is_some());
        }
        PikeVm::new(self, text, yield_point).is_match()
    }

    /// The first match that starts at the byte `from` or later. The groups are filled in only if `with_groups`.
    pub fn find(
        &self,
        text: &str,
        from: usize,
        with_groups: bool,
        yield_point: YieldPoint,
    ) -> Result<Option<Captures>> {
        let mut vm = PikeVm::new(self, text, yield_point);
        if self.root.has_back_references {
            return vm.search_with_back_references(from);
        }
        let Some(whole) = vm.search(from)? else { return Ok(None) };
        let mut captures = vec![None; self.groups + 1];
        if with_groups {
            vm.dissect(&self.root, whole.clone(), &mut captures)?;
        }
        captures[0] = Some(whole);
        Ok(Some(captures))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text of the whole match, and then of each group.
    fn find<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
        let captures = compile(pattern, Flags::default()).unwrap().find(text, 0, true, &|| Ok(())).unwrap();
        captures.into_iter().flatten().flatten().map(|span| &text[span]).collect()
    }

    #[test]
    fn the_match_is_the_leftmost_and_then_the_preferred_length() {
        assert_eq!(find("a|ab", "abc"), ["ab"]);
        assert_eq!(find("b+|a", "abbb"), ["a"]);
        assert_eq!(find("a+?", "aaa"), ["a"]);
        assert_eq!(find("(a*)(ab)", "aaab"), ["aaab", "aa", "ab"]);
        assert_eq!(find(r"(a+)b\1", "aaabaa"), ["aabaa", "aa"]);
    }

    fn random_pattern(rng: &mut base::Rng, depth: usize) -> String {
        const ATOMS: [&str; 16] =
            ["a", "b", "é", ".", "[ab]", "[^a]", r"\w", r"\s", "a", "b", "^", "$", r"\m", r"\M", r"\y", r"\1"];
        const COUNTS: [&str; 10] = ["", "", "", "", "*", "+", "?", "*?", "+?", "{1,2}"];
        let mut pattern = String::new();
        for _ in 0..=rng.index(3) {
            if depth > 0 && rng.one_in(3) {
                pattern += &format!("({})", random_pattern(rng, depth - 1));
            } else {
                pattern += ATOMS[rng.index(ATOMS.len())];
            }
            pattern += COUNTS[rng.index(COUNTS.len())];
            pattern += if rng.one_in(6) { "|" } else { "" };
        }
        pattern
    }

    fn assert_same_without_dfa(pattern: &str, flags: Flags, texts: impl Iterator<Item = String>) {
        let fast = Regex::new(pattern, flags).unwrap();
        let slow = Regex { has_dfa: false, ..Regex::new(pattern, flags).unwrap() };
        for text in texts {
            let second = text.chars().next().map_or(0, char::len_utf8);
            let outcome = |regex: &Regex| {
                let finds = [0, second].map(|from| regex.find(&text, from, true, &|| Ok(())).unwrap());
                (regex.is_match(&text, &|| Ok(())).unwrap(), finds)
            };
            assert_eq!(outcome(&fast), outcome(&slow), "{pattern:?} on {text:?}");
        }
    }

    #[test]
    fn the_dfa_agrees_with_the_threads() {
        let (mut rng, mut compared) = (base::Rng::new(1), 0);
        while compared < 2000 {
            let (pattern, by_line) = (random_pattern(&mut rng, 2), rng.one_in(3));
            let flags = Flags { newline_stops: by_line, newline_anchors: by_line, ..Flags::default() };
            if Regex::new(&pattern, flags).is_ok() {
                let mut text = || (0..rng.index(9)).map(|_| ['a', 'a', 'b', 'é', ' ', '\n'][rng.index(6)]).collect();
                assert_same_without_dfa(&pattern, flags, (0..10).map(|_| text()));
                compared += 1;
            }
        }
    }

    #[test]
    fn the_dfa_outgrows_its_memory_and_gives_way_to_the_threads() {
        let mut rng = base::Rng::new(2);
        let text: String = (0..20_000).map(|_| ['a', 'b'][rng.index(2)]).collect();
        assert_same_without_dfa("(.*)a[ab]{14}c", Flags::default(), [format!("{text}abbbbbbbbbbbbbbc")].into_iter());
        assert_same_without_dfa("[ab]*c|(d)", Flags::default(), [format!("{text}d")].into_iter());
    }

    #[test]
    fn a_long_search_can_be_cancelled() {
        let cancel = || Err(error!(QUERY_CANCELED, "cancelled"));
        let outcome = compile("(a|aa)*b", Flags::default()).unwrap().is_match(&"a".repeat(100_000), &cancel);
        assert_eq!(outcome.unwrap_err().code, base::SqlState::QUERY_CANCELED);
    }
}
