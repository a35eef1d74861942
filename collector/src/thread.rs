//! A thread's state, from its start to its end.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::OnceLock;

use rankscope_format::records::Problem;

use crate::calls::Calls;
use crate::counters::Counters;
use crate::openmp::OpenMp;
use crate::process::{self, Process};
use crate::regions::Regions;
use crate::sampler::{Sampler, signal};
use crate::timeline::Timeline;
use crate::{KeepErrno, problems};

/// Only its own thread calls its methods. Others read its atomics through [`Shared`].
pub struct Thread {
    pub(crate) calls: Calls,
    pub(crate) counters: Counters,
    pub(crate) regions: Regions,
    pub(crate) timeline: Timeline,
    pub(crate) openmp: OpenMp,
    pub(crate) sampler: Option<Sampler>,
    pub process: &'static Process,
    pub(crate) index: u32,
    kept: RefCell<Vec<Box<dyn Any>>>,
}

impl Thread {
    /// Drops `value` when the thread ends.
    pub fn keep(&self, value: Box<dyn Any>) {
        self.kept.borrow_mut().push(value);
    }
}

/// A thread as the recorder holds it, until the thread retires.
pub(crate) struct Shared(*const Thread);

// SAFETY: other threads touch only its atomics and what never changes.
unsafe impl Send for Shared {}

impl Shared {
    pub fn get(&self) -> &Thread {
        // SAFETY: a thread takes itself out of the recorder before it frees its state.
        unsafe { &*self.0 }
    }
}

crate::zeroed_thread_local!(fn slot() -> Cell<Option<&'static Thread>>, "rankscope_thread");

/// The calling thread's state, if it has any. May run in a signal handler.
#[inline(always)]
pub fn known() -> Option<&'static Thread> {
    slot().get()
}

/// The calling thread's state, made now if it did not start through `pthread_create`.
#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    known().or_else(|| begin(signal::believed_blocked()))
}

/// Starts measuring the calling thread. Its creator says whether it inherits a blocked sampling signal.
#[cold]
pub fn begin(inherited_block: bool) -> Option<&'static Thread> {
    let _errno = KeepErrno::save();
    let process = process::own()?;
    problems::contain(|| {
        let sampled = process.settings.sample_rate > 0 && signal::is_taken();
        let sampler = sampled.then(Sampler::new).flatten();
        if sampled && sampler.is_none() {
            problems::note(Problem::ThreadNotSampled);
        }
        let thread: &'static Thread = Box::leak(Box::new(Thread {
            calls: Calls::default(),
            regions: Regions::default(),
            timeline: Timeline::default(),
            openmp: OpenMp::default(),
            counters: Counters::open(&process.settings, &process.layout),
            sampler,
            process,
            index: process.next_thread_index(),
            kept: RefCell::default(),
        }));
        process.recorder().admit(Shared(thread));
        slot().set(Some(thread));
        // SAFETY: the key is valid. Any value but null makes its destructor run.
        unsafe { libc::pthread_setspecific(exit_key(), std::ptr::dangling()) };
        if let Some(sampler) = &thread.sampler {
            sampler.start(&process.settings, inherited_block);
        }
        process.writer.ensure_running(process);
        thread
    })
}

/// A key whose destructor runs however a thread ends: by returning, `pthread_exit` or cancellation.
fn exit_key() -> libc::pthread_key_t {
    static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the result.
        assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(end)) }, 0);
        key
    })
}

unsafe extern "C" fn end(_: *mut c_void) {
    let Some(thread) = slot().take().filter(|_| process::own().is_some()) else { return };
    problems::contain(|| {
        let process = thread.process;
        let unused = thread.sampler.as_ref().is_none_or(Sampler::stop);
        thread.counters.publish();
        process.recorder().retire(thread);
        // A process lives as long as any thread does, so ours must not be the last.
        process.writer.stop_if(|| process.recorder().threads().next().is_none());
        if unused {
            // SAFETY: it came from a box in `begin`, and neither the recorder nor the slot has it now.
            drop(unsafe { Box::from_raw(std::ptr::from_ref(thread).cast_mut()) });
        }
    });
}

/// In a forked child, the state that was copied is the parent's.
pub(crate) fn forget() {
    slot().set(None);
}
