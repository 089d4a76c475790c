//! What a session can turn off. No answer depends on any of it, which the random tests check for each switch in turn.

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident $name:literal,)*) => {
        /// A rewrite, or a kind of plan that PostgreSQL has no `enable_*` setting for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rule {
            $($(#[$doc])* $rule,)*
        }

        impl Rule {
            pub const ALL: &[(Rule, &str)] = &[$((Rule::$rule, $name),)*];
        }
    };
}

rules! {
    /// Conditions move below groupings, windows, unions and the like.
    PushFilters "push_filters",
    /// `a = b AND a = 5` gives `b = 5`.
    TransferConstants "transfer_constants",
    /// EXISTS, IN, INTERSECT and EXCEPT become semi- and anti-joins.
    SemiJoins "semi_joins",
    /// The correlated conditions of a join's input become the join's own.
    Decorrelate "decorrelate",
    /// Computed columns move above joins and sorts.
    PullProjections "pull_projections",
    /// An outer join whose padded rows are all dropped becomes an inner one, and one that keeps no others an anti-join.
    ReduceOuterJoins "reduce_outer_joins",
    /// A left join that neither adds a column nor repeats a row is left out.
    RemoveJoins "remove_joins",
    /// Unique keys shorten ORDER BY and GROUP BY, and make DISTINCT needless.
    UseKeys "use_keys",
    /// Rows are aggregated before a join, or before they are repeated for grouping sets.
    EagerAggregation "eager_aggregation",
    /// `count(DISTINCT x)` becomes two groupings.
    SplitDistinct "split_distinct",
    /// `min` and `max` read the first row in order.
    MinMax "min_max",
    /// An index is searched once for each value of its first column.
    SkipScan "skip_scan",
    /// Both inputs of a join may be joins.
    BushyJoins "bushy_joins",
    /// Index look-ups give way to a hash table when there are many more than expected.
    AdaptiveJoins "adaptive_joins",
    /// A costly statement is planned again with its arguments as constants.
    CustomPlans "custom_plans",
}

/// What is switched off is still used where there is no other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub enable_seqscan: bool,
    pub enable_indexscan: bool,
    pub enable_indexonlyscan: bool,
    pub enable_bitmapscan: bool,
    pub enable_hashjoin: bool,
    pub enable_mergejoin: bool,
    pub enable_nestloop: bool,
    pub enable_memoize: bool,
    pub enable_hashagg: bool,
    pub enable_sort: bool,
    pub enable_incremental_sort: bool,
    pub enable_self_join_elimination: bool,
    pub disabled_rules: RuleSet,
}

impl Settings {
    pub(crate) fn allows(&self, rule: Rule) -> bool {
        self.disabled_rules.0 >> rule as u32 & 1 == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RuleSet(u32);

impl RuleSet {
    /// Reads names with commas between them. The error is a name that no rule has.
    pub fn parse(list: &str) -> Result<RuleSet, &str> {
        let mut set = RuleSet::default();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let &(rule, _) = Rule::ALL.iter().find(|(_, own)| own.eq_ignore_ascii_case(name)).ok_or(name)?;
            set.0 |= 1 << rule as u32;
        }
        Ok(set)
    }
}
