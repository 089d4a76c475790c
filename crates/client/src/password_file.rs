//! libpq's `.pgpass`: lines of `host:port:database:user:password`, in which `*` matches anything.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// `wanted` is the host, the port, the database and the user.
pub(crate) fn look_up(path: &Path, wanted: [&str; 4]) -> Option<String> {
    if path.metadata().ok()?.mode() & 0o077 != 0 {
        eprintln!("WARNING: others can read the password file {path:?}, so it is not used: give it the mode 0600");
        return None;
    }
    find(&String::from_utf8_lossy(&std::fs::read(path).ok()?), wanted)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.trim_start_matches('\u{FEFF}').lines().filter(|line| !line.starts_with('#'));
    let is_match =
        |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
    lines
        .map(fields)
        .filter(|fields| fields.len() > wanted.len())
        .find(is_match)
        .map(|mut it| it.swap_remove(wanted.len()))
}

/// A backslash keeps a colon within its field.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(chars.next().unwrap_or(c)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let text = "# note\r\nshort:*\r\n\\:\\:1:5432:*:ann:a\\:b\\\\\r\n*:*:shop:*:other\r\n";
        let find = |host, database| super::find(text, [host, "5432", database, "ann"]);
        assert_eq!(
            [find("::1", "shop"), find("db", "shop"), find("db", "x")],
            [Some("a:b\\".into()), Some("other".into()), None]
        );
    }
}
