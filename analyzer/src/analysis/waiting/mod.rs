//! Waiting inside MPI, estimated from a run with no trace.
//!
//! - [`calls`]: how much of each call site's time is waiting. [`steps`]: what the late ranks ran meanwhile.
//! - [`causes`], [`path`]: the tables of waits and of the critical path, from those two.

pub mod calls;
pub mod causes;
pub mod path;
pub mod steps;

use super::Scope;
use super::culprit::Weights;
use crate::model::{Measure, Rank};

/// The thread that the ledger follows.
pub fn main_thread(scope: &Scope, rank: &Rank) -> u32 {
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
