//! Shows the program its signals' actions and its alternate stack as they would be without the collector.
//! Each of these may run in a signal handler.

use std::ffi::c_int;

use libc::{sighandler_t, stack_t};
use rankscope_collector::runtime::actions::{self, Appearance};
use rankscope_collector::runtime::interrupts;
use rankscope_collector::sys::signal_stack;

next! {
    SIGACTION = c"sigaction" as fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    SIGALTSTACK = c"sigaltstack" as fn(*const stack_t, *mut stack_t) -> c_int;
    PTHREAD_CANCEL = c"pthread_cancel" as fn(libc::pthread_t) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    let before = Appearance::of(signal);
    // SAFETY: the program's own call, whose pointers are null or valid if it succeeds.
    unsafe {
        let result = SIGACTION.get()(signal, new, old);
        if let Some(old) = old.as_mut().filter(|_| result == 0) {
            before.correct_action(old);
        }
        if !new.is_null() {
            actions::after_change(signal);
        }
        result
    }
}

/// The older functions, which take a handler and return the one before.
macro_rules! handler_setters {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t {
            next! { REAL = { c_name!($name) } as fn(c_int, sighandler_t) -> sighandler_t; }
            let before = Appearance::of(signal);
            // SAFETY: the program's own call.
            let old = REAL.find().map_or(libc::SIG_ERR, |real| unsafe { real(signal, handler) });
            actions::after_change(signal);
            before.correct_handler(old)
        }
    )*};
}

handler_setters!(signal bsd_signal ssignal sysv_signal __sysv_signal sigset);

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the program's own call, whose pointers are valid if it succeeds.
    unsafe {
        let result = SIGALTSTACK.get()(new, old);
        if result == 0 {
            signal_stack::hide(old.as_mut());
        }
        result
    }
}

/// It may have glibc set its own handler for the signal that samples use.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_cancel(thread: libc::pthread_t) -> c_int {
    // SAFETY: the program's own call.
    let result = unsafe { PTHREAD_CANCEL.get()(thread) };
    interrupts::reclaim_signal();
    result
}
