//! The join graph: the inputs of a tree of joins as vertices, and its conditions as edges between them.
//!
//! Inner joins can be done in any order. The second input of a left, semi- or anti-join is *attached*: it can be joined at
//! any point after the vertices that its condition reads, since `(a JOIN b) LEFT JOIN c ON f(a, c)` has the rows of
//! `(a LEFT JOIN c ON f(a, c)) JOIN b`. A lateral input likewise *needs* the vertices that it reads.

use std::collections::BTreeMap;

use base::Result;
use functions::Comparison;
use ir::Expr;

use crate::analyze::{is_volatile, reads};
use crate::column_set::{ColumnSet, bits};
use crate::logical::properties::pins;
use crate::logical::{Rel, RelOp};
use crate::physical::access::index::is_same_key;
use crate::physical::filter::take_gates;
use crate::physical::{Goal, OrderKey};
use crate::plan::{JoinKind, Node};
use crate::rewrite::condition::implied_by_or;
use crate::{Planner, cost, implied};

/// A set of vertices, by the bits of a word. What a larger tree has beyond that many stays joined, as one vertex.
pub type Vertices = u64;

pub struct Vertex {
    pub rel: Rel,
    pub kind: JoinKind,
    /// The cheapest way to get all its rows.
    pub node: Node,
    /// The vertices that must come before it.
    pub needs: Vertices,
    /// Whether its own rows depend on theirs.
    pub is_lateral: bool,
}

pub struct Edge {
    pub condition: Expr,
    /// Those that it reads, and its owner.
    pub vertices: Vertices,
    /// The attached vertex whose join condition it is a part of.
    pub owner: Option<usize>,
    /// If it is an equality, the vertices that each side reads.
    pub sides: Option<[Vertices; 2]>,
    /// Of the equalities within one equivalence class, any one says all that the others do.
    pub class: Option<usize>,
    pub selectivity: f64,
}

impl Edge {
    /// Whether it equates something of one set with something of the other, and so can be a hash table's key.
    pub fn is_key(&self, left: Vertices, right: Vertices) -> bool {
        self.sides.is_some_and(|[a, b]| (a & !left == 0 && b & !right == 0) || (a & !right == 0 && b & !left == 0))
    }

    /// The side of an equality that reads this vertex alone.
    pub fn side_of(&self, vertex: usize) -> Option<&Expr> {
        let ((_, a, b), sides) = self.condition.comparison().zip(self.sides)?;
        [a, b].into_iter().zip(sides).find(|&(_, read)| read == 1 << vertex).map(|(side, _)| side)
    }
}

pub struct Graph {
    pub vertices: Vec<Vertex>,
    pub edges: Vec<Edge>,
    /// The conditions that read no vertex.
    pub gates: Vec<Expr>,
    classes: Vec<implied::Class>,
}

/// A tree of joins, taken apart.
#[derive(Default)]
struct Parts {
    inputs: Vec<(Rel, JoinKind, Vec<Expr>)>,
    conditions: Vec<Expr>,
}

impl Parts {
    /// Adds a tree as at most `room` vertices.
    fn add(&mut self, rel: &Rel, room: usize) -> Result<()> {
        base::stack::check()?;
        let is_join = |rel: &Rel| matches!(*rel.op, RelOp::Join(kind, _) if kind != JoinKind::Full) && room > 1;
        match &*rel.op {
            RelOp::Filter(conditions) if is_join(rel.input()) && !rel.has_effects => {
                self.add(rel.input(), room)?;
                self.conditions.extend_from_slice(conditions);
            }
            RelOp::Join(JoinKind::Inner, on) if is_join(rel) => {
                let before = self.inputs.len();
                self.add(&rel.inputs[0], room - 1)?;
                self.add(&rel.inputs[1], room - (self.inputs.len() - before))?;
                self.conditions.extend_from_slice(on);
            }
            RelOp::Join(kind, on) if is_join(rel) => {
                self.add(&rel.inputs[0], room - 1)?;
                self.inputs.push((rel.inputs[1].clone(), *kind, on.clone()));
            }
            _ => self.inputs.push((rel.clone(), JoinKind::Inner, Vec::new())),
        }
        Ok(())
    }

    fn vertices_of(&self, columns: &ColumnSet) -> Vertices {
        let read = self.inputs.iter().enumerate().filter(|(_, (rel, ..))| rel.defined.overlaps(columns));
        read.fold(0, |set, (number, _)| set | 1 << number)
    }

    fn edge(&self, condition: Expr, owner: Option<usize>) -> Result<Edge> {
        let sides = match condition.comparison() {
            Some((Comparison::Eq, a, b)) if !is_volatile(&condition)? => {
                Some([self.vertices_of(&reads(a)?), self.vertices_of(&reads(b)?)])
            }
            _ => None,
        };
        let vertices = self.vertices_of(&reads(&condition)?) | owner.map_or(0, |vertex| 1 << vertex);
        let sides = sides.filter(|&[a, b]| a != 0 && b != 0 && a & b == 0);
        Ok(Edge { condition, vertices, owner, sides, class: None, selectivity: 1.0 })
    }
}

impl Graph {
    pub fn of(planner: &mut Planner<'_>, rel: &Rel, goal: &Goal) -> Result<Graph> {
        let mut parts = Parts::default();
        parts.add(rel, Vertices::BITS as usize)?;
        let mut conditions = std::mem::take(&mut parts.conditions);
        let gates = take_gates(&mut conditions, &rel.defined)?;
        let vertex_of = |expr: &Expr| {
            let column = expr.as_column()?;
            parts.inputs.iter().position(|(rel, kind, _)| *kind == JoinKind::Inner && rel.defined.contains(&column))
        };
        let classes = implied::classes(&conditions, &vertex_of);
        for class in &classes {
            conditions.append(&mut class.missing(&conditions));
        }
        let mut edges = Vec::new();
        for condition in conditions {
            let class = classes.iter().position(|class| class.has(&condition));
            edges.push(Edge { class, ..parts.edge(condition, None)? });
        }
        for (number, (_, _, on)) in parts.inputs.iter().enumerate() {
            for condition in on {
                edges.push(parts.edge(condition.clone(), Some(number))?);
            }
        }
        for edge in edges.iter_mut().filter(|edge| edge.sides.is_none() || edge.vertices.count_ones() > 2) {
            edge.selectivity = planner.selectivity(std::slice::from_ref(&edge.condition), &rel.defined)?;
        }

        let mut vertices = Vec::new();
        for (number, (input, kind, _)) in parts.inputs.iter().enumerate() {
            let (own, mut restrictions) = (1 << number, Vec::new());
            if *kind == JoinKind::Inner {
                restrictions.extend(edges.extract_if(.., |edge| edge.vertices == own).map(|edge| edge.condition));
                for edge in edges.iter_mut().filter(|edge| edge.owner.is_none() && edge.vertices & own != 0) {
                    let others = &rel.defined - &input.defined;
                    let Some(part) = implied_by_or(&edge.condition, &input.defined, &others)? else { continue };
                    let counted = planner.selectivity(std::slice::from_ref(&part), &input.defined)?;
                    edge.selectivity = (edge.selectivity / counted.max(f64::EPSILON)).min(1.0);
                    restrictions.push(part);
                }
            }
            let rel = planner.filter(input.clone(), restrictions)?;
            let lateral = parts.vertices_of(&rel.outer) & !own;
            let loops = if lateral == 0 { goal.loops } else { cost::LOOPS };
            let node = planner.plan_shared(&rel, &Goal { loops, ..Goal::ALL })?.node;
            let on = edges.iter().filter(|edge| edge.owner == Some(number));
            let needs = on.fold(lateral, |needs, edge| needs | edge.vertices) & !own;
            vertices.push(Vertex { rel, kind: *kind, node, needs, is_lateral: lateral != 0 });
        }
        let mut graph = Graph { vertices, edges, gates, classes };
        graph.estimate_equalities(planner)?;
        Ok(graph)
    }

    /// Each value of the side with fewer values is taken to be among those of the other (containment). The equalities
    /// between two vertices are judged together, since they are often the parts of one key.
    fn estimate_equalities(&mut self, planner: &mut Planner<'_>) -> Result<()> {
        let mut pairs = BTreeMap::<_, Vec<usize>>::new();
        for (position, edge) in self.edges.iter().enumerate() {
            if edge.sides.is_some() && edge.vertices.count_ones() == 2 {
                pairs.entry((edge.vertices, edge.owner)).or_default().push(position);
            }
        }
        for ((pair, _), mut positions) in pairs {
            // Of `a.k = b.x AND a.k = b.y`, the second most often follows from the first.
            let mut seen = Vec::new();
            positions.retain(|&at| {
                let Some((_, a, b)) = self.edges[at].condition.comparison() else { return false };
                let is_new = !seen.contains(&a) && !seen.contains(&b);
                seen.extend([a, b]);
                is_new
            });
            let (mut known, mut guessed) = (None::<f64>, 1.0f64);
            for number in bits(pair).map(|bit| bit as usize) {
                let keys = Vec::from_iter(positions.iter().filter_map(|&at| self.edges[at].side_of(number)));
                let vertex = &self.vertices[number];
                match domain(planner, &vertex.rel, &keys)? {
                    Some(values) => known = Some(known.map_or(values, |other| other.max(values))),
                    None => guessed = guessed.max(vertex.node.rows),
                }
            }
            let values = known.map_or(guessed, |known| known.max(guessed.min(cost::GROUPS)));
            // The share is spread over the edges, so that an equivalence class can leave one of them out.
            for &position in &positions {
                self.edges[position].selectivity = values.powf(-1.0 / positions.len() as f64);
            }
        }
        Ok(())
    }

    /// If the joins can start from this vertex in a part of the goal's order, the goal for it.
    pub fn goal_for(&self, number: usize, goal: &Goal, fraction: f64) -> Result<Option<Goal>> {
        let vertex = &self.vertices[number];
        if vertex.kind != JoinKind::Inner || vertex.needs != 0 {
            return Ok(None);
        }
        let mut order = Vec::new();
        for key in &goal.order {
            let class = self.classes.iter().find(|class| class.members.iter().any(|it| is_same_key(it, &key.expr)));
            let equals = std::iter::once(&key.expr).chain(class.into_iter().flat_map(|class| &class.members));
            let is_own = |expr: &&Expr| reads(expr).is_ok_and(|read| read.is_subset(&vertex.rel.defined));
            let Some(expr) = equals.into_iter().find(is_own) else { break };
            order.push(OrderKey { expr: expr.clone(), order: key.order });
        }
        // Left joins drop no row, so the first rows of the result come from as many of this vertex.
        let is_left = |(other, vertex): (usize, &Vertex)| other == number || vertex.kind == JoinKind::Left;
        let keeps_rows =
            self.vertices.iter().enumerate().all(is_left) && self.edges.iter().all(|it| it.owner.is_some());
        let bound = goal.bound.filter(|_| keeps_rows && order.len() == goal.order.len());
        let rows = goal.rows.map(|_| (vertex.node.rows * fraction).max(1.0));
        Ok((!order.is_empty()).then_some(Goal { order, rows, bound, loops: goal.loops }))
    }
}

/// How many values the keys can have in a tree, before conditions on other columns thin them out.
fn domain(planner: &mut Planner<'_>, rel: &Rel, keys: &[&Expr]) -> Result<Option<f64>> {
    let (mut free, mut listed) = (Vec::new(), 1.0);
    for &key in keys {
        match pins(rel, key)?.first().map(|pin| &pin.kind) {
            Some(ir::ExprKind::Quantified { array, .. }) => listed *= cost::array_length(array).max(1.0),
            Some(_) => {}
            None => free.push(key.clone()),
        }
    }
    Ok(planner.combinations(&free)?.map(|values| values * listed))
}
