//! What each call path has allocated, what it holds, and what it held when the heap was greatest.
//!
//! Copying every path's bytes at each new peak would make a growing heap slow. So peaks are numbered, and a path looks
//! at that number before it changes: if there has been a peak since its last change, it held then what it holds now.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rankscope_format::records::{HeapPath, Mark};

use crate::stacks::word::Word;
use crate::store::interned::Interned;

/// Once the stacks hold this many words, a new one keeps only its innermost frames.
const MOST_WORDS: usize = 2_000_000;
const KEPT_FRAMES: usize = 3;
/// The profile is brought up to date when the heap passes what it holds by so many bytes, and one part in so many.
const MOST_UNRECORDED: (u64, u64) = (8 << 20, 8);

static PATHS: Interned<Box<[Word]>, Path> = Interned::new();
static WORDS: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicU64 = AtomicU64::new(0);
static PEAK: AtomicU64 = AtomicU64::new(0);
static PEAK_NUMBER: AtomicU64 = AtomicU64::new(0);
static RECORDED_PEAK: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Path {
    live: AtomicU64,
    /// The latest peak as of its last change, and what it held then.
    peak_number: AtomicU64,
    at_peak: AtomicU64,
    allocated: AtomicU64,
    allocations: AtomicU64,
    /// Only the recorder touches this.
    recorded: Cell<Option<(u32, HeapPath)>>,
}

// SAFETY: see `recorded`. The rest is atomic.
unsafe impl Sync for Path {}

/// `stack` runs outermost first.
pub fn of(stack: &[Word]) -> &'static Path {
    if let Some(known) = PATHS.get(stack) {
        return &known.value;
    }
    let mut stack = stack.to_vec();
    if WORDS.load(Relaxed) > MOST_WORDS && stack.len() > KEPT_FRAMES {
        stack.splice(..stack.len() - KEPT_FRAMES, [Word::mark(Mark::Cut)]);
    } else {
        WORDS.fetch_add(stack.len(), Relaxed);
    }
    &PATHS.insert(stack.into(), Path::default()).value
}

impl Path {
    /// An allocation of `size` stands for `bytes`, and so for as many allocations as would make those.
    pub fn count_allocation(&self, bytes: u64, size: u64) {
        self.allocated.fetch_add(bytes, Relaxed);
        self.allocations.fetch_add(bytes * HeapPath::PARTS_OF_AN_ALLOCATION / size.max(1), Relaxed);
    }

    fn note_peak(&self) {
        let latest = PEAK_NUMBER.load(Relaxed);
        if self.peak_number.swap(latest, Relaxed) != latest {
            self.at_peak.store(self.live.load(Relaxed), Relaxed);
        }
    }

    pub fn grow(&self, bytes: u64) {
        self.note_peak();
        self.live.fetch_add(bytes, Relaxed);
        let live = LIVE.fetch_add(bytes, Relaxed) + bytes;
        if PEAK.fetch_max(live, Relaxed) < live {
            PEAK_NUMBER.fetch_add(1, Relaxed);
        }
    }

    pub fn shrink(&self, bytes: u64) {
        self.note_peak();
        self.live.fetch_sub(bytes, Relaxed);
        LIVE.fetch_sub(bytes, Relaxed);
    }

    fn totals(&self, stack: u32) -> HeapPath {
        let live = self.live.load(Relaxed);
        let has_changed_since_peak = self.peak_number.load(Relaxed) == PEAK_NUMBER.load(Relaxed);
        HeapPath {
            stack,
            live,
            at_peak: if has_changed_since_peak { self.at_peak.load(Relaxed) } else { live },
            allocated: self.allocated.load(Relaxed),
            allocations: self.allocations.load(Relaxed),
        }
    }
}

pub fn live() -> u64 {
    LIVE.load(Relaxed)
}

/// It is true for one caller at each such growth.
pub fn has_outgrown_the_profile() -> bool {
    let peak = PEAK.load(Relaxed);
    let recorded = RECORDED_PEAK.load(Relaxed);
    let (bytes, parts) = MOST_UNRECORDED;
    peak > recorded + bytes.max(recorded / parts) && RECORDED_PEAK.swap(peak, Relaxed) == recorded
}

/// Those that have changed since the last time, each with its own number. Only the recorder calls this.
pub fn drain(mut stack_id: impl FnMut(&[Word]) -> u32) -> Vec<(u32, HeapPath)> {
    static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);
    RECORDED_PEAK.store(PEAK.load(Relaxed), Relaxed);
    let mut changed = Vec::new();
    for entry in PATHS.iter() {
        let recorded = entry.value.recorded.get();
        let (number, stack) = match recorded {
            Some((number, totals)) => (number, totals.stack),
            None => (NEXT_NUMBER.fetch_add(1, Relaxed) as u32, stack_id(&entry.key)),
        };
        let now = (number, entry.value.totals(stack));
        if entry.value.recorded.replace(Some(now)) != Some(now) {
            changed.push(now);
        }
    }
    changed
}

/// Only in a forked child.
pub fn reset() {
    PATHS.forget();
    WORDS.store(0, Relaxed);
    for bytes in [&LIVE, &PEAK, &RECORDED_PEAK] {
        bytes.store(0, Relaxed);
    }
}
