//! What one thread is doing in OpenMP, and since when.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;

use rankscope_format::events::{TaskEvent, TaskWait};

use super::construct::{Construct, Doing, State};
use super::tally::{Amounts, Key, Sums};
use crate::probes::calls::Calls;
use crate::probes::timeline;
use crate::stacks::sites::Site;
use crate::stacks::unwind::{self, MOST_FRAMES};
use crate::stacks::word::Word;
use crate::state::faults::contain;
use crate::state::mode;
use crate::store::roster::Shared;
use crate::store::sum::Sum;
use crate::store::tallies::Tallies;
use crate::sys::clock::Ticks;

/// The stack that opens a region is taken again once it is this old. A long region so has its own, and a short one
/// that of a recent call.
const FRESH_FOR: Ticks = Ticks(2_000_000);

/// Samples and checkpoints read the sums too. Moments are on a clock that stops during MPI calls.
pub struct OpenMp {
    calls: Shared<Calls>,
    pub(super) tallies: Tallies<Key, Sums>,
    /// A packed `Doing`, or 0, and when that began.
    doing: Sum,
    since: Sum<Ticks>,
    member: Sum,
    /// The region that this thread has opened, when, and the size of its team, which is 0 if there is none.
    opened: Sum,
    opened_at: Sum<Ticks>,
    team: Sum,
    unwound_at: Cell<Ticks>,
    lock_wanted_at: Cell<Ticks>,
    /// It has made or run a task since its last barrier. Until then a trace leaves out its waits.
    has_tasks: Cell<bool>,
}

impl OpenMp {
    pub(super) fn new(calls: Shared<Calls>) -> OpenMp {
        OpenMp {
            calls,
            tallies: Tallies::default(),
            doing: Sum::default(),
            since: Sum::default(),
            member: Sum::default(),
            opened: Sum::default(),
            opened_at: Sum::default(),
            team: Sum::default(),
            unwound_at: Cell::default(),
            lock_wanted_at: Cell::default(),
            has_tasks: Cell::default(),
        }
    }

    #[inline]
    pub fn doing(&self) -> Doing {
        Doing::unpack(self.doing.get()).unwrap_or(Doing::NOTHING)
    }

    #[inline]
    fn now(&self) -> Ticks {
        Ticks::now().since(self.calls.time_inside())
    }

    #[inline]
    fn key(&self, construct: Construct, is_task: bool) -> Option<Key> {
        if construct == Construct::NONE || mode::is_paused() {
            return None;
        }
        Some(Key {
            construct,
            is_task,
            in_window: mode::is_in_window(),
            member: self.member.get() as u16,
            team: 0,
        })
    }

    /// That of the region which this thread has opened with a team of this size, if it has.
    #[inline]
    fn opened_key(&self, team: u64) -> Option<Key> {
        let key = self.key(Construct(self.opened.get() as u16), false).filter(|_| team > 0)?;
        Some(Key { team: team as u16, ..key })
    }

    #[inline(always)]
    fn tally(&self, key: Option<Key>, amounts: Amounts) {
        if let Some(key) = key {
            // SAFETY: this is the owning thread, and OpenMP may not be used in a signal handler.
            if let Some(sums) = unsafe { self.tallies.entry(key, Sums::new) } {
                sums.add(amounts);
            }
        }
    }

    /// Gives what so much time of doing this adds to each tally.
    #[inline(always)]
    fn share_out(&self, doing: Doing, time: Ticks, mut each: impl FnMut(Option<Key>, Amounts)) {
        match doing.state {
            State::Busy => {
                let busy = Amounts { busy: time, ..Amounts::default() };
                each(self.key(doing.region, false), busy);
                each(self.key(doing.task, true), busy);
            }
            State::AtLock => {
                each(self.key(doing.region, false), Amounts { at_locks: time, ..Amounts::default() })
            }
            State::Idle => {}
        }
    }

    /// Returns what the thread was doing.
    #[inline(never)]
    pub fn switch_to(&self, next: Doing) -> Doing {
        let before = self.doing();
        contain(|| {
            if before.state != State::Idle || next.state != State::Idle {
                let now = self.now();
                let time = now.since(self.since.get());
                self.since.set(now);
                self.share_out(before, time, |key, amounts| self.tally(key, amounts));
            }
            // The recorder must not see the new state with the old time.
            fence(Release);
            self.doing.set(next.pack());
        });
        before
    }

    /// What the tallies will gain from the time so far. The recorder asks after it has drained them.
    pub(super) fn unfinished(&self) -> Vec<Sums> {
        let doing = self.doing();
        let team = self.team.get();
        fence(Acquire);
        let now = self.now().since(self.calls.time_in_call(Ticks::now()).unwrap_or_default());
        let mut all = Vec::new();
        let mut add =
            |key: Option<Key>, amounts| all.extend(key.map(Sums::new).inspect(|sums| sums.add(amounts)));
        self.share_out(doing, now.since(self.since.get()), &mut add);
        add(
            self.opened_key(team),
            Amounts { calls: 1, wall: now.since(self.opened_at.get()), ..Amounts::default() },
        );
        all
    }

    pub fn note_lock_wanted(&self) {
        contain(|| self.lock_wanted_at.set(self.now()));
    }

    /// The time since the lock was wanted was a wait.
    pub fn note_lock_taken(&self) {
        let doing = self.doing();
        if doing.state == State::Busy {
            contain(|| {
                let waited = self.now().since(self.lock_wanted_at.get().max(self.since.get()));
                self.since.add(waited);
                self.tally(self.key(doing.region, false), Amounts { at_locks: waited, ..Amounts::default() });
            });
        }
    }

    pub fn count_task(&self, task: Construct) {
        contain(|| self.tally(self.key(task, true), Amounts { calls: 1, ..Amounts::default() }));
    }

    /// Only for a thread that `traces_tasks`.
    #[inline(never)]
    pub fn trace_task(&self, event: TaskEvent<Construct>) {
        let has_tasks = self.has_tasks.get()
            || matches!(event, TaskEvent::Make { .. } | TaskEvent::Enter(_) | TaskEvent::BeginGroup);
        self.has_tasks.set(has_tasks && event != TaskEvent::Wait(TaskWait::Barrier) || self.is_in_task());
        if has_tasks || self.is_in_task() {
            contain(|| {
                self.calls.timeline().trace_task(event.map_site(|task| unwind::call_site(task.address())))
            });
        }
    }

    fn is_in_task(&self) -> bool {
        self.doing().is_task()
    }

    #[inline]
    pub fn traces_tasks(&self) -> bool {
        timeline::is_in_trace()
    }

    /// Returns false for a nested region, which counts as part of the outer one.
    /// `frame` is an address in the stack frame of the wrapper.
    #[inline]
    pub fn open_region(&self, region: Construct, frame: usize) -> bool {
        if self.team.get() > 0 || self.doing().in_region().is_some() {
            return false;
        }
        let opened = contain(|| {
            let now = self.now();
            let is_stale = now.since(self.unwound_at.get()) > FRESH_FOR || region.opener().is_none();
            if is_stale && self.calls.process.settings.sample_rate > 0 {
                self.unwound_at.set(now);
                if let Some(site) = Site::with_callers(frame, MOST_FRAMES / 2) {
                    region.set_opener(site.as_opener());
                }
            }
            self.opened.set(region.0.into());
            self.opened_at.set(now);
            fence(Release);
            self.team.set(1);
        });
        opened.is_some()
    }

    /// This thread starts on its part of a region. `size` is asked only of the one that opened it.
    #[inline]
    pub fn join_team(&self, region: Construct, member: u32, size: impl FnOnce() -> u32) {
        contain(|| {
            self.member.set(member.into());
            if self.team.get() > 0 {
                self.team.set(size().max(1).into());
            }
        });
        self.switch_to(Doing::region(region));
    }

    #[inline]
    pub fn close_region(&self) {
        contain(|| {
            let team = self.team.get();
            let wall = self.now().since(self.opened_at.get());
            self.team.set(0);
            self.tally(self.opened_key(team), Amounts { calls: 1, wall, ..Amounts::default() });
        });
    }

    /// What a worker's stack hangs under.
    pub(crate) fn opener(&self) -> Option<Word> {
        self.doing().in_region().filter(|_| self.team.get() == 0)?.opener()
    }
}
