//! Converts the text within a value's binary form from one encoding to another, and mends the lengths around it.

use base::{Error, Oid, Result};

use super::Encoding;
use crate::def::{invalid_binary, take};
use crate::{TypeCategory, TypeDef, TypeKind, oid};

fn is_text(def: &TypeDef) -> bool {
    matches!(def.category, TypeCategory::String | TypeCategory::Enum | TypeCategory::Unknown)
        || matches!(def.oid, oid::JSON | oid::JSONB | oid::JSONPATH | oid::REFCURSOR)
}

pub(super) fn holds_text(def: &TypeDef) -> bool {
    let def = def.base();
    match (def.element, def.kind) {
        (Some(part), _) | (_, TypeKind::Range { subtype: part, .. } | TypeKind::Multirange(part)) => holds_text(part),
        (_, TypeKind::Row { fields, .. }) => fields.iter().any(|field| holds_text(field.ty.def())),
        _ => is_text(def) || matches!(def.oid, oid::RECORD | oid::TSVECTOR | oid::TSQUERY | oid::HSTORE | oid::XML),
    }
}

pub(super) struct Converter<'a> {
    pub from: &'a Encoding,
    pub to: &'a Encoding,
    pub out: &'a mut Vec<u8>,
}

impl Converter<'_> {
    /// Appends the converted form. What does not concern its text is left for the type's own function to check.
    pub fn value(&mut self, def: &TypeDef, mut bytes: &[u8]) -> Result<()> {
        let (def, rest) = (def.base(), &mut bytes);
        match (def.element, def.kind) {
            _ if !holds_text(def) => {}
            (Some(element), _) => {
                // The flags, the element's OID, and the extent of each dimension.
                let dimensions = self.count(rest)?;
                self.copy(rest, 8 + 8 * dimensions)?;
                self.all_counted(element, rest)?;
            }
            (_, TypeKind::Range { subtype, .. }) => {
                self.copy(rest, 1).and_then(|()| self.all_counted(subtype, rest))?
            }
            (_, TypeKind::Multirange(range)) => self.count(rest).and_then(|_| self.all_counted(range, rest))?,
            _ if def.fields().is_some() || def.oid == oid::RECORD => self.record(def, rest)?,
            _ if def.oid == oid::HSTORE => {
                self.count(rest).and_then(|_| self.all_counted(crate::Type::TEXT.def(), rest))?
            }
            _ if def.oid == oid::TSVECTOR => {
                for _ in 0..self.count(rest)? {
                    self.word(rest)?;
                    let positions = u16::from_be_bytes(take(&mut &**rest)?);
                    self.copy(rest, 2 + 2 * usize::from(positions))?;
                }
            }
            _ if def.oid == oid::TSQUERY => self.query(rest)?,
            // A document declares its own encoding.
            _ if def.oid == oid::XML => self.require_ascii(def, rest)?,
            _ => self.text(std::mem::take(rest))?,
        }
        self.out.extend_from_slice(rest);
        crate::check_size(self.out.len())
    }

    fn record(&mut self, def: &TypeDef, rest: &mut &[u8]) -> Result<()> {
        for position in 0..self.count(rest)? {
            let sent = Oid(self.count(rest)? as u32);
            let declared = def.fields().and_then(|fields| fields.get(position)).map(|field| field.ty.def());
            match declared.or_else(|| crate::lookup(sent)) {
                Some(field) => self.counted(rest, |converter, bytes| converter.value(field, bytes))?,
                // Only the catalog knows a user's type by its OID.
                None => self.counted(rest, |converter, mut bytes| {
                    let len = bytes.len();
                    converter.require_ascii(def, bytes).and_then(|()| converter.copy(&mut bytes, len))
                })?,
            }
        }
        Ok(())
    }

    fn query(&mut self, rest: &mut &[u8]) -> Result<()> {
        const TERM: u8 = 1;
        const PHRASE: u8 = 4;
        self.count(rest)?;
        while !rest.is_empty() {
            match **rest {
                [TERM, ..] => self.copy(rest, 3).and_then(|()| self.word(rest))?,
                [_, PHRASE, ..] => self.copy(rest, 4)?,
                _ => self.copy(rest, 2)?,
            }
        }
        Ok(())
    }

    fn require_ascii(&self, def: &TypeDef, bytes: &[u8]) -> Result<()> {
        if bytes.is_ascii() {
            return Ok(());
        }
        let (name, client) = (def.sql_name, if self.from.converts() { self.from.name } else { self.to.name });
        Err(Error::unsupported(format_args!("the binary form of this value of type {name} in encoding {client}")))
    }

    fn text(&mut self, bytes: &[u8]) -> Result<()> {
        runtime::yield_point()?;
        self.out.extend_from_slice(&self.to.encode(&self.from.decode(bytes)?)?);
        Ok(())
    }

    /// A text that ends with a zero.
    fn word(&mut self, rest: &mut &[u8]) -> Result<()> {
        let len = rest.iter().position(|&byte| byte == 0).ok_or_else(invalid_binary)?;
        self.text(&rest[..len])?;
        *rest = &rest[len..];
        self.copy(rest, 1)
    }

    fn copy(&mut self, rest: &mut &[u8], len: usize) -> Result<()> {
        self.out.extend_from_slice(rest.split_off(..len).ok_or_else(invalid_binary)?);
        Ok(())
    }

    /// Copies a number of four bytes, and gives it.
    fn count(&mut self, rest: &mut &[u8]) -> Result<usize> {
        let bytes = take(rest)?;
        self.out.extend(bytes);
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    /// A part that follows its length, which is -1 for NULL.
    fn counted(&mut self, rest: &mut &[u8], convert: impl FnOnce(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        let len = self.count(rest)?;
        if len != u32::MAX as usize {
            let start = self.out.len();
            convert(self, rest.split_off(..len).ok_or_else(invalid_binary)?)?;
            let len = (self.out.len() - start) as u32;
            self.out[start - 4..start].copy_from_slice(&len.to_be_bytes());
        }
        Ok(())
    }

    fn all_counted(&mut self, def: &TypeDef, rest: &mut &[u8]) -> Result<()> {
        while !rest.is_empty() {
            self.counted(rest, |converter, bytes| converter.value(def, bytes))?;
        }
        Ok(())
    }
}
