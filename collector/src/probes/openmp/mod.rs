//! What each thread does in OpenMP's parallel regions and tasks.
//!
//! Threads tally only their own busy time and their waits at locks. The rest of a team's time is
//! waiting at barriers, so the threads of a region share nothing that they write.
//!
//! - `construct`: the regions and tasks in the source. `thread`: what a thread is doing. `tally`: its sums.

mod construct;
mod tally;
mod thread;

use rankscope_format::records::Record;

use super::calls;
use super::probe::{Checkpoint, Probe};
use crate::state::process::{Process, ThreadIndex};
use crate::store::definitions::unless_empty;
use crate::store::lock::Turn;
use crate::store::roster::{Roster, Slot};
pub use construct::{CONSTRUCTS, Construct, Doing, State};
pub use thread::OpenMp;

zeroed_thread_local!(fn slot() -> Slot<OpenMp>, "rankscope_openmp");
static THREADS: Roster<OpenMp> = Roster::new();

/// The calling thread's, if it is measured.
#[inline(always)]
pub fn of_this_thread() -> Option<&'static OpenMp> {
    slot().get().map(|member| &**member)
}

pub(crate) struct OpenMpProbe;

impl Probe for OpenMpProbe {
    fn begin_thread(&self, _: &'static Process, thread: ThreadIndex) {
        if let Some(calls) = calls::share() {
            THREADS.join(slot(), thread, OpenMp::new(calls));
        }
    }

    fn end_thread(&self) {
        slot().leave();
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let mut finished = Vec::new();
        let mut unfinished = Vec::new();
        THREADS.drain(checkpoint.turn, |thread, has_ended| {
            finished.extend(thread.tallies.iter().filter_map(|sums| sums.drain(checkpoint)));
            if !has_ended {
                unfinished.extend(thread.unfinished().iter().filter_map(|sums| sums.drain(checkpoint)));
            }
        });
        checkpoint.status.constructs = unfinished;
        Vec::from_iter(unless_empty(finished).map(Record::Constructs))
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
    }
}
