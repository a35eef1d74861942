//! What each thread does in OpenMP's parallel regions and tasks.
//!
//! Threads tally only their own busy time and their waits at locks. The rest of a team's time is
//! waiting at barriers, so the threads of a region share nothing that they write.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};

use rankscope_format::records::ConstructTally;

use crate::calls::Site;
use crate::clock::Scale;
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

/// What a thread's time is tallied by. `team` is 0 unless the thread opened the region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key {
    construct: Construct,
    is_task: bool,
    measured: bool,
    member: u16,
    team: u16,
}

impl std::hash::Hash for Key {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write_u32(u32::from(self.construct.0) | u32::from(self.team) << 16);
    }
}

/// It has cache lines of its own, as the heap around it holds what the runtime's threads share.
#[repr(align(128))]
pub(crate) struct Label {
    pub site: Word,
    key: Key,
    named: AtomicBool,
}

impl Label {
    fn new(key: Key) -> Label {
        Label { site: unwind::call_site(key.construct.address()), key, named: false.into() }
    }

    /// `site` is the id of this one's. Only the first record has the function's name.
    pub fn record(&self, site: u32, [calls, ticks @ ..]: [u64; 4], scale: Scale) -> ConstructTally {
        let (Key { construct, is_task, measured, member, team }, [wall, busy, at_locks]) =
            (self.key, ticks.map(|ticks| scale.nanoseconds(ticks)));
        let function = FUNCTIONS[usize::from(construct.0)].get().and_then(Option::as_deref);
        let function = function.filter(|_| !self.named.swap(true, Relaxed)).map(String::from);
        ConstructTally {
            site,
            function,
            is_task,
            member: member.into(),
            measured,
            calls,
            wall,
            team: team.into(),
            busy,
            at_locks,
        }
    }
}

/// The sampler and the recorder read the sums too.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct OpenMp {
    /// Calls, and ticks: of wall time, busy, and at locks.
    pub tallies: Tallies<Key, Label, 4>,
    /// A packed `Doing`, or 0, and when that began.
    doing: Sum,
    since: Sum,
    member: Sum,
    /// The region that this thread has opened: when, and the size of its team, which is 0 if there is none.
    opened: Sum,
    opened_at: Sum,
    team: Sum,
    unwound: Cell<u64>,
    lock_wanted: Cell<u64>,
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
    fn key(&self, construct: Construct, is_task: bool, team: u64) -> Option<Key> {
        let (measured, member) = (self.process.timeline.is_measuring(), self.openmp.member.get() as u16);
        (construct != Construct::NONE && !process::is_paused()).then_some(Key {
            construct,
            is_task,
            measured,
            member,
            team: team as u16,
        })
    }

    /// That of the region which this thread has opened with a team of this size, if it has.
    #[inline]
    fn opened_key(&self, team: u64) -> Option<Key> {
        self.key(Construct(self.openmp.opened.get() as u16), false, team).filter(|_| team > 0)
    }

    #[inline]
    fn tally_construct(&self, key: Option<Key>, amounts: [u64; 4]) {
        if let Some(key) = key {
            // SAFETY: this is the owning thread, and OpenMP may not be used in a signal handler.
            problems::contain(|| unsafe { self.openmp.tallies.add(key, amounts, || Label::new(key)) });
        }
    }

    /// Gives what so many ticks of doing this add to each tally.
    #[inline(always)]
    fn share_out(&self, doing: Doing, ticks: u64, mut each: impl FnMut(Option<Key>, [u64; 4])) {
        match doing.state {
            State::Busy => {
                each(self.key(doing.region, false, 0), [0, 0, ticks, 0]);
                each(self.key(doing.task, true, 0), [0, 0, ticks, 0]);
            }
            State::AtLock => each(self.key(doing.region, false, 0), [0, 0, 0, ticks]),
            State::Idle => {}
        }
    }

    /// Returns what the thread was doing.
    #[inline(never)]
    pub fn switch_to(&self, next: Doing) -> Doing {
        let (before, since) = (self.doing(), self.openmp.since.get());
        if before.state != State::Idle || next.state != State::Idle {
            let now = self.own_ticks();
            self.openmp.since.set(now);
            self.share_out(before, now.saturating_sub(since), |key, amounts| {
                self.tally_construct(key, amounts)
            });
        }
        // The recorder must not see the new state with the old time.
        fence(Release);
        self.openmp.doing.set(next.pack());
        before
    }

    /// What the tallies will gain from the time so far. The recorder asks after it has drained them.
    pub(crate) fn unfinished_constructs(&self) -> Vec<(Label, [u64; 4])> {
        let (doing, team, mut all) = (self.doing(), self.openmp.team.get(), Vec::new());
        fence(Acquire);
        let now = self.own_ticks().saturating_sub(self.calls.ticks_in_call(clock::ticks()).unwrap_or(0));
        let mut add = |key: Option<Key>, amounts| all.extend(key.map(|key| (Label::new(key), amounts)));
        self.share_out(doing, now.saturating_sub(self.openmp.since.get()), &mut add);
        add(self.opened_key(team), [1, now.saturating_sub(self.openmp.opened_at.get()), 0, 0]);
        all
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
            self.openmp.since.add(waited);
            self.tally_construct(self.key(doing.region, false, 0), [0, 0, 0, waited]);
        }
    }

    pub fn count_task(&self, task: Construct) {
        self.tally_construct(self.key(task, true, 0), [1, 0, 0, 0]);
    }

    /// Returns false for a nested region, which counts as part of the outer one.
    /// `frame` is an address in the stack frame of the wrapper.
    #[inline]
    pub fn open_region(&self, region: Construct, frame: usize) -> bool {
        if self.openmp.team.get() > 0 || self.doing().in_region().is_some() {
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
        self.openmp.opened.set(region.0.into());
        self.openmp.opened_at.set(now);
        fence(Release);
        self.openmp.team.set(1);
        true
    }

    /// This thread starts on its part of a region. `size` is asked only of the one that opened it.
    #[inline]
    pub fn join_team(&self, region: Construct, member: u32, size: impl FnOnce() -> u32) {
        self.openmp.member.set(member.into());
        if self.openmp.team.get() > 0 {
            self.openmp.team.set(size().max(1).into());
        }
        self.switch_to(Doing::region(region));
    }

    #[inline]
    pub fn close_region(&self) {
        let (team, wall) =
            (self.openmp.team.get(), self.own_ticks().saturating_sub(self.openmp.opened_at.get()));
        self.openmp.team.set(0);
        self.tally_construct(self.opened_key(team), [1, wall, 0, 0]);
    }

    /// What a worker's stack hangs under. May run in a signal handler.
    pub(crate) fn opener(&self) -> Option<Word> {
        let doing = self.doing();
        let region = doing.in_region().filter(|_| self.openmp.team.get() == 0)?;
        Some(Word(OPENED_BY.get(usize::from(region.0))?.load(Relaxed))).filter(|word| word.0 != 0)
    }
}
