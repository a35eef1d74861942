//! The regions that a program marks.
//!
//! - `thread`: those that are open. `node`: the tree of them, with their sums. `meter`: the counts that go into those.

mod meter;
mod node;
mod thread;

use rankscope_format::records::{Record, RegionKind};

use super::probe::{Checkpoint, Probe};
use super::{counters, timeline};
use crate::state::process::{Process, ThreadIndex};
use crate::store::definitions::{Definitions, unless_empty};
use crate::store::lock::{Turn, TurnCell};
use crate::store::roster::{Roster, Slot};
pub use thread::{OTHERS, Regions, Which};

zeroed_thread_local!(fn slot() -> Slot<Regions>, "rankscope_regions");
static THREADS: Roster<Regions> = Roster::new();
static KINDS: TurnCell<Definitions<RegionKind>> = TurnCell::new();

/// The calling thread's, if it is measured.
#[inline(always)]
pub fn of_this_thread() -> Option<&'static Regions> {
    slot().get().map(|member| &**member)
}

pub(crate) struct RegionsProbe;

impl Probe for RegionsProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if let Some((counters, timeline)) = counters::share().zip(timeline::share()) {
            THREADS.join(slot(), thread, Regions::new(process, counters, timeline));
        }
    }

    fn end_thread(&self) {
        slot().leave();
    }

    fn before_interruption(&self) {
        if let Some(regions) = slot().get()
            && let Some(overhead) = regions.overhead.get()
        {
            overhead.begin(&regions.counters);
        }
    }

    fn after_interruption(&self) {
        if let Some(regions) = slot().get()
            && let Some(overhead) = regions.overhead.get()
        {
            overhead.end(&regions.counters);
        }
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let mut kinds = KINDS.get(checkpoint.turn);
        let mut totals = Vec::new();
        THREADS.drain(checkpoint.turn, |regions, _| {
            for node in regions.nodes.all.oldest_first() {
                let id = node.id.get_or_define(|| {
                    kinds.define(RegionKind {
                        parent: node.parent().and_then(|parent| parent.id.get()),
                        name: String::from_utf8_lossy(&node.name).into_owned(),
                        thread: regions.thread.0,
                    })
                });
                if let Some(traced_id) = node.traced_id {
                    traced_id.get_or_define(|| id);
                }
                totals.extend(regions.nodes.totals(node, id, regions.counters.layout, checkpoint));
            }
        });
        let definitions = kinds.take().map(Record::RegionKinds);
        definitions.into_iter().chain(unless_empty(totals).map(Record::Regions)).collect()
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
        KINDS.reset(turn);
    }
}
