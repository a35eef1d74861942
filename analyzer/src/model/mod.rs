//! The one model that every importer fills and every analysis reads. A run holds jobs, and a job
//! holds ranks. Times are nanoseconds, and whatever an input did not measure is `None`.

mod calls;
mod code;
pub mod heap;
mod measure;
mod packed;
pub mod series;
pub(crate) mod sums;
pub mod timeline;

use std::path::PathBuf;
use std::sync::Arc;

pub use calls::{CallTally, Quickest, Tallies};
pub use code::{
    Code, DefinitionId, Function, FunctionId, ModuleId, Owner, PLT, Place, Renumbering, Source, StackId,
    TextId, VDSO, module_name, offset_name,
};
pub use measure::{Blocked, HeapFigure, Measure, Sample};
pub use packed::Packed;
use rankscope_format::memory::Limit;
use rankscope_format::records::{
    Account, ConstructTally, Counts, EventState, Exit, FileTally, Formula, Launch, Mapping, Messages,
    Outcome, Peer, Problem, RegionTotals, Usage,
};
pub use rankscope_format::units::{Bytes, JobId, Nanoseconds, WorldRank};
use rustc_hash::FxHashMap;
use series::{Metered, Series, Stretch};

/// The most ranks that a job may have.
pub const MAX_RANKS: u32 = 1 << 22;

#[derive(Default)]
pub struct Profile {
    pub path: PathBuf,
    pub origin: Origin,
    pub launch: Option<Launch>,
    /// How the whole command ended. The per-rank form has none.
    pub outcome: Option<Outcome>,
    /// How many `rankscope` commands have seen their program end.
    pub commands_ended: u32,
    /// A write failed, or the collector did.
    pub incomplete: bool,
    /// Since the Unix epoch. The moments of series count from here.
    pub began: u64,
    /// The part of the run that was asked for. All figures are of that, but the series are whole.
    pub stretch: Option<Stretch>,
    /// By host, in the order of time.
    pub energy: FxHashMap<Arc<str>, Vec<Metered>>,
    pub jobs: Vec<Job>,
    pub processes: Vec<Process>,
    pub code: Code,
    /// What the ranks' `samples` were taken on.
    pub sampled: Measure,
    pub formulas: Vec<Formula>,
    /// Files with bytes that belong to no sound chunk, and how many.
    pub damage: Vec<(PathBuf, u64)>,
    /// Binaries whose addresses have no names, and why.
    pub unnamed: Vec<(ModuleId, String)>,
    /// Those of another tool's trace that are left out, as some of their readings cannot be true.
    pub impossible_counters: Vec<String>,
}

/// The metric by which a CPU's file says which event counts the misses of its last cache.
pub const LAST_LEVEL_MISSES: &str = "last_level_misses";

pub fn last_level_event(formulas: &[Formula]) -> Option<String> {
    let formula = &formulas.iter().find(|formula| formula.name == LAST_LEVEL_MISSES)?.formula;
    Some(formula.trim().strip_prefix('{')?.strip_suffix('}')?.to_owned())
}

/// The kind of input that a profile was read from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Rankscope,
    Gmon,
    Paraver,
    Otf2,
    /// Bytes between ranks and nothing else, but perhaps the numbers of messages.
    Matrix {
        counts_messages: bool,
    },
}

impl Origin {
    pub fn counts_messages(self) -> bool {
        self != Origin::Matrix { counts_messages: false }
    }
}

/// Names a rank among those of all jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat {
    pub job: JobId,
    pub rank: WorldRank,
}

#[derive(Default)]
pub struct Job {
    /// `None` for processes that use no MPI.
    pub mpi: Option<MpiLibrary>,
    /// No MPI call was seen, and the ranks have their numbers from the launcher.
    pub is_by_launcher: bool,
    /// Indexed by rank.
    pub ranks: Vec<Rank>,
    pub timeline: timeline::Timeline,
}

impl Job {
    /// Its ranks were started together.
    pub fn is_parallel(&self) -> bool {
        self.mpi.is_some() || self.is_by_launcher
    }
}

#[derive(Clone)]
pub struct MpiLibrary {
    pub version: Option<String>,
    /// Otherwise no bytes or peers were measured.
    pub has_known_abi: bool,
}

impl MpiLibrary {
    /// That of another tool's file.
    pub const UNNAMED: MpiLibrary = MpiLibrary { version: None, has_known_abi: true };
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Finished,
    Running,
    Aborted,
    Killed,
    #[default]
    Missing,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Finished => "finished",
            State::Running => "running",
            State::Aborted => "aborted",
            State::Killed => "killed",
            State::Missing => "missing",
        }
    }
}

/// A rank's process, with the processes that it started.
#[derive(Default)]
pub struct Rank {
    pub job: JobId,
    pub number: u32,
    pub state: State,
    pub exit: Option<Exit>,
    /// It is no MPI process, and ended by a signal that its parent sent it.
    pub was_dismissed: bool,
    pub crash: Option<Crash>,
    /// The kernel has killed it, or a child of it, for that.
    pub ran_out_of_memory: bool,
    /// It was not alive in the profile's stretch.
    pub is_outside_stretch: bool,
    pub memory_limit: Option<Limit>,
    pub series: Series,
    /// `None` unless allocations were sampled.
    pub heap: Option<Box<heap::Heap>>,
    pub host: Option<Arc<str>>,
    pub run: Option<Box<Run>>,
    pub samples: Packed<Sample>,
    /// Those of `samples` that were taken at an instruction which only wait loops have.
    pub spins: Packed<Sample>,
    /// Threads that hardly do anything but wait are left out.
    pub blocked: Vec<Blocked>,
    /// By the thread's number. Of several for one thread, the last counts.
    pub thread_names: Vec<(u32, String)>,
    /// `None` unless calls were counted. If so, callers in `samples` are estimated from these.
    pub call_counts: Option<Box<[CallCount]>>,
    pub calls: Tallies,
    pub communicators: Vec<Communicator>,
    /// Each after the one that it is inside.
    pub regions: Vec<Region>,
    /// Each with its site.
    pub constructs: Vec<(StackId, ConstructTally)>,
    /// Each has its name.
    pub files: Vec<FileTally>,
    pub mappings: Vec<Mapping>,
    /// Sorted by destination. `None` if peers were not measured.
    pub messages: Option<Packed<Messages>>,
    /// How many of its chunks are known to be lost.
    pub lost_chunks: u64,
}

/// The signal that ended a process, and where it struck.
#[derive(Clone, Copy)]
pub struct Crash {
    pub signal: i32,
    pub stack: StackId,
}

/// What a process says of itself.
#[derive(Default)]
pub struct Run {
    pub pid: u32,
    /// Since the Unix epoch, or 0.
    pub started: u64,
    pub elapsed: u64,
    pub usage: Option<Usage>,
    /// Its counts are those of a checkpoint before its end.
    pub cut_short: bool,
    /// The main thread's wall time less its CPU time.
    pub off_cpu: Option<u64>,
    /// The CPU time of threads other than the main one that is in no sample.
    pub unsampled_beside_main: u64,
    pub cpus: Arc<str>,
    pub sample_rate: u32,
    pub mpi: Option<MpiTimes>,
    /// `None` for a process of under 10 ms, in a profile of format 1, and in other tools' files.
    pub account: Option<Box<Account>>,
    /// The shape of every `Counts` of this rank.
    pub events: Arc<Vec<Vec<EventState>>>,
    pub counts: Counts,
    pub perf_event_paranoid: Option<i32>,
    pub gpu: bool,
    pub problems: Vec<(Problem, u64)>,
    /// It went on as a program that did not load the collector.
    pub left_by_exec: bool,
    /// The part of `elapsed` after the last checkpoint.
    pub unobserved: u64,
}

/// See [`rankscope_format::records::MpiStatus`].
#[derive(Default)]
pub struct MpiTimes {
    pub init: Option<u64>,
    pub measured: u64,
    pub paused: u64,
    pub finalize: Option<u64>,
    pub inside: u64,
    /// Time that an imported trace gives to neither MPI nor computation.
    pub other: u64,
    /// Each thread's computation, which only an imported trace gives.
    pub useful_by_thread: Vec<u64>,
    /// Whom the call in progress sends to or receives from.
    pub peer: Option<Peer>,
    pub last_call: Option<StackId>,
    pub in_call: Option<u64>,
    pub compute: Counts,
    pub mixed: u64,
}

/// Calls that the program counted itself, as `-pg` makes it do.
#[derive(Debug, Clone, Copy)]
pub struct CallCount {
    pub caller: FunctionId,
    pub callee: FunctionId,
    pub calls: u64,
}

/// See [`rankscope_format::records::Communicator`].
#[derive(Debug, Clone, Copy)]
pub struct Communicator {
    pub made_by: Option<StackId>,
    pub name: TextId,
    pub size: u32,
    pub leaders: [Option<u32>; 2],
}

/// A marked region on one thread.
pub struct Region {
    /// `outer/inner`.
    pub path: Arc<str>,
    pub totals: RegionTotals,
}

pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub has_children: bool,
    pub host: Arc<str>,
    pub command: Arc<[String]>,
    /// Its job and rank, or those of the rank that started it.
    pub seat: Option<Seat>,
    /// Since the run began.
    pub start: u64,
    pub elapsed: Option<u64>,
    pub cpu: Option<u64>,
    /// The CPUs that it may run on.
    pub cpus: Arc<str>,
    pub exit: Option<Exit>,
    /// It ended by a signal that its parent sent it.
    pub was_dismissed: bool,
    /// Its times are those of its last checkpoint.
    pub cut_short: bool,
}

impl Region {
    /// The whole process, and its time outside MPI between initialisation and finalisation.
    pub const RUN: &str = "(run)";
    pub const COMPUTE: &str = "(compute)";

    /// A backslash keeps a name from reading as nesting, or as one of those two.
    pub(crate) fn path(parent: Option<&str>, name: &str) -> String {
        let name = if name.is_empty() { "(unnamed)".into() } else { name.replace('/', "\\/") };
        match parent {
            Some(parent) => format!("{parent}/{name}"),
            None if Region::is_built_in(&name) => format!("\\{name}"),
            None => name,
        }
    }

    /// The innermost name in a path, which may still have its backslashes.
    pub fn last_name(path: &str) -> &str {
        let separator = path.rmatch_indices('/').find(|&(at, _)| !path[..at].ends_with('\\'));
        separator.map_or(path, |(at, _)| &path[at + 1..])
    }

    pub fn is_built_in(path: &str) -> bool {
        path == Region::RUN || path == Region::COMPUTE
    }
}

impl Rank {
    pub fn seat(&self) -> Seat {
        Seat { job: self.job, rank: WorldRank(self.number) }
    }

    /// Of the time between initialisation and finalisation.
    pub fn mpi_share(&self) -> Option<f64> {
        let times = self.mpi().filter(|times| times.measured > 0)?;
        Some(times.inside as f64 / times.measured as f64)
    }

    /// Its measured time outside MPI, less the collector's own.
    pub fn useful(&self) -> Option<u64> {
        let collector = self.account().map_or(0, |account| account.collector_elsewhere);
        Some(self.mpi()?.outside().saturating_sub(collector))
    }

    pub fn account(&self) -> Option<&Account> {
        self.run.as_ref()?.account.as_deref()
    }

    pub fn mpi(&self) -> Option<&MpiTimes> {
        self.run.as_ref()?.mpi.as_ref()
    }

    pub fn usage(&self) -> Option<Usage> {
        self.run.as_ref()?.usage
    }

    /// How old the data of a running rank is, by this host's clock against its own.
    pub fn age(&self) -> Option<u64> {
        let run = self.run.as_ref().filter(|_| self.state == State::Running)?;
        Some((std::time::UNIX_EPOCH.elapsed().ok()?.as_nanos() as u64).saturating_sub(run.ended()))
    }

    /// The threads with at least a quarter of the samples of the busiest, and at least 1.
    pub fn busy_threads(&self) -> u32 {
        if self.samples.iter().all(|sample| sample.thread == 0) {
            return 1;
        }
        let weights = itertools::Itertools::into_grouping_map(
            self.samples.iter().map(|sample| (sample.thread, sample.weight)),
        )
        .sum();
        let busiest = weights.values().copied().max().unwrap_or(0);
        weights.values().filter(|&&weight| weight >= busiest / 4).count().max(1) as u32
    }

    pub fn running_and_blocked(&self) -> impl Iterator<Item = Sample> {
        self.samples.iter().chain(self.blocked.iter().map(|blocked| blocked.sample))
    }

    /// Nothing, if peers were not measured.
    pub fn sent(&self) -> impl Iterator<Item = Messages> {
        self.messages.iter().flat_map(Packed::iter)
    }

    pub fn bytes_sent(&self) -> Option<u64> {
        Some(self.messages.as_ref()?.iter().map(|messages| messages.bytes).sum())
    }
}

impl MpiTimes {
    pub fn outside(&self) -> u64 {
        self.measured.saturating_sub(self.inside + self.other)
    }
}

impl Run {
    /// Since the Unix epoch.
    pub fn ended(&self) -> u64 {
        self.started.saturating_add(self.elapsed)
    }

    pub fn cpu(&self) -> Option<u64> {
        self.usage.map(|usage| usage.user + usage.system)
    }
}

impl Profile {
    /// More may yet be written to it.
    pub fn is_live(&self) -> bool {
        self.ranks().any(|rank| rank.state == State::Running)
            || self.launch.is_some() && self.commands_ended == 0 && self.jobs.is_empty()
    }

    pub fn job(&self, job: JobId) -> &Job {
        &self.jobs[job.index()]
    }

    pub fn rank(&self, seat: Seat) -> &Rank {
        &self.job(seat.job).ranks[seat.rank.0 as usize]
    }

    pub fn ranks(&self) -> impl Iterator<Item = &Rank> {
        self.jobs.iter().flat_map(|job| &job.ranks)
    }
}
