//! The kinds of problem. The `health` table has their names, in lower case with underscores.

use rankscope_format::records::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    DamagedFile,
    Incomplete,
    NoEnd,
    UnmeasuredProcesses,
    NotPreloaded,
    NoSymbols,
    UnknownMpi,
    Unmatched,
    PartialTrace,
    WaitsUnseen,
    OutsideJobs,
    OpenmpOverlap,
    CutStacks,
    #[strum(serialize = "cut_stacks")]
    ManyCutStacks,
    Stripped,
    PythonUnread,
    MpiUnmeasured,
    NoMpi,
    ImpossibleReadings,
    MappedFile,
    LostChunks,
    UnseenExit,
    Running,
    Aborted,
    Killed,
    Missing,
    UnmeasuredExec,
    Unsampled,
    Overhead,
    ManyFiles,
    GpuNotMeasured,
    RegionNotEnded,
    NoHardwareCounters,
    EventRefused,
    EventNotCounted,
    Multiplexed,
    ComputeEstimated,
    /// One that the collector noted itself.
    Collector(Problem),
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Collector(problem) => problem.into(),
            other => other.into(),
        }
    }

    /// It is too slight for the one-screen summary.
    pub fn is_minor(self) -> bool {
        matches!(
            self,
            Kind::CutStacks
                | Kind::MappedFile
                | Kind::ComputeEstimated
                | Kind::Multiplexed
                | Kind::Collector(Problem::StackInferred | Problem::PythonTorn | Problem::RegionNotCounted)
        )
    }

    /// Other problems only leave figures out.
    pub fn makes_figures_wrong(self) -> bool {
        matches!(self, Kind::DamagedFile | Kind::LostChunks | Kind::Incomplete)
    }
}
