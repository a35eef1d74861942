//! Thread creation.

use std::ffi::{c_int, c_void};

use rankscope_collector::runtime::thread;
use rankscope_collector::state::mode;

/// That of C11's threads returns an `int`, which travels in the same register.
type Main = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

next! {
    PTHREAD_CREATE = c"pthread_create" as fn(*mut libc::pthread_t, *const libc::pthread_attr_t, Main, *mut c_void) -> c_int;
    THRD_CREATE = c"thrd_create" as fn(*mut libc::pthread_t, Main, *mut c_void) -> c_int;
}

struct Start {
    main: Main,
    argument: *mut c_void,
    by_mpi: bool,
}

unsafe extern "C-unwind" fn measured_main(start: *mut c_void) -> *mut c_void {
    // SAFETY: `create` below made the box. It is gone before `main` runs, which may never return.
    unsafe {
        let Start { main, argument, by_mpi } = *Box::from_raw(start.cast::<Start>());
        thread::begin();
        crate::mpi::mark_mpis_thread(by_mpi);
        main(argument)
    }
}

/// `real` starts a thread in a function, and returns 0 if it could.
fn create(main: Main, argument: *mut c_void, real: impl FnOnce(Main, *mut c_void) -> c_int) -> c_int {
    super::start();
    thread::before_another();
    if !mode::is_measuring() {
        return real(main, argument);
    }
    let start = Box::into_raw(Box::new(Start { main, argument, by_mpi: crate::mpi::is_mpis_own() }));
    let error = real(measured_main, start.cast());
    if error != 0 {
        // SAFETY: no thread has taken the box.
        drop(unsafe { Box::from_raw(start) });
    }
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    main: Main,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the program's own call.
    create(main, argument, |main, argument| unsafe {
        PTHREAD_CREATE.get()(handle, attributes, main, argument)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(handle: *mut libc::pthread_t, main: Main, argument: *mut c_void) -> c_int {
    const THRD_ERROR: c_int = 2;
    let Some(real) = THRD_CREATE.find() else { return THRD_ERROR };
    // SAFETY: the program's own call.
    create(main, argument, |main, argument| unsafe { real(handle, main, argument) })
}
