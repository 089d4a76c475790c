//! Random tables, with their indexes and rows.

use base::Rng;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Int,
    Text,
    Numeric,
    Date,
    Bool,
}

impl Kind {
    pub fn random(rng: &mut Rng) -> Kind {
        *pick(
            rng,
            &[
                Kind::Int,
                Kind::Int,
                Kind::Int,
                Kind::Int,
                Kind::Text,
                Kind::Text,
                Kind::Numeric,
                Kind::Date,
                Kind::Bool,
            ],
        )
    }

    pub fn null(self) -> &'static str {
        match self {
            Kind::Int => "NULL::int",
            Kind::Text => "NULL::text",
            Kind::Numeric => "NULL::numeric",
            Kind::Date => "NULL::date",
            Kind::Bool => "true",
        }
    }

    /// One of about `spread` values. Numerics all have one scale, so that equal ones look alike.
    pub fn literal(self, rng: &mut Rng, spread: u64) -> String {
        let n = rng.below(spread) as i64;
        match self {
            Kind::Int => format!("({})", n - 2),
            Kind::Text => {
                let text =
                    format!("'{}{}'", ["", "a", "ab", "b", "B", "é"][n as usize % 6], "x".repeat(n as usize / 6 % 40));
                // An index cuts these short, and they differ only at the cut or after it.
                if n % 5 < 2 { format!("{text}::text") } else { format!("(repeat('b', 1022) || {text})") }
            }
            Kind::Numeric => format!("({:.2})", (n - 2) as f64 / 4.0),
            Kind::Date => format!("date '{}-02-{:02}'", 1999 + n / 28, 1 + n % 28),
            Kind::Bool => (n % 2 == 0).to_string(),
        }
    }

    fn column_type(self, rng: &mut Rng) -> &'static str {
        match self {
            Kind::Int => pick::<&str>(rng, &["int", "int", "bigint", "smallint"]),
            Kind::Text => pick::<&str>(rng, &["text", "varchar"]),
            Kind::Numeric => "numeric(12, 2)",
            Kind::Date => "date",
            Kind::Bool => "boolean",
        }
    }
}

pub fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.index(choices.len())]
}

#[derive(Clone)]
pub struct Table {
    pub name: String,
    /// The first is the primary key.
    pub columns: Vec<(String, Kind)>,
    definition: Vec<String>,
    pub rows: Vec<String>,
}

#[derive(Clone)]
pub struct Schema {
    pub tables: Vec<Table>,
    pub spread: u64,
}

impl Schema {
    /// One in eight has tables that are large enough to be sampled and to spill.
    pub fn random(rng: &mut Rng) -> Schema {
        let (most_rows, spread) =
            if rng.below(8) == 0 { (2500, 900) } else { (*pick(rng, &[6, 25, 60]), *pick(rng, &[4, 8, 20])) };
        Schema {
            tables: (0..4).map(|number| Table::random(rng, format!("t{number}"), most_rows, spread)).collect(),
            spread,
        }
    }

    pub fn statements(&self) -> Vec<String> {
        let of_table = |table: &Table| {
            let rows = (!table.rows.is_empty())
                .then(|| format!("INSERT INTO {} VALUES {}", table.name, table.rows.join(", ")));
            [format!("DROP TABLE IF EXISTS {}", table.name)].into_iter().chain(table.definition.clone()).chain(rows)
        };
        self.tables
            .iter()
            .flat_map(of_table)
            .chain(self.tables.iter().map(|table| format!("ANALYZE {}", table.name)))
            .collect()
    }
}

impl Table {
    fn random(rng: &mut Rng, name: String, most_rows: u64, spread: u64) -> Table {
        let others: Vec<_> = (0..2 + rng.below(4))
            .map(|number| (format!("c{number}"), if number == 0 { Kind::Int } else { Kind::random(rng) }))
            .collect();
        let declared: Vec<_> =
            others.iter().map(|(column, kind)| format!("{column} {}", kind.column_type(rng))).collect();
        let mut definition = vec![format!("CREATE TABLE {name} (id int PRIMARY KEY, {})", declared.join(", "))];
        for _ in 0..rng.below(4) {
            let key = |_| {
                format!("{}{}", pick(rng, &others).0, pick(rng, &["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]))
            };
            let keys = [(), (), ()].map(key);
            let filter = pick(rng, &["", "", "", "", " WHERE c0 > 0", " WHERE c1 IS NOT NULL"]);
            let lead = if rng.below(8) == 0 { "(c0 + 1), " } else { "" };
            let (keys, [first, second]) =
                (keys[..1 + rng.index(3)].join(", "), [(); 2].map(|()| &pick(rng, &others).0));
            let layout = match rng.below(8) {
                0 => format!("USING hash ({first})"),
                1 if [first, second].iter().all(|&name| !others.contains(&(name.clone(), Kind::Bool))) => {
                    format!("USING brin ({lead}{first}, {second})")
                }
                2 | 3 => format!("({lead}{keys}) INCLUDE ({first}, {second})"),
                _ => format!("({lead}{keys})"),
            };
            definition.push(format!("CREATE INDEX ON {name} {layout}{filter}"));
        }
        if rng.below(4) == 0 {
            definition.push(format!("CREATE UNIQUE INDEX ON {name} (c0, id DESC)"));
        }
        let row = |id| {
            let values = others
                .iter()
                .map(|(_, kind)| if rng.below(6) == 0 { "NULL".to_owned() } else { kind.literal(rng, spread) });
            format!("({id}, {})", values.collect::<Vec<_>>().join(", "))
        };
        let count = Rng::new(most_rows ^ spread ^ definition.concat().len() as u64).below(most_rows);
        let rows = (0..count).map(row).collect();
        Table { name, columns: [("id".to_owned(), Kind::Int)].into_iter().chain(others).collect(), definition, rows }
    }
}
