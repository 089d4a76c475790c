//! The labels of an enum.

use base::{Result, bail, error};
use catalog::{Label, TransactionAccess};
use syntax::MAX_NAME_BYTES;

fn check_length(text: &str) -> Result<()> {
    if text.len() > MAX_NAME_BYTES {
        return Err(error!(INVALID_NAME, "invalid enum label \"{text}\"")
            .detail(format!("Labels must be {MAX_NAME_BYTES} bytes or less.")));
    }
    Ok(())
}

fn position(labels: &[Label], text: &str) -> Result<usize> {
    let found = labels.iter().position(|label| label.text == text);
    found.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "\"{text}\" is not an existing enum label"))
}

fn duplicate(text: &str) -> base::Error {
    error!(DUPLICATE_OBJECT, "enum label \"{text}\" already exists")
}

pub fn labels(host: &mut dyn TransactionAccess, texts: &[&str]) -> Result<Vec<Label>> {
    let mut labels = Vec::new();
    for text in texts {
        runtime::yield_point()?;
        if labels.iter().any(|label: &Label| label.text == *text) {
            bail!(UNIQUE_VIOLATION, "enum label \"{text}\" used more than once");
        }
        add(host, &mut labels, text, false, None)?;
    }
    Ok(labels)
}

pub fn add(
    host: &mut dyn TransactionAccess,
    labels: &mut Vec<Label>,
    text: &str,
    if_not_exists: bool,
    neighbor: Option<(&str, bool)>,
) -> Result<()> {
    check_length(text)?;
    if labels.iter().any(|label| label.text == text) {
        return crate::skip_if(host, if_not_exists, duplicate(text));
    }
    let at = match neighbor {
        Some((neighbor, is_before)) => position(labels, neighbor)? + usize::from(!is_before),
        None => labels.len(),
    };
    let (before, after) = (labels[..at].last(), labels.get(at));
    let key = types::key_between(before.map_or(&[][..], |label| &label.key), after.map(|label| &*label.key));
    let sort_order = match (before.map(|label| label.sort_order), after.map(|label| label.sort_order)) {
        (Some(low), Some(high)) if [low, high].contains(&low.midpoint(high)) => {
            for (label, number) in labels.iter_mut().zip(1u32..) {
                label.sort_order = number as f32;
            }
            at as f32 + 0.5
        }
        (Some(low), Some(high)) => low.midpoint(high),
        (None, Some(high)) => high - 1.0,
        (low, None) => low.unwrap_or(0.0) + 1.0,
    };
    labels.insert(at, Label { oid: crate::new_oid(host), text: text.to_owned(), key, sort_order });
    Ok(())
}

pub fn rename(labels: &mut [Label], old: &str, new: &str) -> Result<()> {
    check_length(new)?;
    let at = position(labels, old)?;
    if labels.iter().any(|label| label.text == new) {
        return Err(duplicate(new));
    }
    new.clone_into(&mut labels[at].text);
    Ok(())
}
