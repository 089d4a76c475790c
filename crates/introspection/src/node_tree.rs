//! The values of the `pg_node_tree` columns, such as `pg_attrdef.adbin`.

use base::Oid;

/// What a `pg_node_tree` value stands for. PostgreSQL stores a whole tree there. Ours is only a reference, such as `{Check
/// 16502}`, which `pg_get_expr` follows.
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
    /// A tree that `pg_get_expr` does not show, such as the body of a standard function.
    Opaque,
}

const NAMES: [(NodeTree, &str); 11] = [
    (NodeTree::Default, "Default"),
    (NodeTree::DomainDefault, "DomainDefault"),
    (NodeTree::Check, "Check"),
    (NodeTree::When, "When"),
    (NodeTree::Keys, "Keys"),
    (NodeTree::Predicate, "Predicate"),
    (NodeTree::Arguments, "Arguments"),
    (NodeTree::Bound, "Bound"),
    (NodeTree::Using, "Using"),
    (NodeTree::WithCheck, "WithCheck"),
    (NodeTree::Opaque, "Opaque"),
];

impl NodeTree {
    /// The value of a column that refers to this tree of the object `oid`.
    pub fn of(self, oid: Oid) -> String {
        let (_, name) = NAMES.iter().find(|(tree, _)| *tree == self).expect("each has a name");
        ["{", name, " ", &oid.0.to_string(), "}"].concat()
    }

    /// The inverse of [`of`](Self::of), for the trees that can be shown.
    pub fn read(text: &str) -> Option<(NodeTree, Oid)> {
        let (kind, oid) = text.strip_prefix('{')?.strip_suffix('}')?.split_once(' ')?;
        let &(tree, _) = NAMES.iter().find(|&&(tree, name)| name == kind && tree != NodeTree::Opaque)?;
        Some((tree, Oid(oid.parse().ok()?)))
    }
}

/// A view's query in PostgreSQL's notation for trees. It has only the target list, from which clients learn which column of
/// which relation each of the view's is a copy of.
pub fn query_tree(origins: &[Option<(Oid, i16)>]) -> String {
    let entries = (1..).zip(origins).map(|(number, origin)| {
        let (table, column) = origin.unwrap_or_default();
        format!("{{TARGETENTRY :resno {number} :resorigtbl {table} :resorigcol {column} :resjunk false}}")
    });
    let list = if origins.is_empty() { "<>".to_owned() } else { format!("({})", Vec::from_iter(entries).join(" ")) };
    format!("({{QUERY :commandType 1 :targetList {list} :override 0}})")
}
