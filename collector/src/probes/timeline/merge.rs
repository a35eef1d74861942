//! Takes the events of all threads in the order of time. So if one thread's call completes a request of another's,
//! that other call has been taken before it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::encoder::Encoder;
use super::raw::{Raw, Ring};
use crate::probes::probe::Checkpoint;
use crate::state::process::ThreadIndex;
use crate::sys::clock::Ticks;

/// A thread's events that were published before the merge began.
pub struct Waiting<'a> {
    thread: ThreadIndex,
    ring: &'a Ring,
    places: Range<usize>,
}

impl Waiting<'_> {
    pub fn in_ring(thread: ThreadIndex, ring: &Ring) -> Waiting<'_> {
        Waiting { thread, ring, places: ring.waiting() }
    }

    #[inline(always)]
    fn get(&self, place: usize) -> Raw {
        // SAFETY: callers pass one of `places`, which are released only once they have left it.
        unsafe { self.ring.get(place) }
    }

    /// When the next group ended. One that overflowed its ring has no end yet, and goes at once.
    fn next_moment(&self) -> Option<Ticks> {
        let first_end = self.places.clone().find_map(|place| self.get(place).moment());
        (!self.places.is_empty()).then(|| first_end.unwrap_or(Ticks::ZERO))
    }

    /// The place after the next group.
    fn end_of_group(&self) -> usize {
        self.places
            .clone()
            .find(|&place| self.get(place).moment().is_some())
            .map_or(self.places.end, |last| last + 1)
    }

    /// The place after all the groups that ended by `moment`, found from the far end.
    fn end_of_groups_by(&self, moment: Ticks) -> usize {
        let has_ended = |&place: &usize| self.get(place).moment().is_some_and(|end| end <= moment);
        self.places.clone().rfind(has_ended).map_or(self.places.start, |last| last + 1)
    }

    fn encode_until(&mut self, end: usize, encoder: &mut Encoder, checkpoint: &mut Checkpoint) {
        for place in self.places.start..end {
            encoder.encode(self.get(place), checkpoint);
        }
        self.places.start = end;
    }
}

/// Encodes the groups that ended before the checkpoint began. Later ones may need a group that is not here yet.
pub fn merge(mut threads: Vec<Waiting>, encoder: &mut Encoder, checkpoint: &mut Checkpoint) {
    let until = checkpoint.began;
    let mut order = BinaryHeap::new();
    for (index, waiting) in threads.iter().enumerate() {
        order.extend(waiting.next_moment().map(|moment| Reverse((moment, index))));
    }
    while let Some(Reverse((moment, index))) = order.pop()
        && moment <= until
    {
        let waiting = &mut threads[index];
        encoder.switch_to(waiting.thread);
        let turn_ends = match order.peek() {
            Some(&Reverse((next, _))) => next.min(until),
            None => {
                waiting.encode_until(waiting.end_of_groups_by(until), encoder, checkpoint);
                until
            }
        };
        while waiting.next_moment().is_some_and(|moment| moment <= turn_ends) {
            waiting.encode_until(waiting.end_of_group(), encoder, checkpoint);
        }
        encoder.end_polls(checkpoint);
        waiting.ring.release(waiting.places.start);
        order.extend(waiting.next_moment().map(|moment| Reverse((moment, index))));
    }
}
