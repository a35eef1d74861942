//! What concerns the whole profile.

use itertools::Itertools;
use rankscope_format::records::Closed;

use super::{Kind, coverage};
use crate::analysis::{Scope, trace};
use crate::base::text;
use crate::model::State;

/// Freeing a process's memory takes CPU time after its last checkpoint, for which these nanoseconds allow.
const TEARDOWN_OF_RUN: u64 = 50_000_000;
const TEARDOWN_OF_PROCESS: u64 = 2_000_000;

pub(super) fn whole_profile(scope: &Scope, mut add: impl FnMut(Kind, u64, String)) {
    let profile = scope.profile;
    for (file, bytes) in &profile.damage {
        let advice = format!(
            "{} of {} are damaged or cut off, so figures from that host may be too low",
            text::count(*bytes, "byte"),
            file.display()
        );
        add(Kind::DamagedFile, *bytes, advice);
    }
    if profile.incomplete {
        let advice = "the data ends early, because a disk was full or rankscope had a fault; figures are too low, and ranks shown as killed may have finished";
        add(Kind::Incomplete, 1, advice.into());
    } else if profile.launch.is_some()
        && profile.commands_ended == 0
        && profile.ranks().all(|rank| rank.state == State::Finished)
    {
        add(
            Kind::NoEnd,
            1,
            "the run's end is not recorded: it goes on, or was killed, or a file is cut short".into(),
        );
    }
    let closed = profile.launch.as_ref().and_then(|launch| launch.closed);
    let seen: u64 = profile.processes.iter().filter_map(|process| process.cpu).sum();
    let unseen = profile
        .outcome
        .as_ref()
        .map_or(0, |outcome| (outcome.usage.user + outcome.usage.system).saturating_sub(seen));
    let margin = (seen as f64 * coverage::NOTABLE_SHARE) as u64
        + TEARDOWN_OF_RUN
        + TEARDOWN_OF_PROCESS * profile.processes.len() as u64;
    if unseen > margin
        && profile.stretch.is_none()
        && profile.ranks().all(|rank| rank.state == State::Finished)
        && !profile.processes.is_empty()
    {
        let advice = "of CPU time went to processes that did not load the collector (static, setuid, or LD_PRELOAD cleared), and is in no table";
        add(Kind::UnmeasuredProcesses, 1, format!("{} {advice}", text::time(unseen)));
    }
    if closed.is_some() || profile.processes.is_empty() && profile.launch.is_some() {
        let cause = match closed {
            Some(Closed::Static) => {
                "the program is statically linked, so only its totals were measured; link it dynamically for the rest"
            }
            Some(Closed::Privileged) => {
                "the program is setuid or setgid, so only its totals were measured; run a copy without that bit for the rest"
            }
            Some(Closed::OtherArchitecture) => {
                "the program is for another architecture, so only its totals were measured"
            }
            Some(Closed::OlderGlibc) => {
                "the program runs on an older glibc than rankscope was built for, so only its totals were measured; build rankscope on that system for the rest"
            }
            Some(Closed::OtherLibc) => {
                "the program uses another C library than glibc, so only its totals were measured; link it with glibc for the rest"
            }
            None => {
                "no process loaded the collector; the program may clear LD_PRELOAD, or may not have started yet"
            }
        };
        add(Kind::NotPreloaded, 1, cause.into());
    }
    for (module, reason) in &profile.unnamed {
        let path = String::from_utf8_lossy(&profile.code.module(*module).path);
        add(
            Kind::NoSymbols,
            1,
            format!("functions in {path} show as offsets, because {}", lowercase_first(reason)),
        );
    }
    for (_, job) in scope.jobs().filter(|(_, job)| job.mpi.as_ref().is_some_and(|mpi| !mpi.has_known_abi)) {
        add(
            Kind::UnknownMpi,
            job.ranks.len() as u64,
            "this MPI's ABI is unknown, so calls and times are measured but not bytes or peers".into(),
        );
    }
    for (number, _) in
        scope.jobs().filter(|(_, job)| profile.stretch.is_none() && !job.timeline.lacks_messages)
    {
        if let unmatched @ 1.. = trace::unmatched(scope, number) {
            let operations = text::count(unmatched, "operation");
            let advice = format!(
                "the other ends of {operations} are not in the trace, so waits for those are left out"
            );
            add(Kind::Unmatched, unmatched, advice);
        }
    }
    for (number, job) in scope.jobs().filter(|(_, job)| job.timeline.traced && job.mpi.is_some()) {
        if let Some(omission) = trace::omission(job) {
            let outcome =
                if job.timeline.shows_waits() { "cover only what was traced" } else { "are estimates" };
            add(Kind::PartialTrace, 1, format!("{omission}, so waits and the critical path {outcome}"));
        }
        let of_job = scope.of_job(number);
        let measured: u64 = of_job.ranks.iter().filter_map(|rank| rank.mpi()).map(|mpi| mpi.measured).sum();
        if let Some((_, routine)) = trace::unanalysed(&of_job).filter(|&(time, _)| time > measured / 50) {
            add(
                Kind::WaitsUnseen,
                1,
                format!(
                    "waiting for {routine} and its like is not analysed, so the waits, the critical path and replay take it for work"
                ),
            );
        }
    }
    if let Some(cpu) = crate::analysis::ensemble::outside_jobs(scope) {
        add(
            Kind::OutsideJobs,
            1,
            format!(
                "processes outside any MPI job used {} of CPU time, and show only under \"processes\" and \"ensemble\"; profile them on their own for more",
                text::time(cpu)
            ),
        );
    }
    let overlapping = scope
        .ranks
        .iter()
        .filter(|rank| !rank.constructs.is_empty() && crate::analysis::openmp::threads(rank).is_none())
        .count();
    if overlapping > 0 {
        add(
            Kind::OpenmpOverlap,
            overlapping as u64,
            "several threads had parallel regions open at once, so the OpenMP efficiencies are left out"
                .into(),
        );
    }
    if !profile.impossible_counters.is_empty() {
        let names = profile.impossible_counters.join(", ");
        let advice =
            format!("the trace has readings that no CPU could give, so these counters are left out: {names}");
        add(Kind::ImpossibleReadings, profile.impossible_counters.len() as u64, advice);
    }
    jobs_without_mpi(scope, &mut add);
    mapped_files(scope, &mut add);
    coverage::unsampled_time(scope, &mut add);
    coverage::cut_stacks(scope, &mut add);
    coverage::torn_chains(scope, &mut add);
    coverage::stripped_binaries(scope, &mut add);
}

fn jobs_without_mpi(scope: &Scope, mut add: impl FnMut(Kind, u64, String)) {
    const OF_MPI: [&str; 7] = ["MPI_", "PMPI_", "MPIR_", "MPID", "MPII_", "ompi_", "opal_"];
    let launched = scope.jobs().filter(|(_, job)| job.is_by_launcher);
    let Some(copies) = launched.map(|(_, job)| job.ranks.len() as u64).max() else { return };
    let code = scope.code();
    let stacks = scope.ranks.iter().flat_map(|rank| rank.samples.iter()).map(|sample| sample.stack).unique();
    let mut names = stacks.flat_map(|stack| code.frames(stack)).map(|frame| code.name(frame.function));
    if names.any(|name| OF_MPI.iter().any(|start| name.starts_with(start))) {
        let advice = "MPI ran unmeasured, as it is linked statically or loaded with dlmopen, so waiting in it shows as computation; link it dynamically";
        add(Kind::MpiUnmeasured, copies, advice.into());
    } else {
        let advice = format!(
            "the launcher started {copies} copies, and none was seen to call MPI_Init: either each ran on its own, or MPI is linked statically and ran unmeasured"
        );
        add(Kind::NoMpi, copies, advice);
    }
}

fn mapped_files(scope: &Scope, mut add: impl FnMut(Kind, u64, String)) {
    let paths = scope
        .ranks
        .iter()
        .flat_map(|rank| &rank.mappings)
        .map(|mapping| &mapping.path)
        .unique()
        .collect_vec();
    let Some(first) = paths.first().map(|path| String::from_utf8_lossy(path)) else { return };
    let which = match paths.len() {
        1 => format!("{first} was"),
        count => format!("{}, such as {first}, were", text::count(count, "file")),
    };
    let advice =
        format!("{which} mapped into memory, so the bytes are not known, and the time shows as page faults");
    add(Kind::MappedFile, paths.len() as u64, advice);
}

fn lowercase_first(sentence: &str) -> String {
    sentence.chars().take(1).flat_map(char::to_lowercase).chain(sentence.chars().skip(1)).collect()
}
