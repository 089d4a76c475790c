//! The settings that shape the text of dates and times.

use base::{Result, error};
use types::datetime::{DateOrder, DateStyle, HOUR, SECOND, Zone, print_offset};
use types::{PlainEnv, Type};

const STYLES: [(&str, DateStyle); 4] = [
    ("ISO", DateStyle::Iso),
    ("SQL", DateStyle::Sql),
    ("Postgres", DateStyle::Postgres),
    ("German", DateStyle::German),
];
const ORDERS: [(&str, DateOrder); 8] = [
    ("MDY", DateOrder::Mdy),
    ("DMY", DateOrder::Dmy),
    ("YMD", DateOrder::Ymd),
    ("US", DateOrder::Mdy),
    ("NonEuro", DateOrder::Mdy),
    ("NonEuropean", DateOrder::Mdy),
    ("Euro", DateOrder::Dmy),
    ("European", DateOrder::Dmy),
];

/// The halves of a `DateStyle` that a text gives. `None` if it is invalid.
pub(crate) fn date_style_of(text: &str) -> Option<(Option<DateStyle>, Option<DateOrder>)> {
    fn choose<T: Copy + PartialEq>(chosen: &mut Option<T>, choices: &[(&str, T)], word: &str) -> Option<()> {
        let &(_, choice) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word))?;
        (*chosen.get_or_insert(choice) == choice).then_some(())
    }
    let (mut style, mut order) = (None, None);
    let words = super::kind::split_names(text)?;
    for word in words.iter().filter(|word| *word != "default") {
        choose(&mut style, &STYLES, word).or_else(|| choose(&mut order, &ORDERS, word))?;
    }
    order = order.or((style == Some(DateStyle::German)).then_some(DateOrder::Dmy));
    if words.iter().any(|word| word == "default") {
        return Some((Some(style.unwrap_or_default()), Some(order.unwrap_or_default())));
    }
    Some((style, order))
}

/// Spells out a new `DateStyle`, which keeps from the current one the half that it does not give.
pub(crate) fn complete_date_style(text: &str, current: &str) -> Result<String> {
    let invalid = || error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"DateStyle\": \"{text}\"");
    let (new, old) = (date_style_of(text).ok_or_else(invalid)?, date_style_of(current).unwrap_or_default());
    let (style, order) = (new.0.or(old.0).unwrap_or_default(), new.1.or(old.1).unwrap_or_default());
    Ok(format!("{}, {}", STYLES[style as usize].0, ORDERS[order as usize].0))
}

/// Hours or an interval count east of Greenwich, and are kept as the POSIX rule that says the same.
pub(crate) fn time_zone(name: &str) -> Result<String> {
    let invalid = || error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"TimeZone\": \"{name}\"");
    let quoted = name.split_once('\'').filter(|(word, _)| word.trim().eq_ignore_ascii_case("interval"));
    let offset = match (quoted, name.parse::<f64>()) {
        (Some((_, rest)), _) => {
            let span =
                Type::INTERVAL.parse(rest.strip_suffix('\'').ok_or_else(invalid)?, &PlainEnv::default())?.as_interval();
            if span.months != 0 || span.days != 0 {
                return Err(invalid());
            }
            span.micros
        }
        (_, Ok(hours)) if hours.is_finite() => (hours * HOUR as f64) as i64,
        _ => {
            let zone = Zone::named(name).ok_or_else(invalid)?;
            return Ok(zone.name().map_or_else(|| name.to_ascii_uppercase(), str::to_owned));
        }
    };
    let mut label = Vec::new();
    print_offset(offset / SECOND * SECOND, false, &mut label);
    let label = String::from_utf8_lossy(&label);
    let rule = format!("<{label}>{}{}", if label.starts_with('-') { '+' } else { '-' }, &label[1..]);
    Zone::named(&rule).map(|_| rule).ok_or_else(invalid)
}

/// The only locale there is, under any of its names.
pub(crate) fn c_locale(name: &str) -> Result<String> {
    match name.to_ascii_uppercase().as_str() {
        "" | "C" | "POSIX" | "C.UTF-8" | "C.UTF8" => Ok(name.to_owned()),
        _ => Err(base::Error::unsupported(format_args!("the locale \"{name}\""))),
    }
}

pub(crate) fn planner_rules(list: &str) -> Result<String> {
    let Err(unknown) = planner::RuleSet::parse(list) else { return Ok(list.to_owned()) };
    let names = Vec::from_iter(planner::Rule::ALL.iter().map(|&(_, name)| name)).join(", ");
    let error = base::error!(INVALID_PARAMETER_VALUE, "the planner has no rule \"{unknown}\"");
    Err(error.hint(format!("Available values: {names}.")))
}
