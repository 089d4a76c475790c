//! Resolves references to columns and rows, and explains those that fail.

use base::{Error, Oid, Result, error};
use catalog::NameKind;
use ir::source_form::Notation;
use ir::{Expr, ExprKind};
use syntax::ast::QualifiedName;
use types::Type;

use crate::names::clause::Clause;
use crate::names::scope::{Level, NamedColumn, Relation, invalid_reference, is_system_column};
use crate::{Binder, unsupported};

/// How far a name may be from that of a column which is suggested in its place.
const MAX_SUGGESTION_DISTANCE: usize = 3;

impl Binder<'_> {
    fn mention(&mut self, column: &NamedColumn, offset: u32) -> Result<()> {
        self.depend_on(column);
        self.read_column(column, offset)
    }

    /// Unlike a mention, it makes no definition depend on the column.
    fn read_column(&mut self, column: &NamedColumn, offset: u32) -> Result<()> {
        self.require_select(column);
        column.expr.walk(&mut |expr| {
            if let ExprKind::Column(id) = expr.kind {
                let level = self.level_of(id);
                self.levels[level].mentions.push((id, offset));
            }
            Ok(())
        })
    }

    pub(crate) fn column(&mut self, path: &[&str], offset: u32) -> Result<NamedColumn> {
        if self.level().clause == Clause::Default {
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot use column reference in DEFAULT expression").at(offset));
        }
        let (name, qualifier) = path.split_last().expect("a column has a name");
        let column = match qualifier {
            [] => match self.unqualified_column(name, offset)? {
                Some(column) => column,
                None => {
                    return Ok(NamedColumn {
                        name: (*name).to_owned(),
                        expr: self.whole_row(path, offset)?,
                        origin: None,
                    });
                }
            },
            [.., table] => match self.relation(qualifier, offset)?.column(name, offset)? {
                Some(column) => column,
                None => {
                    let row = crate::Operand { expr: self.whole_row(qualifier, offset)?, offset };
                    let missing = error!(UNDEFINED_COLUMN, "column {table}.{name} does not exist").at(offset);
                    let expr = self.call_as_field(name, row)?.ok_or_else(|| self.suggest_column(missing, name))?;
                    return Ok(NamedColumn { name: (*name).to_owned(), expr, origin: None });
                }
            },
        };
        if matches!(self.level().clause, Clause::Check | Clause::Generation)
            && is_system_column(name)
            && *name != "tableoid"
        {
            let message = format!("system column \"{name}\" reference in check constraint is invalid");
            return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").at(offset));
        }
        self.mention(&column, offset)?;
        Ok(column)
    }

    /// Finds a column by its bare name, innermost level first. `None` if the name is that of a relation instead.
    fn unqualified_column(&self, name: &str, offset: u32) -> Result<Option<NamedColumn>> {
        for level in self.levels.iter().rev() {
            if let Some(column) = level.unqualified_column(name, offset)? {
                return Ok(Some(column));
            }
        }
        if self.levels.iter().flat_map(Level::visible).any(|relation| relation.is_named(name)) {
            return Ok(None);
        }
        Err(self.suggest_column(error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist").at(offset), name))
    }

    /// Points to the one or two columns in sight whose names are nearest to a mistyped one.
    fn suggest_column(&self, error: Error, name: &str) -> Error {
        let relations = self.levels.iter().rev().flat_map(Level::visible);
        let columns = relations.filter_map(|it| Some((it.name.as_ref()?, &it.columns))).flat_map(|(table, columns)| {
            columns.iter().map(move |column| (strsim::levenshtein(name, &column.name), table, &column.name))
        });
        let mut near: Vec<_> = columns.filter(|it| it.0 <= MAX_SUGGESTION_DISTANCE.min(name.len() / 2)).collect();
        let least = near.iter().map(|it| it.0).min();
        near.retain(|it| Some(it.0) == least);
        let named: Vec<_> = near.iter().map(|(_, table, column)| format!("the column \"{table}.{column}\"")).collect();
        match named.len() {
            1 | 2 => error.hint(format!("Perhaps you meant to reference {}.", named.join(" or "))),
            _ => error,
        }
    }

    /// `table` or `table.*`, as one value.
    pub(crate) fn whole_row(&mut self, path: &[&str], offset: u32) -> Result<Expr> {
        if let Some(variable) = self.variable(path)
            && self.relation(path, offset).is_err()
        {
            return Ok(variable);
        }
        let mut columns = self.fields_of_row(path, offset)?;
        let &Relation { presence, is_scalar, row_type, handle, ref table, .. } = self.relation(path, offset)?;
        let named = table.as_ref().map(|it| it.table.ty()).transpose()?.or(row_type);
        let handle = table.as_ref().map(|row| row.row_id).or(handle);
        if is_scalar {
            return Ok(columns.remove(0).expr);
        }
        let ty = match named.filter(|ty| ty.fields().is_some_and(|fields| fields.len() == columns.len())) {
            Some(ty) => ty,
            None => types::record_of(columns.iter().map(|column| (column.name.as_str(), column.expr.ty)))?,
        };
        let fields = Expr::new(ExprKind::Row(columns.into_iter().map(|column| column.expr).collect()), ty);
        let notation = handle.map_or(Notation::Standard, Notation::WholeRow);
        let row = Expr::new(ExprKind::Relabel(Box::new(fields)), ty).written_as(notation);
        let (Some(presence), false) = (presence, self.is_for_deparser) else { return Ok(row) };
        if !self.columns.is_used(presence) {
            self.columns.set_type(presence, Type::BOOL);
        }
        Ok(row.only_if(self.columns.read(presence).is_null().negated()).written_as(notation))
    }

    /// The fields of a whole-row reference. In a definition, it depends on none of them. The row of a named type gains and
    /// loses columns with the type, and that of a join only loses them.
    fn fields_of_row(&mut self, path: &[&str], offset: u32) -> Result<Vec<NamedColumn>> {
        let relation = self.relation(path, offset)?;
        let columns = match (relation.row_type, &relation.table) {
            (None, Some(row)) if row.table.row_type == Oid(0) => return self.star(path, offset),
            // A constant keeps the place of a column that has been dropped.
            (None, None) => relation.columns.iter().filter(|it| it.expr.as_const().is_none()).cloned().collect(),
            _ => relation.present_columns.as_ref().unwrap_or(&relation.columns).clone(),
        };
        columns.iter().try_for_each(|column| self.read_column(column, offset)).map(|()| columns)
    }

    /// Finds `table`, `schema.table` or `database.schema.table`.
    fn relation(&mut self, path: &[&str], offset: u32) -> Result<&Relation> {
        let (schema, name) = match *path {
            [name] => (None, name),
            [schema, name] => (Some(schema), name),
            [database, schema, name] if database == self.host.database() => (Some(schema), name),
            [_, _, _] => return unsupported("a reference to another database", offset),
            _ => {
                return Err(error!(
                    SYNTAX_ERROR,
                    "improper qualified name (too many dotted names): {}",
                    path.join(".")
                )
                .at(offset));
            }
        };
        let wanted = schema.map(|schema| self.qualified_relation(schema, name));
        let in_schema = |relation: &Relation| wanted.is_none_or(|wanted| wanted.is_some() && relation.oid() == wanted);
        for level in self.levels.iter().rev() {
            let mut matches = level.visible().filter(|relation| relation.is_named(name) && in_schema(relation));
            match (matches.next(), matches.next()) {
                (Some(_), Some(_)) => {
                    return Err(error!(AMBIGUOUS_ALIAS, "table reference \"{name}\" is ambiguous").at(offset));
                }
                (Some(relation), None) => return relation.check_usable(offset).map(|()| relation),
                (None, _) => {}
            }
        }
        Err(self.missing_entry(name, offset))
    }

    /// The table or the view that `schema.name.column` speaks of.
    fn qualified_relation(&mut self, schema: &str, name: &str) -> Option<Oid> {
        let written = QualifiedName { schema: Some(schema), ..QualifiedName::bare(name, 0) };
        if let Some(&[meant]) = self.host.lookup_mode().meanings(NameKind::Relation, &written).as_deref() {
            return Some(meant);
        }
        let catalog = self.host.catalog();
        let found = catalog.find_relation(&[catalog.schema_named(schema)?.oid], name)?.clone();
        self.host.lookup_mode().note_meaning(NameKind::Relation, &written, &found);
        Some(found.oid())
    }

    fn missing_entry(&self, name: &str, offset: u32) -> Error {
        let invalid = || invalid_reference(name, offset, base::SqlState::UNDEFINED_TABLE);
        for relation in self.levels.iter().rev().flat_map(|level| &level.relations) {
            if relation.is_named(name) {
                return invalid().detail(format!(
                    "There is an entry for table \"{name}\", but it cannot be referenced from this part of the query."
                ));
            }
            if let Some(table) = relation.table.as_ref().filter(|table| table.table.name == name) {
                return invalid().hint(format!("Perhaps you meant to reference the table alias \"{}\".", table.alias));
            }
        }
        error!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{name}\"").at(offset)
    }

    /// The columns that `*` or `table.*` stands for.
    pub(crate) fn star(&mut self, qualifier: &[&str], offset: u32) -> Result<Vec<NamedColumn>> {
        let mut variable = self.variable(qualifier);
        if variable.is_some() && self.relation(qualifier, offset).is_ok() {
            variable = None;
        }
        let columns = if let Some(fields) = variable.and_then(|record| self.fields_as_columns(&record)) {
            fields
        } else if !qualifier.is_empty() {
            self.relation(qualifier, offset)?.columns.clone()
        } else if self.level().visible().next().is_some() {
            self.level()
                .visible()
                .filter(|relation| !relation.joined)
                .flat_map(|relation| relation.columns.clone())
                .collect()
        } else {
            return Err(error!(SYNTAX_ERROR, "SELECT * with no tables specified is not valid").at(offset));
        };
        columns.iter().try_for_each(|column| self.mention(column, offset))?;
        Ok(columns)
    }
}
