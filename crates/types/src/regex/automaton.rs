//! Turns a pattern's tree into an automaton, each part of which can be run alone and in either direction.

use base::Result;

use super::invalid;
use super::parse::{Anchor, Node, Preference};
use super::set::CharSet;

const MAX_STATES: usize = 400_000;

pub(super) type State = u32;

/// A run of a fragment stops at its far end: the edges beyond belong to what surrounds it.
#[derive(Clone, Copy)]
pub(super) struct Fragment {
    pub entry: State,
    pub exit: State,
}

#[derive(Clone, Copy)]
pub(super) enum Label {
    Free,
    Set(u32),
    /// Stands in for a back-reference, until the match is divided.
    AnyChar,
    Anchor(Anchor),
    Look {
        ahead: bool,
        expected: bool,
        body: Fragment,
    },
}

#[derive(Default)]
pub(super) struct Automaton {
    pub forward: Vec<Vec<(Label, State)>>,
    pub backward: Vec<Vec<(Label, State)>>,
    pub sets: Vec<CharSet>,
    /// The ASCII characters that a match can start with. `None` if it can be empty.
    pub first_ascii: Option<u128>,
    /// A match can start only where the text does.
    pub is_anchored: bool,
}

/// What is kept of the tree, to divide a match among the groups.
pub(super) struct Part {
    pub fragment: Fragment,
    pub preference: Option<Preference>,
    pub has_back_references: bool,
    pub shape: Shape,
}

pub(super) enum Shape {
    /// Nothing inside it matters.
    Plain,
    Group(usize, Box<Part>),
    BackReference(usize),
    Sequence(Vec<Part>),
    Choice(Vec<Part>),
    Repeat {
        body: Box<Part>,
        min: u32,
        max: Option<u32>,
    },
}

impl Part {
    pub fn is_plain(&self) -> bool {
        matches!(self.shape, Shape::Plain)
    }

    fn plain(fragment: Fragment, preference: Option<Preference>) -> Part {
        Part { fragment, preference, has_back_references: false, shape: Shape::Plain }
    }

    fn of(parts: Vec<Part>, fragment: Fragment, preference: Option<Preference>, shape: fn(Vec<Part>) -> Shape) -> Part {
        let has_back_references = parts.iter().any(|part| part.has_back_references);
        let shape = if parts.iter().all(Part::is_plain) { Shape::Plain } else { shape(parts) };
        Part { fragment, preference, has_back_references, shape }
    }
}

impl Automaton {
    pub fn build(root: &Node, sets: Vec<CharSet>) -> Result<(Automaton, Part)> {
        let mut automaton = Automaton { sets, ..Automaton::default() };
        let root = automaton.part(root)?;
        automaton.first_ascii = automaton.openings(root.fragment, true).map(|(ascii, _)| ascii);
        automaton.is_anchored = automaton.openings(root.fragment, false).is_some_and(|(_, any)| !any);
        Ok((automaton, root))
    }

    pub fn states(&self) -> usize {
        self.forward.len()
    }

    /// The ASCII characters that can come first, and whether any character can. `None` if none needs to.
    fn openings(&self, Fragment { entry, exit }: Fragment, at_text_start: bool) -> Option<(u128, bool)> {
        let (mut ascii, mut any, mut seen, mut pending) = (0, false, vec![false; self.states()], vec![entry]);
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

    fn edge(&mut self, label: Label) -> Result<Part> {
        let fragment = self.fragment()?;
        self.connect(fragment.entry, label, fragment.exit);
        Ok(Part::plain(fragment, None))
    }

    fn part(&mut self, node: &Node) -> Result<Part> {
        base::stack::check()?;
        match node {
            Node::Set(set) => self.edge(Label::Set(*set)),
            Node::Anchor(anchor) => self.edge(Label::Anchor(*anchor)),
            &Node::Look { ahead, expected, ref body } => {
                let body = self.part(body)?.fragment;
                self.edge(Label::Look { ahead, expected, body })
            }
            Node::Group(number, body) => {
                let body = self.part(body)?;
                let Part { fragment, preference, has_back_references, .. } = body;
                Ok(Part { fragment, preference, has_back_references, shape: Shape::Group(*number, Box::new(body)) })
            }
            Node::BackReference(number) => {
                let (fragment, middle) = (self.fragment()?, self.state()?);
                self.connect(fragment.entry, Label::Free, middle);
                self.connect(middle, Label::AnyChar, middle);
                self.connect(middle, Label::Free, fragment.exit);
                Ok(Part { fragment, preference: None, has_back_references: true, shape: Shape::BackReference(*number) })
            }
            Node::Sequence(items) => {
                let parts = items.iter().map(|item| self.part(item)).collect::<Result<_>>()?;
                self.sequence(parts)
            }
            Node::Choice(branches) => {
                let fragment = self.fragment()?;
                let parts = branches.iter().map(|branch| self.part(branch)).collect::<Result<Vec<_>>>()?;
                for part in &parts {
                    self.connect(fragment.entry, Label::Free, part.fragment.entry);
                    self.connect(part.fragment.exit, Label::Free, fragment.exit);
                }
                Ok(Part::of(parts, fragment, Some(Preference::Longest), Shape::Choice))
            }
            &Node::Repeat { ref body, min, max, preference } => self.repeat(body, min, max, preference),
        }
    }

    /// Neighbours that hold no groups count as one, unless their preferences differ.
    fn sequence(&mut self, items: Vec<Part>) -> Result<Part> {
        let mut parts: Vec<Part> = Vec::new();
        for item in items {
            let Some(last) = parts.last_mut() else {
                parts.push(item);
                continue;
            };
            self.connect(last.fragment.exit, Label::Free, item.fragment.entry);
            if last.is_plain() && item.is_plain() && last.preference.zip(item.preference).is_none_or(|(a, b)| a == b) {
                (last.fragment.exit, last.preference) = (item.fragment.exit, last.preference.or(item.preference));
            } else {
                parts.push(item);
            }
        }
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return self.edge(Label::Free) };
        let fragment = Fragment { entry: first.fragment.entry, exit: last.fragment.exit };
        let preference = parts.iter().find_map(|part| part.preference);
        Ok(Part::of(parts, fragment, preference, Shape::Sequence))
    }

    fn repeat(&mut self, node: &Node, min: u32, max: Option<u32>, preference: Option<Preference>) -> Result<Part> {
        if max == Some(0) {
            return self.edge(Label::Free);
        }
        let body = self.part(node)?;
        let preference = preference.or(body.preference);
        if (min, max) == (1, Some(1)) {
            return Ok(Part { preference, ..body });
        } else if min > 0 && !body.is_plain() && !body.has_back_references {
            // Only the last round is captured, and it gets what the others leave.
            let others = self.rounds(node, None, min - 1, max.map(|max| max - 1))?;
            return self.sequence(vec![Part::plain(others, preference), body]);
        }
        let fragment = self.rounds(node, Some(body.fragment), min, max)?;
        let has_back_references = body.has_back_references;
        let shape = if body.is_plain() { Shape::Plain } else { Shape::Repeat { body: Box::new(body), min, max } };
        Ok(Part { fragment, preference, has_back_references, shape })
    }

    /// A chain of copies of the node, the first of which may exist already. Without a limit the last one loops.
    fn rounds(&mut self, node: &Node, mut first: Option<Fragment>, min: u32, max: Option<u32>) -> Result<Fragment> {
        let whole = self.fragment()?;
        let (copies, mut at) = (max.unwrap_or(min.max(1)), whole.entry);
        for round in 0..copies {
            let copy = first.take().map_or_else(|| self.part(node).map(|part| part.fragment), Ok)?;
            if round >= min {
                self.connect(at, Label::Free, whole.exit);
            }
            self.connect(at, Label::Free, copy.entry);
            if max.is_none() && round + 1 == copies {
                self.connect(copy.exit, Label::Free, copy.entry);
            }
            at = copy.exit;
        }
        self.connect(at, Label::Free, whole.exit);
        Ok(whole)
    }
}
