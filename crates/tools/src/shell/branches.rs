//! `\if`, `\elif`, `\else` and `\endif`.

use base::{Result, bail, error};

/// The `\if`s that are open, the innermost last.
#[derive(Default)]
pub(crate) struct Branches(Vec<Branch>);

struct Branch {
    is_active: bool,
    /// Whether no later branch may run: an earlier one has, or the whole `\if` is being skipped.
    is_decided: bool,
    follows_else: bool,
}

impl Branches {
    pub fn is_skipping(&self) -> bool {
        self.0.last().is_some_and(|branch| !branch.is_active)
    }

    pub fn is_open(&self) -> bool {
        !self.0.is_empty()
    }

    /// False if `command` is none of the four. A condition that fails counts as false.
    pub fn run_command(&mut self, command: &str, condition: impl FnOnce() -> Result<bool>) -> Result<bool> {
        if command == "if" {
            self.0.push(Branch { is_active: false, is_decided: self.is_skipping(), follows_else: false });
        } else if !["elif", "else", "endif"].contains(&command) {
            return Ok(false);
        }
        let branch = self.0.last_mut().ok_or_else(|| error!(SYNTAX_ERROR, "\\{command}: no matching \\if"))?;
        if command == "endif" {
            self.0.pop();
            return Ok(true);
        } else if branch.follows_else {
            bail!(SYNTAX_ERROR, "\\{command}: cannot occur after \\else");
        }
        (branch.is_active, branch.follows_else) = (false, command == "else");
        if !branch.is_decided && (branch.follows_else || condition()?) {
            (branch.is_active, branch.is_decided) = (true, true);
        }
        Ok(true)
    }
}
