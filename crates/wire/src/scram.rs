//! The keys that both ends of SCRAM-SHA-256 derive from a password (RFC 5802 and RFC 7677).
//!
//! ```text
//! salted = PBKDF2(password, salt, iterations)
//! client = HMAC(salted, "Client Key")      stored = SHA-256(client)      server = HMAC(salted, "Server Key")
//! ```
//!
//! The server keeps only `stored` and `server`. A client proves that it knows `client` without sending it or the password.

use base::{Error, Result};
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};
use stringprep::tables;
use unicode_normalization::UnicodeNormalization;

pub const MECHANISM: &str = "SCRAM-SHA-256";
pub const MECHANISM_WITH_BINDING: &str = "SCRAM-SHA-256-PLUS";

pub type Key = [u8; 32];

pub struct Keys {
    pub client: Key,
    pub stored: Key,
    pub server: Key,
}

impl Keys {
    pub fn derive(password: &str, salt: &[u8], iterations: u32) -> Keys {
        Keys::derive_with_pauses(password, salt, iterations, || Ok(())).expect("no pause fails")
    }

    /// Calls `pause` between the rounds, which may be billions.
    pub fn derive_with_pauses(password: &str, salt: &[u8], iterations: u32, pause: fn() -> Result<()>) -> Result<Keys> {
        let password = sasl_prep(password).unwrap_or_else(|| password.into());
        let mut round = hmac(password.as_bytes(), &[salt, &1u32.to_be_bytes()].concat());
        let mut salted = round;
        for _ in 1..iterations {
            pause()?;
            round = hmac(password.as_bytes(), &round);
            salted = xor(salted, round);
        }
        let client = hmac(&salted, b"Client Key");
        Ok(Keys { client, stored: Sha256::digest(client).into(), server: hmac(&salted, b"Server Key") })
    }
}

/// SASLprep (RFC 4013) as libpq has it, which looks for forbidden characters before it normalizes, and not after. `None` if
/// there are any: the password then counts as it is.
fn sasl_prep(password: &str) -> Option<String> {
    let spaced = password.chars().map(|c| if tables::non_ascii_space_character(c) { ' ' } else { c });
    let mapped = String::from_iter(spaced.filter(|&c| !tables::commonly_mapped_to_nothing(c)));
    let forbidden = [
        tables::ascii_control_character,
        tables::non_ascii_control_character,
        tables::private_use,
        tables::non_character_code_point,
        tables::inappropriate_for_plain_text,
        tables::inappropriate_for_canonical_representation,
        tables::change_display_properties_or_deprecated,
        tables::tagging_character,
        tables::unassigned_code_point,
    ];
    let is_right_to_left = tables::bidi_r_or_al;
    let mixes_directions = mapped.contains(is_right_to_left)
        && (mapped.contains(tables::bidi_l)
            || !mapped.starts_with(is_right_to_left)
            || !mapped.ends_with(is_right_to_left));
    if mapped.is_empty() || mixes_directions || forbidden.into_iter().any(|is_in_table| mapped.contains(is_in_table)) {
        return None;
    }
    Some(mapped.nfkc().collect())
}

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| Error::internal(format!("could not get random bytes: {cause}")))?;
    Ok(bytes)
}

pub fn hmac(key: &[u8], message: &[u8]) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

pub fn xor(a: Key, b: Key) -> Key {
    std::array::from_fn(|i| a[i] ^ b[i])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_letter_that_is_newer_than_the_tables_leaves_a_password_as_it_is() {
        assert_eq!(sasl_prep("I\u{AD}X\u{A0}\u{2168}").as_deref(), Some("IX IX"));
        assert_eq!(["x\u{1D2C}", "a\u{7}", "\u{627}1", "\u{AD}"].map(sasl_prep), [const { None }; 4]);
    }
}
