//! Ranking for text search, with the formulas of PostgreSQL's `tsrank.c`. Each occurrence of a term has a weight: by default
//! 0.1, 0.2, 0.4 or 1 for the labels D to A.
//!
//! `ts_rank` scores by term frequency, with diminishing returns: the nth occurrence adds its weight over n^2, and the sum is
//! divided by its limit, pi^2 / 6. One plain occurrence scores 0.1 / 1.645 = 0.061, and two score 0.076. For an AND or a
//! phrase
//! it scores each pair of occurrences by their proximity instead, and combines the pairs like independent probabilities.
//!
//! `ts_rank_cd` is cover density ranking (Clarke, Cormack and Tudhope, "Relevance ranking for one to three term queries"). A
//! cover is a minimal stretch of the document that matches the query. It adds the harmonic mean of its weights, divided by
//! one
//! plus the number of other words in it. For `a & b`, "a b" scores 0.1, and "a x x b" scores 0.1 / 3.

use base::{Result, bail};
use functions::{Function, builtins};
use types::search::{Lexeme, Operator, Position, Term, TsQuery, TsVector, Weight};
use types::{Array, Env};

use crate::matching::{Document, lexemes_of, matches};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "ts_rank" (vector: TSVECTOR, query: TSQUERY, method: INT4 = "0") -> FLOAT4 { rank(DEFAULT_WEIGHTS, vector, &query, method)? }
    immutable "ts_rank" (given: FLOAT4_ARRAY, vector: TSVECTOR, query: TSQUERY, method: INT4 = "0") -> FLOAT4 {
        rank(weights(given)?, vector, &query, method)?
    }
    immutable "ts_rank_cd" [call] (vector: TSVECTOR, query: TSQUERY, method: INT4 = "0") -> FLOAT4 {
        cover_density(DEFAULT_WEIGHTS, vector, &query, method, call.env)?
    }
    immutable "ts_rank_cd" [call] (given: FLOAT4_ARRAY, vector: TSVECTOR, query: TSQUERY, method: INT4 = "0") -> FLOAT4 {
        cover_density(weights(given)?, vector, &query, method, call.env)?
    }
};

/// The weights of the labels D, C, B and A.
type Weights = [f32; 4];
const DEFAULT_WEIGHTS: Weights = [0.1, 0.2, 0.4, 1.0];

/// The bits of the normalization argument. Each divides the rank by something.
mod by {
    pub const LOG_OF_LENGTH: i64 = 1;
    pub const LENGTH: i64 = 2;
    pub const SPREAD: i64 = 4;
    pub const LEXEMES: i64 = 8;
    pub const LOG_OF_LEXEMES: i64 = 16;
    pub const ITSELF_PLUS_ONE: i64 = 32;
}

fn weights(given: &Array) -> Result<Weights> {
    if given.dims.len() != 1 || given.items.len() < DEFAULT_WEIGHTS.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "array of weight must be one-dimensional, with four items");
    }
    let mut weights = DEFAULT_WEIGHTS;
    for (weight, item) in weights.iter_mut().zip(&given.items) {
        match *item {
            types::Value::Float(x) if x > 1.0 => bail!(INVALID_PARAMETER_VALUE, "weight out of range"),
            types::Value::Float(x) => *weight = if x >= 0.0 { x as f32 } else { *weight },
            _ => bail!(NULL_VALUE_NOT_ALLOWED, "array of weight must not contain nulls"),
        }
    }
    Ok(weights)
}

/// The divisors that a normalization asks for, in order. `log_of_length` differs between the two ranks.
fn divisors(
    vector: TsVector,
    method: i64,
    log_of_length: fn(f64) -> f64,
    spread: Option<f64>,
) -> impl Iterator<Item = f64> {
    let (mut length, mut lexemes) = (0.0, 0.0);
    if method & !(by::SPREAD | by::ITSELF_PLUS_ONE) != 0 {
        for lexeme in vector.lexemes() {
            length += lexeme.positions().len().max(1) as f64;
            lexemes += 1.0;
        }
    }
    let all = [
        (by::LOG_OF_LENGTH, log_of_length(length + 1.0)),
        (by::LENGTH, length),
        (by::SPREAD, spread.unwrap_or(1.0)),
        (by::LEXEMES, lexemes),
        (by::LOG_OF_LEXEMES, (lexemes + 1.0).log2()),
    ];
    all.into_iter().filter(move |&(bit, divisor)| method & bit != 0 && divisor > 0.0).map(|(_, divisor)| divisor)
}

fn rank(weights: Weights, vector: TsVector, query: &TsQuery, method: i64) -> Result<f64> {
    let mut terms = Vec::from_iter(query.terms());
    terms.sort_by_key(|term| (term.word.len(), &term.word));
    terms.dedup_by_key(|term| &term.word);
    let raw = match query {
        _ if terms.is_empty() || vector.lexemes().next().is_none() => return Ok(0.0),
        TsQuery::Binary(Operator::And | Operator::Phrase(_), _) if terms.len() > 1 => {
            by_proximity(weights, vector, &terms)?
        }
        _ => by_frequency(weights, vector, &terms)?,
    };
    let rank = divisors(vector, method, f64::log2, None).fold(raw, |rank, divisor| (f64::from(rank) / divisor) as f32);
    Ok(if method & by::ITSELF_PLUS_ONE != 0 { rank / (rank + 1.0) } else { rank }.into())
}

/// A lexeme's positions. A stripped lexeme counts as occurring once, far off, with the lowest weight.
fn positions(lexeme: Lexeme) -> Vec<Position> {
    if lexeme.positions().len() == 0 {
        return vec![Position::new(Position::LAST, Weight::D)];
    }
    lexeme.positions().collect()
}

fn by_frequency(weights: Weights, vector: TsVector, terms: &[&Term]) -> Result<f32> {
    /// The sum of the reciprocals of all squares.
    const LIMIT: f64 = 1.644_934_066_85;
    let mut rank = 0.0f32;
    for lexeme in terms.iter().flat_map(|term| lexemes_of(vector, term)) {
        runtime::yield_point()?;
        let mut sum = 0.0f32;
        // The heaviest occurrence counts in full, wherever it comes.
        let (mut max_weight, mut its_square) = (-1.0f32, 1.0f32);
        for (at, number) in positions(lexeme).into_iter().zip(1u32..) {
            let (weight, square) = (weights[at.weight() as usize], (number * number) as f32);
            sum += weight / square;
            if weight > max_weight {
                (max_weight, its_square) = (weight, square);
            }
        }
        rank = (f64::from(rank) + f64::from(max_weight + sum - max_weight / its_square) / LIMIT) as f32;
    }
    Ok(rank / terms.len() as f32)
}

fn by_proximity(weights: Weights, vector: TsVector, terms: &[&Term]) -> Result<f32> {
    let proximity = |distance: usize| {
        if distance > 100 { 1e-30 } else { (1.0 / (1.005 + 0.05 * (distance as f64 / 1.5 - 2.0).exp())) as f32 }
    };
    let (mut rank, mut earlier) = (None::<f32>, Vec::<Lexeme>::new());
    for term in terms {
        runtime::yield_point()?;
        for lexeme in lexemes_of(vector, term) {
            for &other in &earlier {
                runtime::yield_point()?;
                let is_unplaced = lexeme.positions().len() == 0 || other.positions().len() == 0;
                for (a, b) in
                    positions(lexeme).into_iter().flat_map(|a| positions(other).into_iter().map(move |b| (a, b)))
                {
                    let distance = match a.number().abs_diff(b.number()) {
                        0 if is_unplaced => Position::LAST,
                        0 => continue,
                        distance => distance,
                    };
                    let pair =
                        f64::from(weights[a.weight() as usize] * weights[b.weight() as usize] * proximity(distance))
                            .sqrt() as f32;
                    rank = Some(
                        rank.map_or(pair, |rank| (1.0 - (1.0 - f64::from(rank)) * (1.0 - f64::from(pair))) as f32),
                    );
                }
            }
        }
        earlier.extend(lexemes_of(vector, term).last());
    }
    Ok(rank.unwrap_or(1e-20))
}

/// Some consecutive occurrences of a query's terms.
struct Extent<'a>(&'a [(Position, &'a str)]);

impl Document for Extent<'_> {
    fn find(&self, term: &Term) -> Option<Vec<usize>> {
        let mut found = Vec::from_iter(
            self.0.iter().filter(|(at, word)| term.matches(word) && term.admits(at.weight())).map(|it| it.0.number()),
        );
        found.dedup();
        Some(found)
    }
}

fn cover_density(weights: Weights, vector: TsVector, query: &TsQuery, method: i64, env: &dyn Env) -> Result<f64> {
    let mut found = Vec::new();
    for (term, lexeme) in query.terms().flat_map(|term| lexemes_of(vector, term).map(move |lexeme| (term, lexeme))) {
        env.yield_point()?;
        types::check_size(size_of_val(&found[..]))?;
        found.extend(lexeme.positions().filter(|at| term.admits(at.weight())).map(|at| (at, lexeme.word)));
    }
    found.sort_by_key(|&(at, word)| (at.number(), at.weight(), word));
    found.dedup();
    let first_match = |stretches: &mut dyn Iterator<Item = (usize, usize)>| -> Result<_> {
        for (first, last) in stretches {
            env.yield_point()?;
            if matches(query, &Extent(&found[first..=last]))? {
                return Ok(Some((first, last)));
            }
        }
        Ok(None)
    };
    let mut start = 0;
    let mut rank = 0.0;
    let mut covers = 0.0;
    // The sum of the reciprocal distances between neighbouring covers.
    let mut closeness = 0.0;
    let mut previous_middle = None;
    // A cover is found by extending forwards until the query matches, and then backwards from that end.

    while let Some((_, last)) = first_match(&mut (start..found.len()).map(|last| (start, last)))? {
        let first = first_match(&mut (start..=last).rev().map(|first| (first, last)))?.map_or(start, |it| it.0);
        let (from, to) = (found[first].0.number(), found[last].0.number());
        let reciprocals: f64 =
            found[first..=last].iter().map(|it| 1.0 / f64::from(weights[it.0.weight() as usize])).sum();
        let others = (to - from).checked_sub(last - first).unwrap_or((last - first) / 2);
        rank += (last - first + 1) as f64 / reciprocals / (1 + others) as f64;
        let middle = (from + to) as f64 / 2.0;
        if let Some(previous) = previous_middle
            && middle > previous
        {
            closeness += 1.0 / (middle - previous);
        }
        previous_middle = Some(middle);
        covers += 1.0;
        start = first + 1;
    }
    let rank = divisors(vector, method, f64::ln, (closeness > 0.0).then(|| covers / closeness))
        .fold(rank, |rank, divisor| rank / divisor);
    Ok((if method & by::ITSELF_PLUS_ONE != 0 { rank / (rank + 1.0) } else { rank } as f32).into())
}
