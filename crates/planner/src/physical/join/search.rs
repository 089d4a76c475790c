//! Join enumeration, by dynamic programming over sets of vertices (Selinger and others, 1979).
//!
//! The best plan for a set of `n` vertices joins the best plans of two smaller sets, so plans are made by size, and only the
//! cheapest for each set is kept. Both inputs may be joins (a bushy plan). With many vertices only the most promising sets of
//! each size are carried on, and with very many that is a greedy search, so the time grows gently.

use std::collections::BTreeMap;
use std::rc::Rc;

use base::{Error, Result};

use super::graph::{Graph, Vertices};
use super::methods::{LookUp, Method};
use crate::cost::{self, Cost};
use crate::plan::{JoinKind, Node};
use crate::{Planner, Rule};

/// With no more, the search is quick however thorough.
const FEW_VERTICES: usize = 5;
/// About what it costs to weigh one join.
const STEP_COST: f64 = 0.2;

/// A plan for some of the vertices.
#[derive(Clone)]
pub struct Partial {
    pub set: Vertices,
    pub rows: f64,
    pub cost: Cost,
    /// By how many keys of the wanted order.
    pub sorted: usize,
    /// The edge by whose sides its rows are in ascending order, after a merge join.
    pub merged_by: Option<usize>,
    /// Whether it reads a column from outside the graph.
    pub is_correlated: bool,
    pub shape: Rc<Shape>,
}

pub enum Shape {
    Start(Node),
    /// The second input is one vertex, or else a bushy plan's other join.
    Join {
        left: Partial,
        right: Option<Partial>,
        pairing: Pairing,
        method: Method,
    },
}

impl Partial {
    pub fn start(vertex: usize, node: Node, sorted: usize) -> Partial {
        let is_correlated = !node.outer_reads().is_ok_and(|outer| outer.is_empty());
        let (rows, cost) = (node.rows, node.cost);
        Partial {
            set: 1 << vertex,
            rows,
            cost,
            sorted,
            merged_by: None,
            is_correlated,
            shape: Rc::new(Shape::Start(node)),
        }
    }
}

/// What the edges say of joining two sets.
#[derive(Clone)]
pub struct Pairing {
    pub right: Vertices,
    pub kind: JoinKind,
    /// The edges that decide which rows pair up, and those that then filter the result of an outer join.
    pub joining: Vec<usize>,
    pub filtering: Vec<usize>,
    /// The share of all pairs of rows that the joining edges let through.
    pub selectivity: f64,
    /// The same for those of them that a hash table can test, if there are any.
    pub key_selectivity: Option<f64>,
}

impl Pairing {
    /// The second input, if it is one vertex.
    pub fn vertex(&self) -> Option<usize> {
        self.right.is_power_of_two().then(|| self.right.trailing_zeros() as usize)
    }
}

pub struct Search<'a> {
    pub graph: &'a Graph,
    pub loops: f64,
    /// How many sets of each size are carried on.
    width: usize,
    /// A set has the same estimate in whichever order it is joined.
    rows: BTreeMap<Vertices, f64>,
    /// By the vertex and the edges that it is searched by.
    pub look_ups: BTreeMap<(usize, Vec<usize>), Option<Rc<LookUp>>>,
    /// A vertex in the order of its side of an edge, if that takes no sort.
    pub sorted: BTreeMap<(usize, usize), Option<Rc<Node>>>,
}

/// One run of the search.
#[derive(Clone, Copy)]
struct Pass {
    /// The share of the result that will be read.
    fraction: f64,
    /// Whether the rows of the first vertex must flow through the whole plan, never stored.
    is_pipelined: bool,
}

impl<'a> Search<'a> {
    pub fn new(graph: &'a Graph, loops: f64) -> Search<'a> {
        Search { graph, loops, width: 1, rows: BTreeMap::new(), look_ups: BTreeMap::new(), sorted: BTreeMap::new() }
    }

    pub fn cheapest(&mut self, planner: &mut Planner<'_>) -> Result<Partial> {
        let starts = self.starts(planner)?;
        let (count, pass) = (self.graph.vertices.len(), Pass { fraction: 1.0, is_pipelined: false });
        let widest = if planner.has_effort_left() { (8192 / (count * count)).clamp(4, 128) } else { 2 };
        // A thorough search is not worth more time than the plan that a greedy one finds would take.
        let mut best = if count > FEW_VERTICES { self.grow(planner, starts.clone(), pass)? } else { None };
        if best.as_ref().is_none_or(|greedy| greedy.cost.total() > (widest * count * count) as f64 * STEP_COST) {
            self.width = widest;
            best = self
                .grow(planner, starts, pass)?
                .into_iter()
                .chain(best)
                .min_by(|a, b| a.cost.total().total_cmp(&b.cost.total()));
        }
        best.ok_or_else(|| Error::internal("the inputs of a join cannot be put in order"))
    }

    /// The best plan for a `fraction` of the rows that keeps the order of the start that it takes.
    pub fn pipelined(
        &mut self,
        planner: &mut Planner<'_>,
        starts: Vec<Partial>,
        fraction: f64,
    ) -> Result<Option<Partial>> {
        self.grow(planner, starts, Pass { fraction, is_pipelined: true })
    }

    pub fn starts(&mut self, planner: &mut Planner<'_>) -> Result<Vec<Partial>> {
        let mut starts = Vec::new();
        for (number, vertex) in self.graph.vertices.iter().enumerate() {
            let node = match vertex.kind {
                JoinKind::Inner if vertex.needs == 0 => Some(vertex.node.clone()),
                JoinKind::Semi => self.without_duplicates(planner, number)?,
                _ => None,
            };
            starts.extend(node.map(|node| Partial::start(number, node, 0)));
        }
        Ok(starts)
    }

    fn grow(&mut self, planner: &mut Planner<'_>, starts: Vec<Partial>, pass: Pass) -> Result<Option<Partial>> {
        let count = self.graph.vertices.len();
        let is_bushy = !pass.is_pipelined && planner.settings.allows(Rule::BushyJoins);
        let (loops, mut by_size) = (self.loops, vec![Vec::new(), starts]);
        let price = |plan: &Partial| plan.cost.expected(loops, pass.fraction);
        for size in 2..=count {
            let mut best = BTreeMap::<Vertices, Partial>::new();
            let mut consider = |plan: Partial| {
                if best.get(&plan.set).is_none_or(|known| price(&plan) < price(known)) {
                    best.insert(plan.set, plan);
                }
            };
            for left in &by_size[size - 1] {
                runtime::yield_point()?;
                for vertex in self.next_vertices(left.set) {
                    consider(self.join(planner, left, None, 1 << vertex, pass)?.expect("a loop joins anything"));
                }
            }
            for smaller in (2..=size / 2).filter(|_| is_bushy) {
                for (left, right) in
                    by_size[size - smaller].iter().flat_map(|a| by_size[smaller].iter().map(move |b| (a, b)))
                {
                    if left.set & right.set == 0 && (smaller < size - smaller || left.set < right.set) {
                        self.join(planner, left, Some(right), right.set, pass)?.into_iter().for_each(&mut consider);
                    }
                }
            }
            // A set with many rows makes every later join dear.
            let mut plans = Vec::from_iter(best.into_values());
            let promise = |plan: &Partial| price(plan) + plan.rows * pass.fraction * cost::DESCENT;
            plans.sort_by(|a, b| promise(a).total_cmp(&promise(b)));
            plans.truncate(self.width);
            by_size.push(plans);
        }
        Ok(by_size.pop().and_then(|whole| whole.into_iter().next()))
    }

    /// Those that can come next. A cross product is considered only when there is nothing else, or for a single row.
    fn next_vertices(&self, set: Vertices) -> Vec<usize> {
        let Graph { vertices, edges, .. } = self.graph;
        // What is attached needs some row to be attached to, which the distinct rows of a semi-join's input are not.
        let has_base = crate::column_set::bits(set).any(|bit| vertices[bit as usize].kind == JoinKind::Inner);
        let is_ready = |&number: &usize| {
            let vertex = &vertices[number];
            set >> number & 1 == 0 && vertex.needs & !set == 0 && (has_base || vertex.kind == JoinKind::Inner)
        };
        let ready = Vec::from_iter((0..vertices.len()).filter(is_ready));
        let is_connected = |&number: &usize| {
            let vertex = &vertices[number];
            vertex.needs != 0 || vertex.node.rows <= 1.0 || edges.iter().any(|edge| edge.vertices & !set == 1 << number)
        };
        let connected = Vec::from_iter(ready.iter().copied().filter(is_connected));
        if connected.is_empty() { ready } else { connected }
    }

    fn pairing(&self, left: Vertices, right: Vertices) -> Pairing {
        let edges = &self.graph.edges;
        let (joining, filtering) = (Vec::new(), Vec::new());
        let mut pairing =
            Pairing { right, kind: JoinKind::Inner, joining, filtering, selectivity: 1.0, key_selectivity: None };
        let vertex = pairing.vertex();
        pairing.kind = vertex.map_or(JoinKind::Inner, |vertex| self.graph.vertices[vertex].kind);
        for (position, edge) in edges.iter().enumerate() {
            let is_within = |set: Vertices| edge.vertices & !set == 0;
            if !is_within(left | right) || is_within(left) || (is_within(right) && vertex.is_none()) {
                continue;
            } else if pairing.kind != JoinKind::Inner && edge.owner != vertex {
                pairing.filtering.push(position);
            } else if edge.class.is_none() || pairing.joining.iter().all(|&earlier| edges[earlier].class != edge.class)
            {
                pairing.joining.push(position);
                pairing.selectivity *= edge.selectivity;
                if edge.is_key(left, right) {
                    *pairing.key_selectivity.get_or_insert(1.0) *= edge.selectivity;
                }
            }
        }
        pairing
    }

    /// The best way to join the `right` vertices to a plan. If they are several, `bushy` is their plan.
    fn join(
        &mut self,
        planner: &mut Planner<'_>,
        left: &Partial,
        bushy: Option<&Partial>,
        right: Vertices,
        pass: Pass,
    ) -> Result<Option<Partial>> {
        let pairing = self.pairing(left.set, right);
        let (right_rows, right_cost, is_correlated) = match (bushy, pairing.vertex()) {
            (Some(plan), _) if pairing.key_selectivity.is_some() => (plan.rows, plan.cost, plan.is_correlated),
            (None, Some(number)) => {
                let vertex = &self.graph.vertices[number];
                (vertex.node.rows, vertex.node.cost, !vertex.rel.outer.is_empty())
            }
            _ => return Ok(None),
        };
        let partners = right_rows * pairing.selectivity;
        let for_each_row = match pairing.kind {
            JoinKind::Inner => partners,
            JoinKind::Semi => 1.0 - (-partners).exp(),
            JoinKind::Anti => (-partners).exp().max(0.05),
            _ => partners.max(1.0),
        };
        let filtered: f64 = pairing.filtering.iter().map(|&edge| self.graph.edges[edge].selectivity).product();
        let estimate = (left.rows * for_each_row * filtered).clamp(1.0, cost::MAX_ROWS);
        let rows = *self.rows.entry(left.set | right).or_insert(estimate);

        let right_input = super::methods::Input { rows: right_rows, cost: right_cost, is_correlated };
        let mut methods = self.methods(planner, left, right_input, &pairing)?;
        if pass.is_pipelined {
            methods.retain(|(method, _)| method.streams() && (left.sorted == 0 || method.keeps_order()));
        }
        let price = |(_, cost): &(Method, Cost)| cost.expected(self.loops, pass.fraction);
        let Some((method, cost)) = methods.into_iter().min_by(|a, b| price(a).total_cmp(&price(b))) else {
            return Ok(None);
        };
        Ok(Some(Partial {
            set: left.set | right,
            rows,
            cost: cost.plus_run(rows * cost::EXPRESSION),
            sorted: left.sorted,
            merged_by: match method {
                Method::Merge { edge, .. } if pairing.kind == JoinKind::Inner => Some(edge),
                _ => left.merged_by.filter(|_| method.keeps_order()),
            },
            is_correlated: left.is_correlated || is_correlated,
            shape: Rc::new(Shape::Join { left: left.clone(), right: bushy.cloned(), pairing, method }),
        }))
    }
}
