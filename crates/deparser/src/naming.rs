//! Chooses the names of a query's relations and columns.
//!
//! The names that a definition was written with may no longer do. A table may have been renamed to clash with another, a
//! column of USING renamed on one side only, or a column added that makes a name in a join ambiguous. So each relation gets
//! a name that no other in sight has, and each column one that is unique in its relation, by appending `_1`, `_2` and so
//! on. Where that is not the column's own name, the relation is written with a list of aliases.

use std::collections::HashSet;
use std::rc::Rc;

use base::Result;
use ir::source_form::{Join, Source, SourceKind};
use ir::{ColumnId, Columns};

use crate::{ColumnSource, Deparser};

/// The longest name, in bytes.
const MAX_NAME_BYTES: usize = 63;

/// The names that one query brings into sight.
#[derive(Default)]
pub struct Scope {
    pub relations: Vec<String>,
    /// The names of its CTEs.
    pub ctes: Vec<String>,
}

/// An item of FROM, with the names that it is given.
pub struct NamedSource<'s> {
    pub source: &'s Source,
    /// Only a join with no alias has none.
    pub name: Option<Rc<str>>,
    /// A join has the merged columns first, and then the rest of each side's.
    pub columns: Vec<Column>,
    /// The two sides, if it is a join.
    pub sides: Vec<NamedSource<'s>>,
    pub using_alias: Option<Rc<str>>,
}

pub struct Column {
    pub id: ColumnId,
    /// What it is called unless the item has a list of aliases.
    pub own_name: String,
    /// Empty until it has been chosen.
    pub name: String,
    /// Whether it was added after the text was written. If so, it gives way to the others.
    is_added: bool,
    /// In a join, its position among the columns of either side.
    positions: [Option<usize>; 2],
}

/// The name to show for a column. Those that the binder has added have none.
pub fn label(name: &str) -> &str {
    if name.is_empty() { "?column?" } else { name }
}

fn unique(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let (mut name, mut number) = (stem.to_owned(), 0);
    while is_taken(&name) {
        number += 1;
        let suffix = format!("_{number}");
        name = format!("{}{suffix}", &stem[..stem.floor_char_boundary(MAX_NAME_BYTES - suffix.len())]);
    }
    name
}

impl<'s> NamedSource<'s> {
    pub fn join(&self) -> Option<&'s Join> {
        if let SourceKind::Join(join) = &self.source.kind { Some(join) } else { None }
    }

    /// Whether a column is not called what it would be without a list of aliases.
    pub fn renames_columns(&self) -> bool {
        self.columns.iter().any(|column| column.name != column.own_name)
    }

    fn alias_of(&self, column: &Column) -> Option<&'s str> {
        self.source.column_aliases.iter().find(|(id, _)| *id == column.id).map(|(_, alias)| alias.as_str())
    }

    /// Whether a join with no alias computes a merged column. Nothing can qualify that, so its name must be unique in the query.
    fn has_bare_column(&self) -> bool {
        let computes = self.join().is_some_and(|join| join.merged.iter().any(|it| !it.sides.contains(&it.id)));
        (computes && self.name.is_none()) || self.sides.iter().any(NamedSource::has_bare_column)
    }

    /// From the top down, gives each merged column one name in the join and on both its sides. `above` are the names that the
    /// joins around this item merge, and `reserved` those that nothing else in the query may have, if there are to be any.
    fn name_merged(&mut self, above: &[String], reserved: &mut Option<Vec<String>>) -> Result<()> {
        base::stack::check()?;
        let Some(join) = self.join() else { return Ok(()) };
        let mut merged = above.to_vec();
        for position in 0..join.merged.len() {
            let column = &self.columns[position];
            // A name that is asked for from above passes through a join only if that has no alias.
            if column.name.is_empty() {
                let mut taken: Vec<&String> = self.columns.iter().map(|it| &it.name).chain(above).collect();
                taken.extend(reserved.iter().flatten());
                let name = unique(self.alias_of(column).unwrap_or(&column.own_name), |name| {
                    taken.iter().any(|it| *it == name)
                });
                if let Some(reserved) = reserved {
                    reserved.push(name.clone());
                }
                self.columns[position].name = name;
            }
            merged.push(self.columns[position].name.clone());
        }
        let passed = if self.name.is_none() { &self.columns[..] } else { &self.columns[..join.merged.len()] };
        for column in passed {
            for (side, position) in self.sides.iter_mut().zip(column.positions) {
                if let Some(position) = position {
                    side.columns[position].name.clone_from(&column.name);
                }
            }
        }
        self.sides.iter_mut().try_for_each(|side| side.name_merged(&merged, reserved))
    }

    /// From the bottom up, names the other columns. They keep clear of the `merged` names, which would become ambiguous.
    fn name_others(&mut self, merged: &[String]) -> Result<()> {
        base::stack::check()?;
        let count = self.join().map_or(0, |join| join.merged.len());
        let within: Vec<String> =
            merged.iter().chain(self.columns[..count].iter().map(|it| &it.name)).cloned().collect();
        self.sides.iter_mut().try_for_each(|side| side.name_others(&within))?;
        for column in &mut self.columns {
            let origin =
                self.sides.iter().zip(column.positions).find_map(|(side, position)| side.columns.get(position?));
            if let Some(origin) = origin {
                column.own_name.clone_from(&origin.name);
            }
            if self.name.is_none() {
                column.name.clone_from(&column.own_name);
            }
        }
        let mut taken: HashSet<String> = self.columns.iter().map(|it| &it.name).chain(merged).cloned().collect();
        for is_added in [false, true] {
            for position in 0..self.columns.len() {
                let column = &self.columns[position];
                if column.name.is_empty() && column.is_added == is_added {
                    let name = unique(self.alias_of(column).unwrap_or(&column.own_name), |name| taken.contains(name));
                    taken.insert(name.clone());
                    self.columns[position].name = name;
                }
            }
        }
        Ok(())
    }
}

fn own_columns(source: &Source, all: &Columns) -> Vec<Column> {
    let column = |&id: &ColumnId| Column {
        id,
        own_name: label(&all[id].name).to_owned(),
        name: String::new(),
        is_added: source.added.contains(&id),
        positions: [None; 2],
    };
    source.columns.iter().map(column).collect()
}

fn join_columns(join: &Join, sides: &[NamedSource]) -> Vec<Column> {
    let mut columns = Vec::new();
    for merged in &join.merged {
        let positions = [0, 1].map(|side| sides[side].columns.iter().position(|it| it.id == merged.sides[side]));
        columns.push(Column {
            id: merged.id,
            own_name: merged.name.clone(),
            name: String::new(),
            is_added: false,
            positions,
        });
    }
    for (side, named) in sides.iter().enumerate() {
        for (position, column) in named.columns.iter().enumerate() {
            if join.merged.iter().all(|merged| merged.sides[side] != column.id) {
                let mut positions = [None; 2];
                positions[side] = Some(position);
                columns.push(Column { own_name: String::new(), name: String::new(), positions, ..*column });
            }
        }
    }
    columns
}

impl Deparser<'_> {
    /// Names the items of the innermost query, and brings their columns into sight.
    pub(crate) fn name_sources<'s>(&mut self, sources: &'s [Source]) -> Result<Vec<NamedSource<'s>>> {
        let mut all = sources.iter().map(|source| self.name_relations(source)).collect::<Result<Vec<_>>>()?;
        let mut reserved = all.iter().any(NamedSource::has_bare_column).then(Vec::new);
        all.iter_mut().try_for_each(|named| named.name_merged(&[], &mut reserved))?;
        for named in &mut all {
            named.name_others(reserved.as_deref().unwrap_or_default())?;
            self.define_columns(named)?;
        }
        Ok(all)
    }

    /// Takes a name for a relation of the innermost query.
    pub(crate) fn claim_name(&mut self, stem: &str) -> Rc<str> {
        let name = unique(stem, |name| self.scopes.iter().any(|scope| scope.relations.iter().any(|it| it == name)));
        self.scopes.last_mut().expect("a query has a scope").relations.push(name.clone());
        name.into()
    }

    fn name_relations<'s>(&mut self, source: &'s Source) -> Result<NamedSource<'s>> {
        base::stack::check()?;
        let mut named = NamedSource {
            source,
            name: None,
            columns: own_columns(source, self.columns),
            sides: Vec::new(),
            using_alias: None,
        };
        let own_name = match &source.kind {
            SourceKind::Table(row) => Some(row.table.name.as_str()),
            SourceKind::Subquery(_) => Some("unnamed_subquery"),
            SourceKind::Cte(_) | SourceKind::Functions { .. } | SourceKind::JsonTable(_) => source.name.as_deref(),
            SourceKind::Join(join) => {
                named.sides = join.sides.iter().map(|side| self.name_relations(side)).collect::<Result<_>>()?;
                named.columns = join_columns(join, &named.sides);
                named.using_alias = join.using_alias.as_ref().map(|(alias, _)| self.claim_name(alias));
                None
            }
        };
        named.name = source.alias.as_deref().or(own_name).map(|name| self.claim_name(name));
        Ok(named)
    }

    /// Has the item's columns written as they are seen from outside it.
    pub(crate) fn define_columns(&mut self, named: &NamedSource) -> Result<()> {
        base::stack::check()?;
        let Some(name) = &named.name else { return self.define_join_inputs(named) };
        if let SourceKind::Table(row) = &named.source.kind {
            self.define_row(row, name, false);
        } else {
            self.define(named.source.handle, ColumnSource::column(name, "*"));
        }
        for column in &named.columns {
            self.define(column.id, ColumnSource::column(name, &column.name));
        }
        Ok(())
    }

    /// Has a join's columns written as those of its sides, which is how its own condition sees them.
    pub(crate) fn define_join_inputs(&mut self, named: &NamedSource) -> Result<()> {
        let Some(join) = named.join() else { return Ok(()) };
        named.sides.iter().try_for_each(|side| self.define_columns(side))?;
        for (merged, column) in join.merged.iter().zip(&named.columns) {
            if !merged.sides.contains(&merged.id) {
                let name = column.own_name.clone();
                self.define(merged.id, ColumnSource::Column { relation: None, name, is_always_qualified: false });
            }
        }
        if let (Some((_, handle)), Some(alias)) = (&join.using_alias, &named.using_alias) {
            self.define(*handle, ColumnSource::column(alias, "*"));
        }
        Ok(())
    }
}
