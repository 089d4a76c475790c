//! The queries of TPC-H, beside PostgreSQL 18. Each must give PostgreSQL's answer.

use std::fmt::Display;

use sqltest::Connection;
use tpchgen::generators as rows;

use crate::pair::Pair;
use crate::report::Report;
use crate::table::{Table, figure};
use crate::threads::timed;
use crate::{Options, Result};

const SETTINGS: &str = "shared_buffers=4GB work_mem=128MB max_wal_size=4GB";

const TABLES: &str = "
    CREATE TABLE region (r_regionkey int, r_name char(25), r_comment varchar(152));
    CREATE TABLE nation (n_nationkey int, n_name char(25), n_regionkey int, n_comment varchar(152));
    CREATE TABLE part (p_partkey int, p_name varchar(55), p_mfgr char(25), p_brand char(10), p_type varchar(25), p_size int,
        p_container char(10), p_retailprice numeric(15, 2), p_comment varchar(23));
    CREATE TABLE supplier (s_suppkey int, s_name char(25), s_address varchar(40), s_nationkey int, s_phone char(15),
        s_acctbal numeric(15, 2), s_comment varchar(101));
    CREATE TABLE partsupp (ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost numeric(15, 2),
        ps_comment varchar(199));
    CREATE TABLE customer (c_custkey int, c_name varchar(25), c_address varchar(40), c_nationkey int, c_phone char(15),
        c_acctbal numeric(15, 2), c_mktsegment char(10), c_comment varchar(117));
    CREATE TABLE orders (o_orderkey int, o_custkey int, o_orderstatus char(1), o_totalprice numeric(15, 2), o_orderdate date,
        o_orderpriority char(15), o_clerk char(15), o_shippriority int, o_comment varchar(79));
    CREATE TABLE lineitem (l_orderkey int, l_partkey int, l_suppkey int, l_linenumber int, l_quantity numeric(15, 2),
        l_extendedprice numeric(15, 2), l_discount numeric(15, 2), l_tax numeric(15, 2), l_returnflag char(1),
        l_linestatus char(1), l_shipdate date, l_commitdate date, l_receiptdate date, l_shipinstruct char(25),
        l_shipmode char(10), l_comment varchar(44))";

const INDEXES: &str = "
    ALTER TABLE region ADD PRIMARY KEY (r_regionkey);
    ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
    ALTER TABLE part ADD PRIMARY KEY (p_partkey);
    ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);
    ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);
    ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
    ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
    ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber);
    CREATE INDEX ON partsupp (ps_suppkey);
    CREATE INDEX ON orders (o_custkey);
    CREATE INDEX ON lineitem (l_partkey, l_suppkey)";

/// The values that the specification gives for validating each query.
#[rustfmt::skip]
const PARAMETERS: [&str; 22] = [
    "90", "15|BRASS|EUROPE", "BUILDING|1995-03-15", "1993-07-01", "ASIA|1994-01-01", "1994-01-01|0.06|24",
    "FRANCE|GERMANY", "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", "green", "1993-10-01", "GERMANY|0.0001",
    "MAIL|SHIP|1994-01-01", "special|requests", "1995-09-01", "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", "Brand#23|MED BOX", "300", "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA", "SAUDI ARABIA", "13|31|23|29|30|18|17",
];

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (scale, pair) = (options.size(1.0, 0.01), Pair::new(options)?);
    let servers = pair.start(SETTINGS)?;
    let mut connections = [servers[0].1.connect()?, servers[1].1.connect()?];
    load(&mut connections, scale)?;

    let mut table = Table::new("TPC-H", "ms", "Query");
    for (number, query) in (1..).zip(PARAMETERS).map(|(number, values)| (number, text(number, values))) {
        // The first run warms the pool. Rows that tie may come in any order.
        let mut answers = [connections[0].query(&query)?, connections[1].query(&query)?];
        for lines in &mut answers {
            lines.sort_unstable();
        }
        if answers[0] != answers[1] {
            return Err(format!("query {number} has another answer than on PostgreSQL").into());
        }
        for _ in options.rounds() {
            for ((name, _), connection) in servers.iter().zip(&mut connections) {
                table.record(number, name, 1000.0 * timed(|| Ok(connection.require(&query)?))?);
            }
        }
    }
    let ratios = Vec::from_iter(table.ratios(1, 0));
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    report.method(&format!(
        "Data from `tpchgen` at scale {scale}, with primary keys and three further indexes. Both servers have `{SETTINGS}` \
         and their defaults otherwise, so PostgreSQL uses parallel workers. They give the same answers. It is not an audited result. Trunkline's speed as a \
         multiple of PostgreSQL's has a geometric mean of {}, and is {} at the least.",
        figure(mean),
        figure(ratios.iter().copied().fold(f64::INFINITY, f64::min)),
    ));
    report.table_and_bars(&table);
    Ok(())
}

fn text(number: i32, values: &str) -> String {
    let template =
        tpchgen::q_and_a::queries::query(number).unwrap_or_default().replace(":s", "").replace("day (3)", "day");
    let values: Vec<_> = values.split('|').collect();
    // From the last, so that :1 is not taken for the start of :10.
    values.iter().enumerate().rev().fold(template, |text, (at, value)| text.replace(&format!(":{}", at + 1), value))
}

fn load(connections: &mut [Connection], scale: f64) -> Result<()> {
    fn lines(rows: impl Iterator<Item = impl Display>) -> String {
        rows.map(|row| row.to_string().trim_end_matches('|').to_owned() + "\n").collect()
    }
    connections.iter_mut().try_for_each(|connection| connection.require(TABLES))?;
    for (table, data) in [
        ("region", lines(rows::RegionGenerator::new(scale, 1, 1).iter())),
        ("nation", lines(rows::NationGenerator::new(scale, 1, 1).iter())),
        ("part", lines(rows::PartGenerator::new(scale, 1, 1).iter())),
        ("supplier", lines(rows::SupplierGenerator::new(scale, 1, 1).iter())),
        ("partsupp", lines(rows::PartSuppGenerator::new(scale, 1, 1).iter())),
        ("customer", lines(rows::CustomerGenerator::new(scale, 1, 1).iter())),
        ("orders", lines(rows::OrderGenerator::new(scale, 1, 1).iter())),
        ("lineitem", lines(rows::LineItemGenerator::new(scale, 1, 1).iter())),
    ] {
        let copy = format!("COPY {table} FROM STDIN (DELIMITER '|')");
        connections.iter_mut().try_for_each(|connection| connection.copy(&copy, data.as_bytes()))?;
    }
    for sql in [INDEXES, "VACUUM ANALYZE", "CHECKPOINT"] {
        connections.iter_mut().try_for_each(|connection| connection.require(sql))?;
    }
    Ok(())
}
