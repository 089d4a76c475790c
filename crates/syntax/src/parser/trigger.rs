//! CREATE, ALTER and DROP TRIGGER.

use base::Result;

use super::constraint::AllowedAttributes;
use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn create_trigger(&mut self, replace: bool) -> Result<Command<'a>> {
        let is_constraint = self.eat(CONSTRAINT);
        self.expect(TRIGGER)?;
        let name = self.name()?;
        self.require(!is_constraint || self.at(AFTER))?;
        let timing = match self.eat_phrase(&[INSTEAD, OF])? {
            true => Timing::InsteadOf,
            false => self.expect_one_of(&[(BEFORE, Timing::Before), (AFTER, Timing::After)])?,
        };
        let (events, columns) = self.trigger_events()?;
        self.expect(ON)?;
        let table = self.qualified_name()?;
        let mut from_table = None;
        let mut constraint = None;
        let mut transitions = self.vec();
        if is_constraint {
            from_table = self.after(FROM, Self::qualified_name)?;
            let offset = self.offset();
            let attributes = self.constraint_attributes(true)?;
            AllowedAttributes { deferral: true, ..AllowedAttributes::default() }
                .require("TRIGGER", attributes, offset)?;
            constraint = Some(attributes);
            if replace {
                self.note_unsupported("CREATE OR REPLACE CONSTRAINT TRIGGER");
            }
        } else if self.eat(REFERENCING) {
            while transitions.is_empty() || self.at(OLD) || self.at(NEW) {
                transitions.push(self.transition()?);
            }
        }
        let for_each_row = match is_constraint {
            true => self.expect_phrase(&[FOR, EACH, ROW]).map(|()| true)?,
            false if self.eat(FOR) => {
                self.eat(EACH);
                self.expect_one_of(&[(ROW, true), (STATEMENT, false)])?
            }
            false => false,
        };
        let condition = self.after(WHEN, |p| p.parenthesized(|p| p.source_expr(Self::expr)))?;
        self.expect(EXECUTE)?;
        self.expect_one_of(&[(FUNCTION, ()), (PROCEDURE, ())])?;
        let create = CreateTrigger {
            replace,
            timing,
            events,
            columns,
            constraint,
            from_table,
            transitions: transitions.into_bump_slice(),
            for_each_row,
            condition,
            function: self.qualified_name()?,
            arguments: self.parenthesized_list_or_none(Self::trigger_argument)?,
        };
        Ok(Command::Trigger(TriggerCommand { name, table, action: TriggerAction::Create(self.alloc(create)) }))
    }

    /// Also gives the columns of `UPDATE OF`.
    fn trigger_events(&mut self) -> Result<(&'a [Event], &'a [Ident<'a>])> {
        let choices =
            [(INSERT, Event::Insert), (DELETE, Event::Delete), (UPDATE, Event::Update), (TRUNCATE, Event::Truncate)];
        let (mut events, mut columns) = (self.vec(), &[][..]);
        while events.is_empty() || self.eat(OR) {
            let offset = self.offset();
            let event = self.expect_one_of(&choices)?;
            if events.contains(&event) {
                return Err(syntax_error("duplicate trigger events specified", offset));
            } else if event == Event::Update && self.eat(OF) {
                columns = self.list(Self::ident)?;
            }
            events.push(event);
        }
        Ok((events.into_bump_slice(), columns))
    }

    fn transition(&mut self) -> Result<(&'a str, bool)> {
        let is_new = self.expect_one_of(&[(OLD, false), (NEW, true)])?;
        if self.expect_one_of(&[(TABLE, false), (ROW, true)])? {
            self.note_unsupported("ROW variable naming in the REFERENCING clause");
        }
        self.eat(AS);
        Ok((self.name()?, is_new))
    }

    fn trigger_argument(&mut self) -> Result<&'a str> {
        match () {
            () if self.at_string() => self.string(),
            () if self.at_number() => self.signed_number(),
            () => Ok(self.label()?.name),
        }
    }

    pub(super) fn name_on_table(&mut self) -> Result<(&'a str, QualifiedName<'a>)> {
        let name = self.name()?;
        self.expect(ON)?;
        Ok((name, self.qualified_name()?))
    }

    pub(super) fn alter_trigger(&mut self) -> Result<Command<'a>> {
        self.expect(TRIGGER)?;
        let (name, table) = self.name_on_table()?;
        if !self.eat_phrase(&[RENAME, TO])? {
            return self.skip_unsupported_command("depends", "DEPENDS ON EXTENSION");
        }
        Ok(Command::Trigger(TriggerCommand { name, table, action: TriggerAction::Rename(self.name()?) }))
    }

    pub(super) fn drop_trigger(&mut self) -> Result<Command<'a>> {
        self.expect(TRIGGER)?;
        let if_exists = self.if_exists();
        let (name, table) = self.name_on_table()?;
        // Nothing depends on a trigger.
        self.cascade();
        Ok(Command::Trigger(TriggerCommand { name, table, action: TriggerAction::Drop { if_exists } }))
    }

    /// The ENABLE or DISABLE TRIGGER of ALTER TABLE, if that is what follows.
    pub(super) fn trigger_firing(&mut self) -> Result<Option<AlterAction<'a>>> {
        let start = self.bookmark();
        let firing = match self.eat_one_of(&[(ENABLE, FiringMode::Origin), (DISABLE, FiringMode::Never)]) {
            Some(FiringMode::Origin) => self
                .eat_one_of(&[(ALWAYS, FiringMode::Always), (REPLICA, FiringMode::Replica)])
                .or(Some(FiringMode::Origin)),
            other => other,
        };
        if let Some(firing) = firing
            && self.eat(TRIGGER)
        {
            let triggers = match self.eat_one_of(&[(ALL, TriggerSelector::All), (USER, TriggerSelector::User)]) {
                Some(group) => group,
                None => TriggerSelector::Named(self.name()?),
            };
            return Ok(Some(AlterAction::SetFiring(triggers, firing)));
        }
        self.return_to(start);
        Ok(None)
    }
}
