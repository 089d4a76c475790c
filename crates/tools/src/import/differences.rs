//! What would be imported without an error, and then give other answers.

use base::Result;
use client::Connection;

use super::IS_USERS;

/// Each of these queries is put to both servers. Locales are compared by what they do, since their names say little.
const ORDER: &str =
    "SELECT string_agg(word, ' ' ORDER BY word) FROM unnest('{a,B,_c,é,Z,10,9,a b,ab,😀,ｚ}'::text[]) word";
const ASCII_ORDER: &str =
    "SELECT string_agg(word, ' ' ORDER BY word) FROM unnest('{a,B,_c,Z,10,9,a b,ab}'::text[]) word";
const CASE: &str = "SELECT concat(lower('ÉI'), upper('éi'), 'é' ~ '\\w')";
const ASCII_CASE: &str = "SELECT concat(lower('I'), upper('i'))";
/// Snowball changed the first two words before PostgreSQL 18, and the others after it.
const STEMS: &str = "SELECT concat(to_tsvector('english', 'added'), to_tsvector('german', 'nadeln'),
    to_tsvector('english', 'psychologist'), to_tsvector('german', 'belueftet'))";
const MONEY: &str = "SELECT (-1234.5)::numeric::money::text";

/// For each relation, its name, its kind if it has rows, and its columns that meet `$condition`.
const COLUMNS: &str = "SELECT c.oid::regclass, CASE WHEN relkind IN ('r', 'm') AND relispopulated THEN relkind END,
        string_agg(quote_ident(attname), ', ' ORDER BY attnum)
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

/// How the source's default collation and stemmers differ from the target's.
pub(super) struct Locale {
    order: Difference,
    case: Difference,
    has_other_stems: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Difference {
    None,
    BeyondAscii,
    Always,
}

impl Locale {
    /// The source must be outside a transaction.
    pub fn compare(source: &mut Connection, target: &mut Connection) -> Result<Locale> {
        let mut difference = |ascii, all| {
            Ok::<_, base::Error>(match (disagree(source, target, ascii)?, disagree(source, target, all)?) {
                (true, _) => Difference::Always,
                (_, true) => Difference::BeyondAscii,
                _ => Difference::None,
            })
        };
        let (order, case) = (difference(ASCII_ORDER, ORDER)?, difference(ASCII_CASE, CASE)?);
        Ok(Locale { order, case, has_other_stems: disagree(source, target, STEMS)? })
    }
}

/// Before the copy, only so many rows of each table are searched for text beyond ASCII. The copy notices the rest for free.
const SAMPLE_ROWS: u64 = 10_000;

#[derive(Default)]
pub(super) struct Findings {
    /// A line for each object.
    pub certain: Vec<String>,
    /// Those that the sample has not borne out.
    pub suspects: Vec<Suspect>,
}

/// A difference that applies only if some columns have text beyond ASCII.
pub(super) struct Suspect {
    pub table: String,
    columns: String,
    pub message: String,
}

impl Suspect {
    /// Whether it shows in the first `limit` rows, or in any.
    pub fn applies(&self, source: &mut Connection, limit: Option<u64>) -> Result<bool> {
        let (Suspect { table, columns, .. }, limit) = (self, limit.map_or("ALL".into(), |rows| rows.to_string()));
        let texts = format!("SELECT concat({columns}) COLLATE \"C\" FROM ONLY {table} LIMIT {limit}");
        Ok(!source.query(&format!("SELECT FROM ({texts}) it (text) WHERE text ~ '[^\\x01-\\x7F]' LIMIT 1"))?.is_empty())
    }
}

/// If `will_copy`, it may leave suspects.
pub(super) fn find(
    source: &mut Connection,
    locale: &Locale,
    has_other_money: bool,
    will_copy: bool,
) -> Result<Findings> {
    let columns = |source: &mut Connection, condition: &str| {
        source.table::<3>(&COLUMNS.replace("$users", IS_USERS).replace("$condition", condition))
    };
    let mut found = Findings::default();
    let mut note = |source: &mut Connection, condition: &str, difference, effect: &str| {
        if difference == Difference::None {
            return Ok(());
        }
        for [table, kind, columns] in columns(source, condition)? {
            let suspect = Suspect { message: format!("{table} ({columns}) would {effect}"), table, columns };
            let limit = (will_copy && kind == "r").then_some(SAMPLE_ROWS);
            if difference == Difference::Always || (!kind.is_empty() && suspect.applies(source, limit)?) {
                found.certain.push(suspect.message);
            } else if limit.is_some() {
                found.suspects.push(suspect);
            }
        }
        Ok::<_, base::Error>(())
    };
    let (sort, change_case) = ("sort in another order", "change case by other rules");
    let effects = match locale.order == locale.case {
        true => vec![(locale.order, format!("{sort} and {change_case}"))],
        false => vec![(locale.order, sort.into()), (locale.case, change_case.into())],
    };
    for (difference, effect) in effects {
        note(source, HAS_DEFAULT_COLLATION, difference, &format!("{effect}, and not as the source's locale says"))?;
    }
    let of_type = |name| format!("'{name}'::regtype IN (t.oid, t.typelem, t.typbasetype)");
    match &*source.value("SHOW server_encoding")? {
        "UTF8" => {}
        "SQL_ASCII" => note(source, "attcollation <> 0", Difference::BeyondAscii, "count characters, and not bytes")?,
        encoding => {
            let effect =
                format!("have other bytes than in {encoding}, for hashes, lengths and orders that go by bytes");
            note(source, &format!("(attcollation <> 0 OR {})", of_type("jsonb")), Difference::BeyondAscii, &effect)?;
        }
    }
    let is_money = of_type("money");
    if has_other_money {
        note(source, &is_money, Difference::Always, "be read and shown as dollars and cents, and not by lc_monetary")?;
    }
    // A generated one is computed again, and then compared.
    if locale.has_other_stems {
        for [table, kind, names] in columns(source, &format!("attgenerated = '' AND {}", of_type("tsvector")))? {
            if !kind.is_empty() {
                found.certain.push(format!(
                    "{table} ({names}) has the source's stems, and a search here may use others: compute them again"
                ));
            }
        }
    }
    Ok(found)
}
