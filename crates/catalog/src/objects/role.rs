//! Roles, and whose privileges each may use.

use base::Oid;

use crate::{Catalog, oids};

/// The grantee that stands for every role.
pub const PUBLIC: Oid = Oid(0);

#[derive(Clone, Debug)]
pub struct Role {
    pub oid: Oid,
    pub name: String,
    pub superuser: bool,
    pub can_login: bool,
    /// Whether its new memberships inherit, unless they say.
    pub inherits: bool,
    pub creates_roles: bool,
    pub creates_databases: bool,
    pub replicates: bool,
    pub bypasses_row_security: bool,
    /// Negative for none.
    pub connection_limit: i32,
    /// A SCRAM verifier, as `pg_authid` shows it, and when that expires.
    pub password: Option<String>,
    pub valid_until: Option<i64>,
    /// Whether a password was ever set or cleared. Until then the first role has the one that the first start made.
    pub has_set_password: bool,
    /// What its sessions start with, in one database or with zero in all: names and values.
    pub settings: Vec<(Oid, Vec<(String, String)>)>,
    /// The roles that it is a member of.
    pub memberships: Vec<Membership>,
}

#[derive(Clone, Copy, Debug)]
pub struct Membership {
    pub oid: Oid,
    pub role: Oid,
    pub grantor: Oid,
    pub admin: bool,
    pub inherit: bool,
    pub set: bool,
}

impl Role {
    pub fn new(oid: Oid, name: &str) -> Role {
        Role {
            oid,
            name: name.to_owned(),
            superuser: false,
            can_login: false,
            inherits: true,
            creates_roles: false,
            creates_databases: false,
            replicates: false,
            bypasses_row_security: false,
            connection_limit: -1,
            password: None,
            has_set_password: false,
            valid_until: None,
            settings: Vec::new(),
            memberships: Vec::new(),
        }
    }
}

impl Catalog {
    pub fn is_superuser(&self, role: Oid) -> bool {
        self.role(role).is_some_and(|role| role.superuser)
    }

    /// The role itself, and those that it is a member of through memberships that `follows` accepts, nearest first.
    pub fn roles_of(&self, role: Oid, follows: fn(&Membership) -> bool) -> Vec<Oid> {
        let (mut roles, mut next) = (vec![role], 0);
        let database_owner = self.database(self.current_database()).map(|database| database.owner);
        while let Some(&member) = roles.get(next) {
            let granted =
                self.role(member).into_iter().flat_map(|it| &it.memberships).filter(|it| follows(it)).map(|it| it.role);
            for role in granted.chain((Some(member) == database_owner).then_some(oids::DATABASE_OWNER)) {
                if !roles.contains(&role) {
                    roles.push(role);
                }
            }
            next += 1;
        }
        roles
    }

    /// Whether `member` has the privileges of `role` without SET ROLE.
    pub fn has_privileges_of(&self, member: Oid, role: Oid) -> bool {
        member == role || self.is_superuser(member) || self.roles_of(member, |it| it.inherit).contains(&role)
    }

    pub fn may_set_role(&self, member: Oid, role: Oid) -> bool {
        self.is_superuser(member) || self.roles_of(member, |it| it.set).contains(&role)
    }

    /// The role in whose name `member` may grant `role` to others.
    pub fn administrator(&self, member: Oid, role: Oid) -> Option<Oid> {
        if self.is_superuser(member) {
            return Some(oids::BOOTSTRAP_ROLE);
        }
        let administers =
            |&own: &Oid| self.role(own).is_some_and(|own| own.memberships.iter().any(|it| it.role == role && it.admin));
        self.roles_of(member, |it| it.inherit).into_iter().find(administers)
    }
}
