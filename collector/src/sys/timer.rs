//! A timer on a thread's CPU time. It never fires while the thread sleeps, so no system call is interrupted.

use super::clock::{self, Nanoseconds};
use super::signals::INTERRUPT;
use super::syscall;

/// Tells our timers' signals from those of glibc's own timers.
const COOKIE: usize = usize::from_be_bytes(*b"rankscop");

/// The kernel's id of a POSIX timer.
#[derive(Clone, Copy)]
pub struct Timer(i32);

impl Timer {
    /// One that will send [`INTERRUPT`] to the calling thread, once it is set. `None` too on kernels where that
    /// could interrupt a system call.
    pub fn create() -> Option<Timer> {
        if !super::kernel::has_safe_cpu_timers() {
            return None;
        }
        // SAFETY: zero is valid in every field.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = syscall::thread_id();
        event.sigev_signo = INTERRUPT;
        event.sigev_value.sival_ptr = COOKIE as _;
        let mut id = 0i32;
        // SAFETY: the pointers are to valid structures of the kernel's types.
        unsafe { syscall!(SYS_timer_create, libc::CLOCK_THREAD_CPUTIME_ID, &raw const event, &raw mut id) }
            .ok()?;
        Some(Timer(id))
    }

    /// With zero as the first period, it stops.
    pub fn set(self, first: Nanoseconds, period: Nanoseconds) {
        let times =
            libc::itimerspec { it_interval: clock::timespec(period), it_value: clock::timespec(first) };
        // SAFETY: the kernel only reads the structure.
        let _ = unsafe { syscall!(SYS_timer_settime, self.0, 0, &raw const times, 0) };
    }

    pub fn delete(self) {
        // SAFETY: the timer is ours.
        let _ = unsafe { syscall!(SYS_timer_delete, self.0) };
    }

    pub fn sent(cause: &libc::siginfo_t) -> bool {
        // SAFETY: a timer's signal carries a value.
        cause.si_code == libc::SI_TIMER && unsafe { cause.si_value() }.sival_ptr as usize == COOKIE
    }
}
