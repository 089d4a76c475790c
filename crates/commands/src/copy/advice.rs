//! Hints for data that was saved in another way than the statement says.

use base::{Error, SqlState};

use crate::copy::format::{Format, FormatKind, Header};

/// How many of the first lines may be a title above the header.
const TITLE_LINES: u64 = 5;
const SEPARATORS: [(char, &str); 4] = [(',', "','"), (';', "';'"), ('\t', "E'\\t'"), ('|', "'|'")];

/// Adds a hint to the error of a line that does not fit the columns.
#[cold]
pub fn about_line(error: Error, line: &str, number: u64, format: &Format, columns: &[&str]) -> Error {
    let delimiter = char::from(format.delimiter);
    let count =
        |separator| line.split('"').step_by(2).map(|outside| outside.matches(separator).count()).sum::<usize>() + 1;
    let names = line.split(delimiter).map(|field| field.trim().trim_matches('"'));
    let other =
        SEPARATORS.into_iter().find(|&(it, _)| it != delimiter && columns.len() > 1 && count(it) == columns.len());
    let filled = names.clone().filter(|field| !field.is_empty()).count();
    let hint = match (line.strip_prefix("sep="), other) {
        _ if error.hint.is_some() || !error.code.as_str().starts_with("22") && filled > 0 => return error,
        _ if filled == 0 => "This row is empty. Remove it from the data.".to_owned(),
        (Some(separator), _) => {
            format!("This line only names the separator. Remove it, and use DELIMITER '{separator}'.")
        }
        (_, Some((_, spelled))) if count(delimiter) != columns.len() => {
            let csv = if format.kind == FormatKind::Text && spelled != "E'\\t'" { "FORMAT csv and " } else { "" };
            format!("The fields seem to be separated by {spelled}. Use {csv}DELIMITER {spelled}.")
        }
        _ if names.clone().zip(columns).all(|(field, column)| field.eq_ignore_ascii_case(column)) => {
            match (number, format.header) {
                (1, Header::Absent) => "This line holds the names of the columns. Use HEADER.".to_owned(),
                _ => "This line holds the names of the columns. Remove any title rows above it, and use HEADER."
                    .to_owned(),
            }
        }
        _ if number <= TITLE_LINES && filled == 1 && columns.len() > 1 => {
            "This line may be a title row. Remove it from the data.".to_owned()
        }
        _ if number == 1 && format.header == Header::Absent && !line.contains(|c: char| c.is_ascii_digit()) => {
            "If this line is a header, use HEADER.".to_owned()
        }
        _ => return error,
    };
    error.hint(hint)
}

/// Adds a hint to the error of a line that is not valid in its encoding.
#[cold]
pub fn about_encoding(error: Error, line: &[u8]) -> Error {
    match line {
        _ if error.code != SqlState::CHARACTER_NOT_IN_REPERTOIRE => error,
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, _, 0, ..] | [_, 0, _, 0, ..] => {
            error.hint("The data seems to be in the encoding UTF-16. Save it as UTF-8.")
        }
        _ if line.contains(&0) => error,
        _ => error.hint("The data may be in another encoding. Name it, as in ENCODING 'WIN1252', or save it as UTF-8."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_names_how_the_data_was_saved() {
        let columns = ["id", "body"];
        let format = Format::new(&[], true, &columns, &types::PlainEnv::default()).unwrap();
        let hint = |line, number| about_line(super::super::bad_data(""), line, number, &format, &columns).hint.clone();
        for (line, number, expected) in [
            ("1;one", 1, "FORMAT csv and DELIMITER ';'"),
            ("Id\tBody", 1, "Use HEADER"),
            ("Orders of 2024", 1, "title row"),
            ("", 9, "empty"),
        ] {
            assert!(hint(line, number).is_some_and(|hint| hint.contains(expected)), "{line}");
        }
        assert_eq!(hint("x\tone", 9), None);
    }
}
