//! Turns a plan into a tree of operators, and compiles its expressions. PostgreSQL's counterpart is `ExecInitNode`.

mod grouping;
mod hierarchy;
mod scans;
mod writes;

use std::collections::BTreeSet;

use base::{Error, Result};
use expr::{Compiler, Program, Register, Registers};
use ir::{ColumnId, ComputedColumn, Expr, Quantifier, SortOrder};
use planner::plan::{self, JoinKind, Node, Op, SubplanKind};
use planner::{Measures, Plan};
use types::key::KeyColumn;
use types::{Type, TypeDef};

use crate::cte::{Cte, CteState, Recursion, With};
use crate::hierarchy::{HierarchyScan, Pruner};
use crate::instrument::Measured;
use crate::join::hash::{HashJoin, JoinTable, Side};
use crate::join::nested_loop::{HashLookup, LookupState, NestedLoop};
use crate::keys::{ComputedKey, KeyEncoder, KeyRuns, KeyTable, key_column};
use crate::memory::spool::RegisterSpool;
use crate::operator::{Input, Operator};
use crate::scan::source::Append;
use crate::sort::{RowSorter, Sort};
use crate::subplan::{Evaluation, HashedIn, Subplan};
use crate::unary::{Filter, Gate, Limit, Materialize, Project, Unique};

pub use hierarchy::ChildWriter;

pub struct Builder<'a> {
    plan: &'a Plan,
    compiler: Compiler,
    /// Set under EXPLAIN ANALYZE, where the work of each operator is measured.
    measures: Option<&'a mut Measures>,
}

/// Subplans or CTEs, which a plan's operators share. Each is taken out of its slot while it runs.
pub type Shared<T> = Vec<Option<Box<T>>>;

pub fn registers(columns: &[ColumnId]) -> Vec<Register> {
    columns.iter().map(|column| column.index()).collect()
}

fn boxed(operator: impl Operator + 'static) -> Input {
    Box::new(operator)
}

fn ascending(ty: Type) -> KeyColumn {
    key_column(ty, SortOrder::default())
}

/// For a key that is only hashed or tested for equality, and so needs no collator's sort key.
fn unordered(ty: Type) -> KeyColumn {
    KeyColumn::ascending(ty.def().order().for_equality())
}

impl<'a> Builder<'a> {
    pub fn new(plan: &'a Plan, measures: Option<&'a mut Measures>) -> Self {
        let mut compiler = Compiler::new(plan.registers.len(), plan.parameters.len());
        compiler.lazy_columns = plan.lazy_columns.iter().map(|column| column.index()).collect();
        Builder { plan, compiler, measures }
    }

    /// For the scan of a child table, which shares its registers' numbers with its parent's plan, and so its lazy columns.
    pub fn for_child(plan: &'a Plan, lazy_columns: &BTreeSet<Register>, measures: Option<&'a mut Measures>) -> Self {
        let mut builder = Builder::new(plan, measures);
        builder.compiler.lazy_columns.clone_from(lazy_columns);
        builder
    }

    pub fn finish(mut self) -> Result<(Registers, Shared<Subplan>, Shared<Cte>)> {
        let subplans =
            self.plan.subplans.iter().map(|subplan| self.subplan(subplan).map(Some)).collect::<Result<_>>()?;
        let ctes = self.plan.commons.iter().map(|cte| self.cte(cte).map(Some)).collect::<Result<_>>()?;
        Ok((self.compiler.finish(), subplans, ctes))
    }

    /// Like [`finish`](Self::finish), for a plan with no subplans or CTEs.
    pub fn into_registers(self) -> Registers {
        self.compiler.finish()
    }

    pub fn early_pruners(&mut self) -> Result<Vec<Pruner>> {
        self.plan.families.iter().map(|scan| Pruner::early(scan, &mut self.compiler)).collect()
    }

    pub fn node(&mut self, node: &Node) -> Result<Input> {
        base::stack::check()?;
        let mut operator = match (&node.op, &node.inputs[..]) {
            (Op::Append, inputs) => boxed(Append {
                inputs: inputs.iter().map(|input| self.node(input)).collect::<Result<_>>()?,
                current: 0,
            }),
            // A scan tests its rows itself, unless those that fail must be counted.
            (Op::RowIdRangeScan(scan, bounds), _) if self.measures.is_none() => {
                return self.row_id_range_scan(scan, bounds, node.filter.as_ref()).map(boxed);
            }
            (Op::SeqScan(scan), _) if self.measures.is_none() => {
                return self.seq_scan(scan, node.filter.as_ref()).map(boxed);
            }
            (Op::IndexScan(scan, access), _) if self.measures.is_none() => {
                return self.index_scan(scan, access, node.filter.as_ref()).map(boxed);
            }
            (Op::SummaryScan(scan, access), _) if self.measures.is_none() => {
                return self.summary_scan(scan, access, node.filter.as_ref()).map(boxed);
            }
            (Op::FamilyScan(scan), _) => {
                let measures = self.measures.as_mut().map(|measures| measures.members(node));
                boxed(HierarchyScan::new(scan, self.plan, &mut self.compiler, measures)?)
            }
            (op, []) => self.leaf(op)?,
            (op, [input]) => self.unary(op, input)?,
            (op, inputs) => self.binary(op, &inputs[0], &inputs[1])?,
        };
        if let Some(condition) = self.optional(&node.filter)? {
            operator = boxed(Filter { input: self.measured(operator, node, true), condition });
        }
        Ok(self.measured(operator, node, false))
    }

    fn measured(&mut self, input: Input, node: &Node, unfiltered: bool) -> Input {
        let Some(measures) = &mut self.measures else { return input };
        boxed(Measured { input, total: measures.slot(node, unfiltered), has_given_row: false })
    }

    fn unary(&mut self, op: &Op, input_node: &Node) -> Result<Input> {
        let input = self.node(input_node)?;
        Ok(match op {
            Op::Gate(condition) => boxed(Gate { input, condition: self.compiler.compile(condition)?, is_open: false }),
            Op::Project(columns) if columns.is_empty() => input,
            Op::Project(columns) => boxed(Project { input, columns: self.computed(columns)? }),
            Op::Functions(functions) => self.set_functions(functions, Some(input))?,
            Op::With(commons) => boxed(With { input, ctes: commons.clone() }),
            Op::Materialize { columns, reusable } => boxed(Materialize {
                input,
                saved: self.saved(columns),
                reusable: *reusable,
                is_filled: false,
                position: 0,
            }),
            Op::Probe { keys, carried } => {
                let own_key = self.join_key(keys, 0)?;
                let sought_key = self.join_key(keys, 1)?;
                let table = JoinTable::new(registers(carried));
                boxed(HashLookup {
                    input,
                    own_key,
                    sought_key,
                    table,
                    stage: LookupState::Unused,
                    candidate: None,
                    scans: false,
                })
            }
            Op::Expand(expand) => grouping::expand(expand, input),
            Op::Aggregate(aggregate) => self.aggregate(aggregate, input)?,
            Op::Window(window) => self.window(window, input)?,
            Op::Unique(keys) => boxed(Unique { input, runs: KeyRuns::new(self.columns_key(keys)) }),
            Op::Sort { keys, carried, bound } => {
                let keys = keys.iter().map(|key| (key.column.index(), key_column(self.type_of(key.column), key.order)));
                boxed(Sort {
                    input,
                    rows: RowSorter::new(KeyEncoder::new(keys), self.typed(carried)),
                    bound: bound.map(ColumnId::index),
                })
            }
            Op::Limit { limit, offset, bound, ties } => {
                let (limit, offset) = (self.optional(limit)?, self.optional(offset)?);
                let ties = (!ties.is_empty()).then(|| KeyRuns::new(self.columns_key(ties)));
                boxed(Limit { input, limit, offset, bound: bound.index(), ties, to_skip: 0, to_give: 0 })
            }
            Op::LockRows { tables, recheck } => self.lock_rows(tables, recheck, input)?,
            Op::Write(write) => self.write(write, input, !matches!(input_node.op, Op::Single))?,
            _ => return Err(Error::internal("a plan node has the wrong number of inputs")),
        })
    }

    fn binary(&mut self, op: &Op, left: &Node, right: &Node) -> Result<Input> {
        let (first, second) = (self.node(left)?, self.node(right)?);
        Ok(match op {
            Op::NestedLoop { kind, condition, inner_columns } => boxed(NestedLoop {
                outer: first,
                inner: second,
                kind: *kind,
                condition: self.optional(condition)?,
                inner_registers: registers(inner_columns),
                has_outer_row: false,
                matched: false,
            }),
            Op::HashJoin(join) => {
                let mut side = |input, half, columns: &[ColumnId], keeps: [JoinKind; 2]| -> Result<Side> {
                    let key = self.join_key(&join.keys, half)?;
                    let sorter = RowSorter::keyless(self.typed(columns));
                    let keeps_unmatched = join.kind == JoinKind::Full || keeps.contains(&join.kind);
                    Ok(Side { input, key, registers: registers(columns), sorter, keeps_unmatched })
                };
                let probe = side(first, 0, &join.probe_columns, [JoinKind::Left, JoinKind::Anti])?;
                let build = side(second, 1, &join.build_columns, [JoinKind::Right, JoinKind::RightAnti])?;
                boxed(HashJoin::new(join, probe, build, self.optional(&join.condition)?))
            }
            Op::Recursion { columns, distinct, work, .. } => boxed(Recursion {
                non_recursive: first,
                recursive: second,
                is_first_round: true,
                work: *work,
                this_round: self.saved(columns),
                distinct: distinct.then(|| (self.columns_key(columns), KeyTable::default())),
            }),
            _ => return Err(Error::internal("a plan node has the wrong number of inputs")),
        })
    }

    fn typed(&self, columns: &[ColumnId]) -> Vec<(Register, &'static TypeDef)> {
        columns.iter().map(|&id| (id.index(), self.type_of(id).def())).collect()
    }

    pub fn saved(&self, columns: &[ColumnId]) -> RegisterSpool {
        RegisterSpool::new(self.typed(columns))
    }

    fn columns_key(&self, columns: &[ColumnId]) -> KeyEncoder {
        KeyEncoder::new(columns.iter().map(|&id| (id.index(), unordered(self.type_of(id)))))
    }

    fn join_key(&mut self, keys: &[plan::JoinKey], half: usize) -> Result<ComputedKey> {
        self.key(keys.iter().map(|key| &key[half])).map(|(compute, encoder)| ComputedKey { compute, encoder })
    }

    fn type_of(&self, column: ColumnId) -> Type {
        self.plan.registers[column].ty
    }

    fn optional(&mut self, expr: &Option<Expr>) -> Result<Option<Program>> {
        expr.as_ref().map(|expr| self.compiler.compile(expr)).transpose()
    }

    fn computed(&mut self, columns: &[ComputedColumn]) -> Result<Program> {
        self.compiler.compile_into(columns.iter().map(|column| (column.id, &column.expr)))
    }

    fn key<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr> + Clone) -> Result<(Program, KeyEncoder)> {
        let (program, registers) = self.compiler.compile_each(exprs.clone())?;
        Ok((program, KeyEncoder::new(registers.into_iter().zip(exprs.into_iter().map(|expr| unordered(expr.ty))))))
    }

    fn cte(&mut self, common: &plan::CommonPlan) -> Result<Box<Cte>> {
        let root = common.root.as_ref().map(|root| self.node(root)).transpose()?;
        let saved = self.saved(&common.output);
        let (is_correlated, changes_rows) = (!common.reads.is_empty(), common.changes_rows);
        Ok(Box::new(Cte { root, saved, is_correlated, changes_rows, stage: CteState::Unopened }))
    }

    fn subplan(&mut self, subplan: &plan::Subplan) -> Result<Box<Subplan>> {
        let evaluation = match &subplan.kind {
            SubplanKind::Scalar(column) => Evaluation::Scalar(column.index()),
            SubplanKind::Exists => Evaluation::Exists,
            SubplanKind::Array(column, ty) => Evaluation::Array {
                column: column.index(),
                element: ty.element().ok_or_else(|| Error::internal("ARRAY gives no array"))?.def(),
                nested: self.type_of(*column).is_array(),
            },
            SubplanKind::Quantified(quantifier, test) => {
                Evaluation::Quantified { decisive: *quantifier == Quantifier::Any, test: self.compiler.compile(test)? }
            }
            SubplanKind::Hashed { value, key } => {
                let mut keyed = |expr: &Expr| -> Result<_> {
                    let program = self.compiler.compile(expr)?;
                    let encoder = KeyEncoder::new([(program.result(), unordered(expr.ty))]);
                    Ok(ComputedKey { compute: program, encoder })
                };
                let (value, key) = (keyed(value)?, keyed(key)?);
                Evaluation::Hashed(Box::new(HashedIn { value, key, keys: KeyTable::default(), has_null: None }))
            }
        };
        Ok(Box::new(Subplan {
            root: self.node(&subplan.root)?,
            evaluation,
            correlated: subplan.correlated,
            known: None,
        }))
    }
}
