//! Writes described steps as lines of text, or as a document.

use std::fmt::Write;
use std::time::Duration;

use runtime::PageCounts;

use super::document::{Document, Markup, Shape};
use super::{Measure, Options, Property, Serialization, Step};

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
        if let Some(Measure { pages, .. }) = step.measure
            && options.buffers
        {
            lines.extend(buffers(pages).map(|counts| format!("{:indent$}Buffers: shared{counts}", "")));
        }
        pending.extend(step.children.iter().rev().map(|child| (child, Some(indent))));
    }
    let total = |label, time: Option<Duration>| time.map(|time| format!("{label} Time: {} ms", milliseconds(time, 1)));
    lines.extend(total("Planning", options.planning));
    lines.extend(options.serialization.map(|Serialization { time, bytes, format }| {
        let time = if options.timing { format!("time={} ms  ", milliseconds(time, 1)) } else { String::new() };
        format!("Serialization: {time}output={}kB  format={format}", bytes.div_ceil(1024))
    }));
    lines.extend(total("Execution", options.execution));
    lines
}

/// The counts that are not zero, if there are any.
fn buffers(pages: PageCounts) -> Option<String> {
    let mut text = String::new();
    for (label, count) in [("hit", pages.hits()), ("read", pages.reads)] {
        if count > 0 {
            _ = write!(text, " {label}={count}");
        }
    }
    (!text.is_empty()).then_some(text)
}

fn heading(step: &Step, options: &Options<'_>) -> String {
    let (mut line, (startup, total, rows, width)) = (step.title.clone(), step.estimate);
    if options.costs {
        _ = write!(line, "  (cost={startup:.2}..{total:.2} rows={rows:.0} width={width})");
    }
    match step.measure {
        None => {}
        Some(Measure { loops: 0, .. }) => line += " (never executed)",
        Some(Measure { loops, rows, startup, time, .. }) => {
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

pub fn document(root: Step, markup: Markup, options: &Options<'_>) -> String {
    let mut out = Document::new(markup);
    out.open("Query", Shape::Object);
    // `None` closes a group.
    let mut pending = vec![Some(root)];
    while let Some(next) = pending.pop() {
        let Some(mut step) = next else {
            out.close();
            continue;
        };
        let children = std::mem::take(&mut step.children);
        out.open("Plan", Shape::Object);
        pending.push(None);
        fields(step, options).into_iter().for_each(|(label, value)| out.property(label, value));
        if !children.is_empty() {
            out.open("Plans", Shape::List);
            pending.push(None);
            pending.extend(children.into_iter().rev().map(Some));
        }
    }
    put_time(&mut out, "Planning Time", options.planning);
    if let Some(Serialization { time, bytes, format }) = options.serialization {
        out.open("Serialization", Shape::Object);
        put_time(&mut out, "Time", options.timing.then_some(time));
        out.property("Output Volume", Property::Bare(bytes.div_ceil(1024).to_string()));
        out.property("Format", Property::Text(format.to_owned()));
        out.close();
    }
    put_time(&mut out, "Execution Time", options.execution);
    out.finish()
}

fn put_time(out: &mut Document, label: &'static str, time: Option<Duration>) {
    if let Some(time) = time {
        out.property(label, Property::Bare(milliseconds(time, 1)));
    }
}

fn fields(step: Step, options: &Options<'_>) -> Vec<(&'static str, Property)> {
    let (mut fields, (startup, total, rows, width)) = (step.identity, step.estimate);
    fields.extend(step.name.map(|name| ("Subplan Name", Property::Text(name))));
    let mut numbers = vec![("Parallel Aware", "false".to_owned()), ("Async Capable", "false".to_owned())];
    if options.costs {
        numbers.extend([("Startup Cost", format!("{startup:.2}")), ("Total Cost", format!("{total:.2}"))]);
        numbers.extend([("Plan Rows", format!("{rows:.0}")), ("Plan Width", width.to_string())]);
    }
    if let Some(Measure { loops, rows, startup, time, .. }) = step.measure {
        let times =
            [("Actual Startup Time", milliseconds(startup, loops)), ("Actual Total Time", milliseconds(time, loops))];
        numbers.extend(times.into_iter().filter(|_| options.timing));
        numbers.extend([
            ("Actual Rows", format!("{:.2}", rows as f64 / loops.max(1) as f64)),
            ("Actual Loops", loops.to_string()),
        ]);
    }
    fields.extend(numbers.into_iter().map(|(label, number)| (label, Property::Bare(number))).chain(step.details));
    if let Some(Measure { pages, .. }) = step.measure
        && options.buffers
    {
        let counts = [("Shared Hit Blocks", pages.hits()), ("Shared Read Blocks", pages.reads)];
        fields.extend(counts.map(|(label, count)| (label, Property::Bare(count.to_string()))));
    }
    fields
}
