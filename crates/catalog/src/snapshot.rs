//! A snapshot of the catalog. It is made of persistent (copy-on-write) maps, so a change copies only a path, and readers need
//! no lock and no cache to invalidate.

use std::sync::{Arc, OnceLock};

use base::{Oid, RowId, Xid};
use imbl::{OrdMap, OrdSet};

use crate::oid_map::OidMap;
use crate::{
    Address, AvailableExtension, Comment, Database, Index, NameSpace, Object, Role, Routine, Schema, Table, Tablespace,
};
use crate::{UserType, oids};

/// Holds what every database sees: roles, databases, tablespaces and the builtin objects.
pub(crate) const SHARED: Oid = Oid(0);

/// One step of DDL. `scope` is a database, or [`SHARED`].
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Put { scope: Oid, object: Object, row: RowId, writer: Xid },
    Remove { scope: Oid, oid: Oid },
}

/// The objects of one database, or the shared ones.
#[derive(Clone, Default)]
struct Scope {
    objects: OidMap<Object>,
    /// Where each object is in the system table, and who wrote it last. Builtin ones are not there.
    rows: OidMap<(RowId, Xid)>,
    names: OrdMap<NameSpace, OrdMap<String, Oid>>,
    /// The objects that depend on each OID.
    users: OidMap<OrdSet<Oid>>,
    /// The object that has each inner OID.
    owners: OidMap<Oid>,
    /// The schema and the name of each constraint, and its table or domain.
    constraint_names: OrdSet<(Oid, String, Oid)>,
    /// For each object that points at definitions that were made at run time, what keeps them alive.
    pins: OidMap<Arc<types::Pins>>,
    /// For each object that defines a type. Making one takes time, so it is done once, when it is first needed.
    defined_types: OidMap<Arc<OnceLock<DefinedTypes>>>,
}

/// The type that an object defines, and the array of that.
struct DefinedTypes {
    both: [Option<types::Type>; 2],
    _pins: types::Pins,
}

impl DefinedTypes {
    fn of(object: &Object) -> Option<DefinedTypes> {
        let own = object.defined_type(object.type_oids()?[0])?;
        let both = [Some(own), own.array()];
        Some(DefinedTypes { both, _pins: types::Pins::new(both.into_iter().flatten().map(types::Type::handle)) })
    }
}

fn constraint_names(object: &Object) -> impl Iterator<Item = (Oid, String, Oid)> {
    let (schema, constraints) = match object {
        Object::Table(table) => (table.schema, &table.constraints[..]),
        Object::UserType(ty) if let Some(domain) = ty.domain() => (ty.schema, &domain.constraints[..]),
        _ => (Oid(0), &[][..]),
    };
    constraints.iter().map(move |constraint| (schema, constraint.name.clone(), object.oid()))
}

/// Each OID that an object depends on, once.
fn used_oids(object: &Object) -> Vec<Oid> {
    let mut used = Vec::from_iter(object.dependencies().iter().map(|dependency| dependency.on.object));
    used.sort_unstable();
    used.dedup();
    used
}

impl Scope {
    fn users_of(&self, oid: Oid) -> impl Iterator<Item = Oid> {
        self.users.get(oid).into_iter().flatten().copied()
    }

    fn put(&mut self, object: Object) {
        let oid = object.oid();
        self.remove(oid);
        self.names.entry(object.name_space()).or_default().insert(object.key().into_owned(), oid);
        for used in used_oids(&object) {
            self.users.or_default(used).insert(oid);
        }
        for inner in object.inner_oids() {
            self.owners.insert(inner, oid);
        }
        self.constraint_names.extend(constraint_names(&object));
        self.insert(object);
        self.resolve_types(oid);
    }

    fn insert(&mut self, object: Object) {
        let pins = object.pins();
        if pins.is_empty() {
            self.pins.remove(object.oid());
        } else {
            self.pins.insert(object.oid(), Arc::new(pins));
        }
        if object.type_oids().is_some() {
            self.defined_types.insert(object.oid(), Arc::default());
        }
        self.objects.insert(object.oid(), object);
    }

    /// Points an object at the newest definitions of its types, and so on for whatever uses a type that it defines.
    fn resolve_types(&mut self, changed: Oid) {
        let mut pending = vec![changed];
        while let Some(oid) = pending.pop() {
            let Some(mut object) = self.objects.get(oid).cloned() else { continue };
            let is_stale = object.types().into_iter().any(|ty| !std::ptr::eq(ty.def(), self.newest(ty).def()));
            if is_stale {
                object.retype(&mut |ty| self.newest(ty));
                self.insert(object.clone());
            }
            if !is_stale && oid != changed {
                continue;
            }
            for defined in object.type_oids().into_iter().flatten() {
                pending.extend(self.users_of(defined).filter(|&user| user != changed));
            }
        }
    }

    /// The newest definition of a type. While a catalog is being loaded its parts may be missing, and it then stays as it is.
    fn newest(&self, ty: types::Type) -> types::Type {
        if ty.oid < oids::FIRST_USER && ty.is_resolved() {
            return ty;
        }
        let owner = self.objects.get(self.owners.get(ty.oid).copied().unwrap_or(ty.oid));
        let ready = owner.filter(|owner| owner.types().iter().all(|part| part.is_resolved()));
        let Some(newest) = ready.and_then(|owner| owner.defined_type(ty.oid)) else { return ty };
        let newest = newest.with_typmod(ty.typmod);
        ty.own_derivation().map_or(Ok(newest), |own| newest.collated(own)).unwrap_or(ty)
    }

    fn remove(&mut self, oid: Oid) {
        let Some(object) = self.objects.remove(oid) else { return };
        self.rows.remove(oid);
        self.pins.remove(oid);
        self.defined_types.remove(oid);
        if let Some(names) = self.names.get_mut(&object.name_space()) {
            names.remove(&*object.key());
            if names.is_empty() {
                self.names.remove(&object.name_space());
            }
        }
        for used in used_oids(&object) {
            let users = self.users.or_default(used);
            users.remove(&oid);
            if users.is_empty() {
                self.users.remove(used);
            }
        }
        for inner in object.inner_oids() {
            self.owners.remove(inner);
        }
        for name in constraint_names(&object) {
            self.constraint_names.remove(&name);
        }
    }

    fn named(&self, space: NameSpace, name: &str) -> Option<&Object> {
        self.objects.get(*self.names.get(&space)?.get(name)?)
    }
}

/// The whole cluster's schema at one moment, as seen from one database. Cloning is cheap.
#[derive(Clone)]
pub struct Catalog {
    scopes: Arc<OidMap<Arc<Scope>>>,
    database: Oid,
}

macro_rules! look_ups {
    ($($kind:ident: $by_oid:ident, $all:ident;)*) => {$(
        pub fn $by_oid(&self, oid: Oid) -> Option<&Arc<$kind>> {
            match self.object(oid) {
                Some(Object::$kind(object)) => Some(object),
                _ => None,
            }
        }

        pub fn $all(&self) -> impl Iterator<Item = &Arc<$kind>> {
            self.objects().filter_map(|object| match object {
                Object::$kind(object) => Some(object),
                _ => None,
            })
        }
    )*};
}

impl Catalog {
    /// Only the builtin objects, which are never stored.
    pub(crate) fn builtin(objects: &[Object]) -> Catalog {
        let mut shared = Scope::default();
        for (oid, name) in [(oids::PG_CATALOG, "pg_catalog"), (oids::INFORMATION_SCHEMA, "information_schema")] {
            shared.put(Schema::open_to_all(oid, name, oids::BOOTSTRAP_ROLE).into());
        }
        for (oid, name) in [(oids::DEFAULT_TABLESPACE, "pg_default"), (oids::GLOBAL_TABLESPACE, "pg_global")] {
            shared.put(Tablespace { oid, name: name.to_owned(), owner: oids::BOOTSTRAP_ROLE, acl: None }.into());
        }
        shared.put(
            crate::Extension {
                oid: AvailableExtension::PLPGSQL,
                name: "plpgsql".to_owned(),
                schema: oids::PG_CATALOG,
                owner: oids::BOOTSTRAP_ROLE,
            }
            .into(),
        );
        for object in objects.iter().cloned() {
            let is_free = |oid| shared.objects.get(oid).is_none() && shared.owners.get(oid).is_none();
            assert!(
                is_free(object.oid()) && object.inner_oids().into_iter().all(is_free),
                "{} shares an OID",
                object.name()
            );
            shared.put(object);
        }
        let mut scopes = OidMap::default();
        scopes.insert(SHARED, Arc::new(shared));
        Catalog { scopes: Arc::new(scopes), database: SHARED }
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        match change {
            Change::Put { scope, object, row, writer } => {
                let (oid, object) = (object.oid(), self.with_shared_types(object.clone()));
                let scope = Arc::make_mut(Arc::make_mut(&mut self.scopes).or_default(*scope));
                scope.put(object);
                scope.rows.insert(oid, (*row, *writer));
            }
            Change::Remove { scope, oid } => {
                let scopes = Arc::make_mut(&mut self.scopes);
                Arc::make_mut(scopes.or_default(*scope)).remove(*oid);
                if *scope == SHARED {
                    scopes.remove(*oid);
                }
            }
        }
    }

    pub(crate) fn row_of(&self, scope: Oid, oid: Oid) -> Option<RowId> {
        self.scopes.get(scope)?.rows.get(oid).map(|&(row, _)| row)
    }

    /// The transaction that last changed the object which has this OID. A built-in one has none.
    pub fn writer_of(&self, oid: Oid) -> Option<Xid> {
        let owner = self.containing_object(oid)?.oid();
        self.visible_scopes().find_map(|scope| scope.rows.get(owner)).map(|&(_, writer)| writer)
    }

    /// Resolves the types that built-in objects define, such as the row type of `pg_class`, in an object that has just been
    /// read. They never change, so once is enough.
    fn with_shared_types(&self, mut object: Object) -> Object {
        let is_shared = |ty: types::Type| !ty.is_resolved() && ty.oid < oids::FIRST_USER;
        if let Some(shared) = self.scope(SHARED)
            && object.types().into_iter().any(is_shared)
        {
            object.retype(&mut |ty| if is_shared(ty) { shared.newest(ty) } else { ty });
        }
        object
    }

    /// The same catalog, as seen from another database.
    #[must_use]
    pub fn seen_from(&self, database: Oid) -> Catalog {
        Catalog { scopes: Arc::clone(&self.scopes), database }
    }

    /// Whether it is this very catalog, and not only an equal one.
    #[inline]
    pub fn is(&self, other: &Catalog) -> bool {
        Arc::ptr_eq(&self.scopes, &other.scopes)
    }

    pub fn current_database(&self) -> Oid {
        self.database
    }

    #[inline]
    fn scope(&self, scope: Oid) -> Option<&Scope> {
        self.scopes.get(scope).map(Arc::as_ref)
    }

    fn visible_scopes(&self) -> impl Iterator<Item = &Scope> {
        let own = (self.database != SHARED).then_some(self.database);
        [SHARED].into_iter().chain(own).filter_map(|scope| self.scope(scope))
    }

    pub fn object(&self, oid: Oid) -> Option<&Object> {
        let within = |scope| self.scope(scope)?.objects.get(oid);
        if self.is_dropped_builtin(oid) { None } else { within(SHARED).or_else(|| within(self.database)) }
    }

    /// PL/pgSQL is among the shared objects, yet one database may drop it.
    #[inline]
    fn is_dropped_builtin(&self, oid: Oid) -> bool {
        oid == AvailableExtension::PLPGSQL && self.object(crate::Extension::NO_PLPGSQL).is_some()
    }

    /// The shared objects, then this database's, each in order of OID.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.visible_scopes().flat_map(|scope| scope.objects.values())
    }

    pub fn named(&self, space: NameSpace, name: &str) -> Option<&Object> {
        self.visible_scopes().find_map(|scope| scope.named(space, name)).filter(|it| !self.is_dropped_builtin(it.oid()))
    }

    look_ups! {
        Role: role, roles;
        Database: database, databases;
        Tablespace: tablespace, tablespaces;

        Table: table, tables;
        Index: index, indexes;
        Routine: routine, routines;
        UserType: user_type, user_types;
        Comment: comment, comments;
    }

    pub fn schema(&self, oid: Oid) -> Option<&Arc<Schema>> {
        if let Object::Schema(schema) = self.object(oid)? { Some(schema) } else { None }
    }

    /// Found by their names, since they are few among many objects.
    pub fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.objects_in(NameSpace::Schemas)
            .filter_map(|object| if let Object::Schema(schema) = object { Some(schema) } else { None })
    }

    pub fn role_named(&self, name: &str) -> Option<&Arc<Role>> {
        self.role(self.named(NameSpace::Roles, name)?.oid())
    }

    pub fn database_named(&self, name: &str) -> Option<&Arc<Database>> {
        self.database(self.named(NameSpace::Databases, name)?.oid())
    }

    pub fn schema_named(&self, name: &str) -> Option<&Arc<Schema>> {
        self.schema(self.named(NameSpace::Schemas, name)?.oid())
    }

    /// Whether any table or domain of a schema has a constraint of that name.
    pub fn has_constraint_named(&self, schema: Oid, name: &str) -> bool {
        let key = |owner| (schema, name.to_owned(), Oid(owner));
        self.visible_scopes().any(|scope| scope.constraint_names.range(key(0)..=key(u32::MAX)).next().is_some())
    }

    /// Whether rows hold no value for a column, which is then computed whenever it is read.
    ///
    /// That is any virtual column, except those that format 1 allowed to have an index, or a type or a function of the
    /// user's. An index needs the stored value, and a user's code must not run with the privileges of whoever reads the
    /// table.
    pub fn is_computed_on_read(&self, table: &Table, position: usize) -> bool {
        let column = &table.columns[position];
        let is_code = |used: &Address| {
            matches!(
                self.containing_object(used.object),
                Some(Object::Routine(_) | Object::UserType(_) | Object::Cast(_))
            )
        };
        column.is_virtual()
            && !column.dropped
            && column.ty.oid < oids::FIRST_USER
            && !column.default.iter().flat_map(|sql| &sql.uses).any(is_code)
            && self.indexes_of(table.oid).all(|index| !index.columns_read().contains(&position))
    }

    /// The first table or index of that name in the given schemas.
    pub fn find_relation(&self, schemas: &[Oid], name: &str) -> Option<&Object> {
        schemas.iter().find_map(|&schema| self.named(NameSpace::Relations(schema), name))
    }

    /// The tables and indexes of that name, in whatever schema.
    pub fn relations_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Object> {
        self.visible_scopes().flat_map(move |scope| {
            let by_schema = scope.names.range(NameSpace::Relations(Oid(0))..=NameSpace::Relations(Oid(u32::MAX)));
            by_schema.filter_map(move |(_, names)| scope.objects.get(*names.get(name)?))
        })
    }

    /// Whether any schema has an enum, a domain or a range of that name.
    pub fn has_type_named(&self, name: &str) -> bool {
        let spaces = NameSpace::Types(Oid(0))..=NameSpace::Types(Oid(u32::MAX));
        self.visible_scopes().any(|scope| scope.names.range(spaces.clone()).any(|(_, names)| names.contains_key(name)))
    }

    /// The object that defines the type of that name.
    pub fn type_definer(&self, schema: Oid, name: &str) -> Option<&Object> {
        let mut named = [NameSpace::Types(schema), NameSpace::Relations(schema)]
            .into_iter()
            .filter_map(|space| self.named(space, name));
        named.find(|object| object.type_oids().is_some())
    }

    /// The type that the object with this OID defines, and then the array of that.
    pub fn types_defined_by(&self, oid: Oid) -> impl Iterator<Item = types::Type> + use<> {
        let defined = self.visible_scopes().find_map(|scope| {
            let known = scope.defined_types.get(oid)?;
            if known.get().is_none() {
                // Another session may get there first, with the same types.
                _ = known.set(DefinedTypes::of(scope.objects.get(oid)?)?);
            }
            known.get()
        });
        defined.map_or([None; 2], |defined| defined.both).into_iter().flatten()
    }

    /// The object with this OID, or with it among its [`Object::inner_oids`].
    pub fn containing_object(&self, oid: Oid) -> Option<&Object> {
        self.object(oid).or_else(|| self.visible_scopes().find_map(|scope| scope.objects.get(*scope.owners.get(oid)?)))
    }

    pub fn object_count(&self) -> usize {
        self.visible_scopes().map(|scope| scope.objects.len()).sum()
    }

    /// This database's objects, without the shared ones.
    pub fn own_objects(&self) -> impl Iterator<Item = &Object> {
        self.visible_scopes().skip(1).flat_map(|scope| scope.objects.values())
    }

    /// The objects of a name space, in the order of their names.
    pub fn objects_in(&self, space: NameSpace) -> impl Iterator<Item = &Object> {
        let names = self.visible_scopes().filter_map(move |scope| scope.names.get(&space));
        names.flat_map(OrdMap::values).filter_map(|&oid| self.object(oid))
    }

    /// The overloads of a name in one schema.
    pub fn routines_named<'a>(&'a self, schema: Oid, name: &'a str) -> impl Iterator<Item = &'a Arc<Routine>> {
        let names = self.visible_scopes().filter_map(move |scope| scope.names.get(&NameSpace::Routines(schema)));
        let from_name = names.flat_map(move |names| names.range(Routine::key(name, [])..));
        from_name.filter_map(|(_, &oid)| self.routine(oid)).take_while(move |routine| routine.name == name)
    }

    /// A quick test. If it is false, no user's routine has this name, and a call needs no look at the search path.
    pub fn may_have_routine(&self, name: &str) -> bool {
        let all = NameSpace::Routines(Oid(0))..=NameSpace::Routines(Oid(u32::MAX));
        self.scopes.get(self.database).is_some_and(|scope| scope.names.range(all).next().is_some())
            || self.routines_named(oids::PG_CATALOG, name).next().is_some()
    }

    /// Whether users have defined any text search configuration or dictionary in this database.
    #[inline]
    pub fn has_search_definitions(&self) -> bool {
        self.scope(self.database).is_some_and(|scope| {
            [NameSpace::SearchConfigurations, NameSpace::SearchDictionaries]
                .into_iter()
                .any(|space| scope.names.range(space(Oid(0))..=space(Oid(u32::MAX))).next().is_some())
        })
    }

    /// Whether each of its text search configurations and dictionaries is the same in a `newer` catalog.
    pub fn searches_as(&self, newer: &Catalog) -> bool {
        let is_same = |old: &Object| match (old, newer.object(old.oid())) {
            (Object::SearchConfiguration(old), Some(Object::SearchConfiguration(new))) => Arc::ptr_eq(old, new),
            (Object::SearchDictionary(old), Some(Object::SearchDictionary(new))) => Arc::ptr_eq(old, new),
            _ => true,
        };
        self.is(newer) || self.objects().all(is_same)
    }

    /// Whether a command has named any built-in routine in this database.
    pub fn has_altered_builtins(&self) -> bool {
        self.scope(self.database).is_some_and(|scope| scope.names.contains_key(&NameSpace::AlteredBuiltins))
    }

    pub fn cast(&self, source: Oid, target: Oid) -> Option<&Arc<crate::Cast>> {
        let casts = self.scopes.get(self.database).filter(|scope| scope.names.contains_key(&NameSpace::Casts))?;
        if let Object::Cast(cast) = casts.named(NameSpace::Casts, &crate::Cast::name_for(source, target))? {
            Some(cast)
        } else {
            None
        }
    }

    pub fn comment_on(&self, subject: Address) -> Option<&Arc<Comment>> {
        let name = Comment::name_for(subject);
        self.comment(
            [false, true]
                .into_iter()
                .find_map(|are_shared| self.named(NameSpace::Comments { are_shared }, &name))?
                .oid(),
        )
    }

    /// Such as `table "public.orders" in database "shop"`, for an operator who is in no database.
    pub fn describe_stored(&self, kind: &str, schema: Oid, name: &str) -> String {
        let [schema, database] = [schema, self.database].map(|oid| self.object(oid).map_or("", Object::name));
        format!("{kind} \"{schema}.{name}\" in database \"{database}\"")
    }

    /// The objects that have a dependency on this OID, oldest first.
    pub fn dependents_of(&self, oid: Oid) -> impl Iterator<Item = Oid> {
        self.visible_scopes().flat_map(move |scope| scope.users_of(oid))
    }

    /// A table's indexes, oldest first.
    pub fn indexes_of(&self, table: Oid) -> impl Iterator<Item = &Arc<Index>> {
        self.dependents_of(table).filter_map(|user| self.index(user)).filter(move |index| index.table == table)
    }

    /// The sequences that belong to a table's columns, each with its column's position.
    pub fn sequences_of(&self, table: Oid) -> impl Iterator<Item = (usize, &Arc<Table>)> {
        self.dependents_of(table).filter_map(|user| self.table(user)).filter_map(move |user| {
            match user.sequence()?.owned_by? {
                Address { object, part: crate::ObjectPart::Column(position) } if object == table => {
                    Some((position, user))
                }
                _ => None,
            }
        })
    }
}
