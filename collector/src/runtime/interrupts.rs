//! The signal that interrupts a thread for a sample, and for a checkpoint when one is due.
//!
//! It is [`INTERRUPT`], which glibc keeps from programs, so their handlers and masks need no pretence. glibc's own use
//! of it, to cancel a thread, is passed on to glibc's handler. A program that takes the signal all the same, by a
//! system call of its own, gets it, and sampling ends.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::fatal;
use super::probes::PROBES;
use crate::probes::probe::{Interruption, Source};
use crate::state::faults::{contain, contain_on};
use crate::state::problems::{self, Problem};
use crate::state::{mode, process, requests};
use crate::store::lock::Turn;
use crate::sys::signals::{self, Action, Blocked, INTERRUPT, Set};
use crate::sys::timer::Timer;
use crate::sys::{arch, signal_stack};

/// What would handle the signal without us: glibc's handler, `SIG_DFL` or `SIG_IGN`.
static DISPLACED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

pub(super) fn take_signal() {
    let ours = Action::ours(on_signal);
    if let Ok(old) = signals::swap_action(INTERRUPT, Some(&ours)) {
        if old.handler != ours.handler {
            DISPLACED.store(old.handler, Release);
        }
        mode::set_may_interrupt(true);
    }
}

/// glibc may just have put its own handler in place, as it does when it first needs one. That ignores our signals.
pub fn reclaim_signal() {
    if mode::may_interrupt() && process::own().is_some() {
        take_signal();
    }
}

/// Lets the signal reach the calling thread, which may have inherited a mask that blocks it.
pub(super) fn admit(mut blocked: Blocked) {
    if mode::may_interrupt() {
        blocked.then_unblock(Set::only(INTERRUPT));
    }
}

/// Stops or restarts the interruptions of all threads.
pub(super) fn allow(allowed: bool) {
    if let Some(turn) = Turn::take(Turn::PATIENCE).filter(|_| mode::may_interrupt()) {
        for probe in PROBES {
            contain(|| probe.allow_interruptions(&turn, allowed));
        }
    }
}

/// Ends the interruptions for good, and leaves the signal as it would be without us.
pub(super) fn give_up_signal() {
    if !mode::may_interrupt() {
        return;
    }
    allow(false);
    mode::set_may_interrupt(false);
    // Ignoring the signal discards any that are on their way.
    for handler in [libc::SIG_IGN, DISPLACED.load(Acquire)] {
        let _ = signals::swap_action(INTERRUPT, Some(&Action { handler, ..Action::ours(on_signal) }));
    }
}

/// The program is about to set the action of this signal by a system call of its own.
pub fn before_raw_action(signal: c_int) {
    if signal == INTERRUPT && mode::may_interrupt() && process::own().is_some() {
        give_up_signal();
        problems::note(Problem::SignalTaken);
    }
}

fn source_of(cause: &libc::siginfo_t) -> Option<Source> {
    const POLL_IN: c_int = 1;
    const POLL_HUP: c_int = 6;
    /// A `siginfo_t` with those codes.
    #[repr(C)]
    struct Poll {
        _head: [c_int; 4],
        _band: i64,
        descriptor: c_int,
    }
    match cause.si_code {
        POLL_IN | POLL_HUP => {
            // SAFETY: see `Poll`.
            Some(Source::Event(unsafe { (*std::ptr::from_ref(cause).cast::<Poll>()).descriptor }))
        }
        _ => Timer::sent(cause).then_some(Source::Timer),
    }
}

/// It may be on a small stack of the program's, so it does little before moving to its own.
unsafe extern "C-unwind" fn on_signal(
    signal: c_int,
    cause: &mut libc::siginfo_t,
    context: &mut libc::ucontext_t,
) {
    let Some(source) = source_of(cause) else { return pass_on(signal, cause, context) };
    if !arch::has_thread_locals() || !mode::is_measuring() {
        return;
    }
    let work = || interrupt(&Interruption { registers: arch::interrupted_registers(context), source });
    // SAFETY: the stack is this thread's, and every signal is blocked while it is in use.
    if !unsafe { contain_on(signal_stack::for_work(), work) } {
        requests::checkpoint_soon();
    }
}

fn interrupt(interruption: &Interruption) {
    for probe in PROBES {
        probe.before_interruption();
    }
    for probe in PROBES {
        probe.interrupted(interruption);
    }
    requests::checkpoint_if_due();
    for probe in PROBES {
        probe.after_interruption();
    }
}

#[cold]
fn pass_on(signal: c_int, cause: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    match DISPLACED.load(Acquire) {
        libc::SIG_IGN => {}
        // SAFETY: these are the handler's own arguments.
        libc::SIG_DFL => unsafe { fatal::on_fatal_signal(signal, cause, context) },
        handler => {
            // It may never return, and the thread's cleanup then runs with this mask.
            signals::change_mask(
                libc::SIG_SETMASK,
                Set::within(&mut context.uc_sigmask).with(Set::only(signal)),
            );
            // SAFETY: it was set as this signal's handler.
            unsafe { std::mem::transmute::<usize, signals::Handler>(handler)(signal, cause, context) };
        }
    }
}
