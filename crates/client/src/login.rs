//! From the first packet to the first ReadyForQuery.

use base::{Error, Result, bail, error};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};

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
            let is_offered = request.1.split(|&byte| byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
            let (mechanism, binding) = match binding.filter(|_| address.get("channel_binding") != "disable") {
                Some(hash) if is_offered => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                _ if needs_binding => return Err(refuse_unbound()),
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            prove(&mut server, mechanism, ScramSha256::new(address.password()?.as_bytes(), binding))?;
        }
        _ if needs_binding => return Err(refuse_unbound()),
        0 => {}
        3 => server.send(b"p", &[address.password()?.as_bytes(), b"\0"])?,
        5 => {
            let (user, salt) = (address.get("user").to_owned(), request.1.try_into().map_err(|_| malformed())?);
            server.send(b"p", &[md5_hash(user.as_bytes(), address.password()?.as_bytes(), salt).as_bytes(), b"\0"])?;
        }
        _ => return Err(Error::unsupported("the server's way to authenticate")),
    }
    server.finish(|_| Ok(())).map(|()| server)
}

fn prove(server: &mut Connection, mechanism: &str, mut scram: ScramSha256) -> Result<()> {
    let doubt = |cause| error!(INVALID_AUTHORIZATION_SPECIFICATION, "the server did not prove itself: {cause}");
    server
        .send(b"p", &[mechanism.as_bytes(), b"\0", &(scram.message().len() as u32).to_be_bytes(), scram.message()])?;
    scram.update(&next_request(server)?.1).map_err(doubt)?;
    server.send(b"p", &[scram.message()])?;
    scram.finish(&next_request(server)?.1).map_err(doubt)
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
