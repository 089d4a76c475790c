//! The server's certificate: given, or else made at the first need.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use base::{Error, Result, bail, error};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, version};
use session::{Setting, Settings};

pub(crate) struct Tls {
    pub config: Arc<ServerConfig>,
    /// What SCRAM binds to, if the certificate allows that.
    pub binding: Option<Vec<u8>>,
}

impl Tls {
    /// `None` if it is off.
    pub fn load(settings: &Settings, has_remote_address: bool) -> Result<Option<Tls>> {
        let (certificate, key) = (settings.path(Setting::SslCertFile), settings.path(Setting::SslKeyFile));
        let is_given = certificate.exists()
            || !settings.is_default(Setting::SslCertFile)
            || !settings.is_default(Setting::SslKeyFile);
        match settings.choice(Setting::Ssl) {
            "off" => return Ok(None),
            _ if is_given => {}
            "auto" if !has_remote_address => return Ok(None),
            _ => generate(settings, &certificate, &key)?,
        }
        let bad = |path: &Path, cause: &dyn std::fmt::Display| {
            error!(CONFIG_FILE_ERROR, "could not load \"{}\": {cause}", path.display())
        };
        let chain = CertificateDer::pem_file_iter(&certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|cause| bad(&certificate, &cause))?;
        let private = PrivateKeyDer::from_pem_file(&key).map_err(|cause| bad(&key, &cause))?;
        if key.metadata().is_ok_and(|file| file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0) {
            bail!(CONFIG_FILE_ERROR, "others can read the private key \"{}\": give it the mode 0600", key.display());
        }
        let binding = wire::binding::of(chain.first().ok_or_else(|| bad(&certificate, &"it has no certificate"))?);
        let versions = if settings.choice(Setting::SslMinProtocolVersion) == "TLSv1.3" {
            &[&version::TLS13][..]
        } else {
            rustls::ALL_VERSIONS
        };
        #[allow(deprecated, reason = "ring needs no build tools beyond a C compiler")]
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_protocol_versions(versions);
        let mut config = builder
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, private))
            .map_err(|cause| bad(&certificate, &cause))?;
        // A session that is resumed would be bound to the certificate of its first handshake.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(rustls::server::NoServerSessionStorage {}), 0);
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Some(Tls { config: Arc::new(config), binding }))
    }
}

/// It signs itself, and names this machine. The certificate is written last, since it says that both are there.
fn generate(settings: &Settings, certificate: &Path, key: &Path) -> Result<()> {
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let names = ["localhost", "127.0.0.1", &machine].into_iter().chain(settings.items(Setting::ListenAddresses));
    let names = Vec::from_iter(
        names.filter(|name| name.is_ascii() && !["*", "0.0.0.0", "::"].contains(name)).map(str::to_owned),
    );
    let made = rcgen::generate_simple_self_signed(names)
        .map_err(|cause| Error::internal(format!("could not make a certificate: {cause}")))?;
    for (path, text) in [(key, made.signing_key.serialize_pem()), (certificate, made.cert.pem())] {
        base::write_private_file(path, text.as_bytes())
            .map_err(|cause| Error::io(format_args!("write \"{}\"", path.display()), &cause))?;
    }
    tracing::info!("made a certificate that signs itself: {}", certificate.display());
    Ok(())
}
