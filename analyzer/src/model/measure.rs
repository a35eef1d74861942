//! What can be added up by call stack. Every filter, tree and export of stacks takes any of these.

use itertools::Either;
use rankscope_format::records::{self, Reason};
use serde::{Deserialize, Serialize};

use super::heap::HeapPath;
use super::{CallTally, Profile, Rank, StackId};
use crate::base::text;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub thread: u32,
    pub stack: StackId,
    pub count: u64,
    /// In the unit of its [`Measure`].
    pub weight: u64,
}

/// Time off the core in one function of the C library's, which is the sample's innermost frame.
#[derive(Debug, Clone, Copy)]
pub struct Blocked {
    pub sample: Sample,
    pub reason: Reason,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Measure {
    /// In nanoseconds.
    #[default]
    CpuTime,
    /// The time that threads were asleep outside MPI, in nanoseconds.
    BlockedTime,
    /// Occurrences of the event that `--sample-on` named.
    Event(String),
    /// The bytes that MPI calls sent, at their call sites. They are counted, not sampled.
    BytesSent,
    /// The bytes that `run --heap` saw held at the peak, held at the end, or allocated in all.
    Heap(HeapFigure),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HeapFigure {
    Peak,
    End,
    Allocated,
}

impl Measure {
    /// What `--measure` calls it.
    pub fn name(&self) -> &str {
        match self {
            Measure::CpuTime => "cpu",
            Measure::BlockedTime => "blocked",
            Measure::Event(event) => event,
            Measure::BytesSent => "bytes-sent",
            Measure::Heap(HeapFigure::Peak) => "heap",
            Measure::Heap(HeapFigure::End) => "heap-end",
            Measure::Heap(HeapFigure::Allocated) => "allocated",
        }
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Measure::CpuTime | Measure::BlockedTime)
    }

    /// The weight that 1 stands for in a stored profile, and in folded stacks.
    pub fn unit(&self) -> u64 {
        if self.is_time() { records::Sample::TIME_UNIT.0 } else { 1 }
    }

    pub fn show(&self, weight: u64) -> String {
        match self {
            Measure::CpuTime | Measure::BlockedTime => text::time(weight),
            Measure::Event(_) => text::integer(weight),
            Measure::BytesSent | Measure::Heap(_) => text::bytes(weight),
        }
    }
}

impl Profile {
    /// The one that the run sampled comes first.
    pub fn measures(&self) -> Vec<Measure> {
        let mut measures = vec![self.sampled.clone()];
        if self.ranks().any(|rank| rank.account().is_some() || !rank.blocked.is_empty()) {
            measures.push(Measure::BlockedTime);
        }
        if self.ranks().flat_map(|rank| rank.calls.iter()).any(|tally| tally.sent > 0) {
            measures.push(Measure::BytesSent);
        }
        if self.ranks().any(|rank| rank.heap.is_some()) {
            measures.extend([HeapFigure::Peak, HeapFigure::End, HeapFigure::Allocated].map(Measure::Heap));
        }
        measures
    }
}

impl Rank {
    /// `measure` is one of the profile's.
    pub fn samples_of<'a>(&'a self, measure: &Measure) -> impl Iterator<Item = Sample> + use<'a> {
        let of_call = |tally: CallTally| Sample {
            thread: 0,
            stack: tally.site,
            count: tally.calls,
            weight: tally.sent,
        };
        let others: Box<dyn Iterator<Item = Sample>> = match *measure {
            Measure::CpuTime | Measure::Event(_) => return Either::Left(self.samples.iter()),
            Measure::BlockedTime => Box::new(self.blocked.iter().map(|blocked| blocked.sample)),
            Measure::BytesSent => Box::new(self.calls.iter().filter(|tally| tally.sent > 0).map(of_call)),
            Measure::Heap(figure) => {
                let paths = self.heap.iter().flat_map(|heap| &heap.paths);
                Box::new(paths.map(move |path| figure.sample(path)).filter(|sample| sample.weight > 0))
            }
        };
        Either::Right(others)
    }
}

impl HeapFigure {
    fn sample(self, path: &HeapPath) -> Sample {
        let weight = match self {
            HeapFigure::Peak => path.peak,
            HeapFigure::End => path.end,
            HeapFigure::Allocated => path.allocated,
        };
        Sample { thread: 0, stack: path.stack, count: path.allocations, weight }
    }
}
