//! `ts_headline`: excerpts of a document, with the words of a query marked.
//!
//! It first finds the covers, which are the minimal stretches that match the query. It then stretches or cuts the best cover
//! to
//! between MinWords and MaxWords, or with MaxFragments picks several, and avoids ending on a short word or a number.

use std::ops::Range;

use base::{Result, bail, error};
use functions::{Call, Function, builtins};
use types::search::{Operator, Term, TsQuery};
use types::{Env, Type, Value};

use crate::configuration::{Configuration, Word};
use crate::documents::{Piece, pieces};
use crate::matching::{Document, locate, matches};
use crate::tokens::TokenKind;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "ts_headline" [call, args] (config: REGCONFIG, _text: TEXT, query: TSQUERY, options: TEXT = "''") -> TEXT {
        of_any(&Configuration::of(config, call.env)?, call, args[1], &query, options)?
    }
    immutable "ts_headline" [call] (config: REGCONFIG, json: JSONB, query: TSQUERY, options: TEXT = "''") -> JSONB {
        of_any(&Configuration::of(config, call.env)?, call, json, &query, options)?
    }
    immutable "ts_headline" [call] (config: REGCONFIG, json: JSON, query: TSQUERY, options: TEXT = "''") -> JSON {
        of_any(&Configuration::of(config, call.env)?, call, json, &query, options)?
    }
    stable "ts_headline" [call, args] (_text: TEXT, query: TSQUERY, options: TEXT = "''") -> TEXT {
        of_any(&Configuration::current(call.env)?, call, args[0], &query, options)?
    }
    stable "ts_headline" [call] (json: JSONB, query: TSQUERY, options: TEXT = "''") -> JSONB {
        of_any(&Configuration::current(call.env)?, call, json, &query, options)?
    }
    stable "ts_headline" [call] (json: JSON, query: TSQUERY, options: TEXT = "''") -> JSON {
        of_any(&Configuration::current(call.env)?, call, json, &query, options)?
    }
};

/// The headline of a text or a JSON document. In JSON, each string gets its own.
fn of_any(
    configuration: &Configuration,
    call: &Call,
    document: &Value,
    query: &TsQuery,
    options: &str,
) -> Result<Value> {
    let options = Options::parse(options, call.env)?;
    let headline = |text: &str| Highlighter::new(configuration, text, query, &options, call.env)?.headline();
    if call.result_type == Type::TEXT {
        return headline(document.as_str()).map(Value::from);
    }
    let mut json = Vec::new();
    for piece in pieces(document)? {
        call.env.yield_point()?;
        match piece {
            Piece::Key(key) => types::json::put_string(&key, &mut json)?,
            Piece::String(text) => types::json::put_string(&headline(&text)?, &mut json)?,
            Piece::Number(text) | Piece::Boolean(text) | Piece::Other(text) => json.extend(text.bytes()),
        }
    }
    call.result_type.parse(types::string::validate(&json)?, call.env)
}

struct Options {
    max_words: usize,
    min_words: usize,
    /// A word of no more bytes is a poor end for an excerpt.
    short_word: usize,
    max_fragments: usize,
    shows_all: bool,
    start_mark: String,
    stop_mark: String,
    delimiter: String,
}

/// Takes a name or a value off the front of a list of options.
fn take_item(rest: &mut &str) -> Option<String> {
    let Some(quote) = rest.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let item;
        (item, *rest) =
            rest.split_at(rest.find(|c: char| c.is_whitespace() || c == ',' || c == '=').unwrap_or(rest.len()));
        return Some(item.to_owned()).filter(|item| !item.is_empty());
    };
    let mut pieces = Vec::new();
    while let Some(quoted) = rest.strip_prefix(quote) {
        let piece;
        (piece, *rest) = quoted.split_once(quote)?;
        pieces.push(piece);
    }
    Some(pieces.join(&quote.to_string()))
}

fn take_option(rest: &mut &str) -> Option<(String, String)> {
    let name = take_item(rest)?;
    *rest = rest.trim_start().strip_prefix('=')?.trim_start();
    if rest.starts_with(['"', '\'']) {
        return Some((name, take_item(rest)?));
    }
    let value;
    (value, *rest) = rest.split_at(rest.find(|c: char| c.is_whitespace() || c == ',').unwrap_or(rest.len()));
    Some((name, value.to_owned()))
}

impl Options {
    fn parse(text: &str, env: &dyn Env) -> Result<Options> {
        let (mut rest, mut numbers, mut shows_all) = (text, [35, 15, 3, 0], false);
        let mut texts = ["<b>", "</b>", " ... "].map(str::to_owned);
        while let next = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',')
            && !next.is_empty()
        {
            rest = next;
            let (name, value) = take_option(&mut rest)
                .ok_or_else(|| error!(SYNTAX_ERROR, "invalid parameter list format: \"{text}\""))?;
            let among = |known: &[&str]| known.iter().position(|it| name.eq_ignore_ascii_case(it));
            if let Some(at) = among(&["MaxWords", "MinWords", "ShortWord", "MaxFragments"]) {
                numbers[at] = Type::INT4.parse(&value, env)?.as_int();
            } else if let Some(at) = among(&["StartSel", "StopSel", "FragmentDelimiter"]) {
                texts[at] = value;
            } else if among(&["HighlightAll"]).is_some() {
                shows_all = types::scalar::parse_bool(&value) == Some(true);
            } else {
                bail!(INVALID_PARAMETER_VALUE, "unrecognized headline parameter: \"{name}\"");
            }
        }
        if !shows_all && (!(1..numbers[0]).contains(&numbers[1]) || numbers.iter().any(|&number| number < 0)) {
            bail!(
                INVALID_PARAMETER_VALUE,
                "MinWords must be positive and less than MaxWords, and no option may be negative"
            );
        }
        let [max_words, min_words, short_word, max_fragments] = numbers.map(|it| it.max(0) as usize);
        let [start_mark, stop_mark, delimiter] = texts;
        Ok(Options { max_words, min_words, short_word, max_fragments, shows_all, start_mark, stop_mark, delimiter })
    }
}

impl Document for &[Word<'_>] {
    fn find(&self, term: &Term) -> Option<Vec<usize>> {
        Some(
            self.iter()
                .filter(|word| word.lexeme.as_ref().is_some_and(|it| term.matches(it)))
                .map(|word| word.position)
                .collect(),
        )
    }
}

/// A document that is being highlighted. An excerpt is a range of its tokens.
struct Highlighter<'a> {
    tokens: Vec<Word<'a>>,
    is_hit: Vec<bool>,
    query: &'a TsQuery<'a>,
    options: &'a Options,
    env: &'a dyn Env,
}

impl<'a> Highlighter<'a> {
    fn new(
        configuration: &Configuration,
        text: &'a str,
        query: &'a TsQuery,
        options: &'a Options,
        env: &'a dyn Env,
    ) -> Result<Self> {
        let mut tokens = Vec::new();
        let mut is_hit = Vec::new();
        let terms = Vec::from_iter(query.terms());
        for token in configuration.words(text) {
            env.yield_point()?;
            types::check_size(size_of_val(&tokens[..]))?;
            is_hit.push(token.lexeme.as_ref().is_some_and(|it| terms.iter().any(|term| term.matches(it))));
            tokens.push(token);
        }
        Ok(Highlighter { tokens, is_hit, query, options, env })
    }

    fn headline(&self) -> Result<String> {
        let excerpts = match self.options {
            Options { max_fragments: 1.., .. } => self.fragments()?,
            Options { shows_all: true, .. } => Vec::from_iter(Some(0..self.tokens.len())),
            _ => vec![self.best_excerpt()?],
        };
        let mut text = String::new();
        for (number, excerpt) in excerpts.iter().enumerate() {
            if number > 0 && excerpts[number - 1].end < excerpt.start {
                text += &self.options.delimiter;
            }
            for at in excerpt.clone().filter(|&at| !self.tokens[at].kind.is_compound()) {
                match &self.tokens[at] {
                    Word { kind: TokenKind::Tag, .. } if !self.options.shows_all => text.push(' '),
                    token if self.is_hit[at] => {
                        text.extend([&self.options.start_mark, token.text, &self.options.stop_mark])
                    }
                    token => text += token.text,
                }
                types::check_size(text.len())?;
            }
        }
        Ok(text)
    }

    /// One if the token counts as a word.
    fn words_at(&self, at: usize) -> usize {
        usize::from(
            !(self.tokens[at].kind.is_compound() || matches!(self.tokens[at].kind, TokenKind::Blank | TokenKind::Tag)),
        )
    }

    fn is_poor_end(&self, at: usize) -> bool {
        use TokenKind::{Entity, Float, Protocol, Scientific, Signed, Unsigned, Version};
        let Word { kind, text, .. } = self.tokens[at];
        let is_dull = self.words_at(at) == 0
            || matches!(kind, Entity | Float | Protocol | Scientific | Signed | Unsigned | Version);
        (is_dull || text.len() <= self.options.short_word) && !self.is_hit[at]
    }

    /// The query in conjunctive form: an excerpt must contain one span from each list. A span is the first and the last
    /// position of a match of a term or a phrase. `None` if the document does not match.
    fn requirements(&self, query: &TsQuery) -> Result<Option<Vec<Vec<[usize; 2]>>>> {
        base::stack::check()?;
        Ok(match query {
            TsQuery::Not(inner) => self.requirements(inner)?.is_none().then(Vec::new),
            TsQuery::Binary(Operator::And, sides) => {
                self.requirements(&sides[0])?.zip(self.requirements(&sides[1])?).map(|(a, b)| [a, b].concat())
            }
            TsQuery::Binary(Operator::Or, sides) => {
                match (self.requirements(&sides[0])?, self.requirements(&sides[1])?) {
                    (Some(a), Some(b)) if !a.is_empty() && !b.is_empty() && a.len() * b.len() <= self.tokens.len() => {
                        let either = |(a, b): (&Vec<_>, &Vec<_>)| {
                            Vec::from_iter(std::collections::BTreeSet::from_iter(a.iter().chain(b).copied()))
                        };
                        Some(a.iter().flat_map(|a| b.iter().map(move |b| (a, b))).map(either).collect())
                    }
                    (a, b) => a.into_iter().chain(b).max_by_key(|it| !it.is_empty()),
                }
            }
            _ => locate(query, &&self.tokens[..])?.filter(|positions| positions.exist()).map(|positions| {
                if positions.is_inverted {
                    return Vec::new();
                }
                vec![positions.ends.iter().map(|&end| [end.saturating_sub(positions.width), end]).collect()]
            }),
        })
    }

    /// The shortest excerpts that match the query.
    fn covers(&self) -> Result<Vec<Range<usize>>> {
        let required = self.requirements(self.query)?.unwrap_or_default();
        let mut covers = Vec::new();
        let mut start = 0;
        let next_end = |all: &Vec<[usize; 2]>, start| all.get(all.partition_point(|it| it[0] < start)).map(|it| it[1]);
        while let Some(ends) = required.iter().map(|all| next_end(all, start)).collect::<Option<Vec<_>>>()
            && let Some(&end) = ends.iter().max()
        {
            self.env.yield_point()?;
            let last_start = |all: &Vec<[usize; 2]>| {
                all[..all.partition_point(|it| it[0] <= end)].iter().rfind(|it| it[1] <= end).map(|it| it[0])
            };
            start = required.iter().filter_map(last_start).min().unwrap_or(end).max(start);
            let within = self.tokens.partition_point(|it| it.position < start)
                ..self.tokens.partition_point(|it| it.position <= end);
            if let Some((first, last)) =
                within.clone().find(|&at| self.is_hit[at]).zip(within.clone().rfind(|&at| self.is_hit[at]))
                && matches(self.query, &&self.tokens[first..=last])?
            {
                covers.push(first..last + 1);
            }
            start += 1;
        }
        Ok(covers)
    }

    /// The document's first words, for when nothing matches.
    fn opening(&self) -> Range<usize> {
        0..self.take_words(0..self.tokens.len(), self.options.min_words).0.end
    }

    /// As much of the front of `tokens` as has so many words, and how many it has.
    fn take_words(&self, tokens: Range<usize>, most: usize) -> (Range<usize>, usize) {
        let (mut end, mut words) = (tokens.start, 0);
        while end < tokens.end && words < most {
            (end, words) = (end + 1, words + self.words_at(end));
        }
        (tokens.start..end, words)
    }

    fn hits(&self, excerpt: &Range<usize>) -> usize {
        self.is_hit[excerpt.clone()].iter().filter(|&&is_hit| is_hit).count()
    }

    /// A whole cover is best, then the most hits, then a good end.
    fn best_excerpt(&self) -> Result<Range<usize>> {
        let scored = self.covers()?.into_iter().map(|cover| {
            let excerpt = self.fitted(&cover);
            ((excerpt.end >= cover.end, self.hits(&excerpt), !self.is_poor_end(excerpt.end - 1)), excerpt)
        });
        Ok(scored.rev().max_by_key(|it| it.0).map_or_else(|| self.opening(), |it| it.1))
    }

    /// Stretches or cuts a cover to the allowed number of words, with good ends if possible.
    fn fitted(&self, cover: &Range<usize>) -> Range<usize> {
        let &Options { max_words, min_words, .. } = self.options;
        let (Range { mut start, mut end }, mut words) = self.take_words(cover.clone(), max_words);
        if words == max_words {
            while words > min_words && self.is_poor_end(end - 1) {
                (end, words) = (end - 1, words - self.words_at(end - 1));
            }
            return start..end;
        }
        while end < self.tokens.len() && words < max_words && (words < min_words || self.is_poor_end(end - 1)) {
            (end, words) = (end + 1, words + self.words_at(end));
        }
        let is_short = words < min_words;
        while is_short && start > 0 && words < max_words && (words < min_words || self.is_poor_end(start)) {
            (start, words) = (start - 1, words + self.words_at(start - 1));
        }
        start..end
    }

    /// The pieces of covers that have the most hits, each widened as far as it may be.
    fn fragments(&self) -> Result<Vec<Range<usize>>> {
        let (mut candidates, mut chosen) = (Vec::new(), Vec::<Range<usize>>::new());
        for mut rest in self.covers()? {
            while let Some(first) = rest.clone().find(|&at| self.is_hit[at]) {
                let taken = self.take_words(first..rest.end, self.options.max_words.max(1)).0;
                let last = taken.clone().rfind(|&at| self.is_hit[at]).unwrap_or(first);
                candidates.push(self.take_words(first..last + 1, usize::MAX));
                rest.start = last + 1;
            }
        }
        candidates.sort_by_key(|(piece, words)| (std::cmp::Reverse(self.hits(piece)), *words));
        for (piece, words) in candidates {
            self.env.yield_point()?;
            if chosen.len() < self.options.max_fragments
                && chosen.iter().all(|other| other.end <= piece.start || piece.end <= other.start)
            {
                let place = chosen.partition_point(|other| other.end <= piece.start);
                let room = chosen[..place].last().map_or(0, |it| it.end)
                    ..chosen.get(place).map_or(self.tokens.len(), |it| it.start);
                chosen.insert(place, self.widened(piece, words, room));
            }
        }
        Ok(if chosen.is_empty() { vec![self.opening()] } else { chosen })
    }

    fn widened(&self, piece: Range<usize>, own_words: usize, room: Range<usize>) -> Range<usize> {
        let Range { mut start, mut end } = piece.clone();
        let mut words = own_words;
        let most = self.options.max_words;
        while start > room.start && words - own_words < most.saturating_sub(own_words) / 2 {
            (start, words) = (start - 1, words + self.words_at(start - 1));
        }
        while start < piece.start && self.is_poor_end(start) {
            (start, words) = (start + 1, words - self.words_at(start));
        }
        end = self.take_words(end..room.end, most.saturating_sub(words)).0.end;
        while end > piece.end && self.is_poor_end(end - 1) {
            end -= 1;
        }
        start..end
    }
}
