//! Queries.

use base::{Error, Result};
use ir::{
    Body, ColumnId, Command, Computed, Distinct, Expr, ExprKind, Frame, FrameBound, FrameExclusion, FromItem, Grouping,
    JoinKind, Query, Select, SortOrder, Window,
};
use syntax::quote_identifier;

use super::{Meaning, SqlWriter, quoted_list, unused};

pub const INDENT: usize = 8;

pub fn order_words(order: SortOrder) -> &'static str {
    match (order.descending, order.nulls_first) {
        (false, false) => "",
        (false, true) => " NULLS FIRST",
        (true, true) => " DESC",
        (true, false) => " DESC NULLS LAST",
    }
}

/// Whether its columns are known only from a column definition list.
fn needs_types(function: &ir::TableFunction) -> bool {
    matches!(function.call.kind, ExprKind::Call { function, .. } if function.outputs.len() < 2)
        && function.call.ty.oid == types::oid::RECORD
}

/// Whether a subquery reads what its grouping computes. That text then stands among the subquery's own columns.
fn lends_groups(select: &Select) -> Result<bool> {
    let Some(Grouping { aggregates, sets, having, .. }) = &select.grouping else { return Ok(false) };
    let of_sets = sets.iter().flat_map(|sets| sets.columns.iter().copied().chain(sets.tests.iter().map(|test| test.0)));
    let (computed, mut lends) = (Vec::from_iter(aggregates.iter().map(|call| call.id).chain(of_sets)), false);
    for expr in select.targets.iter().map(|target| &target.expr).chain(having) {
        expr.walk(&mut |node| match node.kind {
            ExprKind::Subquery(_) => node.walk(&mut |inner| {
                lends |= inner.as_column().is_some_and(|id| computed.contains(&id));
                Ok(())
            }),
            _ => Ok(()),
        })?;
    }
    Ok(lends)
}

impl SqlWriter<'_> {
    pub(super) fn nested(&mut self, query: &Query, names: &[&str]) -> Result<String> {
        let outer = (self.qualifies, self.depth, self.indent, self.inner_indent);
        (self.depth, self.indent, self.inner_indent) = (self.depth + 1, self.inner_indent, self.inner_indent + INDENT);
        let text = self.query(query, names);
        (self.qualifies, self.depth, self.indent, self.inner_indent) = outer;
        text
    }

    /// `names` are those of its first columns, in place of their own.
    pub(super) fn query(&mut self, query: &Query, names: &[&str]) -> Result<String> {
        base::stack::check()?;
        let mut text = self.with(query)?;
        text += &match &query.body {
            Body::Select(select) => self.select(select, query.output.len(), names)?,
            Body::Values(values) => {
                let rows = values.rows.iter().map(|row| Ok(format!("({})", self.fields(row)?)));
                format!(" VALUES {}", rows.collect::<Result<Vec<_>>>()?.join(", "))
            }
            Body::SetOperation(operation) => {
                let word =
                    format!("{:?}{}", operation.operator, if operation.all { " ALL" } else { "" }).to_uppercase();
                self.depth += 1;
                let branches = operation.branches.iter().map(|ir::Branch { query, .. }| {
                    let is_plain = query.with.is_empty()
                        && query.order_by.is_empty()
                        && query.limit.is_none()
                        && query.offset.is_none();
                    self.query(query, names).map(|it| {
                        if is_plain && !matches!(query.body, Body::SetOperation(_)) { it } else { format!("({it})") }
                    })
                });
                let branches = branches.collect::<Result<Vec<_>>>()?;
                self.depth -= 1;
                branches.join(&format!("{}{}", self.line(&word), self.line("")))
            }
        };
        let key = |key: &ir::SortKey| {
            let position = query.output.iter().position(|&id| id == key.column).unwrap_or(0) + 1;
            self.key_text(key.column).unwrap_or_else(|| position.to_string()) + order_words(key.order)
        };
        if !query.order_by.is_empty() {
            text += &(self.line("  ORDER BY ") + &query.order_by.iter().map(key).collect::<Vec<_>>().join(", "));
        }
        if let Some(offset) = &query.offset {
            text += &(self.line(" OFFSET ") + &self.expr(offset.unlabelled())?);
        }
        match query.limit.as_ref().map(|limit| self.expr(limit.unlabelled())).transpose()? {
            Some(limit) if query.with_ties => Ok(text + &self.line(&format!(" FETCH FIRST ({limit}) ROWS WITH TIES"))),
            Some(limit) => Ok(text + &self.line(" LIMIT ") + &limit),
            None => Ok(text),
        }
    }

    fn key_text(&self, id: ColumnId) -> Option<String> {
        if let Meaning::Text(text) = self.meanings.get(&id)? { Some(text.clone()) } else { None }
    }

    /// A key to sort or group by. A bare constant would be taken for a position.
    fn as_key(&self, key: &Expr, text: String) -> String {
        let is_bare = key.as_const().is_some() && !text.contains("::");
        if is_bare { format!("{text}::{}", self.names.type_name(key.ty)) } else { text }
    }

    /// In ORDER BY and DISTINCT ON, a bare name means a column of the result before one of FROM.
    fn as_sort_key(&self, key: &Expr, text: String, results: &[(String, &Expr)]) -> String {
        match key.as_column().and_then(|id| self.meanings.get(&id)) {
            Some(Meaning::Named(alias, name)) if results.iter().any(|(label, expr)| label == name && *expr != key) => {
                format!("{}.{name}", quote_identifier(alias))
            }
            _ => self.as_key(key, text),
        }
    }

    fn with(&mut self, query: &Query) -> Result<String> {
        let mut entries = Vec::new();
        self.common.extend(query.with.iter().map(|table| (table.name.clone(), Vec::new())));
        for table in &query.with {
            let Command::Select(inner) = &table.command else { return Err(Error::unsupported("showing a write")) };
            let hint = table.materialized.map_or("", |is| if is { "MATERIALIZED " } else { "NOT MATERIALIZED " });
            let own = Vec::from_iter(inner.output.iter().map(|&id| self.columns[id].name.clone()));
            let is_listed = table.recursive || matches!(inner.body, Body::Values(_));
            let name = quote_identifier(&table.name).into_owned()
                + &if is_listed { format!("({})", quoted_list(&own)) } else { String::new() };
            self.common.insert(table.name.clone(), own);
            let inner = self.nested(inner, &[])?;
            entries.push(format!("{name} AS {hint}({}{inner}{}", self.line("        "), self.line("        )")));
        }
        let word = if query.with.iter().any(|table| table.recursive) { " WITH RECURSIVE" } else { " WITH" };
        Ok(if entries.is_empty() { String::new() } else { format!("{word} {}{}", entries.join(", "), self.line("")) })
    }

    fn select<'s>(&mut self, select: &'s Select, width: usize, names: &[&str]) -> Result<String> {
        self.qualifies = self.depth > 0
            || lends_groups(select)?
            || !matches!(
                select.from[..],
                [FromItem::Table(_) | FromItem::Subquery { .. } | FromItem::Common { .. } | FromItem::Functions(_)]
            );
        let (mut locks, mut tail) = (String::new(), String::new());
        let from = select.from.iter().enumerate().map(|(position, item)| self.source(item, position > 0, &mut locks));
        let from = from.collect::<Result<Vec<_>>>()?;
        if !from.is_empty() {
            tail += &(self.line("   FROM ") + &from.join(&format!(",{}", self.line("    "))));
        }
        if let Some(filter) = &select.filter {
            tail += &(self.line("  WHERE ") + &self.expr(filter)?);
        }
        tail += &select.grouping.as_ref().map_or(Ok(String::new()), |grouping| self.grouping(grouping))?;
        select.windows.iter().try_for_each(|window| self.window(window))?;
        for set in &select.sets {
            let text = self.single(&set.expr)?;
            self.meanings.insert(set.id, Meaning::Text(text));
        }
        let label = |(position, target): (usize, &'s Computed)| {
            let name = names.get(position).copied().unwrap_or(super::or_unnamed(&self.columns[target.id].name));
            (quote_identifier(name).into_owned(), &target.expr)
        };
        let (results, mut targets) =
            (Vec::from_iter(select.targets[..width].iter().enumerate().map(label)), Vec::new());
        for (position, Computed { id, expr }) in select.targets.iter().enumerate() {
            let text = self.single(expr)?;
            if let Some((name, _)) = results.get(position) {
                let source = if let ExprKind::Column(id) = &expr.kind { self.meanings.get(id) } else { None };
                let is_named = matches!(source, Some(Meaning::Named(_, own)) if own == name);
                targets.push(if is_named { text.clone() } else { format!("{text} AS {name}") });
            }
            self.meanings.insert(*id, Meaning::Text(self.as_sort_key(expr, text, &results)));
        }
        let distinct = match &select.distinct {
            Distinct::No => String::new(),
            Distinct::On(keys) if keys.iter().eq(select.targets[..width].iter().map(|target| &target.id)) => {
                " DISTINCT".to_owned()
            }
            Distinct::On(keys) => format!(
                " DISTINCT ON ({})",
                keys.iter().filter_map(|&id| self.key_text(id)).collect::<Vec<_>>().join(", ")
            ),
        };
        let mut text = format!(" SELECT{distinct}");
        for (position, target) in targets.iter().enumerate() {
            let start =
                if position == 0 || target.starts_with(super::BREAK) { " ".to_owned() } else { self.line("    ") };
            text += &format!("{}{start}{target}", if position == 0 { "" } else { "," });
        }
        Ok(text + &tail + &locks)
    }

    fn sort_keys(&mut self, keys: &[(Expr, SortOrder)]) -> Result<String> {
        let texts = keys.iter().map(|(key, order)| Ok(self.expr(key)? + order_words(*order)));
        Ok(format!("ORDER BY {}", texts.collect::<Result<Vec<_>>>()?.join(", ")))
    }

    fn filter(&mut self, filter: Option<&Expr>) -> Result<String> {
        filter.map_or(Ok(String::new()), |filter| Ok(format!(" FILTER (WHERE {})", self.expr(filter)?)))
    }

    /// Gives GROUP BY and HAVING, and notes what the aggregates' columns stand for.
    fn grouping(&mut self, grouping: &Grouping) -> Result<String> {
        for call in &grouping.aggregates {
            let (is_ordered_set, prefix) = (
                matches!(call.aggregate.body, functions::Body::OrderedSet(_)),
                if call.args.is_empty() {
                    "*"
                } else if call.distinct {
                    "DISTINCT "
                } else {
                    ""
                },
            );
            let direct = &call.args[..call.args.len() - if is_ordered_set { call.order_by.len() } else { 0 }];
            let (open, order) = (self.open_call(call.aggregate, prefix, direct)?, self.sort_keys(&call.order_by)?);
            let text = match (is_ordered_set, call.order_by.is_empty()) {
                (true, _) => format!("{open}) WITHIN GROUP ({order})"),
                (false, true) => format!("{open})"),
                (false, false) => format!("{open} {order})"),
            };
            let filter = self.filter(call.filter.as_ref())?;
            self.meanings.insert(call.id, Meaning::Text(text + &filter));
        }
        let texts = grouping.keys.iter().map(|key| self.expr(key)).collect::<Result<Vec<_>>>()?;
        let keys = Vec::from_iter(grouping.keys.iter().zip(&texts).map(|(key, text)| self.as_key(key, text.clone())));
        let chosen = |positions: &[usize]| {
            format!("({})", positions.iter().map(|&at| &*keys[at]).collect::<Vec<_>>().join(", "))
        };
        let mut text = match &grouping.sets {
            None if keys.is_empty() => String::new(),
            None => self.line("  GROUP BY ") + &keys.join(", "),
            Some(sets) => {
                self.meanings.extend(sets.columns.iter().copied().zip(texts.into_iter().map(Meaning::Text)));
                self.meanings.extend(
                    sets.tests.iter().map(|(id, asked)| (*id, Meaning::Text(format!("GROUPING{}", chosen(asked))))),
                );
                self.line(&format!(
                    "  GROUP BY GROUPING SETS ({})",
                    sets.sets.iter().map(|set| chosen(set)).collect::<Vec<_>>().join(", ")
                ))
            }
        };
        if let Some(having) = &grouping.having {
            text += &(self.line(" HAVING ") + &self.expr(having)?);
        }
        Ok(text)
    }

    /// Notes what the columns of its calls stand for.
    fn window(&mut self, Window { partition_by, order_by, frame, calls }: &Window) -> Result<()> {
        let mut clauses = Vec::new();
        if !partition_by.is_empty() {
            clauses.push(format!("PARTITION BY {}", self.list(partition_by)?));
        }
        if !order_by.is_empty() {
            clauses.push(self.sort_keys(order_by)?);
        }
        if *frame != Frame::DEFAULT {
            let (start, end) = (self.bound(&frame.start, "PRECEDING")?, self.bound(&frame.end, "FOLLOWING")?);
            let exclusion = match frame.exclusion {
                FrameExclusion::NoOthers => "",
                FrameExclusion::CurrentRow => " EXCLUDE CURRENT ROW",
                FrameExclusion::Group => " EXCLUDE GROUP",
                FrameExclusion::Ties => " EXCLUDE TIES",
            };
            clauses
                .push(format!("{} BETWEEN {start} AND {end}{exclusion}", format!("{:?}", frame.unit).to_uppercase()));
        }
        for call in calls {
            let counts_rows = call.args.is_empty() && !matches!(call.function.body, functions::Body::Window(_));
            let open = self.open_call(call.function, if counts_rows { "*" } else { "" }, &call.args)?;
            let text = format!("{open}){} OVER ({})", self.filter(call.filter.as_ref())?, clauses.join(" "));
            self.meanings.insert(call.id, Meaning::Text(text));
        }
        Ok(())
    }

    fn bound(&mut self, bound: &FrameBound, side: &str) -> Result<String> {
        Ok(match bound {
            FrameBound::Unbounded => format!("UNBOUNDED {side}"),
            FrameBound::CurrentRow => "CURRENT ROW".to_owned(),
            FrameBound::Offset { preceding, amount, .. } => {
                format!("{} {}", self.expr(amount.unlabelled())?, if *preceding { "PRECEDING" } else { "FOLLOWING" })
            }
        })
    }

    /// Names an item's columns, and gives its alias. That lists them if `lists`, or if a name had to be changed.
    fn alias(&mut self, stem: &str, ids: &[ColumnId], lists: bool) -> String {
        let alias = unused(stem, &mut self.aliases);
        let names = self.name_columns(&alias, ids.iter().copied());
        let lists = lists || ids.iter().zip(&names).any(|(&id, name)| self.columns[id].name != *name);
        format!(
            "{}{}",
            quote_identifier(&alias),
            if lists { format!("({})", quoted_list(&names)) } else { String::new() }
        )
    }

    fn table_function(&mut self, function: &ir::TableFunction) -> Result<String> {
        let call = self.expr(&function.call)?;
        let fields = function.call.ty.fields().filter(|_| needs_types(function)).unwrap_or_default().iter();
        let fields =
            Vec::from_iter(fields.map(|it| format!("{} {}", quote_identifier(it.name), self.names.type_name(it.ty))));
        Ok(if fields.is_empty() { call } else { format!("{call} AS ({})", fields.join(", ")) })
    }

    /// Those of USING, if they still have the same names on both sides.
    fn merged_columns(&self, join: &ir::Join) -> Option<Vec<String>> {
        let name = |side: &Expr| match self.meanings.get(&side.as_column()?)? {
            Meaning::Named(_, name) => Some(name.clone()),
            Meaning::Text(_) => None,
        };
        let merged = |equality: &Expr| match &equality.kind {
            ExprKind::Call { args, .. } => {
                name(args.first()?).filter(|left| args.get(1).and_then(name).as_ref() == Some(left))
            }
            _ => None,
        };
        join.condition.as_ref().filter(|_| join.merges_columns)?.conjuncts().map(merged).collect()
    }

    /// `follows` says that it is not the first item, and so may be LATERAL.
    fn source(&mut self, item: &FromItem, follows: bool, locks: &mut String) -> Result<String> {
        base::stack::check()?;
        let named = |name: String, own: &str, alias: String| {
            if quote_identifier(own) == alias { name } else { format!("{name} {alias}") }
        };
        Ok(match item {
            FromItem::Table(row) => {
                let ids: Vec<_> = row.columns.iter().copied().chain(row.system_columns()).collect();
                let alias = self.alias(&row.alias, &ids, false);
                if let Some(lock) = row.lock {
                    let strength = ["KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"][lock.strength as usize];
                    *locks += &self.line(&format!(
                        " FOR {strength} OF {alias}{}",
                        ["", " SKIP LOCKED", " NOWAIT"][lock.wait as usize]
                    ));
                }
                // An entry of WITH hides a table of its name.
                let name = match self.common.contains_key(&row.table.name) {
                    true => self.names.qualified(&catalog::Object::Table(row.table.clone())),
                    false => self.names.relation_name(row.table.oid),
                };
                named(format!("{}{name}", if row.only { "ONLY " } else { "" }), &row.table.name, alias)
            }
            FromItem::Subquery { query, alias } => {
                let mut is_lateral = false;
                query.for_each_expr(&mut |expr| {
                    expr.walk(&mut |node| {
                        is_lateral |= follows && node.as_column().is_some_and(|id| self.meanings.contains_key(&id));
                        Ok(())
                    })
                })?;
                let (text, lists) = (self.nested(query, &[])?, matches!(query.body, Body::Values(_)));
                format!(
                    "{}({text}) {}",
                    if is_lateral { "LATERAL " } else { "" },
                    self.alias(alias, &query.output, lists)
                )
            }
            FromItem::Common { name, columns, alias, .. } => {
                let is_renamed = self
                    .common
                    .get(name)
                    .is_none_or(|own| !own.iter().eq(columns.iter().map(|&id| &self.columns[id].name)));
                let alias = self.alias(alias, columns, is_renamed);
                named(quote_identifier(name).into_owned(), name, alias)
            }
            FromItem::Functions(functions) => {
                let texts = functions.calls.iter().map(|function| self.table_function(function));
                let calls = texts.collect::<Result<Vec<_>>>()?.join(", ");
                let is_plain = matches!(&functions.calls[..], [only] if !needs_types(only));
                let calls = if is_plain { calls } else { format!("ROWS FROM({calls})") };
                let ids: Vec<_> = functions
                    .calls
                    .iter()
                    .flat_map(|it| it.columns.iter().copied())
                    .chain(functions.ordinality)
                    .collect();
                format!(
                    "{calls}{} {}",
                    functions.ordinality.map_or("", |_| " WITH ORDINALITY"),
                    self.alias(&functions.alias, &ids, true)
                )
            }
            FromItem::Join(join) => {
                let (left, right) = (self.source(&join.left, follows, locks)?, self.source(&join.right, true, locks)?);
                let right =
                    if self.pretty && matches!(join.right, FromItem::Join(_)) { format!("({right})") } else { right };
                let condition = join.condition.as_ref().map(|condition| self.expr(condition)).transpose()?;
                let (word, condition) = match (join.kind, condition) {
                    (JoinKind::Inner, None) => ("CROSS ".to_owned(), None),
                    (JoinKind::Inner, condition) => (String::new(), condition),
                    (kind, condition) => (format!("{kind:?} ").to_uppercase(), condition.or(Some("true".to_owned()))),
                };
                let on = match (self.merged_columns(join), condition) {
                    (Some(names), _) => format!(" USING ({})", names.join(", ")),
                    (None, Some(condition)) if self.pretty => format!(" ON {condition}"),
                    (None, condition) => condition.map(|it| format!(" ON ({it})")).unwrap_or_default(),
                };
                let text = format!("{left}{}{word}JOIN {right}{on}", self.line("     "));
                if self.pretty { text } else { format!("({text})") }
            }
        })
    }
}
