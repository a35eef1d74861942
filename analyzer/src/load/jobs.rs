//! Joins writers into processes, and processes into the ranks of jobs.

use std::sync::Arc;
use std::time::Duration;

use rankscope_format::machine::{self, Stat};
use rankscope_format::records::{self, Counts, End, Exit, World};
use rankscope_format::settings::Accounted;
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::Recorded;
use super::files::{Writer, Writers};
use super::seats;
use crate::base::{Error, Result};
use crate::model::sums::add_counts;
use crate::model::{MpiTimes, Process, Profile, Rank, Run, State};
use crate::model::{Seat, WorldRank};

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
    recorded: Option<Box<Recorded>>,
}

/// A pid means a process only on its host and in its namespace.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pid {
    host: Option<Arc<str>>,
    namespace: Option<u64>,
    number: u32,
}

impl Joined {
    /// What that number means to this process.
    pub fn neighbour(&self, number: u32) -> Pid {
        Pid { host: self.rank.host.clone(), namespace: self.pid_namespace, number }
    }
}

pub fn assemble(writers: Writers, profile: &mut Profile) -> Result<()> {
    let (commands, programs): (Vec<Writer>, Vec<Writer>) =
        writers.into_values().partition(|writer| writer.launch.is_some() || writer.outcome.is_some());
    let exits: FxHashMap<Pid, Exit> = commands
        .iter()
        .filter_map(|command| {
            let launch = command.launch.as_ref()?;
            let outcome = command.outcome.as_ref()?;
            let host = Some(launch.host.as_str().into());
            Some((Pid { host, namespace: command.pid_namespace, number: outcome.pid }, outcome.exit))
        })
        .collect();
    profile.commands_ended = commands.iter().filter(|command| command.outcome.is_some()).count() as u32;
    let first = commands
        .iter()
        .filter(|command| command.launch.is_some())
        .min_by_key(|command| command.launch.as_ref().map(|launch| launch.started));
    profile.launch = first.and_then(|command| command.launch.as_deref().cloned());
    let whole = first.filter(|_| profile.launch.as_ref().is_some_and(|launch| launch.rank.is_none()));
    profile.outcome = whole.and_then(|command| command.outcome.as_deref().cloned());

    let mut processes = join_programs(programs, &exits, profile.outcome.is_some());
    apply_deaths(&mut processes);
    // A lone program whose data ends early has its true totals from the command that waited for it.
    if let ([Joined { rank: Rank { run: Some(run), .. }, .. }], Some(outcome)) =
        (&mut processes[..], &profile.outcome)
        && run.cut_short
    {
        run.unobserved = outcome.elapsed.saturating_sub(run.elapsed);
        run.elapsed = outcome.elapsed;
        run.usage = Some(outcome.usage);
        run.off_cpu = None;
        for (event, count) in run
            .events
            .iter()
            .take(1)
            .flatten()
            .zip(run.counts.iter_mut().take(1).flat_map(|group| &mut group.values))
        {
            *count = Accounted::ALL
                .iter()
                .find(|accounted| accounted.name() == event.name)
                .map_or(*count, |accounted| accounted.of(&outcome.usage));
        }
    }
    let parents = seats::parents(&processes);
    let seats = seats::seat(&processes, &parents, profile)?;
    let owners = seats::owners(&seats, &parents);
    let with_children: FxHashSet<usize> = parents.into_iter().flatten().collect();
    let is_alone = processes.len() == 1 && profile.outcome.is_some();
    let began = profile
        .launch
        .iter()
        .map(|launch| launch.started)
        .chain(processes.iter().map(|p| p.identity.started).filter(|&at| at > 0))
        .min();
    for (index, (process, &seat)) in processes.iter_mut().zip(&owners).enumerate() {
        let identity = &mut process.identity;
        let run = process.rank.run.as_ref();
        profile.processes.extend(process.rank.host.clone().map(|host| Process {
            pid: identity.pid,
            parent: identity.parent,
            has_children: with_children.contains(&index),
            host,
            command: std::mem::take(&mut identity.command),
            seat,
            start: identity.started.saturating_sub(began.unwrap_or(0)),
            elapsed: run.map(|run| run.elapsed),
            cpu: run.and_then(|run| run.cpu()),
            cpus: run.map(|run| run.cpus.clone()).unwrap_or_default(),
            exit: process.rank.exit,
            cut_short: run.is_some_and(|run| run.cut_short) && !is_alone,
        }));
    }
    let mut timelines: Vec<Vec<_>> = profile.jobs.iter().map(|_| Vec::new()).collect();
    // A parent comes before its children, so each rank is in place before they are added to it.
    for ((process, seat), owner) in processes.into_iter().zip(seats).zip(owners) {
        let Some(Seat { job, rank: WorldRank(number) }) = owner else { continue };
        timelines[job.index()]
            .extend(process.recorded.filter(|_| seat.is_some()).map(|recorded| (number, recorded)));
        let rank = &mut profile.jobs[job.index()].ranks[number as usize];
        match seat {
            Some(_) => *rank = Rank { job, number, ..process.rank },
            None => add_child(rank, process.rank),
        }
    }
    crate::base::progress::begin("matching messages", 0);
    for (job, mut ranks) in profile.jobs.iter_mut().zip(timelines) {
        ranks.sort_by_key(|rank| rank.0);
        super::timelines::assemble(job, ranks, &profile.code).ok_or_else(|| {
            Error::input(&profile.path, "traces over 4 billion calls, which is more than can be read")
        })?;
    }
    Ok(())
}

/// Returns the processes in start order.
fn join_programs(programs: Vec<Writer>, exits: &FxHashMap<Pid, Exit>, run_ended: bool) -> Vec<Joined> {
    let mut processes: Vec<Joined> = Vec::new();
    let mut by_identity: FxHashMap<(Pid, u64), usize> = FxHashMap::default();
    let mut hosts: FxHashSet<Arc<str>> = FxHashSet::default();
    let here = (machine::host_name(), machine::own_pid_namespace());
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
        let mut joined = one_program(writer, host, state);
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
fn apply_deaths(processes: &mut [Joined]) {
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

/// `here` is this host, and this process's pid namespace.
fn is_running(writer: &Writer, here: &(String, Option<u64>)) -> bool {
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
    let status = writer.status.as_deref();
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

fn one_program(writer: Writer, host: Option<Arc<str>>, state: State) -> Joined {
    let mut identity = writer.process.unwrap_or_default();
    let end = writer.status.as_ref().and_then(|status| status.end).filter(|_| state != State::Running);
    let exit = match end {
        Some(End::Signal(signal)) => Some(Exit::Signal(signal)),
        Some(End::Exit(code)) => Some(Exit::Code(code)),
        Some(End::Abort(code)) => Some(Exit::Code(code & 0xFF)),
        _ => None,
    };
    let beside_main = writer.samples.iter().filter(|sample| sample.thread != 0);
    let sampled_beside_main: u64 = beside_main.map(|sample| sample.weight).sum();
    let run = writer.status.map(|status| Run {
        unsampled_beside_main: (status.usage.user + status.usage.system)
            .saturating_sub(status.main_cpu)
            .saturating_sub(sampled_beside_main),
        pid: identity.pid,
        started: identity.started,
        elapsed: status.elapsed,
        usage: Some(status.usage),
        cut_short: state == State::Killed && end.is_none() || end == Some(End::Unmeasured),
        off_cpu: (status.main_elapsed > 0).then(|| status.main_elapsed.saturating_sub(status.main_cpu)),
        cpus: std::mem::take(&mut identity.cpus),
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
            last_call: writer.last_call,
            in_call: mpi.in_call,
            compute: mpi.compute,
            mixed: mpi.mixed,
        }),
        events: writer.events,
        counts: status.counts,
        perf_event_paranoid: identity.perf_event_paranoid,
        gpu: status.gpu,
        problems: status.problems,
        unobserved: 0,
        left_by_exec: status.end == Some(End::Exec),
    });
    let rank = Rank {
        state,
        host,
        run: run.map(Box::new),
        samples: writer.samples,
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
        recorded: writer.recorded,
    }
}

/// The kernel's accounting runs on across `exec`, while the collector's starts again.
fn follow_exec(process: &mut Joined, mut next: Joined) {
    let earlier = std::mem::take(&mut process.rank);
    next.rank.samples.extend(earlier.samples);
    next.rank.calls.extend(earlier.calls);
    next.rank.regions.extend(earlier.regions);
    next.rank.constructs.extend(earlier.constructs);
    next.rank.files.extend(earlier.files);
    next.rank.mappings.extend(earlier.mappings);
    next.rank.messages = next.rank.messages.or(earlier.messages);
    next.rank.lost_chunks += earlier.lost_chunks;
    match (&mut next.rank.run, earlier.run) {
        (Some(run), Some(before)) => {
            let perf_events: Counts =
                [Default::default()].into_iter().chain(before.counts.into_iter().skip(1)).collect();
            if run.events == before.events {
                add_counts(&mut run.counts, &perf_events);
            }
            run.problems.extend(before.problems);
            run.mpi = run.mpi.take().or(before.mpi);
        }
        (run, before) => *run = run.take().or(before),
    }
    next.deaths.append(&mut process.deaths);
    next.world = next.world.or(process.world.take());
    next.identity.started = next.identity.started.min(process.identity.started);
    *process = next;
}

/// A child's work counts as its rank's, as it does for `time`.
fn add_child(rank: &mut Rank, child: Rank) {
    let first_thread = rank.samples.iter().map(|sample| sample.thread.saturating_add(1)).max().unwrap_or(1);
    let renumbered = |sample: crate::model::Sample| crate::model::Sample {
        thread: sample.thread.saturating_add(first_thread),
        ..sample
    };
    rank.samples.extend(child.samples.into_iter().map(renumbered));
    rank.regions.extend(child.regions);
    rank.files.extend(child.files);
    rank.mappings.extend(child.mappings);
    rank.lost_chunks += child.lost_chunks;
    if let (Some(run), Some(child)) = (&mut rank.run, child.run) {
        run.usage = run.usage.zip(child.usage).map(|(own, child)| records::Usage {
            max_rss_bytes: own.max_rss_bytes.max(child.max_rss_bytes),
            ..own + child
        });
        if run.events == child.events {
            add_counts(&mut run.counts, &child.counts);
        }
        run.problems.extend(child.problems);
        run.unsampled_beside_main += child.unsampled_beside_main;
        // A script that a launcher started is off the CPU just because its children work.
        run.off_cpu = run.off_cpu.filter(|_| run.mpi.is_some());
    }
}
