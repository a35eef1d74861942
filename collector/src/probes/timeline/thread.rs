//! One thread's events, as it notes them.

use std::cell::Cell;

use once_cell::race::OnceBox;
use rankscope_format::events::{Operation, SHORTEST_BURST, TaskEvent};

use super::bursts::Selection;
use super::gate;
use super::raw::{BACKLOG, Raw, Ring, Span};
use crate::probes::counters::Counters;
use crate::stacks::sites::Caller;
use crate::stacks::word::Word;
use crate::state::faults::contain;
use crate::state::problems::{self, Problem};
use crate::state::{mode, requests};
use crate::store::sum::{RecordedId, Sum};
use crate::sys::clock::{Nanoseconds, Scale, Ticks};

/// The recorder touches only the ring.
pub struct Timeline {
    pub(super) ring: OnceBox<Ring>,
    /// Its begin and end. They are read just after they were written, and reading both at once would stall.
    latest_call: [Sum<Ticks>; 2],
    /// The call that the present burst follows, and when the burst began.
    after: Cell<Option<Caller>>,
    since: Cell<Ticks>,
    /// It is out of reach on a thread that records no bursts.
    shortest_burst: Cell<Ticks>,
    selection: Selection,
}

impl Timeline {
    pub(super) fn new() -> Timeline {
        Timeline {
            ring: OnceBox::new(),
            latest_call: Default::default(),
            after: Cell::new(None),
            since: Cell::default(),
            shortest_burst: Cell::new(Ticks::NEVER),
            selection: Selection::new(),
        }
    }

    pub(super) fn record_bursts(&self, scale: Scale, head_start: Nanoseconds) {
        self.shortest_burst.set(scale.ticks(Nanoseconds(SHORTEST_BURST)));
        self.selection.calibrate(scale, head_start);
    }

    #[inline(always)]
    fn push(&self, raw: Raw) -> Option<&Ring> {
        let ring = self.ring.get().filter(|ring| ring.room() > 0).or_else(|| self.make_room())?;
        // SAFETY: there is room, and only this thread pushes.
        unsafe { ring.push(raw) };
        Some(ring)
    }

    /// Dropping an event would leave later messages matched wrongly, so the thread waits, or the timeline ends.
    #[cold]
    #[inline(never)]
    fn make_room(&self) -> Option<&Ring> {
        contain(|| self.wait_for_room()).flatten()
    }

    fn wait_for_room(&self) -> Option<&Ring> {
        if let Some(ring) = self.ring.get() {
            ring.publish();
            requests::checkpoint_now();
        }
        let ring = self.ring.get_or_try_init(|| Ring::new().map(Box::new).ok_or(())).ok();
        let roomy = ring.filter(|ring| ring.room() > 0);
        if roomy.is_none() {
            mode::stop_tracing();
            self.shortest_burst.set(Ticks::NEVER);
            problems::note(Problem::TraceStalled);
        }
        roomy
    }

    /// Ends a group of events, and shows it to the recorder.
    #[inline(always)]
    fn commit(&self, raw: Raw) {
        if let Some(ring) = self.push(raw) {
            ring.publish();
            if ring.needs_checkpoint(BACKLOG) {
                requests::checkpoint_soon();
            }
        }
    }

    fn is_within_a_group(&self) -> bool {
        self.ring.get().is_some_and(Ring::has_unpublished)
    }

    /// Whether the burst that a call would end now is worth a look.
    #[inline(always)]
    pub(crate) fn ends_burst(&self, now: Ticks) -> bool {
        now.0.wrapping_sub(self.since.get().0) >= self.shortest_burst.get().0
    }

    /// A call that is no local query begins, and so ends a burst. Returns whether that was worth a look.
    pub(crate) fn end_burst(&self, call: Caller, now: Ticks, counters: &Counters) -> bool {
        let is_long_enough = self.ends_burst(now);
        if is_long_enough {
            self.record_burst(call, now, counters);
        }
        is_long_enough
    }

    #[inline(always)]
    pub(crate) fn begin_burst(&self, after: Caller, now: Ticks) {
        self.after.set(Some(after));
        self.since.set(now);
    }

    /// For the next `trace_call`.
    #[inline(always)]
    pub fn note_call(&self, begin: Ticks, end: Ticks) {
        self.latest_call[0].set(begin);
        self.latest_call[1].set(end);
    }

    fn record_burst(&self, to: Caller, end: Ticks, counters: &Counters) {
        let burst = Span { begin: self.since.get(), end };
        let Some(from) = self.after.get().filter(|_| gate::is_open() && burst.begin < end) else { return };
        // A trace has every call, and so every burst between two.
        let is_traced = mode::is_tracing();
        contain(|| {
            let is_rare = !is_traced && self.selection.is_rare(from, to);
            if !is_traced && !self.selection.keeps(burst) {
                if is_rare {
                    self.push(Raw::From { call: from, skipped: Ticks::ZERO });
                    self.commit(Raw::Landmark(to, burst));
                }
                return;
            }
            counters.counts_over(burst.begin, burst.end, |count| _ = self.push(Raw::Count(count)));
            if !is_traced {
                self.push(Raw::From { call: from, skipped: self.selection.skipped.take() });
                self.commit(Raw::Burst(to, burst));
            }
        });
    }

    /// The measured part of the run, or the marked part of a trace, may have begun or ended.
    pub(crate) fn follow_gate(&self) {
        let Some(opens) = gate::update() else { return };
        if !mode::is_tracing() && self.shortest_burst.get() == Ticks::NEVER {
            return;
        }
        let now = Ticks::now();
        let skipped = self.selection.skipped.take();
        if let Some(last) = self.after.get().filter(|_| skipped > Ticks::ZERO) {
            // An empty burst carries the time in those left out since the last.
            self.push(Raw::From { call: last, skipped });
            self.push(Raw::Burst(last, Span { begin: now, end: now }));
        }
        self.since.set(now);
        self.commit(Raw::Window { opens, at: now });
    }

    /// Only after the call has returned, and before `trace_call`.
    #[inline(always)]
    pub fn trace_operation(&self, operation: Operation) {
        self.push(Raw::Operation(operation));
    }

    /// `timed` is false for a call that was made while paused.
    #[inline(always)]
    pub fn trace_call(&self, caller: Caller, timed: bool, failed_poll: bool) {
        let span = Span { begin: self.latest_call[0].get(), end: self.latest_call[1].get() };
        match (timed && gate::is_open(), failed_poll) {
            (true, false) => self.commit(Raw::Call(caller, span)),
            (true, true) => self.commit(Raw::Poll(caller, span)),
            (false, _) if self.is_within_a_group() => self.commit(Raw::Hidden(Ticks::now())),
            (false, _) => {}
        }
    }

    pub(crate) fn trace_task(&self, event: TaskEvent<Word>) {
        self.commit(Raw::Task(event, Ticks::now()));
    }

    #[inline]
    pub(crate) fn trace_region(&self, id: &'static RecordedId, begins: bool, at: Ticks) {
        // A signal handler that marks regions may have interrupted another event.
        if mode::is_tracing() && gate::is_marked() && !self.is_within_a_group() {
            self.commit(Raw::Region { id, begins, at });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_that_no_checkpoint_empties_is_reported_as_stalled_and_not_as_the_size_limit() {
        let timeline = Timeline::new();
        while timeline.push(Raw::Count(1)).is_some() {}
        assert_eq!([Problem::TraceStalled, Problem::TraceLimit].map(problems::count), [1, 0]);
    }
}
