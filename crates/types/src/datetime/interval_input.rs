//! Reads intervals: with words for units, in SQL's forms, and in those of ISO 8601.

use base::Result;

use super::interval::MONTH_DAYS;
use super::tokens::{
    DateTimeError, Parsed, Token, TokenKind, clock, fraction, leading_number, require, split_digits, tokenize,
};
use super::{DAY, HOUR, Interval, IntervalStyle, Unit};
use crate::Type;

/// `fields` are the largest and the smallest unit of the type, which say what bare numbers count.
pub(super) fn parse(text: &str, fields: Option<(Unit, Unit)>, style: IntervalStyle) -> Result<Interval> {
    let sum = match Accumulator::of_words(&text.to_ascii_lowercase(), fields, style) {
        Err(DateTimeError::Syntax) => Accumulator::of_iso(text),
        other => other,
    };
    let sum = sum.map_err(|problem| problem.into_error(Type::INTERVAL.def(), text))?;
    let months = (i128::from(sum.years) * 12 + i128::from(sum.months)).try_into();
    match sum.infinite {
        Some(negative) => Ok(Interval::infinity(negative)),
        None => Ok(Interval {
            months: months.map_err(|_| super::interval::out_of_range())?,
            days: sum.days,
            micros: sum.micros,
        }),
    }
}

/// A number with both of its parts signed.
#[derive(Clone, Copy)]
struct Amount {
    whole: i64,
    fraction: f64,
}

#[derive(Default)]
struct Accumulator {
    years: i32,
    months: i32,
    days: i32,
    micros: i64,
    infinite: Option<bool>,
    /// A bit for each unit that has been given.
    seen: u32,
}

fn add_checked<T: Copy + Into<i128> + TryFrom<i128>>(total: &mut T, count: i64, size: i64) -> Parsed {
    let narrow = |n: i128| T::try_from(n).map_err(|_| DateTimeError::Range);
    *total = narrow((*total).into() + narrow(i128::from(count) * i128::from(size))?.into())?;
    Ok(())
}

impl Accumulator {
    fn claim(&mut self, smallest: Unit, largest: Unit) -> Parsed {
        let units = (2 << largest as u32) - (1 << smallest as u32);
        require(self.seen & units == 0, DateTimeError::Syntax)?;
        self.seen |= units;
        Ok(())
    }

    fn add_fraction(&mut self, micros: f64) -> Parsed {
        let carry = if micros.fract().abs() > 0.5 { micros.signum() } else { 0.0 };
        add_checked(&mut self.micros, (micros.trunc() + carry) as i64, 1)
    }

    fn add_fraction_of_days(&mut self, days: f64) -> Parsed {
        add_checked(&mut self.days, days as i64, 1)?;
        self.add_fraction(days.fract() * DAY as f64)
    }

    fn add(&mut self, Amount { whole, fraction }: Amount, unit: Unit) -> Parsed {
        match (unit, unit.micros(), unit.months()) {
            (_, Some(size), _) => {
                add_checked(&mut self.micros, whole, size).and_then(|()| self.add_fraction(fraction * size as f64))
            }
            (Unit::Day | Unit::Week, ..) => {
                let size = if unit == Unit::Week { 7 } else { 1 };
                add_checked(&mut self.days, whole, size)?;
                self.add_fraction_of_days(fraction * size as f64)
            }
            (Unit::Month, ..) => {
                add_checked(&mut self.months, whole, 1)?;
                self.add_fraction_of_days(fraction * MONTH_DAYS as f64)
            }
            (_, _, Some(months @ 12..)) => {
                add_checked(&mut self.years, whole, months / 12)?;
                add_checked(&mut self.months, (fraction * (months / 12) as f64 * 12.0).round_ties_even() as i64, 1)
            }
            _ => Err(DateTimeError::Syntax),
        }
    }

    /// Reads from the right, since a unit follows its number.
    fn of_words(text: &str, fields: Option<(Unit, Unit)>, style: IntervalStyle) -> Parsed<Accumulator> {
        let mut tokens = tokenize(text)?;
        let mut sum = Accumulator::default();
        let ago = tokens.pop_if(|last| last.text == "ago" && last.sign.is_none()).is_some();
        if let ([Token { text: "infinity", sign, .. }], false) = (&tokens[..], ago) {
            return Ok(Accumulator { infinite: Some(*sign == Some(true)), ..sum });
        }
        // In SQL's own style, a lone leading minus covers everything.
        let all_negative = style == IntervalStyle::SqlStandard
            && matches!(&tokens[..], [first, rest @ ..] if first.sign == Some(true) && rest.iter().all(|t| t.sign.is_none()));
        let mut unit = (!ago).then(|| fields.map_or(Unit::Second, |(_, smallest)| smallest));
        let mut awaits_number = false;
        for Token { kind, sign, text } in tokens.into_iter().rev() {
            let negative = all_negative || sign == Some(true);
            if kind == TokenKind::Word {
                require(!awaits_number && sign.is_none(), DateTimeError::Syntax)?;
                unit = Some(Unit::named(text).ok_or(DateTimeError::Syntax)?);
            } else if kind != TokenKind::Joined && text.contains(':') {
                let prefer_seconds = fields == Some((Unit::Minute, Unit::Second));
                let size = clock(text, prefer_seconds)
                    .and_then(|(hours, mut micros)| add_checked(&mut micros, hours, HOUR).map(|()| micros));
                let size = size.map_err(|problem| if sign.is_some() { DateTimeError::Syntax } else { problem })?;
                add_checked(&mut sum.micros, size, if negative { -1 } else { 1 })?;
                sum.claim(Unit::Microsecond, Unit::Hour)?;
                unit = Some(Unit::Day);
            } else {
                unit = Some(sum.add_number(text, negative, unit)?);
            }
            awaits_number = kind == TokenKind::Word;
        }
        require(sum.seen != 0 && !awaits_number, DateTimeError::Syntax)?;
        if ago { sum.negated().ok_or(DateTimeError::Range) } else { Ok(sum) }
    }

    fn negated(self) -> Option<Accumulator> {
        let (years, months, days) = (self.years.checked_neg()?, self.months.checked_neg()?, self.days.checked_neg()?);
        Some(Accumulator { years, months, days, micros: self.micros.checked_neg()?, ..self })
    }

    /// Adds `1`, `1.5` or `1-2`, and returns the unit of a bare number before it.
    fn add_number(&mut self, text: &str, negative: bool, unit: Option<Unit>) -> Parsed<Unit> {
        let (digits, rest) = split_digits(text);
        let sign = if negative { -1 } else { 1 };
        let narrow =
            |n: Option<i128>| n.and_then(|n| i64::try_from(n * i128::from(sign)).ok()).ok_or(DateTimeError::Range);
        let whole = if digits.is_empty() { 0 } else { narrow(digits.parse().ok())? };
        let (amount, unit) = match rest.strip_prefix('-') {
            Some(months) => {
                let (months, rest) = leading_number(months)?;
                require(months < 12, DateTimeError::Range)?;
                require(rest.is_empty(), DateTimeError::Syntax)?;
                let whole = narrow(Some(i128::from(whole).abs() * 12 + i128::from(months)))?;
                (Amount { whole, fraction: 0.0 }, Unit::Month)
            }
            None => (Amount { whole, fraction: fraction(rest)? * sign as f64 }, unit.ok_or(DateTimeError::Syntax)?),
        };
        self.add(amount, unit)?;
        self.claim(if unit == Unit::Second && amount.fraction != 0.0 { Unit::Microsecond } else { unit }, unit)?;
        Ok(if unit == Unit::Hour { Unit::Day } else { unit })
    }

    fn of_iso(text: &str) -> Parsed<Accumulator> {
        let text = text.strip_prefix('P').filter(|rest| !rest.is_empty()).ok_or(DateTimeError::Syntax)?;
        let mut sum = Accumulator::default();
        for (position, half) in text.split('T').enumerate() {
            sum.add_iso_half(half, position > 0)?;
        }
        Ok(sum)
    }

    /// `1Y2M3D`, `0001-02-03` or `00010203`, or their likes for the time.
    fn add_iso_half(&mut self, mut text: &str, is_time: bool) -> Parsed {
        let (units, separator, packed_digits) = match is_time {
            true => ([Unit::Hour, Unit::Minute, Unit::Second], ':', 6),
            false => ([Unit::Year, Unit::Month, Unit::Day], '-', 8),
        };
        let mut is_first = true;
        while !text.is_empty() {
            let digits = split_digits(text.trim_start_matches('-')).0.len();
            let amount = iso_number(&mut text)?;
            let unit = match (text.chars().next(), is_time) {
                (Some('Y'), false) | (Some('H'), true) => units[0],
                (Some('M'), _) => units[1],
                (Some('D'), false) | (Some('S'), true) => units[2],
                (Some('W'), false) => Unit::Week,
                (None, _) if is_first && digits == packed_digits => {
                    let parts = [amount.whole / 10_000, amount.whole / 100 % 100, amount.whole % 100];
                    parts
                        .into_iter()
                        .zip(units)
                        .try_for_each(|(whole, unit)| self.add(Amount { whole, fraction: 0.0 }, unit))?;
                    return self.add_fraction(amount.fraction * if is_time { 1.0 } else { DAY as f64 });
                }
                (next, _) if is_first && next.is_none_or(|next| next == separator) => {
                    self.add(amount, units[0])?;
                    for unit in &units[1..] {
                        if let Some(rest) = text.strip_prefix(separator) {
                            text = rest;
                            self.add(iso_number(&mut text)?, *unit)?;
                        }
                    }
                    return require(text.is_empty(), DateTimeError::Syntax);
                }
                _ => return Err(DateTimeError::Syntax),
            };
            self.add(amount, unit)?;
            (text, is_first) = (&text[1..], false);
        }
        Ok(())
    }
}

fn iso_number(text: &mut &str) -> Parsed<Amount> {
    let mut rest = split_digits(text.strip_prefix('-').unwrap_or(text)).1;
    rest = rest.strip_prefix('.').map_or(rest, |decimals| split_digits(decimals).1);
    if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
        rest = split_digits(crate::scalar::split_sign(exponent).1).1;
    }
    let number: f64 = text[..text.len() - rest.len()].parse().map_err(|_| DateTimeError::Syntax)?;
    require(number.is_finite(), DateTimeError::Syntax)?;
    require(number.abs() <= 1e15, DateTimeError::Range)?;
    *text = rest;
    Ok(Amount { whole: number as i64, fraction: number.fract() })
}
