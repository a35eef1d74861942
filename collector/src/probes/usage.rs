//! The kernel's totals for the whole process: its times and faults.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rankscope_format::records::Usage;

use super::probe::{Checkpoint, Probe};
use crate::stacks::image;
use crate::store::lock::Turn;
use crate::sys::clock::{self, Nanoseconds};
use crate::sys::syscall;

#[derive(Clone, Copy)]
pub enum Scope {
    Thread,
    Process,
}

pub fn read(scope: Scope) -> Usage {
    let who = match scope {
        Scope::Thread => libc::RUSAGE_THREAD,
        Scope::Process => libc::RUSAGE_SELF,
    };
    // SAFETY: zeros are a valid `rusage`, which the kernel fills.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        let _ = syscall!(SYS_getrusage, who, &raw mut usage);
        Usage::from(&usage)
    }
}

/// When the main thread ended, on the monotonic clock, and its CPU time. Both are 0 while it runs.
static MAIN_ENDED_AT: AtomicU64 = AtomicU64::new(0);
static MAIN_CPU_TIME: AtomicU64 = AtomicU64::new(0);

/// The search checks a page for each library, which is most of the cost of an early checkpoint.
fn has_gpu_runtime(is_ending: bool) -> bool {
    const BETWEEN_SEARCHES: Nanoseconds = Nanoseconds::seconds(1);
    static NEXT_SEARCH: AtomicU64 = AtomicU64::new(0);
    static IS_FOUND: AtomicBool = AtomicBool::new(false);
    let now = clock::monotonic();
    if is_ending || now.0 >= NEXT_SEARCH.load(Relaxed) {
        NEXT_SEARCH.store((now + BETWEEN_SEARCHES).0, Relaxed);
        IS_FOUND.store(image::has_gpu_runtime(), Relaxed);
    }
    IS_FOUND.load(Relaxed)
}

pub struct UsageProbe;

impl Probe for UsageProbe {
    fn end_thread(&self) {
        if syscall::thread_id() as u32 == syscall::process_id() {
            MAIN_CPU_TIME.store(clock::thread_cpu_time().0, Relaxed);
            MAIN_ENDED_AT.store(clock::monotonic().0, Relaxed);
        }
    }

    fn add_totals(&self, checkpoint: &mut Checkpoint) {
        let status = &mut checkpoint.status;
        status.usage = read(Scope::Process);
        status.gpu = has_gpu_runtime(status.end.is_some());

        let born = checkpoint.process.birth().moment;
        status.main_cpu = clock::read(clock::cpu_clock_of(checkpoint.process.pid as i32)).0;
        status.elapsed = clock::monotonic().since(born).0;
        status.main_elapsed = status.elapsed;
        if let ended_at @ 1.. = MAIN_ENDED_AT.load(Relaxed) {
            status.main_elapsed = Nanoseconds(ended_at).since(born).0;
            status.main_cpu = MAIN_CPU_TIME.load(Relaxed);
        }
    }

    fn reset(&self, _: &mut Turn) {
        MAIN_ENDED_AT.store(0, Relaxed);
    }
}
