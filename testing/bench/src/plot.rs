//! Draws an experiment's panels, two abreast, as one SVG. Legends stand above the data.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::Result;
use crate::table::{Table, figure};

const PANEL_WIDTH: u32 = 600;
const PANEL_HEIGHT: u32 = 360;
const HEADING_HEIGHT: u32 = 58;
const FONT: &str = "sans-serif";
const GRID: RGBColor = RGBColor(228, 228, 228);
/// From Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub enum Panel {
    /// A group of bars for each row, at the medians, with whiskers over the range.
    Bars(Table),
    Curves(Curves),
}

/// Values over time, in seconds.
pub struct Curves {
    pub title: String,
    pub unit: String,
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
    /// A span of time to shade, and its name.
    pub shaded: Option<(&'static str, f64, f64)>,
}

impl Curves {
    pub fn new(title: &str, unit: &str) -> Curves {
        Curves { title: title.to_owned(), unit: unit.to_owned(), lines: Vec::new(), shaded: None }
    }

    pub fn add(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.lines.push((name.to_owned(), points.into_iter().collect()));
    }
}

pub fn draw(panels: &[Panel]) -> Result<String> {
    let (mut svg, columns) = (String::new(), panels.len().clamp(1, 2));
    let rows = panels.len().div_ceil(columns);
    {
        let size = (PANEL_WIDTH * columns as u32, PANEL_HEIGHT * rows as u32);
        let sheet = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        sheet.fill(&WHITE)?;
        for (panel, area) in panels.iter().zip(sheet.split_evenly((rows, columns))) {
            let (heading, body) = area.split_vertically(HEADING_HEIGHT);
            match panel {
                Panel::Bars(table) => {
                    draw_heading(&heading, &table.title, table.columns.iter().map(String::as_str).zip(COLOURS))?;
                    draw_bars(&sheet, &body, table)?;
                }
                Panel::Curves(curves) => {
                    let lines = curves.lines.iter().map(|line| line.0.as_str()).zip(COLOURS);
                    draw_heading(&heading, &curves.title, lines.chain(curves.shaded.map(|span| (span.0, GRID))))?;
                    draw_curves(&body, curves)?;
                }
            }
        }
        sheet.present()?;
    }
    Ok(svg)
}

fn text(size: u32, anchor: HPos) -> TextStyle<'static> {
    TextStyle::from((FONT, size)).pos(Pos::new(anchor, VPos::Center))
}

fn draw_heading<'a>(area: &Area<'_>, title: &str, legend: impl Iterator<Item = (&'a str, RGBColor)>) -> Result<()> {
    let width = |name: &str| 28 + 7 * name.chars().count() as i32;
    let (legend, middle): (Vec<_>, _) = (legend.collect(), PANEL_WIDTH as i32 / 2);
    area.draw_text(title, &text(19, HPos::Center), (middle, 22))?;
    let mut x = middle + 10 - legend.iter().map(|entry| width(entry.0)).sum::<i32>() / 2;
    for (name, colour) in legend {
        area.draw(&Rectangle::new([(x, 42), (x + 11, 53)], colour.filled()))?;
        area.draw_text(name, &text(15, HPos::Left), (x + 15, 48))?;
        x += width(name);
    }
    Ok(())
}

type Chart<'a, 'b> = ChartContext<
    'a,
    SVGBackend<'b>,
    Cartesian2d<plotters::coord::types::RangedCoordf64, plotters::coord::types::RangedCoordf64>,
>;

/// Both axes start at zero.
fn axes<'a, 'b>(area: &'a Area<'b>, x: (&str, f64), y: (&str, f64), x_labels: usize) -> Result<Chart<'a, 'b>> {
    let end = |greatest: f64| if greatest > 0.0 { greatest } else { 1.0 };
    let mut chart = ChartBuilder::on(area)
        .margin(8)
        .margin_right(24)
        .x_label_area_size(46)
        .y_label_area_size(84)
        .build_cartesian_2d(0.0..end(x.1), 0.0..end(y.1) * 1.05)?;
    let label = |&value: &f64| match figure(value) {
        digits if digits.contains('.') => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        digits => digits,
    };
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style((FONT, 15))
        .x_desc(x.0)
        .y_desc(y.0)
        .x_labels(x_labels)
        .y_labels(7)
        .x_label_formatter(&label)
        .y_label_formatter(&label)
        .draw()?;
    Ok(chart)
}

fn draw_bars(sheet: &Area<'_>, area: &Area<'_>, table: &Table) -> Result<()> {
    let greatest = table.samples().map(|sample| sample.2).fold(0.0, f64::max);
    let mut chart = axes(area, (&table.axis, table.rows.len() as f64), (&table.unit, greatest), 0)?;
    let width = 0.8 / table.columns.len() as f64;
    for (row, name) in table.rows.iter().enumerate() {
        let (x, y) = chart.backend_coord(&(row as f64 + 0.5, 0.0));
        sheet.draw_text(name, &text(15, HPos::Center), (x, y + 14))?;
        for (column, colour) in (0..table.columns.len()).zip(COLOURS) {
            let Some(spread) = table.spread(row, column) else { continue };
            let left = row as f64 + 0.1 + width * column as f64;
            let (right, middle) = (left + width * 0.92, left + width * 0.46);
            chart.draw_series([Rectangle::new([(left, 0.0), (right, spread.median)], colour.filled())])?;
            chart.draw_series([PathElement::new([(middle, spread.least), (middle, spread.greatest)], BLACK)])?;
        }
    }
    Ok(())
}

fn draw_curves(area: &Area<'_>, curves: &Curves) -> Result<()> {
    let points = curves.lines.iter().flat_map(|line| &line.1);
    let (right, top) = points.fold((0.0, 0.0), |(right, top), &(x, y)| (x.max(right), y.max(top)));
    let mut chart = axes(area, ("seconds", right), (&curves.unit, top), 10)?;
    if let Some((_, from, to)) = curves.shaded {
        chart.draw_series([Rectangle::new([(from, 0.0), (to, chart.y_range().end)], BLACK.mix(0.1).filled())])?;
    }
    for ((_, points), colour) in curves.lines.iter().zip(COLOURS) {
        chart.draw_series(LineSeries::new(points.iter().copied(), colour.stroke_width(2)))?;
    }
    Ok(())
}
