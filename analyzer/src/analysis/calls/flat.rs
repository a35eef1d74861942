//! The flat profile: each function's own time, and its time with all that it called.

use itertools::Itertools;

use super::Paths;
use super::shares::{Share, sampled_ranks, shares};
use crate::analysis::Scope;
use crate::analysis::spread::Spread;
use crate::model::{CallCount, Code, FunctionId, Measure, Rank, Source};

pub struct FunctionRow<'a> {
    /// `None` for time in which no sample was taken.
    pub id: Option<FunctionId>,
    pub name: &'a str,
    pub module: &'a str,
    pub own: Spread<'a>,
    pub total: Spread<'a>,
    pub calls: Option<u64>,
}

pub struct Flat<'a> {
    /// Functions by falling own time, then the time off the CPU and the CPU time that no sample covers.
    pub rows: Vec<FunctionRow<'a>>,
    /// The sampled time, which shares are shares of.
    pub sampled: u64,
}

/// `None` unless calls were counted.
pub(super) fn call_counts<'a>(scope: &Scope<'a>) -> Option<impl Iterator<Item = &'a CallCount>> {
    let lists = || scope.ranks.iter().filter_map(|rank| rank.call_counts.as_deref());
    lists().next().map(|_| lists().flatten())
}

pub fn flat<'a>(scope: &Scope<'a>) -> Flat<'a> {
    let code = scope.code();
    let paths = Paths::of(scope);
    let ranks = sampled_ranks(scope);
    let calls = call_counts(scope).filter(|_| scope.options.filter.keeps_all()).map(|counts| {
        counts
            .filter(|count| count.caller != count.callee)
            .map(|count| (count.callee, count.calls))
            .into_grouping_map()
            .sum()
    });
    let row = |Share { key, own, total }| FunctionRow {
        id: Some(key),
        name: code.name(key),
        module: code.module_name(key),
        own,
        total,
        calls: calls.as_ref().and_then(|calls| calls.get(&key).copied()),
    };
    let functions = shares(scope, &paths, |path| path.iter().map(|frame| frame.function).collect());
    let mut rows =
        functions.into_iter().map(row).filter(|row| row.total.sum > 0 || row.calls.is_some()).collect_vec();
    rows.sort_by_key(|row| (std::cmp::Reverse((row.own.sum, row.total.sum)), row.name, row.module));
    if scope.options.filter.keeps_all() && scope.measure == Measure::CpuTime {
        let unsampled = |rank: &Rank| {
            Some(
                rank.run
                    .as_ref()?
                    .cpu()?
                    .saturating_sub(rank.samples.iter().map(|sample| sample.weight).sum()),
            )
        };
        let extras = [
            (Code::UNSAMPLED, Spread::over(&ranks, unsampled).filter(|time| time.sum > 0)),
            (Code::OFF_CPU, Spread::over(&ranks, |rank| rank.run.as_ref()?.off_cpu)),
        ];
        rows.extend(extras.into_iter().filter_map(|(name, time)| {
            Some(FunctionRow { id: None, name, module: "", own: time?, total: time?, calls: None })
        }));
    }
    Flat { rows, sampled: paths.total() }
}

/// By the file name of a binary. What is not code goes by its own name.
pub fn libraries<'a>(scope: &Scope<'a>) -> Vec<Share<'a, &'a str>> {
    let code = scope.code();
    let library = |frame: &Source| match code.module_name(frame.function) {
        "" => code.name(frame.function),
        module => module,
    };
    let paths = Paths::with_minor_functions(scope);
    let mut libraries = shares(scope, &paths, |path| path.iter().map(library).collect());
    libraries
        .retain(|library| library.total.sum as f64 >= scope.options.filter.min_share * paths.total() as f64);
    libraries
}

/// A function with no debug information has one row, with no line. An MPI routine has the lines
/// that call it.
pub fn lines<'a>(scope: &Scope<'a>) -> Vec<Share<'a, Source>> {
    let keys = |path: &[Source]| {
        let mut keys = path.to_vec();
        for at in (1..path.len()).filter(|&at| scope.code().module_name(path[at].function) == "MPI") {
            keys[at] = Source { function: path[at].function, ..path[at - 1] };
        }
        keys
    };
    shares(scope, &Paths::of(scope), keys)
}
