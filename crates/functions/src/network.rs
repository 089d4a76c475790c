//! Functions and operators on network addresses.

use base::{Error, Result, bail, error};
use types::network::{Inet, widen_mac};

use crate::{Function, builtins};

const MAC_BITS: i64 = (1 << 48) - 1;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "cidr" cast Assignment (inet: INET) -> CIDR { inet.network() }
    immutable "text" cast Assignment (inet: INET) -> TEXT { inet.to_full_string() }
    immutable "varchar" cast Assignment (inet: INET) -> VARCHAR { inet.to_full_string() }
    immutable "bpchar" cast Assignment (inet: INET) -> BPCHAR { inet.to_full_string() }
    immutable "host" (inet: INET) -> TEXT { inet.host().to_string() }
    immutable "abbrev" (inet: INET) -> TEXT { inet.to_string() }
    immutable "abbrev" (cidr: CIDR) -> TEXT { abbreviated(cidr) }
    immutable "family" (inet: INET) -> INT4 { if inet.width == 32 { 4 } else { 6 } }
    immutable "masklen" (inet: INET) -> INT4 { i64::from(inet.prefix) }
    immutable "network" (inet: INET) -> CIDR { inet.network() }
    immutable "broadcast" (inet: INET) -> INET { Inet { address: inet.address | inet.host_mask(), ..inet } }
    immutable "hostmask" (inet: INET) -> INET { Inet { address: inet.host_mask(), ..inet.host() } }
    immutable "netmask" (inet: INET) -> INET { Inet { address: inet.all_ones() ^ inet.host_mask(), ..inet.host() } }
    immutable "set_masklen" (inet: INET, prefix: INT4) -> INET { with_prefix(inet, prefix)? }
    immutable "set_masklen" (cidr: CIDR, prefix: INT4) -> CIDR { with_prefix(cidr, prefix)?.network() }
    immutable "inet_same_family" (a: INET, b: INET) -> BOOL { a.width == b.width }
    immutable "inet_merge" (a: INET, b: INET) -> CIDR {
        same_family(a, b, "merge")?;
        Inet { prefix: common_prefix(a, b), ..a }.network()
    }
    immutable "network_sub" operator "<<" (a: INET, b: INET) -> BOOL { overlap(a, b) && a.prefix > b.prefix }
    immutable "network_subeq" operator "<<=" (a: INET, b: INET) -> BOOL { overlap(a, b) && a.prefix >= b.prefix }
    immutable "network_sup" operator ">>" (a: INET, b: INET) -> BOOL { overlap(a, b) && a.prefix < b.prefix }
    immutable "network_supeq" operator ">>=" (a: INET, b: INET) -> BOOL { overlap(a, b) && a.prefix <= b.prefix }
    immutable "network_overlap" operator "&&" (a: INET, b: INET) -> BOOL { overlap(a, b) }
    immutable "inetnot" operator "~" (inet: INET) -> INET { Inet { address: inet.address ^ inet.all_ones(), ..inet } }
    immutable "inetand" operator "&" (a: INET, b: INET) -> INET {
        same_family(a, b, "AND")?;
        Inet { address: a.address & b.address, prefix: a.prefix.max(b.prefix), ..a }
    }
    immutable "inetor" operator "|" (a: INET, b: INET) -> INET {
        same_family(a, b, "OR")?;
        Inet { address: a.address | b.address, prefix: a.prefix.max(b.prefix), ..a }
    }
    immutable "inetpl" operator "+" (inet: INET, n: INT8) -> INET { moved(inet, n.into())? }
    immutable "int8pl_inet" operator "+" (n: INT8, inet: INET) -> INET { moved(inet, n.into())? }
    immutable "inetmi_int8" operator "-" (inet: INET, n: INT8) -> INET { moved(inet, -i128::from(n))? }
    immutable "inetmi" operator "-" (a: INET, b: INET) -> INT8 {
        same_family(a, b, "subtract")?;
        i64::try_from(a.address.wrapping_sub(b.address) as i128).map_err(|_| out_of_range())?
    }

    immutable "trunc" (mac: MACADDR) -> MACADDR { mac >> 24 << 24 }
    immutable "trunc" (mac: MACADDR8) -> MACADDR8 { mac >> 40 << 40 }
    immutable "macaddr_not" operator "~" (mac: MACADDR) -> MACADDR { mac ^ MAC_BITS }
    immutable "macaddr_and" operator "&" (a: MACADDR, b: MACADDR) -> MACADDR { a & b }
    immutable "macaddr_or" operator "|" (a: MACADDR, b: MACADDR) -> MACADDR { a | b }
    immutable "macaddr8_not" operator "~" (mac: MACADDR8) -> MACADDR8 { !mac }
    immutable "macaddr8_and" operator "&" (a: MACADDR8, b: MACADDR8) -> MACADDR8 { a & b }
    immutable "macaddr8_or" operator "|" (a: MACADDR8, b: MACADDR8) -> MACADDR8 { a | b }
    immutable "macaddr8_set7bit" (mac: MACADDR8) -> MACADDR8 { mac | 2 << 56 }
    immutable "macaddr8" cast Implicit (mac: MACADDR) -> MACADDR8 { widen_mac(mac) }
    immutable "macaddr" cast Implicit (mac: MACADDR8) -> MACADDR {
        let short = (mac >> 40 << 24 | mac & 0xFF_FFFF) & MAC_BITS;
        if widen_mac(short) != mac {
            bail!(NUMERIC_VALUE_OUT_OF_RANGE, "macaddr8 data out of range to convert to macaddr");
        }
        short
    }
};

fn out_of_range() -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range")
}

fn same_family(a: Inet, b: Inet, verb: &str) -> Result<()> {
    if a.width != b.width {
        bail!(INVALID_PARAMETER_VALUE, "cannot {verb} inet values of different sizes");
    }
    Ok(())
}

fn common_prefix(a: Inet, b: Inet) -> u8 {
    ((a.address ^ b.address).leading_zeros() as u8 - (128 - a.width)).min(a.prefix).min(b.prefix)
}

fn overlap(a: Inet, b: Inet) -> bool {
    a.width == b.width && common_prefix(a, b) == a.prefix.min(b.prefix)
}

fn with_prefix(inet: Inet, prefix: i64) -> Result<Inet> {
    match u8::try_from(prefix) {
        Ok(prefix) if prefix <= inet.width => Ok(Inet { prefix, ..inet }),
        _ if prefix == -1 => Ok(inet.host()),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid mask length: {prefix}"),
    }
}

fn moved(inet: Inet, by: i128) -> Result<Inet> {
    let address = inet.address.checked_add_signed(by).filter(|&address| address <= inet.all_ones());
    Ok(Inet { address: address.ok_or_else(out_of_range)?, ..inet })
}

/// Without the parts that lie wholly outside the prefix.
fn abbreviated(cidr: Inet) -> String {
    let (full, prefix) = (cidr.host().to_string(), usize::from(cidr.prefix));
    let shown = match cidr.width {
        32 => full.split('.').take(prefix.div_ceil(8).max(1)).collect::<Vec<_>>().join("."),
        _ => {
            // The `::` at the end stays only if it stands for zeros inside the prefix.
            let words = prefix.div_ceil(16).max(2);
            full.strip_suffix("::").filter(|head| head.split(':').count() == words).unwrap_or(&full).to_owned()
        }
    };
    format!("{shown}/{prefix}")
}
