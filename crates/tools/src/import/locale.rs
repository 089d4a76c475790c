//! Gives the target the source's locale.

use base::Result;
use client::{Connection, literal};

use super::Problems;
use crate::say;

/// The provider, LC_COLLATE, LC_CTYPE, the provider's own locale, and ICU's rules. Older servers lack some of the columns.
const LOCALE: &str = "SELECT coalesce(it ->> 'datlocprovider', 'c'), datcollate, datctype,
        coalesce(it ->> 'datlocale', it ->> 'daticulocale'), it ->> 'daticurules'
    FROM pg_database d, to_jsonb(d) it WHERE datname = current_database()";

/// The statement that does it, unless the target has that locale or cannot take it. It is tried in the target's open transaction.
pub(super) fn adopt(
    source: &mut Connection,
    target: &mut Connection,
    objections: &mut Problems,
) -> Result<Option<String>> {
    let wanted = source.table::<5>(LOCALE)?.pop().unwrap_or_default();
    if target.table::<5>(LOCALE)?.contains(&wanted) {
        return Ok(None);
    }
    let [provider, collate, ctype, name, rules] = &wanted;
    if !rules.is_empty() {
        objections.differs("text would sort without the source's ICU rules")?;
    }
    let own = match &**provider {
        "b" => format!("builtin BUILTIN_LOCALE {}", literal(name)),
        "i" => format!("icu ICU_LOCALE {}", literal(name)),
        _ => "libc".to_owned(),
    };
    let database = target.value("SELECT quote_ident(current_database())")?;
    let [collate, ctype] = [collate, ctype].map(|name| literal(&in_utf8(name)));
    let sql = format!("ALTER DATABASE {database} LOCALE_PROVIDER {own} LC_COLLATE {collate} LC_CTYPE {ctype}");
    if let Err(error) = super::attempt(target, |target| target.query(&sql))? {
        return say(&format!("note: the target keeps its own locale: {}", error.message)).map(|()| None);
    } else if provider == "c" && collate.contains('_') {
        say(&format!(
            "note: text will sort in the ICU order that is nearest to {collate}, and a few strings may change places"
        ))?;
    }
    Ok(Some(sql))
}

/// The same language for UTF-8: `de_DE.UTF-8` for `de_DE.ISO-8859-1`.
fn in_utf8(name: &str) -> String {
    match name.split_once('.') {
        Some((language, codeset)) if !codeset.to_ascii_lowercase().starts_with("utf") => format!("{language}.UTF-8"),
        _ => name.to_owned(),
    }
}
