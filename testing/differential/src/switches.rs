//! Settings that make the planner choose other plans. None may change an answer.

/// The names that `disabled_planner_rules` takes.
const RULES: &[&str] = &[
    "push_filters",
    "transfer_constants",
    "semi_joins",
    "decorrelate",
    "pull_projections",
    "reduce_outer_joins",
    "remove_joins",
    "use_keys",
    "eager_aggregation",
    "split_distinct",
    "min_max",
    "skip_scan",
    "bushy_joins",
    "adaptive_joins",
    "custom_plans",
];

/// Each forbids some methods, so that the others are used even where they are dear.
const METHODS: &[&str] = &[
    "SET work_mem = '64kB'",
    "SET enable_indexscan = off; SET work_mem = '64kB'",
    "SET enable_seqscan = off; SET enable_sort = off",
    "SET enable_seqscan = off; SET enable_hashagg = off; SET enable_bitmapscan = off",
    "SET enable_nestloop = off; SET work_mem = '64kB'",
    "SET enable_hashjoin = off; SET enable_nestloop = off; SET enable_indexonlyscan = off",
    "SET enable_hashjoin = off; SET enable_mergejoin = off",
    "SET enable_hashagg = off; SET enable_incremental_sort = off; SET work_mem = '64kB'",
    "SET enable_memoize = off; SET enable_self_join_elimination = off",
];

/// The variation that forbids nothing, and only spills as early as it can.
pub const LEAST_MEMORY: usize = 0;

/// SQL for each variation: the methods, each rule by itself, and all rules at once.
pub fn variations() -> Vec<String> {
    let without = |rules: &str| format!("SET disabled_planner_rules = '{rules}'");
    let methods = METHODS.iter().map(|&settings| settings.to_owned());
    methods.chain(RULES.iter().map(|rule| without(rule))).chain([without(&RULES.join(", "))]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rule_is_varied() {
        assert_eq!(super::RULES, Vec::from_iter(planner::Rule::ALL.iter().map(|&(_, name)| name)));
    }
}
