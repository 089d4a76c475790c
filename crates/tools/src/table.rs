//! Rows in aligned columns.

use client::Column;
use unicode_width::UnicodeWidthStr;

/// The heading, a rule, and a line for each row. The cells must be fit for a terminal.
pub(crate) fn lines<'a>(columns: &'a [Column], rows: &'a [Vec<String>]) -> impl Iterator<Item = String> + 'a {
    let names = Vec::from_iter(columns.iter().map(|column| crate::one_line(&column.name)));
    let widths = Vec::from_iter(
        (0..columns.len()).map(|at| rows.iter().chain([&names]).map(|row| row[at].width()).max().unwrap_or(0)),
    );
    let rule = Vec::from_iter(widths.iter().map(|width| "-".repeat(width + 2))).join("+");
    let line = move |cells: &Vec<String>| {
        let padded = cells.iter().zip(columns).zip(&widths).map(|((cell, column), room)| {
            let padding = " ".repeat(room - cell.width());
            if column.is_number { format!(" {padding}{cell} ") } else { format!(" {cell}{padding} ") }
        });
        Vec::from_iter(padded).join("|").trim_end().to_owned()
    };
    [line(&names), rule].into_iter().chain(rows.iter().map(line))
}
