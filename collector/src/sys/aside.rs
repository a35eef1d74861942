//! A passing process that shares our memory but has limits of its own, which it may change unseen.
//!
//! It sends no `SIGCHLD`, so `wait` does not find it. The calling thread sleeps until it has ended.

use std::ffi::{c_int, c_void};

use super::errno::KeepErrno;
use super::mapping::Mapping;
use super::{checkers, limits, signals};

const STACK: usize = 64 << 10;

next! {
    in_libc CLONE = c"clone" as fn(extern "C" fn(*mut c_void) -> c_int, usize, c_int, *mut c_void) -> c_int;
}

#[derive(Clone, Copy)]
pub enum Descriptors {
    Shared,
    Copied,
}

/// `None` if no process could be had. `work` must not panic.
pub fn run<T>(descriptors: Descriptors, mut work: impl FnMut() -> T) -> Option<T> {
    extern "C" fn main(work: *mut c_void) -> c_int {
        // SAFETY: `run` passes the address of its reference, and sleeps meanwhile.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        0
    }
    // Valgrind would give the process a copy of the memory.
    if checkers::under_valgrind() || !limits::has_processes_to_spare() {
        return None;
    }
    let stack = Mapping::anonymous(STACK)?;
    let files = match descriptors {
        Descriptors::Shared => libc::CLONE_FILES,
        Descriptors::Copied => 0,
    };
    let mut result = None;
    let mut store: &mut dyn FnMut() = &mut || result = Some(work());
    let _errno = KeepErrno::save();
    let _blocked = signals::block_all();
    // SAFETY: the stack is the new process's alone, and outlives it. No handler can run in it.
    unsafe {
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | files;
        let pid = CLONE.get()(main, stack.end(), flags, (&raw mut store).cast());
        if pid > 0 {
            let _ = syscall!(SYS_wait4, pid, 0, libc::__WCLONE);
        }
    }
    result
}
