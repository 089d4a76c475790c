//! `to_char` for numbers.

use std::borrow::Cow;

use base::{Result, bail};
use types::{Env, Numeric};

use super::number::{Item, Signing, Template};
use super::{ordinal_suffix, roman};

const ROMAN_WIDTH: usize = 15;

#[derive(Clone, Copy)]
pub(super) enum Number<'a> {
    Exact(&'a Numeric),
    /// Only so many digits are shown.
    Float {
        x: f64,
        digits: usize,
    },
}

impl Number<'_> {
    /// Multiplied by `10^shift`, and rounded.
    fn fixed(self, shift: usize, decimals: usize) -> Result<String> {
        Ok(match self {
            Number::Exact(n) => {
                let mut text = Vec::with_capacity(32);
                n.shifted(shift as i64)?.round(decimals as i64)?.print(&mut text);
                String::from_utf8(text).expect("a number is ASCII")
            }
            Number::Float { x, .. } if x.is_nan() => Numeric::NAN.to_string(),
            Number::Float { x, .. } if x.is_infinite() => Numeric::infinity(x < 0.0).to_string(),
            Number::Float { x, digits } => {
                let x = x * 10f64.powi(shift as i32);
                format!("{x:.*}", decimals.min(digits.saturating_sub(format!("{:.0}", x.abs()).len())))
            }
        })
    }

    fn scientific(self, template: &Template) -> Result<String> {
        let decimals = template.decimals;
        let (mantissa, exponent) = match self {
            Number::Exact(n) if n.is_finite() => {
                let exponent = if n.signum() == 0 { 0 } else { n.exponent() - 1 };
                (n.shifted(-exponent)?.round(decimals as i64)?.to_string(), exponent)
            }
            Number::Float { x, .. } if x.is_finite() => {
                let text = format!("{x:.*e}", decimals.min(1000));
                let (mantissa, exponent) = text.split_once('e').expect("the format has an exponent");
                (mantissa.to_owned(), exponent.parse().expect("the exponent is a number"))
            }
            _ => return Ok(format!(" {}.{}", "#".repeat(template.whole_digits), "#".repeat(decimals + 4))),
        };
        Ok(format!("{}{mantissa}e{exponent:+03}", if mantissa.starts_with('-') { "" } else { " " }))
    }
}

pub(super) fn print(number: Number, template: &str, env: &dyn Env) -> Result<String> {
    let template = Template::of(template)?;
    if template.scientific {
        return number.scientific(&template);
    }
    let shift = template.shift.unwrap_or(0);
    let text = number.fixed(shift, template.decimals)?;
    let least_decimals = match number {
        Number::Exact(_) => template.decimals,
        Number::Float { digits, .. } => {
            template.decimals.min(digits.saturating_sub(text.trim_start_matches('-').len()))
        }
    };
    let negative = text.starts_with('-');
    let mut digits = Digits::new(&template, &text[usize::from(negative)..], negative, least_decimals);
    let mut out = String::with_capacity(template.items.len() + 1);
    env.yield_point()?;
    for &item in &template.items {
        runtime::yield_point()?;
        match item {
            Item::Nine | Item::Zero | Item::Point if template.roman => {}
            Item::Nine | Item::Zero | Item::Point => digits.print_next(item == Item::Zero, &mut out),
            Item::Comma if digits.has_started => out.push(','),
            Item::Minus if negative => out.push('-'),
            Item::Plus if !negative => out.push('+'),
            Item::Comma | Item::Minus | Item::Plus => pad(template.fill, &mut out),
            Item::Currency => out.push(' '),
            Item::Sign => out.push(digits.sign()),
            Item::Roman(case) => {
                let numeral =
                    text.parse().ok().filter(|n| (1..4000).contains(n)).map_or("#".repeat(ROMAN_WIDTH), roman);
                out += &format!("{:>1$}", case.apply(&numeral), if template.fill { 0 } else { ROMAN_WIDTH });
            }
            Item::Ordinal(_)
                if template.roman || template.has_point || digits.negative || digits.text.contains('#') => {}
            Item::Ordinal(_) if text.parse::<f64>().is_ok_and(|x| !x.is_finite()) => {
                bail!(INVALID_TEXT_REPRESENTATION, "\"{text}\" is not a number")
            }
            Item::Ordinal(case) => out += &ordinal_suffix(text.as_bytes(), case),
            Item::Literal(c) => out.push(c),
        }
    }
    Ok(out)
}

/// How many characters come before the point.
fn whole_len(number: &str) -> usize {
    number.bytes().take_while(|&byte| byte != b'.').count()
}

/// Adds the blank that stands for something that is not shown, which FM leaves out.
fn pad(fill: bool, out: &mut String) {
    if !fill {
        out.push(' ');
    }
}

/// Fills the digit positions of a template from a number, one at a time, and prints a sign that is anchored to the digits.
struct Digits<'a> {
    template: &'a Template,
    text: Cow<'a, str>,
    /// How many positions there are in all, up to the last digit.
    width: usize,
    negative: bool,
    /// How many positions come before the first digit.
    padding: usize,
    /// With FM, how much of the text is left without its trailing zeros.
    significant: usize,
    position: usize,
    sign_is_due: bool,
    has_started: bool,
}

impl<'a> Digits<'a> {
    fn new(template: &'a Template, text: &'a str, negative: bool, least_decimals: usize) -> Digits<'a> {
        let room = template.whole_digits + template.shift.unwrap_or(0);
        let (text, padding) = match room.checked_sub(whole_len(text)) {
            Some(padding) => (Cow::Borrowed(text), padding),
            None => (
                format!(
                    "{}.{}",
                    "#".repeat(room),
                    "#".repeat(text.split_once('.').map_or(0, |(_, decimals)| decimals.len()).max(least_decimals))
                )
                .into(),
                0,
            ),
        };
        let whole = whole_len(&text);
        let significant = match template.fill && template.has_point && whole < text.len() {
            true => text.trim_end_matches('0').len().max((template.last_zero + 1).saturating_sub(padding)),
            false => usize::MAX,
        };
        let sign_is_due = !template.has_minus && template.signing != Signing::After;
        let width = padding + whole + usize::from(template.has_point) + text.len().saturating_sub(whole + 1);
        Digits { template, text, width, negative, padding, significant, position: 0, sign_is_due, has_started: false }
    }

    fn sign(&self) -> char {
        if self.negative { '-' } else { '+' }
    }

    fn print_next(&mut self, keeps_zero: bool, out: &mut String) {
        let Template { fill, signing, first_zero, decimals, .. } = *self.template;
        let index = self.position.checked_sub(self.padding);
        let pads_with_zero = first_zero.is_some_and(|first| first <= self.position);
        // The zero of 0.5 is not shown, unless nothing would be left.
        let is_lone_zero = index == Some(0) && first_zero.is_none() && decimals > 0 && self.text.starts_with('0');
        let is_hidden = is_lone_zero && self.text.get(..self.significant) != Some("0.");
        if (index.is_some() || pads_with_zero) && !is_hidden && std::mem::take(&mut self.sign_is_due) {
            match (signing, self.negative) {
                (Signing::Brackets, true) => out.push('<'),
                (_, true) | (Signing::Before, false) => out.push(self.sign()),
                (_, false) => pad(fill, out),
            }
        }
        self.has_started = false;
        match index.map(|index| (index, self.text.as_bytes().get(index))) {
            None if pads_with_zero => self.print_digit('0', out),
            None => pad(fill, out),
            Some((_, None)) => {}
            Some((_, Some(b'.'))) => out.push('.'),
            Some((index, _)) if index >= self.significant && !keeps_zero => {}
            Some(_) if is_hidden => pad(fill, out),
            Some((_, Some(&digit))) => self.print_digit(digit.into(), out),
        }
        self.position += 1;
        if self.position == self.width {
            match signing {
                Signing::After => out.push(self.sign()),
                Signing::Brackets if self.negative => out.push('>'),
                Signing::Brackets => pad(fill, out),
                _ => {}
            }
        }
    }

    fn print_digit(&mut self, digit: char, out: &mut String) {
        out.push(digit);
        self.has_started = true;
    }
}
