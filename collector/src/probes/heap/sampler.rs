//! Chooses allocations by their bytes.
//!
//! Think of all the bytes that a thread allocates as one line, cut into *steps*, with a mark at a random place in each.
//! An allocation with a mark in it is sampled, and stands for one step. One of two steps or more is always sampled, and
//! stands for itself. Either way, what a path's samples stand for is on average what it has allocated.
//!
//! The step is a small part of the live heap. It widens where sampling would else slow the thread.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankscope_format::hashing::scatter;

use super::{mappings, paths};
use crate::sys::clock::{Nanoseconds, Ticks};

/// The least and the greatest step, each as bytes and as one part in so many of the live heap, whichever is more.
const NARROWEST: (u64, u64) = (4 << 10, 2048);
const WIDEST: (u64, u64) = (256 << 10, 256);
/// Sampling may take one part in this many of a thread's time, once it has taken `FREE_OF_CHARGE`.
const BUDGET: u64 = 100;
const FREE_OF_CHARGE: Nanoseconds = Nanoseconds(20_000_000);
/// The step is set anew after this many samples.
const ROUND: u64 = 32;

static WIDEST_SO_FAR: AtomicU64 = AtomicU64::new(0);

struct Sampler {
    /// The bytes up to and with the next mark. It is 0 until the thread's first allocation.
    to_mark: Cell<u64>,
    step: Cell<u64>,
    /// Where in its step that mark is, as a fraction of 2³².
    place: Cell<u32>,
    /// The step that would keep within the budget.
    affordable: Cell<u64>,
    samples: Cell<u64>,
    cost: Cell<Nanoseconds>,
    /// When the round began, and the cost until then.
    round: Cell<(Nanoseconds, Nanoseconds)>,
}

zeroed_thread_local!(fn own() -> Sampler, "rankscope_heap");

/// Whether an allocation of this size needs no more attention.
#[inline(always)]
pub fn passes(size: u64) -> bool {
    let to_mark = own().to_mark.get();
    if size < to_mark {
        own().to_mark.set(to_mark - size);
    }
    size < to_mark
}

impl Sampler {
    /// Marks at one place in each step would fall in step with a loop.
    fn gap(&self) -> u64 {
        let place = (scatter(Ticks::now().0) >> u32::BITS) as u32;
        let bytes = |place: u32| ((u128::from(place) * u128::from(self.step.get())) >> u32::BITS) as u64;
        self.step.get() - bytes(self.place.replace(place)) + bytes(place)
    }

    fn set_step(&self) {
        // Mappings are not sampled, and are often far larger than what is used of them.
        let live = paths::live().saturating_sub(mappings::bytes());
        let bound = |(bytes, parts): (u64, u64)| bytes.max(live / parts);
        let step = self.affordable.get().clamp(bound(NARROWEST), bound(WIDEST));
        let old = self.step.replace(step);
        // The way to the next mark stretches along.
        self.to_mark.set(match old {
            0 => self.gap() - step + 1,
            _ => ((u128::from(self.to_mark.get()) * u128::from(step) / u128::from(old)) as u64).max(1),
        });
        if step > WIDEST_SO_FAR.load(Relaxed) {
            WIDEST_SO_FAR.store(step, Relaxed);
        }
    }
}

/// The bytes that an allocation which did not pass stands for. That may be none.
pub fn weigh(size: u64) -> u64 {
    let sampler = own();
    // With nothing measured, even reading the clock may be forbidden.
    if !crate::state::mode::is_measuring() {
        sampler.to_mark.set(WIDEST.0);
        return 0;
    }
    if sampler.step.get() == 0 {
        sampler.set_step();
    }
    let step = sampler.step.get();
    let mut bytes = size;
    if size < 2 * step {
        let mut mark = sampler.to_mark.get();
        bytes = 0;
        while mark <= size {
            mark += sampler.gap();
            bytes += step;
        }
        sampler.to_mark.set(mark - size);
    }
    sampler.set_step();
    bytes
}

/// A sample has taken this stretch of the monotonic clock.
pub fn charge(taking: Range<Nanoseconds>) {
    let sampler = own();
    sampler.cost.update(|cost| cost + taking.end.since(taking.start));
    sampler.samples.update(|samples| samples + 1);
    if !sampler.samples.get().is_multiple_of(ROUND) {
        return;
    }
    let (began, cost_before) = sampler.round.replace((taking.end, sampler.cost.get()));
    if sampler.cost.get() > FREE_OF_CHARGE {
        let share = sampler.cost.get().since(cost_before).0 as f64 / taking.end.since(began).0.max(1) as f64;
        sampler.affordable.set((sampler.step.get() as f64 * share * BUDGET as f64) as u64);
    }
}

pub fn widest_step() -> u64 {
    WIDEST_SO_FAR.load(Relaxed)
}
