//! What only a trace can tell.
//!
//! - [`waits`], [`critical_path`], [`replay`]: the analyses. [`activity`]: a lane at any resolution.
//! - `balance`: the steps that a replay evens out.

pub mod activity;
mod balance;
pub mod critical_path;
pub mod replay;
pub mod waits;

use crate::analysis::Scope;
use crate::base::Result;
use std::sync::Arc;

use crate::base::error::refuse;
use crate::model::Job;
use crate::model::timeline::Timeline;
use crate::model::timeline::steps::Steps;
use crate::model::{JobId, Origin};

/// Worked out once, one after another, since each takes much memory.
pub(crate) struct Analysed {
    /// The run time on an ideal network.
    pub ideal: u64,
    /// By call.
    pub waits: Vec<waits::Wait>,
}

pub(crate) fn analysed(scope: &Scope, job: JobId) -> Arc<Analysed> {
    scope.cached_for_job(job, || {
        let timeline = &scope.profile.job(job).timeline;
        let steps = Steps::of(timeline);
        Analysed {
            ideal: replay::predict(timeline, &steps, &replay::Machine::IDEAL),
            waits: waits::find(timeline, &steps),
        }
    })
}

/// The chosen jobs that were traced. `what` starts a sentence, for the refusal.
pub fn traced<'a>(scope: &Scope<'a>, what: &str) -> Result<Vec<(JobId, &'a Timeline)>> {
    let traced: Vec<_> = scope
        .jobs()
        .filter(|(_, job)| job.timeline.traced)
        .map(|(number, job)| (number, &job.timeline))
        .collect();
    if traced.is_empty() {
        refuse!("{what} needs a trace; make one with \"rankscope run --trace -- COMMAND\"");
    }
    Ok(traced)
}

/// As `traced`, for results that describe one job.
pub fn only_trace<'a>(scope: &Scope<'a>, what: &str) -> Result<&'a Timeline> {
    traced(scope, what)?;
    Ok(&scope.only_job()?.1.timeline)
}

/// What a job's trace lacks of its measured part, if anything.
pub fn omission(job: &Job) -> Option<&'static str> {
    let measured =
        job.ranks.iter().filter_map(|rank| rank.mpi()).map(|mpi| mpi.measured + mpi.paused).max()?;
    replay::obstacle(job).or_else(|| {
        (replay::traced_time(&job.timeline) < measured - measured / 100)
            .then_some("tracing was off for a part of the run")
    })
}

/// Whether a trace does not say what this routine waits for.
pub fn hides_its_waits(routine: &str) -> bool {
    ["MPI_Win_", "MPI_Neighbor_", "MPI_Ineighbor_"].iter().any(|start| routine.starts_with(start))
}

/// The time in calls whose waiting cannot be told from their work, and the routine with most of it.
pub fn unanalysed<'a>(scope: &Scope<'a>) -> Option<(u64, &'a str)> {
    // Paraver's records do not say what these waited for.
    const IMPORTED: [&str; 8] = [
        "MPI_Probe",
        "MPI_Mprobe",
        "MPI_Iall",
        "MPI_Ibarrier",
        "MPI_Ibcast",
        "MPI_Ireduce",
        "MPI_Igather",
        "MPI_Iscatter",
    ];
    let routines = crate::analysis::mpi::by_routine(scope.code(), &scope.ranks);
    let is_imported = scope.profile.origin == Origin::Paraver;
    let starts = |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let unseen =
        routines.iter().filter(|(name, _)| hides_its_waits(name) || is_imported && starts(name, &IMPORTED));
    let (&name, _) = unseen.clone().max_by_key(|(_, totals)| totals.time)?;
    // What is started waits in another call.
    let waiting =
        routines.iter().filter(|(other, _)| name.starts_with("MPI_I") && other.starts_with("MPI_Wait"));
    Some((unseen.chain(waiting).map(|(_, totals)| totals.time).sum(), name))
}
