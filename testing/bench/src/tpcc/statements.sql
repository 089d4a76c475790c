begin: BEGIN;
commit: COMMIT;
rollback: ROLLBACK;

rates: SELECT c_discount, c_last, c_credit, w_tax FROM customer JOIN warehouse ON w_id = c_w_id
    WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3;
number_order: UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = $1 AND d_id = $2
    RETURNING d_next_o_id - 1, d_tax;
item: SELECT i_price, i_name, i_data FROM item WHERE i_id = $1;
take_stock: UPDATE stock
    SET s_quantity = s_quantity - $3 + CASE WHEN s_quantity >= $3 + 10 THEN 0 ELSE 91 END, s_ytd = s_ytd + $3,
        s_order_cnt = s_order_cnt + 1, s_remote_cnt = s_remote_cnt + $4
    WHERE s_w_id = $1 AND s_i_id = $2
    RETURNING CASE $5::int WHEN 1 THEN s_dist_01 WHEN 2 THEN s_dist_02 WHEN 3 THEN s_dist_03 WHEN 4 THEN s_dist_04
        WHEN 5 THEN s_dist_05 WHEN 6 THEN s_dist_06 WHEN 7 THEN s_dist_07 WHEN 8 THEN s_dist_08 WHEN 9 THEN s_dist_09
        ELSE s_dist_10 END, s_quantity, s_data;
add_order: INSERT INTO orders VALUES ($1, $2, $3, $4, now(), NULL, $5, $6);
add_new_order: INSERT INTO new_order VALUES ($1, $2, $3);
add_line: INSERT INTO order_line VALUES ($1, $2, $3, $4, $5, $6, NULL, $7, $7::int * $8::numeric, $9);

pay_warehouse: UPDATE warehouse SET w_ytd = w_ytd + $2 WHERE w_id = $1
    RETURNING w_name, w_street_1, w_street_2, w_city, w_state, w_zip;
pay_district: UPDATE district SET d_ytd = d_ytd + $3 WHERE d_w_id = $1 AND d_id = $2
    RETURNING d_name, d_street_1, d_street_2, d_city, d_state, d_zip;
namesakes: SELECT c_id FROM customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_last = $3 ORDER BY c_first;
pay_customer: UPDATE customer
    SET c_balance = c_balance - $4, c_ytd_payment = c_ytd_payment + $4, c_payment_cnt = c_payment_cnt + 1,
        c_data = CASE c_credit WHEN 'BC' THEN left($5 || c_data, 500) ELSE c_data END
    WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3
    RETURNING c_first, c_middle, c_last, c_street_1, c_street_2, c_city, c_state, c_zip, c_phone, c_since, c_credit,
        c_credit_lim, c_discount, c_balance, CASE c_credit WHEN 'BC' THEN left(c_data, 200) END;
add_history: INSERT INTO history VALUES ($1, $2, $3, $4, $5, now(), $6, $7);

balance: SELECT c_balance, c_first, c_middle, c_last FROM customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3;
last_order: SELECT o_id, o_entry_d, o_carrier_id FROM orders WHERE o_w_id = $1 AND o_d_id = $2 AND o_c_id = $3
    ORDER BY o_id DESC LIMIT 1;
lines: SELECT ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d FROM order_line
    WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3;

oldest_order: SELECT no_o_id FROM new_order WHERE no_w_id = $1 AND no_d_id = $2 ORDER BY no_o_id LIMIT 1 FOR UPDATE;
remove_new_order: DELETE FROM new_order WHERE no_w_id = $1 AND no_d_id = $2 AND no_o_id = $3;
set_carrier: UPDATE orders SET o_carrier_id = $4 WHERE o_w_id = $1 AND o_d_id = $2 AND o_id = $3 RETURNING o_c_id;
deliver_lines: UPDATE order_line SET ol_delivery_d = now() WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3;
order_total: SELECT sum(ol_amount) FROM order_line WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3;
charge_customer: UPDATE customer SET c_balance = c_balance + $4, c_delivery_cnt = c_delivery_cnt + 1
    WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3;

next_order: SELECT d_next_o_id FROM district WHERE d_w_id = $1 AND d_id = $2;
low_stock: SELECT count(DISTINCT s_i_id) FROM order_line JOIN stock ON s_w_id = ol_w_id AND s_i_id = ol_i_id
    WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id < $3 AND ol_o_id >= $3 - 20 AND s_quantity < $4;
