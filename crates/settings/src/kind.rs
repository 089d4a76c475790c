//! How the values of settings are read and shown.

use base::{Error, Result, error};
use types::Value;
use types::scalar::parse_bool;

#[derive(Clone, Copy)]
pub(crate) enum SettingType {
    Bool,
    Int {
        min: i64,
        max: i64,
        unit: Unit,
    },
    Real {
        min: f64,
        max: f64,
        unit: Unit,
    },
    /// PostgreSQL's choices, and those among them that do not work. Held as an index into the first.
    Choice(&'static [&'static str], &'static [&'static str]),
    /// The function checks a value, and returns its usual spelling.
    Text(fn(&str) -> Result<String>),
    /// Text that SET takes as several items.
    List(fn(&str) -> Result<String>),
    /// A list of identifiers.
    Names,
}

/// What a bare number counts, and the suffixes that it may carry, largest first, both in bytes or microseconds.
#[derive(Clone, Copy)]
pub(crate) struct Unit {
    pub size: i64,
    pub label: &'static str,
    suffixes: &'static [(&'static str, i64)],
    pub is_octal: bool,
}

const MEMORY: &[(&str, i64)] = &[("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10), ("B", 1)];
const TIME: &[(&str, i64)] =
    &[("d", 86_400_000_000), ("h", 3_600_000_000), ("min", 60_000_000), ("s", 1_000_000), ("ms", 1000), ("us", 1)];

pub(crate) const UNITLESS: Unit = Unit::new(1, "", &[]);
/// A file's mode. As in PostgreSQL, a number is octal only if it begins with a zero.
pub(crate) const OCTAL: Unit = Unit { is_octal: true, ..UNITLESS };
pub(crate) const BYTES: Unit = Unit::new(1, " B", MEMORY);
pub(crate) const BYTES_KB: Unit = Unit::new(1 << 10, " kB", MEMORY);
pub(crate) const BYTES_8KB: Unit = Unit::new(8 << 10, " 8kB", MEMORY);
pub(crate) const BYTES_MB: Unit = Unit::new(1 << 20, " MB", MEMORY);
pub(crate) const MILLISECONDS: Unit = Unit::new(1000, " ms", TIME);
pub(crate) const SECONDS: Unit = Unit::new(1_000_000, " s", TIME);
pub(crate) const MINUTES: Unit = Unit::new(60_000_000, " min", TIME);

impl Unit {
    const fn new(size: i64, label: &'static str, suffixes: &'static [(&'static str, i64)]) -> Unit {
        Unit { size, label, suffixes, is_octal: false }
    }

    fn read_real(self, text: &str) -> Option<f64> {
        let number = text.trim().trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let count = number.trim_end().parse::<f64>().ok()?;
        match &text.trim()[number.len()..] {
            "" => Some(count),
            suffix => {
                Some(count * self.suffixes.iter().find(|(known, _)| *known == suffix)?.1 as f64 / self.size as f64)
            }
        }
    }

    fn read(self, text: &str) -> Option<i64> {
        if self.is_octal && text.starts_with('0') {
            return i64::from_str_radix(text, 8).ok();
        }
        let count = self.read_real(text)?.round_ties_even();
        (i32::MIN.into()..=i32::MAX.into()).contains(&count).then_some(count as i64)
    }

    /// In the largest unit that makes it whole, or else in the smallest.
    fn show_real(self, count: f64) -> String {
        let in_unit = |size: i64| count * self.size as f64 / size as f64;
        let is_whole = |(_, size): &&(&str, i64)| (in_unit(*size).round() / in_unit(*size) - 1.0).abs() <= 1e-8;
        match self.suffixes.iter().find(is_whole).or(self.suffixes.last()) {
            Some(&(suffix, size)) if count > 0.0 => format!("{}{suffix}", six_digits(in_unit(size))),
            _ => six_digits(count),
        }
    }

    fn show(self, count: i64) -> String {
        match self.suffixes.iter().find(|(_, size)| count > 0 && count * self.size % size == 0) {
            Some((suffix, size)) => format!("{}{suffix}", count * self.size / size),
            None if self.is_octal => format!("{count:04o}"),
            None => count.to_string(),
        }
    }
}

/// As C's `%g` prints it.
pub(crate) fn six_digits(number: f64) -> String {
    let scientific = format!("{number:.5e}");
    let Some((digits, Ok(exponent))) = scientific.split_once('e').map(|(digits, it)| (digits, it.parse::<i32>()))
    else {
        return scientific;
    };
    match scientific.parse::<f64>() {
        Ok(rounded) if (-4..6).contains(&exponent) => rounded.to_string(),
        _ => format!("{}e{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.')),
    }
}

impl SettingType {
    pub fn read(self, name: &str, text: &str) -> Result<Value> {
        let invalid = || error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{text}\"");
        let outside = |[value, min, max]: [String; 3]| {
            error!(
                INVALID_PARAMETER_VALUE,
                "{value} is outside the valid range for parameter \"{name}\" ({min} .. {max})"
            )
        };
        match self {
            SettingType::Bool => parse_bool(text)
                .map(Value::Bool)
                .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" requires a Boolean value")),
            SettingType::Int { min, max, unit } => match unit.read(text).ok_or_else(invalid)? {
                count if (min..=max).contains(&count) => Ok(count.into()),
                count => Err(outside([count, min, max].map(|count| format!("{count}{}", unit.label)))),
            },
            SettingType::Real { min, max, unit } => match unit.read_real(text).ok_or_else(invalid)? {
                number if (min..=max).contains(&number) => Ok(number.into()),
                number => Err(outside([number, min, max].map(|number| six_digits(number) + unit.label))),
            },
            SettingType::Choice(choices, unsupported) => {
                let find = |word: &str| choices.iter().position(|choice| choice.eq_ignore_ascii_case(word));
                let by_alias = || match parse_bool(text) {
                    Some(is_on) => find(if is_on { "on" } else { "off" }),
                    None => find("debug2").filter(|_| text.eq_ignore_ascii_case("debug")),
                };
                match find(text).or_else(by_alias) {
                    Some(index) if unsupported.contains(&choices[index]) => {
                        Err(Error::unsupported(format_args!("{name} = {text}")))
                    }
                    Some(index) => Ok(Value::Int(index as i64)),
                    None => Err(invalid().hint(format!("Available values: {}.", choices.join(", ")))),
                }
            }
            SettingType::Text(check) | SettingType::List(check) => check(text).map(Value::from),
            SettingType::Names => {
                split_names(text).map(|_| text.into()).ok_or_else(|| invalid().detail("List syntax is invalid."))
            }
        }
    }

    pub fn show(self, value: &Value) -> String {
        match self {
            SettingType::Bool => if value.as_bool() { "on" } else { "off" }.to_owned(),
            SettingType::Int { unit, .. } => unit.show(value.as_int()),
            SettingType::Real { unit, .. } => unit.show_real(value.as_float()),
            SettingType::Choice(choices, _) => choices[value.as_int() as usize].to_owned(),
            SettingType::Text(_) | SettingType::List(_) | SettingType::Names => value.as_str().to_owned(),
        }
    }
}

/// Splits identifiers at commas. Those without quotes are folded to lower case.
pub(crate) fn split_names(list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let mut rest = list.trim();
    while !rest.is_empty() {
        if !names.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
        let mut name = String::new();
        if !rest.starts_with('"') {
            let len = rest.find(|c: char| c == ',' || c.is_ascii_whitespace()).unwrap_or(rest.len());
            name = Some(rest[..len].to_ascii_lowercase()).filter(|name| !name.is_empty())?;
            rest = &rest[len..];
        }
        while let Some(quoted) = rest.strip_prefix('"') {
            let (part, after) = quoted.split_once('"')?;
            name.extend([part, if after.starts_with('"') { "\"" } else { "" }]);
            rest = after;
        }
        names.push(types::string::clip_name(&name).to_owned());
        rest = rest.trim_start();
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_shown_in_their_largest_whole_unit() {
        for (unit, text, shown) in
            [(BYTES_8KB, "16384", "128MB"), (BYTES_KB, "1.5 GB", "1536MB"), (MILLISECONDS, "120s", "2min")]
        {
            assert_eq!(unit.show(unit.read(text).unwrap()), shown);
        }
        assert_eq!([BYTES_KB.read("1s"), BYTES_KB.read("1mb"), UNITLESS.read("nan"), SECONDS.read("")], [None; 4]);
    }

    #[test]
    fn names_fold_unless_quoted() {
        assert_eq!(split_names(r#" "$user" ,Public,"a""B","" "#).unwrap(), ["$user", "public", "a\"B", ""]);
        assert_eq!([split_names("a,"), split_names("a b"), split_names("\"a")], [None, None, None]);
    }
}
