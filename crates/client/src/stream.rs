//! A socket, with TLS if both ends want it.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use base::{Result, error};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme, StreamOwned};

use wire::certificate::Certificate;

use crate::Address;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

pub(crate) trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// A stream, and what SCRAM can bind to.
type Opened = (Box<dyn Stream>, Option<Vec<u8>>);
type Failure = Box<dyn std::error::Error>;

pub(crate) fn open(address: &Address) -> Result<Opened> {
    let (host, port) = (address.get("host"), address.number("port")?);
    let patience = Duration::from_secs(
        match address.number("connect_timeout")? {
            0 => u16::MAX,
            seconds => seconds,
        }
        .into(),
    );
    let open = || -> Result<Opened, Failure> {
        if host.starts_with('/') {
            return Ok((Box::new(UnixStream::connect(format!("{host}/.s.PGSQL.{port}"))?), None));
        }
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for place in (host, port).to_socket_addrs()? {
            socket = socket.or_else(|_: io::Error| TcpStream::connect_timeout(&place, patience));
        }
        let socket = socket?;
        socket.set_nodelay(true).and_then(|()| socket.set_read_timeout(Some(patience)))?;
        let opened = negotiate(socket.try_clone()?, address)?;
        socket.set_read_timeout(None)?;
        Ok(opened)
    };
    open().map_err(|cause| error!(CONNECTION_FAILURE, "could not connect to {host}, port {port}: {cause}"))
}

fn negotiate(mut socket: TcpStream, address: &Address) -> Result<Opened, Failure> {
    let (mode, mut answer) = (address.get("sslmode"), [b'N']);
    if mode != "disable" {
        socket.write_all(&SSL_REQUEST).and_then(|()| socket.read_exact(&mut answer))?;
    }
    match (answer, mode) {
        ([b'S'], _) => {}
        ([b'N'], "disable" | "allow" | "prefer") => return Ok((Box::new(socket), None)),
        _ => return Err("the server offers no TLS".into()),
    }

    #[allow(deprecated, reason = "ring needs no build tools beyond a C compiler")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let roots = match address.get("sslrootcert") {
        "" if !mode.starts_with("verify") => None,
        "" | "system" => Some(rustls_native_certs::load_native_certs().certs),
        path => Some(CertificateDer::pem_file_iter(path)?.collect::<Result<_, _>>()?),
    };
    // The name must be checked under the system's roots, since anyone can get some certificate from a public authority.
    let checks_name = mode == "verify-full" || ["", "system"].contains(&address.get("sslrootcert"));
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    let mut tls = ClientConnection::new(config.into(), address.get("host").to_owned().try_into()?)?;
    while tls.is_handshaking() {
        tls.complete_io(&mut socket)?;
    }
    let binding = tls.peer_certificates().and_then(|chain| Certificate::parse(chain.first()?)?.binding());
    Ok((Box::new(StreamOwned::new(tls, socket)), binding))
}

/// Checks as much as `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let (parsed, mut store) = (ParsedCertificate::try_from(own), RootCertStore::empty());
            store.add_parsable_certificates(roots.iter().cloned());
            // A self-signed certificate is often marked as an authority, which a chain may not end in. So one that is itself a
            // root is taken as it is.
            if !roots.contains(own) {
                verify_server_cert_signed_by_trust_anchor(
                    parsed.as_ref().map_err(Clone::clone)?,
                    &store,
                    chain,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name && !Certificate::parse(own).is_some_and(|own| own.has_common_name(&name.to_str())) {
                verify_server_name(&parsed?, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let own = Certificate::parse(own).ok_or(rustls::CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &own.public_key().into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
