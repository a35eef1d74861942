//! What only a trace can tell.
//!
//! - [`waits`], [`critical_path`], [`replay`]: the analyses. [`activity`]: a lane at any resolution.
//! - `delays`, `chains`: each single wait, and its first cause. `ideal`: the run with no time on the network.

pub mod activity;
mod chains;
pub mod critical_path;
mod delays;
mod ideal;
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

/// All that one pass through a trace finds.
#[derive(Default)]
pub(crate) struct Analysed {
    /// The run time on an ideal network.
    pub ideal: u64,
    pub sums: chains::Sums,
    pub unmatched: u64,
    /// Only those of a trace that is held whole.
    waits: delays::Waits,
}

pub(crate) fn analysed(scope: &Scope, job: JobId) -> Arc<Analysed> {
    scope.cached_for_job(job, || {
        let timeline = &scope.profile.job(job).timeline;
        let mut analysed = Analysed::default();
        let mut ideal = ideal::IdealRun::default();
        let mut finder = delays::Finder::default();
        let mut chains = chains::Chains::default();
        let is_whole = timeline.windows.is_none();
        timeline.each_window(|window| {
            let steps = Steps::of(window);
            let add_waits = || {
                let waits = finder.find(window, &steps);
                chains.add(window, &waits, &mut analysed.sums);
                waits
            };
            let (time, waits) = rayon::join(|| ideal.play(window, &steps), add_waits);
            analysed.ideal = time;
            analysed.unmatched += window.unmatched;
            if is_whole {
                analysed.waits = waits;
            }
        });
        analysed
    })
}

/// How many operations have their other ends outside a job's trace.
pub fn unmatched(scope: &Scope, job: JobId) -> u64 {
    let timeline = &scope.profile.job(job).timeline;
    if timeline.windows.is_some() { analysed(scope, job).unmatched } else { timeline.unmatched }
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

/// As `traced`, for results that describe one job and need all its calls at once.
pub fn only_trace<'a>(scope: &Scope<'a>, what: &str) -> Result<&'a Timeline> {
    traced(scope, what)?;
    let timeline = &scope.only_job()?.1.timeline;
    if timeline.windows.is_some() {
        let calls: u64 = timeline.lanes.iter().map(|lane| lane.left_out.calls).sum();
        let calls = crate::base::text::count(calls, "call");
        refuse!("{what} cannot hold this trace's {calls}; choose a stretch of it with --from and --to");
    }
    Ok(timeline)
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
    // Other tools' records do not say what these waited for.
    const PROBES: [&str; 2] = ["MPI_Probe", "MPI_Mprobe"];
    const IN_PARAVER: [&str; 8] = [
        PROBES[0],
        PROBES[1],
        "MPI_Iall",
        "MPI_Ibarrier",
        "MPI_Ibcast",
        "MPI_Ireduce",
        "MPI_Igather",
        "MPI_Iscatter",
    ];
    let routines = crate::analysis::mpi::by_routine(scope.code(), &scope.ranks);
    let untold: &[&str] = match scope.profile.origin {
        Origin::Paraver => &IN_PARAVER,
        Origin::Otf2 => &PROBES,
        _ => &[],
    };
    let starts = |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let unseen = routines.iter().filter(|(name, _)| hides_its_waits(name) || starts(name, untold));
    let (&name, _) = unseen.clone().max_by_key(|(_, totals)| totals.time)?;
    // What is started waits in another call.
    let waiting =
        routines.iter().filter(|(other, _)| name.starts_with("MPI_I") && other.starts_with("MPI_Wait"));
    Some((unseen.chain(waiting).map(|(_, totals)| totals.time).sum(), name))
}
