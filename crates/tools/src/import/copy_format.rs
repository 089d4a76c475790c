//! The rows of COPY, as far as an import looks into them.

use xxhash_rust::xxh3::xxh3_64;

/// Their binary form names no OID, and is the same on every server. It costs both ends a quarter less than text.
pub(super) const BINARY_TYPES: &str = "bool,int2,int4,int8,float4,float8,numeric,text,varchar,bpchar,bytea,date,time,\
    timestamp,timestamptz,interval,uuid,json,jsonb";

/// With no flags and no extension.
const BINARY_HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_TRAILER: &[u8] = b"\xFF\xFF";

pub(super) enum Format {
    /// Each row ends with so many generated columns, which are compared and not copied.
    Text {
        generated_count: usize,
        /// Whether the source has another encoding than UTF-8.
        is_recoded: bool,
    },
    /// Says for each column whether it holds text.
    Binary { is_text: Vec<bool> },
}

impl Format {
    pub fn options(&self) -> &'static str {
        match self {
            Format::Text { .. } => "",
            Format::Binary { .. } => "(FORMAT binary)",
        }
    }

    /// Appends what the target needs of a message of COPY TO. If it has a row, gives that and the part of it that is copied.
    pub fn append<'a>(&self, message: &'a [u8], out: &mut Vec<u8>) -> Option<(&'a [u8], &'a [u8])> {
        match *self {
            Format::Text { generated_count, .. } => {
                // A tab within a value is escaped.
                let row = message.strip_suffix(b"\n").unwrap_or(message);
                let copied = row.rsplitn(generated_count + 1, |&byte| byte == b'\t').nth(generated_count);
                let copied = copied.unwrap_or_default();
                out.extend_from_slice(copied);
                out.push(b'\n');
                Some((row, copied))
            }
            Format::Binary { .. } => {
                out.extend_from_slice(message);
                let row = message.strip_prefix(BINARY_HEADER).unwrap_or(message);
                (!row.is_empty() && row != BINARY_TRAILER).then_some((row, row))
            }
        }
    }

    pub fn checksum(&self, row: &[u8]) -> u64 {
        if !matches!(self, Format::Text { is_recoded: true, .. }) {
            return xxh3_64(row);
        }
        // The padding of a `char(n)` and the order of a `jsonb`'s keys go by bytes, and so by the encoding.
        let words = row.split(|byte| b" ,{}\t".contains(byte)).filter(|word| !word.is_empty());
        xxh3_64(&words.map(xxh3_64).fold(0, u64::wrapping_add).to_le_bytes())
    }

    /// Whether a row is sure to have no text beyond ASCII.
    pub fn is_ascii(&self, row: &[u8]) -> bool {
        let Format::Binary { is_text } = self else { return row.is_ascii() };
        // The count of fields comes first. Then each has its length, which is -1 for NULL.
        let mut rest = row.get(2..).unwrap_or_default();
        for &is_text in is_text {
            let field = rest.split_first_chunk().and_then(|(&length, rest)| {
                rest.split_at_checked(usize::try_from(i32::from_be_bytes(length)).unwrap_or(0))
            });
            match field {
                Some((value, after)) if !is_text || value.is_ascii() => rest = after,
                _ => return false,
            }
        }
        true
    }
}
