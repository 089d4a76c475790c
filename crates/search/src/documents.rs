//! `to_tsvector`: turns texts and JSON documents into vectors.

use std::collections::BTreeMap;

use base::{Result, bail};
use functions::{Function, builtins};
use smallvec::SmallVec;
use types::json::{JsonType, Jsonb};
use types::search::{Position, TsVector, Weight};
use types::{Env, Value};

use crate::configuration::Configuration;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "to_tsvector" [call] (config: REGCONFIG, text: TEXT) -> TSVECTOR { of_texts(&Configuration::of(config, call.env)?, [text], call.env)? }
    stable "to_tsvector" [call] (text: TEXT) -> TSVECTOR { of_texts(&Configuration::current(call.env)?, [text], call.env)? }
    immutable "to_tsvector" [call] (config: REGCONFIG, json: JSONB) -> TSVECTOR { of_json(&Configuration::of(config, call.env)?, json, None, call.env)? }
    stable "to_tsvector" [call] (json: JSONB) -> TSVECTOR { of_json(&Configuration::current(call.env)?, json, None, call.env)? }
    immutable "to_tsvector" [call] (config: REGCONFIG, json: JSON) -> TSVECTOR { of_json(&Configuration::of(config, call.env)?, json, None, call.env)? }
    stable "to_tsvector" [call] (json: JSON) -> TSVECTOR { of_json(&Configuration::current(call.env)?, json, None, call.env)? }
    immutable "jsonb_to_tsvector" [call] (config: REGCONFIG, json: JSONB, kinds: JSONB) -> TSVECTOR {
        of_json(&Configuration::of(config, call.env)?, json, Some(kinds), call.env)?
    }
    stable "jsonb_to_tsvector" [call] (json: JSONB, kinds: JSONB) -> TSVECTOR {
        of_json(&Configuration::current(call.env)?, json, Some(kinds), call.env)?
    }
    immutable "json_to_tsvector" [call] (config: REGCONFIG, json: JSON, kinds: JSONB) -> TSVECTOR {
        of_json(&Configuration::of(config, call.env)?, json, Some(kinds), call.env)?
    }
    stable "json_to_tsvector" [call] (json: JSON, kinds: JSONB) -> TSVECTOR {
        of_json(&Configuration::current(call.env)?, json, Some(kinds), call.env)?
    }
};

/// Makes one vector of several texts. A position is skipped between two texts, so that no phrase spans them.
pub(crate) fn of_texts<T: AsRef<str>>(
    configuration: &Configuration,
    texts: impl IntoIterator<Item = T>,
    env: &dyn Env,
) -> Result<Value> {
    const MAX_POSITIONS: usize = 255;
    /// About what the map takes for a lexeme.
    const ENTRY_BYTES: usize = 128;
    let (mut found, mut offset) = (BTreeMap::<String, SmallVec<[Position; 8]>>::new(), 0);
    for text in texts {
        let (mut count, mut has_lexemes) = (0, false);
        for word in configuration.words(text.as_ref()) {
            env.yield_point()?;
            // A vector holds far fewer, which `build` would find only at the end.
            types::check_size(found.len() * ENTRY_BYTES)?;
            count = word.position;
            let Some(lexeme) = word.lexeme else { continue };
            has_lexemes = true;
            let positions = found.entry(lexeme).or_default();
            if positions.len() < MAX_POSITIONS {
                positions.push(Position::new(offset + word.position, Weight::D));
            }
        }
        offset += count + usize::from(has_lexemes);
    }
    TsVector::build(found.into_iter().map(|(word, positions)| (word.into(), positions)))
}

/// A piece of a JSON document, in the order of its text.
pub(crate) enum Piece {
    Key(String),
    String(String),
    Number(String),
    Boolean(String),
    /// Brackets, commas, colons and `null`.
    Other(String),
}

/// Splits a `json` or a `jsonb` value into its lexical pieces.
pub(crate) fn pieces(json: &Value) -> Result<Vec<Piece>> {
    let mut printed = Vec::new();
    if let Value::Bytes(_) = json {
        types::json::print(Jsonb::of(json), false, &mut printed)?;
    }
    let mut rest = if let Value::Text(text) = json { text } else { types::string::validate(&printed)? }.trim_start();
    let mut found = Vec::new();
    while let Some(first) = rest.chars().next() {
        runtime::yield_point()?;
        types::check_size(size_of_val(&found[..]))?;
        let mut is_escaped = false;
        let closes = |c| {
            let was_escaped = is_escaped;
            is_escaped = c == '\\' && !was_escaped;
            c == '"' && !was_escaped
        };
        let len = match first {
            '"' => rest[1..].find(closes).map_or(rest.len(), |at| at + 2),
            '[' | ']' | '{' | '}' | ',' | ':' => 1,
            _ => rest.find(|c: char| c.is_whitespace() || ",]}".contains(c)).unwrap_or(rest.len()),
        };
        let token = &rest[..len];
        rest = rest[len..].trim_start();
        let unquoted =
            || types::json::to_binary(token).map(|it| Jsonb::of(&it).as_str().unwrap_or_default().to_owned());
        found.push(match first {
            '"' if rest.starts_with(':') => Piece::Key(unquoted()?),
            '"' => Piece::String(unquoted()?),
            't' | 'f' => Piece::Boolean(token.to_owned()),
            '-' | '0'..='9' => Piece::Number(token.to_owned()),
            _ => Piece::Other(token.to_owned()),
        });
    }
    Ok(found)
}

/// `kinds` names what is indexed, which is otherwise the strings.
fn of_json(configuration: &Configuration, json: &Value, kinds: Option<&Value>, env: &dyn Env) -> Result<Value> {
    const KINDS: [&str; 5] = ["key", "string", "numeric", "boolean", "all"];
    let mut wanted = [false, kinds.is_none(), false, false, false];
    for kind in kinds
        .map(Jsonb::of)
        .into_iter()
        .flat_map(|it| it.elements().chain((it.json_type() != JsonType::Array).then_some(it)))
    {
        match KINDS.iter().position(|known| kind.as_str().is_some_and(|name| name.eq_ignore_ascii_case(known))) {
            Some(position) => wanted[position] = true,
            None => bail!(
                INVALID_PARAMETER_VALUE,
                "a flag must be one of \"string\", \"numeric\", \"boolean\", \"key\" and \"all\""
            ),
        }
    }
    let texts = pieces(json)?.into_iter().filter_map(|piece| match piece {
        Piece::Key(text) => Some((0, text)),
        Piece::String(text) => Some((1, text)),
        Piece::Number(text) => Some((2, text)),
        Piece::Boolean(text) => Some((3, text)),
        Piece::Other(_) => None,
    });
    of_texts(configuration, texts.filter(|&(kind, _)| wanted[kind] || wanted[4]).map(|(_, text)| text), env)
}
