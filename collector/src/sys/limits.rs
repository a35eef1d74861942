//! The program's limits, which the collector must not use up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Under this many processes, the program may need every one.
const AMPLE_PROCESSES: u64 = 512;

pub(crate) type Resource = libc::__rlimit_resource_t;

pub(crate) fn get(resource: Resource) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    let _ = unsafe { syscall!(SYS_prlimit64, 0, resource, 0, &raw mut limit) };
    limit
}

/// The soft limit, or `None` if there is none.
pub(crate) fn finite(resource: Resource) -> Option<u64> {
    Some(get(resource).rlim_cur).filter(|&limit| limit != libc::RLIM_INFINITY)
}

/// Only where no thread of the program's can see the change.
pub(crate) fn set(resource: Resource, limit: libc::rlimit) {
    // SAFETY: the kernel only reads the structure.
    let _ = unsafe { syscall!(SYS_prlimit64, 0, resource, &raw const limit, 0) };
}

/// Whether the collector may have a thread or a passing process of its own.
pub(crate) fn has_processes_to_spare() -> bool {
    get(libc::RLIMIT_NPROC).rlim_cur >= AMPLE_PROCESSES
}

static HAS_THREADS: AtomicBool = AtomicBool::new(false);

/// Whether another thread may be running, and so may see what this one does to the limits or the descriptors.
pub(crate) fn has_threads() -> bool {
    HAS_THREADS.load(Relaxed)
}

pub(crate) fn set_has_threads(has_threads: bool) {
    HAS_THREADS.store(has_threads, Relaxed);
}

/// The CPUs that the main thread may run on, in rising order.
pub(crate) fn allowed_cpus() -> Vec<usize> {
    const MOST_CPUS: usize = 8192;
    let mut mask = [0u8; MOST_CPUS / 8];
    let main_thread = super::syscall::process_id();
    // SAFETY: the kernel writes at most the mask's length.
    let length = unsafe { syscall!(SYS_sched_getaffinity, main_thread, mask.len(), mask.as_mut_ptr()) };
    (0..8 * length.unwrap_or(0)).filter(|cpu| mask[cpu / 8] >> (cpu % 8) & 1 == 1).collect()
}
