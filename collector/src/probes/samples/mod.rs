//! Samples each thread's stack as it uses the CPU.
//!
//! - `trigger`: what interrupts a thread. `thread`: what a sample weighs. `capture`: its stack. `ring`: where it waits.

mod capture;
mod ring;
mod thread;
mod trigger;

use std::collections::BTreeMap;

use rankscope_format::records::{Mark, Record, Sample};

use super::probe::{Checkpoint, Interruption, Probe};
use super::timeline;
use crate::stacks::sites::Site;
use crate::stacks::word::Word;
use crate::state::mode;
use crate::state::problems::{self, Problem};
use crate::state::process::{Process, ThreadIndex};
use crate::store::definitions::unless_empty;
use crate::store::lock::Turn;
use crate::store::roster::{Member, Roster, Slot};
use crate::sys::clock::Nanoseconds;
use crate::sys::signal_stack;
use thread::Sampler;
use trigger::Trigger;

zeroed_thread_local!(fn slot() -> Slot<Sampler>, "rankscope_samples");
static THREADS: Roster<Sampler> = Roster::new();

/// A worker's stack starts with a frame that stands for the stack which opened its OpenMP region.
fn stack_id(stack: &[Word], checkpoint: &mut Checkpoint) -> u32 {
    match Site::from_opener(stack[0]) {
        Some(opener) => {
            checkpoint.stacks.id(&[&opener.frames(), &[Word::mark(Mark::Team)][..], &stack[1..]].concat())
        }
        None => checkpoint.stacks.id(stack),
    }
}

/// One entry for each stack.
fn drain_thread(
    sampler: &Member<Sampler>,
    checkpoint: &mut Checkpoint,
) -> impl Iterator<Item = Sample> + use<> {
    let thread = sampler.thread;
    let weighs_time = checkpoint.process.settings.sample_on.is_none();
    let mut by_stack = BTreeMap::new();
    let mut add = |stack: u32, count: u64, weight: u64| {
        let sum = by_stack.entry(stack).or_insert(Sample { thread: thread.0, stack, count: 0, weight: 0 });
        sum.count += count;
        sum.weight += weight;
    };
    if let Some(ring) = sampler.ring.get() {
        ring.drain(|stack, weight, moment| {
            let stack = stack_id(stack, checkpoint);
            add(stack, 1, weight);
            if weighs_time {
                let at = checkpoint.since_origin(moment);
                timeline::add_sample(
                    checkpoint.turn,
                    timeline::Sample { thread, at, stack, weight: Nanoseconds(weight) },
                );
            }
        });
    }
    for (mark, tally) in [(Mark::Dropped, &sampler.dropped), (Mark::System, &sampler.in_kernel)] {
        if let weight @ 1.. = tally.drain() {
            add(checkpoint.stacks.id(&[Word::mark(mark)]), 0, weight);
        }
    }
    let unit = if weighs_time { Sample::TIME_UNIT.0 } else { 1 };
    by_stack.into_values().map(move |sample| Sample { weight: (sample.weight + unit / 2) / unit, ..sample })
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

    fn interrupted(&self, interruption: &Interruption) {
        if let Some(sampler) = slot().get() {
            sampler.sample(interruption);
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
        let mut samples = Vec::new();
        THREADS.drain(checkpoint.turn, |sampler, _| samples.extend(drain_thread(sampler, checkpoint)));
        Vec::from_iter(unless_empty(samples).map(Record::Samples))
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
        thread::forget_left_over();
    }
}
