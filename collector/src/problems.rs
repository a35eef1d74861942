//! Counts what could not be measured, and contains the collector's own faults.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rankscope_format::records::Problem;

static COUNTS: [AtomicU64; Problem::ALL.len()] = [const { AtomicU64::new(0) }; _];

/// May run in a signal handler.
#[cold]
pub fn note(problem: Problem) {
    COUNTS[problem as usize].fetch_add(1, Relaxed);
}

pub(crate) fn counts() -> Vec<(Problem, u64)> {
    let all = Problem::ALL.iter().map(|&problem| (problem, COUNTS[problem as usize].load(Relaxed)));
    all.filter(|&(_, count)| count > 0).collect()
}

pub(crate) fn reset() {
    COUNTS.iter().for_each(|count| count.store(0, Relaxed));
}

/// Runs the collector's work so that a panic in it stops the measuring, not the program.
#[inline(always)]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| fault()).ok()
}

#[cold]
fn fault() {
    note(Problem::CollectorFault);
    crate::process::stop_measuring();
}
