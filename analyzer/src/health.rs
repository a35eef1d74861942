//! What was not measured, or not exactly, and what to do about it.

use itertools::Itertools;
use rankscope_format::records::{Closed, Problem};

use crate::profile::{Rank, Run, State, Weight};
use crate::{NumberSet, Scope, calls, counters, crash, regions, text, trace};

pub struct Entry<'a> {
    /// `None` for what concerns the whole profile.
    pub rank: Option<&'a Rank>,
    pub problem: &'static str,
    pub count: u64,
    /// What happened, what it costs, and what to do.
    pub advice: String,
}

/// The entries that say the same, as one.
pub struct Note {
    pub problem: &'static str,
    pub text: String,
}

/// Problems too slight for the one-screen summary.
pub const MINOR: [&str; 3] = ["cut_stacks", "compute_estimated", "multiplexed"];

/// Each of these says itself why a program that a process started was not measured.
const CLOSED_CHILDREN: [Problem; 4] = [
    Problem::ChildOtherArchitecture,
    Problem::ChildOlderGlibc,
    Problem::ChildOtherLibc,
    Problem::ChildOutOfReach,
];
/// Each of these says itself why CPU time is in no sample.
const NOT_SAMPLED: [Problem; 3] = [Problem::UnderValgrind, Problem::SignalTaken, Problem::NoRoomToSample];

pub fn entries<'a>(scope: &Scope<'a>) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    whole_profile(scope, |problem, count, advice| entries.push(Entry { rank: None, problem, count, advice }));
    for &rank in &scope.ranks {
        one_rank(scope, rank, |problem, count, advice| {
            entries.push(Entry { rank: Some(rank), problem, count, advice })
        });
    }
    entries
}

pub fn notes(scope: &Scope) -> Vec<Note> {
    let mut groups: indexmap::IndexMap<(&str, String), Vec<&Rank>> = indexmap::IndexMap::new();
    for entry in entries(scope) {
        groups.entry((entry.problem, entry.advice)).or_default().extend(entry.rank);
    }
    // The rank that crashed matters more than those that were ended along with it.
    groups.sort_by_key(|&(problem, _), ranks| {
        !(problem == "killed" && ranks.iter().any(|rank| crash::is_own_fault(rank)))
    });
    let note = |((problem, advice), ranks): ((_, String), Vec<&Rank>)| {
        let text = match ranks.iter().map(|rank| rank.job).all_equal_value() {
            _ if ranks.is_empty() || ranks.len() == scope.ranks.len() => advice,
            Ok(job) => {
                let of_job = if scope.jobs().count() > 1 { format!(" of job {job}") } else { String::new() };
                format!(
                    "{}{of_job}: {advice}",
                    NumberSet::of(ranks.iter().map(|rank| rank.number)).as_ranks()
                )
            }
            Err(_) => format!("{}: {advice}", text::count(ranks.len(), "rank")),
        };
        Note { problem, text }
    };
    groups.into_iter().map(note).collect()
}

/// The notes on what makes figures wrong rather than absent, which every output must mention.
pub fn unsound(scope: &Scope) -> Vec<String> {
    if scope.profile.damage.is_empty()
        && !scope.profile.incomplete
        && scope.ranks.iter().all(|rank| rank.lost_chunks == 0)
    {
        return Vec::new();
    }
    notes(scope)
        .into_iter()
        .filter(|note| matches!(note.problem, "damaged_file" | "lost_chunks" | "incomplete"))
        .map(|note| note.text)
        .collect()
}

fn whole_profile(scope: &Scope, mut add: impl FnMut(&'static str, u64, String)) {
    let profile = scope.profile;
    for (file, bytes) in &profile.damage {
        let advice = format!(
            "{} of {} are damaged or cut off, so figures from that host may be too low",
            text::count(*bytes, "byte"),
            file.display()
        );
        add("damaged_file", *bytes, advice);
    }
    if profile.incomplete {
        let advice = "the data ends early, because a disk was full or rankscope had a fault; figures are too low, and ranks shown as killed may have finished";
        add("incomplete", 1, advice.into());
    } else if profile.launch.is_some()
        && profile.commands_ended == 0
        && profile.ranks().all(|rank| rank.state == State::Finished)
    {
        add(
            "no_end",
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
    // Freeing a process's memory takes CPU time after its last checkpoint.
    let margin = seen / 10 + 50_000_000 + 2_000_000 * profile.processes.len() as u64;
    if unseen > margin
        && profile.ranks().all(|rank| rank.state == State::Finished)
        && !profile.processes.is_empty()
    {
        let advice = "of CPU time went to processes that did not load the collector (static, setuid, or LD_PRELOAD cleared), and is in no table";
        add("unmeasured_processes", 1, format!("{} {advice}", text::time(unseen)));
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
        add("not_preloaded", 1, cause.into());
    }
    for (module, reason) in &profile.unnamed {
        let path = String::from_utf8_lossy(&profile.code.module(*module).path);
        add(
            "no_symbols",
            1,
            format!("functions in {path} show as offsets, because {}", lowercase_first(reason)),
        );
    }
    for (_, job) in scope.jobs().filter(|(_, job)| job.mpi.as_ref().is_some_and(|mpi| mpi.abi.is_none())) {
        add(
            "unknown_mpi",
            job.ranks.len() as u64,
            "this MPI's ABI is unknown, so calls and times are measured but not bytes or peers".into(),
        );
    }
    for (_, job) in scope.jobs().filter(|(_, job)| job.timeline.unmatched > 0) {
        let advice = format!(
            "the other ends of {} are not in the trace, so waits for those are left out",
            text::count(job.timeline.unmatched, "operation")
        );
        add("unmatched", job.timeline.unmatched, advice);
    }
    for (number, job) in scope.jobs().filter(|(_, job)| job.timeline.traced && job.mpi.is_some()) {
        if let Some(omission) = trace::omission(job) {
            add(
                "partial_trace",
                1,
                format!("{omission}, so waits and the critical path cover only what was traced"),
            );
        }
        let of_job = scope.of_job(number);
        let measured: u64 = of_job.ranks.iter().filter_map(|rank| rank.mpi()).map(|mpi| mpi.measured).sum();
        if let Some((_, routine)) = trace::unanalysed(&of_job, job).filter(|&(time, _)| time > measured / 50)
        {
            add(
                "waits_unseen",
                1,
                format!(
                    "waiting for {routine} and its like is not analysed, so the waits, the critical path and replay take it for work"
                ),
            );
        }
    }
    if let Some(cpu) = crate::ensemble::outside_jobs(scope) {
        add(
            "outside_jobs",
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
        .filter(|rank| !rank.constructs.is_empty() && crate::openmp::threads(rank).is_none())
        .count();
    if overlapping > 0 {
        add(
            "openmp_overlap",
            overlapping as u64,
            "several threads had parallel regions open at once, so the OpenMP efficiencies are left out"
                .into(),
        );
    }
    let basis = calls::basis(scope);
    if basis.cut > 0 {
        let share = text::percent(basis.cut as f64 / basis.samples as f64);
        add(
            "cut_stacks",
            basis.cut,
            format!(
                "{share} of the stacks end early, in code with no unwind tables; they show under (callers unknown)"
            ),
        );
    }
}

fn lowercase_first(sentence: &str) -> String {
    sentence.chars().take(1).flat_map(char::to_lowercase).chain(sentence.chars().skip(1)).collect()
}

fn ended_unseen(rank: &Rank) -> bool {
    rank.run.as_ref().is_some_and(|run| run.cut_short && !has_problem(run, &[Problem::Sandboxed]))
}

fn has_problem(run: &Run, problems: &[Problem]) -> bool {
    run.problems.iter().any(|(problem, _)| problems.contains(problem))
}

fn one_rank(scope: &Scope, rank: &Rank, mut add: impl FnMut(&'static str, u64, String)) {
    if rank.lost_chunks > 0 {
        add("lost_chunks", rank.lost_chunks, "part of the data is lost, so the figures are too low".into());
    }
    let last_call = || {
        crate::mpi::last_routine(scope.code(), rank)
            .map(|routine| format!("; its last recorded MPI call was {routine}"))
            .unwrap_or_default()
    };
    match rank.state {
        State::Finished if ended_unseen(rank) && !scope.profile.incomplete => {
            let advice = "exited by a system call of its own, as Go programs do, so its last second of CPU time is in no sample";
            add("unseen_exit", 1, advice.into());
        }
        State::Finished => {}
        State::Running => {
            add("running", 1, "still running, so the figures are those of the last checkpoint".into())
        }
        State::Aborted => add("aborted", 1, format!("ended without MPI_Finalize{}", last_call())),
        State::Killed if scope.profile.incomplete => {}
        State::Killed if rank.crash.is_some() => {
            add("killed", 1, crash::describe(scope.code(), rank).unwrap_or_default() + &last_call())
        }
        State::Killed => {
            let how = rank.exit.map_or("killed or crashed".into(), |exit| {
                format!("ended by {}", crate::overview::describe_exit(exit))
            });
            // Only an MPI process makes checkpoints while it sleeps.
            let lost = match rank.mpi() {
                Some(_) => "up to 2 s at the end",
                None => "its last second of CPU time and any waiting after that",
            };
            add("killed", 1, format!("{how}, so {lost} are missing{}", last_call()))
        }
        State::Missing => {
            let causes = "it was not started under rankscope, died before MPI_Init returned, or its host's file is not in the profile";
            add("missing", 1, format!("no data, and left out of every figure; {causes}"));
        }
    }
    let Some(run) = &rank.run else { return };
    let has_named_cause = has_problem(run, &CLOSED_CHILDREN);
    if run.left_by_exec && rank.state != State::Running && !has_named_cause {
        add("unmeasured_exec", 1, "went on to a program that did not load the collector (static, setuid, or LD_PRELOAD cleared); the figures end there".into());
    }
    let unsampled =
        run.cpu().unwrap_or(0).saturating_sub(rank.samples.iter().map(|sample| sample.weight).sum());
    if run.sample_rate > 0
        && scope.profile.weight == Weight::Time
        && !has_problem(run, &NOT_SAMPLED)
        && !run.cut_short
        && unsampled > (run.cpu().unwrap_or(0) / 5).max(100_000_000)
    {
        add("unsampled", 1, "over a fifth of the CPU time is in no sample, so shares are of the rest; short processes and shared cores cause that, and a higher --rate mends it".into());
    }
    if rank.files.iter().any(|tally| tally.name.as_ref().is_some_and(|name| name.0.is_empty())) {
        add(
            "many_files",
            1,
            format!(
                "a process used over 8,191 files, and the later ones are added up as {}",
                crate::io::OTHERS
            ),
        );
    }
    if run.gpu {
        add("gpu_not_measured", 1, "CUDA or HIP is loaded, and time on the GPU is not measured".into());
    }
    if rank.state == State::Finished {
        for region in regions::of_rank(rank).iter().filter(|region| region.unended > 0).take(3) {
            let advice = format!(
                "the region \"{}\" never ended, so its last call has time but no counts",
                region.path
            );
            add("region_not_ended", region.unended, advice);
        }
    }
    counter_problems(run, &mut add);
    for (problem, count) in run.problems.iter().copied().into_grouping_map().sum().into_iter().sorted() {
        let (name, advice) = explain(problem);
        add(name, count, advice.into());
    }
}

pub fn counter_problems(run: &Run, add: &mut impl FnMut(&'static str, u64, String)) {
    let perf_events = run.events.iter().skip(1).flatten().unique_by(|event| &event.name).collect_vec();
    let refused =
        perf_events.iter().filter_map(|event| Some((event.refused?, event.name.as_str()))).into_group_map();
    for (errno, names) in refused.into_iter().sorted() {
        let none_at_all = names.len() == perf_events.len() && names.contains(&"cycles");
        let cause = refusal(errno, none_at_all, run.perf_event_paranoid);
        match none_at_all {
            true => add(
                "no_hardware_counters",
                names.len() as u64,
                format!("no hardware counters ({cause}), so IPC is left out; see \"rankscope doctor\""),
            ),
            false => add(
                "event_refused",
                names.len() as u64,
                format!("not counted ({cause}): {}; see \"rankscope doctor\"", names.join(", ")),
            ),
        }
    }
    let counts = counters::whole_run(run).counts().collect_vec();
    let never_ran = counts
        .iter()
        .filter(|count| count.running_fraction == Some(0.0))
        .map(|count| count.event)
        .collect_vec();
    if !never_ran.is_empty() {
        let advice = format!(
            "not counted, as they never got a counter: {}; ask for fewer events, or run longer",
            never_ran.join(", ")
        );
        add("event_not_counted", never_ran.len() as u64, advice);
    }
    if let scaled @ 1.. = counts.iter().filter(|count| count.is_scaled() && count.value.is_some()).count() {
        add(
            "multiplexed",
            scaled as u64,
            "there are more events than counters, so they took turns and their counts are scaled estimates"
                .into(),
        );
    }
    if !run.cut_short && counters::compute(run).is_some_and(|compute| compute.estimate) {
        add("compute_estimated", 1, "MPI calls come too often to read counters at each, so (compute) is split by time and is an estimate".into());
    }
}

/// Why the kernel refused an event.
pub fn refusal(errno: i32, none_at_all: bool, paranoid: Option<i32>) -> String {
    match (errno, paranoid) {
        (libc::EACCES | libc::EPERM, Some(level @ 3..)) => format!("perf_event_paranoid is {level}"),
        (libc::EACCES, Some(level @ 2)) if !none_at_all => {
            format!("kernel mode needs perf_event_paranoid 1, and it is {level}")
        }
        (libc::EACCES | libc::EPERM | libc::ENOSYS, _) => {
            "a container or security policy forbids perf_event_open".into()
        }
        (libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP, _) if none_at_all => {
            "this machine has no PMU".into()
        }
        (libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP, _) => "this machine lacks them".into(),
        (libc::EINVAL, _) => "the CPU lacks them, or has too few counters for their group".into(),
        (libc::EXDEV, _) => {
            "their codes are for the CPU that rankscope was started on; use the per-rank form".into()
        }
        (libc::EMFILE, _) => "no descriptors to spare; raise \"ulimit -n\"".into(),
        _ => std::io::Error::from_raw_os_error(errno).to_string(),
    }
}

fn explain(problem: Problem) -> (&'static str, &'static str) {
    match problem {
        Problem::CollectorFault => {
            ("collector_fault", "measuring stopped early because of a fault in rankscope; please report it")
        }
        Problem::ThreadNotSampled => (
            "thread_not_sampled",
            "some threads got no timer, so their time is in (unsampled); raise \"ulimit -i\"",
        ),
        Problem::EventNotSampled => (
            "event_not_sampled",
            "the kernel refused the event of --sample-on, so those threads have no samples; see \"rankscope doctor\"",
        ),
        Problem::TraceLimit => (
            "trace_limit",
            "the trace reached its size limit and ends there, while the tallies went on; raise --trace-limit, or narrow the trace",
        ),
        Problem::TraceStalled => (
            "trace_stalled",
            "events could not be stored, as the file system stalled or memory ran out, so the trace or the bursts end there while the tallies went on",
        ),
        Problem::UnderValgrind => (
            "under_valgrind",
            "the program ran under valgrind, so no stacks were sampled, and its times are valgrind's; calls and bytes are exact",
        ),
        Problem::Sandboxed => (
            "sandboxed",
            "the program set a seccomp filter that forbids system calls that measuring needs, so measuring ended there, for its children too",
        ),
        Problem::SignalTaken => (
            "signal_taken",
            "the program took signal 32 for itself, so sampling ended there, and the later time is in (unsampled)",
        ),
        Problem::OutOfMemory => (
            "out_of_memory",
            "the process had no memory to spare, so measuring stopped early; raise \"ulimit -v\"",
        ),
        Problem::NoRoomToSample => (
            "no_room_to_sample",
            "some threads were not sampled, to keep within the limit on address space, so their time is in (unsampled); raise \"ulimit -v\"",
        ),
        Problem::ChildOtherArchitecture => (
            "child_other_architecture",
            "it started a program for another architecture, such as a 32-bit one, which ran unmeasured",
        ),
        Problem::ChildOlderGlibc => (
            "child_older_glibc",
            "it started a program on an older glibc than rankscope was built for, which ran unmeasured; build rankscope on that system",
        ),
        Problem::ChildOtherLibc => (
            "child_other_libc",
            "it started a program that uses another C library than glibc, which ran unmeasured",
        ),
        Problem::ChildOutOfReach => (
            "child_out_of_reach",
            "it started a program that cannot reach rankscope's library or the profile, as another user or under another root, which ran unmeasured",
        ),
        Problem::ConstructUnseen => (
            "construct_unseen",
            "the program has over 4,096 OpenMP constructs, and the later ones count as serial",
        ),
        Problem::StdioUnseen => (
            "stdio_unseen",
            "this C library's stdio cannot be followed, so files that are used through it are left out",
        ),
        Problem::SampleDropped => (
            "sample_dropped",
            "samples came faster than they could be stored, and their time is in (dropped); lower --rate",
        ),
        Problem::RateLimited => (
            "rate_limited",
            "rates above the kernel's tick need perf_event_open, so there are fewer samples than asked for",
        ),
        Problem::ThreadNotCounted => (
            "thread_not_counted",
            "some threads had no perf events, so those counts are too low; raise \"ulimit -Hn\"",
        ),
        Problem::ReceiveFreed => {
            ("receive_freed", "receives were freed before they completed, so their bytes are not counted")
        }
        Problem::ReceiveAssumed => (
            "receive_assumed",
            "MPICH does not say how much MPI_Isendrecv received, so its bytes received are an estimate: the size of the buffer",
        ),
        Problem::SendCancelled => ("send_cancelled", "sends were cancelled, and are still counted as sent"),
        Problem::PeerOutsideJob => {
            ("peer_outside_job", "messages to other jobs are in the MPI tables but not in the matrix")
        }
        Problem::BindingBypassed => (
            "binding_bypassed",
            "some Fortran calls never reached MPI's C functions, so they have no bytes or time",
        ),
        Problem::CallbackUnseen => (
            "callback_unseen",
            "the program has over 1,024 MPI callbacks, and calls from the later ones are not counted",
        ),
        Problem::RegionOverlapped => (
            "region_overlapped",
            "regions ended before those inside them; each keeps its own begin and end, so an inner one may outlast its parent",
        ),
        Problem::RegionNotOpen => (
            "region_not_open",
            "regions were ended that were not open on that thread, and those ends are ignored; check their names",
        ),
        Problem::RegionTooDeep => (
            "region_too_deep",
            "regions nest over 256 deep, and the deeper ones count as part of the 256th; an end may be missing",
        ),
        Problem::WorkIgnored => (
            "work_ignored",
            "work is ignored that was reported outside any region, in a second unit, or as a negative or infinite number",
        ),
    }
}
