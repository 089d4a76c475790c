//! Changes of the schema that leave every invariant as it is.

use std::time::Duration;

use base::{Result, Rng, SqlState};

use super::connection::Connection;

/// Several clients draw from the same few names, so one may find its work done, undone or half done.
const CLASHES: [SqlState; 12] = [
    SqlState::DATATYPE_MISMATCH,
    SqlState::DUPLICATE_TABLE,
    SqlState::DUPLICATE_COLUMN,
    SqlState::UNDEFINED_TABLE,
    SqlState::UNDEFINED_COLUMN,
    SqlState::UNDEFINED_OBJECT,
    SqlState::WRONG_OBJECT_TYPE,
    SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
    SqlState::OBJECT_IN_USE,
    SqlState::UNIQUE_VIOLATION,
    SqlState::FOREIGN_KEY_VIOLATION,
    SqlState::INVALID_OBJECT_DEFINITION,
];

const INDEXES: [&str; 10] = [
    "INDEX {how} by_balance ON account (balance DESC)",
    "INDEX {how} by_slug ON account (slug(name), id)",
    "UNIQUE INDEX {how} by_lower ON account (lower(name))",
    "INDEX {how} by_tags ON account USING gin (tags)",
    "INDEX {how} by_words ON account USING gin (string_to_array(slug(name), ' '))",
    "INDEX {how} of_anns ON account (id) WHERE slug(name) LIKE 'ann%'",
    "INDEX {how} by_claims ON job (claims)",
    "INDEX {how} by_debits ON account USING hash (debits)",
    "INDEX {how} by_ranges ON account USING brin (debits, note)",
    "UNIQUE INDEX {how} covering ON account (name, id) INCLUDE (balance, note)",
];

pub fn change_schema(connection: &mut Connection, rng: &mut Rng) -> Result<()> {
    if rng.one_in(3) {
        return connection.attempt(&outside_a_block(rng), &CLASHES).map(drop);
    }
    connection.begin()?;
    for _ in 0..1 + rng.below(2) {
        for statement in within_a_block(rng) {
            connection.copy_data = b"4\n5\n6\n".to_vec();
            connection.attempt(&statement, &CLASHES)?;
        }
        runtime::pause(Duration::from_micros(rng.below(10_000)));
    }
    if rng.one_in(6) {
        let name = rng.next_u64();
        connection.run(&format!("PREPARE TRANSACTION '{name}'"))?;
        runtime::pause(Duration::from_micros(rng.below(5000)));
        return connection.run(&format!("COMMIT PREPARED '{name}'")).map(drop);
    }
    connection.run(if rng.one_in(6) { "ROLLBACK" } else { "COMMIT" }).map(drop)
}

fn index_name(definition: &str) -> &str {
    definition.split(' ').skip_while(|word| *word != "{how}").nth(1).expect("each has a name")
}

fn outside_a_block(rng: &mut Rng) -> String {
    let (index, region) = (*rng.pick(&INDEXES), 1 + rng.below(3));
    let table = *rng.pick(&["account", "account", "entry_0", "booking", "job", "summary", "receipt"]);
    let width = *rng.pick(&["int", "bigint"]);
    match rng.below(14) {
        0..3 => format!("CREATE {}", index.replace("{how}", "CONCURRENTLY")),
        3 => format!("DROP INDEX CONCURRENTLY {}", index_name(index)),
        4 => format!("REINDEX INDEX CONCURRENTLY {}", rng.pick(&["account_pkey", "account_slug", index_name(index)])),
        5 => format!("ALTER TABLE entry DETACH PARTITION entry_{region} {}", rng.pick(&["CONCURRENTLY", "FINALIZE"])),
        6..8 => format!("VACUUM FULL {table}"),
        8 => "CLUSTER account USING account_pkey".into(),
        9 => format!("ALTER TABLE account ALTER id TYPE {width} USING id + 0, ALTER note TYPE text USING note || ''"),
        10 => format!("ALTER TABLE account ALTER balance TYPE {width} USING balance + 0"),
        11 => format!("ALTER TABLE entry ALTER account TYPE {width} USING account + 0"),
        12 => format!("ALTER TABLE job ALTER claims TYPE {width} USING claims + 0"),
        _ => "ALTER TABLE account ADD extra int GENERATED ALWAYS AS (length(name)) STORED".into(),
    }
}

fn within_a_block(rng: &mut Rng) -> Vec<String> {
    let index = *rng.pick(&INDEXES);
    let region = 1 + rng.below(3);
    let account = 1 + rng.below(10);
    let width = *rng.pick(&["int", "bigint"]);
    let script = match rng.below(20) {
        0 => format!("CREATE {}", index.replace("{how}", "")),
        1 => format!("DROP INDEX {}", index_name(index)),
        2 => format!("REINDEX TABLE {}", rng.pick(&["account", "booking", "entry_0"])),
        3 => format!(
            "CREATE OR REPLACE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT {}($1)'",
            rng.pick(&["lower", "upper", "reverse"])
        ),
        4 => format!("ALTER TABLE account ALTER balance TYPE {width}, ALTER debits TYPE {width} USING debits + 0"),
        5 => format!("ALTER TABLE entry ALTER account TYPE {width}"),
        6 => format!(
            "ALTER TABLE account ADD extra int {}",
            rng.pick(&["DEFAULT 1", "GENERATED ALWAYS AS (tags[1]) STORED", "GENERATED ALWAYS AS (tags[1]) VIRTUAL"])
        ),
        7 => "ALTER TABLE account DROP extra".into(),
        8 | 9 => "REFRESH MATERIALIZED VIEW summary".into(),
        10 => "REFRESH MATERIALIZED VIEW CONCURRENTLY summary".into(),
        11 => "TRUNCATE reloaded; INSERT INTO reloaded VALUES (1), (2), (3)".into(),
        12 => "TRUNCATE reloaded; COPY reloaded FROM STDIN (FREEZE)".into(),
        13 | 14 => format!(
            "CREATE TABLE IF NOT EXISTS entry_{region} (LIKE entry); DELETE FROM entry_{region}; \
             INSERT INTO entry_{region} VALUES ({region}, 9, {account}); \
             ALTER TABLE entry ATTACH PARTITION entry_{region} FOR VALUES IN ({region})"
        ),
        15 => format!("ALTER TABLE entry DETACH PARTITION entry_{region}; DROP TABLE entry_{region}"),
        16 => "ALTER TABLE booking DROP CONSTRAINT booking_account_fkey; \
               ALTER TABLE booking ADD FOREIGN KEY (account) REFERENCES account ON DELETE CASCADE ON UPDATE CASCADE"
            .into(),
        17 => format!(
            "UPDATE pg_index SET {0} = NOT {0} WHERE indexrelid = to_regclass('{1}')",
            rng.pick(&["indisready", "indisvalid"]),
            index_name(index)
        ),
        18 => "UPDATE pg_constraint SET convalidated = NOT convalidated WHERE conname = 'booking_account_fkey'".into(),
        _ => format!("UPDATE account SET note = NULL WHERE id = {account}; ALTER TABLE account ALTER id TYPE {width}"),
    };
    script.split("; ").map(str::to_owned).collect()
}
