//! The items of FROM.

use base::Result;
use ir::source_form::{Join, SourceCall, SourceKind};
use ir::{ColumnId, ExprKind, JoinKind, TableRef};

use crate::naming::NamedSource;
use crate::query::Labels;
use crate::{Deparser, looks_like_call};

impl Deparser<'_> {
    /// FROM, or another clause that lists such items.
    pub(crate) fn sources(&mut self, keyword: &str, sources: &[NamedSource]) -> Result<()> {
        let [first, others @ ..] = sources else { return Ok(()) };
        self.clause(keyword, 2);
        self.source(first)?;
        for named in others {
            self.put(", ");
            let text = self.text_of(|writer| writer.source(named))?;
            self.list_item(&text, true, false);
        }
        Ok(())
    }

    fn source(&mut self, named: &NamedSource) -> Result<()> {
        base::stack::check()?;
        let source = named.source;
        self.put_if(source.is_lateral, "LATERAL ");
        let is_aliased = source.alias.is_some() || named.renames_columns();
        let (has_alias, lists_columns) = match &source.kind {
            SourceKind::Table(row) => {
                self.table(row);
                (is_aliased || named.name.as_deref() != Some(&row.table.name), named.renames_columns())
            }
            SourceKind::Cte(name) => {
                self.name(name);
                (
                    is_aliased || named.name.as_deref() != Some(name),
                    named.renames_columns() || !source.column_aliases.is_empty(),
                )
            }
            SourceKind::Subquery(query) => {
                self.put("(");
                self.query(query, Labels::Own)?;
                self.put(")");
                (true, named.renames_columns() || !source.column_aliases.is_empty())
            }
            SourceKind::JsonTable(table) => {
                self.typed(table)?;
                (is_aliased || named.name.as_deref() != Some("json_table"), named.renames_columns())
            }
            SourceKind::Functions { calls, has_ordinality } => return self.functions(named, calls, *has_ordinality),
            SourceKind::Join(join) => {
                self.join(named, join)?;
                (source.alias.is_some(), named.renames_columns())
            }
        };
        if has_alias {
            self.alias(named, lists_columns);
        }
        Ok(())
    }

    pub(crate) fn table(&mut self, row: &TableRef) {
        let is_hidden = self.scopes.iter().any(|scope| scope.ctes.contains(&row.table.name));
        self.put_if(row.only, "ONLY ");
        self.put(&self.names.of_table(&row.table, is_hidden));
    }

    fn alias(&mut self, named: &NamedSource, lists_columns: bool) {
        self.put(" ");
        self.name(named.name.as_deref().unwrap_or_default());
        if lists_columns && !named.columns.is_empty() {
            self.put("(");
            self.name_list(&named.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>());
            self.put(")");
        }
    }

    /// A function's columns are always listed, since those of its result could be renamed.
    fn functions(&mut self, named: &NamedSource, calls: &[SourceCall], has_ordinality: bool) -> Result<()> {
        let unnested = |call: &SourceCall| match &call.call.kind {
            ExprKind::Call { function, args }
                if function.is_builtin() && function.name == "unnest" && call.defined.is_empty() =>
            {
                args.first().filter(|array| array.ty.base().element().is_some()).cloned()
            }
            _ => None,
        };
        match calls {
            [only] if !only.defined.is_empty() && !has_ordinality => {
                self.function_in_from(only)?;
                self.alias(named, false);
                return self.column_definitions(named.columns.iter().map(|column| (column.id, column.name.as_str())));
            }
            [only] if only.defined.is_empty() => self.function_in_from(only)?,
            _ if let Some(arrays) = calls.iter().map(unnested).collect::<Option<Vec<_>>>() => {
                self.put("UNNEST(");
                self.typed_list(&arrays)?;
                self.put(")");
            }
            _ => {
                self.put("ROWS FROM(");
                self.separated(calls, ", ", |writer, call| {
                    writer.function_in_from(call)?;
                    if call.defined.is_empty() {
                        return Ok(());
                    }
                    let columns = writer.columns;
                    writer.put(" AS ");
                    writer.column_definitions(call.defined.iter().map(|&id| (id, columns[id].name.as_str())))
                })?;
                self.put(")");
            }
        }
        self.put_if(has_ordinality, " WITH ORDINALITY");
        self.alias(named, true);
        Ok(())
    }

    /// Any other expression can stand in FROM only inside a CAST.
    fn function_in_from(&mut self, SourceCall { call, defined }: &SourceCall) -> Result<()> {
        let call = if defined.is_empty() { call } else { call.strip_relabel() };
        if looks_like_call(call) {
            return self.typed(call);
        }
        self.template("CAST({0} AS {type 0})", std::slice::from_ref(call))
    }

    fn column_definitions<'n>(&mut self, columns: impl Iterator<Item = (ColumnId, &'n str)>) -> Result<()> {
        self.put("(");
        self.separated(columns, ", ", |writer, (id, name)| {
            writer.name(name);
            writer.put(" ");
            writer.type_name(writer.columns[id].ty);
            Ok(())
        })?;
        self.put(")");
        Ok(())
    }

    fn join(&mut self, named: &NamedSource, join: &Join) -> Result<()> {
        let [left, right] = &named.sides[..] else { unreachable!("a join has two sides") };
        let is_bracketed = !self.style.is_pretty || named.name.is_some();
        let brackets_right = self.style.is_pretty && right.name.is_none();
        if named.name.is_some() {
            self.define_join_inputs(named)?;
        }
        self.put_if(is_bracketed, "(");
        self.source(left)?;
        let has_condition = join.on.is_some() || !join.merged.is_empty();
        let keyword = match join.kind {
            JoinKind::Inner if has_condition => " JOIN ",
            JoinKind::Inner => " CROSS JOIN ",
            JoinKind::Left => " LEFT JOIN ",
            JoinKind::Right => " RIGHT JOIN ",
            JoinKind::Full => " FULL JOIN ",
        };
        self.clause(keyword, 4);
        self.put_if(brackets_right, "(");
        self.source(right)?;
        self.put_if(brackets_right, ")");
        if let Some(condition) = &join.on {
            self.put(" ON ");
            self.operation(|writer| writer.expr(condition))?;
        } else if has_condition {
            self.put(" USING (");
            self.name_list(
                &named.columns[..join.merged.len()].iter().map(|it| it.own_name.clone()).collect::<Vec<_>>(),
            );
            self.put(")");
            if let Some(alias) = &named.using_alias {
                self.put(" AS ");
                self.name(alias);
            }
        } else {
            // A NATURAL join of sides that share no name.
            self.put_if(join.kind != JoinKind::Inner, " ON TRUE");
        }
        self.put_if(is_bracketed, ")");
        if named.name.is_some() { self.define_columns(named) } else { Ok(()) }
    }
}
