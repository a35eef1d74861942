//! Bytes on each link, in each direction, under the topology's usual routing.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::analysis::Scope;
use crate::model::JobId;
use crate::network::{End, Network};

#[derive(Clone, Copy)]
pub struct Link {
    pub job: JobId,
    pub from: End,
    pub to: End,
    pub bytes: u64,
}

/// What the chosen ranks of a job put on `network`, most loaded first. `None` if some went to an unknown place.
pub fn on(scope: &Scope, job: JobId, network: &Network) -> Option<Vec<Link>> {
    let mut between = FxHashMap::<_, u64>::default();
    let mut loads = FxHashMap::<_, u64>::default();
    for pair in super::all_pairs(&scope.of_job(job)).filter(|pair| pair.bytes > 0) {
        *between.entry((network.node(pair.source.number)?, network.node(pair.destination)?)).or_default() +=
            pair.bytes;
    }
    // Routes from neighbouring nodes share links, which then stay in the processor's cache.
    for ((from, to), bytes) in between.into_iter().sorted_unstable_by_key(|&(ends, _)| ends) {
        for link in network.topology.route(from, to).into_iter().tuple_windows() {
            *loads.entry(link).or_default() += bytes;
        }
    }
    let links = loads.into_iter().map(|((from, to), bytes)| Link { job, from, to, bytes });
    Some(links.sorted_by_key(|link| (Reverse(link.bytes), link.from, link.to)).collect())
}
