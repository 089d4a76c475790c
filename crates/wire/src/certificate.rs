//! What both ends read from a certificate by themselves, because `rustls` does not.

use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::FromDer;
use x509_parser::revocation_list::CertificateRevocationList;
use x509_parser::signature_algorithm::SignatureAlgorithm;
use x509_parser::time::ASN1Time;
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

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

    /// The common name of its subject, unless that has a zero byte, which others would take for its end.
    pub fn common_name(&self) -> Option<&str> {
        self.parsed.subject().iter_common_name().next()?.as_str().ok().filter(|name| !name.contains('\0'))
    }

    pub fn subject(&self) -> DistinguishedName {
        DistinguishedName::of(self.parsed.subject())
    }

    pub fn issuer(&self) -> DistinguishedName {
        DistinguishedName::of(self.parsed.issuer())
    }

    pub fn has_expired(&self) -> bool {
        self.parsed.validity().not_after < ASN1Time::now()
    }

    /// Whether a certificate revocation list in the name of its issuer has it.
    pub fn is_revoked_by(&self, list: &[u8]) -> bool {
        CertificateRevocationList::from_der(list).is_ok_and(|(_, list)| {
            list.issuer() == self.parsed.issuer()
                && list.iter_revoked_certificates().any(|it| it.user_certificate == self.parsed.tbs_certificate.serial)
        })
    }

    /// In decimal.
    pub fn serial(&self) -> String {
        self.parsed.tbs_certificate.serial.to_string()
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

/// The name of a subject or an issuer: its parts, each of one or more attributes.
pub struct DistinguishedName(Vec<Vec<Attribute>>);

struct Attribute {
    kind: String,
    /// `Err` has the bytes of a value that is not UTF-8.
    value: Result<String, Vec<u8>>,
}

impl DistinguishedName {
    fn of(name: &X509Name) -> DistinguishedName {
        let attribute = |it: &AttributeTypeAndValue| Attribute {
            kind: match oid2abbrev(it.attr_type(), oid_registry()) {
                Ok("Email") => "emailAddress".to_owned(),
                known => known.map_or_else(|_| it.attr_type().to_id_string(), str::to_owned),
            },
            value: it.as_str().map(str::to_owned).map_err(|_| it.as_slice().to_vec()),
        };
        DistinguishedName(name.iter().map(|part| part.iter().map(attribute).collect()).collect())
    }

    /// As in `/O=Shop/CN=ann`. It is only for show, since nothing is escaped.
    pub fn with_slashes(&self) -> String {
        let show = |it: &Attribute| format!("/{}={}", it.kind, it.value.as_deref().unwrap_or("?"));
        self.0.iter().flatten().map(show).collect()
    }

    /// As in `CN=ann,O=Shop` (RFC 2253). Different names have different texts.
    pub fn rfc2253(&self) -> String {
        let show = |it: &Attribute| match &it.value {
            Ok(text) => format!("{}={}", it.kind, escaped(text)),
            Err(bytes) => format!("{}=#{}", it.kind, String::from_iter(bytes.iter().map(|byte| format!("{byte:02X}")))),
        };
        Vec::from_iter(self.0.iter().rev().map(|part| Vec::from_iter(part.iter().rev().map(show)).join("+"))).join(",")
    }
}

fn escaped(text: &str) -> String {
    let escape = |(at, byte): (usize, u8)| match byte {
        b',' | b'+' | b'"' | b'\\' | b'<' | b'>' | b';' => format!("\\{}", char::from(byte)),
        b'#' if at == 0 => "\\#".to_owned(),
        b' ' if at == 0 || at + 1 == text.len() => "\\ ".to_owned(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:02X}"),
    };
    text.bytes().enumerate().map(escape).collect()
}
