//! The server's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677).

use std::sync::OnceLock;

use base::{Error, Result, error};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD as BASE64, BASE64_URL_SAFE_NO_PAD};
use session::Credentials;
pub(crate) use session::password::Verifier;
use session::password::{ITERATIONS, SALT_BYTES, decode_key};
use sha2::{Digest, Sha256};
use wire::scram::{Key, MECHANISM, MECHANISM_WITH_BINDING, hmac, random_bytes, xor};

/// With channel binding, and without.
pub(crate) const MECHANISMS: [&str; 2] = [MECHANISM_WITH_BINDING, MECHANISM];

pub(crate) enum Binding<'a> {
    NotOffered,
    Declined,
    /// With the hash of the certificate.
    Used(&'a [u8]),
}

/// 144 random bits, in characters that need no quoting in a URL.
pub fn random_token() -> Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<18>()?))
}

pub(crate) fn equal_in_constant_time(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |differing, (a, b)| std::hint::black_box(differing | (a ^ b))) == 0
}

pub(crate) struct Passwords {
    first_password: Option<String>,
    first_verifier: OnceLock<Verifier>,
    secret: Key,
}

impl Passwords {
    /// `secret` must outlast a restart, or only the salts of users who do not exist would change.
    pub fn new(first_password: Option<String>, secret: u64) -> Passwords {
        Passwords {
            first_password,
            first_verifier: OnceLock::new(),
            secret: Sha256::digest(secret.to_le_bytes()).into(),
        }
    }

    /// A user who cannot log in gets a verifier that nothing matches, so the exchange does not tell who exists.
    pub fn verifier(&self, user: &str, credentials: Credentials) -> Verifier {
        let salt = &hmac(&self.secret, user.as_bytes())[..SALT_BYTES];
        let real = match credentials {
            Credentials::Verifier(text) => Verifier::parse(&text),
            Credentials::FirstRole => self.first_verifier.get().cloned().or_else(|| {
                let password = self.first_password.as_ref()?;
                Some(runtime::blocking(|| self.first_verifier.get_or_init(|| Verifier::new(password, salt))).clone())
            }),
            Credentials::None => None,
        };
        real.unwrap_or(Verifier {
            iterations: ITERATIONS,
            salt: salt.to_vec(),
            stored_key: [0; 32],
            server_key: [0; 32],
        })
    }
}

/// An exchange that awaits the client's proof.
pub(crate) struct Challenge {
    verifier: Verifier,
    /// What the client must repeat ahead of its proof.
    expected: String,
    /// The first message of each side, as the signatures cover them.
    transcript: String,
}

impl Challenge {
    /// Answers the client's first message.
    pub fn new(
        verifier: Verifier,
        binding: Binding,
        client_first: &str,
        server_nonce: &str,
    ) -> Result<(Challenge, String)> {
        let (flag, bare) = client_first.split_once(",,").ok_or_else(malformed)?;
        let hash = match (flag, binding) {
            ("n", Binding::NotOffered | Binding::Declined) | ("y", Binding::NotOffered) => &[][..],
            ("p=tls-server-end-point", Binding::Used(hash)) => hash,
            // We offered channel binding and the client saw no offer, so someone in between has removed it.
            ("y", Binding::Declined) => {
                return Err(error!(INVALID_AUTHORIZATION_SPECIFICATION, "SCRAM channel binding negotiation error"));
            }
            _ => return Err(malformed().detail("The channel binding does not fit the mechanism.")),
        };
        let header = [flag.as_bytes(), b",,", hash].concat();
        let mut attributes = bare.split(',');
        let mut attribute = |prefix| attributes.next().and_then(|text| text.strip_prefix(prefix)).ok_or_else(malformed);
        let (_user, client_nonce) = (attribute("n=")?, attribute("r=")?);
        if !client_nonce.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(malformed());
        }
        let nonce = format!("r={client_nonce}{server_nonce}");
        let server_first = format!("{nonce},s={},i={}", BASE64.encode(&verifier.salt), verifier.iterations);
        let expected = format!("c={},{nonce}", BASE64.encode(header));
        Ok((Challenge { verifier, expected, transcript: format!("{bare},{server_first}") }, server_first))
    }

    /// The server's last message, or `None` for a wrong password.
    pub fn verify(&self, client_final: &str) -> Result<Option<String>> {
        let (signed, proof) = client_final.rsplit_once(",p=").ok_or_else(malformed)?;
        if !signed.split(',').take(2).eq(self.expected.split(',')) {
            return Err(malformed());
        }
        let message = format!("{},{signed}", self.transcript);
        let Verifier { stored_key, server_key, .. } = &self.verifier;
        let client_key = xor(decode_key(proof).ok_or_else(malformed)?, hmac(stored_key, message.as_bytes()));
        let is_proven = equal_in_constant_time(&Sha256::digest(client_key), stored_key);
        Ok(is_proven.then(|| format!("v={}", BASE64.encode(hmac(server_key, message.as_bytes())))))
    }
}

fn malformed() -> Error {
    error!(PROTOCOL_VIOLATION, "malformed SCRAM message")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exchange of RFC 7677, section 3.
    fn answer(password: &str) -> Option<String> {
        let verifier = Verifier::new(password, &BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap());
        let nonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let (challenge, _) =
            Challenge::new(verifier, Binding::NotOffered, "n,,n=user,r=rOprNGfwEbeRWgbNEkqO", nonce).unwrap();
        let proof = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
        assert!(challenge.verify(&format!("c=biws,r=another,p={proof}")).is_err());
        challenge.verify(&format!("c=biws,r=rOprNGfwEbeRWgbNEkqO{nonce},p={proof}")).unwrap()
    }

    #[test]
    fn only_the_right_password_is_proven() {
        assert_eq!(answer("pencil").as_deref(), Some("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="));
        assert_eq!(answer("pen"), None);
    }
}
