//! A recursive-descent parser for patterns, in POSIX's basic and extended flavors and PostgreSQL's advanced one.

use std::collections::HashMap;

use base::Result;

use crate::char_set::CharSet;
use crate::{Flags, Flavor, invalid};
use ctype::CharClass;

const MAX_PATTERN_BYTES: usize = 1 << 17;
const MAX_COUNT: u32 = 255;
const BAD_ESCAPE: &str = "invalid escape \\ sequence";
const BAD_OPERAND: &str = "quantifier operand invalid";
const BAD_PARENTHESES: &str = "parentheses () not balanced";
const BAD_BRACKETS: &str = "brackets [] not balanced";
const BAD_RANGE: &str = "invalid character range";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Anchor {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
    WordEdge,
    NoWordEdge,
}

/// All that an anchor asks about the character on one side of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Neighbour {
    None,
    Newline,
    Word,
    Other,
}

impl Anchor {
    pub fn holds(self, before: Neighbour, after: Neighbour) -> bool {
        let words = (before == Neighbour::Word, after == Neighbour::Word);
        match self {
            Anchor::TextStart => before == Neighbour::None,
            Anchor::TextEnd => after == Neighbour::None,
            Anchor::LineStart => matches!(before, Neighbour::None | Neighbour::Newline),
            Anchor::LineEnd => matches!(after, Neighbour::None | Neighbour::Newline),
            Anchor::WordStart => words == (false, true),
            Anchor::WordEnd => words == (true, false),
            Anchor::WordEdge => words.0 != words.1,
            Anchor::NoWordEdge => words.0 == words.1,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Preference {
    Longest,
    Shortest,
}

pub(crate) enum Node {
    /// One character of the set with this number.
    Set(u32),
    Anchor(Anchor),
    Lookaround {
        ahead: bool,
        expected: bool,
        body: Box<Node>,
    },
    Group(usize, Box<Node>),
    BackReference(usize),
    Concatenation(Vec<Node>),
    Alternation(Vec<Node>),
    /// A fixed count has no preference of its own.
    Repeat {
        body: Box<Node>,
        min: u32,
        max: Option<u32>,
        preference: Option<Preference>,
    },
}

pub(crate) struct Parsed {
    pub root: Node,
    pub sets: Vec<CharSet>,
    pub groups: usize,
    pub flags: Flags,
}

enum Escape {
    Char(u32),
    Class(CharClass, bool),
    Node(Node),
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    sets: Vec<CharSet>,
    literals: HashMap<u32, u32>,
    /// Whether each group has been closed.
    groups: Vec<bool>,
    in_lookaround: bool,
}

pub(crate) fn parse(pattern: &str, flags: Flags) -> Result<Parsed> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(invalid("regular expression is too complex"));
    }
    let (sets, literals, groups) = Default::default();
    let mut parser = Parser { rest: pattern, flags, sets, literals, groups, in_lookaround: false };
    parser.options()?;
    let root = if parser.flags.flavor == Flavor::Literal {
        Node::Concatenation(std::mem::take(&mut parser.rest).chars().map(|c| parser.literal(c.into())).collect())
    } else {
        parser.alternation(false)?
    };
    Ok(Parsed { root, sets: parser.sets, groups: parser.groups.len(), flags: parser.flags })
}

impl Parser<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn is(&self, flavor: Flavor) -> bool {
        self.flags.flavor == flavor
    }

    /// An operator that the basic flavor writes with a backslash.
    fn spelled(&self, escaped: &'static str) -> &'static str {
        if self.is(Flavor::Basic) { escaped } else { &escaped[1..] }
    }

    fn options(&mut self) -> Result<()> {
        if self.is(Flavor::Literal) || self.eat("***=") {
            self.flags.flavor = Flavor::Literal;
        } else if self.eat("***:") {
            self.flags.flavor = Flavor::Advanced;
        }
        let options = self.rest.strip_prefix("(?").filter(|rest| rest.starts_with(char::is_alphabetic));
        if let Some(options) = options
            && self.is(Flavor::Advanced)
        {
            let split = options.split_once(')').filter(|(letters, _)| letters.chars().all(|c| self.flags.apply(c)));
            self.rest = split.ok_or_else(|| invalid("invalid embedded option"))?.1;
        }
        Ok(())
    }

    fn skip_comments(&mut self) {
        loop {
            if self.flags.expanded {
                self.rest = self.rest.trim_start();
            }
            let end = match () {
                _ if self.flags.expanded && self.eat("#") => '\n',
                _ if self.is(Flavor::Advanced) && self.eat("(?#") => ')',
                _ => return,
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn add_set(&mut self, set: CharSet) -> u32 {
        self.sets.push(set.finished(self.flags));
        self.sets.len() as u32 - 1
    }

    fn literal(&mut self, code: u32) -> Node {
        let known = self.literals.get(&code).copied();
        let set = known.unwrap_or_else(|| self.add_set(CharSet { ranges: vec![code..=code], ..CharSet::default() }));
        self.literals.insert(code, set);
        Node::Set(set)
    }

    /// Parses branches separated by `|`, up to the end of the pattern or, if `nested`, past the closing parenthesis.
    fn alternation(&mut self, nested: bool) -> Result<Node> {
        base::stack::check()?;
        let (mut branches, mut items) = (Vec::new(), Vec::new());
        loop {
            self.skip_comments();
            let closes = (nested || !self.is(Flavor::Extended)) && self.eat(self.spelled("\\)"));
            if closes || self.rest.is_empty() {
                if closes != nested {
                    return Err(invalid(BAD_PARENTHESES));
                }
                branches.push(Node::Concatenation(items));
                return Ok(if branches.len() == 1 { branches.remove(0) } else { Node::Alternation(branches) });
            } else if !self.is(Flavor::Basic) && self.eat("|") {
                branches.push(Node::Concatenation(std::mem::take(&mut items)));
            } else {
                items.push(match self.atom(items.is_empty())? {
                    constraint @ (Node::Anchor(_) | Node::Lookaround { .. }) => constraint,
                    atom => self.quantified(atom)?,
                });
            }
        }
    }

    fn at_bound(&self) -> bool {
        let count = self
            .rest
            .strip_prefix(self.spelled("\\{"))
            .map(|rest| if self.flags.expanded { rest.trim_start() } else { rest });
        count.is_some_and(|count| self.is(Flavor::Basic) || count.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn quantified(&mut self, atom: Node) -> Result<Node> {
        self.skip_comments();
        let is_basic = self.is(Flavor::Basic);
        let (min, max, is_fixed) = match () {
            _ if self.eat("*") => (0, None, false),
            _ if !is_basic && self.eat("+") => (1, None, false),
            _ if !is_basic && self.eat("?") => (0, Some(1), false),
            _ if self.at_bound() => self.bound()?,
            _ => return Ok(atom),
        };
        let preference =
            if self.is(Flavor::Advanced) && self.eat("?") { Preference::Shortest } else { Preference::Longest };
        Ok(Node::Repeat { body: Box::new(atom), min, max, preference: (!is_fixed).then_some(preference) })
    }

    fn bound(&mut self) -> Result<(u32, Option<u32>, bool)> {
        self.eat(self.spelled("\\{"));
        let min = self.count().unwrap_or(0);
        let is_fixed = !self.eat(",");
        let max = if is_fixed { Some(min) } else { self.count() };
        if self.rest.is_empty() {
            return Err(invalid("braces {} not balanced"));
        } else if !self.eat(self.spelled("\\}")) || !(min..=MAX_COUNT).contains(&max.unwrap_or(min)) {
            return Err(invalid("invalid repetition count(s)"));
        }
        Ok((min, max, is_fixed))
    }

    fn count(&mut self) -> Option<u32> {
        self.skip_comments();
        let count = self.digits(10, 1, 9);
        self.skip_comments();
        count
    }

    fn digits(&mut self, radix: u32, fewest: usize, most: usize) -> Option<u32> {
        let len = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        if len < fewest {
            return None;
        }
        let n = u32::from_str_radix(&self.rest[..len], radix).ok()?;
        self.rest = &self.rest[len..];
        Some(n)
    }

    fn atom(&mut self, is_first: bool) -> Result<Node> {
        let (is_basic, lines) = (self.is(Flavor::Basic), self.flags.newline_anchors);
        if self.at_bound() {
            return Err(invalid(BAD_OPERAND));
        } else if self.eat(self.spelled("\\(")) {
            return self.group();
        }
        Ok(match self.next().ok_or_else(|| invalid(BAD_PARENTHESES))? {
            '*' | '+' | '?' if !is_basic => return Err(invalid(BAD_OPERAND)),
            '^' if !is_basic || is_first => Node::Anchor(if lines { Anchor::LineStart } else { Anchor::TextStart }),
            '$' if !is_basic || self.rest.is_empty() || self.rest.starts_with("\\)") => {
                Node::Anchor(if lines { Anchor::LineEnd } else { Anchor::TextEnd })
            }
            '.' => Node::Set(self.add_set(CharSet { negated: true, ..CharSet::default() })),
            '[' if self.eat("[:<:]]") => Node::Anchor(Anchor::WordStart),
            '[' if self.eat("[:>:]]") => Node::Anchor(Anchor::WordEnd),
            '[' => self.bracket().map(|set| Node::Set(self.add_set(set)))?,
            '\\' => match self.escape()? {
                Escape::Char(code) => self.literal(code),
                Escape::Class(class, members) => {
                    Node::Set(self.add_set(CharSet { classes: vec![(class, members)], ..CharSet::default() }))
                }
                Escape::Node(node) => node,
            },
            c => self.literal(c.into()),
        })
    }

    fn group(&mut self) -> Result<Node> {
        if self.is(Flavor::Advanced) {
            for (opening, ahead, expected) in
                [("?=", true, true), ("?!", true, false), ("?<=", false, true), ("?<!", false, false)]
            {
                if self.eat(opening) {
                    let outer = std::mem::replace(&mut self.in_lookaround, true);
                    let body = Box::new(self.alternation(true)?);
                    self.in_lookaround = outer;
                    return Ok(Node::Lookaround { ahead, expected, body });
                }
            }
        }
        if self.is(Flavor::Advanced) && self.eat("?:") || self.in_lookaround {
            return self.alternation(true);
        }
        self.groups.push(false);
        let number = self.groups.len();
        let body = self.alternation(true)?;
        self.groups[number - 1] = true;
        Ok(Node::Group(number, Box::new(body)))
    }

    fn back_reference(&self, number: u32) -> Result<Escape> {
        if self.in_lookaround || self.groups.get(number as usize - 1) != Some(&true) {
            return Err(invalid("invalid backreference number"));
        }
        Ok(Escape::Node(Node::BackReference(number as usize)))
    }

    fn escape(&mut self) -> Result<Escape> {
        let start = self.rest;
        let c = self.next().ok_or_else(|| invalid(BAD_ESCAPE))?;
        let anchor = |anchor| Ok(Escape::Node(Node::Anchor(anchor)));
        let code = match (self.flags.flavor, c) {
            (Flavor::Basic, '<') => return anchor(Anchor::WordStart),
            (Flavor::Basic, '>') => return anchor(Anchor::WordEnd),
            (Flavor::Basic, '1'..='9') => return self.back_reference(c as u32 - '0' as u32),
            _ if !self.is(Flavor::Advanced) || !c.is_ascii_alphanumeric() => Some(c.into()),
            (_, 'd' | 'D') => return Ok(Escape::Class(CharClass::Digit, c == 'd')),
            (_, 's' | 'S') => return Ok(Escape::Class(CharClass::Space, c == 's')),
            (_, 'w' | 'W') => return Ok(Escape::Class(CharClass::Word, c == 'w')),
            (_, 'A') => return anchor(Anchor::TextStart),
            (_, 'Z') => return anchor(Anchor::TextEnd),
            (_, 'm') => return anchor(Anchor::WordStart),
            (_, 'M') => return anchor(Anchor::WordEnd),
            (_, 'y') => return anchor(Anchor::WordEdge),
            (_, 'Y') => return anchor(Anchor::NoWordEdge),
            (_, 'B') => Some('\\'.into()),
            (_, 'c') => self.next().map(|c| u32::from(c) & 0x1F),
            (_, 'e') => Some(0x1B),
            (_, 'u') => self.digits(16, 4, 4),
            (_, 'U') => self.digits(16, 8, 8),
            (_, 'x') => self.digits(16, 1, 255),
            (_, '0'..='9') => {
                self.rest = start;
                let number = self.digits(10, 1, 9).filter(|&n| c != '0' && (n < 10 || n as usize <= self.groups.len()));
                if let Some(number) = number {
                    return self.back_reference(number);
                }
                self.rest = start;
                self.digits(8, 1, if c > '3' { 2 } else { 3 })
            }
            _ => "abtnvfr".find(c).map(|position| 7 + position as u32),
        };
        code.filter(|&code| code < i32::MAX as u32).map(Escape::Char).ok_or_else(|| invalid(BAD_ESCAPE))
    }

    fn bracket(&mut self) -> Result<CharSet> {
        let mut set = CharSet { negated: self.eat("^"), ..CharSet::default() };
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat("]") {
            let member = self.bracket_member()?;
            let mut eat_dash = || !self.rest.starts_with("-]") && self.eat("-");
            match (member, eat_dash()) {
                (Escape::Char(code), false) => set.ranges.push(code..=code),
                (Escape::Class(class, members), false) => set.classes.push((class, members)),
                (Escape::Char(low), true) => match self.bracket_member()? {
                    Escape::Char(high)
                        if low <= high && (self.rest.starts_with("-]") || !self.rest.starts_with('-')) =>
                    {
                        set.ranges.push(low..=high);
                    }
                    _ => return Err(invalid(BAD_RANGE)),
                },
                (Escape::Class(..), true) => return Err(invalid(BAD_RANGE)),
                (Escape::Node(_), _) => return Err(invalid(BAD_ESCAPE)),
            }
        }
        Ok(set)
    }

    fn bracket_member(&mut self) -> Result<Escape> {
        for (opening, closing) in [("[:", ":]"), ("[.", ".]"), ("[=", "=]")] {
            if self.eat(opening) {
                let name;
                (name, self.rest) = self.rest.split_once(closing).ok_or_else(|| invalid(BAD_BRACKETS))?;
                return match opening {
                    "[:" => class_named(name)
                        .map(|class| Escape::Class(class, true))
                        .ok_or_else(|| invalid("invalid character class")),
                    _ => char_named(name)
                        .map(|c| Escape::Char(c.into()))
                        .ok_or_else(|| invalid("invalid collating element")),
                };
            }
        }
        match self.next().ok_or_else(|| invalid(BAD_BRACKETS))? {
            '\\' if self.is(Flavor::Advanced) => self.escape(),
            c => Ok(Escape::Char(c.into())),
        }
    }
}

fn class_named(name: &str) -> Option<CharClass> {
    Some(match name {
        "alnum" => CharClass::Alnum,
        "alpha" => CharClass::Alpha,
        "ascii" => CharClass::Ascii,
        "blank" => CharClass::Blank,
        "cntrl" => CharClass::Control,
        "digit" => CharClass::Digit,
        "graph" => CharClass::Graph,
        "lower" => CharClass::Lower,
        "print" => CharClass::Print,
        "punct" => CharClass::Punct,
        "space" => CharClass::Space,
        "upper" => CharClass::Upper,
        "word" => CharClass::Word,
        "xdigit" => CharClass::HexDigit,
        _ => return None,
    })
}

/// A character, or POSIX's name for one.
fn char_named(name: &str) -> Option<char> {
    const FROM_SPACE: &str = "space exclamation-mark quotation-mark number-sign dollar-sign percent-sign ampersand \
        apostrophe left-parenthesis right-parenthesis asterisk plus-sign comma hyphen period slash zero one two three \
        four five six seven eight nine colon semicolon less-than-sign equals-sign greater-than-sign question-mark \
        commercial-at";
    const FROM_BRACKET: &str = "left-square-bracket backslash right-square-bracket circumflex underscore grave-accent";
    const FROM_BELL: &str = "alert backspace tab newline vertical-tab form-feed carriage-return";
    const FROM_BRACE: &str = "left-brace vertical-line right-brace tilde";
    let runs = [(b' ', FROM_SPACE), (b'[', FROM_BRACKET), (7, FROM_BELL), (b'{', FROM_BRACE)];
    let mut named = runs.into_iter().flat_map(|(first, names)| names.split(' ').zip(first..));
    name.parse().ok().or_else(|| named.find(|&(known, _)| known == name).map(|(_, code)| code.into()))
}
