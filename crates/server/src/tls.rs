//! The server's certificate, given or else made at the first need, and how those of clients are verified.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use base::{Error, Result, bail, error};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig, version};
use session::{Setting, Settings};
use wire::certificate::Certificate;

const HOW_TO_MAKE: &str = "The files must be PEM, and the key RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519, with no \
    passphrase. To make a pair: openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=HOST \
    -addext subjectAltName=DNS:HOST -keyout server.key -out server.crt";

pub(crate) struct Tls {
    pub config: Arc<ServerConfig>,
    /// What SCRAM binds to, if the certificate allows that.
    pub binding: Option<Vec<u8>>,
}

impl Tls {
    /// `None` if it is off.
    pub fn load(settings: &Settings) -> Result<Option<Tls>> {
        let (certificate, key) = (settings.path(Setting::SslCertFile), settings.path(Setting::SslKeyFile));
        if !settings.is_on(Setting::Ssl) {
            return Ok(None);
        } else if !settings.has_certificate() {
            generate(settings, &certificate, &key)?;
        }
        let bad = |path: &Path, cause: &dyn std::fmt::Display| {
            error!(CONFIG_FILE_ERROR, "could not load \"{}\": {cause}", path.display()).hint(HOW_TO_MAKE)
        };
        let chain = CertificateDer::pem_file_iter(&certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|cause| bad(&certificate, &cause))?;
        let private = PrivateKeyDer::from_pem_file(&key).map_err(|cause| bad(&key, &cause))?;
        if key.metadata().is_ok_and(|file| file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0) {
            bail!(CONFIG_FILE_ERROR, "others can read the private key \"{}\": give it the mode 0600", key.display());
        }
        let own = chain.first().and_then(|first| Certificate::parse(first));
        let own = own.ok_or_else(|| bad(&certificate, &"it has no certificate"))?;
        #[allow(deprecated, reason = "ring needs no build tools beyond a C compiler")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let private = provider.key_provider.load_private_key(private).map_err(|cause| bad(&key, &cause))?;
        if private.public_key().is_some_and(|public| *public != *own.public_key()) {
            return Err(bad(&key, &"it is not the key of the certificate"));
        }
        let binding = own.binding();
        let versions = if settings.choice(Setting::SslMinProtocolVersion) == "TLSv1.3" {
            &[&version::TLS13][..]
        } else {
            rustls::ALL_VERSIONS
        };
        let verifier = client_verifier(settings, &provider)?;
        let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(versions);
        let mut config = builder
            .map_err(|cause| bad(&certificate, &cause))?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, private))));
        // A session that is resumed would be bound to the certificate of its first handshake.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(rustls::server::NoServerSessionStorage {}), 0);
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Some(Tls { config: Arc::new(config), binding }))
    }
}

/// With `ssl_ca_file`, each client is asked for a certificate. It may give none, and the rules then decide. One that it does give
/// must be valid, and with `ssl_crl_file` be covered by a current list that does not revoke it.
fn client_verifier(settings: &Settings, provider: &Arc<CryptoProvider>) -> Result<Arc<dyn ClientCertVerifier>> {
    if settings.is_default(Setting::SslCaFile) {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let lists: Vec<CertificateRevocationListDer> =
        if settings.is_default(Setting::SslCrlFile) { Vec::new() } else { read_pem(settings, Setting::SslCrlFile)? };
    let mut roots = RootCertStore::empty();
    for authority in read_pem::<CertificateDer>(settings, Setting::SslCaFile)? {
        // `rustls` trusts each of these as it stands, even one that has expired or that its own issuer has revoked.
        let is_void = |it: &Certificate| it.has_expired() || lists.iter().any(|list| it.is_revoked_by(list));
        if let Some(void) = Certificate::parse(&authority).filter(is_void) {
            tracing::warn!(
                "the authority \"{}\" is left out, since it has expired or is revoked",
                void.subject().rfc2253()
            );
        } else {
            roots.add(authority).map_err(|cause| unusable(settings, Setting::SslCaFile, &cause))?;
        }
    }
    if roots.is_empty() {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let at_fault = if lists.is_empty() { Setting::SslCaFile } else { Setting::SslCrlFile };
    WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(provider))
        .with_crls(lists)
        .enforce_revocation_expiration()
        .allow_unauthenticated()
        .build()
        .map_err(|cause| unusable(settings, at_fault, &cause))
}

/// At least one.
fn read_pem<T: PemObject>(settings: &Settings, file: Setting) -> Result<Vec<T>> {
    match T::pem_file_iter(settings.path(file)).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(items) if items.is_empty() => Err(unusable(settings, file, &"it has no PEM section of the right kind")),
        read => read.map_err(|cause| unusable(settings, file, &cause)),
    }
}

fn unusable(settings: &Settings, file: Setting, cause: &dyn std::fmt::Display) -> Error {
    error!(CONFIG_FILE_ERROR, "could not load \"{}\": {cause}", settings.path(file).display())
}

/// Makes a self-signed certificate that names this machine. A key that is there already is used, and never replaced.
fn generate(settings: &Settings, certificate: &Path, key: &Path) -> Result<()> {
    let failed = |cause: rcgen::Error| {
        error!(CONFIG_FILE_ERROR, "could not make a certificate for \"{}\": {cause}", key.display()).hint(HOW_TO_MAKE)
    };
    let write = |path: &Path, text: String| {
        base::write_private_file(path, text.as_bytes())
            .map_err(|cause| Error::io(format_args!("write \"{}\"", path.display()), &cause))
    };
    if key.symlink_metadata().is_err() {
        write(key, rcgen::KeyPair::generate().map_err(failed)?.serialize_pem())?;
    }
    let text =
        std::fs::read_to_string(key).map_err(|cause| Error::io(format_args!("read \"{}\"", key.display()), &cause))?;
    let pair = rcgen::KeyPair::from_pem(&text).map_err(failed)?;
    let made = rcgen::CertificateParams::new(own_names(settings)).and_then(|names| names.self_signed(&pair));
    write(certificate, made.map_err(failed)?.pem())?;
    tracing::info!("made a certificate that signs itself: {}", certificate.display());
    Ok(())
}

fn own_names(settings: &Settings) -> Vec<String> {
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let mut names = vec!["localhost".to_owned(), "127.0.0.1".to_owned(), "::1".to_owned(), machine];
    for host in settings.items(Setting::ListenAddresses) {
        if !["*", "0.0.0.0", "::"].contains(&host) {
            names.push(host.to_owned());
            continue;
        }
        for address in nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| interface.address) {
            names.extend(address.as_sockaddr_in().map(|it| it.ip().to_string()));
            names.extend(address.as_sockaddr_in6().map(|it| it.ip().to_string()));
        }
    }
    names.retain(|name| name.is_ascii());
    names.sort();
    names.dedup();
    names
}
