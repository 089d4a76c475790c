//! The differences that are meant, most of them faults of PostgreSQL's. The manual lists them.
//!
//! A history ends at one, and is counted but does not fail.

pub struct Known {
    /// Part of the difference's signature.
    signature: &'static str,
    /// Parts of the history's text, so that no other difference passes for this one.
    causes: &'static [&'static str],
    pub reason: &'static str,
}

const LOST_OPERATOR: &str = "PostgreSQL's own dump comes to compare a citext as text";

const KNOWN: &[Known] = &[
    Known {
        signature: "alter helper: 23505 for ok",
        causes: &["DROP ATTRIBUTE"],
        reason: "DROP ATTRIBUTE fails if it would make keys equal, where PostgreSQL keeps a broken index",
    },
    Known {
        signature: "alter helper: 23P01 for ok",
        causes: &["DROP ATTRIBUTE"],
        reason: "DROP ATTRIBUTE fails if it would make keys equal, where PostgreSQL keeps a broken index",
    },
    Known {
        signature: "alter helper: 23514 for ok: partition constraint",
        causes: &[" ATTRIBUTE"],
        reason: "ALTER TYPE fails if it would leave a row in the wrong partition",
    },
    Known {
        signature: "alter helper: 42P17 for ok",
        causes: &["DROP ATTRIBUTE", "PARTITION BY"],
        reason: "DROP ATTRIBUTE fails if it would leave a partition's bound empty, or make two overlap",
    },
    Known {
        signature: "ok for 0A000: ALTER TABLE / SET EXPRESSION",
        causes: &["VIRTUAL", "CHECK"],
        reason: "SET EXPRESSION works on a virtual column of a table with checks",
    },
    Known {
        signature: "ok for 0A000: cannot change persistence setting twice",
        causes: &["LOGGED"],
        reason: "one ALTER TABLE may change a table's persistence twice",
    },
    Known {
        signature: "upsert: ok for 42P21",
        causes: &["DO UPDATE", "COLLATE"],
        reason: "the assignments of ON CONFLICT DO UPDATE may each have their own COLLATE",
    },
    Known {
        signature: "ok for 42804: cannot determine element type",
        causes: &["FOREIGN KEY", "[]"],
        reason: "a foreign key may be an array of varchar or of a domain",
    },
    Known {
        signature: "ok for 42883: operator does not exist: anyarray",
        causes: &["FOREIGN KEY", "[]"],
        reason: "a foreign key may be an array of varchar or of a domain",
    },
    Known {
        signature: "dump: an index's name",
        causes: &[" RENAME "],
        reason: "a copy of an index is named after its columns as they are now, and not as they were",
    },
    Known {
        signature: "for 428C9: cannot insert a non-DEFAULT value",
        causes: &["INTO v"],
        reason: "a view leaves a generated column alone, where PostgreSQL gives it its domain's default and refuses that",
    },
    Known {
        signature: "alter table: ok for 2BP01: cannot drop desired object",
        causes: &["REFERENCES p", " TYPE "],
        reason: "a key's type can be changed while a foreign key refers to one of its partitions",
    },
    Known {
        signature: "alter table: ok for 42703: column _ of relation _ does not",
        causes: &["DROP DEFAULT"],
        reason: "one ALTER TABLE of a parent may drop a column's default, and then the column",
    },
    Known {
        signature: "copy: 23502 for ok: domain",
        causes: &["PARTITION BY", "NOT NULL"],
        reason: "COPY holds a column that it leaves out to its domain's NOT NULL, which PostgreSQL can skip",
    },
    Known {
        signature: "journal: ok for ok: other rows",
        causes: &["REFERENCING NEW TABLE", "STORED", "DROP gap"],
        reason: "a transition table has the generated columns of a partition with another layout, where PostgreSQL has NULL",
    },
    Known {
        signature: "journal: ok for ok: other rows",
        causes: &["REFERENCING", "MERGE", "PARTITION BY"],
        reason: "a transition table has the rows that MERGE moves between partitions, which PostgreSQL leaves out",
    },
    Known {
        signature: "journal: ok for ok: other rows",
        causes: &["VIRTUAL", "BEFORE INSERT", "PARTITION BY", "UPDATE "],
        reason: "a trigger sees NULL in a virtual column of a moved row, where PostgreSQL can show the old row's value",
    },
    Known {
        signature: "rename: 42P01 for ok",
        causes: &[" RENAME ", "ALTER INDEX"],
        reason: "a copy of an index is named after its columns as they are now, and not as they were",
    },
    Known {
        signature: "ok for 55006: cannot ALTER TABLE _ because it has",
        causes: &["FOREIGN KEY", "INITIALLY DEFERRED"],
        reason: "a foreign key that is NULL or unchanged queues no check, where PostgreSQL may and then refuses ALTER TABLE",
    },
    Known {
        signature: "ok for ok: other rows",
        causes: &["CREATE OR REPLACE FUNCTION", "STORED", "MERGE"],
        reason: "an action of MERGE computes only those generated columns again whose sources it assigns itself",
    },
    Known {
        signature: "ok for ok: other rows",
        causes: &["hstore", "ORDER BY"],
        reason: "values of hstore sort in another order",
    },
    Known {
        signature: "ok for 23514: new row for relation _ violates partition",
        causes: &["DETACH PARTITION", "DEFAULT PARTITION BY"],
        reason: "after DETACH, PostgreSQL holds a default partition's own partitions to the bound that it had before",
    },
    Known {
        signature: "ok for ok: other rows",
        causes: &["tsvector", " ALL (SELECT"],
        reason: "values of tsvector sort in another order",
    },
    Known { signature: "dump: another meaning", causes: &["citext", "DISTINCT FROM"], reason: LOST_OPERATOR },
    Known { signature: "dump: another meaning", causes: &["citext", "nullif("], reason: LOST_OPERATOR },
    Known { signature: "dump: another meaning", causes: &["citext", ") > ("], reason: LOST_OPERATOR },
];

pub fn find(signature: &str, history: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|known| signature.contains(known.signature) && known.causes.iter().all(|it| history.contains(it)))
}

/// Whether a signature says so little that its causes count only in a history that has been shrunk.
pub fn is_vague(signature: &str) -> bool {
    ["other rows", "another meaning", "ok for 23514"].iter().any(|part| signature.contains(part))
}
