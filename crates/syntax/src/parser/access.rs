//! Roles, GRANT and REVOKE.

use base::Result;

use super::{Parser, syntax_error};
use crate::Keyword::*;
use crate::ast::{self, *};

const FLAGS: [&str; 7] = ["superuser", "createdb", "createrole", "inherit", "login", "replication", "bypassrls"];

impl<'a> Parser<'a> {
    /// `None`, with nothing consumed, if it is another kind of statement.
    pub(super) fn access_command(&mut self) -> Result<Option<AccessCommand<'a>>> {
        let is_mapping =
            self.keyword_of(self.peek(2)) == Some(MAPPING) && matches!(self.keyword_of(self.peek(3)), Some(FOR | IF));
        let (first, second) = (self.keyword, self.next_keyword());
        let parse: fn(&mut Self) -> Result<AccessCommand<'a>> = match (first, second) {
            (Some(GRANT | REVOKE), _) => return self.grant().map(Some),
            _ if is_mapping => return Ok(None),
            (Some(CREATE), Some(ROLE | GROUP)) => |p| p.create_role(false),
            (Some(CREATE), Some(USER)) => |p| p.create_role(true),
            (Some(ALTER), Some(ROLE | USER | GROUP)) if self.keyword_of(self.peek(3)) != Some(RENAME) => {
                Self::alter_role
            }
            (Some(DROP), Some(ROLE | USER | GROUP)) => {
                |p| Ok(AccessCommand::DropRole { if_exists: p.if_exists(), names: p.list(Self::role)? })
            }
            (Some(ALTER), Some(DEFAULT)) => Self::default_privileges,
            (Some(REASSIGN), Some(OWNED)) => |p| {
                let roles = p.expect(BY).and_then(|()| p.list(Self::role))?;
                p.expect(TO).and_then(|()| p.role()).map(|new_owner| AccessCommand::ReassignOwned(roles, new_owner))
            },
            (Some(DROP), Some(OWNED)) => |p| {
                Ok(AccessCommand::DropOwned {
                    roles: p.expect(BY).and_then(|()| p.list(Self::role))?,
                    cascade: p.cascade(),
                })
            },
            _ => return Ok(None),
        };
        self.advance();
        self.advance();
        parse(self).map(Some)
    }

    pub(super) fn role(&mut self) -> Result<RoleName<'a>> {
        if let Some(special) =
            self.eat_one_of(&[(CURRENT_USER, None), (CURRENT_ROLE, None), (SESSION_USER, Some(ast::SESSION_ROLE))])
        {
            return Ok(special);
        }
        self.require(self.at_unreserved_word())?;
        Ok(Some(self.label()?.name))
    }

    fn create_role(&mut self, is_user: bool) -> Result<AccessCommand<'a>> {
        let offset = self.offset();
        let name = self.role()?.filter(|&name| name != ast::SESSION_ROLE);
        let name = name.ok_or_else(|| {
            base::error!(RESERVED_NAME, "{} cannot be used as a role name here", self.text_since(offset)).at(offset)
        })?;
        let mut options = self.role_options(true)?;
        if is_user && !options.iter().any(|option| matches!(option, RoleOption::Flag("login", _))) {
            options = self.slice(&[options, &[RoleOption::Flag("login", true)]].concat());
        }
        Ok(AccessCommand::CreateRole(name, options))
    }

    fn alter_role(&mut self) -> Result<AccessCommand<'a>> {
        let role = (!self.eat(ALL)).then(|| self.role()).transpose()?;
        let database = self.eat_phrase(&[IN, DATABASE])?.then(|| self.name()).transpose()?;
        match (self.setting_change()?, role, database) {
            (Some(change), ..) => Ok(AccessCommand::SetForRole { role, database, change }),
            (None, Some(role), None) => Ok(AccessCommand::AlterRole(role, self.role_options(false)?)),
            _ => Err(self.unexpected()),
        }
    }

    fn role_options(&mut self, is_new: bool) -> Result<&'a [RoleOption<'a>]> {
        let mut options = self.vec();
        self.eat(WITH);
        while !self.at_statement_end() {
            if is_new && self.eat(SYSID) {
                self.small_integer()?;
                continue;
            }
            options.push(match () {
                () if self.eat_pair(ENCRYPTED, PASSWORD) || self.eat(PASSWORD) => {
                    RoleOption::Password((!self.eat(NULL)).then(|| self.string()).transpose()?)
                }
                () if self.eat_phrase(&[CONNECTION, LIMIT])? => RoleOption::ConnectionLimit(self.signed_number()?),
                () if self.eat_phrase(&[VALID, UNTIL])? => RoleOption::ValidUntil(self.string()?),
                () if self.eat_pair(ADD, USER) || self.eat(USER) || (is_new && self.eat(ROLE)) => {
                    RoleOption::Members(self.list(Self::role)?)
                }
                () if !is_new && self.eat_pair(DROP, USER) => RoleOption::DropMembers(self.list(Self::role)?),
                () if is_new && self.eat(ADMIN) => RoleOption::Administrators(self.list(Self::role)?),
                () if is_new && (self.eat_pair(IN, ROLE) || self.eat_pair(IN, GROUP)) => {
                    RoleOption::MemberOf(self.list(Self::role)?)
                }
                () => {
                    let Ident { name, offset } = self.label()?;
                    let (flag, is_on) = name.strip_prefix("no").map_or((name, true), |flag| (flag, false));
                    if !FLAGS.contains(&flag) {
                        return Err(syntax_error(format!("unrecognized role option \"{name}\""), offset));
                    }
                    RoleOption::Flag(flag, is_on)
                }
            });
        }
        Ok(options.into_bump_slice())
    }

    /// Parses a GRANT or a REVOKE up to the end of its list of privileges or roles.
    fn grant_head(&mut self) -> Result<Grant<'a>> {
        let revokes = self.expect_one_of(&[(GRANT, false), (REVOKE, true)])?;
        let mut options = &[][..];
        if revokes && self.next_keyword() == Some(OPTION) {
            let name = self.label()?.name;
            options = self.expect_phrase(&[OPTION, FOR]).map(|()| self.slice(&[(name, false)]))?;
        }
        let privileges = self.list(|p| {
            p.require(p.at_ident() || matches!(p.keyword, Some(ALL | SELECT | REFERENCES | CREATE)))?;
            let name = if p.eat_pair(ALTER, SYSTEM) {
                "alter system"
            } else if p.eat_pair(ALL, PRIVILEGES) {
                "all"
            } else {
                p.label()?.name
            };
            Ok((name, p.optional_columns()?))
        })?;
        Ok(Grant { revokes, privileges, grantees: &[], options, grantor: None, cascade: false })
    }

    fn grant_tail(&mut self, mut grant: Grant<'a>) -> Result<Grant<'a>> {
        self.expect(if grant.revokes { FROM } else { TO })?;
        grant.grantees = self.list(|p| {
            p.eat(GROUP);
            p.role()
        })?;
        if !grant.revokes && self.eat(WITH) {
            grant.options = self
                .list(|p| Ok((p.label()?.name, p.expect_one_of(&[(OPTION, true), (TRUE, true), (FALSE, false)])?)))?;
        }
        grant.grantor = self.eat_phrase(&[GRANTED, BY])?.then(|| self.role()).transpose()?;
        Ok(Grant { cascade: grant.revokes && self.cascade(), ..grant })
    }

    fn plural_kind(&mut self) -> Result<ObjectKind> {
        use ObjectKind::*;
        let kinds = [
            (TABLES, Table),
            (SEQUENCES, Sequence),
            (FUNCTIONS, Function),
            (PROCEDURES, Procedure),
            (ROUTINES, Routine),
            (TYPES, Type),
            (SCHEMAS, Schema),
        ];
        if self.eat_phrase(&[LARGE, OBJECTS])? {
            self.note_unsupported("a large object");
            return Ok(Table);
        }
        self.expect_one_of(&kinds)
    }

    fn grant(&mut self) -> Result<AccessCommand<'a>> {
        let head = self.grant_head()?;
        if !self.eat(ON) {
            return self.grant_tail(head).map(AccessCommand::Membership);
        }
        let names_a_table =
            matches!(self.next_keyword(), Some(TO | FROM)) || self.next_is_char(b',') || self.next_is_char(b'.');
        let word = self.keyword;
        let subject = match word {
            _ if self.eat(ALL) => Grantable::AllInSchemas(
                self.plural_kind()?,
                self.expect_phrase(&[IN, SCHEMA]).and_then(|()| self.list(Self::name))?,
            ),
            Some(FOREIGN | LANGUAGE | LARGE | PARAMETER) if !names_a_table => {
                self.skip_unsupported("privileged", "a privilege on this kind of object", Grantable::Objects(&[]))?
            }
            _ => {
                let kind =
                    if names_a_table || !self.at_object_kind(0) { ObjectKind::Table } else { self.object_kind()? };
                Grantable::Objects(self.list(|p| p.object_name(kind))?)
            }
        };
        self.grant_tail(head).map(|grant| AccessCommand::Privileges(grant, subject))
    }

    fn default_privileges(&mut self) -> Result<AccessCommand<'a>> {
        self.expect(PRIVILEGES)?;
        let (mut roles, mut schemas) = (&[][..], &[][..]);
        loop {
            if schemas.is_empty() && self.eat_phrase(&[IN, SCHEMA])? {
                schemas = self.list(Self::name)?;
            } else if roles.is_empty() && (self.eat_pair(FOR, ROLE) || self.eat_pair(FOR, USER)) {
                roles = self.list(Self::role)?;
            } else {
                let head = self.grant_head()?;
                let kind = self.expect(ON).and_then(|()| self.plural_kind())?;
                return Ok(AccessCommand::DefaultPrivileges { roles, schemas, kind, grant: self.grant_tail(head)? });
            }
        }
    }
}
