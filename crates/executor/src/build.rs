//! Makes the operators of a plan.

use std::sync::Arc;

use base::{Error, Result};
use catalog::{Index, Rows};
use expr::{Compiler, Program, Register, Registers};
use functions::Body;
use ir::{ColumnId, Computed, Expr, JoinKind, Quantifier, SortOrder, TableRef};
use planner::Plan;
use planner::plan::{self, IndexAccess, KeyBound, KeyMatch, Node, Op, Scan, Store, SubplanKind};
use storage::{Cursor, Direction, Tree};
use types::Type;
use types::key::KeyColumn;

use crate::aggregate::{Aggregate, AggregateCall};
use crate::context::{Input, Operator};
use crate::index_scan::{Choices, IndexScan, Match, Range, Search};
use crate::join::{HashJoin, Keyed, NestedLoop};
use crate::keys::{KeyEncoder, KeyTable, Keys, key_column};
use crate::lock::{LockRows, Recheck, Step, Target};
use crate::memory::{Charge, RowStore};
use crate::order::{RowSorter, Sort};
use crate::scan::{RowDecoder, SeqScan};
use crate::source::{FunctionScan, Values, VirtualScan};
use crate::subplan::{Kind, Membership, Subplan};
use crate::table::{IndexEntry, RowMaker, key_columns};
use crate::unary::{Distinct, Filter, Gate, Limit, Materialize, Project};
use crate::write::{Delete, Insert, Inserter, Update};

pub struct Builder<'a> {
    plan: &'a Plan,
    compiler: Compiler,
}

pub fn registers(columns: &[ColumnId]) -> Vec<Register> {
    columns.iter().map(|column| column.index()).collect()
}

fn boxed(operator: impl Operator + 'static) -> Input {
    Box::new(operator)
}

fn wanted(scan: &Scan) -> Vec<(usize, Register)> {
    scan.needed.iter().map(|&position| (position, scan.source.columns[position].index())).collect()
}

fn ascending(ty: Type) -> KeyColumn {
    key_column(ty, SortOrder::default())
}

impl<'a> Builder<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Builder { plan, compiler: Compiler::new(plan.registers.len(), plan.parameters.len()) }
    }

    pub fn finish(mut self) -> Result<(Registers, Vec<Option<Box<Subplan>>>)> {
        let subplans =
            self.plan.subplans.iter().map(|subplan| self.subplan(subplan).map(Some)).collect::<Result<_>>()?;
        Ok((self.compiler.finish(), subplans))
    }

    pub fn node(&mut self, node: &Node) -> Result<Input> {
        base::stack::check()?;
        let operator = match &node.inputs[..] {
            [] => self.leaf(&node.op)?,
            [input] => self.unary(&node.op, input)?,
            inputs => self.join(&node.op, &inputs[0], &inputs[1])?,
        };
        Ok(match self.optional(&node.filter)? {
            Some(condition) => boxed(Filter { input: operator, condition }),
            None => operator,
        })
    }

    fn leaf(&mut self, op: &Op) -> Result<Input> {
        Ok(match op {
            Op::Single => boxed(Values { rows: vec![self.compiler.compile_into([])?], position: 0 }),
            Op::Values(values) => {
                let rows =
                    values.rows.iter().map(|row| self.compiler.compile_into(values.columns.iter().copied().zip(row)));
                boxed(Values { rows: rows.collect::<Result<_>>()?, position: 0 })
            }
            Op::Function(scan) => {
                let (compute_args, args) = self.compiler.compile_each(&scan.args)?;
                boxed(FunctionScan {
                    function: scan.function,
                    compute_args,
                    args,
                    arg_types: scan.args.iter().map(|arg| arg.ty).collect(),
                    result_type: if let [column] = scan.columns[..] { self.type_of(column) } else { Type::RECORD },
                    columns: registers(&scan.columns),
                    ordinality: scan.ordinality.map(ColumnId::index),
                    rows: None,
                    count: 0,
                })
            }
            Op::VirtualScan { scan, key } => {
                let Rows::Virtual(table) = scan.source.table.rows else { unreachable!("the table is virtual") };
                let key = match key {
                    Some((column, value)) => Some((*column, self.compiler.compile(value)?)),
                    None => None,
                };
                let (wanted, charge) = (wanted(scan), Charge::default());
                boxed(VirtualScan { table, key, wanted, values: Vec::new(), position: 0, charge })
            }
            Op::SeqScan(scan) => {
                let Target { tree, decoder } = self.target(scan);
                boxed(SeqScan { tree, decoder, cursor: Cursor::default() })
            }
            Op::IndexScan(scan, access) => {
                let Target { tree, decoder } = self.target(scan);
                boxed(IndexScan {
                    index: Arc::clone(&access.index),
                    index_tree: self.plan.tree(access.index.tree).clone(),
                    table_tree: tree,
                    search: self.search(scan, access)?,
                    decoder,
                    cursor: Cursor::default(),
                    row: Vec::new(),
                    is_done: true,
                    is_small: access.single,
                })
            }
            _ => return Err(Error::internal("a plan node lacks its input")),
        })
    }

    fn unary(&mut self, op: &Op, input_node: &Node) -> Result<Input> {
        let input = self.node(input_node)?;
        Ok(match op {
            Op::Gate(condition) => boxed(Gate { input, condition: self.compiler.compile(condition)?, is_open: false }),
            Op::Project(columns) if columns.is_empty() => input,
            Op::Project(columns) => boxed(Project { input, columns: self.computed(columns)? }),
            Op::Materialize { columns, reusable } => {
                let rows = RowStore::new(registers(columns));
                boxed(Materialize { input, rows, reusable: *reusable, is_filled: false, position: 0 })
            }
            Op::Aggregate { keys, calls, carried } => {
                let (compute_key, key) = self.key(keys)?;
                let calls = calls.iter().map(|call| self.aggregate_call(call)).collect::<Result<_>>()?;
                let (numbers, rows) = (KeyTable::default(), RowStore::new(registers(carried)));
                boxed(Aggregate { input, compute_key, key, calls, numbers, rows, position: 0 })
            }
            Op::Distinct(keys) => {
                let key = KeyEncoder::new(keys.iter().map(|&id| (id.index(), ascending(self.type_of(id)))));
                boxed(Distinct { input, key, seen: KeyTable::default() })
            }
            Op::Sort { keys, carried, bound } => {
                let keys = keys.iter().map(|key| (key.column.index(), key_column(self.type_of(key.column), key.order)));
                let carried = carried.iter().map(|&id| (id.index(), self.type_of(id).def())).collect();
                boxed(Sort {
                    input,
                    rows: RowSorter::new(KeyEncoder::new(keys), carried),
                    bound: bound.map(ColumnId::index),
                })
            }
            Op::Limit { limit, offset, bound } => {
                let (limit, offset) = (self.optional(limit)?, self.optional(offset)?);
                boxed(Limit { input, limit, offset, bound: bound.index(), to_skip: 0, to_give: 0 })
            }
            Op::LockRows { tables, recheck } => {
                let targets = tables.iter().filter_map(|scan| Some((self.target(scan), scan.source.lock?))).collect();
                boxed(LockRows { input, targets, recheck: self.recheck(recheck)? })
            }
            Op::Insert(new) => {
                boxed(Insert { input, inserter: self.inserter(new, !matches!(input_node.op, Op::Single))? })
            }
            Op::Update { old, new, recheck } => boxed(Update {
                input,
                target: self.target(old),
                maker: self.row_maker(new)?,
                indexes: new
                    .indexes
                    .iter()
                    .map(|index| [&old.source, &new.row].map(|row| self.entry(row, index)))
                    .collect(),
                new_row_id: new.row.row_id.index(),
                new_writer: new.row.writer.index(),
                recheck: self.recheck(recheck)?,
                row: Vec::new(),
            }),
            Op::Delete { old, indexes, recheck } => {
                let indexes = indexes.iter().map(|index| self.entry(&old.source, index)).collect();
                boxed(Delete { input, target: self.target(old), indexes, recheck: self.recheck(recheck)? })
            }
            _ => return Err(Error::internal("a plan node has the wrong number of inputs")),
        })
    }

    fn join(&mut self, op: &Op, left: &Node, right: &Node) -> Result<Input> {
        Ok(match op {
            Op::NestedLoop { kind, condition, inner_columns } => boxed(NestedLoop {
                outer: self.node(left)?,
                inner: self.node(right)?,
                condition: self.optional(condition)?,
                nullable: (*kind == JoinKind::Left).then(|| registers(inner_columns)),
                has_outer_row: false,
                matched: false,
            }),
            Op::HashJoin(join) => {
                let mut keyed = |node, side: usize| -> Result<Keyed> {
                    let (compute_key, key) = self.key(join.keys.iter().map(|key| &key[side]))?;
                    Ok(Keyed { input: self.node(node)?, compute_key, key })
                };
                boxed(HashJoin::new(join, keyed(left, 0)?, keyed(right, 1)?, self.optional(&join.condition)?))
            }
            _ => return Err(Error::internal("a plan node has the wrong number of inputs")),
        })
    }

    fn type_of(&self, column: ColumnId) -> Type {
        self.plan.registers[column].ty
    }

    fn optional(&mut self, expr: &Option<Expr>) -> Result<Option<Program>> {
        expr.as_ref().map(|expr| self.compiler.compile(expr)).transpose()
    }

    fn computed(&mut self, columns: &[Computed]) -> Result<Program> {
        self.compiler.compile_into(columns.iter().map(|column| (column.id, &column.expr)))
    }

    fn key<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr> + Clone) -> Result<(Program, KeyEncoder)> {
        let (program, registers) = self.compiler.compile_each(exprs.clone())?;
        Ok((program, KeyEncoder::new(registers.into_iter().zip(exprs.into_iter().map(|expr| ascending(expr.ty))))))
    }

    fn tree(&self, table: &TableRef) -> Tree {
        self.plan.tree(table.table.tree().expect("the table is stored")).clone()
    }

    fn target(&self, scan: &Scan) -> Target {
        let mut decoder = RowDecoder::new(Arc::clone(&scan.source.table), wanted(scan), scan.source.row_id.index());
        decoder.writer = scan.needs_writer.then(|| scan.source.writer.index());
        Target { tree: self.tree(&scan.source), decoder }
    }

    fn search(&mut self, scan: &Scan, access: &IndexAccess) -> Result<Search> {
        let (values, registers) = self.compiler.compile_each(access.values())?;
        let mut registers = registers.into_iter();
        let mut register = || registers.next().expect("each value has a register");
        let mut columns = key_columns(&scan.source.table, &access.index);
        let prefix = access.prefix.iter().zip(&mut columns).map(|(key_match, column)| match key_match {
            KeyMatch::Null => (column, Match::Null),
            KeyMatch::Equal(_) => (column, Match::Equal(register())),
            KeyMatch::AnyOf(_) => (column, Match::AnyOf(register(), Choices::default())),
        });
        let prefix = prefix.collect();
        let range = access.range.as_ref().zip(columns.next()).map(|(range, column)| {
            let mut end = |bound: &Option<KeyBound>| bound.as_ref().map(|bound| (register(), bound.inclusive));
            let (lower, upper) = (end(&range.lower), end(&range.upper));
            Range { column, ends: if column.descending { [upper, lower] } else { [lower, upper] } }
        });
        let direction = if access.backward { Direction::Backward } else { Direction::Forward };
        Ok(Search { values, prefix, range, direction, ends: Default::default() })
    }

    fn aggregate_call(&mut self, call: &ir::AggregateCall) -> Result<AggregateCall> {
        let Body::Aggregate(start) = call.aggregate.body else {
            return Err(Error::internal(format!("function {} is not an aggregate", call.aggregate.name)));
        };
        let (operands, mut args) =
            self.compiler.compile_each(call.args.iter().chain(call.order_by.iter().map(|key| &key.0)))?;
        let order_registers = args.split_off(call.args.len());
        let arg_types: Vec<Type> = call.args.iter().map(|arg| arg.ty).collect();
        let sorter = (call.distinct || !call.order_by.is_empty()).then(|| {
            let typed_args = || args.iter().copied().zip(arg_types.iter().copied());
            let ordered =
                order_registers.into_iter().zip(call.order_by.iter().map(|(key, order)| key_column(key.ty, *order)));
            let distinct = typed_args().filter(|_| call.distinct).map(|(register, ty)| (register, ascending(ty)));
            RowSorter::new(
                KeyEncoder::new(ordered.chain(distinct)),
                typed_args().map(|(at, ty)| (at, ty.def())).collect(),
            )
        });
        Ok(AggregateCall {
            start,
            strict: call.aggregate.strict,
            filter: self.optional(&call.filter)?,
            operands,
            args,
            arg_types,
            result_type: self.type_of(call.id),
            result: call.id.index(),
            sorter,
            distinct: call.distinct,
            groups: Vec::new(),
            // SQL names every aggregate that collects its input this way.
            kept: call.aggregate.name.ends_with("_agg").then(Charge::default),
        })
    }

    fn subplan(&mut self, subplan: &plan::Subplan) -> Result<Box<Subplan>> {
        let kind = match &subplan.kind {
            SubplanKind::Scalar(column) => Kind::Scalar(column.index()),
            SubplanKind::Exists => Kind::Exists,
            SubplanKind::Array(column, ty) => Kind::Array {
                column: column.index(),
                element: ty.element().ok_or_else(|| Error::internal("ARRAY gives no array"))?.def(),
                nested: self.type_of(*column).element().is_some(),
            },
            SubplanKind::Quantified(quantifier, test) => {
                Kind::Quantified { decisive: *quantifier == Quantifier::Any, test: self.compiler.compile(test)? }
            }
            SubplanKind::Hashed { value, key } => {
                let mut keyed = |expr: &Expr| -> Result<_> {
                    let program = self.compiler.compile(expr)?;
                    let encoder = KeyEncoder::new([(program.result(), ascending(expr.ty))]);
                    Ok((program, encoder))
                };
                let (value, key) = (keyed(value)?, keyed(key)?);
                Kind::Hashed(Box::new(Membership { value, key, keys: KeyTable::default(), has_null: None }))
            }
        };
        Ok(Box::new(Subplan { root: self.node(&subplan.root)?, kind, correlated: subplan.correlated, known: None }))
    }

    fn recheck(&mut self, steps: &[plan::Recheck]) -> Result<Recheck> {
        let steps = steps.iter().map(|step| {
            Ok(match step {
                plan::Recheck::Require(condition) => Step::Require(self.compiler.compile(condition)?),
                plan::Recheck::NullUnless(condition, columns) => {
                    Step::NullUnless(self.compiler.compile(condition)?, registers(columns))
                }
                plan::Recheck::Compute(column) => {
                    Step::Compute(self.computed(std::slice::from_ref(column))?, column.id.index())
                }
            })
        });
        steps.collect::<Result<_>>().map(Recheck::new)
    }

    fn entry(&self, row: &TableRef, index: &Arc<Index>) -> IndexEntry {
        IndexEntry::new(&row.table, index, self.plan.tree(index.tree).clone(), |position| row.columns[position].index())
    }

    fn row_maker(&mut self, store: &Store) -> Result<RowMaker> {
        let table = &store.row.table;
        let checks =
            store.checks.iter().map(|check| Ok((check.name.clone(), self.compiler.compile(&check.condition)?)));
        Ok(RowMaker {
            checks: checks.collect::<Result<_>>()?,
            table: Arc::clone(table),
            compute: self.computed(&store.values)?,
            columns: store
                .row
                .columns
                .iter()
                .zip(&table.columns)
                .map(|(id, column)| (id.index(), column.ty.def()))
                .collect(),
            not_null: table
                .live_columns()
                .filter(|(_, column)| column.not_null)
                .map(|(position, _)| position)
                .collect(),
        })
    }

    pub fn inserter(&mut self, store: &Store, many_rows: bool) -> Result<Inserter> {
        Ok(Inserter {
            tree: self.tree(&store.row),
            maker: self.row_maker(store)?,
            indexes: store.indexes.iter().map(|index| self.entry(&store.row, index)).collect(),
            row_id: store.row.row_id.index(),
            writer: store.row.writer.index(),
            batches: many_rows && store.indexes.is_empty() && !self.plan.returns_rows,
            pending: Keys::default(),
        })
    }
}
