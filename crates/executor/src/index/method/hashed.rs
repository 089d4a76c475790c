//! Hash indexes: a row's key is a hash of its value, so entries are small whatever is indexed. NULL has no entry.
//!
//! The hash is part of the format: the low 32 bits, big-endian, of XXH3-64 with no seed, over the value's
//! [key form](types::key), without any deterministic collation. Equal values have one key form, so they hash alike: `1.0` and
//! `1.00`, an `integer` and a `bigint`, or two texts that a nondeterministic collation takes for the same. Other values may
//! hash alike too, so a plan tests each row that it finds.

use expr::Register;
use types::Value;
use types::cost::offload_if_heavy;
use types::key::KeyColumn;
use xxhash_rust::xxh3::xxh3_64;

use super::AccessMethod;

pub struct Hashed {
    pub key: (Register, KeyColumn),
}

impl AccessMethod for Hashed {
    fn encode(&self, registers: &[Value], packed: &mut Vec<u8>) {
        let (register, column) = self.key;
        if !registers[register].is_null() {
            append_hash(column, &registers[register], packed);
        }
    }
}

pub fn append_hash(column: KeyColumn, value: &Value, out: &mut Vec<u8>) {
    let start = out.len();
    column.encode(value, out);
    let form = &out[start..];
    let hash = offload_if_heavy(form.len(), || xxh3_64(form)) as u32;
    out.truncate(start);
    out.extend(hash.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use types::Order;

    use super::*;

    #[test]
    fn the_hash_is_part_of_the_format() {
        let hash = |order, value: Value| {
            let mut key = Vec::new();
            append_hash(KeyColumn::ascending(order), &value, &mut key);
            u32::from_be_bytes(key.try_into().unwrap())
        };
        assert_eq!([hash(Order::Int, Value::Int(300)), hash(Order::Text, "ab".into())], [0xcb04_0cda, 0xc6e5_8ca2]);
    }
}
