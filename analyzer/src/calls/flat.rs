//! The flat profile: each function's own time, and its time with all that it called.

use itertools::Itertools;

use super::Paths;
use crate::Scope;
use crate::profile::{Code, FunctionId, Rank};
use crate::spread::Spread;

pub struct FunctionRow<'a> {
    /// `None` for time in which no sample was taken.
    pub id: Option<FunctionId>,
    pub name: &'a str,
    pub module: &'a str,
    pub own: Spread<'a>,
    pub total: Spread<'a>,
}

pub struct Flat<'a> {
    /// Functions by falling own time, then the time off the CPU and the CPU time that no sample covers.
    pub rows: Vec<FunctionRow<'a>>,
    /// The sampled time, which shares are shares of.
    pub sampled: u64,
}

/// Sums one rank's times at a time, in a way that costs only what that rank touches.
pub(super) struct PerRank<'a> {
    pub spreads: Vec<Spread<'a>>,
    sums: Vec<u64>,
    touched: Vec<usize>,
}

impl<'a> PerRank<'a> {
    pub fn new(items: usize) -> PerRank<'a> {
        PerRank { spreads: vec![Spread::default(); items], sums: vec![0; items], touched: Vec::new() }
    }

    pub fn add(&mut self, item: usize, time: u64) {
        if self.sums[item] == 0 && time > 0 {
            self.touched.push(item);
        }
        self.sums[item] += time;
    }

    pub fn end_rank(&mut self, rank: &'a Rank) {
        for item in self.touched.drain(..) {
            self.spreads[item].add(rank, std::mem::take(&mut self.sums[item]));
        }
    }
}

/// The ranks that a function's mean is taken over.
pub(super) fn sampled_ranks<'a>(scope: &Scope<'a>) -> Vec<&'a Rank> {
    let sampled =
        |rank: &&Rank| !rank.samples.is_empty() || rank.run.as_ref().is_some_and(|run| run.sample_rate > 0);
    scope.ranks.iter().copied().filter(sampled).collect()
}

pub fn flat<'a>(scope: &Scope<'a>) -> Flat<'a> {
    let (code, paths, ranks) = (scope.code(), Paths::of(scope), sampled_ranks(scope));
    // A recursive function is on its path many times, but has the time once.
    let on_path = paths
        .paths
        .iter()
        .map(|path| path.iter().map(|frame| frame.function.index()).sorted_unstable().dedup().collect_vec())
        .collect_vec();
    let (mut own, mut total) = (PerRank::new(code.function_count()), PerRank::new(code.function_count()));
    for &rank in &ranks {
        for (path, sample) in paths.samples(scope, rank) {
            paths.paths[path].last().inspect(|innermost| own.add(innermost.function.index(), sample.time));
            on_path[path].iter().for_each(|&function| total.add(function, sample.time));
        }
        own.end_rank(rank);
        total.end_rank(rank);
    }
    let row = |id: FunctionId| FunctionRow {
        id: Some(id),
        name: code.name(id),
        module: code.module_name(id),
        own: own.spreads[id.index()].among(ranks.len()),
        total: total.spreads[id.index()].among(ranks.len()),
    };
    let mut rows = code.functions().map(row).filter(|row| row.total.sum > 0).collect_vec();
    rows.sort_by_key(|row| (std::cmp::Reverse((row.own.sum, row.total.sum)), row.name, row.module));
    let sampled = rows.iter().map(|row| row.own.sum).sum();
    if scope.options.filter.keeps_all() {
        let unsampled = |rank: &Rank| {
            Some(rank.run.as_ref()?.cpu().saturating_sub(rank.samples.iter().map(|sample| sample.time).sum()))
        };
        let extras = [
            (Code::UNSAMPLED, Spread::over(&ranks, unsampled)),
            (Code::OFF_CPU, Spread::over(&ranks, |rank| rank.run.as_ref()?.off_cpu)),
        ];
        rows.extend(extras.into_iter().filter_map(|(name, time)| {
            Some(FunctionRow { id: None, name, module: "", own: time?, total: time? })
        }));
    }
    Flat { rows, sampled }
}
