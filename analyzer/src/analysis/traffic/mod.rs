//! Point-to-point messages: who sends to whom, and how far the bytes travel.
//!
//! - `links`: the load on each link. `heat`: the matrix at any resolution.
//! - `graph`: who talks to whom, in either direction. `pattern`, `stencil`: the shape of that.

pub mod graph;
pub mod heat;
pub mod links;
pub mod pattern;
pub mod stencil;

use std::collections::BTreeMap;

use crate::analysis::Scope;
use crate::model::Rank;

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub source: &'a Rank,
    pub destination: u32,
    pub messages: Option<u64>,
    pub bytes: u64,
    pub hops: Option<u32>,
}

/// The row of the matrix that one rank sent.
pub fn pairs<'a>(scope: &Scope, source: &'a Rank) -> impl Iterator<Item = Pair<'a>> {
    let network = scope.network(source.job);
    let counted = scope.profile.origin.counts_messages();
    source.sent().map(move |sent| Pair {
        source,
        destination: sent.destination,
        messages: counted.then_some(sent.messages),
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
    pub messages: Option<u64>,
    pub bytes: u64,
    pub average_hops: Option<f64>,
}

/// Bytes by the hops that they travel. `None` if some went an unknown distance.
pub fn by_distance(scope: &Scope) -> Option<BTreeMap<u32, u64>> {
    all_pairs(scope).filter(|pair| pair.bytes > 0).try_fold(BTreeMap::new(), |mut bytes, pair| {
        *bytes.entry(pair.hops?).or_default() += pair.bytes;
        Some(bytes)
    })
}

impl Traffic {
    /// `1.00 MiB in 20 messages`, with the bytes as `show` writes them.
    pub fn describe(&self, show: impl Fn(u64) -> String) -> String {
        show(self.bytes)
            + &self
                .messages
                .map(|messages| format!(" in {}", crate::base::text::count(messages, "message")))
                .unwrap_or_default()
    }
}

/// Of the chosen ranks. `None` if they sent nothing that was measured.
pub fn total(scope: &Scope) -> Option<Traffic> {
    all_pairs(scope).next().map(|_| Traffic {
        messages: all_pairs(scope).map(|pair| pair.messages).sum(),
        bytes: all_pairs(scope).map(|pair| pair.bytes).sum(),
        average_hops: average_hops(all_pairs(scope)),
    })
}
