//! A long run takes fewer samples as it goes on. Each stands for the CPU time since the last, so no time is lost.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rankscope_format::settings::USUAL_SAMPLE_RATE;

use crate::state::process::Process;
use crate::sys::clock::Nanoseconds;

/// After each so long, one more tick is left out between two samples. The first hour then has 80,000 of a thread.
const STEP: Nanoseconds = Nanoseconds::seconds(240);
const MOST_LEFT_OUT: u64 = 15;

static LEFT_OUT: AtomicU32 = AtomicU32::new(0);

pub fn ticks_left_out() -> u32 {
    LEFT_OUT.load(Relaxed)
}

/// Whoever chooses a rate or a trace gets every sample.
pub fn update(process: &Process) {
    if process.settings.sample_rate == USUAL_SAMPLE_RATE && process.settings.trace.is_none() {
        LEFT_OUT.store((process.seniority().0 / STEP.0).min(MOST_LEFT_OUT) as u32, Relaxed);
    }
}

pub fn reset() {
    LEFT_OUT.store(0, Relaxed);
}
