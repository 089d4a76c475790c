//! Divides a match among the parts of its pattern. Earlier parts get their preferred length first.

use std::ops::Range;

use base::{Result, bail};

use super::Captures;
use super::automaton::{Fragment, Part, Shape};
use super::parse::Preference;
use super::run::Runner;

/// The work that one search with back-references may take.
const MAX_STEPS: u64 = 1 << 30;

/// Orders ascending ends so that the preferred one is last.
fn ranked(mut ends: Vec<usize>, part: &Part) -> Vec<usize> {
    if part.preference == Some(Preference::Shortest) {
        ends.reverse();
    }
    ends
}

impl Runner<'_> {
    pub fn search_with_back_references(&mut self, mut from: usize) -> Result<Option<Captures>> {
        let root = &self.regex.root;
        while let Some(Range { start, .. }) = self.search(from, false)? {
            for end in ranked(self.ends(root.fragment, &(start..self.text.len()))?, root).into_iter().rev() {
                let mut captures = vec![None; self.regex.groups + 1];
                if self.dissect(root, start..end, &mut captures)? {
                    captures[0] = Some(start..end);
                    return Ok(Some(captures));
                }
            }
            let Some(passed) = self.text[start..].chars().next() else { break };
            from = start + passed.len_utf8();
        }
        Ok(None)
    }

    /// The automaton has matched the part to the span. False if a back-reference disagrees.
    pub fn dissect(&mut self, part: &Part, span: Range<usize>, captures: &mut Captures) -> Result<bool> {
        base::stack::check()?;
        self.count_step()?;
        if part.has_back_references && self.steps > MAX_STEPS {
            bail!(INVALID_REGULAR_EXPRESSION, "regular expression failed: regular expression is too complex");
        }
        match &part.shape {
            Shape::Plain => Ok(true),
            Shape::Group(number, body) => {
                captures[*number] = Some(span.clone());
                self.dissect(body, span, captures)
            }
            Shape::BackReference(number) => Ok(captures[*number].clone().is_some_and(|group| self.same(group, span))),
            Shape::Sequence(parts) => self.dissect_sequence(parts, span, captures),
            Shape::Choice(branches) => {
                for branch in branches {
                    if self.ends(branch.fragment, &span)?.last() == Some(&span.end) {
                        if self.dissect(branch, span.clone(), captures)? {
                            return Ok(true);
                        }
                        forget(branch, captures)?;
                    }
                }
                Ok(false)
            }
            &Shape::Repeat { ref body, min, max } if span.is_empty() => {
                let tries = (min > 0 || body.preference != Some(Preference::Shortest)) && max != Some(0);
                let matches =
                    tries && !self.ends(body.fragment, &span)?.is_empty() && self.dissect(body, span, captures)?;
                if !matches {
                    forget(body, captures)?;
                }
                Ok(matches || min == 0)
            }
            Shape::Repeat { body, min, max } => {
                self.dissect_rounds(part, body, *min..max.unwrap_or(u32::MAX), span, captures)
            }
        }
    }

    fn same(&self, a: Range<usize>, b: Range<usize>) -> bool {
        let (a, b, flags) = (&self.text[a], &self.text[b], self.regex.flags);
        let lower = |c| flags.letters.lower_char(c);
        a == b || flags.ignore_case && a.chars().map(lower).eq(b.chars().map(lower))
    }

    fn dissect_sequence(&mut self, parts: &[Part], span: Range<usize>, captures: &mut Captures) -> Result<bool> {
        base::stack::check()?;
        let (first, rest) = match parts {
            _ if parts.iter().all(Part::is_plain) => return Ok(true),
            [only] => return self.dissect(only, span, captures),
            _ => (&parts[0], &parts[1..]),
        };
        let starts =
            self.starts(Fragment { entry: rest[0].fragment.entry, exit: rest[rest.len() - 1].fragment.exit }, &span)?;
        for middle in ranked(self.ends(first.fragment, &span)?, first).into_iter().rev() {
            if starts.binary_search(&middle).is_ok() {
                if self.dissect(first, span.start..middle, captures)?
                    && self.dissect_sequence(rest, middle..span.end, captures)?
                {
                    return Ok(true);
                }
                parts.iter().try_for_each(|part| forget(part, captures))?;
            }
        }
        Ok(false)
    }

    /// Cuts the span into rounds, as many as `counts` allows with both its ends, going back where that fails.
    fn dissect_rounds(
        &mut self,
        whole: &Part,
        body: &Part,
        counts: Range<u32>,
        span: Range<usize>,
        captures: &mut Captures,
    ) -> Result<bool> {
        // Where further rounds could reach the end. A least count hides some such places.
        let viable = if counts.start == 0 { Some(self.starts(whole.fragment, &span)?) } else { None };
        let mut dead_ends = std::collections::HashSet::new();
        let mut rounds = vec![(span.start, ranked(self.ends(body.fragment, &span)?, body))];
        loop {
            let count = rounds.len() as u32;
            let Some((start, ends)) = rounds.last_mut() else { return Ok(false) };
            let (start, Some(end)) = (*start, ends.pop()) else {
                dead_ends.insert((*start, count));
                rounds.pop();
                continue;
            };
            let is_last = end == span.end && count >= counts.start;
            let can_go_on = count < counts.end
                && viable.as_ref().is_none_or(|viable| viable.binary_search(&end).is_ok())
                && !dead_ends.contains(&(end, count + 1));
            // A round is empty only to make up the least count.
            if end == start && count > counts.start || !is_last && !can_go_on {
                continue;
            }
            forget(body, captures)?;
            if (is_last || body.has_back_references) && !self.dissect(body, start..end, captures)? {
                continue;
            } else if is_last {
                return Ok(true);
            }
            rounds.push((end, ranked(self.ends(body.fragment, &(end..span.end))?, body)));
        }
    }
}

/// Clears the groups inside a part.
fn forget(part: &Part, captures: &mut Captures) -> Result<()> {
    base::stack::check()?;
    match &part.shape {
        Shape::Plain | Shape::BackReference(_) => Ok(()),
        Shape::Group(number, body) => {
            captures[*number] = None;
            forget(body, captures)
        }
        Shape::Sequence(parts) | Shape::Choice(parts) => parts.iter().try_for_each(|part| forget(part, captures)),
        Shape::Repeat { body, .. } => forget(body, captures),
    }
}
