//! Time. The hot path reads ticks, which become nanoseconds only at a checkpoint.

use std::ops::{Add, Mul};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use rankscope_format::units::Nanoseconds;

use super::arch;

static USE_CYCLE_COUNTER: AtomicBool = AtomicBool::new(false);

next! {
    in_libc CLOCK_GETTIME = c"clock_gettime" as fn(libc::clockid_t, *mut libc::timespec) -> i32;
}

/// A moment or a length of time, on the fastest clock that the machine has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

impl Ticks {
    pub const ZERO: Ticks = Ticks(0);
    pub const NEVER: Ticks = Ticks(u64::MAX);

    #[inline(always)]
    pub fn now() -> Ticks {
        #[cold]
        #[inline(never)]
        fn by_system() -> u64 {
            monotonic().0
        }
        Ticks(if USE_CYCLE_COUNTER.load(Relaxed) { arch::cycle_counter() } else { by_system() })
    }

    pub fn are_cycles() -> bool {
        USE_CYCLE_COUNTER.load(Relaxed)
    }

    /// The same as `now`, where ticks are known to be cycles.
    #[inline(always)]
    pub fn cycles_now() -> Ticks {
        Ticks(arch::cycle_counter())
    }

    /// The time from `earlier` to this moment, or zero if that is in fact later.
    #[inline(always)]
    pub fn since(self, earlier: Ticks) -> Ticks {
        Ticks(self.0.saturating_sub(earlier.0))
    }

    pub fn share_of(self, whole: Ticks) -> f64 {
        self.0 as f64 / whole.0 as f64
    }
}

impl Add for Ticks {
    type Output = Ticks;

    #[inline(always)]
    fn add(self, other: Ticks) -> Ticks {
        Ticks(self.0.wrapping_add(other.0))
    }
}

impl Mul<u64> for Ticks {
    type Output = Ticks;

    fn mul(self, factor: u64) -> Ticks {
        Ticks(self.0.saturating_mul(factor))
    }
}

fn nanoseconds(time: libc::timespec) -> Nanoseconds {
    Nanoseconds::seconds(time.tv_sec as u64) + Nanoseconds(time.tv_nsec as u64)
}

pub(crate) fn timespec(time: Nanoseconds) -> libc::timespec {
    let second = Nanoseconds::SECOND.0;
    libc::timespec { tv_sec: (time.0 / second) as _, tv_nsec: (time.0 % second) as _ }
}

/// Zero for the CPU clock of a thread that has ended.
pub(crate) fn read(clock: libc::clockid_t) -> Nanoseconds {
    let mut time = timespec(Nanoseconds::ZERO);
    // SAFETY: `time` is a valid place for the result.
    let _ = unsafe { syscall!(SYS_clock_gettime, clock, &raw mut time) };
    nanoseconds(time)
}

/// The C library reads this clock with no system call.
#[inline(never)]
pub fn monotonic() -> Nanoseconds {
    let mut time = timespec(Nanoseconds::ZERO);
    // SAFETY: `time` is a valid place for the result.
    unsafe { CLOCK_GETTIME.get()(libc::CLOCK_MONOTONIC, &raw mut time) };
    nanoseconds(time)
}

pub(crate) fn thread_cpu_time() -> Nanoseconds {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The clock of any thread's CPU time, as `MAKE_THREAD_CPUCLOCK` in the kernel's `posix-timers_types.h` forms it.
pub(crate) fn cpu_clock_of(thread_id: i32) -> libc::clockid_t {
    const PER_THREAD: i32 = 4;
    const SCHEDULER_TIME: i32 = 2;
    !thread_id << 3 | PER_THREAD | SCHEDULER_TIME
}

/// CPU timers expire only this often.
pub(crate) fn kernel_tick() -> Nanoseconds {
    let mut resolution = timespec(Nanoseconds::ZERO);
    // SAFETY: `resolution` is a valid place for the result.
    let _ = unsafe { syscall!(SYS_clock_getres, libc::CLOCK_MONOTONIC_COARSE, &raw mut resolution) };
    nanoseconds(resolution)
}

/// Comes before any reading of ticks that counts.
pub(crate) fn choose() {
    // Valgrind hides that flag. Its times mean little, and its counts of instructions should be those of a real run.
    USE_CYCLE_COUNTER.store(arch::cycle_counter_is_invariant() || super::checkers::under_valgrind(), Relaxed);
}

/// The same moment on both clocks.
#[derive(Clone, Copy)]
pub struct Moment {
    pub ticks: Ticks,
    pub monotonic: Nanoseconds,
}

impl Moment {
    /// Takes the tightest of three tries, since an interrupt may part the two readings.
    pub fn now() -> Moment {
        super::injection::step();
        let attempt = || {
            let before = Ticks::now();
            let monotonic = monotonic();
            let after = Ticks::now();
            (after.since(before), Moment { ticks: Ticks(before.0.midpoint(after.0)), monotonic })
        };
        [attempt(), attempt(), attempt()].into_iter().min_by_key(|&(gap, _)| gap).expect("three tries").1
    }

    /// The length of a tick, measured from this moment until now.
    pub fn scale(self) -> Scale {
        let now = Moment::now();
        let nanoseconds = now.monotonic.since(self.monotonic).0.max(1);
        Scale::of(Nanoseconds(nanoseconds), now.ticks.since(self.ticks))
    }
}

/// Nanoseconds per tick, in fixed point. A trace converts two moments for each call, and floating point is slower.
#[derive(Clone, Copy)]
pub struct Scale(i64);

impl Scale {
    const FRACTION_BITS: u32 = 44;
    const ONE: f64 = (1u64 << Scale::FRACTION_BITS) as f64;

    fn of(time: Nanoseconds, ticks: Ticks) -> Scale {
        Scale((time.0 as f64 / ticks.0.max(1) as f64 * Scale::ONE) as i64)
    }

    #[inline(always)]
    pub fn nanoseconds(self, ticks: Ticks) -> Nanoseconds {
        const HALF: i128 = 1 << (Scale::FRACTION_BITS - 1);
        let exact = i128::from(ticks.0 as i64) * i128::from(self.0);
        Nanoseconds(((exact + HALF) >> Scale::FRACTION_BITS) as u64)
    }

    pub fn ticks(self, time: Nanoseconds) -> Ticks {
        Ticks((time.0 as f64 * Scale::ONE / self.0 as f64) as u64)
    }
}

#[test]
fn a_year_of_ticks_is_right_to_ten_microseconds_on_a_quick_clock_and_a_slow_one() {
    const YEAR: u64 = 365 * 24 * 3600;
    for hertz in [3_000_000_000, 25_000_000, 1_000_000] {
        let scale = Scale::of(Nanoseconds::SECOND, Ticks(hertz));
        assert_eq!(scale.nanoseconds(Ticks(hertz)), Nanoseconds::SECOND);
        assert!(scale.nanoseconds(Ticks(YEAR * hertz)).0.abs_diff(Nanoseconds::seconds(YEAR).0) < 10_000);
        assert_eq!(scale.ticks(Nanoseconds::SECOND), Ticks(hertz));
    }
}
