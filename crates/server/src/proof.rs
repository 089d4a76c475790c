//! How a client must prove who it is: the method and the options at the end of a line of `pg_hba.conf`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Trust,
    Password,
    /// The client's user on this machine must have the role's name.
    Peer,
    /// So must its certificate.
    Certificate,
    Reject,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Method::Trust => "trust",
            Method::Password => "scram-sha-256",
            Method::Peer => "peer",
            Method::Certificate => "cert",
            Method::Reject => "reject",
        }
    }
}

/// What `clientcert` asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CertificateCheck {
    Signed,
    SignedAndNamed,
}

#[derive(PartialEq, Eq)]
pub(crate) struct Proof {
    pub method: Method,
    pub certificate: Option<CertificateCheck>,
    /// Whether the name in a certificate is its whole subject, and not only the common name.
    pub uses_whole_subject: bool,
    /// The map in `pg_ident.conf` that leads from that name, or the peer's, to roles.
    pub map: Option<String>,
}

impl Proof {
    /// `kind` is the line's type of connection.
    pub fn parse(kind: &str, method: &str, options: &[String]) -> Result<Proof, String> {
        let method = match (method, kind) {
            ("trust", _) => Method::Trust,
            ("reject", _) => Method::Reject,
            ("scram-sha-256" | "md5" | "password", _) => Method::Password,
            ("peer" | "ident", "local") => Method::Peer,
            ("cert", "hostssl") => Method::Certificate,
            _ => return Err(format!("the method \"{method}\" is not supported for this type of connection")),
        };
        let certificate = (method == Method::Certificate).then_some(CertificateCheck::SignedAndNamed);
        let mut proof = Proof { method, certificate, uses_whole_subject: false, map: None };
        for option in options {
            match (option.split_once('=').unwrap_or_default(), kind) {
                (("clientcert", "verify-full"), "hostssl") => {
                    proof.certificate = Some(CertificateCheck::SignedAndNamed)
                }
                (("clientcert", "verify-ca"), "hostssl") if method != Method::Certificate => {
                    proof.certificate = Some(CertificateCheck::Signed)
                }
                (("clientname", part @ ("CN" | "DN")), "hostssl") => proof.uses_whole_subject = part == "DN",
                (("map", name), _) if matches!(method, Method::Peer | Method::Certificate) => {
                    proof.map = Some(name.to_owned())
                }
                _ => {
                    return Err(format!(
                        "the option \"{option}\" is not supported for this method and type of connection"
                    ));
                }
            }
        }
        Ok(proof)
    }

    /// Whether a client that has given this proof is sure to have given `other` too.
    pub fn implies(&self, other: &Proof) -> bool {
        let asks_only_method = other.certificate.is_none() && matches!(other.method, Method::Trust | Method::Password);
        self == other || (asks_only_method && [Method::Trust, self.method].contains(&other.method))
    }
}
