//! The arguments of a backslash command, as psql reads them.

use std::str::Chars;

use base::{Error, Result, error};

use crate::script::{Variables, expand};

/// Single quotes are taken off. Double quotes stay, since only some commands take them for those of a name.
pub(super) fn split(line: &str, variables: &Variables) -> Result<Vec<String>> {
    let (mut arguments, mut chars) = (Vec::new(), line.trim_start().chars());
    while !chars.as_str().is_empty() {
        let mut argument = String::new();
        loop {
            if let Some((value, len)) = expand(chars.as_str(), variables) {
                argument += &value;
                chars = chars.as_str()[len..].chars();
                continue;
            }
            match chars.next() {
                Some('\'') => argument += &unquote(&mut chars).ok_or_else(unterminated)?,
                Some('"') => {
                    let (name, rest) = chars.as_str().split_once('"').ok_or_else(unterminated)?;
                    argument += &format!("\"{name}\"");
                    chars = rest.chars();
                }
                Some('`') => return Err(Error::unsupported("running a program from the shell")),
                Some('\\') => return Err(Error::unsupported("a second backslash command in one argument")),
                Some(c) if !c.is_whitespace() => argument.push(c),
                _ => break,
            }
        }
        arguments.push(argument);
        chars = chars.as_str().trim_start().chars();
    }
    Ok(arguments)
}

/// Reads on from just after an opening single quote.
fn unquote(chars: &mut Chars) -> Option<String> {
    let (text, rest) = syntax::read_quoted(chars.as_str())?;
    *chars = rest.chars();
    Some(text)
}

fn unterminated() -> Error {
    error!(SYNTAX_ERROR, "unterminated quoted string")
}

pub(super) fn without_double_quotes(argument: &str) -> String {
    match argument.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(name) => name.replace("\"\"", "\""),
        None => argument.to_owned(),
    }
}

/// Reads `name=value name='a value'`.
pub(super) fn connection_parameters(text: &str) -> Result<Vec<(String, String)>> {
    let (mut parameters, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (name, value) = rest.split_once('=').ok_or_else(|| error!(SYNTAX_ERROR, "expected name=value"))?;
        let mut chars = value.trim_start().chars();
        let value = match chars.next() {
            Some('\'') => unquote(&mut chars).ok_or_else(unterminated)?,
            first => first.into_iter().chain(chars.by_ref().take_while(|c| !c.is_whitespace())).collect(),
        };
        parameters.push((name.trim().to_owned(), value));
        rest = chars.as_str().trim_start();
    }
    Ok(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_as_psql_reads_them() {
        let variables = Variables::from([("v".into(), "a b".into())]);
        let arguments = split(r#" one 'it''s\n'x :v :'v' :none "A ""b" '' "#, &variables).unwrap();
        assert_eq!(arguments, ["one", "it's\nx", "a b", "'a b'", ":none", r#""A ""b""#, ""]);
        let parameters = connection_parameters(r"dbname='a \'b' user = c").unwrap();
        assert_eq!(parameters, [("dbname".into(), "a 'b".into()), ("user".into(), "c".into())]);
    }
}
