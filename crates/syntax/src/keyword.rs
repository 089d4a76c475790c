//! PostgreSQL 18's keywords, and a table built at compile time that finds one.

/// Where a keyword may also be used as a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeywordCategory {
    Unreserved,
    /// Anywhere but as the name of a type or function.
    ColumnName,
    TypeOrFunctionName,
    Reserved,
}

struct Entry {
    keyword: Keyword,
    word: &'static str,
    category: KeywordCategory,
    bare_label: bool,
}

macro_rules! keywords {
    ($($category:ident, $bare_label:literal: [$($word:ident)*])*) => {
        /// Spelled as in SQL, so that the parser reads like the grammar.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Keyword { $($($word,)*)* }

        static ENTRIES: &[Entry] = &[$($(Entry {
            keyword: Keyword::$word,
            word: {
                const LOWER: [u8; stringify!($word).len()] = lower_case(stringify!($word));
                match str::from_utf8(&LOWER) {
                    Ok(word) => word,
                    Err(_) => unreachable!(),
                }
            },
            category: KeywordCategory::$category,
            bare_label: $bare_label,
        },)*)*];
    };
}

// Each group gives its category, and whether its words can label a column without AS.
keywords! {
    Unreserved, true: [
        ABORT ABSENT ABSOLUTE ACCESS ACTION ADD ADMIN AFTER AGGREGATE ALSO ALTER ALWAYS ASENSITIVE ASSERTION ASSIGNMENT
        AT ATOMIC ATTACH ATTRIBUTE BACKWARD BEFORE BEGIN BREADTH BY CACHE CALL CALLED CASCADE CASCADED CATALOG CHAIN
        CHARACTERISTICS CHECKPOINT CLASS CLOSE CLUSTER COLUMNS COMMENT COMMENTS COMMIT COMMITTED COMPRESSION CONDITIONAL
        CONFIGURATION CONFLICT CONNECTION CONSTRAINTS CONTENT CONTINUE CONVERSION COPY COST CSV CUBE CURRENT CURSOR
        CYCLE DATA DATABASE DEALLOCATE DECLARE DEFAULTS DEFERRED DEFINER DELETE DELIMITER DELIMITERS DEPENDS DEPTH
        DETACH DICTIONARY DISABLE DISCARD DOCUMENT DOMAIN DOUBLE DROP EACH EMPTY ENABLE ENCODING ENCRYPTED ENFORCED ENUM
        ERROR ESCAPE EVENT EXCLUDE EXCLUDING EXCLUSIVE EXECUTE EXPLAIN EXPRESSION EXTENSION EXTERNAL FAMILY FINALIZE
        FIRST FOLLOWING FORCE FORMAT FORWARD FUNCTION FUNCTIONS GENERATED GLOBAL GRANTED GROUPS HANDLER HEADER HOLD
        IDENTITY IF IMMEDIATE IMMUTABLE IMPLICIT IMPORT INCLUDE INCLUDING INCREMENT INDENT INDEX INDEXES INHERIT
        INHERITS INLINE INPUT INSENSITIVE INSERT INSTEAD INVOKER ISOLATION KEEP KEY KEYS LABEL LANGUAGE LARGE LAST
        LEAKPROOF LEVEL LISTEN LOAD LOCAL LOCATION LOCK LOCKED LOGGED MAPPING MATCH MATCHED MATERIALIZED MAXVALUE MERGE
        METHOD MINVALUE MODE MOVE NAME NAMES NESTED NEW NEXT NFC NFD NFKC NFKD NO NORMALIZED NOTHING NOTIFY NOWAIT NULLS
        OBJECT OBJECTS OF OFF OIDS OLD OMIT OPERATOR OPTION OPTIONS ORDINALITY OTHERS OVERRIDING OWNED OWNER PARALLEL
        PARAMETER PARSER PARTIAL PARTITION PASSING PASSWORD PATH PERIOD PLAN PLANS POLICY PRECEDING PREPARE PREPARED
        PRESERVE PRIOR PRIVILEGES PROCEDURAL PROCEDURE PROCEDURES PROGRAM PUBLICATION QUOTE QUOTES RANGE READ REASSIGN
        RECURSIVE REF REFERENCING REFRESH REINDEX RELATIVE RELEASE RENAME REPEATABLE REPLACE REPLICA RESET RESTART
        RESTRICT RETURN RETURNS REVOKE ROLE ROLLBACK ROLLUP ROUTINE ROUTINES ROWS RULE SAVEPOINT SCALAR SCHEMA SCHEMAS
        SCROLL SEARCH SECURITY SEQUENCE SEQUENCES SERIALIZABLE SERVER SESSION SET SETS SHARE SHOW SIMPLE SKIP SNAPSHOT
        SOURCE SQL STABLE STANDALONE START STATEMENT STATISTICS STDIN STDOUT STORAGE STORED STRICT STRING STRIP
        SUBSCRIPTION SUPPORT SYSID SYSTEM TABLES TABLESPACE TARGET TEMP TEMPLATE TEMPORARY TEXT TIES TRANSACTION
        TRANSFORM TRIGGER TRUNCATE TRUSTED TYPE TYPES UESCAPE UNBOUNDED UNCOMMITTED UNCONDITIONAL UNENCRYPTED UNKNOWN
        UNLISTEN UNLOGGED UNTIL UPDATE VACUUM VALID VALIDATE VALIDATOR VALUE VERSION VIEW VIEWS VIRTUAL VOLATILE
        WHITESPACE WORK WRAPPER WRITE XML YES ZONE
    ]
    Unreserved, false: [
        DAY FILTER HOUR MINUTE MONTH OVER SECOND VARYING WITHIN WITHOUT YEAR
    ]
    ColumnName, true: [
        BETWEEN BIGINT BIT BOOLEAN COALESCE DEC DECIMAL EXISTS EXTRACT FLOAT GREATEST GROUPING INOUT INT INTEGER
        INTERVAL JSON JSON_ARRAY JSON_ARRAYAGG JSON_EXISTS JSON_OBJECT JSON_OBJECTAGG JSON_QUERY JSON_SCALAR
        JSON_SERIALIZE JSON_TABLE JSON_VALUE LEAST MERGE_ACTION NATIONAL NCHAR NONE NORMALIZE NULLIF NUMERIC OUT OVERLAY
        POSITION REAL ROW SETOF SMALLINT SUBSTRING TIME TIMESTAMP TREAT TRIM VALUES VARCHAR XMLATTRIBUTES XMLCONCAT
        XMLELEMENT XMLEXISTS XMLFOREST XMLNAMESPACES XMLPARSE XMLPI XMLROOT XMLSERIALIZE XMLTABLE
    ]
    ColumnName, false: [
        CHAR CHARACTER PRECISION
    ]
    TypeOrFunctionName, true: [
        AUTHORIZATION BINARY COLLATION CONCURRENTLY CROSS CURRENT_SCHEMA FREEZE FULL ILIKE INNER IS JOIN LEFT LIKE
        NATURAL OUTER RIGHT SIMILAR TABLESAMPLE VERBOSE
    ]
    TypeOrFunctionName, false: [
        ISNULL NOTNULL OVERLAPS
    ]
    Reserved, true: [
        ALL ANALYSE ANALYZE AND ANY ASC ASYMMETRIC BOTH CASE CAST CHECK COLLATE COLUMN CONSTRAINT CURRENT_CATALOG
        CURRENT_DATE CURRENT_ROLE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DEFAULT DEFERRABLE DESC DISTINCT DO ELSE
        END FALSE FOREIGN IN INITIALLY LATERAL LEADING LOCALTIME LOCALTIMESTAMP NOT NULL ONLY OR PLACING PRIMARY
        REFERENCES SELECT SESSION_USER SOME SYMMETRIC SYSTEM_USER TABLE THEN TRAILING TRUE UNIQUE USER USING VARIADIC
        WHEN
    ]
    Reserved, false: [
        ARRAY AS CREATE EXCEPT FETCH FOR FROM GRANT GROUP HAVING INTERSECT INTO LIMIT OFFSET ON ORDER RETURNING TO UNION
        WHERE WINDOW WITH
    ]
}

const SLOT_COUNT: usize = 2048;
const VACANT: u16 = u16::MAX;

/// A hash table of indexes into `ENTRIES`, with linear probing. It is about a quarter full.
static SLOTS: [u16; SLOT_COUNT] = {
    let mut slots = [VACANT; SLOT_COUNT];
    let mut entry = 0;
    while entry < ENTRIES.len() {
        let mut slot = first_slot(ENTRIES[entry].word.as_bytes());
        while slots[slot] != VACANT {
            slot = (slot + 1) % SLOT_COUNT;
        }
        slots[slot] = entry as u16;
        entry += 1;
    }
    slots
};

const fn lower_case<const N: usize>(word: &str) -> [u8; N] {
    let mut lower = [0; N];
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    lower
}

/// Hashes the length and four letters, in either case. The word has at least two.
const fn first_slot(word: &[u8]) -> usize {
    let length = word.len();
    let letters = u32::from_le_bytes([word[0], word[1], word[length / 2], word[length - 1]]) | 0x2020_2020;
    (letters.wrapping_add(length as u32).wrapping_mul(0x9E37_79B1) >> (32 - SLOT_COUNT.ilog2())) as usize
}

impl Keyword {
    /// Looks up a word, ignoring case.
    pub fn find(word: &str) -> Option<Keyword> {
        if word.len() < 2 {
            return None;
        }
        let mut slot = first_slot(word.as_bytes());
        loop {
            let entry = ENTRIES.get(usize::from(SLOTS[slot]))?;
            if entry.word.eq_ignore_ascii_case(word) {
                return Some(entry.keyword);
            }
            slot = (slot + 1) % SLOT_COUNT;
        }
    }

    pub fn all() -> impl Iterator<Item = Keyword> {
        ENTRIES.iter().map(|entry| entry.keyword)
    }

    /// In lower case.
    pub fn as_str(self) -> &'static str {
        ENTRIES[self as usize].word
    }

    pub fn category(self) -> KeywordCategory {
        ENTRIES[self as usize].category
    }

    pub fn is_bare_label(self) -> bool {
        ENTRIES[self as usize].bare_label
    }
}
