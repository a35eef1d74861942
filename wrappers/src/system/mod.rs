//! The C library's functions that the collector must know about.

mod descriptors;
mod launchers;
mod processes;
mod signals;
mod threads;
mod waits;

pub use processes::release;

/// Other libraries' constructors may run first, so those wrappers that need the collector call this too.
pub fn start() {
    rankscope_collector::process::start(&crate::mpi::NAMES);
}

extern "C" fn on_load() {
    // `dlsym` is not safe in a signal handler or after `vfork`, where these may first be called.
    processes::look_up();
    signals::look_up();
    waits::look_up();
    descriptors::look_up();
    crate::mpi::look_up();
    crate::openmp::look_up();
    crate::io::look_up();
    start();
    crate::io::follow_streams();
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

/// Fails as a missing system call does, for functions that an older C library lacks.
pub extern "C" fn not_implemented() -> std::ffi::c_int {
    fail(libc::ENOSYS)
}

fn fail(errno: std::ffi::c_int) -> std::ffi::c_int {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}
