//! What is kept of a password: a SCRAM-SHA-256 verifier (RFC 5802 and RFC 7677).

use base::{Error, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};

pub const MECHANISM: &str = "SCRAM-SHA-256";
pub const ITERATIONS: u32 = 4096;
pub const SALT_BYTES: usize = 16;

pub type Key = [u8; 32];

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

pub fn decode_key(text: &str) -> Option<Key> {
    BASE64.decode(text).ok()?.try_into().ok()
}

/// Enough to check a password, and not enough to log in with.
#[derive(Clone)]
pub struct Verifier {
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub stored_key: Key,
    pub server_key: Key,
}

impl Verifier {
    pub fn new(password: &str, salt: &[u8]) -> Verifier {
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut round = hmac(password.as_bytes(), &[salt, &1u32.to_be_bytes()].concat());
        let mut salted = round;
        for _ in 1..ITERATIONS {
            round = hmac(password.as_bytes(), &round);
            salted = xor(salted, round);
        }
        let stored_key = Sha256::digest(hmac(&salted, b"Client Key")).into();
        Verifier { iterations: ITERATIONS, salt: salt.to_vec(), stored_key, server_key: hmac(&salted, b"Server Key") }
    }

    /// `SCRAM-SHA-256$iterations:salt$stored key:server key`
    pub fn parse(text: &str) -> Option<Verifier> {
        let [MECHANISM, iterations, salt, stored, server] = text.split(['$', ':']).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (iterations, salt) = (iterations.parse().ok()?, BASE64.decode(salt).ok()?);
        Some(Verifier { iterations, salt, stored_key: decode_key(stored)?, server_key: decode_key(server)? })
    }
}

/// What the catalog keeps for a password, which may be a verifier already.
pub(super) fn stored(password: &str) -> Result<String> {
    if Verifier::parse(password).is_some() {
        return Ok(password.to_owned());
    } else if password
        .strip_prefix("md5")
        .is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|it| it.is_ascii_hexdigit()))
    {
        return Err(Error::unsupported("a password that is hashed with MD5"));
    }
    let Verifier { iterations, salt, stored_key, server_key } = Verifier::new(password, &random_bytes::<SALT_BYTES>()?);
    let [salt, stored, server] = [&salt[..], &stored_key, &server_key].map(|bytes| BASE64.encode(bytes));
    Ok(format!("{MECHANISM}${iterations}:{salt}${stored}:{server}"))
}
