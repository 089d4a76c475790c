//! Whether a document matches a query, and where.
//!
//! AND, OR and NOT need only know whether a term occurs. A phrase needs positions: `a <2> b` shifts the positions of `a` by
//! two, and intersects them with those of `b`. A negation inside a phrase is kept as the complement of a set of positions.

use base::Result;
use functions::{Function, builtins};
use types::search::{Lexeme, Operator, Term, TsQuery, TsVector};
use types::{Env, Value};

use crate::configuration::Configuration;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "ts_match_vq" operator "@@" (vector: TSVECTOR, query: TSQUERY) -> BOOL { matches(&query, &vector)? }
    immutable "ts_match_qv" operator "@@" (query: TSQUERY, vector: TSVECTOR) -> BOOL { matches(&query, &vector)? }
    immutable "ts_match_vq" operator "@@@" (vector: TSVECTOR, query: TSQUERY) -> BOOL { matches(&query, &vector)? }
    immutable "ts_match_qv" operator "@@@" (query: TSQUERY, vector: TSVECTOR) -> BOOL { matches(&query, &vector)? }
    stable "ts_match_tq" operator "@@" [call] (text: TEXT, query: TSQUERY) -> BOOL { matches(&query, &TsVector::of(&vector_of(text, call.env)?))? }
    stable "ts_match_tt" operator "@@" [call] (text: TEXT, words: TEXT) -> BOOL {
        let query = crate::queries::plain(&Configuration::current(call.env)?, words, Operator::And)?;
        matches(&query, &TsVector::of(&vector_of(text, call.env)?))?
    }
};

fn vector_of(text: &str, env: &dyn Env) -> Result<Value> {
    crate::documents::of_texts(&Configuration::current(env)?, [text], env)
}

pub(crate) trait Document {
    /// The positions of a term, in order. `None` if it occurs, but it is not known where.
    fn find(&self, term: &Term) -> Option<Vec<usize>>;
}

pub(crate) fn lexemes_of<'a>(vector: TsVector<'a>, term: &'a Term) -> impl Iterator<Item = Lexeme<'a>> {
    vector.lexemes_from(&term.word).take_while(|lexeme| term.matches(lexeme.word))
}

impl Document for TsVector<'_> {
    fn find(&self, term: &Term) -> Option<Vec<usize>> {
        let mut found = Vec::new();
        for lexeme in lexemes_of(*self, term) {
            if lexeme.positions().len() == 0 {
                return None;
            }
            found.extend(lexeme.positions().filter(|at| term.admits(at.weight())).map(|at| at.number()));
        }
        found.sort_unstable();
        found.dedup();
        Some(found)
    }
}

pub(crate) fn matches(query: &TsQuery, document: &dyn Document) -> Result<bool> {
    base::stack::check()?;
    runtime::yield_point()?;
    Ok(match query {
        TsQuery::Empty => false,
        TsQuery::Term(term) => document.find(term).is_none_or(|positions| !positions.is_empty()),
        TsQuery::Not(inner) => !matches(inner, document)?,
        TsQuery::Binary(Operator::And, sides) => matches(&sides[0], document)? && matches(&sides[1], document)?,
        TsQuery::Binary(Operator::Or, sides) => matches(&sides[0], document)? || matches(&sides[1], document)?,
        TsQuery::Binary(Operator::Phrase(_), _) => locate(query, document)?.is_some_and(|positions| positions.exist()),
    })
}

/// Where a part of a phrase matches.
#[derive(Default)]
pub(crate) struct MatchPositions {
    /// The last position of each match, in order.
    pub ends: Vec<usize>,
    /// Whether `ends` is a complement: the part matches at every position except those.
    pub is_inverted: bool,
    /// How far before its end a match starts.
    pub width: usize,
}

impl MatchPositions {
    pub fn exist(&self) -> bool {
        self.is_inverted || !self.ends.is_empty()
    }

    fn shifted(self, by: usize) -> MatchPositions {
        MatchPositions { ends: self.ends.into_iter().map(|end| end + by).collect(), ..self }
    }
}

/// The positions at which a query matches. `None` if that depends on positions that a stripped document lacks.
pub(crate) fn locate(query: &TsQuery, document: &dyn Document) -> Result<Option<MatchPositions>> {
    base::stack::check()?;
    runtime::yield_point()?;
    let (operator, left, right) = match query {
        TsQuery::Empty => return Ok(Some(MatchPositions::default())),
        TsQuery::Term(term) => {
            return Ok(document.find(term).map(|ends| MatchPositions { ends, ..MatchPositions::default() }));
        }
        TsQuery::Not(inner) => {
            return Ok(locate(inner, document)?.map(|it| MatchPositions { is_inverted: !it.is_inverted, ..it }));
        }
        TsQuery::Binary(operator, sides) => (*operator, locate(&sides[0], document)?, locate(&sides[1], document)?),
    };
    let absent = [&left, &right].map(|side| side.as_ref().is_some_and(|positions| !positions.exist()));
    if absent == [true; 2] || (operator != Operator::Or && absent.contains(&true)) {
        return Ok(Some(MatchPositions::default()));
    }
    let (Some(left), Some(right)) = (left, right) else { return Ok(None) };
    let [left_width, right_width] = [&left, &right].map(|side| if side.exist() { side.width } else { 0 });
    let (width, left, right) = match operator {
        Operator::Phrase(distance) => {
            let gap = usize::from(distance) + right_width;
            (left_width + gap, left.shifted(gap), right)
        }
        _ => {
            let width = left_width.max(right_width);
            (width, left.shifted(width - left_width), right.shifted(width - right_width))
        }
    };
    let combine = |a: bool, b: bool| if operator == Operator::Or { a || b } else { a && b };
    let holds = |side: &MatchPositions, end: &usize| side.ends.binary_search(end).is_ok() != side.is_inverted;
    let is_inverted = combine(left.is_inverted, right.is_inverted);
    let mut ends = [&left.ends[..], &right.ends].concat();
    ends.sort_unstable();
    ends.dedup();
    ends.retain(|end| combine(holds(&left, end), holds(&right, end)) != is_inverted);
    Ok(Some(MatchPositions { ends, is_inverted, width }))
}
