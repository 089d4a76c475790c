//! What can be proved about the rows of a logical tree: its keys, which columns are never NULL, and which are constant.
//!
//! Each is derived on demand, by walking down to the operators that say so. "No" only means that there is no proof.

use std::rc::Rc;

use base::Result;
use functions::Comparison;
use ir::{ColumnId, Expr, ExprKind, Quantifier, TableRef};
use types::Value;

use super::{Get, Grouping, Limit, Rel, RelOp};
use crate::Planner;
use crate::analyze::{columns_of, comparison_of, has_subquery, is_volatile, reads, rejects_nulls};
use crate::column_set::ColumnSet;
use crate::plan::{JoinKind, Op};
use crate::variants::Occasion;

/// A proof of uniqueness tries both sides of each inner join, which in a long chain could take exponentially long.
const MAX_PROOF_STEPS: usize = 500;

/// Columns on which two rows are supposed to agree.
#[derive(Clone, Default)]
pub struct Agreed {
    columns: ColumnSet,
    /// Those of them that are not NULL. A unique index admits any number of NULLs.
    not_null: ColumnSet,
}

impl Agreed {
    /// As in GROUP BY, where NULL agrees with NULL.
    pub fn on(columns: ColumnSet) -> Agreed {
        Agreed { columns, not_null: ColumnSet::new() }
    }
}

impl Planner<'_> {
    /// The column, if the expression is one and is compared as that column is.
    pub(crate) fn plain_column(&self, expr: &Expr) -> Option<ColumnId> {
        let equality = |ty: types::Type| ty.def().order().for_equality();
        expr.as_column().filter(|&id| equality(self.columns[id].ty) == equality(expr.ty))
    }

    /// Whether no two rows agree on these columns.
    pub(crate) fn is_key(&mut self, rel: &Rel, columns: ColumnSet) -> Result<bool> {
        self.is_unique(rel, Agreed::on(columns), &mut { MAX_PROOF_STEPS })
    }

    /// The columns that are the same in all rows that agree on the keys, since those take in a key of their table.
    pub(crate) fn determined_by(&mut self, rel: &Rel, keys: &[ColumnId]) -> Result<ColumnSet> {
        let mut determined = ColumnSet::new();
        for table in joined_tables(rel) {
            if keys.iter().any(|key| table.defined.contains(key)) && self.is_key(table, keys.iter().collect())? {
                determined.add_all(&table.defined);
            }
        }
        Ok(determined)
    }

    /// Whether at most one row meets the conditions, for any values of the other columns that they read.
    pub(crate) fn matches_at_most_once(&mut self, rel: &Rel, conditions: &[Expr]) -> Result<bool> {
        let agreed = self.with_equated(Agreed::default(), conditions, &rel.defined)?;
        self.is_unique(rel, agreed, &mut { MAX_PROOF_STEPS })
    }

    /// Adds the columns that the conditions equate with something that is agreed on, or that reads no `varying` column.
    fn with_equated(&self, mut agreed: Agreed, conditions: &[Expr], varying: &ColumnSet) -> Result<Agreed> {
        for condition in conditions {
            let Some((Comparison::Eq, a, b)) = condition.comparison() else { continue };
            for (subject, value) in [(a, b), (b, a)] {
                let Some(column) = self.plain_column(subject) else { continue };
                let is_agreed = self.plain_column(value).is_some_and(|other| agreed.columns.contains(&other));
                if is_agreed || (reads(value)?.is_disjoint(varying) && !is_volatile(value)?) {
                    agreed.columns.insert(column);
                    agreed.not_null.insert(column);
                }
            }
        }
        Ok(agreed)
    }

    fn is_unique(&mut self, rel: &Rel, mut agreed: Agreed, steps: &mut usize) -> Result<bool> {
        base::stack::check()?;
        let Some(steps_left) = steps.checked_sub(1) else { return Ok(false) };
        *steps = steps_left;
        let has_all = |keys: &[ColumnId]| keys.iter().all(|key| agreed.columns.contains(key));
        match &*rel.op {
            RelOp::Get(get) => return self.has_unique_index(get, &agreed),
            RelOp::Join(kind, on) => return self.is_join_unique(*kind, &rel.inputs, on, agreed, steps),
            RelOp::Aggregate(Grouping { keys, .. }) => return Ok(has_all(keys)),
            RelOp::DistinctOn { keys, .. } if has_all(keys) => return Ok(true),
            RelOp::Limit(Limit { limit: Some(limit), ties, .. })
                if ties.is_empty() && matches!(limit.as_const(), Some(Value::Int(0 | 1))) =>
            {
                return Ok(true);
            }
            RelOp::Fixed(Op::Single) => return Ok(true),
            RelOp::Fixed(Op::Values(values)) => return Ok(values.rows.len() == 1),
            RelOp::Filter(conditions) => agreed = self.with_equated(agreed, conditions, &rel.defined)?,
            RelOp::Barrier
            | RelOp::Project(_)
            | RelOp::DistinctOn { .. }
            | RelOp::Window(_)
            | RelOp::Sort(_)
            | RelOp::Limit(_)
            | RelOp::Fixed(Op::With(_)) => {}
            // Locking may replace a row by a newer version, which no snapshot has beside the others.
            RelOp::UnionAll(_) | RelOp::Fixed(_) => return Ok(false),
        }
        self.is_unique(rel.input(), agreed, steps)
    }

    /// A join has a key of one input if each row of that has at most one partner.
    fn is_join_unique(
        &mut self,
        kind: JoinKind,
        inputs: &[Rel],
        on: &[Expr],
        mut agreed: Agreed,
        steps: &mut usize,
    ) -> Result<bool> {
        let (left, right) = (&inputs[0], &inputs[1]);
        match kind {
            JoinKind::Semi | JoinKind::Anti => return self.is_unique(left, agreed, steps),
            JoinKind::Full => return Ok(false),
            JoinKind::Inner => agreed = self.with_equated(agreed, on, &(&left.defined | &right.defined))?,
            _ => {}
        }
        let is_symmetric = kind == JoinKind::Inner && right.outer.is_disjoint(&left.defined);
        for (kept, partner) in [(left, right), (right, left)].into_iter().take(1 + usize::from(is_symmetric)) {
            let for_one_row = self.with_equated(agreed.clone(), on, &partner.defined)?;
            if self.is_unique(partner, for_one_row, steps)? && self.is_unique(kept, agreed.clone(), steps)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// All the rows of a table, with all their columns.
    pub(crate) fn get(&mut self, table: TableRef) -> Get {
        let (definition, catalog) = (&table.table, self.catalog);
        let since = *self.parts.constrained_at.entry(definition.oid).or_insert_with(|| {
            let partitions =
                if definition.is_partitioned() { catalog.with_descendants(definition.oid) } else { Vec::new() };
            let unique = partitions.iter().flat_map(|it| catalog.indexes_of(it.oid)).filter(|index| index.unique);
            let stamps = partitions.iter().map(|it| it.constrained_at).chain(unique.map(|index| index.built_at));
            stamps.fold(definition.constrained_at, u64::max)
        });
        // A table that inherits need not have its parent's constraints, and nothing enforces a catalog's.
        let is_enforced = definition.is_partitioned() || (table.table_oid.is_none() && definition.tree().is_some());
        let obeys_constraints = is_enforced && since <= self.occasion.snapshot;
        if obeys_constraints {
            self.parts.oldest_snapshot = self.parts.oldest_snapshot.max(since);
        }
        Get { needed: columns_of(&table).collect(), table: Rc::new(table), obeys_constraints }
    }

    fn has_unique_index(&mut self, get: &Get, agreed: &Agreed) -> Result<bool> {
        let Get { table, obeys_constraints: true, .. } = get else { return Ok(false) };
        let Occasion { snapshot, has_unique_keys: true, .. } = self.occasion else { return Ok(false) };
        for index in self.catalog.indexes_of(table.table.oid) {
            // A snapshot from before the index was built may see duplicates.
            if !index.is_always_unique() || index.predicate.is_some() || index.built_at > snapshot {
                continue;
            }
            let is_agreed = |key: &catalog::IndexKey| {
                key.column().is_some_and(|position| {
                    let id = &table.columns[position];
                    agreed.columns.contains(id) && (agreed.not_null.contains(id) || get.is_never_null(*id))
                })
            };
            if !index.keys.iter().all(is_agreed) {
                continue;
            }
            let keys = self.index_terms(index, table)?;
            if keys.keys[..index.keys.len()].iter().all(|key| self.plain_column(key).is_some()) {
                self.parts.oldest_snapshot = self.parts.oldest_snapshot.max(index.built_at);
                self.parts.relies_on_keys = true;
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The input that hands a column up with the values that it has there, or some of them. It adds no NULL.
fn source_of(rel: &Rel, column: ColumnId) -> Option<&Rel> {
    let position = rel.inputs.iter().position(|input| input.defined.contains(&column))?;
    let hands_up = match &*rel.op {
        RelOp::Join(JoinKind::Inner, _) => true,
        RelOp::Join(kind, _) => position == 0 && *kind != JoinKind::Full,
        RelOp::Aggregate(grouping) => !grouping.keys.is_empty() && grouping.sets.is_none(),
        RelOp::UnionAll(_) => false,
        RelOp::Fixed(op) => matches!(op, Op::With(_) | Op::Functions(_)),
        _ => true,
    };
    hands_up.then(|| &rel.inputs[position])
}

/// The operators that a column passes unchanged, from `rel` down.
fn lineage(rel: &Rel, column: ColumnId) -> impl Iterator<Item = &Rel> {
    std::iter::successors(Some(rel), move |rel| source_of(rel, column))
}

/// The conditions that every row of the operator meets.
fn conditions_of(rel: &Rel) -> &[Expr] {
    match &*rel.op {
        RelOp::Filter(conditions) | RelOp::Join(JoinKind::Inner | JoinKind::Semi, conditions) => conditions,
        _ => &[],
    }
}

pub fn is_never_null(rel: &Rel, column: ColumnId) -> bool {
    let only = ColumnSet::from_iter([column]);
    lineage(rel, column).any(|rel| match &*rel.op {
        RelOp::Get(get) => get.is_never_null(column) || (get.obeys_constraints && column == get.table.row_id),
        RelOp::Project(computed) => {
            computed.iter().any(|it| it.id == column && it.expr.as_const().is_some_and(|value| !value.is_null()))
        }
        _ => conditions_of(rel).iter().any(|condition| rejects_nulls(condition, &only)),
    })
}

/// For `subject = value` or `subject = ANY (values)`, where the value reads no `varying` column: the subject.
pub fn pinned<'e>(condition: &'e Expr, varying: &ColumnSet) -> Result<Option<&'e Expr>> {
    let sides = match (&condition.kind, condition.comparison()) {
        (_, Some((Comparison::Eq, a, b))) => [Some((a, b)), Some((b, a))],
        (ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array }, _)
            if comparison_of(operator) == Some(Comparison::Eq) =>
        {
            [Some((&**left, &**array)), None]
        }
        _ => return Ok(None),
    };
    for (subject, value) in sides.into_iter().flatten() {
        if subject.as_column().is_some_and(|column| varying.contains(&column))
            && reads(value)?.is_disjoint(varying)
            && !is_volatile(value)?
            && !has_subquery(value)?
        {
            return Ok(Some(subject));
        }
    }
    Ok(None)
}

/// The conditions within `rel` that [pin](pinned) the column, which `subject` is, for all of its rows.
pub fn pins<'r>(rel: &'r Rel, subject: &Expr) -> Result<Vec<&'r Expr>> {
    let mut found = Vec::new();
    for step in subject.as_column().into_iter().flat_map(|column| lineage(rel, column)) {
        for condition in conditions_of(step) {
            if pinned(condition, &rel.defined)? == Some(subject) {
                found.push(condition);
            }
        }
    }
    Ok(found)
}

/// Whether all rows have equal values of the expression.
pub fn is_constant(rel: &Rel, expr: &Expr) -> Result<bool> {
    if reads(expr)?.is_disjoint(&rel.defined) {
        return is_volatile(expr).map(|is_volatile| !is_volatile);
    }
    let Some(column) = expr.as_column() else { return Ok(false) };
    let sets_it = |rel: &Rel| matches!(&*rel.op, RelOp::Project(all) if all.iter().any(|it| it.id == column && it.expr.as_const().is_some()));
    Ok(lineage(rel, column).any(sets_it) || pins(rel, expr)?.iter().any(|pin| pin.comparison().is_some()))
}

/// The tables of which each row of the tree has one whole row, or NULL for all columns.
pub fn joined_tables(rel: &Rel) -> Vec<&Rel> {
    let (mut tables, mut pending) = (Vec::new(), vec![rel]);
    while let Some(rel) = pending.pop() {
        match &*rel.op {
            RelOp::Get(_) => tables.push(rel),
            RelOp::Join(JoinKind::Semi | JoinKind::Anti, _) => pending.push(rel.input()),
            RelOp::Join(..) | RelOp::Filter(_) | RelOp::Project(_) => pending.extend(&rel.inputs),
            _ => {}
        }
    }
    tables
}
