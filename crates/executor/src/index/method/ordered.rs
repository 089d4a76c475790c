//! B-tree indexes: a row has one entry, whose key is the [key form](types::key) of its values.
//!
//! A key of more than [`MAX_WHOLE_KEY_BYTES`] is *cut*: that many bytes of it are kept, and then comes the SHA-256 digest of
//! the whole. So a value of any length fits, and:
//!
//! B1. Keys are equal exactly if what is stored for them is. Unique checks and look-ups of a whole key need nothing more.
//! B2. Cut keys that share their kept bytes form a *run*. A run is in its place among all other entries, but within it the
//!     digests give no order. `scan/long_keys.rs` gets the whole keys from the rows where that matters.
//!
//! An index with INCLUDE has its stored columns after the key, since a frozen entry has no value to hold them:
//!
//! ```text
//! key | the stored columns, in the row format | their length, in two bytes
//! ```
//!
//! If they take more than [`MAX_STORED_BYTES`] they are left out, and a scan reads them from the row.

use catalog::{Index, MAX_WHOLE_KEY_BYTES, Table};
use expr::Register;
use sha2::{Digest, Sha256};
use types::cost::offload_if_heavy;
use types::key::KeyColumn;
use types::{Type, TypeDef, Value, row};

use super::AccessMethod;

const DIGEST_BYTES: usize = 32;
const MAX_STORED_BYTES: usize = 2704;
const _: () =
    assert!(MAX_WHOLE_KEY_BYTES + DIGEST_BYTES + MAX_STORED_BYTES + size_of::<u16>() <= storage::MAX_KEY_BYTES);

pub struct Ordered {
    keys: Vec<(Register, KeyColumn)>,
    stored: Vec<(Register, &'static TypeDef)>,
}

impl Ordered {
    pub fn new(index: &Index, table: &Table, keys: Vec<(Register, KeyColumn)>, stored: &[Register]) -> Ordered {
        // The other keys of an exclusion constraint are added by its `ConflictRule`.
        let is_compared_by_equality = |at: usize| index.exclusion.get(at).is_none_or(|symbol| symbol == "=");
        let keys = keys.into_iter().enumerate().filter(|&(at, _)| is_compared_by_equality(at)).map(|(_, key)| key);
        let defs = index.stored_columns(table).into_iter().map(|position| table.columns[position].ty.def());
        Ordered { keys: keys.collect(), stored: stored.iter().copied().zip(defs).collect() }
    }

    fn append_stored_columns(&self, registers: &[Value], entry: &mut Vec<u8>) {
        let start = entry.len();
        row::put_count(self.stored.len(), entry);
        for &(register, def) in &self.stored {
            // The bytes depend on the value alone, so a change of type that rewrites no row changes no entry either.
            let def = match registers[register] {
                Value::Int(_) => Type::INT2.def(),
                Value::Text(_) => Type::TEXT.def(),
                _ => def,
            };
            row::put_column(def, &registers[register], entry);
        }
        if entry.len() - start > MAX_STORED_BYTES {
            entry.truncate(start);
        }
        let len = (entry.len() - start) as u16;
        entry.extend(len.to_le_bytes());
    }
}

impl AccessMethod for Ordered {
    fn encode(&self, registers: &[Value], packed: &mut Vec<u8>) {
        for &(register, column) in &self.keys {
            column.encode(&registers[register], packed);
        }
        cut_if_long(packed);
        if !self.stored.is_empty() {
            self.append_stored_columns(registers, packed);
        }
    }
}

/// Turns a whole key into what is stored for it.
#[inline]
pub fn cut_if_long(key: &mut Vec<u8>) {
    if key.len() > MAX_WHOLE_KEY_BYTES {
        cut(key);
    }
}

#[cold]
fn cut(key: &mut Vec<u8>) {
    let digest = digest(key);
    key.truncate(MAX_WHOLE_KEY_BYTES);
    key.extend(digest);
}

pub fn digest(bytes: &[u8]) -> [u8; DIGEST_BYTES] {
    offload_if_heavy(bytes.len(), || Sha256::digest(bytes).into())
}

/// Whether a stored key is cut.
#[inline]
pub fn is_cut(key: &[u8]) -> bool {
    key.len() > MAX_WHOLE_KEY_BYTES
}

/// Splits an entry of an index with stored columns into its key and those, which are empty if they were left out. So they
/// are in an entry that is malformed.
#[inline]
pub fn split_stored_columns(entry: &[u8]) -> (&[u8], &[u8]) {
    let Some((rest, &len)) = entry.split_last_chunk() else { return (entry, &[]) };
    match rest.len().checked_sub(u16::from_le_bytes(len).into()) {
        Some(key_bytes) => rest.split_at(key_bytes),
        None => (entry, &[]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_key_is_part_of_the_format() {
        let mut whole = vec![b'a'; 1024];
        cut_if_long(&mut whole);
        assert!(whole == [b'a'; 1024] && !is_cut(&whole));

        // The digest of a million a's is a test vector of FIPS 180-2.
        let mut long = vec![b'a'; 1_000_000];
        types::cost::without_parking(|| cut_if_long(&mut long));
        assert!(long.len() == 1056 && long.starts_with(&whole) && is_cut(&long));
        assert_eq!(long[1024..1032], 0xcdc7_6e5c_9914_fb92_u64.to_be_bytes());
    }
}
