//! Who calls whom, and how much of the time passes through each call.

use indexmap::IndexMap;
use itertools::Itertools;

use super::Paths;
use super::flat::call_counts;
use super::shares::shares;
use crate::analysis::Scope;
use crate::analysis::spread::Spread;
use crate::model::FunctionId;

pub struct Edge<'a> {
    pub caller: FunctionId,
    pub callee: FunctionId,
    /// Of the samples with this call on their stack, and of those that landed in the callee.
    pub total: Spread<'a>,
    pub own: u64,
    pub calls: Option<u64>,
}

/// By falling total.
pub fn graph<'a>(scope: &Scope<'a>) -> Vec<Edge<'a>> {
    let paths = Paths::of(scope);
    let sampled =
        shares(scope, &paths, |path| path.iter().map(|frame| frame.function).tuple_windows().collect());
    let mut edges: IndexMap<_, _> = sampled
        .into_iter()
        .map(|share| {
            let (caller, callee) = share.key;
            (share.key, Edge { caller, callee, total: share.total, own: share.own.sum, calls: None })
        })
        .collect();
    let shown: rustc_hash::FxHashSet<_> = paths.paths.iter().flatten().map(|frame| frame.function).collect();
    for count in call_counts(scope).filter(|_| scope.options.filter.keeps_all()).into_iter().flatten() {
        let caller = count.caller;
        let callee = count.callee;
        if shown.contains(&caller) && shown.contains(&callee) {
            let edge = edges.entry((caller, callee)).or_insert(Edge {
                caller,
                callee,
                total: Spread::default(),
                own: 0,
                calls: None,
            });
            *edge.calls.get_or_insert(0) += count.calls;
        }
    }
    let edges = edges.into_values().filter(|edge| edge.total.sum > 0 || edge.calls.is_some());
    edges.sorted_by_key(|edge| std::cmp::Reverse(edge.total.sum)).collect()
}
