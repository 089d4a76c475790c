//! What objects need of one another. It is read off their definitions, so it cannot disagree with them.

use std::sync::Arc;

use base::Oid;
use types::Type;

use crate::{Catalog, ConstraintKind, KeyValue, Object, RoutineBody, Rows, Shape, Sql, oids};

/// An object, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub object: Oid,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Whole,
    Column(usize),
    /// That of the column at this position.
    Default(usize),
    Constraint(Oid),
}

impl Address {
    pub fn whole(object: Oid) -> Address {
        Address { object, part: Part::Whole }
    }

    pub fn column(table: Oid, position: usize) -> Address {
        Address { object: table, part: Part::Column(position) }
    }

    pub fn constraint(object: Oid, constraint: Oid) -> Address {
        Address { object, part: Part::Constraint(constraint) }
    }

    pub fn contains(self, other: Address) -> bool {
        self.object == other.object
            && match (self.part, other.part) {
                (Part::Whole, _) => true,
                (Part::Column(column), Part::Default(default)) => column == default,
                (own, other) => own == other,
            }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Dependency {
    pub dependent: Address,
    /// Its object may be one of another's [`Object::inner_oids`].
    pub on: Address,
    /// Whether the dependent is dropped along with it even without CASCADE.
    pub is_automatic: bool,
}

/// Gathers the dependencies of one object.
struct Needs {
    object: Oid,
    found: Vec<Dependency>,
}

impl Needs {
    fn add(&mut self, part: Part, on: Address, is_automatic: bool) {
        // Builtin objects are never dropped.
        if on.object >= oids::FIRST_USER || on.object == oids::PUBLIC_SCHEMA {
            self.found.push(Dependency { dependent: Address { object: self.object, part }, on, is_automatic });
        }
    }

    fn ty(&mut self, part: Part, ty: Type) {
        if let Some(collation) = ty.derivation().collation() {
            self.add(part, Address::whole(collation.spec().oid), false);
        }
        self.add(part, Address::whole(ty.oid), false);
    }

    /// An expression over the row of `table` goes with the columns that it reads.
    fn sql<'a>(&mut self, part: Part, sql: impl IntoIterator<Item = &'a Arc<Sql>>, table: Option<Oid>) {
        for &on in sql.into_iter().flat_map(|sql| &sql.uses) {
            self.add(part, on, Some(on.object) == table);
        }
    }
}

impl Object {
    pub fn dependencies(&self) -> Vec<Dependency> {
        let needs = &mut Needs { object: self.oid(), found: Vec::new() };
        if let Some(schema) = self.schema().filter(|_| !matches!(self, Object::Index(_))) {
            needs.add(Part::Whole, Address::whole(schema), false);
        }
        match self {
            Object::Role(_)
            | Object::Database(_)
            | Object::Tablespace(_)
            | Object::Schema(_)
            | Object::UserCollation(_) => {}
            Object::Comment(comment) => needs.add(Part::Whole, comment.subject, true),
            Object::Table(table) => {
                for (position, column) in table.live_columns() {
                    // A view cannot lose a column, and a generated column cannot lose its expression.
                    let own = if table.view().is_some() { Part::Whole } else { Part::Column(position) };
                    needs.ty(own, column.ty);
                    needs.sql(if column.is_computed() { own } else { Part::Default(position) }, &column.default, None);
                }
                for constraint in &table.constraints {
                    let part = Part::Constraint(constraint.oid);
                    match constraint.kind {
                        ConstraintKind::Check { ref condition, .. } => needs.sql(part, [condition], Some(table.oid)),
                        ConstraintKind::NotNull { column } => needs.add(part, Address::column(table.oid, column), true),
                        ConstraintKind::PrimaryKey { index } | ConstraintKind::Unique { index } => {
                            needs.add(part, Address::whole(index), true);
                        }
                    }
                }
                needs.sql(Part::Whole, table.view(), None);
                if let Rows::Sequence(crate::Sequence { owned_by: Some(column), .. }) = table.rows {
                    needs.add(Part::Whole, column, true);
                }
            }
            Object::Index(index) => {
                needs.add(Part::Whole, Address::whole(index.table), true);
                for column in index.keys.iter().filter_map(|key| key.column()).chain(index.include.iter().copied()) {
                    needs.add(Part::Whole, Address::column(index.table, column), true);
                }
                for key in &index.keys {
                    if let KeyValue::Expression { sql, ty, .. } = &key.value {
                        needs.ty(Part::Whole, *ty);
                        needs.sql(Part::Whole, [sql], Some(index.table));
                    }
                }
                needs.sql(Part::Whole, &index.predicate, Some(index.table));
            }
            Object::UserType(defined) => match &defined.shape {
                Shape::Enum(_) => {}
                Shape::Range { subtype, .. } => needs.ty(Part::Whole, *subtype),
                Shape::Multirange { range } => needs.add(Part::Whole, Address::whole(range.oid), true),
                Shape::Domain(domain) => {
                    needs.ty(Part::Whole, domain.base);
                    needs.sql(Part::Whole, &domain.default, None);
                    for constraint in &domain.constraints {
                        if let ConstraintKind::Check { condition, .. } = &constraint.kind {
                            needs.sql(Part::Constraint(constraint.oid), [condition], None);
                        }
                    }
                }
            },
            Object::Routine(routine) => {
                needs.ty(Part::Whole, routine.result);
                for parameter in &routine.parameters {
                    needs.ty(Part::Whole, parameter.ty);
                    needs.sql(Part::Whole, &parameter.default, None);
                }
                match &routine.body {
                    RoutineBody::Text(_) => {}
                    RoutineBody::Standard(statements) => needs.sql(Part::Whole, statements, None),
                    RoutineBody::Aggregate(aggregate) => {
                        needs.ty(Part::Whole, aggregate.state);
                        needs.sql(Part::Whole, aggregate.finish.iter().chain([&aggregate.transition]), None);
                    }
                }
            }
        }
        std::mem::take(&mut needs.found)
    }
}

impl Catalog {
    /// What depends on `address`, or on a part of it. Oldest first.
    pub fn dependents(&self, address: Address) -> Vec<Dependency> {
        let inner = self.object(address.object).filter(|_| address.part == Part::Whole).map(Object::inner_oids);
        let inner = inner.unwrap_or_default();
        let mut users: Vec<_> = inner.iter().chain([&address.object]).flat_map(|&oid| self.users_of(oid)).collect();
        users.sort_unstable();
        users.dedup();
        let dependencies = users.into_iter().filter_map(|user| self.object(user)).flat_map(Object::dependencies);
        dependencies.filter(|found| address.contains(found.on) || inner.contains(&found.on.object)).collect()
    }
}
