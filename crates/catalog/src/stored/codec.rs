//! How scalars, lists, structs and enums are laid out in a row of the catalog.
//!
//! A struct is its fields, each as a tag, a length and that many bytes, and then a zero. So a field can be added
//! without a migration: rows that lack it read as its default. A tag is never given another meaning. An enum is a
//! letter and then that variant's values; a variant that needs another shape takes a new letter.
//!
//! Format 1 has no tags, lengths or zero: a struct is the fields that it had then, in order.

use std::sync::Arc;

use base::codec::{Put, Reader};
use base::{Error, Oid, Result, TreeId};

pub(super) const END_OF_FIELDS: u64 = 0;

pub(super) struct Input<'a> {
    pub bytes: Reader<'a>,
    /// False for a row of format 1.
    pub is_tagged: bool,
}

pub(super) trait Stored: Sized {
    fn write(&self, out: &mut Vec<u8>);

    fn read(input: &mut Input<'_>) -> Result<Self>;
}

pub(super) fn unknown(what: &str) -> Error {
    Error::corrupted(format!("the catalog holds an unknown {what}"))
}

pub(super) fn write_field(tag: u64, value: &impl Stored, out: &mut Vec<u8>) {
    let mut bytes = Vec::new();
    value.write(&mut bytes);
    out.put_varint(tag);
    out.put_counted(&bytes);
}

/// Reads the fields of one struct. They must be asked for in the order in which format 1 had them.
pub(super) enum Fields<'i, 'a> {
    /// The fields that have not been asked for yet, by their tags.
    Tagged(Vec<(u64, &'a [u8])>),
    Positional(&'i mut Input<'a>),
}

impl<'i, 'a> Fields<'i, 'a> {
    pub fn open(input: &'i mut Input<'a>) -> Result<Self> {
        if !input.is_tagged {
            return Ok(Fields::Positional(input));
        }
        let mut fields = Vec::new();
        loop {
            match input.bytes.varint()? {
                END_OF_FIELDS => return Ok(Fields::Tagged(fields)),
                tag => fields.push((tag, input.bytes.counted()?)),
            }
        }
    }

    /// A field that every format has.
    pub fn required<T: Stored>(&mut self, tag: u64) -> Result<T> {
        match self {
            Fields::Positional(input) => T::read(input),
            Fields::Tagged(_) => self.take(tag)?.ok_or_else(|| Error::corrupted("a row of the catalog lacks a field")),
        }
    }

    /// A field that older rows lack.
    pub fn added<T: Stored + Default>(&mut self, tag: u64) -> Result<T> {
        Ok(self.take(tag)?.unwrap_or_default())
    }

    fn take<T: Stored>(&mut self, tag: u64) -> Result<Option<T>> {
        let Fields::Tagged(fields) = self else { return Ok(None) };
        let Some(position) = fields.iter().position(|field| field.0 == tag) else { return Ok(None) };
        let bytes = Reader::new(fields.swap_remove(position).1);
        T::read(&mut Input { bytes, is_tagged: true }).map(Some)
    }

    /// To pass over a field would lose it when the row is next written, so an unknown one is refused.
    pub fn close(self, of_struct: &str) -> Result<()> {
        match self {
            Fields::Tagged(left) if !left.is_empty() => {
                Err(Error::unsupported(format_args!("field {} of the catalog's {of_struct}", left[0].0)))
            }
            _ => Ok(()),
        }
    }
}

/// Each field follows its tag. Those that are `transient` are not stored, and start from the value given.
macro_rules! structs {
    ($($name:ident {
        $($tag:literal $field:ident),*
        $(; added $($added_tag:literal $added:ident),*)?
        $(; transient $($transient:ident: $start:expr),*)?
    })*) => {$(
        impl Stored for $name {
            fn write(&self, out: &mut Vec<u8>) {
                $(write_field($tag, &self.$field, out);)*
                $($(write_field($added_tag, &self.$added, out);)*)?
                out.put_varint(END_OF_FIELDS);
            }

            fn read(input: &mut Input<'_>) -> Result<Self> {
                let mut fields = Fields::open(input)?;
                let value = $name {
                    $($field: fields.required($tag)?,)*
                    $($($added: fields.added($added_tag)?,)*)?
                    $($($transient: $start,)*)?
                };
                fields.close(stringify!($name))?;
                Ok(value)
            }
        }
    )*};
}
pub(super) use structs;

macro_rules! enums {
    ($($name:ident $what:literal { $($tag:literal $variant:ident { $($field:tt: $binding:ident),* }),* })*) => {$(
        impl Stored for $name {
            fn write(&self, out: &mut Vec<u8>) {
                match self {$(
                    $name::$variant { $($field: $binding),* } => {
                        out.put_u8($tag);
                        $($binding.write(out);)*
                    }
                )*}
            }

            fn read(input: &mut Input<'_>) -> Result<Self> {
                match input.bytes.u8()? {
                    $($tag => Ok($name::$variant { $($field: Stored::read(input)?),* }),)*
                    _ => Err(unknown($what)),
                }
            }
        }
    )*};
}
pub(super) use enums;

macro_rules! scalars {
    ($($type:ty: |$it:ident, $out:ident| $write:expr, |$bytes:ident| $read:expr;)*) => {$(
        impl Stored for $type {
            fn write(&self, $out: &mut Vec<u8>) {
                let $it = self;
                $write
            }

            fn read(input: &mut Input<'_>) -> Result<Self> {
                let $bytes = &mut input.bytes;
                Ok($read)
            }
        }
    )*};
}

scalars! {
    bool: |it, out| out.put_u8(u8::from(*it)), |bytes| bytes.u8()? != 0;
    i32: |it, out| out.put_u32(*it as u32), |bytes| bytes.u32()? as i32;
    usize: |it, out| out.put_varint(*it as u64), |bytes| bytes.varint_as()?;
    Oid: |it, out| out.put_varint(it.0.into()), |bytes| Oid(bytes.varint_as()?);
    TreeId: |it, out| out.put_varint(it.0), |bytes| TreeId(bytes.varint()?);
    String: |it, out| out.put_counted(it.as_bytes()), |bytes| bytes.str()?.to_owned();
    crate::Privileges: |it, out| out.put_varint(it.0.into()), |bytes| crate::Privileges(bytes.varint_as()?);
    f32: |it, out| out.put_u32(it.to_bits()), |bytes| f32::from_bits(bytes.u32()?);
    u8: |it, out| out.put_u8(*it), |bytes| bytes.u8()?;
    i64: |it, out| out.put_varint(*it as u64), |bytes| bytes.varint()? as i64;
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut Input<'_>) -> Result<Self> {
        Ok((A::read(input)?, B::read(input)?))
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    fn read(input: &mut Input<'_>) -> Result<Self> {
        bool::read(input)?.then(|| T::read(input)).transpose()
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.len().write(out);
        for item in self {
            item.write(out);
        }
    }

    fn read(input: &mut Input<'_>) -> Result<Self> {
        (0..usize::read(input)?).map(|_| T::read(input)).collect()
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }

    fn read(input: &mut Input<'_>) -> Result<Self> {
        T::read(input).map(Self::new)
    }
}
