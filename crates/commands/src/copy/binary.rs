//! The framing of COPY's binary format.

use base::Result;

use crate::copy::bad_data;

/// The signature, no flags, and no extension.
pub const HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";
/// Stands where a row's number of fields would.
pub const TRAILER: i16 = -1;
const SIGNATURE_BYTES: usize = 11;

pub fn take_i16(data: &mut &[u8]) -> Option<i16> {
    Some(i16::from_be_bytes(data.split_off(..2)?.try_into().ok()?))
}

fn take_i32(data: &mut &[u8]) -> Option<i32> {
    Some(i32::from_be_bytes(data.split_off(..4)?.try_into().ok()?))
}

/// The length of the header that `data` starts with, if all of it is there.
pub fn header_length(data: &[u8]) -> Result<Option<usize>> {
    let (signature, mut rest) = data.split_at(data.len().min(SIGNATURE_BYTES));
    if !HEADER.starts_with(signature) {
        return Err(bad_data("COPY file signature not recognized"));
    }
    match take_i32(&mut rest).zip(take_i32(&mut rest)) {
        Some((flags, _)) if flags >> 16 != 0 => Err(bad_data("unrecognized critical flags in COPY file header")),
        Some((_, ..0)) => Err(bad_data("invalid COPY file header (missing length)")),
        Some((_, extension)) => Ok(Some(HEADER.len() + extension as usize).filter(|&length| length <= data.len())),
        None => Ok(None),
    }
}

pub enum Field<'a> {
    Null,
    Value(&'a [u8]),
    /// More data is needed.
    Incomplete,
}

pub fn take_field<'a>(data: &mut &'a [u8]) -> Result<Field<'a>> {
    match take_i32(data) {
        Some(-1) => Ok(Field::Null),
        Some(..-1) => Err(bad_data("invalid field size")),
        Some(length) => Ok(data.split_off(..length as usize).map_or(Field::Incomplete, Field::Value)),
        None => Ok(Field::Incomplete),
    }
}

/// Whether `data` starts with that many whole fields.
pub fn has_fields(mut data: &[u8], count: usize) -> Result<bool> {
    for _ in 0..count {
        if let Field::Incomplete = take_field(&mut data)? {
            return Ok(false);
        }
    }
    Ok(true)
}
