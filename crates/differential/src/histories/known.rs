//! The differences that are meant, and that the manual lists. A history ends at one, and is counted but does not fail.

struct Known {
    /// Part of the difference's signature.
    signature: &'static str,
    /// Parts of the history's text, so that no other difference passes for this one.
    causes: &'static [&'static str],
    reason: &'static str,
}

const KNOWN: &[Known] = &[
    Known {
        signature: "alter helper: 23505 for ok",
        causes: &["DROP ATTRIBUTE"],
        reason: "DROP ATTRIBUTE fails if it would make keys equal, where PostgreSQL keeps a broken index",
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
        signature: "foreign key: 42830 for ok",
        causes: &["CREATE UNIQUE INDEX", "COLLATE"],
        reason: "a foreign key cannot use a unique index that has a COLLATE",
    },
    Known {
        signature: "for 428C9: cannot insert a non-DEFAULT value",
        causes: &["INTO v"],
        reason: "a view leaves a generated column alone, where PostgreSQL gives it its domain's default and refuses that",
    },
];

pub fn reason(signature: &str, history: &str) -> Option<&'static str> {
    let fits =
        |known: &&Known| signature.contains(known.signature) && known.causes.iter().all(|it| history.contains(it));
    KNOWN.iter().find(fits).map(|known| known.reason)
}
