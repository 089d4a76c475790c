//! The text search parser: splits a text into words, numbers, addresses, paths, markup, and the blanks between them. It gives
//! the same tokens as PostgreSQL's default parser.
//!
//! Each recognizer takes the rest of the text, and gives the length of its token. A compound comes whole, and then in parts:
//! "well-known" gives `well-known`, `well`, `-` and `known`.

use std::collections::VecDeque;

/// The discriminant is the token type that SQL sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    AsciiWord = 1,
    Word,
    NumWord,
    Email,
    Url,
    Host,
    Scientific,
    Version,
    NumPart,
    Part,
    AsciiPart,
    Blank,
    Tag,
    Protocol,
    NumCompound,
    AsciiCompound,
    Compound,
    UrlPath,
    File,
    Float,
    Signed,
    Unsigned,
    Entity,
}

use TokenKind::*;

impl TokenKind {
    /// Each with its alias and its description.
    pub const ALL: [(TokenKind, &str, &str); 23] = [
        (AsciiWord, "asciiword", "Word, all ASCII"),
        (Word, "word", "Word, all letters"),
        (NumWord, "numword", "Word, letters and digits"),
        (Email, "email", "Email address"),
        (Url, "url", "URL"),
        (Host, "host", "Host"),
        (Scientific, "sfloat", "Scientific notation"),
        (Version, "version", "Version number"),
        (NumPart, "hword_numpart", "Hyphenated word part, letters and digits"),
        (Part, "hword_part", "Hyphenated word part, all letters"),
        (AsciiPart, "hword_asciipart", "Hyphenated word part, all ASCII"),
        (Blank, "blank", "Space symbols"),
        (Tag, "tag", "XML tag"),
        (Protocol, "protocol", "Protocol head"),
        (NumCompound, "numhword", "Hyphenated word, letters and digits"),
        (AsciiCompound, "asciihword", "Hyphenated word, all ASCII"),
        (Compound, "hword", "Hyphenated word, all letters"),
        (UrlPath, "url_path", "URL path"),
        (File, "file", "File or path name"),
        (Float, "float", "Decimal notation"),
        (Signed, "int", "Signed integer"),
        (Unsigned, "uint", "Unsigned integer"),
        (Entity, "entity", "XML entity"),
    ];

    pub fn is_indexed(self) -> bool {
        !matches!(self, Blank | Tag | Protocol | Entity)
    }

    pub fn is_stemmed(self) -> bool {
        matches!(self, AsciiWord | Word | Part | AsciiPart | AsciiCompound | Compound)
    }

    /// Whether its parts follow it.
    pub fn is_compound(self) -> bool {
        matches!(self, Url | NumCompound | AsciiCompound | Compound)
    }
}

/// How far a recognizer looks for a token that it may have to give up, which keeps the whole linear.
const LOOKAHEAD_BYTES: usize = 4096;

pub type Token<'a> = (TokenKind, &'a str);

pub fn split(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut rest = text;
    let mut parts = VecDeque::new();
    let mut is_in_script = false;
    std::iter::from_fn(move || {
        if parts.is_empty() && !rest.is_empty() {
            let (kind, len) =
                if is_in_script { tag(rest).unwrap_or((Blank, first_and(rest, |c| c != '<'))) } else { token(rest) };
            let found = &rest[..len];
            rest = &rest[len..];
            parts.push_back((kind, found));
            match kind {
                Url => parts.extend([Host, UrlPath].into_iter().zip(<[_; 2]>::from(found.split_at(found.find('/')?)))),
                Tag => is_in_script = script_edge(found).unwrap_or(is_in_script),
                _ if kind.is_compound() => {
                    let each = |part| [(Blank, "-"), (classify(part, [AsciiPart, Part, NumPart]), part)];
                    parts.extend(found.split('-').flat_map(each).skip(1));
                    // A hyphen right after a compound is not the sign of a number.
                    if rest.starts_with('-') && digits(&rest[1..]) > 0 {
                        parts.push_back((Blank, "-"));
                        rest = &rest[1..];
                    }
                }
                _ => {}
            }
        }
        parts.pop_front()
    })
}

fn span(text: &str, within: impl Fn(char) -> bool) -> usize {
    text.find(|c| !within(c)).unwrap_or(text.len())
}

/// The first character, whatever it is, and then those `within`.
fn first_and(text: &str, within: impl Fn(char) -> bool) -> usize {
    let first = text.chars().next().map_or(0, char::len_utf8);
    first + span(&text[first..], within)
}

fn digits(text: &str) -> usize {
    span(text, |c| c.is_ascii_digit())
}

fn is_letter(c: char) -> bool {
    c.is_alphabetic() || matches!(c, '\u{300}'..='\u{36f}' | '\u{900}'..='\u{dff}') && !c.is_numeric()
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_digit() || is_letter(c)
}

fn classify(word: &str, [ascii, letters, mixed]: [TokenKind; 3]) -> TokenKind {
    match word.bytes().any(|byte| byte.is_ascii_digit()) {
        true => mixed,
        false if word.is_ascii() => ascii,
        false => letters,
    }
}

/// `Some(true)` if a tag opens a script or a style sheet, whose contents are not indexed, and `Some(false)` if it closes one.
fn script_edge(tag: &str) -> Option<bool> {
    let name = tag[1..].split(|c: char| c == '>' || c.is_whitespace()).next()?;
    let is_script = ["script", "style"].iter().any(|known| name.trim_start_matches('/').eq_ignore_ascii_case(known));
    is_script.then(|| !name.starts_with('/'))
}

fn token(text: &str) -> (TokenKind, usize) {
    let near = &text[..text.floor_char_boundary(LOOKAHEAD_BYTES)];
    let found = match text.chars().next().unwrap_or_default() {
        '<' => tag(text),
        '&' => entity(near),
        '-' | '+' => number(&text[1..])
            .filter(|&(kind, _)| kind != Version)
            .map(|(kind, len)| (if kind == Unsigned { Signed } else { kind }, len + 1)),
        '/' | '~' | '.' => file(near, 0),
        c if is_in_word(c) => Some(word(text, near)),
        _ => None,
    };
    found.unwrap_or_else(|| (Blank, first_and(text, |c| !(matches!(c, '<' | '-' | '+' | '&' | '/') || is_in_word(c)))))
}

fn word(text: &str, near: &str) -> (TokenKind, usize) {
    let len = span(text, is_in_word);
    let (run, after) = text.split_at(len);
    let leading_digits = digits(text);
    let kind = classify(run, [AsciiWord, Word, NumWord]);
    let number = number(text);
    let whole_word_number = if leading_digits == len { number } else { None };
    // A scientific number goes before an address, and an address before any other number.
    if let Some(found @ (Scientific, _)) = number
        && !text[leading_digits..].starts_with('.')
    {
        return found;
    } else if len >= near.len() || !after.starts_with(['.', '-', '_', '@', '/', ':']) {
        return whole_word_number.unwrap_or((kind, len));
    }
    let protocol = || (kind == AsciiWord && after.starts_with("://")).then_some((Protocol, len + 3));
    let path = || {
        let may_go_on = kind != Word && (after.starts_with('/') || (after.starts_with('.') && leading_digits < len));
        file(near, len).filter(|&(_, end)| may_go_on && end > len)
    };
    let plain = || whole_word_number.or_else(|| compound(text, len)).unwrap_or((kind, len));
    address(near, len).or_else(protocol).or_else(path).unwrap_or_else(plain)
}

fn compound(text: &str, first: usize) -> Option<(TokenKind, usize)> {
    let mut end = first;
    while let Some(next) = text[end..].strip_prefix('-')
        && let len = span(next, is_in_word)
        && len > digits(next)
    {
        end += 1 + len;
    }
    (end > first).then(|| (classify(&text[..end], [AsciiCompound, Compound, NumCompound]), end))
}

fn number(text: &str) -> Option<(TokenKind, usize)> {
    let mut end = Some(digits(text)).filter(|&len| len > 0)?;
    let mut dots = 0;
    while let Some(len @ 1..) = text[end..].strip_prefix('.').map(digits) {
        (end, dots) = (end + 1 + len, dots + 1);
    }
    let exponent = text[end..].strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    Some(match (dots, exponent.filter(|rest| digits(rest) > 0)) {
        (2.., _) => (Version, end),
        (_, Some(rest)) => (Scientific, text.len() - rest.len() + digits(rest)),
        (0, None) => (Unsigned, end),
        (_, None) => (Float, end),
    })
}

/// Scans the labels of a domain name. Returns where they end, and where the longest host name among them ends. A host name
/// ends with a dot and two or more letters.
fn labels(text: &str, mut end: usize) -> (usize, Option<usize>) {
    let mut host = None;
    while let Some(next) = text[end..].strip_prefix(['.', '-', '_'])
        && let len @ 1.. = span(next, |c| c.is_ascii_alphanumeric())
    {
        let is_domain =
            text[end..].starts_with('.') && len >= 2 && next[..len].bytes().all(|byte| byte.is_ascii_alphabetic());
        end += 1 + len;
        host = is_domain.then_some(end).or(host);
    }
    let port = text[end..].strip_prefix(':').map(digits).filter(|&len| len > 0 && host == Some(end));
    (end, port.map(|len| end + 1 + len).or(host))
}

/// An email address, a host or a URL, that starts with a word of this length.
fn address(text: &str, first: usize) -> Option<(TokenKind, usize)> {
    let (end, host) = labels(text, Some(first).filter(|&len| text[..len].is_ascii())?);
    let email = text[end..]
        .strip_prefix('@')
        .and_then(|domain| labels(domain, Some(span(domain, |c| c.is_ascii_alphanumeric())).filter(|&len| len > 0)?).1);
    if let Some(len) = email {
        return Some((Email, end + 1 + len));
    }
    let host = host?;
    let is_in_url = |c: char| c.is_ascii_graphic() && !"\"<>\\^`{|}".contains(c);
    Some(match text[host..].strip_prefix('/').map(|path| span(path, is_in_url)) {
        Some(len @ 1..) => (Url, host + 1 + len),
        _ => (Host, host),
    })
}

/// The longest path that goes on from `end`.
fn file(text: &str, mut end: usize) -> Option<(TokenKind, usize)> {
    let is_start = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut found = None;
    loop {
        let rest = &text[end..];
        let leads: &[&str] = match (end, rest.bytes().next()) {
            (_, Some(b'/')) => &["/..", "/.", "/~", "/"],
            (0, _) => &["..", "./", "~"],
            _ if found.is_some() || text[..end].ends_with(is_in_word) => &["."],
            _ => &[],
        };
        let Some(&lead) = leads.iter().find(|&lead| rest.starts_with(lead)) else { break };
        let after = &rest[lead.len()..];
        if lead == "./" {
            end += 1;
        } else if lead.ends_with("..")
            && (after.is_empty() || after.starts_with(|c: char| c == '/' || c.is_whitespace()))
        {
            end += lead.len();
            found = Some((File, end));
        } else if !lead.ends_with("..") && after.starts_with(is_start) {
            end += lead.len() + span(after, |c| is_start(c) || c == '-');
            found = Some((File, end));
        } else if matches!(lead, "/." | "/~" | "~") && after.starts_with('/') {
            end += lead.len();
        } else {
            break;
        }
    }
    found
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, ':' | '_' | '.' | '-')
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || matches!(c, ':' | '_')
}

fn entity(text: &str) -> Option<(TokenKind, usize)> {
    let body = text[1..].split_once(';')?.0;
    let is_entity = match body.strip_prefix('#').map(|code| (code, code.strip_prefix(['x', 'X']))) {
        Some((_, Some(hex))) => !hex.is_empty() && hex.bytes().all(|byte| byte.is_ascii_hexdigit()),
        Some((code, None)) => !code.is_empty() && digits(code) == code.len(),
        None => body.starts_with(starts_name) && body.chars().all(is_in_name),
    };
    is_entity.then_some((Entity, body.len() + 2))
}

fn tag(text: &str) -> Option<(TokenKind, usize)> {
    let text = &text[..text.floor_char_boundary(LOOKAHEAD_BYTES)];
    let body = text.strip_prefix('<')?;
    let attributes = if let Some(comment) = body.strip_prefix("!--") {
        return comment.find("-->").map(|len| (Tag, len + "<!---->".len()));
    } else if ["!d", "!D", "?x"].iter().any(|lead| body.starts_with(lead)) {
        &body[1..]
    } else {
        let name = Some(body.strip_prefix('/').unwrap_or(body)).filter(|name| name.starts_with(starts_name))?;
        Some(name.trim_start_matches(is_in_name))
            .filter(|rest| rest.starts_with("/>") || rest.starts_with(|c: char| c == '>' || c.is_whitespace()))?
    };
    let (mut chars, mut quote) = (attributes.chars(), None);
    loop {
        match (chars.next()?, quote) {
            ('\\', Some(_)) => _ = chars.next(),
            (c, Some(open)) => quote = (c != open).then_some(open),
            (c @ ('\'' | '"'), None) => quote = Some(c),
            ('>', None) => return Some((Tag, text.len() - chars.as_str().len())),
            (c, None) if c.is_ascii_alphanumeric() || c.is_whitespace() || "=-_#/:.&?%~".contains(c) => {}
            _ => return None,
        }
    }
}
