//! What the runtime asks of every probe.

use rankscope_format::records::{self, Record, Status};

use crate::stacks::dictionary::Dictionary;
use crate::state::process::{Process, ThreadIndex};
use crate::store::lock::Turn;
use crate::sys::arch::Registers;
use crate::sys::clock::{Nanoseconds, Scale, Ticks};

/// A probe keeps its state in statics and thread-locals of its own. Any of these methods may run in a signal handler.
pub trait Probe: Sync {
    /// Gives what was measured since the last checkpoint. What it puts in the status may name stacks.
    fn drain(&self, _: &mut Checkpoint) -> Vec<Record> {
        Vec::new()
    }

    /// Adds its running totals to the status, which is the last record of a checkpoint.
    fn add_totals(&self, _: &mut Checkpoint) {}

    /// In a forked child: forgets all that the parent measured. That may be half changed, so it is not freed.
    fn reset(&self, turn: &mut Turn);

    /// Runs on a thread as it starts, and on the one thread of a forked child.
    fn begin_thread(&self, _: &'static Process, _: ThreadIndex) {}

    fn end_thread(&self) {}

    /// Adds to the first record of the process.
    fn describe(&self, _: &mut records::Process) {}

    /// Takes back its record of events, which has come to this many bytes in the profile.
    fn stored(&self, _: &Checkpoint, _: Record, _bytes: usize) {}

    /// The process is about to have threads, or to lose its rights. It can open files safely only until then.
    fn keep_files_open(&self, _: &Turn) {}

    /// The collector's signal has interrupted the calling thread, and the runtime is about to do its work.
    fn before_interruption(&self) {}

    fn interrupted(&self, _: &Interruption) {}

    fn after_interruption(&self) {}

    /// Stops or restarts whatever sends the collector's signal, on all threads.
    fn allow_interruptions(&self, _: &Turn, _allowed: bool) {}

    /// A signal is about to end the process. A last checkpoint follows.
    fn dying(&self, _: &Death) {}
}

pub struct Checkpoint<'a> {
    pub turn: &'a Turn,
    pub process: &'static Process,
    /// It was read before any probe was drained.
    pub began: Ticks,
    pub scale: Scale,
    pub stacks: &'a mut Dictionary,
    pub status: Status,
}

impl Checkpoint<'_> {
    /// Such a process has had no sample, and writing more than its totals would be much of its cost.
    pub fn is_young(&self) -> bool {
        const YOUNGEST: Nanoseconds = Nanoseconds(10_000_000);
        self.since_origin(self.began) < YOUNGEST
    }

    /// The process is neither young nor ending.
    pub fn is_midway(&self) -> bool {
        !self.is_young() && self.status.end.is_none()
    }

    /// A length of time, as records hold it.
    pub fn time(&self, ticks: Ticks) -> u64 {
        self.scale.nanoseconds(ticks).0
    }

    pub fn since_origin(&self, moment: Ticks) -> Nanoseconds {
        self.scale.nanoseconds(moment.since(self.process.origin.ticks))
    }
}

pub struct Interruption {
    pub registers: Registers,
    pub source: Source,
}

#[derive(Clone, Copy)]
pub enum Source {
    Timer,
    /// A perf event, by its descriptor.
    Event(i32),
}

pub struct Death {
    pub signal: i32,
    pub registers: Registers,
    /// The thread sent the signal to itself, as `abort` does, and many a handler once it has printed a message.
    pub was_raised: bool,
}
