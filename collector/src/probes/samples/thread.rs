//! Weighs and stores one thread's samples.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use rankscope_format::records::Mark;

use super::capture::capture;
use super::name::Name;
use super::ring::StackRing;
use super::stride;
use super::trigger::{Basis, Trigger};
use crate::probes::counters::{self, Reading};
use crate::probes::probe::{Interruption, Source};
use crate::probes::{account, calls, timeline};
use crate::stacks::word::Word;
use crate::state::problems::{self, Problem};
use crate::state::{mode, requests};
use crate::store::ring::Ring;
use crate::store::sum::Tally;
use crate::sys::arch::{self, Instruction};
use crate::sys::checked::Memory;
use crate::sys::clock::{self, Nanoseconds, Ticks};

/// CPU time that ended threads used after their last samples. The next thread to start carries on
/// their count, so that threads shorter than a period are sampled in proportion.
static LEFT_OVER: AtomicU64 = AtomicU64::new(0);

pub fn forget_left_over() {
    LEFT_OVER.store(0, Relaxed);
}

/// However old the process is, a thread leaves out none of these, since it may be short.
const FIRST_SAMPLES: u32 = 1000;

/// Any more between two checkpoints are left out.
const READINGS: usize = 2048;

/// The tags of samples in the ring.
const WORKING: u8 = 0;
pub const SPINNING: u8 = 1;

pub fn is_in_mpi() -> bool {
    calls::of_this_thread().is_some_and(|calls| calls.open_call().is_some())
}

/// Tells the ledger where a sample of CPU time fell.
fn add_to_account(stack: &[Word], instruction: Instruction, weight: u64) {
    let Some(account) = account::of_this_thread() else { return };
    let is_in_mpi = is_in_mpi();
    account.sampled.add(weight);
    if is_in_mpi {
        account.sampled_in_calls.add(weight);
    }
    if stack.last() == Some(&Word::mark(Mark::Collector)) {
        let sum = if is_in_mpi { &account.collector_in_calls } else { &account.collector_elsewhere };
        sum.add(weight);
    }
    let is_explained =
        is_in_mpi || account.is_in_file_call.get() || stack.last() == Some(&Word::mark(Mark::Collector));
    if instruction == Instruction::SystemCall && is_explained {
        account.kernel_explained.add(weight);
    }
}

/// A weight is nanoseconds of CPU time, or a count of the chosen event.
pub struct Sampler {
    pub trigger: Trigger,
    /// How much of the thread's total has been given out as weight.
    accounted: Cell<u64>,
    /// What its first sample takes over from `LEFT_OVER`.
    inherited: Cell<u64>,
    /// How many more ticks take no sample.
    ticks_to_leave_out: Cell<u32>,
    taken: Cell<u32>,
    /// Only a thread that runs long enough for a sample gets one.
    pub ring: OnceBox<StackRing>,
    /// In a trace, for folding.
    pub readings: OnceBox<Ring<Reading, READINGS>>,
    stack: RefCell<Vec<Word>>,
    /// The weights of samples with no room in the ring, and of time in the kernel.
    pub dropped: Tally,
    pub in_kernel: Tally,
    pub name: Name,
    pub interrupted_at: Cell<Nanoseconds>,
}

impl Sampler {
    /// Runs on the thread to be sampled, with its signal blocked.
    pub fn start(trigger: Trigger) -> Sampler {
        let inherited = if trigger.basis == Basis::Timer { LEFT_OVER.swap(0, Relaxed) } else { 0 };
        trigger.start(Nanoseconds(inherited));
        Sampler {
            accounted: Cell::new(total(&trigger)),
            trigger,
            inherited: Cell::new(inherited),
            ticks_to_leave_out: Cell::new(0),
            taken: Cell::new(0),
            ring: OnceBox::new(),
            readings: OnceBox::new(),
            stack: RefCell::default(),
            dropped: Tally::default(),
            in_kernel: Tally::default(),
            name: Name::default(),
            interrupted_at: Cell::default(),
        }
    }

    pub fn end(&self) {
        if self.trigger.basis == Basis::Timer {
            LEFT_OVER.fetch_add(self.unaccounted() + self.inherited.get(), Relaxed);
        }
        self.trigger.close();
    }

    fn unaccounted(&self) -> u64 {
        total(&self.trigger).saturating_sub(self.accounted.get())
    }

    fn weigh(&self) -> u64 {
        let mut weight = self.unaccounted();
        if self.trigger.basis == Basis::Clock {
            // A period that ends in the kernel sends no signal, so whole periods go missing.
            let period = self.trigger.period.0;
            let missing = (weight + period / 2).saturating_sub(period) / period * period;
            self.in_kernel.add(missing);
            self.accounted.update(|accounted| accounted + missing);
            weight = period;
        }
        self.accounted.update(|accounted| accounted + weight);
        weight + self.inherited.take()
    }

    fn leaves_out_tick(&self) -> bool {
        if let Some(left) = self.ticks_to_leave_out.get().checked_sub(1) {
            self.ticks_to_leave_out.set(left);
            return true;
        }
        self.taken.update(|taken| taken.saturating_add(1));
        if self.trigger.basis == Basis::Timer && self.taken.get() > FIRST_SAMPLES {
            self.ticks_to_leave_out.set(stride::ticks_left_out());
        }
        false
    }

    fn take_reading(&self) {
        let Some(reading) = counters::since_boundary() else { return };
        let ring = self.readings.get_or_try_init(|| Ring::new().map(Box::new).ok_or(())).ok();
        if let Some(ring) = ring.filter(|ring| ring.room() > 0) {
            // SAFETY: there is room, and only this thread's handler pushes.
            unsafe { ring.push(reading) };
            ring.publish();
        }
    }

    pub fn sample(&self, interruption: &Interruption) {
        match interruption.source {
            Source::Event(descriptor) => self.trigger.answer(descriptor),
            Source::Timer if self.trigger.basis == Basis::Timer => {}
            Source::Timer => return,
        }
        if self.trigger.basis == Basis::Nothing || self.leaves_out_tick() {
            return;
        }
        // Unwinding may take a twentieth of a short burst, and folding goes by this moment.
        let at = Ticks::now();
        if timeline::is_in_trace() && !is_in_mpi() {
            self.take_reading();
        }
        let weight = self.weigh();
        let mut stack = self.stack.borrow_mut();
        stack.clear();
        if mode::is_paused() {
            stack.push(Word::mark(Mark::Paused));
        } else {
            capture(interruption.registers, &mut stack);
        }
        self.name.look();
        let instruction = arch::instruction_before(interruption.registers.pc, &mut Memory::new());
        if self.trigger.basis != Basis::Event {
            add_to_account(&stack, instruction, weight);
        }
        let tag = if instruction == Instruction::SpinHint { SPINNING } else { WORKING };
        let ring = self.ring.get_or_try_init(|| StackRing::new().map(Box::new).ok_or(())).ok();
        if !ring.is_some_and(|ring| ring.push(&stack, weight, at, tag)) {
            self.dropped.add(weight);
            problems::note(Problem::SampleDropped);
            requests::checkpoint_soon();
        } else if ring.is_some_and(StackRing::needs_checkpoint) {
            requests::checkpoint_soon();
        }
    }
}

fn total(trigger: &Trigger) -> u64 {
    match trigger.basis {
        Basis::Timer | Basis::Clock => clock::thread_cpu_time().0,
        Basis::Event => trigger.event_count(),
        Basis::Nothing => 0,
    }
}
