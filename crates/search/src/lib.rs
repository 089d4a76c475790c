//! Full-text search, trigrams, and the tokens of inverted indexes. The types themselves are in [`types::search`].
//!
//! ```text
//! "The Cats sat"  --parser-->  The, Cats, sat  --dictionary-->  'cat':2 'sat':3
//!                              tokens                           lexemes: lower case, stemmed, and without stop words
//! ```
//!
//! The tokens, the ranks and the headlines are PostgreSQL's, since applications store and compare them.

mod documents;
mod german;
mod headline;
pub mod inverted;
mod language;
mod matching;
mod queries;
mod rank;
mod rewrite;
mod tokens;
pub mod trigrams;
mod vectors;

use functions::Function;
pub use language::{LANGUAGES, Language, PARSER, UNACCENT};
pub use tokens::TokenKind;

pub static TABLES: &[&[Function]] = &[
    documents::BUILTINS,
    headline::BUILTINS,
    language::BUILTINS,
    matching::BUILTINS,
    queries::BUILTINS,
    rank::BUILTINS,
    rewrite::BUILTINS,
    vectors::BUILTINS,
];
