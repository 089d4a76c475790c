//! The types, collations and functions that tables use. A step names one as `@name`, and it is created when first
//! needed. A renamed one keeps its name as a prefix.

use super::Generator;
use crate::histories::step::Step;

/// A function whose name starts with `keyed` appears only in indexes that are not unique, and `sole_key` only in unique
/// ones. That bounds what stale keys can affect.
#[rustfmt::skip]
const HELPERS: &[(&str, &str)] = &[
    ("nocase", "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"),
    ("digits", "CREATE COLLATION digits (provider = icu, locale = 'en-u-kn')"),
    ("lexicon", "CREATE TEXT SEARCH CONFIGURATION lexicon (COPY = english)"),
    ("positive", "CREATE DOMAIN positive AS int«: DEFAULT 4»«: CHECK (VALUE > 0)»"),
    ("code", "CREATE DOMAIN code AS varchar(4)«: COLLATE \"en-x-icu\"»«: CHECK (VALUE <> 'Z')»"),
    ("price", "CREATE DOMAIN price AS numeric(5, 1)«: DEFAULT 1.25»«: NOT NULL»"),
    ("mood", "CREATE TYPE mood AS ENUM ('sad', 'ok', 'a', 'glad')"),
    ("pair", "CREATE TYPE pair AS (n int, s varchar(3))"),
    ("journal", "CREATE TABLE journal (entry text)"),
    ("twice", "CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 % 1000 * 2"),
    ("slug", "CREATE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT lower($1) || '-'$$"),
    ("keyed_text", "CREATE FUNCTION keyed_text(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT reverse($1)$$"),
    ("keyed_test", "CREATE FUNCTION keyed_test(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN $1 > 2; END$$"),
    ("keyed_shown", "CREATE FUNCTION keyed_shown(anyelement) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN format('%s', $1); END$$"),
    ("sole_key", "CREATE FUNCTION sole_key(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN $1; END$$"),
    ("spelled", "CREATE FUNCTION spelled(int) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT to_hex($1) || '#'$$"),
    ("counted", "CREATE FUNCTION counted(text) RETURNS int IMMUTABLE LANGUAGE sql AS $$SELECT length($1)$$"),
    ("ranked", "CREATE FUNCTION ranked(@mood) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT CASE WHEN $1 > enum_first($1) THEN 'up' END$$"),
    ("wrapped", "CREATE FUNCTION wrapped(@mood) RETURNS json IMMUTABLE LANGUAGE sql AS $$SELECT to_json(ARRAY[$1 > enum_first($1)])$$"),
    ("note_row", "CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN \
        INSERT INTO @journal VALUES (concat_ws(' ', TG_NAME, TG_OP, TG_TABLE_NAME, OLD, NEW)); \
        IF TG_OP = 'DELETE' THEN RETURN OLD; END IF; RETURN NEW; END$$"),
    ("note_set", "CREATE FUNCTION note_set() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN \
        INSERT INTO @journal SELECT concat_ws(' ', TG_NAME, TG_OP, changed) FROM changed; RETURN NULL; END$$"),
];

impl Generator {
    /// The present name of a helper, if it exists.
    pub(super) fn helper(&self, name: &str) -> Option<String> {
        self.catalog.objects.iter().find(|object| object.starts_with(name)).cloned()
    }

    pub(super) fn resolve_helpers(&mut self, mut text: String) -> String {
        for &(name, definition) in HELPERS {
            let mention = format!("@{name}");
            if !text.contains(&mention) {
                continue;
            }
            let present = self.helper(name).unwrap_or_else(|| {
                self.emit(Step::new("create helper", definition.to_owned()));
                self.catalog.objects.push(name.to_owned());
                name.to_owned()
            });
            text = text.replace(&mention, &present);
        }
        text
    }

    pub(super) fn alter_helper(&mut self) -> Option<()> {
        const CHANGES: &[(&str, &str)] = &[
            ("mood", "ALTER TYPE @mood RENAME VALUE 'a' TO 'meh'"),
            ("mood", "ALTER TYPE @mood RENAME VALUE 'ok' TO 'b'"),
            ("mood", "ALTER TYPE @mood RENAME TO mood_2"),
            ("pair", "ALTER TYPE @pair ADD ATTRIBUTE extra int"),
            ("pair", "ALTER TYPE @pair DROP ATTRIBUTE s, ADD ATTRIBUTE s text"),
            ("pair", "ALTER TYPE @pair DROP ATTRIBUTE n CASCADE"),
            ("pair", "ALTER TYPE @pair RENAME ATTRIBUTE n TO m"),
            ("pair", "ALTER TYPE @pair ALTER ATTRIBUTE n TYPE bigint"),
            ("pair", "ALTER TYPE @pair RENAME TO pair_2"),
            ("positive", "ALTER DOMAIN @positive ADD CHECK (VALUE < 50)"),
            ("positive", "ALTER DOMAIN @positive ADD CHECK (VALUE <> 3) NOT VALID"),
            ("positive", "ALTER DOMAIN @positive DROP CONSTRAINT positive_check"),
            ("positive", "ALTER DOMAIN @positive SET NOT NULL"),
            ("positive", "ALTER DOMAIN @positive SET DEFAULT 2"),
            ("positive", "ALTER DOMAIN @positive RENAME TO positive_2"),
            ("code", "ALTER DOMAIN @code ADD CHECK (VALUE < 'b') NOT VALID"),
            ("code", "ALTER DOMAIN @code SET DEFAULT 'B'"),
            ("price", "ALTER DOMAIN @price DROP NOT NULL"),
            ("price", "ALTER DOMAIN @price DROP DEFAULT"),
            ("nocase", "ALTER COLLATION @nocase RENAME TO nocase_2"),
            ("digits", "DROP COLLATION @digits"),
            ("lexicon", "ALTER TEXT SEARCH CONFIGURATION @lexicon RENAME TO lexicon_2"),
            ("lexicon", "ALTER TEXT SEARCH CONFIGURATION @lexicon ALTER MAPPING FOR email WITH english_stem"),
            ("lexicon", "DROP TEXT SEARCH CONFIGURATION @lexicon CASCADE"),
            ("twice", "ALTER FUNCTION @twice RENAME TO twice_2"),
            ("twice", "DROP FUNCTION @twice CASCADE"),
            ("slug", "ALTER FUNCTION @slug RENAME TO slug_2"),
            ("slug", "DROP FUNCTION @slug"),
            ("keyed_text", "ALTER FUNCTION @keyed_text RENAME TO keyed_text_2"),
        ];
        let possible: Vec<_> = CHANGES.iter().filter(|(name, _)| self.helper(name).is_some()).collect();
        let (name, change) = *self.choose(&possible)?;
        self.has_stale_keys = true;
        if name == "mood" && !self.in_transaction && self.rng.one_in(3) {
            self.ddl("alter helper", "ALTER TYPE @mood ADD VALUE 'B' BEFORE 'glad'".to_owned());
        }
        self.ddl("alter helper", change.to_owned());
        Some(())
    }

    pub(super) fn replace_function(&mut self) -> Option<()> {
        let n = 1 + self.rng.below(4);
        let bodies = [
            ("keyed_text", format!("(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT reverse($1) || '{n}'$$")),
            (
                "keyed_test",
                format!("(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN $1 <= {n}; END$$"),
            ),
            ("sole_key", format!("(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN $1 + {n}; END$$")),
            ("twice", format!("(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 % 1000 + {n}")),
            ("slug", format!("(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT upper($1) || '{n}'$$")),
        ];
        let possible: Vec<_> = bodies.iter().filter(|(name, _)| self.helper(name).is_some()).collect();
        let (name, body) = self.choose(&possible)?;
        let mut sql = format!("CREATE OR REPLACE FUNCTION @{name}{body}");
        if *name == "sole_key" {
            // Stale unique keys would decide later writes, so they are rebuilt in the same transaction.
            let table = self.table()?;
            sql += &format!("«:; DELETE FROM {} WHERE {} = {n}»", table.name, table.id);
            for table in self.catalog.relations.iter().filter(|relation| matches!(relation.relkind, 'r' | 'm')) {
                sql += &format!("; REINDEX TABLE {}", table.name);
            }
        }
        self.has_stale_keys = true;
        self.ddl("replace function", sql);
        Some(())
    }

    /// Each of these changes what a cast in new SQL means, and must not change the stored SQL.
    pub(super) fn create_cast(&mut self) -> Option<()> {
        let cast = self.pick(&[
            "(int AS text) WITH FUNCTION @spelled(int)",
            "(int AS text) WITH FUNCTION @spelled(int) AS IMPLICIT",
            "(text AS int) WITH FUNCTION @counted(text) AS ASSIGNMENT",
            "(@mood AS text) WITH FUNCTION @ranked(@mood) AS ASSIGNMENT",
            "(@mood AS json) WITH FUNCTION @wrapped(@mood)",
        ]);
        self.ddl("create cast", format!("CREATE CAST {cast}"));
        // These builtins cast by themselves.
        let uses = "SELECT to_json(m)::text, jsonb_build_array(m, ARRAY[m]), 'a' || m, quote_nullable(m) \
            FROM (VALUES ('sad'::@mood), ('glad')) moods (m)";
        self.emit(Step::new("use cast", uses.to_owned()));
        Some(())
    }
}
