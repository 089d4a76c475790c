//! Privileges and access control lists (ACLs). The rules are those of PostgreSQL's `aclchk.c`.

use std::ops::{BitAnd, BitOr, Sub};
use std::sync::Arc;

use base::{Error, Oid, Result, error};

use crate::{Catalog, Object, PUBLIC, RelationKind, Table, oids};

/// A set of privileges, as bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Privileges(pub u16);

impl Privileges {
    pub const NONE: Privileges = Privileges(0);
    pub const INSERT: Privileges = Privileges(1);
    pub const SELECT: Privileges = Privileges(1 << 1);
    pub const UPDATE: Privileges = Privileges(1 << 2);
    pub const DELETE: Privileges = Privileges(1 << 3);
    pub const TRUNCATE: Privileges = Privileges(1 << 4);
    pub const REFERENCES: Privileges = Privileges(1 << 5);
    pub const TRIGGER: Privileges = Privileges(1 << 6);
    pub const EXECUTE: Privileges = Privileges(1 << 7);
    pub const USAGE: Privileges = Privileges(1 << 8);
    pub const CREATE: Privileges = Privileges(1 << 9);
    pub const TEMPORARY: Privileges = Privileges(1 << 10);
    pub const CONNECT: Privileges = Privileges(1 << 11);
    pub const MAINTAIN: Privileges = Privileges(1 << 12);

    /// In the order of their bits, each with its letter in an `aclitem`.
    #[rustfmt::skip]
    const NAMES: [(&str, char); 13] = [
        ("INSERT", 'a'), ("SELECT", 'r'), ("UPDATE", 'w'), ("DELETE", 'd'), ("TRUNCATE", 'D'), ("REFERENCES", 'x'),
        ("TRIGGER", 't'), ("EXECUTE", 'X'), ("USAGE", 'U'), ("CREATE", 'C'), ("TEMPORARY", 'T'), ("CONNECT", 'c'),
        ("MAINTAIN", 'm'),
    ];

    pub fn named(name: &str) -> Option<Privileges> {
        let name = if name.eq_ignore_ascii_case("temp") { "temporary" } else { name };
        Privileges(u16::MAX).each().find(|each| each.1.eq_ignore_ascii_case(name)).map(|each| each.0)
    }

    /// Each privilege in the set, with its name and its letter.
    pub fn each(self) -> impl Iterator<Item = (Privileges, &'static str, char)> {
        let all = (0..).zip(Self::NAMES).map(|(bit, (name, letter))| (Privileges(1 << bit), name, letter));
        all.filter(move |each| self.overlaps(each.0))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn overlaps(self, other: Privileges) -> bool {
        !(self & other).is_empty()
    }
}

impl BitOr for Privileges {
    type Output = Privileges;

    fn bitor(self, other: Privileges) -> Privileges {
        Privileges(self.0 | other.0)
    }
}

impl BitAnd for Privileges {
    type Output = Privileges;

    fn bitand(self, other: Privileges) -> Privileges {
        Privileges(self.0 & other.0)
    }
}

impl Sub for Privileges {
    type Output = Privileges;

    fn sub(self, other: Privileges) -> Privileges {
        Privileges(self.0 & !other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub grantee: Oid,
    pub grantor: Oid,
    pub privileges: Privileges,
    /// The privileges that the grantee may pass on (WITH GRANT OPTION).
    pub options: Privileges,
}

/// `None` stands for the default of the object's kind.
pub type Acl = Option<Vec<Grant>>;

/// A kind of thing that has privileges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Securable {
    Table,
    Column,
    Sequence,
    Routine,
    Type,
    Schema,
    Database,
    Tablespace,
}

impl Securable {
    pub fn privileges(self) -> Privileges {
        use Privileges as P;
        match self {
            Securable::Table => Securable::Column.privileges() | P::DELETE | P::TRUNCATE | P::TRIGGER | P::MAINTAIN,
            Securable::Column => P::INSERT | P::SELECT | P::UPDATE | P::REFERENCES,
            Securable::Sequence => P::SELECT | P::UPDATE | P::USAGE,
            Securable::Routine => P::EXECUTE,
            Securable::Type => P::USAGE,
            Securable::Schema => P::USAGE | P::CREATE,
            Securable::Database => P::CREATE | P::TEMPORARY | P::CONNECT,
            Securable::Tablespace => P::CREATE,
        }
    }

    pub fn default_grants(self, owner: Oid) -> Vec<Grant> {
        let (own, public) = match self {
            Securable::Column => Default::default(),
            Securable::Routine | Securable::Type => (self.privileges(), self.privileges()),
            Securable::Database => (self.privileges(), Privileges::TEMPORARY | Privileges::CONNECT),
            _ => (self.privileges(), Privileges::NONE),
        };
        let given = [(PUBLIC, public), (owner, own)].into_iter().filter(|(_, privileges)| !privileges.is_empty());
        given
            .map(|(grantee, privileges)| Grant { grantee, grantor: owner, privileges, options: Privileges::NONE })
            .collect()
    }
}

/// What ALTER DEFAULT PRIVILEGES has said of one role's new objects of one kind.
#[derive(Clone, Debug)]
pub struct DefaultGrants {
    pub oid: Oid,
    /// [`DefaultGrants::name_for`] its role, schema and kind.
    pub name: String,
    pub role: Oid,
    /// Without a schema, the grants replace the built-in default. With one, they add to it.
    pub schema: Option<Oid>,
    pub kind: Securable,
    pub grants: Vec<Grant>,
}

impl DefaultGrants {
    pub fn name_for(role: Oid, schema: Option<Oid>, kind: Securable) -> String {
        format!("{role} {} {}", schema.unwrap_or_default(), kind as u8)
    }
}

macro_rules! owned {
    ($($secured:ident),*; $($plain:ident),*) => {
        impl Object {
            /// An index belongs to the owner of its table.
            pub fn owner(&self) -> Option<Oid> {
                match self {
                    $(Object::$secured(it) => Some(it.owner),)*
                    $(Object::$plain(it) => Some(it.owner),)*
                    _ => None,
                }
            }

            pub fn owner_mut(&mut self) -> Option<&mut Oid> {
                match self {
                    $(Object::$secured(it) => Some(&mut Arc::make_mut(it).owner),)*
                    $(Object::$plain(it) => Some(&mut Arc::make_mut(it).owner),)*
                    _ => None,
                }
            }

            pub fn acl(&self) -> Option<&Acl> {
                match self {
                    $(Object::$secured(it) => Some(&it.acl),)*
                    _ => None,
                }
            }

            pub fn acl_mut(&mut self) -> Option<&mut Acl> {
                match self {
                    $(Object::$secured(it) => Some(&mut Arc::make_mut(it).acl),)*
                    _ => None,
                }
            }
        }
    };
}
owned!(Table, Routine, UserType, Schema, Database, Tablespace; UserCollation, Statistics, Extension, SearchConfiguration, SearchDictionary);

impl Object {
    pub fn securable(&self) -> Option<Securable> {
        Some(match self {
            Object::Table(table) if table.sequence().is_some() => Securable::Sequence,
            Object::Table(table) if matches!(table.rows, RelationKind::Composite) => Securable::Type,
            Object::Table(_) => Securable::Table,
            Object::Routine(_) => Securable::Routine,
            Object::UserType(_) => Securable::Type,
            Object::Schema(_) => Securable::Schema,
            Object::Database(_) => Securable::Database,
            Object::Tablespace(_) => Securable::Tablespace,
            _ => return None,
        })
    }

    /// The roles that it names, which therefore cannot be dropped.
    pub fn roles(&self) -> Vec<Oid> {
        let mut grants: Vec<&Grant> = self.acl().into_iter().flatten().flatten().collect();
        let mut roles = Vec::from_iter(self.owner());
        match self {
            Object::Table(table) => {
                grants.extend(table.live_columns().flat_map(|(_, column)| column.acl.iter().flatten()));
                roles.extend(
                    table.security.policies.iter().flat_map(|policy| &policy.roles).filter(|&&role| role != PUBLIC),
                );
            }
            Object::DefaultGrants(defaults) => {
                grants.extend(&defaults.grants);
                roles.push(defaults.role);
            }
            Object::Role(role) => roles.extend(role.memberships.iter().flat_map(|it| [it.role, it.grantor])),
            _ => {}
        }
        roles.extend(grants.iter().flat_map(|grant| [grant.grantee, grant.grantor]).filter(|&role| role != PUBLIC));
        roles
    }

    /// What messages call this kind of object.
    pub fn noun(&self) -> &'static str {
        match self {
            Object::Table(table) => match table.rows {
                _ if table.materialized.is_some() => "materialized view",
                RelationKind::Virtual(table) if table.is_view => "view",
                RelationKind::View(_) => "view",
                RelationKind::Composite => "type",
                RelationKind::Sequence(_) => "sequence",
                RelationKind::Stored(_) | RelationKind::Virtual(_) => "table",
            },
            Object::Routine(routine) if routine.is_procedure => "procedure",
            Object::Routine(_) => "function",
            Object::Index(_) => "index",
            Object::UserType(_) => "type",
            Object::Schema(_) => "schema",
            Object::UserCollation(_) => "collation",
            Object::SearchConfiguration(_) => "text search configuration",
            Object::SearchDictionary(_) => "text search dictionary",
            Object::Database(_) => "database",
            Object::Role(_) => "role",
            Object::Tablespace(_) => "tablespace",
            Object::Comment(_) => "comment",
            Object::Statistics(_) => "statistics object",
            Object::Cast(_) => "cast",
            Object::Extension(_) => "extension",
            Object::DefaultGrants(_) => "default privileges",
        }
    }

    pub fn permission_denied(&self) -> Error {
        error!(INSUFFICIENT_PRIVILEGE, "permission denied for {} {}", self.noun(), self.name())
    }
}

impl Catalog {
    pub fn owns(&self, role: Oid, object: &Object) -> bool {
        match object {
            Object::Index(index) => self.object(index.table).is_some_and(|table| self.owns(role, table)),
            Object::Cast(cast) => [cast.source, cast.target]
                .iter()
                .any(|ty| self.containing_object(ty.oid).map_or(self.is_superuser(role), |it| self.owns(role, it))),
            _ => self.has_privileges_of(role, object.owner().unwrap_or(oids::BOOTSTRAP_ROLE)),
        }
    }

    /// What a role may do by a list of grants, and what it may pass on.
    pub fn acl_privileges(&self, role: Oid, owner: Oid, kind: Securable, acl: &Acl) -> (Privileges, Privileges) {
        let (all, none) = (kind.privileges(), Privileges::NONE);
        if self.is_superuser(role) || (role == owner && acl.is_none() && kind != Securable::Column) {
            return (all, all);
        }
        let roles = self.roles_of(role, |it| it.inherit);
        let default = acl.is_none().then(|| kind.default_grants(owner));
        let predefined = |role, privileges| if roles.contains(&role) { privileges } else { none };
        let implied = match kind {
            Securable::Table | Securable::Sequence => {
                predefined(oids::READ_ALL_DATA, Privileges::SELECT)
                    | predefined(oids::WRITE_ALL_DATA, Privileges::INSERT | Privileges::UPDATE | Privileges::DELETE)
                    | predefined(oids::MAINTAIN, Privileges::MAINTAIN)
            }
            Securable::Schema => {
                predefined(oids::READ_ALL_DATA, Privileges::USAGE) | predefined(oids::WRITE_ALL_DATA, Privileges::USAGE)
            }
            _ => none,
        };
        let own = acl
            .iter()
            .chain(&default)
            .flatten()
            .filter(|grant| grant.grantee == PUBLIC || roles.contains(&grant.grantee));
        own.fold((implied & all, predefined(owner, all)), |held, grant| {
            (held.0 | grant.privileges, held.1 | grant.options)
        })
    }

    /// What a role may do with an object as a whole, and what it may pass on.
    pub fn privileges(&self, role: Oid, object: &Object) -> (Privileges, Privileges) {
        match (object.owner(), object.securable(), object.acl()) {
            (Some(owner), Some(kind), Some(acl)) => self.acl_privileges(role, owner, kind, acl),
            _ => Default::default(),
        }
    }

    /// Fails unless the role has at least one of the `wanted` privileges.
    pub fn require(&self, role: Oid, object: &Object, wanted: Privileges) -> Result<()> {
        if self.privileges(role, object).0.overlaps(wanted) { Ok(()) } else { Err(object.permission_denied()) }
    }

    /// Like [`require`](Self::require), for the column at a position, or with none for any column.
    pub fn require_on_column(
        &self,
        role: Oid,
        table: &Arc<Table>,
        position: Option<usize>,
        wanted: Privileges,
    ) -> Result<()> {
        self.require(role, &Object::Table(Arc::clone(table)), wanted).or_else(|denial| {
            let mut columns = table
                .live_columns()
                .filter(|&(at, column)| column.acl.is_some() && position.is_none_or(|wanted| wanted == at));
            let has_it = columns.any(|(_, column)| {
                self.acl_privileges(role, table.owner, Securable::Column, &column.acl).0.overlaps(wanted)
            });
            if has_it { Ok(()) } else { Err(denial) }
        })
    }
}
