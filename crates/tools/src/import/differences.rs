//! What would be imported without an error, and then give other answers.

use base::Result;
use client::Connection;

use super::IS_USERS;

/// Each is asked of both servers. Locales are compared by what they do, since their names say little.
const ORDER: &str =
    "SELECT string_agg(word, ' ' ORDER BY word) FROM unnest('{a,B,_c,é,Z,10,9,a b,ab,😀,ｚ}'::text[]) word";
const ASCII_ORDER: &str =
    "SELECT string_agg(word, ' ' ORDER BY word) FROM unnest('{a,B,_c,Z,10,9,a b,ab}'::text[]) word";
const CASE: &str = "SELECT concat(lower('ÉI'), upper('éi'), 'é' ~ '\\w')";
const ASCII_CASE: &str = "SELECT concat(lower('I'), upper('i'))";
const MONEY: &str = "SELECT (-1234.5)::numeric::money::text";

/// For each relation, its name, whether it has rows, and its columns that meet `$condition`.
const COLUMNS: &str = "SELECT c.oid::regclass, relkind IN ('r', 'm') AND relispopulated, string_agg(quote_ident(attname), ', ' ORDER BY attnum)
    FROM pg_class c, pg_namespace n, pg_attribute, pg_type t
    WHERE $users AND relkind IN ('r', 'p', 'm', 'v') AND attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND t.oid = atttypid
        AND $condition
    GROUP BY 1, 2 ORDER BY 1";
const HAS_DEFAULT_COLLATION: &str = "attcollation = (SELECT oid FROM pg_collation WHERE collname = 'default')";

/// Asks what the session's own settings would hide, so it comes before those.
pub(super) fn has_other_money(source: &mut Connection, target: &mut Connection) -> Result<bool> {
    disagree(source, target, MONEY)
}

/// A source in another encoding may be unable to answer. It then counts as different.
fn disagree(source: &mut Connection, target: &mut Connection, query: &str) -> Result<bool> {
    Ok(source.value(query).ok() != Some(target.value(query)?))
}

/// How the source's default collation differs from the target's.
pub(super) struct Locale {
    order: Difference,
    case: Difference,
}

#[derive(Clone, Copy, PartialEq)]
enum Difference {
    None,
    BeyondAscii,
    Always,
}

impl Locale {
    /// It must be called outside a transaction.
    pub fn compare(source: &mut Connection, target: &mut Connection) -> Result<Locale> {
        let mut difference = |ascii, all| {
            Ok::<_, base::Error>(match (disagree(source, target, ascii)?, disagree(source, target, all)?) {
                (true, _) => Difference::Always,
                (_, true) => Difference::BeyondAscii,
                _ => Difference::None,
            })
        };
        Ok(Locale { order: difference(ASCII_ORDER, ORDER)?, case: difference(ASCII_CASE, CASE)? })
    }
}

/// A line for each object.
pub(super) fn find(source: &mut Connection, locale: &Locale, has_other_money: bool) -> Result<Vec<String>> {
    let mut found = Vec::new();
    let columns = |source: &mut Connection, condition: &str| {
        source.table::<3>(&COLUMNS.replace("$users", IS_USERS).replace("$condition", condition))
    };
    let of_type = |name| format!("'{name}'::regtype IN (t.oid, t.typelem, t.typbasetype)");
    let effects = [(locale.order, "sort by code point"), (locale.case, "change case by other rules")];
    if effects.iter().any(|&(difference, _)| difference != Difference::None) {
        for [table, has_rows, names] in columns(source, HAS_DEFAULT_COLLATION)? {
            let mut applying = Vec::new();
            for (difference, effect) in effects {
                let is_affected = match difference {
                    Difference::BeyondAscii => has_rows == "t" && goes_beyond_ascii(source, &table, &names)?,
                    other => other == Difference::Always,
                };
                applying.extend(is_affected.then_some(effect));
            }
            if !applying.is_empty() {
                found.push(format!(
                    "{table} ({names}) would {}, and not as the source's locale says",
                    applying.join(" and ")
                ));
            }
        }
    }
    let encoding = source.value("SHOW server_encoding")?;
    if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
        for [table, has_rows, names] in columns(source, "attcollation <> 0")? {
            if has_rows == "t" && goes_beyond_ascii(source, &table, &names)? {
                found.push(format!(
                    "{table} ({names}) would have other bytes than in {encoding}, for hashes, lengths and the C order"
                ));
            }
        }
    }
    if has_other_money {
        for [table, _, names] in columns(source, &of_type("money"))? {
            found.push(format!(
                "{table} ({names}) would be read and shown as dollars and cents, and not by lc_monetary"
            ));
        }
    }
    // A generated one is computed again, and then compared.
    for [table, has_rows, names] in columns(source, &format!("attgenerated = '' AND {}", of_type("tsvector")))? {
        if has_rows == "t" {
            found.push(format!(
                "{table} ({names}) has the source's stems, and a search here may use others: compute them again"
            ));
        }
    }
    Ok(found)
}

fn goes_beyond_ascii(source: &mut Connection, table: &str, columns: &str) -> Result<bool> {
    let text = format!("concat({columns})");
    Ok(!source
        .query(&format!("SELECT FROM ONLY {table} WHERE {text} COLLATE \"C\" ~ '[^\\x01-\\x7F]' LIMIT 1"))?
        .is_empty())
}
