//! Arithmetic on `money`.

use base::{Error, Result, error};
use types::Numeric;

use crate::function::division_by_zero;
use crate::number::{divisor, numeric_to_int};
use crate::{Function, IntWidth, builtins};

macro_rules! by_integers {
    ($name:literal $type:ident) => {
        builtins! {
            immutable (concat!("cash_mul_", $name)) operator "*" (cents: MONEY, n: $type) -> MONEY {
                fits(cents.checked_mul(n))?
            }
            immutable (concat!($name, "_mul_cash")) operator "*" (n: $type, cents: MONEY) -> MONEY {
                fits(cents.checked_mul(n))?
            }
            immutable (concat!("cash_div_", $name)) operator "/" (cents: MONEY, n: $type) -> MONEY {
                if n == 0 { Err(division_by_zero()) } else { fits(cents.checked_div(n)) }?
            }
        }
    };
}

macro_rules! by_floats {
    ($name:literal $type:ident) => {
        builtins! {
            immutable (concat!("cash_mul_", $name)) operator "*" (cents: MONEY, x: $type) -> MONEY {
                rounded(cents as f64 * x)?
            }
            immutable (concat!($name, "_mul_cash")) operator "*" (x: $type, cents: MONEY) -> MONEY {
                rounded(cents as f64 * x)?
            }
            immutable (concat!("cash_div_", $name)) operator "/" (cents: MONEY, x: $type) -> MONEY {
                rounded(cents as f64 / divisor(0.0, x)?)?
            }
        }
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    by_integers!("int2" INT2),
    by_integers!("int4" INT4),
    by_integers!("int8" INT8),
    by_floats!("flt4" FLOAT4),
    by_floats!("flt8" FLOAT8),
    builtins! {
        immutable "cash_pl" operator "+" (a: MONEY, b: MONEY) -> MONEY { fits(a.checked_add(b))? }
        immutable "cash_mi" operator "-" (a: MONEY, b: MONEY) -> MONEY { fits(a.checked_sub(b))? }
        immutable "cash_div_cash" operator "/" (a: MONEY, b: MONEY) -> FLOAT8 { a as f64 / divisor(0.0, b as f64)? }
        immutable "cashlarger" (a: MONEY, b: MONEY) -> MONEY { a.max(b) }
        immutable "cashsmaller" (a: MONEY, b: MONEY) -> MONEY { a.min(b) }
        immutable "cash_words" (cents: MONEY) -> TEXT { in_words(cents) }
        stable "money" cast Assignment (n: INT4) -> MONEY { n * 100 }
        stable "money" cast Assignment (n: INT8) -> MONEY {
            n.checked_mul(100).ok_or_else(|| IntWidth::Int8.out_of_range())?
        }
        stable "money" cast Assignment (n: NUMERIC) -> MONEY { numeric_to_int(&n.shifted(2)?, IntWidth::Int8)? }
        stable "numeric" cast Assignment (cents: MONEY) -> NUMERIC { Numeric::new(cents.into(), 2) }
    },
];

pub(crate) fn out_of_range() -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "money out of range")
}

fn fits(cents: Option<i64>) -> Result<i64> {
    cents.ok_or_else(out_of_range)
}

fn rounded(cents: f64) -> Result<i64> {
    if cents.is_nan() {
        return Err(out_of_range());
    }
    fits(i64::try_from(cents.round_ties_even() as i128).ok())
}

fn below_thousand(n: u64) -> String {
    #[rustfmt::skip]
    const SMALL: [&str; 20] = [
        "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
        "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
    ];
    const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
    match (n as usize / 100, n as usize % 100) {
        (0, n @ ..20) => SMALL[n].to_owned(),
        (0, n) if n % 10 == 0 => TENS[n / 10 - 2].to_owned(),
        (0, n) => format!("{} {}", TENS[n / 10 - 2], SMALL[n % 10]),
        (hundreds, 0) => format!("{} hundred", SMALL[hundreds]),
        (hundreds, rest) => {
            format!("{} hundred {}{}", SMALL[hundreds], if rest < 20 { "and " } else { "" }, below_thousand(n % 100))
        }
    }
}

fn in_words(signed: i64) -> String {
    const GROUPS: [&str; 6] = ["", " thousand ", " million ", " billion ", " trillion ", " quadrillion "];
    let (dollars, cents) = (signed.unsigned_abs() / 100, signed.unsigned_abs() % 100);
    let mut words = String::from(if signed < 0 { "minus " } else { "" });
    for (power, name) in GROUPS.iter().enumerate().rev() {
        let group = dollars / 1000u64.pow(power as u32) % 1000;
        if group != 0 || power == 0 && dollars == 0 {
            words.extend([&below_thousand(group), *name]);
        }
    }
    let plural = |n| if n == 1 { "" } else { "s" };
    words += &format!(" dollar{} and {} cent{}", plural(dollars), below_thousand(cents), plural(cents));
    words[..1].make_ascii_uppercase();
    words
}
