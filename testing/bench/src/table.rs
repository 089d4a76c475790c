//! Samples by row and column, and their summary.

use std::fmt::{self, Display, Write};

/// The middle and the extremes of some samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub greatest: f64,
}

impl Spread {
    pub fn of(samples: &[f64]) -> Option<Spread> {
        let at = |share| percentile(samples, share);
        Some(Spread { least: at(0.0)?, median: at(0.5)?, greatest: at(1.0)? })
    }
}

impl Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, greatest] = [self.least, self.median, self.greatest].map(figure);
        if least == greatest { write!(out, "{median}") } else { write!(out, "{median} ({least}–{greatest})") }
    }
}

/// The value that `share` of the samples lie below, interpolated between the two nearest.
pub fn percentile(samples: &[f64], share: f64) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let rank = sorted.len().checked_sub(1)? as f64 * share;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// Three digits or so, with commas between thousands.
pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        ..0.1 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let mut digits = format!("{value:.0}");
            for index in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
                digits.insert(index, ',');
            }
            digits
        }
    }
}

/// Rows and columns appear in the order in which they were first recorded.
#[derive(Clone)]
pub struct Table {
    pub title: String,
    pub unit: String,
    /// What the rows are.
    pub axis: String,
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    samples: Vec<(usize, usize, f64)>,
}

impl Table {
    pub fn new(title: &str, unit: &str, axis: &str) -> Table {
        let title = title.to_owned();
        let unit = unit.to_owned();
        let axis = axis.to_owned();
        Table { title, unit, axis, rows: Vec::new(), columns: Vec::new(), samples: Vec::new() }
    }

    /// Adds one sample, and shows it as progress.
    pub fn record(&mut self, row: impl Display, column: impl Display, sample: f64) {
        self.record_all(row, column, &[sample]);
    }

    pub fn record_all(&mut self, row: impl Display, column: impl Display, samples: &[f64]) {
        let Some(spread) = Spread::of(samples) else { return };
        eprintln!("  {} [{row} | {column}]: {spread} {}", self.title, self.unit);
        let row = place(&mut self.rows, row.to_string());
        let column = place(&mut self.columns, column.to_string());
        self.samples.extend(samples.iter().map(|&sample| (row, column, sample)));
    }

    pub fn spread(&self, row: usize, column: usize) -> Option<Spread> {
        let cell = self.samples.iter().filter(|sample| (sample.0, sample.1) == (row, column));
        Spread::of(&cell.map(|sample| sample.2).collect::<Vec<_>>())
    }

    /// For each row, how many times greater the median of one column is than that of another.
    pub fn ratios(&self, column: usize, other: usize) -> impl Iterator<Item = f64> {
        (0..self.rows.len())
            .filter_map(move |row| Some(self.spread(row, column)?.median / self.spread(row, other)?.median))
    }

    /// Each sample, with its row and column.
    pub fn samples(&self) -> impl Iterator<Item = (&str, &str, f64)> {
        self.samples.iter().map(|&(row, column, sample)| (&*self.rows[row], &*self.columns[column], sample))
    }
}

fn place(names: &mut Vec<String>, name: String) -> usize {
    names.iter().position(|known| *known == name).unwrap_or_else(|| {
        names.push(name);
        names.len() - 1
    })
}

/// As Markdown.
impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "**{}** ({})\n", self.title, self.unit)?;
        writeln!(out, "| {} | {} |", self.axis, self.columns.join(" | "))?;
        writeln!(out, "| --- |{}", " ---: |".repeat(self.columns.len()))?;
        for (row, name) in self.rows.iter().enumerate() {
            write!(out, "| {name} |")?;
            for column in 0..self.columns.len() {
                write!(out, " {} |", self.spread(row, column).map_or(String::new(), |spread| spread.to_string()))?;
            }
            out.write_char('\n')?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_interpolate() {
        assert_eq!(Spread::of(&[4.0, 1.0, 9.0, 2.0]), Some(Spread { least: 1.0, median: 3.0, greatest: 9.0 }));
        assert_eq!(percentile(&[0.0, 100.0], 0.75), Some(75.0));
        assert_eq!(percentile(&[], 0.5), None);
    }

    #[test]
    fn a_table_shows_each_cell_s_median_and_range() {
        let mut table = Table::new("Rate", "tps", "Clients");
        table.record_all(2, "on", &[1_234_567.0, 999.6, 123.0]);
        table.record(8, "off", 0.5);
        let rows = "| 2 | 1,000 (123–1,234,567) |  |\n| 8 |  | 0.50 |\n";
        assert_eq!(
            table.to_string(),
            format!("**Rate** (tps)\n\n| Clients | on | off |\n| --- | ---: | ---: |\n{rows}")
        );
    }
}
