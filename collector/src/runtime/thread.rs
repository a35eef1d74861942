//! A thread, from its start to its end.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use once_cell::race::OnceBox;

use super::probes::PROBES;
use super::{checkpoint, interrupts, writer};
use crate::state::faults::contain;
use crate::state::process::{self, ThreadIndex};
use crate::state::{mode, requests};
use crate::sys::errno::KeepErrno;
use crate::sys::{limits, signal_stack, signals};

/// What ended threads leave is freed by a checkpoint, so one is made after this many.
const MOST_ENDED: u32 = 256;

static STARTED: AtomicU32 = AtomicU32::new(0);
static ALIVE: AtomicU32 = AtomicU32::new(0);
static ENDED: AtomicU32 = AtomicU32::new(0);

zeroed_thread_local!(fn has_begun() -> Cell<bool>, "rankscope_thread_has_begun");

/// The calling thread is about to start another.
pub fn before_another() {
    if !limits::has_threads() && mode::is_measuring() {
        checkpoint::keep_files_open();
    }
    limits::set_has_threads(true);
}

/// Starts measuring the calling thread, unless that is done. Threads that do not start through `pthread_create`
/// come here with their first MPI call or region.
#[cold]
pub fn begin() {
    let Some(process) = process::own().filter(|_| mode::is_measuring()) else { return };
    if has_begun().replace(true) {
        return;
    }
    let _errno = KeepErrno::save();
    contain(|| {
        ALIVE.fetch_add(1, Relaxed);
        // SAFETY: the key is valid. Any value but null makes its destructor run.
        unsafe { libc::pthread_setspecific(exit_key(), std::ptr::dangling()) };
        let blocked = signals::block_all();
        let thread = ThreadIndex(STARTED.fetch_add(1, Relaxed));
        if thread != ThreadIndex::MAIN {
            limits::set_has_threads(true);
        }
        if mode::may_interrupt() {
            signal_stack::provide();
        }
        for probe in PROBES {
            probe.begin_thread(process, thread);
        }
        interrupts::admit(blocked);
    });
}

/// A key whose destructor runs however a thread ends: by returning, `pthread_exit` or cancellation.
fn exit_key() -> libc::pthread_key_t {
    static KEY: OnceBox<libc::pthread_key_t> = OnceBox::new();
    *KEY.get_or_init(|| {
        let mut key = Box::new(0);
        // SAFETY: `key` is a valid place for the result.
        assert_eq!(unsafe { libc::pthread_key_create(&mut *key, Some(end)) }, 0);
        key
    })
}

extern "C" fn end(_: *mut c_void) {
    if process::own().is_none() || !has_begun().replace(false) {
        return;
    }
    let blocked = signals::block_all();
    for probe in PROBES.iter().rev() {
        contain(|| probe.end_thread());
    }
    signal_stack::release();
    drop(blocked);
    if ENDED.fetch_add(1, Relaxed) % MOST_ENDED == MOST_ENDED - 1 {
        requests::checkpoint_soon();
    }
    // A process lives as long as any thread does, so ours must not be the last.
    if ALIVE.fetch_sub(1, AcqRel) == 1 {
        writer::stop();
    }
}

/// In a forked child, no thread has begun.
pub(super) fn reset() {
    has_begun().set(false);
    STARTED.store(0, Relaxed);
    ALIVE.store(0, Relaxed);
}
