//! Gathers what the probes have measured since the last checkpoint, and appends it to the profile.
//!
//! One is made as a program starts, by the `schedule` while it computes, and as it ends. The thread that needs it
//! makes it, in a signal handler too, on a stack that is kept for that. Only an MPI process has a thread for it.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rankscope_format::chunk;
use rankscope_format::records::{Record, Status};

use super::output::{self, Output};
use super::probes::PROBES;
use super::{description, schedule, writer};
use crate::probes::probe::Checkpoint;
use crate::stacks::copies;
use crate::stacks::dictionary::Dictionary;
use crate::stacks::modules::Module;
use crate::state::faults::{self, contain_on};
use crate::state::problems;
use crate::state::process::{self, End, Process};
use crate::state::requests::Urgency;
use crate::store::lock::{Held, Lock, Turn};
use crate::sys::clock::{self, Nanoseconds, Ticks};
use crate::sys::escape::Stack;

/// How long to wait for a checkpoint that another thread is writing, which only a stalled file system prolongs.
const PATIENCE_ON_REQUEST: Nanoseconds = Nanoseconds::seconds(10);
pub const PATIENCE_AT_END: Nanoseconds = Nanoseconds::seconds(60);
const STACK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// Only if the profile does not know the process yet.
    Announcement,
    /// It is left out if another is under way, or the process is ending.
    Routine,
    /// The same, and only the time asks for it, so it may wait to be written with a later one.
    Scheduled,
    /// A probe cannot go on without it.
    Request,
    /// The next program will take this one's place in the profile, so a forked child that has measured nothing
    /// need not write.
    Handover,
    End,
}

impl Occasion {
    fn patience(self) -> Nanoseconds {
        match self {
            Occasion::Announcement | Occasion::Routine | Occasion::Scheduled => Nanoseconds::ZERO,
            Occasion::Request => PATIENCE_ON_REQUEST,
            Occasion::Handover | Occasion::End => PATIENCE_AT_END,
        }
    }
}

struct Recorder {
    chunks: chunk::Writer,
    stacks: Dictionary,
    /// The binaries in the profile of which no copy has been made.
    binaries: Vec<&'static Module>,
}

/// What the holder of `LOCK` owns.
#[repr(align(16))]
struct Guarded<T>(UnsafeCell<T>);

struct State {
    recorder: Option<Box<Recorder>>,
    output: Option<Box<Output>>,
    /// A checkpoint was abandoned halfway, so no more can be made.
    is_broken: bool,
}

// SAFETY: it is reached only with the lock held.
unsafe impl<T> Sync for Guarded<T> {}

const FRESH: State = State { recorder: None, output: None, is_broken: false };
static LOCK: Lock = Lock::new();
static STATE: Guarded<State> = Guarded(UnsafeCell::new(FRESH));
static STACK: Guarded<[u8; STACK_BYTES]> = Guarded(UnsafeCell::new([0; _]));
static HAS_ANNOUNCED: AtomicBool = AtomicBool::new(false);
/// Both are on the monotonic clock.
static NEXT_DUE: AtomicU64 = AtomicU64::new(0);
static NEXT_WRITE: AtomicU64 = AtomicU64::new(0);

/// Returns false if the work was abandoned.
fn on_own_stack(_: &mut Held, mut work: impl FnMut(&mut State)) -> bool {
    // SAFETY: the caller holds the lock, and cannot come here again while it lends it.
    unsafe {
        let state = &mut *STATE.0.get();
        let finished = contain_on(Stack::EndingAt(STACK.0.get() as usize + STACK_BYTES), || work(state));
        (*STATE.0.get()).is_broken |= !finished;
        finished
    }
}

pub fn has_announced() -> bool {
    HAS_ANNOUNCED.load(Relaxed)
}

pub fn serve(urgency: Urgency) {
    let is_due = || !writer::is_running() && clock::monotonic().0 >= NEXT_DUE.load(Relaxed);
    if matches!(urgency, Urgency::IfDue) && !is_due() {
        return;
    }
    match (urgency, process::own()) {
        (Urgency::Now, Some(process)) => make(process, Occasion::Request),
        (_, Some(_)) if writer::is_running() => writer::wake(),
        (Urgency::IfDue, Some(process)) => make(process, Occasion::Scheduled),
        (_, Some(process)) => make(process, Occasion::Routine),
        (_, None) => {}
    }
}

pub fn make(process: &'static Process, occasion: Occasion) {
    let Some(mut held) = LOCK.take(occasion.patience()) else { return };
    // A write that the end of the process cut short would damage the file.
    let is_ending = !matches!(process.end(), None | Some(End::Abort(_)));
    let is_routine = matches!(occasion, Occasion::Routine | Occasion::Scheduled);
    if is_routine && is_ending || occasion == Occasion::Announcement && has_announced() {
        return;
    }
    NEXT_DUE.store((clock::monotonic() + schedule::until_next(process)).0, Relaxed);
    if let Some(turn) = Turn::take(occasion.patience().min(Turn::PATIENCE)) {
        on_own_stack(&mut held, |state| state.gather(process, &turn, occasion));
    }
    let is_last = matches!(occasion, Occasion::Handover | Occasion::End);
    if occasion != Occasion::Scheduled || clock::monotonic().0 >= NEXT_WRITE.load(Relaxed) {
        // A process that is killed in its first second should leave more than its name.
        let pause = schedule::BETWEEN_WRITES.min(process.age());
        NEXT_WRITE.store((clock::monotonic() + pause).0, Relaxed);
        on_own_stack(&mut held, |state| state.write(process, is_last));
    }
    if let Some(cause) = faults::cause() {
        on_own_stack(&mut held, |_| output::report(process, cause, occasion == Occasion::End));
    }
}

impl State {
    fn gather(&mut self, process: &'static Process, turn: &Turn, occasion: Occasion) {
        if self.is_broken {
            return;
        }
        let recorder = self.recorder.get_or_insert_with(|| {
            let chunks = chunk::Writer::new(description::writer_id(process));
            Box::new(Recorder { chunks, stacks: Dictionary::new(process.routine_name), binaries: Vec::new() })
        });
        let mut checkpoint = Checkpoint {
            turn,
            process,
            // Read first: if the process is ending, all it did before that is drained below.
            status: Status { end: process.end(), ..Status::default() },
            began: Ticks::now(),
            scale: process.origin.scale(),
            stacks: &mut recorder.stacks,
        };
        let drained: Vec<_> =
            PROBES.iter().rev().map(|probe| (probe, probe.drain(&mut checkpoint))).collect();
        let has_nothing =
            drained.iter().all(|(_, records)| records.is_empty()) && problems::counts().is_empty();
        if occasion == Occasion::Handover && has_nothing && !has_announced() {
            return;
        }

        let bytes = &mut self.output.get_or_insert_default().unwritten;
        let mut bundle = Vec::new();
        if !HAS_ANNOUNCED.swap(true, Relaxed) {
            bundle.push(Record::Process(description::describe(process)));
            bundle.extend(description::pid_namespace().map(Record::PidNamespace));
        }
        bundle.extend(checkpoint.stacks.take_records(&mut recorder.binaries));
        for (probe, records) in drained {
            for record in records {
                if !matches!(record, Record::Events(_)) {
                    bundle.push(record);
                    continue;
                }
                // Events have a chunk of their own, which readers can pass over.
                recorder.chunks.append_all(&std::mem::take(&mut bundle), bytes);
                let before = bytes.len();
                recorder.chunks.append(&record, bytes);
                probe.stored(&checkpoint, record, bytes.len() - before);
            }
        }
        for probe in PROBES {
            probe.add_totals(&mut checkpoint);
        }
        checkpoint.status.problems = problems::counts();
        bundle.push(Record::Status(Box::new(checkpoint.status)));
        recorder.chunks.append_all(&bundle, bytes);
    }

    fn write(&mut self, process: &Process, is_last: bool) {
        let (Some(output), Some(recorder), false) = (&mut self.output, &mut self.recorder, self.is_broken)
        else {
            return;
        };
        output.flush(process, is_last);
        let is_contained =
            !recorder.binaries.is_empty() && copies::is_in_container(process.settings, description::host());
        let owner = if is_contained { rankscope_format::directory::CONTAINER } else { description::host() };
        let is_needed =
            |binary: &mut &Module| copies::is_needed(binary) || is_contained && copies::is_small(binary);
        for binary in recorder.binaries.extract_if(.., is_needed) {
            // Without the copy, the report says that the binary was replaced.
            if let Ok(profile) = output::verified_directory(process) {
                let _ = copies::make(binary, profile, owner);
            }
        }
    }
}

/// The process is about to have threads, which may want any descriptor's number at any moment, or to lose its rights.
/// So what checkpoints need is opened now.
pub fn keep_files_open() {
    let Some(process) = process::own() else { return };
    let Some(mut held) = LOCK.take(PATIENCE_ON_REQUEST) else { return };
    let Some(turn) = Turn::take(Turn::PATIENCE) else { return };
    on_own_stack(&mut held, |_| {
        process.birth();
        output::keep_open(process);
        for probe in PROBES {
            probe.keep_files_open(&turn);
        }
    });
}

/// In a forked child. The parent's state may be half changed, so it is not dropped.
pub fn reset() {
    LOCK.reset();
    // SAFETY: the child has one thread, and that holds no lock: it cannot fork while it does.
    unsafe { STATE.0.get().write(FRESH) };
    HAS_ANNOUNCED.store(false, Relaxed);
    NEXT_DUE.store(0, Relaxed);
    NEXT_WRITE.store(0, Relaxed);
}
