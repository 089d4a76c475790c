//! Strings as `postgresql.conf` and psql's commands have them.

/// Reads on from just after an opening quote. Gives what follows the closing one too.
pub fn read_quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        value.push(match chars.next()? {
            '\'' if !chars.as_str().starts_with('\'') => return Some((value, chars.as_str())),
            '\'' => chars.next()?,
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            other => other,
        });
    }
}
