//! Shows a plan in PostgreSQL's text layout.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use base::Result;
use ir::{AggregateCall, ColumnId, Expr, ExprKind, JoinKind, Quantifier, SortKey, Subscript, TableRef};
use types::{Env, Value, oid};

use crate::analyze::columns_of;
use crate::plan::{Node, Op, Plan, SubplanKind};

pub fn explain(plan: &Plan, costs: bool, env: &dyn Env) -> Result<Vec<String>> {
    let mut meanings = HashMap::new();
    let mut sources = 0;
    for node in plan.subplans.iter().map(|subplan| &subplan.root).chain([&plan.root]).flat_map(Node::descendants) {
        match &node.op {
            Op::Project(columns) => meanings.extend(columns.iter().map(|c| (c.id, Meaning::Computed(&c.expr)))),
            Op::Aggregate { calls, .. } => meanings.extend(calls.iter().map(|c| (c.id, Meaning::Aggregate(c)))),
            Op::Function(scan) => meanings.extend(scan.columns.iter().map(|&id| (id, Meaning::Of(&scan.alias)))),
            op => meanings
                .extend(scanned(op).into_iter().flat_map(|t| columns_of(t).map(|id| (id, Meaning::Of(&t.alias))))),
        }
        sources += usize::from(scanned(&node.op).is_some() || matches!(node.op, Op::Function(_)));
    }
    let mut printer = Printer {
        plan,
        costs,
        env,
        meanings,
        qualify: sources > 1,
        own: None,
        shown: HashSet::new(),
        lines: Vec::new(),
    };
    printer.node(&plan.root, None)?;
    Ok(printer.lines)
}

enum Meaning<'a> {
    /// A column of the source with this alias.
    Of(&'a str),
    Computed(&'a Expr),
    Aggregate(&'a AggregateCall),
}

struct Printer<'a> {
    plan: &'a Plan,
    costs: bool,
    env: &'a dyn Env,
    meanings: HashMap<ColumnId, Meaning<'a>>,
    qualify: bool,
    /// The table being scanned, whose columns go without its name.
    own: Option<&'a TableRef>,
    /// The subplans that have been printed.
    shown: HashSet<usize>,
    lines: Vec<String>,
}

fn scanned(op: &Op) -> Option<&TableRef> {
    match op {
        Op::SeqScan(scan) | Op::IndexScan(scan, _) | Op::VirtualScan { scan, .. } => Some(&scan.source),
        _ => None,
    }
}

fn table_name(table: &TableRef) -> String {
    let name = &table.table.name;
    if *name == table.alias { name.clone() } else { format!("{name} {}", table.alias) }
}

fn title(op: &Op) -> String {
    let side = |kind| match kind {
        JoinKind::Inner => "",
        JoinKind::Left => " Left",
        JoinKind::Right => " Right",
        JoinKind::Full => " Full",
    };
    match op {
        Op::Single | Op::Supplied(_) | Op::Gate(_) | Op::Project(_) => "Result".into(),
        Op::Values(_) => "Values Scan on \"*VALUES*\"".into(),
        Op::Function(scan) if scan.alias == scan.function.name => format!("Function Scan on {}", scan.alias),
        Op::Function(scan) => format!("Function Scan on {} {}", scan.function.name, scan.alias),
        Op::VirtualScan { scan, .. } | Op::SeqScan(scan) => format!("Seq Scan on {}", table_name(&scan.source)),
        Op::IndexScan(scan, access) => {
            let direction = if access.backward { " Backward" } else { "" };
            format!("Index Scan{direction} using {} on {}", access.index.name, table_name(&scan.source))
        }
        Op::NestedLoop { kind: JoinKind::Inner, .. } => "Nested Loop".into(),
        Op::NestedLoop { kind, .. } => format!("Nested Loop{} Join", side(*kind)),
        Op::HashJoin(join) => format!("Hash{} Join", side(join.kind)),
        Op::Materialize { .. } => "Materialize".into(),
        Op::Aggregate { keys, .. } => if keys.is_empty() { "Aggregate" } else { "HashAggregate" }.into(),
        Op::Distinct(_) => "Unique".into(),
        Op::Sort { .. } => "Sort".into(),
        Op::Limit { .. } => "Limit".into(),
        Op::LockRows { .. } => "LockRows".into(),
        Op::Insert(new) => format!("Insert on {}", table_name(&new.row)),
        Op::Update { old, .. } => format!("Update on {}", table_name(&old.source)),
        Op::Delete { old, .. } => format!("Delete on {}", table_name(&old.source)),
    }
}

impl<'a> Printer<'a> {
    /// `arrow` is the column of the node's arrow. The root has none.
    fn node(&mut self, mut node: &'a Node, arrow: Option<usize>) -> Result<()> {
        base::stack::check()?;
        // Computing columns is not a step of its own to PostgreSQL.
        let mut hidden = Vec::new();
        while matches!(node.op, Op::Project(_)) {
            hidden.push(node);
            node = &node.inputs[0];
        }
        let indent = self.heading(&title(&node.op), node, arrow);
        self.own = scanned(&node.op);
        let mut details = self.details(&node.op)?;
        let filters = hidden.iter().chain([&node]).rev().filter_map(|node| node.filter.as_ref());
        details.push(("Filter", self.conjunction(filters)?));
        let details = details.into_iter().filter(|(_, text)| !text.is_empty());
        self.lines.extend(details.map(|(label, text)| format!("{:indent$}{label}: {text}", "")));

        for (at, input) in node.inputs.iter().enumerate() {
            let is_hashed = at == 1 && matches!(node.op, Op::HashJoin(_));
            let arrow = if is_hashed { self.heading("Hash", input, Some(indent)) } else { indent };
            self.node(input, Some(arrow))?;
        }
        let mut subplans = Vec::new();
        for expr in hidden.iter().chain([&node]).flat_map(|node| node.op.exprs().into_iter().chain(&node.filter)) {
            expr.walk(&mut |expr| {
                if let ExprKind::Subplan { index, .. } = expr.kind
                    && self.shown.insert(index)
                {
                    subplans.push(index);
                }
                Ok(())
            })?;
        }
        subplans.into_iter().try_for_each(|index| {
            self.lines.push(format!("{:indent$}{}", "", self.subplan_name(index)));
            self.node(&self.plan.subplans[index].root, Some(indent + 2))
        })
    }

    /// Gives the indentation of what belongs under it.
    fn heading(&mut self, title: &str, node: &Node, arrow: Option<usize>) -> usize {
        let mut line = arrow.map_or(String::new(), |indent| format!("{:indent$}->  ", ""));
        let indent = line.len() + 2;
        line += title;
        if self.costs {
            let blocks = matches!(node.op, Op::Sort { .. } | Op::Aggregate { .. } | Op::Materialize { .. });
            let startup = if blocks { node.cost } else { 0.0 };
            _ = write!(
                line,
                "  (cost={startup:.2}..{:.2} rows={:.0} width={})",
                node.cost,
                node.rows,
                self.width(node)
            );
        }
        self.lines.push(line);
        indent
    }

    /// A guess at the bytes in a row, from the columns that are read for it.
    fn width(&self, node: &Node) -> i32 {
        const VARIABLE_BYTES: i32 = 32;
        let columns = node.descendants().flat_map(|node| match &node.op {
            Op::SeqScan(scan) | Op::IndexScan(scan, _) | Op::VirtualScan { scan, .. } => {
                scan.needed.iter().map(|&position| scan.source.columns[position]).collect()
            }
            Op::Function(scan) => scan.columns.clone(),
            Op::Values(values) => values.columns.clone(),
            _ => Vec::new(),
        });
        columns
            .map(|id| self.plan.registers[id].ty.def().len)
            .map(|len| if len < 0 { VARIABLE_BYTES } else { len.into() })
            .sum()
    }

    fn details(&self, op: &Op) -> Result<Vec<(&'static str, String)>> {
        Ok(match op {
            Op::IndexScan(_, access) => vec![("Index Cond", self.conjunction(&access.conditions)?)],
            Op::Gate(condition) => vec![("One-Time Filter", self.expr(condition)?)],
            Op::NestedLoop { condition, .. } => vec![("Join Filter", self.conjunction(condition)?)],
            Op::HashJoin(join) => vec![
                ("Hash Cond", self.conjunction(join.keys.iter().map(|[_, _, equality]| equality))?),
                ("Join Filter", self.conjunction(&join.condition)?),
            ],
            Op::Aggregate { keys, .. } => vec![("Group Key", self.list(keys, ", ")?)],
            Op::Sort { keys, .. } => {
                vec![("Sort Key", keys.iter().map(|key| self.sort_key(key)).collect::<Result<Vec<_>>>()?.join(", "))]
            }
            _ => Vec::new(),
        })
    }

    fn sort_key(&self, key: &SortKey) -> Result<String> {
        let order = match (key.order.descending, key.order.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        Ok(self.column(key.column)? + order)
    }

    fn subplan_name(&self, index: usize) -> String {
        let subplan = &self.plan.subplans[index];
        let is_tested = matches!(subplan.kind, SubplanKind::Quantified(..) | SubplanKind::Hashed { .. });
        format!("{} {}", if subplan.correlated || is_tested { "SubPlan" } else { "InitPlan" }, index + 1)
    }

    fn conjunction<'e>(&self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<String> {
        let conditions: Vec<_> = conditions.into_iter().collect();
        let text = self.list(conditions.iter().copied(), " AND ")?;
        Ok(if conditions.len() > 1 { format!("({text})") } else { text })
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, separator: &str) -> Result<String> {
        Ok(exprs.into_iter().map(|expr| self.expr(expr)).collect::<Result<Vec<_>>>()?.join(separator))
    }

    fn column(&self, id: ColumnId) -> Result<String> {
        let name = &self.plan.registers[id].name;
        Ok(match self.meanings.get(&id) {
            Some(Meaning::Of(alias)) if self.qualify && !self.own.is_some_and(|own| own.columns.contains(&id)) => {
                format!("{alias}.{name}")
            }
            Some(Meaning::Computed(expr)) => format!("({})", self.expr(expr)?),
            Some(Meaning::Aggregate(call)) => {
                let args = if call.args.is_empty() { "*".into() } else { self.list(&call.args, ", ")? };
                format!("{}({}{args})", call.aggregate.name, if call.distinct { "DISTINCT " } else { "" })
            }
            _ => name.clone(),
        })
    }

    fn constant(&self, value: &Value, expr: &Expr) -> Result<String> {
        let ty = expr.ty;
        Ok(match value {
            Value::Null => format!("NULL::{ty}"),
            Value::Bool(value) => value.to_string(),
            Value::Int(n @ 0..) if ty.oid == oid::INT4 => n.to_string(),
            _ => format!("'{}'::{ty}", ty.def().to_text(value, self.env)?.replace('\'', "''")),
        })
    }

    fn expr(&self, expr: &Expr) -> Result<String> {
        base::stack::check()?;
        let call = |name: &str, args: &[Expr]| self.list(args, ", ").map(|args| format!("{name}({args})"));
        let cast = |arg| self.expr(arg).map(|arg| format!("({arg})::{}", expr.ty.full_name()));
        Ok(match &expr.kind {
            ExprKind::Const(value) => self.constant(value, expr)?,
            ExprKind::Param(number) => format!("${}", number + 1),
            ExprKind::Column(id) => self.column(*id)?,
            ExprKind::Call { function, args } => match (function.operator, &args[..]) {
                (Some(symbol), [a, b]) => format!("({} {symbol} {})", self.expr(a)?, self.expr(b)?),
                (Some(symbol), [a]) => format!("({symbol} {})", self.expr(a)?),
                (_, [arg]) if function.cast.is_some() => cast(arg)?,
                _ => call(function.name, args)?,
            },
            ExprKind::Relabel(arg)
            | ExprKind::CastViaText(arg)
            | ExprKind::Fit { value: arg, .. }
            | ExprKind::CastArray { array: arg, .. } => cast(arg)?,
            ExprKind::And(parts) => format!("({})", self.list(parts, " AND ")?),
            ExprKind::Or(parts) => format!("({})", self.list(parts, " OR ")?),
            ExprKind::Not(arg) => match &arg.kind {
                ExprKind::IsNull(tested) => format!("({} IS NOT NULL)", self.expr(tested)?),
                _ => format!("(NOT {})", self.expr(arg)?),
            },
            ExprKind::IsNull(arg) => format!("({} IS NULL)", self.expr(arg)?),
            ExprKind::IsBool(arg, value) => {
                format!("({} IS {})", self.expr(arg)?, if *value { "TRUE" } else { "FALSE" })
            }
            ExprKind::IsDistinct { args, .. } => format!("({})", self.list(&args[..], " IS DISTINCT FROM ")?),
            ExprKind::NullIf { args, .. } => call("NULLIF", &args[..])?,
            ExprKind::Case { arms, otherwise } => {
                let mut text = "CASE".to_owned();
                for (condition, result) in arms {
                    _ = write!(text, " WHEN {} THEN {}", self.expr(condition)?, self.expr(result)?);
                }
                format!("{text} ELSE {} END", self.expr(otherwise)?)
            }
            ExprKind::Let { column, value, body } => {
                format!("({} WITH {} = {})", self.expr(body)?, self.column(*column)?, self.expr(value)?)
            }
            ExprKind::Coalesce(args) => call("COALESCE", args)?,
            ExprKind::Extreme { greatest, args } => call(if *greatest { "GREATEST" } else { "LEAST" }, args)?,
            ExprKind::Quantified { operator, quantifier, left, array } => {
                let (symbol, word) = (operator.operator.unwrap_or(operator.name), quantifier_word(*quantifier));
                format!("({} {symbol} {word} ({}))", self.expr(left)?, self.expr(array)?)
            }
            ExprKind::Array(items) => format!("ARRAY[{}]", self.list(items, ", ")?),
            ExprKind::Subscript { array, subscripts } => {
                subscripts.iter().try_fold(self.expr(array)?, |text, subscript| {
                    Ok::<_, base::Error>(match subscript {
                        Subscript::Index(index) => format!("{text}[{}]", self.expr(index)?),
                        Subscript::Slice(lower, upper) => {
                            format!("{text}[{}:{}]", self.list(lower, "")?, self.list(upper, "")?)
                        }
                    })
                })?
            }
            ExprKind::Row(fields) => call("ROW", fields)?,
            ExprKind::Subquery(_) => unreachable!("a plan has subplans in place of subqueries"),
            ExprKind::Subplan { index, .. } => {
                let name = self.subplan_name(*index);
                match &self.plan.subplans[*index].kind {
                    SubplanKind::Scalar(_) => format!("({name})"),
                    SubplanKind::Exists => format!("EXISTS({name})"),
                    SubplanKind::Array(..) => format!("ARRAY({name})"),
                    SubplanKind::Quantified(quantifier, test) => {
                        format!("({} {} FROM {name})", quantifier_word(*quantifier), self.expr(test)?)
                    }
                    SubplanKind::Hashed { value, .. } => {
                        format!("(ANY ({} = (hashed {name}).col1))", self.expr(value)?)
                    }
                }
            }
        })
    }
}

fn quantifier_word(quantifier: Quantifier) -> &'static str {
    match quantifier {
        Quantifier::Any => "ANY",
        Quantifier::All => "ALL",
    }
}
