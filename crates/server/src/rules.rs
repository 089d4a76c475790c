//! Who may connect, and how: the format of `pg_hba.conf`. The first rule that matches decides.

use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;

use base::{Error, Result, error};
use session::{HBA_MARKER_FILE, Setting, Settings};
use types::{Array, Type, Value};

use crate::ident::IdentMaps;
use crate::proof::Proof;

pub(crate) struct HbaRules {
    rules: Vec<Rule>,
    pub maps: IdentMaps,
}

struct Rule {
    kind: String,
    /// `None` for a Unix socket.
    network: Option<Network>,
    wants_tls: Option<bool>,
    databases: Vec<Word>,
    users: Vec<Word>,
    proof: Proof,
    /// As they were written.
    options: Vec<String>,
}

#[derive(Clone, Copy)]
enum Network {
    All,
    Loopback,
    SameHost,
    Masked(IpAddr, u128),
}

#[derive(Default)]
pub(crate) struct Word {
    pub text: String,
    /// A quoted word is no keyword.
    is_quoted: bool,
}

impl Word {
    pub fn keyword(&self) -> &str {
        if self.is_quoted { "" } else { &self.text }
    }

    pub fn covers_user(&self, &Request { user, is_member_of, .. }: &Request) -> bool {
        self.keyword() == "all" || self.keyword().strip_prefix('+').map_or(self.text == user, is_member_of)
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

/// The file of rules, with its contents. `None` if there is none, and the defaults hold. But once there has been a file, its
/// absence is an error: it may have kept out those whom the defaults admit.
fn read_file(settings: &Settings) -> Result<Option<(PathBuf, String)>> {
    let path = settings.path(Setting::HbaFile);
    let is_expected =
        !settings.is_default(Setting::HbaFile) || marker(settings).exists() || path.symlink_metadata().is_ok();
    if settings.get(Setting::HbaFile).as_str().is_empty() || !is_expected {
        return Ok(None);
    }
    let bytes = fs::read(&path).map_err(|cause| {
        Error::io(format_args!("read \"{}\"", path.display()), &cause)
            .hint("To go by the default rules, set hba_file = ''.")
    })?;
    Ok(Some((path, String::from_utf8_lossy(&bytes).into_owned())))
}

fn marker(settings: &Settings) -> PathBuf {
    settings.path(Setting::DataDirectory).join(HBA_MARKER_FILE)
}

impl HbaRules {
    /// With no file, clients on this machine go by the method `nearby`, and others need TLS and a password.
    pub fn load(settings: &Settings, nearby: &str) -> Result<HbaRules> {
        let Some((path, text)) = read_file(settings)? else {
            return Ok(HbaRules::parse(&default_rules(nearby)).expect("the default rules are valid"));
        };
        let mut loaded = HbaRules::parse(&text)
            .map_err(|(line, fault)| error!(CONFIG_FILE_ERROR, "line {line} of \"{}\": {fault}", path.display()))?;
        if loaded.rules.iter().any(|rule| rule.proof.map.is_some()) {
            loaded.maps = IdentMaps::load(settings)?;
        }
        let marker = marker(settings);
        if !marker.exists() {
            base::write_private_file(&marker, b"")
                .map_err(|cause| Error::io(format_args!("write \"{}\"", marker.display()), &cause))?;
        }
        Ok(loaded)
    }

    fn parse(text: &str) -> Result<HbaRules, (usize, String)> {
        let mut rules = Vec::new();
        for (number, fields) in lines_of(text) {
            rules.extend(Rule::parse(fields).map_err(|fault| (number, fault))?);
        }
        if rules.is_empty() {
            return Err((1, "the file has no rules".to_owned()));
        }
        Ok(HbaRules { rules, maps: IdentMaps::default() })
    }

    pub fn proof_for(&self, request: &Request) -> Option<&Proof> {
        self.rules.iter().find(|rule| rule.has_database(request) && rule.has_client(request)).map(|rule| &rule.proof)
    }

    /// Whether a client that logs in by `proof` may make backups. If there are `replication` lines, the first that matches
    /// must accept that proof.
    pub fn admit_backup(&self, request: &Request, proof: &Proof) -> bool {
        let is_for_replication = |rule: &&Rule| rule.databases.iter().any(|word| word.keyword() == "replication");
        let mut rules = self.rules.iter().filter(is_for_replication).peekable();
        rules.peek().is_none()
            || rules.find(|rule| rule.has_client(request)).is_some_and(|rule| proof.implies(&rule.proof))
    }
}

/// The rows of `pg_hba_file_rules`. The default rules have no file and no line.
pub(crate) fn describe(settings: &Settings, nearby: &str) -> Result<Vec<Vec<Value>>> {
    const COLUMNS_OF_RULE: usize = 7;
    let (path, text) = read_file(settings)?.unzip();
    let (file, mut number, mut rows) = (path.map(|path| path.display().to_string()), 0, Vec::new());
    for (line, fields) in lines_of(&text.unwrap_or_else(|| default_rules(nearby))) {
        let Some(rule) = Rule::parse(fields).transpose() else { continue };
        number += i32::from(rule.is_ok());
        let mut row = vec![
            rule.is_ok().then_some(number).into(),
            file.as_deref().into(),
            file.as_ref().map(|_| line as i32).into(),
        ];
        row.extend(rule.as_ref().map_or([const { Value::Null }; COLUMNS_OF_RULE], Rule::columns));
        row.push(rule.err().into());
        rows.push(row);
    }
    Ok(rows)
}

/// The lines that have any fields, each with its number. A backslash at the end of one joins the next to it.
pub(crate) fn lines_of(text: &str) -> Vec<(usize, Vec<Vec<Word>>)> {
    let (mut all, mut lines) = (Vec::new(), (1..).zip(text.trim_start_matches('\u{FEFF}').lines()));
    while let Some((number, first)) = lines.next() {
        let mut line = first.to_owned();
        while line.ends_with('\\') {
            line.pop();
            line.extend(lines.next().map(|(_, more)| more));
        }
        all.push((number, fields(&line)));
    }
    all.retain(|(_, fields)| !fields.is_empty());
    all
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
        let method = next("method")?;
        let options = Vec::from_iter(fields.flatten().map(|word| word.text));
        let proof = Proof::parse(&kind, &method, &options)?;
        Ok(Some(Rule { kind, network, wants_tls, databases, users, proof, options }))
    }

    /// From `type` to `options`.
    fn columns(&self) -> [Value; 7] {
        let list = |items: Vec<&str>| {
            (!items.is_empty()).then(|| Array::new(Type::TEXT.def(), items.into_iter().map(Value::from).collect()))
        };
        let words = |words: &[Word]| list(words.iter().map(|word| &*word.text).collect());
        let (address, mask) = match self.network {
            None => (None, None),
            Some(Network::All) => (Some("all".to_owned()), None),
            Some(Network::Loopback) => (Some("localhost".to_owned()), None),
            Some(Network::SameHost) => (Some("samehost".to_owned()), None),
            Some(Network::Masked(address, mask)) => {
                let mask =
                    if address.is_ipv4() { IpAddr::V4(((mask >> 96) as u32).into()) } else { IpAddr::V6(mask.into()) };
                (Some(address.to_string()), Some(mask.to_string()))
            }
        };
        [
            self.kind.as_str().into(),
            words(&self.databases).into(),
            words(&self.users).into(),
            address.into(),
            mask.into(),
            self.proof.method.name().into(),
            list(self.options.iter().map(String::as_str).collect()).into(),
        ]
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

    fn has_client(&self, request: &Request) -> bool {
        let Request { addresses, is_encrypted, .. } = *request;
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
        let is_user = |word: &Word| word.covers_user(request);
        is_from && self.wants_tls.is_none_or(|wanted| wanted == is_encrypted) && self.users.iter().any(is_user)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::Method::*;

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
            assert_eq!(rules.proof_for(&request).map(|proof| proof.method), expected, "{address}");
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
                rules.proof_for(&Request { addresses, is_encrypted, user, database, is_member_of }).map(|it| it.method),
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
            ("local replication ann peer map=other", false),
            ("local replication all reject", false),
        ] {
            let rules = HbaRules::parse(&format!("local all all peer\n{line}")).unwrap();
            assert_eq!(rules.admit_backup(&request, rules.proof_for(&request).unwrap()), expected, "{line}");
        }
    }

    #[test]
    fn what_is_not_understood_is_refused_with_its_line() {
        for bad in [
            "host all all 1.2.3.4/33 trust",
            "host all all example.org trust",
            "host all all all peer",
            "local all",
            "local all all trust map=x",
            "local @list all trust",
            "host all all all cert",
            "host all all all trust clientcert=verify-ca",
            "hostssl all all all cert clientcert=verify-ca",
            "hostssl all all all trust clientcert=1",
        ] {
            assert_eq!(
                HbaRules::parse(&format!("local all all trust\n{bad}")).err().map(|fault| fault.0),
                Some(2),
                "{bad}"
            );
        }
    }
}
