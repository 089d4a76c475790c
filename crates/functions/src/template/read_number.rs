//! `to_number`.

use base::{Result, error};
use types::{Numeric, PlainEnv};

use super::number::{Item, Signing, Template};
use super::{NUMERALS, roman};

struct Reader<'a> {
    template: &'a Template,
    rest: &'a str,
    negative: Option<bool>,
    /// With the point, once that is read.
    digits: String,
    decimals: Option<usize>,
}

pub(super) fn read(text: &str, template: &str) -> Result<Numeric> {
    let template = Template::of(template)?;
    if template.scientific {
        return Err(error!(FEATURE_NOT_SUPPORTED, "\"EEEE\" not supported for input"));
    }
    let mut reader = Reader { template: &template, rest: text, negative: None, digits: String::new(), decimals: None };
    for &item in &template.items {
        match item {
            _ if reader.rest.is_empty() => break,
            Item::Nine | Item::Zero | Item::Point => reader.position(item != Item::Point),
            Item::Comma if !template.fill => reader.rest = reader.rest.strip_prefix(',').unwrap_or(reader.rest),
            Item::Ordinal(_) if !template.has_point && reader.negative != Some(true) => reader.skip_noise(2),
            Item::Comma | Item::Ordinal(_) => {}
            Item::Currency => reader.skip_noise(1),
            Item::Minus => reader.sign_or_noise(&['-']),
            Item::Plus => reader.sign_or_noise(&['+']),
            Item::Sign => reader.sign_or_noise(&['-', '+']),
            Item::Roman(_) => {
                reader.roman().ok_or_else(|| error!(INVALID_TEXT_REPRESENTATION, "invalid Roman numeral"))?
            }
            Item::Literal(_) => reader.skip_char(),
        }
    }
    let n = Numeric::parse(&format!("{}{}", if reader.negative == Some(true) { '-' } else { ' ' }, reader.digits))?;
    match template.shift {
        Some(shift) => n.times(&Numeric::from(10i64).power(&(-(shift as i64)).into(), &PlainEnv::default())?),
        None => Ok(n),
    }
}

impl Reader<'_> {
    fn skip_char(&mut self) {
        self.rest = &self.rest[self.rest.chars().next().map_or(0, char::len_utf8)..];
    }

    /// Skips characters that cannot be part of a number.
    fn skip_noise(&mut self, count: usize) {
        for _ in 0..count {
            self.rest = self.rest.strip_prefix(|c| !"0123456789.,+-".contains(c)).unwrap_or(self.rest);
        }
    }

    fn take_sign(&mut self, signs: &[char]) -> bool {
        let Some(rest) = self.rest.strip_prefix(signs) else { return false };
        (self.negative, self.rest) = (Some(!self.rest.starts_with('+')), rest);
        true
    }

    fn sign_or_noise(&mut self, signs: &[char]) {
        if !self.take_sign(signs) {
            self.skip_noise(1);
        }
    }

    /// Reads what stands at a digit's or the point's position, and a sign next to it.
    fn position(&mut self, is_digit: bool) {
        let template = self.template;
        let has_digits = |reader: &Self| !matches!(&*reader.digits, "" | ".");
        self.rest = self.rest.strip_prefix(' ').unwrap_or(self.rest);
        if is_digit && self.negative.is_none() && !has_digits(self) {
            self.take_sign(if template.signing == Signing::Brackets { &['-', '+', '<'] } else { &['-', '+'] });
        }
        let Some(c) = self.rest.chars().next() else { return };
        self.skip_char();
        match (c, &mut self.decimals) {
            ('0'..='9', Some(decimals)) if *decimals == template.decimals => return,
            ('0'..='9', Some(decimals)) => *decimals += 1,
            ('0'..='9', None) => {}
            ('.', None) if template.has_point => self.decimals = Some(0),
            ('-' | '+', _) if template.has_minus || template.has_plus => {
                self.negative = self.negative.or(has_digits(self).then_some(c == '-'));
                return;
            }
            _ => return,
        }
        self.digits.push(c);
        if template.has_anchored_sign() && self.negative.is_none() && has_digits(self) {
            self.take_sign(&['-', '+']);
        }
    }

    /// Only the usual spelling of a number is accepted.
    fn roman(&mut self) -> Option<()> {
        let text = self.rest.trim_ascii_start();
        let len = text.bytes().take(15).take_while(|b| b"IVXLCDM".contains(&b.to_ascii_uppercase())).count();
        let numeral = text[..len].to_ascii_uppercase();
        let (mut rest, mut n) = (numeral.as_str(), 0);
        for (letters, value) in NUMERALS {
            while let Some(after) = rest.strip_prefix(letters) {
                (rest, n) = (after, n + value);
            }
        }
        (self.rest, self.digits) = (&text[len..], n.to_string());
        ((1..4000).contains(&n) && roman(n) == numeral).then_some(())
    }
}
