//! Shows a plan in PostgreSQL's layout. `describe` makes a tree of steps from it, and `render` writes that out.

mod columns;
mod describe;
mod document;
mod render;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base::Result;
use runtime::{Mutex, PageCounts};
use types::{Env, Value};

pub use self::document::Markup;
use crate::Host;
use crate::plan::{Node, Op, Plan};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Document(Markup),
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub format: Format,
    pub costs: bool,
    pub verbose: bool,
    pub timing: bool,
    pub buffers: bool,
    pub measures: &'a Measures,
    pub names: &'a dyn deparser::Names,
    /// These three are added at the end.
    pub planning: Option<Duration>,
    pub serialization: Option<Serialization>,
    pub execution: Option<Duration>,
}

/// What it took to put the result into the form that a client gets.
#[derive(Clone, Copy)]
pub struct Serialization {
    pub time: Duration,
    pub bytes: usize,
    pub format: &'static str,
}

/// What a node did, over all its runs.
#[derive(Clone, Copy, Default)]
pub struct Measure {
    pub loops: u64,
    pub rows: u64,
    /// Until the first row.
    pub startup: Duration,
    pub time: Duration,
    /// Those of its inputs are among them.
    pub pages: PageCounts,
}

/// The plans of the members that a scan of a family has read.
pub type MemberMeasures = Arc<Mutex<Vec<(Arc<Plan>, Measures)>>>;

/// By the address of a node.
#[derive(Default)]
pub struct Measures {
    /// And by whether it is what the node gave before its filter.
    nodes: HashMap<(usize, bool), Arc<Mutex<Measure>>>,
    members: HashMap<usize, MemberMeasures>,
}

impl Measures {
    /// For a plan that is not run: only the members that it would read, as far as its arguments tell.
    pub fn of_members(plan: &Plan, arguments: Option<&[Value]>, host: &mut dyn Host) -> Result<Measures> {
        let mut measures = Measures::default();
        let roots = plan.subplans.iter().map(|it| &it.root).chain(plan.commons.iter().flat_map(|it| &it.root));
        for node in roots.chain([&plan.root]).flat_map(Node::descendants) {
            let Op::FamilyScan(scan) = &node.op else { continue };
            let values = scan.values().map(|value| crate::estimate::trial::value_of(value, arguments, host));
            let (values, mut places) = (values.collect::<Result<Option<Vec<_>>>>()?, Vec::new());
            let mut known = values.iter().flatten().map(|value| &**value);
            scan.select(values.as_ref().map(|_| &mut known as _), &mut places);
            for oid in places.into_iter().map(|place| scan.family.tables()[place].oid) {
                host.lock_table(oid, scan.mode)?;
                let catalog = host.catalog().clone();
                let Some(table) = catalog.table(oid) else { continue };
                let outer = (&plan.registers, &plan.parameters[..]);
                let member = Arc::new(scan.plan_member(host, &catalog, outer, table, u64::MAX)?);
                let own = Measures::of_members(&member, arguments, host)?;
                measures.members(node).lock().push((member, own));
            }
        }
        Ok(measures)
    }

    pub fn members(&mut self, node: &Node) -> MemberMeasures {
        Arc::clone(self.members.entry(std::ptr::from_ref(node).addr()).or_default())
    }

    pub fn slot(&mut self, node: &Node, unfiltered: bool) -> Arc<Mutex<Measure>> {
        Arc::clone(self.nodes.entry((std::ptr::from_ref(node).addr(), unfiltered)).or_default())
    }

    fn of(&self, node: &Node, unfiltered: bool) -> Option<Measure> {
        self.nodes.get(&(std::ptr::from_ref(node).addr(), unfiltered)).map(|measure| *measure.lock())
    }
}

/// A node, as it is shown.
#[derive(Default)]
struct Step {
    /// Its line in text.
    title: String,
    /// What a document says in place of the title.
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
        Format::Document(markup) => vec![render::document(root, markup, options)],
    })
}
