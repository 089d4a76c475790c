//! The statements that begin and end transactions and savepoints.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    pub(super) fn transaction(&mut self) -> Result<Transaction<'a>> {
        let verb = self.keyword;
        self.advance();
        match verb {
            Some(SAVEPOINT) => return self.name().map(Transaction::Savepoint),
            Some(RELEASE) => return self.name_after_optional(SAVEPOINT).map(Transaction::Release),
            Some(START) => self.expect(TRANSACTION)?,
            Some(PREPARE) => return self.expect(TRANSACTION).and_then(|()| self.string()).map(Transaction::Prepare),
            Some(COMMIT | ROLLBACK) if self.eat(PREPARED) => {
                return Ok(Transaction::Finish { name: self.string()?, commits: verb == Some(COMMIT) });
            }
            _ => _ = self.eat(WORK) || self.eat(TRANSACTION),
        }
        Ok(match verb {
            Some(BEGIN | START) => Transaction::Begin { modes: self.transaction_modes()?, start: verb == Some(START) },
            Some(COMMIT | END) => Transaction::Commit { chain: self.and_chain()? },
            Some(ROLLBACK) if self.eat(TO) => Transaction::RollbackTo(self.name_after_optional(SAVEPOINT)?),
            _ => Transaction::Rollback { chain: self.and_chain()? },
        })
    }

    fn and_chain(&mut self) -> Result<bool> {
        let chain = self.after(AND, |p| {
            let chain = !p.eat(NO);
            p.expect(CHAIN).map(|()| chain)
        })?;
        Ok(chain.unwrap_or(false))
    }

    fn transaction_modes(&mut self) -> Result<TransactionModes> {
        let mut modes = TransactionModes::default();
        while !self.at_statement_end() {
            if modes != TransactionModes::default() {
                self.eat_char(b',');
            }
            if self.eat_phrase(&[ISOLATION, LEVEL])? {
                modes.isolation = Some(self.isolation_level()?);
            } else if self.eat(READ) {
                modes.read_only = Some(self.expect_one_of(&[(ONLY, true), (WRITE, false)])?);
            } else {
                modes.deferrable = Some(!self.eat(NOT));
                self.expect(DEFERRABLE)?;
            }
        }
        Ok(modes)
    }

    fn isolation_level(&mut self) -> Result<IsolationLevel> {
        if self.eat(READ) {
            self.expect_one_of(&[
                (COMMITTED, IsolationLevel::ReadCommitted),
                (UNCOMMITTED, IsolationLevel::ReadUncommitted),
            ])
        } else if self.eat_phrase(&[REPEATABLE, READ])? {
            Ok(IsolationLevel::RepeatableRead)
        } else {
            self.expect(SERIALIZABLE).map(|()| IsolationLevel::Serializable)
        }
    }

    pub(super) fn required_modes(&mut self) -> Result<TransactionModes> {
        self.expect(TRANSACTION)?;
        self.require(!self.at_statement_end())?;
        self.transaction_modes()
    }
}
