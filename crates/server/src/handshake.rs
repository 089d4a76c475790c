//! From a connection's first byte to its first ReadyForQuery. Every error here ends the connection.

use base::{Result, bail, error};
use session::{Login, Session};
use types::string::{clip_name, validate};
use wire::backend::{self, Authentication};
use wire::frontend::{self, Frame, Opening};

use crate::Shared;
use crate::scram::{self, Challenge, Verifier};

#[derive(Default)]
pub(crate) struct Handshake {
    step: Step,
    pub login: Login,
    minor: u16,
    refused_ssl: bool,
    refused_gss: bool,
}

#[derive(Default)]
enum Step {
    #[default]
    Opening,
    Mechanism(Verifier),
    Proof(Challenge),
    Authenticated,
}

pub(crate) enum Outcome {
    NeedsInput,
    Finished,
    LoggedIn(Box<Session>),
}

impl Handshake {
    pub fn advance(&mut self, shared: &Shared, pid: i32, input: &mut &[u8], out: &mut Vec<u8>) -> Result<Outcome> {
        loop {
            match self.step {
                Step::Opening => match frontend::split_opening(input)? {
                    None => return Ok(Outcome::NeedsInput),
                    Some(Opening::Ssl) => refuse_encryption(&mut self.refused_ssl, out)?,
                    Some(Opening::Gss) => refuse_encryption(&mut self.refused_gss, out)?,
                    Some(Opening::Cancel { pid, secret }) => {
                        shared.cluster.backends.cancel(pid, |own| crate::scram::equal_in_constant_time(own, secret));
                        return Ok(Outcome::Finished);
                    }
                    Some(Opening::Startup { minor, parameters }) => self.start(shared, minor, &parameters, out)?,
                },
                Step::Mechanism(_) | Step::Proof(_) => match frontend::split(input, false)? {
                    None => return Ok(Outcome::NeedsInput),
                    Some(Frame { kind: b'X', .. }) => return Ok(Outcome::Finished),
                    Some(frame) => self.authenticate(frame, out)?,
                },
                Step::Authenticated => return self.log_in(shared, pid, out).map(Outcome::LoggedIn),
            }
        }
    }

    fn start(&mut self, shared: &Shared, minor: u16, parameters: &[(&[u8], &[u8])], out: &mut Vec<u8>) -> Result<()> {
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
        self.step = match &shared.passwords {
            None => Step::Authenticated,
            Some(passwords) => {
                backend::authentication(Authentication::Sasl { mechanism: scram::MECHANISM }, out);
                Step::Mechanism(passwords.verifier(&login.user, shared.cluster.credentials(&login.user)))
            }
        };
        Ok(())
    }

    fn authenticate(&mut self, frame: Frame, out: &mut Vec<u8>) -> Result<()> {
        self.step = match std::mem::take(&mut self.step) {
            Step::Mechanism(verifier) => {
                let (mechanism, client_first) = frame.sasl_initial_response()?;
                if mechanism != scram::MECHANISM.as_bytes() {
                    bail!(PROTOCOL_VIOLATION, "client selected an invalid SASL authentication mechanism");
                }
                let (challenge, reply) = Challenge::new(verifier, validate(client_first)?, &scram::random_token()?)?;
                backend::authentication(Authentication::SaslContinue(&reply), out);
                Step::Proof(challenge)
            }
            Step::Proof(challenge) => {
                let Some(reply) = challenge.verify(validate(frame.body)?)? else {
                    bail!(INVALID_PASSWORD, "password authentication failed for user \"{}\"", self.login.user);
                };
                backend::authentication(Authentication::SaslFinal(&reply), out);
                Step::Authenticated
            }
            Step::Opening | Step::Authenticated => unreachable!("no password is awaited"),
        };
        Ok(())
    }

    fn log_in(&mut self, shared: &Shared, pid: i32, out: &mut Vec<u8>) -> Result<Box<Session>> {
        let secret = scram::random_bytes::<32>()?;
        let secret = if self.minor >= 2 { &secret[..] } else { &secret[..4] };
        backend::authentication(Authentication::Ok, out);
        let mut session = Box::new(Session::open(&shared.cluster, std::mem::take(&mut self.login), pid)?);
        session.report_settings(|name, value| backend::parameter_status(name, value, out));
        shared.cluster.backends.allow_cancel(pid, secret);
        backend::key_data(pid, secret, out);
        backend::ready(session.status() as u8, out);
        Ok(session)
    }
}

fn refuse_encryption(already_refused: &mut bool, out: &mut Vec<u8>) -> Result<()> {
    if std::mem::replace(already_refused, true) {
        bail!(PROTOCOL_VIOLATION, "encryption was requested twice");
    }
    out.push(b'N');
    Ok(())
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
