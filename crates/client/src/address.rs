//! Where a server is: a URL, with libpq's environment variables for what it leaves out.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use base::{Error, Result, bail, error};

use crate::{Connection, password_file};

/// Each parameter, its variable and its default.
const PARAMETERS: [(&str, &str, &str); 12] = [
    ("host", "PGHOST", "127.0.0.1"),
    ("port", "PGPORT", "5432"),
    ("user", "PGUSER", "postgres"),
    ("dbname", "PGDATABASE", ""),
    ("password", "PGPASSWORD", ""),
    ("passfile", "PGPASSFILE", ""),
    ("sslmode", "PGSSLMODE", "prefer"),
    ("sslrootcert", "PGSSLROOTCERT", ""),
    ("channel_binding", "PGCHANNELBINDING", "prefer"),
    ("options", "PGOPTIONS", ""),
    ("application_name", "PGAPPNAME", "trunkline"),
    ("connect_timeout", "PGCONNECT_TIMEOUT", "30"),
];

const ESCAPING: &str = "In a password or a name, write @ as %40, / as %2F, ? as %3F and % as %25.";

#[derive(Clone)]
pub struct Address(BTreeMap<&'static str, String>);

impl Address {
    /// Parses a URL. No error quotes any of it, since it may hold a password.
    pub fn parse(url: &str) -> Result<Address> {
        let from_environment =
            PARAMETERS.map(|(name, variable, default)| (name, std::env::var(variable).unwrap_or(default.into())));
        Address(from_environment.into()).with(parameters_of(url)?)
    }

    fn with(&self, parameters: Vec<(String, String)>) -> Result<Address> {
        let mut address = self.clone();
        for (name, value) in parameters {
            let Some(slot) = address.0.get_mut(&*name) else {
                let known = PARAMETERS.map(|(name, ..)| name).join(", ");
                return Err(
                    Error::unsupported("a parameter of the URL").hint(format!("It may have {known}. {ESCAPING}"))
                );
            };
            *slot = value;
        }
        let modes = ["disable", "prefer", "require", "allow", "verify-ca", "verify-full"];
        for (name, allowed) in [("sslmode", &modes[..]), ("channel_binding", &modes[..3])] {
            if !allowed.contains(&address.get(name)) {
                bail!(INVALID_PARAMETER_VALUE, "{name} must be one of {}", allowed.join(", "));
            }
        }
        Ok(address)
    }

    /// The address of another connection, with some parameters changed. As in psql, the password goes along only to the same
    /// user of the same server.
    pub fn moved(&self, parameters: Vec<(String, String)>) -> Result<Address> {
        let changes =
            |(name, value): &(String, String)| ["host", "port", "user"].contains(&&**name) && self.get(name) != value;
        let mut base = self.clone();
        if parameters.iter().any(changes) {
            base.0.insert("password", std::env::var("PGPASSWORD").unwrap_or_default());
        }
        base.with(parameters)
    }

    pub fn get(&self, name: &str) -> &str {
        &self.0[name]
    }

    pub(crate) fn number(&self, name: &str) -> Result<u16> {
        self.get(name).parse().map_err(|_| error!(INVALID_PARAMETER_VALUE, "{name} must be a number up to 65535"))
    }

    fn password_from_file(&self) -> Option<String> {
        let path = match self.get("passfile") {
            "" => std::env::home_dir()?.join(".pgpass"),
            path => path.into(),
        };
        let [host, port, database, user] = ["host", "port", "dbname", "user"].map(|name| self.get(name));
        let look_up =
            |host| password_file::look_up(&path, [host, port, if database.is_empty() { user } else { database }, user]);
        // That is what libpq calls its default host, and ours is the same machine.
        let is_local = host.starts_with('/') || host == "127.0.0.1";
        look_up(host).or_else(|| is_local.then(|| look_up("localhost"))?)
    }

    /// Looks for the password in the password file, or asks for it at a terminal, and remembers it.
    pub(crate) fn password(&mut self) -> Result<&str> {
        if self.get("password").is_empty()
            && let Some(found) = self.password_from_file()
        {
            self.0.insert("password", found);
        }
        if self.get("password").is_empty() {
            if !std::io::stdin().is_terminal() {
                bail!(
                    INVALID_PASSWORD,
                    "the server wants a password: put it in the URL, in PGPASSWORD or in ~/.pgpass"
                );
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

    /// Points one of PostgreSQL's programs at this server, with no password among its arguments.
    pub fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        PARAMETERS
            .into_iter()
            .map(|(name, variable, _)| (variable, self.get(name)))
            .filter(|(_, value)| !value.is_empty())
    }
}

/// The parameters of a URL, each with its value unescaped.
pub fn parameters_of(url: &str) -> Result<Vec<(String, String)>> {
    let Some(rest) = url.strip_prefix("postgresql://").or_else(|| url.strip_prefix("postgres://")) else {
        bail!(INVALID_PARAMETER_VALUE, "a URL looks like postgresql://user:password@host:port/database");
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    if database.contains('@') {
        // The password has a slash, and a part of it would be taken for the host.
        return Err(error!(INVALID_PARAMETER_VALUE, "the URL has an @ after a /").hint(ESCAPING));
    }
    let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (host, port) = place.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((place, ""));
    let host = host.trim_matches(['[', ']']);
    let named = [("host", host), ("port", port), ("user", user), ("password", password), ("dbname", database)];
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let all = named.into_iter().filter(|(_, value)| !value.is_empty()).chain(pairs);
    all.map(|(name, value)| Ok((name.to_owned(), unescape(value)?))).collect()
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
        for bad in ["postgres://u:77/77@h/db", "postgres://u:77?77@h/db", "postgres://u:a@77/77@h"] {
            assert!(Address::parse(bad).is_err_and(|error| !error.message.contains("77")), "{bad}");
        }
    }
}
