//! Who may connect, and how: the format of `pg_hba.conf`. The first rule that matches decides.

use std::fs;
use std::net::IpAddr;

use base::{Error, Result, error};
use session::{HBA_MARKER_FILE, Setting, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Trust,
    Password,
    /// The client's user on this machine must have the role's name.
    Peer,
    Reject,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Method::Trust => "trust",
            Method::Password => "scram-sha-256",
            Method::Peer => "peer",
            Method::Reject => "reject",
        }
    }
}

pub(crate) struct HbaRules(Vec<Rule>);

struct Rule {
    /// `None` for a Unix socket.
    network: Option<Network>,
    wants_tls: Option<bool>,
    databases: Vec<Word>,
    users: Vec<Word>,
    method: Method,
}

#[derive(Clone, Copy)]
enum Network {
    All,
    Loopback,
    SameHost,
    Masked(IpAddr, u128),
}

#[derive(Default)]
struct Word {
    text: String,
    /// A quoted word is no keyword.
    is_quoted: bool,
}

impl Word {
    fn keyword(&self) -> &str {
        if self.is_quoted { "" } else { &self.text }
    }
}

pub(crate) struct Request<'a> {
    /// The client's address and ours.
    pub addresses: Option<(IpAddr, IpAddr)>,
    pub is_encrypted: bool,
    pub user: &'a str,
    pub database: &'a str,
    pub is_member_of: &'a dyn Fn(&str) -> bool,
}

impl HbaRules {
    /// With no file, clients on this machine go by the method `nearby`, and others need TLS and a password. But once there
    /// has been a file, its absence is an error: it may have kept out those whom the defaults admit.
    pub fn load(settings: &Settings, nearby: &str) -> Result<HbaRules> {
        let (path, marker) =
            (settings.path(Setting::HbaFile), settings.path(Setting::DataDirectory).join(HBA_MARKER_FILE));
        let is_expected = !settings.is_default(Setting::HbaFile) || marker.exists() || path.symlink_metadata().is_ok();
        if settings.get(Setting::HbaFile).as_str().is_empty() || !is_expected {
            return Ok(HbaRules::parse(&default_rules(nearby)).expect("the default rules are valid"));
        }
        let bytes = fs::read(&path).map_err(|cause| {
            Error::io(format_args!("read \"{}\"", path.display()), &cause)
                .hint("To go by the default rules, set hba_file = ''.")
        })?;
        let rules = HbaRules::parse(&String::from_utf8_lossy(&bytes))
            .map_err(|(line, fault)| error!(CONFIG_FILE_ERROR, "line {line} of \"{}\": {fault}", path.display()))?;
        if !marker.exists() {
            base::write_private_file(&marker, b"")
                .map_err(|cause| Error::io(format_args!("write \"{}\"", marker.display()), &cause))?;
        }
        Ok(rules)
    }

    fn parse(text: &str) -> Result<HbaRules, (usize, String)> {
        let (mut rules, mut lines) = (Vec::new(), (1..).zip(text.trim_start_matches('\u{FEFF}').lines()));
        while let Some((number, first)) = lines.next() {
            let mut line = first.to_owned();
            while line.ends_with('\\') {
                line.pop();
                line.extend(lines.next().map(|(_, more)| more));
            }
            rules.extend(Rule::parse(fields(&line)).map_err(|fault| (number, fault))?);
        }
        if rules.is_empty() { Err((1, "the file has no rules".to_owned())) } else { Ok(HbaRules(rules)) }
    }

    pub fn method_for(&self, request: &Request) -> Option<Method> {
        self.0.iter().find(|rule| rule.has_database(request) && rule.has_client(request)).map(|rule| rule.method)
    }

    /// Whether a client that logs in by `method` may make backups. If there are `replication` lines, the first that matches
    /// must accept that method.
    pub fn admit_backup(&self, request: &Request, method: Method) -> bool {
        let is_for_replication = |rule: &&Rule| rule.databases.iter().any(|word| word.keyword() == "replication");
        let mut rules = self.0.iter().filter(is_for_replication).peekable();
        rules.peek().is_none()
            || rules
                .find(|rule| rule.has_client(request))
                .is_some_and(|rule| [Method::Trust, method].contains(&rule.method))
    }
}

fn default_rules(nearby: &str) -> String {
    format!("local all all {nearby}\nhost all all localhost {nearby}\nhostssl all all all scram-sha-256")
}

/// Splits a line into fields at blanks, and each field into words at commas.
fn fields(line: &str) -> Vec<Vec<Word>> {
    let (mut fields, mut is_in_quotes, mut is_in_word, mut goes_on) = (Vec::<Vec<Word>>::new(), false, false, false);
    for c in line.chars() {
        match c {
            '#' if !is_in_quotes => break,
            _ if !is_in_quotes && (c == ',' || c.is_whitespace()) => {
                (is_in_word, goes_on) = (false, goes_on || c == ',')
            }
            _ => {
                if !std::mem::replace(&mut is_in_word, true) {
                    match fields.last_mut() {
                        Some(field) if goes_on => field.push(Word::default()),
                        _ => fields.push(vec![Word::default()]),
                    }
                    goes_on = false;
                }
                let word = fields.last_mut().and_then(|field| field.last_mut()).expect("one has been begun");
                is_in_quotes ^= c == '"';
                word.is_quoted |= c == '"' && word.text.is_empty();
                word.text.extend(Some(c).filter(|&c| c != '"'));
            }
        }
    }
    fields
}

/// An IPv4 address has the high bits.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn network(text: &str, next: &mut dyn FnMut(&str) -> Result<String, String>) -> Result<Network, String> {
    let (address, length) = text.split_once('/').map_or((text, None), |(address, length)| (address, Some(length)));
    let address: IpAddr = match text {
        "all" => return Ok(Network::All),
        "localhost" => return Ok(Network::Loopback),
        "samehost" => return Ok(Network::SameHost),
        _ => {
            address.parse().map_err(|_| format!("\"{text}\" is no IP address, and names of hosts are not supported"))?
        }
    };
    let mask = match length {
        Some(length) => length
            .parse()
            .ok()
            .filter(|&length| length <= if address.is_ipv4() { 32 } else { 128 })
            .map(|length| !u128::MAX.unbounded_shr(length)),
        None => next("mask")?.parse::<IpAddr>().ok().filter(|mask| mask.is_ipv4() == address.is_ipv4()).map(bits),
    };
    Ok(Network::Masked(address, mask.ok_or_else(|| format!("\"{text}\" has no valid mask"))?))
}

impl Rule {
    /// `None` if the line has no rule that could ever match.
    fn parse(fields: Vec<Vec<Word>>) -> Result<Option<Rule>, String> {
        let mut fields = fields.into_iter();
        let Some(kind) = fields.next().map(|mut field| field.remove(0).text) else { return Ok(None) };
        let wants_tls = match &*kind {
            "local" | "host" | "hostnogssenc" => None,
            "hostssl" | "hostnossl" => Some(kind == "hostssl"),
            "hostgssenc" => return Ok(None),
            _ => return Err(format!("\"{kind}\" is not a supported type of connection")),
        };
        let (databases, users) = fields.next().zip(fields.next()).ok_or("the database or the user is missing")?;
        if let Some(word) =
            databases.iter().chain(&users).find(|word| word.keyword().starts_with('@') || word.text.starts_with('/'))
        {
            return Err(format!("\"{}\": lists in files and regular expressions are not supported", word.text));
        }
        let mut next = |what: &str| match fields.next().as_deref() {
            Some([only]) => Ok(only.text.clone()),
            _ => Err(format!("expected one {what}")),
        };
        let network = (kind != "local").then(|| network(&next("address")?, &mut next)).transpose()?;
        let method = match &*next("method")? {
            "trust" => Method::Trust,
            "reject" => Method::Reject,
            "scram-sha-256" | "md5" | "password" => Method::Password,
            "peer" | "ident" if network.is_none() => Method::Peer,
            other => return Err(format!("the method \"{other}\" is not supported for this type of connection")),
        };
        if fields.next().is_some() {
            return Err("options of a method are not supported".to_owned());
        }
        Ok(Some(Rule { network, wants_tls, databases, users, method }))
    }

    fn has_database(&self, &Request { user, database, is_member_of, .. }: &Request) -> bool {
        self.databases.iter().any(|word| match word.keyword() {
            "all" => true,
            "sameuser" => database == user,
            "samerole" | "samegroup" => is_member_of(database),
            "replication" => false,
            _ => word.text == database,
        })
    }

    fn has_client(&self, &Request { addresses, is_encrypted, user, is_member_of, .. }: &Request) -> bool {
        let is_from = match (self.network, addresses.map(|(theirs, ours)| (theirs.to_canonical(), ours.to_canonical())))
        {
            (None, None) | (Some(Network::All), Some(_)) => true,
            (Some(Network::Loopback), Some((theirs, _))) => theirs.is_loopback(),
            (Some(Network::SameHost), Some((theirs, ours))) => theirs == ours,
            (Some(Network::Masked(own, mask)), Some((theirs, _))) => {
                own.is_ipv4() == theirs.is_ipv4() && (bits(own) ^ bits(theirs)) & mask == 0
            }
            _ => false,
        };
        let is_user = |word: &Word| {
            word.keyword() == "all" || word.keyword().strip_prefix('+').map_or(word.text == user, is_member_of)
        };
        is_from && self.wants_tls.is_none_or(|wanted| wanted == is_encrypted) && self.users.iter().any(is_user)
    }
}

#[cfg(test)]
mod tests {
    use super::Method::*;
    use super::*;

    #[test]
    fn by_default_a_remote_client_needs_tls_and_a_password() {
        let rules = HbaRules::parse(&default_rules("trust")).unwrap();
        for (address, is_encrypted, expected) in [
            ("127.0.0.1", false, Some(Trust)),
            ("::ffff:127.0.0.1", false, Some(Trust)),
            ("192.0.2.1", false, None),
            ("192.0.2.1", true, Some(Password)),
            ("2001:db8::1", false, None),
            ("2001:db8::1", true, Some(Password)),
        ] {
            let (addresses, is_member_of) = (address.parse().ok().map(|it| (it, it)), &|_: &str| false);
            let request = Request { addresses, is_encrypted, user: "postgres", database: "postgres", is_member_of };
            assert_eq!(rules.method_for(&request), expected, "{address}");
        }
    }

    #[test]
    fn the_first_rule_that_matches_decides() {
        let text = "\u{FEFF}# note\r\nlocal sameuser all peer\r\nhost \"all\", shop \\\r\n +staff 10.1.0.0/16 trust # note\r\n\
            hostnossl all all 10.0.0.0 255.0.0.0 reject\r\nhost replication all all trust\r\nhostssl all \"a b\" ::/0 md5";
        let rules = HbaRules::parse(text).unwrap();
        for (address, is_encrypted, user, database, expected) in [
            ("", false, "ann", "ann", Some(Peer)),
            ("", false, "ann", "shop", None),
            ("10.1.2.3", false, "ann", "shop", Some(Trust)),
            ("::ffff:10.1.2.3", false, "ann", "all", Some(Trust)),
            ("10.1.2.3", false, "ann", "other", Some(Reject)),
            ("10.2.2.3", false, "ann", "shop", Some(Reject)),
            ("10.1.2.3", true, "bob", "replication", None),
            ("fe80::1", true, "a b", "shop", Some(Password)),
            ("11.0.0.1", true, "a b", "shop", None),
        ] {
            let (addresses, is_member_of) =
                (address.parse().ok().map(|it| (it, it)), &|group: &str| (user, group) == ("ann", "staff"));
            assert_eq!(
                rules.method_for(&Request { addresses, is_encrypted, user, database, is_member_of }),
                expected,
                "{address} {user} {database}"
            );
        }
    }

    #[test]
    fn replication_lines_decide_who_may_back_up() {
        let request =
            Request { addresses: None, is_encrypted: false, user: "ann", database: "shop", is_member_of: &|_| false };
        for (line, expected) in [
            ("", true),
            ("local replication ann peer", true),
            ("local replication,other all trust", true),
            ("local replication ann md5", false),
            ("local replication bob peer", false),
            ("local replication all reject", false),
        ] {
            let rules = HbaRules::parse(&format!("local all all peer\n{line}")).unwrap();
            assert_eq!(rules.admit_backup(&request, Peer), expected, "{line}");
        }
    }

    #[test]
    fn what_is_not_understood_is_refused_with_its_line() {
        for bad in [
            "host all all 1.2.3.4/33 trust",
            "host all all example.org trust",
            "host all all all peer",
            "local all",
            "local all all peer map=x",
            "local @list all trust",
            "hostssl all all all cert",
        ] {
            assert_eq!(
                HbaRules::parse(&format!("local all all trust\n{bad}")).err().map(|fault| fault.0),
                Some(2),
                "{bad}"
            );
        }
    }
}
