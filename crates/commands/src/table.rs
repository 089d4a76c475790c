//! CREATE TABLE, from definitions or from a query.

use std::sync::Arc;

use base::{Oid, Result, bail};
use catalog::{Column, OnCommit, Persistence, Rows, Table};
use executor::{Execution, Loader, Row, Sink};
use storage::TreeKind;
use syntax::ast::{self, TableElement};
use types::{Env, Value};

use crate::constraint::{self, Contents};
use crate::like::Like;
use crate::naming::{self, Place};
use crate::{Host, column, options, tablespace};

/// A relation with nothing but columns. It is not in the catalog yet.
pub fn blank(host: &mut dyn Host, place: Place, name: &str, columns: Vec<Column>, rows: Rows) -> Result<Table> {
    let oid = crate::new_oid(host);
    let [array_type, row_type] =
        [(); 2].map(|()| if let Rows::Sequence(_) = rows { Oid(0) } else { crate::new_oid(host) });
    Ok(Table {
        oid,
        schema: place.schema,
        name: name.to_owned(),
        owner: crate::role(host, None)?,
        row_type,
        array_type,
        tablespace: Oid(0),
        persistence: place.persistence,
        columns,
        constraints: Vec::new(),
        options: Vec::new(),
        rows,
        copied_at: 0,
    })
}

/// Puts an empty table in the catalog.
fn add(
    host: &mut dyn Host,
    mut place: Place,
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
    if let Some(method) = storage.method.filter(|&method| method != "heap") {
        bail!(UNDEFINED_OBJECT, "access method \"{method}\" does not exist");
    }
    let options = options::storage_parameters(storage.options, options::FOR_TABLES)?;
    let tablespace = tablespace::choose(host, storage.tablespace)?;
    column::check_all(&columns, true)?;
    naming::require_free(host, place.schema, name)?;
    let rows = Rows::Stored(crate::create_tree(host, TreeKind::Table, place.persistence, tablespace)?);
    let table = Table { options, tablespace, ..blank(host, place, name, columns, rows)? };
    crate::put(host, table.clone()).map(|()| table)
}

pub fn create(host: &mut dyn Host, create: &ast::CreateTable) -> Result<()> {
    let (name, place) = (create.head.name.name, naming::place(host, &create.head)?);
    if naming::skips(host, &create.head, place)? {
        return Ok(());
    }
    let (mut columns, mut definitions, mut constraints, mut likes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for element in create.elements {
        match element {
            TableElement::Constraint(constraint) => constraints.push(constraint),
            TableElement::Column(definition) => {
                definitions.push((columns.len(), definition));
                columns.push(column::bare(host, name, definition)?);
                constraints.extend(definition.constraints);
            }
            TableElement::Like { source, including } => likes.push(Like::open(host, source, including, &mut columns)?),
        }
    }
    let mut table = add(host, place, name, columns, &create.storage)?;
    let mut counted = Vec::new();
    for (position, definition) in definitions {
        counted.extend(column::complete(host, &mut table, position, definition)?.then_some(position));
    }
    for constraint in constraint::in_creation_order(constraints) {
        constraint::add(host, &mut table, &constraint, Contents::Empty)?;
    }
    constraint::forbid_nulls(host, &mut table, &counted, None, Contents::Empty)?;
    likes.iter().try_for_each(|like| like.copy_into(host, &mut table))?;
    crate::put(host, table.clone())?;
    likes.iter().try_for_each(|like| like.copy_comments(host, &table))
}

/// Gives the number of rows, if the query ran.
pub fn create_as(host: &mut dyn Host, create: &ast::CreateTableAs) -> Result<Option<u64>> {
    /// The executor's sinks get no more than an `Env`, so rows are stored between fetches.
    struct Batch(Vec<Vec<Value>>);
    const BATCH_ROWS: u64 = 16;

    impl Sink for Batch {
        fn row(&mut self, row: Row<'_>, _: &mut dyn Env) -> Result<()> {
            self.0.push(row.iter().cloned().collect());
            Ok(())
        }
    }

    let (query, arguments) = host.plan_query(&create.source)?;
    let Some(place) = naming::place_relation(host, &create.head)? else { return Ok(None) };
    if query.kind != ir::StatementKind::Select {
        bail!(WRONG_OBJECT_TYPE, "prepared statement is not a SELECT");
    } else if create.columns.len() > query.columns.len() {
        bail!(SYNTAX_ERROR, "too many column names were specified");
    }
    let columns = column::of_query(&query.columns, create.columns);
    let (all, table) =
        (Vec::from_iter(0..columns.len()), add(host, place, create.head.name.name, columns, &create.storage)?);
    if !create.with_data {
        return Ok(None);
    }
    let insert = binder::bind_load(host, Arc::new(table), &all)?;
    let insert = crate::plan(host, insert)?;
    let (mut loader, mut execution, mut batch) =
        (Loader::new(host, insert)?, Execution::new(query)?, Batch(Vec::new()));
    let mut load = || {
        execution.start(host, &arguments)?;
        loop {
            let progress = execution.run(host, &mut batch, Some(BATCH_ROWS))?;
            batch.0.drain(..).try_for_each(|mut row| loader.insert(host, &mut row))?;
            if progress.done {
                return Ok(());
            }
        }
    };
    let loaded: Result<()> = load();
    execution.finish(host);
    loaded.and_then(|()| loader.finish(host)).map(Some)
}
