//! Channel binding, of the kind `tls-server-end-point` (RFC 5929).

use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

const RSA: &[u8] = b"\x2A\x86\x48\x86\xF7\x0D\x01\x01";
const ECDSA: &[u8] = b"\x2A\x86\x48\xCE\x3D\x04";

/// The contents of the next DER element.
fn element<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = match *bytes.split_off(..2)? {
        [_, long @ 0x81..=0x84] => {
            bytes.split_off(..usize::from(long - 0x80))?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte))
        }
        ref short => short[1].into(),
    };
    bytes.split_off(..len)
}

/// The hash of a certificate by the function of its signature. `None` if that has no such function.
pub fn of(certificate: &[u8]) -> Option<Vec<u8>> {
    let mut fields = element(&mut &*certificate)?;
    element(&mut fields)?;
    let algorithm = element(&mut element(&mut fields)?)?;
    Some(match (algorithm.strip_prefix(RSA), algorithm.strip_prefix(ECDSA)) {
        (Some([4 | 5 | 11]), _) | (_, Some([1] | [3, 2])) => Sha256::digest(certificate).to_vec(),
        (Some([14]), _) | (_, Some([3, 1])) => Sha224::digest(certificate).to_vec(),
        (Some([12]), _) | (_, Some([3, 3])) => Sha384::digest(certificate).to_vec(),
        (Some([13]), _) | (_, Some([3, 4])) => Sha512::digest(certificate).to_vec(),
        _ => return None,
    })
}
