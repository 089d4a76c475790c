//! The values of the `pg_node_tree` columns, such as `pg_attrdef.adbin`.

use base::Oid;

/// What a `pg_node_tree` value stands for. PostgreSQL stores a whole tree there. Ours is only a reference, such as `{Check
/// 16502}`, which `pg_get_expr` follows. The variants' names are part of that text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeTree {
    Default,
    DomainDefault,
    Check,
    When,
    Keys,
    Predicate,
    Arguments,
    Bound,
    Using,
    WithCheck,
    /// A tree that `pg_get_expr` does not show, such as a view's query.
    Opaque,
}

impl NodeTree {
    /// The value of a column that refers to this tree of the object `oid`.
    pub fn of(self, oid: Oid) -> String {
        format!("{{{self:?} {oid}}}")
    }

    /// The inverse of [`of`](Self::of).
    pub fn read(text: &str) -> Option<(NodeTree, Oid)> {
        use NodeTree::*;
        let (kind, oid) = text.strip_prefix('{')?.strip_suffix('}')?.split_once(' ')?;
        let tree = [Default, DomainDefault, Check, When, Keys, Predicate, Arguments, Bound, Using, WithCheck]
            .into_iter()
            .find(|tree| format!("{tree:?}") == kind);
        Some((tree?, Oid(oid.parse().ok()?)))
    }
}
