//! How far a long step has come, for whoever wants to show it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

static STEP: Mutex<(&str, u64)> = Mutex::new(("", 0));
static DONE: AtomicU64 = AtomicU64::new(0);

/// `total` is 0 where it is not known.
pub fn begin(step: &'static str, total: u64) {
    DONE.store(0, Relaxed);
    *STEP.lock().unwrap_or_else(PoisonError::into_inner) = (step, total);
}

pub(crate) fn advance(amount: u64) {
    DONE.fetch_add(amount, Relaxed);
}

/// `reading, 45%`.
pub fn describe() -> String {
    match *STEP.lock().unwrap_or_else(PoisonError::into_inner) {
        (step, 0) => step.into(),
        (step, total) => format!("{step}, {}%", 100 * DONE.load(Relaxed).min(total) / total),
    }
}
