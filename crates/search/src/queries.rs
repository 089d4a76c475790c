//! Makes queries out of texts, and out of other queries.

use base::{Result, error};
use functions::{Function, builtins};
use types::search::{MAX_DISTANCE, NodeCounter, Operator, Term, TsQuery};
use types::{Env, Value};

use crate::configuration::Configuration;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "to_tsquery" [call] (config: REGCONFIG, text: TEXT) -> TSQUERY { finish(parse_with_operators(&Configuration::of(config, call.env)?, text)?, call.env)? }
    stable "to_tsquery" [call] (text: TEXT) -> TSQUERY { finish(parse_with_operators(&Configuration::current(call.env)?, text)?, call.env)? }
    immutable "plainto_tsquery" [call] (config: REGCONFIG, text: TEXT) -> TSQUERY {
        finish(plain(&Configuration::of(config, call.env)?, text, Operator::And)?, call.env)?
    }
    stable "plainto_tsquery" [call] (text: TEXT) -> TSQUERY { finish(plain(&Configuration::current(call.env)?, text, Operator::And)?, call.env)? }
    immutable "phraseto_tsquery" [call] (config: REGCONFIG, text: TEXT) -> TSQUERY {
        finish(plain(&Configuration::of(config, call.env)?, text, NEXT)?, call.env)?
    }
    stable "phraseto_tsquery" [call] (text: TEXT) -> TSQUERY { finish(plain(&Configuration::current(call.env)?, text, NEXT)?, call.env)? }
    immutable "websearch_to_tsquery" [call] (config: REGCONFIG, text: TEXT) -> TSQUERY { finish(parse_websearch(&Configuration::of(config, call.env)?, text)?, call.env)? }
    stable "websearch_to_tsquery" [call] (text: TEXT) -> TSQUERY { finish(parse_websearch(&Configuration::current(call.env)?, text)?, call.env)? }

    immutable "tsquery_and" operator "&&" (a: TSQUERY, b: TSQUERY) -> TSQUERY { join(Operator::And, a, b).value()? }
    immutable "tsquery_or" operator "||" (a: TSQUERY, b: TSQUERY) -> TSQUERY { join(Operator::Or, a, b).value()? }
    immutable "tsquery_phrase" operator "<->" (a: TSQUERY, b: TSQUERY) -> TSQUERY { join(NEXT, a, b).value()? }
    immutable "tsquery_phrase" (a: TSQUERY, b: TSQUERY, distance: INT4) -> TSQUERY { join(Operator::phrase(distance)?, a, b).value()? }
    immutable "tsquery_not" operator "!!" (query: TSQUERY) -> TSQUERY { negated(query).value()? }
    immutable "tsq_mcontains" operator "@>" (a: TSQUERY, b: TSQUERY) -> BOOL { has_all_terms(&a, &b) }
    immutable "tsq_mcontained" operator "<@" (a: TSQUERY, b: TSQUERY) -> BOOL { has_all_terms(&b, &a) }
    immutable "numnode" (query: TSQUERY) -> INT4 { query.nodes().count() as i32 }
    immutable "querytree" [call] (query: TSQUERY) -> TEXT {
        match (query == TsQuery::Empty, indexable(query)?) {
            (false, TsQuery::Empty) => "T".to_owned(),
            (_, rest) => types::Type::TSQUERY.def().to_text(&rest.value()?, call.env)?,
        }
    }
};

const NEXT: Operator = Operator::Phrase(1);

/// Joins two queries with an operator. An empty side is left out.
pub(crate) fn join<'a>(operator: Operator, left: TsQuery<'a>, right: TsQuery<'a>) -> TsQuery<'a> {
    match (left, right) {
        (TsQuery::Empty, only) | (only, TsQuery::Empty) => only,
        (left, right) => TsQuery::binary(operator, left, right),
    }
}

pub(crate) fn negated(query: TsQuery) -> TsQuery {
    if query == TsQuery::Empty { query } else { TsQuery::Not(Box::new(query)) }
}

fn has_all_terms(whole: &TsQuery, part: &TsQuery) -> bool {
    let words = std::collections::BTreeSet::from_iter(whole.terms().map(|term| &term.word));
    part.terms().all(|term| words.contains(&term.word))
}

/// What is left without the negated parts.
fn indexable(query: TsQuery) -> Result<TsQuery> {
    base::stack::check()?;
    let TsQuery::Binary(operator, sides) = query else {
        return Ok(if let TsQuery::Not(_) = query { TsQuery::Empty } else { query });
    };
    let [left, right] = sides.map(indexable);
    Ok(match (left?, right?) {
        (TsQuery::Empty, _) | (_, TsQuery::Empty) if operator == Operator::Or => TsQuery::Empty,
        (left, right) => join(operator, left, right),
    })
}

/// The lexemes of a term's text, joined by an operator.
fn expand(
    configuration: &Configuration,
    term: &Term,
    operator: Operator,
    size: &mut NodeCounter,
) -> Result<TsQuery<'static>> {
    let (mut query, mut last) = (TsQuery::Empty, 0);
    for word in configuration.words(&term.word) {
        runtime::yield_point()?;
        let (position, Some(word)) = (word.position, word.lexeme) else { continue };
        size.grow()?;
        let operator =
            if operator == NEXT { Operator::Phrase((position - last).min(MAX_DISTANCE) as u16) } else { operator };
        query = join(operator, query, TsQuery::Term(Term { word: word.into(), ..*term }));
        last = position;
    }
    Ok(query)
}

pub(crate) fn plain(configuration: &Configuration, text: &str, operator: Operator) -> Result<TsQuery<'static>> {
    expand(
        configuration,
        &Term { word: text.into(), weights: 0, is_prefix: false },
        operator,
        &mut NodeCounter::default(),
    )
}

fn parse_with_operators(configuration: &Configuration, text: &str) -> Result<TsQuery<'static>> {
    TsQuery::parse(text, &mut |term, size| expand(configuration, &term, NEXT, size))
}

/// Words and quoted phrases, with `or` and `-`. Whatever else could be an operator is ignored.
fn parse_websearch(configuration: &Configuration, text: &str) -> Result<TsQuery<'static>> {
    let is_ignored = |c: char| c.is_whitespace() || "!&|()<".contains(c);
    // The result is `alternatives | required`, where `required` is the AND of the operands since the last `or`.
    let (mut alternatives, mut required) = (TsQuery::Empty, TsQuery::Empty);
    let mut negations = 0;
    let mut size = NodeCounter::default();
    let (mut rest, mut follows_operand) = (text.trim_start_matches(is_ignored), false);
    while !rest.is_empty() {
        size.grow()?;
        let after_or =
            rest.get(..2).filter(|word| follows_operand && word.eq_ignore_ascii_case("or")).map(|_| &rest[2..]);
        let stands_alone = |after: &&str| {
            let mut chars = after.chars();
            chars.next().is_some_and(|c| !(c.is_alphanumeric() || c == '-' || c == '_'))
                && !chars.as_str().trim().is_empty()
        };
        if let Some(after) = after_or.filter(stands_alone) {
            alternatives = join(Operator::Or, alternatives, std::mem::take(&mut required));
            (rest, follows_operand) = (after, false);
        } else if let Some(after) = rest.strip_prefix('-') {
            (rest, follows_operand, negations) = (after, false, negations + 1);
        } else {
            let word;
            (word, rest) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                None => {
                    let end = rest.char_indices().skip(1).find(|&(_, c)| is_ignored(c) || c == '"' || c == ':');
                    rest.split_at(end.map_or(rest.len(), |(at, _)| at))
                }
            };
            let operand =
                expand(configuration, &Term { word: word.into(), weights: 0, is_prefix: false }, NEXT, &mut size)?;
            required =
                join(Operator::And, required, (0..std::mem::take(&mut negations)).fold(operand, |it, _| negated(it)));
            follows_operand = true;
        }
        rest = rest.trim_start_matches(is_ignored);
    }
    Ok(join(Operator::Or, alternatives, required))
}

fn finish(query: TsQuery, env: &mut dyn Env) -> Result<Value> {
    let (query, _) = without_stop_words(query)?;
    if query == TsQuery::Empty {
        let notice = error!(
            SUCCESSFUL_COMPLETION,
            "text-search query contains only stop words or doesn't contain lexemes, ignored"
        );
        env.notice(notice.severity(base::Severity::Notice));
    }
    query.value()
}

/// Removes stop words, and widens phrase distances to make up for them: `a <-> the <-> b` becomes `a <2> b`. Also returns the
/// distances that were lost at the query's two ends, for an enclosing phrase to add.
fn without_stop_words(query: TsQuery) -> Result<(TsQuery, [usize; 2])> {
    base::stack::check()?;
    let (operator, [left, right]) = match query {
        TsQuery::Not(inner) => return without_stop_words(*inner).map(|(inner, lost)| (negated(inner), lost)),
        TsQuery::Binary(operator, sides) => (operator, sides.map(without_stop_words)),
        leaf => return Ok((leaf, [0; 2])),
    };
    let ((left, [before, after_left]), (right, [before_right, after])) = (left?, right?);
    let own = if let Operator::Phrase(distance) = operator { Some(usize::from(distance)) } else { None };
    Ok(match (left, right, own) {
        (TsQuery::Empty, TsQuery::Empty, _) => (TsQuery::Empty, [own.map_or(0, |own| before + own + after); 2]),
        (TsQuery::Empty, right, _) => (right, [own.map_or(0, |own| before + own) + before_right, after]),
        (left, TsQuery::Empty, _) => (left, [before, after_left + own.map_or(0, |own| own + after)]),
        (left, right, Some(own)) => (
            TsQuery::binary(Operator::Phrase((after_left + own + before_right).min(MAX_DISTANCE) as u16), left, right),
            [before, after],
        ),
        (left, right, None) => (TsQuery::binary(operator, left, right), [0; 2]),
    })
}
