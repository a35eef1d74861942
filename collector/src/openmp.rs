//! What each thread does in OpenMP's parallel regions and tasks.
//!
//! Threads tally only their own busy time and their waits at locks. The rest of a team's time is
//! waiting at barriers, so the threads of a region share nothing that they write.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::calls::Site;
use crate::stack::Word;
use crate::tally::{Sum, Tallies};
use crate::thread::Thread;
use crate::{Problem, clock, problems, process, unwind};

pub const CONSTRUCTS: usize = 4096;
/// The stack that opens a region is taken again once it is this many ticks old. A long region so has
/// its own, and a short one that of a recent call.
const FRESH: u64 = 2_000_000;

/// By construct: an address in it, the stack that last opened it, and the function that it is written in.
static ADDRESSES: [AtomicUsize; CONSTRUCTS] = [const { AtomicUsize::new(0) }; _];
static OPENED_BY: [AtomicU64; CONSTRUCTS] = [const { AtomicU64::new(0) }; _];
static FUNCTIONS: [OnceLock<Option<Box<str>>>; CONSTRUCTS] = [const { OnceLock::new() }; _];

/// A parallel region or a task in the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Construct(pub u16);

impl Construct {
    const NONE: Construct = Construct(u16::MAX);

    /// The one that `address` is a return address in.
    #[inline]
    pub fn at(address: usize) -> Option<Construct> {
        let first = address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 52;
        let holds = |&slot: &usize| match ADDRESSES[slot].load(Acquire) {
            0 => ADDRESSES[slot]
                .compare_exchange(0, address, Release, Acquire)
                .err()
                .is_none_or(|held| held == address),
            held => held == address,
        };
        let slot = (first..first + CONSTRUCTS).map(|slot| slot % CONSTRUCTS).find(holds);
        slot.or_else(|| {
            problems::note(Problem::ConstructUnseen);
            None
        })
        .map(|slot| Construct(slot as u16))
    }

    /// Returns whether it has a name.
    #[inline]
    pub fn name_with(self, function: impl FnOnce() -> Option<Box<str>>) -> bool {
        FUNCTIONS[usize::from(self.0)].get_or_init(function).is_some()
    }

    #[inline]
    pub fn address(self) -> usize {
        ADDRESSES[usize::from(self.0)].load(Acquire)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Busy,
    AtLock,
    /// At a barrier, or in no region.
    Idle,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Doing {
    region: Construct,
    task: Construct,
    pub state: State,
}

impl Doing {
    pub const NOTHING: Doing = Doing { region: Construct::NONE, task: Construct::NONE, state: State::Idle };

    pub fn region(region: Construct) -> Doing {
        Doing { region, task: Construct::NONE, state: State::Busy }
    }

    pub fn task(self, task: Construct) -> Doing {
        Doing { task, state: State::Busy, ..self }
    }

    pub fn with(self, state: State) -> Doing {
        Doing { state, ..self }
    }

    pub fn in_region(self) -> Option<Construct> {
        Some(self.region).filter(|&region| region != Construct::NONE)
    }

    /// Never 0, and below 2^40.
    pub fn pack(self) -> u64 {
        u64::from(self.region.0) | u64::from(self.task.0) << 16 | (self.state as u64 + 1) << 32
    }

    pub fn unpack(packed: u64) -> Option<Doing> {
        let state =
            *[State::Busy, State::AtLock, State::Idle].get(((packed >> 32) as u8).wrapping_sub(1) as usize)?;
        Some(Doing { region: Construct(packed as u16), task: Construct((packed >> 16) as u16), state })
    }
}

/// It has cache lines of its own, as the heap around it holds what the runtime's threads share.
#[repr(align(128))]
pub(crate) struct Label {
    pub site: Word,
    pub is_task: bool,
    pub measured: bool,
    construct: Construct,
    named: AtomicBool,
}

impl Label {
    /// Only the first time.
    pub fn take_function(&self) -> Option<String> {
        let function = FUNCTIONS[usize::from(self.construct.0)].get()?.as_deref()?;
        (!self.named.swap(true, Relaxed)).then(|| function.into())
    }
}

#[repr(align(128))]
pub(crate) struct OpenMp {
    /// Calls, ticks of wall time, those times the team's size, ticks busy, and ticks at locks.
    pub tallies: Tallies<u32, Label, 5>,
    /// A packed `Doing`, which the sampler reads too.
    doing: Sum,
    since: Cell<u64>,
    /// The region that this thread has opened: when, and the size of its team.
    opened: Cell<Option<(Construct, u64, u64)>>,
    unwound: Cell<u64>,
    lock_wanted: Cell<u64>,
}

impl Default for OpenMp {
    fn default() -> OpenMp {
        let openmp = OpenMp {
            tallies: Tallies::default(),
            doing: Sum::default(),
            since: Cell::new(0),
            opened: Cell::new(None),
            unwound: Cell::new(0),
            lock_wanted: Cell::new(0),
        };
        openmp.doing.set(Doing::NOTHING.pack());
        openmp
    }
}

impl Thread {
    #[inline]
    pub fn doing(&self) -> Doing {
        Doing::unpack(self.openmp.doing.get()).unwrap_or(Doing::NOTHING)
    }

    /// Ticks outside MPI calls.
    #[inline]
    fn own_ticks(&self) -> u64 {
        clock::ticks() - self.calls.inside.get()
    }

    #[inline]
    fn tally_construct(&self, construct: Construct, is_task: bool, amounts: [u64; 5]) {
        if construct != Construct::NONE && !process::is_paused() {
            let measured = self.process.timeline.is_measuring();
            let label = || Label {
                site: unwind::call_site(construct.address()),
                is_task,
                measured,
                construct,
                named: false.into(),
            };
            // SAFETY: this is the owning thread, and OpenMP may not be used in a signal handler.
            problems::contain(|| unsafe {
                self.openmp.tallies.add(
                    u32::from(construct.0) << 2 | u32::from(is_task) << 1 | u32::from(measured),
                    amounts,
                    label,
                )
            });
        }
    }

    /// Returns what the thread was doing.
    #[inline]
    pub fn switch_to(&self, next: Doing) -> Doing {
        let before = self.doing();
        if before.state != State::Idle || next.state != State::Idle {
            let now = self.own_ticks();
            let passed = now.saturating_sub(self.openmp.since.replace(now));
            match before.state {
                State::Busy => {
                    self.tally_construct(before.region, false, [0, 0, 0, passed, 0]);
                    self.tally_construct(before.task, true, [0, 0, 0, passed, 0]);
                }
                State::AtLock => self.tally_construct(before.region, false, [0, 0, 0, 0, passed]),
                State::Idle => {}
            }
        }
        self.openmp.doing.set(next.pack());
        before
    }

    pub fn note_lock_wanted(&self) {
        self.openmp.lock_wanted.set(self.own_ticks());
    }

    /// The time since the lock was wanted was a wait.
    pub fn note_lock_taken(&self) {
        let doing = self.doing();
        if doing.state == State::Busy {
            let waited =
                self.own_ticks().saturating_sub(self.openmp.lock_wanted.get().max(self.openmp.since.get()));
            self.openmp.since.update(|since| since + waited);
            self.tally_construct(doing.region, false, [0, 0, 0, 0, waited]);
        }
    }

    pub fn count_task(&self, task: Construct) {
        self.tally_construct(task, true, [1, 0, 0, 0, 0]);
    }

    /// Returns false for a nested region, which counts as part of the outer one.
    /// `frame` is an address in the stack frame of the wrapper.
    #[inline]
    pub fn open_region(&self, region: Construct, frame: usize) -> bool {
        if self.openmp.opened.get().is_some() || self.doing().in_region().is_some() {
            return false;
        }
        let (now, stack) = (self.own_ticks(), &OPENED_BY[usize::from(region.0)]);
        if self.sampler.is_some()
            && (now - self.openmp.unwound.get().min(now) > FRESH || stack.load(Relaxed) == 0)
        {
            self.openmp.unwound.set(now);
            problems::contain(|| {
                stack.store(Site::with_callers(frame, crate::sampler::MAX_DEPTH / 2).as_opener().0, Relaxed)
            });
        }
        self.openmp.opened.set(Some((region, now, 1)));
        true
    }

    /// The size of the team, if this thread opened the region.
    #[inline]
    pub fn note_team(&self, size: impl FnOnce() -> u64) {
        self.openmp.opened.update(|opened| opened.map(|(region, began, _)| (region, began, size())));
    }

    #[inline]
    pub fn close_region(&self) {
        if let Some((region, began, team)) = self.openmp.opened.take() {
            let wall = self.own_ticks().saturating_sub(began);
            self.tally_construct(region, false, [1, wall, wall * team, 0, 0]);
        }
    }

    /// What a worker's stack hangs under. May run in a signal handler.
    pub(crate) fn opener(&self) -> Option<Word> {
        let doing = self.doing();
        let region = doing.in_region().filter(|_| self.openmp.opened.get().is_none())?;
        Some(Word(OPENED_BY.get(usize::from(region.0))?.load(Relaxed))).filter(|word| word.0 != 0)
    }
}
