//! The format of `pg_ident.conf`: which roles a system user, or the name in a certificate, may log in as.
//!
//! A line only ever lets someone in. So one that is not understood is passed over, and a missing file maps nobody.

use std::{fs, io};

use base::{Error, Result};
use session::{Setting, Settings};
use types::Value;

use crate::rules::{Request, Word, lines_of};

#[derive(Default)]
pub(crate) struct IdentMaps(Vec<Mapping>);

struct Mapping {
    map: String,
    name: String,
    role: Word,
}

impl Mapping {
    fn parse(fields: Vec<Vec<Word>>) -> Result<Mapping, String> {
        let has_lists = fields.iter().any(|field| field.len() > 1);
        match <[Word; 3]>::try_from(Vec::from_iter(fields.into_iter().flatten())) {
            Ok(words) if words.iter().any(|word| word.text.starts_with('/') || word.keyword().starts_with('@')) => {
                Err("lists in files and regular expressions are not supported".to_owned())
            }
            Ok([map, name, role]) if !has_lists => Ok(Mapping { map: map.text, name: name.text, role }),
            _ => Err("expected a map, a name and a role".to_owned()),
        }
    }
}

/// Each with its line.
fn read(settings: &Settings) -> Result<Vec<(usize, Result<Mapping, String>)>> {
    let path = settings.path(Setting::IdentFile);
    let bytes = match fs::read(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|cause| Error::io(format_args!("read \"{}\"", path.display()), &cause))?,
    };
    let lines = lines_of(&String::from_utf8_lossy(&bytes));
    Ok(lines.into_iter().map(|(line, fields)| (line, Mapping::parse(fields))).collect())
}

impl IdentMaps {
    pub fn load(settings: &Settings) -> Result<IdentMaps> {
        let mut mappings = Vec::new();
        for (line, mapping) in read(settings)? {
            match mapping {
                Ok(mapping) => mappings.push(mapping),
                Err(fault) => {
                    tracing::warn!(
                        "line {line} of \"{}\" is left out: {fault}",
                        settings.path(Setting::IdentFile).display()
                    )
                }
            }
        }
        Ok(IdentMaps(mappings))
    }

    /// Whether the bearer of `name` may have the role that it asks for. With no map, that must be the same name.
    pub fn allow(&self, map: Option<&str>, name: &str, request: &Request) -> bool {
        let Some(map) = map else { return name == request.user };
        self.0.iter().any(|it| it.map == map && it.name == name && it.role.covers_user(request))
    }
}

/// The rows of `pg_ident_file_mappings`.
pub(crate) fn describe(settings: &Settings) -> Result<Vec<Vec<Value>>> {
    let (file, mut number) = (settings.path(Setting::IdentFile).display().to_string(), 0);
    let row = |(line, mapping): (usize, Result<Mapping, String>)| {
        number += i32::from(mapping.is_ok());
        let mut row = vec![mapping.is_ok().then_some(number).into(), file.as_str().into(), (line as i32).into()];
        row.extend(match mapping {
            Ok(Mapping { map, name, role }) => [map.into(), name.into(), role.text.into(), Value::Null],
            Err(fault) => [Value::Null, Value::Null, Value::Null, fault.into()],
        });
        row
    };
    Ok(read(settings)?.into_iter().map(row).collect())
}
