//! Roles and privileges.

use super::*;

/// `None` is the current role.
pub type RoleName<'a> = Option<&'a str>;
/// Stands for the role that logged in. No name is empty.
pub const SESSION_ROLE: &str = "";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessCommand<'a> {
    CreateRole(&'a str, &'a [RoleOption<'a>]),
    AlterRole(RoleName<'a>, &'a [RoleOption<'a>]),
    /// `ALTER ROLE ... SET`. With no role, the setting is for all roles.
    SetForRole {
        role: Option<RoleName<'a>>,
        database: Option<&'a str>,
        change: SettingChange<'a>,
    },
    DropRole {
        names: &'a [RoleName<'a>],
        if_exists: bool,
    },
    Privileges(Grant<'a>, Grantable<'a>),
    DefaultPrivileges {
        roles: &'a [RoleName<'a>],
        schemas: &'a [&'a str],
        kind: ObjectKind,
        grant: Grant<'a>,
    },
    /// `GRANT role TO role`, or its REVOKE. The granted roles are in the place of the privileges.
    Membership(Grant<'a>),
    ReassignOwned(&'a [RoleName<'a>], RoleName<'a>),
    DropOwned {
        roles: &'a [RoleName<'a>],
        cascade: bool,
    },
}

impl AccessCommand<'_> {
    pub fn tag(&self) -> &'static str {
        match self {
            Self::CreateRole(..) => "CREATE ROLE",
            Self::AlterRole(..) | Self::SetForRole { .. } => "ALTER ROLE",
            Self::DropRole { .. } => "DROP ROLE",
            Self::Privileges(Grant { revokes: false, .. }, _) => "GRANT",
            Self::Privileges(..) => "REVOKE",
            Self::DefaultPrivileges { .. } => "ALTER DEFAULT PRIVILEGES",
            Self::Membership(Grant { revokes: false, .. }) => "GRANT ROLE",
            Self::Membership(_) => "REVOKE ROLE",
            Self::ReassignOwned(..) => "REASSIGN OWNED",
            Self::DropOwned { .. } => "DROP OWNED",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoleOption<'a> {
    /// An attribute such as `login`, and whether it is on: `NOLOGIN` is `("login", false)`.
    Flag(&'a str, bool),
    Password(Option<&'a str>),
    ConnectionLimit(&'a str),
    ValidUntil(&'a str),
    MemberOf(&'a [RoleName<'a>]),
    Members(&'a [RoleName<'a>]),
    Administrators(&'a [RoleName<'a>]),
    /// `ALTER GROUP … DROP USER`
    DropMembers(&'a [RoleName<'a>]),
}

/// A GRANT, or a REVOKE.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grant<'a> {
    pub revokes: bool,
    /// Each with any columns that it is for. `ALL` arrives as `all`.
    pub privileges: &'a [(&'a str, &'a [Ident<'a>])],
    pub grantees: &'a [RoleName<'a>],
    /// `grant`, `admin`, `inherit` or `set`, with a value. A REVOKE that has one takes away only that.
    pub options: &'a [(&'a str, bool)],
    pub grantor: Option<RoleName<'a>>,
    pub cascade: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grantable<'a> {
    Objects(&'a [ObjectName<'a>]),
    AllInSchemas(ObjectKind, &'a [&'a str]),
}
