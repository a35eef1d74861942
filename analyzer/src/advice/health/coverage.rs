//! Time that is in no sample, under no caller or under no name, and why.

use itertools::Itertools;
use rankscope_format::records::Problem;

use super::Kind;
use super::rank::has_problem;
use crate::analysis::{Scope, calls};
use crate::base::text;
use crate::model::{Measure, Place, Rank, Run};

/// More than this share of the CPU time is worth a note, if it is also more than these nanoseconds.
pub(super) const NOTABLE_SHARE: f64 = 0.05;
const LEAST_UNSAMPLED: u64 = 100_000_000;
/// Fewer samples than this say little of a share.
const LEAST_SAMPLES: u64 = 5;
/// A timer on CPU time fires on the kernel's tick, so a sample may come this many nanoseconds late.
const LONGEST_TICK: u64 = 10_000_000;
/// Each of these says itself why CPU time is in no sample.
const NOT_SAMPLED: [Problem; 5] = [
    Problem::UnderValgrind,
    Problem::SignalTaken,
    Problem::NoRoomToSample,
    Problem::ThreadNotSampled,
    Problem::NoSafeTimer,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Cause {
    ShortProcesses,
    OtherThreads,
    MainThread,
}

impl Cause {
    fn explain(self) -> &'static str {
        match self {
            Cause::ShortProcesses => {
                "most was used by processes before their first sample or after their last, and a higher --rate mends that"
            }
            Cause::OtherThreads => {
                "most was used by threads that were started unseen, as by clone, POSIX AIO or io_uring, or that block signals by a system call of their own"
            }
            Cause::MainThread => {
                "most was used by the main thread while its libraries loaded, or while it blocked signals by a system call of its own"
            }
        }
    }
}

/// A rank's CPU time that is in no sample, by cause.
fn unsampled(rank: &Rank, run: &Run, processes: u64) -> [(Cause, u64); 3] {
    let sampled: u64 = rank.samples.iter().map(|sample| sample.weight).sum();
    let all = run.cpu().unwrap_or(0).saturating_sub(sampled);
    let period = 1_000_000_000 / u64::from(run.sample_rate);
    let ends = all.min(processes.saturating_mul(period + LONGEST_TICK));
    let other_threads = run.unsampled_beside_main.min(all - ends);
    [
        (Cause::ShortProcesses, ends),
        (Cause::OtherThreads, other_threads),
        (Cause::MainThread, all - ends - other_threads),
    ]
}

pub(super) fn unsampled_time(scope: &Scope, mut add: impl FnMut(Kind, u64, String)) {
    if scope.profile.sampled != Measure::CpuTime {
        return;
    }
    let processes = scope.profile.processes.iter().filter_map(|process| process.seat).counts();
    let runs = scope.ranks.iter().filter_map(|&rank| Some((rank, rank.run.as_deref()?)));
    let sampled_runs =
        runs.filter(|(_, run)| run.sample_rate > 0 && !run.cut_short && !has_problem(run, &NOT_SAMPLED));
    let parts = sampled_runs.flat_map(|(rank, run)| {
        unsampled(rank, run, processes.get(&rank.seat()).map_or(1, |&count| count as u64))
    });
    let by_cause = parts.into_grouping_map().sum();
    let missing: u64 = by_cause.values().sum();
    let cpu: u64 = scope.ranks.iter().filter_map(|rank| rank.run.as_ref()?.cpu()).sum();
    let share = missing as f64 / cpu as f64;
    if missing > LEAST_UNSAMPLED
        && share > NOTABLE_SHARE
        && let Some((cause, _)) = by_cause.into_iter().max_by_key(|&(cause, time)| (time, cause))
    {
        let share = text::percent(share);
        let cause = cause.explain();
        add(
            Kind::Unsampled,
            1,
            format!("{share} of the CPU time is in no sample, so shares are of the rest; {cause}"),
        );
    }
}

pub(super) fn cut_stacks(scope: &Scope, mut add: impl FnMut(Kind, u64, String)) {
    let basis = calls::basis(scope);
    if basis.cut == 0 {
        return;
    }
    let share = basis.cut as f64 / basis.samples as f64;
    let kind = if share > NOTABLE_SHARE && basis.cut >= LEAST_SAMPLES {
        Kind::ManyCutStacks
    } else {
        Kind::CutStacks
    };
    let advice = format!(
        "{} of the stacks end early, in a coroutine, in code with no unwind tables or past 2,048 frames; they show under (callers unknown)",
        text::percent(share)
    );
    add(kind, basis.cut, advice);
}

/// A few torn chains are usual, and only `health` lists those.
pub(super) fn torn_chains(scope: &Scope, mut add: impl FnMut(Kind, u64, String)) {
    let problems = scope.ranks.iter().filter_map(|rank| rank.run.as_deref()).flat_map(|run| &run.problems);
    let torn: u64 =
        problems.filter(|(problem, _)| *problem == Problem::PythonTorn).map(|(_, count)| count).sum();
    let samples: u64 =
        scope.ranks.iter().flat_map(|rank| rank.samples.iter()).map(|sample| sample.count).sum();
    if torn >= LEAST_SAMPLES && torn as f64 > NOTABLE_SHARE * samples as f64 {
        let advice = "Python's frames could not be read in many samples, as in a debug build of it, so those show the interpreter's own functions";
        add(Kind::PythonUnread, torn, advice.into());
    }
}

/// What is inside an MPI call shows under the routine's name, so it needs no symbols.
pub(super) fn stripped_binaries(scope: &Scope, mut add: impl FnMut(Kind, u64, String)) {
    let code = scope.code();
    let samples = || scope.ranks.iter().flat_map(|rank| rank.samples.iter());
    let by_stack = samples().map(|sample| (sample.stack, sample.count)).into_grouping_map().sum();
    let all: u64 = by_stack.values().sum();
    let nameless = by_stack.into_iter().filter_map(|(stack, count)| {
        let place @ Place::Code(module, _) = code.places(stack).next()? else { return None };
        let is_in_mpi = || code.places(stack).any(|place| matches!(place, Place::Routine(_)));
        let is_in_openmp = || code.below_openmp(code.frames(stack)).is_some();
        // Its Python caller says what it is, and packages have no debug files to install.
        let is_under_python = || code.frames(stack).any(|frame| code.owner(frame.function).is_some());
        (code.shows_as_offset(place) && !is_in_mpi() && !is_in_openmp() && !is_under_python())
            .then_some((module, count))
    });
    for (module, count) in nameless.into_grouping_map().sum().into_iter().sorted() {
        let share = count as f64 / all as f64;
        let has_own_note = scope.profile.unnamed.iter().any(|(unnamed, _)| *unnamed == module);
        if share > NOTABLE_SHARE && count >= LEAST_SAMPLES && !has_own_note {
            let advice = format!(
                "{} of the samples are in {}, which is stripped, so they show as offsets; install its debug package, or set DEBUGINFOD_URLS and install debuginfod-find, and read the profile again; or rebuild it with -g",
                text::percent(share),
                String::from_utf8_lossy(&code.module(module).path)
            );
            add(Kind::Stripped, count, advice);
        }
    }
}
