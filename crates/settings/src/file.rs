//! The format of `postgresql.conf`.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use base::{Error, Result, error};
use syntax::read_quoted;

const MAX_INCLUDE_DEPTH: usize = 10;

#[derive(Clone)]
pub struct SourceLine {
    pub file: PathBuf,
    pub line: usize,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of \"{}\"", self.line, self.file.display())
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub value: String,
    pub place: SourceLine,
}

/// Adds the entries of a file, and of those that it includes.
pub(crate) fn read(file: &Path, is_optional: bool, depth: usize, entries: &mut Vec<Entry>) -> Result<()> {
    let bytes = match fs::read(file) {
        Err(cause) if is_optional && cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        read => read.map_err(|cause| Error::io(format_args!("read \"{}\"", file.display()), &cause))?,
    };
    let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes);
    for (line, raw) in (1..).zip(bytes.split(|&byte| byte == b'\n')) {
        // A comment may be in any encoding.
        let text = String::from_utf8_lossy(raw);
        let is_garbled = |value: &str| value.contains(char::REPLACEMENT_CHARACTER) && text.as_bytes() != raw;
        let place = SourceLine { file: file.into(), line };
        if text.trim_start().chars().next().is_none_or(|first| first == '#') {
            continue;
        }
        let malformed =
            || error!(CONFIG_FILE_ERROR, "{place}: expected name = value, with quotes around a value that has spaces");
        let (name, value) =
            parse(&text).filter(|(_, value)| !value.contains('\0') && !is_garbled(value)).ok_or_else(malformed)?;
        let other = file.parent().unwrap_or(file).join(&value);
        match &*name {
            "include" | "include_if_exists" | "include_dir" if depth == MAX_INCLUDE_DEPTH => {
                return Err(error!(
                    CONFIG_FILE_ERROR,
                    "{place}: files are included more than {MAX_INCLUDE_DEPTH} deep"
                ));
            }
            "include" | "include_if_exists" => read(&other, name != "include", depth + 1, entries)?,
            "include_dir" => files_in(&other).iter().try_for_each(|file| read(file, false, depth + 1, entries))?,
            _ => entries.push(Entry { name, value, place }),
        }
    }
    Ok(())
}

/// The settings of a file that includes others, as one file. `None` if it includes none.
pub fn flattened(file: &Path) -> Result<Option<Vec<u8>>> {
    let mut entries = Vec::new();
    read(file, true, 0, &mut entries)?;
    let has_includes = entries.iter().any(|entry| entry.place.file != file);
    Ok(has_includes.then(|| entries.iter().flat_map(|entry| line(&entry.name, &entry.value).into_bytes()).collect()))
}

/// A directory that is not there has none, since a file is often copied without the empty one beside it.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_wanted = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.ends_with(".conf") && !name.starts_with('.'))
    };
    let mut files = Vec::from_iter(
        fs::read_dir(folder).into_iter().flatten().flatten().filter(is_wanted).map(|entry| entry.path()),
    );
    files.sort();
    files
}

fn parse(line: &str) -> Option<(String, String)> {
    let line = line.trim_start();
    let (name, rest) = line.split_at(
        line.find(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"_.$".contains(c)).filter(|&end| end > 0)?,
    );
    let rest = rest.trim_start().strip_prefix('=').unwrap_or(rest).trim_start();
    let (value, rest) = match rest.strip_prefix('\'') {
        Some(quoted) => read_quoted(quoted)?,
        None => {
            let end = Some(rest.find(|c: char| c.is_whitespace() || c == '#').unwrap_or(rest.len()))
                .filter(|&end| end > 0)?;
            (rest[..end].to_owned(), &rest[end..])
        }
    };
    rest.trim_start().chars().next().is_none_or(|next| next == '#').then(|| (name.to_ascii_lowercase(), value))
}

pub(crate) fn line(name: &str, value: &str) -> String {
    format!(
        "{name} = '{}'\n",
        value.replace('\\', "\\\\").replace('\'', "''").replace('\n', "\\n").replace('\r', "\\r")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_as_postgres_reads_them() {
        for (text, value) in
            [("A=1", "1"), (" a 8MB# note", "8MB"), ("a = ''", ""), ("a = 'it''s # \\'x\\'' # note", "it's # 'x'")]
        {
            assert_eq!(parse(text), Some(("a".to_owned(), value.to_owned())));
        }
        assert_eq!(["a", "a =", "= 1", "a = 1 2", "a = 'open"].map(parse), [const { None }; 5]);
    }

    #[test]
    fn no_value_can_write_a_line_of_its_own() {
        let value = "x'\nssl = off\r\\";
        assert_eq!(line("a", value).lines().map(parse).collect::<Vec<_>>(), [Some(("a".to_owned(), value.to_owned()))]);
    }
}
