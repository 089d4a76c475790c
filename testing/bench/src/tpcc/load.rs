//! The initial rows (clause 4.3.3.1). Every server gets the same.

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};

use sqltest::Connection;

use super::random::{LOADED_NAMES, Random, last_name};
use super::{CUSTOMERS, DISTRICTS, FIRST_NEW_ORDER, ITEMS};
use crate::Result;

const LOADED_AT: &str = "2026-01-01 00:00:00";
const NULL: &str = r"\N";

/// For each table, lines for COPY.
#[derive(Default)]
struct Lines(BTreeMap<&'static str, String>);

impl Lines {
    fn add(&mut self, table: &'static str, line: Arguments<'_>) {
        writeln!(self.0.entry(table).or_default(), "{line}").expect("memory takes any write");
    }
}

pub fn load(server: &mut Connection, warehouses: u32) -> Result<()> {
    let mut random = Random::new(1);
    server.require(include_str!("tables.sql"))?;
    for id in 0..=warehouses {
        let lines = if id == 0 { items(&mut random) } else { warehouse(id, &mut random) };
        for (table, data) in lines.0 {
            server.copy(&format!("COPY {table} FROM STDIN"), data.as_bytes())?;
        }
    }
    Ok([include_str!("indexes.sql"), "VACUUM ANALYZE", "CHECKPOINT"]
        .into_iter()
        .try_for_each(|sql| server.require(sql))?)
}

fn items(random: &mut Random) -> Lines {
    let mut lines = Lines::default();
    for item in 1..=ITEMS {
        let image = random.between(1, 10_000);
        let name = random.letters(14, 24);
        let price = random.decimal(100, 10_000, 2);
        lines.add("item", format_args!("{item}\t{image}\t{name}\t{price}\t{}", random.description()));
    }
    lines
}

/// A name, an address and a rate of tax.
fn premises(random: &mut Random) -> String {
    format!("{}\t{}\t{}", random.letters(6, 10), random.address(), random.decimal(0, 2000, 4))
}

fn warehouse(id: u32, random: &mut Random) -> Lines {
    let mut lines = Lines::default();
    lines.add("warehouse", format_args!("{id}\t{}\t300000", premises(random)));
    for item in 1..=ITEMS {
        let (quantity, notes) = (random.between(10, 100), [(); 10].map(|()| random.letters(24, 24)).join("\t"));
        lines.add("stock", format_args!("{id}\t{item}\t{quantity}\t{notes}\t0\t0\t0\t{}", random.description()));
    }
    for district in (1..=DISTRICTS).map(|district| format!("{id}\t{district}")) {
        lines.add("district", format_args!("{district}\t{}\t30000\t{}", premises(random), CUSTOMERS + 1));
        add_customers(&district, random, &mut lines);
        add_orders(id, &district, random, &mut lines);
    }
    lines
}

fn add_customers(district: &str, random: &mut Random, lines: &mut Lines) {
    for id in 1..=CUSTOMERS {
        let last = if id <= 1000 { last_name(id - 1) } else { random.last_name(LOADED_NAMES) };
        let person = format!("{}\tOE\t{last}\t{}\t{}", random.letters(8, 16), random.address(), random.digits(16));
        let credit = if random.percent(10) { "BC" } else { "GC" };
        let discount = random.decimal(0, 5000, 4);
        let account = format!("{LOADED_AT}\t{credit}\t50000\t{discount}\t-10\t10\t1\t0");
        lines.add("customer", format_args!("{district}\t{id}\t{person}\t{account}\t{}", random.letters(300, 500)));
        lines.add("history", format_args!("{district}\t{id}\t{district}\t{LOADED_AT}\t10\t{}", random.letters(12, 24)));
    }
}

fn add_orders(warehouse: u32, district: &str, random: &mut Random, lines: &mut Lines) {
    let mut customers = Vec::from_iter(1..=CUSTOMERS);
    random.shuffle(&mut customers);
    for (id, customer) in (1..).zip(customers) {
        let (count, is_new) = (random.between(5, 15), id >= FIRST_NEW_ORDER);
        let (carrier, delivered) =
            if is_new { (NULL.to_owned(), NULL) } else { (random.between(1, 10).to_string(), LOADED_AT) };
        lines.add("orders", format_args!("{district}\t{id}\t{customer}\t{LOADED_AT}\t{carrier}\t{count}\t1"));
        if is_new {
            lines.add("new_order", format_args!("{district}\t{id}"));
        }
        for number in 1..=count {
            let (item, note) = (random.between(1, ITEMS), random.letters(24, 24));
            let amount = if is_new { random.decimal(1, 999_999, 2) } else { "0".to_owned() };
            let line = format!("{item}\t{warehouse}\t{delivered}\t5\t{amount}\t{note}");
            lines.add("order_line", format_args!("{district}\t{id}\t{number}\t{line}"));
        }
    }
}
