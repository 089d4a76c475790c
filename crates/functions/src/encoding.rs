//! Functions that convert text between encodings.

use base::{Error, Result, bail};
use types::Encoding;

use crate::{Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "convert_to" (text: TEXT, encoding: NAME) -> BYTEA { Encoding::named(encoding)?.encode(text)?.into_owned() }
    stable "convert_from" (bytes: BYTEA, encoding: NAME) -> TEXT { Encoding::named(encoding)?.decode(bytes)?.into_owned() }
    stable "convert" (bytes: BYTEA, from: NAME, to: NAME) -> BYTEA {
        Encoding::named(from)?.convert(bytes, Encoding::named(to)?)?.into_owned()
    }
    stable "length" (bytes: BYTEA, encoding: NAME) -> INT4 { Encoding::named(encoding)?.count(bytes)? as i64 }
    stable "getdatabaseencoding" () -> NAME { Encoding::utf8().name }
    stable "pg_client_encoding" [call] () -> NAME { call.env.setting("client_encoding") }
    stable "pg_encoding_to_char" (id: INT4) -> NAME { Encoding::describe(id as i32).map_or("", |(name, _)| name) }
    stable "pg_char_to_encoding" (name: NAME) -> INT4 { Encoding::id_of(name).unwrap_or(-1) }
    immutable "pg_encoding_max_length" (id: INT4) -> INT4 { Encoding::describe(id as i32).map(|(_, len)| i32::from(len)) }
    immutable "to_ascii" (text: TEXT) -> TEXT { to_ascii(text, Encoding::utf8().id)? }
    immutable "to_ascii" (text: TEXT, id: INT4) -> TEXT { to_ascii(text, id as i32)? }
    immutable "to_ascii" (text: TEXT, name: NAME) -> TEXT {
        let Some(id) = Encoding::id_of(name) else { bail!(UNDEFINED_OBJECT, "{name} is not a valid encoding name") };
        to_ascii(text, id)?
    }
};

/// What `to_ascii` makes of each byte from 0x80 to 0xF4, the highest that UTF-8 has.
#[rustfmt::skip]
const LOOKALIKES: [(&str, &[u8; 117]); 4] = [
    ("LATIN1", br#"                                  cL Y  "Ca  -R     'u .,      ?  AAAAACEEEEIIII NOOOOOxOUUUUYTBaaaaaaaceeeeiiii nooo"#),
    ("LATIN2", br#"                                 A L LS "SSTZ-ZZ a,l'ls ,sstz"zz  AAALCCCEEEEIIDDNNOOOOxRUUUUYTBraaaalccceeeeiiddnnoo"#),
    ("LATIN9", br#"                                  cL YS sCa  -R     Zu .z   EeY?  AAAAACEEEEIIII NOOOOOxOUUUUYTBaaaaaaaceeeeiiii nooo"#),
    ("WIN1250", br#"  ' "    %S<STZZ `'"".--  s>stzz   L A  "CS  -RZ  ,l'u .,as L"lz  AAALCCCEEEEIIDDNNOOOOxRUUUUYTBraaaalccceeeeiiddnnoo"#),
];

/// As in PostgreSQL, the text is not converted first: its bytes are taken for those of the encoding.
fn to_ascii(text: &str, id: i32) -> Result<String> {
    let Some((name, _)) = Encoding::describe(id) else { bail!(UNDEFINED_OBJECT, "{id} is not a valid encoding code") };
    let Some((_, lookalikes)) = LOOKALIKES.iter().find(|(known, _)| *known == name) else {
        return Err(Error::unsupported(format_args!("encoding conversion from {name} to ASCII")));
    };
    let plain = |byte: u8| char::from(if byte.is_ascii() { byte } else { lookalikes[usize::from(byte - 0x80)] });
    Ok(text.bytes().map(plain).collect())
}
