//! Full-text search, trigrams, and the tokens of inverted indexes. The types themselves are in [`types::search`].
//!
//! ```text
//! "The Cats sat"  --parser-->  The, Cats, sat  --dictionary-->  'cat':2 'sat':3
//!                              tokens                           lexemes: lower case, stemmed, and without stop words
//! ```
//!
//! The tokens, the ranks and the headlines are PostgreSQL's, since applications store and compare them.

mod configuration;
mod debug;
mod dictionary;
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
mod unaccent;
mod vectors;

pub use configuration::{PARSER, mappings};
pub use dictionary::{Dictionary, TEMPLATES, Verdict};
use functions::Function;
pub use language::{LANGUAGES, Language};
pub use tokens::TokenKind;

pub static TABLES: &[&[Function]] = &[
    debug::BUILTINS,
    documents::BUILTINS,
    headline::BUILTINS,
    matching::BUILTINS,
    queries::BUILTINS,
    rank::BUILTINS,
    rewrite::BUILTINS,
    vectors::BUILTINS,
];
