//! `aclitem`: what one role has granted another, such as `app=r*w/owner`. A value is its canonical text.

use std::fmt::{self, Write};

use base::{Error, Oid, Result, bail, error};

use crate::def::{IoFunctions, is_space};
use crate::{Array, Env, ObjectKind, Value};

/// The privileges in the order of their bits, each with its letter.
#[rustfmt::skip]
const PRIVILEGES: [(char, &str); 15] = [
    ('a', "INSERT"), ('r', "SELECT"), ('w', "UPDATE"), ('d', "DELETE"), ('D', "TRUNCATE"), ('x', "REFERENCES"), ('t', "TRIGGER"),
    ('X', "EXECUTE"), ('U', "USAGE"), ('C', "CREATE"), ('T', "TEMPORARY"), ('c', "CONNECT"), ('s', "SET"), ('A', "ALTER SYSTEM"),
    ('m', "MAINTAIN"),
];

/// The grantor of an item that names none.
const BOOTSTRAP_ROLE: Oid = Oid(10);

#[derive(Default)]
pub struct AclItem {
    /// Empty for PUBLIC.
    pub grantee: String,
    pub grantor: String,
    privileges: u16,
    /// The privileges that the grantee may pass on.
    options: u16,
}

impl AclItem {
    /// An item that grants nothing yet.
    pub fn new(grantee: String, grantor: String) -> AclItem {
        AclItem { grantee, grantor, ..AclItem::default() }
    }

    /// Reads the syntax alone: the roles need not exist, and the grantor is empty if it is left out.
    pub fn parse(text: &str) -> Result<AclItem> {
        let mut rest = text;
        let mut item = AclItem::new(take_name(&mut rest), String::new());
        if !rest.starts_with('=') {
            if !matches!(&*item.grantee, "group" | "user") {
                return Err(invalid(format!("unrecognized key word: \"{}\"", item.grantee))
                    .hint("ACL key word must be \"group\" or \"user\"."));
            }
            item.grantee = take_name(&mut rest);
            if item.grantee.is_empty() {
                return Err(invalid("missing name").hint("A name must follow the \"group\" or \"user\" key word."));
            }
        }
        rest = rest.strip_prefix('=').ok_or_else(|| invalid("missing \"=\" sign"))?;
        let end = rest.find(|c: char| !c.is_ascii_alphabetic() && c != '*').unwrap_or(rest.len());
        let mut last = 0;
        for letter in rest[..end].chars() {
            match PRIVILEGES.iter().position(|it| it.0 == letter) {
                Some(bit) => last = 1 << bit,
                None if letter == '*' => item.options |= last,
                None => {
                    let letters = String::from_iter(PRIVILEGES.map(|it| it.0));
                    return Err(invalid(format!("invalid mode character: must be one of \"{letters}\"")));
                }
            }
            item.privileges |= last;
        }
        rest = &rest[end..];
        if let Some(after_slash) = rest.strip_prefix('/') {
            rest = after_slash;
            item.grantor = take_name(&mut rest);
            if item.grantor.is_empty() {
                return Err(invalid("a name must follow the \"/\" sign"));
            }
        }
        if !rest.chars().all(is_space) {
            return Err(invalid("extra garbage at the end of the ACL specification"));
        }
        Ok(item)
    }

    /// The items of an access control list.
    pub fn list(acl: &Array) -> Result<Vec<AclItem>> {
        if acl.dims.len() > 1 {
            bail!(INVALID_PARAMETER_VALUE, "ACL arrays must be one-dimensional");
        } else if acl.items.iter().any(Value::is_null) {
            bail!(NULL_VALUE_NOT_ALLOWED, "ACL arrays must not contain null values");
        }
        acl.items.iter().map(|item| runtime::yield_point().and_then(|()| AclItem::parse(item.as_str()))).collect()
    }

    /// Adds a privilege by its name.
    pub fn grant(&mut self, name: &str, is_grantable: bool) -> Result<()> {
        let full = if name.eq_ignore_ascii_case("temp") { "temporary" } else { name };
        let Some(bit) = PRIVILEGES.iter().position(|it| it.1.eq_ignore_ascii_case(full)) else {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{name}\"");
        };
        self.privileges |= 1 << bit;
        self.options |= u16::from(is_grantable) << bit;
        Ok(())
    }

    /// The name of each privilege, and whether it may be passed on.
    pub fn privileges(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.bits().map(|bit| (PRIVILEGES[bit].1, self.options >> bit & 1 == 1))
    }

    /// Whether it grants all that `other` does, from and to the same roles.
    pub fn contains(&self, other: &AclItem) -> bool {
        (&self.grantee, &self.grantor) == (&other.grantee, &other.grantor)
            && other.privileges & !self.privileges == 0
            && other.options & !self.options == 0
    }

    fn bits(&self) -> impl Iterator<Item = usize> {
        (0..PRIVILEGES.len()).filter(|bit| self.privileges >> bit & 1 == 1)
    }
}

impl fmt::Display for AclItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write_name = |f: &mut fmt::Formatter<'_>, name: &str| {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            f.write_str(&if is_plain { name.to_owned() } else { quoted(name) })
        };
        write_name(f, &self.grantee)?;
        f.write_char('=')?;
        for bit in self.bits() {
            f.write_char(PRIVILEGES[bit].0)?;
            if self.options >> bit & 1 == 1 {
                f.write_char('*')?;
            }
        }
        f.write_char('/')?;
        write_name(f, &self.grantor)
    }
}

impl From<AclItem> for Value {
    fn from(item: AclItem) -> Value {
        item.to_string().into()
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(base::SqlState::INVALID_TEXT_REPRESENTATION, message)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Takes a role's name, which may be empty or quoted, and the blanks around it. Its case is kept.
fn take_name(rest: &mut &str) -> String {
    let (mut name, mut is_quoted) = (String::new(), false);
    *rest = rest.trim_start_matches(is_space);
    while let Some(c) = rest.chars().next() {
        if is_quoted && rest.starts_with("\"\"") {
            name.push('"');
            *rest = &rest[1..];
        } else if c == '"' {
            is_quoted = !is_quoted;
        } else if is_quoted || c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii() {
            name.push(c);
        } else {
            break;
        }
        *rest = &rest[c.len_utf8()..];
    }
    *rest = rest.trim_start_matches(is_space);
    name
}

fn input(text: &str, env: &dyn Env) -> Result<AclItem> {
    let mut item = AclItem::parse(text)?;
    for name in [&item.grantee, &item.grantor] {
        if name.len() > crate::string::MAX_NAME_BYTES {
            bail!(NAME_TOO_LONG, "identifier too long");
        } else if !name.is_empty() {
            env.object_oid(ObjectKind::Role, &quoted(name))?;
        }
    }
    if item.grantor.is_empty() {
        item.grantor = take_name(&mut &*env.object_name(ObjectKind::Role, BOOTSTRAP_ROLE).unwrap_or_default());
    }
    Ok(item)
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, env, slot| input(text, env).map(|item| *slot = item.into()),
    receive: |_, _, _| Err(error!(UNDEFINED_FUNCTION, "no binary input function available for type aclitem")),
    send: |_, _, _| Err(error!(UNDEFINED_FUNCTION, "no binary output function available for type aclitem")),
    ..crate::string::TEXT
};
