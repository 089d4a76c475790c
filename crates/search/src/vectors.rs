//! Operations on vectors.

use std::collections::BTreeSet;

use base::{Result, bail, error};
use functions::{Function, builtins};
use types::search::{Lexeme, Position, TsVector, Weight};
use types::{Array, Record, Type, Value};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "length" (vector: TSVECTOR) -> INT4 { vector.lexemes().count() as i32 }
    immutable "strip" (vector: TSVECTOR) -> TSVECTOR { TsVector::build(vector.lexemes().map(|it| (it.word.into(), Vec::new())))? }
    immutable "tsvector_concat" operator "||" (a: TSVECTOR, b: TSVECTOR) -> TSVECTOR {
        let last = a.lexemes().flat_map(Lexeme::positions).map(Position::number).max().unwrap_or(0);
        let shifted = |it: Lexeme| it.positions().map(|at| Position::new(last + at.number(), at.weight())).collect();
        TsVector::build(a.lexemes().map(Lexeme::owned).chain(b.lexemes().map(|it| (it.word.into(), shifted(it)))))?
    }
    immutable "setweight" (vector: TSVECTOR, letter: CHAR) -> TSVECTOR { weighed(vector, weight(letter)?, |_| true)? }
    immutable "setweight" (vector: TSVECTOR, letter: CHAR, words: TEXT_ARRAY) -> TSVECTOR {
        let words = word_set(words);
        weighed(vector, weight(letter)?, |word| words.contains(word))?
    }
    immutable "ts_delete" (vector: TSVECTOR, word: TEXT) -> TSVECTOR {
        TsVector::build(vector.lexemes().filter(|it| it.word != word).map(Lexeme::owned))?
    }
    immutable "ts_delete" (vector: TSVECTOR, words: TEXT_ARRAY) -> TSVECTOR {
        let words = word_set(words);
        TsVector::build(vector.lexemes().filter(|it| !words.contains(it.word)).map(Lexeme::owned))?
    }
    immutable "ts_filter" (vector: TSVECTOR, letters: CHAR_ARRAY) -> TSVECTOR {
        require_no_null(letters, "weight")?;
        let kept = letters.items.iter().map(|it| weight(it.as_int())).collect::<Result<Vec<_>>>()?;
        let entries = vector.lexemes().map(|it| (it.word.into(), Vec::from_iter(it.positions().filter(|at| kept.contains(&at.weight())))));
        TsVector::build(entries.filter(|entry| !entry.1.is_empty()))?
    }
    immutable "tsvector_to_array" (vector: TSVECTOR) -> TEXT_ARRAY {
        Array::new(Type::TEXT.def(), vector.lexemes().map(|it| it.word.into()).collect())
    }
    immutable "array_to_tsvector" (words: TEXT_ARRAY) -> TSVECTOR {
        require_no_null(words, "lexeme")?;
        if word_set(words).contains("") {
            bail!(ZERO_LENGTH_CHARACTER_STRING, "lexeme array may not contain empty strings");
        }
        TsVector::build(word_set(words).into_iter().map(|word| (word.into(), Vec::new())))?
    }
    immutable "unnest" [call] (tsvector: TSVECTOR) -> RECORD ["lexeme": TEXT, "positions": INT2_ARRAY, "weights": TEXT_ARRAY] rows {
        let row = |lexeme: Lexeme| {
            let each = |ty: Type, of: fn(Position) -> Value| {
                (lexeme.positions().len() > 0).then(|| Array::new(ty.def(), lexeme.positions().map(of).collect())).into()
            };
            let numbers = each(Type::INT2, |at| (at.number() as i32).into());
            let values = vec![lexeme.word.into(), numbers, each(Type::TEXT, |at| at.weight().letter().to_string().into())];
            Ok(Record { def: call.result_type.def(), values }.into())
        };
        types::cost::collect_values(tsvector.lexemes().map(row))?.into_iter().map(Ok)
    }
};

fn weight(letter: i64) -> Result<Weight> {
    let letter = char::from(letter as u8);
    Weight::of(letter)
        .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "unrecognized weight: \"{}\"", letter.escape_default()))
}

fn word_set(words: &Array) -> BTreeSet<&str> {
    words.items.iter().filter(|word| !word.is_null()).map(Value::as_str).collect()
}

fn require_no_null(array: &Array, what: &str) -> Result<()> {
    if array.items.iter().any(Value::is_null) {
        Err(error!(NULL_VALUE_NOT_ALLOWED, "{what} array may not contain nulls"))
    } else {
        Ok(())
    }
}

fn weighed(vector: TsVector, weight: Weight, is_meant: impl Fn(&str) -> bool) -> Result<Value> {
    let entry = |lexeme: Lexeme| {
        let weighed = |at: Position| if is_meant(lexeme.word) { Position::new(at.number(), weight) } else { at };
        lexeme.positions().map(weighed).collect::<Vec<_>>()
    };
    TsVector::build(vector.lexemes().map(|lexeme| (lexeme.word.into(), entry(lexeme))))
}
