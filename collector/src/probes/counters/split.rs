//! Shares a thread's counts between its MPI calls and its computation.
//!
//! A reading costs too much to take at every call. So one is taken at the first boundary of a call after some time
//! has passed, and the counts since the one before are shared by time: if 30% of that interval was spent in calls,
//! they get 30% of its counts. Where calls are few, every boundary has a reading, and the split is exact.

use std::cell::{Cell, RefCell};

use super::layout::{ENABLED, Layout, RUNNING, VALUES};
use crate::store::sum::Sum;
use crate::sys::clock::Ticks;

/// A reading may stand for a burst if it covers between these parts of it.
const CLOSE_ENOUGH: std::ops::Range<f64> = 0.9..1.1;

/// From one reading to the next, the spacing grows by at most one part in this many.
const SLOWEST_GROWTH: u64 = 16;

pub struct Split {
    /// From this moment on, a boundary takes a reading.
    due: Cell<Ticks>,
    last: RefCell<Boundary>,
    /// The share of each count that fell inside MPI calls.
    pub inside: Box<[Sum]>,
    /// The time over which that share was a guess.
    pub mixed: Sum<Ticks>,
}

/// The state at the last boundary that took a reading.
#[derive(Default)]
struct Boundary {
    moment: Ticks,
    /// Since the reading before.
    interval: Ticks,
    time_inside: Ticks,
    spacing: Option<Ticks>,
    counts: Vec<u64>,
    counts_before: Vec<u64>,
}

impl Split {
    pub fn new(layout: &Layout) -> Split {
        Split {
            due: Cell::default(),
            last: RefCell::default(),
            inside: (0..layout.width).map(|_| Sum::default()).collect(),
            mixed: Sum::default(),
        }
    }

    #[inline(always)]
    pub fn is_due(&self, now: Ticks) -> bool {
        now >= self.due.get()
    }

    /// Takes a reading at `now`, when the thread has spent `time_inside` in calls in all. The next is due after
    /// `spacing` times as long as one takes.
    pub fn advance(&self, now: Ticks, time_inside: Ticks, spacing: u64, read: impl FnOnce(&mut [u64])) {
        let Ok(mut last) = self.last.try_borrow_mut() else { return };
        let last = &mut *last;
        std::mem::swap(&mut last.counts, &mut last.counts_before);
        last.counts.resize(self.inside.len(), 0);
        let before = Ticks::now();
        read(&mut last.counts);
        // One slow reading should not blind the next, so the spacing grows only by degrees.
        let spacing = Ticks::now().since(before).max(Ticks(1)) * spacing;
        let spacing =
            last.spacing.map_or(spacing, |earlier| spacing.min(earlier + Ticks(earlier.0 / SLOWEST_GROWTH)));

        let interval = now.since(last.moment).max(Ticks(1));
        let in_calls = time_inside.since(last.time_inside).min(interval);
        let share = in_calls.share_of(interval);
        for ((sum, count), before) in self.inside.iter().zip(&last.counts).zip(&last.counts_before) {
            sum.add((count.saturating_sub(*before) as f64 * share).round() as u64);
        }
        // An even mix is all guesswork, and a sliver of one kind hardly any.
        self.mixed.add(in_calls.min(interval.since(in_calls)) * 2);
        last.moment = now;
        last.interval = interval;
        last.time_inside = time_inside;
        last.spacing = Some(spacing);
        self.due.set(now + spacing);
    }

    /// When the last reading was taken, and its counts at these places.
    pub fn last_counts(&self, places: [usize; 2]) -> Option<(Ticks, [u64; 2])> {
        let last = self.last.try_borrow().ok()?;
        Some((last.moment, [*last.counts.get(places[0])?, *last.counts.get(places[1])?]))
    }

    /// Gives each event's count over the burst that ends now, if the last two readings enclose little else.
    pub fn counts_over(&self, layout: &Layout, begin: Ticks, end: Ticks, mut each: impl FnMut(u64)) {
        let Ok(last) = self.last.try_borrow() else { return };
        let share = end.since(begin).share_of(last.interval);
        if last.moment != end
            || !CLOSE_ENOUGH.contains(&share)
            || last.counts_before.len() != last.counts.len()
        {
            return;
        }
        let passed = |at: usize| last.counts[at].saturating_sub(last.counts_before[at]) as f64;
        for group in &layout.groups {
            let running = passed(group.start + RUNNING);
            let multiplexing = if running > 0.0 { passed(group.start + ENABLED) / running } else { 1.0 };
            for at in group.start + VALUES..group.end {
                each((passed(at) * multiplexing * share) as u64);
            }
        }
    }
}
