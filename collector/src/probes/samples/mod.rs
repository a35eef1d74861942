//! Samples each thread's stack as it uses the CPU.
//!
//! - `trigger`: what interrupts a thread. `thread`: what a sample weighs. `capture`: its stack. `ring`: where it waits.
//! - `name`: what the thread is called. `stride`: how many ticks a long run leaves out.

pub(super) mod capture;
mod name;
pub(super) mod ring;
mod stride;
mod thread;
mod trigger;

use std::collections::BTreeMap;

use rankscope_format::records::{Mark, Record, Sample};

use super::probe::{Checkpoint, Interruption, Probe};
use super::{account, timeline};
use crate::stacks::sites::Site;
use crate::stacks::word::Word;
use crate::state::mode;
use crate::state::problems::{self, Problem};
use crate::state::process::{Process, ThreadIndex};
use crate::store::definitions::unless_empty;
use crate::store::lock::Turn;
use crate::store::roster::{Member, Roster, Slot};
use crate::sys::clock::{self, Nanoseconds};
use crate::sys::signal_stack;
use thread::Sampler;
use trigger::Trigger;

zeroed_thread_local!(fn slot() -> Slot<Sampler>, "rankscope_samples");
static THREADS: Roster<Sampler> = Roster::new();

/// A worker's stack starts with a frame that stands for the stack which opened its OpenMP region.
pub(super) fn stack_id(stack: &[Word], checkpoint: &mut Checkpoint) -> u32 {
    match Site::from_opener(stack[0]) {
        Some(opener) => {
            checkpoint.stacks.id(&[&opener.frames(), &[Word::mark(Mark::Team)][..], &stack[1..]].concat())
        }
        None => checkpoint.stacks.id(stack),
    }
}

/// One entry for each thread and stack.
#[derive(Default)]
struct Sums(BTreeMap<(ThreadIndex, u32), Sample>);

impl Sums {
    fn add(&mut self, thread: ThreadIndex, stack: u32, count: u64, weight: u64) {
        let none = Sample { thread: thread.0, stack, count: 0, weight: 0 };
        let sum = self.0.entry((thread, stack)).or_insert(none);
        sum.count += count;
        sum.weight += weight;
    }

    fn in_units_of(self, unit: u64) -> Option<Vec<Sample>> {
        let rounded = |sample: Sample| Sample { weight: (sample.weight + unit / 2) / unit, ..sample };
        unless_empty(self.0.into_values().map(rounded).collect())
    }
}

fn drain_thread(
    sampler: &Member<Sampler>,
    checkpoint: &mut Checkpoint,
    samples: &mut Sums,
    spins: &mut Sums,
) {
    let thread = sampler.thread;
    if let Some(ring) = sampler.ring.get() {
        ring.drain(|entry| {
            let stack = stack_id(entry.stack, checkpoint);
            samples.add(thread, stack, 1, entry.weight);
            if entry.tag == thread::SPINNING {
                spins.add(thread, stack, 1, entry.weight);
            }
            if checkpoint.process.settings.sample_on.is_none() {
                let at = checkpoint.since_origin(entry.moment);
                let sample = timeline::Sample { thread, at, stack, weight: Nanoseconds(entry.weight) };
                timeline::add_sample(checkpoint.turn, timeline::SampleKind::Running, sample);
            }
        });
    }
    if let Some(ring) = sampler.readings.get() {
        let places = ring.waiting();
        for place in places.clone() {
            // SAFETY: it is waiting, and has not been released.
            timeline::add_reading(checkpoint, thread, unsafe { ring.get(place) });
        }
        ring.release(places.end);
    }
    for (mark, tally) in [(Mark::Dropped, &sampler.dropped), (Mark::System, &sampler.in_kernel)] {
        if let weight @ 1.. = tally.drain() {
            samples.add(thread, checkpoint.stacks.id(&[Word::mark(mark)]), 0, weight);
        }
    }
}

pub struct SamplesProbe;

impl Probe for SamplesProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if !mode::may_interrupt() {
            return;
        }
        if signal_stack::is_provided() {
            THREADS.join(slot(), thread, Sampler::start(Trigger::new(process.settings)));
        } else if process.settings.sample_rate > 0 {
            problems::note(Problem::NoRoomToSample);
        }
    }

    fn end_thread(&self) {
        if let Some(sampler) = slot().get() {
            sampler.end();
        }
        slot().leave();
    }

    fn before_interruption(&self) {
        if let Some(sampler) = slot().get() {
            sampler.interrupted_at.set(clock::monotonic());
        }
    }

    fn interrupted(&self, interruption: &Interruption) {
        if let Some(sampler) = slot().get() {
            sampler.sample(interruption);
        }
    }

    fn after_interruption(&self) {
        if let Some((sampler, account)) = slot().get().zip(account::of_this_thread()) {
            let sum =
                if thread::is_in_mpi() { &account.collector_in_calls } else { &account.collector_elsewhere };
            sum.add(clock::monotonic().since(sampler.interrupted_at.get()).0);
        }
    }

    fn allow_interruptions(&self, turn: &Turn, allowed: bool) {
        for sampler in THREADS.members(turn).iter().filter(|sampler| !sampler.has_ended()) {
            if allowed {
                sampler.trigger.start(Nanoseconds::ZERO);
            } else {
                sampler.trigger.stop();
            }
        }
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let mut samples = Sums::default();
        let mut spins = Sums::default();
        let mut names = Vec::new();
        stride::update(checkpoint.process);
        THREADS.drain(checkpoint.turn, |sampler, _| {
            drain_thread(sampler, checkpoint, &mut samples, &mut spins);
            names.extend(sampler.name.drain().map(|name| (sampler.thread.0, name)));
        });
        let unit = if checkpoint.process.settings.sample_on.is_none() { Sample::TIME_UNIT.0 } else { 1 };
        let records = [
            samples.in_units_of(unit).map(Record::Samples),
            spins.in_units_of(unit).map(Record::Spins),
            unless_empty(names).map(Record::ThreadNames),
        ];
        records.into_iter().flatten().collect()
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
        thread::forget_left_over();
        stride::reset();
    }
}
