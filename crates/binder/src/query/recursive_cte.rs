//! Recursive CTEs, with SEARCH and CYCLE. PostgreSQL's counterparts are `parse_cte.c` and `rewriteSearchCycle.c`.
//!
//! The non-recursive term is bound first, and gives the column types under which the recursive term sees the CTE. SEARCH and
//! CYCLE are rewritten to extra columns: `CYCLE id SET seen USING path` appends `ROW(id)` to `path` in each round, sets
//! `seen` if it was there already, and does not follow such a row further.

use base::{Error, Result, bail, error};
use ir::{
    Body, ColumnId, Command, ComputedColumn, Expr, ExprKind, FromItem, JoinKind, OutputColumn, Query, SetOperator,
};
use syntax::ast::{self, QualifiedName};
use types::{Type, Value, oid};

use crate::query::BoundQuery;
use crate::query::cte::{CteState, renamed};
use crate::typing::coerce::array_of;
use crate::{Binder, Operand};

/// A column that SEARCH or CYCLE adds.
enum SearchCycleColumn {
    /// The depth, and the columns to search by.
    Breadth(Vec<usize>),
    /// The rows that led here, by these columns.
    Path(Vec<usize>),
    /// Whether the row is in the path before it, which is the next column.
    Mark { key: Vec<usize>, seen: Expr, unseen: Expr },
}

pub(crate) fn refuse_search_and_cycle(written: &ast::Cte) -> Result<()> {
    if written.search.is_some() || written.cycle.is_some() {
        return Err(error!(SYNTAX_ERROR, "WITH query is not recursive").at(written.name.offset));
    }
    Ok(())
}

impl Binder<'_> {
    /// Binds the CTE at `position` among the current level's. Also says whether it really reads itself.
    pub(crate) fn recursive_cte(&mut self, written: &ast::Cte, position: usize) -> Result<(Command, CteState, bool)> {
        let ast::Statement::Query(
            query @ &ast::Query {
                body: ast::QueryBody::SetOperation { operator: ast::SetOperator::Union, all, left, right },
                ..
            },
        ) = written.statement
        else {
            self.level().ctes[position].state = CteState::Unreadable(match written.statement {
                ast::Statement::Query(_) => "does not have the form non-recursive-term UNION [ALL] recursive-term",
                _ => "must not contain data-modifying statements",
            });
            return self.plain_cte(written).map(|(command, state)| (command, state, false));
        };
        let depth = self.levels.len() - 1;
        self.levels[depth].ctes[position].state = CteState::Unreadable("must not appear within its non-recursive term");
        self.in_level(|binder| {
            let with = binder.open_with(query.with)?;
            let first = binder.query(left)?;
            let mut output = renamed(written, first.output.clone())?;
            for column in output.iter_mut() {
                column.origin = None;
            }
            let added = binder.added_columns(written, &mut output)?;
            let entry = &mut binder.levels[depth].ctes[position];
            (entry.state, entry.references) = (CteState::Ready(output.clone()), 0);
            let number = entry.number;
            let mut second = binder.branch(right)?;
            let references = std::mem::take(&mut binder.levels[depth].ctes[position].references);
            if references > 0 {
                check_recursion(written, query, &second.query, number, references)?;
            } else {
                refuse_search_and_cycle(written)?;
            }
            let mut first = first;
            binder.extend_branches(&added, &mut first, &mut second, (number, &output))?;
            let mut bound = binder.combine(SetOperator::Union, all, first, second)?;
            if references > 0 {
                require_same_types(written, &output, &bound.output)?;
                // Format 1 did not check this.
                if !matches!(binder.host.lookup_mode(), crate::LookupMode::Replaying(_)) {
                    require_same_collations(written, &output, &bound.output)?;
                }
                // PostgreSQL cannot hash these, and refuses.
                if !all && output.iter().any(|column| matches!(column.ty.oid, oid::BIT | oid::VARBIT | oid::MONEY)) {
                    bail!(FEATURE_NOT_SUPPORTED, "could not implement recursive UNION");
                }
            } else {
                binder.order_set_operation(query, &mut bound)?;
                output = renamed(written, bound.output)?;
            }
            bound.query.with = binder.close_with(with);
            Ok((Command::Select(Box::new(bound.query)), CteState::Ready(output), references > 0))
        })
    }

    /// The columns that SEARCH and CYCLE add. They are also appended to `output`.
    fn added_columns(&mut self, written: &ast::Cte, output: &mut Vec<OutputColumn>) -> Result<Vec<SearchCycleColumn>> {
        let own = output.clone();
        let positions = |clause: &str, names: &[ast::Ident]| {
            let mut positions = Vec::new();
            for &ast::Ident { name, offset } in names {
                let Some(position) = own.iter().position(|column| column.name == name) else {
                    let message = format!("{clause} column \"{name}\" not in WITH query column list");
                    return Err(error!(SYNTAX_ERROR, "{message}").at(offset));
                };
                if positions.contains(&position) {
                    return Err(
                        error!(DUPLICATE_COLUMN, "{clause} column \"{name}\" specified more than once").at(offset)
                    );
                }
                positions.push(position);
            }
            Ok(positions)
        };
        let (mut added, path) = (Vec::new(), array_of(Type::RECORD)?);
        let mut add = |ast::Ident { name, offset }, ty, column| {
            if output.iter().any(|column| column.name == name) {
                let message = format!("column name \"{name}\" already used in WITH query column list");
                return Err(error!(SYNTAX_ERROR, "{message}").at(offset));
            }
            output.push(OutputColumn { name: name.to_owned(), ty, origin: None });
            added.push(column);
            Ok(())
        };
        match written.search {
            Some(ast::Search { breadth_first: true, by, sequence_column }) => {
                let by = positions("search", by)?;
                let fields = by.iter().map(|&position| (own[position].name.as_str(), own[position].ty));
                let ty = types::record_of([("*DEPTH*", Type::INT8)].into_iter().chain(fields))?;
                add(sequence_column, ty, SearchCycleColumn::Breadth(by))?;
            }
            Some(search) => {
                add(search.sequence_column, path, SearchCycleColumn::Path(positions("search", search.by)?))?
            }
            None => {}
        }
        if let Some(cycle) = written.cycle {
            let key = positions("cycle", cycle.columns)?;
            let (mut marks, ty) = match cycle.marks {
                None => (vec![Expr::bool(true), Expr::bool(false)], Type::BOOL),
                Some((seen, unseen)) => self.operands(&[seen, unseen]).and_then(|marks| self.unify("CYCLE", marks))?,
            };
            crate::query::require_equality(ty, cycle.mark_column.offset)?;
            add(
                cycle.mark_column,
                ty,
                SearchCycleColumn::Mark { key: key.clone(), seen: marks.remove(0), unseen: marks.remove(0) },
            )?;
            add(cycle.path_column, path, SearchCycleColumn::Path(key))?;
        }
        Ok(added)
    }

    /// Has both branches compute the added columns. `entry` is the number and the columns of the whole.
    fn extend_branches(
        &mut self,
        added: &[SearchCycleColumn],
        first: &mut BoundQuery,
        second: &mut BoundQuery,
        entry: (usize, &[OutputColumn]),
    ) -> Result<()> {
        if added.is_empty() {
            return Ok(());
        }
        let (number, output) = entry;
        let width = output.len() - added.len();
        if [&first, &second].iter().any(|branch| matches!(branch.query.body, Body::SetOperation(_))) {
            bail!(SYNTAX_ERROR, "with a SEARCH or CYCLE clause, each side of the UNION must be a SELECT");
        } else if second.output.len() < width {
            bail!(SYNTAX_ERROR, "each UNION query must have the same number of columns");
        }
        let Body::Select(select) = &mut second.query.body else { return Err(not_at_top()) };
        let previous = mention_at_top(&select.from, number).ok_or_else(not_at_top)?[width..].to_vec();
        // A `*` has brought the added columns along.
        second.query.output.truncate(width);
        second.output.truncate(width);
        if self.is_for_deparser {
            return Ok(());
        }
        let mut carried = Vec::new();
        for id in previous {
            carried.push(self.columns.add("", self.columns[id].ty));
            select.targets.push(ComputedColumn { id: carried[carried.len() - 1], expr: self.columns.read(id) });
        }
        second.query.output.extend(&carried);
        self.wrap_branch(first, added, &[], output)?;
        self.wrap_branch(second, added, &carried, output)
    }

    /// Selects the branch's own columns and the added ones, which follow from the `previous` row's if there is one.
    fn wrap_branch(
        &mut self,
        branch: &mut BoundQuery,
        added: &[SearchCycleColumn],
        previous: &[ColumnId],
        output: &[OutputColumn],
    ) -> Result<()> {
        let operand = |expr| Operand { expr, offset: 0 };
        let name = |symbol| QualifiedName::builtin(symbol, 0);
        let mut values = Vec::new();
        for (position, column) in output[..output.len() - added.len()].iter().enumerate() {
            self.type_output(branch, position, column.ty)?;
            values.push(self.columns.read(branch.query.output[position]));
        }
        let (own, mut filter) = (values.clone(), None);
        let fields = |key: &[usize]| key.iter().map(|&position| own[position].clone()).collect::<Vec<_>>();
        let record = |key: &[usize]| -> Result<Expr> {
            let ty = types::record_of(key.iter().map(|&position| (output[position].name.as_str(), own[position].ty)))?;
            Ok(Expr::new(ExprKind::Relabel(Box::new(Expr::new(ExprKind::Row(fields(key)), ty))), Type::RECORD))
        };
        for (at, (column, described)) in added.iter().zip(&output[own.len()..]).enumerate() {
            let before = previous.get(at).map(|&id| self.columns.read(id));
            values.push(match (column, before) {
                (SearchCycleColumn::Breadth(key), before) => {
                    let count = |n| Expr::constant(Value::Int(n), Type::INT8);
                    let depth = match before.map(Box::new) {
                        None => count(0),
                        Some(record) => {
                            let depth = Expr::new(ExprKind::Field { record, position: 0 }, Type::INT8);
                            self.compare(&name("+"), operand(depth), operand(count(1)))?
                        }
                    };
                    Expr::new(ExprKind::Row([vec![depth], fields(key)].concat()), described.ty)
                }
                (SearchCycleColumn::Path(key), before) => {
                    let step = Expr::new(ExprKind::Array(vec![record(key)?]), described.ty);
                    match before {
                        None => step,
                        Some(path) => self.compare(&name("||"), operand(path), operand(step))?,
                    }
                }
                (SearchCycleColumn::Mark { unseen, .. }, None) => unseen.clone(),
                (SearchCycleColumn::Mark { key, seen, unseen }, Some(mark)) => {
                    filter = Some(self.compare(&name("<>"), operand(mark), operand(seen.clone()))?);
                    let path = self.columns.read(previous[at + 1]);
                    let is_seen = self.quantify(&name("="), operand(record(key)?), operand(path), false)?;
                    let (arms, otherwise) = (vec![(is_seen, seen.clone())], Box::new(unseen.clone()));
                    Expr::new(ExprKind::Case { arms, otherwise }, described.ty)
                }
            });
        }
        let define = |(expr, column): (Expr, &OutputColumn)| ComputedColumn {
            id: self.columns.add(&column.name, expr.ty),
            expr,
        };
        let targets: Vec<_> = values.into_iter().zip(output).map(define).collect();
        let typed =
            |(target, column): (&ComputedColumn, &OutputColumn)| OutputColumn { ty: target.expr.ty, ..column.clone() };
        branch.output = targets.iter().zip(output).map(typed).collect();
        let ids = targets.iter().map(|target| target.id).collect();
        let select = ir::Select { filter, targets, ..ir::Select::default() };
        let inner = std::mem::replace(&mut branch.query, Query::of(Body::Select(Box::new(select)), ids));
        if let Body::Select(select) = &mut branch.query.body {
            select.from.push(FromItem::Subquery { query: Box::new(inner), alias: "*TERM*".to_owned() });
        }
        Ok(())
    }
}

fn not_at_top() -> Error {
    let message =
        "with a SEARCH or CYCLE clause, the recursive reference must be at the top level of its right-hand SELECT";
    error!(FEATURE_NOT_SUPPORTED, "{message}")
}

fn mention_at_top(from: &[FromItem], wanted: usize) -> Option<&[ColumnId]> {
    let mut pending = Vec::from_iter(from);
    loop {
        match pending.pop()? {
            FromItem::Cte { number, columns, .. } if *number == wanted => return Some(columns),
            FromItem::Join(join) => pending.extend([&join.left, &join.right]),
            _ => {}
        }
    }
}

fn require_same_types(written: &ast::Cte, first: &[OutputColumn], overall: &[OutputColumn]) -> Result<()> {
    let Some(at) = first.iter().zip(overall).position(|(first, overall)| first.ty != overall.ty) else { return Ok(()) };
    let name = written.name.name;
    let first = first[at].ty.full_name();
    let overall = overall[at].ty.full_name();
    let problem = format!("column {} has type {first} in non-recursive term but type {overall} overall", at + 1);
    Err(error!(DATATYPE_MISMATCH, "recursive query \"{name}\" {problem}")
        .hint("Cast the output of the non-recursive term to the correct type.")
        .at(written.name.offset))
}

fn require_same_collations(written: &ast::Cte, first: &[OutputColumn], overall: &[OutputColumn]) -> Result<()> {
    for (number, (first, overall)) in (1..).zip(first.iter().zip(overall)) {
        let [first, overall] = [first, overall].map(|column| column.ty.derivation().collation());
        if let Some(own) = first.filter(|_| first != overall) {
            let (name, own) = (written.name.name, &own.spec().name);
            let problem = format!("column {number} has collation \"{own}\" in non-recursive term but another overall");
            return Err(error!(COLLATION_MISMATCH, "recursive query \"{name}\" {problem}")
                .hint("Use the COLLATE clause to set the collation of the non-recursive term.")
                .at(written.name.offset));
        }
    }
    Ok(())
}

/// Enforces SQL's rules for linear recursion: each row of a round must follow from a single row of the round before.
fn check_recursion(
    written: &ast::Cte,
    whole: &ast::Query,
    term: &Query,
    number: usize,
    references: usize,
) -> Result<()> {
    let clause = match whole {
        ast::Query { order_by: [_, ..], .. } => Some("ORDER BY"),
        ast::Query { skip: Some(_), .. } => Some("OFFSET"),
        ast::Query { limit: Some(_), .. } => Some("LIMIT"),
        ast::Query { locking: [_, ..], .. } => Some("FOR UPDATE/SHARE"),
        _ => None,
    };
    if let Some(clause) = clause {
        bail!(FEATURE_NOT_SUPPORTED, "{clause} in a recursive query is not implemented");
    }
    let mut places = Vec::new();
    Mentions { number, places: &mut places }.query(term, None)?;
    let problem = match places[..] {
        _ if references > 1 => "more than once",
        [] => "within a subquery",
        [Some(place), ..] => place,
        [None, ..] => return Ok(()),
    };
    let name = written.name.name;
    Err(error!(INVALID_RECURSION, "recursive reference to query \"{name}\" must not appear {problem}")
        .at(written.name.offset))
}

/// Finds the mentions of one entry outside expressions, each with what is wrong with its place.
struct Mentions<'a> {
    number: usize,
    places: &'a mut Vec<Option<&'static str>>,
}

impl Mentions<'_> {
    fn query(&mut self, query: &Query, place: Option<&'static str>) -> Result<()> {
        base::stack::check()?;
        for table in &query.with {
            if let Command::Select(inner) = &table.command {
                self.query(inner, place)?;
            }
        }
        match &query.body {
            Body::Values(_) => Ok(()),
            Body::Select(select) => {
                let aggregates = select.grouping.as_ref().is_some_and(|grouping| !grouping.aggregates.is_empty());
                if aggregates && mention_at_top(&select.from, self.number).is_some() {
                    bail!(
                        INVALID_RECURSION,
                        "aggregate functions are not allowed in a recursive query's recursive term"
                    );
                }
                select.from.iter().try_for_each(|item| self.item(item, place))
            }
            Body::SetOperation(operation) => operation.branches.iter().enumerate().try_for_each(|(side, branch)| {
                let place = match operation.operator {
                    SetOperator::Intersect if operation.all => Some("within INTERSECT"),
                    SetOperator::Except if operation.all || side > 0 => Some("within EXCEPT"),
                    _ => place,
                };
                self.query(&branch.query, place)
            }),
        }
    }

    fn item(&mut self, item: &FromItem, place: Option<&'static str>) -> Result<()> {
        base::stack::check()?;
        match item {
            FromItem::Cte { number, .. } if *number == self.number => self.places.push(place),
            FromItem::Subquery { query, .. } => self.query(query, place)?,
            FromItem::Join(join) => {
                for (side, pads) in [(&join.left, JoinKind::Right), (&join.right, JoinKind::Left)] {
                    let is_padded = join.kind == pads || join.kind == JoinKind::Full;
                    self.item(side, if is_padded { Some("within an outer join") } else { place })?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
