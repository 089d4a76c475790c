//! CREATE TABLE, from definitions or from a query.

pub mod column;
pub mod copy_definition;
pub mod like;
pub mod materialized;
pub mod online;
pub mod policy;
pub mod rewrite;
pub mod sequence;
pub mod statistics;
pub mod temporary;
pub mod trigger;
pub mod view;

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{Column, Object, OnCommit, Persistence, RelationKind, Securable, Table, TransactionAccess};
use executor::{Execution, Loader};
use syntax::ast::{self, TableElement};
use types::Value;

use crate::cluster::tablespace;
use crate::constraint::ExistingRows;
use crate::object::naming::Location;
use crate::object::{naming, options};
use crate::{Host, constraint, inheritance};
use like::Like;

/// A relation with nothing but columns. It is not in the catalog yet.
pub fn blank(
    host: &mut dyn TransactionAccess,
    place: Location,
    name: &str,
    columns: Vec<Column>,
    rows: RelationKind,
) -> Result<Table> {
    let oid = crate::new_oid(host);
    let [array_type, row_type] =
        [(); 2].map(|()| if let RelationKind::Sequence(_) = rows { Oid(0) } else { crate::new_oid(host) });
    let table = Table::new(oid, place.schema, name, host.role(), columns, rows);
    let kind = Object::from(table.clone()).securable().unwrap_or(Securable::Table);
    let acl = crate::access::initial_acl(host, table.owner, Some(place.schema), kind);
    Ok(Table { acl, row_type, array_type, persistence: place.persistence, ..table })
}

/// Puts an empty table in the catalog.
fn add(
    host: &mut dyn Host,
    mut place: Location,
    name: &str,
    columns: Vec<Column>,
    storage: &ast::TableStorage,
) -> Result<Table> {
    if let Some(action) = storage.on_commit {
        if !place.persistence.is_temporary() {
            bail!(INVALID_TABLE_DEFINITION, "ON COMMIT can only be used on temporary tables");
        }
        place.persistence = Persistence::Temporary(match action {
            ast::OnCommit::PreserveRows => OnCommit::PreserveRows,
            ast::OnCommit::DeleteRows => OnCommit::DeleteRows,
            ast::OnCommit::Drop => OnCommit::Drop,
        });
    }
    require_method(storage.method)?;
    let options = options::storage_parameters(storage.options, options::FOR_TABLES)?;
    let tablespace = tablespace::choose(host, storage.tablespace)?;
    column::check_all(&columns, true)?;
    naming::require_free(host, place.schema, name)?;
    let rows = RelationKind::Stored(crate::create_tree(host, place.persistence, tablespace)?);
    let table = Table { options, tablespace, ..blank(host, place, name, columns, rows)? };
    crate::put(host, table.clone()).map(|()| table)
}

pub fn require_method(method: Option<&str>) -> Result<()> {
    match method {
        None | Some("heap") => Ok(()),
        Some("btree" | "hash" | "gist" | "gin" | "spgist" | "brin") => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "access method \"{}\" is not of type TABLE",
            method.unwrap_or_default()
        ),
        Some(method) => bail!(UNDEFINED_OBJECT, "access method \"{method}\" does not exist"),
    }
}

pub fn create(host: &mut dyn Host, create: &ast::CreateTable) -> Result<()> {
    let (name, place) = (create.head.name.name, naming::locate(host, &create.head)?);
    if naming::is_skipped(host, &create.head, place)? {
        return Ok(());
    }
    let parents = inheritance::open_parents(host, create, place.persistence)?;
    let (mut columns, mut definitions, mut constraints, mut likes) =
        (inheritance::columns::of_parents(host, &parents)?, Vec::new(), Vec::new(), Vec::new());
    for element in create.elements {
        match element {
            TableElement::Constraint(constraint) => constraints.push(constraint),
            TableElement::Column(definition) => {
                let column = column::bare(host, name, definition)?;
                definitions.push((inheritance::columns::merge(host, &mut columns, column)?, *definition));
                constraints.extend(definition.constraints);
            }
            &TableElement::Options { name, constraints: own } => {
                let missing = || error!(UNDEFINED_COLUMN, "column \"{}\" does not exist", name.name);
                let position = columns.iter().position(|column| column.name == name.name).ok_or_else(missing)?;
                if definitions.iter().any(|&(earlier, _)| earlier == position) {
                    bail!(DUPLICATE_COLUMN, "column \"{}\" specified more than once", name.name);
                }
                let type_name =
                    ast::TypeName { name: ast::QualifiedName::builtin("unknown", 0), modifiers: &[], dimensions: 0 };
                definitions.push((
                    position,
                    ast::ColumnDefinition { name, type_name, tuning: &[], collation: None, constraints: own },
                ));
                constraints.extend(own);
            }
            TableElement::Like { source, including } => likes.push(Like::open(host, source, including, &mut columns)?),
        }
    }
    let mut storage = create.storage;
    let inherited_space = match parents.first() {
        Some(parent) if create.bound.is_some() => host.catalog().tablespace(parent.tablespace).cloned(),
        _ => None,
    };
    storage.tablespace =
        storage.tablespace.or(inherited_space.as_ref().map(|it| ast::Ident { name: &it.name, offset: 0 }));
    let mut table = Table {
        parents: parents.iter().map(|parent| parent.oid).collect(),
        ..add(host, place, name, columns, &storage)?
    };
    create.bound.map_or(Ok(()), |bound| inheritance::partition::set_bound(host, &parents[0], &mut table, &bound))?;
    let mut counted = Vec::new();
    for (position, definition) in definitions {
        if column::complete(host, &mut table, position, &definition)? {
            counted.push(position);
        }
    }
    inheritance::columns::inherit_defaults(host, &parents, &mut table)?;
    table.columns.iter_mut().try_for_each(|column| column::forget_null_default(host, column))?;
    table.partition_key = create.key.map(|key| inheritance::partition::define_key(host, &table, &key)).transpose()?;
    let (references, own): (Vec<_>, Vec<_>) = constraint::in_creation_order(constraints)
        .into_iter()
        .partition(|it| matches!(it.kind, ast::ConstraintKind::ForeignKey(_)));
    own.iter().try_for_each(|it| constraint::add(host, &mut table, it, ExistingRows::Empty))?;
    constraint::forbid_nulls(host, &mut table, &counted, None, ExistingRows::Empty)?;
    likes.iter().try_for_each(|like| like.copy_into(host, &mut table))?;
    references.iter().try_for_each(|it| constraint::add(host, &mut table, it, ExistingRows::Empty))?;
    crate::put(host, table.clone())?;
    if table.is_partitioned() {
        for constraint in &table.constraints {
            inheritance::copies::propagate(host, &table, constraint, false)?;
        }
    }
    parents
        .iter()
        .try_for_each(|parent| inheritance::copies::propagate_all(host, parent, table.oid, ExistingRows::Empty))?;
    create.bound.map_or(Ok(()), |_| inheritance::partition::check_default_partition(host, &parents[0]))?;
    likes.iter().try_for_each(|like| like.copy_comments(host, &table))
}

/// Gives the number of rows, if the query ran.
pub fn create_as(host: &mut dyn Host, create: &ast::CreateTableAs) -> Result<Option<u64>> {
    let (query, arguments) = host.compiler().plan_query(&create.source)?;
    let Some(place) = naming::locate_and_claim(host, &create.head)? else { return Ok(None) };
    if query.kind != ir::StatementKind::Select {
        bail!(WRONG_OBJECT_TYPE, "prepared statement is not a SELECT");
    }
    let table = add_for_query(host, place, create, &query.columns)?;
    create.with_data.then(|| load(host, Arc::new(table), query, &arguments)).transpose()
}

pub fn add_for_query(
    host: &mut dyn Host,
    place: Location,
    create: &ast::CreateTableAs,
    output: &[ir::OutputColumn],
) -> Result<Table> {
    if create.columns.len() > output.len() {
        bail!(SYNTAX_ERROR, "too many column names were specified");
    }
    add(host, place, create.head.name.name, column::of_query(output, create.columns), &create.storage)
}

/// Stores the rows of a query in a table that has just its columns, and counts them.
pub fn load(host: &mut dyn Host, table: Arc<Table>, query: Arc<planner::Plan>, arguments: &[Value]) -> Result<u64> {
    // The sink cannot insert while the query is running, so rows are stored between fetches.
    const BATCH_ROWS: u64 = 16;
    let all = Vec::from_iter(0..table.columns.len());
    let insert = ir::Statement { permission_error: None, ..binder::bind_load(host, table, &all)? };
    let insert = crate::statement::plan(host, insert)?;
    let (mut loader, mut execution, mut batch) =
        (Loader::new(host, insert)?, Execution::new(query)?, Vec::<Vec<Value>>::new());
    let mut load = || {
        crate::statement::start(host, &mut execution, arguments)?;
        loop {
            let progress = execution.run(host, &mut batch, Some(BATCH_ROWS))?;
            batch.drain(..).try_for_each(|mut row| loader.insert(host, &mut row))?;
            if progress.done {
                return Ok(());
            }
        }
    };
    let loaded: Result<()> = load();
    execution.finish(host);
    loaded.and_then(|()| loader.finish(host))
}
