//! Records what happens when: everything in a trace, and else a bounded sample of the long bursts.
//!
//! - `thread`: notes `raw` events while the `gate` is open. `bursts`: which of those to keep.
//! - `merge`: puts all threads' events in order. `encoder`: turns them into a record.

mod bursts;
mod encoder;
mod gate;
mod merge;
mod raw;
mod thread;

use rankscope_format::events::{self, Communicator};
use rankscope_format::records::Record;
use rankscope_format::units::WorldRank;

use super::probe::{Checkpoint, Probe};
use crate::state::faults::contain;
use crate::state::problems::{self, Problem};
use crate::state::process::{Process, ThreadIndex};
use crate::state::{mode, requests};
use crate::store::lock::{Turn, TurnCell};
use crate::store::roster::{Member, Roster, Shared, Slot};
use crate::sys::clock::Nanoseconds;
use encoder::Encoder;
pub(crate) use encoder::{Sample, SampleKind};
use merge::Waiting;
pub use thread::Timeline;

#[derive(Default)]
struct Recording {
    encoder: Encoder,
    new_communicators: Vec<Communicator>,
    communicator_count: u32,
    bytes: u64,
    /// How many ranks share the trace's size limit.
    traced_ranks: u64,
}

zeroed_thread_local!(fn slot() -> Slot<Timeline>, "rankscope_timeline");
static THREADS: Roster<Timeline> = Roster::new();
static RECORDING: TurnCell<Recording> = TurnCell::new();

/// The calling thread's.
pub(crate) fn share() -> Option<Shared<Timeline>> {
    slot().share()
}

/// Returns the index that operations name the communicator by.
pub fn define(communicator: Communicator) -> Option<u32> {
    let turn = Turn::take(Turn::PATIENCE)?;
    let mut recording = RECORDING.get(&turn);
    recording.new_communicators.push(communicator);
    recording.communicator_count += 1;
    Some(recording.communicator_count - 1)
}

/// `trace_start` and `trace_stop`.
pub fn set_marked(marked: bool) {
    if let Some(timeline) = slot().get().filter(|_| mode::is_tracing()) {
        gate::set_marked(marked);
        contain(|| timeline.follow_gate());
    }
}

/// This thread has initialised MPI, and learnt the process's place in its job.
pub(crate) fn join_job(
    turn: &Turn,
    process: &Process,
    timeline: &Member<Timeline>,
    rank: WorldRank,
    size: u32,
) {
    let ranges = || process.settings.trace.iter().flat_map(|trace| &trace.ranks);
    if !ranges().any(|range| range.contains(&rank.0)) {
        mode::stop_tracing();
    }
    if mode::is_tracing() || events::records_bursts(rank.0, size) {
        timeline.record_bursts(process.origin.scale(), Nanoseconds(process.settings.head_start));
    }
    let within_job = |range: &std::ops::RangeInclusive<u32>| {
        u64::from(size).min(u64::from(*range.end()) + 1).saturating_sub(u64::from(*range.start()))
    };
    let mut recording = RECORDING.get(turn);
    recording.encoder.mpi_thread = Some(timeline.thread);
    recording.traced_ranks = ranges().map(within_job).sum();
}

/// Samples of time come here in each checkpoint, before the timeline is drained.
pub(crate) fn add_sample(turn: &Turn, kind: SampleKind, sample: Sample) {
    if gate::is_marked() {
        RECORDING.get(turn).encoder.sample(kind, sample);
    }
}

/// So do the readings of counters that samples take in a trace.
pub(crate) fn add_reading(checkpoint: &Checkpoint, thread: ThreadIndex, reading: super::counters::Reading) {
    if gate::is_marked() && mode::is_tracing() {
        RECORDING.get(checkpoint.turn).encoder.add_reading(thread, reading, checkpoint);
    }
}

/// Whether a trace is being taken, and has not been narrowed to leave this moment out.
pub(crate) fn is_in_trace() -> bool {
    mode::is_tracing() && gate::is_marked() && !mode::is_paused()
}

pub(crate) struct TimelineProbe;

impl Probe for TimelineProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if thread == ThreadIndex::MAIN {
            gate::start(process.settings.trace.as_ref().is_none_or(|trace| !trace.marked));
        }
        THREADS.join(slot(), thread, Timeline::new());
    }

    fn end_thread(&self) {
        let has_ring = slot().get().is_some_and(|timeline| timeline.ring.get().is_some());
        slot().leave();
        // A ring is large, and only a checkpoint frees it.
        if has_ring {
            requests::checkpoint_soon();
        }
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let turn = checkpoint.turn;
        let mut recording = RECORDING.get(turn);
        let mut threads = THREADS.members(turn);
        let waiting =
            threads.iter().filter_map(|thread| Some(Waiting::in_ring(thread.thread, thread.ring.get()?)));
        merge::merge(waiting.collect(), &mut recording.encoder, checkpoint);
        threads.retain(|thread| {
            !thread.has_ended() || thread.ring.get().is_some_and(|ring| !ring.waiting().is_empty())
        });

        if recording.encoder.events.is_empty() {
            return Vec::new();
        }
        let mut events = recording.encoder.take_events();
        events.communicators = std::mem::take(&mut recording.new_communicators);
        events.origin = checkpoint.process.origin.monotonic.0;
        events.traced = mode::is_tracing();
        vec![Record::Events(events)]
    }

    fn stored(&self, checkpoint: &Checkpoint, record: Record, bytes: usize) {
        let mut recording = RECORDING.get(checkpoint.turn);
        // Fresh memory for each part of a trace would cost more than filling it.
        if let Record::Events(mut events) = record {
            events.clear();
            recording.encoder.events = events;
        }
        recording.bytes += bytes as u64;
        let share = checkpoint
            .process
            .settings
            .trace
            .as_ref()
            .map(|trace| trace.limit / recording.traced_ranks.max(1));
        if mode::is_tracing() && share.is_some_and(|share| recording.bytes >= share) {
            mode::stop_tracing();
            problems::note(Problem::TraceLimit);
        }
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
        RECORDING.reset(turn);
    }
}
