//! Turns raw events and samples into those of a profile.

use rankscope_format::events::{Event, Events, SHORTEST_BURST, TaskEvent};
use rankscope_format::records;

use super::raw::{Raw, Span};
use crate::probes::counters::Reading;
use crate::probes::probe::Checkpoint;
use crate::stacks::sites::Caller;
use crate::stacks::word::Word;
use crate::state::mode;
use crate::state::process::ThreadIndex;
use crate::sys::clock::{Nanoseconds, Ticks};

/// With no trace, a burst keeps at most this many of its samples.
const SAMPLES_IN_BURST: usize = 8;
const MOST_HELD_SAMPLES: usize = 512;
/// A program with no MPI keeps this many samples at each of ever wider spacings.
const SAMPLES_AT_A_SPACING: u64 = 20_000;
const NO_MOMENTS: [u64; 2] = [0; 2];

/// Failed polls in a row.
struct Polls {
    caller: Caller,
    end: Nanoseconds,
    inside: Nanoseconds,
    count: u32,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub thread: ThreadIndex,
    /// Since the collector started.
    pub at: Nanoseconds,
    pub stack: u32,
    pub weight: Nanoseconds,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SampleKind {
    Running,
    Blocked,
}

#[derive(Default)]
pub struct Encoder {
    pub events: Events,
    /// The thread that has initialised MPI.
    pub mpi_thread: Option<ThreadIndex>,
    /// The thread of the last event in `events`.
    thread: Option<ThreadIndex>,
    polls: Option<Polls>,
    /// The call before the next burst, and the time in those left out.
    from: Option<(Caller, Nanoseconds)>,
    /// Samples that wait to learn whether their burst is recorded, by their kind.
    held: [Vec<Sample>; 2],
    samples_seen: u64,
    /// Handles lie close together, so only how they differ from this one is stored.
    first_request: Option<u64>,
}

/// Thins samples to every `step`th, which takes the weight of those before it.
fn thinned(samples: &[Sample], step: usize) -> Vec<Sample> {
    let last_with_all_weight = |run: &[Sample]| Sample {
        weight: Nanoseconds(run.iter().map(|sample| sample.weight.0).sum()),
        ..run[run.len() - 1]
    };
    samples.chunks(step.max(1)).map(last_with_all_weight).collect()
}

#[inline(always)]
fn moments(span: Span, checkpoint: &Checkpoint) -> [Nanoseconds; 2] {
    [checkpoint.since_origin(span.begin), checkpoint.since_origin(span.end)]
}

impl Encoder {
    pub fn take_events(&mut self) -> Events {
        self.thread = None;
        std::mem::take(&mut self.events)
    }

    pub fn switch_to(&mut self, thread: ThreadIndex) {
        if self.thread.replace(thread) != Some(thread) {
            self.events.push(Event::Thread(thread.0), NO_MOMENTS);
        }
    }

    pub fn sample(&mut self, kind: SampleKind, sample: Sample) {
        if mode::is_tracing() {
            self.push_sample(kind, sample);
        } else if self.mpi_thread == Some(sample.thread) {
            let held = &mut self.held[kind as usize];
            held.push(sample);
            if held.len() == MOST_HELD_SAMPLES {
                *held = thinned(held, 2);
            }
        } else if self.mpi_thread.is_none()
            && sample.thread == ThreadIndex::MAIN
            && kind == SampleKind::Running
        {
            let spacing = 1 << (self.samples_seen / SAMPLES_AT_A_SPACING + 1).ilog2();
            self.samples_seen += 1;
            if self.samples_seen.is_multiple_of(spacing) {
                self.push_sample(kind, Sample { weight: Nanoseconds(sample.weight.0 * spacing), ..sample });
            }
        }
    }

    fn push_sample(&mut self, kind: SampleKind, sample: Sample) {
        self.switch_to(sample.thread);
        let weight = sample.weight.0 / records::Sample::TIME_UNIT.0;
        let event = match kind {
            SampleKind::Running => Event::Sample { stack: sample.stack, weight },
            SampleKind::Blocked => Event::Blocked { stack: sample.stack, weight },
        };
        self.events.push(event, [sample.at.0, 0]);
    }

    fn add_poll(&mut self, caller: Caller, span: Span, checkpoint: &mut Checkpoint) {
        let [begin, end] = moments(span, checkpoint);
        if self.polls.as_ref().is_some_and(|polls| begin.since(polls.end).0 >= SHORTEST_BURST) {
            self.end_polls(checkpoint);
        }
        let polls = self.polls.get_or_insert(Polls { caller, end, inside: Nanoseconds::ZERO, count: 0 });
        polls.end = end;
        polls.inside += end.since(begin);
        polls.count += 1;
    }

    pub fn end_polls(&mut self, checkpoint: &mut Checkpoint) {
        if let Some(Polls { caller, end, inside, count }) = self.polls.take() {
            let site = checkpoint.stacks.id_of_caller(caller);
            self.events.push(Event::Call { site, failed_polls: count }, [end.since(inside).0, end.0]);
        }
    }

    /// Operations and calls are nearly all events, and each gets a copy of `push` that is cut down to it.
    #[inline(always)]
    pub fn encode(&mut self, raw: Raw, checkpoint: &mut Checkpoint) {
        if self.polls.is_some() && !matches!(raw, Raw::Poll(..)) {
            self.end_polls(checkpoint);
        }
        match raw {
            Raw::Operation(operation) => {
                let shortened = operation.map_requests(|handle| match handle {
                    0 => 0,
                    _ => (handle ^ *self.first_request.get_or_insert(handle)).wrapping_add(1),
                });
                self.events.push(Event::Operation(shortened), NO_MOMENTS);
            }
            Raw::Call(caller, span) => {
                let [begin, end] = moments(span, checkpoint);
                let site = checkpoint.stacks.id_of_caller(caller);
                self.events.push(Event::Call { site, failed_polls: 0 }, [begin.0, end.0]);
            }
            Raw::Poll(caller, span) => self.add_poll(caller, span, checkpoint),
            Raw::From { call, skipped } => self.from = Some((call, checkpoint.scale.nanoseconds(skipped))),
            Raw::Burst(to, span) => self.add_burst(to, span, checkpoint),
            Raw::Landmark(to, span) => self.add_landmark(to, span, checkpoint),
            Raw::Count(count) => self.push_rare(Event::Count(count), Nanoseconds::ZERO),
            Raw::Hidden(_) => self.push_rare(Event::Hidden, Nanoseconds::ZERO),
            Raw::Window { opens, at } => {
                self.push_rare(if opens { Event::Open } else { Event::Close }, checkpoint.since_origin(at));
            }
            Raw::Task(event, at) => self.add_task_event(event, at, checkpoint),
            Raw::Region { id, begins, at } => {
                // The regions were drained first, which gave each its id.
                if let Some(id) = id.get() {
                    self.push_rare(
                        if begins { Event::Begin(id) } else { Event::End(id) },
                        checkpoint.since_origin(at),
                    );
                }
            }
        }
    }

    #[inline(never)]
    fn push_rare(&mut self, event: Event, at: Nanoseconds) {
        self.events.push(event, [at.0, 0]);
    }

    #[inline(never)]
    fn add_task_event(&mut self, event: TaskEvent<Word>, at: Ticks, checkpoint: &mut Checkpoint) {
        let event = event.map_site(|site| checkpoint.stacks.id(&[site]));
        self.push_rare(Event::Task(event), checkpoint.since_origin(at));
    }

    pub fn add_reading(&mut self, thread: ThreadIndex, reading: Reading, checkpoint: &Checkpoint) {
        let Reading { at, over, instructions, cycles } = reading;
        self.switch_to(thread);
        let event = Event::Reading { over: checkpoint.scale.nanoseconds(over).0, instructions, cycles };
        self.push_rare(event, checkpoint.since_origin(at));
    }

    #[inline(never)]
    fn add_landmark(&mut self, to: Caller, span: Span, checkpoint: &mut Checkpoint) {
        let from = self.from.take().map_or(to, |(from, _)| from);
        let [from, to] = [from, to].map(|call| checkpoint.stacks.id_of_caller(call));
        self.push_rare(Event::Landmark { from, to }, checkpoint.since_origin(span.begin));
    }

    #[inline(never)]
    fn add_burst(&mut self, to: Caller, span: Span, checkpoint: &mut Checkpoint) {
        let [begin, end] = moments(span, checkpoint);
        for kind in [SampleKind::Running, SampleKind::Blocked] {
            let held = &mut self.held[kind as usize];
            let earlier = held.partition_point(|sample| sample.at <= end);
            let inside: Vec<Sample> = held.drain(..earlier).filter(|sample| sample.at >= begin).collect();
            for sample in thinned(&inside, inside.len().div_ceil(SAMPLES_IN_BURST)) {
                self.push_sample(kind, sample);
            }
        }
        let (from, skipped) = self.from.take().unwrap_or((to, Nanoseconds::ZERO));
        let from = checkpoint.stacks.id_of_caller(from);
        let to = checkpoint.stacks.id_of_caller(to);
        self.events.push(Event::Burst { from, to, skipped: skipped.0 }, [begin.0, end.0]);
    }
}
