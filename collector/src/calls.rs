//! The hot path: times one thread's MPI calls and tallies them by site, size and peer.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rankscope_format::records::{Peer, Sizing, size_bin};
use rustc_hash::FxHashMap;

use crate::stack::Word;
use crate::tally::{Sum, Tallies};
use crate::thread::Thread;
use crate::unwind::{self, Walk};
use crate::{KeepErrno, arch, clock};

/// Where a call was made: a return address, or with `DEEP` set, the index of a list of callers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site(u64);

const DEEP: u64 = 1 << 63;
const MAX_DEEP_WORDS: usize = 200_000;

#[derive(Default)]
struct DeepSites {
    index: FxHashMap<Vec<Word>, u64>,
    stacks: Vec<Vec<Word>>,
    words: usize,
}

static DEEP_SITES: Mutex<Option<DeepSites>> = Mutex::new(None);
/// Counts `dlclose` calls, after which an address may mean other code.
static UNLOADS: AtomicU64 = AtomicU64::new(0);

pub fn note_unload() {
    UNLOADS.fetch_add(1, Relaxed);
}

pub fn unloads() -> u64 {
    UNLOADS.load(Relaxed)
}

impl Site {
    #[inline(always)]
    pub fn at(return_address: usize) -> Site {
        Site(return_address as u64 & !DEEP)
    }

    /// The `depth` frames above the wrapper whose own frame is at the address `frame`.
    #[inline(never)]
    pub fn with_callers(frame: usize, depth: usize) -> Site {
        let _errno = KeepErrno::save();
        let callers = Walk::new(arch::current_registers())
            .filter(|f| f.stack_pointer > frame as u64 && !f.in_collector);
        let mut stack: Vec<Word> = callers.take(depth).map(|frame| frame.word).collect();
        stack.reverse();
        let mut sites = DEEP_SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let DeepSites { index, stacks, words } = sites.get_or_insert_default();
        // Where every stack is new, as in deep recursion, memory is bounded by keeping only the innermost frame.
        if *words > MAX_DEEP_WORDS && !index.contains_key(&stack) {
            stack.drain(..stack.len().saturating_sub(1));
        }
        let id = *index.entry(stack).or_insert_with_key(|stack| {
            *words += stack.len() + 8;
            stacks.push(stack.clone());
            stacks.len() as u64 - 1
        });
        Site(DEEP | id)
    }

    /// Only for a site with callers.
    pub(crate) fn as_opener(self) -> Word {
        Word::opener(self.0 & !DEEP)
    }

    /// The stack with this index, outermost frame first.
    pub(crate) fn callers(index: u64) -> Vec<Word> {
        let sites = DEEP_SITES.lock().unwrap_or_else(PoisonError::into_inner);
        sites.as_ref().map(|sites| sites.stacks[index as usize].clone()).unwrap_or_default()
    }

    /// Outermost frame first, ending with the routine.
    pub(crate) fn stack(self, routine: u16) -> Vec<Word> {
        let mut stack = if self.0 & DEEP == 0 {
            vec![unwind::call_site(self.0 as usize)]
        } else {
            Site::callers(self.0 & !DEEP)
        };
        stack.push(Word::routine(routine));
        stack
    }
}

/// A routine, by its index in the names given to [`crate::process::start`], called from a site.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Caller {
    pub site: Site,
    pub routine: u16,
}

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

pub(crate) struct KindLabel {
    pub stack: Vec<Word>,
    pub bin: u8,
    pub sizing: Sizing,
    /// One more than the id that the recorder gave this kind, or 0.
    pub id: AtomicU32,
}

/// A call that has not returned.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub(crate) routine: u16,
    /// An address in the wrapper's stack frame.
    pub(crate) frame: usize,
    site: Site,
    began: u64,
}

/// What `leave` needs from `enter`.
#[derive(Clone, Copy)]
pub struct Entered {
    began: u64,
    inside_before: u64,
    /// `None` for a local query, which ends no burst.
    caller: Option<Caller>,
}

#[derive(Default)]
pub(crate) struct Calls {
    /// Calls, bytes sent, bytes received and ticks.
    pub kinds: Tallies<(Site, u32), KindLabel, 4>,
    /// Messages and bytes, by world rank.
    pub peers: Tallies<u32, u32, 2>,
    /// Ticks inside calls that have returned.
    pub inside: Sum,
    /// The latest call. `frame` is 0 once it has returned.
    routine: Sum,
    site: Sum,
    frame: Sum,
    began: Sum,
    /// A `Peer` of the call in progress, as its kind above its rank, or 0.
    peer: Sum,
    unloads_seen: Cell<u64>,
}

impl Calls {
    /// May run in a signal handler.
    pub fn open_call(&self) -> Option<OpenCall> {
        let Caller { site, routine } = self.latest()?;
        let frame = self.frame.get() as usize;
        (frame != 0).then(|| OpenCall { routine, frame, site, began: self.began.get() })
    }

    pub fn latest(&self) -> Option<Caller> {
        (self.began.get() != 0)
            .then(|| Caller { site: Site(self.site.get()), routine: self.routine.get() as u16 })
    }

    pub fn peer(&self) -> Option<Peer> {
        let packed = self.open_call().map(|_| self.peer.get())?;
        [None, Some(Peer::To(packed as u32)), Some(Peer::From(packed as u32)), Some(Peer::FromAny)]
            [(packed >> 32) as usize]
    }

    /// Ticks so far in the call that has not returned.
    pub fn ticks_in_call(&self, now: u64) -> Option<u64> {
        self.open_call().map(|call| now.saturating_sub(call.began))
    }

    #[inline(always)]
    fn open(&self, call: OpenCall) {
        self.routine.set(call.routine.into());
        self.site.set(call.site.0);
        self.began.set(call.began);
        self.frame.set(call.frame as u64);
    }
}

impl Thread {
    /// `frame` is an address in the wrapper's stack frame.
    #[inline(always)]
    pub fn enter(&self, caller: Caller, frame: usize, is_local: bool) -> Entered {
        let began = clock::ticks();
        let inside_before = self.calls.inside.get();
        self.counters.at_boundary(began, inside_before);
        self.calls.open(OpenCall { routine: caller.routine, site: caller.site, frame, began });
        if !is_local && self.ends_burst(began) {
            self.record_burst(caller, began);
        }
        Entered { began, inside_before, caller: (!is_local).then_some(caller) }
    }

    /// Returns the call's ticks, less those of calls that the program's callbacks made meanwhile.
    #[inline(always)]
    pub fn leave(&self, entered: Entered) -> u64 {
        let now = clock::ticks();
        let before = self.calls.inside.get();
        let inside = before.max(entered.inside_before + now.saturating_sub(entered.began));
        self.calls.frame.set(0);
        self.calls.inside.set(inside);
        self.call_ended(entered.caller, [entered.began, now]);
        self.counters.at_boundary(now, inside);
        inside - before
    }

    #[inline(always)]
    pub fn set_peer(&self, peer: Option<Peer>) {
        self.calls.peer.set(match peer {
            None => 0,
            Some(Peer::To(rank)) => 1 << 32 | u64::from(rank),
            Some(Peer::From(rank)) => 2 << 32 | u64::from(rank),
            Some(Peer::FromAny) => 3 << 32,
        });
    }

    /// MPI is about to run the program's own code. Hand the result to `resume` afterwards.
    pub fn suspend(&self) -> Option<OpenCall> {
        self.calls.open_call().inspect(|_| self.calls.frame.set(0))
    }

    pub fn resume(&self, call: OpenCall) {
        self.calls.open(call);
    }

    /// # Safety
    /// This and the other tallying methods must not interrupt one another, as from a signal handler.
    #[inline(always)]
    pub unsafe fn tally(&self, caller: Caller, calls: u64, traffic: Traffic, ticks: u64) {
        if self.calls.unloads_seen.get() != UNLOADS.load(Relaxed) {
            // SAFETY: passed on to the caller.
            unsafe { self.forget_unloaded() };
        }
        let Traffic { sent, received, sizing } = traffic;
        let bin = size_bin(if sizing == Sizing::Sent { sent } else { received });
        let key = (caller.site, u32::from(caller.routine) | u32::from(bin) << 16 | (sizing as u32) << 24);
        let label =
            || KindLabel { stack: caller.site.stack(caller.routine), bin, sizing, id: AtomicU32::new(0) };
        // SAFETY: a `Thread` is not `Sync`, so this is its owner; the rest is passed on to the caller.
        unsafe { self.calls.kinds.add(key, [calls, sent, received, ticks], label) };
    }

    /// # Safety
    /// As for `tally`.
    #[inline(always)]
    pub unsafe fn tally_message(&self, world_rank: u32, bytes: u64) {
        // SAFETY: as in `tally`.
        unsafe { self.calls.peers.add(world_rank, [1, bytes], || world_rank) };
    }

    #[cold]
    unsafe fn forget_unloaded(&self) {
        let _errno = KeepErrno::save();
        self.calls.unloads_seen.set(UNLOADS.load(Relaxed));
        // SAFETY: as in `tally`.
        unsafe { self.calls.kinds.forget(|&(site, code), label| site.stack(code as u16) != label.stack) };
    }
}
