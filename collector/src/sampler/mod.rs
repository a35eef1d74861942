//! Samples one thread's stack as it uses the CPU.

mod ring;
pub mod signal;
mod trigger;

use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankscope_format::records::{Mark, Problem};
use rankscope_format::settings::Settings;

use crate::memory::{GUARD, KeepErrno, Mapping};
use crate::stack::Word;
use crate::thread::{self, Thread};
use crate::unwind::{Registers, Walk};
use crate::{arch, clock, problems, process};
use ring::Ring;
use trigger::Trigger;
pub use trigger::thread_id;

/// Deeper stacks keep their innermost frames and count as cut.
pub const MAX_DEPTH: usize = 2048;
/// The kernel puts the signal's frame here, so a thread's own stack may be nearly full. Any of the
/// program's handlers that ask for an alternate stack without setting one run here too.
const ALTERNATE_STACK: usize = 1 << 20;
/// The handler moves here at once, since the program may set a small alternate stack of its own.
const WORK_STACK: usize = 128 << 10;

/// CPU time that ended threads used after their last samples. The next thread to start carries on
/// their count, so that threads shorter than a period are sampled in proportion.
pub static LEFT_OVER: AtomicU64 = AtomicU64::new(0);

/// Valid when zeroed.
struct Buffers {
    ring: Ring,
    /// The stack being taken, and the last one stored. Only the handler touches them.
    stacks: UnsafeCell<[[Word; MAX_DEPTH]; 2]>,
}

pub struct Sampler {
    /// Guard, alternate stack, guard, work stack, buffers.
    memory: Mapping,
    trigger: Cell<Option<Trigger>>,
    /// The thread's CPU time, or its count of the chosen event, that has been given out as weight.
    accounted: Cell<u64>,
    /// What its first sample takes over from `LEFT_OVER`.
    inherited: Cell<u64>,
    previous_depth: Cell<usize>,
    /// The weights of samples with no room in the ring, and of time in the kernel.
    dropped: AtomicU64,
    system: AtomicU64,
}

impl Sampler {
    const WORK_TOP: usize = GUARD + ALTERNATE_STACK + GUARD + WORK_STACK;

    pub fn new() -> Option<Sampler> {
        let memory = Mapping::anonymous(Self::WORK_TOP + size_of::<Buffers>())?;
        memory.guard(0);
        memory.guard(GUARD + ALTERNATE_STACK);
        Some(Sampler {
            memory,
            trigger: Cell::new(None),

            accounted: Cell::new(0),
            inherited: Cell::new(0),
            previous_depth: Cell::new(0),
            dropped: AtomicU64::new(0),
            system: AtomicU64::new(0),
        })
    }

    fn buffers(&self) -> &Buffers {
        // SAFETY: the mapping ends with zeroed room for them.
        unsafe { &*((self.memory.start + Self::WORK_TOP) as *const Buffers) }
    }

    /// Runs on the thread to be sampled.
    pub fn start(&self, settings: &Settings, inherited_block: bool) {
        signal::admit((self.memory.start + GUARD, ALTERNATE_STACK), inherited_block);
        let inherited = if settings.sample_on.is_none() { LEFT_OVER.swap(0, Relaxed) } else { 0 };
        self.inherited.set(inherited);
        let trigger = Trigger::start(settings, inherited);
        if settings.sample_on.is_none() {
            self.accounted.set(clock::read(libc::CLOCK_THREAD_CPUTIME_ID));
        }
        self.trigger.set(trigger);
    }

    /// Maps the pages that a signal uses on its way to `sample`. Runs on the sampled thread.
    pub fn touch_stacks(&self) {
        const USED: usize = 16 << 10;
        for top in [GUARD + ALTERNATE_STACK, Self::WORK_TOP] {
            for offset in (top - USED..top).step_by(4096) {
                let byte = (self.memory.start + offset) as *mut u8;
                // SAFETY: the byte is in this thread's stack, and keeps its value.
                unsafe { byte.write_volatile(byte.read_volatile()) };
            }
        }
    }

    /// Runs on the sampled thread. Returns false if the sampler's memory is still in use.
    pub fn stop(&self) -> bool {
        if let Some(Trigger::Timer { .. }) = self.trigger.take() {
            let unaccounted = clock::read(libc::CLOCK_THREAD_CPUTIME_ID).saturating_sub(self.accounted.get());
            LEFT_OVER.fetch_add(unaccounted + self.inherited.get(), Relaxed);
        }
        signal::dismiss()
    }

    /// Gives each stack, outermost frame first, with its weight and the tick of its sample, if it has one.
    pub fn drain(&self, last_stack: &mut Vec<Word>, mut each: impl FnMut(&[Word], u64, Option<u64>)) {
        self.buffers().ring.drain(last_stack, |stack, weight, tick| each(stack, weight, Some(tick)));
        for (mark, weight) in [(Mark::Dropped, &self.dropped), (Mark::System, &self.system)] {
            match weight.swap(0, Relaxed) {
                0 => {}
                weight => each(&[Word::mark(mark)], weight, None),
            }
        }
    }

    fn weigh(&self, trigger: &Trigger) -> u64 {
        let total = match trigger {
            Trigger::Counter(events) => trigger::count(events),
            _ => clock::read(libc::CLOCK_THREAD_CPUTIME_ID),
        };
        let unaccounted = total.saturating_sub(self.accounted.get());
        let weight = match *trigger {
            Trigger::Timer { .. } | Trigger::Counter(_) => unaccounted,
            // A period that ends in the kernel sends no signal, so whole periods go missing.
            Trigger::Event { period, .. } => {
                let system = (unaccounted + period / 2).saturating_sub(period) / period * period;
                self.system.fetch_add(system, Relaxed);
                self.accounted.update(|accounted| accounted + system);
                period
            }
        };
        self.accounted.update(|accounted| accounted + weight);
        weight + self.inherited.take()
    }

    /// Runs in the signal handler, on the work stack.
    fn sample(&self, thread: &Thread, registers: Registers) {
        let Some(trigger) = self.trigger.take() else { return };
        let weight = self.weigh(&trigger);
        self.trigger.set(Some(trigger));
        let Buffers { ring, stacks } = self.buffers();
        // SAFETY: only this thread's handler comes here, and the signal is blocked meanwhile.
        let [stack, previous] = unsafe { &mut *stacks.get() };
        let depth = if process::is_paused() {
            stack[0] = Word::mark(Mark::Paused);
            1
        } else {
            capture(thread, registers, stack)
        };
        let stack = &mut stack[..depth];
        stack.reverse();

        let kept =
            stack.iter().zip(&previous[..self.previous_depth.get()]).take_while(|(a, b)| a == b).count();

        if ring.push(weight, clock::ticks(), kept, &stack[kept..]) {
            previous[kept..depth].copy_from_slice(&stack[kept..]);
            self.previous_depth.set(depth);
        } else {
            self.dropped.fetch_add(weight, Relaxed);
            problems::note(Problem::SampleDropped);
        }
        if ring.is_filling() {
            thread.process.writer.hurry();
        }
    }
}

/// Fills `stack`, innermost frame first, and returns its depth. The collector's own frames are left
/// out, and the MPI routine being called is put where its wrapper was.
fn capture(thread: &Thread, registers: Registers, stack: &mut [Word; MAX_DEPTH]) -> usize {
    let mut depth = 0;
    let mut push = |word| {
        stack[depth] = word;
        depth += 1;
        depth
    };
    let mut call = thread.calls.open_call();
    let mut walk = Walk::new(registers);
    let (mut pushed, mut below_wrapper) = (0, false);
    while pushed < MAX_DEPTH - 4
        && let Some(frame) = walk.next()
    {
        if let Some(open) = call.take_if(|open| below_wrapper && frame.stack_pointer > open.frame as u64) {
            pushed = push(Word::routine(open.routine));
        }
        // Going by the first frame above would misplace it when a handler runs on another stack.
        below_wrapper = call.is_some_and(|open| frame.stack_pointer <= open.frame as u64);
        // A return address in no binary is more often garbage than generated code.
        if pushed > 0 && frame.word == Word::mark(Mark::Anonymous) {
            continue;
        }
        if !frame.in_collector {
            pushed = push(frame.word);
        } else if pushed == 0 {
            pushed = push(Word::mark(Mark::Collector));
        }
    }
    if !walk.complete {
        push(Word::mark(Mark::Cut));
    }
    thread.opener().map(push);
    depth
}

/// Runs in the signal handler.
fn on_trigger(context: &libc::ucontext_t) {
    extern "C" fn on_work_stack(context: usize) {
        // SAFETY: `on_trigger` passes its reference.
        let registers = arch::interrupted_registers(unsafe { &*(context as *const libc::ucontext_t) });
        let _errno = KeepErrno::save();
        if let Some(thread @ Thread { sampler: Some(sampler), .. }) = thread::known() {
            problems::contain(|| {
                thread.regions.uncounted(thread, || {
                    sampler.sample(thread, registers);
                    thread.counters.publish_if_stale();
                })
            });
        }
    }
    if let Some(Thread { sampler: Some(sampler), .. }) = thread::known().filter(|_| process::is_measuring()) {
        let top = sampler.memory.start + Sampler::WORK_TOP;
        // SAFETY: the work stack is this thread's, and the signal is blocked while it is in use.
        unsafe { arch::call_on_stack(std::ptr::from_ref(context) as usize, on_work_stack, top) };
    }
}
