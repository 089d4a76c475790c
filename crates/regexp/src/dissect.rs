//! Dissection: divides a match among the subexpressions of its pattern, as `cdissect` in PostgreSQL's `regexec.c` does.
//!
//! To split a span between a first part and the rest, it runs the first part forwards to find where that can end, and the
//! rest backwards to find where that can start. Of the positions in both sets, the first part takes the one that it prefers:
//!
//! ```text
//! (a*)(ab) on "aaab"    a* can end at 0, 1, 2 or 3, and ab can start only at 2, so the groups are "aa" and "ab"
//! ```
//!
//! Only a back-reference can reject such a split, and then the next one is tried.

use std::ops::Range;

use base::{Result, bail};

use crate::Captures;
use crate::nfa::{Fragment, Subexpr, SubexprKind};
use crate::parse::Preference;
use crate::pike_vm::PikeVm;

/// The work that one search with back-references may take.
const MAX_STEPS: u64 = 1 << 30;

/// Orders ascending ends so that the preferred one is last.
fn by_preference(mut ends: Vec<usize>, part: &Subexpr) -> Vec<usize> {
    if part.preference == Some(Preference::Shortest) {
        ends.reverse();
    }
    ends
}

impl PikeVm<'_> {
    pub fn search_with_back_references(&mut self, mut from: usize) -> Result<Option<Captures>> {
        let root = &self.regex.root;
        while let Some(Range { start, .. }) = self.search(from)? {
            for end in by_preference(self.ends(root.fragment, &(start..self.text.len()))?, root).into_iter().rev() {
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

    /// Fills in the groups of a subexpression that the NFA has matched to `span`. False if a back-reference disagrees.
    pub fn dissect(&mut self, part: &Subexpr, span: Range<usize>, captures: &mut Captures) -> Result<bool> {
        base::stack::check()?;
        self.count_step()?;
        if part.has_back_references && self.steps > MAX_STEPS {
            bail!(INVALID_REGULAR_EXPRESSION, "regular expression failed: regular expression is too complex");
        }
        match &part.kind {
            SubexprKind::Plain => Ok(true),
            SubexprKind::Group(number, body) => {
                captures[*number] = Some(span.clone());
                self.dissect(body, span, captures)
            }
            SubexprKind::BackReference(number) => {
                Ok(captures[*number].clone().is_some_and(|group| self.same_text(group, span)))
            }
            SubexprKind::Concatenation(parts) => self.dissect_sequence(parts, span, captures),
            SubexprKind::Alternation(branches) => {
                for branch in branches {
                    if self.ends(branch.fragment, &span)?.last() == Some(&span.end) {
                        if self.dissect(branch, span.clone(), captures)? {
                            return Ok(true);
                        }
                        clear_captures(branch, captures)?;
                    }
                }
                Ok(false)
            }
            &SubexprKind::Repeat { ref body, min, max } if span.is_empty() => {
                let tries = (min > 0 || body.preference != Some(Preference::Shortest)) && max != Some(0);
                let matches =
                    tries && !self.ends(body.fragment, &span)?.is_empty() && self.dissect(body, span, captures)?;
                if !matches {
                    clear_captures(body, captures)?;
                }
                Ok(matches || min == 0)
            }
            SubexprKind::Repeat { body, min, max } => {
                self.dissect_iterations(part, body, *min..max.unwrap_or(u32::MAX), span, captures)
            }
        }
    }

    fn same_text(&self, a: Range<usize>, b: Range<usize>) -> bool {
        let (a, b, flags) = (&self.text[a], &self.text[b], self.regex.flags);
        let lower = |c| flags.letters.lower_char(c);
        a == b || flags.ignore_case && a.chars().map(lower).eq(b.chars().map(lower))
    }

    fn dissect_sequence(&mut self, parts: &[Subexpr], span: Range<usize>, captures: &mut Captures) -> Result<bool> {
        base::stack::check()?;
        let (first, rest) = match parts {
            _ if parts.iter().all(Subexpr::is_plain) => return Ok(true),
            [only] => return self.dissect(only, span, captures),
            _ => (&parts[0], &parts[1..]),
        };
        let starts =
            self.starts(Fragment { entry: rest[0].fragment.entry, exit: rest[rest.len() - 1].fragment.exit }, &span)?;
        for middle in by_preference(self.ends(first.fragment, &span)?, first).into_iter().rev() {
            if starts.binary_search(&middle).is_ok() {
                if self.dissect(first, span.start..middle, captures)?
                    && self.dissect_sequence(rest, middle..span.end, captures)?
                {
                    return Ok(true);
                }
                parts.iter().try_for_each(|part| clear_captures(part, captures))?;
            }
        }
        Ok(false)
    }

    /// Cuts the span into iterations of `body`, backtracking where a cut fails. Their number must be within `counts`, whose
    /// end is included.
    fn dissect_iterations(
        &mut self,
        whole: &Subexpr,
        body: &Subexpr,
        counts: Range<u32>,
        span: Range<usize>,
        captures: &mut Captures,
    ) -> Result<bool> {
        // The positions from which further iterations can reach the end. With a minimum count, a backward run would miss
        // some.
        let viable = if counts.start == 0 { Some(self.starts(whole.fragment, &span)?) } else { None };
        let mut dead_ends = std::collections::HashSet::new();
        let mut iterations = vec![(span.start, by_preference(self.ends(body.fragment, &span)?, body))];
        loop {
            let count = iterations.len() as u32;
            let Some((start, ends)) = iterations.last_mut() else { return Ok(false) };
            let (start, Some(end)) = (*start, ends.pop()) else {
                dead_ends.insert((*start, count));
                iterations.pop();
                continue;
            };
            let is_last = end == span.end && count >= counts.start;
            let can_go_on = count < counts.end
                && viable.as_ref().is_none_or(|viable| viable.binary_search(&end).is_ok())
                && !dead_ends.contains(&(end, count + 1));
            // An iteration may be empty only to make up the minimum count.
            if end == start && count > counts.start || !is_last && !can_go_on {
                continue;
            }
            clear_captures(body, captures)?;
            if (is_last || body.has_back_references) && !self.dissect(body, start..end, captures)? {
                continue;
            } else if is_last {
                return Ok(true);
            }
            iterations.push((end, by_preference(self.ends(body.fragment, &(end..span.end))?, body)));
        }
    }
}

/// Clears the groups inside a part.
fn clear_captures(part: &Subexpr, captures: &mut Captures) -> Result<()> {
    base::stack::check()?;
    match &part.kind {
        SubexprKind::Plain | SubexprKind::BackReference(_) => Ok(()),
        SubexprKind::Group(number, body) => {
            captures[*number] = None;
            clear_captures(body, captures)
        }
        SubexprKind::Concatenation(parts) | SubexprKind::Alternation(parts) => {
            parts.iter().try_for_each(|part| clear_captures(part, captures))
        }
        SubexprKind::Repeat { body, .. } => clear_captures(body, captures),
    }
}
