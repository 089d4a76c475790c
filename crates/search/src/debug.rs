//! The functions that show the steps of text search: the parser's tokens, and what dictionaries make of them.

use base::{Oid, Result, bail};
use functions::{Function, builtins};
use types::{Array, Record, Type, Value};

use crate::configuration::{Configuration, PARSER};
use crate::dictionary::{Dictionary, Verdict};
use crate::tokens::{self, TokenKind};

/// NULL for a word that is not recognized, and empty for a stop word.
fn lexemes(verdict: Verdict) -> Option<Array> {
    let items = match verdict {
        Verdict::Unknown => return None,
        Verdict::StopWord => Vec::new(),
        Verdict::Lexeme(word) | Verdict::Filtered(word) => vec![word.into()],
    };
    Some(Array::new(Type::TEXT.def(), items))
}

fn require_parser(is_known: bool) -> Result<()> {
    if !is_known {
        bail!(UNDEFINED_OBJECT, "text search parser does not exist");
    }
    Ok(())
}

fn records(ty: Type, rows: impl Iterator<Item = Vec<Value>>) -> Result<functions::Rows> {
    let records = types::cost::collect_values(rows.map(|values| Ok(Record { def: ty.def(), values }.into())))?;
    Ok(Box::new(records.into_iter().map(Ok)))
}

fn token_types(ty: Type) -> Result<functions::Rows> {
    records(
        ty,
        TokenKind::ALL
            .into_iter()
            .map(|(kind, alias, description)| vec![(kind as i32).into(), alias.into(), description.into()]),
    )
}

fn parsed(ty: Type, text: &str) -> Result<functions::Rows> {
    records(ty, tokens::split(text).map(|(kind, token)| vec![(kind as i32).into(), token.into()]))
}

/// As in PostgreSQL, it shows the first dictionary that recognizes a token, even if that only filters it.
fn debugged(ty: Type, configuration: &Configuration, text: &str) -> Result<functions::Rows> {
    let row = |(kind, token): tokens::Token| {
        let (_, alias, description) = TokenKind::ALL[kind as usize - 1];
        let (oids, dictionaries): (Vec<Oid>, Vec<Dictionary>) = configuration.dictionaries(kind).into_iter().unzip();
        let answer = oids.iter().zip(dictionaries).find_map(|(oid, it)| Some((oid, lexemes(it.lexize(token))?)));
        let (chosen, lexemes) = answer.unzip();
        vec![
            alias.into(),
            description.into(),
            token.into(),
            Array::new(Type::REGDICTIONARY.def(), oids.iter().copied().map(Value::from).collect()).into(),
            chosen.or(oids.first()).copied().into(),
            lexemes.into(),
        ]
    };
    records(ty, tokens::split(text).map(row))
}

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "get_current_ts_config" [call] () -> REGCONFIG { Configuration::current_oid(call.env)? }
    immutable "ts_lexize" [call] (dictionary: REGDICTIONARY, word: TEXT) -> TEXT_ARRAY {
        lexemes(Dictionary::of(Oid(dictionary as u32), call.env)?.lexize(word))
    }
    stable "ts_token_type" [call] (parser_name: TEXT) -> RECORD ["tokid": INT4, "alias": TEXT, "description": TEXT] rows {
        require_parser(parser_name.trim_start_matches("pg_catalog.") == "default").and_then(|()| token_types(call.result_type))?
    }
    immutable "ts_token_type" [call] (parser_oid: OID) -> RECORD ["tokid": INT4, "alias": TEXT, "description": TEXT] rows {
        require_parser(parser_oid == i64::from(PARSER.0)).and_then(|()| token_types(call.result_type))?
    }
    stable "ts_parse" [call] (parser_name: TEXT, txt: TEXT) -> RECORD ["tokid": INT4, "token": TEXT] rows {
        require_parser(parser_name.trim_start_matches("pg_catalog.") == "default").and_then(|()| parsed(call.result_type, txt))?
    }
    immutable "ts_parse" [call] (parser_oid: OID, txt: TEXT) -> RECORD ["tokid": INT4, "token": TEXT] rows {
        require_parser(parser_oid == i64::from(PARSER.0)).and_then(|()| parsed(call.result_type, txt))?
    }
    stable "ts_debug" [call] (config: REGCONFIG, document: TEXT) -> RECORD [
        "alias": TEXT, "description": TEXT, "token": TEXT, "dictionaries": REGDICTIONARY_ARRAY, "dictionary": REGDICTIONARY,
        "lexemes": TEXT_ARRAY
    ] rows { debugged(call.result_type, &Configuration::of(config, call.env)?, document)? }
    stable "ts_debug" [call] (document: TEXT) -> RECORD [
        "alias": TEXT, "description": TEXT, "token": TEXT, "dictionaries": REGDICTIONARY_ARRAY, "dictionary": REGDICTIONARY,
        "lexemes": TEXT_ARRAY
    ] rows { debugged(call.result_type, &Configuration::current(call.env)?, document)? }
};
