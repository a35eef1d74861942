//! Records what happens when: everything in a trace, and else a bounded sample of the long bursts.
//!
//! - `ring`: carries raw events from a thread to the recorder. `encoder`: turns them into records.

mod encoder;
mod ring;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use rankscope_format::events::{self, Communicator, LONG_BURST, Operation, SHORTEST_BURST};

use crate::calls::Caller;
use crate::process::Process;
use crate::thread::Thread;
use crate::{KeepErrno, clock};
pub(crate) use encoder::{Encoder, Waiting};
use ring::{Raw, Ring};

/// A run starts with this many bursts in a row. Then a window of fewer opens now and then.
const FIRST_WINDOW: u32 = 20_000;
const WINDOW: u32 = 1000;
const WINDOW_EVERY: u64 = 60_000_000_000;

static TRACING: AtomicBool = AtomicBool::new(false);

/// Whether this process records every call. True while the trace is paused too.
#[inline(always)]
pub fn is_tracing() -> bool {
    TRACING.load(Relaxed)
}

pub(crate) fn set_tracing(tracing: bool) {
    TRACING.store(tracing, Relaxed);
}

/// What a process's threads share.
pub struct Shared {
    /// Between `trace_start` and `trace_stop`.
    pub(crate) marked: AtomicBool,
    /// Marked, and within the measured part of the run.
    open: AtomicBool,
    measuring: AtomicBool,
    communicators: Mutex<Vec<Communicator>>,
}

impl Shared {
    pub(crate) fn new(marked: bool) -> Shared {
        Shared {
            marked: marked.into(),
            open: false.into(),
            measuring: false.into(),
            communicators: Mutex::default(),
        }
    }

    /// Whether this is the measured part of an MPI process.
    #[inline]
    pub(crate) fn is_measuring(&self) -> bool {
        self.measuring.load(Relaxed)
    }

    /// Returns the index that operations name it by.
    pub fn define(&self, communicator: Communicator) -> u32 {
        let mut all = self.communicators.lock().unwrap_or_else(PoisonError::into_inner);
        all.push(communicator);
        all.len() as u32 - 1
    }
}

pub(crate) struct Timeline {
    ring: OnceLock<Ring>,
    /// The begin and end of the latest call.
    latest: Cell<[u64; 2]>,
    /// The call that the present burst follows, and its end.
    after: Cell<Option<Caller>>,
    since: Cell<u64>,
    /// In ticks, as are the next three. It is out of reach on a thread that records no bursts.
    shortest: Cell<u64>,
    long: Cell<u64>,
    next_window: Cell<u64>,
    skipped: Cell<u64>,
    /// Bursts left in the present window.
    left: Cell<u32>,
}

impl Default for Timeline {
    fn default() -> Timeline {
        Timeline {
            ring: OnceLock::new(),
            latest: Cell::default(),
            after: Cell::new(None),
            since: Cell::new(0),
            shortest: Cell::new(u64::MAX),
            long: Cell::new(0),
            next_window: Cell::new(0),
            skipped: Cell::new(0),
            left: Cell::new(FIRST_WINDOW),
        }
    }
}

impl Thread {
    #[inline(always)]
    fn push(&self, raw: Raw) {
        let ring = self.timeline.ring.get_or_init(Ring::new);
        if !ring.is_full() || self.wait_for_room(ring) {
            // SAFETY: there is room, and only this thread pushes.
            unsafe { ring.push(raw) };
        }
    }

    /// Dropping an event would leave later messages matched wrongly, so the thread waits.
    #[cold]
    fn wait_for_room(&self, ring: &Ring) -> bool {
        let _errno = KeepErrno::save();
        ring.publish();
        self.process.writer.flush(self.process);
        let is_full = ring.is_full();
        if is_full {
            set_tracing(false);
            self.timeline.shortest.set(u64::MAX);
            crate::problems::note(crate::Problem::TraceLimit);
        }
        !is_full
    }

    /// Ends a group of events, and shows it to the recorder.
    #[inline(always)]
    fn commit(&self, raw: Raw) {
        self.push(raw);
        if self.timeline.ring.get().is_some_and(Ring::publish) {
            let _errno = KeepErrno::save();
            self.process.writer.hurry();
        }
    }

    /// For a call that is no local query. Returns false if the burst before it is not worth a look.
    #[inline(always)]
    pub(crate) fn ends_burst(&self, began: u64) -> bool {
        began.saturating_sub(self.timeline.since.get()) >= self.timeline.shortest.get()
    }

    #[inline(always)]
    pub(crate) fn call_ended(&self, caller: Option<Caller>, moments: [u64; 2]) {
        self.timeline.latest.set(moments);
        if caller.is_some() {
            self.timeline.after.set(caller);
            self.timeline.since.set(moments[1]);
        }
    }

    #[inline(never)]
    pub(crate) fn record_burst(&self, to: Caller, end: u64) {
        let (timeline, begin) = (&self.timeline, self.timeline.since.get());
        let Some(from) = timeline.after.get().filter(|_| self.process.timeline.open.load(Relaxed)) else {
            return;
        };
        if !is_tracing() {
            if timeline.left.get() == 0 && end >= timeline.next_window.get() {
                timeline.left.set(WINDOW);
            }
            match timeline.left.get() {
                0 if end - begin < timeline.long.get() => {
                    return timeline.skipped.update(|skipped| skipped + end - begin);
                }
                0 => {}
                left => {
                    timeline.left.set(left - 1);
                    timeline.next_window.set(end + timeline.long.get() * (WINDOW_EVERY / LONG_BURST));
                }
            }
        }
        let _errno = KeepErrno::save();
        self.counters.counts_over(begin, end, |count| self.push(Raw::Count(count)));
        if !is_tracing() {
            self.push(Raw::From(from, timeline.skipped.take()));
            self.commit(Raw::Burst(to, [begin, end]));
        }
    }

    /// This thread has initialised MPI, and learnt the process's place in its job. Returns how many
    /// ranks are traced.
    pub(crate) fn choose_timeline(&self, rank: u32, size: u32) -> u64 {
        let (process, scale) = (self.process, self.process.origin.scale());
        let ranges = || process.settings.trace.iter().flat_map(|trace| &trace.ranks);
        if !ranges().any(|range| range.contains(&rank)) {
            set_tracing(false);
        }
        if is_tracing() || events::records_bursts(rank, size) {
            self.timeline.shortest.set(scale.ticks(SHORTEST_BURST));
            self.timeline.long.set(scale.ticks(LONG_BURST));
        }
        ranges()
            .map(|range| {
                u64::from(size).min(u64::from(*range.end()) + 1).saturating_sub((*range.start()).into())
            })
            .sum()
    }

    pub(crate) fn set_timeline_open(&self, measuring: bool) {
        let shared = &self.process.timeline;
        shared.measuring.store(measuring, Relaxed);
        let open = measuring && shared.marked.load(Relaxed);
        if shared.open.swap(open, Relaxed) != open
            && (is_tracing() || self.timeline.shortest.get() != u64::MAX)
        {
            let now = clock::ticks();
            if let (Some(last), skipped @ 1..) = (self.timeline.after.get(), self.timeline.skipped.take()) {
                // An empty burst carries the time in those left out since the last.
                self.push(Raw::From(last, skipped));
                self.push(Raw::Burst(last, [now, now]));
            }
            self.timeline.since.set(now);
            self.commit(Raw::Window(open, now));
        }
    }

    /// Only after the call has returned, and before `trace_call`.
    #[inline(always)]
    pub fn trace_operation(&self, operation: Operation) {
        self.push(Raw::Operation(operation));
    }

    /// `timed` is false for a call that was made while paused.
    #[inline(always)]
    pub fn trace_call(&self, caller: Caller, timed: bool, failed_poll: bool) {
        match (timed && self.process.timeline.open.load(Relaxed), failed_poll) {
            (true, false) => self.commit(Raw::Call(caller, self.timeline.latest.get())),
            (true, true) => self.commit(Raw::Poll(caller, self.timeline.latest.get())),
            (false, _) if self.timeline.ring.get().is_some_and(Ring::has_unpublished) => {
                self.commit(Raw::Hidden(clock::ticks()))
            }
            (false, _) => {}
        }
    }

    #[inline]
    pub(crate) fn trace_region(&self, node: &crate::regions::Node, begins: bool, now: u64) {
        // A signal handler that marks regions may have interrupted another event.
        if is_tracing()
            && self.process.timeline.marked.load(Relaxed)
            && !self.timeline.ring.get().is_some_and(Ring::has_unpublished)
        {
            self.commit(Raw::Region(node, begins, now));
        }
    }
}

impl Process {
    pub(crate) fn is_marked(&self) -> bool {
        self.timeline.marked.load(Relaxed)
    }
}
