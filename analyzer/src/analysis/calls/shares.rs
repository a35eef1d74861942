//! Adds samples up by any key that their paths have: a function, a library, a line, a call.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::Paths;
use crate::analysis::Scope;
use crate::analysis::spread::{PerRank, Spread};
use crate::model::{Rank, Source};

pub struct Share<'a, K> {
    pub key: K,
    /// Of the samples whose last key this is, and of all that have it.
    pub own: Spread<'a>,
    pub total: Spread<'a>,
}

/// The ranks that a mean is taken over.
pub(crate) fn sampled_ranks<'a>(scope: &Scope<'a>) -> Vec<&'a Rank> {
    let sampled = |rank: &&Rank| {
        rank.samples_of(&scope.measure).next().is_some()
            || rank.run.as_ref().is_some_and(|run| run.sample_rate > 0)
    };
    scope.ranks.iter().copied().filter(sampled).collect()
}

/// By falling own weight. `keys` gives those of a path, outermost first.
pub(super) fn shares<'a, K: Hash + Eq>(
    scope: &Scope<'a>,
    paths: &Paths,
    keys: impl Fn(&[Source]) -> Vec<K>,
) -> Vec<Share<'a, K>> {
    let mut known = IndexSet::<K, FxBuildHasher>::default();
    let ranks = sampled_ranks(scope);
    let on_path = paths.paths.iter().map(|path| {
        let keys = keys(path).into_iter().map(|key| known.insert_full(key).0).collect_vec();
        // A recursive function is on its path many times, but has the weight once.
        (keys.last().copied(), keys.into_iter().sorted_unstable().dedup().collect_vec())
    });
    let on_path = on_path.collect_vec();
    let mut own = PerRank::new(known.len());
    let mut total = PerRank::new(known.len());
    for &rank in &ranks {
        for (path, sample) in paths.samples(scope, rank) {
            let (last, all) = &on_path[path];
            if let Some(key) = *last {
                own.add(key, sample.weight);
            }
            for &key in all.iter() {
                total.add(key, sample.weight);
            }
        }
        own.end_rank(rank);
        total.end_rank(rank);
    }
    let shares = itertools::izip!(known, own.spreads, total.spreads).map(|(key, own, total)| Share {
        key,
        own: own.among(ranks.len()),
        total: total.among(ranks.len()),
    });
    shares.sorted_by_key(|share| Reverse((share.own.sum, share.total.sum))).collect()
}
