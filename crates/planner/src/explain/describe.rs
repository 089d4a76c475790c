//! Names the nodes of a plan as PostgreSQL names their counterparts.

use std::collections::HashSet;

use base::Result;
use deparser::Deparser;
use ir::{ColumnId, Expr, ExprKind, SortKey, TableRef};
use types::Env;

use super::Property::{Bare, List, Text};
use super::columns;
use super::{Options, Property, Step};
use crate::analyze::columns_of;
use crate::plan::{JoinKind, Method, Node, Op, Plan};

struct Describer<'a> {
    plan: &'a Plan,
    options: &'a Options<'a>,
    writer: Deparser<'a>,
    env: &'a dyn Env,
    /// The subplans that have been described.
    shown: HashSet<usize>,
    /// Whether the next step gives only row ids.
    is_in_bitmap: bool,
}

pub fn describe(plan: &Plan, options: &Options<'_>, env: &dyn Env) -> Result<Step> {
    let mut describer = Describer {
        plan,
        options,
        writer: columns::writer(plan, options.names, env),
        env,
        shown: HashSet::new(),
        is_in_bitmap: false,
    };
    let mut root = describer.step(&plan.root)?;
    if options.verbose && !plan.output.is_empty() {
        describer.writer.unqualified.clear();
        root.details.insert(0, ("Output", describer.columns(plan.output.iter().copied())?));
    }
    Ok(root)
}

impl Step {
    fn new(kind: &str) -> Step {
        Step { title: kind.to_owned(), identity: vec![("Node Type", Text(kind.to_owned()))], ..Step::default() }
    }

    fn titled(self, title: String) -> Step {
        Step { title, ..self }
    }

    fn with(mut self, label: &'static str, value: &str) -> Step {
        self.identity.push((label, Text(value.to_owned())));
        self
    }

    fn on(self, label: &'static str, name: &str, alias: &str) -> Step {
        let mut title = format!("{} on {}", self.title, deparser::quote_identifier(name));
        if name != alias {
            title += &format!(" {}", deparser::quote_identifier(alias));
        }
        self.titled(title).with(label, name).with("Alias", alias)
    }

    fn on_table(self, table: &TableRef) -> Step {
        self.on("Relation Name", &table.table.name, &table.alias)
    }

    fn join(kind: &str, method: &str, how: JoinKind) -> Step {
        let how = format!("{how:?}").replace("RightS", "Right S").replace("RightA", "Right A");
        let title = if how == "Inner" { kind.to_owned() } else { format!("{method} {how} Join") };
        Step::new(kind).titled(title).with("Join Type", &how)
    }

    fn is(mut self, relationship: &str) -> Step {
        self.identity.insert(1, ("Parent Relationship", Text(relationship.to_owned())));
        self
    }
}

/// The equality of a loop that is a merge join.
fn merge_key(join: &Node) -> Option<&Expr> {
    if let Op::MergeSide { key, .. } = &join.inputs[1].op { Some(&key.equality) } else { None }
}

impl<'a> Describer<'a> {
    fn step(&mut self, top: &'a Node) -> Result<Step> {
        base::stack::check()?;
        // These are not steps of their own to PostgreSQL.
        let mut chain = vec![top];
        while let Some(input) = self.stand_in(chain[chain.len() - 1]) {
            chain.push(input);
        }
        let node = chain[chain.len() - 1];
        self.writer.unqualified = node.op.scan().map_or(Vec::new(), |scan| columns_of(&scan.source).collect());
        let mut step = self.estimated(self.heading(node), top, node);
        step.details = self.details(node)?;
        step.details.push(("Filter", self.conjunction(chain.iter().rev().filter_map(|node| node.filter.as_ref()))?));
        let unfiltered = chain.iter().rev().find_map(|node| self.options.measures.of(node, true));
        if let Some((before, after)) = unfiltered.zip(step.measure).filter(|(before, after)| before.rows > after.rows) {
            step.details
                .push(("Rows Removed by Filter", Bare(((before.rows - after.rows) / after.loops.max(1)).to_string())));
        }
        step.details.retain(|(_, value)| {
            !matches!(value, Text(text) if text.is_empty()) && !matches!(value, List(list) if list.is_empty())
        });

        for commons in
            chain.iter().filter_map(|node| if let Op::With(commons) = &node.op { Some(commons) } else { None })
        {
            for common in commons.iter().map(|&index| &self.plan.commons[index]) {
                let Some(root) = &common.root else { continue };
                step.children
                    .push(Step { name: Some(format!("CTE {}", common.name)), ..self.step(root)?.is("InitPlan") });
            }
        }
        for (position, input) in node.inputs.iter().enumerate() {
            self.is_in_bitmap = matches!(node.op, Op::BitmapAnd(_) | Op::BitmapOr(_));
            let mut child = self.step(input)?;
            self.is_in_bitmap = false;
            let helper = match &node.op {
                Op::HashJoin(join) if join.merges => Some("Sort"),
                Op::HashJoin(_) if position == 1 => Some("Hash"),
                _ => None,
            };
            if let Some(kind) = helper {
                child = Step { children: vec![child.is("Outer")], ..self.estimated(Step::new(kind), input, input) };
            }
            let is_member = matches!(node.op, Op::Append | Op::MergeAppend { .. } | Op::BitmapAnd(_) | Op::BitmapOr(_));
            step.children.push(child.is(if is_member { "Member" } else { ["Outer", "Inner"][position] }));
        }
        let members = self.options.measures.members.get(&std::ptr::from_ref(node).addr());
        // They are taken out, since describing them may park.
        for (plan, measures) in members.map(|members| std::mem::take(&mut *members.lock())).unwrap_or_default() {
            let options = Options { measures: &measures, verbose: false, ..*self.options };
            step.children.push(describe(&plan, &options, self.env)?.is("Member"));
        }
        self.add_subplans(&chain, &mut step)?;
        Ok(step)
    }

    /// The input that is shown in the place of a node, if any. A look-up's hash table is shown only if it came to be built.
    fn stand_in(&self, node: &'a Node) -> Option<&'a Node> {
        match (&node.op, &node.inputs[..]) {
            (Op::Project(_) | Op::With(_) | Op::Expand(_) | Op::MergeSide { .. }, [input]) => Some(input),
            (Op::Probe { .. }, [whole, look_up]) => {
                self.options.measures.of(whole, false).is_none_or(|measure| measure.loops == 0).then_some(look_up)
            }
            _ => None,
        }
    }

    fn add_subplans(&mut self, chain: &[&Node], step: &mut Step) -> Result<()> {
        let mut subplans = Vec::new();
        for expr in chain.iter().flat_map(|node| node.op.exprs().into_iter().chain(&node.filter)) {
            expr.walk(&mut |expr| {
                if let ExprKind::Subplan { index, .. } = expr.kind {
                    subplans.extend(self.shown.insert(index).then_some(index));
                }
                Ok(())
            })?;
        }
        for index in subplans {
            let name = columns::subplan_name(self.plan, index);
            let child = self.step(&self.plan.subplans[index].root)?.is(name.split(' ').next().unwrap_or_default());
            step.children.push(Step { name: Some(name), ..child });
        }
        Ok(())
    }

    fn estimated(&self, step: Step, top: &Node, node: &Node) -> Step {
        const VARIABLE_BYTES: i32 = 32;
        let scans = node.descendants().filter_map(|node| node.op.scan());
        let lengths =
            scans.flat_map(|scan| scan.needed.iter().map(|&position| scan.source.table.columns[position].ty.def().len));
        let width = lengths.map(|len| if len < 0 { VARIABLE_BYTES } else { len.into() }).sum();
        let measure = self.options.measures.of(top, false);
        Step { estimate: (top.cost.once + top.cost.startup, top.cost.total(), top.rows, width), measure, ..step }
    }

    fn heading(&self, node: &Node) -> Step {
        match &node.op {
            Op::Single
            | Op::Supplied(_)
            | Op::Gate(_)
            | Op::Project(_)
            | Op::With(_)
            | Op::Expand(_)
            | Op::MergeSide { .. } => Step::new("Result"),
            Op::Values(_) => {
                Step::new("Values Scan").titled("Values Scan on \"*VALUES*\"".to_owned()).with("Alias", "*VALUES*")
            }
            Op::Functions(_) if !node.inputs.is_empty() => Step::new("ProjectSet"),
            Op::Functions(functions) => {
                let name = crate::analyze::called(&functions.calls[0].call)
                    .map_or(&functions.alias[..], |function| function.name);
                Step::new("Function Scan").on("Function Name", name, &functions.alias)
            }
            Op::VirtualScan { scan, .. } | Op::SeqScan(scan) => Step::new("Seq Scan").on_table(&scan.source),
            Op::RowIdScan(scan, _) => Step::new("Tid Scan").on_table(&scan.source),
            Op::RowIdRangeScan(scan, _) => Step::new("Tid Range Scan").on_table(&scan.source),
            Op::ExclusionScan(scan, access) => {
                let step = Step::new("Index Scan").titled(format!("Index Scan using {}", access.index.name));
                step.with("Index Name", &access.index.name).on_table(&scan.source)
            }
            Op::InvertedScan(scan, access) => {
                let names = Vec::from_iter(access.iter().map(|it| &it.index.name[..])).join(", ");
                let step = Step::new("Index Scan").titled(format!("Inverted Index Scan using {names}"));
                step.with("Index Name", &names).on_table(&scan.source)
            }
            Op::SummaryScan(scan, crate::plan::SummaryAccess { index, .. }) => {
                let step = Step::new("Index Scan").titled(format!("Block Range Index Scan using {}", index.name));
                step.with("Index Name", &index.name).on_table(&scan.source)
            }
            Op::BitmapScan(scan) => Step::new("Bitmap Heap Scan").on_table(&scan.source),
            Op::BitmapAnd(_) => Step::new("BitmapAnd"),
            Op::BitmapOr(_) => Step::new("BitmapOr"),
            Op::DistinctValues { .. } => Step::new("Distinct Values"),
            Op::IndexScan(_, access) if self.is_in_bitmap => {
                let name = &access.index.name;
                Step::new("Bitmap Index Scan").titled(format!("Bitmap Index Scan on {name}")).with("Index Name", name)
            }
            Op::IndexScan(scan, access) => {
                let (kind, name) =
                    (if access.covers.is_some() { "Index Only Scan" } else { "Index Scan" }, &access.index.name);
                let (word, direction) = if access.backward { (" Backward", "Backward") } else { ("", "Forward") };
                let step = Step::new(kind).titled(format!("{kind}{word} using {name}"));
                step.with("Scan Direction", direction).with("Index Name", name).on_table(&scan.source)
            }
            Op::CommonScan { index, alias, .. } => {
                let common = &self.plan.commons[*index];
                Step::new(if common.root.is_some() { "CTE Scan" } else { "WorkTable Scan" }).on(
                    "CTE Name",
                    &common.name,
                    alias,
                )
            }
            Op::FamilyScan(family) if !family.order.is_empty() && !family.is_sequential => Step::new("Merge Append"),
            Op::MergeAppend { .. } => Step::new("Merge Append"),
            Op::Append | Op::FamilyScan(_) => Step::new("Append"),
            Op::Recursion { .. } => Step::new("Recursive Union"),
            Op::NestedLoop { kind, .. } if merge_key(node).is_some() => Step::join("Merge Join", "Merge", *kind),
            Op::NestedLoop { kind, .. } => Step::join("Nested Loop", "Nested Loop", *kind),
            Op::HashJoin(join) if join.merges => Step::join("Merge Join", "Merge", join.kind),
            Op::HashJoin(join) => Step::join("Hash Join", "Hash", join.kind),
            Op::Probe { .. } => Step::new("Hash Lookup"),
            Op::Memoize { .. } => Step::new("Memoize"),
            Op::Materialize { .. } => Step::new("Materialize"),
            Op::Aggregate(aggregate) if aggregate.keys.is_empty() => Step::new("Aggregate").with("Strategy", "Plain"),
            Op::Aggregate(aggregate) if aggregate.is_sorted => {
                Step::new("Aggregate").titled("GroupAggregate".to_owned()).with("Strategy", "Sorted")
            }
            Op::Aggregate(_) => Step::new("Aggregate").titled("HashAggregate".to_owned()).with("Strategy", "Hashed"),
            Op::Window(_) => Step::new("WindowAgg"),
            Op::Unique(_) => Step::new("Unique"),
            Op::Sort { presorted: 0, .. } => Step::new("Sort"),
            Op::Sort { .. } => Step::new("Incremental Sort"),
            Op::Limit { .. } => Step::new("Limit"),
            Op::LockRows { .. } => Step::new("LockRows"),
            Op::Write(write) => {
                let operation = format!("{:?}", write.kind);
                Step::new("ModifyTable").with("Operation", &operation).titled(operation).on_table(&write.old.source)
            }
        }
    }

    fn details(&mut self, node: &Node) -> Result<Vec<(&'static str, Property)>> {
        fn equalities(keys: &[crate::plan::JoinKey]) -> impl Iterator<Item = &Expr> {
            keys.iter().map(|key| &key.equality)
        }
        Ok(match &node.op {
            Op::IndexScan(_, access) => vec![("Index Cond", self.conjunction(&access.conditions)?)],
            Op::SummaryScan(_, access) => vec![("Index Cond", self.conjunction(&access.conditions)?)],
            Op::ExclusionScan(_, access) => vec![("Index Cond", self.conjunction(&access.conditions)?)],
            Op::InvertedScan(_, access) => {
                vec![(
                    "Index Cond",
                    self.conjunction(access.iter().flat_map(|it| &it.tests).map(|test| &test.condition))?,
                )]
            }
            Op::Gate(condition) => vec![("One-Time Filter", self.conjunction([condition])?)],
            Op::NestedLoop { condition, .. } => {
                vec![("Merge Cond", self.conjunction(merge_key(node))?), ("Join Filter", self.conjunction(condition)?)]
            }
            Op::HashJoin(join) => vec![
                (if join.merges { "Merge Cond" } else { "Hash Cond" }, self.conjunction(equalities(&join.keys))?),
                ("Join Filter", self.conjunction(&join.condition)?),
            ],
            Op::Probe { keys: probed, .. } => vec![("Hash Cond", self.conjunction(equalities(probed))?)],
            Op::Memoize { keys, .. } => vec![("Cache Key", self.columns(keys.iter().copied())?)],
            Op::Aggregate(aggregate) => match &node.inputs[0].op {
                Op::Expand(expand) => {
                    let set =
                        |set: &Vec<usize>| Ok(("Hash Key", self.columns(set.iter().map(|&key| expand.keys[key][0]))?));
                    expand.sets.iter().map(set).collect::<Result<_>>()?
                }
                _ => vec![(
                    "Group Key",
                    List(aggregate.keys.iter().map(|key| self.writer.typed_expression(key)).collect::<Result<_>>()?),
                )],
            },
            Op::Sort { keys, presorted, .. } => vec![
                ("Sort Key", self.sort_keys(keys)?),
                ("Presorted Key", self.columns(keys[..*presorted].iter().map(|key| key.column))?),
            ],
            Op::MergeAppend { keys, .. } => vec![("Sort Key", self.sort_keys(keys)?)],
            Op::Write(write) => match &write.method {
                Method::Upsert { insert, arbiters, update, .. } => vec![
                    ("Conflict Resolution", Text(if update.is_some() { "UPDATE" } else { "NOTHING" }.to_owned())),
                    (
                        "Conflict Arbiter Indexes",
                        List(arbiters.iter().map(|&at| insert.indexes[at].index.name.clone()).collect()),
                    ),
                    ("Conflict Filter", self.conjunction(update.iter().flat_map(|update| &update.filter))?),
                ],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        })
    }

    fn sort_keys(&mut self, keys: &[SortKey]) -> Result<Property> {
        let written = keys.iter().map(|key| Ok(self.column(key.column)? + deparser::order_words(key.order)));
        written.collect::<Result<_>>().map(List)
    }

    fn conjunction<'e>(&mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<Property> {
        let all = Expr::conjunction(conditions.into_iter().cloned().collect());
        all.map_or(Ok(String::new()), |all| self.writer.expression(&all)).map(Text)
    }

    fn column(&mut self, id: ColumnId) -> Result<String> {
        self.writer.typed_expression(&self.plan.registers.read(id))
    }

    fn columns(&mut self, columns: impl Iterator<Item = ColumnId>) -> Result<Property> {
        columns.map(|column| self.column(column)).collect::<Result<_>>().map(List)
    }
}
