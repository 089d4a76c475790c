//! `unaccent`: the SQL function that removes diacritics. The rules are those of a [dictionary](search::Dictionary).

use base::Oid;
use functions::{Function, builtins};
use search::{Dictionary, Verdict};
use types::Value;

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "unaccent" [call] (dictionary: REGDICTIONARY, text: TEXT) -> TEXT {
        apply(Dictionary::of(Oid(dictionary as u32), call.env)?, text)
    }
    stable "unaccent" (text: TEXT) -> TEXT { apply(Dictionary::Unaccent, text) }
};

/// Any dictionary will do. It gets the whole text as one word.
fn apply(dictionary: Dictionary, text: &str) -> Value {
    match dictionary.lexize(text) {
        Verdict::Lexeme(changed) | Verdict::Filtered(changed) => changed.into(),
        Verdict::Unknown | Verdict::StopWord => text.into(),
    }
}
