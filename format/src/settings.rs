//! What the command asks of the collector. It travels in one environment variable, in hexadecimal,
//! which survives the quoting of every launcher and remote shell.

use serde::{Deserialize, Serialize};

use crate::records::Usage;

pub const VARIABLE: &str = "RANKSCOPE_SETTINGS";
/// The variables that every rank needs, on whichever host it runs.
pub const FORWARDED: [&str; 3] = ["LD_PRELOAD", VARIABLE, "ASAN_OPTIONS"];

/// The most events in one group, which is more than any PMU has counters.
pub const MAX_GROUP: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The profile's absolute path.
    pub directory: Vec<u8>,
    /// Where the directory was made. Another host makes its own, if it does not see that one.
    pub host: String,
    /// Samples per second of each thread's CPU time; 0 takes none.
    pub sample_rate: u32,
    /// Sample on this event instead of CPU time.
    pub sample_on: Option<PerfEvent>,
    /// How many callers to record for each MPI call.
    pub mpi_depth: u32,
    pub paused: bool,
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
    /// The [`cpu_model`] that a raw code was chosen for. On another it would count something else.
    pub only_on: Option<String>,
}

pub fn perf_event_paranoid() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()
}

/// Whether Linux on Arm lets a thread read its own counters.
pub fn arm_user_access() -> bool {
    std::fs::read("/proc/sys/kernel/perf_user_access").is_ok_and(|setting| setting.starts_with(b"1"))
}

/// Vendor, family and model as the kernel's event lists spell them (`AuthenticAMD-25-11`), or for Arm
/// the implementer and part (`0x41-0xd40`).
pub fn cpu_model() -> String {
    use std::io::BufRead;
    let lines = std::fs::File::open("/proc/cpuinfo")
        .into_iter()
        .flat_map(|file| std::io::BufReader::new(file).lines());
    let first_cpu: Vec<String> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let field = |name: &str| {
        first_cpu
            .iter()
            .find_map(|line| line.split_once(':').filter(|(key, _)| key.trim() == name))
            .map(|(_, value)| value.trim())
    };
    let x86 = || {
        Some(format!(
            "{}-{}-{:X}",
            field("vendor_id")?,
            field("cpu family")?,
            field("model")?.parse::<u32>().ok()?
        ))
    };
    x86()
        .or_else(|| Some(format!("{}-{}", field("CPU implementer")?, field("CPU part")?)))
        .unwrap_or_default()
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

    pub fn from_environment() -> Option<Settings> {
        postcard::from_bytes(&hex::decode(std::env::var(VARIABLE).ok()?).ok()?).ok()
    }
}
