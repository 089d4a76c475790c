//! CREATE SEQUENCE, and the options that it shares with ALTER SEQUENCE and identity columns.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn create_sequence(&mut self, persistence: Persistence) -> Result<Command<'a>> {
        self.expect(SEQUENCE)?;
        let head = self.relation_head(persistence)?;
        let is_bare = self.at_statement_end() || self.at(CREATE);
        Ok(Command::CreateSequence { head, options: if is_bare { &[] } else { self.some_sequence_options()? } })
    }

    pub(super) fn some_sequence_options(&mut self) -> Result<&'a [SequenceOption<'a>]> {
        let mut options = self.vec();
        while let Some(option) = self.sequence_option()? {
            options.push(option);
        }
        self.require(!options.is_empty()).map(|()| options.into_bump_slice())
    }

    pub(super) fn sequence_option(&mut self) -> Result<Option<SequenceOption<'a>>> {
        let words =
            [AS, CACHE, CYCLE, INCREMENT, LOGGED, MAXVALUE, MINVALUE, NO, OWNED, RESTART, SEQUENCE, START, UNLOGGED];
        let Some(word) = self.eat_one_of(&words.map(|word| (word, word))) else { return Ok(None) };
        let has_filler = (word == INCREMENT && self.eat(BY)) || (matches!(word, START | RESTART) && self.eat(WITH));
        Ok(Some(match word {
            AS => SequenceOption::Type(self.type_name()?),
            CACHE => SequenceOption::Cache(self.signed_number()?),
            CYCLE => SequenceOption::Cycle(true),
            INCREMENT => SequenceOption::Increment(self.signed_number()?),
            MAXVALUE => SequenceOption::Max(Some(self.signed_number()?)),
            MINVALUE => SequenceOption::Min(Some(self.signed_number()?)),
            START => SequenceOption::Start(self.signed_number()?),
            RESTART if has_filler || self.at_number() => SequenceOption::Restart(Some(self.signed_number()?)),
            RESTART => SequenceOption::Restart(None),
            OWNED => SequenceOption::OwnedBy(self.expect(BY).and_then(|()| self.dotted_name())?),
            SEQUENCE => SequenceOption::Name(self.expect(NAME).and_then(|()| self.qualified_name())?),
            NO => self.expect_one_of(&[
                (CYCLE, SequenceOption::Cycle(false)),
                (MAXVALUE, SequenceOption::Max(None)),
                (MINVALUE, SequenceOption::Min(None)),
            ])?,
            _ => SequenceOption::Logged(word == LOGGED),
        }))
    }
}
