//! Dependencies between objects, which decide what DROP refuses and what it takes along.
//!
//! PostgreSQL stores them in `pg_depend`. Here they are computed from each object's definition, so they cannot disagree with
//! it. The catalog keeps only a reverse index, from an OID to the objects that use it.
//!
//! A *normal* dependency blocks a DROP unless that says CASCADE, and an *automatic* one is dropped silently. If an index and
//! a view both use `t.a`, then `ALTER TABLE t DROP a` would take the index along, but fails because of the view.

use std::collections::BTreeSet;
use std::sync::Arc;

use base::Oid;
use types::Type;
use types::search::{UNACCENT_DICTIONARY, UNACCENT_TEMPLATE};

use crate::{
    AvailableExtension, Catalog, Constraint, ConstraintKind, KeyValue, Object, OperatorClass, RelationKind,
    RoutineBody, Sql, Table, Trigger, UserTypeKind, oids,
};

/// An object, or a part of one, like PostgreSQL's `ObjectAddress`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub object: Oid,
    pub part: ObjectPart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectPart {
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
        Address { object, part: ObjectPart::Whole }
    }

    pub fn column(table: Oid, position: usize) -> Address {
        Address { object: table, part: ObjectPart::Column(position) }
    }

    pub fn constraint(object: Oid, constraint: Oid) -> Address {
        Address { object, part: ObjectPart::Constraint(constraint) }
    }

    pub fn trigger(table: Oid, trigger: Oid) -> Address {
        Address { object: table, part: ObjectPart::Trigger(trigger) }
    }

    pub fn policy(table: Oid, policy: Oid) -> Address {
        Address { object: table, part: ObjectPart::Policy(policy) }
    }

    pub fn contains(self, other: Address) -> bool {
        self.object == other.object
            && match (self.part, other.part) {
                (ObjectPart::Whole, _) => true,
                (ObjectPart::Column(column), ObjectPart::Default(default)) => column == default,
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
    fn add(&mut self, part: ObjectPart, on: Address, is_automatic: bool) {
        // Builtin objects are never dropped.
        if on.object >= oids::FIRST_USER
            || on.object == oids::PUBLIC_SCHEMA
            || AvailableExtension::get(on.object).is_some()
        {
            self.found.push(Dependency { dependent: Address { object: self.object, part }, on, is_automatic });
        }
    }

    fn ty(&mut self, part: ObjectPart, ty: Type) {
        if let Some(collation) = ty.derivation().collation() {
            self.add(part, Address::whole(collation.spec().oid), false);
        }
        self.add(part, Address::whole(AvailableExtension::of_type(ty.oid).unwrap_or(ty.oid)), false);
    }

    fn columns(&mut self, part: ObjectPart, table: Oid, positions: &[usize], is_automatic: bool) {
        for &position in positions.iter() {
            self.add(part, Address::column(table, position), is_automatic);
        }
    }

    fn constraint(&mut self, constraint: &Constraint) {
        let (table, part) = (self.object, ObjectPart::Constraint(constraint.oid));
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
            self.add(ObjectPart::Whole, Address::whole(parent), table.bound.is_some());
        }
        for key in table.partition_key.iter().flat_map(|key| &key.keys) {
            self.sql(ObjectPart::Whole, key.collation.as_ref().map(|it| &it.sql), Some(table.oid));
            match &key.value {
                &KeyValue::Column(position) => self.columns(ObjectPart::Whole, table.oid, &[position], true),
                KeyValue::Expression { sql, ty, .. } => {
                    self.ty(ObjectPart::Whole, *ty);
                    self.sql(ObjectPart::Whole, [sql], Some(table.oid));
                }
            }
        }
        let Some(parent) = table.partition_of() else { return };
        for (own, original) in table.constraints.iter().filter_map(|it| Some((it.oid, it.parent?))) {
            self.add(ObjectPart::Constraint(own), Address::constraint(parent, original), true);
        }
        for (own, original) in table.triggers.iter().filter_map(|it| Some((it.oid, it.parent?))) {
            self.add(ObjectPart::Trigger(own), Address::trigger(parent, original), true);
        }
    }

    fn trigger(&mut self, trigger: &Trigger) {
        let (table, part) = (self.object, ObjectPart::Trigger(trigger.oid));
        self.add(part, Address::whole(trigger.function), false);
        self.columns(part, table, &trigger.columns, false);
        self.sql(part, &trigger.condition, None);
        if let Some(other) = trigger.from_table {
            self.add(part, Address::whole(other), true);
        }
        if let Some(own) = trigger.constraint {
            self.add(ObjectPart::Constraint(own), Address::trigger(table, trigger.oid), true);
        }
    }

    /// Adds what stored SQL uses. Its dependencies on `table`, if it is an expression over that table's row, are automatic.
    fn sql<'a>(&mut self, part: ObjectPart, sql: impl IntoIterator<Item = &'a Arc<Sql>>, table: Option<Oid>) {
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
            collector.add(ObjectPart::Whole, Address::whole(schema), false);
        }
        match self {
            Object::Role(_)
            | Object::Database(_)
            | Object::Tablespace(_)
            | Object::Schema(_)
            | Object::UserCollation(_)
            | Object::Extension(_) => {}
            Object::SearchConfiguration(configuration) => {
                for &dictionary in BTreeSet::from_iter(configuration.mappings.iter().flatten()) {
                    let on = if dictionary == UNACCENT_DICTIONARY { AvailableExtension::UNACCENT } else { dictionary };
                    collector.add(ObjectPart::Whole, Address::whole(on), false);
                }
            }
            Object::SearchDictionary(dictionary) => {
                if dictionary.definition.template == UNACCENT_TEMPLATE {
                    collector.add(ObjectPart::Whole, Address::whole(AvailableExtension::UNACCENT), false);
                }
            }
            Object::DefaultGrants(defaults) => {
                if let Some(schema) = defaults.schema {
                    collector.add(ObjectPart::Whole, Address::whole(schema), true);
                }
            }
            Object::Statistics(statistics) => {
                collector.add(ObjectPart::Whole, Address::whole(statistics.table), true);
                for key in &statistics.keys {
                    match key {
                        &KeyValue::Column(position) => {
                            collector.columns(ObjectPart::Whole, statistics.table, &[position], true)
                        }
                        KeyValue::Expression { sql, .. } => {
                            collector.sql(ObjectPart::Whole, [sql], Some(statistics.table))
                        }
                    }
                }
            }
            Object::Cast(cast) => {
                for ty in [cast.source, cast.target] {
                    collector.ty(ObjectPart::Whole, ty);
                }
                if let crate::CastMethod::Function(call) = &cast.method {
                    collector.sql(ObjectPart::Whole, [call], None);
                }
            }
            Object::Comment(comment) => collector.add(ObjectPart::Whole, comment.subject, true),
            Object::Table(table) => {
                for (position, column) in table.live_columns() {
                    // A view cannot lose a column, and a generated column cannot lose its expression.
                    let own = if table.query().is_some() { ObjectPart::Whole } else { ObjectPart::Column(position) };
                    collector.ty(own, column.ty);
                    collector.sql(
                        if column.is_generated() { own } else { ObjectPart::Default(position) },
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
                collector.sql(ObjectPart::Whole, table.query(), None);
                collector.hierarchy(table);
                for policy in &table.security.policies {
                    collector.sql(ObjectPart::Policy(policy.oid), policy.using.iter().chain(&policy.check), None);
                }
                if let RelationKind::Sequence(crate::Sequence { owned_by: Some(column), .. }) = table.rows {
                    collector.add(ObjectPart::Whole, column, true);
                }
            }
            Object::Index(index) => {
                collector.add(ObjectPart::Whole, Address::whole(index.table), true);
                if let Some(parent) = index.parent {
                    collector.add(ObjectPart::Whole, Address::whole(parent), true);
                }
                for column in index.keys.iter().filter_map(|key| key.column()).chain(index.include.iter().copied()) {
                    collector.add(ObjectPart::Whole, Address::column(index.table, column), true);
                }
                // An exclusion constraint goes with its columns, but needs CASCADE to go with those that it computes from.
                let goes_with = index.exclusion.is_empty().then_some(index.table);
                for key in &index.keys {
                    collector.sql(ObjectPart::Whole, key.collation.as_ref().map(|it| &it.sql), Some(index.table));
                    let class = key.class.as_ref().and_then(|name| OperatorClass::named(index.method, name));
                    if let Some(extension) = class.and_then(|class| class.extension) {
                        collector.add(ObjectPart::Whole, Address::whole(extension), false);
                    }
                    if let KeyValue::Expression { sql, ty, .. } = &key.value {
                        collector.ty(ObjectPart::Whole, *ty);
                        collector.sql(ObjectPart::Whole, [sql], goes_with);
                    }
                }
                collector.sql(ObjectPart::Whole, &index.predicate, goes_with);
            }
            Object::UserType(defined) => match &defined.shape {
                UserTypeKind::Enum(_) => {}
                UserTypeKind::Range { subtype, .. } => collector.ty(ObjectPart::Whole, *subtype),
                UserTypeKind::Multirange { range } => collector.add(ObjectPart::Whole, Address::whole(range.oid), true),
                UserTypeKind::Domain(domain) => {
                    collector.ty(ObjectPart::Whole, domain.base);
                    collector.sql(ObjectPart::Whole, &domain.default, None);
                    for constraint in &domain.constraints {
                        if let ConstraintKind::Check { condition, .. } = &constraint.kind {
                            collector.sql(ObjectPart::Constraint(constraint.oid), [condition], None);
                        }
                    }
                }
            },
            Object::Routine(routine) => {
                if !routine.is_builtin() {
                    collector.ty(ObjectPart::Whole, routine.result);
                    for parameter in &routine.parameters {
                        collector.ty(ObjectPart::Whole, parameter.ty);
                        collector.sql(ObjectPart::Whole, &parameter.default, None);
                    }
                }
                match &routine.body {
                    RoutineBody::Procedural(_) if routine.oid >= oids::FIRST_USER => {
                        collector.add(ObjectPart::Whole, Address::whole(AvailableExtension::PLPGSQL), false)
                    }
                    &RoutineBody::Builtin { extension: Some(extension) } => {
                        collector.add(ObjectPart::Whole, Address::whole(extension), true)
                    }
                    RoutineBody::Text(_) | RoutineBody::Procedural(_) | RoutineBody::Builtin { .. } => {}
                    RoutineBody::Standard(statements) => collector.sql(ObjectPart::Whole, statements, None),
                    RoutineBody::Aggregate(aggregate) => {
                        collector.ty(ObjectPart::Whole, aggregate.state);
                        collector.sql(ObjectPart::Whole, aggregate.finish.iter().chain([&aggregate.transition]), None);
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
            Some(object) if address.part == ObjectPart::Whole => object.inner_oids(),
            _ => Vec::new(),
        };
        let mut users: Vec<_> =
            inner.iter().chain([&address.object]).flat_map(|&oid| self.dependents_of(oid)).collect();
        users.sort_unstable();
        users.dedup();
        let dependencies = users.into_iter().filter_map(|user| self.object(user)).flat_map(Object::dependencies);
        dependencies.filter(|found| address.contains(found.on) || inner.contains(&found.on.object)).collect()
    }
}
