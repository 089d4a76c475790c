//! From a connection's first byte to its first ReadyForQuery. Every error here ends the connection.

use base::{Result, bail, error};
use session::{Login, Session};
use types::string::{clip_name, validate};
use wire::backend::{self, Authentication};
use wire::frontend::{self, Frame, StartupPacket};

use crate::Shared;
use crate::ident::IdentMaps;
use crate::link::ClientSocket;
use crate::proof::{CertificateCheck, Method, Proof};
use crate::rules::Request;
use crate::scram::Binding;
use crate::scram::{self, Challenge, Verifier};
use std::sync::Arc;

/// The first byte of a client that starts TLS without asking. As that of a length, it would be far too large.
const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Default)]
pub(crate) struct Handshake {
    step: HandshakeState,
    login: Login,
    minor: u16,
    was_asked_for_tls: bool,
    was_asked_for_gss: bool,
    /// Whether the client has begun TLS without asking.
    is_direct: bool,
    method: Option<Method>,
    /// The hash of the certificate that the client was shown, for SCRAM's channel binding.
    binding: Option<Vec<u8>>,
}

#[derive(Default)]
enum HandshakeState {
    #[default]
    Opening,
    Mechanism(Verifier),
    Proof(Challenge),
    Authenticated,
}

pub(crate) enum Outcome {
    NeedsInput,
    Finished,
    /// The output goes as it is, and any input is TLS.
    Encrypt(Arc<rustls::ServerConfig>),
    LoggedIn(Box<Session>),
}

impl Handshake {
    pub fn advance(
        &mut self,
        shared: &Shared,
        wire: &ClientSocket,
        pid: i32,
        input: &mut &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Outcome> {
        loop {
            match self.step {
                HandshakeState::Opening if input.first() == Some(&TLS_HANDSHAKE) && wire.tls.is_none() => {
                    self.is_direct = true;
                    return Ok(self.offer_tls(shared, wire)?.unwrap_or(Outcome::Finished));
                }
                HandshakeState::Opening => match frontend::split_startup_packet(input)? {
                    None => return Ok(Outcome::NeedsInput),
                    // Direct TLS needs ALPN, or a client of another protocol could be led to talk to us.
                    Some(_) if self.is_direct && wire.tls.as_ref().is_some_and(|tls| tls.alpn_protocol().is_none()) => {
                        bail!(
                            PROTOCOL_VIOLATION,
                            "received direct SSL connection request without ALPN protocol negotiation extension"
                        )
                    }
                    Some(StartupPacket::Ssl) => match self.offer_tls(shared, wire)? {
                        // Bytes that arrived before the encryption began may have been put there by anyone.
                        Some(_) if !input.is_empty() => {
                            bail!(PROTOCOL_VIOLATION, "received unencrypted data after SSL request")
                        }
                        Some(outcome) => {
                            out.push(b'S');
                            return Ok(outcome);
                        }
                        None => out.push(b'N'),
                    },
                    Some(StartupPacket::Gss) => ask_once(&mut self.was_asked_for_gss).map(|()| out.push(b'N'))?,
                    Some(StartupPacket::Cancel { pid, secret }) => {
                        shared.cluster.backends.cancel(pid, |own| crate::scram::equal_in_constant_time(own, secret));
                        return Ok(Outcome::Finished);
                    }
                    Some(StartupPacket::Startup { minor, parameters }) => {
                        self.start(shared, wire, minor, &parameters, out)?
                    }
                },
                HandshakeState::Mechanism(_) | HandshakeState::Proof(_) => match frontend::split(input, false)? {
                    None => return Ok(Outcome::NeedsInput),
                    Some(Frame { kind: b'X', .. }) => return Ok(Outcome::Finished),
                    Some(frame) => self.authenticate(frame, out)?,
                },
                HandshakeState::Authenticated => return self.log_in(shared, wire, pid, out).map(Outcome::LoggedIn),
            }
        }
    }

    fn offer_tls(&mut self, shared: &Shared, wire: &ClientSocket) -> Result<Option<Outcome>> {
        ask_once(&mut self.was_asked_for_tls)?;
        let is_tcp = wire.socket.ends().is_some();
        let (Some(tls), true) = (shared.access.tls.load_full(), is_tcp) else { return Ok(None) };
        self.binding.clone_from(&tls.binding);
        Ok(Some(Outcome::Encrypt(Arc::clone(&tls.config))))
    }

    fn start(
        &mut self,
        shared: &Shared,
        wire: &ClientSocket,
        minor: u16,
        parameters: &[(&[u8], &[u8])],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let login = &mut self.login;
        let mut extensions = Vec::new();
        for (name, value) in parameters {
            match (validate(name)?, validate(value)?) {
                ("user", user) => login.user = clip_name(user).to_owned(),
                ("database", database) => login.database = clip_name(database).to_owned(),
                // Settings given by name win over these.
                ("options", options) => drop(login.settings.splice(..0, settings_in(options)?)),
                ("replication", wanted) if types::scalar::parse_bool(wanted) == Some(false) => {}
                ("replication", _) => return Err(base::Error::unsupported("replication")),
                (name, _) if name.starts_with("_pq_.") => extensions.push(name),
                (name, value) => login.settings.push((name.to_owned(), value.to_owned())),
            }
        }
        self.minor = minor.min(wire::NEWEST_MINOR);
        if self.minor != minor || !extensions.is_empty() {
            backend::negotiate_version(self.minor, &extensions, out);
        }
        if login.user.is_empty() {
            bail!(INVALID_AUTHORIZATION_SPECIFICATION, "no PostgreSQL user name specified in startup packet");
        } else if login.database.is_empty() {
            login.database.clone_from(&login.user);
        }
        login.endpoints = wire.socket.ends().map(|(client, server)| session::Endpoints { client, server });
        login.encryption = wire.encryption();
        self.choose_method(shared, wire, out).map(|step| self.step = step)
    }

    fn choose_method(&mut self, shared: &Shared, wire: &ClientSocket, out: &mut Vec<u8>) -> Result<HandshakeState> {
        let Login { ref user, ref database, endpoints, .. } = self.login;
        let addresses = endpoints.map(|ends| (ends.client.ip(), ends.server.ip()));
        let is_member_of = &|group: &str| shared.cluster.is_member(user, group);
        let request = Request { addresses, is_encrypted: wire.tls.is_some(), user, database, is_member_of };
        let rules = shared.access.rules.load();
        let proof = rules.proof_for(&request);
        let (method, map) = (proof.map(|proof| proof.method), proof.and_then(|proof| proof.map.as_deref()));
        self.method = method;
        self.login.is_barred_from_backups = !proof.is_some_and(|proof| rules.admit_backup(&request, proof));
        if let Some(proof) = proof.filter(|proof| proof.method != Method::Reject) {
            check_certificate(wire, proof, &rules.maps, &request)?;
        }
        match method {
            Some(Method::Trust) => Ok(HandshakeState::Authenticated),
            Some(Method::Certificate) => {
                self.login.system_user = wire.certificate().map(|it| format!("cert:{}", it.subject().rfc2253()));
                Ok(HandshakeState::Authenticated)
            }
            Some(Method::Peer) => match wire.socket.peer_user().and_then(system_user) {
                Some(peer) if rules.maps.allow(map, &peer, &request) => {
                    self.login.system_user = Some(format!("peer:{peer}"));
                    Ok(HandshakeState::Authenticated)
                }
                _ => bail!(INVALID_AUTHORIZATION_SPECIFICATION, "Peer authentication failed for user \"{user}\""),
            },
            Some(Method::Password) => {
                backend::authentication(
                    Authentication::Sasl { mechanisms: &scram::MECHANISMS[usize::from(self.binding.is_none())..] },
                    out,
                );
                Ok(HandshakeState::Mechanism(shared.passwords.verifier(user, shared.cluster.credentials(user))))
            }
            Some(Method::Reject) | None => {
                let verdict = if method.is_some() { "pg_hba.conf rejects connection" } else { "no pg_hba.conf entry" };
                let (host, encryption) = (
                    addresses.map_or("[local]".to_owned(), |it| it.0.to_string()),
                    if request.is_encrypted { "SSL" } else { "no" },
                );
                bail!(
                    INVALID_AUTHORIZATION_SPECIFICATION,
                    "{verdict} for host \"{host}\", user \"{user}\", database \"{database}\", {encryption} encryption"
                )
            }
        }
    }

    fn authenticate(&mut self, frame: Frame, out: &mut Vec<u8>) -> Result<()> {
        self.step = match std::mem::take(&mut self.step) {
            HandshakeState::Mechanism(verifier) => {
                let (mechanism, client_first) = frame.sasl_initial_response()?;
                let binding =
                    match (scram::MECHANISMS.iter().position(|known| known.as_bytes() == mechanism), &self.binding) {
                        (Some(0), Some(hash)) => Binding::Used(hash),
                        (Some(1), Some(_)) => Binding::Declined,
                        (Some(1), None) => Binding::NotOffered,
                        _ => bail!(PROTOCOL_VIOLATION, "client selected an invalid SASL authentication mechanism"),
                    };
                let (challenge, reply) =
                    Challenge::new(verifier, binding, validate(client_first)?, &scram::random_token()?)?;
                backend::authentication(Authentication::SaslContinue(&reply), out);
                HandshakeState::Proof(challenge)
            }
            HandshakeState::Proof(challenge) => {
                let Some(reply) = challenge.verify(validate(frame.body)?)? else {
                    bail!(INVALID_PASSWORD, "password authentication failed for user \"{}\"", self.login.user);
                };
                backend::authentication(Authentication::SaslFinal(&reply), out);
                self.login.system_user = Some(format!("{}:{}", Method::Password.name(), self.login.user));
                HandshakeState::Authenticated
            }
            HandshakeState::Opening | HandshakeState::Authenticated => unreachable!("no password is awaited"),
        };
        Ok(())
    }

    fn log_in(&mut self, shared: &Shared, wire: &ClientSocket, pid: i32, out: &mut Vec<u8>) -> Result<Box<Session>> {
        let (settings, Login { user, database, .. }) = (&shared.cluster.configuration().settings, &self.login);
        if settings.logs_login("authentication") {
            tracing::info!(pid, user, method = self.method.map(Method::name), "connection authenticated");
        }
        if settings.logs_login("authorization") {
            tracing::info!(
                pid,
                user,
                database,
                client = wire.client(),
                ssl = wire.tls.is_some(),
                "connection authorized"
            );
        }
        let secret = wire::scram::random_bytes::<32>()?;
        let secret = if self.minor >= 2 { &secret[..] } else { &secret[..4] };
        backend::authentication(Authentication::Ok, out);
        let mut session = Box::new(Session::open(&shared.cluster, std::mem::take(&mut self.login), pid)?);
        session.report_settings(|name, value| backend::parameter_status(name, value, out));
        shared.cluster.backends.allow_cancel(pid, secret);
        backend::backend_key_data(pid, secret, out);
        backend::ready_for_query(session.status() as u8, out);
        Ok(session)
    }
}

/// TLS has verified any certificate. This checks that there is one if the rule asks for it, and whose it is.
fn check_certificate(wire: &ClientSocket, proof: &Proof, maps: &IdentMaps, request: &Request) -> Result<()> {
    let Some(check) = proof.certificate else { return Ok(()) };
    let Some(certificate) = wire.certificate() else {
        return Err(error!(INVALID_AUTHORIZATION_SPECIFICATION, "connection requires a valid client certificate")
            .hint("The server asks for one only if it has an ssl_ca_file."));
    };
    let name = match proof.uses_whole_subject {
        true => Some(certificate.subject().rfc2253()),
        false => certificate.common_name().map(str::to_owned),
    };
    if check == CertificateCheck::SignedAndNamed
        && !name.is_some_and(|name| maps.allow(proof.map.as_deref(), &name, request))
    {
        bail!(INVALID_AUTHORIZATION_SPECIFICATION, "certificate authentication failed for user \"{}\"", request.user);
    }
    Ok(())
}

fn ask_once(was_asked: &mut bool) -> Result<()> {
    if std::mem::replace(was_asked, true) {
        bail!(PROTOCOL_VIOLATION, "encryption was requested twice");
    }
    Ok(())
}

/// The look-up may go over the network.
fn system_user(id: u32) -> Option<String> {
    runtime::blocking(|| nix::unistd::User::from_uid(id.into())).ok().flatten().map(|user| user.name)
}

/// Reads `-c name=value`, `-cname=value` and `--name=value`. A backslash keeps a space within its word.
fn settings_in(options: &str) -> Result<Vec<(String, String)>> {
    let mut words = vec![String::new()];
    let mut chars = options.chars();
    while let Some(c) = chars.next() {
        let word = words.last_mut().expect("there is always a word");
        match c {
            '\\' => word.extend(chars.next()),
            _ if c.is_ascii_whitespace() => words.push(String::new()),
            _ => word.push(c),
        }
    }
    let mut words = words.iter().filter(|word| !word.is_empty());
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word.as_str() {
            "-c" => words.next().map(String::as_str),
            _ => word.strip_prefix("-c").or(word.strip_prefix("--")),
        };
        let invalid = || error!(SYNTAX_ERROR, "invalid command-line argument for server process: {word}");
        let (name, value) = setting.and_then(|setting| setting.split_once('=')).ok_or_else(invalid)?;
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_hold_settings_in_three_spellings() {
        let settings = settings_in(r"-c a=1  -cb=x\ y --work-mem=4MB").unwrap();
        assert_eq!(settings, [("a", "1"), ("b", "x y"), ("work_mem", "4MB")].map(|(n, v)| (n.into(), v.into())));
        assert!(settings_in("-c").is_err() && settings_in("-x a=1").is_err());
    }
}
