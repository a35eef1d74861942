//! Whether events are recorded now: in the measured part of the run, and only between `trace_start` and
//! `trace_stop` if the user asked for that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::state::mode;

static MARKED: AtomicBool = AtomicBool::new(false);
static OPEN: AtomicBool = AtomicBool::new(false);

pub fn start(marked: bool) {
    MARKED.store(marked, Relaxed);
    OPEN.store(false, Relaxed);
}

#[inline(always)]
pub fn is_open() -> bool {
    OPEN.load(Relaxed)
}

#[inline(always)]
pub fn is_marked() -> bool {
    MARKED.load(Relaxed)
}

pub fn set_marked(marked: bool) {
    MARKED.store(marked, Relaxed);
}

/// Returns the new state, if it has changed.
pub fn update() -> Option<bool> {
    let open = mode::is_in_window() && is_marked();
    (OPEN.swap(open, Relaxed) != open).then_some(open)
}
