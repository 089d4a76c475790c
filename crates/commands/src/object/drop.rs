//! DROP, and the removal of whatever depends on what is dropped. The trees that are given up go at commit.
//!
//! As in PostgreSQL's `dependency.c`, the whole set is gathered first and then removed. `DROP TABLE t` reaches the table's
//! indexes, which go silently, and a view on it, which takes CASCADE.

use std::collections::{BTreeSet, VecDeque};

use base::{Result, SqlState, TreeId, bail, error};
use catalog::{
    Address, CatalogAccess, CatalogTxn, Column, ConstraintKind, Dependency, Object, ObjectPart, Table,
    TransactionAccess, oids,
};
use storage::{LockMode, Txn};
use syntax::ast::ObjectName;
use types::Type;

use crate::object::find;
use crate::{Host, describe};

/// How many dependents a message lists.
pub const LISTED: usize = 100;

/// All the objects are looked up before any is dropped, so a name may be given twice.
pub fn run(host: &mut dyn Host, names: &[ObjectName], if_exists: bool, cascade: bool) -> Result<()> {
    let mut roots = Vec::new();
    for name in names {
        if name.kind.is_relation()
            && let Some(relation) =
                find::peek_relation(host, &name.name).filter(|it| find::kind_of(it) == Some(name.kind))
        {
            require_may_drop(host, &relation)?;
            lock_partitioned(host, &relation)?;
        }
        let found = find::open(host, name, LockMode::AccessExclusive);
        if let Some(object) = find::optional(host, found, if_exists)? {
            require_may_drop(host, &object)?;
            refuse_part_of_another(host, &object)?;
            roots.push(Address::whole(object.oid()));
        }
    }
    remove(host, &roots, cascade)
}

/// Statements lock a partition after its parent, and so must its drop.
fn lock_partitioned(host: &mut dyn TransactionAccess, relation: &Object) -> Result<()> {
    let parent = host.catalog().table(relation.oid()).and_then(|table| table.partition_of());
    parent.map_or(Ok(()), |parent| host.lock_table(parent, LockMode::AccessExclusive))
}

/// The owner of a schema may drop anything in it.
pub fn require_may_drop(host: &dyn CatalogAccess, object: &Object) -> Result<()> {
    let catalog = host.catalog();
    let owns_schema = object.schema().and_then(|it| catalog.object(it)).is_some_and(|it| catalog.owns(host.role(), it));
    if owns_schema { find::refuse_builtin(object) } else { find::require_owner(host, object) }
}

pub fn refuse_part_of_another(host: &dyn Host, object: &Object) -> Result<()> {
    let catalog = host.catalog();
    let owner = match object {
        _ if [oids::PG_CATALOG, oids::INFORMATION_SCHEMA].contains(&object.oid()) => {
            bail!(
                DEPENDENT_OBJECTS_STILL_EXIST,
                "cannot drop schema {} because it is required by the database system",
                object.name()
            )
        }
        Object::Routine(routine) if routine.is_builtin() && routine.extension().is_none() => {
            let own = describe(host, Address::whole(routine.oid));
            bail!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop {own} because it is required by the database system")
        }
        Object::Routine(routine) => routine.extension().map(Address::whole),
        Object::Index(index) if index.parent.is_some() => index.parent.map(Address::whole),
        Object::Index(index) => {
            let mut constraints = catalog.table(index.table).into_iter().flat_map(|table| &table.constraints);
            constraints.find(|it| it.index() == Some(index.oid)).map(|it| Address::constraint(index.table, it.oid))
        }
        Object::UserType(defined) => match defined.shape {
            catalog::UserTypeKind::Multirange { range } => Some(Address::whole(range.oid)),
            _ => None,
        },
        Object::Table(table) => crate::table::sequence::identity_column(catalog, table),
        _ => None,
    };
    let Some(owner) = owner.map(|owner| describe(host, owner)) else { return Ok(()) };
    let own = describe(host, Address::whole(object.oid()));
    Err(error!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop {own} because {owner} requires it")
        .hint(format!("You can drop {owner} instead.")))
}

/// Drops objects or parts of them, and tells the client what else went.
pub fn remove(host: &mut dyn Host, roots: &[Address], cascade: bool) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    let doomed = DropSet::gather(catalog, txn, roots)?;
    let catalog = host.catalog();
    let mut objects = doomed.addresses.iter().filter_map(|address| catalog.object(address.object));
    objects.try_for_each(|object| crate::require_unused(host, object))?;
    let mut wholes =
        doomed.addresses.iter().filter(|it| it.part == ObjectPart::Whole).filter_map(|it| catalog.table(it.object));
    wholes.try_for_each(|table| crate::require_no_pending_events(host, table, "DROP TABLE"))?;
    let listed = |line: &dyn Fn(&Dependency) -> String| {
        doomed.cascaded.iter().take(LISTED).map(line).collect::<Vec<_>>().join("\n")
    };
    if !cascade && !doomed.cascaded.is_empty() {
        let subject = match roots {
            [only] => format!("{} because other objects depend on it", describe(host, *only)),
            _ => "desired object(s) because other objects depend on them".to_owned(),
        };
        return Err(error!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop {subject}")
            .detail(listed(&|it| format!("{} depends on {}", describe(host, it.dependent), describe(host, it.on))))
            .hint("Use DROP ... CASCADE to drop the dependent objects too."));
    }
    let notice = |message: String| base::Error::new(SqlState::SUCCESSFUL_COMPLETION, message);
    let lines = listed(&|it| format!("drop cascades to {}", describe(host, it.dependent)));
    match doomed.cascaded.len() {
        0 => {}
        1 => crate::send_notice(host, notice(lines)),
        count => crate::send_notice(host, notice(format!("drop cascades to {count} other objects")).detail(lines)),
    }
    let (catalog, txn) = host.catalog_txn();
    let narrowed = doomed.addresses.iter().filter(|address| matches!(address.part, ObjectPart::Column(_)));
    let narrowed: BTreeSet<_> = narrowed.map(|address| address.object).collect();
    doomed.remove(catalog, txn)?;
    narrowed.into_iter().try_for_each(|relation| crate::user_type::reindex_users(host, relation))
}

/// Like CASCADE, with no word to anyone.
pub fn remove_quietly(catalog: &mut CatalogTxn, txn: &mut Txn, roots: &[Address]) -> Result<()> {
    DropSet::gather(catalog, txn, roots)?.remove(catalog, txn)
}

#[derive(Default)]
struct DropSet {
    addresses: BTreeSet<Address>,
    /// The dependencies through which only CASCADE reaches an object.
    cascaded: Vec<Dependency>,
}

impl DropSet {
    /// Each object is locked before its dependents are sought, so it can gain no more.
    fn gather(catalog: &mut CatalogTxn, txn: &mut Txn, roots: &[Address]) -> Result<DropSet> {
        let (mut doomed, mut certain) = (DropSet::default(), roots.to_vec());
        let mut reluctant: VecDeque<Dependency> = VecDeque::new();
        loop {
            runtime::yield_point()?;
            let (address, reason) = match certain.pop() {
                Some(address) => (address, None),
                None => match reluctant.pop_front() {
                    Some(dependency) => (dependency.dependent, Some(dependency)),
                    None => return Ok(doomed),
                },
            };
            if doomed.covers(address) {
                continue;
            }
            let locked = catalog.current().index(address.object).map_or(address.object, |index| index.table);
            // A reader can go on with a table that loses a part, but not with one that goes.
            let is_whole = address.part == ObjectPart::Whole && locked == address.object;
            let mode = if is_whole { LockMode::AccessExclusive } else { LockMode::Alter };
            catalog.lock_object(txn, locked, mode)?;
            let Some(object) = catalog.current().object(address.object) else { continue };
            doomed.addresses.insert(address);
            doomed.cascaded.extend(reason);
            let constraints = if let Object::Table(table) = object { &table.constraints[..] } else { &[] };
            let constraints =
                constraints.iter().filter(|it| address.contains(Address::constraint(address.object, it.oid)));
            certain.extend(constraints.clone().filter_map(|it| it.index()).map(Address::whole));
            // The writers of a referenced table have its foreign keys in their plans, and a parent's have its partitions.
            let referenced = constraints
                .filter_map(|it| Some(it.foreign_key()?.parent))
                .flat_map(|it| catalog.current().with_descendants(it));
            let mut affected = Vec::from_iter(referenced.map(|table| table.oid));
            if address.part == ObjectPart::Whole
                && let Some(table) = catalog.current().table(address.object)
            {
                affected.extend(table.partition_of());
                let keys = catalog
                    .current()
                    .references_to_rows(table)
                    .map(|(child, it, _)| Address::constraint(child.oid, it.oid));
                reluctant.extend(keys.map(|dependent| Dependency { dependent, on: address, is_automatic: false }));
            }
            affected.into_iter().try_for_each(|table| catalog.lock_object(txn, table, mode))?;
            for dependency in catalog.current().dependents(address) {
                if dependency.is_automatic {
                    certain.push(dependency.dependent)
                } else {
                    let dependent = served_constraint(catalog.current(), dependency.dependent);
                    reluctant.push_back(Dependency { dependent, on: address, ..dependency })
                }
            }
        }
    }

    fn covers(&self, address: Address) -> bool {
        let column =
            if let ObjectPart::Default(position) = address.part { ObjectPart::Column(position) } else { address.part };
        [ObjectPart::Whole, column, address.part]
            .into_iter()
            .any(|part| self.addresses.contains(&Address { part, ..address }))
    }

    fn remove(self, catalog: &mut CatalogTxn, txn: &mut Txn) -> Result<()> {
        // An object's whole sorts before its parts.
        for parts in Vec::from_iter(self.addresses).chunk_by(|a, b| a.object == b.object) {
            runtime::yield_point()?;
            let object = catalog.current().object(parts[0].object).expect("it is locked").clone();
            if parts[0].part == ObjectPart::Whole {
                object.trees().into_iter().try_for_each(|tree| drop_tree(txn, tree))?;
                catalog.remove(txn, object.oid())?;
            } else if let Object::Table(table) = object {
                let mut table = Table::clone(&table);
                for address in parts.iter() {
                    remove_part(&mut table, address.part);
                }
                catalog.put(txn, table)?;
            } else if let Object::UserType(mut defined) = object {
                if let catalog::UserTypeKind::Domain(domain) = &mut std::sync::Arc::make_mut(&mut defined).shape {
                    domain
                        .constraints
                        .retain(|it| parts.iter().all(|address| address.part != ObjectPart::Constraint(it.oid)));
                }
                catalog.put(txn, Object::UserType(defined))?;
            }
        }
        Ok(())
    }
}

/// An index that serves a constraint is known to users as that constraint. Anything else is itself.
fn served_constraint(catalog: &catalog::Catalog, address: Address) -> Address {
    let table = catalog.index(address.object).and_then(|index| catalog.table(index.table));
    let served = table.and_then(|table| Some(Address::constraint(table.oid, table.constraint_of(address.object)?.oid)));
    served.unwrap_or(address)
}

fn remove_part(table: &mut Table, part: ObjectPart) {
    match part {
        ObjectPart::Whole => unreachable!("that is no part"),
        // Its values stay in the rows, and are never read again.
        ObjectPart::Column(position) => {
            let name = format!("........pg.dropped.{}........", position + 1);
            table.columns[position] = Column { dropped: true, ..Column::new(name, Type::BYTEA) };
        }
        ObjectPart::Default(position) => {
            (table.columns[position].default, table.columns[position].generated) = (None, None)
        }
        ObjectPart::Policy(oid) => table.security.policies.retain(|policy| policy.oid != oid),
        ObjectPart::Trigger(oid) => table.triggers.retain(|trigger| trigger.oid != oid),
        ObjectPart::Constraint(oid) => {
            for constraint in table.constraints.extract_if(.., |constraint| constraint.oid == oid) {
                if let ConstraintKind::NotNull { column } = constraint.kind {
                    table.columns[column].not_null = false;
                }
            }
        }
    }
}

pub fn drop_tree(txn: &mut Txn, tree: TreeId) -> Result<()> {
    let tree = txn.engine().tree(tree)?;
    txn.drop_tree(&tree)
}
