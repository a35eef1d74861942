//! The hot path: times one thread's MPI calls and tallies them by site, size and peer. None of it panics, but for
//! the cold parts, which contain that themselves.

use std::any::Any;
use std::cell::Cell;
use std::hash::{Hash, Hasher};

use rankscope_format::records::{Peer, Sizing, size_bin};
use rankscope_format::units::WorldRank;

use super::timings::Timings;
use crate::probes::counters::Counters;
use crate::probes::timeline::Timeline;
use crate::stacks::modules;
use crate::stacks::sites::{Caller, Label, Site};
use crate::stacks::word::Word;
use crate::state::faults::contain;
use crate::state::process::Process;
use crate::store::roster::Shared;
use crate::store::sum::{Quantity, RecordedId, Sum, Tally};
use crate::store::tallies::Tallies;
use crate::sys::clock::Ticks;

/// The bytes that a call moved, and which of them choose its size bin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
    pub sizing: Sizing,
}

impl Traffic {
    pub const NONE: Traffic = Traffic::exchanged(0, 0);

    #[inline(always)]
    pub const fn exchanged(sent: u64, received: u64) -> Traffic {
        Traffic { sent, received, sizing: Sizing::Sent }
    }

    #[inline(always)]
    pub const fn received(received: u64) -> Traffic {
        Traffic { sent: 0, received, sizing: Sizing::Received }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct KindKey {
    site: Site,
    /// The communicator, the routine, the sizing and the size bin in one word, so that they are compared at once.
    rest: u64,
}

impl KindKey {
    #[inline(always)]
    fn new(caller: Caller, traffic: Traffic) -> KindKey {
        let bin = size_bin(if traffic.sizing == Sizing::Sent { traffic.sent } else { traffic.received });
        KindKey {
            site: caller.site,
            rest: u64::from(bin)
                | (traffic.sizing as u64) << 8
                | u64::from(caller.routine) << 16
                | u64::from(caller.communicator.0) << 32,
        }
    }

    fn caller(&self) -> Caller {
        Caller {
            site: self.site,
            routine: (self.rest >> 16) as u16,
            communicator: Label((self.rest >> 32) as u16),
        }
    }
}

impl Hash for KindKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.site.0 ^ self.rest << 16);
    }
}

/// The calls of one routine from one site, on one communicator and in one size bin. Its tallies share a cache line.
#[repr(C)]
pub struct Kind {
    pub(super) calls: Tally,
    pub(super) sent: Tally,
    pub(super) received: Tally,
    pub(super) time: Tally<Ticks>,
    /// The number of the next call that `timings` gets.
    next_timed: Cell<u64>,
    /// What the site meant when it was first seen.
    pub(super) stack: Vec<Word>,
    pub(super) communicator: Label,
    pub(super) bin: u8,
    pub(super) sizing: Sizing,
    pub(super) id: RecordedId,
    pub(super) timings: Timings,
}

impl Kind {
    fn new(key: KindKey) -> Kind {
        const SIZINGS: [Sizing; 3] = [Sizing::Sent, Sizing::Received, Sizing::Completed];
        Kind {
            calls: Tally::default(),
            sent: Tally::default(),
            received: Tally::default(),
            time: Tally::default(),
            next_timed: Cell::new(1),
            stack: key.caller().stack(),
            communicator: key.caller().communicator,
            bin: key.rest as u8,
            sizing: SIZINGS[usize::from((key.rest >> 8) as u8)],
            id: RecordedId::default(),
            timings: Timings::default(),
        }
    }

    #[inline(always)]
    pub fn add(&self, calls: u64, traffic: Traffic, time: Ticks) {
        let number = self.calls.add(calls);
        self.sent.add_if_any(traffic.sent);
        self.received.add_if_any(traffic.received);
        self.time.add(time);
        if number == self.next_timed.get() {
            self.next_timed.set(self.timings.keep(number, time));
        }
    }
}

pub struct Destination {
    pub(super) rank: WorldRank,
    pub(super) messages: Tally,
    pub(super) bytes: Tally,
}

impl Destination {
    #[inline(always)]
    pub fn add(&self, bytes: u64) {
        self.messages.add(1);
        self.bytes.add(bytes);
    }
}

/// A call that has not returned.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub(crate) caller: Caller,
    /// An address in the wrapper's stack frame.
    pub(crate) frame: usize,
    began: Ticks,
}

/// A call inside which the program's own code runs.
#[derive(Clone, Copy)]
pub struct Suspended {
    call: OpenCall,
    inside_before: Ticks,
}

impl Quantity for Option<Peer> {
    #[inline(always)]
    fn to_word(self) -> u64 {
        match self {
            None => 0,
            Some(Peer::To(rank)) => 1 << 32 | u64::from(rank),
            Some(Peer::From(rank)) => 2 << 32 | u64::from(rank),
            Some(Peer::FromAny) => 3 << 32,
        }
    }

    fn from_word(word: u64) -> Option<Peer> {
        match word >> 32 {
            1 => Some(Peer::To(word as u32)),
            2 => Some(Peer::From(word as u32)),
            3 => Some(Peer::FromAny),
            _ => None,
        }
    }
}

/// The latest call, for samples and checkpoints to read.
#[derive(Default)]
struct Latest {
    routine: Sum,
    site: Sum,
    /// 0 once it has returned.
    frame: Sum,
    began: Sum<Ticks>,
    peer: Sum<Option<Peer>>,
}

pub struct Calls {
    pub process: &'static Process,
    pub(super) counters: Shared<Counters>,
    pub(super) timeline: Shared<Timeline>,
    pub(super) kinds: Tallies<KindKey, Kind>,
    pub(super) destinations: Tallies<WorldRank, Destination>,
    /// The time in calls that have returned.
    time_inside: Sum<Ticks>,
    latest: Latest,
    unloads_seen: Cell<u64>,
    pub(super) kept: Cell<Option<Box<dyn Any>>>,
}

impl Calls {
    pub(super) fn new(
        process: &'static Process,
        counters: Shared<Counters>,
        timeline: Shared<Timeline>,
    ) -> Calls {
        Calls {
            process,
            counters,
            timeline,
            kinds: Tallies::default(),
            destinations: Tallies::default(),
            time_inside: Sum::default(),
            latest: Latest::default(),
            unloads_seen: Cell::new(0),
            kept: Cell::new(None),
        }
    }

    #[inline(always)]
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Drops `value` when the thread ends.
    pub fn keep(&self, value: Box<dyn Any>) {
        self.kept.set(Some(value));
    }

    pub(super) fn latest(&self) -> Option<Caller> {
        let caller = Caller::new(Site(self.latest.site.get()), self.latest.routine.get() as u16);
        (self.latest.began.get() != Ticks::ZERO).then_some(caller)
    }

    pub(crate) fn open_call(&self) -> Option<OpenCall> {
        let frame = self.latest.frame.get() as usize;
        let caller = self.latest().filter(|_| frame != 0)?;
        Some(OpenCall { caller, frame, began: self.latest.began.get() })
    }

    pub(super) fn peer(&self) -> Option<Peer> {
        self.open_call().and(self.latest.peer.get())
    }

    /// The time so far in the call that has not returned.
    pub(crate) fn time_in_call(&self, now: Ticks) -> Option<Ticks> {
        self.open_call().map(|call| now.since(call.began))
    }

    /// The time in calls that have returned.
    #[inline(always)]
    pub(crate) fn time_inside(&self) -> Ticks {
        self.time_inside.get()
    }

    #[inline(always)]
    fn open(&self, call: OpenCall) {
        self.latest.routine.set(call.caller.routine.into());
        self.latest.site.set(call.caller.site.0);
        self.latest.began.set(call.began);
        self.latest.frame.set(call.frame as u64);
    }

    /// `frame` is an address in the wrapper's stack frame. A local query ends no burst.
    #[inline(always)]
    pub fn enter(&self, caller: Caller, frame: usize, is_local: bool, began: Ticks) {
        self.open(OpenCall { caller, frame, began });
        if self.counters.is_due(began) || !is_local && self.timeline.ends_burst(began) {
            self.look_back(is_local);
        }
    }

    /// Reads the counters and records the burst, as far as either is due.
    #[cold]
    #[inline(never)]
    fn look_back(&self, is_local: bool) {
        let Some(OpenCall { caller, began, .. }) = self.open_call() else { return };
        self.counters.at_boundary(began, self.time_inside());
        if !is_local {
            self.timeline.end_burst(caller, began, &self.counters);
        }
    }

    /// Returns the call's time, less that of calls that the program's callbacks made meanwhile.
    #[inline(always)]
    pub fn leave(&self, caller: Caller, is_local: bool, now: Ticks) -> Ticks {
        let time = now.since(self.latest.began.get());
        let inside = self.time_inside() + time;
        self.latest.frame.set(0);
        self.time_inside.set(inside);
        if !is_local {
            self.timeline.begin_burst(caller, now);
        }
        self.counters.at_boundary(now, inside);
        time
    }

    /// Ends the open call, which an error handler of the program's has left by an exception.
    ///
    /// # Safety
    /// As for `kind`.
    #[cold]
    #[inline(never)]
    pub unsafe fn abandon(&self) {
        if let Some(OpenCall { caller, .. }) = self.open_call() {
            // SAFETY: passed on to the caller.
            unsafe { self.tally(caller, 1, Traffic::NONE, self.leave(caller, false, Ticks::now())) };
        }
    }

    /// Whom the call that is about to begin waits for.
    #[inline(always)]
    pub fn set_peer(&self, peer: Option<Peer>) {
        self.latest.peer.set(peer);
    }

    /// MPI is about to run the program's own code. Hand the result to `resume` afterwards.
    pub fn suspend(&self) -> Option<Suspended> {
        let call = self.open_call()?;
        self.latest.frame.set(0);
        Some(Suspended { call, inside_before: self.time_inside() })
    }

    /// Calls that were made meanwhile have their own time, so this one's start moves on by as much.
    pub fn resume(&self, Suspended { call, inside_before }: Suspended) {
        self.open(OpenCall { began: call.began + self.time_inside().since(inside_before), ..call });
    }

    /// The tally for such calls. `None` once measuring has stopped.
    ///
    /// # Safety
    /// This and `destination` must not interrupt one another, as from a signal handler.
    #[inline(always)]
    pub unsafe fn kind(&self, caller: Caller, traffic: Traffic) -> Option<&Kind> {
        // SAFETY: `Calls` is not `Sync`, so this is its owner; the rest is passed on to the caller.
        unsafe {
            if self.unloads_seen.get() != modules::unloads() {
                self.forget_unloaded();
            }
            self.kinds.entry(KindKey::new(caller, traffic), Kind::new)
        }
    }

    /// # Safety
    /// As for `kind`.
    #[inline(always)]
    pub unsafe fn tally(&self, caller: Caller, calls: u64, traffic: Traffic, time: Ticks) {
        // SAFETY: passed on to the caller.
        if let Some(kind) = unsafe { self.kind(caller, traffic) } {
            kind.add(calls, traffic, time);
        }
    }

    /// # Safety
    /// As for `kind`.
    #[inline(always)]
    pub unsafe fn destination(&self, rank: WorldRank) -> Option<&Destination> {
        let new = |rank| Destination { rank, messages: Tally::default(), bytes: Tally::default() };
        // SAFETY: as in `kind`.
        unsafe { self.destinations.entry(rank, new) }
    }

    #[cold]
    #[inline(never)]
    unsafe fn forget_unloaded(&self) {
        self.unloads_seen.set(modules::unloads());
        // SAFETY: as in `kind`.
        contain(|| unsafe { self.kinds.forget(|key, kind| key.caller().stack() != kind.stack) });
    }
}
