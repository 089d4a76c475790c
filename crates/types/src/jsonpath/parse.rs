//! Parses a `jsonpath` by recursive descent, with precedence climbing for its operators.

use std::mem;

use base::{Error, Result, bail, error};

use super::lexer::{Lexer, Token};
use super::{Accessor, DEEPEST, Method, Operator, Path, PathNode, Pattern, precedence};

/// Bounds the height of the tree, which is dropped by recursion.
const MAX_DEPTH: usize = 1000;

impl Path {
    pub fn parse(text: &str) -> Result<Path> {
        let mut lexer = Lexer { rest: text, from_token: text };
        let token = lexer.token()?;
        if token == Token::End {
            bail!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type jsonpath: \"{text}\"");
        }
        let mut parser = Parser { lexer, token, tokens: 0, depth: 0, filters: 0, subscripts: 0 };
        let strict = !parser.eat("lax")? && parser.eat("strict")?;
        let root = parser.expression(0)?;
        if parser.token == Token::End { Ok(Path { strict, root }) } else { Err(parser.unexpected()) }
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token,
    /// How many tokens have been read. Each may become a node, so this bounds the tree's memory.
    tokens: usize,
    depth: usize,
    /// How many filters and subscripts enclose the current token. `@` is allowed only in the first, and `last` in the second.
    filters: usize,
    subscripts: usize,
}

impl Parser<'_> {
    fn unexpected(&self) -> Error {
        self.lexer.error("syntax error")
    }

    fn advance(&mut self) -> Result<Token> {
        runtime::yield_point()?;
        self.tokens += 1;
        crate::check_size(self.tokens * size_of::<PathNode>())?;
        Ok(mem::replace(&mut self.token, self.lexer.token()?))
    }

    /// A symbol or a keyword.
    fn is_at(&self, wanted: &str) -> bool {
        match &self.token {
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Word(word) => wanted.starts_with(char::is_alphabetic) && word.eq_ignore_ascii_case(wanted),
            _ => false,
        }
    }

    fn eat(&mut self, wanted: &str) -> Result<bool> {
        if self.is_at(wanted) { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.eat(wanted)? { Ok(()) } else { Err(self.unexpected()) }
    }

    fn string(&mut self) -> Result<String> {
        if let Token::String(text) = self.advance()? { Ok(text) } else { Err(self.unexpected()) }
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            bail!(STATEMENT_TOO_COMPLEX, "jsonpath is nested more than {MAX_DEPTH} levels deep");
        }
        base::stack::check()
    }

    fn require(&self, predicate: bool, node: PathNode) -> Result<PathNode> {
        if node.is_predicate() == predicate { Ok(node) } else { Err(self.unexpected()) }
    }

    fn operand(&mut self, predicate: bool, min_precedence: u8) -> Result<PathNode> {
        let node = self.expression(min_precedence)?;
        self.require(predicate, node)
    }

    fn parenthesized(&mut self, predicate: bool) -> Result<PathNode> {
        self.expect("(")?;
        let node = self.operand(predicate, 0)?;
        self.expect(")").map(|()| node)
    }

    fn expression(&mut self, min_precedence: u8) -> Result<PathNode> {
        let outer_depth = self.depth;
        self.descend()?;
        let mut left = self.prefixed()?;
        loop {
            let operator = if let Token::Symbol(symbol) = self.token { Operator::named(symbol) } else { None };
            left = if let Some(operator) = operator.filter(|operator| operator.precedence() >= min_precedence) {
                let joins_predicates = operator.precedence() < precedence::COMPARISON;
                let left = self.require(joins_predicates, left)?;
                self.advance()?;
                PathNode::Binary(operator, Box::new([left, self.operand(joins_predicates, operator.precedence() + 1)?]))
            } else if min_precedence <= precedence::COMPARISON && self.eat("starts")? {
                self.expect("with")?;
                let prefix = match self.advance()? {
                    Token::String(text) => PathNode::String(text),
                    Token::Variable(name) => PathNode::Variable(name),
                    _ => return Err(self.unexpected()),
                };
                PathNode::Binary(Operator::StartsWith, Box::new([self.require(false, left)?, prefix]))
            } else if min_precedence <= precedence::COMPARISON && self.eat("like_regex")? {
                PathNode::LikeRegex(Box::new(self.require(false, left)?), self.pattern()?)
            } else {
                self.depth = outer_depth;
                return Ok(left);
            };
            self.descend()?;
        }
    }

    fn pattern(&mut self) -> Result<Pattern> {
        const FLAGS: &str = "ismxq";
        let text = self.string()?;
        let flags = if self.eat("flag")? { self.string()? } else { String::new() };
        if let Some(flag) = flags.chars().find(|&flag| !FLAGS.contains(flag)) {
            return Err(error!(SYNTAX_ERROR, "invalid input syntax for type jsonpath")
                .detail(format!("Unrecognized flag character \"{flag}\" in LIKE_REGEX predicate.")));
        } else if flags.contains('x') && !flags.contains('q') {
            bail!(FEATURE_NOT_SUPPORTED, "XQuery \"x\" flag (expanded regular expressions) is not implemented");
        }
        let pattern = Pattern { text, flags: FLAGS.chars().filter(|&flag| flags.contains(flag)).collect() };
        pattern.compile().map(|_| pattern)
    }

    fn prefixed(&mut self) -> Result<PathNode> {
        let negative = self.is_at("-");
        if self.eat("-")? || self.eat("+")? {
            return Ok(match self.operand(false, precedence::SIGN)? {
                PathNode::Number(number) => PathNode::Number(if negative { number.negated() } else { number }),
                operand => PathNode::Sign { negative, operand: Box::new(operand) },
            });
        }
        let negated = self.eat("!")?;
        let node = if self.eat("exists")? {
            PathNode::Exists(Box::new(self.parenthesized(false)?))
        } else if negated {
            self.parenthesized(true)?
        } else {
            let start = self.primary()?;
            return self.chain(start);
        };
        Ok(if negated { PathNode::Not(Box::new(node)) } else { node })
    }

    fn primary(&mut self) -> Result<PathNode> {
        if self.eat("(")? {
            let inner = self.expression(0)?;
            return self.expect(")").map(|()| inner);
        } else if self.is_at("last") && self.subscripts == 0 {
            bail!(SYNTAX_ERROR, "LAST is allowed only in array subscripts");
        } else if self.is_at("@") && self.filters == 0 {
            bail!(SYNTAX_ERROR, "@ is not allowed in root expressions");
        }
        let node = match &mut self.token {
            Token::Symbol("$") => PathNode::Root,
            Token::Symbol("@") => PathNode::Current,
            Token::String(text) => PathNode::String(mem::take(text)),
            Token::Variable(name) => PathNode::Variable(mem::take(name)),
            Token::Integer(number) | Token::Decimal(number) => PathNode::Number(number.clone()),
            Token::Word(word) if word == "null" => PathNode::Null,
            Token::Word(word) if word == "true" || word == "false" => PathNode::Boolean(word == "true"),
            Token::Word(word) if word.eq_ignore_ascii_case("last") => PathNode::Last,
            _ => return Err(self.unexpected()),
        };
        self.advance().map(|_| node)
    }

    fn chain(&mut self, start: PathNode) -> Result<PathNode> {
        if start.is_predicate() && self.eat("is")? {
            return self.expect("unknown").map(|()| PathNode::IsUnknown(Box::new(start)));
        }
        let (start, mut steps) = match start {
            PathNode::Chain(start, steps) => (*start, steps),
            start => (start, Vec::new()),
        };
        loop {
            steps.push(if self.eat(".")? {
                self.dotted()?
            } else if self.eat("[")? {
                let step = if self.eat("*")? { Accessor::AnyElement } else { self.elements()? };
                self.expect("]").map(|()| step)?
            } else if self.eat("?")? {
                self.filters += 1;
                let condition = self.parenthesized(true)?;
                self.filters -= 1;
                Accessor::Filter(condition)
            } else {
                return Ok(if steps.is_empty() { start } else { PathNode::Chain(Box::new(start), steps) });
            });
        }
    }

    fn elements(&mut self) -> Result<Accessor> {
        self.subscripts += 1;
        let mut ranges = Vec::new();
        while ranges.is_empty() || self.eat(",")? {
            ranges.push((self.operand(false, 0)?, if self.eat("to")? { Some(self.operand(false, 0)?) } else { None }));
        }
        self.subscripts -= 1;
        Ok(Accessor::Elements(ranges))
    }

    fn dotted(&mut self) -> Result<Accessor> {
        match self.advance()? {
            Token::Symbol("*") => Ok(Accessor::AnyKey),
            Token::Symbol("**") if self.eat("{")? => {
                let first = self.level()?;
                let last = if self.eat("to")? { self.level()? } else { first };
                self.expect("}").map(|()| Accessor::Descendants(first, last))
            }
            Token::Symbol("**") => Ok(Accessor::Descendants(0, DEEPEST)),
            Token::Word(word) if self.eat("(")? => self.method(Method::named(&word).ok_or_else(|| self.unexpected())?),
            Token::Word(key) | Token::String(key) => Ok(Accessor::Key(key)),
            _ => Err(self.unexpected()),
        }
    }

    fn level(&mut self) -> Result<u32> {
        if self.eat("last")? {
            return Ok(DEEPEST);
        }
        let Token::Integer(level) = self.advance()? else { return Err(self.unexpected()) };
        let fitting = level.to_int("integer")?.filter(|&level| level <= i32::MAX.into());
        let too_large = || error!(NUMERIC_VALUE_OUT_OF_RANGE, "value \"{level}\" is out of range for type integer");
        Ok(fitting.ok_or_else(too_large)? as u32)
    }

    fn method(&mut self, method: Method) -> Result<Accessor> {
        use Method::{Datetime, Decimal, Time, TimeTz, Timestamp, TimestampTz};
        let mut args = Vec::new();
        while !self.eat(")")? {
            match (args.len(), method) {
                (0, _) => {}
                (1, Decimal) => self.expect(",")?,
                _ => return Err(self.unexpected()),
            }
            let negative = method == Decimal && !self.eat("+")? && self.eat("-")?;
            args.push(match (self.advance()?, method) {
                (Token::String(template), Datetime) => PathNode::String(template),
                (Token::Integer(n), Decimal | Time | TimeTz | Timestamp | TimestampTz) => {
                    PathNode::Number(if negative { n.negated() } else { n })
                }
                _ => return Err(self.unexpected()),
            });
        }
        Ok(Accessor::Method(method, args))
    }
}
