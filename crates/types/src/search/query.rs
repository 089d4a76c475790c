//! `tsquery`: terms, and the operators `&`, `|`, `!` and `<->` over them. It is stored in prefix order, as PostgreSQL sends
//! it.

use std::borrow::Cow;

use base::{Result, bail};

use super::{Weight, check_lexeme, print_word, put_word, read_word, syntax_error, take_word};
use crate::Value;
use crate::def::{IoFunctions, invalid_binary, take};

pub const MAX_DISTANCE: usize = 1 << 14;
/// Queries are walked and dropped by recursion.
const MAX_NODES: usize = 10_000;
/// The stored form starts with the number of nodes and the length of all terms, which decide the order first. The binary
/// form of the protocol lacks the second.
const HEADER_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term<'a> {
    pub word: Cow<'a, str>,
    /// A bit for each weight that it is limited to, if any.
    pub weights: u8,
    pub is_prefix: bool,
}

impl Term<'_> {
    pub fn admits(&self, weight: Weight) -> bool {
        self.weights == 0 || self.weights & 1 << weight as u8 != 0
    }

    pub fn matches(&self, word: &str) -> bool {
        if self.is_prefix { word.starts_with(&*self.word) } else { word == self.word }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    /// The right side comes so many words after the left.
    Phrase(u16),
}

impl Operator {
    fn precedence(self) -> u8 {
        match self {
            Operator::Or => 1,
            Operator::And => 2,
            Operator::Phrase(_) => 3,
        }
    }

    /// The operator's code in the binary form.
    pub fn code(self) -> u8 {
        [3, 2, 4][usize::from(self.precedence() - 1)]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TsQuery<'a> {
    /// As a whole it matches nothing. Within a query that is being made, it holds the place of a stop word.
    #[default]
    Empty,
    Term(Term<'a>),
    Not(Box<TsQuery<'a>>),
    Binary(Operator, Box<[TsQuery<'a>; 2]>),
}

/// Counts the nodes of a query as it is made.
#[derive(Default)]
pub struct NodeCounter(usize);

impl NodeCounter {
    pub fn grow(&mut self) -> Result<()> {
        self.0 += 1;
        if self.0 > MAX_NODES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a tsquery can have at most {MAX_NODES} terms and operators");
        }
        base::stack::check()
    }
}

impl<'a> TsQuery<'a> {
    pub fn of(value: &'a Value) -> Result<TsQuery<'a>> {
        TsQuery::read_all(&value.as_bytes()[HEADER_BYTES..])
    }

    pub fn binary(operator: Operator, left: TsQuery<'a>, right: TsQuery<'a>) -> TsQuery<'a> {
        TsQuery::Binary(operator, Box::new([left, right]))
    }

    /// All nodes in stored order: parents first, and the right side before the left.
    pub fn nodes(&self) -> impl Iterator<Item = &TsQuery<'a>> {
        let mut pending = vec![self];
        let all = std::iter::from_fn(move || {
            let node = pending.pop()?;
            match node {
                TsQuery::Not(inner) => pending.push(inner),
                TsQuery::Binary(_, sides) => pending.extend(sides.iter()),
                TsQuery::Empty | TsQuery::Term(_) => {}
            }
            Some(node)
        });
        all.filter(|node| !matches!(node, TsQuery::Empty))
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term<'a>> {
        self.nodes().filter_map(|node| if let TsQuery::Term(term) = node { Some(term) } else { None })
    }

    pub fn value(&self) -> Result<Value> {
        let (mut bytes, mut size) = (vec![0; HEADER_BYTES], NodeCounter::default());
        for node in self.nodes() {
            size.grow()?;
            match *node {
                TsQuery::Term(ref term) => {
                    check_lexeme(&term.word)?;
                    bytes.extend([1, term.weights, term.is_prefix.into()]);
                    put_word(&term.word, &mut bytes);
                }
                TsQuery::Binary(Operator::Phrase(distance), _) => {
                    bytes.extend([2, 4].into_iter().chain(distance.to_be_bytes()))
                }
                TsQuery::Binary(operator, _) => bytes.extend([2, operator.code()]),
                TsQuery::Not(_) | TsQuery::Empty => bytes.extend([2, 1]),
            }
        }
        let length: usize = self.terms().map(|term| term.word.len() + 1).sum();
        bytes[..HEADER_BYTES].copy_from_slice(&((size.0 as u64) << 32 | length as u64).to_be_bytes());
        Ok(bytes.into())
    }

    fn read_all(mut bytes: &'a [u8]) -> Result<TsQuery<'a>> {
        let query =
            if bytes.is_empty() { TsQuery::Empty } else { TsQuery::read(&mut bytes, &mut NodeCounter::default())? };
        if bytes.is_empty() { Ok(query) } else { Err(invalid_binary()) }
    }

    fn read(bytes: &mut &'a [u8], size: &mut NodeCounter) -> Result<TsQuery<'a>> {
        size.grow()?;
        let operator = match take(bytes)? {
            [1, weights @ ..16] => {
                return Ok(TsQuery::Term(Term {
                    weights,
                    is_prefix: take(bytes)? != [0],
                    word: take_word(bytes)?.into(),
                }));
            }
            [2, 1] => return Ok(TsQuery::Not(Box::new(TsQuery::read(bytes, size)?))),
            [2, 2] => Operator::And,
            [2, 3] => Operator::Or,
            [2, 4] => Operator::Phrase(u16::from_be_bytes(take(bytes)?)),
            _ => return Err(invalid_binary()),
        };
        let right = TsQuery::read(bytes, size)?;
        Ok(TsQuery::binary(operator, TsQuery::read(bytes, size)?, right))
    }

    /// `expand` says what each term stands for.
    pub fn parse(
        text: &str,
        expand: &mut dyn FnMut(Term<'static>, &mut NodeCounter) -> Result<TsQuery<'static>>,
    ) -> Result<TsQuery<'static>> {
        let mut parser = Parser { text, rest: text.trim_start(), expand, size: NodeCounter::default() };
        let query = if parser.rest.is_empty() { TsQuery::Empty } else { parser.sequence(0)? };
        if parser.rest.is_empty() { Ok(query) } else { Err(syntax_error("tsquery", text)) }
    }

    /// Prints the query, in brackets if it binds less tightly than the precedence `outer`.
    pub fn print(&self, outer: u8, out: &mut Vec<u8>) -> Result<()> {
        base::stack::check()?;
        match *self {
            TsQuery::Empty => {}
            TsQuery::Term(ref term) => {
                print_word(&term.word, out);
                if term.is_prefix || term.weights != 0 {
                    out.push(b':');
                }
                if term.is_prefix {
                    out.push(b'*');
                }
                for weight in Weight::ALL.into_iter().rev() {
                    if term.weights != 0 && term.admits(weight) {
                        out.push(weight.letter() as u8);
                    }
                }
            }
            TsQuery::Not(ref inner) => {
                out.push(b'!');
                inner.print(u8::MAX, out)?;
            }
            TsQuery::Binary(operator, ref sides) if operator.precedence() < outer => {
                out.extend(b"( ");
                TsQuery::print_pair(operator, sides, out)?;
                out.extend(b" )");
            }
            TsQuery::Binary(operator, ref sides) => TsQuery::print_pair(operator, sides, out)?,
        }
        Ok(())
    }

    fn print_pair(operator: Operator, [left, right]: &[TsQuery; 2], out: &mut Vec<u8>) -> Result<()> {
        left.print(operator.precedence(), out)?;
        match operator {
            Operator::Or => out.extend(b" | "),
            Operator::And => out.extend(b" & "),
            Operator::Phrase(1) => out.extend(b" <-> "),
            Operator::Phrase(distance) => out.extend(format!(" <{distance}> ").bytes()),
        }
        right.print(operator.precedence() + u8::from(matches!(operator, Operator::Phrase(_))), out)
    }
}

struct Parser<'p> {
    text: &'p str,
    rest: &'p str,
    expand: &'p mut dyn FnMut(Term<'static>, &mut NodeCounter) -> Result<TsQuery<'static>>,
    size: NodeCounter,
}

impl Parser<'_> {
    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    /// Operands, joined by operators that bind more tightly than `floor`.
    fn sequence(&mut self, floor: u8) -> Result<TsQuery<'static>> {
        let mut left = self.operand()?;
        while let Some((operator, len)) = self.next_operator()?.filter(|(operator, _)| operator.precedence() > floor) {
            self.size.grow()?;
            self.rest = self.rest[len..].trim_start();
            left = TsQuery::binary(operator, left, self.sequence(operator.precedence())?);
        }
        Ok(left)
    }

    /// The operator that comes next, and its length in bytes.
    fn next_operator(&self) -> Result<Option<(Operator, usize)>> {
        let distance = self.rest.strip_prefix('<').and_then(|rest| rest.split_once('>')).map(|(distance, _)| distance);
        Ok(match (self.rest.bytes().next(), distance) {
            (Some(b'&'), _) => Some((Operator::And, 1)),
            (Some(b'|'), _) => Some((Operator::Or, 1)),
            (_, Some("-")) => Some((Operator::Phrase(1), 3)),
            (_, Some(digits)) if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                Some((Operator::phrase(digits.parse().unwrap_or(-1))?, digits.len() + 2))
            }
            _ => None,
        })
    }

    fn operand(&mut self) -> Result<TsQuery<'static>> {
        let text = self.text;
        let is_operator = |c| matches!(c, '!' | '&' | '|' | '(' | ')' | '<' | ':');
        let malformed = || syntax_error("tsquery", text);
        self.size.grow()?;
        if self.eat("!") {
            return Ok(TsQuery::Not(Box::new(self.operand()?)));
        } else if self.eat("(") {
            let inner = self.sequence(0)?;
            return if self.eat(")") { Ok(inner) } else { Err(malformed()) };
        } else if self.rest.starts_with(is_operator) {
            return Err(malformed());
        }
        let word = read_word(&mut self.rest, is_operator).ok_or_else(malformed)?;
        let mut term = Term { word: word.into(), weights: 0, is_prefix: false };
        if let Some(after) = self.rest.strip_prefix(':') {
            self.rest = after.trim_start_matches(|mark| mark == '*' || Weight::of(mark).is_some());
            let marks = &after[..after.len() - self.rest.len()];
            term.weights = marks.chars().filter_map(Weight::of).fold(0, |weights, weight| weights | 1 << weight as u8);
            term.is_prefix = marks.contains('*');
        }
        self.rest = self.rest.trim_start();
        (self.expand)(term, &mut self.size)
    }
}

impl Operator {
    pub fn phrase(distance: i64) -> Result<Operator> {
        if !(0..=MAX_DISTANCE as i64).contains(&distance) {
            bail!(
                INVALID_PARAMETER_VALUE,
                "distance in phrase operator must be an integer value between zero and {MAX_DISTANCE} inclusive"
            );
        }
        Ok(Operator::Phrase(distance as u16))
    }
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| {
        TsQuery::parse(text, &mut |term, _| Ok(TsQuery::Term(term)))?.value().map(|value| *slot = value)
    },
    print: |_, value, _, out| TsQuery::of(value)?.print(0, out),
    receive: |_, mut bytes, slot| {
        take::<4>(&mut bytes).and_then(|_| TsQuery::read_all(bytes)?.value()).map(|value| *slot = value)
    },
    send: |_, value, out| {
        out.extend(value.as_bytes()[..HEADER_BYTES / 2].iter().chain(&value.as_bytes()[HEADER_BYTES..]));
        Ok(())
    },
};
