//! Keeps the sampling signal working whatever the program does with signals.
//! Each of these may run in a signal handler.

use std::ffi::c_int;

use libc::{sighandler_t, sigset_t, stack_t};
use rankscope_collector::next::{PTHREAD_SIGMASK, SIGACTION, SIGALTSTACK};
use rankscope_collector::signal::{self as shared, SIGNAL};
use rankscope_collector::{next, process};

next! {
    SIGPROCMASK = c"sigprocmask" as fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;
    BSD_SIGNAL = c"signal" as fn(c_int, sighandler_t) -> sighandler_t;
    SYSV_SIGNAL = c"__sysv_signal" as fn(c_int, sighandler_t) -> sighandler_t;
}

pub fn look_up() {
    let _ = (SIGPROCMASK.find(), BSD_SIGNAL.find(), SYSV_SIGNAL.find());
}

/// A child of `vfork` shares our record of the program's action, but has actions of its own.
fn is_shared(number: c_int) -> bool {
    number == SIGNAL && shared::is_taken() && process::own().is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the program's pointers are null or valid.
    unsafe {
        if !is_shared(number) {
            return SIGACTION.get()(number, new, old);
        }
        let before = shared::exchange_action(new.as_ref());
        if !old.is_null() {
            old.write(before);
        }
    }
    0
}

fn exchange_handler(handler: sighandler_t, flags: c_int) -> sighandler_t {
    // SAFETY: zeros are a valid action.
    let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { std::mem::zeroed() } };
    shared::exchange_action(Some(&action)).sa_sigaction
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    if is_shared(number) {
        return exchange_handler(handler, libc::SA_RESTART);
    }
    // SAFETY: the program's own call.
    unsafe { BSD_SIGNAL.get()(number, handler) }
}

/// What `signal` means in strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    if is_shared(number) {
        return exchange_handler(handler, libc::SA_RESETHAND | libc::SA_NODEFER);
    }
    // SAFETY: the program's own call.
    unsafe { SYSV_SIGNAL.get()(number, handler) }
}

type ChangeMask = unsafe extern "C-unwind" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;

unsafe fn change_mask(real: ChangeMask, how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's pointers are null or valid.
    unsafe {
        if !shared::is_taken() {
            return real(how, set, old);
        }
        shared::change_mask(how, set.as_ref().copied(), old.as_mut(), |set, old| real(how, set, old))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own call.
    unsafe { change_mask(PTHREAD_SIGMASK.get(), how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own call.
    unsafe { change_mask(SIGPROCMASK.get(), how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the program's own call, whose pointers are valid if it succeeds.
    unsafe {
        let result = SIGALTSTACK.get()(new, old);
        if result == 0 {
            shared::hide_stack(old.as_mut());
        }
        result
    }
}
