//! A last checkpoint when a signal is about to end the process, which then dies as it would have.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::checkpoint::{self, Occasion};
use super::probes::PROBES;
use crate::probes::probe::Death;
use crate::state::faults::contain_on;
use crate::state::process::{self, End, Process};
use crate::sys::{arch, clock, futex, signal_stack, signals};

/// 1 once a thread has taken a fatal signal.
static DYING: AtomicU32 = AtomicU32::new(0);

/// It stands in for the default action of every signal that ends a process.
pub(super) unsafe extern "C-unwind" fn on_fatal_signal(
    signal: c_int,
    cause: &mut libc::siginfo_t,
    context: &mut libc::ucontext_t,
) {
    if let Some(process) = measured_here() {
        if DYING.swap(1, AcqRel) == 0 {
            record(process, signal, cause, context);
        } else {
            yield_to_death();
        }
    }
    signals::die_on_return(signal, cause, context);
}

/// `abort` ends the process if the program's handler for it returns, and tells no wrapper. So the end is written
/// before that handler runs. If the process lives on, its next checkpoint says so.
pub(super) fn before_abort_handler(cause: &libc::siginfo_t, context: &libc::ucontext_t) {
    if let Some(process) = measured_here() {
        let _blocked = signals::block_all();
        let before = process.end();
        record(process, libc::SIGABRT, cause, context);
        process.set_end(before);
    }
}

fn measured_here() -> Option<&'static Process> {
    process::own().filter(|_| arch::has_thread_locals())
}

fn record(process: &'static Process, signal: c_int, cause: &libc::siginfo_t, context: &libc::ucontext_t) {
    let work = || {
        let registers = arch::interrupted_registers(context);
        let death = Death { signal, registers, was_raised: signals::was_raised(cause) };
        for probe in PROBES {
            probe.dying(&death);
        }
        process.set_end(Some(End::Signal(signal)));
        checkpoint::make(process, Occasion::End);
    };
    // SAFETY: the stack is this thread's, and every signal is blocked while it is in use.
    unsafe { contain_on(signal_stack::for_work(), work) };
}

/// Without us, the process would be dead by now if another thread has taken a fatal signal. So this thread must
/// not end it in some other way.
pub(super) fn yield_to_death() {
    if DYING.load(Acquire) == 0 {
        return;
    }
    let _blocked = signals::block_all();
    let deadline = clock::monotonic() + checkpoint::PATIENCE_AT_END + checkpoint::PATIENCE_AT_END;
    while let left @ clock::Nanoseconds(1..) = deadline.since(clock::monotonic()) {
        futex::wait(&DYING, 1, left);
    }
}

pub(super) fn reset() {
    DYING.store(0, Relaxed);
}
