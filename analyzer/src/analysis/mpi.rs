//! MPI calls, by routine, by size and by call site.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_format::records::bin_limit;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::analysis::Scope;
use crate::analysis::spread::{PerRank, Spread};
use crate::model::{CallTally, Code, Place, Rank, Source, StackId, TextId};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub calls: u64,
    pub time: u64,
    sent: u64,
    received: u64,
    /// The bytes that chose the size bin.
    sized: u64,
    /// A rank ran on an unknown MPI, where bytes are not measured.
    bytes_unknown: bool,
}

impl Totals {
    pub(super) fn add(&mut self, rank: &Rank, tally: &CallTally) {
        self.calls += tally.calls;
        self.time += tally.time;
        self.sent += tally.sent;
        self.received += tally.received;
        self.sized += if tally.by_received { tally.received } else { tally.sent };
        self.bytes_unknown |= rank.messages.is_none();
    }

    pub fn sent(&self) -> Option<u64> {
        (!self.bytes_unknown).then_some(self.sent)
    }

    pub fn received(&self) -> Option<u64> {
        (!self.bytes_unknown).then_some(self.received)
    }

    /// Bytes received for a receive, and sent for anything else.
    pub fn mean_bytes(&self) -> Option<f64> {
        crate::analysis::spread::ratio(self.sized, self.calls).filter(|_| !self.bytes_unknown)
    }
}

fn grouped<K: Hash + Eq>(
    ranks: &[&Rank],
    key: impl Fn(&Rank, &CallTally) -> Option<K>,
) -> FxHashMap<K, Totals> {
    let mut groups = FxHashMap::<K, Totals>::default();
    for rank in ranks {
        for tally in rank.calls.iter() {
            if let Some(key) = key(rank, &tally) {
                groups.entry(key).or_default().add(rank, &tally);
            }
        }
    }
    groups
}

/// Summed over the given ranks, by name.
pub fn by_routine<'a>(code: &'a Code, ranks: &[&Rank]) -> BTreeMap<&'a str, Totals> {
    grouped(ranks, |_, tally| Some(tally.routine))
        .into_iter()
        .map(|(routine, totals)| (code.text(routine), totals))
        .collect()
}

/// Summed over the given ranks, by name and by the largest size in the bin.
pub fn by_size<'a>(code: &'a Code, ranks: &[&Rank]) -> BTreeMap<(&'a str, u64), Totals> {
    let bins = grouped(ranks, |rank, tally| rank.messages.is_some().then_some((tally.routine, tally.bin)));
    let filled = bins.into_iter().filter(|(_, totals)| totals.calls > 0);
    filled.map(|((routine, bin), totals)| ((code.text(routine), bin_limit(bin)), totals)).collect()
}

pub struct RoutineRow<'a> {
    pub routine: &'a str,
    pub totals: Totals,
    pub time: Spread<'a>,
}

/// Over the chosen ranks, by falling time.
pub fn routines<'a>(scope: &Scope<'a>) -> Vec<RoutineRow<'a>> {
    let ranks = scope
        .ranks
        .iter()
        .copied()
        .filter(|rank| rank.mpi().is_some() || !rank.calls.is_empty())
        .collect_vec();
    let mut rows = IndexMap::<TextId, Totals, FxBuildHasher>::default();
    let mut times = PerRank::new(0);
    for &rank in &ranks {
        for tally in rank.calls.iter() {
            let entry = rows.entry(tally.routine);
            times.add(entry.index(), tally.time);
            entry.or_default().add(rank, &tally);
        }
        times.end_rank(rank);
    }
    let rows = rows.into_iter().zip(times.spreads).map(|((routine, totals), time)| RoutineRow {
        routine: scope.code().text(routine),
        totals,
        time: time.among(ranks.len()),
    });
    rows.sorted_by_key(|row| (Reverse(row.totals.time), row.routine)).collect()
}

pub struct SiteRow<'a> {
    pub routine: &'a str,
    /// The call itself, then the callers of its function, as far as they were recorded.
    pub frames: Vec<Source>,
    pub totals: Totals,
}

/// Over the chosen ranks, by falling time. Calls on one line are one site.
pub fn sites<'a>(scope: &Scope<'a>) -> Vec<SiteRow<'a>> {
    let code = scope.code();
    let mut rows: Vec<SiteRow> = Vec::new();
    let mut by_stack = FxHashMap::<StackId, usize>::default();
    let mut by_lines = FxHashMap::default();
    for (rank, tally) in scope.ranks.iter().flat_map(|rank| rank.calls.iter().map(move |tally| (rank, tally)))
    {
        let row = *by_stack.entry(tally.site).or_insert_with(|| {
            let frames = code.frames(tally.site).skip(1).collect_vec();
            *by_lines.entry((tally.routine, frames.clone())).or_insert_with(|| {
                rows.push(SiteRow { routine: code.text(tally.routine), frames, totals: Totals::default() });
                rows.len() - 1
            })
        });
        rows[row].totals.add(rank, &tally);
    }
    rows.sort_by_key(|row| (Reverse(row.totals.time), row.routine));
    rows
}

/// A compiler may copy a call, so the first site on a line stands for all.
pub struct SiteLines {
    by_site: FxHashMap<StackId, StackId>,
}

impl SiteLines {
    pub fn new(code: &Code) -> SiteLines {
        let mut by_line = FxHashMap::default();
        let mut by_site = FxHashMap::default();
        for site in code.stacks().filter(|&site| matches!(code.places(site).next(), Some(Place::Routine(_))))
        {
            if code.caller(site).is_some_and(|caller| caller.line.is_some()) {
                by_site.insert(site, *by_line.entry(code.frames(site).collect_vec()).or_insert(site));
            }
        }
        SiteLines { by_site }
    }

    pub fn first_on_line(&self, site: StackId) -> StackId {
        self.by_site.get(&site).copied().unwrap_or(site)
    }
}

/// The ranks with the least, the median and the most time in MPI.
pub fn typical_ranks<'a>(scope: &Scope<'a>) -> Option<[&'a Rank; 3]> {
    let timed = scope.ranks.iter().filter_map(|&rank| Some((rank.mpi()?.inside, rank)));
    let ranks = timed.sorted_by_key(|&(inside, _)| inside).map(|(_, rank)| rank).collect_vec();
    Some([ranks.first()?, ranks[ranks.len() / 2], ranks.last()?])
}

/// The routine of a rank's latest call.
pub fn last_routine<'a>(code: &'a Code, rank: &Rank) -> Option<&'a str> {
    code.frames(rank.mpi()?.last_call?).next().map(|frame| code.name(frame.function))
}
