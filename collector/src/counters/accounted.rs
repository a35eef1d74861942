//! The counts that the kernel keeps for every thread anyway. They need no perf rights and no
//! descriptors, and unlike a user-only perf event they include what happens in the kernel, where
//! every context switch does.

use rankscope_format::records::Usage;
use rankscope_format::settings::Accounted;

use super::Layout;
use crate::clock;

#[derive(Clone, Copy)]
pub enum Scope {
    Thread,
    Process,
}

pub fn usage(scope: Scope) -> Usage {
    let who = match scope {
        Scope::Thread => libc::RUSAGE_THREAD,
        Scope::Process => libc::RUSAGE_SELF,
    };
    // SAFETY: zeros are a valid `rusage`, which the kernel fills.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    };
    Usage::from(&usage)
}

/// Fills the first group of `counts`. Its times enabled and running stay 0: it is never multiplexed.
#[inline]
pub fn read(layout: &Layout, scope: Scope, counts: &mut [u64]) {
    let mut cached = None;
    let mut usage = || *cached.get_or_insert_with(|| usage(scope));
    for (count, event) in counts[2..].iter_mut().zip(&layout.accounted) {
        *count = match (event, scope) {
            (Accounted::TaskClock, Scope::Thread) => clock::read(libc::CLOCK_THREAD_CPUTIME_ID),
            (Accounted::TaskClock, Scope::Process) => clock::read(libc::CLOCK_PROCESS_CPUTIME_ID),
            (Accounted::PageFaults, _) => usage().minor_faults + usage().major_faults,
            (Accounted::MinorFaults, _) => usage().minor_faults,
            (Accounted::MajorFaults, _) => usage().major_faults,
            (Accounted::ContextSwitches, _) => usage().voluntary_switches + usage().involuntary_switches,
        };
    }
}
