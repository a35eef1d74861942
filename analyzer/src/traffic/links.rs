//! Bytes on each link, in each direction, under the topology's usual routing.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::Scope;
use crate::network::{End, Network};

#[derive(Clone, Copy)]
pub struct Link {
    pub job: u32,
    pub from: End,
    pub to: End,
    pub bytes: u64,
}

/// What the chosen ranks of a job put on `network`, most loaded first. `None` if some went to an unknown place.
pub fn on(scope: &Scope, job: u32, network: &Network) -> Option<Vec<Link>> {
    let (mut between, mut loads) = (FxHashMap::<_, u64>::default(), FxHashMap::<_, u64>::default());
    for pair in super::all_pairs(&scope.of_job(job)).filter(|pair| pair.bytes > 0) {
        *between.entry((network.node(pair.source.number)?, network.node(pair.destination)?)).or_default() +=
            pair.bytes;
    }
    for ((from, to), bytes) in between {
        network
            .topology
            .route(from, to)
            .into_iter()
            .tuple_windows()
            .for_each(|link: (End, End)| *loads.entry(link).or_default() += bytes);
    }
    let links = loads.into_iter().map(|((from, to), bytes)| Link { job, from, to, bytes });
    Some(links.sorted_by_key(|link| (Reverse(link.bytes), link.from, link.to)).collect())
}

/// Each with the names of its ends.
pub fn all<'a>(scope: &'a Scope) -> impl Iterator<Item = (Link, String, String)> + 'a {
    scope.jobs().filter_map(|(job, _)| Some((job, scope.network(job)?))).flat_map(|(job, network)| {
        on(scope, job, network)
            .into_iter()
            .flatten()
            .map(|link| (link, network.name(link.from), network.name(link.to)))
    })
}
