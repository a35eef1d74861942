//! The records of a profile. Times are nanoseconds unless a name says otherwise.
//!
//! The layout of a kind and version never changes: a new field needs a new version or a new
//! kind, and an enum grows only at its end. Ids count from 0 within one writer.

use serde::{Deserialize, Serialize};

use crate::units::Nanoseconds;

/// Declares every kind of record once, with the kind and version that its chunks carry.
macro_rules! kinds {
    ($($(#[$doc:meta])* ($kind:literal, $version:literal) $name:ident($body:ty),)*) => {
        /// The contents of one chunk.
        #[derive(Debug, Clone, PartialEq)]
        pub enum Record {
            $($(#[$doc])* $name($body),)*
        }

        impl Record {
            #[cfg(test)]
            pub(crate) const KINDS: &[u8] = &[$($kind),*];

            /// Its kind and version, and the buffer with its payload appended.
            pub fn encode(&self, buffer: Vec<u8>) -> (u8, u8, postcard::Result<Vec<u8>>) {
                match self {
                    $(Record::$name(body) => ($kind, $version, postcard::to_extend(body, buffer)),)*
                }
            }

            /// `None` for a kind or version that this release does not know.
            pub fn decode(kind: u8, version: u8, bytes: &[u8]) -> Option<postcard::Result<Record>> {
                match (kind, version) {
                    $(($kind, $version) => Some(postcard::from_bytes(bytes).map(Record::$name)),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// The command is about to start the program.
    (1, 1) Launch(Launch),
    /// The program that the command started has ended.
    (2, 1) Outcome(Outcome),
    /// Names and lines for the addresses seen in one binary.
    (3, 1) Symbols(Symbols),
    /// The first record from a process, and from each program that it `exec`s.
    (4, 1) Process(Process),
    /// The process has joined an MPI job.
    (5, 1) World(World),
    /// Binaries first seen since the last checkpoint.
    (6, 1) Modules(Vec<(u32, Module)>),
    /// Stack frames first seen since the last checkpoint.
    (7, 1) Frames(Defined<Frame>),
    /// Samples taken since the last checkpoint.
    (8, 1) Samples(Vec<Sample>),
    /// Kinds of MPI call first seen since the last checkpoint.
    (9, 1) CallKinds(Defined<CallKind>),
    /// MPI calls made since the last checkpoint.
    (10, 1) Calls(Vec<Calls>),
    /// Point-to-point messages sent since the last checkpoint.
    (11, 1) Messages(Vec<Messages>),
    /// Running totals. It ends every checkpoint and replaces the one before.
    (12, 1) Status(Box<Status>),
    /// The derived metrics of the event sets that were asked for, in the order to work them out.
    (13, 1) Formulas(Vec<Formula>),
    /// Marked regions first seen since the last checkpoint.
    (14, 1) RegionKinds(Defined<RegionKind>),
    /// Running totals of the regions that have changed. Each replaces the one before.
    (15, 1) Regions(Vec<RegionTotals>),
    /// Children that a signal ended, each as its pid and the signal.
    (16, 1) Deaths(Vec<(u32, i32)>),
    /// Events since the last checkpoint.
    (17, 1) Events(crate::events::Events),
    /// Time in OpenMP constructs since the last checkpoint.
    (18, 1) Constructs(Vec<ConstructTally>),
    /// File I/O since the last checkpoint.
    (19, 1) Files(Vec<FileTally>),
    /// Where a signal that ends the process has found it. It holds only if the last status ends by that signal.
    (20, 1) Crash(Crash),
    /// The writer's pids are those of this namespace, which is not the machine's first.
    (21, 1) PidNamespace(u64),
    /// Files that were mapped into memory since the last checkpoint.
    (22, 1) Mappings(Vec<Mapping>),
    /// Waits that have ended since the last checkpoint.
    (23, 1) Blocked(Vec<Blocked>),
    /// Waits that are under way. They hold only in their own checkpoint.
    (24, 1) StillBlocked(Vec<Blocked>),
    /// Those of the samples since the last checkpoint that found their thread in a loop that only waits.
    (25, 1) Spins(Vec<Sample>),
    /// Running totals, which replace those before.
    (26, 1) Account(Box<Account>),
    /// Each replaces the one before of its kind.
    (27, 1) CallTimes(Vec<CallTimes>),
    /// Threads that have got a name or changed it, each with its number.
    (28, 1) ThreadNames(Vec<(u32, String)>),
    /// Processes that this one has told to end, each as its pid and the signal.
    (29, 1) Dismissals(Vec<(u32, i32)>),
    /// Functions that are in no binary, first seen since the last checkpoint.
    (30, 1) Functions(Vec<(u32, Function)>),
    /// The process's memory as the checkpoint is made.
    (31, 1) Resident(Resident),
    /// It is written once, and again when a child has been killed outright.
    (32, 1) MemoryLimit(crate::memory::Limit),
    /// What the host has used, up to this checkpoint.
    (33, 1) Energy(Energy),
    (34, 1) Heap(Heap),
    /// Communicators first used since the last checkpoint, each with its label.
    (35, 1) Communicators(Vec<(u16, Communicator)>),
    /// New kinds of MPI call that are made on a communicator, each as its id and that label.
    (36, 1) CallLabels(Vec<(u32, u16)>),
    /// The writer's checkpoints have been folded into the one before this.
    (37, 1) Condensed(Box<Condensed>),
    /// In place of the writer's own frames, and of their binaries and functions.
    (38, 1) SharedFrames(SharedFrames),
}

/// Items with consecutive ids, so that a lost chunk does not shift those after it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Defined<T> {
    pub first: u32,
    pub items: Vec<T>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub version: String,
    pub host: String,
    pub command: Vec<String>,
    /// Since the Unix epoch.
    pub started: u64,
    /// Set in the per-rank form, where the launcher starts the command.
    pub rank: Option<u32>,
    /// Why the program cannot load the collector, if that is known in advance.
    pub closed: Option<Closed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Formula {
    pub name: String,
    /// Arithmetic over `{event}`s, earlier `{metric}`s, `wall_s`, `rank_wall_s`, `user_s` and `cpu_s`.
    pub formula: String,
    #[serde(default)]
    pub unit: String,
    /// The events are not quite what the metric's name says.
    #[serde(default)]
    pub estimate: bool,
    /// A value beyond either bound looks bad, and suggests what `suggests` says.
    pub below: Option<f64>,
    pub above: Option<f64>,
    #[serde(default)]
    pub suggests: String,
}

/// A reason for which the dynamic linker preloads nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Closed {
    Static,
    Privileged,
    OtherArchitecture,
    OlderGlibc,
    /// Another C library than glibc, such as musl.
    OtherLibc,
}

impl Closed {
    /// Whether the program would fail or complain if it were asked to preload the library all the same.
    pub fn minds_preload(self) -> bool {
        !matches!(self, Closed::Static | Closed::Privileged)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub pid: u32,
    pub elapsed: u64,
    pub exit: Exit,
    /// Of the program and every descendant that was waited for.
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// The fields of `getrusage` that Linux maintains.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub user: u64,
    pub system: u64,
    pub max_rss_bytes: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub blocks_in: u64,
    pub blocks_out: u64,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
}

impl std::ops::Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        Usage {
            user: self.user + other.user,
            system: self.system + other.system,
            max_rss_bytes: self.max_rss_bytes + other.max_rss_bytes,
            minor_faults: self.minor_faults + other.minor_faults,
            major_faults: self.major_faults + other.major_faults,
            blocks_in: self.blocks_in + other.blocks_in,
            blocks_out: self.blocks_out + other.blocks_out,
            voluntary_switches: self.voluntary_switches + other.voluntary_switches,
            involuntary_switches: self.involuntary_switches + other.involuntary_switches,
        }
    }
}

impl From<&libc::rusage> for Usage {
    fn from(usage: &libc::rusage) -> Usage {
        let time = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        Usage {
            user: time(usage.ru_utime),
            system: time(usage.ru_stime),
            max_rss_bytes: (usage.ru_maxrss as u64) << 10,
            minor_faults: usage.ru_minflt as u64,
            major_faults: usage.ru_majflt as u64,
            blocks_in: usage.ru_inblock as u64,
            blocks_out: usage.ru_oublock as u64,
            voluntary_switches: usage.ru_nvcsw as u64,
            involuntary_switches: usage.ru_nivcsw as u64,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Symbols {
    pub module: Module,
    /// Function and file names, which `SourceFrame` indexes.
    pub strings: Vec<String>,
    /// For each address its function, then the functions inlined there, outermost first.
    pub addresses: Vec<(u64, Vec<SourceFrame>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: u32,
    pub file: Option<u32>,
    pub line: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    pub parent: u32,
    /// The kernel's start time, in its ticks since boot. It survives `exec` and tells reused pids apart.
    pub birth: u64,
    /// Since the Unix epoch. Every other moment of this writer counts from here.
    pub started: u64,
    /// As [`crate::secrets`] leaves it.
    pub command: Vec<String>,
    /// Only the variables that [`crate::launcher::kept_environment`] allows.
    pub environment: Vec<(String, String)>,
    pub launcher_rank: Option<u32>,
    /// The CPUs it may run on, as the kernel lists them: `0-3,8`.
    pub cpus: String,
    pub sample_rate: u32,
    /// The event that samples are taken on, if that is not CPU time.
    pub sample_on: Option<String>,
    /// The events asked for, group by group. Every `Counts` follows this shape.
    pub events: Vec<Vec<EventState>>,
    pub perf_event_paranoid: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventState {
    pub name: String,
    /// The `errno` with which the kernel refused the event.
    pub refused: Option<i32>,
}

/// Raw readings, one for each group of [`Process::events`].
pub type Counts = Vec<GroupCount>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupCount {
    pub enabled: u64,
    pub running: u64,
    pub values: Vec<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct World {
    /// Equal on all ranks of a job; see [`crate::launcher`].
    pub job: Option<String>,
    /// Both are `None` if neither MPI nor the launcher told them.
    pub rank: Option<u32>,
    pub size: Option<u32>,
    /// `None` for an unknown ABI, where bytes and peers are not measured.
    pub abi: Option<String>,
    pub library: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Module {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    /// The file's length and modification time, which identify a binary that has no build id.
    pub stamp: Option<(u64, u64)>,
    /// Where `main` starts, in the program itself.
    pub main: Option<u64>,
}

/// A node in the tree of all stacks. A stack is named by the id of its innermost frame.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// How many ids back the caller is; 0 for an outermost frame.
    pub caller: u32,
    pub place: Place,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// An address as the binary's own headers count them. In a caller it lies inside the call instruction.
    Code {
        module: u32,
        address: u64,
    },
    /// The frames below this one are inside that MPI routine.
    Routine(String),
    Mark(Mark),
    /// In one of [`Record::Functions`]. The line is 0 if it has none.
    Line {
        function: u32,
        line: u32,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub file: String,
    pub first_line: u32,
    pub language: Language,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    Python,
    /// Before 3.11, a function does not know the class or function that it is in.
    PythonWithPlainNames,
    /// A JIT compiler has made it, and given only its name.
    Compiled,
}

/// A frame that stands for something other than the program's code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mark {
    /// The callers could not be found.
    Cut,
    /// Code in no binary, such as a JIT compiler's.
    Anonymous,
    /// The collector's own code.
    Collector,
    /// Measuring was paused.
    Paused,
    /// There was no room for the stack.
    Dropped,
    /// Time in the kernel, which a user-only event cannot place.
    System,
    /// The frames below are a worker's, and those above opened its OpenMP region.
    Team,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// 0 is the main thread; the others follow in start order.
    pub thread: u32,
    pub stack: u32,
    pub count: u64,
    /// Microseconds of CPU time, or occurrences of [`Process::sample_on`].
    pub weight: u64,
}

impl Sample {
    /// The CPU time that a weight of 1 stands for, here and in [`crate::events`].
    pub const TIME_UNIT: Nanoseconds = Nanoseconds::MICROSECOND;
}

/// Time off the core in one function of the C library's, which is the innermost frame of the stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocked {
    pub thread: u32,
    pub stack: u32,
    pub reason: Reason,
    /// A sample is one long wait or many short ones.
    pub count: u64,
    pub time: u64,
}

/// What a blocked thread waits for.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::FromRepr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Sleep,
    /// A mutex, a read-write lock or a file's lock.
    Lock,
    /// A condition variable, a semaphore, a barrier or a futex.
    Condition,
    /// The end of another thread.
    Thread,
    Child,
    File,
    /// Reading or writing a pipe, a terminal or anything else that is no file.
    Pipe,
    Socket,
    /// Any of several descriptors.
    Poll,
    Signal,
    /// CPython's global interpreter lock.
    Gil,
}

/// What one thread's time went to, while measuring was not paused. In an MPI process it is the thread that
/// initialised MPI, from then until it finalises. In any other it is the main thread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// From the start of the process until MPI was initialised.
    pub start_up: u64,
    /// Only with no MPI, whose status tells it otherwise.
    pub paused: u64,
    /// The next five are the kernel's figures. With no MPI they run on across `exec`.
    pub wall: u64,
    pub cpu: u64,
    pub system: u64,
    pub page_faults: u64,
    /// Ready to run, and waiting for a core. It is 0 where the kernel does not tell.
    pub in_line: u64,
    /// Off its core between two samples that had no sleep between them.
    pub preempted: u64,
    /// In calls on files, outside MPI.
    pub in_files: u64,
    /// The sums of its [`Blocked`] samples: those that were not in calls on files, and those that were.
    pub blocked: u64,
    pub blocked_in_files: u64,
    /// The CPU time that samples stand for, and the part of that in MPI calls.
    pub sampled: u64,
    pub sampled_in_calls: u64,
    /// That of the samples which were taken as a system call returned, in MPI, in a call on a file or in the collector.
    pub kernel_explained: u64,
    /// The collector's own time, inside the time of MPI calls and outside it.
    pub collector_in_calls: u64,
    pub collector_elsewhere: u64,
}

impl Account {
    /// Applies an operation to each figure and the other's.
    pub fn combined(self, other: Account, operation: impl Fn(u64, u64) -> u64) -> Account {
        macro_rules! each {
            ($($field:ident)*) => { Account { $($field: operation(self.$field, other.$field)),* } };
        }
        each!(
            start_up paused wall cpu system page_faults in_line preempted in_files blocked blocked_in_files sampled
            sampled_in_calls kernel_explained collector_in_calls collector_elsewhere
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resident {
    pub own_kibibytes: u64,
    /// Pages of files and of shared memory, which other processes may have too.
    pub shared_kibibytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Energy {
    /// How long before the checkpoint the measuring of this part began.
    pub time: u64,
    pub microjoules: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heap {
    /// The most bytes that one sample of a smaller allocation has stood for.
    pub widest_step: u64,
    /// Those that have changed, each with a number. Each replaces the one before with its number.
    pub paths: Vec<(u32, HeapPath)>,
}

/// Running totals of the allocations from one stack, whose innermost frame is the allocator's function.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeapPath {
    pub stack: u32,
    pub live: u64,
    /// What it held when the process's heap was greatest.
    pub at_peak: u64,
    pub allocated: u64,
    /// In the parts below, since a sample seldom stands for a whole number of them.
    pub allocations: u64,
}

impl HeapPath {
    pub const PARTS_OF_AN_ALLOCATION: u64 = 64;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    /// A stack like a [`CallKind`]'s. `None` for one that MPI made, or that was made unseen.
    pub made_by: Option<u32>,
    pub name: String,
    /// Both groups together, for an inter-communicator.
    pub size: u32,
    /// The world ranks of its first two members.
    pub leaders: [Option<u32>; 2],
}

/// What a writer's checkpoints showed over time. Moments count from the start of the process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condensed {
    pub series: Vec<Interval>,
    /// Each with its end.
    pub energy: Vec<(u64, Energy)>,
    /// By the number of a heap path, moments and what it held from then on.
    pub held: Vec<(u32, Vec<(u64, u64)>)>,
}

/// The processes of a host mostly have the same stacks, so a condensed file defines each once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SharedFrames {
    /// The one that has defined them, earlier in the file.
    pub writer: u64,
    /// For each of this writer's ids, that of the other.
    pub ids: Defined<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub end: u64,
    /// At its highest. It is 0 if that is not known.
    pub resident: Resident,
    /// The time on the CPU, in MPI and in files, the bytes sent point to point and otherwise, and each event's count.
    pub amounts: Vec<u64>,
}

/// How long single calls of a kind took, from a sample of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallTimes {
    pub kind: u32,
    pub least: u64,
    pub median: u64,
    /// The middles of the four eighths above the median.
    pub above: [u64; 4],
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallKind {
    /// A stack whose innermost frame is a [`Place::Routine`], under the call site.
    pub stack: u32,
    /// See [`size_bin`].
    pub bin: u8,
    pub sizing: Sizing,
}

/// Which bytes chose a call's size bin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sizing {
    Sent,
    Received,
    /// A receive whose size was learnt on completion. Its call and time were counted in bin 0
    /// when it was posted, and now move to this bin.
    Completed,
}

/// Bin 0 holds empty messages, and bin `b` those of up to 2^(b+1) bytes: 4, 8, 16 and so on.
#[inline]
pub fn size_bin(bytes: u64) -> u8 {
    if bytes == 0 { 0 } else { ((bytes - 1) | 3).ilog2() as u8 }
}

/// The largest size in a bin.
pub fn bin_limit(bin: u8) -> u64 {
    if bin == 0 { 0 } else { 1u64.checked_shl(u32::from(bin) + 1).unwrap_or(u64::MAX) }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calls {
    pub kind: u32,
    pub calls: u64,
    pub sent: u64,
    pub received: u64,
    pub time: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Messages {
    /// A rank in `MPI_COMM_WORLD`.
    pub destination: u32,
    pub messages: u64,
    pub bytes: u64,
}

/// A region on one thread, inside the region that was innermost when it began.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegionKind {
    pub parent: Option<u32>,
    pub name: String,
    pub thread: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RegionTotals {
    pub kind: u32,
    /// These three cover the calls that have ended.
    pub calls: u64,
    pub time: u64,
    /// Both lists of counts are empty where they were not measured.
    pub counts: Counts,
    /// How long a call that has not ended has lasted.
    pub open: Option<u64>,
    /// These two cover the time in which it was the innermost region.
    pub own_time: u64,
    pub own_counts: Counts,
    /// Its first begin and its latest end, since the collector started.
    pub span: (u64, u64),
    /// The work that it reported, and the unit.
    pub work: Option<(f64, String)>,
}

/// One thread's part in an OpenMP parallel region or task. Time in MPI calls is left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ConstructTally {
    /// A stack of one frame, at the construct.
    pub site: u32,
    /// The one that it is written in, where the runtime tells. It is given once.
    pub function: Option<String>,
    pub is_task: bool,
    /// The thread's number in its team.
    pub member: u32,
    /// It ran in the measured part of an MPI process.
    pub measured: bool,
    /// Regions that this thread opened, or tasks.
    pub calls: u64,
    /// How long those regions lasted, and the size of their teams; 0 for the other members.
    pub wall: u64,
    pub team: u32,
    pub busy: u64,
    pub at_locks: u64,
}

/// The largest sizes in the bins of reads and writes. One more bin holds the rest.
pub const IO_BINS: [u64; 4] = [256, 4 << 10, 64 << 10, 1 << 20];

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfers {
    pub calls: [u64; IO_BINS.len() + 1],
    pub bytes: u64,
    pub time: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileTally {
    pub id: u32,
    /// With a file's first tally: its path, which is empty for all those past the limit, and whether
    /// it is used through MPI-IO.
    pub name: Option<(Vec<u8>, bool)>,
    pub reads: Transfers,
    pub writes: Transfers,
    pub opens: u64,
    pub seeks: u64,
    pub syncs: u64,
    /// In opens, seeks, syncs and closes.
    pub other_time: u64,
}

/// What is read or written through memory is in no tally.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    /// As in a [`FileTally`].
    pub path: Vec<u8>,
    pub to_write: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub elapsed: u64,
    pub usage: Usage,
    /// The main thread's lifetime and CPU time; both 0 for a process measured from outside.
    pub main_elapsed: u64,
    pub main_cpu: u64,
    pub counts: Counts,
    pub mpi: Option<MpiStatus>,
    /// The time so far in the regions and tasks that are under way.
    pub constructs: Vec<ConstructTally>,
    /// A CUDA or HIP runtime is loaded.
    pub gpu: bool,
    pub problems: Vec<(Problem, u64)>,
    pub end: Option<End>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MpiStatus {
    pub init: u64,
    /// From the return of `MPI_Init` to the call of `MPI_Finalize`, less `paused`.
    pub measured: u64,
    pub paused: u64,
    /// `None` until `MPI_Finalize` is called.
    pub finalize: Option<u64>,
    /// The part of `measured` that the thread that initialised MPI spent in MPI calls.
    pub inside: u64,
    /// That thread's latest call, as a stack like a [`CallKind`]'s.
    pub last_call: Option<u32>,
    /// How long that call has lasted, if it has not returned.
    pub in_call: Option<u64>,
    /// The other end of that call, if it is a blocking send or receive.
    pub peer: Option<Peer>,
    /// Counts over `measured`, outside MPI calls.
    pub compute: Counts,
    /// Time over which counts were shared between MPI and computation by time.
    pub mixed: u64,
}

/// A rank in `MPI_COMM_WORLD`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Peer {
    To(u32),
    From(u32),
    FromAny,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exit(i32),
    /// `MPI_Abort`, with its error code.
    Abort(i32),
    /// About to `exec`. A later status from the same writer means that it failed.
    Exec,
    /// About to die by this signal. A later status means that a handler of the program's saved it.
    Signal(i32),
    /// The process goes on, but measuring it further would harm it. A problem says why.
    Unmeasured,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crash {
    pub signal: i32,
    pub stack: u32,
}

macro_rules! problems {
    ($($name:ident,)*) => {
        /// Each way in which the collector can lose data or exactness.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum Problem {
            $($name,)*
        }

        impl Problem {
            pub const ALL: &[Problem] = &[$(Problem::$name),*];
        }
    };
}

problems! {
    CollectorFault,
    ThreadNotSampled,
    SampleDropped,
    RateLimited,
    ThreadNotCounted,
    ReceiveFreed,
    SendCancelled,
    PeerOutsideJob,
    BindingBypassed,
    CallbackUnseen,
    ReceiveAssumed,
    RegionOverlapped,
    RegionNotOpen,
    RegionTooDeep,
    WorkIgnored,
    EventNotSampled,
    TraceLimit,
    ConstructUnseen,
    StdioUnseen,
    TraceStalled,
    UnderValgrind,
    Sandboxed,
    SignalTaken,
    OutOfMemory,
    NoRoomToSample,
    ChildOtherArchitecture,
    ChildOlderGlibc,
    ChildOtherLibc,
    ChildOutOfReach,
    StackInferred,
    NoSafeTimer,
    PythonUnknown,
    PythonTorn,
    TooManyFunctions,
    RegionNotCounted,
    HeapUnseen,
    HeapSampleDropped,
    FreeUnseen,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_bins_end_at_0_4_8_16_and_on() {
        let limits = [0, 1, 4, 5, 8, 9, 1024, 1025, 1 << 40].map(|bytes| bin_limit(size_bin(bytes)));
        assert_eq!(limits, [0, 4, 4, 8, 8, 16, 1024, 2048, 1 << 40]);
        assert_eq!(bin_limit(size_bin(u64::MAX)), u64::MAX);
    }
}
