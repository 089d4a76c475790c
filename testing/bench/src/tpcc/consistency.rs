//! The consistency conditions (clause 3.3.2).

use super::{CUSTOMERS, FIRST_NEW_ORDER};
use crate::Result;
use crate::server::Server;

const DELIVERED: &str = "(SELECT o_w_id, o_d_id, o_c_id, sum(ol_amount) AS delivered FROM orders
    JOIN order_line ON (ol_w_id, ol_d_id, ol_o_id) = (o_w_id, o_d_id, o_id) WHERE ol_delivery_d IS NOT NULL GROUP BY 1, 2, 3) d
    ON (o_w_id, o_d_id, o_c_id) = (c_w_id, c_d_id, c_id)";

/// For each condition in turn, the FROM and WHERE of the rows that break it.
fn breaches() -> [String; 12] {
    let of_district = |prefix| format!("WHERE ({prefix}_w_id, {prefix}_d_id) = (d_w_id, d_id)");
    let [of_orders, of_new, of_lines, of_history, of_customers] = ["o", "no", "ol", "h", "c"].map(of_district);
    [
        "warehouse WHERE w_ytd IS DISTINCT FROM (SELECT sum(d_ytd) FROM district WHERE d_w_id = w_id)".to_owned(),
        format!(
            "district WHERE d_next_o_id - 1 IS DISTINCT FROM (SELECT max(o_id) FROM orders {of_orders})
             OR d_next_o_id - 1 <> (SELECT max(no_o_id) FROM new_order {of_new})"
        ),
        format!("district WHERE (SELECT max(no_o_id) - min(no_o_id) + 1 - count(*) FROM new_order {of_new}) <> 0"),
        format!(
            "district WHERE (SELECT sum(o_ol_cnt) FROM orders {of_orders}) IS DISTINCT FROM (SELECT count(*) FROM order_line {of_lines})"
        ),
        "orders FULL JOIN new_order ON (no_w_id, no_d_id, no_o_id) = (o_w_id, o_d_id, o_id)
         WHERE o_id IS NULL OR (o_carrier_id IS NULL) = (no_o_id IS NULL)"
            .to_owned(),
        "orders FULL JOIN (SELECT ol_w_id, ol_d_id, ol_o_id, count(*) FROM order_line GROUP BY 1, 2, 3) l
         ON (ol_w_id, ol_d_id, ol_o_id) = (o_w_id, o_d_id, o_id) WHERE o_ol_cnt IS DISTINCT FROM count"
            .to_owned(),
        "order_line JOIN orders ON (ol_w_id, ol_d_id, ol_o_id) = (o_w_id, o_d_id, o_id)
         WHERE (ol_delivery_d IS NULL) <> (o_carrier_id IS NULL)"
            .to_owned(),
        "warehouse WHERE w_ytd IS DISTINCT FROM (SELECT sum(h_amount) FROM history WHERE h_w_id = w_id)".to_owned(),
        format!("district WHERE d_ytd IS DISTINCT FROM (SELECT sum(h_amount) FROM history {of_history})"),
        format!(
            "customer LEFT JOIN {DELIVERED} LEFT JOIN (SELECT h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) AS paid FROM history GROUP BY 1, 2, 3) h
             ON (h_c_w_id, h_c_d_id, h_c_id) = (c_w_id, c_d_id, c_id) WHERE c_balance IS DISTINCT FROM coalesce(delivered, 0) - paid"
        ),
        // As it is written, the eleventh holds only until the first delivery.
        format!(
            "district WHERE (SELECT count(*) FROM orders {of_orders}) - (SELECT count(*) FROM new_order {of_new})
             <> {} + (SELECT sum(c_delivery_cnt) FROM customer {of_customers})",
            FIRST_NEW_ORDER - 1
        ),
        format!("customer LEFT JOIN {DELIVERED} WHERE c_balance + c_ytd_payment IS DISTINCT FROM coalesce(delivered, 0)"),
    ]
}

/// Also checks that the database has just the `new_orders` that the terminals have committed.
pub fn check(server: &Server<'_>, new_orders: u64) -> Result<()> {
    for (number, breach) in (1..).zip(breaches()) {
        let rows = server.value(&format!("SELECT count(*) FROM {breach}"))?;
        if rows != "0" {
            return Err(format!("{rows} rows break TPC-C's consistency condition {number}").into());
        }
    }
    match server.value(&format!("SELECT count(*) FROM orders WHERE o_id > {CUSTOMERS}"))? {
        found if found == new_orders.to_string() => Ok(()),
        found => Err(format!("{new_orders} orders were committed, and {found} are there").into()),
    }
}
