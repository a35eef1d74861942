//! Waiting inside MPI, estimated from a run with no trace.
//!
//! - [`calls`]: how much of each call site's time is waiting. [`steps`]: what the late ranks ran meanwhile.
//! - [`causes`], [`path`]: the tables of waits and of the critical path, from those two. [`polls`]: wait loops.

pub mod calls;
pub mod causes;
pub mod path;
pub mod polls;
pub mod steps;

use itertools::Itertools;

use super::Scope;
use super::culprit::Weights;
use crate::model::{Measure, Rank};

/// The time in MPI calls on other threads than the one that initialised MPI.
pub fn in_other_threads(rank: &Rank) -> u64 {
    let Some(times) = rank.mpi() else { return 0 };
    rank.calls.time().saturating_sub(times.inside + times.init.unwrap_or(0) + times.finalize.unwrap_or(0))
}

/// Whether the main thread mostly sleeps, and leaves nearly all the calls to others.
pub fn has_delegated(rank: &Rank) -> bool {
    const NEARLY_ALL: u64 = 10;
    let Some((times, account)) = rank.mpi().zip(rank.account()) else { return false };
    account.blocked > times.measured / 2 && in_other_threads(rank) / NEARLY_ALL > times.inside
}

/// The thread that the ledger follows, or the busiest if that has delegated its work.
pub fn main_thread(scope: &Scope, rank: &Rank) -> u32 {
    if has_delegated(rank) {
        let by_thread =
            rank.samples.iter().map(|sample| (sample.thread, sample.weight)).into_grouping_map().sum();
        return by_thread
            .into_iter()
            .max_by_key(|&(thread, time)| (time, thread))
            .map_or(0, |(thread, _)| thread);
    }
    let lanes = &scope.profile.job(rank.job).timeline.lanes;
    let own = &lanes[lanes.partition_point(|lane| lane.rank < rank.number)..];
    let main = own.iter().take_while(|lane| lane.rank == rank.number).find(|lane| lane.is_main);
    main.map_or(0, |lane| lane.thread)
}

/// What a rank's main thread ran and blocked in. It is empty if the run sampled an event.
pub fn activity(scope: &Scope, rank: &Rank) -> Weights {
    if scope.profile.sampled != Measure::CpuTime {
        return Weights::default();
    }
    Weights::of_thread(rank, main_thread(scope, rank))
}

pub fn mean_activity(scope: &Scope, ranks: &[&Rank]) -> Weights {
    let mut mean = Weights::default();
    for rank in ranks {
        mean.add_all(&activity(scope, rank), 1.0 / ranks.len() as f64);
    }
    mean
}
