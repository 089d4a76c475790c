//! What refers to objects of any kind: dependencies and comments. Both name an object by its catalog, its OID and a column.

use base::Oid;
use catalog::{Address, Available, Catalog, Comment, Dependency, Object, Part, Rows, oids};

use crate::declare::{Key, NO_OID, letter, virtual_table};
use crate::{access, cluster, constraints, fixed, relations, routines, type_facts};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    class: Oid,
    oid: Oid,
    column: i32,
}

/// The catalog that lists an object.
pub fn class_of(object: &Object) -> Oid {
    match object {
        Object::Table(_) | Object::Index(_) => relations::PG_CLASS.oid,
        Object::Role(_) => access::PG_AUTHID.oid,
        Object::Database(_) => cluster::PG_DATABASE.oid,
        Object::Tablespace(_) => cluster::PG_TABLESPACE.oid,
        Object::Schema(_) => cluster::PG_NAMESPACE.oid,
        Object::Routine(_) => routines::PG_PROC.oid,
        Object::UserType(_) => type_facts::PG_TYPE.oid,
        Object::UserCollation(_) => fixed::PG_COLLATION.oid,
        Object::Comment(_) => PG_DESCRIPTION.oid,
        Object::Statistics(_) => relations::PG_STATISTIC_EXT.oid,
        Object::Cast(_) => routines::PG_CAST.oid,
        Object::Extension(_) => fixed::PG_EXTENSION.oid,
        Object::DefaultGrants(_) => access::PG_DEFAULT_ACL.oid,
    }
}

impl Place {
    fn whole(table: &catalog::VirtualTable, oid: Oid) -> Place {
        Place { class: table.oid, oid, column: 0 }
    }

    /// A composite type as a whole is known as a type, and not as a relation.
    fn of(catalog: &Catalog, Address { object: oid, part }: Address) -> Option<Place> {
        Some(match (catalog.owner_of(oid)?, part) {
            (owner, _) if owner.oid() != oid => Place::whole(&type_facts::PG_TYPE, oid),
            (Object::Table(table), Part::Whole) if matches!(table.rows, Rows::Composite) => {
                Place::whole(&type_facts::PG_TYPE, table.row_type)
            }
            (object, Part::Whole) => Place { class: class_of(object), oid, column: 0 },
            (_, Part::Column(position)) => {
                Place { column: position as i32 + 1, ..Place::whole(&relations::PG_CLASS, oid) }
            }
            (_, Part::Default(position)) => {
                Place::whole(&relations::PG_ATTRDEF, catalog.table(oid)?.columns[position].default.as_ref()?.oid)
            }
            (_, Part::Constraint(oid)) => Place::whole(&constraints::PG_CONSTRAINT, oid),
            (_, Part::Policy(oid)) => Place::whole(&crate::families::PG_POLICY, oid),
            (_, Part::Trigger(oid)) => Place::whole(&constraints::PG_TRIGGER, oid),
        })
    }
}

/// A dependent, what it depends on, and the letter of how.
type Tie = (Place, Place, u8);

/// One of ours in PostgreSQL's terms, in which a view's query is a rule, and an index belongs to its constraint.
fn translate(
    catalog: &Catalog,
    object: &Object,
    Dependency { dependent, on, is_automatic }: Dependency,
) -> Option<Tie> {
    let (from, to, kind) =
        (Place::of(catalog, dependent)?, Place::of(catalog, on)?, if is_automatic { b'a' } else { b'n' });
    let is_identity = |Address { object, part }| match part {
        Part::Column(position) | Part::Default(position) => {
            catalog.table(object).is_some_and(|it| it.columns[position].is_identity())
        }
        _ => false,
    };
    Some(match (object, dependent.part) {
        (Object::Comment(_), _) => return None,
        (Object::Table(_), Part::Whole) if on.object == dependent.object => (to, from, b'i'),
        (Object::Index(index), _) if index.parent == Some(on.object) => (from, to, b'P'),
        (Object::Table(table), Part::Constraint(_) | Part::Trigger(_))
            if is_automatic && table.partition_of() == Some(on.object) =>
        {
            (from, to, b'P')
        }
        (Object::Table(_), Part::Default(_)) if is_identity(dependent) => return None,
        (Object::Table(table), Part::Whole) if table.sequence().is_some() && is_identity(on) => (from, to, b'i'),
        (Object::Table(table), Part::Whole)
            if let Some(query) = table.query().filter(|query| query.uses.contains(&on)) =>
        {
            (Place::whole(&relations::PG_REWRITE, query.oid), to, kind)
        }
        (Object::Table(_), Part::Constraint(_)) if is_automatic && catalog.index(on.object).is_some() => {
            (to, from, b'i')
        }
        (Object::Table(_), Part::Constraint(_)) if matches!(on.part, Part::Trigger(_)) => (from, to, b'i'),
        // What an exclusion constraint computes from is needed by its index.
        (Object::Index(index), _) if !is_automatic && !index.exclusion.is_empty() => {
            (from, to, if on.object == index.table { b'a' } else { b'n' })
        }
        (Object::Index(index), _) if let Some(served) = catalog.table(index.table)?.constraint_of(index.oid) => {
            (Place::whole(&constraints::PG_CONSTRAINT, served.oid), to, kind)
        }
        (Object::UserType(_), Part::Whole) if is_automatic => (from, to, b'i'),
        _ => (from, to, kind),
    })
}

/// Those of the parts of an object on the whole.
fn inner_ties(object: &Object) -> Vec<Tie> {
    let (own, ty) = (Place { class: class_of(object), oid: object.oid(), column: 0 }, |oid| {
        Place::whole(&type_facts::PG_TYPE, oid)
    });
    let mut ties = Vec::from_iter(object.type_oids().map(|[element, array]| (ty(array), ty(element), b'i')));
    match object {
        Object::Table(table) => {
            let (row, is_composite) = (ty(table.row_type), matches!(table.rows, Rows::Composite));
            ties.extend((row.oid != NO_OID).then_some(if is_composite { (own, row, b'i') } else { (row, own, b'i') }));
            ties.extend(table.query().map(|query| (Place::whole(&relations::PG_REWRITE, query.oid), own, b'i')));
            ties.extend(table.triggers.iter().map(|it| (Place::whole(&constraints::PG_TRIGGER, it.oid), own, b'a')));
            ties.extend(
                table.security.policies.iter().map(|it| (Place::whole(&crate::families::PG_POLICY, it.oid), own, b'a')),
            );
            for (position, column) in table.live_columns().filter(|(_, column)| !column.is_identity()) {
                let (on, kind) =
                    (Place { column: position as i32 + 1, ..own }, if column.is_computed() { b'i' } else { b'a' });
                ties.extend(
                    column
                        .default
                        .as_ref()
                        .map(|default| (Place::whole(&relations::PG_ATTRDEF, default.oid), on, kind)),
                );
            }
        }
        Object::UserType(defined) => {
            let all = defined.domain().into_iter().flat_map(|domain| &domain.constraints);
            ties.extend(all.map(|it| (Place::whole(&constraints::PG_CONSTRAINT, it.oid), own, b'a')));
        }
        _ => {}
    }
    ties
}

/// What the extensions have brought.
fn members(catalog: &Catalog, key: Key) -> Vec<Tie> {
    let narrowed = if let Key::Oid("objid", _) = key { key } else { Key::All };
    if matches!(key, Key::Oid("refobjid", oid) if catalog.extension(oid).is_none()) {
        return Vec::new();
    }
    let mut all = Vec::new();
    for routine in routines::routines(catalog, narrowed).into_iter().filter_map(|it| routines::builtin(it.oid)) {
        let (oid, function) = (routine.routine.oid, routine.function);
        let operator = function.and_then(|it| it.operator).map(|_| &routines::PG_OPERATOR);
        all.extend(
            operator
                .into_iter()
                .chain([&routines::PG_PROC])
                .map(|table| (table, oid, function.and_then(|it| it.extension))),
        );
    }
    all.extend(
        Available::ALL.iter().flat_map(|it| it.types.iter().map(|&ty| (&type_facts::PG_TYPE, ty, Some(it.oid)))),
    );
    all.extend(
        fixed::classes(catalog)
            .flat_map(|(it, _)| [&fixed::PG_OPCLASS, &fixed::PG_OPFAMILY].map(|table| (table, it.oid, it.extension))),
    );
    all.push((&crate::text_search::PG_TS_DICT, search::UNACCENT, Some(Available::UNACCENT)));
    let tie = |(table, oid, extension): (_, _, Option<Oid>)| {
        Some((Place::whole(table, oid), Place::whole(&fixed::PG_EXTENSION, catalog.extension(extension?)?.oid), b'e'))
    };
    all.into_iter().filter_map(tie).collect()
}

fn ties(catalog: &Catalog, key: Key) -> Vec<Tie> {
    let mut objects: Vec<&Object> = match key {
        Key::Oid(column, oid) => {
            let owner = catalog
                .owner_of(oid)
                .map(|owner| if let Object::Index(index) = owner { index.table } else { owner.oid() });
            let near =
                owner.into_iter().flat_map(|owner| catalog.indexes_of(owner).map(|index| index.oid).chain([owner]));
            let row_type = catalog.table(owner.unwrap_or_default()).map(|table| table.row_type);
            let users = [oid]
                .into_iter()
                .chain(owner)
                .chain(row_type)
                .filter(|_| column == "refobjid")
                .flat_map(|used| catalog.users_of(used));
            near.chain(users).filter_map(|oid| catalog.object(oid)).collect()
        }
        _ => catalog.own_objects().collect(),
    };
    objects.retain(|object| object.oid() >= oids::FIRST_USER);
    let own = |object: &Object| {
        Vec::from_iter(
            object.dependencies().into_iter().filter_map(|it| translate(catalog, object, it)).chain(inner_ties(object)),
        )
    };
    let mut ties: Vec<_> = objects.into_iter().flat_map(own).collect();
    ties.extend(members(catalog, key));
    ties.sort_unstable_by_key(|&(from, to, kind)| (from.oid, to.oid, to.column, from.column, kind));
    ties.dedup();
    ties
}

virtual_table! {
    PG_DEPEND = table "pg_depend" 2608, keys [objid, refobjid];
    |catalog, key| for (from, to, kind) in ties(catalog, key) => {
        classid: OID = from.class,
        objid: OID = from.oid,
        objsubid: INT4 = from.column,
        refclassid: OID = to.class,
        refobjid: OID = to.oid,
        refobjsubid: INT4 = to.column,
        deptype: CHAR = letter(kind),
    }
}

fn ties_to_roles(object: &Object) -> impl Iterator<Item = (&Object, Oid)> {
    let mut roles = object.roles();
    roles.sort_unstable();
    roles.dedup();
    roles
        .into_iter()
        .filter(move |&role| role >= oids::FIRST_USER && !matches!(object, Object::Role(_)))
        .map(move |role| (object, role))
}

virtual_table! {
    PG_SHDEPEND = table "pg_shdepend" 1214, keys [];
    |catalog, _| for (object, role) in catalog.objects().flat_map(ties_to_roles) => {
        dbid: OID = if object.name_space().is_shared() { NO_OID } else { catalog.current_database() },
        classid: OID = class_of(object),
        objid: OID = object.oid(),
        objsubid: INT4 = 0,
        refclassid: OID = access::PG_AUTHID.oid,
        refobjid: OID = role,
        deptype: CHAR = letter(if object.owner() == Some(role) { b'o' } else { b'a' }),
    }
}

fn comments<'a>(catalog: &'a Catalog, key: Key, are_shared: bool) -> impl Iterator<Item = (Place, &'a Comment)> {
    let all: Vec<_> = match key {
        Key::Oid(_, oid) => catalog
            .owner_of(oid)
            .into_iter()
            .flat_map(|it| catalog.users_of(it.oid()))
            .filter_map(|it| catalog.comment(it))
            .collect(),
        _ => catalog
            .objects_in(catalog::NameSpace::Comments { are_shared })
            .filter_map(|it| catalog.comment(it.oid()))
            .collect(),
    };
    all.into_iter()
        .filter(move |it| it.is_shared == are_shared)
        .filter_map(|it| Some((Place::of(catalog, it.subject)?, &**it)))
}

virtual_table! {
    PG_DESCRIPTION = table "pg_description" 2609, keys [objoid];
    |catalog, key| for (place, comment) in comments(catalog, key, false) => {
        objoid: OID = place.oid,
        classoid: OID = place.class,
        objsubid: INT4 = place.column,
        description: TEXT = &*comment.text,
    }
}

virtual_table! {
    PG_SHDESCRIPTION = table "pg_shdescription" 2396, keys [objoid];
    |catalog, key| for (place, comment) in comments(catalog, key, true) => {
        objoid: OID = place.oid,
        classoid: OID = place.class,
        description: TEXT = &*comment.text,
    }
}
