//! CREATE and ALTER of text search configurations and dictionaries.

use base::Result;

use super::Parser;
use crate::Keyword::*;
use crate::ast::*;

impl<'a> Parser<'a> {
    /// The kind of object that the three words from there on name, if that is a configuration or a dictionary.
    pub(super) fn search_kind_at(&self, distance: usize) -> Option<ObjectKind> {
        match [0, 1, 2].map(|more| self.keyword_of(self.peek(distance + more))) {
            [Some(TEXT), Some(SEARCH), Some(CONFIGURATION)] => Some(ObjectKind::SearchConfiguration),
            [Some(TEXT), Some(SEARCH), Some(DICTIONARY)] => Some(ObjectKind::SearchDictionary),
            _ => None,
        }
    }

    pub(super) fn create_search_object(&mut self) -> Result<Command<'a>> {
        let object = self.object_kind().and_then(|kind| self.object_name(kind))?;
        Ok(Command::TextSearch { object, action: SearchAction::Create(self.attributes()?) })
    }

    pub(super) fn alter_search_object(&mut self, object: ObjectName<'a>) -> Result<Command<'a>> {
        let action = match object.kind {
            ObjectKind::SearchDictionary => SearchAction::SetOptions(self.attributes()?),
            _ => self.mapping_change()?,
        };
        Ok(Command::TextSearch { object, action })
    }

    fn mapping_change(&mut self) -> Result<SearchAction<'a>> {
        let verb = self.expect_one_of(&[ADD, ALTER, DROP].map(|word| (word, word)))?;
        self.expect(MAPPING)?;
        let if_exists = verb == DROP && self.if_exists();
        let token_types = if verb == ALTER && self.at(REPLACE) {
            &[]
        } else {
            self.expect(FOR)?;
            self.list(Self::name)?
        };
        if verb == DROP {
            return Ok(SearchAction::DropMapping { token_types, if_exists });
        }
        let old = if verb == ALTER { self.after(REPLACE, Self::qualified_name)? } else { None };
        self.expect(WITH)?;
        Ok(match old {
            Some(old) => SearchAction::ReplaceDictionary { token_types, old, new: self.qualified_name()? },
            None => SearchAction::Map {
                token_types,
                dictionaries: self.list(Self::qualified_name)?,
                replaces: verb == ALTER,
            },
        })
    }
}
