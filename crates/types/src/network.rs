//! Network addresses: `inet`, `cidr`, `macaddr` and `macaddr8`.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use base::{Result, bail, error};

use crate::def::{IoFunctions, exact, invalid_binary, take, trim};
use crate::scalar::{print_fmt, send_int};
use crate::string::put_hex;
use crate::{TypeDef, Value, oid};

/// An address with the length of its network's prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inet {
    /// 32 or 128.
    pub width: u8,
    pub address: u128,
    pub prefix: u8,
}

impl Inet {
    pub fn all_ones(self) -> u128 {
        u128::MAX >> (128 - self.width)
    }

    pub fn host_mask(self) -> u128 {
        self.all_ones().unbounded_shr(self.prefix.into())
    }

    /// Without the host's bits.
    pub fn network(self) -> Inet {
        Inet { address: self.address & !self.host_mask(), ..self }
    }

    /// The address alone.
    pub fn host(self) -> Inet {
        Inet { prefix: self.width, ..self }
    }

    pub fn octets(self) -> impl Iterator<Item = u8> {
        self.address.to_be_bytes().into_iter().skip(16 - usize::from(self.width / 8))
    }

    fn from_octets(octets: &[u8], prefix: u8) -> Inet {
        Inet {
            width: octets.len() as u8 * 8,
            address: octets.iter().fold(0, |n, &octet| n << 8 | u128::from(octet)),
            prefix,
        }
    }

    pub fn unpack(bytes: &[u8]) -> Inet {
        let half = bytes.len() / 2;
        Inet::from_octets(&bytes[half + 1..], bytes[half])
    }

    /// With its prefix, even a full one.
    pub fn to_full_string(self) -> String {
        format!("{}/{}", self.host(), self.prefix)
    }

    fn parse_v6(text: &str, prefix: Option<u8>) -> Option<Inet> {
        // A network may leave out the zeros at the end of an embedded IPv4 address.
        let padded = |zeros: &str| format!("{text}{zeros}").parse::<Ipv6Addr>().ok();
        let address = match padded("") {
            Some(address) => address,
            None if text.contains('.') => padded(".0").or_else(|| padded(".0.0"))?,
            None => return None,
        };
        Some(Inet { width: 128, address: address.into(), prefix: prefix.unwrap_or(128) })
    }

    fn parse_v4(text: &str, prefix: Option<u8>, is_cidr: bool) -> Option<Inet> {
        let mut octets =
            match text.strip_prefix("0x").or(text.strip_prefix("0X")).filter(|hex| is_cidr && !hex.is_empty()) {
                Some(hex) => crate::string::parse_hex(&format!("{hex}{}", &"0"[..hex.len() % 2])).ok()?,
                None => {
                    let dotted = if is_cidr { text } else { text.strip_suffix('.').unwrap_or(text) };
                    dotted.split('.').map(decimal).collect::<Option<_>>()?
                }
            };
        let given = u8::try_from(octets.len()).ok().filter(|&count| count <= 4)? * 8;
        let prefix = match (prefix, octets[0]) {
            (Some(prefix), _) => Some(prefix).filter(|prefix| is_cidr || prefix / 8 <= given / 8)?,
            (None, _) if !is_cidr && given == 32 => 32,
            (None, _) if !is_cidr => return None,
            // A `cidr` without a prefix gets that of its class, as in classful addressing.
            (None, 224) if given == 8 => 4,
            (None, 240..) => 32,
            (None, 192..224) => given.max(24),
            (None, 128..192) => given.max(16),
            (None, _) => given,
        };
        octets.resize(4, 0);
        Some(Inet::from_octets(&octets, prefix))
    }

    fn parse(text: &str, is_cidr: bool) -> Option<Inet> {
        let (address, prefix) = match text.split_once('/') {
            Some((address, prefix)) => (address, Some(decimal(prefix)?)),
            None => (text, None),
        };
        let inet = if address.contains(':') {
            Inet::parse_v6(address, prefix)
        } else {
            Inet::parse_v4(address, prefix, is_cidr)
        };
        inet.filter(|inet| inet.prefix <= inet.width)
    }
}

fn decimal(digits: &str) -> Option<u8> {
    if digits.starts_with('+') { None } else { digits.parse().ok() }
}

/// `Bytes` that sort as SQL does: the family, the network, the prefix, and then the whole address.
impl From<Inet> for Value {
    fn from(inet: Inet) -> Value {
        let bytes = [inet.width].into_iter().chain(inet.network().octets()).chain([inet.prefix]).chain(inet.octets());
        bytes.collect::<Vec<_>>().into()
    }
}

impl fmt::Display for Inet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let low = Ipv4Addr::from(self.address as u32);
        match self.address {
            _ if self.width == 32 => write!(f, "{low}"),
            0x1_0000..=0xFFFF_FFFF => write!(f, "::{low}"),
            address => write!(f, "{}", Ipv6Addr::from(address)),
        }?;
        if self.prefix == self.width { Ok(()) } else { write!(f, "/{}", self.prefix) }
    }
}

// The families of the binary form.
const V4: u8 = 2;
const V6: u8 = 3;

pub(crate) static INET: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| {
        let inet = Inet::parse(text, def.oid == oid::CIDR).ok_or_else(|| def.invalid_text(text))?;
        if def.oid == oid::CIDR && inet != inet.network() {
            return Err(error!(INVALID_TEXT_REPRESENTATION, "invalid cidr value: \"{text}\"")
                .detail("Value has bits set to right of mask."));
        }
        *slot = inet.into();
        Ok(())
    },
    print: |def, value, _, out| {
        let inet = Inet::unpack(value.as_bytes());
        out.extend(if def.oid == oid::CIDR { inet.to_full_string() } else { inet.to_string() }.bytes());
        Ok(())
    },
    receive: |def, mut bytes, slot| {
        let [family, prefix, _, len] = take(&mut bytes)?;
        let is_whole = matches!((family, len), (V4, 4) | (V6, 16)) && bytes.len() == len.into() && prefix <= len * 8;
        let inet = is_whole.then(|| Inet::from_octets(bytes, prefix));
        *slot = inet.filter(|inet| def.oid != oid::CIDR || *inet == inet.network()).ok_or_else(invalid_binary)?.into();
        Ok(())
    },
    send: |def, value, out| {
        let inet = Inet::unpack(value.as_bytes());
        out.extend([
            if inet.width == 32 { V4 } else { V6 },
            inet.prefix,
            (def.oid == oid::CIDR).into(),
            inet.width / 8,
        ]);
        out.extend(inet.octets());
        Ok(())
    },
};

fn from_octets(octets: &[u8]) -> i64 {
    octets.iter().fold(0, |n, &octet| n << 8 | i64::from(octet))
}

/// Six octets become eight, with FF:FE in their middle.
pub fn widen_mac(mac: i64) -> i64 {
    (mac >> 24) << 40 | 0xFFFE << 24 | mac & 0xFF_FFFF
}

fn parse_mac(def: &TypeDef, text: &str) -> Result<i64> {
    let separator = text.chars().find(|c| ":-.".contains(*c)).unwrap_or(':');
    let groups: Vec<_> = trim(text).split(separator).collect();
    let hex = |group: &str| if group.starts_with(['+', '-']) { None } else { i64::from_str_radix(group, 16).ok() };
    let is_grouped = match (groups.len(), separator) {
        (6, ':' | '-') => {
            let octets = groups
                .iter()
                .map(|group| hex(group))
                .collect::<Option<Vec<_>>>()
                .ok_or_else(|| def.invalid_text(text))?;
            if octets.iter().any(|&octet| octet > 255) {
                bail!(NUMERIC_VALUE_OUT_OF_RANGE, "invalid octet value in \"macaddr\" value: \"{text}\"");
            }
            return Ok(octets.iter().fold(0, |n, octet| n << 8 | octet));
        }
        (1, _) | (2, ':' | '-') | (3, '.' | '-') => groups.iter().all(|group| group.len() == 12 / groups.len()),
        _ => false,
    };
    if !is_grouped {
        return Err(def.invalid_text(text));
    }
    hex(&groups.concat()).ok_or_else(|| def.invalid_text(text))
}

/// Pairs of digits, any of which may be followed by the one kind of separator.
fn parse_long_mac(text: &str) -> Option<i64> {
    let separator = text.chars().find(|c| ":-.".contains(*c)).unwrap_or(':');
    let (mut rest, mut octets) = (trim(text), Vec::new());
    while !rest.is_empty() && octets.len() <= 8 {
        let (pair, after) = rest.split_at_checked(2)?;
        if pair.starts_with('+') {
            return None;
        }
        octets.push(u8::from_str_radix(pair, 16).ok()?);
        rest = after.strip_prefix(separator).unwrap_or(after);
    }
    long_mac(&octets)
}

fn long_mac(octets: &[u8]) -> Option<i64> {
    match octets.len() {
        6 => Some(widen_mac(from_octets(octets))),
        8 => Some(from_octets(octets)),
        _ => None,
    }
}

pub(crate) static MAC: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| parse_mac(def, text).map(|mac| slot.set_int(mac)),
    print: |def, value, _, out| {
        let octets = &value.as_int().to_be_bytes()[8 - def.len as usize..];
        put_hex(&octets[..1], out);
        for octet in &octets[1..] {
            print_fmt(format_args!(":{octet:02x}"), out);
        }
        Ok(())
    },
    receive: |_, bytes, slot| exact::<6>(bytes).map(|octets| slot.set_int(from_octets(&octets))),
    send: send_int,
};

pub(crate) static LONG_MAC: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| parse_long_mac(text).map(|mac| slot.set_int(mac)).ok_or_else(|| def.invalid_text(text)),
    receive: |_, bytes, slot| long_mac(bytes).map(|mac| slot.set_int(mac)).ok_or_else(invalid_binary),
    ..MAC
};
