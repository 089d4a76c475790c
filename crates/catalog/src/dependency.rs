//! Dependencies between objects, which decide what DROP refuses and what it takes along.
//!
//! PostgreSQL stores them in `pg_depend`. Here they are computed from each object's definition, so they cannot disagree with
//! it. The catalog keeps only a reverse index, from an OID to the objects that use it.
//!
//! A *normal* dependency blocks a DROP unless that says CASCADE, and an *automatic* one is dropped silently. If an index and
//! a view both use `t.a`, then `ALTER TABLE t DROP a` would take the index along, but fails because of the view.

use std::sync::Arc;

use base::Oid;
use types::Type;

use crate::{
    Available, Catalog, Constraint, ConstraintKind, KeyValue, Object, OperatorClass, RoutineBody, Rows, Shape, Sql,
    Table, Trigger, oids,
};

/// An object, or a part of one, like PostgreSQL's `ObjectAddress`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub object: Oid,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Whole,
    Column(usize),
    /// The default of the column at this position.
    Default(usize),
    Constraint(Oid),
    Trigger(Oid),
    Policy(Oid),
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

    pub fn trigger(table: Oid, trigger: Oid) -> Address {
        Address { object: table, part: Part::Trigger(trigger) }
    }

    pub fn policy(table: Oid, policy: Oid) -> Address {
        Address { object: table, part: Part::Policy(policy) }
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
    /// What is depended on. Its OID may be one of another object's [`Object::inner_oids`].
    pub on: Address,
    /// Whether the dependent is dropped along with it even without CASCADE.
    pub is_automatic: bool,
}

/// Gathers the dependencies of one object.
struct DependencyCollector {
    object: Oid,
    found: Vec<Dependency>,
    /// The stored SQL that the object holds.
    texts: Vec<Arc<Sql>>,
}

impl DependencyCollector {
    fn add(&mut self, part: Part, on: Address, is_automatic: bool) {
        // Builtin objects are never dropped.
        if on.object >= oids::FIRST_USER || on.object == oids::PUBLIC_SCHEMA || Available::get(on.object).is_some() {
            self.found.push(Dependency { dependent: Address { object: self.object, part }, on, is_automatic });
        }
    }

    fn ty(&mut self, part: Part, ty: Type) {
        if let Some(collation) = ty.derivation().collation() {
            self.add(part, Address::whole(collation.spec().oid), false);
        }
        self.add(part, Address::whole(Available::of_type(ty.oid).unwrap_or(ty.oid)), false);
    }

    fn columns(&mut self, part: Part, table: Oid, positions: &[usize], is_automatic: bool) {
        for &position in positions.iter() {
            self.add(part, Address::column(table, position), is_automatic);
        }
    }

    fn constraint(&mut self, constraint: &Constraint) {
        let (table, part) = (self.object, Part::Constraint(constraint.oid));
        if let Some(index) = constraint.index() {
            self.add(part, Address::whole(index), true);
        }
        match &constraint.kind {
            ConstraintKind::Check { condition } => self.sql(part, [condition], Some(table)),
            &ConstraintKind::NotNull { column } => self.columns(part, table, &[column], true),
            ConstraintKind::ForeignKey(key) => {
                self.columns(part, table, &key.columns, true);
                self.columns(part, key.parent, &key.parent_columns, false);
                self.add(part, Address::whole(key.index), false);
            }
            _ => {}
        }
    }

    /// A partition is dropped with its parent, and so is each constraint or trigger that it has copied from the parent.
    fn hierarchy(&mut self, table: &Table) {
        for &parent in &table.parents {
            self.add(Part::Whole, Address::whole(parent), table.bound.is_some());
        }
        for key in table.partition_key.iter().flat_map(|key| &key.keys) {
            self.sql(Part::Whole, key.collation.as_ref().map(|it| &it.sql), Some(table.oid));
            match &key.value {
                &KeyValue::Column(position) => self.columns(Part::Whole, table.oid, &[position], true),
                KeyValue::Expression { sql, ty, .. } => {
                    self.ty(Part::Whole, *ty);
                    self.sql(Part::Whole, [sql], Some(table.oid));
                }
            }
        }
        let Some(parent) = table.partition_of() else { return };
        for (own, original) in table.constraints.iter().filter_map(|it| Some((it.oid, it.parent?))) {
            self.add(Part::Constraint(own), Address::constraint(parent, original), true);
        }
        for (own, original) in table.triggers.iter().filter_map(|it| Some((it.oid, it.parent?))) {
            self.add(Part::Trigger(own), Address::trigger(parent, original), true);
        }
    }

    fn trigger(&mut self, trigger: &Trigger) {
        let (table, part) = (self.object, Part::Trigger(trigger.oid));
        self.add(part, Address::whole(trigger.function), false);
        self.columns(part, table, &trigger.columns, false);
        self.sql(part, &trigger.condition, None);
        if let Some(other) = trigger.from_table {
            self.add(part, Address::whole(other), true);
        }
        if let Some(own) = trigger.constraint {
            self.add(Part::Constraint(own), Address::trigger(table, trigger.oid), true);
        }
    }

    /// Adds what stored SQL uses. Its dependencies on `table`, if it is an expression over that table's row, are automatic.
    fn sql<'a>(&mut self, part: Part, sql: impl IntoIterator<Item = &'a Arc<Sql>>, table: Option<Oid>) {
        for sql in sql {
            self.texts.push(Arc::clone(sql));
            for &on in &sql.uses {
                self.add(part, on, Some(on.object) == table);
            }
        }
    }
}

impl Object {
    pub fn dependencies(&self) -> Vec<Dependency> {
        self.collect().found
    }

    /// All the SQL that it keeps.
    pub fn stored_sql(&self) -> Vec<Arc<Sql>> {
        self.collect().texts
    }

    fn collect(&self) -> DependencyCollector {
        let mut collector = DependencyCollector { object: self.oid(), found: Vec::new(), texts: Vec::new() };
        if !matches!(self, Object::Index(_))
            && let Some(schema) = self.schema()
        {
            collector.add(Part::Whole, Address::whole(schema), false);
        }
        match self {
            Object::Role(_)
            | Object::Database(_)
            | Object::Tablespace(_)
            | Object::Schema(_)
            | Object::UserCollation(_)
            | Object::Extension(_) => {}
            Object::DefaultGrants(defaults) => {
                if let Some(schema) = defaults.schema {
                    collector.add(Part::Whole, Address::whole(schema), true);
                }
            }
            Object::Statistics(statistics) => {
                collector.add(Part::Whole, Address::whole(statistics.table), true);
                for key in &statistics.keys {
                    match key {
                        &KeyValue::Column(position) => {
                            collector.columns(Part::Whole, statistics.table, &[position], true)
                        }
                        KeyValue::Expression { sql, .. } => collector.sql(Part::Whole, [sql], Some(statistics.table)),
                    }
                }
            }
            Object::Cast(cast) => {
                for ty in [cast.source, cast.target] {
                    collector.ty(Part::Whole, ty);
                }
                if let crate::CastMethod::Function(call) = &cast.method {
                    collector.sql(Part::Whole, [call], None);
                }
            }
            Object::Comment(comment) => collector.add(Part::Whole, comment.subject, true),
            Object::Table(table) => {
                for (position, column) in table.live_columns() {
                    // A view cannot lose a column, and a generated column cannot lose its expression.
                    let own = if table.query().is_some() { Part::Whole } else { Part::Column(position) };
                    collector.ty(own, column.ty);
                    collector.sql(
                        if column.is_computed() { own } else { Part::Default(position) },
                        &column.default,
                        None,
                    );
                }
                for constraint in &table.constraints {
                    collector.constraint(constraint);
                }
                for trigger in &table.triggers {
                    collector.trigger(trigger);
                }
                collector.sql(Part::Whole, table.query(), None);
                collector.hierarchy(table);
                for policy in &table.security.policies {
                    collector.sql(Part::Policy(policy.oid), policy.using.iter().chain(&policy.check), None);
                }
                if let Rows::Sequence(crate::Sequence { owned_by: Some(column), .. }) = table.rows {
                    collector.add(Part::Whole, column, true);
                }
            }
            Object::Index(index) => {
                collector.add(Part::Whole, Address::whole(index.table), true);
                if let Some(parent) = index.parent {
                    collector.add(Part::Whole, Address::whole(parent), true);
                }
                for column in index.keys.iter().filter_map(|key| key.column()).chain(index.include.iter().copied()) {
                    collector.add(Part::Whole, Address::column(index.table, column), true);
                }
                // An exclusion constraint goes with its columns, but needs CASCADE to go with those that it computes from.
                let goes_with = index.exclusion.is_empty().then_some(index.table);
                for key in &index.keys {
                    collector.sql(Part::Whole, key.collation.as_ref().map(|it| &it.sql), Some(index.table));
                    let class = key.class.as_ref().and_then(|name| OperatorClass::named(index.method, name));
                    if let Some(extension) = class.and_then(|class| class.extension) {
                        collector.add(Part::Whole, Address::whole(extension), false);
                    }
                    if let KeyValue::Expression { sql, ty, .. } = &key.value {
                        collector.ty(Part::Whole, *ty);
                        collector.sql(Part::Whole, [sql], goes_with);
                    }
                }
                collector.sql(Part::Whole, &index.predicate, goes_with);
            }
            Object::UserType(defined) => match &defined.shape {
                Shape::Enum(_) => {}
                Shape::Range { subtype, .. } => collector.ty(Part::Whole, *subtype),
                Shape::Multirange { range } => collector.add(Part::Whole, Address::whole(range.oid), true),
                Shape::Domain(domain) => {
                    collector.ty(Part::Whole, domain.base);
                    collector.sql(Part::Whole, &domain.default, None);
                    for constraint in &domain.constraints {
                        if let ConstraintKind::Check { condition, .. } = &constraint.kind {
                            collector.sql(Part::Constraint(constraint.oid), [condition], None);
                        }
                    }
                }
            },
            Object::Routine(routine) => {
                collector.ty(Part::Whole, routine.result);
                for parameter in &routine.parameters {
                    collector.ty(Part::Whole, parameter.ty);
                    collector.sql(Part::Whole, &parameter.default, None);
                }
                match &routine.body {
                    RoutineBody::Text(_) | RoutineBody::Procedural(_) => {}
                    RoutineBody::Standard(statements) => collector.sql(Part::Whole, statements, None),
                    RoutineBody::Aggregate(aggregate) => {
                        collector.ty(Part::Whole, aggregate.state);
                        collector.sql(Part::Whole, aggregate.finish.iter().chain([&aggregate.transition]), None);
                    }
                }
            }
        }
        collector
    }
}

impl Catalog {
    /// What depends on `address`, or on a part of it. Oldest first.
    pub fn dependents(&self, address: Address) -> Vec<Dependency> {
        let inner = match self.object(address.object) {
            Some(object) if address.part == Part::Whole => object.inner_oids(),
            _ => Vec::new(),
        };
        let mut users: Vec<_> = inner.iter().chain([&address.object]).flat_map(|&oid| self.users_of(oid)).collect();
        users.sort_unstable();
        users.dedup();
        let dependencies = users.into_iter().filter_map(|user| self.object(user)).flat_map(Object::dependencies);
        dependencies.filter(|found| address.contains(found.on) || inner.contains(&found.on.object)).collect()
    }
}
