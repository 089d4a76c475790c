//! Inverted indexes: the tokens that a value is indexed under, and the tokens that a condition searches for. These are the
//! `extractValue` and `extractQuery` functions of PostgreSQL's GIN operator classes.
//!
//! The index has an entry for each token of each row. A condition becomes a [`TokenQuery`] that every matching row satisfies:
//!
//! ```text
//! value                      tokens                         condition        token query
//! ARRAY[1, 2]                1, 2                           && ARRAY[2, 3]   2 OR 3
//! '{"a": {"b": 1}}'::jsonb   key a, hash(a, b, 1)           ? 'a'            key a
//! 'fat cat'::tsvector        cat, fat                       @@ 'cat & !rat'  cat
//! 'cat', by trigrams         "  c", " ca", "cat", "at "     LIKE '%cat%'     "cat"
//! ```
//!
//! The index is lossy: a row that it finds may not match, and is always rechecked. That lets tokens be truncated, or be
//! hashes.

mod cells;
mod jsonpath;

use std::ops::Bound;

use base::Result;
use types::cost::offload_if_heavy;
use types::json::{JsonType, Jsonb};
use types::key::KeyColumn;
use types::search::{Operator, TsQuery, TsVector};
use types::{Env, Order, Type, Value, oid};

use self::cells::Span;
use crate::trigrams::{self, Threshold, Trigram};

const MAX_TOKEN_BYTES: usize = 256;

/// An operator class: how values are turned into tokens, and which operators those can serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvertedOpClass {
    /// The items of an array that has this order.
    Elements(Order),
    /// The paths to the scalars of `jsonb` or `hstore`, and with `has_keys` its outermost keys too.
    Paths {
        has_keys: bool,
    },
    Lexemes,
    Trigrams,
    /// The [cell](cells) of a range or a multirange whose bounds have this order, and that of a network.
    Ranges(Order),
    Networks,
    /// The value itself.
    Scalar(Order),
}

/// The tokens that a row must have if it is to match a condition.
#[derive(Debug, PartialEq)]
pub enum TokenQuery {
    /// The tokens cannot narrow the search, so every row must be checked.
    FullScan,
    /// A key in this range. Each bound stands for all the keys that start with it.
    Keys(Bound<Vec<u8>>, Bound<Vec<u8>>),
    /// A key in one of these ranges, each from a prefix to another. They ascend, and most hold no key.
    Ranges(Vec<[Vec<u8>; 2]>),
    All(Vec<TokenQuery>),
    AtLeast(usize, Vec<TokenQuery>),
}

impl TokenQuery {
    fn all(mut parts: Vec<TokenQuery>) -> TokenQuery {
        parts.retain(|part| *part != TokenQuery::FullScan);
        if parts.len() > 1 { TokenQuery::All(parts) } else { parts.pop().unwrap_or(TokenQuery::FullScan) }
    }

    fn any(mut parts: Vec<TokenQuery>) -> TokenQuery {
        parts.dedup();
        if parts.contains(&TokenQuery::FullScan) {
            TokenQuery::FullScan
        } else if parts.len() == 1 {
            parts.remove(0)
        } else {
            TokenQuery::AtLeast(1, parts)
        }
    }
}

/// One column of an index.
#[derive(Clone, Copy, Debug)]
pub struct InvertedColumn {
    pub number: u8,
    pub class: InvertedOpClass,
}

impl InvertedOpClass {
    /// `name` is that of an operator class other than the type's default. `is_spatial` for GiST and SP-GiST.
    pub fn of(name: Option<&str>, ty: Type, is_spatial: bool) -> InvertedOpClass {
        // An operand is told for a range, a multirange or an element by its shape.
        let is_plain = |bound: &Type| {
            !bound.base().is_array() && bound.base().subtype().is_none() && bound.base().range().is_none()
        };
        let bound = ty.base().range().unwrap_or(ty.base()).subtype().filter(is_plain);
        match (name, ty.base().oid) {
            _ if is_spatial && let Some(bound) = bound => InvertedOpClass::Ranges(bound.def().order()),
            (None | Some("inet_ops"), oid::INET | oid::CIDR) if is_spatial => InvertedOpClass::Networks,
            (Some("gin_trgm_ops" | "gist_trgm_ops"), _) => InvertedOpClass::Trigrams,
            (_, oid::JSONB | oid::HSTORE) => InvertedOpClass::Paths { has_keys: name != Some("jsonb_path_ops") },
            (_, oid::TSVECTOR) => InvertedOpClass::Lexemes,
            _ if ty.base().element().is_some() => {
                // Under a deterministic collation only identical texts are equal, so their bytes serve as tokens.
                InvertedOpClass::Elements(
                    Order::Array.collated(ty.def().collation().filter(|it| !it.spec().deterministic)),
                )
            }
            _ => InvertedOpClass::Scalar(ty.def().order()),
        }
    }

    /// Whether an index of this class can narrow a search for `value operator operand`.
    pub fn serves(self, operator: &str) -> bool {
        match self {
            InvertedOpClass::Elements(_) => matches!(operator, "@>" | "<@" | "&&" | "="),
            InvertedOpClass::Paths { has_keys } => {
                matches!(operator, "@>" | "@?" | "@@") || (has_keys && matches!(operator, "?" | "?|" | "?&"))
            }
            InvertedOpClass::Lexemes => matches!(operator, "@@" | "@@@"),
            InvertedOpClass::Trigrams => matches!(operator, "~~" | "~~*" | "~" | "~*" | "=" | "%" | "%>" | "%>>"),
            InvertedOpClass::Ranges(_) => {
                matches!(operator, "&&" | "@>" | "<@" | "=" | "-|-" | "<<" | ">>" | "&<" | "&>")
            }
            InvertedOpClass::Networks => matches!(operator, "&&" | "<<" | "<<=" | ">>" | ">>=" | "="),
            InvertedOpClass::Scalar(_) => matches!(operator, "=" | "<" | "<=" | ">" | ">="),
        }
    }
}

/// The operator that says the same with its sides swapped, among those that some class serves.
pub fn commuted(operator: &str) -> Option<&'static str> {
    const PAIRS: [[&str; 2]; 13] = [
        ["<<", ">>"],
        ["<<=", ">>="],
        ["-|-"; 2],
        ["@>", "<@"],
        ["<", ">"],
        ["<=", ">="],
        ["<%", "%>"],
        ["<<%", "%>>"],
        ["&&"; 2],
        ["="; 2],
        ["@@"; 2],
        ["@@@"; 2],
        ["%"; 2],
    ];
    let [a, b] = PAIRS.into_iter().find(|pair| pair.contains(&operator))?;
    Some(if a == operator { b } else { a })
}

fn key_form(order: Order, value: &Value) -> Vec<u8> {
    let mut key = Vec::new();
    KeyColumn::ascending(order).encode(value, &mut key);
    key
}

/// The tokens of an array's elements, leaving out NULLs. An array with no such token is indexed under the empty one.
fn elements(order: Order, array: &Value) -> impl Iterator<Item = Vec<u8>> {
    let array = array.as_array();
    array.items.iter().filter(|item| !item.is_null()).map(move |item| key_form(order.of_items(array), item))
}

fn trigram_token(trigram: Trigram) -> Vec<u8> {
    String::from_iter(trigram.map(trigrams::caseless)).into_bytes()
}

fn key_token(key: &str) -> Vec<u8> {
    [b"k", key.as_bytes()].concat()
}

/// An FNV-1a hash of the keys that lead to a part of a document. Arrays on the way do not count, as they do not in containment.
#[derive(Clone, Copy)]
struct KeyPath(u64);

impl KeyPath {
    const ROOT: KeyPath = KeyPath(0xCBF2_9CE4_8422_2325);

    fn then(self, bytes: &[u8]) -> KeyPath {
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
        KeyPath(bytes.iter().chain(&[0xFF]).fold(self.0, mix))
    }

    /// The token of a scalar that these keys lead to.
    fn token(self, scalar: Jsonb) -> Vec<u8> {
        let KeyPath(hash) = match scalar.json_type() {
            JsonType::Number => self.then(&key_form(Order::Jsonb, &scalar.into())),
            _ => self.then(scalar.bytes()),
        };
        [&b"p"[..], &hash.to_be_bytes()].concat()
    }
}

/// A token for each scalar of a document.
fn paths(document: &Value) -> Vec<Vec<u8>> {
    let mut pending = vec![(KeyPath::ROOT, Jsonb::of(document))];
    let mut found = Vec::new();
    while let Some((path, json)) = pending.pop() {
        pending.extend(json.elements().map(|element| (path, element)));
        pending.extend(json.members().map(|(key, value)| (path.then(key.as_bytes()), value)));
        if !matches!(json.json_type(), JsonType::Array | JsonType::Object) {
            found.push(path.token(json));
        }
    }
    found
}

/// Appends the index keys of a row, sorted and without duplicates.
pub fn pack<'a>(values: impl Iterator<Item = (InvertedColumn, &'a Value)>, packed: &mut Vec<u8>) {
    // A key begins with its column's number, so each column's keys can be sorted by themselves.
    for (column, value) in values {
        offload_if_heavy(value.cost(), || column.append_keys(value, packed));
    }
}

/// The length of the first of some [packed](pack) keys.
#[inline]
pub fn first_key_bytes(packed: &[u8]) -> usize {
    packed.iter().skip(1).position(|&byte| byte == 0).map_or(packed.len(), |end| end + 2)
}

impl InvertedColumn {
    /// Appends the prefix that is shared by the keys of all tokens that start with `token`. The bytes 0 and 1 are escaped.
    fn append_prefix(self, token: &[u8], out: &mut Vec<u8>) {
        out.push(self.number);
        for &byte in &token[..token.len().min(MAX_TOKEN_BYTES)] {
            if byte <= 1 { out.extend([1, byte + 1]) } else { out.push(byte) }
        }
    }

    fn key_prefix(self, token: &[u8]) -> Vec<u8> {
        let mut key = Vec::with_capacity(token.len().min(MAX_TOKEN_BYTES) + 2);
        self.append_prefix(token, &mut key);
        key
    }

    /// The index key of a token: the column's number, the token and a zero, so that no key is a prefix of another.
    fn key(self, token: &[u8]) -> Vec<u8> {
        let mut key = self.key_prefix(token);
        key.push(0);
        key
    }

    /// Appends the keys of a value, sorted and without duplicates.
    fn append_keys(self, value: &Value, packed: &mut Vec<u8>) {
        let mut append = |token: &[u8]| {
            self.append_prefix(token, packed);
            packed.push(0);
        };
        let mut tokens: Vec<Vec<u8>> = match self.class {
            _ if value.is_null() => return,
            InvertedOpClass::Elements(order) => {
                let tokens = Vec::from_iter(elements(order, value));
                if tokens.is_empty() { vec![Vec::new()] } else { tokens }
            }
            InvertedOpClass::Paths { has_keys } => {
                let json = Jsonb::of(value);
                let names =
                    json.members().map(|(key, _)| key).chain(json.elements().chain([json]).filter_map(Jsonb::as_str));
                if has_keys { names.map(key_token).chain(paths(value)).collect() } else { paths(value) }
            }
            InvertedOpClass::Lexemes => TsVector::of(value).lexemes().map(|lexeme| lexeme.word.into()).collect(),
            InvertedOpClass::Trigrams => {
                // These are many and small, and come sorted. UTF-8 keeps the order of characters.
                let mut token = String::new();
                for trigram in trigrams::indexed(value.as_str()) {
                    token.clear();
                    token.extend(trigram);
                    append(token.as_bytes());
                }
                return;
            }
            InvertedOpClass::Ranges(order) => vec![Span::token(Span::of_range(order, value))],
            InvertedOpClass::Networks => vec![Span::token(Some(Span::of_network(value)))],
            InvertedOpClass::Scalar(order) => vec![key_form(order, value)],
        };
        // Escaping keeps the order of tokens.
        tokens.iter_mut().for_each(|token| token.truncate(MAX_TOKEN_BYTES));
        tokens.sort_unstable();
        tokens.dedup();
        tokens.iter().for_each(|token| append(token));
    }

    fn each(self, tokens: impl IntoIterator<Item = Vec<u8>>) -> Vec<TokenQuery> {
        tokens.into_iter().map(|token| with_prefix(self.key(&token))).collect()
    }

    /// The token query for `value operator operand`. The class must [serve](Class::serves) the operator.
    pub fn token_query(self, operator: &str, operand: &Value, env: &dyn Env) -> Result<TokenQuery> {
        let names =
            || operand.as_array().items.iter().filter(|item| !item.is_null()).map(|item| key_token(item.as_str()));
        let of_trigrams = |trigrams: Vec<Trigram>| self.each(trigrams.into_iter().map(trigram_token));
        Ok(match (self.class, operator) {
            _ if operand.is_null() => TokenQuery::AtLeast(1, Vec::new()),
            (InvertedOpClass::Elements(order), "&&") => TokenQuery::AtLeast(1, self.each(elements(order, operand))),
            (InvertedOpClass::Elements(order), "<@") => {
                TokenQuery::AtLeast(1, self.each(elements(order, operand).chain([Vec::new()])))
            }
            (InvertedOpClass::Elements(order), _) => TokenQuery::All(self.each(elements(order, operand))),
            (InvertedOpClass::Paths { .. }, "?") => with_prefix(self.key(&key_token(operand.as_str()))),
            (InvertedOpClass::Paths { .. }, "?|") => TokenQuery::AtLeast(1, self.each(names())),
            (InvertedOpClass::Paths { .. }, "?&") => TokenQuery::All(self.each(names())),
            (InvertedOpClass::Paths { .. }, "@?") => jsonpath::exists(self, operand.as_str())?,
            (InvertedOpClass::Paths { .. }, "@@") => jsonpath::matches(self, operand.as_str())?,
            (InvertedOpClass::Paths { .. }, _) => TokenQuery::All(self.each(paths(operand))),
            (InvertedOpClass::Lexemes, _) => self.tsquery_tokens(&TsQuery::of(operand)?)?,
            (InvertedOpClass::Trigrams, "~~" | "~~*") => {
                TokenQuery::All(of_trigrams(trigrams::of_like(operand.as_str())))
            }
            (InvertedOpClass::Trigrams, "~" | "~*") => {
                let mut sets = trigrams::of_regex(operand.as_str());
                // What all sets have in common is looked up once.
                let mut common = sets[0].clone();
                common.retain(|trigram| sets.iter().all(|set| set.binary_search(trigram).is_ok()));
                for set in &mut sets {
                    set.retain(|trigram| common.binary_search(trigram).is_err());
                }
                let mut all = of_trigrams(common);
                if !sets.iter().any(Vec::is_empty) {
                    let choices = sets.into_iter().map(|set| TokenQuery::All(of_trigrams(set)));
                    all.push(TokenQuery::AtLeast(1, choices.collect()));
                }
                TokenQuery::All(all)
            }
            (InvertedOpClass::Trigrams, "=") => TokenQuery::All(of_trigrams(trigrams::of(operand.as_str())?)),
            (InvertedOpClass::Trigrams, _) => {
                // No similarity measure exceeds the share of the operand's trigrams that the value has, so a match has at
                // least this many.
                let threshold = [Threshold::Whole, Threshold::Word, Threshold::StrictWord][operator.len() - 1].get(env);
                let all = of_trigrams(trigrams::of(operand.as_str())?);
                let least = (threshold * all.len() as f64 * (1.0 - f64::from(f32::EPSILON))).ceil() as usize;
                if threshold > 0.0 { TokenQuery::AtLeast(least.max(1), all) } else { TokenQuery::FullScan }
            }
            (InvertedOpClass::Ranges(order), _) => cells::range_query(self, order, operator, operand),
            (InvertedOpClass::Networks, _) => Span::of_network(operand).overlapping(self),
            (InvertedOpClass::Scalar(order), _) => {
                let key = Bound::Included(self.key(&key_form(order, operand)));
                let whole = Bound::Included(vec![self.number]);
                let [has_lower, has_upper] = ['<', '>'].map(|symbol| !operator.starts_with(symbol));
                TokenQuery::Keys(
                    if has_lower { key.clone() } else { whole.clone() },
                    if has_upper { key } else { whole },
                )
            }
        })
    }

    fn tsquery_tokens(self, query: &TsQuery) -> Result<TokenQuery> {
        base::stack::check()?;
        Ok(match query {
            TsQuery::Empty => TokenQuery::AtLeast(1, Vec::new()),
            TsQuery::Term(term) => with_prefix(if term.is_prefix {
                self.key_prefix(term.word.as_bytes())
            } else {
                self.key(term.word.as_bytes())
            }),
            TsQuery::Not(_) => TokenQuery::FullScan,
            TsQuery::Binary(operator, sides) => {
                let both = vec![self.tsquery_tokens(&sides[0])?, self.tsquery_tokens(&sides[1])?];
                if *operator == Operator::Or { TokenQuery::AtLeast(1, both) } else { TokenQuery::All(both) }
            }
        })
    }
}

fn with_prefix(key_prefix: Vec<u8>) -> TokenQuery {
    TokenQuery::Keys(Bound::Included(key_prefix.clone()), Bound::Included(key_prefix))
}
