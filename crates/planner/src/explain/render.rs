//! Writes described steps as text or as JSON.

use std::fmt::Write;
use std::time::Duration;

use super::{Measure, Options, Property, Step};

fn milliseconds(time: Duration, loops: u64) -> String {
    format!("{:.3}", time.as_secs_f64() * 1000.0 / loops.max(1) as f64)
}

pub fn text(root: &Step, options: &Options<'_>) -> Vec<String> {
    let (mut lines, mut pending) = (Vec::new(), vec![(root, None)]);
    while let Some((step, mut arrow)) = pending.pop() {
        if let Some((name, indent)) = step.name.as_ref().zip(arrow) {
            lines.push(format!("{:indent$}{name}", ""));
            arrow = Some(indent + 2);
        }
        let lead = arrow.map_or(String::new(), |indent: usize| format!("{:indent$}->  ", ""));
        let indent = lead.len() + 2;
        lines.push(lead + &heading(step, options));
        lines.extend(step.details.iter().map(|(label, value)| match value {
            Property::Text(text) | Property::Bare(text) => format!("{:indent$}{label}: {text}", ""),
            Property::List(items) => format!("{:indent$}{label}: {}", "", items.join(", ")),
        }));
        pending.extend(step.children.iter().rev().map(|child| (child, Some(indent))));
    }
    lines.extend(options.summary.iter().map(|&(label, time)| format!("{label}: {} ms", milliseconds(time, 1))));
    lines
}

fn heading(step: &Step, options: &Options<'_>) -> String {
    let (mut line, (startup, total, rows, width)) = (step.title.clone(), step.estimate);
    if options.costs {
        _ = write!(line, "  (cost={startup:.2}..{total:.2} rows={rows:.0} width={width})");
    }
    match step.measure {
        None => {}
        Some(Measure { loops: 0, .. }) => line += " (never executed)",
        Some(Measure { loops, rows, startup, time }) => {
            let times = format!("time={}..{} ", milliseconds(startup, loops), milliseconds(time, loops));
            _ = write!(
                line,
                " (actual {}rows={:.2} loops={loops})",
                if options.timing { &times } else { "" },
                rows as f64 / loops as f64
            );
        }
    }
    line
}

fn quoted(text: &str) -> String {
    let escape = |c| match c {
        '"' | '\\' => format!("\\{c}"),
        ..' ' => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// What is left to write of a document.
enum Piece {
    Step(Box<Step>, usize),
    Text(String),
}

pub fn json(root: Step, options: &Options<'_>) -> String {
    let mut out = "[\n  {\n    \"Plan\": ".to_owned();
    let mut pending = vec![Piece::Step(Box::new(root), 4)];
    while let Some(piece) = pending.pop() {
        let (mut step, indent) = match piece {
            Piece::Step(step, indent) => (step, indent),
            Piece::Text(text) => {
                out += &text;
                continue;
            }
        };
        let (outer, inner, children) = (" ".repeat(indent), " ".repeat(indent + 2), std::mem::take(&mut step.children));
        let field = |(label, value): (&str, Property)| match value {
            Property::Text(text) => format!("{inner}\"{label}\": {}", quoted(&text)),
            Property::Bare(text) => format!("{inner}\"{label}\": {text}"),
            Property::List(items) => format!(
                "{inner}\"{label}\": [{}]",
                items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(", ")
            ),
        };
        _ = write!(out, "{{\n{}", fields(*step, options).into_iter().map(field).collect::<Vec<_>>().join(",\n"));
        pending.push(Piece::Text(if children.is_empty() {
            format!("\n{outer}}}")
        } else {
            format!("\n{inner}]\n{outer}}}")
        }));
        for (position, child) in children.into_iter().enumerate().rev() {
            let lead = if position == 0 { format!(",\n{inner}\"Plans\": [") } else { ",".to_owned() };
            pending.extend([Piece::Step(Box::new(child), indent + 4), Piece::Text(format!("{lead}\n{inner}  "))]);
        }
    }
    options.summary.iter().for_each(|&(label, time)| _ = write!(out, ",\n    \"{label}\": {}", milliseconds(time, 1)));
    out + "\n  }\n]"
}

fn fields(step: Step, options: &Options<'_>) -> Vec<(&'static str, Property)> {
    let (mut fields, (startup, total, rows, width)) = (step.identity, step.estimate);
    fields.extend(step.name.map(|name| ("Subplan Name", Property::Text(name))));
    let mut numbers = vec![("Parallel Aware", "false".to_owned()), ("Async Capable", "false".to_owned())];
    if options.costs {
        numbers.extend([("Startup Cost", format!("{startup:.2}")), ("Total Cost", format!("{total:.2}"))]);
        numbers.extend([("Plan Rows", format!("{rows:.0}")), ("Plan Width", width.to_string())]);
    }
    if let Some(Measure { loops, rows, startup, time }) = step.measure {
        let times =
            [("Actual Startup Time", milliseconds(startup, loops)), ("Actual Total Time", milliseconds(time, loops))];
        numbers.extend(times.into_iter().filter(|_| options.timing));
        numbers.extend([
            ("Actual Rows", format!("{:.2}", rows as f64 / loops.max(1) as f64)),
            ("Actual Loops", loops.to_string()),
        ]);
    }
    fields.extend(numbers.into_iter().map(|(label, number)| (label, Property::Bare(number))).chain(step.details));
    fields
}
