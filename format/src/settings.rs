//! What the command asks of the collector. It travels in one environment variable, in hexadecimal,
//! which survives the quoting of every launcher and remote shell.

use serde::{Deserialize, Serialize};

use crate::directory::RunId;
use crate::loading::Glibc;
use crate::records::Usage;

pub const VARIABLE: &str = "RANKSCOPE_SETTINGS";
/// The variables that every rank needs, on whichever host it runs.
pub const FORWARDED: [&str; 3] = ["LD_PRELOAD", VARIABLE, "ASAN_OPTIONS"];

/// Only at this rate does a long run take fewer samples as it goes on.
pub const USUAL_SAMPLE_RATE: u32 = 100;

/// The most events in one group, which is more than any PMU has counters.
pub const MAX_GROUP: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Allocations are sampled. It comes first, for `asks_for_heap`.
    pub heap: bool,
    /// The profile's absolute path.
    pub directory: Vec<u8>,
    /// Where the directory was made. Another host makes its own, if it does not see that one.
    pub host: String,
    pub run: RunId,
    /// Since the Unix epoch, the moment from which all ranks time their checkpoints.
    pub began: u64,
    /// Processes count as so much older than they are. With it, the late hours of a run can be measured in a minute.
    pub head_start: u64,
    /// The release that the preloaded library needs.
    pub glibc: Glibc,
    /// The device and inode of the command's root directory, if it is to name the binaries of containers on its host.
    pub root: Option<(u64, u64)>,
    /// Children's command lines are kept whole.
    pub all_arguments: bool,
    /// The [`crate::secrets::fingerprint`]s of the words that the profile shows of the typed command.
    pub typed_words: Vec<u32>,
    /// Samples per second of each thread's CPU time; 0 takes none.
    pub sample_rate: u32,
    /// Sample on this event instead of CPU time.
    pub sample_on: Option<PerfEvent>,
    /// How many callers to record for each MPI call.
    pub mpi_depth: u32,
    pub paused: bool,
    /// Stacks keep an interpreter's own frames beside those that it runs.
    pub interpreter_frames: bool,
    /// What programs mark for other tools becomes regions.
    pub annotations: bool,
    pub trace: Option<Trace>,
    /// Counts that the kernel keeps for every thread, which need no perf rights.
    pub accounted: Vec<Accounted>,
    /// Perf events. Those of one group are on the PMU at the same time.
    pub groups: Vec<Vec<PerfEvent>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub ranks: Vec<std::ops::RangeInclusive<u32>>,
    /// Bytes on disk, which the traced ranks of a job share equally.
    pub limit: u64,
    /// Nothing is traced until the program calls `trace_start`.
    pub marked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Accounted {
    TaskClock,
    PageFaults,
    MinorFaults,
    MajorFaults,
    ContextSwitches,
}

impl Accounted {
    pub const ALL: [Accounted; 5] = [
        Accounted::TaskClock,
        Accounted::PageFaults,
        Accounted::MinorFaults,
        Accounted::MajorFaults,
        Accounted::ContextSwitches,
    ];

    #[inline]
    pub fn of(self, usage: &Usage) -> u64 {
        match self {
            Accounted::TaskClock => usage.user + usage.system,
            Accounted::PageFaults => usage.minor_faults + usage.major_faults,
            Accounted::MinorFaults => usage.minor_faults,
            Accounted::MajorFaults => usage.major_faults,
            Accounted::ContextSwitches => usage.voluntary_switches + usage.involuntary_switches,
        }
    }

    /// The name of the perf event that counts the same.
    pub fn name(self) -> &'static str {
        match self {
            Accounted::TaskClock => "task-clock",
            Accounted::PageFaults => "page-faults",
            Accounted::MinorFaults => "minor-faults",
            Accounted::MajorFaults => "major-faults",
            Accounted::ContextSwitches => "context-switches",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerfEvent {
    pub name: String,
    /// One code for each kind of core: a hybrid CPU has a PMU for each.
    pub codes: Vec<EventCode>,
    pub kernel: bool,
    /// The [`crate::machine::cpu_model`] that a raw code was chosen for. On another it would count something else.
    pub only_on: Option<String>,
}

/// The fields of `perf_event_attr` that choose an event.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventCode {
    pub kind: u32,
    pub config: [u64; 3],
}

impl Settings {
    pub fn to_variable(&self) -> String {
        hex::encode(postcard::to_allocvec(self).expect("settings hold only types that postcard can write"))
    }

    /// The one setting that is needed before the collector starts.
    pub fn asks_for_heap(variable: &[u8]) -> bool {
        variable.starts_with(b"01")
    }

    pub fn from_variable(value: &[u8]) -> Option<Settings> {
        postcard::from_bytes(&hex::decode(value).ok()?).ok()
    }
}
