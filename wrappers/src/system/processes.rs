//! The start of `main`, unloading, forking, and the ways to end that skip `exit`'s handlers.

use std::ffi::{c_int, c_void};

use rankscope_collector::{End, calls, next, process};

next! {
    START_MAIN = c"__libc_start_main" as fn(usize, usize, usize, usize, usize, usize, usize) -> c_int;
    DLCLOSE = c"dlclose" as fn(*mut c_void) -> c_int;
    FORK = c"fork" as fn() -> c_int;
    FORKPTY = c"forkpty" as fn(usize, usize, usize, usize) -> c_int;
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
    process::note_main(main);
    // SAFETY: those are the arguments of `main`.
    unsafe {
        super::launchers::keep_preloaded(std::slice::from_raw_parts_mut(
            arguments as _,
            count as u32 as usize,
        ))
    };
    // SAFETY: the program's own call.
    unsafe { START_MAIN.get()(main, count, arguments, init, fini, linker_fini, stack_end) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the program's own call.
    let result = unsafe { DLCLOSE.get()(handle) };
    calls::note_unload();
    result
}

/// Closes a handle of our own, which unloads nothing.
pub fn release(handle: *mut c_void) {
    // SAFETY: callers pass what `dlopen` gave them.
    unsafe { DLCLOSE.get()(handle) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fork() -> c_int {
    // SAFETY: the program's own call.
    process::across_fork(|| unsafe { FORK.get()() })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn forkpty(master: usize, name: usize, settings: usize, size: usize) -> c_int {
    let Some(forkpty) = FORKPTY.find() else { return super::not_implemented() };
    // SAFETY: the program's own call.
    process::across_fork(|| unsafe { forkpty(master, name, settings, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn daemon(keep_directory: c_int, keep_files: c_int) -> c_int {
    // The parent leaves by an `_exit` inside the C library.
    process::finish(End::Exit(0));
    // SAFETY: the program's own call.
    process::across_fork(|| unsafe { DAEMON.get()(keep_directory, keep_files) })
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

/// Each `exec` function writes a checkpoint first. Some are variadic, so all go on by a jump.
macro_rules! exec_functions {
    ($($name:ident $c_name:literal),*) => {
        $(mod $name {
            use super::*;
            next! { pub NEXT = $c_name as fn(); }

            extern "C" fn before() -> usize {
                process::finish(End::Exec);
                NEXT.find().map_or(crate::system::not_implemented as *const () as usize, |next| next as usize)
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                jump_after!(before);
            }
        })*

        pub fn look_up() {
            let _ = (EXIT.find(), QUICK_EXIT.find(), FORK.find(), $($name::NEXT.find()),*);
        }
    };
}

exec_functions!(
    execve c"execve", execv c"execv", execvp c"execvp", execvpe c"execvpe", execveat c"execveat",
    fexecve c"fexecve", execl c"execl", execlp c"execlp", execle c"execle"
);
