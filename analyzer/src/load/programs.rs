//! Keeps of each writer what the model needs, as soon as its file has been read.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use rankscope_format::machine::{self, Stat};
use rankscope_format::records::{self, End, EventState, Exit, World};
use rustc_hash::FxHashSet;

use super::processes::{Identity, Joined, Member};
use super::stretch::Standing;
use super::writer::Writer;
use crate::model::{MpiTimes, Rank, Run, Sample, State, Tallies};

/// A process on another host counts as running if its file was written to this recently.
const FRESH: Duration = Duration::from_secs(15);

/// Where this process runs.
pub struct Here {
    host: String,
    pid_namespace: Option<u64>,
}

pub fn here() -> Here {
    Here { host: machine::host_name(), pid_namespace: machine::own_pid_namespace() }
}

pub fn is_running(writer: &Writer, here: &Here) -> bool {
    match &writer.process {
        Some(process) if process.host == here.host && writer.pid_namespace == here.pid_namespace => {
            // A zombie keeps its start time but has no memory.
            machine::stat_field(machine::read, process.pid, Stat::Birth) == Some(process.birth)
                && machine::stat_field(machine::read, process.pid, Stat::AddressSpace) != Some(0)
        }
        _ => writer.modified.is_some_and(|modified| modified.elapsed().unwrap_or_default() < FRESH),
    }
}

fn state_if_ended(writer: &Writer) -> State {
    let status = writer.standing.status.as_deref();
    let unfinalised = status.and_then(|status| status.mpi.as_ref()).is_some_and(|mpi| mpi.finalize.is_none());
    match status.and_then(|status| status.end) {
        Some(End::Abort(_)) => State::Aborted,
        Some(End::Exit(_)) if unfinalised => State::Aborted,
        Some(End::Exit(_) | End::Exec | End::Unmeasured) => State::Finished,
        None | Some(End::Signal(_)) => State::Killed,
    }
}

pub(super) fn sampled_beside_main(samples: impl Iterator<Item = Sample>) -> u64 {
    samples.filter(|sample| sample.thread != 0).map(|sample| sample.weight).sum()
}

/// The samples are still to be taken from `unsampled_beside_main`.
fn run_at(
    standing: Standing,
    identity: &records::Process,
    events: &Arc<Vec<Vec<EventState>>>,
    state: State,
) -> Option<Box<Run>> {
    let status = standing.status?;
    let end = status.end;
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
        cpus: identity.cpus.as_str().into(),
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

/// What the programs of a file mostly have in common.
#[derive(Default)]
struct Shared {
    hosts: FxHashSet<Arc<str>>,
    commands: FxHashSet<Arc<[String]>>,
    worlds: FxHashSet<Arc<World>>,
}

fn share<T: ?Sized + Hash + Eq>(
    known: &mut FxHashSet<Arc<T>>,
    value: impl Borrow<T> + Into<Arc<T>>,
) -> Arc<T> {
    known.get(value.borrow()).cloned().unwrap_or_else(|| {
        let new = value.into();
        known.insert(new.clone());
        new
    })
}

fn fitted<T>(mut list: Vec<T>) -> Vec<T> {
    list.shrink_to_fit();
    list
}

/// Those of one file's writers, which have the profile's ids.
pub(super) fn of_writers(writers: Vec<Writer>) -> Vec<Joined> {
    let here = here();
    let mut shared = Shared::default();
    let tallies = Tallies::of_each(writers.iter().map(|writer| &writer.calls[..]));
    let program = |(writer, calls)| one_program(writer, calls, &here, &mut shared);
    writers.into_iter().zip(tallies).map(program).collect()
}

fn one_program(writer: Writer, calls: Tallies, here: &Here, shared: &mut Shared) -> Joined {
    let state = state_if_ended(&writer);
    let end = writer.standing.status.as_ref().and_then(|status| status.end);
    let seems_to_run = !matches!(end, Some(End::Exit(_) | End::Abort(_))) && is_running(&writer, here);
    let host = writer.process.as_ref().map(|process| share(&mut shared.hosts, process.host.clone()));
    let identity = writer.process.unwrap_or_default();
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
            run.unsampled_beside_main.saturating_sub(sampled_beside_main(writer.samples.iter().copied()));
    }
    let rank = Rank {
        state,
        host,
        run,
        series: writer.follower.series,
        heap: writer.heap.map(|heap| Box::new(heap.finish())),
        communicators: fitted(writer.communicators),
        samples: writer.samples.into_iter().collect(),
        spins: writer.spins.into_iter().collect(),
        blocked: fitted(writer.blocked),
        thread_names: fitted(writer.thread_names),
        calls,
        constructs: writer.constructs.into_iter().map(|(key, tally)| (key.0, tally)).collect(),
        files: fitted(writer.files.into_values().collect()),
        mappings: fitted(writer.mappings),
        exit,
        crash: writer.crash.filter(|crash| end == Some(End::Signal(crash.signal))),
        regions: writer.regions.into_items().collect(),
        messages: writer
            .world
            .as_ref()
            .and_then(|world| world.abi.as_ref())
            .map(|_| writer.messages.into_iter().collect()),
        lost_chunks: writer.lost_chunks,
        ..Rank::default()
    };
    Joined {
        identity: Identity {
            pid: identity.pid,
            parent: identity.parent,
            birth: identity.birth,
            started: identity.started,
            launcher_rank: identity.launcher_rank,
            command: share(&mut shared.commands, identity.command),
        },
        pid_namespace: writer.pid_namespace,
        member: writer.world.map(|world| Member {
            rank: world.rank,
            world: share(&mut shared.worlds, World { rank: None, ..world }),
        }),
        rank,
        seems_to_run,
        deaths: writer.deaths,
        dismissals: writer.dismissals,
        recording: writer.recording,
        limits: fitted(writer.limits),
        energy: writer.follower.energy,
        bytes_written: writer.follower.bytes_written,
        edges,
    }
}
