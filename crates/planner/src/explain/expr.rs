//! Writes the expressions of a plan as PostgreSQL shows them.

use std::collections::HashMap;
use std::fmt::Write;

use base::Result;
use ir::{AggregateCall, ColumnId, Expr, ExprKind, Quantifier, SortKey, Subscript, TableRef};
use types::{Env, Value, oid};

use crate::analyze::columns_of;
use crate::plan::{Node, Op, Plan, SubplanKind, WindowCall};

enum Meaning<'a> {
    /// A column of the source with this alias.
    Of(&'a str),
    Computed(&'a Expr),
    Copy(ColumnId),
    Aggregate(&'a AggregateCall),
    Window(&'a WindowCall),
}

pub struct Writer<'a> {
    plan: &'a Plan,
    env: &'a dyn Env,
    meanings: HashMap<ColumnId, Meaning<'a>>,
    qualify: bool,
    /// The table being scanned, whose columns go without its name.
    pub own: Option<&'a TableRef>,
}

impl<'a> Writer<'a> {
    pub fn new(plan: &'a Plan, env: &'a dyn Env) -> Writer<'a> {
        let (mut meanings, mut sources) = (HashMap::new(), 0);
        let roots = plan
            .subplans
            .iter()
            .map(|subplan| &subplan.root)
            .chain(plan.commons.iter().flat_map(|common| &common.root));
        for node in roots.chain([&plan.root]).flat_map(Node::descendants) {
            match &node.op {
                Op::Project(columns) => meanings.extend(columns.iter().map(|c| (c.id, Meaning::Computed(&c.expr)))),
                Op::Expand(expand) => {
                    meanings.extend(expand.keys.iter().map(|&[source, key]| (key, Meaning::Copy(source))))
                }
                Op::Aggregate(aggregate) => {
                    meanings.extend(aggregate.calls.iter().map(|c| (c.id, Meaning::Aggregate(c))))
                }
                Op::Window(window) => meanings.extend(window.calls.iter().map(|c| (c.id, Meaning::Window(c)))),
                Op::Functions(functions) if node.inputs.is_empty() => {
                    meanings.extend(
                        functions
                            .calls
                            .iter()
                            .flat_map(|call| &call.columns)
                            .map(|&id| (id, Meaning::Of(&functions.alias))),
                    );
                }
                Op::CommonScan { columns, alias, .. } => {
                    meanings.extend(columns.iter().map(|&id| (id, Meaning::Of(alias))))
                }
                op => meanings.extend(
                    op.scan()
                        .into_iter()
                        .flat_map(|scan| columns_of(&scan.source).map(|id| (id, Meaning::Of(&scan.source.alias)))),
                ),
            }
            sources += usize::from(node.inputs.is_empty() && !matches!(node.op, Op::Single));
        }
        Writer { plan, env, meanings, qualify: sources > 1, own: None }
    }

    pub fn sort_key(&self, key: &SortKey) -> Result<String> {
        let order = match (key.order.descending, key.order.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        Ok(self.column(key.column)? + order)
    }

    pub fn subplan_name(&self, index: usize) -> String {
        let subplan = &self.plan.subplans[index];
        let is_tested = matches!(subplan.kind, SubplanKind::Quantified(..) | SubplanKind::Hashed { .. });
        format!("{} {}", if subplan.correlated || is_tested { "SubPlan" } else { "InitPlan" }, index + 1)
    }

    pub fn conjunction<'e>(&self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<String> {
        let conditions: Vec<_> = conditions.into_iter().collect();
        let text = self.list(conditions.iter().copied(), " AND ")?;
        Ok(if conditions.len() > 1 { format!("({text})") } else { text })
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, separator: &str) -> Result<String> {
        Ok(exprs.into_iter().map(|expr| self.expr(expr)).collect::<Result<Vec<_>>>()?.join(separator))
    }

    pub fn column(&self, id: ColumnId) -> Result<String> {
        base::stack::check()?;
        let name = &self.plan.registers[id].name;
        Ok(match self.meanings.get(&id) {
            Some(Meaning::Of(alias)) if self.qualify && !self.own.is_some_and(|own| own.columns.contains(&id)) => {
                format!("{alias}.{name}")
            }
            Some(&(Meaning::Copy(source) | Meaning::Computed(&Expr { kind: ExprKind::Column(source), .. }))) => {
                self.column(source)?
            }
            Some(Meaning::Window(call)) => {
                let args = call.args.iter().map(|&arg| self.column(arg)).collect::<Result<Vec<_>>>()?;
                format!("{}({}) OVER (?)", call.function.name, args.join(", "))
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

    pub fn expr(&self, expr: &Expr) -> Result<String> {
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
            ExprKind::Field { record, position } => {
                let name = record.ty.fields().and_then(|fields| fields.get(*position)).map_or("?", |field| field.name);
                format!("({}).{name}", self.expr(record)?)
            }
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
