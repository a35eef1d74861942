//! The start of `main`, unloading, and the ways to fork or end that skip the C library's handlers.

use std::ffi::{c_int, c_void};

use rankscope_collector::runtime::process;
use rankscope_collector::stacks::{closing, modules};
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::process::End;

next! {
    START_MAIN = c"__libc_start_main" as fn(usize, usize, usize, usize, usize, usize, usize) -> c_int;
    DLCLOSE = c"dlclose" as fn(*mut c_void) -> c_int;
    BARE_FORK = c"_Fork" as fn() -> c_int;
    DAEMON = c"daemon" as fn(c_int, c_int) -> c_int;
    EXIT = c"_exit" as fn(c_int) -> !;
    QUICK_EXIT = c"quick_exit" as fn(c_int) -> !;
}

/// Its first argument names `main` even in a stripped program.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn __libc_start_main(
    main: usize,
    count: usize,
    arguments: usize,
    init: usize,
    fini: usize,
    linker_fini: usize,
    stack_end: usize,
) -> c_int {
    modules::note_main(main);
    // SAFETY: those are the arguments of `main`.
    contain(|| unsafe {
        super::launchers::keep_preloaded(std::slice::from_raw_parts_mut(
            arguments as _,
            count as u32 as usize,
        ))
    });
    // SAFETY: the program's own call.
    unsafe { START_MAIN.get()(main, count, arguments, init, fini, linker_fini, stack_end) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    let _closing = closing::begin_closing();
    // SAFETY: the program's own call.
    let result = unsafe { DLCLOSE.get()(handle) };
    modules::note_unload();
    result
}

/// Closes a handle of our own, which unloads nothing.
pub fn release(handle: *mut c_void) {
    // SAFETY: callers pass what `dlopen` gave them.
    unsafe { DLCLOSE.get()(handle) };
}

/// The form of `fork` for signal handlers, which runs none of `pthread_atfork`'s.
#[unsafe(no_mangle)]
unsafe extern "C" fn _Fork() -> c_int {
    let Some(fork) = BARE_FORK.find() else { return super::not_implemented() };
    process::before_fork();
    // SAFETY: the program's own call.
    let child = unsafe { fork() };
    if child == 0 {
        process::in_forked_child();
    }
    child
}

#[unsafe(no_mangle)]
unsafe extern "C" fn daemon(keep_directory: c_int, keep_files: c_int) -> c_int {
    // The parent leaves by an `_exit` inside the C library.
    process::finish(End::Exit(0));
    // SAFETY: the program's own call.
    let result = unsafe { DAEMON.get()(keep_directory, keep_files) };
    process::resume();
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    process::finish(End::Exit(status & 0xFF));
    // SAFETY: the program's own call.
    unsafe { EXIT.get()(status) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Exit(status: c_int) -> ! {
    // SAFETY: the two are the same.
    unsafe { _exit(status) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn quick_exit(status: c_int) -> ! {
    process::finish(End::Exit(status & 0xFF));
    // SAFETY: the program's own call.
    unsafe { QUICK_EXIT.get()(status) }
}
