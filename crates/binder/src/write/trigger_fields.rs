//! Finds the columns that a row trigger's function can neither read nor change, so that their large values stay unread.
//!
//! It goes by the function's tokens. `NEW.updated_at := now(); RETURN NEW;` uses only `updated_at`. Any other mention of OLD or
//! NEW, such as `to_jsonb(NEW)`, counts as a use of every column.

use catalog::{Event, Table, Timing};
use syntax::{Lexer, TokenKind};

/// The positions of the columns that may hold a large value, and that the PL/pgSQL in `source` has no use for.
pub fn unused_columns(table: &Table, source: &str, timing: Timing, event: Event) -> Vec<usize> {
    let returns_new_row = timing == Timing::Before && event != Event::Delete;
    let Some(used) = used_fields(source, returns_new_row) else { return Vec::new() };
    let unused = table.live_columns().filter(|(_, column)| {
        let def = column.ty.def();
        def.len < 0 && !def.has_domain && !column.is_generated() && !used.contains(&column.name)
    });
    unused.map(|(position, _)| position).collect()
}

/// `None` if it may use any.
fn used_fields(source: &str, returns_new_row: bool) -> Option<Vec<String>> {
    // Each token, as a name if it is one.
    let (mut lexer, mut tokens) = (Lexer::new(source), Vec::new());
    loop {
        let token = lexer.next_token();
        tokens.push(match token.kind {
            TokenKind::End => break,
            TokenKind::UnicodeName | TokenKind::Invalid(_) => return None,
            TokenKind::Word => token.text(source).to_ascii_lowercase(),
            TokenKind::QuotedName => syntax::unquote(token.text(source)).ok()?,
            _ => token.text(source).to_owned(),
        });
    }
    let tokens = Vec::from_iter(tokens.iter().map(String::as_str));
    let (mut rest, mut used) = (&tokens[..], Vec::new());
    loop {
        rest = match rest {
            [] => return Some(used),
            ["new" | "old", ".", field, rest @ ..] if *field != "*" && field.len() <= syntax::MAX_NAME_BYTES => {
                used.push((*field).to_owned());
                rest
            }
            ["return", "new" | "null", ";", rest @ ..] => rest,
            ["return", "old", ";", rest @ ..] if !returns_new_row => rest,
            ["return", ..] if returns_new_row => return None,
            ["new" | "old", ..] => return None,
            [_, rest @ ..] => rest,
        };
    }
}
