//! The counts that the kernel keeps for every thread anyway. They need no perf rights and no
//! descriptors, and unlike a user-only perf event they include what happens in the kernel, where
//! every context switch does.

use rankscope_format::records::Usage;
use rankscope_format::settings::Accounted;

use super::Layout;
use crate::clock::{self, Scale};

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
/// `cpu_time` is given the usage, if other events needed that.
#[inline]
pub fn read_with(
    layout: &Layout,
    scope: Scope,
    counts: &mut [u64],
    mut cpu_time: impl FnMut(Option<&Usage>) -> u64,
) {
    let usage = layout.accounted.iter().any(|&event| event != Accounted::TaskClock).then(|| usage(scope));
    for (count, &event) in counts[2..].iter_mut().zip(&layout.accounted) {
        *count = match &usage {
            Some(usage) if event != Accounted::TaskClock => event.of(usage),
            // The usage has CPU time too, but only as of the kernel's last tick.
            _ => cpu_time(usage.as_ref()),
        };
    }
}

pub fn read(layout: &Layout, scope: Scope, counts: &mut [u64]) {
    let clock = match scope {
        Scope::Thread => libc::CLOCK_THREAD_CPUTIME_ID,
        Scope::Process => libc::CLOCK_PROCESS_CPUTIME_ID,
    };
    read_with(layout, scope, counts, |_| clock::read(clock));
}

/// A thread's CPU time, for readings that come often. A thread that has not left its core has run
/// all along, so for a short while the cycle counter stands in for a system call.
pub struct CpuClock {
    scale: Scale,
    /// The tick, the count of context switches and the CPU time at the last true reading.
    anchor: (u64, u64, u64),
}

impl CpuClock {
    /// Interrupts and a hypervisor take the core without a switch, which this bounds.
    const TRUSTED_NANOSECONDS: u64 = 100_000;

    pub fn new(scale: Scale) -> CpuClock {
        CpuClock { scale, anchor: (0, u64::MAX, 0) }
    }

    #[inline]
    pub fn read(&mut self, now: u64, usage: Option<&Usage>) -> u64 {
        let switches = usage.map(|usage| Accounted::ContextSwitches.of(usage));
        let since = self.scale.nanoseconds(now.saturating_sub(self.anchor.0));
        if switches == Some(self.anchor.1) && since < Self::TRUSTED_NANOSECONDS {
            return self.anchor.2 + since;
        }
        self.anchor = (now, switches.unwrap_or(u64::MAX), clock::read(libc::CLOCK_THREAD_CPUTIME_ID));
        self.anchor.2
    }
}
