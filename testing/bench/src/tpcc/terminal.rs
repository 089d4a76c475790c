//! The five transactions (clauses 2.4 to 2.8), at READ COMMITTED. Statements that do not depend on each other share a
//! round trip. Rows are locked in one order everywhere, so nothing deadlocks.

use sqltest::{Connection, Rows};

use super::random::{Random, SOUGHT_NAMES};
use super::{DISTRICTS, ITEMS};
use crate::Result;

pub struct Terminal {
    server: Connection,
    random: Random,
    warehouses: u32,
    home: u32,
    /// The district whose stock level this terminal looks at.
    own_district: u32,
    /// The New-Order transactions that were committed.
    pub new_orders: u64,
}

struct Line {
    item: u32,
    supplier: u32,
    quantity: u32,
}

/// The first value of a statement's answer.
fn first(rows: &Rows) -> Result<&String> {
    Ok(rows.first().and_then(|row| row.first()).ok_or("a statement of TPC-C found no row")?)
}

impl Terminal {
    pub fn new(mut server: Connection, number: u32, warehouses: u32, seed: u64) -> Result<Terminal> {
        for statement in include_str!("statements.sql").split_terminator(";\n") {
            let (name, sql) = statement.split_once(": ").ok_or("a statement has no name")?;
            server.prepare(name.trim(), sql)?;
        }
        let home = 1 + number % warehouses;
        let own_district = 1 + number / warehouses % DISTRICTS;
        Ok(Terminal {
            server,
            random: Random::new(seed << 32 | u64::from(number)),
            warehouses,
            home,
            own_district,
            new_orders: 0,
        })
    }

    /// Runs one transaction, drawn from the standard mix.
    pub fn transact(&mut self) -> Result<()> {
        let district = self.random.between(1, DISTRICTS);
        self.server.queue("begin", &[]);
        let ending = match self.random.between(1, 100) {
            ..=45 => match self.new_order(district)? {
                true => "commit",
                false => "rollback",
            },
            46..=88 => self.payment(district).map(|()| "commit")?,
            89..=92 => self.order_status(district).map(|()| "commit")?,
            93..=96 => self.delivery().map(|()| "commit")?,
            97.. => self.stock_level().map(|()| "commit")?,
        };
        self.server.queue(ending, &[]);
        Ok(self.server.sync().map(drop)?)
    }

    /// The home warehouse, or by this chance in a hundred another.
    fn warehouse(&mut self, remote_percent: u32) -> u32 {
        if self.warehouses == 1 || !self.random.percent(remote_percent) {
            return self.home;
        }
        1 + (self.home - 1 + self.random.between(1, self.warehouses - 1)) % self.warehouses
    }

    fn order_lines(&mut self) -> Vec<Line> {
        let count = self.random.between(5, 15);
        let line =
            |_| Line { item: self.random.item(), supplier: self.warehouse(1), quantity: self.random.between(1, 10) };
        let mut lines = Vec::from_iter((0..count).map(line));
        if self.random.percent(1) {
            lines[0].item = ITEMS + 1;
        }
        lines.sort_by_key(|line| (line.item, line.supplier));
        lines
    }

    /// False if an item does not exist, as in one order of a hundred.
    fn new_order(&mut self, district: u32) -> Result<bool> {
        let home = self.home;
        let customer = self.random.customer();
        let lines = self.order_lines();
        self.server.queue("rates", &[&home, &district, &customer]);
        self.server.queue("number_order", &[&home, &district]);
        for Line { item, supplier, quantity } in &lines {
            self.server.queue("item", &[item]);
            self.server.queue("take_stock", &[supplier, item, quantity, &u8::from(*supplier != home), &district]);
        }
        let answers = self.server.sync()?;
        let [_begin, _rates, order, for_lines @ ..] = &answers[..] else { return Err("answers are missing".into()) };

        let order = first(order)?;
        let is_local = u8::from(lines.iter().all(|line| line.supplier == home));
        self.server.queue("add_order", &[&home, &district, order, &customer, &lines.len(), &is_local]);
        self.server.queue("add_new_order", &[&home, &district, order]);
        for ((number, line), [item, stock]) in (1..).zip(&lines).zip(for_lines.as_chunks().0) {
            if line.item > ITEMS && item.is_empty() {
                return Ok(false);
            }
            let (Line { item: id, supplier, quantity }, price, note) = (line, first(item)?, first(stock)?);
            self.server.queue("add_line", &[&home, &district, order, &number, id, supplier, quantity, price, note]);
        }
        self.new_orders += 1;
        Ok(true)
    }

    /// Picks a customer, more often by name than by number. It sends what is queued, and gives those answers too.
    fn find_customer(&mut self, warehouse: u32, district: u32) -> Result<(String, Vec<Rows>)> {
        if self.random.percent(40) {
            return Ok((self.random.customer().to_string(), self.server.sync()?));
        }
        self.server.queue("namesakes", &[&warehouse, &district, &self.random.last_name(SOUGHT_NAMES)]);
        let mut answers = self.server.sync()?;
        let mut namesakes = answers.pop().filter(|rows| !rows.is_empty()).ok_or("no customer has the name")?;
        Ok((namesakes.swap_remove((namesakes.len() - 1) / 2).remove(0), answers))
    }

    fn payment(&mut self, district: u32) -> Result<()> {
        let home = self.home;
        let amount = self.random.decimal(100, 500_000, 2);
        let their_warehouse = self.warehouse(15);
        let their_district = if their_warehouse == home { district } else { self.random.between(1, DISTRICTS) };
        self.server.queue("pay_warehouse", &[&home, &amount]);
        self.server.queue("pay_district", &[&home, &district, &amount]);
        let (customer, answers) = self.find_customer(their_warehouse, their_district)?;

        let note = format!("{customer} {their_district} {their_warehouse} {district} {home} {amount} ");
        let names = format!("{}    {}", first(&answers[1])?, first(&answers[2])?);
        self.server.queue("pay_customer", &[&their_warehouse, &their_district, &customer, &amount, &note]);
        self.server
            .queue("add_history", &[&their_warehouse, &their_district, &customer, &home, &district, &amount, &names]);
        Ok(())
    }

    fn order_status(&mut self, district: u32) -> Result<()> {
        let (home, (customer, _)) = (self.home, self.find_customer(self.home, district)?);
        self.server.queue("balance", &[&home, &district, &customer]);
        self.server.queue("last_order", &[&home, &district, &customer]);
        let answers = self.server.sync()?;
        self.server.queue("lines", &[&home, &district, first(&answers[1])?]);
        Ok(())
    }

    fn delivery(&mut self) -> Result<()> {
        let (home, carrier) = (self.home, self.random.between(1, 10));
        for district in 1..=DISTRICTS {
            self.server.queue("oldest_order", &[&home, &district]);
        }
        let oldest = self.server.sync()?;
        let orders = Vec::from_iter(
            (1u32..).zip(&oldest[1..]).filter_map(|(district, rows)| Some((district, first(rows).ok()?))),
        );

        for (district, order) in &orders {
            self.server.queue("set_carrier", &[&home, district, order, &carrier]);
            for statement in ["remove_new_order", "deliver_lines", "order_total"] {
                self.server.queue(statement, &[&home, district, order]);
            }
        }
        let answers = self.server.sync()?;
        for ((district, _), [customer, _, _, total]) in orders.iter().zip(answers.as_chunks().0) {
            self.server.queue("charge_customer", &[&home, district, first(customer)?, first(total)?]);
        }
        Ok(())
    }

    fn stock_level(&mut self) -> Result<()> {
        let home = self.home;
        let district = self.own_district;
        let threshold = self.random.between(10, 20);
        self.server.queue("next_order", &[&home, &district]);
        let answers = self.server.sync()?;
        self.server.queue("low_stock", &[&home, &district, first(&answers[1])?, &threshold]);
        Ok(())
    }
}
