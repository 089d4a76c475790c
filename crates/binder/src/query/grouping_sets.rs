//! Grouping sets: ROLLUP, CUBE, GROUPING SETS and GROUPING. PostgreSQL's counterpart is `expand_grouping_sets`.
//!
//! Each item of GROUP BY stands for a list of sets of keys, and the clause for the cross product of those lists. `ROLLUP (b,
//! c)` is `(b, c), (b), ()`, so `GROUP BY a, ROLLUP (b, c)` is `(a, b, c), (a, b), (a)`.
//!
//! A key is NULL in the rows of a set that lacks it, while an aggregate must still see its real value. So each key gets a
//! column of its own, which the expressions above the grouping read.

use base::{Result, bail, error};
use ir::{ColumnId, Expr, ExprKind, GroupingSets};
use syntax::ast::{self, GroupItem};
use types::Type;

use crate::Binder;
use crate::names::scope::GroupingCall;
use crate::query::group::{columns_read, misplaced_aggregate};

const MAX_SETS: usize = 4096;
const MAX_CUBE_ELEMENTS: usize = 12;
const MAX_TEST_ARGUMENTS: usize = 31;

/// Adds the numbers of the keys that an expression stands for to a set.
type KeysOf<'a> = dyn FnMut(&ast::Expr, &mut Vec<usize>) -> Result<()> + 'a;

/// The sets that a GROUP BY clause stands for. There are none only if it is absent.
pub(crate) fn expand(items: &[GroupItem], distinct: bool, keys_of: &mut KeysOf) -> Result<Vec<Vec<usize>>> {
    let mut sets = vec![Vec::new(); items.len().min(1)];
    for item in items {
        let factor = sets_of(item, keys_of)?;
        check_count(sets.len() * factor.len())?;
        sets = sets.iter().flat_map(|set| factor.iter().map(move |more| [&set[..], more].concat())).collect();
    }
    for set in &mut sets {
        set.sort_unstable();
        set.dedup();
    }
    if distinct {
        sets.sort_unstable();
        sets.dedup();
    }
    Ok(sets)
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS {
        bail!(STATEMENT_TOO_COMPLEX, "too many grouping sets present (maximum {MAX_SETS})");
    }
    Ok(())
}

fn sets_of(item: &GroupItem, keys_of: &mut KeysOf) -> Result<Vec<Vec<usize>>> {
    base::stack::check()?;
    let mut each = |exprs: &[ast::Expr]| -> Result<Vec<Vec<usize>>> {
        check_count(exprs.len())?;
        let mut elements = vec![Vec::new(); exprs.len()];
        exprs.iter().zip(&mut elements).try_for_each(|(expr, keys)| keys_of(expr, keys))?;
        Ok(elements)
    };
    Ok(match *item {
        GroupItem::Empty => vec![Vec::new()],
        GroupItem::Expr(expr) => each(&[expr])?,
        GroupItem::Rollup(exprs) => {
            let elements = each(exprs)?;
            (0..=elements.len()).rev().map(|count| elements[..count].concat()).collect()
        }
        GroupItem::Cube(exprs) if exprs.len() > MAX_CUBE_ELEMENTS => {
            return Err(
                error!(TOO_MANY_COLUMNS, "CUBE is limited to {MAX_CUBE_ELEMENTS} elements").at(exprs[0].start())
            );
        }
        GroupItem::Cube(exprs) => {
            let elements = each(exprs)?;
            let subset = |mask: usize| {
                let chosen = elements.iter().rev().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
                chosen.flat_map(|(_, keys)| keys).copied().collect()
            };
            (0..1 << elements.len()).rev().map(subset).collect()
        }
        GroupItem::Sets(items) => {
            let mut sets = Vec::new();
            for item in items {
                sets.extend(sets_of(item, keys_of)?);
                check_count(sets.len())?;
            }
            sets
        }
    })
}

impl Binder<'_> {
    /// `GROUPING(...)`, which belongs to a level as an aggregate does.
    pub(crate) fn grouping_call(&mut self, args: &[ast::Expr], offset: u32) -> Result<Expr> {
        if args.len() > MAX_TEST_ARGUMENTS {
            let message = format!("GROUPING must have fewer than {} arguments", MAX_TEST_ARGUMENTS + 1);
            return Err(error!(TOO_MANY_ARGUMENTS, "{message}").at(offset));
        }
        let (first_inner_column, first_argument) = (self.columns.len(), args[0].start());
        let args = self.keeping_literals(true, |binder| binder.operands(args))?;
        let args: Vec<_> = args.into_iter().map(|arg| arg.expr).collect();
        if self.is_for_deparser {
            let places: Vec<_> = (0..args.len()).map(|position| format!("{{shown {position}}}")).collect();
            return Ok(crate::source_form::spelled(format!("GROUPING({})", places.join(", ")), args, Type::INT4));
        }
        let read = args.iter().map(columns_read).collect::<Result<Vec<_>>>()?.concat();
        let owner = self.owner_of(&read, first_inner_column);
        let level = &mut self.levels[owner];
        if !level.clause.follows_grouping() {
            return Err(misplaced_aggregate(level.clause, offset));
        }
        let known = level.grouping_calls.iter().find(|earlier| earlier.args == args).map(|earlier| earlier.result);
        let id = known.unwrap_or_else(|| self.columns.add("grouping", Type::INT4));
        if known.is_none() {
            level.grouping_calls.push(GroupingCall { result: id, args, offset: first_argument });
        }
        Ok(self.columns.read(id))
    }

    pub(crate) fn grouping_sets(&mut self, keys: &[Expr], sets: Vec<Vec<usize>>) -> Result<GroupingSets> {
        let mut tests = Vec::new();
        for GroupingCall { result: id, args, offset } in std::mem::take(&mut self.level().grouping_calls) {
            let positions = args.iter().map(|arg| keys.iter().position(|key| key == arg)).collect::<Option<_>>();
            let message = "arguments to GROUPING must be grouping expressions of the associated query level";
            tests.push((id, positions.ok_or_else(|| error!(GROUPING_ERROR, "{message}").at(offset))?));
        }
        let column = |key: &Expr| {
            let name = key.as_column().map_or_else(|| "key".to_owned(), |id| self.columns[id].name.clone());
            self.columns.add(name, key.ty)
        };
        Ok(GroupingSets { sets, columns: keys.iter().map(column).collect(), grouping_calls: tests })
    }
}

/// Has `expr` read a key's column wherever it computed the key.
pub(crate) fn read_keys_from(expr: &mut Expr, keys: &[Expr], columns: &[ColumnId]) -> Result<()> {
    if let Some(position) = keys.iter().position(|key| key == expr && key.as_const().is_none()) {
        expr.kind = ExprKind::Column(columns[position]);
        return Ok(());
    }
    if let ExprKind::Subquery(subquery) = &mut expr.kind {
        subquery.query.for_each_expr_mut(&mut |inner| read_keys_from(inner, keys, columns))?;
    }
    expr.for_each_child_mut(&mut |child| read_keys_from(child, keys, columns))
}
