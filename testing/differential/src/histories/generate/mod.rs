//! Makes up a history, one action at a time. An action looks at the catalog and queues a few steps. It need not be
//! valid: a step that fails must fail alike on both servers.

mod alter;
mod create;
mod expr;
mod helpers;
mod read;
mod write;

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use base::Rng;
use sqltest::Connection;

use super::catalog::{Catalog, Relation};
use super::kinds::{KINDS, Kind, TEXT};
use super::lab::schema_of;
use super::step::{RowOrder, Step};

/// It returns `None` if the schema has nothing for it to work on.
type Action = fn(&mut Generator) -> Option<()>;

/// What a new schema gets besides its tables, each with its weight.
const FURNISHINGS: &[(u64, Action)] = &[
    (8, Generator::create_index),
    (4, Generator::create_view),
    (4, Generator::create_trigger),
    (2, Generator::create_policy),
    (2, Generator::add_foreign_key),
    (1, Generator::create_materialized_view),
];

const ACTIONS: &[(u64, Action)] = &[
    (10, Generator::insert),
    (6, Generator::insert_select),
    (12, Generator::update),
    (4, Generator::delete),
    (7, Generator::upsert),
    (5, Generator::merge),
    (3, Generator::copy),
    (4, Generator::write_from_function),
    (3, Generator::write_in_routine),
    (2, Generator::move_rows),
    (4, Generator::write_with_join),
    (2, Generator::write_in_block),
    (1, Generator::change_inheritance),
    (3, Generator::repeat),
    (14, Generator::read),
    (3, Generator::choose_scans),
    (12, Generator::alter_table),
    (3, Generator::rename),
    (3, Generator::alter_helper),
    (3, Generator::replace_function),
    (1, Generator::create_cast),
    (2, Generator::change_setting),
    (2, Generator::attach_or_detach),
    (3, Generator::maintain),
    (1, Generator::drop_something),
    (6, Generator::furnish),
    (4, Generator::control_transaction),
    (4, Generator::write_as_visitor),
];

pub struct Generator {
    rng: Rng,
    schema: String,
    /// Half the columns are of this family, so that its features meet each other often.
    theme: &'static Kind,
    catalog: Catalog,
    /// Whether a step may have changed the schema since the catalog was read.
    is_catalog_stale: bool,
    actions: VecDeque<Action>,
    steps: VecDeque<Step>,
    last_label: &'static str,
    /// The last number that went into a name.
    names: u32,
    in_transaction: bool,
    /// An index may hold keys that its function no longer gives. What a read through it finds is then undefined.
    has_stale_keys: bool,
    /// Writes that may be run again, when their plans are cached and perhaps outdated.
    earlier_writes: Vec<Step>,
    /// Where each partition was first attached.
    placements: Vec<alter::Placement>,
}

impl Generator {
    pub fn new(seed: u64, postgres: &mut Connection) -> io::Result<Generator> {
        Catalog::prepare(postgres)?;
        let mut rng = Rng::new(seed).fork();
        let mut actions = VecDeque::<Action>::new();
        for _ in 0..*rng.pick(&[1, 1, 2, 2, 3]) {
            actions.push_back(Generator::create_table);
        }
        for _ in 0..1 + rng.below(4) {
            actions.push_back(Generator::furnish);
        }
        actions.push_back(Generator::fill_tables);
        for _ in 0..10 + rng.below(20) {
            actions.push_back(weighted(&mut rng, ACTIONS));
        }
        actions.extend([Generator::commit as Action, Generator::read_everything]);
        let theme = if rng.one_in(3) { TEXT } else { any_kind(&mut rng) };
        Ok(Generator {
            theme,
            rng,
            schema: schema_of(seed),
            catalog: Catalog::default(),
            is_catalog_stale: false,
            actions,
            steps: VecDeque::new(),
            last_label: "",
            names: 0,
            in_transaction: false,
            has_stale_keys: false,
            earlier_writes: Vec::new(),
            placements: Vec::new(),
        })
    }

    /// `has_failed` tells how the previous step ended.
    pub fn next(&mut self, postgres: &mut Connection, has_failed: bool) -> io::Result<Option<Step>> {
        if has_failed && self.last_label != "setval" {
            self.level_sequences();
        }
        while self.steps.is_empty() {
            let Some(action) = self.actions.pop_front() else { return Ok(None) };
            if self.is_catalog_stale {
                self.catalog = Catalog::read(postgres)?;
                self.is_catalog_stale = false;
            }
            self.in_transaction = postgres.in_transaction();
            action(self);
        }
        self.last_label = self.steps[0].label;
        Ok(self.steps.pop_front())
    }

    /// How many values a failed statement has drawn from a sequence is unspecified.
    fn level_sequences(&mut self) {
        for sequence in &self.catalog.sequences {
            self.names += 1;
            let sql = format!("SELECT setval(to_regclass('{sequence}'), {})", self.names * 20);
            self.steps.push_front(Step::new("setval", sql));
        }
    }

    fn furnish(&mut self) -> Option<()> {
        weighted(&mut self.rng, FURNISHINGS)(self)
    }

    fn control_transaction(&mut self) -> Option<()> {
        let sql = match self.in_transaction {
            false => self.pick(&["BEGIN", "BEGIN; SAVEPOINT a", "BEGIN; SET CONSTRAINTS ALL DEFERRED"]),
            true => self.pick(&[
                "COMMIT",
                "ROLLBACK",
                "SAVEPOINT a",
                "ROLLBACK TO a",
                "ROLLBACK TO a",
                "SET CONSTRAINTS ALL IMMEDIATE",
            ]),
        };
        for statement in sql.split("; ") {
            self.ddl("transaction", statement.to_owned());
        }
        // A transaction is short, so that several fit in a history.
        let turn = self.rng.index(5).min(self.actions.len().saturating_sub(2));
        if !matches!(sql, "COMMIT" | "ROLLBACK") && turn > 0 {
            self.actions.insert(turn, Generator::control_transaction);
        }
        Some(())
    }

    fn commit(&mut self) -> Option<()> {
        if self.in_transaction {
            self.ddl("transaction", "COMMIT".to_owned());
        }
        Some(())
    }

    fn change_setting(&mut self) -> Option<()> {
        let setting = self.pick(&[
            "timezone = 'Asia/Tokyo'",
            "timezone = 'America/Los_Angeles'",
            "timezone = 'Europe/Berlin'",
            "timezone = 'UTC'",
            "intervalstyle = iso_8601",
            "datestyle = 'SQL, DMY'",
            "bytea_output = escape",
            "extra_float_digits = 0",
        ]);
        self.has_stale_keys = true;
        self.emit(Step::new("set", format!("SET {setting}")));
        Some(())
    }

    /// Queues a step that may change the schema.
    fn ddl(&mut self, label: &'static str, text: String) {
        self.is_catalog_stale = true;
        self.emit(Step { order: RowOrder::DecidesError, ..Step::new(label, text) });
    }

    fn emit(&mut self, mut step: Step) {
        step.text = self.resolve_helpers(step.text);
        if let RowOrder::DecidesCollisions(count) = step.order {
            step.order = RowOrder::DecidesCollisions(self.resolve_helpers(count));
        }
        self.steps.push_back(step);
    }

    fn new_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        self.rng.pick::<&str>(choices)
    }

    fn choose<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        choices.get(self.rng.index(choices.len())).cloned()
    }

    /// The text as a fragment that the shrinker may drop, once in `odds` times, and otherwise nothing.
    fn sometimes(&mut self, odds: u64, text: impl AsRef<str>) -> String {
        if self.rng.one_in(odds) { format!("«: {}»", text.as_ref()) } else { String::new() }
    }

    fn relation_where(&mut self, is_wanted: impl Fn(&Relation) -> bool) -> Option<Rc<Relation>> {
        let wanted: Vec<_> = self.catalog.relations.iter().filter(|relation| is_wanted(relation)).cloned().collect();
        self.choose(&wanted)
    }

    /// Partitions outnumber their parents, so they mostly stay out of the draw.
    fn relation_of(&mut self, relkinds: &str) -> Option<Rc<Relation>> {
        let with_partitions = self.rng.one_in(4);
        self.relation_where(|relation| {
            relkinds.contains(relation.relkind) && (with_partitions || !relation.is_partition)
        })
    }

    fn table(&mut self) -> Option<Rc<Relation>> {
        self.relation_of("rp")
    }
}

fn any_kind(rng: &mut Rng) -> &'static Kind {
    weighted(rng, &Vec::from_iter(KINDS.iter().map(|kind| (kind.weight, kind))))
}

fn weighted<T: Copy>(rng: &mut Rng, choices: &[(u64, T)]) -> T {
    let mut draw = rng.below(choices.iter().map(|(weight, _)| weight).sum());
    for &(weight, choice) in choices {
        if draw < weight {
            return choice;
        }
        draw -= weight;
    }
    unreachable!("the draw is below the sum of the weights")
}
