//! The types of variables, and assignment to them.

use std::sync::Arc;

use base::{Result, bail, error};
use commands::Spi;
use storage::LockMode;
use syntax::ast::QualifiedName;
use types::{Append, Derivation, Record, Type, TypeCategory, Value, oid};

use crate::interpreter::{FunctionState, Interpreter, Yield};
use crate::row_layout::is_outdated;
use crate::tree::{self, AssignTarget, DeclaredType, Program, Slot};

fn qualified(parts: &[String]) -> QualifiedName<'_> {
    let mut parts = parts.iter().rev().map(String::as_str);
    QualifiedName { name: parts.next().unwrap_or_default(), schema: parts.next(), database: parts.next(), offset: 0 }
}

#[inline]
fn is_integer(ty: Type) -> bool {
    matches!(ty.oid, oid::INT4 | oid::INT8)
}

pub(crate) fn is_row(ty: Type) -> bool {
    ty == Type::RECORD || ty.base().fields().is_some()
}

fn field_of(ty: Type, variable: &str, name: &str) -> Result<(usize, Type)> {
    let found = ty.base().fields().unwrap_or_default().iter().enumerate().find(|(_, field)| field.name == name);
    found.map(|(position, field)| (position, field.ty)).ok_or_else(|| binder::missing_field_error(variable, ty, name))
}

impl FunctionState {
    /// Looks the types up, unless the catalog is as it was.
    #[inline]
    pub fn resolve_types(&mut self, host: &mut dyn Spi, program: &Program) -> Result<()> {
        let version = Some(host.binding_version().catalog);
        if self.catalog_version == version { Ok(()) } else { self.look_up_types(host, program, version) }
    }

    fn look_up_types(&mut self, host: &mut dyn Spi, program: &Program, version: Option<u64>) -> Result<()> {
        self.forget_formulas();
        (self.types, self.conversions, self.catalog_version) = Default::default();
        for variable in &program.variables {
            let mut ty = self.resolve(host, program, &variable.ty).map_err(base::Error::without_offset)?;
            if ty.derivation() == Derivation::Default
                && !ty.is_domain()
                && !matches!(variable.ty, DeclaredType::Named(_, Some(_)))
            {
                ty = ty.collated(self.collation)?;
            }
            if ty.def().category == TypeCategory::Pseudo && ![Type::RECORD, Type::RECORD_ARRAY].contains(&ty) {
                bail!(FEATURE_NOT_SUPPORTED, "variable \"{}\" has pseudo-type {ty}", variable.name);
            }
            self.types.push(ty);
        }
        (self.catalog_version, self.layout_version) = (version, version);
        Ok(())
    }

    fn resolve(&self, host: &mut dyn Spi, program: &Program, declared: &DeclaredType) -> Result<Type> {
        match declared {
            DeclaredType::Known(ty) if ty.def().is_builtin() || *ty == Type::RECORD => Ok(*ty),
            DeclaredType::Known(ty) if ty.fields().is_some() => Ok(host.catalog().type_of(ty.oid).unwrap_or(*ty)),
            DeclaredType::Known(ty) => Ok(*ty),
            DeclaredType::Named(text, collation) => {
                let ty = binder::resolve_type(host, &syntax::parse_type_name(&syntax::Arena::new(), text)?)?;
                let Some(collation) = collation else { return Ok(ty) };
                binder::collate_type(host, ty, &qualified(collation))
                    .and_then(|ty| ty.collated(ty.derivation().weakened()))
            }
            DeclaredType::LikeVariable(slot, None) => Ok(self.types[*slot]),
            DeclaredType::LikeVariable(slot, Some(field)) => {
                Ok(field_of(self.types[*slot], &program.variables[*slot].name, field)?.1)
            }
            DeclaredType::LikeColumn(parts) => {
                let table = open_relation(host, &parts[..parts.len() - 1])?;
                let name = &parts[parts.len() - 1];
                let missing =
                    || error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name);
                table.column_named(name).map(|(_, column)| column.ty).ok_or_else(missing)
            }
            DeclaredType::RowOf(parts) => open_relation(host, parts)?.ty(),
            DeclaredType::ArrayOf(element) => match self.resolve(host, program, element)? {
                ty if ty.is_array() => Ok(ty),
                ty => {
                    ty.array().ok_or_else(|| error!(UNDEFINED_OBJECT, "could not find array type for data type {ty}"))
                }
            },
        }
    }
}

/// Opens the relation of a `%TYPE` or `%ROWTYPE`. A composite type will do too.
fn open_relation(host: &mut dyn Spi, parts: &[String]) -> Result<Arc<catalog::Table>> {
    let name = qualified(parts);
    let (schemas, (catalog, txn)) =
        (binder::schemas_for(host, catalog::NameKind::Relation, &name)?, host.catalog_txn());
    match catalog.find_and_lock(txn, LockMode::Read, |catalog| catalog.find_relation(&schemas, name.name))? {
        Some(catalog::Object::Table(table)) => Ok(table),
        _ => Err(binder::missing_relation(&name)),
    }
}

impl Interpreter<'_, '_> {
    /// The type of a variable. A `record` has the type of the row that it holds.
    #[inline]
    pub fn type_of(&self, slot: Slot) -> Type {
        match (&self.state.values[slot], self.state.types[slot]) {
            (Value::Record(row), declared) if !declared.is_domain() => row.def.ty(),
            (_, declared) => declared,
        }
    }

    pub fn convert(&mut self, value: Value, from: Type, to: Type) -> Result<Value> {
        match value {
            Value::Null if !to.def().has_domain => return Ok(value),
            Value::Record(_) if to == Type::RECORD && to.fields().is_none() => return Ok(value),
            Value::Record(ref row) if std::ptr::eq(row.def, to.def()) => return Ok(value),
            Value::Record(ref row) if is_outdated(row.def, to) => return self.with_layout(value, to),
            Value::Array(ref array) if to.base().element().is_some_and(|it| is_outdated(array.element, it)) => {
                return self.with_layout(value, to);
            }
            Value::Record(row) if to.base().fields().is_some() => {
                let types = row.def.fields().unwrap_or_default().iter().map(|field| field.ty);
                return self.row_as(row.values.iter().cloned().zip(types), to);
            }
            _ if to == Type::RECORD => {
                bail!(DATATYPE_MISMATCH, "cannot assign non-composite value to a record variable")
            }
            _ if from.oid == to.oid && (to.typmod < 0 || to.typmod == from.typmod) => return Ok(value),
            _ => {}
        }
        let conversions = &mut self.state.conversions;
        let known = conversions.iter().position(|it| Type::is_same(it.0, from) && Type::is_same(it.1, to));
        let position = known.unwrap_or(conversions.len());
        if known.is_none() {
            let (bound, columns) = binder::bind_conversion(self.host, from, to)?;
            conversions.push((from, to, expr::UnaryExpr::new(&bound, columns)?));
        }
        conversions[position].2.apply(&value, self.host)
    }

    /// Makes a row of type `to`. Values that are left over are dropped, and fields that are left over are NULL.
    pub fn row_as(&mut self, mut given: impl Iterator<Item = (Value, Type)>, to: Type) -> Result<Value> {
        base::stack::check()?;
        let convert = |field: &types::Field| {
            let (value, from) = given.next().unwrap_or((Value::Null, Type::TEXT));
            self.convert(value, from, field.ty)
        };
        let values = to.base().fields().unwrap_or_default().iter().map(convert).collect::<Result<_>>()?;
        let row = Record { def: to.base().def(), values }.into();
        if to.is_domain() { to.def().check_domains(&row, self.host).map(|()| row) } else { Ok(row) }
    }

    /// `target := sql`
    #[inline(always)]
    pub fn run_assignment(&mut self, target: &AssignTarget, sql: tree::SnippetId) -> Result<()> {
        let declared = self.state.types[target.slot];
        if target.field.is_none() && is_integer(declared) {
            match self.evaluate_integer(sql, declared)? {
                Some(n) => self.state.values[target.slot].set_int(n),
                None => self.assign(target.slot, Value::Null, declared)?,
            }
            return Ok(());
        }
        self.assign_or_append(target, sql)
    }

    #[inline(never)]
    fn assign_or_append(&mut self, target: &AssignTarget, sql: tree::SnippetId) -> Result<()> {
        let (value, Yield { ty, append }) = self.evaluate_piece(sql)?;
        let (declared, held) = (self.state.types[target.slot], &mut self.state.values[target.slot]);
        match (append, &value) {
            // A NULL makes a string NULL, which the variable may forbid.
            (None, _) | (Some(Append::String), Value::Null) => self.assign_to(target, value, ty)?,
            (Some(how), piece) => how.apply(held, piece, declared)?,
        }
        Ok(())
    }

    pub fn assign(&mut self, slot: Slot, value: Value, from: Type) -> Result<()> {
        let value = self.convert(value, from, self.state.types[slot])?;
        let variable = &self.definition.program.variables[slot];
        if variable.not_null && value.is_null() {
            bail!(
                NULL_VALUE_NOT_ALLOWED,
                "null value cannot be assigned to variable \"{}\" declared NOT NULL",
                variable.name
            );
        }
        // A loop could otherwise wrap a record in itself without end.
        if let Value::Record(_) = value {
            value.check_limits()?;
        }
        self.state.values[slot] = value;
        Ok(())
    }

    pub fn assign_to(
        &mut self,
        &AssignTarget { slot, ref field }: &AssignTarget,
        value: Value,
        from: Type,
    ) -> Result<()> {
        let Some(field) = field else { return self.assign(slot, value, from) };
        let ty = self.type_of(slot);
        let (position, to) = field_of(ty, &self.definition.program.variables[slot].name, field)?;
        let value = self.convert(value, from, to)?;
        // A domain's checks may yet refuse the change.
        let held =
            if ty.is_domain() { self.state.values[slot].clone() } else { std::mem::take(&mut self.state.values[slot]) };
        let mut row = match held {
            Value::Record(row) => row,
            _ => Arc::new(Record {
                def: ty.base().def(),
                values: vec![Value::Null; ty.base().fields().map_or(0, <[_]>::len)],
            }),
        };
        Arc::make_mut(&mut row).values[position] = value;
        let row = Value::Record(row);
        row.check_limits()?;
        if ty.is_domain() {
            ty.def().check_domains(&row, self.host)?;
        }
        self.state.values[slot] = row;
        Ok(())
    }

    /// One target of a row type takes the whole row, and otherwise each takes a value. No values stands for NULLs.
    pub fn assign_row(&mut self, targets: &[AssignTarget], mut values: Vec<Value>, row_type: Type) -> Result<()> {
        let fields = row_type.fields().unwrap_or_default();
        let has_no_row = values.is_empty();
        values.resize(fields.len(), Value::Null);
        if let [AssignTarget { slot, field: None }] = *targets
            && is_row(self.state.types[slot])
        {
            let declared = self.state.types[slot];
            if has_no_row
                && !declared.is_domain()
                && let Some(fields) = declared.fields()
            {
                // A loop must be able to fetch past its last row, though a field's domain forbids NULL.
                self.state.values[slot] =
                    Record { def: declared.def(), values: vec![Value::Null; fields.len()] }.into();
                return Ok(());
            }
            return self.assign(slot, Record { def: row_type.def(), values }.into(), row_type);
        }
        if fields.len() != targets.len() && !fields.is_empty() && self.host.is_extra_error("strict_multi_assignment") {
            bail!(DATATYPE_MISMATCH, "number of source and target fields in assignment does not match");
        }
        let mut given = values.into_iter().zip(fields.iter().map(|field| field.ty));
        targets.iter().try_for_each(|target| {
            let (value, from) = given.next().unwrap_or((Value::Null, Type::TEXT));
            self.assign_to(target, value, from)
        })
    }

    /// Changes or appends an item in place, so that filling an array takes linear time.
    pub fn assign_item(
        &mut self,
        slot: Slot,
        subscripts: &[tree::SnippetId],
        value: tree::SnippetId,
        element: Type,
    ) -> Result<()> {
        /// An item that lies further than this beyond the end goes into a copy.
        const MAX_GAP_ITEMS: i64 = 1024;
        let mut indexes = [0; types::MAX_DIMENSIONS];
        let indexes = &mut indexes[..subscripts.len()];
        for (index, &subscript) in indexes.iter_mut().zip(subscripts) {
            *index = self.integer(subscript, "array subscript in assignment")?;
        }
        let value = match is_integer(element) {
            true => self.evaluate_integer(value, element)?.into(),
            false => self.evaluate_as(value, element)?,
        };
        let (result_type, held) = (self.state.types[slot], &mut self.state.values[slot]);
        if let Value::Array(array) = held {
            if let Some(position) = array.position(indexes) {
                Arc::make_mut(array).items[position] = value;
                return Ok(());
            } else if let ([dimension], [index]) = (&array.dims[..], &*indexes)
                && let gap @ 0..=MAX_GAP_ITEMS = index - i64::from(dimension.upper()) - 1
                && dimension.grown(gap as i32 + 1).is_ok()
            {
                for _ in 0..gap {
                    Append::Item.apply(held, &Value::Null, result_type)?;
                }
                return Append::Item.apply(held, &value, result_type);
            }
        }
        let function = functions::special_forms::SET_ITEM;
        let functions::Body::Scalar(set) = function.body else { unreachable!("it gives one array") };
        let arg_types = Vec::from_iter([result_type, element].into_iter().chain(indexes.iter().map(|_| Type::INT4)));
        let indexes = Vec::from_iter(indexes.iter().map(|&index| Value::Int(index)));
        let call: &mut functions::Call =
            &mut functions::Call { env: self.host, function, arg_types: &arg_types, result_type };
        *held = call.scalar(set, &Vec::from_iter([&*held, &value].into_iter().chain(&indexes)))?;
        Ok(())
    }
}
