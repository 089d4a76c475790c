//! The statements of PostgreSQL that are known only by their leading words.

use base::Result;

use super::Parser;
use crate::Keyword::{self, *};
use crate::lexer::Kind;

const STATEMENTS: &[&[Keyword]] = &[
    &[CALL],
    &[CLOSE],
    &[CLUSTER],
    &[COMMENT],
    &[COMMIT, PREPARED],
    &[DECLARE],
    &[DO],
    &[FETCH],
    &[GRANT],
    &[IMPORT, FOREIGN, SCHEMA],
    &[LISTEN],
    &[LOAD],
    &[MOVE],
    &[NOTIFY],
    &[PREPARE, TRANSACTION],
    &[REASSIGN, OWNED],
    &[REFRESH, MATERIALIZED, VIEW],
    &[REINDEX],
    &[REVOKE],
    &[ROLLBACK, PREPARED],
    &[SECURITY, LABEL],
    &[SET, CONSTRAINTS],
    &[UNLISTEN],
    &[ALTER, TABLESPACE],
    &[ALTER, SYSTEM],
    &[ALTER, DEFAULT, PRIVILEGES],
    &[ALTER, LARGE, OBJECT],
    &[DROP, OWNED],
];

/// What CREATE, ALTER and DROP apply to. A longer name comes before one that it starts with.
const OBJECTS: &[&[Keyword]] = &[
    &[ACCESS, METHOD],
    &[AGGREGATE],
    &[CAST],
    &[COLLATION],
    &[CONVERSION],
    &[DATABASE],
    &[DOMAIN],
    &[EVENT, TRIGGER],
    &[EXTENSION],
    &[FOREIGN, DATA, WRAPPER],
    &[FOREIGN, TABLE],
    &[FUNCTION],
    &[GROUP],
    &[LANGUAGE],
    &[MATERIALIZED, VIEW],
    &[OPERATOR, CLASS],
    &[OPERATOR, FAMILY],
    &[OPERATOR],
    &[POLICY],
    &[PROCEDURE],
    &[PUBLICATION],
    &[ROLE],
    &[ROUTINE],
    &[RULE],
    &[SCHEMA],
    &[SEQUENCE],
    &[SERVER],
    &[STATISTICS],
    &[SUBSCRIPTION],
    &[TEXT, SEARCH],
    &[TRANSFORM],
    &[TRIGGER],
    &[TYPE],
    &[USER, MAPPING],
    &[USER],
    &[VIEW],
];

/// What may stand between the verb and the kind of object.
const MODIFIERS: &[Keyword] =
    &[OR, REPLACE, GLOBAL, LOCAL, TEMP, TEMPORARY, UNLOGGED, RECURSIVE, CONSTRAINT, TRUSTED, PROCEDURAL, DEFAULT];

impl<'a> Parser<'a> {
    /// If such a statement starts here, passes over it and returns its name.
    pub(super) fn skip_unsupported(&mut self) -> Result<Option<&'a str>> {
        let Some(words) = self.unsupported_words() else { return Ok(None) };
        let words: Vec<_> = words.iter().map(|word| format!("{word:?}")).collect();
        self.skip_statement()?;
        Ok(Some(self.arena.alloc_str(&words.join(" "))))
    }

    fn unsupported_words(&self) -> Option<Vec<Keyword>> {
        let verb = self.keyword?;
        if let Some(phrase) = STATEMENTS.iter().find(|phrase| phrase[0] == verb && self.phrase_ahead(0, phrase)) {
            return Some(phrase.to_vec());
        }
        if !matches!(verb, CREATE | ALTER | DROP) {
            return None;
        }
        let is_modifier = |distance| self.keyword_of(self.peek(distance)).is_some_and(|word| MODIFIERS.contains(&word));
        let distance = (1..MODIFIERS.len()).find(|&distance| !is_modifier(distance))?;
        OBJECTS.iter().find(|object| self.phrase_ahead(distance, object)).map(|object| [&[verb], *object].concat())
    }

    fn phrase_ahead(&self, distance: usize, phrase: &[Keyword]) -> bool {
        phrase.iter().zip(distance..).all(|(&word, distance)| self.keyword_of(self.peek(distance)) == Some(word))
    }

    /// Semicolons within brackets, or within a function's `BEGIN ATOMIC` body, do not end a statement.
    fn skip_statement(&mut self) -> Result<()> {
        let mut depth = 0u32;
        loop {
            match (self.token.kind, self.keyword) {
                (Kind::End, _) => return Ok(()),
                (Kind::Char(b';'), _) if depth == 0 => return Ok(()),
                (Kind::Invalid(_), _) => return Err(self.unexpected()),
                (Kind::Char(b'('), _) | (_, Some(CASE)) => depth += 1,
                (_, Some(BEGIN)) if self.next_keyword() == Some(ATOMIC) => depth += 1,
                (Kind::Char(b')'), _) | (_, Some(END)) => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.advance();
        }
    }
}
