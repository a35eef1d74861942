//! Joins programs into processes, and tells how each ended.

use std::sync::Arc;

use rankscope_format::memory::Limit;
use rankscope_format::records::{Account, Counts, Exit, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::recording::Recording;
use super::series;
use crate::model::series::Metered;
use crate::model::sums::add_counts;
use crate::model::{Rank, Run, State};

/// What is kept of a [`records::Process`].
#[derive(Default)]
pub(super) struct Identity {
    pub pid: u32,
    pub parent: u32,
    pub birth: u64,
    pub started: u64,
    pub launcher_rank: Option<u32>,
    pub command: Arc<[String]>,
}

/// A process's place in an MPI job.
pub(super) struct Member {
    pub rank: Option<u32>,
    /// With no rank of its own, so that ranks can share it.
    pub world: Arc<World>,
}

/// One process, through all the programs that it ran. It starts as one of them.
#[derive(Default)]
pub(super) struct Joined {
    pub identity: Identity,
    pub pid_namespace: Option<u64>,
    pub member: Option<Member>,
    pub rank: Rank,
    /// It is taken to have ended, until it is known that the run has not.
    pub seems_to_run: bool,
    /// Its children that a signal ended.
    pub deaths: Vec<(u32, i32)>,
    /// The processes that it told to end.
    pub dismissals: Vec<(u32, i32)>,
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

    fn mark_as_running(&mut self) {
        self.rank.state = State::Running;
        self.rank.exit = None;
        self.rank.crash = None;
        for run in self.edges.iter_mut().chain([&mut self.rank.run]).flatten() {
            run.cut_short = false;
        }
    }
}

/// Returns the processes in start order.
pub(super) fn join_programs(
    mut processes: Vec<Joined>,
    exits: &FxHashMap<Pid, Exit>,
    run_ended: bool,
) -> Vec<Joined> {
    let mut by_identity: FxHashMap<(Pid, u64), usize> = FxHashMap::default();
    // A program that comes later in a file came later in its process.
    for index in 0..processes.len() {
        let program = &mut processes[index];
        let pid = program.neighbour(program.identity.pid);
        match exits.get(&pid) {
            Some(&exit) => learn_exit(&mut program.rank, exit),
            None if program.seems_to_run && !run_ended => program.mark_as_running(),
            None => {}
        }
        // Its first chunk is lost.
        if pid.host.is_none() {
            continue;
        }
        let earlier = *by_identity.entry((pid, program.identity.birth)).or_insert(index);
        if earlier < index {
            let program = std::mem::take(program);
            follow_exec(&mut processes[earlier], program);
        }
    }
    drop(by_identity);
    processes.retain(|process| process.rank.state != State::Missing);
    let outermost = processes.first().and_then(|first| first.pid_namespace);
    // Start times are estimates within the kernel's tick, where the pid tells the order better.
    // The first of a namespace has pid 1, and comes after its parent.
    processes.sort_by_cached_key(|process| {
        (process.identity.birth, process.pid_namespace != outermost, process.identity.pid)
    });
    let mut latest: FxHashMap<Option<Arc<str>>, u64> = FxHashMap::default();
    for process in &mut processes {
        let latest = latest.entry(process.rank.host.clone()).or_default();
        *latest = process.identity.started.max(*latest);
        process.identity.started = *latest;
    }
    processes.sort_by_cached_key(|process| process.identity.started);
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
    for process in processes.iter_mut().filter(|process| process.member.is_none()) {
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
    next.rank.samples.extend(earlier.samples.iter());
    next.rank.spins.extend(earlier.spins.iter());
    next.rank.blocked.extend(earlier.blocked);
    // Only one of a process's programs can be an MPI rank.
    next.rank.calls = next.rank.calls.iter().chain(earlier.calls.iter()).collect();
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
    next.member = next.member.or(process.member.take());
    next.identity.started = next.identity.started.min(process.identity.started);
    *process = next;
}
