//! The quick way to the value of an expression. One that reads no table and calls no routine (a *formula*) is compiled at its
//! first use into the registers that hold the variables. After that it needs no plan and no copy of them.

use base::Result;
use commands::BindingVersion;
use expr::FrameFormula;
use types::{Type, Value, oid};

use crate::interpreter::{FunctionState, Interpreter, PreparedSnippet, Yield};
use crate::tree::{Slot, SnippetId};
use crate::variables::is_row;

pub(crate) struct Formulas {
    /// What they were bound under.
    version: Option<BindingVersion>,
    by_snippet: Vec<Option<Compiled>>,
}

struct Compiled {
    formula: FrameFormula,
    yields: Yield,
    /// Those of its variables whose types can change, with the types that it was compiled for.
    assumed: Vec<(Slot, Type)>,
}

impl Formulas {
    pub fn new(snippets: usize) -> Formulas {
        Formulas { version: None, by_snippet: (0..snippets).map(|_| None).collect() }
    }
}

impl FunctionState {
    pub fn forget_formulas(&mut self) {
        if self.formulas.version.take().is_some() {
            self.formulas.by_snippet.fill_with(|| None);
            self.values.forget_formulas();
        }
    }
}

impl Interpreter<'_, '_> {
    /// Compiles a snippet that has just been prepared, and says whether it was a formula that allows that.
    pub fn compile_formula(&mut self, sql: SnippetId, statement: &mut PreparedSnippet, yields: Yield) -> Result<bool> {
        let (version, program) = (self.host.binding_version(), &self.definition.program);
        let Some((expr, columns)) = self.host.formula(&mut statement.nested) else { return Ok(false) };
        if self.state.layout_version != Some(version.catalog) {
            return Ok(false);
        }
        // The registers of a formula that is replaced are freed only along with all the others'.
        if self.state.formulas.version != Some(version) || self.state.formulas.by_snippet[sql].is_some() {
            self.state.forget_formulas();
        }
        self.state.formulas.version = Some(version);
        let slots = Vec::from_iter(program.snippets[sql].names.iter().map(|name| name.slot));
        let Some(formula) = self.state.values.compile(expr.clone(), columns, &slots)? else { return Ok(false) };
        // The subject of a CASE is a variable with no name, and takes the type of its value.
        let can_change = |&slot: &Slot| is_row(self.state.types[slot]) || program.variables[slot].name.is_empty();
        let assumed = slots.into_iter().filter(can_change).map(|slot| (slot, self.type_of(slot))).collect();
        self.state.formulas.by_snippet[sql] = Some(Compiled { formula, yields, assumed });
        Ok(true)
    }

    /// What a snippet yields, if it has a formula that still serves.
    #[inline(always)]
    fn current_formula(&self, sql: SnippetId) -> Option<&Yield> {
        let Formulas { version, by_snippet } = &self.state.formulas;
        let Compiled { yields, assumed, .. } = by_snippet[sql].as_ref()?;
        for &(slot, ty) in assumed {
            if !Type::is_same(ty, self.type_of(slot)) {
                return None;
            }
        }
        (*version == Some(self.host.binding_version())).then_some(yields)
    }

    #[inline(always)]
    pub fn compute_formula(&mut self, sql: SnippetId) -> Result<Value> {
        let Some(compiled) = &self.state.formulas.by_snippet[sql] else { unreachable!("it has been compiled") };
        self.state.values.compute(&compiled.formula, self.host)
    }

    #[inline(always)]
    fn read_formula<T>(&mut self, sql: SnippetId, read: impl FnOnce(&Value) -> T) -> Result<T> {
        let Some(compiled) = &self.state.formulas.by_snippet[sql] else { unreachable!("it has been compiled") };
        self.state.values.read(&compiled.formula, self.host, read)
    }

    /// Like [`evaluate`](Self::evaluate), for the value of an assignment.
    #[inline(always)]
    pub fn evaluate_piece(&mut self, sql: SnippetId) -> Result<(Value, Yield)> {
        match self.current_formula(sql) {
            Some(&yields) => Ok((self.compute_formula(sql)?, yields)),
            None => self.evaluate_as_query(sql),
        }
    }

    /// The value of an expression as an integer of some type, or `None` for NULL.
    #[inline(always)]
    pub fn evaluate_integer(&mut self, sql: SnippetId, ty: Type) -> Result<Option<i64>> {
        let read = |value: &Value| if let Value::Int(n) = *value { Some(n) } else { None };
        match self.current_formula(sql) {
            Some(yields) if yields.ty.oid == ty.oid => self.read_formula(sql, read),
            _ => Ok(read(&self.evaluate_as(sql, ty)?)),
        }
    }

    #[inline(always)]
    pub fn holds(&mut self, condition: SnippetId) -> Result<bool> {
        match self.current_formula(condition) {
            Some(yields) if yields.ty.oid == oid::BOOL => self.read_formula(condition, Value::is_true),
            _ => Ok(self.evaluate_as(condition, Type::BOOL)?.is_true()),
        }
    }
}
