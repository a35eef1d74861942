//! The thread that makes an MPI process's checkpoints, between its initialisation and its finalisation.
//!
//! A rank that waited for the file system would hold up all the others, and a rank that hangs asleep takes no
//! samples, yet the user needs to see where it is. Other processes have neither need, and get no thread.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use super::checkpoint::{self, Occasion};
use super::{schedule, thread};
use crate::state::faults::contain;
use crate::state::{mode, process};
use crate::sys::errno::KeepErrno;
use crate::sys::signals::{self, Set};
use crate::sys::{checkers, futex, limits, syscall};

/// Checkpoints have a stack of their own.
const STACK_BYTES: usize = 128 << 10;
/// glibc needs every thread to take this signal when the program calls `setuid`.
const SIGSETXID: c_int = 33;

type Main = extern "C" fn(*mut c_void) -> *mut c_void;

next! {
    in_libc PTHREAD_CREATE = c"pthread_create" as fn(*mut libc::pthread_t, *const libc::pthread_attr_t, Main, usize) -> c_int;
}

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// 0 unless there is a thread to join.
static HANDLE: AtomicU64 = AtomicU64::new(0);
static THREAD_ID: AtomicI32 = AtomicI32::new(0);
/// The thread sleeps on this count.
static WAKINGS: AtomicU32 = AtomicU32::new(0);

pub(super) fn is_running() -> bool {
    IS_RUNNING.load(Acquire)
}

pub(super) fn wake() {
    WAKINGS.fetch_add(1, AcqRel);
    futex::wake_all(&WAKINGS);
}

/// Where the thread might be missed or reported, the program's own threads make the checkpoints.
pub fn start() {
    let _errno = KeepErrno::save();
    contain(|| {
        let is_unwelcome =
            !limits::has_processes_to_spare() || checkers::under_valgrind() || checkers::under_sanitizer();
        if is_unwelcome || !mode::is_measuring() || process::own().is_none() || IS_RUNNING.swap(true, AcqRel)
        {
            return;
        }
        thread::before_another();
        let mask = signals::change_mask(libc::SIG_SETMASK, Set::FULL.without(Set::only(SIGSETXID)));
        // Thread-locals are cut from the stack, so a program with large ones needs the usual size.
        let handle = create(Some(STACK_BYTES)).or_else(|| create(None));
        signals::change_mask(libc::SIG_SETMASK, mask);
        HANDLE.store(handle.unwrap_or(0), Release);
        IS_RUNNING.store(handle.is_some(), Release);
    });
}

fn create(stack_bytes: Option<usize>) -> Option<libc::pthread_t> {
    let mut handle = 0;
    // SAFETY: the attributes are initialised before they are used, and own nothing.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&raw mut attributes);
        if let Some(bytes) = stack_bytes {
            libc::pthread_attr_setstacksize(&raw mut attributes, bytes);
        }
        (PTHREAD_CREATE.get()(&raw mut handle, &raw const attributes, main, 0) == 0).then_some(handle)
    }
}

extern "C" fn main(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name is a C string.
    let _ = unsafe { syscall!(SYS_prctl, libc::PR_SET_NAME, c"rankscope".as_ptr()) };
    THREAD_ID.store(syscall::thread_id(), Relaxed);
    let mut occasion = Occasion::Routine;
    loop {
        let wakings = WAKINGS.load(Acquire);
        let Some(process) = process::current().filter(|_| is_running()) else { return std::ptr::null_mut() };
        checkpoint::make(process, occasion);
        futex::wait(&WAKINGS, wakings, schedule::until_next(process));
        occasion = if WAKINGS.load(Acquire) == wakings { Occasion::Scheduled } else { Occasion::Routine };
    }
}

/// Returns whether it was running. It is not safe in a signal handler.
pub fn stop() -> bool {
    let handle = if process::own().is_some() { HANDLE.swap(0, AcqRel) } else { 0 };
    if handle == 0 {
        return false;
    }
    let _errno = KeepErrno::save();
    IS_RUNNING.store(false, Release);
    wake();
    // SAFETY: the thread is ours and not yet joined. Signal 0 only asks whether it exists.
    unsafe {
        libc::pthread_join(handle, std::ptr::null_mut());
        // The kernel counts it among the process's threads for a moment longer.
        while syscall!(SYS_tgkill, syscall::process_id(), THREAD_ID.load(Relaxed), 0).is_ok() {
            let _ = syscall!(SYS_sched_yield);
        }
    }
    true
}

/// A forked child has no such thread.
pub(super) fn reset() {
    IS_RUNNING.store(false, Relaxed);
    HANDLE.store(0, Relaxed);
}
