//! Joins writers into processes, and tells how each ended.

use std::sync::Arc;
use std::time::Duration;

use rankscope_format::machine::{self, Stat};
use rankscope_format::memory::Limit;
use rankscope_format::records::{self, Account, Counts, End, EventState, Exit, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::recording::Recording;
use super::series;
use super::stretch::Standing;
use super::writer::Writer;
use crate::model::series::Metered;
use crate::model::sums::add_counts;
use crate::model::{MpiTimes, Rank, Run, Sample, State};

/// A process on another host counts as running if its file was written to this recently.
const FRESH: Duration = Duration::from_secs(15);

/// One process, through all the programs that it ran.
pub(super) struct Joined {
    pub identity: records::Process,
    pid_namespace: Option<u64>,
    pub world: Option<World>,
    pub rank: Rank,
    /// Its children that a signal ended.
    deaths: Vec<(u32, i32)>,
    /// The processes that it told to end.
    dismissals: Vec<(u32, i32)>,
    pub recording: Option<Box<Recording>>,
    pub limits: Vec<Limit>,
    pub energy: Vec<Metered>,
    /// Over the whole run.
    pub bytes_written: u64,
    /// How it stood as the chosen stretch began, and as that ended.
    pub edges: [Option<Box<Run>>; 2],
}

/// A pid means a process only on its host and in its namespace.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pid {
    pub host: Option<Arc<str>>,
    pub namespace: Option<u64>,
    pub number: u32,
}

impl Joined {
    /// What that number means to this process.
    pub fn neighbour(&self, number: u32) -> Pid {
        Pid { host: self.rank.host.clone(), namespace: self.pid_namespace, number }
    }
}

/// Returns the processes in start order.
pub(super) fn join_programs(
    programs: impl IntoIterator<Item = Box<Writer>>,
    exits: &FxHashMap<Pid, Exit>,
    run_ended: bool,
) -> Vec<Joined> {
    let mut processes: Vec<Joined> = Vec::new();
    let mut by_identity: FxHashMap<(Pid, u64), usize> = FxHashMap::default();
    let mut hosts: FxHashSet<Arc<str>> = FxHashSet::default();
    let here = here();
    // A program that comes later in a file came later in its process.
    for writer in programs.into_iter().filter(|writer| writer.process.is_some() || writer.world.is_some()) {
        let host = writer.process.as_ref().map(|process| {
            hosts.get(process.host.as_str()).cloned().unwrap_or_else(|| process.host.as_str().into())
        });
        hosts.extend(host.clone());
        let namespace = writer.pid_namespace;
        let pid =
            writer.process.as_ref().map(|process| Pid { host: host.clone(), namespace, number: process.pid });
        let exit = pid.as_ref().and_then(|pid| exits.get(pid)).copied();
        let running = || !run_ended && exit.is_none() && is_running(&writer, &here);
        let state = state(&writer, running);
        let mut joined = one_program(*writer, host, state);
        if let Some(exit) = exit {
            learn_exit(&mut joined.rank, exit);
        }
        let key = pid.map(|pid| (pid, joined.identity.birth));
        match key.map(|key| *by_identity.entry(key).or_insert(processes.len())) {
            Some(earlier) if earlier < processes.len() => follow_exec(&mut processes[earlier], joined),
            _ => processes.push(joined),
        }
    }
    let outermost = processes.first().and_then(|first| first.pid_namespace);
    // Start times are estimates within the kernel's tick, where the pid tells the order better.
    // The first of a namespace has pid 1, and comes after its parent.
    processes.sort_by_key(|process| {
        (process.identity.birth, process.pid_namespace != outermost, process.identity.pid)
    });
    let mut latest: FxHashMap<Option<Arc<str>>, u64> = FxHashMap::default();
    for process in &mut processes {
        let latest = latest.entry(process.rank.host.clone()).or_default();
        *latest = process.identity.started.max(*latest);
        process.identity.started = *latest;
    }
    processes.sort_by_key(|process| process.identity.started);
    processes
}

/// Only to a process that has not said that it exited, since pids are reused.
pub(super) fn apply_deaths(processes: &mut [Joined]) {
    let key = |process: &Joined, parent, pid| (process.neighbour(parent), pid);
    let deaths = processes.iter().flat_map(|parent| {
        parent.deaths.iter().map(move |&(pid, signal)| (key(parent, parent.identity.pid, pid), signal))
    });
    let deaths: FxHashMap<_, i32> = deaths.collect();
    for process in processes.iter_mut().filter(|process| !matches!(process.rank.exit, Some(Exit::Code(_)))) {
        if let Some(&signal) = deaths.get(&key(process, process.identity.parent, process.identity.pid)) {
            learn_exit(&mut process.rank, Exit::Signal(signal));
            process.rank.state =
                if process.rank.state == State::Aborted { State::Aborted } else { State::Killed };
        }
    }
}

/// A worker that its parent ends has done what it was for, if that parent then succeeds. `timeout` does not.
pub(super) fn apply_dismissals(processes: &mut [Joined]) {
    let mut dismissals = FxHashSet::default();
    for parent in processes.iter().filter(|parent| parent.rank.exit == Some(Exit::Code(0))) {
        let sender = parent.neighbour(parent.identity.pid);
        dismissals.extend(parent.dismissals.iter().map(|&(pid, signal)| (sender.clone(), pid, signal)));
    }
    for process in processes.iter_mut().filter(|process| process.world.is_none()) {
        if let Some(Exit::Signal(signal)) = process.rank.exit
            && dismissals.contains(&(
                process.neighbour(process.identity.parent),
                process.identity.pid,
                signal,
            ))
        {
            process.rank.was_dismissed = true;
            process.rank.state = State::Finished;
            process.rank.crash = None;
        }
    }
}

/// Whoever waited for a process knows best how it ended.
fn learn_exit(rank: &mut Rank, exit: Exit) {
    rank.exit = Some(exit);
    // It lived on after the signal that it had expected to end it.
    if rank.crash.take_if(|crash| exit != Exit::Signal(crash.signal)).is_some()
        && let Some(run) = &mut rank.run
    {
        run.cut_short = true;
    }
    // It left by a system call of its own, as Go programs do.
    if rank.state == State::Killed && matches!(exit, Exit::Code(_)) && rank.mpi().is_none() {
        rank.state = State::Finished;
    }
}

/// This host, and this process's pid namespace.
pub fn here() -> (String, Option<u64>) {
    (machine::host_name(), machine::own_pid_namespace())
}

pub fn is_running(writer: &Writer, here: &(String, Option<u64>)) -> bool {
    match &writer.process {
        Some(process) if process.host == here.0 && writer.pid_namespace == here.1 => {
            // A zombie keeps its start time but has no memory.
            machine::stat_field(machine::read, process.pid, Stat::Birth) == Some(process.birth)
                && machine::stat_field(machine::read, process.pid, Stat::AddressSpace) != Some(0)
        }
        _ => writer.modified.is_some_and(|modified| modified.elapsed().unwrap_or_default() < FRESH),
    }
}

fn state(writer: &Writer, is_running: impl FnOnce() -> bool) -> State {
    let status = writer.standing.status.as_deref();
    let unfinalised = status.and_then(|status| status.mpi.as_ref()).is_some_and(|mpi| mpi.finalize.is_none());
    match status.and_then(|status| status.end) {
        Some(End::Abort(_)) => State::Aborted,
        Some(End::Exit(_)) if unfinalised => State::Aborted,
        Some(End::Exit(_)) => State::Finished,
        _ if is_running() => State::Running,
        Some(End::Exec | End::Unmeasured) => State::Finished,
        None | Some(End::Signal(_)) => State::Killed,
    }
}

pub(super) fn sampled_beside_main(samples: &[Sample]) -> u64 {
    samples.iter().filter(|sample| sample.thread != 0).map(|sample| sample.weight).sum()
}

/// The samples are still to be taken from `unsampled_beside_main`.
fn run_at(
    standing: Standing,
    identity: &records::Process,
    events: &Arc<Vec<Vec<EventState>>>,
    state: State,
) -> Option<Box<Run>> {
    let status = standing.status?;
    let end = status.end.filter(|_| state != State::Running);
    Some(Box::new(Run {
        unsampled_beside_main: status
            .usage
            .user
            .saturating_add(status.usage.system)
            .saturating_sub(status.main_cpu),
        pid: identity.pid,
        started: identity.started,
        elapsed: status.elapsed,
        usage: Some(status.usage),
        cut_short: state == State::Killed && end.is_none() || end == Some(End::Unmeasured),
        off_cpu: (status.main_elapsed > 0).then(|| status.main_elapsed.saturating_sub(status.main_cpu)),
        cpus: identity.cpus.clone(),
        sample_rate: identity.sample_rate,
        mpi: status.mpi.map(|mpi| MpiTimes {
            init: Some(mpi.init),
            measured: mpi.measured,
            paused: mpi.paused,
            finalize: mpi.finalize,
            inside: mpi.inside,
            other: 0,
            useful_by_thread: Vec::new(),
            peer: mpi.peer,
            last_call: standing.last_call,
            in_call: mpi.in_call,
            compute: mpi.compute,
            mixed: mpi.mixed,
        }),
        // No figure can be above the process's age, which the sums have been checked for.
        account: standing
            .account
            .map(|account| Box::new(account.combined(*account, |figure, _| figure.min(status.elapsed)))),
        events: events.clone(),
        counts: status.counts,
        perf_event_paranoid: identity.perf_event_paranoid,
        gpu: status.gpu,
        problems: status.problems,
        unobserved: 0,
        left_by_exec: status.end == Some(End::Exec),
    }))
}

fn one_program(writer: Writer, host: Option<Arc<str>>, state: State) -> Joined {
    let identity = writer.process.unwrap_or_default();
    let end =
        writer.standing.status.as_ref().and_then(|status| status.end).filter(|_| state != State::Running);
    let exit = match end {
        Some(End::Signal(signal)) => Some(Exit::Signal(signal)),
        Some(End::Exit(code)) => Some(Exit::Code(code)),
        Some(End::Abort(code)) => Some(Exit::Code(code & 0xFF)),
        _ => None,
    };
    let run_at = |standing| run_at(standing, &identity, &writer.events, state);
    let edges = writer
        .narrowing
        .map(|narrowing| [narrowing.at_start, narrowing.at_end].map(run_at))
        .unwrap_or_default();
    let mut run = run_at(writer.standing);
    if let Some(run) = &mut run {
        run.unsampled_beside_main =
            run.unsampled_beside_main.saturating_sub(sampled_beside_main(&writer.samples));
    }
    let rank = Rank {
        state,
        host,
        run,
        series: writer.follower.series,
        heap: writer.heap.map(|heap| Box::new(heap.finish())),
        communicators: writer.communicators,
        samples: writer.samples,
        spins: writer.spins,
        blocked: writer.blocked,
        thread_names: writer.thread_names,
        calls: writer.calls,
        constructs: writer.constructs.into_iter().map(|(key, tally)| (key.0, tally)).collect(),
        files: writer.files.into_values().collect(),
        mappings: writer.mappings,
        exit,
        crash: writer.crash.filter(|crash| end == Some(End::Signal(crash.signal))),
        regions: writer.regions.into_items().collect(),
        messages: writer.world.as_ref().and_then(|world| world.abi.as_ref()).map(|_| writer.messages),
        lost_chunks: writer.lost_chunks,
        ..Rank::default()
    };
    Joined {
        identity,
        pid_namespace: writer.pid_namespace,
        world: writer.world,
        rank,
        deaths: writer.deaths,
        dismissals: writer.dismissals,
        recording: writer.recording,
        limits: writer.limits,
        energy: writer.follower.energy,
        bytes_written: writer.follower.bytes_written,
        edges,
    }
}

fn across_exec(earlier: Account, later: Account) -> Account {
    let Account { wall, cpu, system, page_faults, in_line, .. } = later;
    Account { wall, cpu, system, page_faults, in_line, ..earlier.combined(later, u64::saturating_add) }
}

/// The kernel's accounting runs on across `exec`, while the collector's starts again.
fn continue_run(later: &mut Option<Box<Run>>, earlier: Option<Box<Run>>) {
    match (later, earlier) {
        (Some(run), Some(before)) => {
            let perf_events: Counts =
                [Default::default()].into_iter().chain(before.counts.into_iter().skip(1)).collect();
            if run.events == before.events {
                add_counts(&mut run.counts, &perf_events);
            }
            run.problems.extend(before.problems);
            run.account = match (run.account.take(), before.account) {
                (account, _) if run.mpi.is_some() => account,
                (Some(account), Some(earlier)) if before.mpi.is_none() => {
                    Some(Box::new(across_exec(*earlier, *account)))
                }
                (account, earlier) => earlier.or(account),
            };
            run.mpi = run.mpi.take().or(before.mpi);
        }
        (run, before) => *run = run.take().or(before),
    }
}

fn follow_exec(process: &mut Joined, mut next: Joined) {
    let earlier = std::mem::take(&mut process.rank);
    next.rank.samples.extend(earlier.samples);
    next.rank.spins.extend(earlier.spins);
    next.rank.blocked.extend(earlier.blocked);
    // Only one of a process's programs can be an MPI rank.
    next.rank.calls.extend(earlier.calls);
    next.rank.communicators.extend(earlier.communicators);
    next.rank.regions.extend(earlier.regions);
    next.rank.constructs.extend(earlier.constructs);
    next.rank.files.extend(earlier.files);
    next.rank.mappings.extend(earlier.mappings);
    next.rank.messages = next.rank.messages.or(earlier.messages);
    next.rank.lost_chunks += earlier.lost_chunks;
    continue_run(&mut next.rank.run, earlier.run);
    for (later, earlier) in next.edges.iter_mut().zip(std::mem::take(&mut process.edges)) {
        continue_run(later, earlier);
    }
    series::continue_from(&mut next.rank.series, earlier.series);
    if let Some(earlier) = earlier.heap {
        next.rank.heap.get_or_insert_default().add_earlier(*earlier);
    }
    next.limits.append(&mut process.limits);
    next.energy.append(&mut process.energy);
    next.bytes_written += process.bytes_written;
    next.deaths.append(&mut process.deaths);
    next.dismissals.append(&mut process.dismissals);
    next.world = next.world.or(process.world.take());
    next.identity.started = next.identity.started.min(process.identity.started);
    *process = next;
}
