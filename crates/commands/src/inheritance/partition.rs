//! Partition keys, and the making, attaching and detaching of partitions.

use std::sync::Arc;

use base::{Oid, Result, bail};
use catalog::{
    Address, CatalogAccess, Index, IndexKey, IndexMethod, IndexState, Object, PartitionKey, PartitionStrategy,
    Persistence, Table,
};
use planner::PartitionMap;
use storage::LockMode;
use syntax::ast::{self, DetachMode, QualifiedName};

use crate::Host;
use crate::constraint::foreign_key;
use crate::index::concurrently;
use crate::inheritance::{bound, columns, copies};
use crate::object::find;

const MAX_KEY_COLUMNS: usize = 32;

pub fn define_key(host: &mut dyn Host, table: &Table, written: &ast::PartitionKey) -> Result<PartitionKey> {
    let Some(strategy) =
        PartitionStrategy::ALL.into_iter().find(|it| written.strategy.name.eq_ignore_ascii_case(it.name()))
    else {
        bail!(INVALID_PARAMETER_VALUE, "unrecognized partitioning strategy \"{}\"", written.strategy.name);
    };
    if table.persistence == Persistence::Unlogged {
        bail!(FEATURE_NOT_SUPPORTED, "partitioned tables cannot be unlogged");
    } else if !table.options.is_empty() {
        bail!(WRONG_OBJECT_TYPE, "cannot specify storage parameters for a partitioned table");
    } else if written.keys.len() > MAX_KEY_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "cannot partition using more than {MAX_KEY_COLUMNS} columns");
    } else if strategy == PartitionStrategy::List && written.keys.len() > 1 {
        bail!(INVALID_OBJECT_DEFINITION, "cannot use \"list\" partition strategy with more than one column");
    }
    let method = if strategy == PartitionStrategy::Hash { IndexMethod::Hash } else { IndexMethod::Btree };
    let key = |written| crate::index::key(host, table, method, written, binder::stored_partition_key);
    let keys = written.keys.iter().map(key).collect::<Result<Vec<_>>>()?;
    for (name, ty) in keys.iter().map(|key| key.attribute(table)) {
        crate::table::column::check_all(&[catalog::Column::new(name, ty)], false)?;
    }
    Ok(PartitionKey { strategy, keys, hash_version: types::versions::HashVersion::Current })
}

pub fn is_in_key(table: &Table, position: usize) -> bool {
    let mut keys = table.partition_key.iter().flat_map(|key| &key.keys);
    keys.any(|key| key.value.columns_read(table.oid).contains(&position))
}

/// Each partition enforces a key by itself, so rows that could conflict must be in the same one.
pub fn require_enforceable(table: &Table, index: &Index) -> Result<()> {
    let is_compared = |wanted: &IndexKey| {
        let mut keys =
            index.keys.iter().enumerate().filter(|&(at, _)| index.exclusion.get(at).is_none_or(|symbol| symbol == "="));
        let collation = |key: &IndexKey| key.collation.as_ref().map(|collation| collation.oid);
        wanted.column().is_some()
            && keys.any(|(_, key)| key.column() == wanted.column() && collation(key) == collation(wanted))
    };
    if (index.unique || !index.exclusion.is_empty())
        && !table.partition_key.iter().flat_map(|key| &key.keys).all(is_compared)
    {
        bail!(FEATURE_NOT_SUPPORTED, "unique constraint on partitioned table must include all partitioning columns");
    }
    Ok(())
}

/// Gives a new table its bound. The caller then puts it in the catalog, and calls [`check_default_partition`].
pub fn set_bound(
    host: &mut dyn binder::Host,
    parent: &Table,
    table: &mut Table,
    written: &ast::PartitionBound,
) -> Result<()> {
    if let Some(default) = default_of(host, parent) {
        host.lock_table(default, LockMode::Alter)?;
    }
    bound::define(host, parent, &table.name, written).map(|bound| table.bound = Some(bound))
}

fn default_of(host: &dyn CatalogAccess, parent: &Table) -> Option<Oid> {
    host.catalog().children_of(parent.oid).find(|it| it.is_default_partition()).map(|it| it.oid)
}

/// The default partition must have no row that now belongs in another.
pub fn check_default_partition(host: &mut dyn Host, parent: &Table) -> Result<()> {
    let Some(stray) =
        default_of(host, parent).map(|default| find_misplaced_row(host, default, 1)).transpose()?.flatten()
    else {
        return Ok(());
    };
    bail!(
        CHECK_VIOLATION,
        "updated partition constraint for default partition \"{stray}\" would be violated by some row"
    )
}

/// Fails if a row is not in the partition that its key leads to, since pruning would miss it. That can happen when the values
/// of the key have come to compare or to hash in another way.
pub fn require_rows_in_place(host: &mut dyn Host, parent: &Table) -> Result<()> {
    super::lock(host, parent.oid, LockMode::Alter)?;
    let partitions = Vec::from_iter(host.catalog().children_of(parent.oid).cloned());
    for (at, partition) in partitions.iter().enumerate() {
        host.yield_point()?;
        let bound = partition.bound.as_ref().expect("a partition has a bound").decode(&parent.key_types())?;
        bound::require_disjoint(parent, &partition.name, &bound, partitions[..at].iter())?;
    }
    for partition in &partitions {
        if let Some(stray) = find_misplaced_row(host, partition.oid, 1)? {
            bail!(CHECK_VIOLATION, "partition constraint of relation \"{stray}\" would be violated by some row");
        }
    }
    Ok(())
}

/// Looks for a row that breaks the bounds of a partition and of `levels` ancestors. Gives the name of the table that has it.
fn find_misplaced_row(host: &mut dyn Host, partition: Oid, levels: usize) -> Result<Option<String>> {
    let (hierarchy, catalog) = (super::lock(host, partition, LockMode::Alter)?, host.catalog().clone());
    let mut below = &hierarchy[0];
    for parent in catalog.partition_ancestors(below).take(levels) {
        let map = PartitionMap::around(&catalog, parent, below)?;
        for leaf in hierarchy.iter().filter(|table| !table.is_partitioned()) {
            let mut columns = ir::Columns::default();
            let row = columns.add_table(Arc::clone(leaf), "");
            let as_parent = columns.translate_table_ref(&row, parent);
            let values = binder::index_terms(host, &mut columns, &parent.key_as_index(), &as_parent)?.keys;
            let is_wrong = |key: &[&types::Value]| map.find(key).is_none_or(|place| map.tables[place].oid != below.oid);
            if executor::any_partition_key(host, &ir::RowExprs { columns, row, values }, &is_wrong)? {
                return Ok(Some(leaf.name.clone()));
            }
        }
        below = parent;
    }
    Ok(None)
}

pub fn attach(
    host: &mut dyn Host,
    parent: &Table,
    name: &QualifiedName,
    written: Option<&ast::PartitionBound>,
) -> Result<()> {
    let (Some(written), true) = (written, parent.is_partitioned()) else {
        bail!(
            WRONG_OBJECT_TYPE,
            "ALTER action ATTACH PARTITION cannot be performed on relation \"{}\" like this",
            parent.name
        );
    };
    let found = super::open(host, name, LockMode::Alter)?;
    let mut table = Table::clone(&super::lock(host, found.oid, LockMode::Alter)?[0]);
    super::require_fit_parent(parent, table.persistence, true)?;
    crate::require_unused(host, &Object::Table(found))?;
    if table.bound.is_some() {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is already a partition", table.name);
    } else if !table.parents.is_empty() || (!table.is_partitioned() && host.catalog().is_hierarchy_root(&table)) {
        bail!(WRONG_OBJECT_TYPE, "cannot attach inheritance parent or child as partition");
    } else if let Some((_, column)) = table.live_columns().find(|(_, column)| column.is_identity()) {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "table \"{}\" being attached contains an identity column \"{}\"",
            table.name,
            column.name
        );
    } else if let Some((_, extra)) =
        table.live_columns().find(|(_, column)| parent.column_named(&column.name).is_none())
    {
        bail!(
            DATATYPE_MISMATCH,
            "table \"{}\" contains column \"{}\" not found in parent \"{}\"",
            table.name,
            extra.name,
            parent.name
        );
    } else if parent.foreign_keys().any(|(_, key)| key.parent == table.oid) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot attach table \"{}\" as a partition because its parent refers to it",
            table.name
        );
    }
    // Whoever deletes a row that the new partition refers to must either be seen by its check, or see the partition.
    for (_, key) in parent.foreign_keys() {
        host.lock_table(key.parent, foreign_key::PARENT_LOCK)?;
        super::lock(host, key.parent, foreign_key::PARENT_LOCK)?;
    }
    let oid = table.oid;
    set_bound(host, parent, &mut table, written)?;
    super::add_child(host, parent, table)?;
    for (position, _) in parent.live_columns().filter(|(_, column)| column.is_identity()) {
        let mut table = crate::table_copy(host, oid);
        columns::copy_default(host, parent, position, &mut table);
        crate::put(host, table.clone())?;
        columns::share_identity(host, &table, table.inherited(parent, &[position])[0])?;
    }
    if let Some(stray) = find_misplaced_row(host, oid, usize::MAX)? {
        bail!(CHECK_VIOLATION, "partition constraint of relation \"{stray}\" is violated by some row");
    }
    check_default_partition(host, parent)
}

/// The index becomes valid once every partition has one attached.
pub fn attach_index(host: &mut dyn binder::Host, theirs: &Index, name: &QualifiedName) -> Result<()> {
    let parent = crate::table_copy(host, theirs.table);
    if !parent.is_partitioned() {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a partitioned index", theirs.name);
    }
    let found =
        find::open_relation(host, name, LockMode::AccessExclusive)?.ok_or_else(|| binder::missing_relation(name))?;
    let Object::Index(ours) = found else { bail!(INVALID_OBJECT_DEFINITION, "\"{}\" is not an index", name.name) };
    let (child, subject) = (
        crate::table_copy(host, ours.table),
        format!("index \"{}\" as a partition of index \"{}\"", ours.name, theirs.name),
    );
    let is_taken = host.catalog().partitions_of_index(theirs.oid).any(|other| other.table == child.oid);
    let is_new = ours.parent != Some(theirs.oid);
    if is_new && (is_taken || ours.parent.is_some() || child.partition_of() != Some(parent.oid)) {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot attach {subject}");
    } else if is_new && !copies::can_be_attached(host, (&parent, theirs), (&child, &ours))? {
        bail!(INVALID_OBJECT_DEFINITION, "cannot attach {subject}: their definitions do not match");
    }
    copies::link_index(host, (&parent, theirs), child, &ours)?;
    let mut next = Some(theirs.oid);
    while let Some(index) = next.and_then(|oid| host.catalog().index(oid)).cloned() {
        host.lock_table(index.table, LockMode::ShareUpdateExclusive)?;
        let valid = host.catalog().partitions_of_index(index.oid).filter(|it| it.state == IndexState::Valid).count();
        if valid < host.catalog().children_of(index.table).count() {
            break;
        }
        crate::put(host, Index { state: IndexState::Valid, ..Index::clone(&index) })?;
        next = index.parent;
    }
    Ok(())
}

pub fn detach(host: &mut dyn Host, parent: &Table, name: &QualifiedName, how: DetachMode) -> Result<()> {
    if !parent.is_partitioned() {
        bail!(WRONG_OBJECT_TYPE, "ALTER action DETACH PARTITION cannot be performed on relation \"{}\"", parent.name);
    } else if how == DetachMode::Concurrently {
        crate::refuse_in_block(host, "ALTER TABLE ... DETACH CONCURRENTLY")?;
    }
    let table = binder::open_table(
        host,
        name,
        if how == DetachMode::AtOnce { LockMode::AccessExclusive } else { concurrently::LOCK },
    )?;
    if table.partition_of() != Some(parent.oid) {
        bail!(UNDEFINED_TABLE, "relation \"{}\" is not a partition of relation \"{}\"", table.name, parent.name);
    }
    let pending = host.catalog().children_of(parent.oid).any(|partition| partition.is_detaching);
    let obstacle = match how {
        DetachMode::Concurrently if default_of(host, parent).is_some() => "a default partition exists",
        DetachMode::Concurrently if pending => "a detach is pending",
        DetachMode::Finalize if !table.is_detaching => "there is no pending concurrent detach",
        DetachMode::Concurrently => {
            return concurrently::with_table_locked(host, parent.oid, |host| {
                require_unreferenced(host, &table)?;
                crate::put(host, Table { is_detaching: true, ..Table::clone(&table) })?;
                concurrently::commit_and_await_users(host, parent.oid)?;
                release(host, table.oid)
            });
        }
        DetachMode::Finalize => {
            return concurrently::await_users(host, parent.oid).and_then(|()| release(host, table.oid));
        }
        DetachMode::AtOnce => return release(host, table.oid),
    };
    bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot detach partition \"{}\" in this way: {obstacle}", table.name)
}

/// No row may be left to refer to one of a partition through its ancestors.
fn require_unreferenced(host: &mut dyn Host, partition: &Table) -> Result<()> {
    let catalog = host.catalog().clone();
    for (child, constraint, key) in
        catalog.references_to_rows(partition).filter(|(_, it, key)| key.parent != partition.oid && it.is_enforced())
    {
        super::lock(host, partition.oid, LockMode::AccessExclusive)?;
        host.lock_table(child.oid, LockMode::Share)?;
        super::lock(host, child.oid, LockMode::Share)?;
        let parent_columns = partition.inherited(&crate::table_copy(host, key.parent), &key.parent_columns);
        let key = &catalog::ForeignKey { parent_columns, ..key.clone() };
        if crate::statement::first_row(
            host,
            &crate::ForeignKeySql { child, parent: partition, constraint, key }.find_referrer(&catalog),
        )?
        .is_some()
        {
            bail!(
                FOREIGN_KEY_VIOLATION,
                "removing partition \"{}\" violates foreign key constraint \"{}\"",
                partition.name,
                constraint.name
            );
        }
    }
    Ok(())
}

/// Makes a partition a table of its own. It keeps its indexes and constraints, and loses its copies of triggers and its
/// parent's identities.
fn release(host: &mut dyn Host, oid: Oid) -> Result<()> {
    host.lock_table(oid, LockMode::AccessExclusive)?;
    let Some(table) = super::lock(host, oid, LockMode::AccessExclusive)?.into_iter().next() else { return Ok(()) };
    require_unreferenced(host, &table)?;
    // Writers of a referenced table must now check the detached table too, so their plans are retired.
    for (_, key) in table.foreign_keys().filter(|(it, _)| it.parent.is_some()) {
        host.lock_table(key.parent, foreign_key::PARENT_LOCK)?;
        super::lock(host, key.parent, foreign_key::PARENT_LOCK)?;
    }
    let copies =
        Vec::from_iter(table.triggers.iter().filter(|it| it.parent.is_some()).map(|it| Address::trigger(oid, it.oid)));
    crate::object::drop::remove(host, &copies, false)?;
    for index in crate::table::rewrite::indexes_of(host, oid).iter().filter(|index| index.parent.is_some()) {
        crate::put(host, Index { parent: None, ..Index::clone(index) })?;
    }
    let mut table =
        Table { parents: Vec::new(), bound: None, is_detaching: false, detached_at: 0, ..crate::table_copy(host, oid) };
    for position in Vec::from_iter(table.live_columns().filter(|it| it.1.is_identity()).map(|it| it.0)) {
        (table.columns[position].default, table.columns[position].generated) = (None, None);
        columns::share_identity(host, &table, position)?;
    }
    super::make_local(host, table)
}
