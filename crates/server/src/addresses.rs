//! From a list of hosts to bound TCP sockets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use base::{Error, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

const BACKLOG: i32 = 4096;

struct Address {
    ip: IpAddr,
    /// Many machines lack IPv6, so a name's addresses of that kind are only tried.
    is_optional: bool,
}

/// The sockets do not block, and those of IPv4 come first. Port 0 picks a free one.
pub fn listen_on<'a>(hosts: impl Iterator<Item = &'a str>, mut port: u16) -> Result<Vec<TcpListener>> {
    let (addresses, mut listeners) = (resolve(hosts)?, Vec::new());
    let has_ipv4 = addresses.iter().any(|address| address.ip.is_ipv4());
    for Address { ip, is_optional } in addresses {
        let address = SocketAddr::new(ip, port);
        match bind(address, has_ipv4).and_then(|listener| Ok((listener.local_addr()?.port(), listener))) {
            Ok((bound, listener)) => {
                port = bound;
                listeners.push(listener);
            }
            Err(cause) if !is_optional => return Err(Error::io(format_args!("listen on {address}"), &cause)),
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {
                tracing::warn!("could not listen on {address}: {cause}")
            }
            Err(_) => {}
        }
    }
    Ok(listeners)
}

fn resolve<'a>(hosts: impl Iterator<Item = &'a str>) -> Result<Vec<Address>> {
    let mut addresses = Vec::new();
    for host in hosts {
        let ips: Vec<IpAddr> = match host {
            "*" => vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()],
            "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            _ => {
                let found =
                    (host, 0).to_socket_addrs().map_err(|cause| Error::io(format_args!("resolve {host:?}"), &cause));
                found?.map(|address| address.ip()).collect()
            }
        };
        let has_ipv4 = ips.iter().any(IpAddr::is_ipv4);
        addresses.extend(ips.into_iter().map(|ip| Address { ip, is_optional: ip.is_ipv6() && has_ipv4 }));
    }
    // A wildcard address sorts first within its IP version, and covers the other addresses of that version.
    addresses.sort_by_key(|address| (address.ip, address.is_optional));
    addresses.dedup_by(|next, kept| {
        next.ip == kept.ip || (kept.ip.is_unspecified() && kept.ip.is_ipv4() == next.ip.is_ipv4())
    });
    Ok(addresses)
}

/// By itself, `::` takes IPv4 too.
fn bind(address: SocketAddr, leaves_ipv4: bool) -> io::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, leaves_ipv4)?;
    }
    // Accepted sockets inherit these.
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_is_bound_twice() {
        let resolved = |hosts: &str| {
            Vec::from_iter(resolve(hosts.split(',')).unwrap().iter().map(|it| (it.ip.to_string(), it.is_optional)))
        };
        assert_eq!(resolved("127.0.0.1,*,localhost"), [("0.0.0.0".into(), false), ("::".into(), true)]);
        assert_eq!(resolved("localhost,::1"), [("127.0.0.1".into(), false), ("::1".into(), false)]);
    }
}
