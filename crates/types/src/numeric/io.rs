//! The text, binary and stored forms of `numeric`, and its precision and scale.

use std::fmt;

use base::codec::{Put, Reader};
use base::{Result, bail, error};
use num_bigint::BigInt;

use super::{
    Decimal, MAX_SCALE, MAX_WHOLE_DIGITS, Numeric, Repr, WIDE_POWERS, overflow, pow10, without_trailing_zeros,
};
use crate::def::{IoFunctions, TypmodFunctions, invalid_binary, take, trim};
use crate::scalar::{is_digit_run, split_radix, split_sign};
use crate::string::TYPMOD_BIAS;
use crate::{Type, Value};

// The sign word of the binary form. The stored form puts the last three where a scale would be.
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;

impl Numeric {
    pub fn parse(text: &str) -> Result<Numeric> {
        Numeric::parse_plain(text.as_bytes()).map_or_else(|| Numeric::parse_any(text), |n| Ok(n.into()))
    }

    /// The fast path of parsing: a few digits, with at most a minus and a point.
    fn parse_plain(text: &[u8]) -> Option<Decimal> {
        let digits = Some(text.strip_prefix(b"-").unwrap_or(text)).filter(|digits| digits.len() <= 18)?;
        let (mut coefficient, mut scale) = (0, None);
        for (at, &byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => coefficient = coefficient * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some(digits.len() - at - 1),
                _ => return None,
            }
        }
        let coefficient = if digits.len() < text.len() { -coefficient } else { coefficient };
        (digits.len() > usize::from(scale.is_some()))
            .then_some(Decimal { coefficient, scale: scale.unwrap_or(0) as u8 })
    }

    fn parse_any(text: &str) -> Result<Numeric> {
        let invalid = || Type::NUMERIC.def().invalid_text(text);
        let (negative, rest) = split_sign(trim(text));
        if trim(text).eq_ignore_ascii_case("nan") {
            return Ok(Numeric::NAN);
        } else if rest.eq_ignore_ascii_case("infinity") || rest.eq_ignore_ascii_case("inf") {
            return Ok(Numeric::infinity(negative));
        }
        let magnitude = match split_radix(rest) {
            (10, _) => {
                let (mantissa, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "0"));
                let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
                let is_part = |part: &str| part.is_empty() || is_digit_run(part, 10);
                let has_digits = !whole.is_empty() || !fraction.is_empty();
                if !(has_digits && is_part(whole) && is_part(fraction) && is_digit_run(split_sign(exponent).1, 10)) {
                    return Err(invalid());
                }
                let exponent: i32 =
                    exponent.parse().or_else(|_| exponent.replace('_', "").parse()).map_err(|_| overflow())?;
                let scale = fraction.bytes().filter(u8::is_ascii_digit).count() as i64 - i64::from(exponent);
                Numeric::from_digits(mantissa.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0'), scale)?
            }
            (radix, digits) if is_digit_run(digits, radix) => {
                Numeric::from_big(BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(invalid)?, 0)?
            }
            _ => return Err(invalid()),
        };
        Ok(if negative { magnitude.negated() } else { magnitude })
    }

    /// The number that the digits spell, divided by `10^scale`.
    fn from_digits(digits: impl Iterator<Item = u8> + Clone, scale: i64) -> Result<Numeric> {
        let digits = digits.skip_while(|&digit| digit == 0);
        let count = digits.clone().count() as i64;
        if scale > MAX_SCALE.into() || count > 0 && count - scale > MAX_WHOLE_DIGITS {
            return Err(overflow());
        }
        let (zeros, scale) = (if count == 0 { 0 } else { (-scale).max(0) as u32 }, scale.max(0) as u32);
        if count + i64::from(zeros) <= 38 {
            return Ok(Numeric::new(digits.fold(0, |n, digit| n * 10 + i128::from(digit)) * 10i128.pow(zeros), scale));
        }
        let coefficient = BigInt::from_radix_be(num_bigint::Sign::Plus, &digits.collect::<Vec<_>>(), 10);
        Numeric::from_big(coefficient.expect("the digits are decimal") * pow10(zeros), scale)
    }

    pub fn print(&self, out: &mut Vec<u8>) {
        if self.signum() < 0 {
            out.push(b'-');
        }
        if !self.is_finite() {
            return out.put(if self.is_nan() { b"NaN" } else { b"Infinity" });
        }
        let scale = self.scale() as usize;
        self.with_digits(|digits| {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
            out.put(if whole.is_empty() { b"0" } else { whole });
            if scale > 0 {
                out.push(b'.');
                out.resize(out.len() + scale - fraction.len(), b'0');
                out.put(fraction);
            }
        });
    }

    fn special_word(&self) -> Option<u16> {
        match self.0 {
            Repr::NaN => Some(NAN),
            Repr::Infinity => Some(INFINITY),
            Repr::NegativeInfinity => Some(NEGATIVE_INFINITY),
            _ => None,
        }
    }

    fn from_special_word(word: u16) -> Option<Numeric> {
        match word {
            NAN => Some(Numeric::NAN),
            INFINITY | NEGATIVE_INFINITY => Some(Numeric::infinity(word == NEGATIVE_INFINITY)),
            _ => None,
        }
    }

    /// Appends PostgreSQL's binary form: base-10,000 digits aligned on the point, without leading or trailing zero digits.
    fn send(&self, out: &mut Vec<u8>) {
        if let Some(word) = self.special_word() {
            // The scale means nothing here. These are the ones that PostgreSQL sends.
            let scale = if word == NAN { 0 } else { 32 };
            return out.extend([0, 0, word, scale].into_iter().flat_map(u16::to_be_bytes));
        }
        self.with_digits(|digits| {
            let power = if digits.is_empty() { 3 } else { digits.len() as i64 - i64::from(self.scale()) - 1 };
            let padding = 3 - power.rem_euclid(4) as usize;
            let digits = without_trailing_zeros(digits);
            let count = (padding + digits.len()).div_ceil(4);
            let digit = |i: usize| digits.get(i.wrapping_sub(padding)).map_or(0, |digit| u16::from(digit - b'0'));
            let groups = (0..count).map(|group| (0..4).fold(0, |n, i| n * 10 + digit(group * 4 + i)));
            let sign = if self.signum() < 0 { NEGATIVE } else { 0 };
            let header = [count as u16, power.div_euclid(4) as u16, sign, self.scale() as u16];
            out.extend(header.into_iter().chain(groups).flat_map(u16::to_be_bytes));
        });
    }

    fn receive(mut bytes: &[u8]) -> Result<Numeric> {
        let mut word = || take(&mut bytes).map(u16::from_be_bytes);
        let count = word()?;
        let weight = word()? as i16;
        let sign = word()?;
        let scale = word()?;
        let groups = (0..count).map(|_| word()).collect::<Result<Vec<_>>>()?;
        if !bytes.is_empty() || u32::from(scale) > MAX_SCALE || groups.iter().any(|&group| group > 9999) {
            return Err(invalid_binary());
        } else if sign & !NEGATIVE != 0 {
            return Numeric::from_special_word(sign).ok_or_else(invalid_binary);
        }
        let digits = groups.iter().flat_map(|group| [1000, 100, 10, 1].map(|unit| (group / unit % 10) as u8));
        let shown = (4 * (i64::from(weight) + 1) + i64::from(scale)).max(0) as usize;
        let magnitude = Numeric::from_digits(digits.chain(std::iter::repeat(0)).take(shown), scale.into())?;
        Ok(if sign == NEGATIVE { magnitude.negated() } else { magnitude })
    }

    /// Appends the stored form: the scale, then the coefficient in little-endian two's complement.
    pub(crate) fn put_stored(&self, out: &mut Vec<u8>) {
        out.put_varint(self.special_word().map_or(self.scale().into(), u64::from));
        if let Some(small) = self.small() {
            let bits = 129 - (small ^ (small >> 127)).leading_zeros() as usize;
            let end = out.len() + bits.div_ceil(8);
            out.extend_from_slice(&small.to_le_bytes());
            out.truncate(end);
        } else if let Repr::Big { coefficient, .. } = &self.0 {
            out.put(&coefficient.to_signed_bytes_le());
        }
    }

    #[inline]
    pub(crate) fn from_stored(bytes: &[u8]) -> Result<Numeric> {
        match bytes {
            [scale @ ..0x80, low @ .., high] if low.len() < 8 => {
                let coefficient = low.iter().rfold(i64::from(*high as i8), |n, &byte| n << 8 | i64::from(byte));
                Ok(Decimal { coefficient, scale: *scale }.into())
            }
            _ => Numeric::from_any_stored(bytes),
        }
    }

    fn from_any_stored(bytes: &[u8]) -> Result<Numeric> {
        let mut reader = Reader::new(bytes);
        let scale: u16 = reader.varint_as()?;
        match reader.rest() {
            [] => Numeric::from_special_word(scale).ok_or_else(|| base::Error::corrupted("a stored numeric is empty")),
            [low @ .., high] if low.len() < 16 => {
                let small = low.iter().rfold(i128::from(*high as i8), |n, &byte| n << 8 | i128::from(byte));
                Ok(Numeric::new(small, scale.into()))
            }
            long => Numeric::from_big(BigInt::from_signed_bytes_le(long), scale.into()),
        }
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(32);
        self.print(&mut text);
        f.write_str(crate::buffer::as_text(&text).ok_or(fmt::Error)?)
    }
}

impl fmt::Debug for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| {
        match Numeric::parse_plain(text.as_bytes()) {
            Some(n) => slot.set_decimal(n),
            None => *slot = Numeric::parse_any(text)?.into(),
        }
        Ok(())
    },
    print: |_, value, _, out| {
        value.as_numeric().print(out);
        Ok(())
    },
    receive: |_, bytes, slot| Numeric::receive(bytes).map(|n| *slot = n.into()),
    send: |_, value, out| {
        value.as_numeric().send(out);
        Ok(())
    },
};

/// The precision is in the high half, and the scale in the low 11 bits, signed.
fn precision_and_scale(typmod: i32) -> (i32, i32) {
    ((typmod - TYPMOD_BIAS) >> 16, (typmod - TYPMOD_BIAS) << 21 >> 21)
}

pub(crate) static PRECISION: TypmodFunctions = TypmodFunctions {
    encode: |_, numbers| match (numbers[0], numbers.get(1).copied().unwrap_or(0)) {
        _ if numbers.len() > 2 => bail!(INVALID_PARAMETER_VALUE, "invalid NUMERIC type modifier"),
        (precision @ 1..=1000, scale @ -1000..=1000) => Ok((precision << 16 | scale & 0x7FF) + TYPMOD_BIAS),
        (1..=1000, scale) => bail!(INVALID_PARAMETER_VALUE, "NUMERIC scale {scale} must be between -1000 and 1000"),
        (precision, _) => bail!(INVALID_PARAMETER_VALUE, "NUMERIC precision {precision} must be between 1 and 1000"),
    },
    show: |typmod| {
        let (precision, scale) = precision_and_scale(typmod);
        format!("({precision},{scale})")
    },
    covers: |typmod, other| {
        let [(precision, scale), (other_precision, other_scale)] = [typmod, other].map(precision_and_scale);
        other >= 0 && scale == other_scale && precision >= other_precision
    },
    fit: |value, typmod, _| {
        let (precision, scale) = precision_and_scale(typmod);
        let n = value.as_numeric();
        if n.scale() as i32 == scale
            && n.small().is_some_and(|n| precision > 28 || n.unsigned_abs() < WIDE_POWERS[precision as usize])
        {
            return Ok(());
        }
        let rounded = n.round(scale.into())?;
        let limit = match precision - scale {
            _ if rounded.is_nan() || rounded.signum() == 0 => None,
            _ if !rounded.is_finite() => Some("cannot hold an infinite value".to_owned()),
            digits if rounded.exponent() <= digits.into() => None,
            0 => Some("must round to an absolute value less than 1".to_owned()),
            digits => Some(format!("must round to an absolute value less than 10^{digits}")),
        };
        if let Some(limit) = limit {
            return Err(error!(NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow")
                .detail(format!("A field with precision {precision}, scale {scale} {limit}.")));
        }
        *value = Value::Numeric(rounded);
        Ok(())
    },
};
