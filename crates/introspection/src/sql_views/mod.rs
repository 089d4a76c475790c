//! The relations that are declared in the files beside this one: views that are queries, and tables with no rows.
//!
//! ```text
//! view pg_user 12014                 Its name and its OID. With `= other`, it has the columns of that relation.
//!   usename = rolname                A column of type `name`, and what computes it.
//!   a:int4, b:yes = 1 > 0            Several at once. `yes` turns a condition into the standard's YES or NO.
//!   passwd:text                      It is always NULL.
//! FROM pg_roles WHERE rolcanlogin    The rest of the query. Without it, there are no rows.
//! ```
//!
//! In `information_schema` each type stands for the standard's domain over it. `yes?` is like `yes`, but keeps NULL.

use base::Oid;
use catalog::{Column, RelationKind, Sql, Table, VirtualTable};
use types::Type;

use crate::standard_domains::{DOMAINS, keep_forever};

const FILES: &[&str] = &[
    include_str!("empty.relations"),
    include_str!("system.relations"),
    include_str!("statistics.relations"),
    include_str!("configuration.relations"),
    include_str!("objects.relations"),
    include_str!("standard.relations"),
    include_str!("standard_usage.relations"),
    include_str!("standard_privileges.relations"),
    include_str!("standard_server.relations"),
];

/// Adds the declared relations to `tables`, which must have those that they build on.
pub fn add_to(tables: &mut Vec<Table>) {
    for block in FILES.iter().flat_map(|file| file.split("\n\n")).filter(|block| !block.starts_with('#')) {
        let table = read(block, tables);
        tables.push(table);
    }
}

fn read(block: &'static str, earlier: &[Table]) -> Table {
    let mut lines = block.lines().peekable();
    let head: Vec<_> = lines.next().into_iter().flat_map(str::split_whitespace).collect();
    let (name, oid) = (head[1], Oid(head[2].parse().expect("an OID")));
    let is_standard = name.starts_with("information_schema.");
    let (mut columns, mut targets) = (Vec::new(), Vec::new());
    while let Some(line) = lines.next_if(|line| line.starts_with(' ')) {
        let (names, value) = line.trim().split_once(" = ").unwrap_or((line.trim(), "NULL"));
        for (name, ty) in names.split(", ").map(|column| column.split_once(':').unwrap_or((column, "name"))) {
            columns.push((name, column_type(ty.trim_end_matches('?'), is_standard, earlier)));
            let value = match ty {
                "yes" => format!("(CASE WHEN {value} THEN 'YES' ELSE 'NO' END)::varchar"),
                "yes?" => format!("(CASE ({value})::bool WHEN true THEN 'YES' WHEN false THEN 'NO' END)::varchar"),
                _ => format!("({value})::\"{ty}\""),
            };
            targets.push(format!("{value} AS \"{name}\""));
        }
    }
    let rest = Vec::from_iter(lines).join(" ");
    let (columns, text) = match head.get(4) {
        Some(other) => {
            let model = earlier
                .iter()
                .rfind(|table| other.rsplit('.').next() == Some(&table.name))
                .expect("an earlier relation");
            (model.columns.clone(), format!("SELECT * FROM {other} {rest}"))
        }
        None if rest.is_empty() => {
            let empty = VirtualTable {
                oid,
                name,
                is_view: head[0] == "view",
                columns: columns.leak(),
                keys: &[],
                typical_rows: 1,
                scan: |_| Ok(()),
            };
            return Box::leak(Box::new(empty)).table();
        }
        None => (
            columns.iter().map(|&(name, ty)| Column::new(name, ty)).collect(),
            format!("SELECT {} {rest}", targets.join(", ")),
        ),
    };
    Table::builtin(oid, name, columns, RelationKind::View(Sql { text, ..Sql::default() }.into()))
}

fn column_type(name: &str, is_standard: bool, earlier: &[Table]) -> Type {
    if is_standard {
        let (_, domain) = DOMAINS.iter().find(|it| it.0 == name).expect("a type of the standard");
        return domain.ty().expect("it is well formed");
    } else if let Some(def) = types::by_name(name) {
        return def.ty();
    }
    let element = earlier.iter().find(|table| name.strip_prefix('_') == Some(&table.name));
    let rows = element.and_then(|table| table.ty().ok()?.array()).expect("an array of an earlier relation's rows");
    keep_forever(rows);
    rows
}
