//! The differences that are meant, and that the manual lists. A history ends at one, and is counted but does not fail.

struct Known {
    /// Part of the difference's signature.
    signature: &'static str,
    /// Part of the history's text, so that no other difference passes for this one.
    cause: &'static str,
    reason: &'static str,
}

const KNOWN: &[Known] = &[
    Known {
        signature: "ok for 0A000: cannot convert whole-row",
        cause: "INCLUDING",
        reason: "LIKE copies an index on the whole row, which PostgreSQL cannot",
    },
    Known {
        signature: "for 428C9: cannot insert a non-DEFAULT value",
        cause: "INTO v",
        reason: "a view leaves a generated column alone, where PostgreSQL gives it its domain's default and refuses that",
    },
];

pub fn reason(signature: &str, history: &str) -> Option<&'static str> {
    let known = KNOWN.iter().find(|known| signature.contains(known.signature) && history.contains(known.cause))?;
    Some(known.reason)
}
