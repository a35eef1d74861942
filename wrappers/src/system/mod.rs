//! The C library's functions that the collector must know about.
//!
//! - `processes`, `exec`, `waits`, `threads`, `notifications`: how processes and threads start and end.
//! - `launchers`: MPI's launchers. `blocking`: sleeps, locks and other waits.
//! - `signals`, `descriptors`: what the program and the collector both use. `confinement`: giving up rights.

mod blocking;
mod confinement;
mod descriptors;
mod exec;
mod launchers;
mod notifications;
mod processes;
mod signals;
mod threads;
mod waits;

use rankscope_collector::runtime::{process, thread};
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode;
use rankscope_collector::sys::{elf, errno};

use crate::linking;
pub use blocking::waiting;
pub use processes::release;

/// Other libraries' constructors may run first, so those wrappers that need the collector call this too.
#[inline]
pub fn start() {
    process::start(crate::mpi::routine_name);
}

extern "C" fn on_load() {
    linking::memory::bind();
    start();
    contain(|| {
        // A program that is built for `gprof` does not tell us that it is starting.
        if let Some(program) = elf::objects().next() {
            linking::weak::clear_references(program);
            linking::versions::restore_first_forms(program);
            crate::heap::follow(program);
        }
        linking::bypasses::note_start();
        exec::look_up();
        crate::mpi::note_scope_at_start();
        crate::openmp::note_scope_at_start();
        crate::io::follow_streams();
    });
    process::announce();
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

/// The calling thread's part of a probe. A thread that did not start through `pthread_create` begins here.
#[inline(always)]
pub fn measured_part<T>(of_this_thread: impl Fn() -> Option<T>) -> Option<T> {
    if !mode::is_measuring() {
        return None;
    }
    of_this_thread().or_else(|| {
        thread::begin();
        of_this_thread()
    })
}

/// Fails as a missing system call does, for functions that an older C library lacks.
pub extern "C" fn not_implemented() -> std::ffi::c_int {
    fail(libc::ENOSYS)
}

fn fail(errno: std::ffi::c_int) -> std::ffi::c_int {
    errno::set(errno);
    -1
}
