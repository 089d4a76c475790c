//! Makes a failing history shorter, for as long as it fails in the same way.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use super::History;
use super::lab::{Lab, Site};
use super::pair::{Difference, Verdict};
use super::restore::SPELLING;
use super::step::Step;

const TIME_LIMIT: Duration = Duration::from_secs(12);

struct Shrinker<'a> {
    lab: Lab<'a>,
    history: &'a mut History,
    difference: &'a mut Difference,
    started: Instant,
}

/// Returns false if the history does not fail when it runs alone.
pub fn shrink(site: &Site, history: &mut History, difference: &mut Difference) -> io::Result<bool> {
    let mut shrinker = Shrinker { lab: Lab::start(site)?, history, difference, started: Instant::now() };
    if !shrinker.adopt(shrinker.history.steps.clone())? {
        return Ok(false);
    }
    shrinker.drop_steps()?;
    shrinker.drop_fragments()?;
    shrinker.drop_steps()?;
    shrinker.drop_tags()?;
    shrinker.use_simple_protocol()?;
    shrinker.drop_steps()?;
    Ok(true)
}

impl Shrinker<'_> {
    fn drop_steps(&mut self) -> io::Result<()> {
        let mut size = self.history.steps.len();
        while size > 1 {
            size = size.div_ceil(3);
            // From the end, since later steps need earlier ones.
            let mut end = self.history.steps.len();
            while end > 0 {
                let (start, mut steps) = (end.saturating_sub(size), self.history.steps.clone());
                steps.drain(start..end);
                self.adopt(steps)?;
                end = start.min(self.history.steps.len());
            }
        }
        Ok(())
    }

    fn drop_fragments(&mut self) -> io::Result<()> {
        for at in (0..self.history.steps.len()).rev() {
            let mut next = 0;
            while let Some(fragment) =
                self.history.steps.get(at).and_then(|step| step.fragments().into_iter().nth(next))
            {
                let mut steps = self.history.steps.clone();
                steps[at].text.replace_range(fragment.bytes, "");
                if !fragment.tag.is_empty() || !self.adopt(steps)? {
                    next += 1;
                }
            }
        }
        Ok(())
    }

    fn drop_tags(&mut self) -> io::Result<()> {
        let tags: BTreeSet<_> =
            self.history.steps.iter().flat_map(Step::fragments).map(|fragment| fragment.tag).collect();
        for tag in tags.iter().rev().filter(|tag| !tag.is_empty()) {
            let mut steps = self.history.steps.clone();
            for step in &mut steps {
                while let Some(fragment) = step.fragments().into_iter().find(|fragment| fragment.tag == *tag) {
                    step.text.replace_range(fragment.bytes, "");
                }
            }
            self.adopt(steps)?;
        }
        Ok(())
    }

    fn use_simple_protocol(&mut self) -> io::Result<()> {
        for at in 0..self.history.steps.len() {
            let mut steps = self.history.steps.clone();
            if let Some(step) = steps.get_mut(at)
                && step.is_extended
            {
                step.is_extended = false;
                self.adopt(steps)?;
            }
        }
        Ok(())
    }

    /// Takes these steps for the history's if they fail as it does.
    fn adopt(&mut self, mut steps: Vec<Step>) -> io::Result<bool> {
        if self.started.elapsed() > TIME_LIMIT {
            return Ok(false);
        }
        match self.replay(&mut steps)? {
            Some(difference) if difference.signature == self.difference.signature => {
                self.history.steps = steps;
                *self.difference = difference;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Cuts off the steps after the one that differs.
    fn replay(&mut self, steps: &mut Vec<Step>) -> io::Result<Option<Difference>> {
        let (lab, seed) = (&mut self.lab, self.history.seed);
        if lab.end_history().and_then(|()| lab.begin_history(seed)).is_err() {
            lab.restart()?;
            lab.begin_history(seed)?;
        }
        for at in 0..steps.len() {
            match lab.pair.play(&steps[at])? {
                Verdict::Differs(difference) => {
                    steps.truncate(at + 1);
                    return Ok(Some(difference));
                }
                Verdict::Diverged => return Ok(None),
                _ => {}
            }
        }
        let stage = self.difference.signature.split(':').next().unwrap_or_default();
        if !["check", "pg_dump", "dump", "restore", SPELLING].contains(&stage) || lab.end_history().is_err() {
            return Ok(None);
        }
        let history = History { seed, steps: steps.clone() };
        let mut differences = if stage == "check" { lab.check(seed)? } else { lab.compare_dumps(&[&history], &[])? };
        Ok(differences.remove(&seed))
    }
}
