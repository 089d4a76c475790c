//! What a pattern says about the characters of its matches, for an index that can look those up.

use base::Result;

use crate::Flags;
use crate::char_set::CharSet;
use crate::parse::{self, Anchor, Node};

/// A part that would make more outlines than this is taken as a wildcard.
const MAX_OUTLINES: usize = 32;
/// So is a bracket expression with more characters than this.
const MAX_LISTED_CHARS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// This character, in any case.
    Char(char),
    /// The start or the end of the text, or of a line.
    Edge,
    /// Any number of any characters.
    Wildcard,
}

/// Outlines of which every match fits at least one: `a(b|c)d+` gives `abd*` and `acd*`, where `*` is a wildcard.
pub fn outlines(pattern: &str) -> Result<Vec<Vec<Mark>>> {
    let parsed = parse::parse(pattern, Flags::default())?;
    of_node(&parsed.root, &parsed.sets)
}

fn of_node(node: &Node, sets: &[CharSet]) -> Result<Vec<Vec<Mark>>> {
    base::stack::check()?;
    let anything = || vec![vec![Mark::Wildcard]];
    Ok(match node {
        Node::Set(set) => match &sets[*set as usize] {
            CharSet { ranges, classes, negated: false, .. } if classes.is_empty() => {
                let codes = Vec::from_iter(ranges.iter().cloned().flatten().take(MAX_LISTED_CHARS + 1));
                let chars: Option<Vec<_>> =
                    codes.iter().map(|&code| Some(vec![Mark::Char(char::from_u32(code)?)])).collect();
                chars.filter(|chars| (1..=MAX_LISTED_CHARS).contains(&chars.len())).unwrap_or_else(anything)
            }
            _ => anything(),
        },
        Node::Anchor(Anchor::TextStart | Anchor::TextEnd | Anchor::LineStart | Anchor::LineEnd) => {
            vec![vec![Mark::Edge]]
        }
        Node::Anchor(_) | Node::Lookaround { .. } => vec![Vec::new()],
        Node::Group(_, body) => of_node(body, sets)?,
        Node::BackReference(_) | Node::Repeat { min: 0, .. } => anything(),
        Node::Repeat { body, .. } => {
            let mut all = of_node(body, sets)?;
            for outline in &mut all {
                outline.push(Mark::Wildcard);
            }
            all
        }
        Node::Alternation(branches) => {
            let mut all = Vec::new();
            for branch in branches {
                all.extend(of_node(branch, sets)?);
                if all.len() > MAX_OUTLINES {
                    return Ok(anything());
                }
            }
            all
        }
        Node::Concatenation(items) => {
            let mut all = vec![Vec::new()];
            for item in items {
                let mut tails = of_node(item, sets)?;
                if all.len() * tails.len() > MAX_OUTLINES {
                    tails = anything();
                }
                if let [tail] = &tails[..] {
                    for head in &mut all {
                        head.extend(tail);
                    }
                } else {
                    all =
                        all.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat())).collect();
                }
            }
            all
        }
    })
}
