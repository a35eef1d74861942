//! A thread's counts, less those of the collector's own work.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use crate::counters::CpuClock;
use crate::modules;
use crate::tally::Sum;
use crate::thread::Thread;

/// Zeros that have been written, so that using them brings no page fault.
pub fn touched_sums(width: usize) -> Box<[Sum]> {
    let sums: Box<[Sum]> = (0..width).map(|_| Sum::default()).collect();
    std::hint::black_box(&sums).iter().for_each(|sum| sum.set(0));
    sums
}

/// What the sampler's signal handler has added to the counts.
pub struct Overhead {
    counts: Box<[Sum]>,
    changes: Sum,
    /// The handler's room for two readings.
    scratch: Cell<Vec<u64>>,
}

impl Overhead {
    pub fn new(thread: &Thread) -> Overhead {
        // A fault on the way into the handler would come before its first reading.
        static OWN_CODE: Once = Once::new();
        OWN_CODE.call_once(modules::touch_collector);
        thread.sampler.as_ref().inspect(|sampler| sampler.touch_stacks());
        let width = thread.process.layout.width;
        let mut scratch = vec![0; 2 * width];
        scratch.chunks_mut(width).for_each(|reading| thread.counters.read(reading));
        Overhead { counts: touched_sums(width), changes: Sum::default(), scratch: Cell::new(scratch) }
    }

    /// Runs in the signal handler.
    pub fn measure(&self, thread: &Thread, work: impl FnOnce()) {
        let mut scratch = self.scratch.take();
        let (before, after) = scratch.split_at_mut(self.counts.len());
        thread.counters.read(before);
        work();
        thread.counters.read(after);
        for ((sum, before), after) in self.counts.iter().zip(&*before).zip(&*after) {
            sum.add(after.saturating_sub(*before));
        }
        self.changes.add(1);
        self.scratch.set(scratch);
    }
}

pub struct Meter {
    cpu: CpuClock,
    /// The latest reading and the one before, less the overhead.
    reading: Vec<u64>,
    previous: Vec<u64>,
    /// All that `advance` has seen pass.
    totals: Vec<u64>,
}

impl Meter {
    pub fn new(thread: &Thread) -> Meter {
        thread.counters.expect_reads();
        let zeros = || vec![0; thread.process.layout.width];
        Meter {
            cpu: CpuClock::new(thread.process.origin.scale()),
            reading: zeros(),
            previous: zeros(),
            totals: zeros(),
        }
    }

    pub fn totals(&self) -> &[u64] {
        &self.totals
    }

    #[inline]
    fn read(&mut self, thread: &Thread, overhead: &Overhead, now: u64) {
        loop {
            let changes = overhead.changes.get();
            compiler_fence(SeqCst);
            thread.counters.read_often(&mut self.reading, now, &mut self.cpu);
            for (count, overhead) in self.reading.iter_mut().zip(&overhead.counts) {
                *count = count.saturating_sub(overhead.get());
            }
            compiler_fence(SeqCst);
            if overhead.changes.get() == changes {
                return;
            }
        }
    }

    /// Adds the counts since the last reading to the totals, and to `sums`.
    #[inline]
    pub fn advance(&mut self, thread: &Thread, overhead: &Overhead, now: u64, sums: Option<&[Sum]>) {
        self.read(thread, overhead, now);
        let counts = self.reading.iter().zip(&mut self.previous).zip(&mut self.totals);
        for (at, ((reading, previous), total)) in counts.enumerate() {
            let passed = reading.saturating_sub(*previous);
            *previous += passed;
            *total += passed;
            sums.inspect(|sums| sums[at].add(passed));
        }
    }

    /// Gives the counts since the last reading to nobody.
    #[cold]
    pub fn skip(&mut self, thread: &Thread, overhead: &Overhead, now: u64) {
        self.read(thread, overhead, now);
        self.previous.copy_from_slice(&self.reading);
    }
}
