//! INSERT ... ON CONFLICT, with the inference of its *arbiters*: the indexes whose conflicts the statement handles.
//! PostgreSQL's counterpart is `infer_arbiter_indexes`.
//!
//! `ON CONFLICT (b, a) WHERE live` chooses each unique index on just `a` and `b`, in either order, that is not partial or
//! whose predicate follows from `live`.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{Address, Constraint, Index, IndexMethod, NameKind, OperatorClass};
use ir::{ColumnId, ConditionalArbiters, ConflictUpdate, Expr, ExprKind, OnConflict, TableRef};
use syntax::ast::{self, Arbiter};
use types::{Collation, Derivation};

use crate::Binder;
use crate::names::clause::Clause;
use crate::names::scope::Relation;

/// The values that an expression computes once into a column, such as the subject of BETWEEN, or the array in a cast of its
/// elements.
type HeldValues = Vec<(Expr, ColumnId)>;

/// Makes equal values use the same column, so that expressions which were bound apart can be compared.
fn share_columns(expr: &mut Expr, held: &mut HeldValues) -> Result<()> {
    let (ExprKind::Let { column, value, body } | ExprKind::CastArray { item: column, array: value, element: body }) =
        &mut expr.kind
    else {
        return expr.for_each_child_mut(&mut |child| share_columns(child, held));
    };
    share_columns(value, held)?;
    let own = *column;
    match held.iter().find(|(known, _)| known == &**value) {
        Some(&(_, shared)) => *column = shared,
        None => held.push(((**value).clone(), own)),
    }
    body.walk_mut(&mut |node| {
        if node.kind == ExprKind::Column(own) {
            node.kind = ExprKind::Column(*column);
        }
        Ok(())
    })?;
    share_columns(body, held)
}

/// A key of a unique index, or one that ON CONFLICT asks for. The latter may leave the collation and the class open.
struct ArbiterKey {
    value: Expr,
    /// The inner `None` is the default collation.
    collation: Option<Option<Collation>>,
    class: Option<Oid>,
}

impl ArbiterKey {
    fn accepts(&self, key: &ArbiterKey) -> bool {
        self.value == key.value
            && (self.collation.is_none() || self.collation == key.collation)
            && (self.class.is_none() || self.class == key.class)
    }
}

impl Binder<'_> {
    pub(crate) fn on_conflict(&mut self, old: &TableRef, clause: &ast::OnConflict) -> Result<Box<OnConflict>> {
        let catalog = self.host.catalog();
        let possible: Vec<_> =
            catalog.indexes_of(old.table.oid).filter(|index| can_arbitrate(index)).cloned().collect();
        let mut undecided = None;
        let arbiters: Vec<_> = match clause.arbiter {
            None if clause.assignments.is_empty() => possible.iter().map(|index| index.oid).collect(),
            None => {
                return Err(error!(
                    SYNTAX_ERROR,
                    "ON CONFLICT DO UPDATE requires inference specification or constraint name"
                )
                .hint("For example, ON CONFLICT (column_name).")
                .at(clause.offset));
            }
            Some(Arbiter::Constraint(name)) => {
                let index = constraint_index(old, &self.arbiter_name(name.name))?;
                if !self.is_for_deparser && possible.iter().all(|it| it.oid != index) {
                    let message = "there is no unique or exclusion constraint matching the ON CONFLICT specification";
                    return Err(error!(INVALID_COLUMN_REFERENCE, "{message}"));
                }
                if let Some(object) = self.host.catalog().object(index).cloned() {
                    self.host.lookup_mode().note_meaning(NameKind::Relation, &constraint_key(name.name), &object);
                    let served = old.table.constraint_of(index).expect("the index was found by its constraint");
                    self.host.lookup_mode().note_use(Address::constraint(old.table.oid, served.oid));
                }
                // A conflict tells of the key's values, as if they had been named.
                let keys =
                    possible.iter().filter(|it| it.oid == index).flat_map(|it| &it.keys).filter_map(|key| key.column());
                for position in keys {
                    let id = old.columns[position];
                    let named =
                        self.level().relations[0].columns.iter().find(|it| it.expr.as_column() == Some(id)).cloned();
                    if let Some(column) = named {
                        self.operand(&ast::Expr {
                            kind: ast::ExprKind::Column(&[&column.name]),
                            offset: clause.offset,
                        })?;
                    }
                }
                vec![index]
            }
            Some(Arbiter::Index { keys, filter }) => {
                let inferred;
                (inferred, undecided) =
                    self.keeping_literals(true, |binder| binder.infer_arbiters(old, &possible, keys, filter))?;
                inferred
            }
        };
        for index in possible.iter().filter(|index| arbiters.contains(&index.oid)) {
            if !index.unique && !clause.assignments.is_empty() {
                bail!(WRONG_OBJECT_TYPE, "ON CONFLICT DO UPDATE not supported with exclusion constraints");
            }
        }
        let is_inferred = clause.arbiter.is_some();
        if clause.assignments.is_empty() {
            return Ok(Box::new(OnConflict { arbiters, is_inferred, undecided, update: None }));
        }
        let excluded = self.columns.add_table(Arc::clone(&old.table), "excluded");
        let relation = Relation { table: None, ..self.target_relation(&excluded)? };
        self.level().relations.push(relation);
        let values = self.assignments(old, clause.assignments)?;
        let filter = self.where_clause(clause.filter)?;
        self.level().relations[1].hidden = true;
        Ok(Box::new(OnConflict {
            arbiters,
            is_inferred,
            undecided,
            update: Some(ConflictUpdate { excluded, filter, values }),
        }))
    }

    /// The unique indexes on exactly these keys, in any order, that have every row for which `filter` holds. Also gives the
    /// partial indexes for which that depends on the statement's parameters.
    fn infer_arbiters(
        &mut self,
        row: &TableRef,
        indexes: &[Arc<Index>],
        written: &[ast::IndexKey],
        filter: Option<&ast::Expr>,
    ) -> Result<(Vec<Oid>, Option<ConditionalArbiters>)> {
        let held = &mut Vec::new();
        let wanted = written.iter().map(|key| self.wanted_key(key, held)).collect::<Result<Vec<_>>>()?;
        let mut known = Vec::new();
        if let Some(filter) = filter {
            known.push(self.in_clause(Clause::IndexPredicate, |binder| binder.condition("WHERE", filter))?);
            self.normalize(&mut known[0], held)?;
        }
        let (mut arbiters, mut predicates) = (Vec::new(), Vec::new());
        for index in indexes.iter().filter(|index| index.unique) {
            let mut terms = crate::index_terms(self.host, &mut self.columns, index, row)?;
            let mut keys = Vec::new();
            for (key, term) in index.keys.iter().zip(&terms.keys) {
                let class = match &key.class {
                    Some(name) => OperatorClass::named(index.method, name),
                    None => OperatorClass::default_for(index.method, term.ty),
                };
                let ty = match &key.collation {
                    Some(collation) => self.stored(&collation.sql, |binder, key| binder.key_expr(key, row))?.ty,
                    None => term.ty,
                };
                let (collation, class) = (Some(ty.derivation().collation()), class.map(|class| class.oid));
                keys.push(ArbiterKey { value: self.key_value(term, held)?, collation, class });
            }
            let has_the_keys = wanted.iter().all(|wanted| keys.iter().any(|key| wanted.accepts(key)))
                && keys.iter().all(|key| wanted.iter().any(|wanted| wanted.value == key.value));
            if !has_the_keys {
                continue;
            } else if let Some(predicate) = &mut terms.predicate {
                self.normalize(predicate, held)?;
            }
            match terms.predicate {
                Some(predicate) if !ir::implies(&known, &predicate) => predicates.push((index.oid, predicate)),
                _ => arbiters.push(index.oid),
            }
        }
        // To have no arbiter is an error only when the statement runs. A dump creates routines before indexes.
        let known = known.pop().unwrap_or(Expr::bool(true));
        let is_decided = predicates.is_empty() && !arbiters.is_empty();
        Ok((arbiters, (!is_decided).then_some(ConditionalArbiters { known, predicates })))
    }

    /// What the constraint that the text calls `written` is called now.
    pub(crate) fn arbiter_name(&mut self, written: &str) -> String {
        let meant = self.host.lookup_mode().meanings(NameKind::Relation, &constraint_key(written)).unwrap_or_default();
        let index = meant.first().and_then(|&oid| self.host.catalog().index(oid));
        index.map_or(written, |index| &index.name).to_owned()
    }

    fn wanted_key(&mut self, key: &ast::IndexKey, held: &mut HeldValues) -> Result<ArbiterKey> {
        if key.descending || key.nulls_first.is_some() {
            let what = if key.descending { "ASC/DESC" } else { "NULLS FIRST/LAST" };
            let error = error!(INVALID_COLUMN_REFERENCE, "{what} is not allowed in ON CONFLICT clause");
            return Err(error.at(key.value.offset));
        }
        let value = self.operand_in(Clause::IndexExpression, key.value.expr)?.expr;
        let collation = key.collation.map(|name| crate::find_collation(self.host, &name)).transpose()?;
        let class = match key.operator_class {
            None => None,
            Some(name) => match OperatorClass::named(IndexMethod::Btree, name.name) {
                Some(class) => Some(class.oid),
                None => bail!(UNDEFINED_OBJECT, "operator class \"{name}\" does not exist for access method \"btree\""),
            },
        };
        Ok(ArbiterKey { value: self.key_value(&value, held)?, collation, class })
    }

    /// A key without its COLLATE, in the form in which keys are compared.
    fn key_value(&mut self, key: &Expr, held: &mut HeldValues) -> Result<Expr> {
        let mut value = key.strip_collate().clone();
        self.normalize(&mut value, held)?;
        Ok(value)
    }

    /// Makes expressions that say the same equal, though they were bound apart.
    fn normalize(&mut self, expr: &mut Expr, held: &mut HeldValues) -> Result<()> {
        // An extension's `=` in NULLIF and the like is spelled out, as a dump would have restored it.
        expr.walk_mut(&mut |node| {
            if let Some((equals, spelled)) = node.expand_to_case()
                && equals.extension.is_some()
            {
                *node = spelled;
            }
            Ok(())
        })?;
        self.host.fold(expr)?;
        // A constant loses its collation, since the expression around it shows what it is compared under.
        expr.walk_mut(&mut |node| {
            if let Some(value) = node.strip_relabel().as_const().cloned() {
                *node = Expr::constant(value, node.ty.collated(Derivation::Default)?);
            } else if matches!(node.kind, ExprKind::Relabel(_)) {
                // A cast that changes nothing may have been written out, and then it takes more steps.
                let value = Box::new(node.strip_relabel().clone());
                *node = Expr::new(ExprKind::Relabel(value), node.ty.without_typmod().collated(node.ty.derivation())?);
            }
            Ok(())
        })?;
        share_columns(expr, held)
    }
}

/// A stored text remembers a constraint by its index, which has its name. No relation is written with an empty schema.
fn constraint_key(name: &str) -> ast::QualifiedName<'_> {
    ast::QualifiedName { schema: Some(""), ..ast::QualifiedName::bare(name, 0) }
}

pub(crate) fn can_arbitrate(index: &Index) -> bool {
    matches!(index.state, catalog::IndexState::Valid | catalog::IndexState::Violated)
        && (index.unique || !index.exclusion.is_empty())
}

fn constraint_index(row: &TableRef, name: &str) -> Result<Oid> {
    match row.table.constraint_named(name).map(Constraint::index) {
        Some(Some(index)) => Ok(index),
        Some(None) => Err(error!(WRONG_OBJECT_TYPE, "constraint in ON CONFLICT clause has no associated index")),
        None => Err(error!(UNDEFINED_OBJECT, "constraint \"{name}\" for table \"{}\" does not exist", row.table.name)),
    }
}
