//! Tells the deparser what the columns and the subplans of a plan stand for.

use std::rc::Rc;

use deparser::{ColumnSource, Deparser, Names, Style};
use ir::{ColumnId, Expr, ExprKind, Quantifier};
use types::Env;

use crate::analyze::columns_of;
use crate::column_set::ColumnSet;
use crate::plan::{Node, Op, Plan, SubplanKind};

pub fn writer<'a>(plan: &'a Plan, names: &'a dyn Names, env: &'a dyn Env) -> Deparser<'a> {
    let subplans = (0..plan.subplans.len()).map(|index| subplan_use(plan, index)).collect();
    let mut writer = Deparser::new(names, env, &plan.registers, Style::default()).with_subplans(subplans);
    let roots = plan.subplans.iter().map(|it| &it.root).chain(plan.commons.iter().flat_map(|it| &it.root));
    // A table that is read in several ways counts once.
    let (mut tables, mut others) = (ColumnSet::new(), 0);
    for node in roots.chain([&plan.root]).flat_map(Node::descendants) {
        define_columns(&mut writer, plan, node);
        match node.op.scan() {
            Some(scan) => tables.insert(scan.source.row_id),
            None => others += usize::from(node.inputs.is_empty() && !matches!(node.op, Op::Single)),
        }
    }
    writer.qualifies = tables.iter().count() + others > 1;
    writer
}

fn define_columns(writer: &mut Deparser, plan: &Plan, node: &Node) {
    let read = |id: ColumnId| plan.registers.read(id);
    let mut define_source = |alias: &str, ids: Vec<ColumnId>| {
        let alias = Rc::from(alias);
        for id in ids {
            writer.define(id, ColumnSource::column(&alias, &plan.registers[id].name));
        }
    };
    match &node.op {
        Op::Functions(functions) if node.inputs.is_empty() => {
            define_source(&functions.alias, functions.calls.iter().flat_map(|call| call.columns.clone()).collect());
        }
        Op::CommonScan { columns, alias, .. } => define_source(alias, columns.to_vec()),
        Op::DistinctValues { current, .. } => {
            writer.define(*current, ColumnSource::column(&Rc::from("distinct"), "value"))
        }
        Op::Project(columns) => {
            for column in columns {
                let (value, is_copy) = (Rc::new(column.expr.clone()), matches!(column.expr.kind, ExprKind::Column(_)));
                writer.define(
                    column.id,
                    if is_copy { ColumnSource::Computed(value) } else { ColumnSource::Output(value) },
                );
            }
        }
        Op::Expand(expand) => {
            for &[source, key] in &expand.keys {
                writer.define(key, ColumnSource::Computed(Rc::new(read(source))));
            }
        }
        Op::Aggregate(aggregate) => {
            for call in &aggregate.calls {
                writer.define(call.id, ColumnSource::Aggregate(Rc::new(call.clone())));
            }
        }
        Op::Window(window) => {
            for call in &window.calls {
                let (args, filter) = (call.args.iter().copied().map(read).collect(), call.filter.map(read));
                let call = ir::WindowCall { id: call.id, function: call.function, args, filter };
                writer.define(call.id, ColumnSource::Window(Rc::new(call), None));
            }
        }
        op => {
            if let Some(scan) = op.scan() {
                define_source(&scan.source.alias, columns_of(&scan.source).collect());
            }
        }
    }
}

pub fn subplan_name(plan: &Plan, index: usize) -> String {
    let subplan = &plan.subplans[index];
    let is_tested = matches!(subplan.kind, SubplanKind::Quantified(..) | SubplanKind::Hashed { .. });
    format!("{} {}", if subplan.correlated || is_tested { "SubPlan" } else { "InitPlan" }, index + 1)
}

/// How an expression refers to a subplan: a template, and the parts that go into it.
fn subplan_use(plan: &Plan, index: usize) -> (String, Vec<Expr>) {
    let name = subplan_name(plan, index);
    match &plan.subplans[index].kind {
        SubplanKind::Scalar(_) => (format!("({name})"), Vec::new()),
        SubplanKind::Exists => (format!("EXISTS({name})"), Vec::new()),
        SubplanKind::Array(..) => (format!("ARRAY({name})"), Vec::new()),
        SubplanKind::Quantified(quantifier, test) => {
            let word = if *quantifier == Quantifier::Any { "ANY" } else { "ALL" };
            (format!("({word} {{0}} FROM {name})"), vec![test.clone()])
        }
        SubplanKind::Hashed { values, .. } => {
            let tests = (0..values.len()).map(|at| format!("({{shown {at}}} = (hashed {name}).col{})", at + 1));
            let tests = Vec::from_iter(tests).join(" AND ");
            (if values.len() == 1 { format!("(ANY {tests})") } else { format!("(ANY ({tests}))") }, values.clone())
        }
    }
}
