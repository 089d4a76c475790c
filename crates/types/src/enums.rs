//! Enums. A value is its label's key: bytes that sort as the labels do, and never change.
//!
//! The keys come from fractional indexing: there is a key between any two, so `ALTER TYPE ... ADD VALUE BEFORE` changes no
//! stored value. Between `[1]` and `[2]` comes `[1, 1]`.

use base::{Error, Result, error};

use crate::def::IoFunctions;
use crate::{TypeDef, Value, string};

#[derive(Clone, Copy, Debug)]
pub struct Label {
    pub text: &'static str,
    pub key: &'static [u8],
}

/// A key that sorts after `low`, which may be empty, and before `high`. No key ends in zero, so there is always one.
pub fn key_between(low: &[u8], mut high: Option<&[u8]>) -> Vec<u8> {
    let mut key = Vec::new();
    loop {
        let floor = low.get(key.len()).copied().unwrap_or(0);
        match high.and_then(|high| high.get(key.len())) {
            None if floor < u8::MAX => return [key, vec![floor + 1]].concat(),
            Some(&ceiling) if ceiling - floor > 1 => return [key, vec![floor.midpoint(ceiling)]].concat(),
            Some(&ceiling) if ceiling > floor => high = None,
            _ => {}
        }
        key.push(floor);
    }
}

fn read(def: &TypeDef, text: &str, slot: &mut Value) -> Result<()> {
    let label = def.labels().iter().find(|label| label.text == text);
    let invalid = || error!(INVALID_TEXT_REPRESENTATION, "invalid input value for enum {}: \"{text}\"", def.sql_name);
    label.map(|label| slot.set_bytes(label.key)).ok_or_else(invalid)
}

fn label_of(def: &TypeDef, value: &Value) -> Option<&'static str> {
    let labels = def.labels();
    labels.binary_search_by_key(&value.as_bytes(), |label| label.key).ok().map(|found| labels[found].text)
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| read(def, text, slot),
    print: |def, value, _, out| {
        let unknown = || Error::internal(format!("invalid internal value for enum {}", def.sql_name));
        label_of(def, value).map(|text| out.extend_from_slice(text.as_bytes())).ok_or_else(unknown)
    },
    receive: |def, bytes, slot| read(def, string::validate(bytes)?, slot),
    send: |def, value, out| {
        out.extend_from_slice(label_of(def, value).unwrap_or_default().as_bytes());
        Ok(())
    },
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_fits_anywhere() {
        let mut keys: Vec<Vec<u8>> = Vec::new();
        for round in 0..3000usize {
            let at = [0, keys.len(), keys.len() / 2, round * 7919 % (keys.len() + 1)][round % 4];
            let low = at.checked_sub(1).map_or(&[][..], |before| &keys[before]);
            keys.insert(at, key_between(low, keys.get(at).map(Vec::as_slice)));
        }
        assert!(keys.is_sorted_by(|a, b| a < b));
    }
}
