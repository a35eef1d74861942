//! The hot path: times one thread's MPI calls and tallies them by site, size and peer.

use std::any::Any;
use std::cell::Cell;

use rankscope_format::records::{Peer, Sizing, size_bin};
use rankscope_format::units::WorldRank;

use super::timings::Timings;
use crate::probes::counters::Counters;
use crate::probes::timeline::Timeline;
use crate::stacks::modules;
use crate::stacks::sites::{Caller, Site};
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

/// A site, and in one word its routine, size bin and sizing.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct KindKey(Site, u32);

impl KindKey {
    #[inline(always)]
    fn new(caller: Caller, bin: u8, sizing: Sizing) -> KindKey {
        KindKey(caller.site, u32::from(caller.routine) | u32::from(bin) << 16 | (sizing as u32) << 24)
    }

    fn caller(&self) -> Caller {
        Caller { site: self.0, routine: self.1 as u16 }
    }
}

/// The calls of one routine from one site in one size bin. Its tallies share a cache line.
#[repr(C)]
pub(super) struct Kind {
    pub calls: Tally,
    pub sent: Tally,
    pub received: Tally,
    pub time: Tally<Ticks>,
    /// The number of the next call that `timings` gets.
    next_timed: Cell<u64>,
    /// What the site meant when it was first seen.
    pub stack: Vec<Word>,
    pub bin: u8,
    pub sizing: Sizing,
    pub id: RecordedId,
    pub timings: Timings,
}

pub(super) struct Destination {
    pub rank: WorldRank,
    pub messages: Tally,
    pub bytes: Tally,
}

/// A call that has not returned.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub(crate) caller: Caller,
    /// An address in the wrapper's stack frame.
    pub(crate) frame: usize,
    began: Ticks,
}

/// What `leave` needs from `enter`.
#[derive(Clone, Copy)]
pub struct Entered {
    began: Ticks,
    inside_before: Ticks,
    /// `None` for a local query, which ends no burst.
    caller: Option<Caller>,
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
        let caller = Caller { site: Site(self.latest.site.get()), routine: self.latest.routine.get() as u16 };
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

    /// `frame` is an address in the wrapper's stack frame.
    #[inline(always)]
    pub fn enter(&self, caller: Caller, frame: usize, is_local: bool) -> Option<Entered> {
        contain(
            #[inline(always)]
            || {
                let began = Ticks::now();
                let inside_before = self.time_inside();
                self.counters.at_boundary(began, inside_before);
                self.open(OpenCall { caller, frame, began });
                if !is_local {
                    self.timeline.end_burst(caller, began, &self.counters);
                }
                Entered { began, inside_before, caller: (!is_local).then_some(caller) }
            },
        )
    }

    /// Returns the call's time, less that of calls that the program's callbacks made meanwhile.
    #[inline(always)]
    pub fn leave(&self, entered: Entered) -> Ticks {
        contain(
            #[inline(always)]
            || {
                let now = Ticks::now();
                let before = self.time_inside();
                let inside = before.max(entered.inside_before + now.since(entered.began));
                self.latest.frame.set(0);
                self.time_inside.set(inside);
                self.timeline.call_ended(entered.caller, entered.began, now);
                self.counters.at_boundary(now, inside);
                inside.since(before)
            },
        )
        .unwrap_or_default()
    }

    /// Whom the call that is about to begin waits for.
    #[inline(always)]
    pub fn set_peer(&self, peer: Option<Peer>) {
        contain(|| self.latest.peer.set(peer));
    }

    /// MPI is about to run the program's own code. Hand the result to `resume` afterwards.
    pub fn suspend(&self) -> Option<OpenCall> {
        let call = self.open_call()?;
        contain(|| self.latest.frame.set(0));
        Some(call)
    }

    pub fn resume(&self, call: OpenCall) {
        contain(|| self.open(call));
    }

    /// # Safety
    /// This and `tally_message` must not interrupt one another, as from a signal handler.
    #[inline(always)]
    pub unsafe fn tally(&self, caller: Caller, calls: u64, traffic: Traffic, time: Ticks) {
        if self.unloads_seen.get() != modules::unloads() {
            // SAFETY: passed on to the caller.
            unsafe { self.forget_unloaded() };
        }
        let Traffic { sent, received, sizing } = traffic;
        let bin = size_bin(if sizing == Sizing::Sent { sent } else { received });
        let new = move || Kind {
            calls: Tally::default(),
            sent: Tally::default(),
            received: Tally::default(),
            time: Tally::default(),
            next_timed: Cell::new(1),
            stack: caller.stack(),
            bin,
            sizing,
            id: RecordedId::default(),
            timings: Timings::default(),
        };
        // SAFETY: `Calls` is not `Sync`, so this is its owner; the rest is passed on to the caller.
        let kind = unsafe { self.kinds.entry(KindKey::new(caller, bin, sizing), new) };
        let number = kind.calls.add(calls);
        kind.sent.add(sent);
        kind.received.add(received);
        kind.time.add(time);
        if number == kind.next_timed.get() {
            kind.next_timed.set(kind.timings.keep(number, time));
        }
    }

    /// # Safety
    /// As for `tally`.
    #[inline(always)]
    pub unsafe fn tally_message(&self, rank: WorldRank, bytes: u64) {
        let new = move || Destination { rank, messages: Tally::default(), bytes: Tally::default() };
        // SAFETY: as in `tally`.
        let destination = unsafe { self.destinations.entry(rank, new) };
        destination.messages.add(1);
        destination.bytes.add(bytes);
    }

    #[cold]
    unsafe fn forget_unloaded(&self) {
        self.unloads_seen.set(modules::unloads());
        // SAFETY: as in `tally`.
        unsafe { self.kinds.forget(|key, kind| key.caller().stack() != kind.stack) };
    }
}
