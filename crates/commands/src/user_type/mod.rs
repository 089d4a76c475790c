//! CREATE and ALTER of types and domains.

mod composite;
mod domain;
mod enums;
mod range;

use base::{Oid, Result, bail};
use catalog::{NameSpace, Object, RelationKind, TransactionAccess, UserType, UserTypeKind};
use storage::LockMode;
use syntax::ast::{ObjectName, QualifiedName, TypeChange, TypeDefinition};

use crate::Host;
use crate::object::naming;
pub use composite::{refuse_stored_constants, refuse_stored_rows, reindex_users};

pub fn create(host: &mut dyn Host, name: &QualifiedName, definition: &TypeDefinition) -> Result<()> {
    let schema = naming::creation_schema(host, name)?;
    claim(host, schema, name.name)?;
    let shape = match *definition {
        TypeDefinition::Composite(attributes) => return composite::create(host, schema, name.name, attributes),
        TypeDefinition::Range(attributes) => return range::create(host, schema, name.name, attributes),
        TypeDefinition::Enum(labels) => UserTypeKind::Enum(enums::labels(host, labels)?),
        TypeDefinition::Domain(column) => UserTypeKind::Domain(domain::define(host, column)?),
    };
    add(host, schema, name.name, shape).map(drop)
}

/// Takes a name that neither a type nor the rows of a relation have.
fn claim(host: &mut dyn TransactionAccess, schema: Oid, name: &str) -> Result<()> {
    let is_free = naming::claim(host, schema, name)?
        || host.catalog().named(NameSpace::Relations(schema), name).and_then(Object::type_oids).is_none();
    if !is_free || !naming::claim_in(host, NameSpace::Types(schema), name)? {
        bail!(DUPLICATE_OBJECT, "type \"{name}\" already exists");
    }
    Ok(())
}

fn add(host: &mut dyn TransactionAccess, schema: Oid, name: &str, shape: UserTypeKind) -> Result<types::Type> {
    let (owner, [array_type, oid]) = (host.role(), [(); 2].map(|()| crate::new_oid(host)));
    let acl = crate::access::initial_acl(host, owner, Some(schema), catalog::Securable::Type);
    let defined = UserType { acl, oid, schema, name: name.to_owned(), owner, array_type, shape };
    let ty = defined.ty()?;
    crate::put(host, defined).map(|()| ty)
}

pub fn alter(host: &mut dyn Host, name: &ObjectName, change: &TypeChange) -> Result<()> {
    let wrong = |noun| base::error!(WRONG_OBJECT_TYPE, "{} is not {noun}", name.name);
    let mut defined = match (crate::object::alter::open(host, name, false, LockMode::AccessExclusive)?, change) {
        (Object::Table(table), TypeChange::Attributes(changes)) if matches!(table.rows, RelationKind::Composite) => {
            return changes.iter().try_for_each(|change| composite::alter(host, table.oid, change));
        }
        (_, TypeChange::Attributes(_)) => return Err(wrong("a composite type")),
        (Object::UserType(defined), _) => UserType::clone(&defined),
        _ => return Err(wrong("an enum")),
    };
    match (&mut defined.shape, *change) {
        (UserTypeKind::Enum(labels), TypeChange::AddLabel { label, if_not_exists, neighbor }) => {
            enums::add(host, labels, label, if_not_exists, neighbor)?;
        }
        (UserTypeKind::Enum(labels), TypeChange::RenameLabel { old, new }) => enums::rename(labels, old, new)?,
        (UserTypeKind::Domain(domain), TypeChange::Domain(change)) => {
            domain::alter(host, defined.oid, &defined.name, domain, change)?
        }
        _ => return Err(wrong("an enum")),
    }
    crate::put(host, defined)
}

/// A column of a stored table whose values are of a type, or hold values of it.
struct ColumnUse {
    table: Oid,
    position: usize,
    /// Its type is that one, or a domain over it.
    is_direct: bool,
}

fn stored_uses(catalog: &catalog::Catalog, definer: Oid) -> Vec<ColumnUse> {
    let (mut uses, mut pending, mut seen) = (Vec::new(), vec![(definer, true)], Vec::new());
    while let Some(next @ (definer, is_direct)) = pending.pop() {
        if seen.contains(&next) {
            continue;
        }
        let Some([own, array]) = catalog.object(definer).and_then(Object::type_oids) else {
            continue;
        };
        seen.push(next);
        for dependency in catalog.dependents(catalog::Address::whole(definer)) {
            let is_direct = is_direct && dependency.on.object == own;
            let holds = |ty: types::Type| ty.oid == dependency.on.object && [own, array].contains(&ty.oid);
            match (catalog.object(dependency.dependent.object), dependency.dependent.part) {
                (Some(Object::Table(table)), catalog::ObjectPart::Column(position))
                    if holds(table.columns[position].ty) =>
                {
                    uses.extend(table.tree().map(|_| ColumnUse { table: table.oid, position, is_direct }));
                    pending.push((table.oid, false));
                }
                (Some(Object::UserType(user)), catalog::ObjectPart::Whole)
                    if user.domain().is_none_or(|domain| holds(domain.base)) =>
                {
                    pending.push((user.oid, is_direct && user.domain().is_some()));
                }
                _ => {}
            }
        }
    }
    uses.sort_by_key(|used| (used.table, used.position));
    uses
}

fn in_use(catalog: &catalog::Catalog, name: &str, used: &ColumnUse) -> base::Error {
    let table = catalog.table(used.table).expect("the use was found in this catalog");
    let column = format!("{}.{}", table.name, table.columns[used.position].name);
    base::error!(FEATURE_NOT_SUPPORTED, "cannot alter type \"{name}\" because column \"{column}\" uses it")
}
