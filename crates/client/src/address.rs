//! Where a server is: a URL, with libpq's environment variables for what it leaves out.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use base::{Error, Result, bail, error};

use crate::Connection;

/// Each parameter, its variable and its default.
const PARAMETERS: [(&str, &str, &str); 11] = [
    ("host", "PGHOST", "127.0.0.1"),
    ("port", "PGPORT", "5432"),
    ("user", "PGUSER", "postgres"),
    ("dbname", "PGDATABASE", ""),
    ("password", "PGPASSWORD", ""),
    ("sslmode", "PGSSLMODE", "prefer"),
    ("sslrootcert", "PGSSLROOTCERT", ""),
    ("channel_binding", "PGCHANNELBINDING", "prefer"),
    ("options", "PGOPTIONS", ""),
    ("application_name", "PGAPPNAME", "trunkline"),
    ("connect_timeout", "PGCONNECT_TIMEOUT", "30"),
];

#[derive(Clone)]
pub struct Address(BTreeMap<&'static str, String>);

impl Address {
    /// No error repeats the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Address> {
        let Some(rest) = url.strip_prefix("postgresql://").or_else(|| url.strip_prefix("postgres://")) else {
            bail!(INVALID_PARAMETER_VALUE, "a URL looks like postgresql://user:password@host:port/database");
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = place.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((place, ""));
        let named = [
            ("host", host.trim_matches(['[', ']'])),
            ("port", port),
            ("user", user),
            ("password", password),
            ("dbname", database),
        ];
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let mut address = Address(
            PARAMETERS
                .map(|(name, variable, default)| (name, std::env::var(variable).unwrap_or(default.into())))
                .into(),
        );
        for (name, value) in named.into_iter().filter(|(_, value)| !value.is_empty()).chain(pairs) {
            *address
                .0
                .get_mut(name)
                .ok_or_else(|| Error::unsupported(format_args!("the URL parameter \"{name}\"")))? = unescape(value)?;
        }
        let modes = ["disable", "prefer", "require", "allow", "verify-ca", "verify-full"];
        for (name, allowed) in [("sslmode", &modes[..]), ("channel_binding", &modes[..3])] {
            if !allowed.contains(&address.get(name)) {
                bail!(INVALID_PARAMETER_VALUE, "{name} must be one of {}", allowed.join(", "));
            }
        }
        Ok(address)
    }

    pub(crate) fn get(&self, name: &str) -> &str {
        &self.0[name]
    }

    pub(crate) fn number(&self, name: &str) -> Result<u16> {
        self.get(name).parse().map_err(|_| error!(INVALID_PARAMETER_VALUE, "{name} must be a number up to 65535"))
    }

    /// Asks for the password at a terminal if it is needed, and remembers it.
    pub(crate) fn password(&mut self) -> Result<&str> {
        if self.get("password").is_empty() {
            if !std::io::stdin().is_terminal() {
                bail!(INVALID_PASSWORD, "the server wants a password: put it in the URL or in PGPASSWORD");
            }
            let typed =
                rpassword::prompt_password(format!("Password for {} at {}: ", self.get("user"), self.get("host")));
            self.0.insert("password", typed.map_err(|cause| Error::io("read the password", &cause))?);
        }
        Ok(self.get("password"))
    }

    pub fn connect(&mut self) -> Result<Connection> {
        crate::login::log_in(self)
    }

    /// Takes one of PostgreSQL's programs to the same place, with no password among its arguments.
    pub fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        PARAMETERS
            .into_iter()
            .map(|(name, variable, _)| (variable, self.get(name)))
            .filter(|(_, value)| !value.is_empty())
    }
}

fn unescape(text: &str) -> Result<String> {
    let decode = || {
        let mut parts = text.split('%');
        let mut bytes = Vec::from(parts.next()?);
        for part in parts {
            let (digits, rest) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(digits, 16).ok().filter(|&byte| byte != 0)?);
            bytes.extend(rest.bytes());
        }
        String::from_utf8(bytes).ok()
    };
    decode().ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "the URL has a bad % escape"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_taken_apart() {
        let address = Address::parse("postgres://a%20b:p%40ss:@[::1]:6000/shop?sslmode=require").unwrap();
        assert_eq!(
            ["user", "password", "host", "port", "dbname", "sslmode"].map(|name| address.get(name)),
            ["a b", "p@ss:", "::1", "6000", "shop", "require"]
        );
        for bad in ["mysql://h", "postgres://h/%0", "postgres://h?sslmode=maybe", "postgres://h?sslcert=x"] {
            assert!(Address::parse(bad).is_err(), "{bad}");
        }
    }
}
