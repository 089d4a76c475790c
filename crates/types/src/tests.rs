//! The forms of every type must agree with each other. Expected texts are PostgreSQL's.

use std::hash::{DefaultHasher, Hasher};

use base::{Rng, SqlState};

use crate::datetime::CivilDate;
use crate::key::KeyColumn;
use crate::{Numeric, PlainEnv, Type, Value, row};

/// Values in their usual text, separated by `;` where they ascend and by `~` where they are equal.
#[rustfmt::skip]
const LADDERS: &[(Type, &str)] = &[
    (Type::BOOL, "f;t"),
    (Type::INT2, "-32768;-257;-256;-1;0;255;256;32767"),
    (Type::INT8, "-9223372036854775808;-4294967297;-2;0;1;4294967296;9223372036854775807"),
    (Type::OID, "0;2147483648;4294967295"),
    (Type::XID8, "0;9223372036854775808;18446744073709551615"),
    (Type::TID, "(0,1);(0,65535);(4294967295,0)"),
    (Type::PG_LSN, "0/0;16/B374D848;FFFFFFFF/0"),
    (Type::FLOAT4, "-3.4028235e+38;0.1;123456;1.234567e+06"),
    (Type::FLOAT8, "-Infinity;-1e+15;-0~0;5e-324;1e-05;0.0001;100;123456789012345;Infinity;NaN"),
    (Type::NUMERIC, "-Infinity;-100000000000000000000000000000000000000000.5;-10;-1.01;-1~-1.000;0~0.00;0.00000007;0.1;1;1.01;\
        9999;10000;39614081257132168796771975168~39614081257132168796771975168.00000000000000000000;Infinity;NaN"),
    (Type::TEXT, ";A;a;a ;a longer text than fits inline;é"),
    (Type::BPCHAR, "~ ;a~a                   ;a\t;b"),
    (Type::BYTEA, r"\x;\x00;\x0000;\x0001;\x01;\x02;\xff"),
    (Type::DATE, "-infinity;4714-11-24 BC;0001-12-31 BC;0001-01-01;2024-02-29;5874897-12-31;infinity"),
    (Type::TIMESTAMPTZ, "-infinity;1999-12-31 23:59:59.999999+00;2000-01-01 00:00:00.5+00;294276-12-31 23:59:59+00;infinity"),
    (Type::INTERVAL, "-infinity;-1 years -2 mons +3 days -04:05:06.7;00:00:00;1 day~24:00:00;1 mon~30 days;infinity"),
    (Type::INT4_ARRAY, "{};[0:0]={1};{1};{1,2};{{1},{2}};{1,NULL};{2}"),
    (Type::TEXT_ARRAY, r#"{""};{"NULL"};{a,"b \"c\\"};{NULL}"#),
];

fn ladders() -> impl Iterator<Item = (Type, Vec<(usize, &'static str, Value)>)> {
    LADDERS.iter().map(|&(ty, ladder)| {
        let texts =
            ladder.split(';').enumerate().flat_map(|(rank, rung)| rung.split('~').map(move |text| (rank, text)));
        (ty, texts.map(|(rank, text)| (rank, text, ty.def().parse(text, &PlainEnv::default()).unwrap())).collect())
    })
}

#[test]
fn text_binary_and_row_forms_round_trip() {
    for (ty, values) in ladders() {
        let def = ty.def();
        for (_, text, value) in values {
            assert_eq!(def.to_text(&value, &PlainEnv::default()).unwrap(), text);
            let mut sent = Vec::new();
            let mut stored = Vec::new();
            let mut read = [Value::Null, Value::Int(1)];
            def.send(&value, &mut sent).unwrap();
            def.receive_into(&sent, &mut read[0]).unwrap();
            assert_eq!(read[0], value);
            row::encode(&[def, def], &[value.clone(), value.clone()], &mut stored);
            let wanted = [(1, 1), (3, 0)].map(|(column, register)| row::ColumnToDecode { column, register, def });
            assert_eq!(row::decode(&stored, &wanted, &mut read), Ok(2));
            assert_eq!(read, [Value::Null, value]);
        }
    }
}

#[test]
fn comparisons_keys_and_hashes_agree() {
    for (ty, values) in ladders() {
        let def = ty.def();
        let hash = |value| {
            let mut state = DefaultHasher::new();
            def.hash(value, &mut state);
            state.finish()
        };
        let key = |value: &Value, descending, nulls_first| {
            let mut key = Vec::new();
            KeyColumn { order: def.order(), descending, nulls_first }.encode(value, &mut key);
            key
        };
        for ((a_rank, _, a), (b_rank, _, b)) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
            let order = a_rank.cmp(b_rank);
            assert_eq!(def.compare(a, b), order, "{a:?} {b:?}");
            assert!(order.is_ne() || hash(a) == hash(b), "{a:?} {b:?}");
            for (descending, order) in [(false, order), (true, order.reverse())] {
                let (a_key, b_key) = (key(a, descending, false), key(b, descending, false));
                assert_eq!((a_key.cmp(&b_key), a_key.starts_with(&b_key)), (order, order.is_eq()), "{a:?} {b:?}");
                assert!(key(&Value::Null, descending, true) < a_key && a_key < key(&Value::Null, descending, false));
            }
        }
    }
}

#[test]
fn damaged_input_is_refused_or_read_whole() {
    let (mut rng, env) = (Rng::new(1), PlainEnv::default());
    for (ty, values) in ladders() {
        let def = ty.def();
        for _ in 0..500 {
            let (_, text, value) = rng.pick(&values);
            let (mut chars, mut sent): (Vec<_>, _) = (text.chars().collect(), Vec::new());
            let at = rng.index(chars.len() + 1);
            let stray = *rng.pick(&['é', '9', '-', '.', ':', '{', '}', '"', '\\', ' ', 'e']);
            chars.splice(at..chars.len().min(at + rng.index(3)), [stray]);
            if let Ok(parsed) = def.parse(&String::from_iter(chars), &env) {
                assert_eq!(def.parse(&def.to_text(&parsed, &env).unwrap(), &env), Ok(parsed));
            }
            def.send(value, &mut sent).unwrap();
            if ty != Type::NUMERIC && !sent.is_empty() {
                let (at, mut received) = (rng.index(sent.len()), Value::Null);
                sent[at] = rng.next_u64() as u8;
                assert!(def.receive_into(&sent, &mut received).is_err() || def.to_text(&received, &env).is_ok());
            }
        }
    }
}

#[test]
fn numeric_results_have_postgresql_scales() {
    let number = |text| Numeric::parse(text).unwrap();
    for (dividend, divisor, quotient) in [
        ("1", "3", "0.33333333333333333333"),
        ("-2", "3", "-0.66666666666666666667"),
        ("10", "4", "2.5000000000000000"),
        ("1e40", "-7", "-1428571428571428571428571428571428571429"),
    ] {
        assert_eq!(number(dividend).divided_by(&number(divisor)).unwrap().to_string(), quotient);
    }
    assert_eq!(number("-1250.5").round(-2).unwrap().to_string(), "-1300");
    assert_eq!(number("-7.5").remainder(&number("2")).unwrap().to_string(), "-1.5");
    assert_eq!(Numeric::parse("1e131072").unwrap_err().code, SqlState::NUMERIC_VALUE_OUT_OF_RANGE);
}

#[test]
fn the_calendar_counts_every_day_once() {
    let mut date = CivilDate::new(-400, 1, 1);
    for days in date.days()..CivilDate::new(401, 1, 1).days() {
        assert_eq!((CivilDate::from_days(days), date.days()), (date, days));
        let is_last = date.day == date.days_in_month();
        date =
            if is_last { CivilDate { day: 1, ..date }.plus_months(1) } else { CivilDate { day: date.day + 1, ..date } };
    }
    assert_eq!(CivilDate::new(2000, 1, 1).days(), 0);
}

#[test]
fn a_snapshot_has_postgresqls_binary_form() {
    let def = Type::PG_SNAPSHOT.def();
    let value = def.parse("1:4:2", &PlainEnv::default()).unwrap();
    let mut sent = Vec::new();
    let mut read = Value::Null;
    def.send(&value, &mut sent).unwrap();
    assert_eq!(sent, [&1u32.to_be_bytes()[..], &[1u64, 4, 2].map(u64::to_be_bytes).concat()].concat());
    def.receive_into(&sent, &mut read).unwrap();
    assert_eq!(read, value);
    assert!((0..sent.len()).all(|len| def.receive_into(&sent[..len], &mut read).is_err()));
}
