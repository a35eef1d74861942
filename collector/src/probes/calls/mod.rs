//! MPI calls: `thread` times and tallies them, `timings` keeps a few of their times, and [`window`] follows the part
//! of the run that they lie in. [`communicators`] gives labels to those that they are made on.

pub mod communicators;
mod thread;
mod timings;
pub mod window;

use std::collections::BTreeMap;

use rankscope_format::records::{self, CallKind, CallTimes, Messages, Record};
use rankscope_format::units::WorldRank;

use super::probe::{Checkpoint, Probe};
use super::{counters, timeline};
use crate::stacks::sites::Label;
use crate::state::process::{Process, ThreadIndex};
use crate::store::definitions::{Definitions, unless_empty};
use crate::store::lock::{Turn, TurnCell};
use crate::store::roster::{Roster, Shared, Slot};
pub use thread::{Calls, Destination, Kind, Suspended, Traffic};

zeroed_thread_local!(fn slot() -> Slot<Calls>, "rankscope_calls");
static THREADS: Roster<Calls> = Roster::new();
static KINDS: TurnCell<Definitions<CallKind>> = TurnCell::new();

/// The calling thread's, if it is measured.
#[inline(always)]
pub fn of_this_thread() -> Option<&'static Calls> {
    slot().get().map(|member| &**member)
}

pub(crate) fn share() -> Option<Shared<Calls>> {
    slot().share()
}

#[derive(Default)]
struct Drained {
    calls: Vec<records::Calls>,
    times: Vec<CallTimes>,
    labels: Vec<(u32, u16)>,
}

fn drain_kinds(thread: &Calls, checkpoint: &mut Checkpoint, drained: &mut Drained) {
    let mut kinds = KINDS.get(checkpoint.turn);
    for kind in thread.kinds.iter() {
        let calls = kind.calls.drain();
        let sent = kind.sent.drain();
        let received = kind.received.drain();
        let time = checkpoint.time(kind.time.drain());
        if [calls, sent, received, time] != [0; 4] {
            let id = kind.id.get_or_define(|| {
                if kind.communicator != Label::NONE {
                    drained.labels.push((kinds.next_id(), kind.communicator.0));
                }
                kinds.define(CallKind {
                    stack: checkpoint.stacks.id(&kind.stack),
                    bin: kind.bin,
                    sizing: kind.sizing,
                })
            });
            drained.calls.push(records::Calls { kind: id, calls, sent, received, time });
        }
        drained.times.extend(kind.id.get().and_then(|id| kind.timings.drain(id, checkpoint)));
    }
}

fn drain_destinations(thread: &Calls, drained: &mut BTreeMap<WorldRank, Messages>) {
    for destination in thread.destinations.iter() {
        let messages = destination.messages.drain();
        let bytes = destination.bytes.drain();
        if messages > 0 || bytes > 0 {
            let none = Messages { destination: destination.rank.0, messages: 0, bytes: 0 };
            let sum = drained.entry(destination.rank).or_insert(none);
            sum.messages += messages;
            sum.bytes += bytes;
        }
    }
}

pub(crate) struct CallsProbe;

impl Probe for CallsProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if let Some((counters, timeline)) = counters::share().zip(timeline::share()) {
            THREADS.join(slot(), thread, Calls::new(process, counters, timeline));
        }
    }

    fn end_thread(&self) {
        drop(slot().get().and_then(|calls| calls.kept.take()));
        slot().leave();
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let turn = checkpoint.turn;
        let mut drained = Drained::default();
        let mut messages = BTreeMap::new();
        THREADS.drain(turn, |thread, _| {
            drain_kinds(thread, checkpoint, &mut drained);
            drain_destinations(thread, &mut messages);
        });
        let records = [
            window::drain(checkpoint).map(Record::World),
            KINDS.get(turn).take().map(Record::CallKinds),
            unless_empty(communicators::drain(checkpoint)).map(Record::Communicators),
            unless_empty(drained.labels).map(Record::CallLabels),
            unless_empty(drained.calls).map(Record::Calls),
            unless_empty(drained.times).map(Record::CallTimes),
            unless_empty(messages.into_values().collect()).map(Record::Messages),
        ];
        records.into_iter().flatten().collect()
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
        KINDS.reset(turn);
        window::reset(turn);
        communicators::reset();
    }
}
