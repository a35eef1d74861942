//! Counts what could not be measured.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use rankscope_format::records::Problem;

static COUNTS: [AtomicU64; Problem::ALL.len()] = [const { AtomicU64::new(0) }; _];

#[cold]
pub fn note(problem: Problem) {
    COUNTS[problem as usize].fetch_add(1, Relaxed);
}

pub(crate) fn count(problem: Problem) -> u64 {
    COUNTS[problem as usize].load(Relaxed)
}

pub(crate) fn counts() -> Vec<(Problem, u64)> {
    Problem::ALL.iter().map(|&problem| (problem, count(problem))).filter(|&(_, count)| count > 0).collect()
}

/// A forked child starts with none.
pub(crate) fn reset() {
    for count in &COUNTS {
        count.store(0, Relaxed);
    }
}
