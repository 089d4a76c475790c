//! Chooses how to read one table. Any column that is not the table's counts as a value known before the scan starts.

use base::Result;
use catalog::{RelationKind, VirtualTable};
use ir::{Expr, ExprKind, SortKey, TableRef};
use types::Type;

use crate::analyze::{ColumnSet, columns_of, conjuncts, is_volatile, join_key, reads};
use crate::index::{Candidate, Restriction, Usable, restrictions};
use crate::plan::{KeyMatch, Node, Op, Scan};
use crate::{Planner, cost};

/// An OR of more arms is not split into scans, each of which would have to rule out all the earlier ones.
const MAX_OR_ARMS: usize = 16;
/// How often a correlated scan is expected to run.
const PROBES: f64 = 100.0;

/// An order that would save a sort.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    pub order: &'a [SortKey],
    /// About how many rows will be read, if not all.
    pub limit: Option<f64>,
}

impl Planner<'_> {
    /// Also says whether the rows come in the wanted order.
    pub(crate) fn access(
        &mut self,
        table: &TableRef,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<(Node, bool)> {
        if table.has_security_conditions() {
            let (table, early, late) = self.screened(table, &conditions)?;
            return self.access(&table, early, wanted).map(|(node, is_ordered)| (node.filtered(late), is_ordered));
        } else if table.table_oid.is_some() {
            return self.scan_family(table, &conditions, wanted, false).map(|found| found.expect("any scan will do"));
        }
        if let Some((mut node, is_ordered)) = self.search_table(table, &conditions, wanted)? {
            if let Op::IndexScan(_, access) = &mut node.op {
                access.by_row_id = !is_ordered && wanted.limit.is_none() && access.search.range.is_some();
            }
            return Ok((node, is_ordered));
        }
        let (scan, rows) = (Scan::new(table.clone()), self.table_rows(&table.table)?);
        let node = match table.table.rows {
            RelationKind::Virtual(_) => Node::leaf(Op::VirtualScan { scan, key: None }, rows, rows * cost::DESCENT),
            _ if let Some(bounds) = row_id_range(table, &restrictions(table, &conditions, self.occasion.facts)?) => {
                Node::leaf(Op::RowIdRangeScan(scan, Box::new(bounds)), rows, rows * cost::SCANNED_ROW)
            }
            _ => Node::leaf(
                Op::SeqScan(scan),
                rows,
                rows * cost::SCANNED_ROW + cost::penalty(self.settings.enable_seqscan),
            ),
        };
        let mut node = self.restricted(node, conditions)?;
        self.use_summaries(&mut node)?;
        if matches!(table.table.rows, RelationKind::Virtual(_)) && node.outer_reads()?.is_empty() {
            node.rows = node.rows.max(rows * cost::VIRTUAL_TABLE_SHARE);
        }
        Ok((node, false))
    }

    /// Applies conditions to a scan. Equalities with outer columns make it a hash table, in place of a scan for each.
    pub(crate) fn restricted(&mut self, node: Node, conditions: Vec<Expr>) -> Result<Node> {
        let own = node.defined();
        let can_keep = matches!(node.op, Op::SeqScan(_) | Op::VirtualScan { .. } | Op::CommonScan { .. })
            && node.outer_reads()?.is_empty();
        let (mut before, mut keys, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for condition in conditions.iter().filter(|_| can_keep && self.settings.enable_hashjoin) {
            let outer: ColumnSet = &reads(condition)? - &own;
            match join_key(condition, &own, &outer)? {
                Some(key) => keys.push(key),
                None if outer.is_empty() && !is_volatile(condition)? => before.push(condition.clone()),
                None => after.push(condition.clone()),
            }
        }
        if keys.is_empty() {
            return Ok(node.filtered(conditions));
        }
        let node = node.filtered(before);
        let rows = (node.rows * cost::EQUAL).max(1.0);
        let cost = node.cost / PROBES + rows * cost::HASHED_ROW;
        Ok(Node { rows, cost, ..node.under(Op::Probe { keys, carried: Vec::new() }, 0.0) }.filtered(after))
    }

    /// A way to find the rows that beats reading them all, if there is one.
    pub(crate) fn search_table(
        &mut self,
        table: &TableRef,
        conditions: &[Expr],
        wanted: Wanted<'_>,
    ) -> Result<Option<(Node, bool)>> {
        if table.has_security_conditions() {
            let (table, early, late) = self.screened(table, conditions)?;
            return Ok(self
                .search_table(&table, &early, wanted)?
                .map(|(node, is_ordered)| (node.filtered(late), is_ordered)));
        } else if table.table_oid.is_some() {
            return self.scan_family(table, conditions, wanted, true);
        }
        let usable = restrictions(table, conditions, self.occasion.facts)?;
        let found = match table.table.rows {
            RelationKind::Virtual(definition) => virtual_search(table, definition, &usable, conditions),
            _ => row_id_search(table, &usable),
        };
        if found.is_some() || table.table.tree().is_none() {
            return Ok(found.map(|node| (node.filtered_to(conditions.to_vec(), 1.0), false)));
        } else if !self.settings.enable_indexscan && self.settings.enable_seqscan {
            return Ok(None);
        }
        let candidates = self.candidates(table, conditions, &usable, wanted.order)?;
        if let Some(inverted) = self.inverted_access(table, conditions)?
            && !candidates.iter().any(|it| it.unique_look_ups.is_some())
        {
            let rival = self.cheapest(table, conditions, candidates, wanted)?;
            return self.inverted_or(rival, table, inverted, conditions, wanted).map(Some);
        } else if !candidates.iter().any(Candidate::narrows)
            && let Some(node) = self.search_by_or(table, conditions)?
        {
            return Ok(Some((node, false)));
        }
        self.cheapest(table, conditions, candidates, wanted)
    }

    fn cheapest(
        &mut self,
        table: &TableRef,
        conditions: &[Expr],
        mut candidates: Vec<Candidate>,
        wanted: Wanted<'_>,
    ) -> Result<Option<(Node, bool)>> {
        if let Some(single) = candidates.iter().position(|candidate| candidate.access.single) {
            return Ok(Some((candidates.swap_remove(single).into_node(table, conditions, 1.0), true)));
        } else if candidates.is_empty() {
            return Ok(None);
        }
        self.parts.sizes_matter = true;
        let (rows, own): (_, ColumnSet) = (self.table_rows(&table.table)?, columns_of(table).collect());
        let is_large = rows >= cost::SMALL_TABLE_ROWS;
        let mut share_of = |conditions: Vec<&Expr>| match is_large {
            true => self.share(conditions, &|column| own.contains(&column)),
            false => Ok(conditions.into_iter().map(cost::guess).product()),
        };
        let mut read = Vec::new();
        for candidate in &candidates {
            read.push(match candidate.unique_look_ups {
                Some(count) => count,
                None => (rows * share_of(candidate.covered(conditions).collect())?).max(1.0),
            });
        }
        let is_exact = candidates.iter().any(|candidate| candidate.covered(conditions).count() == conditions.len());
        let least = read.iter().copied().fold(rows, f64::min);
        let result = if is_exact || wanted.order.is_empty() {
            least
        } else {
            (rows * share_of(conditions.iter().collect())?).clamp(1.0, least)
        };

        let sort = if wanted.order.is_empty() {
            0.0
        } else {
            result * cost::SORTED_ROW + cost::penalty(self.settings.enable_sort)
        };
        let fraction = wanted.limit.map_or(1.0, |limit| (limit / result).min(1.0));
        let total = |(candidate, read): &(Candidate, f64)| match candidate.is_ordered {
            true => read * cost::INDEXED_ROW * fraction,
            false => read * cost::INDEXED_ROW + sort,
        };
        let best = candidates
            .into_iter()
            .zip(read)
            .min_by(|a, b| total(a).total_cmp(&total(b)))
            .expect("there are candidates");
        let whole = rows * cost::SCANNED_ROW + sort + cost::penalty(self.settings.enable_seqscan);
        let is_worthwhile = total(&best) <= whole || !is_large;
        let (candidate, read) = best;
        let is_ordered = candidate.is_ordered;
        Ok(is_worthwhile.then(|| (candidate.into_node(table, conditions, read), is_ordered)))
    }

    /// One search for each arm of an OR, which leaves out the rows that an earlier arm has given.
    fn search_by_or(&mut self, table: &TableRef, conditions: &[Expr]) -> Result<Option<Node>> {
        base::stack::check()?;
        'conditions: for (position, condition) in conditions.iter().enumerate() {
            let ExprKind::Or(arms) = &condition.kind else { continue };
            if arms.len() > MAX_OR_ARMS || is_volatile(condition)? {
                continue;
            }
            let mut scans = Vec::new();
            for (number, arm) in arms.iter().enumerate() {
                let Some((scan, _)) = self.search_table(table, &conjuncts(arm.clone()), Wanted::default())? else {
                    continue 'conditions;
                };
                let not_true =
                    |arm: &Expr| Expr::new(ExprKind::IsBool(Box::new(arm.clone()), true), Type::BOOL).negated();
                scans.push(scan.filtered_to(arms[..number].iter().map(not_true).collect(), 1.0));
            }
            let others = [&conditions[..position], &conditions[position + 1..]].concat();
            return Ok(Some(Node::over(scans, Op::Append).filtered(others)));
        }
        Ok(None)
    }
}

fn virtual_search(
    table: &TableRef,
    definition: &VirtualTable,
    usable: &[Usable<'_>],
    conditions: &[Expr],
) -> Option<Node> {
    let keys = || {
        definition.keys.iter().filter_map(|&key| {
            let position = definition.columns.iter().position(|column| column.0 == key)?;
            Some((key, table.columns[position], definition.columns[position].1))
        })
    };
    let matches_on = |column| {
        usable.iter().filter_map(move |usable| match &usable.restriction {
            Restriction::Match(found) if usable.subject.as_column() == Some(column) => Some(found),
            _ => None,
        })
    };
    let found = || keys().flat_map(|(key, column, ty)| matches_on(column).map(move |found| (key, ty, found)));
    let equal = found().filter_map(|(key, _, found)| match found {
        KeyMatch::Equal(value) => Some((key, value.clone())),
        _ => None,
    });
    let listed = found().filter_map(|(key, ty, found)| match found {
        KeyMatch::AnyOf(oids) if ty == Type::OID => Some((key, oids.clone())),
        _ => None,
    });
    let spelled = keys().filter_map(|(key, column, _)| {
        Some((key, conditions.iter().find_map(|it| crate::implied::only_match(it, column))?))
    });
    let key = equal.chain(listed).chain(spelled).next()?;
    Some(Node::leaf(Op::VirtualScan { scan: Scan::new(table.clone()), key: Some(key) }, 5.0, 5.0 * cost::DESCENT))
}

fn row_id_search(table: &TableRef, usable: &[Usable<'_>]) -> Option<Node> {
    let mut on_row_id = usable.iter().filter(|usable| usable.subject.as_column() == Some(table.row_id));
    let ids = on_row_id.find_map(|usable| match &usable.restriction {
        Restriction::Match(KeyMatch::Equal(id)) => {
            Some(Expr::new(ExprKind::Array(vec![id.clone()]), Type::TID.array()?))
        }
        Restriction::Match(KeyMatch::AnyOf(ids)) => Some(ids.clone()),
        _ => None,
    })?;
    let rows = cost::array_length(&ids).max(1.0);
    Some(Node::leaf(Op::RowIdScan(Scan::new(table.clone()), ids), rows, rows * cost::DESCENT))
}

/// The first and the last `ctid` that the conditions may admit, if they bound it. They must still be tested.
fn row_id_range(table: &TableRef, usable: &[Usable<'_>]) -> Option<[Expr; 2]> {
    const LAST_TID: i64 = (1 << 48) - 1;
    let [mut lowers, mut uppers] = [1, LAST_TID].map(|end| vec![Expr::constant(types::Value::Int(end), Type::TID)]);
    for usable in usable.iter().filter(|usable| usable.subject.as_column() == Some(table.row_id)) {
        if let Restriction::Bound { lower, bound, .. } = &usable.restriction {
            if *lower { &mut lowers } else { &mut uppers }.push(bound.value.clone());
        }
    }
    let tightest = |greatest, args| Expr::new(ExprKind::MinMax { greatest, args }, Type::TID);
    (lowers.len() > 1 || uppers.len() > 1).then(|| [tightest(true, lowers), tightest(false, uppers)])
}
