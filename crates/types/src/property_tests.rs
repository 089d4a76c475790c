//! Seeded property tests: on random values, each form must round-trip, and each fast path must agree with a simple model.

use base::Rng;
use num_bigint::BigInt;

use crate::datetime::{CivilDate, DAY, Zone, iso_week, iso_weekday, iso_year_start};
use crate::key::KeyColumn;
use crate::{Array, Interval, Numeric, PlainEnv, Type, Value, row};

const ROUNDS: usize = 2000;

#[rustfmt::skip]
const TYPES: [Type; 13] = [
    Type::INT2, Type::INT4, Type::INT8, Type::FLOAT8, Type::NUMERIC, Type::TEXT, Type::BPCHAR, Type::BYTEA, Type::DATE,
    Type::TIMESTAMP, Type::INTERVAL, Type::JSONB, Type::TEXT_ARRAY,
];

/// A signed integer of up to `bits` bits. Every length is equally likely, so short ones and ties are common.
fn random_int(rng: &mut Rng, bits: u64) -> i64 {
    rng.next_u64() as i64 >> (63 - rng.below(bits))
}

/// A decimal as the model has it: `coefficient / 10^scale`.
struct Exact {
    coefficient: BigInt,
    scale: u32,
}

impl Exact {
    /// Half of the coefficients lie next to a power of two at which [`Numeric`] changes its representation.
    fn random(rng: &mut Rng) -> Exact {
        let magnitude = if rng.one_in(2) {
            (BigInt::from(1) << *rng.pick(&[0u32, 31, 63, 64, 95, 127])) + random_int(rng, 2)
        } else {
            let len = rng.index(20);
            BigInt::from_signed_bytes_le(&rng.bytes(len))
        };
        let coefficient = if rng.one_in(2) { -magnitude } else { magnitude };
        Exact { coefficient, scale: *rng.pick(&[0, 0, 1, 2, 9, 10, 19, 40]) }
    }

    fn of(n: &Numeric) -> Exact {
        Exact { coefficient: n.to_string().replace('.', "").parse().unwrap(), scale: n.scale() }
    }

    fn to_numeric(&self) -> Numeric {
        Numeric::parse(&format!("{}e-{}", self.coefficient, self.scale)).unwrap()
    }

    fn at(&self, scale: u32) -> BigInt {
        &self.coefficient * BigInt::from(10).pow(scale - self.scale)
    }
}

fn random_text(rng: &mut Rng) -> String {
    let longest = *rng.pick(&[3, 20, 200]);
    (0..rng.index(longest)).map(|_| *rng.pick(&["a", "b", " ", "     ", "\u{1}", "\"", "\\", ",", "é"])).collect()
}

fn random_json(rng: &mut Rng, depth: u64) -> String {
    let len = rng.index(4);
    match rng.below(if depth == 0 { 3 } else { 5 }) {
        0 => rng.pick(&["null", "true", "false", "\"\"", "\"a\"", "\"a\\nb\""]).to_string(),
        1 => random_int(rng, 3).to_string(),
        2 => Exact::random(rng).to_numeric().to_string(),
        3 => format!("[{}]", Vec::from_iter((0..len).map(|_| random_json(rng, depth - 1))).join(",")),
        _ => {
            let member = |_| format!("\"{}\":{}", rng.pick(&["", "a", "b", "aa"]), random_json(rng, depth - 1));
            format!("{{{}}}", Vec::from_iter((0..len).map(member)).join(","))
        }
    }
}

fn random_value(rng: &mut Rng, ty: Type) -> Value {
    use crate::oid::*;
    match ty.oid {
        INT2 => random_int(rng, 16).into(),
        INT4 => random_int(rng, 32).into(),
        INT8 => random_int(rng, 64).into(),
        DATE => random_int(rng, 22).into(),
        TIMESTAMP => random_int(rng, 58).into(),
        FLOAT8 => match f64::from_bits(rng.next_u64()) {
            x if x.is_nan() => f64::NAN.into(),
            x => x.into(),
        },
        NUMERIC => Exact::random(rng).to_numeric().into(),
        TEXT | BPCHAR => random_text(rng).into(),
        BYTEA => Vec::from_iter((0..rng.index(5)).map(|_| *rng.pick(&[0u8, 1, 2, 0xFF]))).into(),
        INTERVAL => {
            let (months, days) = (random_int(rng, 20) as i32, random_int(rng, 20) as i32);
            Interval { months, days, micros: random_int(rng, 60) }.into()
        }
        JSONB => crate::json::to_binary(&random_json(rng, 3)).unwrap(),
        _ => {
            let element = ty.element().unwrap();
            Array::new(element.def(), (0..rng.index(4)).map(|_| random_or_null(rng, element)).collect()).into()
        }
    }
}

fn random_or_null(rng: &mut Rng, ty: Type) -> Value {
    if rng.one_in(8) { Value::Null } else { random_value(rng, ty) }
}

#[test]
fn text_and_binary_forms_round_trip() {
    let (mut rng, env) = (Rng::new(1), PlainEnv::default());
    for ty in TYPES {
        for _ in 0..ROUNDS {
            let value = random_value(&mut rng, ty);
            let text = ty.def().to_text(&value, &env).unwrap();
            assert_eq!(ty.parse(&text, &env).unwrap(), value, "{ty} {text}");

            let (mut sent, mut received) = (Vec::new(), Value::Null);
            ty.def().send(&value, &mut sent).unwrap();
            ty.def().receive_into(&sent, &mut received).unwrap();
            assert_eq!(received, value, "{ty} {text}");
        }
    }
}

#[test]
fn any_columns_of_a_row_can_be_decoded_into_used_registers() {
    let mut rng = Rng::new(2);
    let mut registers = vec![Value::Null; 8];
    for _ in 0..ROUNDS {
        let defs = Vec::from_iter(registers.iter().map(|_| rng.pick(&TYPES).def()));
        let values = Vec::from_iter(defs.iter().map(|def| random_or_null(&mut rng, def.ty())));
        let mut stored = Vec::new();
        row::encode(&defs, &values, &mut stored);

        let mut wanted = Vec::new();
        for (column, &def) in defs.iter().enumerate() {
            if rng.one_in(2) {
                wanted.push(row::ColumnToDecode { column, register: column, def });
            }
        }
        assert_eq!(row::decode(&stored, &wanted, &mut registers), Ok(defs.len()));
        for row::ColumnToDecode { column, .. } in wanted {
            assert_eq!(registers[column], values[column]);
        }
    }
}

#[test]
fn keys_sort_as_values_do() {
    let mut rng = Rng::new(3);
    for ty in TYPES {
        for _ in 0..ROUNDS {
            let column = KeyColumn { order: ty.def().order(), descending: rng.one_in(2), nulls_first: rng.one_in(2) };
            let [a, b] = [(); 2].map(|()| random_or_null(&mut rng, ty));
            let [a_key, b_key] = [&a, &b].map(|value| {
                let mut key = Vec::new();
                column.encode(value, &mut key);
                key
            });
            let is_reversed = if a.is_null() || b.is_null() { column.nulls_first } else { column.descending };
            let expected = if is_reversed { column.order.compare(&b, &a) } else { column.order.compare(&a, &b) };
            assert_eq!(a_key.cmp(&b_key), expected, "{column:?} {a:?} {b:?}");
            assert_eq!(a_key.starts_with(&b_key), expected.is_eq(), "KEY1: {a:?} {b:?}");

            if column.is_lossless() {
                let (mut rest, mut decoded) = (&a_key[..], Value::Null);
                column.decode(&mut rest, &mut decoded).unwrap();
                assert_eq!((decoded, rest.len()), (a, 0));
            }
        }
    }
}

#[test]
fn numeric_arithmetic_agrees_with_big_integers() {
    let mut rng = Rng::new(4);
    for _ in 0..10 * ROUNDS {
        let (x, y) = (Exact::random(&mut rng), Exact::random(&mut rng));
        let (a, b) = (x.to_numeric(), y.to_numeric());
        let check = |result: Numeric, coefficient: BigInt, scale: u32| {
            let actual = Exact::of(&result);
            assert_eq!((actual.coefficient, actual.scale), (coefficient, scale), "{a} and {b}");
        };
        let scale = x.scale.max(y.scale);
        assert_eq!(a.cmp(&b), x.at(scale).cmp(&y.at(scale)), "{a} and {b}");
        check(a.plus(&b).unwrap(), x.at(scale) + y.at(scale), scale);
        check(a.minus(&b).unwrap(), x.at(scale) - y.at(scale), scale);
        check(a.times(&b).unwrap(), &x.coefficient * &y.coefficient, x.scale + y.scale);
        let mut sum = a.clone();
        sum.add(&b).unwrap();
        check(sum, x.at(scale) + y.at(scale), scale);
        if b.signum() == 0 {
            continue;
        }
        check(a.whole_quotient(&b).unwrap(), x.at(scale) / y.at(scale), 0);
        check(a.remainder(&b).unwrap(), x.at(scale) % y.at(scale), scale);

        // The model computes one digit more than the quotient has, and rounds that away from zero.
        let quotient = a.divided_by(&b).unwrap();
        let digits = quotient.scale();
        let longer = x.at(scale + digits + 1) / y.at(scale);
        check(quotient, (longer + 5 * a.signum() * b.signum()) / 10, digits);
    }
}

#[test]
fn the_calendar_agrees_with_jiff() {
    let mut rng = Rng::new(5);
    for _ in 0..10 * ROUNDS {
        let days = random_int(&mut rng, 22);
        let expected = jiff::civil::date(2000, 1, 1) + jiff::Span::new().days(days);
        let date = CivilDate::from_days(days);
        assert_eq!(date, CivilDate::new(expected.year().into(), expected.month().into(), expected.day().into()));
        assert_eq!(date.days(), days);

        let week_date = expected.iso_week_date();
        let (year, week) = iso_week(days);
        assert_eq!((year, week), (week_date.year().into(), week_date.week().into()), "{date:?}");
        assert_eq!(iso_year_start(year) + 7 * (week - 1) + iso_weekday(days) - 1, days);

        let months = random_int(&mut rng, 12);
        let later = (expected + jiff::Span::new().months(months)).since(expected).unwrap();
        let span = Interval { months: months as i32, ..Interval::default() };
        assert_eq!(span.add_to(days * DAY, &Zone::UTC), Ok((days + i64::from(later.get_days())) * DAY), "{date:?}");
    }
}
