//! Materialized views: stored tables that only REFRESH writes to.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{Materialized, Object, Table};
use storage::LockMode;
use syntax::ast::{self, ObjectKind, ObjectName, QualifiedName};

use crate::object::{find, naming};
use crate::table::rewrite;
use crate::{Host, table};

/// Gives the number of rows, if the query ran.
pub fn create(host: &mut dyn Host, create: &ast::CreateTableAs, text: &str) -> Result<Option<u64>> {
    let (query, output) = binder::stored_query(host, &ast::Parsed { statement: create.source, text, offset: 0 })?;
    if crate::table::view::uses_temporary(host, &query) {
        bail!(FEATURE_NOT_SUPPORTED, "materialized views must not use temporary tables or views");
    }
    let Some(place) = naming::locate_and_claim(host, &create.head)? else { return Ok(None) };
    let view = table::add_for_query(host, place, create, &output)?;
    let view = Table { materialized: Some(Materialized { query, is_populated: create.with_data }), ..view };
    crate::put(host, view.clone())?;
    create.with_data.then(|| fill(host, view)).transpose()
}

/// The query runs as the view's owner, so that whoever refreshes it lends it no privileges.
fn fill(host: &mut dyn Host, view: Table) -> Result<u64> {
    let (view, mut rows) = (Arc::new(view), 0);
    host.security().as_owner(view.owner, &mut |host| {
        let query = binder::bind_refresh(host, &view)?;
        let query = crate::statement::plan(host, query)?;
        table::load(host, Arc::clone(&view), query, &[]).map(|loaded| rows = loaded)
    })?;
    Ok(rows)
}

pub fn refresh(host: &mut dyn Host, name: &QualifiedName, concurrently: bool, with_data: bool) -> Result<()> {
    let mode = if concurrently { LockMode::Exclusive } else { LockMode::Alter };
    find::check_before_locking(host, name, find::require_maintainer)?;
    let found = find::open(host, &ObjectName::new(ObjectKind::MaterializedView, *name), mode)?;
    find::require_maintainer(host, &found)?;
    crate::require_unused(host, &found)?;
    let Object::Table(view) = found else { unreachable!("a materialized view is a table") };
    let Some(Materialized { query, is_populated }) = view.materialized.clone() else {
        unreachable!("its kind was checked")
    };
    if !concurrently {
        rewrite::empty(
            host,
            &Table { materialized: Some(Materialized { query, is_populated: with_data }), ..Table::clone(&view) },
        )?;
        let emptied = crate::table_copy(host, view.oid);
        crate::index::trees::backdate(host, &emptied, storage::Backdating::ForAll)?;
    } else if !with_data {
        bail!(SYNTAX_ERROR, "CONCURRENTLY and WITH NO DATA options cannot be used together");
    } else if !is_populated {
        bail!(FEATURE_NOT_SUPPORTED, "CONCURRENTLY cannot be used when the materialized view is not populated");
    } else if !host
        .catalog()
        .indexes_of(view.oid)
        .any(|it| it.is_always_unique() && it.predicate.is_none() && it.keys.iter().all(|key| key.column().is_some()))
    {
        return Err(error!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot refresh materialized view \"{}.{}\" concurrently",
            host.catalog().schema(view.schema).map_or("", |it| &it.name),
            view.name
        )
        .hint("Create a unique index with no WHERE clause on one or more columns of the materialized view."));
    } else {
        // Readers keep seeing the old rows by their snapshots. If a refresh has committed since this transaction's own, the
        // delete fails with 40001, and older rows do not take the place of newer ones.
        host.security().as_owner(view.owner, &mut |host| {
            let delete = binder::bind_delete_all(host, Arc::clone(&view))?;
            let delete = crate::statement::plan(host, delete)?;
            crate::statement::execute(host, delete, &mut executor::Discard).map(drop)
        })?;
    }
    let view = crate::table_copy(host, view.oid);
    if with_data { fill(host, view).map(drop) } else { Ok(()) }
}
