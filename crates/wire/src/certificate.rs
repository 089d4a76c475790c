//! What both ends read from a certificate by themselves, because `rustls` does not.

use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::prelude::FromDer;
use x509_parser::signature_algorithm::SignatureAlgorithm;

/// An X.509 certificate of any version. `rustls` parses only version 3.
pub struct Certificate<'a> {
    bytes: &'a [u8],
    parsed: X509Certificate<'a>,
}

impl<'a> Certificate<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Certificate<'a>> {
        Some(Certificate { bytes, parsed: X509Certificate::from_der(bytes).ok()?.1 })
    }

    /// Its SubjectPublicKeyInfo.
    pub fn public_key(&self) -> &'a [u8] {
        self.parsed.tbs_certificate.subject_pki.raw
    }

    /// The data for `tls-server-end-point` channel binding (RFC 5929): the certificate's hash, by the hash function of its
    /// signature. `None` if the signature has no such function.
    pub fn binding(&self) -> Option<Vec<u8>> {
        let signature = &self.parsed.signature_algorithm;
        let algorithm = match SignatureAlgorithm::try_from(signature) {
            Ok(SignatureAlgorithm::RSASSA_PSS(parameters)) => parameters.hash_algorithm_oid().to_id_string(),
            _ => signature.algorithm.to_id_string(),
        };
        // For each function: with RSA, with ECDSA, and by itself. MD5 and SHA-1 give way to SHA-256.
        Some(match &*algorithm {
            "1.2.840.113549.1.1.4" | "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" | "1.3.14.3.2.26" => {
                Sha256::digest(self.bytes).to_vec()
            }
            "1.2.840.113549.1.1.14" | "1.2.840.10045.4.3.1" | "2.16.840.1.101.3.4.2.4" => {
                Sha224::digest(self.bytes).to_vec()
            }
            "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" | "2.16.840.1.101.3.4.2.1" => {
                Sha256::digest(self.bytes).to_vec()
            }
            "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" | "2.16.840.1.101.3.4.2.2" => {
                Sha384::digest(self.bytes).to_vec()
            }
            "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" | "2.16.840.1.101.3.4.2.3" => {
                Sha512::digest(self.bytes).to_vec()
            }
            _ => return None,
        })
    }

    /// As in libpq, the common name counts only if no alternative name is of the host's kind.
    pub fn has_common_name(&self, host: &str) -> bool {
        let is_address = host.parse::<std::net::IpAddr>().is_ok();
        let is_of_its_kind = |name: &GeneralName| match name {
            GeneralName::DNSName(_) => !is_address,
            GeneralName::IPAddress(_) => is_address,
            _ => false,
        };
        match self.parsed.subject_alternative_name() {
            Ok(Some(names)) if names.value.general_names.iter().any(is_of_its_kind) => return false,
            Err(_) => return false,
            Ok(_) => {}
        }
        let Some(Ok(name)) = self.parsed.subject().iter_common_name().next().map(|name| name.as_str()) else {
            return false;
        };
        match (name.strip_prefix("*."), host.split_once('.')) {
            (Some(domain), Some((_, own))) if !is_address => domain.eq_ignore_ascii_case(own),
            _ => name.eq_ignore_ascii_case(host),
        }
    }
}
