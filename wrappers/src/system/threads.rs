//! Thread creation, and the calls that need a process to have one thread.

use std::ffi::{c_int, c_void};

use rankscope_collector::next::{PTHREAD_CREATE, ThreadMain};
use rankscope_collector::{next, process, signal, thread};

struct Start {
    main: ThreadMain,
    argument: *mut c_void,
    signal_blocked: bool,
    by_mpi: bool,
}

unsafe extern "C-unwind" fn measured_main(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` below made the box. It is gone before `main` runs, which may never return.
    unsafe {
        let Start { main, argument, signal_blocked, by_mpi } = *Box::from_raw(start.cast::<Start>());
        thread::begin(signal_blocked);
        crate::mpi::mark_mpis_thread(by_mpi);
        main(argument)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    main: ThreadMain,
    argument: *mut c_void,
) -> c_int {
    super::start();
    // SAFETY: the program's arguments go on, with `main` reached through `measured_main`.
    unsafe {
        if !process::is_measuring() {
            return PTHREAD_CREATE.get()(thread, attributes, main, argument);
        }
        let start = Box::into_raw(Box::new(Start {
            main,
            argument,
            signal_blocked: signal::believed_blocked(),
            by_mpi: crate::mpi::is_mpis_own(),
        }));
        let error = PTHREAD_CREATE.get()(thread, attributes, measured_main, start.cast());
        if error != 0 {
            drop(Box::from_raw(start));
        }
        error
    }
}

next! {
    UNSHARE = c"unshare" as fn(c_int) -> c_int;
    SETNS = c"setns" as fn(c_int, c_int) -> c_int;
}

/// Container runtimes enter namespaces this way.
#[unsafe(no_mangle)]
unsafe extern "C" fn unshare(flags: c_int) -> c_int {
    // SAFETY: the program's own call.
    process::without_writer(|| unsafe { UNSHARE.get()(flags) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setns(descriptor: c_int, kind: c_int) -> c_int {
    // SAFETY: the program's own call.
    process::without_writer(|| unsafe { SETNS.get()(descriptor, kind) })
}
