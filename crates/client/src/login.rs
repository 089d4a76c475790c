//! From the first packet to the first ReadyForQuery.

use base::{Error, Result, bail, error};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use md5::{Digest, Md5};
use wire::scram::{Keys, MECHANISM, MECHANISM_WITH_BINDING, hmac, random_bytes, xor};

use crate::connection::{malformed, report};
use crate::{Address, Connection};

const PROTOCOL_3_0: [u8; 4] = [0, 3, 0, 0];

pub(crate) fn log_in(address: &mut Address) -> Result<Connection> {
    let (stream, binding) = crate::stream::open(address)?;
    let mut server = Connection::new(stream, address.clone());
    let given =
        [("user", "user"), ("database", "dbname"), ("options", "options"), ("application_name", "application_name")];
    let pairs = given.map(|(name, parameter)| format!("{name}\0{}\0", address.get(parameter))).concat();
    server.send(b"", &[&PROTOCOL_3_0, pairs.as_bytes(), b"client_encoding\0UTF8\0\0"])?;
    let needs_binding = address.get("channel_binding") == "require";
    let refuse_unbound =
        || error!(INVALID_AUTHORIZATION_SPECIFICATION, "channel binding is required, and the server does not offer it");
    let request = next_request(&mut server)?;
    match request.0 {
        10 => {
            let is_offered = request.1.split(|&byte| byte == 0).any(|name| name == MECHANISM_WITH_BINDING.as_bytes());
            let binding = if address.get("channel_binding") == "disable" { None } else { binding };
            let (mechanism, flag, hash) = match binding {
                Some(hash) if is_offered => (MECHANISM_WITH_BINDING, "p=tls-server-end-point", hash),
                _ if needs_binding => return Err(refuse_unbound()),
                Some(_) => (MECHANISM, "y", Vec::new()),
                None => (MECHANISM, "n", Vec::new()),
            };
            prove(&mut server, mechanism, flag, &hash, address.password()?)?;
        }
        _ if needs_binding => return Err(refuse_unbound()),
        0 => {}
        3 => server.send(b"p", &[address.password()?.as_bytes(), b"\0"])?,
        5 => {
            let stored = Md5::new_with_prefix(address.password()?).chain_update(address.get("user")).finalize();
            let salted = Md5::new_with_prefix(format!("{stored:x}")).chain_update(&request.1).finalize();
            server.send(b"p", &[format!("md5{salted:x}\0").as_bytes()])?;
        }
        _ => return Err(Error::unsupported("the server's way to authenticate")),
    }
    server.finish(|_| Ok(())).map(|()| server)
}

/// The client's side of SCRAM. `flag` and `hash` say what the exchange is bound to.
fn prove(server: &mut Connection, mechanism: &str, flag: &str, hash: &[u8], password: &str) -> Result<()> {
    let doubt = || error!(INVALID_AUTHORIZATION_SPECIFICATION, "the server did not prove that it knows the password");
    let own_nonce = format!("r={}", BASE64.encode(random_bytes::<18>()?));
    let (header, first) = (format!("{flag},,"), format!("n=,{own_nonce}"));
    let len = ((header.len() + first.len()) as u32).to_be_bytes();
    server.send(b"p", &[mechanism.as_bytes(), b"\0", &len, header.as_bytes(), first.as_bytes()])?;

    let challenge = String::from_utf8(next_request(server)?.1).map_err(|_| doubt())?;
    let parse = || {
        let mut attributes = challenge.split(',');
        let nonce = attributes.next().filter(|nonce| nonce.starts_with(&own_nonce))?;
        let salt = BASE64.decode(attributes.next()?.strip_prefix("s=")?).ok()?;
        Some((nonce, salt, attributes.next()?.strip_prefix("i=")?.parse().ok()?))
    };
    let (nonce, salt, iterations) = parse().ok_or_else(doubt)?;
    let keys = Keys::derive(password, &salt, iterations);
    let last = format!("c={},{nonce}", BASE64.encode([header.as_bytes(), hash].concat()));
    let transcript = format!("{first},{challenge},{last}");
    let proof = xor(keys.client, hmac(&keys.stored, transcript.as_bytes()));
    server.send(b"p", &[format!("{last},p={}", BASE64.encode(proof)).as_bytes()])?;

    let signature = format!("v={}", BASE64.encode(hmac(&keys.server, transcript.as_bytes())));
    if next_request(server)?.1 == signature.as_bytes() { Ok(()) } else { Err(doubt()) }
}

fn next_request(server: &mut Connection) -> Result<(u32, Vec<u8>)> {
    match server.receive()? {
        (b'R', body) => body
            .split_first_chunk()
            .map(|(code, rest)| (u32::from_be_bytes(*code), rest.to_vec()))
            .ok_or_else(malformed),
        (b'E', body) => Err(report(body)),
        _ => bail!(PROTOCOL_VIOLATION, "the server does not speak PostgreSQL's protocol"),
    }
}
