//! What concerns one rank.

use itertools::Itertools;
use rankscope_format::records::Problem;

use super::Kind;
use super::collector::explain;
use super::counters::{Refusals, counter_problems};
use crate::analysis::{Scope, crash, regions};
use crate::base::text;
use crate::model::{Rank, Run, State};

/// Each of these says itself why a program that a process started was not measured.
const CLOSED_CHILDREN: [Problem; 4] = [
    Problem::ChildOtherArchitecture,
    Problem::ChildOlderGlibc,
    Problem::ChildOtherLibc,
    Problem::ChildOutOfReach,
];

fn ended_unseen(rank: &Rank) -> bool {
    rank.run.as_ref().is_some_and(|run| run.cut_short && !has_problem(run, &[Problem::Sandboxed]))
}

pub(super) fn has_problem(run: &Run, problems: &[Problem]) -> bool {
    run.problems.iter().any(|(problem, _)| problems.contains(problem))
}

pub(super) fn one_rank<'a>(
    scope: &Scope,
    rank: &'a Rank,
    refusals: &mut Refusals<'a>,
    mut add: impl FnMut(Kind, u64, String),
) {
    if rank.lost_chunks > 0 {
        add(
            Kind::LostChunks,
            rank.lost_chunks,
            "part of the data is lost, so the figures are too low".into(),
        );
    }
    let last_call = || {
        crate::analysis::mpi::last_routine(scope.code(), rank)
            .map(|routine| format!("; its last recorded MPI call was {routine}"))
            .unwrap_or_default()
    };
    match rank.state {
        State::Finished if ended_unseen(rank) && rank.was_dismissed => {
            add(
                Kind::UnseenExit,
                1,
                "was killed by its parent, so its last second of CPU time is in no sample".into(),
            );
        }
        State::Finished if ended_unseen(rank) && !scope.profile.incomplete => {
            let advice = "exited by a system call of its own, as Go programs do, so its last second of CPU time is in no sample";
            add(Kind::UnseenExit, 1, advice.into());
        }
        State::Finished => {}
        State::Running => {
            add(Kind::Running, 1, "still running, so the figures are those of the last checkpoint".into())
        }
        State::Aborted => add(Kind::Aborted, 1, format!("ended without MPI_Finalize{}", last_call())),
        State::Killed if scope.profile.incomplete => {}
        State::Killed if rank.crash.is_some() => {
            add(Kind::Killed, 1, crash::describe(scope.code(), rank).unwrap_or_default() + &last_call())
        }
        State::Killed => {
            let how = match rank.exit {
                _ if rank.ran_out_of_memory => "killed for lack of memory".into(),
                Some(exit) => format!("ended by {}", text::exit(exit)),
                None => "killed or crashed".into(),
            };
            // Only an MPI process makes checkpoints in the middle of a wait.
            let lost = match rank.mpi() {
                Some(_) => "up to 2 s at the end",
                None => "its last second and any wait that it was in",
            };
            add(Kind::Killed, 1, format!("{how}, so {lost} are missing{}", last_call()))
        }
        State::Missing => {
            let causes = "it was not started under rankscope, died before MPI_Init returned, or its host's file is not in the profile";
            add(Kind::Missing, 1, format!("no data, and left out of every figure; {causes}"));
        }
    }
    let Some(run) = &rank.run else { return };
    let has_named_cause = has_problem(run, &CLOSED_CHILDREN);
    if run.left_by_exec && rank.state != State::Running && !has_named_cause {
        add(Kind::UnmeasuredExec, 1, "went on to a program that did not load the collector (static, setuid, or LD_PRELOAD cleared); the figures end there".into());
    }
    if rank.files.iter().any(|tally| tally.name.as_ref().is_some_and(|name| name.0.is_empty())) {
        add(
            Kind::ManyFiles,
            1,
            format!(
                "a process used over 8,191 files, and the later ones are added up as {}",
                crate::analysis::io::OTHERS
            ),
        );
    }
    if run.gpu {
        add(Kind::GpuNotMeasured, 1, "CUDA or HIP is loaded, and time on the GPU is not measured".into());
    }
    if rank.state == State::Finished {
        for region in regions::of_rank(rank).iter().filter(|region| region.unended > 0).take(3) {
            let advice = format!(
                "the region \"{}\" never ended, so its last call has time but no counts",
                region.path
            );
            add(Kind::RegionNotEnded, region.unended, advice);
        }
    }
    refusals.tell(run, &mut add);
    counter_problems(run, &mut add);
    for (problem, count) in run.problems.iter().copied().into_grouping_map().sum().into_iter().sorted() {
        add(Kind::Collector(problem), count, explain(problem).into());
    }
}
