//! Where threads block. The wrappers time each call that may, and the thread takes its own stack as it wakes, so no
//! signal is needed and no call is interrupted. All of it may run in a signal handler.
//!
//! A long wait is a sample by itself. Short ones add up until together they make one, so that none is overlooked.
//! A sample never weighs more than the time that the thread was really off its core, since a call may also work.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use rankscope_format::hashing::scatter;
pub use rankscope_format::records::Reason;
use rankscope_format::records::{Blocked, Mark, Record};

use super::probe::{Checkpoint, Interruption, Probe};
use super::samples::{self, ring::StackRing};
use super::{account, timeline};
use crate::stacks::python;
use crate::stacks::unwind::{self, Walk};
use crate::stacks::word::Word;
use crate::state::faults::{contain, contain_on};
use crate::state::problems::{self, Problem};
use crate::state::process::{self, Process, ThreadIndex};
use crate::state::{mode, requests};
use crate::store::definitions::unless_empty;
use crate::store::lock::Turn;
use crate::store::roster::{Member, Roster, Slot};
use crate::store::sum::Sum;
use crate::sys::clock::{self, Nanoseconds, Ticks};
use crate::sys::next::Named;
use crate::sys::{arch, signal_stack, signals};

/// A wait of this length is a sample by itself. Taking one costs about a four-hundredth of that.
const PERIOD: Nanoseconds = Nanoseconds(4_000_000);
/// A call that returns sooner has not left the core.
const SHORTEST: Nanoseconds = Nanoseconds(2_000);
/// No clock ticks less than once in this many nanoseconds, so this serves until the scale is known.
const SLOWEST_TICK: u64 = 50;

zeroed_thread_local!(fn slot() -> Slot<Waiter>, "rankscope_blocking");
static THREADS: Roster<Waiter> = Roster::new();
/// `PERIOD` in ticks, or 0 before the first wait that may be so long.
static PERIOD_TICKS: AtomicU64 = AtomicU64::new(0);

/// A function of the C library's that may block.
#[derive(Clone, Copy)]
pub struct Call {
    pub address: usize,
    pub reason: Reason,
}

#[derive(Default)]
struct Waiter {
    /// The time in short waits since the last sample of those, and what it must come to for the next.
    short_waits: Cell<Ticks>,
    next_sample: Cell<Ticks>,
    /// The time off the core that samples have stood for, counted from the same moment as `off_cpu`.
    given_out: Cell<Nanoseconds>,
    /// The call under way. Its start is 0 if there is none.
    open_since: Sum<Ticks>,
    open_address: Sum,
    open_reason: Sum,
    ring: OnceBox<StackRing>,
    stack: RefCell<Vec<Word>>,
}

/// How long the calling thread has been off its core, from an arbitrary start.
fn off_cpu() -> Nanoseconds {
    clock::monotonic().since(clock::thread_cpu_time())
}

next! {
    MUTEX_LOCK = c"pthread_mutex_lock" as fn();
    CONDITION_WAIT = c"pthread_cond_wait" as fn();
    CONDITION_TIMED_WAIT = c"pthread_cond_timedwait" as fn();
}

fn is_for_gil(call: Call, registers: arch::Registers) -> bool {
    let is_called = |function: &Named<_>| {
        function.find().is_some_and(|found: unsafe extern "C-unwind" fn()| found as usize == call.address)
    };
    python::is_present()
        && [MUTEX_LOCK, CONDITION_WAIT, CONDITION_TIMED_WAIT].iter().any(is_called)
        && Walk::new(registers)
            .find(|frame| !frame.in_collector)
            .is_some_and(|caller| python::takes_gil(caller.address))
}

#[inline]
fn set_in_file_call(is_in_one: bool) {
    if let Some(account) = account::of_this_thread() {
        account.is_in_file_call.set(is_in_one);
    }
}

#[inline(always)]
pub fn is_watched() -> bool {
    mode::is_measuring() && slot().get().is_some()
}

/// Times a call of the program's, which may never return. With nothing measured, even reading the clock may be forbidden.
#[inline]
pub fn timed<T>(call: Call, forward: impl FnOnce() -> T) -> (T, Ticks) {
    let now = || if mode::is_measuring() { contain(Ticks::now) } else { None };
    let Some(began) = now() else { return (forward(), Ticks::ZERO) };
    if let Some(waiter) = slot().get() {
        contain(|| waiter.open(call, began));
    }
    let result = forward();
    let time = now().map_or(Ticks::ZERO, |ended| ended.since(began));
    if let Some(account) = account::of_this_thread().filter(|_| call.reason == Reason::File) {
        contain(|| account.in_files.add(time));
    }
    // A handler may have forked meanwhile, so this need not be the same one.
    if let Some(waiter) = slot().get().filter(|_| mode::is_measuring()) {
        contain(|| waiter.close(call, time));
    }
    (result, time)
}

impl Waiter {
    #[inline]
    fn open(&self, call: Call, began: Ticks) {
        self.open_address.set(call.address as u64);
        self.open_reason.set(call.reason as u64);
        self.open_since.set(began);
        set_in_file_call(call.reason == Reason::File);
    }

    #[inline]
    fn close(&self, call: Call, time: Ticks) {
        self.open_since.set(Ticks::ZERO);
        set_in_file_call(false);
        let period = PERIOD_TICKS.load(Relaxed);
        if time.0 < period / (PERIOD.0 / SHORTEST.0) {
            return;
        }
        self.short_waits.update(|sum| sum + time);
        if self.short_waits.get() >= self.next_sample.get() || period > 0 && time.0 >= period {
            self.sample(call, time);
        }
    }

    #[cold]
    #[inline(never)]
    fn sample(&self, call: Call, time: Ticks) {
        // A child of `vfork` shares this state, but not the clocks.
        let Some(process) = process::own() else { return };
        let registers = arch::current_registers();
        let _blocked = signals::block_all();
        let work = || {
            let began = clock::monotonic();
            if let Some(weight) = self.weigh(process, time).filter(|_| !mode::is_paused()) {
                self.record(process, call, weight, registers);
            }
            if let Some(account) = account::of_this_thread() {
                account.collector_elsewhere.add(clock::monotonic().since(began).0);
            }
        };
        // SAFETY: the stack is this thread's, and every signal is blocked while it is in use.
        unsafe { contain_on(signal_stack::for_work(), work) };
    }

    /// `None` if the waits so far make no sample.
    fn weigh(&self, process: &Process, time: Ticks) -> Option<Nanoseconds> {
        let scale = process.origin.scale();
        let period = scale.ticks(PERIOD);
        PERIOD_TICKS.store(period.0, Relaxed);
        // Steps of a fixed length would fall in step with a loop.
        let next = Ticks(period.0 / 2 + scatter(Ticks::now().0) % period.0.max(1));
        let waited = if time >= period {
            self.short_waits.update(|sum| sum.since(time));
            time
        } else if self.short_waits.get() >= Ticks(period.0 / 2) {
            self.short_waits.take()
        } else {
            Ticks::ZERO
        };
        self.next_sample.set(next);

        let off_cpu = off_cpu();
        let unexplained = off_cpu.since(self.given_out.get());
        let weight = scale.nanoseconds(waited).min(unexplained);
        // What the short waits that are still adding up cannot claim was lost in some other way.
        let claimable = unexplained.since(weight).min(scale.nanoseconds(self.short_waits.get()));
        self.given_out.set(off_cpu.since(claimable));
        (weight >= SHORTEST).then_some(weight)
    }

    fn record(&self, process: &Process, call: Call, weight: Nanoseconds, registers: arch::Registers) {
        if let Some(account) = account::of_this_thread() {
            let sum = if call.reason == Reason::File { &account.blocked_in_files } else { &account.blocked };
            sum.add(weight.0);
        }
        if process.settings.sample_rate == 0 {
            return;
        }
        let mut stack = self.stack.borrow_mut();
        stack.clear();
        samples::capture::capture(registers, &mut stack);
        stack.pop_if(|innermost| *innermost == Word::mark(Mark::Collector));
        stack.push(unwind::code_at(call.address));
        let reason = if is_for_gil(call, registers) { Reason::Gil } else { call.reason };
        let ring = self.ring.get_or_try_init(|| StackRing::new().map(Box::new).ok_or(())).ok();
        if !ring.is_some_and(|ring| ring.push(&stack, weight.0, Ticks::now(), reason as u8)) {
            problems::note(Problem::SampleDropped);
        }
        // A thread that mostly sleeps is seldom interrupted, and so would make few checkpoints.
        if ring.is_some_and(StackRing::needs_checkpoint) {
            requests::checkpoint_soon();
        } else {
            requests::checkpoint_if_due();
        }
    }
}

/// One entry for each stack and reason.
fn drain_thread(waiter: &Member<Waiter>, checkpoint: &mut Checkpoint, drained: &mut Vec<Blocked>) {
    let Some(ring) = waiter.ring.get() else { return };
    let thread = waiter.thread;
    let mut sums = BTreeMap::new();
    ring.drain(|entry| {
        let stack = samples::stack_id(entry.stack, checkpoint);
        let reason = Reason::from_repr(entry.tag.into()).expect("the tag was made from a reason");
        let none = Blocked { thread: thread.0, stack, reason, count: 0, time: 0 };
        let sum = sums.entry((stack, entry.tag)).or_insert(none);
        sum.count += 1;
        sum.time += entry.weight;
        let at = checkpoint.since_origin(entry.moment);
        let sample = timeline::Sample { thread, at, stack, weight: Nanoseconds(entry.weight) };
        timeline::add_sample(checkpoint.turn, timeline::SampleKind::Blocked, sample);
    });
    drained.extend(sums.into_values());
}

/// Another thread's stack cannot be walked safely, so a wait that has not ended is known only by its function.
fn unfinished(waiter: &Member<Waiter>, checkpoint: &mut Checkpoint) -> Option<Blocked> {
    let began = waiter.open_since.get();
    let time = checkpoint.time(checkpoint.began.since(began));
    if began == Ticks::ZERO || time < PERIOD.0 {
        return None;
    }
    let reason = Reason::from_repr(waiter.open_reason.get() as usize)?;
    let call = Call { address: waiter.open_address.get() as usize, reason };
    let stack = checkpoint.stacks.id(&[Word::mark(Mark::Cut), unwind::code_at(call.address)]);
    Some(Blocked { thread: waiter.thread.0, stack, reason: call.reason, count: 1, time })
}

pub(crate) struct BlockingProbe;

impl Probe for BlockingProbe {
    fn begin_thread(&self, process: &'static Process, thread: ThreadIndex) {
        if mode::may_interrupt() && signal_stack::is_provided() {
            // A new thread's CPU time is next to nothing, and a forked child's too.
            let is_new = thread != ThreadIndex::MAIN || process.was_forked;
            let given_out = Cell::new(if is_new { clock::monotonic() } else { off_cpu() });
            let next_sample = Cell::new(Ticks(PERIOD.0 / SLOWEST_TICK));
            THREADS.join(slot(), thread, Waiter { given_out, next_sample, ..Waiter::default() });
        }
    }

    fn end_thread(&self) {
        slot().leave();
    }

    /// The thread is running, so a call that still seems open may have been left by `longjmp`.
    fn interrupted(&self, _: &Interruption) {
        if let Some(waiter) = slot().get() {
            waiter.open_since.set(Ticks::ZERO);
        }
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        let mut ended = Vec::new();
        let mut under_way = Vec::new();
        THREADS.drain(checkpoint.turn, |waiter, has_ended| {
            drain_thread(waiter, checkpoint, &mut ended);
            // Idle helpers would be written again in every checkpoint.
            let is_wanted = waiter.thread == ThreadIndex::MAIN || checkpoint.status.end.is_some();
            if is_wanted && !has_ended && checkpoint.process.settings.sample_rate > 0 && !mode::is_paused() {
                under_way.extend(unfinished(waiter, checkpoint));
            }
        });
        let records =
            [unless_empty(ended).map(Record::Blocked), unless_empty(under_way).map(Record::StillBlocked)];
        records.into_iter().flatten().collect()
    }

    fn reset(&self, turn: &mut Turn) {
        THREADS.reset(slot(), turn);
    }
}
