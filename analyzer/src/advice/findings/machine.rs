//! Time lost to too few cores, to memory and to the kernel.

use itertools::Itertools;

use super::{Case, Finding, Kind};
use crate::analysis::blame::Blame;
use crate::analysis::counters::{self, Reading};
use crate::base::{NumberSet, text};
use crate::model::{Measure, Rank, last_level_event};

/// Below this IPC, with more misses of the last cache than this in 1,000 instructions, memory is the limit.
const LOW_IPC: f64 = 0.7;
const MANY_MISSES: f64 = 3.0;

pub fn shared_cores<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let runs = case
        .scope
        .ranks
        .iter()
        .filter_map(|&rank| Some(((rank.host.as_deref()?, rank.run.as_ref()?.cpus.as_str()), rank)));
    let crowded = runs.into_group_map().into_iter().sorted_by_key(|(place, _)| *place).filter_map(
        |((host, cpus), ranks)| {
            let cores = cpus.parse::<NumberSet>().ok()?.len() as f64;
            // The processes of a script may run one after another.
            let ranks = if case.job.is_parallel() {
                ranks
            } else {
                vec![ranks.into_iter().max_by_key(|rank| rank.run.as_ref().and_then(|run| run.cpu()))?]
            };
            let threads: u32 = ranks.iter().map(|rank| rank.busy_threads()).sum();
            let runs = || ranks.iter().filter_map(|rank| rank.run.as_deref());
            let cpu = runs().filter_map(|run| run.cpu()).sum::<u64>() as f64;
            let span =
                runs().map(|run| run.mpi.as_ref().map_or(run.elapsed, |mpi| mpi.measured)).max()? as f64;
            let preempted =
                runs().filter_map(|run| run.usage).map(|usage| usage.involuntary_switches).sum::<u64>()
                    as f64;
            // Threads that sleep, or that run in turn, leave the cores idle or are seldom pushed off them.
            (f64::from(threads) > cores && cpu > 0.6 * cores * span && preempted > 20.0 * cores * span / 1e9)
                .then(|| ((span * (1.0 - cores / f64::from(threads))) as u64, host, cpus, threads, ranks[0]))
        },
    );
    let (gain, host, cpus, threads, rank) = crowded.max_by_key(|crowded| crowded.0)?;
    Some(Finding {
        kind: Kind::SharedCores,
        gain,
        rank: Some(rank),
        place: None,
        what: format!("On {host}, {} take turns on CPU {cpus}", text::count(threads, "busy thread")),
        advice: "Give each a core: check the launcher's binding, the ranks per node and OMP_NUM_THREADS",
        view: "ranks",
    })
}

pub fn memory_bound<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    let runs = case.scope.ranks.iter().filter_map(|rank| rank.run.as_deref());
    let reading =
        Reading::sum(runs.map(|run| counters::compute(run).unwrap_or_else(|| counters::whole_run(run))))?;
    let count = |event: &str| Some(reading.count(event)?.value? as f64);
    let ipc = count("instructions")? / count("cycles")?;
    let misses = 1000.0 * count(&last_level_event(&case.scope.profile.formulas)?)? / count("instructions")?;
    let place = Blame::new(case.scope.code()).hottest(&case.scope.ranks).map(|hottest| hottest.1);
    (ipc < LOW_IPC && misses > MANY_MISSES).then(|| Finding {
        kind: Kind::MemoryBound,
        // What an IPC of 1 would save.
        gain: (reading.wall.unwrap_or(0).min(reading.cpu.unwrap_or(u64::MAX)) as f64 * (1.0 - ipc)) as u64,
        rank: None,
        place,
        what: format!(
            "IPC is {ipc:.2}, with {} cache misses in 1,000 instructions{}",
            text::real(misses),
            place.map(|_| format!("; most time is{}", case.at(place))).unwrap_or_default()
        ),
        advice: "Walk data in memory order or in blocks; --sample-on with the event of those misses shows where",
        view: "counters",
    })
}

pub fn system_time<'a>(case: &Case<'a, '_>) -> Option<Finding<'a>> {
    // MPI may spend all its time in the kernel, so only what is beyond that is surely the program's.
    let own = |rank: &Rank| {
        let in_mpi = rank
            .run
            .as_ref()
            .zip(rank.mpi())
            .map_or(0, |(run, mpi)| run.elapsed.saturating_sub(mpi.useful()));
        rank.usage().map_or(0, |usage| usage.system.saturating_sub(in_mpi)) / u64::from(rank.busy_threads())
    };
    let rank = case
        .scope
        .ranks
        .iter()
        .copied()
        .max_by_key(|rank| own(rank))
        .filter(|rank| own(rank) > case.runtime / 5)?;
    let code = case.scope.code();
    let usage = rank.usage()?;
    let mut blame = Blame::new(case.scope.code());
    let in_libc = rank.samples.iter().filter(|sample| {
        code.frames(sample.stack)
            .next()
            .is_some_and(|frame| code.module_name(frame.function).starts_with("libc"))
    });
    let callers = in_libc
        .filter_map(|sample| Some((blame.source(sample.stack)?, sample.weight)))
        .into_grouping_map()
        .sum();
    let caller = callers
        .into_iter()
        .max_by_key(|&(source, weight)| (weight, source.line))
        .filter(|caller| caller.1 > usage.system / 4)
        .map(|caller| caller.0);
    let place = caller
        .or_else(|| Some(blame.hottest(&[rank])?.1))
        .filter(|_| case.scope.profile.sampled == Measure::CpuTime);
    Some(Finding {
        kind: Kind::SystemTime,
        gain: own(rank),
        rank: Some(rank),
        place,
        what: format!(
            "Rank {} spends {} in the kernel, with {}{}",
            case.scope.label(rank),
            text::time(usage.system),
            text::count(usage.minor_faults + usage.major_faults, "page fault"),
            place.map(|_| format!(", probably{}", case.at(place))).unwrap_or_default()
        ),
        advice: "Make fewer and larger system calls, and reuse memory instead of freeing it",
        view: "functions",
    })
}
