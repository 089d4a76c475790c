//! The things that a catalog holds. Each is immutable: DDL clones one, changes the copy and puts it back.

pub mod constraint;
pub mod extension;
pub mod hierarchy;
pub mod index;
pub mod operator_class;
pub mod policy;
pub mod relation;
pub mod role;
pub mod routine;
mod row_types;
pub mod text_search;
pub mod trigger;
pub mod user_type;
pub mod virtual_table;

use std::borrow::Cow;
use std::sync::Arc;

use base::{Oid, TreeId};

use crate::{
    Acl, Address, DefaultGrants, Extension, Index, Role, Routine, SearchConfiguration, SearchDictionary, Sql, Table,
    UserType,
};

macro_rules! objects {
    ($($kind:ident),*) => {
        /// The unit of change, of locking and of storage.
        #[derive(Clone, Debug)]
        pub enum Object {
            $($kind(Arc<$kind>),)*
        }

        impl Object {
            pub fn oid(&self) -> Oid {
                match self {
                    $(Object::$kind(object) => object.oid,)*
                }
            }

            pub fn name(&self) -> &str {
                match self {
                    $(Object::$kind(object) => &object.name,)*
                }
            }

            #[must_use]
            pub fn renamed(mut self, name: &str) -> Object {
                match &mut self {
                    $(Object::$kind(object) => name.clone_into(&mut Arc::make_mut(object).name),)*
                }
                self
            }
        }

        $(impl From<$kind> for Object {
            fn from(object: $kind) -> Object {
                Object::$kind(Arc::new(object))
            }
        })*
    };
}
objects!(
    Role,
    Database,
    Tablespace,
    Schema,
    Table,
    Index,
    Routine,
    UserType,
    UserCollation,
    SearchConfiguration,
    SearchDictionary,
    Comment,
    Statistics,
    Cast,
    DefaultGrants,
    Extension
);

impl Object {
    /// The tree and the tablespace of a stored table, a sequence or an index.
    pub fn storage(&self) -> Option<(TreeId, Oid)> {
        match self {
            Object::Table(table) => Some((table.tree().or(table.sequence().map(|it| it.tree))?, table.tablespace)),
            Object::Index(index) => Some((index.tree, index.tablespace)),
            _ => None,
        }
    }

    /// Every tree that belongs to it.
    pub fn trees(&self) -> Vec<TreeId> {
        match self {
            Object::Index(index) => index.trees().collect(),
            _ => self.storage().map(|(tree, _)| tree).into_iter().collect(),
        }
    }

    pub fn name_space(&self) -> NameSpace {
        match self {
            Object::Role(_) => NameSpace::Roles,
            Object::Database(_) => NameSpace::Databases,
            Object::Tablespace(_) => NameSpace::Tablespaces,
            Object::Schema(_) => NameSpace::Schemas,
            Object::UserCollation(collation) => NameSpace::Collations(collation.schema),
            Object::SearchConfiguration(it) => NameSpace::SearchConfigurations(it.schema),
            Object::SearchDictionary(it) => NameSpace::SearchDictionaries(it.schema),
            Object::Table(table) => NameSpace::Relations(table.schema),
            Object::Index(index) => NameSpace::Relations(index.schema),
            Object::Routine(routine) if routine.is_builtin() => NameSpace::AlteredBuiltins,
            Object::Routine(routine) => NameSpace::Routines(routine.schema),
            Object::UserType(defined) => NameSpace::Types(defined.schema),
            Object::Comment(comment) => NameSpace::Comments { are_shared: comment.is_shared },
            Object::Statistics(statistics) => NameSpace::Statistics(statistics.schema),
            Object::Cast(_) => NameSpace::Casts,
            Object::Extension(_) => NameSpace::Extensions,
            Object::DefaultGrants(_) => NameSpace::DefaultGrants,
        }
    }

    /// What no other object of its name space has.
    pub fn key(&self) -> Cow<'_, str> {
        match self {
            Object::Routine(routine) if routine.is_builtin() => routine.oid.to_string().into(),
            Object::Routine(routine) => Routine::key(&routine.name, routine.inputs().map(|input| input.ty.oid)).into(),
            _ => self.name().into(),
        }
    }

    pub fn schema(&self) -> Option<Oid> {
        if let Object::Extension(extension) = self { Some(extension.schema) } else { self.name_space().schema() }
    }

    /// The same object in another schema, if it is of a kind that has one.
    #[must_use]
    pub fn moved(mut self, schema: Oid) -> Object {
        match &mut self {
            Object::UserCollation(collation) => Arc::make_mut(collation).schema = schema,
            Object::SearchConfiguration(it) => Arc::make_mut(it).schema = schema,
            Object::SearchDictionary(it) => Arc::make_mut(it).schema = schema,
            Object::Table(table) => Arc::make_mut(table).schema = schema,
            Object::Index(index) => Arc::make_mut(index).schema = schema,
            Object::Routine(routine) => Arc::make_mut(routine).schema = schema,
            Object::UserType(defined) => Arc::make_mut(defined).schema = schema,
            Object::Statistics(statistics) => Arc::make_mut(statistics).schema = schema,
            Object::Extension(extension) => Arc::make_mut(extension).schema = schema,
            _ => {}
        }
        self
    }

    /// The OIDs of what comes and goes with it and is no object itself, such as a table's row type.
    pub fn inner_oids(&self) -> Vec<Oid> {
        match self {
            Object::Table(table) => {
                let types = [table.row_type, table.array_type].into_iter().filter(|&oid| oid != Oid(0));
                let constraints = table.constraints.iter().map(|constraint| constraint.oid);
                let texts = table
                    .columns
                    .iter()
                    .filter_map(|column| column.default.as_ref())
                    .chain(table.query())
                    .map(|sql| sql.oid);
                types
                    .chain(texts.filter(|&oid| oid != Oid(0)))
                    .chain(constraints)
                    .chain(table.triggers.iter().map(|trigger| trigger.oid))
                    .chain(table.security.policies.iter().map(|policy| policy.oid))
                    .collect()
            }
            Object::UserType(defined) => {
                let constraints = defined.domain().into_iter().flat_map(|domain| &domain.constraints).map(|it| it.oid);
                defined.labels().iter().map(|label| label.oid).chain(constraints).chain([defined.array_type]).collect()
            }
            Object::Role(role) => role.memberships.iter().map(|membership| membership.oid).collect(),
            _ => Vec::new(),
        }
    }
}

/// A set of objects within which names are unique. Most belong to a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NameSpace {
    Roles,
    Databases,
    Tablespaces,
    Schemas,
    Comments {
        are_shared: bool,
    },
    Casts,
    DefaultGrants,
    Extensions,
    /// The built-in routines that a database has its own copy of, by their OIDs.
    AlteredBuiltins,
    /// Tables, views, sequences and indexes.
    Relations(Oid),
    Types(Oid),
    Routines(Oid),
    Collations(Oid),
    Statistics(Oid),
    SearchConfigurations(Oid),
    SearchDictionaries(Oid),
}

impl NameSpace {
    /// Whether its objects belong to the cluster rather than to one database.
    pub fn is_shared(self) -> bool {
        matches!(
            self,
            NameSpace::Roles | NameSpace::Databases | NameSpace::Tablespaces | NameSpace::Comments { are_shared: true }
        )
    }

    pub fn schema(self) -> Option<Oid> {
        use NameSpace::{Collations, Relations, Routines, SearchConfigurations, SearchDictionaries, Statistics, Types};
        let (Relations(schema)
        | Types(schema)
        | Routines(schema)
        | Collations(schema)
        | Statistics(schema)
        | SearchConfigurations(schema)
        | SearchDictionaries(schema)) = self
        else {
            return None;
        };
        Some(schema)
    }
}

#[derive(Clone, Debug)]
pub struct Database {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
    pub tablespace: Oid,
    pub is_template: bool,
    pub allows_connections: bool,
    /// Negative for none.
    pub connection_limit: i32,
    pub acl: Acl,
    /// What its sessions start with: names and values.
    pub settings: Vec<(String, String)>,
    pub locale: types::Locale,
}

/// Its directory is recorded by the storage engine, and not here.
#[derive(Clone, Debug)]
pub struct Tablespace {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
    pub acl: Acl,
}

#[derive(Clone, Debug)]
pub struct Schema {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
    pub acl: Acl,
}

impl Schema {
    /// Starts the name of the schema that holds one session's temporary objects.
    pub const TEMPORARY_PREFIX: &str = "pg_temp_";

    /// A schema on which PUBLIC has USAGE.
    pub fn open_to_all(oid: Oid, name: &str, owner: Oid) -> Schema {
        let mut grants = crate::Securable::Schema.default_grants(owner);
        grants.push(crate::Grant { grantee: crate::PUBLIC, privileges: crate::Privileges::USAGE, ..grants[0] });
        Schema { oid, name: name.to_owned(), owner, acl: Some(grants) }
    }

    pub fn is_temporary(&self) -> bool {
        self.name.starts_with(Schema::TEMPORARY_PREFIX)
    }
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub oid: Oid,
    /// [`Comment::name_for`] its subject.
    pub name: String,
    pub subject: Address,
    /// Whether its subject belongs to the cluster, and not to one database.
    pub is_shared: bool,
    pub text: String,
}

impl Comment {
    pub fn name_for(Address { object, part }: Address) -> String {
        match part {
            crate::ObjectPart::Whole => object.to_string(),
            crate::ObjectPart::Column(position) | crate::ObjectPart::Default(position) => {
                format!("{object}.{position}")
            }
            crate::ObjectPart::Constraint(oid) | crate::ObjectPart::Trigger(oid) | crate::ObjectPart::Policy(oid) => {
                oid.to_string()
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct UserCollation {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub is_icu: bool,
    pub locale: String,
    pub deterministic: bool,
}

impl UserCollation {
    pub fn spec(&self) -> types::CollationSpec {
        let UserCollation { oid, name, is_icu, locale, deterministic, .. } = self.clone();
        types::CollationSpec { oid, name, is_icu, locale, deterministic }
    }
}

/// What CREATE STATISTICS has asked for. It is recorded, and has no effect.
#[derive(Clone, Debug)]
pub struct Statistics {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub table: Oid,
    pub keys: Vec<crate::KeyValue>,
    /// The letters of `stxkind`.
    pub kinds: Vec<u8>,
    pub target: Option<i32>,
}

#[derive(Clone, Debug)]
pub struct Cast {
    pub oid: Oid,
    /// [`Cast::name_for`] its types.
    pub name: String,
    pub source: types::Type,
    pub target: types::Type,
    pub context: CastContext,
    pub method: CastMethod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}

#[derive(Clone, Debug)]
pub enum CastMethod {
    /// A call on the value, `$1`, the modifier, `$2`, and whether the cast is explicit, `$3`.
    Function(Arc<Sql>),
    ViaText,
}

impl Cast {
    pub fn name_for(source: Oid, target: Oid) -> String {
        format!("{source} {target}")
    }
}
