//! Keeps indexes true when a text search configuration or a dictionary is altered.
//!
//! `to_tsvector('mine', body)` is immutable, yet ALTER changes what it gives. PostgreSQL leaves an index on it as it is, and
//! searches then miss rows. Here the ALTER builds the index again, which only the table's owner may have done.
//!
//! A key may also take its configuration from the row, or hide it in a user's function. Then the rows decide: the ALTER reads
//! them, without holding up any writer. Whoever puts a definition in a key locks it (`Env::use_search_definition`), so no row
//! can slip past that reading.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Index, Object, Table, TransactionAccess, oids};
use ir::{Expr, ExprKind};
use storage::LockMode;
use types::{Type, Value};

use crate::Host;
use crate::object::find;
use crate::table::rewrite;

/// The ways in which keys and a predicate can come by configurations and dictionaries.
#[derive(Default)]
struct Sources {
    constants: Vec<Oid>,
    /// The arguments that name one for each row.
    computed: Vec<Expr>,
    /// Whether a user's function is called that is given none, and may name any.
    is_hidden: bool,
}

impl Sources {
    fn of<'a>(terms: impl IntoIterator<Item = &'a Expr>) -> Result<Sources> {
        let mut sources = Sources::default();
        for term in terms {
            term.walk(&mut |node| {
                let ExprKind::Call { function, args } = &node.kind else { return Ok(()) };
                let names_one = |arg: &&Expr| [Type::REGCONFIG, Type::REGDICTIONARY].contains(&arg.ty.base());
                sources.is_hidden |= !function.is_builtin() && !args.iter().any(|arg| names_one(&arg));
                for arg in args.iter().filter(names_one) {
                    match arg.strip_relabel().as_const() {
                        Some(&Value::Int(oid)) => sources.constants.push(Oid(oid as u32)),
                        _ => sources.computed.push(arg.clone()),
                    }
                }
                Ok(())
            })?;
        }
        Ok(sources)
    }

    fn may_use(&self, changed: &[Oid]) -> bool {
        self.names(changed) || self.is_hidden || !self.computed.is_empty()
    }

    fn names(&self, changed: &[Oid]) -> bool {
        self.constants.iter().any(|oid| changed.contains(oid))
    }
}

/// Whether a key or a predicate may use a user's configuration or dictionary. Those that it names are not altered until this
/// transaction ends.
pub fn pin_definitions(host: &mut dyn TransactionAccess, term: &Expr) -> Result<bool> {
    let mut sources = Sources::of([term])?;
    sources.constants.retain(|&oid| oid >= oids::FIRST_USER);
    lock(host, &sources.constants, LockMode::AccessShare)?;
    Ok(sources.may_use(&sources.constants))
}

fn lock(host: &mut dyn TransactionAccess, definitions: &[Oid], mode: LockMode) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    definitions.iter().try_for_each(|&oid| catalog.lock_object(txn, oid, mode))
}

/// Puts an altered configuration or dictionary in the catalog, and builds the indexes again that use it. Fails if it is part of a
/// partition key, and that no longer leads to where the rows are.
pub fn redefine(host: &mut dyn Host, altered: Object) -> Result<()> {
    // A writer locks its table and then the definition, and the same order avoids a deadlock with it.
    let changed = with_configurations(host, altered.oid());
    for Candidate { table, .. } in candidates(host, &changed)? {
        if find::require_table_owner(host, &table).is_ok() {
            find::open_oid(host, table.oid, LockMode::Alter)?;
        }
    }
    lock(host, &[altered.oid()], LockMode::AccessExclusive)?;
    let changed = with_configurations(host, altered.oid());
    lock(host, &changed, LockMode::AccessExclusive)?;
    crate::put(host, altered)?;

    for Candidate { table, index, sources } in candidates(host, &changed)? {
        let ownership = find::require_table_owner(host, &table);
        // A partition key records nothing that could be compared.
        let must_check = table.is_partitioned() && sources.is_hidden && ownership.is_ok();
        let (unlocked, version) = (host.txn().savepoint(), host.catalog_txn().0.version());
        if !(sources.names(&changed) || must_check || rows_use(host, table.oid, &index, &changed)?) {
            // Even a reader's lock would hold up TRUNCATE. But a function's own DDL must not be undone behind the catalog.
            if host.catalog_txn().0.version() == version {
                host.txn().rollback_to(unlocked);
            }
            continue;
        }
        ownership.map_err(|error| error.detail("An index or the partition key of that table uses what is altered."))?;
        let Some(Object::Table(table)) = find::open_oid(host, table.oid, LockMode::Alter)? else { continue };
        if table.is_partitioned() {
            crate::inheritance::partition::require_rows_in_place(host, &table)?;
        } else if let Some(index) = host.catalog().index(index.oid).map(|index| Index::clone(index)) {
            rewrite::index(host, &table, index)?;
        }
    }
    Ok(())
}

/// A definition, and the configurations that map to it.
fn with_configurations(host: &dyn Host, altered: Oid) -> Vec<Oid> {
    let is_configuration = |oid: &Oid| matches!(host.catalog().object(*oid), Some(Object::SearchConfiguration(_)));
    host.catalog().dependents_of(altered).filter(is_configuration).chain([altered]).collect()
}

/// An index that may use what is altered. A partition key counts as one.
struct Candidate {
    table: Arc<Table>,
    index: Index,
    sources: Sources,
}

fn candidates(host: &mut dyn Host, changed: &[Oid]) -> Result<Vec<Candidate>> {
    let (catalog, mut found) = (host.catalog().clone(), Vec::new());
    for table in catalog.tables() {
        runtime::yield_point()?;
        let mut indexes = match table.is_partitioned() {
            true => vec![table.key_as_index()],
            false => catalog.indexes_of(table.oid).filter(|it| it.is_maintained()).map(|it| Index::clone(it)).collect(),
        };
        indexes.retain(|index| index.predicate.is_some() || index.keys.iter().any(|key| key.column().is_none()));
        for index in indexes {
            let (_, _, sources) = bind(host, table, &index, table)?;
            if sources.may_use(changed) {
                found.push(Candidate { table: Arc::clone(table), index, sources });
            }
        }
    }
    Ok(found)
}

/// Binds an index of `table` to the rows of `leaf`, which is that table or a partition of it.
fn bind(
    host: &mut dyn Host,
    table: &Arc<Table>,
    index: &Index,
    leaf: &Arc<Table>,
) -> Result<(ir::Columns, ir::TableRef, Sources)> {
    let mut columns = ir::Columns::default();
    let row = columns.add_table(Arc::clone(leaf), "");
    let seen = if leaf.oid == table.oid { row.clone() } else { columns.translate_table_ref(&row, table) };
    let terms = binder::index_terms(host, &mut columns, index, &seen)?;
    Ok((columns, row, Sources::of(terms.keys.iter().chain(&terms.predicate))?))
}

/// Whether a row names one of the `changed`, or would now get other keys than it has.
fn rows_use(host: &mut dyn Host, table: Oid, index: &Index, changed: &[Oid]) -> Result<bool> {
    let Some(Object::Table(table)) = find::open_oid(host, table, LockMode::Read)? else { return Ok(false) };
    let mut leaves = vec![Arc::clone(&table)];
    if table.is_partitioned() {
        leaves =
            host.catalog().with_descendants(table.oid).into_iter().filter(|it| !it.is_partitioned()).cloned().collect();
    }
    let is_changed = |value: &&Value| matches!(value, &&Value::Int(oid) if changed.contains(&Oid(oid as u32)));
    let mut is_used = false;
    let outcome = host.security().as_owner(table.owner, &mut |host| {
        for leaf in &leaves {
            let Some(Object::Table(leaf)) = find::open_oid(host, leaf.oid, LockMode::Read)? else { continue };
            let (columns, row, Sources { computed: values, is_hidden, .. }) = bind(host, &table, index, &leaf)?;
            if !values.is_empty() {
                let names = ir::RowExprs { columns, row, values };
                is_used |= executor::any_partition_key(host, &names, &|names| names.iter().any(is_changed))?;
            }
            if let Some(index) = host.catalog().index(index.oid).filter(|_| is_hidden && !is_used).cloned() {
                is_used = executor::count_stale_keys(host, &leaf, &index)? > 0;
            }
        }
        Ok(())
    });
    match outcome {
        // The message of a function that fails may quote a row.
        Err(failure) if find::require_table_owner(host, &table).is_err() => {
            Err(base::Error::new(failure.code, format!("could not compute the keys of table \"{}\"", table.name)))
        }
        outcome => outcome.map(|()| is_used),
    }
}
