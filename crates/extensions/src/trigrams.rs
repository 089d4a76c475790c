//! `pg_trgm`: the SQL functions and operators for trigram similarity. The algorithm is in [`search::trigrams`].

use base::Result;
use functions::{Call, Function, builtins};
use search::trigrams::{self, Threshold, similarity, word_similarity};
use types::{Array, Type};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "show_trgm" (text: TEXT) -> TEXT_ARRAY {
        let shown = trigrams::of(text)?.into_iter().map(|trigram| Ok(String::from_iter(trigram).into()));
        Array::new(Type::TEXT.def(), types::cost::collect_values(shown)?)
    }
    immutable "similarity" (a: TEXT, b: TEXT) -> FLOAT4 { f64::from(similarity(a, b)?) }
    immutable "word_similarity" [call] (word: TEXT, text: TEXT) -> FLOAT4 { f64::from(measure(call, Threshold::Word, word, text)?) }
    immutable "strict_word_similarity" [call] (word: TEXT, text: TEXT) -> FLOAT4 { f64::from(measure(call, Threshold::StrictWord, word, text)?) }
    stable "similarity_op" operator "%" [call] (a: TEXT, b: TEXT) -> BOOL { is_near(call, Threshold::Whole, a, b)? }
    stable "word_similarity_op" operator "<%" [call] (word: TEXT, text: TEXT) -> BOOL { is_near(call, Threshold::Word, word, text)? }
    stable "word_similarity_commutator_op" operator "%>" [call] (text: TEXT, word: TEXT) -> BOOL { is_near(call, Threshold::Word, word, text)? }
    stable "strict_word_similarity_op" operator "<<%" [call] (word: TEXT, text: TEXT) -> BOOL { is_near(call, Threshold::StrictWord, word, text)? }
    stable "strict_word_similarity_commutator_op" operator "%>>" [call] (text: TEXT, word: TEXT) -> BOOL { is_near(call, Threshold::StrictWord, word, text)? }
    immutable "similarity_dist" operator "<->" [call] (a: TEXT, b: TEXT) -> FLOAT4 { distance(call, Threshold::Whole, a, b)? }
    immutable "word_similarity_dist_op" operator "<<->" [call] (word: TEXT, text: TEXT) -> FLOAT4 { distance(call, Threshold::Word, word, text)? }
    immutable "word_similarity_dist_commutator_op" operator "<->>" [call] (text: TEXT, word: TEXT) -> FLOAT4 { distance(call, Threshold::Word, word, text)? }
    immutable "strict_word_similarity_dist_op" operator "<<<->" [call] (word: TEXT, text: TEXT) -> FLOAT4 { distance(call, Threshold::StrictWord, word, text)? }
    immutable "strict_word_similarity_dist_commutator_op" operator "<->>>" [call] (text: TEXT, word: TEXT) -> FLOAT4 { distance(call, Threshold::StrictWord, word, text)? }
    stable "show_limit" [call] () -> FLOAT4 { f64::from(Threshold::Whole.get(call.env) as f32) }
    volatile "set_limit" [call] (limit: FLOAT4) -> FLOAT4 {
        call.env.set_setting(Threshold::Whole.setting(), Some(&(limit as f32).to_string()), false)?;
        limit
    }
};

fn measure(call: &Call, kind: Threshold, sought: &str, text: &str) -> Result<f32> {
    match kind {
        Threshold::Whole => similarity(sought, text),
        _ => word_similarity(sought, text, matches!(kind, Threshold::StrictWord), call.env),
    }
}

fn is_near(call: &Call, kind: Threshold, sought: &str, text: &str) -> Result<bool> {
    Ok(f64::from(measure(call, kind, sought, text)?) >= kind.get(call.env))
}

fn distance(call: &Call, kind: Threshold, sought: &str, text: &str) -> Result<f64> {
    Ok((1.0 - measure(call, kind, sought, text)?).into())
}
