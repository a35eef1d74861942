//! Point-to-point messages: who sends to whom, and how far the bytes travel.

use crate::Scope;
use crate::profile::Rank;

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub source: &'a Rank,
    pub destination: u32,
    pub messages: u64,
    pub bytes: u64,
    pub hops: Option<u32>,
}

/// The row of the matrix that one rank sent.
pub fn pairs<'a>(scope: &Scope, source: &'a Rank) -> impl Iterator<Item = Pair<'a>> {
    let network = scope.network(source.job);
    source.messages.iter().flatten().map(move |sent| Pair {
        source,
        destination: sent.destination,
        messages: sent.messages,
        bytes: sent.bytes,
        hops: network.and_then(|network| network.hops(source.number, sent.destination)),
    })
}

pub fn all_pairs<'a>(scope: &Scope<'a>) -> impl Iterator<Item = Pair<'a>> {
    scope.ranks.iter().flat_map(|rank| pairs(scope, rank))
}

/// Σ hops × bytes ÷ Σ bytes. `None` with no bytes, or if some went an unknown distance.
pub fn average_hops<'a>(pairs: impl Iterator<Item = Pair<'a>>) -> Option<f64> {
    let mut carrying = pairs.filter(|pair| pair.bytes > 0);
    let (hop_bytes, bytes) = carrying.try_fold((0u128, 0u128), |(hop_bytes, bytes), pair| {
        Some((hop_bytes + u128::from(pair.hops?) * u128::from(pair.bytes), bytes + u128::from(pair.bytes)))
    })?;
    (bytes > 0).then(|| hop_bytes as f64 / bytes as f64)
}

pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
    pub average_hops: Option<f64>,
}

/// Of the chosen ranks. `None` if none of them has its peers measured.
pub fn total(scope: &Scope) -> Option<Traffic> {
    scope.ranks.iter().any(|rank| rank.messages.is_some()).then(|| Traffic {
        messages: all_pairs(scope).map(|pair| pair.messages).sum(),
        bytes: all_pairs(scope).map(|pair| pair.bytes).sum(),
        average_hops: average_hops(all_pairs(scope)),
    })
}
