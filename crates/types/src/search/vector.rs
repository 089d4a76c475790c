//! `tsvector`: a document as its sorted lexemes, each with the positions where it occurs. In English, "the cat saw cats" is
//! `'cat':2,4 'saw':3`.

use std::borrow::Cow;

use base::{Result, bail};

use super::{check_lexeme, print_word, put_word, read_word, syntax_error, take_word};
use crate::Value;
use crate::def::{IoFunctions, invalid_binary, take};

const MAX_POSITIONS: usize = 256;
const MAX_BYTES: usize = 1 << 20;

/// A position's weight, from the lowest, which is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    D,
    C,
    B,
    A,
}

impl Weight {
    pub const ALL: [Weight; 4] = [Weight::D, Weight::C, Weight::B, Weight::A];

    pub fn of(letter: char) -> Option<Weight> {
        Weight::ALL.into_iter().find(|weight| weight.letter() == letter.to_ascii_uppercase())
    }

    pub fn letter(self) -> char {
        char::from(b'D' - self as u8)
    }
}

/// Where a word occurs: its number, from one, in the low 14 bits, and its weight in the top two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(u16);

impl Position {
    /// Any later word counts as this one.
    pub const LAST: usize = (1 << 14) - 1;

    pub fn new(number: usize, weight: Weight) -> Position {
        Position((weight as u16) << 14 | number.min(Position::LAST) as u16)
    }

    pub fn number(self) -> usize {
        usize::from(self.0) & Position::LAST
    }

    pub fn weight(self) -> Weight {
        Weight::ALL[usize::from(self.0 >> 14)]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'a> {
    pub word: &'a str,
    positions: &'a [[u8; 2]],
}

impl<'a> Lexeme<'a> {
    /// The positions, in ascending order. There are none if the vector has been stripped.
    pub fn positions(self) -> impl ExactSizeIterator<Item = Position> + Clone + 'a {
        self.positions.iter().map(|&bytes| Position(u16::from_be_bytes(bytes)))
    }

    pub fn owned(self) -> (Cow<'a, str>, Vec<Position>) {
        (self.word.into(), self.positions().collect())
    }
}

/// The binary form of the protocol: a count, and then the lexemes in order, each with its positions.
#[derive(Clone, Copy, Debug)]
pub struct TsVector<'a>(&'a [u8]);

#[inline]
fn take_lexeme<'a>(bytes: &mut &'a [u8]) -> Result<Lexeme<'a>> {
    let word = take_word(bytes)?;
    let count = usize::from(u16::from_be_bytes(take(bytes)?));
    Ok(Lexeme { word, positions: bytes.split_off(..2 * count).ok_or_else(invalid_binary)?.as_chunks().0 })
}

fn lexemes_in(mut rest: &[u8]) -> impl Iterator<Item = Lexeme<'_>> + Clone {
    std::iter::from_fn(move || (!rest.is_empty()).then(|| take_lexeme(&mut rest).expect("`build` wrote this")))
}

impl<'a> TsVector<'a> {
    pub fn of(value: &'a Value) -> TsVector<'a> {
        TsVector(value.as_bytes())
    }

    pub fn lexemes(self) -> impl Iterator<Item = Lexeme<'a>> + Clone {
        lexemes_in(&self.0[size_of::<u32>()..])
    }

    /// The lexemes that are not less than a word. Those before it are skipped without being decoded.
    pub fn lexemes_from(self, word: &str) -> impl Iterator<Item = Lexeme<'a>> + use<'a> {
        let mut rest = &self.0[size_of::<u32>()..];
        while let Some(end) = rest.iter().position(|&byte| byte == 0)
            && rest[..end].iter().lt(word.as_bytes())
        {
            let positions = usize::from(u16::from_be_bytes([rest[end + 1], rest[end + 2]]));
            rest = &rest[end + 3 + 2 * positions..];
        }
        lexemes_in(rest)
    }

    /// The entries may come in any order, and a word may repeat.
    pub fn build<'w>(entries: impl IntoIterator<Item = (Cow<'w, str>, impl AsRef<[Position]>)>) -> Result<Value> {
        let mut entries =
            entries.into_iter().map(|entry| runtime::yield_point().map(|()| entry)).collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::with_capacity(size_of::<u32>() + 16 * entries.len());
        bytes.resize(size_of::<u32>(), 0);
        let (mut positions, mut count) = (Vec::new(), 0u32);
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        for same in entries.chunk_by(|a, b| a.0 == b.0) {
            runtime::yield_point()?;
            positions.clear();
            for entry in same {
                positions.extend_from_slice(entry.1.as_ref());
            }
            positions.sort_unstable_by_key(|position| (position.number(), std::cmp::Reverse(position.weight())));
            positions.dedup_by_key(|position| position.number());
            positions.truncate(MAX_POSITIONS);
            check_lexeme(&same[0].0)?;
            put_word(&same[0].0, &mut bytes);
            bytes.extend((positions.len() as u16).to_be_bytes());
            bytes.extend(positions.iter().flat_map(|position| position.0.to_be_bytes()));
            count += 1;
        }
        if bytes.len() > MAX_BYTES {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "string is too long for tsvector ({} bytes, max {MAX_BYTES} bytes)",
                bytes.len()
            );
        }
        bytes[..size_of::<u32>()].copy_from_slice(&count.to_be_bytes());
        Ok(bytes.into())
    }
}

fn parse_position(text: &str) -> Option<Position> {
    let (digits, marks) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let mut weight = Weight::D;
    for mark in marks.chars().filter(|mark| !mark.is_ascii_digit()) {
        if weight != Weight::D {
            return None;
        }
        weight = Weight::of(if mark == '*' { 'A' } else { mark })?;
    }
    let number =
        digits.bytes().fold(0usize, |number, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()));
    (number > 0).then(|| Position::new(number, weight))
}

fn parse(text: &str) -> Result<Value> {
    let malformed = || syntax_error("tsvector", text);
    let mut rest = text.trim_start();
    let mut entries = Vec::new();
    while !rest.is_empty() {
        runtime::yield_point()?;
        crate::check_size(size_of_val(&entries[..]))?;
        let word = read_word(&mut rest, |c| c == ':').ok_or_else(malformed)?;
        let mut positions = Vec::new();
        if let Some(after) = rest.strip_prefix(':') {
            let list;
            (list, rest) = after.split_once(char::is_whitespace).unwrap_or((after, ""));
            positions = list.split(',').map(parse_position).collect::<Option<_>>().ok_or_else(malformed)?;
        }
        entries.push((word.into(), positions));
        rest = rest.trim_start();
    }
    TsVector::build(entries)
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| parse(text).map(|value| *slot = value),
    print: |_, value, _, out| {
        for (number, lexeme) in TsVector::of(value).lexemes().enumerate() {
            if number > 0 {
                out.push(b' ');
            }
            print_word(lexeme.word, out);
            for (number, position) in lexeme.positions().enumerate() {
                out.push(if number == 0 { b':' } else { b',' });
                crate::scalar::print_int(position.number(), out);
                if position.weight() != Weight::D {
                    out.push(position.weight().letter() as u8);
                }
            }
        }
        Ok(())
    },
    receive: |_, mut bytes, slot| {
        let count = u32::from_be_bytes(take(&mut bytes)?);
        let entries = (0..count).map(|_| take_lexeme(&mut bytes).map(Lexeme::owned)).collect::<Result<Vec<_>>>()?;
        if !bytes.is_empty() || entries.iter().any(|entry| entry.0.is_empty()) {
            return Err(invalid_binary());
        }
        TsVector::build(entries).map(|value| *slot = value)
    },
    send: |_, value, out| {
        out.extend_from_slice(value.as_bytes());
        Ok(())
    },
};
