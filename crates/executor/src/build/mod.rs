//! Turns a plan into a tree of operators, and compiles its expressions. PostgreSQL's counterpart is `ExecInitNode`.

mod grouping;
mod hierarchy;
mod scans;
mod virtual_table;
mod writes;

use std::collections::BTreeSet;

use base::{Error, Result};
use expr::{Compiler, Program, Register, Registers};
use ir::{ColumnId, ComputedColumn, Expr, Quantifier, SortKey, SortOrder};
use planner::plan::{self, JoinKind, LateHashing, Node, Op, SubplanKind};
use planner::{ColumnSet, Measures, Plan};
use types::key::KeyColumn;
use types::{Type, TypeDef};

use crate::cte::{Cte, CteState, Recursion, With};
use crate::hashed_in::{HashedIn, Operands};
use crate::hierarchy::{HierarchyScan, Pruner};
use crate::instrument::Measured;
use crate::join::hash::{HashJoin, JoinTable, Side};
use crate::join::memoize::Memoize;
use crate::join::merge::MergeSide;
use crate::join::nested_loop::NestedLoop;
use crate::join::probe::{Probe, Source};
use crate::keys::{ComputedKey, KeyEncoder, KeyRuns, key_column};
use crate::memory::key_set::KeySet;
use crate::memory::spool::RegisterSpool;
use crate::memory::{Charge, ParkedRow};
use crate::operator::{Input, Operator};
use crate::scan::bitmap::RowIdSet;
use crate::scan::distinct_values::DistinctValues;
use crate::scan::first_lookup::FirstLookup;
use crate::scan::source::Append;
use crate::sort::incremental::IncrementalSort;
use crate::sort::merge_append::MergeAppend;
use crate::sort::{RowSorter, Sort};
use crate::subplan::{CorrelatedIn, Evaluation, Subplan};
use crate::unary::{Filter, Gate, Limit, Materialize, Project, Unique};

pub use hierarchy::ChildWriter;

pub struct Builder<'a> {
    plan: &'a Plan,
    compiler: Compiler,
    /// Set under EXPLAIN ANALYZE, where the work of each operator is measured.
    measures: Option<&'a mut Measures>,
    pub first_lookup: Option<FirstLookup>,
}

/// Subplans or CTEs, which a plan's operators share. Each is taken out of its slot while it runs.
pub type Shared<T> = Vec<Option<Box<T>>>;

/// Picks one side of an equality.
type Half = fn(&plan::JoinKey) -> &Expr;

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
        Builder { plan, compiler, measures, first_lookup: None }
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
            (Op::Append, inputs) => boxed(Append { inputs: self.nodes(inputs)?, current: 0 }),
            (Op::MergeAppend { keys, carried }, inputs) => {
                let inputs =
                    self.nodes(inputs)?.into_iter().map(|it| (it, ParkedRow::new(registers(carried)))).collect();
                boxed(MergeAppend { inputs, key: self.sort_key(keys), heap: Default::default(), given: None })
            }
            (Op::BitmapAnd(row_id) | Op::BitmapOr(row_id), inputs) => boxed(RowIdSet {
                inputs: self.nodes(inputs)?,
                intersects: matches!(node.op, Op::BitmapAnd(_)),
                row_id: row_id.index(),
                ids: Vec::new(),
                charge: Charge::default(),
                overflow: None,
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
            (Op::BitmapScan(scan), [ids]) if self.measures.is_none() => {
                let ids = self.node(ids)?;
                return self.bitmap_scan(scan, ids, node.filter.as_ref()).map(boxed);
            }
            (Op::FamilyScan(scan), _) => {
                let measures = self.measures.as_mut().map(|measures| measures.members(node));
                boxed(HierarchyScan::new(scan, self.plan, &mut self.compiler, measures)?)
            }
            (Op::VirtualScan { scan, keys }, _) => self.virtual_scan(scan, keys, node.filter.as_ref())?,
            (op, []) => self.leaf(op)?,
            (op, [input]) => self.unary(op, input)?,
            (op, inputs) => self.binary(op, &inputs[0], &inputs[1])?,
        };
        if let Some(condition) = self.optional(&node.filter)? {
            operator = boxed(Filter { input: self.measured(operator, node, true), condition });
        }
        Ok(self.measured(operator, node, false))
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<Vec<Input>> {
        nodes.iter().map(|node| self.node(node)).collect()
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
            Op::Probe { keys, carried, patience } => self.probe(keys, carried, *patience, input, None)?,
            Op::MergeSide { key, carried } => {
                let mut sorted = |expr: &Expr| -> Result<_> {
                    let compute = self.compiler.compile(expr)?;
                    Ok(ComputedKey { encoder: KeyEncoder::new([(compute.result(), ascending(expr.ty))]), compute })
                };
                let (own_key, sought_key) = (sorted(&key.first)?, sorted(&key.second)?);
                boxed(MergeSide::new(input, own_key, sought_key, self.saved(carried)))
            }
            Op::Memoize { keys, carried } => {
                boxed(Memoize::new(input, self.typed(keys), registers(carried), input_node.is_single_row()))
            }
            Op::BitmapScan(scan) => boxed(self.bitmap_scan(scan, input, None)?),
            Op::Expand(expand) => grouping::expand(expand, input),
            Op::Aggregate(aggregate) => self.aggregate(aggregate, input)?,
            Op::Window(window) => self.window(window, input)?,
            Op::Unique(keys) => boxed(Unique { input, runs: KeyRuns::new(self.columns_key(keys)) }),
            Op::Sort { keys, presorted, carried, bound } => {
                let (rows, bound) =
                    (RowSorter::new(self.sort_key(keys), self.typed(carried)), bound.map(ColumnId::index));
                if *presorted == 0 {
                    return Ok(boxed(Sort { input, rows, bound }));
                }
                let runs =
                    KeyRuns::new(self.columns_key(&Vec::from_iter(keys[..*presorted].iter().map(|key| key.column))));
                let ahead = ParkedRow::new(registers(carried));
                boxed(IncrementalSort { input, runs, rows, bound, wanted: None, ahead, has_more: false })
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
                let mut side = |input, half: Half, columns: &[ColumnId], keeps: [JoinKind; 2]| -> Result<Side> {
                    let key = self.join_key(&join.keys, half)?;
                    let sorter = RowSorter::keyless(self.typed(columns));
                    let keeps_unmatched = join.kind == JoinKind::Full || keeps.contains(&join.kind);
                    Ok(Side { input, key, registers: registers(columns), sorter, keeps_unmatched })
                };
                let probe = side(first, |key| &key.first, &join.probe_columns, [JoinKind::Left, JoinKind::Anti])?;
                let build =
                    side(second, |key| &key.second, &join.build_columns, [JoinKind::Right, JoinKind::RightAnti])?;
                boxed(HashJoin::new(join, probe, build, self.optional(&join.condition)?))
            }
            Op::Probe { keys, carried, patience } => self.probe(keys, carried, *patience, first, Some(second))?,
            Op::DistinctValues { source, current, ends_with_null } => boxed(DistinctValues {
                first,
                later: second,
                source: source.index(),
                current: current.index(),
                ends_with_null: *ends_with_null,
                last: None,
            }),
            Op::Recursion { columns, distinct, work, round } => boxed(Recursion {
                round: (round.index(), 0),
                non_recursive: first,
                recursive: second,
                is_first_round: true,
                work: *work,
                this_round: self.saved(columns),
                distinct: distinct.then(|| (self.columns_key(columns), KeySet::default())),
            }),
            _ => return Err(Error::internal("a plan node has the wrong number of inputs")),
        })
    }

    fn probe(
        &mut self,
        keys: &[plan::JoinKey],
        carried: &[ColumnId],
        patience: u64,
        all_rows: Input,
        look_up: Option<Input>,
    ) -> Result<Input> {
        Ok(boxed(Probe {
            all_rows,
            look_up,
            own_key: self.join_key(keys, |key| &key.first)?,
            sought_key: self.join_key(keys, |key| &key.second)?,
            table: JoinTable::new(registers(carried)),
            patience,
            runs: 0,
            is_built: false,
            source: Source::Table(None),
        }))
    }

    fn sort_key(&self, keys: &[SortKey]) -> KeyEncoder {
        KeyEncoder::new(keys.iter().map(|key| (key.column.index(), key_column(self.type_of(key.column), key.order))))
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

    fn join_key(&mut self, keys: &[plan::JoinKey], half: Half) -> Result<ComputedKey> {
        self.key(keys.iter().map(half)).map(|(compute, encoder)| ComputedKey { compute, encoder })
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

    fn hashed_in(&mut self, values: &[Expr], keys: &[Expr]) -> Result<HashedIn> {
        let mut operands = |exprs: &[Expr]| -> Result<_> {
            let (compute, registers) = self.compiler.compile_each(exprs)?;
            Ok(Operands {
                compute,
                columns: registers.into_iter().zip(exprs.iter().map(|it| unordered(it.ty))).collect(),
            })
        };
        let (values, own, mut read) = (operands(values)?, operands(keys)?, ColumnSet::new());
        keys.iter().try_for_each(|key| planner::reads(key).map(|columns| read.add_all(&columns)))?;
        Ok(HashedIn::new(values, own, self.saved(&read.to_vec())))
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
                let test = self.compiler.compile(test)?;
                match &subplan.late_hashing {
                    Some(LateHashing { values, keys, outer }) => {
                        let (hashed, patience) = (self.hashed_in(values, keys)?, subplan.root.rows as u64);
                        Evaluation::HashedLate(Box::new(CorrelatedIn::new(test, hashed, self.typed(outer), patience)))
                    }
                    None => Evaluation::Quantified { decisive: *quantifier == Quantifier::Any, test },
                }
            }
            SubplanKind::Hashed { values, keys } => Evaluation::Hashed(Box::new(self.hashed_in(values, keys)?)),
        };
        Ok(Box::new(Subplan {
            root: self.node(&subplan.root)?,
            evaluation,
            correlated: subplan.correlated,
            known: None,
        }))
    }
}
