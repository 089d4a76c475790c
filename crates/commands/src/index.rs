//! CREATE INDEX, and the indexes behind constraints.

use base::{Error, Oid, Result, SqlState, bail, error};
use catalog::{Index, IndexKey, Table};
use storage::{LockMode, TreeKind};
use syntax::ast::{self, ExprKind};

use crate::constraint::{Contents, has_constraint};
use crate::{Host, naming, options, tablespace};

const MAX_KEYS: usize = 32;

pub struct Definition<'a> {
    pub name: Option<&'a str>,
    /// Ends the name, if one has to be made up.
    pub label: &'static str,
    pub keys: Vec<IndexKey>,
    pub include: &'a [ast::Ident<'a>],
    pub unique: bool,
    pub nulls_distinct: bool,
    pub primary: bool,
    pub options: &'a [ast::NamedOption<'a>],
    pub tablespace: Option<ast::Ident<'a>>,
}

pub fn create(host: &mut dyn Host, create: &ast::CreateIndex) -> Result<()> {
    if create.concurrently {
        return Err(Error::unsupported("CREATE INDEX CONCURRENTLY"));
    }
    let table = crate::open_stored_table(host, &create.table, LockMode::Share)?;
    match create.method.map(|method| method.name) {
        None | Some("btree") => {}
        Some(method @ ("hash" | "gin" | "gist" | "spgist" | "brin")) => {
            return Err(Error::unsupported(format_args!("access method \"{method}\"")));
        }
        Some(method) => bail!(UNDEFINED_OBJECT, "access method \"{method}\" does not exist"),
    }
    if create.filter.is_some() {
        return Err(Error::unsupported("a partial index"));
    }
    let keys = create.keys.iter().map(|written| key(&table, written)).collect::<Result<_>>()?;
    let name = create.name.map(|name| name.name);
    if let (Some(name), true) = (name, create.if_not_exists)
        && !naming::claim(host, table.schema, name)?
    {
        crate::skip(host, SqlState::DUPLICATE_TABLE, &naming::already_exists(name));
        return Ok(());
    }
    let ast::CreateIndex { include, unique, nulls_distinct, options, tablespace, .. } = *create;
    let definition =
        Definition { name, label: "idx", keys, include, unique, nulls_distinct, primary: false, options, tablespace };
    add(host, &table, definition, Contents::Unknown).map(drop)
}

fn key(table: &Table, written: &ast::IndexKey) -> Result<IndexKey> {
    let ExprKind::Column(&[name]) = written.value.expr.kind else {
        return Err(Error::unsupported("an index on an expression").at(written.value.expr.start()));
    };
    if let Some(name) = written.collation.or(written.operator_class) {
        return Err(Error::unsupported("a collation or an operator class in an index").at(name.offset));
    }
    let descending = written.descending;
    match table.column_named(name) {
        Some((column, _)) => {
            Ok(IndexKey { column, descending, nulls_first: written.nulls_first.unwrap_or(descending) })
        }
        None if binder::is_system_column(name) => Err(Error::unsupported("index creation on system columns")),
        None => bail!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"),
    }
}

/// Creates and fills an index, and returns its OID and name.
pub fn add(host: &mut dyn Host, table: &Table, definition: Definition, contents: Contents) -> Result<(Oid, String)> {
    let Definition { keys, unique, nulls_distinct, primary, .. } = definition;
    if let [column, ..] = definition.include {
        return Err(Error::unsupported("INCLUDE").at(column.offset));
    }
    if keys.len() > MAX_KEYS {
        bail!(TOO_MANY_COLUMNS, "cannot use more than {MAX_KEYS} columns in an index");
    }
    let columns = || keys.iter().map(|key| &table.columns[key.column]);
    if let Some(column) = columns().find(|column| !column.ty.def().is_ordered()) {
        return Err(error!(
            UNDEFINED_OBJECT,
            "data type {} has no default operator class for access method \"btree\"", column.ty
        ));
    }
    let options = options::storage_parameters(definition.options, options::FOR_INDEXES)?;
    let tablespace = tablespace::choose(host, definition.tablespace)?;
    let name = match definition.name {
        Some(name) if naming::claim(host, table.schema, name)? => name.to_owned(),
        Some(name) => return Err(naming::already_exists(name)),
        None => {
            let parts: Vec<_> = columns().filter(|_| !primary).map(|column| column.name.as_str()).collect();
            let is_free = |name: &str| Ok(!has_constraint(table, name) && naming::claim(host, table.schema, name)?);
            naming::choose(&table.name, &parts, definition.label, is_free)?
        }
    };
    let (oid, tree) = (crate::new_oid(host), crate::create_tree(host, TreeKind::Index, table.persistence, tablespace)?);
    let mut index = Index {
        oid,
        schema: table.schema,
        name: name.clone(),
        table: table.oid,
        tablespace,
        keys,
        unique,
        nulls_distinct,
        primary,
        options,
        tree,
        built_at: 0,
    };
    if contents == Contents::Unknown {
        index.built_at = executor::build_index(host, table, &index)?;
    }
    crate::put(host, index).map(|()| (oid, name))
}
