//! Prints intervals in each `IntervalStyle`.

use super::output::{print_clock, print_infinity, print_seconds};
use super::{HOUR, Interval, MINUTE, SECOND};
use crate::scalar::print_fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IntervalStyle {
    #[default]
    Postgres,
    Verbose,
    SqlStandard,
    Iso8601,
}

impl Interval {
    pub(super) fn print(self, style: IntervalStyle, out: &mut Vec<u8>) {
        match style {
            _ if !self.is_finite() => print_infinity(self.micros < 0, out),
            IntervalStyle::Postgres => self.print_postgres(out),
            IntervalStyle::Verbose => self.print_verbose(out),
            IntervalStyle::SqlStandard => self.print_standard(out),
            IntervalStyle::Iso8601 => self.print_iso(out),
        }
    }

    /// Years, months, days, hours, minutes, and the microseconds that are left.
    pub fn parts(self) -> [i64; 6] {
        let (months, micros) = (i64::from(self.months), self.micros);
        [months / 12, months % 12, self.days.into(), micros / HOUR, micros % HOUR / MINUTE, micros % MINUTE]
    }

    fn print_postgres(self, out: &mut Vec<u8>) {
        let start = out.len();
        // After a negative part, a positive one shows its sign.
        let mut plus = "";
        for (n, unit) in self.parts().into_iter().zip(["year", "mon", "day"]).filter(|&(n, _)| n != 0) {
            let (sign, plural) = (if n > 0 { plus } else { "" }, if n == 1 { "" } else { "s" });
            print_fmt(format_args!("{sign}{n} {unit}{plural} "), out);
            plus = if n < 0 { "+" } else { "" };
        }
        if self.micros != 0 || out.len() == start {
            out.extend_from_slice(if self.micros < 0 { "-" } else { plus }.as_bytes());
            print_clock(self.micros.unsigned_abs(), 2, out);
        } else {
            out.pop();
        }
    }

    fn print_verbose(self, out: &mut Vec<u8>) {
        let Some(sign) = self.parts().into_iter().map(i64::signum).find(|&sign| sign != 0) else {
            return out.extend_from_slice(b"@ 0");
        };
        let parts = self.parts().map(|n| n * sign);
        out.push(b'@');
        for (n, unit) in parts.into_iter().zip(["year", "mon", "day", "hour", "min"]).filter(|&(n, _)| n != 0) {
            print_fmt(format_args!(" {n} {unit}{}", if n == 1 { "" } else { "s" }), out);
        }
        if let [.., micros @ (..=-1 | 1..)] = parts {
            out.extend_from_slice(if micros < 0 { b" -" } else { b" " });
            print_seconds(micros.unsigned_abs(), 1, out);
            out.extend_from_slice(if micros.abs() == SECOND { b" sec" } else { b" secs" });
        }
        out.extend_from_slice(if sign < 0 { b" ago" } else { b"" });
    }

    fn print_standard(self, out: &mut Vec<u8>) {
        let signs = [self.months.into(), self.days.into(), self.micros].map(i64::signum);
        let [years, months, days, ..] = self.parts().map(i64::abs);
        let is_mixed = signs.contains(&-1) && signs.contains(&1) || signs[0] != 0 && signs[1..] != [0, 0];
        let minus = if signs.contains(&-1) { "-" } else { "" };
        match signs {
            [0, 0, 0] => return out.push(b'0'),
            _ if is_mixed => {
                let [a, b, c] = signs.map(|sign| if sign < 0 { '-' } else { '+' });
                print_fmt(format_args!("{a}{years}-{months} {b}{days} {c}"), out);
            }
            [0, 0, _] => out.extend_from_slice(minus.as_bytes()),
            [0, ..] => print_fmt(format_args!("{minus}{days} "), out),
            _ => return print_fmt(format_args!("{minus}{years}-{months}"), out),
        }
        print_clock(self.micros.unsigned_abs(), 1, out);
    }

    fn print_iso(self, out: &mut Vec<u8>) {
        if self == Interval::default() {
            return out.extend_from_slice(b"PT0S");
        }
        out.push(b'P');
        for (n, letter) in self.parts().into_iter().zip("YMDHM".chars()) {
            if letter == 'H' && self.micros != 0 {
                out.push(b'T');
            }
            if n != 0 {
                print_fmt(format_args!("{n}{letter}"), out);
            }
        }
        if let [.., micros @ (..=-1 | 1..)] = self.parts() {
            out.extend_from_slice(if micros < 0 { b"-" } else { b"" });
            print_seconds(micros.unsigned_abs(), 1, out);
            out.push(b'S');
        }
    }
}
