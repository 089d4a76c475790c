//! Keeps the rows in variables in step with their types, which ALTER TYPE or ALTER TABLE may change while a function runs.
//!
//! An attribute keeps its place for ever, even when earlier ones are dropped. That is how two layouts are matched.

use std::sync::Arc;

use base::Result;
use catalog::oids;
use types::{Record, Type, TypeDef, TypeKind, Value};

use crate::interpreter::Interpreter;

/// Whether `def` is another layout of the composite type `ty`.
pub(crate) fn is_outdated(def: &TypeDef, ty: Type) -> bool {
    let (def, wanted) = (def.base(), ty.base().def());
    def.oid == wanted.oid && def.oid >= oids::FIRST_USER && def.fields().is_some() && !std::ptr::eq(def, wanted)
}

/// The place of each field among all the attributes that the type has had.
fn places(def: &TypeDef) -> Vec<usize> {
    let TypeKind::Row { fields, dropped } = def.kind else { return Vec::new() };
    (0..fields.len() + dropped.len()).filter(|place| !dropped.contains(place)).collect()
}

impl Interpreter<'_, '_> {
    /// Does nothing unless the catalog has changed since the last call.
    #[inline]
    pub fn follow_layouts(&mut self) -> Result<()> {
        let version = Some(self.host.binding_version().catalog);
        if self.state.layout_version == version { Ok(()) } else { self.adopt_layouts(version) }
    }

    #[cold]
    fn adopt_layouts(&mut self, version: Option<u64>) -> Result<()> {
        for slot in 0..self.state.types.len() {
            self.state.types[slot] = self.present_layout(self.state.types[slot]);
            let held = self.present_layout(self.type_of(slot));
            self.state.values[slot] = self.with_layout(self.state.values[slot].clone(), held)?;
        }
        // After a rollback, the next call must look the declarations up again.
        (self.state.layout_version, self.state.catalog_version) = (version, None);
        Ok(())
    }

    /// A type that has been dropped stays as it was.
    fn present_layout(&self, ty: Type) -> Type {
        let item = ty.base().element().unwrap_or(ty);
        if ty.oid < oids::FIRST_USER || item.fields().is_none() {
            return ty;
        }
        self.host.catalog().type_of(ty.oid).unwrap_or(ty)
    }

    /// Gives a row, or an array of rows, the layout of `to`. An attribute that it did not have is NULL.
    pub fn with_layout(&mut self, value: Value, to: Type) -> Result<Value> {
        base::stack::check()?;
        match (value, to.base().element()) {
            (Value::Record(row), _) if is_outdated(row.def, to) => {
                let (def, old_places) = (to.base().def(), places(row.def));
                let old_fields = row.def.fields().unwrap_or_default();
                let mut values = Vec::new();
                for (field, place) in def.fields().unwrap_or_default().iter().zip(places(def)) {
                    values.push(match old_places.binary_search(&place) {
                        Ok(at) => self.convert(row.values[at].clone(), old_fields[at].ty, field.ty)?,
                        Err(_) => Value::Null,
                    });
                }
                Ok(Record { def, values }.into())
            }
            (Value::Array(mut shared), Some(element)) if is_outdated(shared.element, element) => {
                let array = Arc::make_mut(&mut shared);
                array.element = element.def();
                for item in &mut array.items {
                    *item = self.with_layout(std::mem::take(item), element)?;
                }
                Ok(Value::Array(shared))
            }
            (value, _) => Ok(value),
        }
    }
}
