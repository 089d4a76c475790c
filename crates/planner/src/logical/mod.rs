//! The logical tree: relational algebra, which says what a query gives and not how.
//!
//! `SELECT a + 1 FROM t JOIN u USING (k) WHERE u.b = 5` is a `Project` over a `Join` of a `Get` of `t` and a `Filter` over
//! a `Get` of `u`. Views and subqueries leave no trace: they are just more operators. The other files here build the tree
//! from a bound statement, through the constructors in `rewrite`, which keep it in normal form.
//!
//! L1. Each column has one operator that defines it, but for those of a `UnionAll`, which each branch defines.
//! L2. An operator hides no column. Above an `Aggregate`, a column of its input has its value in some row of the group.
//! L3. A tree may read *outer* columns, which hold still while it runs. The second input of a join may read those of
//!     the first, which makes it a dependent (lateral) join.

mod from;
mod grouping;
pub mod properties;
mod query;
mod recheck;
mod set_operation;
mod subquery;
pub mod with;
mod write;

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;

use base::Result;
use ir::{AggregateCall, ColumnId, ComputedColumn, Expr, SortKey, TableRef};
use types::{Type, Value};

use crate::analyze::{add_reads, call_operands, columns_of, is_volatile};
use crate::column_set::ColumnSet;
use crate::physical::{Goal, Path};
use crate::plan::{Expand, JoinKind, Op, Window};

/// A relational expression. It never changes, so trees share their unchanged parts, and the plans found for those.
#[derive(Clone)]
pub struct Rel(Rc<RelNode>);

pub struct RelNode {
    pub op: Rc<RelOp>,
    pub inputs: Vec<Rel>,
    /// The columns that it and its inputs define.
    pub defined: ColumnSet,
    /// The columns that they read and do not define.
    pub outer: ColumnSet,
    /// Whether it matters how often, and for which rows, it runs: it calls a volatile function, or locks or changes rows.
    pub has_effects: bool,
    pub plans: RefCell<Vec<(Goal, Path)>>,
}

pub enum RelOp {
    Get(Get),
    Filter(Vec<Expr>),
    /// Passes its input on. Only conditions that can neither fail nor leak a value may move below it.
    Barrier,
    /// Adds columns. None of them reads another.
    Project(Vec<ComputedColumn>),
    /// Inner, left, full, semi or anti. An anti-join leaves NULL in the columns of its second input.
    Join(JoinKind, Vec<Expr>),
    Aggregate(Grouping),
    /// The first row in `order` for each value of the keys. The order begins with the keys.
    DistinctOn {
        keys: Vec<ColumnId>,
        order: Vec<SortKey>,
    },
    Window(Window),
    Sort(Vec<SortKey>),
    Limit(Limit),
    UnionAll(Vec<ColumnId>),
    /// An operator that has just one implementation.
    Fixed(Op),
}

#[derive(Clone)]
pub struct Get {
    pub table: Rc<TableRef>,
    /// Whether the rows that the plan's snapshots see obey the table's constraints.
    pub obeys_constraints: bool,
    /// The columns that anything reads, once `rewrite::prune` has found them. An index that has them all is cheaper.
    pub needed: ColumnSet,
}

#[derive(Clone, Default)]
pub struct Grouping {
    /// With none, there is exactly one group.
    pub keys: Vec<ColumnId>,
    pub calls: Vec<AggregateCall>,
    /// For grouping sets. The keys are then its `number` and the columns that it fills.
    pub sets: Option<Expand>,
}

#[derive(Clone)]
pub struct Limit {
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    /// For WITH TIES, the keys of the sort below.
    pub ties: Vec<ColumnId>,
}

impl Get {
    /// Whether a constraint keeps NULL out of the column.
    pub fn is_never_null(&self, column: ColumnId) -> bool {
        let position = self.table.columns.iter().position(|&id| id == column);
        self.obeys_constraints && position.is_some_and(|position| self.table.table.is_never_null(position))
    }
}

impl Limit {
    pub fn one_row() -> Limit {
        Limit { limit: Some(Expr::constant(Value::Int(1), Type::INT8)), offset: None, ties: Vec::new() }
    }
}

impl Deref for Rel {
    type Target = RelNode;

    fn deref(&self) -> &RelNode {
        &self.0
    }
}

impl Rel {
    /// The operator over the inputs, with no rewriting.
    pub fn new(op: impl Into<Rc<RelOp>>, inputs: Vec<Rel>) -> Result<Rel> {
        let (op, mut defined, mut read) = (op.into(), ColumnSet::new(), ColumnSet::new());
        op.add_defined(&mut defined);
        op.add_reads(&mut read)?;
        let mut has_effects = op.has_effects()?;
        for input in &inputs {
            defined.add_all(&input.defined);
            read.add_all(&input.outer);
            has_effects |= input.has_effects;
        }
        let outer = &read - &defined;
        Ok(Rel(Rc::new(RelNode { op, inputs, defined, outer, has_effects, plans: RefCell::default() })))
    }

    pub fn leaf(op: Op) -> Result<Rel> {
        Rel::new(RelOp::Fixed(op), Vec::new())
    }

    /// Puts `op` above this tree, with no rewriting.
    pub fn under(self, op: RelOp) -> Result<Rel> {
        Rel::new(op, vec![self])
    }

    /// The same operator over other inputs.
    pub fn with_inputs(&self, inputs: Vec<Rel>) -> Result<Rel> {
        let is_same = inputs.len() == self.inputs.len() && inputs.iter().zip(&self.inputs).all(|(a, b)| a.is(b));
        if is_same { Ok(self.clone()) } else { Rel::new(Rc::clone(&self.op), inputs) }
    }

    pub fn is(&self, other: &Rel) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn input(&self) -> &Rel {
        &self.inputs[0]
    }

    pub fn is_single(&self) -> bool {
        matches!(*self.op, RelOp::Fixed(Op::Single))
    }

    /// The table and the conditions on it, if that is all that the tree is.
    pub fn as_table(&self) -> Option<(&Get, &[Expr])> {
        match (&*self.op, self.inputs.first().map(|input| &*input.op)) {
            (RelOp::Get(get), _) => Some((get, &[])),
            (RelOp::Filter(conditions), Some(RelOp::Get(get))) => Some((get, conditions)),
            _ => None,
        }
    }
}

impl RelOp {
    fn exprs(&self) -> Vec<&Expr> {
        match self {
            RelOp::Filter(conditions) | RelOp::Join(_, conditions) => conditions.iter().collect(),
            RelOp::Project(columns) => columns.iter().map(|column| &column.expr).collect(),
            RelOp::Aggregate(grouping) => grouping.calls.iter().flat_map(call_operands).collect(),
            RelOp::Window(window) => window.exprs(),
            RelOp::Limit(Limit { limit, offset, .. }) => limit.iter().chain(offset).collect(),
            RelOp::Fixed(op) => op.exprs(),
            RelOp::Get(_) | RelOp::Barrier | RelOp::DistinctOn { .. } | RelOp::Sort(_) | RelOp::UnionAll(_) => {
                Vec::new()
            }
        }
    }

    /// Adds the columns that the operator itself reads.
    pub fn add_reads(&self, columns: &mut ColumnSet) -> Result<()> {
        match self {
            RelOp::Fixed(op) => return op.add_reads(columns),
            RelOp::Aggregate(Grouping { keys, sets, .. }) => {
                columns.extend(keys);
                columns.extend(sets.iter().flat_map(|sets| &sets.keys).map(|[source, _]| source));
            }
            RelOp::DistinctOn { order, .. } | RelOp::Sort(order) => columns.extend(order.iter().map(|key| key.column)),
            RelOp::Window(window) => columns.extend(window.columns_read()),
            RelOp::Limit(limit) => columns.extend(&limit.ties),
            _ => {}
        }
        self.exprs().into_iter().try_for_each(|expr| add_reads(expr, columns))
    }

    fn add_defined(&self, columns: &mut ColumnSet) {
        match self {
            RelOp::Get(get) => columns.extend(columns_of(&get.table)),
            RelOp::Project(computed) => columns.extend(computed.iter().map(|column| column.id)),
            RelOp::Aggregate(Grouping { calls, sets, .. }) => {
                columns.extend(calls.iter().map(|call| call.id));
                columns.extend(sets.iter().flat_map(Expand::defined));
            }
            RelOp::Window(window) => columns.extend(window.calls.iter().map(|call| call.id)),
            RelOp::Fixed(op) => op.add_defined(columns),
            _ => {}
        }
    }

    pub fn has_effects(&self) -> Result<bool> {
        if matches!(self, RelOp::Fixed(Op::LockRows { .. } | Op::Write(_) | Op::Supplied(_))) {
            return Ok(true);
        }
        for expr in self.exprs() {
            if is_volatile(expr)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
