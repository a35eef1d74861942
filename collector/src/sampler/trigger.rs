//! What makes the kernel signal a thread as it runs. Neither kind fires while the thread sleeps,
//! so no system call is interrupted.

use perf_event_open_sys::bindings as perf;
use rankscope_format::records::Problem;
use rankscope_format::settings::{EventCode, PerfEvent, Settings};

use super::signal::{SIGNAL, TIMER_COOKIE};
use crate::descriptors::Descriptor;
use crate::{clock, counters, problems};

/// A timer that is due as it is set fires at once, in the collector's own code.
const SOONEST: u64 = 50_000;

pub enum Trigger {
    /// Runs on the thread's CPU time, user and system, and expires only on the kernel's tick.
    Timer { _timer: Timer },
    /// A user-only perf event. Each signal stands for one period.
    Event { period: u64, _event: Descriptor },
    /// The event that the user chose, on each kind of core. A signal stands for its count since the last.
    Counter(Vec<Descriptor>),
}

impl Trigger {
    /// Starts signalling the calling thread, with `elapsed` of its first period gone.
    pub fn start(settings: &Settings, elapsed: u64) -> Option<Trigger> {
        if let Some(event) = &settings.sample_on {
            let counter = sample_on(event, settings.sample_rate);
            if counter.is_none() {
                problems::note(Problem::EventNotSampled);
            }
            return counter.map(Trigger::Counter);
        }
        let period = 1_000_000_000 / u64::from(settings.sample_rate);
        if period < kernel_tick() {
            let mut attributes = perf::perf_event_attr {
                type_: perf::PERF_TYPE_SOFTWARE,
                config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
                ..Default::default()
            };
            attributes.__bindgen_anon_1.sample_period = period;
            match counters::open(attributes, false, None).ok().filter(signal_on_overflow) {
                Some(event) => return Some(Trigger::Event { period, _event: event }),
                None => problems::note(Problem::RateLimited),
            }
        }
        let timer = Timer::start(period, period.saturating_sub(elapsed).max(SOONEST));
        if timer.is_none() {
            problems::note(Problem::ThreadNotSampled);
        }
        timer.map(|timer| Trigger::Timer { _timer: timer })
    }
}

fn sample_on(event: &PerfEvent, rate: u32) -> Option<Vec<Descriptor>> {
    /// Faults come in bursts, which a period that the kernel adapts would chase. A prime keeps
    /// out of step with loops.
    const SOFTWARE_PERIOD: u64 = 101;
    let open = |code: &EventCode| {
        let (mut attributes, adapts) = (counters::attributes_of(code), code.kind != perf::PERF_TYPE_SOFTWARE);
        attributes.set_freq(adapts.into());
        attributes.__bindgen_anon_1.sample_period = if adapts { rate.into() } else { SOFTWARE_PERIOD };
        counters::open(attributes, false, None).ok().filter(signal_on_overflow)
    };
    counters::suits_this_cpu(event).then(|| event.codes.iter().map(open).collect())?
}

/// May run in a signal handler.
pub fn count(events: &[Descriptor]) -> u64 {
    let read = |number: i32| {
        let mut count = 0u64;
        // SAFETY: the buffer has 8 bytes. The raw call is no cancellation point.
        unsafe { libc::syscall(libc::SYS_read, number, &raw mut count, 8) };
        count
    };
    events.iter().filter_map(Descriptor::number).map(read).sum()
}

fn kernel_tick() -> u64 {
    let mut resolution = clock::timespec(0);
    // SAFETY: `resolution` is a valid place for the result.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut resolution) };
    resolution.tv_nsec as u64
}

fn signal_on_overflow(event: &Descriptor) -> bool {
    const F_SETSIG: i32 = 10;
    const F_SETOWN_EX: i32 = 15;
    const F_OWNER_TID: i32 = 0;
    // SAFETY: the descriptor is ours, and the array has the layout of `struct f_owner_ex`.
    event.number().is_some_and(|number| unsafe {
        libc::fcntl(number, F_SETOWN_EX, &[F_OWNER_TID, thread_id()]) == 0
            && libc::fcntl(number, F_SETSIG, SIGNAL) == 0
            && libc::fcntl(number, libc::F_SETFL, libc::O_ASYNC) == 0
    })
}

pub fn thread_id() -> i32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// The kernel's id of a POSIX timer. glibc's wrappers would need `librt` before 2.34.
pub struct Timer(i32);

impl Timer {
    fn start(period: u64, first: u64) -> Option<Timer> {
        // SAFETY: zero is valid in every field.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread_id();
        event.sigev_signo = SIGNAL;
        event.sigev_value.sival_ptr = TIMER_COOKIE as _;
        let times =
            libc::itimerspec { it_interval: clock::timespec(period), it_value: clock::timespec(first) };
        let mut id = 0i32;
        // SAFETY: the pointers are to valid structures of the kernel's types.
        unsafe {
            let made = libc::syscall(libc::SYS_timer_create, libc::CLOCK_THREAD_CPUTIME_ID, &event, &mut id);
            let timer = (made == 0).then(|| Timer(id))?;
            (libc::syscall(libc::SYS_timer_settime, id, 0, &times, 0usize) == 0).then_some(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}
