//! Windows, and calls over them.

use base::{Error, Result, error};
use functions::{Body, CastContext, Function};
use ir::{ColumnId, Expr, Frame, FrameBound, FrameExclusion, FrameUnit, Window, WindowCall};
use syntax::ast;
use types::Type;

use crate::expr::calls::Resolved;
use crate::names::clause::Clause;
use crate::names::scope::Level;
use crate::query::group::{columns_read, require_star};
use crate::query::require_equality;
use crate::typing::coerce::can_coerce;
use crate::{Binder, unsupported};

pub(crate) fn misplaced(clause: Clause, offset: u32) -> Error {
    error!(WINDOWING_ERROR, "window functions are not allowed in {}", clause.name()).at(offset)
}

impl Level {
    pub fn has_window_among(&self, columns: &[ColumnId]) -> bool {
        self.windows.iter().flat_map(|window| &window.calls).any(|call| columns.contains(&call.id))
    }

    pub fn refuse_sets_among(&self, columns: &[ColumnId], caller: &str, offset: u32) -> Result<()> {
        if self.sets.iter().any(|set| columns.contains(&set.id)) {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "{caller} function calls cannot contain set-returning function calls"
            )
            .hint("You might be able to move the set-returning function into a LATERAL FROM item.")
            .at(offset));
        }
        Ok(())
    }

    fn named_window(&self, ast::Ident { name, offset }: ast::Ident) -> Result<Window> {
        let found = self.named_windows.iter().find(|(known, _)| known == name).map(|(_, window)| window.clone());
        found.ok_or_else(|| error!(UNDEFINED_OBJECT, "window \"{name}\" does not exist").at(offset))
    }
}

impl Binder<'_> {
    pub(crate) fn window_clause(&mut self, definitions: &[(ast::Ident, ast::Window)]) -> Result<()> {
        for (ast::Ident { name, .. }, written) in definitions {
            if self.level().named_windows.iter().any(|(known, _)| known == name) {
                return Err(error!(WINDOWING_ERROR, "window \"{name}\" is already defined").at(written.offset));
            }
            let window = self.window(written)?;
            if self.is_for_deparser {
                self.note_window(Some(name), written, &window);
            }
            self.level().named_windows.push(((*name).to_owned(), window));
        }
        Ok(())
    }

    pub(crate) fn window_call(&mut self, call: &ast::Call, resolved: Resolved, over: ast::Over) -> Result<Expr> {
        let (name, offset) = (&call.name, call.name.offset);
        let Resolved { function, args, result } = resolved;
        match function.body {
            Body::Scalar(_) | Body::Set(_) => {
                let message = format!("OVER specified, but {name} is not a window function nor an aggregate function");
                return Err(error!(WRONG_OBJECT_TYPE, "{message}").at(offset));
            }
            Body::OrderedSet(_) if !call.within_group => {
                return Err(
                    error!(WRONG_OBJECT_TYPE, "WITHIN GROUP is required for ordered-set aggregate {name}").at(offset)
                );
            }
            Body::OrderedSet(_) => return unsupported("OVER with an ordered-set aggregate", offset),
            _ if call.distinct => return unsupported("DISTINCT in a window function", offset),
            _ if !call.order_by.is_empty() => return unsupported("ORDER BY in a window function's arguments", offset),
            Body::Window(_) if call.filter.is_some() => {
                return unsupported("FILTER with a window function that is not an aggregate", offset);
            }
            Body::Aggregate(_) => require_star(call)?,
            Body::Window(_) => {}
        }
        let filter = self.filter_clause(call)?;
        let read = args.iter().map(columns_read).collect::<Result<Vec<_>>>()?.concat();
        let level = self.level();
        level.refuse_sets_among(&read, "window", offset)?;
        if level.has_window_among(&read) {
            return Err(error!(WINDOWING_ERROR, "window function calls cannot be nested").at(offset));
        } else if level.clause != Clause::Output {
            return Err(misplaced(level.clause, offset));
        }
        let window = match over {
            ast::Over::Named(name) => level.named_window(name)?,
            ast::Over::Window(written) => self.window(written)?,
        };

        if self.is_for_deparser {
            return Ok(self.note_window_call(
                WindowCall { id: ColumnId(0), function, args, filter },
                result,
                over,
                window,
            ));
        }
        let windows = &mut self.levels.last_mut().expect("a call has a level").windows;
        let is_same = |known: &Window| {
            (&known.partition_by, &known.order_by, &known.frame)
                == (&window.partition_by, &window.order_by, &window.frame)
        };
        let position = windows.iter().position(is_same).unwrap_or_else(|| {
            windows.push(window);
            windows.len() - 1
        });
        let calls = &mut windows[position].calls;
        let known =
            calls.iter().find(|known| (known.function, &known.args, &known.filter) == (function, &args, &filter));
        let id = known.map(|known| known.id).unwrap_or_else(|| {
            calls.push(WindowCall { id: self.columns.add(name.name, result), function, args, filter });
            calls[calls.len() - 1].id
        });
        Ok(Expr::column(id, result))
    }

    fn window(&mut self, written: &ast::Window) -> Result<Window> {
        let mut window =
            Window { partition_by: Vec::new(), order_by: Vec::new(), frame: Frame::DEFAULT, calls: Vec::new() };
        if let Some(base) = written.base {
            window = self.level().named_window(base)?;
            let problem = match written {
                ast::Window { partition_by: [_, ..], .. } => Some("override PARTITION BY clause of"),
                ast::Window { order_by: [_, ..], .. } if !window.order_by.is_empty() => {
                    Some("override ORDER BY clause of")
                }
                _ => (window.frame != Frame::DEFAULT).then_some("copy the frame clause of"),
            };
            if let Some(problem) = problem {
                return Err(error!(WINDOWING_ERROR, "cannot {problem} window \"{}\"", base.name).at(written.offset));
            }
        }
        self.in_clause(Clause::WindowDefinition, |binder| {
            for expr in written.partition_by {
                let key = binder.operand(expr).and_then(|key| binder.unknown_as_text(key))?;
                require_equality(key.ty, expr.start())?;
                window.partition_by.push(key);
            }
            written.order_by.iter().try_for_each(|key| binder.sort_key(key).map(|key| window.order_by.push(key)))
        })?;
        let Some(frame) = written.frame else { return Ok(window) };
        let unit = match frame.unit {
            ast::FrameUnit::Range => FrameUnit::Range,
            ast::FrameUnit::Rows => FrameUnit::Rows,
            ast::FrameUnit::Groups if window.order_by.is_empty() => {
                return Err(error!(WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause").at(written.offset));
            }
            ast::FrameUnit::Groups => FrameUnit::Groups,
        };
        let exclusion = match frame.exclusion {
            ast::FrameExclusion::NoOthers => FrameExclusion::NoOthers,
            ast::FrameExclusion::CurrentRow => FrameExclusion::CurrentRow,
            ast::FrameExclusion::Group => FrameExclusion::Group,
            ast::FrameExclusion::Ties => FrameExclusion::Ties,
        };
        let start = self.frame_bound(&window, unit, frame.start)?;
        let end = self.frame_bound(&window, unit, frame.end)?;
        Ok(Window { frame: Frame { unit, start, end, exclusion }, ..window })
    }

    fn frame_bound(&mut self, window: &Window, unit: FrameUnit, bound: ast::FrameBound) -> Result<FrameBound> {
        let (preceding, written) = match bound {
            ast::FrameBound::UnboundedPreceding | ast::FrameBound::UnboundedFollowing => {
                return Ok(FrameBound::Unbounded);
            }
            ast::FrameBound::CurrentRow => return Ok(FrameBound::CurrentRow),
            ast::FrameBound::Preceding(amount) => (true, amount),
            ast::FrameBound::Following(amount) => (false, amount),
        };
        let (construct, mentions) = (format!("{unit:?}").to_uppercase(), self.level().mentions.len());
        let amount = self.operand_in(Clause::Frame, written)?;
        if let Some(&(_, offset)) = self.level().mentions.get(mentions) {
            return Err(
                error!(INVALID_COLUMN_REFERENCE, "argument of {construct} must not contain variables").at(offset)
            );
        }
        let in_range = match &window.order_by[..] {
            _ if unit != FrameUnit::Range => None,
            [(key, _)] => Some(in_range(key.ty, amount.ty()).map_err(|error| error.at(amount.offset))?),
            _ => {
                let message = "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column";
                return Err(error!(WINDOWING_ERROR, "{message}").at(amount.offset));
            }
        };
        let amount = self.argument_of(&construct, amount, in_range.map_or(Type::INT8, |function| function.args[2]))?;
        Ok(FrameBound::Offset { preceding, amount, in_range })
    }
}

/// The overload that measures a distance of type `offset` between two keys.
fn in_range(key: Type, offset: Type) -> Result<&'static Function> {
    let for_key =
        || functions::functions("in_range").iter().copied().filter(|function| function.args[0].oid == key.oid);
    let fitting = for_key().filter(|function| can_coerce(offset, function.args[2], CastContext::Implicit));
    let preferred = if offset == Type::UNKNOWN { key } else { offset };
    fitting.max_by_key(|function| function.args[2].oid == preferred.oid).ok_or_else(|| {
        let and_offset = for_key().next().map_or(String::new(), |_| format!(" and offset type {offset}"));
        error!(
            FEATURE_NOT_SUPPORTED,
            "RANGE with offset PRECEDING/FOLLOWING is not supported for column type {key}{and_offset}"
        )
    })
}
