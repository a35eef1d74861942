//! A thread's counts, less those of the collector's own work.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use crate::probes::counters::{Counters, CpuClock};
use crate::stacks::image::Image;
use crate::store::sum::Sum;
use crate::sys::clock::{Scale, Ticks};
use crate::sys::signal_stack;

/// Zeros that have been written, so that using them brings no page fault.
pub fn touched_sums(width: usize) -> Box<[Sum]> {
    let sums: Box<[Sum]> = (0..width).map(|_| Sum::default()).collect();
    for sum in std::hint::black_box(&sums) {
        sum.set(0);
    }
    sums
}

/// What the collector's signal handler has added to the counts.
pub struct Overhead {
    counts: Box<[Sum]>,
    changes: Sum,
    /// The handler's room for its two readings.
    before: RefCell<Vec<u64>>,
    after: RefCell<Vec<u64>>,
}

impl Overhead {
    pub fn new(counters: &Counters) -> Overhead {
        // A fault on the way into the handler would come before its first reading.
        static CODE_IS_MAPPED: AtomicBool = AtomicBool::new(false);
        if !CODE_IS_MAPPED.swap(true, Relaxed)
            && let Some(own) = Image::around(touched_sums as *const () as usize)
        {
            own.touch_code();
        }
        signal_stack::touch();
        let reading = || {
            let mut counts = vec![0; counters.layout.width];
            counters.read(&mut counts);
            RefCell::new(counts)
        };
        let counts = touched_sums(counters.layout.width);
        Overhead { counts, changes: Sum::default(), before: reading(), after: reading() }
    }

    pub fn begin(&self, counters: &Counters) {
        counters.read(&mut self.before.borrow_mut());
    }

    pub fn end(&self, counters: &Counters) {
        let mut after = self.after.borrow_mut();
        counters.read(&mut after);
        for ((sum, before), after) in self.counts.iter().zip(&*self.before.borrow()).zip(&*after) {
            sum.add(after.saturating_sub(*before));
        }
        self.changes.add(1);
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
    pub fn new(counters: &Counters, scale: Scale) -> Meter {
        counters.expect_reads();
        let zeros = || vec![0; counters.layout.width];
        Meter { cpu: CpuClock::new(scale), reading: zeros(), previous: zeros(), totals: zeros() }
    }

    pub fn totals(&self) -> &[u64] {
        &self.totals
    }

    /// It reads again if the handler came in between.
    #[inline]
    fn read(&mut self, counters: &Counters, overhead: &Overhead, now: Ticks) {
        loop {
            let changes = overhead.changes.get();
            compiler_fence(SeqCst);
            counters.read_often(&mut self.reading, now, &mut self.cpu);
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
    pub fn advance(&mut self, counters: &Counters, overhead: &Overhead, now: Ticks, sums: Option<&[Sum]>) {
        self.read(counters, overhead, now);
        let counts = self.reading.iter().zip(&mut self.previous).zip(&mut self.totals);
        for (at, ((reading, previous), total)) in counts.enumerate() {
            let passed = reading.saturating_sub(*previous);
            *previous += passed;
            *total += passed;
            if let Some(sums) = sums {
                sums[at].add(passed);
            }
        }
    }

    /// Gives the counts since the last reading to nobody.
    #[cold]
    pub fn skip(&mut self, counters: &Counters, overhead: &Overhead, now: Ticks) {
        self.read(counters, overhead, now);
        self.previous.copy_from_slice(&self.reading);
    }
}
