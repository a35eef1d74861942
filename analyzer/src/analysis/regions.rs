//! The regions that a program marked, added up over threads and over ranks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_format::records::{Counts, RegionTotals};

use crate::analysis::Scope;
use crate::analysis::counters::Reading;
use crate::analysis::spread::Spread;
use crate::model::Rank;
use crate::model::sums::add_counts;

#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub amount: f64,
    pub unit: &'a str,
}

/// `None` if the units differ.
fn total_work<'a>(parts: impl Iterator<Item = Work<'a>>) -> Option<Work<'a>> {
    let parts = parts.collect_vec();
    let unit = parts.iter().map(|work| work.unit).all_equal_value().ok()?;
    Some(Work { amount: parts.iter().map(|work| work.amount).sum(), unit })
}

/// One region of one rank, over all its threads.
pub struct RankRegion<'a> {
    pub path: &'a str,
    /// Those that never ended count too.
    pub calls: u64,
    pub unended: u64,
    /// Summed over threads.
    pub total: u64,
    pub own: u64,
    /// See `wall_time`.
    pub wall: u64,
    pub work: Option<Work<'a>>,
    parts: Vec<&'a RegionTotals>,
}

fn elapsed(totals: &RegionTotals) -> u64 {
    totals.time + totals.open.unwrap_or(0)
}

/// The time of the busiest thread, where a thread that starts after another is done carries on
/// its count. So 4 threads at once that each take 1 s give 1 s, and 3 such teams in turn give 3 s.
fn wall_time(parts: &[&RegionTotals], time: impl Fn(&RegionTotals) -> u64) -> u64 {
    let mut lanes: BinaryHeap<(Reverse<u64>, u64)> = BinaryHeap::new();
    for part in parts.iter().sorted_by_key(|part| part.span) {
        let is_free = lanes.peek().is_some_and(|&(Reverse(end), _)| end <= part.span.0);
        let before = is_free.then(|| lanes.pop()).flatten().map_or(0, |(_, time)| time);
        lanes.push((Reverse(part.span.1), before + time(part)));
    }
    lanes.into_iter().map(|(_, time)| time).max().unwrap_or(0)
}

impl<'a> RankRegion<'a> {
    fn read(&self, rank: &'a Rank, counts: fn(&RegionTotals) -> &Counts, wall: u64) -> Option<Reading<'a>> {
        // A call that has not ended has not been given its counts.
        if self.calls <= self.unended || self.parts.iter().any(|part| counts(part).is_empty()) {
            return None;
        }
        let mut sum = counts(self.parts[0]).clone();
        for part in self.parts[1..].iter() {
            add_counts(&mut sum, counts(part));
        }
        Some(Reading::new(&rank.run.as_ref()?.events, &sum, wall))
    }

    /// The counts of the calls that ended, with those of the regions inside.
    pub fn reading(&self, rank: &'a Rank) -> Option<Reading<'a>> {
        self.read(rank, |part| &part.counts, wall_time(&self.parts, |part| part.time))
    }

    /// The counts while it was the innermost region.
    pub fn own_reading(&self, rank: &'a Rank) -> Option<Reading<'a>> {
        self.read(rank, |part| &part.own_counts, wall_time(&self.parts, |part| part.own_time))
            .filter(|_| self.unended == 0)
    }
}

/// Units of work a second.
pub fn rate(work: Option<Work>, wall: u64) -> Option<f64> {
    Some(work?.amount / (wall as f64 / 1e9)).filter(|rate| rate.is_finite())
}

/// In the order in which they first began.
pub fn of_rank(rank: &Rank) -> Vec<RankRegion<'_>> {
    let mut by_path: IndexMap<&str, Vec<&RegionTotals>> = IndexMap::new();
    for region in rank.regions.iter().filter(|region| region.totals.calls > 0 || region.totals.open.is_some())
    {
        by_path.entry(&region.path).or_default().push(&region.totals);
    }
    let regions = by_path.into_iter().map(|(path, parts)| {
        let unended = parts.iter().filter(|part| part.open.is_some()).count() as u64;
        let works = parts.iter().filter_map(|part| part.work.as_ref());
        RankRegion {
            path,
            calls: parts.iter().map(|part| part.calls).sum::<u64>() + unended,
            unended,
            total: parts.iter().map(|part| elapsed(part)).sum(),
            own: parts.iter().map(|part| part.own_time.min(elapsed(part))).sum(),
            wall: wall_time(&parts, elapsed),
            work: total_work(works.map(|(amount, unit)| Work { amount: *amount, unit })),
            parts,
        }
    });
    regions.collect()
}

/// One region over the ranks that entered it.
pub struct RegionRow<'a> {
    pub path: &'a str,
    pub calls: u64,
    pub total: u64,
    pub own: u64,
    pub wall: Spread<'a>,
    pub work: Option<Work<'a>>,
}

/// Each after the one that it is inside.
pub fn over_ranks<'a>(scope: &Scope<'a>) -> Vec<RegionRow<'a>> {
    let mut by_path: IndexMap<&str, Vec<(&Rank, RankRegion)>> = IndexMap::new();
    for &rank in scope.ranks.iter() {
        for region in of_rank(rank) {
            by_path.entry(region.path).or_default().push((rank, region));
        }
    }
    let lineage = |path: &str| {
        let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
        ends.filter_map(|end| by_path.get_index_of(&path[..end])).collect_vec()
    };
    let rows = by_path.iter().sorted_by_cached_key(|(path, _)| lineage(path)).map(|(&path, regions)| {
        let sum = |value: fn(&RankRegion) -> u64| regions.iter().map(|(_, region)| value(region)).sum();
        let mut wall = Spread::default();
        for (rank, region) in regions.iter() {
            wall.add(rank, region.wall);
        }
        RegionRow {
            path,
            calls: sum(|region| region.calls),
            total: sum(|region| region.total),
            own: sum(|region| region.own),
            wall,
            work: total_work(regions.iter().filter_map(|(_, region)| region.work)),
        }
    });
    rows.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_at_once_share_their_wall_time_and_threads_in_turn_add_theirs() {
        let thread = |start| RegionTotals { time: 10, span: (start, start + 10), ..RegionTotals::default() };
        let wall = |starts: &[u64]| {
            wall_time(&starts.iter().copied().map(thread).collect_vec().iter().collect_vec(), elapsed)
        };
        assert_eq!([wall(&[0, 1, 2, 3]), wall(&[0, 1, 20, 21, 40, 41]), wall(&[])], [10, 30, 0]);
    }

    #[test]
    fn a_name_never_reads_as_another_region() {
        let path = crate::model::Region::path;
        assert_eq!(
            [path(None, "I/O"), path(Some("I"), "O"), path(None, "(run)")],
            [r"I\/O", "I/O", r"\(run)"]
        );
    }
}
