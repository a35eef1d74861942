//! Whether a seccomp filter would let the collector work.
//!
//! A filter is a small program that is given a system call and returns a verdict. It is run here for each call that
//! the collector makes. The arguments of those calls are not known, so where the filter tests one, both branches are
//! followed. Filters jump only forward, so that ends.

use libc::sock_filter;
use rustc_hash::FxHashSet;

use super::arch;
use super::syscall::Call;

/// Ordered from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Allowed,
    Fails,
    /// It kills or signals the process, or pretends that the call succeeded.
    Harms,
}

impl Verdict {
    fn of(returned: u32) -> Verdict {
        match returned & libc::SECCOMP_RET_ACTION_FULL {
            libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG => Verdict::Allowed,
            libc::SECCOMP_RET_ERRNO if returned & libc::SECCOMP_RET_DATA != 0 => Verdict::Fails,
            _ => Verdict::Harms,
        }
    }
}

pub fn lets_collector_work(filter: &[sock_filter]) -> bool {
    Call::NEEDED.iter().all(|&call| worst_verdict(filter, call as u32) == Verdict::Allowed)
        && Call::OPTIONAL.iter().all(|&call| worst_verdict(filter, call as u32) <= Verdict::Fails)
}

/// An instruction to run, and the filter's accumulator if that is known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Point {
    at: usize,
    accumulator: Option<u32>,
}

fn worst_verdict(filter: &[sock_filter], call: u32) -> Verdict {
    use libc::{BPF_ABS, BPF_ALU, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
    const CLASS: u32 = 0x07;
    const NUMBER_OFFSET: u32 = std::mem::offset_of!(libc::seccomp_data, nr) as u32;
    const ARCHITECTURE_OFFSET: u32 = std::mem::offset_of!(libc::seccomp_data, arch) as u32;

    let mut worst = Verdict::Allowed;
    let mut waiting = vec![Point { at: 0, accumulator: Some(0) }];
    let mut seen = FxHashSet::default();
    while let Some(point) = waiting.pop() {
        if !seen.insert(point) {
            continue;
        }
        let Some(&sock_filter { code, jt, jf, k }) = filter.get(point.at) else { return Verdict::Harms };
        let mut go_on = |skipped: u32, accumulator| {
            waiting.push(Point { at: point.at + 1 + skipped as usize, accumulator });
        };
        let code = u32::from(code);
        match (code & CLASS, code & !CLASS) {
            (BPF_RET, libc::BPF_K) => worst = worst.max(Verdict::of(k)),
            (BPF_RET, _) => return Verdict::Harms,
            (BPF_LD, BPF_ABS) if k == NUMBER_OFFSET => go_on(0, Some(call)),
            (BPF_LD, BPF_ABS) if k == ARCHITECTURE_OFFSET => go_on(0, Some(arch::AUDIT_ARCHITECTURE)),
            (BPF_ALU, libc::BPF_AND) => go_on(0, point.accumulator.map(|value| value & k)),
            (BPF_JMP, BPF_JA) => go_on(k, point.accumulator),
            (BPF_JMP, test) => {
                let holds = point.accumulator.and_then(|value| match test {
                    BPF_JEQ => Some(value == k),
                    BPF_JGT => Some(value > k),
                    BPF_JGE => Some(value >= k),
                    BPF_JSET => Some(value & k != 0),
                    _ => None,
                });
                if holds != Some(false) {
                    go_on(jt.into(), point.accumulator);
                }
                if holds != Some(true) {
                    go_on(jf.into(), point.accumulator);
                }
            }
            _ => go_on(0, None),
        }
    }
    worst
}

#[cfg(test)]
mod tests {
    use libc::*;

    use super::lets_collector_work;

    fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
        sock_filter { code: code as u16, jt, jf, k }
    }

    /// It gives `verdict` to one call if its first argument is 7, and allows all else.
    fn filter(call: c_long, verdict: u32) -> Vec<sock_filter> {
        vec![
            step(BPF_LD | BPF_ABS, 4, 0, 0),
            step(BPF_JMP | BPF_JEQ, crate::sys::arch::AUDIT_ARCHITECTURE, 1, 0),
            step(BPF_RET, SECCOMP_RET_KILL_PROCESS, 0, 0),
            step(BPF_LD | BPF_ABS, 0, 0, 0),
            step(BPF_JMP | BPF_JEQ, call as u32, 0, 3),
            step(BPF_LD | BPF_ABS, 16, 0, 0),
            step(BPF_JMP | BPF_JEQ, 7, 0, 1),
            step(BPF_RET, verdict, 0, 0),
            step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
        ]
    }

    #[test]
    fn a_filter_is_harmless_if_it_can_only_fail_the_calls_that_may_fail() {
        assert!(lets_collector_work(&filter(SYS_ptrace, SECCOMP_RET_KILL_PROCESS)));
        assert!(lets_collector_work(&filter(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM as u32)));
        assert!(!lets_collector_work(&filter(SYS_perf_event_open, SECCOMP_RET_TRAP)));
        assert!(!lets_collector_work(&filter(SYS_perf_event_open, SECCOMP_RET_ERRNO)));
        assert!(!lets_collector_work(&filter(SYS_getrusage, SECCOMP_RET_ERRNO | EPERM as u32)));
        assert!(!lets_collector_work(&filter(SYS_ptrace, SECCOMP_RET_ALLOW)[..5]));
    }
}
