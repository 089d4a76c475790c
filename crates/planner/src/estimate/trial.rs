//! Computes expressions on the sampled rows of a table.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use base::{Error, Result};
use expr::{Compiler, EvalContext};
use ir::{ColumnId, Expr, ExprKind};
use types::{Env, Pins, Value};

use super::sample::value_in;
use super::statistics::Statistics;
use crate::analyze::{called, is_volatile, reads};
use crate::physical::OrderKey;
use crate::{Host, Planner};

/// A statement tries so many expressions at most, and each on so many bytes of input, so that planning stays quick.
const MAX_TRIALS: usize = 64;
const MAX_INPUT_BYTES: usize = 96 << 10;
/// A trial is given up if two doublings in a row of its number of rows each take this long. One is not enough: a pause of the
/// thread, or compiling a pattern, must not change the plan.
const MAX_TIME: Duration = Duration::from_millis(5);

/// The trials of one statement.
#[derive(Default)]
pub struct Trials(Vec<(Expr, Option<Rc<Trial>>)>);

pub struct Trial {
    /// The row id column of the table's mention.
    pub table: ColumnId,
    table_rows: f64,
    /// For the first rows of the sample. A row that the expression fails on has NULL.
    values: Vec<Value>,
    statistics: OnceCell<Arc<Statistics>>,
}

struct OneRow<'a> {
    registers: &'a mut [Value],
    env: &'a mut dyn Env,
}

impl EvalContext for OneRow<'_> {
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (self.registers, self.env)
    }

    fn subplan(&mut self, _index: usize) -> Result<Value> {
        Err(Error::internal("a trial has no subqueries"))
    }
}

/// The expression with the arguments in it, if it then needs nothing but columns and runs no code of a user's.
fn closed(expr: &Expr, arguments: Option<&[Value]>) -> Result<Option<Expr>> {
    let (mut closed, mut is_known) = (expr.clone(), !is_volatile(expr)?);
    closed.walk_mut(&mut |node| {
        is_known &= called(node).is_none_or(|function| function.is_builtin());
        match (&node.kind, arguments) {
            (&ExprKind::Param(number), Some(values)) => node.kind = ExprKind::Const(values[number].clone()),
            (ExprKind::Param(_) | ExprKind::Subplan { .. }, _) => is_known = false,
            (ExprKind::Const(_) | ExprKind::Column(_), _) => {}
            _ => is_known &= !node.ty.def().has_domain,
        }
        Ok(())
    })?;
    Ok(is_known.then_some(closed))
}

/// The value of an expression, if that can be told before the plan runs.
pub fn value_of<'a>(
    expr: &'a Expr,
    arguments: Option<&'a [Value]>,
    host: &mut dyn Host,
) -> Result<Option<Cow<'a, Value>>> {
    match (&expr.strip_relabel().kind, arguments) {
        (ExprKind::Const(value), _) => return Ok(Some(Cow::Borrowed(value))),
        (&ExprKind::Param(number), _) => return Ok(arguments.and_then(|values| values.get(number)).map(Cow::Borrowed)),
        _ if !reads(expr)?.is_empty() => return Ok(None),
        _ => {}
    }
    let Some(closed) = closed(expr, arguments)? else { return Ok(None) };
    Ok(unnoticed(host, |host| expr::evaluate(&closed, host))?.map(Cow::Owned))
}

/// Does work that the statement has not asked for, and may never come to. So nothing of it may reach the client: neither its
/// notices, nor its errors, which could quote a row that the statement cannot see. `None` if it fails.
pub fn unnoticed<T>(host: &mut dyn Host, work: impl FnOnce(&mut dyn Host) -> Result<T>) -> Result<Option<T>> {
    // These tell of the session or the server, and not of the work: a deadlock, a cancel request, a failed device.
    const ENDS_STATEMENT: [&str; 6] = ["08", "25", "40", "55P03", "57", "58"];
    let was_quiet = host.set_quiet(true);
    let outcome = work(host);
    host.set_quiet(was_quiet);
    match outcome {
        Err(error) if !ENDS_STATEMENT.iter().any(|class| error.code.as_str().starts_with(class)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Replaces the largest parts that read no column by their values. Says whether that worked.
fn compute_constants(expr: &mut Expr, host: &mut dyn Host) -> Result<bool> {
    let mut reads_column = false;
    expr.walk(&mut |node| {
        reads_column |= matches!(node.kind, ExprKind::Column(_));
        Ok(())
    })?;
    if !reads_column {
        let value = value_of(expr, None, host)?.map(Cow::into_owned);
        return Ok(value.map(|value| expr.kind = ExprKind::Const(value)).is_some());
    }
    let mut has_worked = true;
    expr.for_each_child_mut(&mut |child| compute_constants(child, host).map(|worked| has_worked &= worked))?;
    Ok(has_worked)
}

impl Planner<'_> {
    /// `None` unless the expression reads just one table, and can be computed now. It is never computed on rows that a
    /// security barrier hides, since the estimate would tell of them.
    pub(super) fn trial(&mut self, expr: &Expr) -> Result<Option<Rc<Trial>>> {
        if let Some((_, known)) = self.parts.trials.0.iter().find(|(tried, _)| tried == expr) {
            return Ok(known.clone());
        } else if self.parts.trials.0.len() == MAX_TRIALS {
            return Ok(None);
        }
        let (traced, is_screened) = self.traced(expr)?;
        let Some(closed) = closed(&traced, self.occasion.arguments)?.filter(|_| !is_screened) else { return Ok(None) };
        let trial = self.run_trial(closed)?.map(Rc::new);
        self.parts.trials.0.push((expr.clone(), trial.clone()));
        Ok(trial)
    }

    fn run_trial(&mut self, mut expr: Expr) -> Result<Option<Trial>> {
        let read = reads(&expr)?.to_vec();
        let Some(source) = read.first().map(|&column| self.source(column)).transpose()?.flatten() else {
            return Ok(None);
        };
        let Some(positions) = read.iter().map(|&column| source.position(column)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if !compute_constants(&mut expr, self.host)? {
            return Ok(None);
        }
        let mut compiler = Compiler::new(self.columns.len(), 0);
        let program = compiler.compile(&expr)?;
        let (mut registers, mut values, mut input_bytes) = (compiler.finish().values, Vec::new(), 0);
        let (mut began, mut was_slow) = (runtime::now(), false);
        for row in source.sample.rows() {
            let mut is_at_hand = true;
            for (column, &position) in read.iter().zip(&positions) {
                let value = value_in(row, &source.table, position)?;
                is_at_hand &= !matches!(value, Value::Large(_));
                input_bytes += value.memory_bytes();
                registers[column.index()] = value;
            }
            let compute =
                |host: &mut dyn Host| program.value(&mut OneRow { registers: &mut registers, env: host }).cloned();
            let value = if is_at_hand { unnoticed(self.host, compute)? } else { None };
            input_bytes += value.as_ref().map_or(0, Value::memory_bytes);
            values.push(value.unwrap_or_default());
            if input_bytes > MAX_INPUT_BYTES {
                break;
            }
            if values.len().is_power_of_two() {
                let is_slow = began.elapsed() > MAX_TIME;
                if is_slow && was_slow {
                    return Ok(None);
                }
                (began, was_slow) = (runtime::now(), is_slow);
            }
        }
        Ok(Some(Trial {
            table: source.mention.row_id,
            table_rows: source.sample.table_rows,
            values,
            statistics: OnceCell::new(),
        }))
    }

    pub(super) fn statistics_by_trial(&mut self, expr: &Expr) -> Result<Option<Arc<Statistics>>> {
        if expr.ty.oid >= catalog::oids::FIRST_FREE || !expr.ty.def().has_equality() {
            return Ok(None);
        }
        let Some(trial) = self.trial(expr)? else { return Ok(None) };
        let make = || Arc::new(Statistics::new(&trial.values, &[], (expr.ty, Pins::default()), trial.table_rows));
        Ok(Some(Arc::clone(trial.statistics.get_or_init(make))))
    }

    /// For each of the first sampled rows of one table, whether it meets those of the conditions that can be tried on it.
    fn passing<'e>(&mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<Option<Vec<bool>>> {
        let mut passing: Option<Vec<bool>> = None;
        for condition in conditions {
            let Some(trial) = self.trial(condition)? else { continue };
            let so_far = passing.unwrap_or_else(|| vec![true; trial.values.len()]);
            passing = Some(so_far.into_iter().zip(&trial.values).map(|(passes, it)| passes && it.is_true()).collect());
        }
        Ok(passing)
    }

    /// The share of a scan in the order of `key` that comes before the first row that meets all `conditions`, if that is more
    /// than chance explains. The scan reads the rows that meet the `covered` ones.
    pub(crate) fn lead_in(&mut self, covered: &[&Expr], conditions: &[Expr], key: &OrderKey) -> Result<f64> {
        const SIGNIFICANT_GAPS: f64 = 5.0;
        for condition in conditions.iter().filter(|condition| !covered.contains(condition)) {
            self.consult(condition)?;
        }
        let (Some(keys), Some(passing)) = (self.trial(&key.expr)?, self.passing(conditions)?) else { return Ok(0.0) };
        let scanned = self.passing(covered.iter().copied())?;
        let is_scanned = |&row: &usize| {
            !keys.values[row].is_null() && scanned.as_ref().is_none_or(|scanned| scanned.get(row) == Some(&true))
        };
        let mut rows = Vec::from_iter((0..keys.values.len().min(passing.len())).filter(is_scanned));
        rows.sort_by(|&a, &b| key.expr.ty.def().compare(&keys.values[a], &keys.values[b]));
        if key.order.descending {
            rows.reverse();
        }
        let Some(first) = rows.iter().position(|&row| passing[row]) else { return Ok(0.0) };
        let (share, hits) = (first as f64 / rows.len() as f64, rows.iter().filter(|&&row| passing[row]).count());
        Ok(if share * hits as f64 > SIGNIFICANT_GAPS { share } else { 0.0 })
    }

    /// The share of one table's rows that meet all the conditions, each of which has been tried on it, and how many sampled
    /// rows that rests on.
    pub(super) fn joint_share(&mut self, conditions: &[&Expr]) -> Result<Option<(f64, usize)>> {
        let Some(passing) = self.passing(conditions.iter().copied())? else { return Ok(None) };
        let hits = passing.iter().filter(|&&passes| passes).count();
        Ok(Some(((hits as f64).max(0.5) / passing.len() as f64, hits)))
    }
}
