//! Chooses the bursts that a run with no trace records, so that its profile stays small however long it is.
//!
//! The first bursts are all recorded. After those, a short row of them is recorded whenever the run has grown by
//! half, then once a minute, and at last whenever it has grown by a quarter. In between, only the long ones are, and the starts of those of rare kinds.

use std::cell::{Cell, RefCell};

use rankscope_format::events::{LANDMARKS_OF_A_KIND, LONG_BURST};
use rustc_hash::FxHashMap;

use super::raw::Span;
use crate::stacks::sites::Caller;
use crate::sys::clock::{Nanoseconds, Scale, Ticks};

const FIRST_ROW: u32 = 20_000;
const LATER_ROW: u32 = 1000;
const BETWEEN_ROWS: Nanoseconds = Nanoseconds::seconds(60);
/// Later kinds of burst make no landmarks.
const MOST_KINDS: usize = 1024;

pub struct Selection {
    long_burst: Cell<Ticks>,
    between_rows: Cell<Ticks>,
    began: Cell<Ticks>,
    head_start: Cell<Ticks>,
    left_in_row: Cell<u32>,
    next_row: Cell<Ticks>,
    /// By the calls around them.
    counts: RefCell<FxHashMap<(Caller, Caller), usize>>,
    /// The time in bursts that were left out since the last that was not.
    pub skipped: Cell<Ticks>,
}

impl Selection {
    pub fn new() -> Selection {
        Selection {
            long_burst: Cell::default(),
            between_rows: Cell::default(),
            began: Cell::default(),
            head_start: Cell::default(),
            left_in_row: Cell::new(FIRST_ROW),
            next_row: Cell::default(),
            counts: RefCell::default(),
            skipped: Cell::default(),
        }
    }

    pub fn calibrate(&self, scale: Scale, head_start: Nanoseconds) {
        self.head_start.set(scale.ticks(head_start));
        self.began.set(Ticks::now());
        self.long_burst.set(scale.ticks(Nanoseconds(LONG_BURST)));
        self.between_rows.set(scale.ticks(BETWEEN_ROWS));
    }

    /// Counts a burst between two calls, and returns whether such are still rare.
    pub fn is_rare(&self, from: Caller, to: Caller) -> bool {
        let Ok(mut counts) = self.counts.try_borrow_mut() else { return false };
        if counts.len() == MOST_KINDS && !counts.contains_key(&(from, to)) || counts.try_reserve(1).is_err() {
            return false;
        }
        let count = counts.entry((from, to)).or_default();
        *count += 1;
        *count <= LANDMARKS_OF_A_KIND
    }

    pub fn keeps(&self, burst: Span) -> bool {
        if self.left_in_row.get() == 0 && burst.end >= self.next_row.get() {
            self.left_in_row.set(LATER_ROW);
        }
        if let Some(left) = self.left_in_row.get().checked_sub(1) {
            self.left_in_row.set(left);
            let age = burst.end.since(self.began.get()) + self.head_start.get();
            let pause = Ticks(age.0 / 2).min(self.between_rows.get()).max(Ticks(age.0 / 4));
            self.next_row.set(burst.end + pause);
            return true;
        }
        let length = burst.end.since(burst.begin);
        if length < self.long_burst.get() {
            self.skipped.update(|skipped| skipped + length);
            return false;
        }
        true
    }
}
