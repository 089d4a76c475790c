//! Other ways to write a grouping.

use base::Result;
use functions::Comparison;
use ir::{AggregateCall, ColumnId, ComputedColumn, Expr, ExprKind};
use types::{Type, Value};

use crate::analyze::{add_reads, call_operands};
use crate::column_set::ColumnSet;
use crate::logical::{Grouping, Rel, RelOp};
use crate::plan::JoinKind;
use crate::{Planner, Rule, builtin};

impl Planner<'_> {
    /// If every aggregate is `count(DISTINCT x)` of one `x`, groups by `x` first. Hashing then does the work of a sort.
    pub(super) fn split_distinct(&mut self, rel: Rel) -> Result<Rel> {
        let RelOp::Aggregate(Grouping { keys, calls, sets: None }) = &*rel.op else { return Ok(rel) };
        let Some([argument]) = calls.first().map(|call| &call.args[..]) else { return Ok(rel) };
        let counts_it = |call: &AggregateCall| {
            call.distinct && call.filter.is_none() && builtin_name(call) == "count" && call.args == calls[0].args
        };
        if !calls.iter().all(counts_it) || rel.has_effects || !self.settings.allows(Rule::SplitDistinct) {
            return Ok(rel);
        }
        let mut computed = Vec::new();
        let value = self.column_of(argument.clone(), &mut computed);
        let input = self.project(rel.input().clone(), computed)?;
        let distinct = self.distinct(input, keys.iter().copied().chain([value]).collect())?;
        let plain = |call: &AggregateCall| AggregateCall {
            args: vec![self.columns.read(value)],
            distinct: false,
            order_by: Vec::new(),
            ..call.clone()
        };
        distinct.under(RelOp::Aggregate(Grouping {
            keys: keys.clone(),
            calls: calls.iter().map(plain).collect(),
            sets: None,
        }))
    }

    /// Eager aggregation (Yan and Larson, "Eager Aggregation and Lazy Aggregation", 1995): the same grouping, with the one
    /// input of a join that the aggregates read grouped before the join. Whether that pays depends on how many rows it saves.
    ///
    /// `SELECT u.country, count(o.id) FROM u JOIN o ON o.u = u.id GROUP BY 1` counts the rows of `o` for each `o.u`, joins
    /// those counts, and adds them up by country. Likewise, grouping sets can all be made from the groups of all their keys.
    pub(crate) fn aggregated_early(&mut self, grouping: &Grouping, input: &Rel) -> Result<Option<Rel>> {
        let mut operands = ColumnSet::new();
        grouping.calls.iter().flat_map(call_operands).try_for_each(|operand| add_reads(operand, &mut operands))?;
        if grouping.keys.is_empty() || grouping.calls.is_empty() || input.has_effects {
            return Ok(None);
        }
        let (mut partials, mut finals, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for call in &grouping.calls {
            let Some((partial, total, result)) = self.in_two_steps(call) else { return Ok(None) };
            partials.push(partial);
            finals.push(total);
            results.push(result);
        }
        if let Some(sets) = &grouping.sets {
            let keys = Vec::from_iter(sets.keys.iter().map(|&[source, _]| source));
            if keys.is_empty() {
                return Ok(None);
            }
            let finest = input.clone().under(RelOp::Aggregate(Grouping { keys, calls: partials, sets: None }))?;
            let grouped = finest.under(RelOp::Aggregate(Grouping { calls: finals, ..grouping.clone() }))?;
            return Ok(Some(grouped.under(RelOp::Project(results))?));
        }
        let mut eager = Eager { operands: &operands & &input.defined, partials, is_nullable: false };
        let Some(joined) = self.group_source(input, &mut eager, grouping.keys.iter().collect(), true)? else {
            return Ok(None);
        };
        // A row that an outer join has padded counts for `count(*)`, and may for any other expression than a column.
        let ignores_padding = |call: &AggregateCall| matches!(&call.args[..], [arg] if arg.as_column().is_some_and(|it| input.defined.contains(&it)));
        if eager.is_nullable && !grouping.calls.iter().all(ignores_padding) {
            return Ok(None);
        }
        let grouped =
            joined.under(RelOp::Aggregate(Grouping { keys: grouping.keys.clone(), calls: finals, sets: None }))?;
        Ok(Some(grouped.under(RelOp::Project(results))?))
    }

    /// Puts the partial grouping above the table that has all the operands. It groups by whatever is `read` between that and
    /// the final grouping.
    fn group_source(&mut self, rel: &Rel, eager: &mut Eager, mut read: ColumnSet, is_top: bool) -> Result<Option<Rel>> {
        base::stack::check()?;
        if rel.as_table().is_some() {
            let keys = (&read & &rel.defined).to_vec();
            let tells_apart = |&key: &ColumnId| super::equality::is_equality_identity(self.columns[key].ty);
            if is_top || keys.is_empty() || !keys.iter().all(tells_apart) || self.is_key(rel, keys.iter().collect())? {
                return Ok(None);
            }
            let partial = Grouping { keys, calls: eager.partials.clone(), sets: None };
            return rel.clone().under(RelOp::Aggregate(partial)).map(Some);
        }
        let side = match &*rel.op {
            RelOp::Project(_) | RelOp::Filter(_) => 0,
            RelOp::Join(kind @ (JoinKind::Inner | JoinKind::Left), on) => {
                let is_equality = |it: &Expr| matches!(it.comparison(), Some((Comparison::Eq, ..)));
                // With only `count(*)`, any table will do. The last is most often the one with many rows.
                let side = usize::from(eager.operands.is_subset(&rel.inputs[1].defined));
                if !on.iter().any(is_equality) {
                    return Ok(None);
                }
                eager.is_nullable |= side == 1 && *kind == JoinKind::Left;
                read.add_all(&rel.inputs[1].outer);
                side
            }
            _ => return Ok(None),
        };
        if !eager.operands.is_subset(&rel.inputs[side].defined) {
            return Ok(None);
        }
        rel.op.add_reads(&mut read)?;
        let is_top = is_top && !matches!(*rel.op, RelOp::Join(..));
        let Some(grouped) = self.group_source(&rel.inputs[side], eager, read, is_top)? else { return Ok(None) };
        let mut inputs = rel.inputs.clone();
        inputs[side] = grouped;
        rel.with_inputs(inputs).map(Some)
    }

    /// The aggregate of a part of a group, the aggregate of those, and the result that comes of that. Floating-point sums
    /// depend on the order of their terms, and are left alone. So is an operand that could fail on a row that has no partner.
    fn in_two_steps(&mut self, call: &AggregateCall) -> Option<(AggregateCall, AggregateCall, ComputedColumn)> {
        let ty = self.columns[call.id].ty;
        let is_plain = |operand: &Expr| operand.as_column().is_some();
        if call.distinct || !call.order_by.is_empty() || !call_operands(call).all(is_plain) {
            return None;
        }
        let (combine, total_type) = match builtin_name(call) {
            "min" | "max" if call.args[0].ty.without_typmod() == ty.without_typmod() => (call.aggregate, ty),
            "count" | "sum" if [Type::INT8, Type::NUMERIC].contains(&ty) => (builtin("sum", &[ty]), Type::NUMERIC),
            _ => return None,
        };
        let partial = AggregateCall { id: self.columns.add("partial", ty), ..call.clone() };
        let (id, args) = (self.columns.add("total", total_type), vec![self.columns.read(partial.id)]);
        let total = AggregateCall { id, aggregate: combine, args, distinct: false, filter: None, order_by: Vec::new() };
        let mut expr = self.columns.read(id);
        if total_type != ty {
            expr = crate::implied::cast(expr, ty);
        }
        if builtin_name(call) == "count" {
            expr = Expr::new(ExprKind::Coalesce(vec![expr, Expr::constant(Value::Int(0), ty)]), ty);
        }
        Some((partial, total, ComputedColumn { id: call.id, expr }))
    }
}

struct Eager {
    /// The columns that the aggregates read.
    operands: ColumnSet,
    partials: Vec<AggregateCall>,
    /// Whether an outer join pads the table that has them.
    is_nullable: bool,
}

/// The name of the aggregate, or nothing if users have defined it.
pub fn builtin_name(call: &AggregateCall) -> &'static str {
    if call.aggregate.is_builtin() { call.aggregate.name } else { "" }
}
