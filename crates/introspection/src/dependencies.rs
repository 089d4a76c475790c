//! What refers to objects of any kind: dependencies and comments. Both name an object by its catalog, its OID and a column.

use std::cmp::Reverse;

use base::Oid;
use catalog::{
    Address, AvailableExtension, Catalog, Comment, Dependency, Object, ObjectPart, OperatorClass, RelationKind, oids,
};

use crate::declare::{Key, NO_OID, letter, virtual_table};
use crate::{access, builtin_objects, cluster, constraints, pg_type, relations, routines};

/// PostgreSQL's way to name an object: its catalog, its OID, and a column or zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ObjectAddress {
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
        Object::UserType(_) => pg_type::PG_TYPE.oid,
        Object::UserCollation(_) => crate::collations::PG_COLLATION.oid,
        Object::SearchConfiguration(_) => crate::text_search::PG_TS_CONFIG.oid,
        Object::SearchDictionary(_) => crate::text_search::PG_TS_DICT.oid,
        Object::Comment(_) => PG_DESCRIPTION.oid,
        Object::Statistics(_) => relations::PG_STATISTIC_EXT.oid,
        Object::Cast(_) => crate::operators::PG_CAST.oid,
        Object::Extension(_) => builtin_objects::PG_EXTENSION.oid,
        Object::DefaultGrants(_) => access::PG_DEFAULT_ACL.oid,
    }
}

impl ObjectAddress {
    fn whole(table: &catalog::VirtualTable, oid: Oid) -> ObjectAddress {
        ObjectAddress { class: table.oid, oid, column: 0 }
    }

    /// A composite type as a whole is known as a type, and not as a relation.
    fn of(catalog: &Catalog, Address { object: oid, part }: Address) -> Option<ObjectAddress> {
        Some(match (catalog.containing_object(oid)?, part) {
            (owner, _) if owner.oid() != oid => ObjectAddress::whole(&pg_type::PG_TYPE, oid),
            (Object::Table(table), ObjectPart::Whole) if matches!(table.rows, RelationKind::Composite) => {
                ObjectAddress::whole(&pg_type::PG_TYPE, table.row_type)
            }
            (object, ObjectPart::Whole) => ObjectAddress { class: class_of(object), oid, column: 0 },
            (_, ObjectPart::Column(position)) => {
                ObjectAddress { column: position as i32 + 1, ..ObjectAddress::whole(&relations::PG_CLASS, oid) }
            }
            (_, ObjectPart::Default(position)) => ObjectAddress::whole(
                &relations::PG_ATTRDEF,
                catalog.table(oid)?.columns[position].default.as_ref()?.oid,
            ),
            (_, ObjectPart::Constraint(oid)) => ObjectAddress::whole(&constraints::PG_CONSTRAINT, oid),
            (_, ObjectPart::Policy(oid)) => ObjectAddress::whole(&crate::hierarchy::PG_POLICY, oid),
            (_, ObjectPart::Trigger(oid)) => ObjectAddress::whole(&constraints::PG_TRIGGER, oid),
        })
    }
}

/// A row of `pg_depend`: a dependent, what it depends on, and the letter of `deptype`.
type DependRow = (ObjectAddress, ObjectAddress, u8);

/// One of the catalog's dependencies in PostgreSQL's terms, in which a view's query is a rule, and an index belongs to its
/// constraint.
fn translate(
    catalog: &Catalog,
    object: &Object,
    Dependency { dependent, on, is_automatic }: Dependency,
) -> Option<DependRow> {
    let from = ObjectAddress::of(catalog, dependent)?;
    let to = ObjectAddress::of(catalog, on)?;
    let kind = if is_automatic { b'a' } else { b'n' };
    let is_identity = |Address { object, part }| match part {
        ObjectPart::Column(position) | ObjectPart::Default(position) => {
            catalog.table(object).is_some_and(|it| it.columns[position].is_identity())
        }
        _ => false,
    };
    Some(match (object, dependent.part) {
        (Object::Comment(_), _) => return None,
        (Object::Routine(_), _) if on.object == AvailableExtension::PLPGSQL => {
            (from, ObjectAddress::whole(&builtin_objects::PG_LANGUAGE, builtin_objects::PLPGSQL), kind)
        }
        (Object::Table(_), ObjectPart::Whole) if on.object == dependent.object => (to, from, b'i'),
        (Object::Index(index), _) if index.parent == Some(on.object) => (from, to, b'P'),
        (Object::Table(table), ObjectPart::Constraint(_) | ObjectPart::Trigger(_))
            if is_automatic && table.partition_of() == Some(on.object) =>
        {
            (from, to, b'P')
        }
        (Object::Table(_), ObjectPart::Default(_)) if is_identity(dependent) => return None,
        (Object::Table(table), ObjectPart::Column(position))
            if let Some(formula) = table.columns[position].default.as_ref().filter(|it| it.uses.contains(&on)) =>
        {
            (ObjectAddress::whole(&relations::PG_ATTRDEF, formula.oid), to, kind)
        }
        (Object::Table(table), ObjectPart::Whole) if table.sequence().is_some() && is_identity(on) => (from, to, b'i'),
        (Object::Table(table), ObjectPart::Whole)
            if let Some(query) = table.query().filter(|query| query.uses.contains(&on)) =>
        {
            (ObjectAddress::whole(&relations::PG_REWRITE, query.oid), to, kind)
        }
        (Object::Table(_), ObjectPart::Constraint(_)) if is_automatic && catalog.index(on.object).is_some() => {
            (to, from, b'i')
        }
        (Object::Table(_), ObjectPart::Constraint(_)) if matches!(on.part, ObjectPart::Trigger(_)) => (from, to, b'i'),
        // What an exclusion constraint computes from is needed by its index.
        (Object::Index(index), _) if !is_automatic && !index.exclusion.is_empty() => {
            (from, to, if on.object == index.table { b'a' } else { b'n' })
        }
        (Object::Index(index), _) if let Some(served) = catalog.table(index.table)?.constraint_of(index.oid) => {
            (ObjectAddress::whole(&constraints::PG_CONSTRAINT, served.oid), to, kind)
        }
        (Object::UserType(_), ObjectPart::Whole) if is_automatic => (from, to, b'i'),
        _ => (from, to, kind),
    })
}

/// The dependencies of an object's parts, such as its row type and its triggers, on the object itself.
fn internal_dependencies(object: &Object) -> Vec<DependRow> {
    let own = ObjectAddress { class: class_of(object), oid: object.oid(), column: 0 };
    let ty = |oid| ObjectAddress::whole(&pg_type::PG_TYPE, oid);
    let mut depend_rows = Vec::from_iter(object.type_oids().map(|[element, array]| (ty(array), ty(element), b'i')));
    match object {
        Object::Table(table) => {
            let (row, is_composite) = (ty(table.row_type), matches!(table.rows, RelationKind::Composite));
            if row.oid != NO_OID {
                depend_rows.push(if is_composite { (own, row, b'i') } else { (row, own, b'i') });
            }
            depend_rows.extend(
                table.query().map(|query| (ObjectAddress::whole(&relations::PG_REWRITE, query.oid), own, b'i')),
            );
            depend_rows.extend(
                table.triggers.iter().map(|it| (ObjectAddress::whole(&constraints::PG_TRIGGER, it.oid), own, b'a')),
            );
            depend_rows.extend(
                table
                    .security
                    .policies
                    .iter()
                    .map(|it| (ObjectAddress::whole(&crate::hierarchy::PG_POLICY, it.oid), own, b'a')),
            );
            for (position, column) in table.live_columns().filter(|(_, column)| !column.is_identity()) {
                let on = ObjectAddress { column: position as i32 + 1, ..own };
                let kind = if column.is_generated() { b'i' } else { b'a' };
                depend_rows.extend(
                    column
                        .default
                        .as_ref()
                        .map(|default| (ObjectAddress::whole(&relations::PG_ATTRDEF, default.oid), on, kind)),
                );
            }
        }
        Object::UserType(defined) => {
            let all = defined.domain().into_iter().flat_map(|domain| &domain.constraints);
            depend_rows.extend(all.map(|it| (ObjectAddress::whole(&constraints::PG_CONSTRAINT, it.oid), own, b'a')));
        }
        _ => {}
    }
    depend_rows
}

/// The dependencies of the functions, types and classes that come with an extension on that extension.
fn extension_members(catalog: &Catalog, key: Key) -> Vec<DependRow> {
    let narrowed = if let Key::Oid("objid", _) = key { key } else { Key::All };
    let has_none = match key {
        Key::Oid("objid", oid) => oid >= oids::FIRST_USER && catalog.containing_object(oid).is_some(),
        Key::Oid(_, oid) => catalog.extension(oid).is_none(),
        _ => false,
    };
    if has_none {
        return Vec::new();
    }
    let mut all = Vec::new();
    for routine in routines::routines(catalog, narrowed) {
        all.push((&routines::PG_PROC, routine.oid, routine.extension()));
    }
    for (operator, _) in crate::operators::operators(catalog, narrowed) {
        all.push((&crate::operators::PG_OPERATOR, operator.oid, operator.function.extension));
    }
    all.extend(listing::casts().iter().map(|cast| (&crate::operators::PG_CAST, cast.oid, cast.extension)));
    all.extend(
        AvailableExtension::ALL.iter().flat_map(|it| it.types.iter().map(|&ty| (&pg_type::PG_TYPE, ty, Some(it.oid)))),
    );
    all.extend(OperatorClass::all().iter().filter(|it| it.extension.is_some()).flat_map(|it| {
        [&crate::operator_classes::PG_OPCLASS, &crate::operator_classes::PG_OPFAMILY]
            .map(|table| (table, it.oid, it.extension))
    }));
    all.push((&crate::text_search::PG_TS_DICT, types::search::UNACCENT_DICTIONARY, Some(AvailableExtension::UNACCENT)));
    all.push((
        &crate::text_search::PG_TS_TEMPLATE,
        types::search::UNACCENT_TEMPLATE,
        Some(AvailableExtension::UNACCENT),
    ));
    if let Key::Oid("objid", wanted) = key {
        all.retain(|&(_, oid, _)| oid == wanted);
    }
    let row = |(table, oid, extension): (_, _, Option<Oid>)| {
        Some((
            ObjectAddress::whole(table, oid),
            ObjectAddress::whole(&builtin_objects::PG_EXTENSION, catalog.extension(extension?)?.oid),
            b'e',
        ))
    };
    all.into_iter().filter_map(row).collect()
}

fn depend_rows(catalog: &Catalog, key: Key) -> Vec<DependRow> {
    let mut objects: Vec<&Object> = match key {
        Key::Oid(column, oid) => {
            let owner = catalog
                .containing_object(oid)
                .map(|owner| if let Object::Index(index) = owner { index.table } else { owner.oid() });
            let near =
                owner.into_iter().flat_map(|owner| catalog.indexes_of(owner).map(|index| index.oid).chain([owner]));
            let row_type = catalog.table(owner.unwrap_or_default()).map(|table| table.row_type);
            let used = if column == "refobjid" { [Some(oid), owner, row_type] } else { [None; 3] };
            let users = used.into_iter().flatten().flat_map(|used| catalog.dependents_of(used));
            near.chain(users).filter_map(|oid| catalog.object(oid)).collect()
        }
        _ => catalog.own_objects().collect(),
    };
    objects.retain(|object| object.oid() >= oids::FIRST_USER);
    let is_selected = |(from, to, _): &DependRow| match key {
        Key::Oid("objid", oid) => from.oid == oid,
        Key::Oid(_, oid) => to.oid == oid,
        _ => true,
    };
    let mut depend_rows = extension_members(catalog, key);
    for object in objects {
        let translated = object.dependencies().into_iter().filter_map(|it| translate(catalog, object, it));
        depend_rows.extend(translated.chain(internal_dependencies(object)).filter(is_selected));
    }
    // The rows are nearly in order already, and a merge sort makes use of that.
    depend_rows.sort_by_key(|&(from, to, kind)| (from.oid, to.oid, from.column, kind, Reverse(to.column)));
    // What depends on a column has no row for the whole relation.
    depend_rows.dedup_by(|(from, to, kind), earlier| {
        (*from, *kind) == (earlier.0, earlier.2)
            && (*to == earlier.1 || *to == ObjectAddress { column: 0, ..earlier.1 })
    });
    depend_rows
}

virtual_table! {
    PG_DEPEND = table "pg_depend" 2608, keys [objid, refobjid], about 10000 rows;
    |catalog, key| for (from, to, kind) in depend_rows(catalog, key) => {
        classid: OID = from.class,
        objid: OID = from.oid,
        objsubid: INT4 = from.column,
        refclassid: OID = to.class,
        refobjid: OID = to.oid,
        refobjsubid: INT4 = to.column,
        deptype: CHAR = letter(kind),
    }
}

fn role_dependencies(object: &Object) -> impl Iterator<Item = (&Object, Oid)> {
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
    |catalog, _| for (object, role) in catalog.objects().flat_map(role_dependencies), about object.oid() => {
        dbid: OID = if object.name_space().is_shared() { NO_OID } else { catalog.current_database() },
        classid: OID = class_of(object),
        objid: OID = object.oid(),
        objsubid: INT4 = 0,
        refclassid: OID = access::PG_AUTHID.oid,
        refobjid: OID = role,
        deptype: CHAR = letter(if object.owner() == Some(role) { b'o' } else { b'a' }),
    }
}

fn comments<'a>(
    catalog: &'a Catalog,
    key: Key,
    are_shared: bool,
) -> impl Iterator<Item = (ObjectAddress, &'a Comment)> {
    let all: Vec<_> = match key {
        Key::Oid(_, oid) => catalog
            .containing_object(oid)
            .into_iter()
            .flat_map(|it| catalog.dependents_of(it.oid()))
            .filter_map(|it| catalog.comment(it))
            .collect(),
        _ => catalog
            .objects_in(catalog::NameSpace::Comments { are_shared })
            .filter_map(|it| catalog.comment(it.oid()))
            .collect(),
    };
    all.into_iter()
        .filter(move |it| it.is_shared == are_shared)
        .filter_map(|it| Some((ObjectAddress::of(catalog, it.subject)?, &**it)))
}

virtual_table! {
    PG_DESCRIPTION = table "pg_description" 2609, keys [objoid];
    |catalog, key| for (address, comment) in comments(catalog, key, false), about comment.oid => {
        objoid: OID = address.oid,
        classoid: OID = address.class,
        objsubid: INT4 = address.column,
        description: TEXT = &*comment.text,
    }
}

virtual_table! {
    PG_SHDESCRIPTION = table "pg_shdescription" 2396, keys [objoid], about 10 rows;
    |catalog, key| for (address, comment) in comments(catalog, key, true), about comment.oid => {
        objoid: OID = address.oid,
        classoid: OID = address.class,
        description: TEXT = &*comment.text,
    }
}
