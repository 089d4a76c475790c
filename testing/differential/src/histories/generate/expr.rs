//! Values, expressions and conditions over the columns of a relation.

use super::{Generator, any_kind};
use crate::histories::catalog::{Column, Relation};
use crate::histories::kinds::{self, COLLATIONS, INTEGER, Kind};

/// The functions that [`Generator::replace_function`] changes without a thought for indexes.
const REPLACEABLE: &[&str] = &["@twice", "@slug"];

/// The columns that an expression may read, as it must spell them.
pub struct Scope {
    pub columns: Vec<Column>,
    /// The expression goes into an index or a partition key.
    pub is_key: bool,
}

impl Scope {
    pub fn of(relation: &Relation) -> Scope {
        Scope::qualified(relation, "")
    }

    /// `prefix` is such as `new.`.
    pub fn qualified(relation: &Relation, prefix: &str) -> Scope {
        let mut columns = relation.columns.clone();
        columns.push(Column { name: relation.id.clone(), kind: INTEGER });
        for column in &mut columns {
            column.name.insert_str(0, prefix);
        }
        Scope { columns, is_key: false }
    }

    pub fn for_key(relation: &Relation) -> Scope {
        Scope { is_key: true, ..Scope::of(relation) }
    }

    fn allows(&self, template: &str) -> bool {
        !self.is_key || !REPLACEABLE.iter().any(|name| template.contains(name))
    }
}

impl Generator {
    pub(super) fn kind(&mut self) -> &'static Kind {
        if self.rng.one_in(2) { self.theme } else { any_kind(&mut self.rng) }
    }

    /// A type of the family, perhaps with a collation.
    pub(super) fn declaration(&mut self, kind: &Kind) -> String {
        format!("{}{}", self.pick(kind.declarations), self.collate(kind, 2))
    }

    pub(super) fn collate(&mut self, kind: &Kind, odds: u64) -> String {
        if !kind.is_collatable {
            return String::new();
        }
        let collation = self.pick(COLLATIONS);
        self.sometimes(odds, format!("COLLATE {collation}"))
    }

    /// A value whose type comes from its context.
    pub(super) fn value(&mut self, kind: &Kind) -> String {
        format!("‹{}›", self.pick(kind.values))
    }

    pub(super) fn typed_value(&mut self, kind: &Kind) -> String {
        format!("{}::{}", self.value(kind), kind.names[0])
    }

    /// A value to compare with. Records and polymorphic operators cannot type a bare literal.
    fn operand(&mut self, kind: &Kind) -> String {
        if kind == INTEGER && !self.rng.one_in(3) {
            format!("{}", self.rng.below(6))
        } else if kind.names[0] == "@pair" || self.rng.one_in(6) {
            self.typed_value(kind)
        } else {
            self.value(kind)
        }
    }

    pub(super) fn column(&mut self, scope: &Scope) -> Column {
        self.choose(&scope.columns).expect("every relation has an id")
    }

    /// An expression of a column, of any type.
    pub(super) fn derived(&mut self, scope: &Scope) -> Column {
        let column = self.column(scope);
        if self.rng.one_in(2)
            && let Some((template, type_name)) = self.choose(column.kind.measures)
        {
            return Column { name: template.replace('#', &column.name), kind: kinds::named(type_name) };
        }
        Column { name: self.transformed(scope, &column), kind: column.kind }
    }

    fn transformed(&mut self, scope: &Scope, column: &Column) -> String {
        let Column { name, kind } = column;
        if !self.rng.one_in(4)
            && let Some(template) = self.choose(kind.transforms)
            && scope.allows(template)
        {
            return template.replace('#', name);
        }
        match self.rng.below(4) {
            0 if kind.is_ordered => format!("nullif({name}, {})", self.operand(kind)),
            1 => format!("(CASE WHEN {} THEN {name} ELSE {} END)", self.comparison(scope), self.value(kind)),
            2 if kind.is_collatable => format!("({name} COLLATE {})", self.pick(COLLATIONS)),
            _ => format!("coalesce({name}, {})", self.value(kind)),
        }
    }

    /// Something to store in a column of `kind`. It is often another column, whose modifier and collation may differ.
    pub(super) fn source(&mut self, scope: &Scope, kind: &'static Kind) -> String {
        let alike: Vec<_> = scope.columns.iter().filter(|column| column.kind == kind).cloned().collect();
        match (self.rng.below(12), self.choose(&alike)) {
            (0..=4, Some(column)) => column.name,
            (5..=7, Some(column)) => self.transformed(scope, &column),
            // Anything can be assigned to text, and numbers to each other.
            (8, _) if kind == kinds::TEXT || kind.names[0] == "numeric" => self.derived(scope).name,
            (9, _) => format!("({}{})", self.typed_value(kind), self.collate(kind, 1)),
            _ => self.typed_value(kind),
        }
    }

    pub(super) fn condition(&mut self, scope: &Scope) -> String {
        let first = self.comparison(scope);
        match self.rng.below(8) {
            0 => format!("({first}«: AND {}»)", self.comparison(scope)),
            1 | 2 => format!("({first}«: OR {}»)", self.comparison(scope)),
            3 => format!("«:NOT »({first})"),
            _ => first,
        }
    }

    /// A condition that most rows meet.
    pub(super) fn lenient_condition(&mut self, scope: &Scope) -> String {
        let Column { name, kind } = self.column(scope);
        match self.rng.below(3) {
            0 if kind.is_ordered => format!("{name} <> {}", self.operand(kind)),
            1 => format!("({} OR {})", self.comparison(scope), self.comparison(scope)),
            _ => format!("({} AND {}) IS NOT TRUE", self.comparison(scope), self.comparison(scope)),
        }
    }

    fn comparison(&mut self, scope: &Scope) -> String {
        let column = if self.rng.one_in(6) { self.derived(scope) } else { self.column(scope) };
        let alike: Vec<_> =
            scope.columns.iter().filter(|other| other.kind == column.kind && other.name != column.name).collect();
        if column.kind.is_ordered
            && self.rng.one_in(5)
            && let Some(other) = self.choose(&alike)
        {
            return format!("{} {} {}", column.name, self.pick(&["=", "<=", "<>", ">"]), other.name);
        }
        self.test_of(&column)
    }

    /// A condition on one column or key, such as an index could serve.
    pub(super) fn test_of(&mut self, column: &Column) -> String {
        let Column { name, kind } = column;
        if (!kind.is_ordered || self.rng.one_in(3))
            && let Some(template) = self.choose(kind.conditions)
        {
            return template.replace('#', name).replace('§', &self.value(kind));
        }
        match self.rng.below(12) {
            0 => format!("{name} IS NULL"),
            1 => format!("{name} IS NOT NULL"),
            2 => format!("{name} IN ({}«:, {}»)", self.operand(kind), self.operand(kind)),
            3 => format!("{name} BETWEEN {} AND {}", self.operand(kind), self.operand(kind)),
            4 => format!("{name} IS DISTINCT FROM {}", self.operand(kind)),
            _ => format!("{name} {} {}", self.pick(&["=", "=", "=", "<", "<=", ">", ">=", "<>"]), self.operand(kind)),
        }
    }
}
