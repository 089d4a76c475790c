//! DECLARE, FETCH and MOVE.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    pub(super) fn declare(&mut self) -> Result<Statement<'a>> {
        let name = self.name()?;
        let mut binary = false;
        let (mut scroll, mut no_scroll) = (false, false);
        let (mut asensitive, mut insensitive) = (false, false);
        while !self.eat(CURSOR) {
            match self.expect_one_of(&[BINARY, SCROLL, NO, ASENSITIVE, INSENSITIVE].map(|word| (word, word)))? {
                BINARY => binary = true,
                SCROLL => scroll = true,
                NO => {
                    self.expect(SCROLL)?;
                    no_scroll = true;
                }
                ASENSITIVE => asensitive = true,
                _ => insensitive = true,
            }
        }
        let hold = !self.eat_phrase(&[WITHOUT, HOLD])? && self.eat_phrase(&[WITH, HOLD])?;
        self.expect(FOR)?;
        let query = self.query()?;
        if scroll && no_scroll {
            base::bail!(INVALID_CURSOR_DEFINITION, "cannot specify both SCROLL and NO SCROLL");
        } else if asensitive && insensitive {
            base::bail!(INVALID_CURSOR_DEFINITION, "cannot specify both ASENSITIVE and INSENSITIVE");
        } else if insensitive && !query.locking.is_empty() {
            base::bail!(INVALID_CURSOR_DEFINITION, "DECLARE INSENSITIVE CURSOR ... FOR UPDATE is not valid");
        }
        let scroll = (scroll || no_scroll).then_some(scroll);
        Ok(Statement::Declare(self.alloc(Declare { name, binary, scroll, hold, query })))
    }

    pub(super) fn fetch(&mut self, returns_rows: bool) -> Result<Statement<'a>> {
        let is_name = matches!(self.peek(1).kind, TokenKind::End | TokenKind::Char(b';'));
        let motion = if is_name { FetchDirection::Count(1) } else { self.motion()? };
        _ = self.eat(FROM) || self.eat(IN);
        Ok(Statement::Fetch { cursor: self.name()?, motion, returns_rows })
    }

    fn motion(&mut self) -> Result<FetchDirection> {
        use FetchDirection::{Absolute, Count, Relative};
        let signed = |p: &mut Self| {
            let sign = if !p.eat_char(b'+') && p.eat_char(b'-') { -1 } else { 1 };
            Ok::<_, base::Error>(sign * i64::from(p.small_integer()?))
        };
        if let Some(motion) =
            self.eat_one_of(&[(NEXT, Count(1)), (PRIOR, Count(-1)), (FIRST, Absolute(1)), (LAST, Absolute(-1))])
        {
            return Ok(motion);
        } else if self.eat(ABSOLUTE) {
            return signed(self).map(Absolute);
        } else if self.eat(RELATIVE) {
            return signed(self).map(Relative);
        }
        let direction = self.eat_one_of(&[(FORWARD, 1), (BACKWARD, -1)]).unwrap_or(1);
        let count = match () {
            () if self.eat(ALL) => i64::MAX,
            () if self.at_number() => signed(self)?,
            () => 1,
        };
        Ok(Count(direction * count))
    }
}
