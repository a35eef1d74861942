//! Thread creation.

use std::ffi::{c_int, c_void};

use rankscope_collector::runtime::thread;
use rankscope_collector::state::mode;

type Main = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

next! {
    PTHREAD_CREATE = c"pthread_create" as fn(*mut libc::pthread_t, *const libc::pthread_attr_t, Main, *mut c_void) -> c_int;
}

struct Start {
    main: Main,
    argument: *mut c_void,
    by_mpi: bool,
}

unsafe extern "C-unwind" fn measured_main(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` below made the box. It is gone before `main` runs, which may never return.
    unsafe {
        let Start { main, argument, by_mpi } = *Box::from_raw(start.cast::<Start>());
        thread::begin();
        crate::mpi::mark_mpis_thread(by_mpi);
        main(argument)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    main: Main,
    argument: *mut c_void,
) -> c_int {
    super::start();
    thread::before_another();
    // SAFETY: the program's arguments go on, with `main` reached through `measured_main`.
    unsafe {
        if !mode::is_measuring() {
            return PTHREAD_CREATE.get()(handle, attributes, main, argument);
        }
        let start = Box::into_raw(Box::new(Start { main, argument, by_mpi: crate::mpi::is_mpis_own() }));
        let error = PTHREAD_CREATE.get()(handle, attributes, measured_main, start.cast());
        if error != 0 {
            drop(Box::from_raw(start));
        }
        error
    }
}
