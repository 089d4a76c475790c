//! The way to a client, plain or through TLS.

use std::io::{Read, Write};
use std::sync::Arc;

use base::{Error, Result};
use runtime::{Input, Socket, connection_lost};
use rustls::{ServerConfig, ServerConnection};
use wire::certificate::Certificate;

pub(crate) trait Link {
    /// Like [`Socket::try_read`]. What has arrived may be only a part of a record, so that nothing is appended.
    fn try_read(&mut self, buffer: &mut Vec<u8>) -> Input;

    /// Parks until something has arrived. A client that has gone is a fatal error.
    fn read(&mut self, buffer: &mut Vec<u8>) -> Result<()>;

    fn write_all(&mut self, bytes: &[u8]) -> Result<()>;
}

pub(crate) struct ClientSocket<'a> {
    pub socket: &'a mut Socket,
    pub tls: Option<Box<ServerConnection>>,
}

impl ClientSocket<'_> {
    /// `early` is the start of the handshake, if that has been read already.
    pub fn encrypt(&mut self, config: Arc<ServerConfig>, early: &[u8], plain: &mut Vec<u8>) -> Result<()> {
        let tls =
            ServerConnection::new(config).map_err(|cause| Error::internal(format!("could not start TLS: {cause}")))?;
        decrypt(self.tls.insert(Box::new(tls)), self.socket, early, plain)
    }

    /// The client's address, for the server's log.
    pub fn client(&self) -> String {
        self.socket.ends().map_or("local".to_owned(), |ends| ends.0.to_string())
    }

    pub fn encryption(&self) -> Option<Box<session::Encryption>> {
        let tls = self.tls.as_ref()?;
        let cipher = tls.negotiated_cipher_suite()?.suite().as_str()?.replace("TLS13", "TLS");
        Some(Box::new(session::Encryption {
            version: tls.protocol_version()?.as_str()?.replace('_', "."),
            key_bits: if cipher.contains("AES_128") { 128 } else { 256 },
            cipher,
            certificate: self.certificate().map(|it| session::ClientCertificate {
                subject: it.subject().with_slashes(),
                serial: it.serial(),
                issuer: it.issuer().with_slashes(),
            }),
        }))
    }

    /// The client's. A handshake that ends with one has verified it.
    pub fn certificate(&self) -> Option<Certificate<'_>> {
        Certificate::parse(self.tls.as_ref().filter(|tls| !tls.is_handshaking())?.peer_certificates()?.first()?)
    }

    pub fn close(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            // The client may well have gone.
            let _ = send_records(tls, self.socket);
        }
    }
}

fn decrypt(tls: &mut ServerConnection, socket: &mut Socket, mut records: &[u8], plain: &mut Vec<u8>) -> Result<()> {
    while !records.is_empty() {
        let is_sound = tls.read_tls(&mut records).is_ok_and(|read| read > 0)
            && tls.process_new_packets().inspect_err(log_refused_certificate).is_ok();
        // The read always ends with an error, once it has taken all that is there.
        let _ = tls.reader().read_to_end(plain);
        send_records(tls, socket)?;
        if !is_sound {
            return Err(connection_lost());
        }
    }
    Ok(())
}

/// The client is told only by a TLS alert, which does not name the cause.
fn log_refused_certificate(error: &rustls::Error) {
    if let rustls::Error::InvalidCertificate(cause) = error {
        let hint = "It must be of X.509 version 3, signed by an authority in ssl_ca_file, current and not revoked.";
        tracing::warn!(hint, "a client's certificate was refused: {cause}");
    }
}

fn send_records(tls: &mut ServerConnection, socket: &mut Socket) -> Result<()> {
    let mut records = Vec::new();
    while tls.wants_write() {
        tls.write_tls(&mut records).map_err(|_| connection_lost())?;
    }
    socket.write_all(&records)
}

impl Link for ClientSocket<'_> {
    #[inline]
    fn try_read(&mut self, buffer: &mut Vec<u8>) -> Input {
        let Some(tls) = &mut self.tls else { return self.socket.try_read(buffer) };
        let mut records = Vec::with_capacity((buffer.capacity() - buffer.len()).min(64 << 10));
        match self.socket.try_read(&mut records) {
            Input::Arrived if decrypt(tls, self.socket, &records, buffer).is_err() => Input::Closed,
            input => input,
        }
    }

    fn read(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        loop {
            match self.try_read(buffer) {
                Input::Arrived => return Ok(()),
                Input::Closed => return Err(connection_lost()),
                Input::Drained => self.socket.await_input()?,
            }
        }
    }

    #[inline]
    fn write_all(&mut self, mut bytes: &[u8]) -> Result<()> {
        let Some(tls) = &mut self.tls else { return self.socket.write_all(bytes) };
        while !bytes.is_empty() {
            let taken = tls.writer().write(bytes).ok().filter(|&taken| taken > 0).ok_or_else(connection_lost)?;
            bytes = &bytes[taken..];
            send_records(tls, self.socket)?;
        }
        Ok(())
    }
}
