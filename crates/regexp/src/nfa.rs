//! Thompson's construction (Thompson, "Regular expression search algorithm", 1968): from a syntax tree to an NFA.
//!
//! Each node of the tree becomes a [`Fragment`] with one entry state and one exit state, and epsilon edges, which consume no
//! character, join the fragments. Leaving out some epsilon edges, `a(b|c)*` becomes:
//!
//! ```text
//!                     +--b--+
//! (0) --a--> (1) --> (2)    (3) --> (4)      with epsilon edges 3 -> 2 to repeat, and 1 -> 4 to skip
//!                     +--c--+
//! ```
//!
//! A counted repetition such as `x{2,4}` is a chain of copies. Every edge is also recorded backwards, so that any fragment
//! can
//! be run alone and in either direction, as lookbehind and dissection need.

use base::Result;

use crate::char_set::CharSet;
use crate::invalid;
use crate::parse::{Anchor, Node, Preference};

const MAX_STATES: usize = 400_000;

pub(crate) type State = u32;

/// A run of a fragment stops at its far end: the edges beyond belong to what surrounds it.
#[derive(Clone, Copy)]
pub(crate) struct Fragment {
    pub entry: State,
    pub exit: State,
}

#[derive(Clone, Copy)]
pub(crate) enum Label {
    Epsilon,
    Set(u32),
    /// Stands in for a back-reference, which matches anything until the match is dissected.
    AnyChar,
    Anchor(Anchor),
    Lookaround {
        ahead: bool,
        expected: bool,
        body: Fragment,
    },
}

#[derive(Default)]
pub(crate) struct Nfa {
    pub forward: Vec<Vec<(Label, State)>>,
    pub backward: Vec<Vec<(Label, State)>>,
    pub sets: Vec<CharSet>,
    /// The ASCII characters that a match can start with. `None` if it can be empty.
    first_ascii: Option<u128>,
    /// A match can start only where the text does.
    pub is_anchored: bool,
}

/// A node of the subexpression tree: what is kept of the syntax tree, to divide a match among the groups.
pub(crate) struct Subexpr {
    pub fragment: Fragment,
    pub preference: Option<Preference>,
    pub has_back_references: bool,
    pub kind: SubexprKind,
}

pub(crate) enum SubexprKind {
    /// It holds no groups or back-references, so it needs no dissection.
    Plain,
    Group(usize, Box<Subexpr>),
    BackReference(usize),
    Concatenation(Vec<Subexpr>),
    Alternation(Vec<Subexpr>),
    Repeat {
        body: Box<Subexpr>,
        min: u32,
        max: Option<u32>,
    },
}

impl Subexpr {
    pub fn is_plain(&self) -> bool {
        matches!(self.kind, SubexprKind::Plain)
    }

    fn plain(fragment: Fragment, preference: Option<Preference>) -> Subexpr {
        Subexpr { fragment, preference, has_back_references: false, kind: SubexprKind::Plain }
    }

    fn of(
        parts: Vec<Subexpr>,
        fragment: Fragment,
        preference: Option<Preference>,
        kind: fn(Vec<Subexpr>) -> SubexprKind,
    ) -> Subexpr {
        let has_back_references = parts.iter().any(|part| part.has_back_references);
        let kind = if parts.iter().all(Subexpr::is_plain) { SubexprKind::Plain } else { kind(parts) };
        Subexpr { fragment, preference, has_back_references, kind }
    }
}

impl Nfa {
    pub fn build(root: &Node, sets: Vec<CharSet>) -> Result<(Nfa, Subexpr)> {
        let mut nfa = Nfa { sets, ..Nfa::default() };
        let root = nfa.part(root)?;
        nfa.first_ascii = nfa.first_chars(root.fragment, true).map(|(ascii, _)| ascii);
        nfa.is_anchored = nfa.first_chars(root.fragment, false).is_some_and(|(_, any)| !any);
        Ok((nfa, root))
    }

    pub fn states(&self) -> usize {
        self.forward.len()
    }

    /// The first position from `at` on where a match might start.
    #[inline]
    pub fn next_candidate(&self, text: &str, at: usize) -> Option<usize> {
        match self.first_ascii {
            _ if self.is_anchored => (at == 0).then_some(0),
            Some(first) => {
                let can_start = |&byte: &u8| byte >= 128 || first >> byte & 1 == 1;
                text.as_bytes()[at..].iter().position(can_start).map(|skipped| at + skipped)
            }
            None => Some(at),
        }
    }

    /// The ASCII characters that can come first, and whether any character can. `None` if none needs to.
    fn first_chars(&self, Fragment { entry, exit }: Fragment, at_text_start: bool) -> Option<(u128, bool)> {
        let mut ascii = 0;
        let mut any = false;
        let mut seen = vec![false; self.states()];
        let mut pending = vec![entry];
        while let Some(state) = pending.pop() {
            if std::mem::replace(&mut seen[state as usize], true) {
                continue;
            }
            for &(label, next) in &self.forward[state as usize] {
                match label {
                    Label::Set(set) => (ascii, any) = (ascii | self.sets[set as usize].ascii, true),
                    Label::AnyChar => (ascii, any) = (u128::MAX, true),
                    Label::Anchor(Anchor::TextStart) if !at_text_start => {}
                    _ => pending.push(next),
                }
            }
        }
        (!seen[exit as usize]).then_some((ascii, any))
    }

    fn state(&mut self) -> Result<State> {
        if self.states() >= MAX_STATES {
            return Err(invalid("regular expression is too complex"));
        }
        self.forward.push(Vec::new());
        self.backward.push(Vec::new());
        Ok(self.states() as State - 1)
    }

    fn fragment(&mut self) -> Result<Fragment> {
        Ok(Fragment { entry: self.state()?, exit: self.state()? })
    }

    fn connect(&mut self, from: State, label: Label, to: State) {
        self.forward[from as usize].push((label, to));
        self.backward[to as usize].push((label, from));
    }

    fn edge(&mut self, label: Label) -> Result<Subexpr> {
        let fragment = self.fragment()?;
        self.connect(fragment.entry, label, fragment.exit);
        Ok(Subexpr::plain(fragment, None))
    }

    fn part(&mut self, node: &Node) -> Result<Subexpr> {
        base::stack::check()?;
        match node {
            Node::Set(set) => self.edge(Label::Set(*set)),
            Node::Anchor(anchor) => self.edge(Label::Anchor(*anchor)),
            &Node::Lookaround { ahead, expected, ref body } => {
                let body = self.part(body)?.fragment;
                self.edge(Label::Lookaround { ahead, expected, body })
            }
            Node::Group(number, body) => {
                let body = self.part(body)?;
                let Subexpr { fragment, preference, has_back_references, .. } = body;
                Ok(Subexpr {
                    fragment,
                    preference,
                    has_back_references,
                    kind: SubexprKind::Group(*number, Box::new(body)),
                })
            }
            Node::BackReference(number) => {
                let fragment = self.fragment()?;
                let middle = self.state()?;
                self.connect(fragment.entry, Label::Epsilon, middle);
                self.connect(middle, Label::AnyChar, middle);
                self.connect(middle, Label::Epsilon, fragment.exit);
                Ok(Subexpr {
                    fragment,
                    preference: None,
                    has_back_references: true,
                    kind: SubexprKind::BackReference(*number),
                })
            }
            Node::Concatenation(items) => {
                let parts = items.iter().map(|item| self.part(item)).collect::<Result<_>>()?;
                self.sequence(parts)
            }
            Node::Alternation(branches) => {
                let fragment = self.fragment()?;
                let parts = branches.iter().map(|branch| self.part(branch)).collect::<Result<Vec<_>>>()?;
                for part in &parts {
                    self.connect(fragment.entry, Label::Epsilon, part.fragment.entry);
                    self.connect(part.fragment.exit, Label::Epsilon, fragment.exit);
                }
                Ok(Subexpr::of(parts, fragment, Some(Preference::Longest), SubexprKind::Alternation))
            }
            &Node::Repeat { ref body, min, max, preference } => self.repeat(body, min, max, preference),
        }
    }

    /// Neighbours that hold no groups count as one, unless their preferences differ.
    fn sequence(&mut self, items: Vec<Subexpr>) -> Result<Subexpr> {
        let mut parts: Vec<Subexpr> = Vec::new();
        for item in items {
            let Some(last) = parts.last_mut() else {
                parts.push(item);
                continue;
            };
            self.connect(last.fragment.exit, Label::Epsilon, item.fragment.entry);
            if last.is_plain() && item.is_plain() && last.preference.zip(item.preference).is_none_or(|(a, b)| a == b) {
                (last.fragment.exit, last.preference) = (item.fragment.exit, last.preference.or(item.preference));
            } else {
                parts.push(item);
            }
        }
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return self.edge(Label::Epsilon) };
        let fragment = Fragment { entry: first.fragment.entry, exit: last.fragment.exit };
        let preference = parts.iter().find_map(|part| part.preference);
        Ok(Subexpr::of(parts, fragment, preference, SubexprKind::Concatenation))
    }

    fn repeat(&mut self, node: &Node, min: u32, max: Option<u32>, preference: Option<Preference>) -> Result<Subexpr> {
        if max == Some(0) {
            return self.edge(Label::Epsilon);
        }
        let body = self.part(node)?;
        let preference = preference.or(body.preference);
        if (min, max) == (1, Some(1)) {
            return Ok(Subexpr { preference, ..body });
        } else if min > 0 && !body.is_plain() && !body.has_back_references {
            // Only the last iteration is captured, and it gets what the others leave.
            let others = self.iterations(node, None, min - 1, max.map(|max| max - 1))?;
            return self.sequence(vec![Subexpr::plain(others, preference), body]);
        }
        let fragment = self.iterations(node, Some(body.fragment), min, max)?;
        let has_back_references = body.has_back_references;
        let kind =
            if body.is_plain() { SubexprKind::Plain } else { SubexprKind::Repeat { body: Box::new(body), min, max } };
        Ok(Subexpr { fragment, preference, has_back_references, kind })
    }

    /// A chain of copies of the node, the first of which may exist already. Without a limit the last one loops.
    fn iterations(&mut self, node: &Node, mut first: Option<Fragment>, min: u32, max: Option<u32>) -> Result<Fragment> {
        let whole = self.fragment()?;
        let (copies, mut at) = (max.unwrap_or(min.max(1)), whole.entry);
        for round in 0..copies {
            let copy = first.take().map_or_else(|| self.part(node).map(|part| part.fragment), Ok)?;
            if round >= min {
                self.connect(at, Label::Epsilon, whole.exit);
            }
            self.connect(at, Label::Epsilon, copy.entry);
            if max.is_none() && round + 1 == copies {
                self.connect(copy.exit, Label::Epsilon, copy.entry);
            }
            at = copy.exit;
        }
        self.connect(at, Label::Epsilon, whole.exit);
        Ok(whole)
    }
}
