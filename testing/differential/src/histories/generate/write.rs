//! Every route by which a row is written.

use std::rc::Rc;

use super::expr::Scope;
use super::{Action, Generator};
use crate::histories::catalog::{Column, Relation};
use crate::histories::step::{COPY_DATA, RowOrder, Step};

/// Tables start with the ids from 1 to this.
const FIRST_IDS: u64 = 5;

/// `first`, and then an item for each column, which the shrinker drops together with that column.
fn list(first: &str, columns: &[Column], mut item: impl FnMut(&Column) -> String) -> String {
    let mut text = first.to_owned();
    for column in columns {
        text += &format!("«{}:, {}»", column.name, item(column));
    }
    text
}

fn names(table: &Relation, columns: &[Column]) -> String {
    list(&table.id, columns, |column| column.name.clone())
}

impl Generator {
    fn target(&mut self) -> Option<Rc<Relation>> {
        if self.rng.one_in(4)
            && let Some(view) = self
                .relation_where(|view| view.relkind == 'v' && view.columns.iter().any(|it| it.name.starts_with('c')))
        {
            return Some(view);
        }
        self.table()
    }

    pub(super) fn plain_column(&mut self, table: &Relation) -> Option<Column> {
        let plain: Vec<_> = table.columns.iter().filter(|column| column.name.starts_with('c')).collect();
        self.choose(&plain).cloned()
    }

    /// Most of the plain columns, and seldom one that cannot be written.
    fn written_columns(&mut self, table: &Relation) -> Vec<Column> {
        let mut columns = table.columns.clone();
        columns.retain(|column| if column.name.starts_with('c') { !self.rng.one_in(7) } else { self.rng.one_in(40) });
        columns
    }

    fn old_id(&mut self) -> u64 {
        1 + self.rng.below(FIRST_IDS + 1)
    }

    fn new_id(&mut self) -> u64 {
        FIRST_IDS + self.rng.below(40)
    }

    fn stored_value(&mut self, column: &Column) -> String {
        match self.rng.below(14) {
            0 => "NULL".to_owned(),
            1 => "DEFAULT".to_owned(),
            2 => format!("{}{}", self.typed_value(column.kind), self.collate(column.kind, 2)),
            _ => self.value(column.kind),
        }
    }

    /// `INSERT ... VALUES`, with a row for each id.
    fn insertion(&mut self, table: &Relation, alias: &str, ids: &[u64]) -> String {
        let columns = self.written_columns(table);
        let mut sql = format!("INSERT INTO {}{alias} ({}) VALUES ", table.name, names(table, &columns));
        for (number, id) in ids.iter().enumerate() {
            let row = list(&id.to_string(), &columns, |column| self.stored_value(column));
            sql += &if number + 1 < ids.len() { format!("«:({row}), »") } else { format!("({row})") };
        }
        sql
    }

    fn returning(&mut self) -> String {
        let list = self.pick(&["*", "old.*, new.*", "old::text, new::text"]);
        self.sometimes(2, format!("RETURNING {list}"))
    }

    fn write(&mut self, label: &'static str, table: &Relation, text: String, order: RowOrder) {
        let is_extended = self.rng.one_in(3) && !text.contains(COPY_DATA) && !text.contains("$$");
        self.emit(Step { label, text, is_extended, order });
        self.earlier_writes.extend(self.steps.back().cloned());
        self.show(label, table);
    }

    pub(super) fn fill_tables(&mut self) -> Option<()> {
        for table in self.catalog.relations.clone().iter().filter(|table| table.is_table() && !table.is_partition) {
            for id in 1..=FIRST_IDS {
                let sql = self.insertion(table, "", &[id]);
                self.emit(Step::new("insert", sql));
            }
            self.show("insert", table);
        }
        Some(())
    }

    pub(super) fn insert(&mut self) -> Option<()> {
        let table = self.target()?;
        self.insert_into(&table);
        Some(())
    }

    pub(super) fn insert_into(&mut self, table: &Relation) {
        let ids: Vec<_> = (0..*self.rng.pick(&[1, 1, 2, 3])).map(|_| self.new_id()).collect();
        let sql = self.insertion(table, "", &ids) + &self.returning();
        self.write("insert", table, sql, RowOrder::Fixed);
    }

    /// A query whose columns suit `columns`, after an id. Its rows come in a fixed order if that could matter.
    fn rows_for(&mut self, columns: &[Column], must_be_ordered: bool) -> Option<String> {
        let source = self.relation_of("rpvm")?;
        let scope = Scope::qualified(&source, "s.");
        let id = format!("(s.{} + {})::int", source.id, self.rng.pick(&[0, 3, 10, 20, 50]));
        let items = list(&id, columns, |column| self.source(&scope, column.kind));
        let filter =
            if self.rng.one_in(2) { format!("s.{} = {}", source.id, self.old_id()) } else { self.condition(&scope) };
        let query = format!("SELECT {items} FROM {} s WHERE {filter}", source.name);
        if must_be_ordered || self.has_sequences() || self.rng.one_in(3) {
            return Some(format!("{query} ORDER BY s::text COLLATE \"C\""));
        }
        Some(query)
    }

    fn has_sequences(&self) -> bool {
        !self.catalog.sequences.is_empty()
    }

    pub(super) fn insert_select(&mut self) -> Option<()> {
        let table = self.target()?;
        let (columns, skips_conflicts) = (self.written_columns(&table), self.rng.one_in(3));
        let query = self.rows_for(&columns, skips_conflicts)?;
        let conflict = if skips_conflicts { "«: ON CONFLICT DO NOTHING»" } else { "" };
        let sql =
            format!("INSERT INTO {} ({}) {query}{conflict}{}", table.name, names(&table, &columns), self.returning());
        self.write("insert select", &table, sql, RowOrder::DecidesError);
        Some(())
    }

    fn assignments(&mut self, table: &Relation, scope: &Scope, prefix: &str) -> Option<String> {
        let (column, other, id) = (self.plain_column(table)?, self.plain_column(table)?, &table.id);
        let Column { name, kind } = &column;
        let mut text = match (self.rng.below(12), kind.names[0]) {
            (0, _) => format!("{id} = {prefix}{id} + {}", self.rng.pick(&[1, 10, 30])),
            (1, _) => format!("{name} = DEFAULT"),
            (2, _) => format!("({name}) = (SELECT {})", self.source(scope, kind)),
            (3..=5, "integer[]" | "text[]") => {
                format!("{name}[{}] = {}", 1 + self.rng.below(3), self.pick(&["'0'", "'2'", "'100'"]))
            }
            (3..=5, "@pair") => format!("{name}.s = {}", self.pick(&["'b'", "'long'"])),
            (3..=5, "jsonb") => format!("{name}['a'] = '2'"),
            (3..=5, _) => format!("{name} = {}", self.stored_value(&column)),
            _ => format!("{name} = {}", self.source(scope, kind)),
        };
        if other.name != *name && self.rng.one_in(2) {
            text += &format!("«:, {} = {}»", other.name, self.source(scope, other.kind));
        }
        Some(text)
    }

    /// A WHERE clause, and what the order of its rows may decide.
    fn selection(&mut self, table: &Relation) -> (String, RowOrder) {
        let filter = match self.rng.below(5) {
            0 | 1 => format!("{} = ‹{}›", table.id, self.old_id()),
            2 => format!("{} <= {}", table.id, self.old_id()),
            _ => self.condition(&Scope::of(table)),
        };
        // The shrinker must not change the filter, or the count would no longer fit it.
        let filter = filter.replace("«:", "").replace('»', "");
        (
            format!(" WHERE {filter}"),
            RowOrder::DecidesCollisions(format!("SELECT count(*) FROM {} WHERE {filter}", table.name)),
        )
    }

    pub(super) fn update(&mut self) -> Option<()> {
        let table = self.target()?;
        let (assignments, (filter, order)) =
            (self.assignments(&table, &Scope::of(&table), "")?, self.selection(&table));
        let sql = format!(
            "UPDATE{} {} SET {assignments}{filter}{}",
            self.sometimes(20, "ONLY"),
            table.name,
            self.returning()
        );
        self.write("update", &table, sql, order);
        Some(())
    }

    pub(super) fn delete(&mut self) -> Option<()> {
        let table = self.target()?;
        let (filter, order) = self.selection(&table);
        let sql = format!("DELETE FROM {}{filter}{}", table.name, self.returning());
        self.write("delete", &table, sql, order);
        Some(())
    }

    /// The other side has one row for each id, so it does not matter which partner a row meets.
    pub(super) fn write_with_join(&mut self) -> Option<()> {
        let (table, other) = (self.target()?, self.relation_of("rpvm")?);
        let (Relation { name, id, .. }, Relation { name: other_name, id: other_id, .. }) = (&*table, &*other);
        let source = format!(
            "(SELECT DISTINCT ON ({other_id}) * FROM {other_name} o ORDER BY {other_id}, o::text COLLATE \"C\") s"
        );
        let mut scope = Scope::qualified(&other, "s.");
        scope.columns.extend(Scope::qualified(&table, "t.").columns);
        let filter = format!("s.{other_id} = t.{id} + {} AND t.{id} <= {}", self.rng.below(2), self.old_id());
        let order = RowOrder::DecidesCollisions(format!("SELECT count(*) FROM {name} t, {source} WHERE {filter}"));
        let returning = self.sometimes(2, "RETURNING t.*");
        let sql = match self.rng.one_in(4) {
            true => format!("DELETE FROM {name} t USING {source} WHERE {filter}{returning}"),
            false => format!(
                "UPDATE {name} t SET {} FROM {source} WHERE {filter}{returning}",
                self.assignments(&table, &scope, "t.")?
            ),
        };
        self.write("join write", &table, sql, order);
        Some(())
    }

    /// Rows that pass through a variable, a cursor or an exception handler.
    pub(super) fn write_in_block(&mut self) -> Option<()> {
        let table = self.table()?;
        let (Relation { name, id, .. }, column) = (&*table, self.plain_column(&table)?);
        let query = format!("SELECT * FROM {name} o WHERE {id} = {}", self.old_id());
        let (field, value) = (&column.name, self.source(&Scope::qualified(&table, "r."), column.kind));
        let columns = self.written_columns(&table);
        let fields = list(&format!("r.{id} + 20"), &columns, |column| format!("r.{}", column.name));
        let insert = format!("INSERT INTO {name} ({}) VALUES ({fields})", names(&table, &columns));
        let (write, order) = match self.rng.below(3) {
            0 => (format!("UPDATE {name} SET {field} = r.{field} WHERE CURRENT OF c"), " FOR UPDATE"),
            1 => (
                format!("BEGIN {insert}; EXCEPTION WHEN integrity_constraint_violation THEN NULL; END"),
                " ORDER BY o::text COLLATE \"C\"",
            ),
            _ => (insert, " ORDER BY o::text COLLATE \"C\""),
        };
        if write.contains("EXCEPTION") && self.has_sequences() {
            return None;
        }
        let sql = format!(
            "DO $$DECLARE r {}; c CURSOR FOR {query}{order}; BEGIN OPEN c; LOOP FETCH c INTO r; EXIT WHEN NOT FOUND; \
            «:r.{field} := {value}; »{write}; END LOOP; CLOSE c; END$$",
            if self.rng.one_in(2) { "record" } else { name }
        );
        self.write("block", &table, sql, RowOrder::DecidesCollisions(format!("SELECT count(*) FROM ({query}) o")));
        Some(())
    }

    pub(super) fn upsert(&mut self) -> Option<()> {
        let table = self.target()?;
        let unique: Vec<_> = table.indexes.iter().filter(|index| index.is_unique).collect();
        let arbiter = match self.choose(&unique) {
            Some(index) if table.constraints.contains(&index.name) && self.rng.one_in(4) => {
                format!("ON CONSTRAINT {}", index.name)
            }
            Some(index) => {
                let keys: Vec<_> = index.keys.iter().map(|key| key.name.as_str()).collect();
                let filter =
                    if index.predicate.is_empty() { String::new() } else { format!(" WHERE {}", index.predicate) };
                format!("({}){filter}", keys.join(", "))
            }
            None if table.is_table() => return self.insert(),
            None => format!("({})", table.id),
        };
        let mut scope = Scope::qualified(&table, "t.");
        scope.columns.extend(Scope::qualified(&table, "excluded.").columns);
        let action = match self.rng.below(5) {
            0 => "DO NOTHING".to_owned(),
            1 => format!("{arbiter} DO NOTHING"),
            _ => {
                let filter = format!("WHERE {}", self.lenient_condition(&scope));
                format!(
                    "{arbiter} DO UPDATE SET {}{}",
                    self.assignments(&table, &scope, "t.")?,
                    self.sometimes(3, filter)
                )
            }
        };
        let ids: Vec<_> = (0..*self.rng.pick(&[1, 1, 2])).map(|_| self.old_id()).collect();
        let sql = format!("{} ON CONFLICT {action}{}", self.insertion(&table, " AS t", &ids), self.returning());
        self.write("upsert", &table, sql, RowOrder::Fixed);
        Some(())
    }

    pub(super) fn merge(&mut self) -> Option<()> {
        let table = self.target()?;
        let (Relation { name, id, .. }, columns) = (&*table, self.written_columns(&table));
        // The join decides the order in which rows are inserted, and so which draws what from a sequence.
        let mut ids = vec![self.old_id()];
        if !self.has_sequences() && self.rng.one_in(2) {
            ids.push(self.new_id());
        }
        let rows: Vec<_> = ids
            .iter()
            .map(|id| format!("({})", list(&id.to_string(), &columns, |it| self.typed_value(it.kind))))
            .collect();
        let source = Relation { id: id.clone(), columns: columns.clone(), ..Relation::default() };
        let (own, mut scope) = (Scope::qualified(&table, "t."), Scope::qualified(&source, "s."));
        scope.columns.extend(own.columns.clone());
        let listed = names(&table, &columns);
        let mut sql = format!("MERGE INTO {name} t USING (VALUES {}) s ({listed}) ON t.{id} = s.{id}", rows.join(", "));
        let (deletes, mut count) = (
            self.condition(&scope),
            format!("SELECT count(*) + {} FROM {name} WHERE {id} = {}", ids.len() - 1, ids[0]),
        );
        sql += &self.sometimes(3, format!("WHEN MATCHED AND {deletes} THEN DELETE"));
        sql += &format!("«: WHEN MATCHED THEN UPDATE SET {}»", self.assignments(&table, &scope, "t.")?);
        let values = list(&format!("s.{id}"), &columns, |it| {
            if self.rng.one_in(8) { "DEFAULT".to_owned() } else { format!("s.{}", it.name) }
        });
        sql += &format!("«: WHEN NOT MATCHED THEN INSERT ({listed}) VALUES ({values})»");
        if ids.len() > 1 {
            count = "SELECT 2".to_owned();
        }
        if self.rng.one_in(5) {
            let action = if self.rng.one_in(2) {
                "DELETE".to_owned()
            } else {
                format!("UPDATE SET {}", self.assignments(&table, &own, "t.")?)
            };
            // PostgreSQL 18 gives both of two such assignments in one MERGE the same subquery's row.
            let action = if action.contains("= (SELECT") && sql.contains("= (SELECT") { "DELETE" } else { &action };
            sql += &format!("«: WHEN NOT MATCHED BY SOURCE AND {} THEN {action}»", self.condition(&own));
            count = format!("SELECT count(*) + {} FROM {name}", ids.len());
        }
        sql += &self.sometimes(2, "RETURNING merge_action(), old.*, new.*");
        self.write("merge", &table, sql, RowOrder::DecidesCollisions(count));
        Some(())
    }

    pub(super) fn copy(&mut self) -> Option<()> {
        let table = self.target()?;
        let columns = self.written_columns(&table);
        let mut sql = format!("COPY {} ({}) {COPY_DATA}", table.name, names(&table, &columns));
        for _ in 0..1 + self.rng.below(3) {
            sql += &format!("«:{}", self.new_id());
            for column in &columns {
                let field = if self.rng.one_in(10) {
                    "\\N".to_owned()
                } else {
                    self.pick(column.kind.values).replace('\\', "\\\\")
                };
                sql += &format!("«{}:\t{field}»", column.name);
            }
            sql += "\n»";
        }
        // COPY may put off the index entries of some rows until it has read others.
        self.write("copy", &table, sql, RowOrder::DecidesError);
        Some(())
    }

    /// Rows that a function has labelled with the table's type, and that must be held to it all the same.
    pub(super) fn write_from_function(&mut self) -> Option<()> {
        let (table, function) = (self.table()?, self.new_name("f"));
        let (name, all) = (&table.name, &table.columns);
        let mut columns = all.clone();
        columns.retain(|column| column.name.starts_with('c'));
        let id = self.new_id().to_string();
        let row = list(&id, all, |column| self.typed_value(column.kind));
        let typed =
            list(&format!("{} int", table.id), all, |it| format!("{} {}", it.name, self.pick(it.kind.declarations)));
        let (returns, call) = match self.rng.below(4) {
            0 => ("SETOF record".to_owned(), format!("{function}() AS r ({typed})")),
            1 => (format!("TABLE ({typed})"), format!("{function}()")),
            _ => (format!("SETOF {name}"), format!("{function}()")),
        };
        let body = match self.rng.below(7) {
            0 => format!("sql AS $$SELECT {row}$$"),
            1 => format!("plpgsql AS $$BEGIN RETURN QUERY SELECT {row}; END$$"),
            2 => format!(
                "plpgsql AS $$BEGIN RETURN QUERY SELECT * FROM {name} r ORDER BY r::text COLLATE \"C\" LIMIT 1; END$$"
            ),
            3 if !returns.starts_with("TABLE") => format!("plpgsql AS $$BEGIN RETURN NEXT ROW({row}); END$$"),
            3 | 4 => {
                format!("plpgsql AS $$DECLARE r {name}; BEGIN SELECT {row} INTO r; RETURN QUERY SELECT r.*; END$$")
            }
            _ => String::new(),
        };
        let from = if !body.is_empty() {
            self.ddl("create function", format!("CREATE FUNCTION {function}() RETURNS {returns} LANGUAGE {body}"));
            call
        } else {
            let fields = list(&format!("'{}', {id}", table.id), all, |it| {
                format!("'{}', {}", it.name, self.typed_value(it.kind))
            });
            match self.rng.below(3) {
                0 => format!("jsonb_populate_record(NULL::{name}, jsonb_build_object({fields}))"),
                1 => format!("json_to_record(json_build_object({fields})) AS r ({typed})"),
                _ => format!("unnest(ARRAY[ROW({row})::{name}])"),
            }
        };
        let listed = names(&table, &columns);
        self.write(
            "insert from function",
            &table,
            format!("INSERT INTO {name} ({listed}) SELECT {listed} FROM {from}"),
            RowOrder::Fixed,
        );
        Some(())
    }

    /// Keeps a write as a routine or a prepared statement, to be run now and after later changes.
    pub(super) fn write_in_routine(&mut self) -> Option<()> {
        let (table, routine) = (self.target()?, self.new_name("f"));
        let (statement, order) = if self.rng.one_in(2) {
            let id = self.new_id();
            (self.insertion(&table, "", &[id]), RowOrder::Fixed)
        } else {
            let (filter, order) = self.selection(&table);
            (format!("UPDATE {} SET {}{filter}", table.name, self.assignments(&table, &Scope::of(&table), "")?), order)
        };
        let procedure = format!("CREATE PROCEDURE {routine}() LANGUAGE");
        let (definition, call) = match self.rng.below(5) {
            0 => (format!("PREPARE {routine} AS {statement}"), format!("EXECUTE {routine}")),
            1 => (format!("{procedure} sql AS $${statement}$$"), format!("CALL {routine}()")),
            2 => (format!("{procedure} plpgsql AS $$BEGIN {statement}; END$$"), format!("CALL {routine}()")),
            _ => (format!("{procedure} sql BEGIN ATOMIC {statement}; END"), format!("CALL {routine}()")),
        };
        self.ddl("create routine", definition);
        self.write("routine", &table, call, order);
        Some(())
    }

    pub(super) fn move_rows(&mut self) -> Option<()> {
        let (from, to) = (self.target()?, self.target()?);
        // The two parts of one statement run in no fixed order, so they must not meet in a table.
        if from.name == to.name || !from.is_table() || !to.is_table() || from.is_partition || to.is_partition {
            return None;
        }
        let ((filter, order), columns) = (self.selection(&from), self.written_columns(&to));
        let scope = Scope::qualified(&from, "s.");
        let items = list(&format!("s.{} + 10", from.id), &columns, |column| self.source(&scope, column.kind));
        let sql = format!(
            "WITH s AS (DELETE FROM {}{filter} RETURNING *) INSERT INTO {} ({}) SELECT {items} FROM s ORDER BY s::text COLLATE \"C\"",
            from.name,
            to.name,
            names(&to, &columns)
        );
        self.write("move rows", &to, sql, order);
        Some(())
    }

    pub(super) fn repeat(&mut self) -> Option<()> {
        let step = self.choose(&self.earlier_writes.clone())?;
        self.steps.push_back(step);
        Some(())
    }

    pub(super) fn write_as_visitor(&mut self) -> Option<()> {
        self.relation_where(|table| !table.policies.is_empty())?;
        let grant = format!(
            "GRANT ALL ON SCHEMA {0} TO visitor; GRANT ALL ON ALL TABLES IN SCHEMA {0} TO visitor«:; GRANT ALL ON ALL SEQUENCES IN SCHEMA {0} TO visitor»",
            self.schema
        );
        self.emit(Step::new("grant", grant));
        self.emit(Step::new("set", "SET ROLE visitor".to_owned()));
        const WRITES: &[Action] = &[
            Generator::insert,
            Generator::update,
            Generator::update,
            Generator::delete,
            Generator::upsert,
            Generator::merge,
            Generator::read,
        ];
        for _ in 0..4 {
            self.rng.pick(WRITES)(self);
        }
        self.emit(Step::new("set", "RESET ROLE".to_owned()));
        Some(())
    }
}
