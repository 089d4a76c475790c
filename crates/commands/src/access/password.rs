//! What is kept of a password: a SCRAM-SHA-256 verifier (RFC 5802 and RFC 7677).

use base::{Error, Result, error};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use wire::scram::{Key, Keys, MECHANISM, random_bytes};

pub const ITERATIONS: u32 = 4096;
pub const SALT_BYTES: usize = 16;
const MAX_VERIFIER_BYTES: usize = 512;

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
        let Keys { stored, server, .. } = Keys::derive(password, salt, ITERATIONS);
        Verifier { iterations: ITERATIONS, salt: salt.to_vec(), stored_key: stored, server_key: server }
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
pub(super) fn stored(password: &str, iterations: u32) -> Result<String> {
    if Verifier::parse(password).is_some() {
        if password.len() > MAX_VERIFIER_BYTES {
            return Err(error!(PROGRAM_LIMIT_EXCEEDED, "encrypted password is too long")
                .detail(format!("Encrypted passwords must be no longer than {MAX_VERIFIER_BYTES} bytes.")));
        }
        return Ok(password.to_owned());
    } else if password
        .strip_prefix("md5")
        .is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|it| it.is_ascii_hexdigit()))
    {
        return Err(Error::unsupported("a password that is hashed with MD5"));
    }
    let salt = random_bytes::<SALT_BYTES>()?;
    let Keys { stored, server, .. } = Keys::derive_with_pauses(password, &salt, iterations, runtime::yield_point)?;
    let [salt, stored, server] = [&salt[..], &stored, &server].map(|bytes| BASE64.encode(bytes));
    Ok(format!("{MECHANISM}${iterations}:{salt}${stored}:{server}"))
}
