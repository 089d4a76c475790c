//! The types that users define, and how the objects that use them are kept pointing at their newest definitions.
//!
//! An object holds [`Type`]s, each of which points at an immutable definition. Storage has only their OIDs, so whenever
//! an object enters a catalog its types are looked up again, and so are those of whatever uses a type that it defines.
//! Composite types are relations, as tables are.
//!
//! Definitions that nobody pins are freed, so every `Type` that an object holds must be among its `types`.

use std::sync::Arc;

use base::{Oid, Result};
use types::cost::without_parking;
use types::row::{self, RowReader};
use types::{Pins, Type, TypeIdentity, Value};

use crate::{Catalog, Column, Constraint, IndexKey, KeyValue, Object, RoutineBody, Sql, Table};

#[derive(Clone, Debug)]
pub struct UserType {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub acl: crate::Acl,
    pub array_type: Oid,
    pub shape: UserTypeKind,
}

#[derive(Clone, Debug)]
pub enum UserTypeKind {
    /// The labels of an enum, in order.
    Enum(Vec<Label>),
    Domain(Domain),
    Range {
        subtype: Type,
        multirange: Multirange,
    },
    /// A multirange holds only its name. Its range has the rest.
    Multirange {
        range: Type,
    },
}

#[derive(Clone, Debug)]
pub struct Label {
    pub oid: Oid,
    pub text: String,
    /// What is stored for it.
    pub key: Vec<u8>,
    /// Only for `pg_enum` to show.
    pub sort_order: f32,
}

#[derive(Clone, Debug)]
pub struct Domain {
    pub base: Type,
    pub default: Option<Arc<Sql>>,
    /// Checks, and at most one NOT NULL.
    pub constraints: Vec<Constraint>,
}

#[derive(Clone, Debug)]
pub struct Multirange {
    pub oid: Oid,
    pub array_type: Oid,
    pub name: String,
}

impl Domain {
    pub fn not_null(&self) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| matches!(constraint.kind, crate::ConstraintKind::NotNull { .. }))
    }
}

impl UserType {
    pub fn domain(&self) -> Option<&Domain> {
        if let UserTypeKind::Domain(domain) = &self.shape { Some(domain) } else { None }
    }

    pub fn labels(&self) -> &[Label] {
        if let UserTypeKind::Enum(labels) = &self.shape { labels } else { &[] }
    }

    pub fn ty(&self) -> Result<Type> {
        let identity = TypeIdentity { oid: self.oid, array: self.array_type, name: &self.name };
        match &self.shape {
            UserTypeKind::Enum(labels) => {
                identity.enumeration(&Vec::from_iter(labels.iter().map(|it| (&*it.text, &*it.key))))
            }
            UserTypeKind::Domain(domain) => identity.domain(domain.base),
            UserTypeKind::Range { subtype, multirange: Multirange { oid, array_type, name } } => {
                identity.range(*subtype, TypeIdentity { oid: *oid, array: *array_type, name })
            }
            UserTypeKind::Multirange { range } => {
                range.multirange().ok_or_else(|| base::Error::internal("a multirange has no range"))
            }
        }
    }
}

impl Table {
    /// The type of its rows.
    pub fn ty(&self) -> Result<Type> {
        let attributes: Vec<_> = self.columns.iter().map(|it| (!it.dropped).then_some((&*it.name, it.ty))).collect();
        match self.row_type {
            Oid(0) => types::record_of(attributes.into_iter().flatten()),
            oid => TypeIdentity { oid, array: self.array_type, name: &self.name }.composite(&attributes),
        }
    }
}

impl Object {
    /// The OIDs of the type that it defines, and of an array of that.
    pub fn type_oids(&self) -> Option<[Oid; 2]> {
        match self {
            Object::Table(table) if table.row_type != Oid(0) => Some([table.row_type, table.array_type]),
            Object::UserType(defined) => Some([defined.oid, defined.array_type]),
            _ => None,
        }
    }

    /// `oid` is one of its [`type_oids`](Self::type_oids).
    pub fn defined_type(&self, oid: Oid) -> Option<Type> {
        let own = match self {
            Object::Table(table) => table.ty().ok()?,
            Object::UserType(defined) => defined.ty().ok()?,
            _ => return None,
        };
        [Some(own), own.array()].into_iter().flatten().find(|ty| ty.oid == oid)
    }

    /// The types that its definition holds.
    pub(crate) fn types(&self) -> Vec<Type> {
        match self {
            Object::Table(table) => table.columns.iter().map(|column| column.ty).chain(table.key_types()).collect(),
            _ => {
                let mut types = Vec::new();
                self.clone().retype(&mut |ty| {
                    types.push(ty);
                    ty
                });
                types
            }
        }
    }

    /// Keeps alive every definition that it points at. A definition that is left out here is freed while it is in use.
    pub(crate) fn pins(&self) -> Pins {
        let mut handles = Vec::from_iter(self.types().into_iter().map(Type::handle));
        if let Object::Table(table) = self {
            for column in &table.columns {
                column.missing.for_each_type_within(&mut |handle| handles.push(handle));
            }
        }
        handles.sort_unstable();
        handles.dedup();
        Pins::new(handles)
    }

    pub(crate) fn retype(&mut self, current: &mut dyn FnMut(Type) -> Type) {
        let mut replace = |ty: &mut Type| *ty = current(*ty);
        match self {
            Object::Table(table) => {
                let table = Arc::make_mut(table);
                for column in &mut table.columns {
                    column.retype(&mut replace);
                }
                let keys = table.partition_key.iter_mut().flat_map(|key| &mut key.keys);
                for ty in keys.filter_map(IndexKey::computed_type) {
                    replace(ty);
                }
            }
            Object::Index(index) => {
                for ty in Arc::make_mut(index).keys.iter_mut().filter_map(IndexKey::computed_type) {
                    replace(ty);
                }
            }
            Object::Routine(routine) => {
                let routine = Arc::make_mut(routine);
                for parameter in &mut routine.parameters {
                    replace(&mut parameter.ty);
                }
                replace(&mut routine.result);
                if let RoutineBody::Aggregate(aggregate) = &mut routine.body {
                    replace(&mut aggregate.state);
                }
            }
            Object::Cast(cast) => {
                let crate::Cast { source, target, .. } = Arc::make_mut(cast);
                replace(source);
                replace(target);
            }
            Object::UserType(defined) => match &mut Arc::make_mut(defined).shape {
                UserTypeKind::Enum(_) => {}
                UserTypeKind::Domain(Domain { base: ty, .. })
                | UserTypeKind::Range { subtype: ty, .. }
                | UserTypeKind::Multirange { range: ty } => replace(ty),
            },
            _ => {}
        }
    }
}

impl IndexKey {
    fn computed_type(&mut self) -> Option<&mut Type> {
        if let KeyValue::Expression { ty, .. } = &mut self.value { Some(ty) } else { None }
    }
}

impl Column {
    /// Keeps alive every definition that its values point at.
    pub fn pins(&self) -> Pins {
        let mut handles = vec![self.ty.handle()];
        self.missing.for_each_type_within(&mut |handle| handles.push(handle));
        Pins::new(handles)
    }

    /// `missing` as a row of one column. That is what it holds while its type is unresolved.
    pub fn stored_missing(&self) -> Vec<u8> {
        if !self.ty.is_resolved() {
            return self.missing.as_bytes().to_vec();
        }
        let mut stored = Vec::new();
        without_parking(|| row::encode(&[self.ty.def()], std::slice::from_ref(&self.missing), &mut stored));
        stored
    }

    pub fn read_missing(ty: Type, stored: &[u8]) -> Result<Value> {
        let mut missing = stored.into();
        if ty.is_resolved() {
            without_parking(|| RowReader::new(stored)?.read_into(ty.def(), &mut missing))?;
        }
        Ok(missing)
    }

    fn retype(&mut self, replace: &mut dyn FnMut(&mut Type)) {
        let stored = self.stored_missing();
        replace(&mut self.ty);
        self.missing = Column::read_missing(self.ty, &stored).expect("this server wrote the value");
    }
}

impl Catalog {
    /// The type with this OID, built in or not.
    pub fn type_of(&self, oid: Oid) -> Option<Type> {
        let defined = || self.types_defined_by(self.containing_object(oid)?.oid()).find(|ty| ty.oid == oid);
        types::lookup(oid).map(|def| def.ty()).or_else(defined)
    }

    /// Whether the values of the type that `object` defines would have to hold values of that type.
    pub(crate) fn is_member_of_itself(&self, object: &Object) -> bool {
        let mut pending = object.type_oids().map_or(Vec::new(), |_| object.types());
        let mut seen = Vec::new();
        while let Some(ty) = pending.pop() {
            if ty.def().is_builtin() {
                continue;
            }
            match self.containing_object(ty.oid) {
                Some(owner) if owner.oid() == object.oid() => return true,
                Some(owner) if !seen.contains(&owner.oid()) => {
                    seen.push(owner.oid());
                    pending.extend(owner.types());
                }
                _ => {}
            }
        }
        false
    }
}
