//! CREATE, ALTER and DROP POLICY, each from after its first word.

use base::Result;

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::{Command, Event, PolicyAction, PolicyCommand, PolicyScope, PolicyTerms};

impl<'a> Parser<'a> {
    pub(super) fn create_policy(&mut self) -> Result<Command<'a>> {
        self.expect(POLICY)?;
        let (name, table) = self.name_on_table()?;
        let is_permissive = match self.after(AS, Self::ident)? {
            Some(word) if !matches!(word.name, "permissive" | "restrictive") => {
                return Err(syntax_error(format!("unrecognized row security option \"{}\"", word.name), word.offset));
            }
            word => word.is_none_or(|word| word.name == "permissive"),
        };
        let scopes = [
            (ALL, PolicyScope::All),
            (SELECT, PolicyScope::Select),
            (INSERT, PolicyScope::Write(Event::Insert)),
            (UPDATE, PolicyScope::Write(Event::Update)),
            (DELETE, PolicyScope::Write(Event::Delete)),
        ];
        let scope = self.after(FOR, |p| p.expect_one_of(&scopes))?.unwrap_or(PolicyScope::All);
        let action = PolicyAction::Create { is_permissive, scope, terms: self.policy_terms()? };
        Ok(Command::Policy(PolicyCommand { name, table, action }))
    }

    pub(super) fn alter_policy(&mut self) -> Result<Command<'a>> {
        self.expect(POLICY)?;
        let (name, table) = self.name_on_table()?;
        let action = match self.eat_phrase(&[RENAME, TO])? {
            true => PolicyAction::Rename(self.name()?),
            false => PolicyAction::Alter(self.policy_terms()?),
        };
        Ok(Command::Policy(PolicyCommand { name, table, action }))
    }

    pub(super) fn drop_policy(&mut self) -> Result<Command<'a>> {
        self.expect(POLICY)?;
        let if_exists = self.if_exists();
        let (name, table) = self.name_on_table()?;
        // Nothing depends on a policy.
        self.cascade();
        Ok(Command::Policy(PolicyCommand { name, table, action: PolicyAction::Drop { if_exists } }))
    }

    fn policy_terms(&mut self) -> Result<PolicyTerms<'a>> {
        let condition = |p: &mut Self| p.parenthesized(|p| p.source_expr(Self::expr));
        Ok(PolicyTerms {
            roles: self.after(TO, |p| p.list(Self::role))?.unwrap_or_default(),
            using: self.after(USING, condition)?,
            check: self.after(WITH, |p| p.expect(CHECK).and_then(|()| condition(p)))?,
        })
    }
}
