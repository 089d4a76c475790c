//! `pgcrypto`: digests, password hashes and random bytes.

use base::{Error, Result, bail, error};
use functions::{Function, builtins};
use hmac::digest::core_api::BlockSizeUser;
use hmac::{Mac, SimpleHmac};
use sha2::Digest;
use types::Value;

use crate::random_bytes;

/// The digits of a salt. Blowfish has them in another order, which does not matter to random ones.
const DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// How many bytes are digested between two yield points.
const PIECE_BYTES: usize = 1 << 14;
/// Hashing a password cannot be cancelled, so these limits keep it to some seconds.
const MAX_BLOWFISH_COST: u32 = 17;
const MAX_SHA_ROUNDS: u32 = 10_000_000;
const MAX_SHA_PASSWORD_BYTES: usize = 1024;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "digest" (data: TEXT, algorithm: TEXT) -> BYTEA { digest(algorithm, data.as_bytes(), None)? }
    immutable "digest" (data: BYTEA, algorithm: TEXT) -> BYTEA { digest(algorithm, data, None)? }
    immutable "hmac" (data: TEXT, key: TEXT, algorithm: TEXT) -> BYTEA { digest(algorithm, data.as_bytes(), Some(key.as_bytes()))? }
    immutable "hmac" (data: BYTEA, key: BYTEA, algorithm: TEXT) -> BYTEA { digest(algorithm, data, Some(key))? }
    immutable "crypt" (password: TEXT, salt: TEXT) -> TEXT { crypt(password, salt)? }
    volatile "gen_salt" (algorithm: TEXT) -> TEXT { salt(algorithm, 0)? }
    volatile "gen_salt" (algorithm: TEXT, rounds: INT4) -> TEXT { salt(algorithm, rounds)? }
    volatile "gen_random_bytes" (count: INT4) -> BYTEA {
        if !(1..=1024).contains(&count) {
            bail!(EXTERNAL_ROUTINE_INVOCATION_EXCEPTION, "Length not in range");
        }
        Value::from(&random_bytes(count as usize)?[..])
    }
    immutable "encrypt" (_data: BYTEA, _key: BYTEA, _cipher: TEXT) -> BYTEA { no_ciphers()? }
    immutable "decrypt" (_data: BYTEA, _key: BYTEA, _cipher: TEXT) -> BYTEA { no_ciphers()? }
    immutable "encrypt_iv" (_data: BYTEA, _key: BYTEA, _iv: BYTEA, _cipher: TEXT) -> BYTEA { no_ciphers()? }
    immutable "decrypt_iv" (_data: BYTEA, _key: BYTEA, _iv: BYTEA, _cipher: TEXT) -> BYTEA { no_ciphers()? }
    volatile "pgp_sym_encrypt" (_data: TEXT, _password: TEXT, _options: TEXT = "''") -> BYTEA { no_ciphers()? }
    immutable "pgp_sym_decrypt" (_data: BYTEA, _password: TEXT, _options: TEXT = "''") -> TEXT { no_ciphers()? }
    volatile "pgp_pub_encrypt" (_data: TEXT, _key: BYTEA, _options: TEXT = "''") -> BYTEA { no_ciphers()? }
    immutable "pgp_pub_decrypt" (_data: BYTEA, _key: BYTEA, _password: TEXT = "''", _options: TEXT = "''") -> TEXT { no_ciphers()? }
};

fn no_ciphers() -> Result<Value> {
    Err(Error::unsupported("encryption with pgcrypto"))
}

/// The hash of `data` or, with a key, its HMAC.
fn digest(algorithm: &str, data: &[u8], key: Option<&[u8]>) -> Result<Value> {
    fn by<D: Digest + BlockSizeUser>(data: &[u8], key: Option<&[u8]>) -> Result<Value> {
        let mut keyed = key.map(|key| SimpleHmac::<D>::new_from_slice(key).expect("a key may have any length"));
        let mut plain = D::new();
        for piece in data.chunks(PIECE_BYTES) {
            runtime::yield_point()?;
            match &mut keyed {
                Some(mac) => mac.update(piece),
                None => plain.update(piece),
            }
        }
        Ok(keyed.map_or_else(|| plain.finalize(), |mac| mac.finalize().into_bytes())[..].into())
    }
    match &*algorithm.to_ascii_lowercase() {
        "md5" => by::<md5::Md5>(data, key),
        "sha1" | "sha-1" => by::<sha1::Sha1>(data, key),
        "sha224" | "sha-224" => by::<sha2::Sha224>(data, key),
        "sha256" | "sha-256" => by::<sha2::Sha256>(data, key),
        "sha384" | "sha-384" => by::<sha2::Sha384>(data, key),
        "sha512" | "sha-512" => by::<sha2::Sha512>(data, key),
        _ => bail!(INVALID_PARAMETER_VALUE, "Cannot use \"{algorithm}\": No such hash algorithm"),
    }
}

fn crypt(password: &str, salt: &str) -> Result<String> {
    let number = |text: &str| text.split('$').next().and_then(|digits| digits.parse::<u32>().ok());
    let is_too_slow = match salt.get(..2) {
        Some("$2") => salt.get(4..).and_then(number) > Some(MAX_BLOWFISH_COST),
        Some("$5" | "$6") => {
            password.len() > MAX_SHA_PASSWORD_BYTES
                || salt.split_once("rounds=").and_then(|(_, rest)| number(rest)) > Some(MAX_SHA_ROUNDS)
        }
        _ => false,
    };
    if is_too_slow {
        bail!(PROGRAM_LIMIT_EXCEEDED, "the password would take too long to hash");
    }
    let is_known = salt.is_ascii()
        && (!salt.starts_with('$')
            || ["$1$", "$2a$", "$2b$", "$2y$", "$5$", "$6$"].iter().any(|start| salt.starts_with(start)));
    let hashed = if is_known { runtime::offload(|| pwhash::unix::crypt(password, salt).ok()) } else { None };
    hashed.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "invalid salt"))
}

/// Makes a random salt for `crypt`. Zero rounds stand for the algorithm's default.
fn salt(algorithm: &str, rounds: i64) -> Result<String> {
    let digit = |n: i64| char::from(DIGITS[n as usize % 64]);
    let or = |usual| if rounds == 0 { usual } else { rounds };
    let (start, digits) = match (&*algorithm.to_ascii_lowercase(), rounds) {
        ("des", 0 | 25) => (String::new(), 2),
        ("md5", 0 | 1000) => ("$1$".to_owned(), 8),
        ("xdes", 0..=0xFF_FFFF) if or(725) % 2 == 1 => {
            (String::from_iter(['_'].into_iter().chain((0..4).map(|at| digit(or(725) >> (6 * at))))), 4)
        }
        ("bf", 0 | 4..=31) => (format!("$2a${:02}$", or(6)), 21),
        ("sha256crypt", 0 | 1000..=999_999_999) => (format!("$5$rounds={}$", or(5000)), 16),
        ("sha512crypt", 0 | 1000..=999_999_999) => (format!("$6$rounds={}$", or(5000)), 16),
        ("des" | "md5" | "xdes" | "bf" | "sha256crypt" | "sha512crypt", _) => {
            bail!(INVALID_PARAMETER_VALUE, "gen_salt: Incorrect number of rounds")
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "gen_salt: Unknown salt algorithm"),
    };
    let random = random_bytes(digits + 1)?;
    // The last of Blowfish's 22 digits has only two bits.
    let last = start.starts_with("$2").then(|| char::from(b".Oeu"[usize::from(random[digits] % 4)]));
    Ok(start.chars().chain(random[..digits].iter().map(|&byte| digit(byte.into()))).chain(last).collect())
}
