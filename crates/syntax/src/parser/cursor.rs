//! DECLARE, FETCH and MOVE.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::Kind;

impl<'a> Parser<'a> {
    pub(super) fn declare(&mut self) -> Result<Statement<'a>> {
        let (name, mut binary, mut scrolls, mut sensitivities) = (self.name()?, false, [false; 2], [false; 2]);
        while !self.eat(CURSOR) {
            *match self.expect_one_of(&[BINARY, SCROLL, NO, ASENSITIVE, INSENSITIVE].map(|word| (word, word)))? {
                BINARY => &mut binary,
                SCROLL => &mut scrolls[1],
                NO => self.expect(SCROLL).map(|()| &mut scrolls[0])?,
                word => &mut sensitivities[usize::from(word == INSENSITIVE)],
            } = true;
        }
        let hold = !self.eat_phrase(&[WITHOUT, HOLD])? && self.eat_phrase(&[WITH, HOLD])?;
        self.expect(FOR)?;
        let query = self.query()?;
        for (both, words) in [(scrolls, "SCROLL and NO SCROLL"), (sensitivities, "ASENSITIVE and INSENSITIVE")] {
            if both == [true; 2] {
                base::bail!(INVALID_CURSOR_DEFINITION, "cannot specify both {words}");
            }
        }
        if sensitivities[1] && !query.locking.is_empty() {
            base::bail!(INVALID_CURSOR_DEFINITION, "DECLARE INSENSITIVE CURSOR ... FOR UPDATE is not valid");
        }
        let scroll = scrolls.contains(&true).then_some(scrolls[1]);
        Ok(Statement::Declare(self.alloc(Declare { name, binary, scroll, hold, query })))
    }

    pub(super) fn fetch(&mut self, returns_rows: bool) -> Result<Statement<'a>> {
        let is_name = matches!(self.peek(1).kind, Kind::End | Kind::Char(b';'));
        let motion = if is_name { Motion::Across(1) } else { self.motion()? };
        _ = self.eat(FROM) || self.eat(IN);
        Ok(Statement::Fetch { cursor: self.name()?, motion, returns_rows })
    }

    fn motion(&mut self) -> Result<Motion> {
        use Motion::{Absolute, Across, Relative};
        let signed = |p: &mut Self| {
            let sign = if !p.eat_char(b'+') && p.eat_char(b'-') { -1 } else { 1 };
            Ok::<_, base::Error>(sign * i64::from(p.small_integer()?))
        };
        if let Some(motion) =
            self.eat_one_of(&[(NEXT, Across(1)), (PRIOR, Across(-1)), (FIRST, Absolute(1)), (LAST, Absolute(-1))])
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
        Ok(Across(direction * count))
    }
}
