//! Shows a plan in PostgreSQL's layout. `describe` makes a tree of steps from it, and `render` writes that out.

mod describe;
mod expr;
mod render;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base::Result;
use runtime::Mutex;
use types::Env;

use crate::plan::{Node, Plan};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

pub struct Options<'a> {
    pub format: Format,
    pub costs: bool,
    pub verbose: bool,
    pub timing: bool,
    /// If the plan has been run.
    pub measures: Option<&'a Measures>,
    /// Times to add at the end, with their labels.
    pub summary: &'a [(&'static str, Duration)],
}

/// What a node did, over all its runs.
#[derive(Clone, Copy, Default)]
pub struct Measure {
    pub loops: u64,
    pub rows: u64,
    /// Until the first row.
    pub startup: Duration,
    pub time: Duration,
}

/// By the address of a node, and whether it is what the node gave before its filter.
#[derive(Default)]
pub struct Measures(HashMap<(usize, bool), Arc<Mutex<Measure>>>);

impl Measures {
    pub fn slot(&mut self, node: &Node, unfiltered: bool) -> Arc<Mutex<Measure>> {
        Arc::clone(self.0.entry((std::ptr::from_ref(node).addr(), unfiltered)).or_default())
    }

    fn of(&self, node: &Node, unfiltered: bool) -> Option<Measure> {
        self.0.get(&(std::ptr::from_ref(node).addr(), unfiltered)).map(|measure| *measure.lock())
    }
}

/// A node, as it is shown.
#[derive(Default)]
struct Step {
    /// Its line in text.
    title: String,
    /// What JSON says in place of the title.
    identity: Vec<(&'static str, Property)>,
    /// If it is the top of a subplan.
    name: Option<String>,
    /// The start-up cost, the total cost, the rows and their width.
    estimate: (f64, f64, f64, i32),
    measure: Option<Measure>,
    details: Vec<(&'static str, Property)>,
    children: Vec<Step>,
}

enum Property {
    Text(String),
    List(Vec<String>),
    /// A number or a boolean, written out.
    Bare(String),
}

/// The rows of the result: one for each line of text, or one document.
pub fn explain(plan: &Plan, options: &Options<'_>, env: &dyn Env) -> Result<Vec<String>> {
    let root = describe::describe(plan, options, env)?;
    Ok(match options.format {
        Format::Text => render::text(&root, options),
        Format::Json => vec![render::json(root, options)],
    })
}
