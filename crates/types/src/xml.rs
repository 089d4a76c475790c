//! `xml`. A value is its text as it was given, once that has been found well-formed.
//!
//! A *document* has one root element. *Content* is a document, or any mix of elements and text. The check is one pass over
//! the tokens of `xmlparser`. It expands no entity, and so reads nothing outside the value.

use std::collections::HashSet;

use base::{Error, Result, SqlState};
use xmlparser::{ElementEnd, ExternalId, Reference, Stream, Token, Tokenizer};

use crate::Env;
use crate::def::IoFunctions;
use crate::string::validate;

/// How deep elements may nest. PostgreSQL has the same limit, so what is stored here restores there.
const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Document,
    Content,
}

impl Form {
    /// The form that a word of SQL names.
    pub fn named(word: &str) -> Form {
        if word.eq_ignore_ascii_case("document") { Form::Document } else { Form::Content }
    }

    /// The form that `xmloption` asks for.
    pub fn current(env: &dyn Env) -> Form {
        Form::named(&env.setting("xmloption").unwrap_or_default())
    }
}

/// Fails unless the text is well-formed.
pub fn check(text: &str, form: Form) -> Result<()> {
    let (code, message) = match form {
        Form::Document => (SqlState::INVALID_XML_DOCUMENT, "invalid XML document"),
        Form::Content => (SqlState::INVALID_XML_CONTENT, "invalid XML content"),
    };
    let invalid = |detail: String| Error::new(code, message).detail(detail);
    let is_document = form == Form::Document || has_document_type(text);
    let start = declaration(text).map_or(0, |it| it.end);
    let tokens = if is_document { Tokenizer::from(text) } else { Tokenizer::from_fragment(text, start..text.len()) };
    // Content is checked as if an element stood around it.
    let mut checker = Checker { max_depth: MAX_DEPTH - usize::from(!is_document), ..Checker::default() };
    for token in tokens {
        runtime::yield_point()?;
        checker.accept(token.map_err(|cause| invalid(cause.to_string()))?).map_err(invalid)?;
    }
    match checker.open.last() {
        Some((_, name)) => Err(invalid(format!("element \"{name}\" is not closed"))),
        None if is_document && !checker.has_element => Err(invalid("there is no root element".to_owned())),
        None => Ok(()),
    }
}

pub fn is_well_formed(text: &str, form: Form) -> Result<bool> {
    match check(text, form) {
        Err(error) if [SqlState::INVALID_XML_DOCUMENT, SqlState::INVALID_XML_CONTENT].contains(&error.code) => {
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

fn has_document_type(text: &str) -> bool {
    let is_prolog = |token: &Token| {
        matches!(token, Token::Declaration { .. } | Token::Comment { .. } | Token::ProcessingInstruction { .. })
    };
    let first = Tokenizer::from(text).map_while(std::result::Result::ok).find(|token| !is_prolog(token));
    matches!(first, Some(Token::DtdStart { .. } | Token::EmptyDtd { .. }))
}

/// A prefix, which may be empty, and a local name.
type Name<'a> = (&'a str, &'a str);

/// Checks the rules that span several tokens. Its errors are the details of messages.
#[derive(Default)]
struct Checker<'a> {
    max_depth: usize,
    open: Vec<Name<'a>>,
    has_element: bool,
    /// Those of the latest element.
    attributes: HashSet<Name<'a>>,
    entities: HashSet<&'a str>,
    /// An external DTD is never read, so it may declare any entity.
    external_dtd: Option<ExternalId<'a>>,
}

impl<'a> Checker<'a> {
    fn accept(&mut self, token: Token<'a>) -> Result<(), String> {
        match token {
            Token::DtdStart { external_id, .. } | Token::EmptyDtd { external_id, .. } => {
                self.external_dtd = external_id
            }
            Token::EntityDeclaration { name, .. } => _ = self.entities.insert(name.as_str()),
            Token::ProcessingInstruction { target, .. } if target.eq_ignore_ascii_case("xml") => {
                return Err("an XML declaration may stand only at the start".to_owned());
            }
            Token::ElementStart { .. } if self.open.len() == self.max_depth => {
                return Err(format!("elements nest more than {} deep", self.max_depth));
            }
            Token::ElementStart { prefix, local, .. } => {
                self.open.push((prefix.as_str(), local.as_str()));
                self.has_element = true;
                // Clearing takes time by its capacity, which one element could make large for all that follow.
                self.attributes.clear();
                self.attributes.shrink_to(16);
            }
            Token::Attribute { prefix, local, value, .. } => {
                if !self.attributes.insert((prefix.as_str(), local.as_str())) {
                    return Err(format!("attribute \"{local}\" is given twice"));
                }
                self.check_references(value.as_str())?;
            }
            Token::ElementEnd { end: ElementEnd::Empty, .. } => _ = self.open.pop(),
            Token::ElementEnd { end: ElementEnd::Close(prefix, local), .. } => {
                let innermost = self.open.pop();
                if innermost != Some((prefix.as_str(), local.as_str())) {
                    return Err(format!("end tag \"{local}\" matches no start tag"));
                }
            }
            Token::Text { text } => self.check_references(text.as_str())?,
            _ => {}
        }
        Ok(())
    }

    fn check_references(&self, text: &str) -> Result<(), String> {
        for (at, _) in text.match_indices('&') {
            match Stream::from(&text[at..]).consume_reference() {
                Ok(Reference::Entity(name)) if self.external_dtd.is_none() && !self.entities.contains(name) => {
                    return Err(format!("entity \"{name}\" is not defined"));
                }
                // The tokenizer puts this in place of a number that is no character.
                Ok(Reference::Char(char::REPLACEMENT_CHARACTER)) if !spells_replacement_character(&text[at..]) => {
                    return Err("a character reference names no character".to_owned());
                }
                Ok(_) => {}
                Err(_) => return Err("\"&\" does not start a valid reference".to_owned()),
            }
        }
        Ok(())
    }
}

fn spells_replacement_character(reference: &str) -> bool {
    let digits = reference.trim_start_matches(['&', '#', 'x', '0']).split(';').next().unwrap_or_default();
    digits.eq_ignore_ascii_case(if reference.starts_with("&#x") { "fffd" } else { "65533" })
}

/// The `<?xml ... ?>` that a value starts with.
struct Declaration<'a> {
    version: &'a str,
    standalone: Option<bool>,
    end: usize,
}

fn declaration(text: &str) -> Option<Declaration<'_>> {
    let Token::Declaration { version, standalone, span, .. } = Tokenizer::from(text).next()?.ok()? else { return None };
    Some(Declaration { version: version.as_str(), standalone, end: span.end() })
}

/// A declaration loses its encoding, which is the client's, and is left out if it then says nothing.
fn output(text: &str, out: &mut Vec<u8>) {
    let rest = match declaration(text) {
        None => text,
        Some(Declaration { version: "1.0", standalone: None, end }) => {
            text[end..].strip_prefix('\n').unwrap_or(&text[end..])
        }
        Some(Declaration { version, standalone, end }) => {
            let standalone =
                standalone.map_or("", |yes| if yes { " standalone=\"yes\"" } else { " standalone=\"no\"" });
            crate::scalar::print_fmt(format_args!("<?xml version=\"{version}\"{standalone}?>"), out);
            &text[end..]
        }
    };
    out.extend_from_slice(rest.as_bytes());
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, env, slot| check(text, Form::current(env)).map(|()| slot.set_text(text)),
    print: |_, value, _, out| {
        output(value.as_str(), out);
        Ok(())
    },
    receive: |_, bytes, slot| {
        let text = validate(bytes)?;
        check(text, Form::Content).map(|()| slot.set_text(text))
    },
    send: |_, value, out| {
        output(value.as_str(), out);
        Ok(())
    },
};
