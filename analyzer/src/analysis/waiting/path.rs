//! The critical path, estimated: what the mean rank ran, and what the late rank of each step ran beyond that.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{calls, steps};
use crate::analysis::Scope;
use crate::analysis::culprit::{Judge, Weights};
use crate::analysis::ledger::{self, Part};
use crate::analysis::trace::critical_path::PathRow;
use crate::model::{FunctionId, JobId, Rank};

/// The scope is of one job.
pub fn estimate(scope: &Scope, job: JobId) -> Vec<PathRow> {
    let code = scope.code();
    let ranks: Vec<&Rank> = scope.each_rank().filter(|rank| rank.mpi().is_some()).collect();
    let Some(mean) = ledger::mean(scope, &ranks) else { return Vec::new() };
    let Some(&busiest) = ranks.iter().max_by_key(|rank| rank.useful()) else { return Vec::new() };
    let mut judge = Judge::new(code);
    let mut usual = super::mean_activity(scope, &ranks);
    usual.retain(|stack| !judge.path(stack).is_empty());
    let outside = |rank: &Rank| rank.mpi().map_or(0.0, |mpi| mpi.outside() as f64);
    let mean_outside = ranks.iter().map(|rank| outside(rank)).sum::<f64>() / ranks.len() as f64;

    let steps = steps::steps(scope);
    let waiting = mean.time(Part::MpiWait) as f64;
    let mut path = Weights::default();
    let uneven = outside(busiest) - mean_outside;
    let imbalance = uneven.max((steps.imbalance() as f64).min(waiting));
    if imbalance > 2.0 * uneven {
        add_as(&mut path, &usual, mean_outside);
        add_as(&mut path, &steps.sum(|meeting| &meeting.excess), imbalance);
    } else {
        let mut own = super::activity(scope, busiest);
        own.retain(|stack| !judge.path(stack).is_empty());
        add_as(&mut path, &own, mean_outside + imbalance);
    }
    add_as(&mut path, &steps.held_back, waiting - imbalance);

    let whole = judge.totals(&usual);
    let mut times: FxHashMap<FunctionId, f64> = judge.by_owner(&path, &whole);
    if times.is_empty() {
        return Vec::new();
    }
    let baselines = calls::baselines(scope, job);
    for split in baselines.split(busiest).filter(|split| split.role != calls::Role::Lifetime) {
        if let Some(routine) = code.frames(split.tally.site).next() {
            *times.entry(routine.function).or_default() += split.transfer() as f64;
        }
    }
    let row = |(function, time): (FunctionId, f64)| PathRow {
        job,
        function: Some(function),
        guessed: true,
        time: time as u64,
        rank: busiest.number,
    };
    times.into_iter().map(row).filter(|row| row.time > 0).collect_vec()
}

/// Adds weights, scaled to this much time in all.
fn add_as(path: &mut Weights, weights: &Weights, time: f64) {
    if weights.total() > 0.0 && time > 0.0 {
        path.add_all(weights, time / weights.total());
    }
}
