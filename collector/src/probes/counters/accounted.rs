//! The counts that the kernel keeps for every thread anyway. They need no perf rights and no
//! descriptors, and unlike a user-only perf event they include what happens in the kernel, where
//! every context switch does.

use rankscope_format::records::Usage;
use rankscope_format::settings::Accounted;

use super::layout::{Layout, VALUES};
use crate::probes::usage::{self, Scope};
use crate::sys::clock::{self, Nanoseconds, Scale, Ticks};

/// Fills the first group of `counts`. Its times enabled and running stay 0: it is never multiplexed.
/// `cpu_time` is given the usage, if other events needed that.
#[inline]
pub fn read_with(
    layout: &Layout,
    scope: Scope,
    counts: &mut [u64],
    mut cpu_time: impl FnMut(Option<&Usage>) -> Nanoseconds,
) {
    let needs_usage = layout.accounted.iter().any(|&event| event != Accounted::TaskClock);
    let usage = needs_usage.then(|| usage::read(scope));
    for (count, &event) in counts[VALUES..].iter_mut().zip(&layout.accounted) {
        *count = match &usage {
            Some(usage) if event != Accounted::TaskClock => event.of(usage),
            // The usage has CPU time too, but only as of the kernel's last tick.
            _ => cpu_time(usage.as_ref()).0,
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
    /// When the last true reading was taken, the count of context switches then, and what it gave.
    read_at: Ticks,
    switches: Option<u64>,
    cpu_time: Nanoseconds,
}

impl CpuClock {
    /// Interrupts and a hypervisor take the core without a switch, which this bounds.
    const TRUSTED_FOR: Nanoseconds = Nanoseconds(100_000);

    pub fn new(scale: Scale) -> CpuClock {
        CpuClock { scale, read_at: Ticks::ZERO, switches: None, cpu_time: Nanoseconds::ZERO }
    }

    #[inline]
    pub fn read(&mut self, now: Ticks, usage: Option<&Usage>) -> Nanoseconds {
        let switches = usage.map(|usage| Accounted::ContextSwitches.of(usage));
        let since = self.scale.nanoseconds(now.since(self.read_at));
        if switches.is_some() && switches == self.switches && since < Self::TRUSTED_FOR {
            return self.cpu_time + since;
        }
        *self = CpuClock { scale: self.scale, read_at: now, switches, cpu_time: clock::thread_cpu_time() };
        self.cpu_time
    }
}
