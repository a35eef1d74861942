//! Time. The hot path reads ticks, which become nanoseconds only at a checkpoint.
//! All of it may run in a signal handler.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::arch;

static USE_CYCLE_COUNTER: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn ticks() -> u64 {
    if USE_CYCLE_COUNTER.load(Relaxed) { arch::cycle_counter() } else { read(libc::CLOCK_MONOTONIC) }
}

/// Nanoseconds, or 0 for the CPU clock of a thread that has ended.
pub fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn timespec(nanoseconds: u64) -> libc::timespec {
    libc::timespec { tv_sec: (nanoseconds / 1_000_000_000) as _, tv_nsec: (nanoseconds % 1_000_000_000) as _ }
}

/// The same moment on both clocks.
#[derive(Clone, Copy)]
pub struct Moment {
    pub ticks: u64,
    pub nanoseconds: u64,
}

impl Moment {
    /// Chooses the clock, so it comes before any other reading.
    pub fn first() -> Moment {
        USE_CYCLE_COUNTER.store(arch::cycle_counter_is_invariant(), Relaxed);
        Moment::now()
    }

    /// Takes the tightest of three tries, since an interrupt may part the two readings.
    pub fn now() -> Moment {
        let attempt = || {
            let (before, nanoseconds, after) = (ticks(), read(libc::CLOCK_MONOTONIC), ticks());
            (after.wrapping_sub(before), Moment { ticks: before.midpoint(after), nanoseconds })
        };
        [attempt(), attempt(), attempt()].into_iter().min_by_key(|&(gap, _)| gap).expect("three tries").1
    }

    /// The length of a tick, measured from this moment until now.
    pub fn scale(self) -> Scale {
        let now = Moment::now();
        Scale(
            (now.nanoseconds - self.nanoseconds).max(1) as f64
                / now.ticks.saturating_sub(self.ticks).max(1) as f64,
        )
    }
}

/// Nanoseconds per tick.
#[derive(Clone, Copy)]
pub struct Scale(f64);

impl Scale {
    #[inline(always)]
    pub fn nanoseconds(self, ticks: u64) -> u64 {
        (ticks as i64 as f64 * self.0 + 0.5) as i64 as u64
    }

    pub fn ticks(self, nanoseconds: u64) -> u64 {
        (nanoseconds as f64 / self.0) as u64
    }
}
