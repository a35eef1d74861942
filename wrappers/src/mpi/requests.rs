//! The requests whose bytes are still to be counted, shared by all threads.
//!
//! MPI frees a request inside the call that completes it, so with `MPI_THREAD_MULTIPLE` another
//! thread can be given the same handle before the first has looked it up. Each entry therefore has
//! a serial number, and a completion takes the newest entry that is older than its own call.
//! At lower thread levels the program keeps its calls apart, and no lock is taken.

use std::cell::UnsafeCell;
use std::collections::hash_map::Entry;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, PoisonError};

use rankscope_collector::probes::files::File;
use rankscope_collector::stacks::sites::Caller;
use rankscope_collector::sys::clock::Ticks;
use rankscope_format::hashing::slot_of;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::library::Handle;
use super::volume::Volume;

/// A receive whose size its status will tell.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub poster: Caller,
    /// The time of a call that is binned by the bytes it receives, and so must move to another bin.
    pub rebin: Option<Ticks>,
    /// `MPI_Cancel` was called on it.
    pub cancelling: bool,
    /// False if it was posted while paused, and is awaited only for a trace.
    pub counted: bool,
    pub file: Option<File>,
}

#[derive(Clone, Copy)]
pub enum Request {
    Receive(Awaited),
    Persistent {
        volume: Volume,
        started: Option<Awaited>,
    },
    /// A send on which `MPI_Cancel` was called.
    Cancelling,
    /// Nothing to count. It hides an older entry with the same handle.
    Other,
}

struct Shard {
    newest: FxHashMap<Handle, (u64, Request)>,
    /// Entries whose handle was reused before their completion had taken them.
    overtaken: Vec<(Handle, u64, Request)>,
}

#[repr(align(64))]
struct Guarded(Mutex<()>, UnsafeCell<Shard>);

// SAFETY: `with` gives out a shard under its lock, or when MPI's thread level rules out a race.
unsafe impl Sync for Guarded {}

static SHARDS: [Guarded; 16] = [const {
    Guarded(
        Mutex::new(()),
        UnsafeCell::new(Shard { newest: FxHashMap::with_hasher(FxBuildHasher), overtaken: Vec::new() }),
    )
}; _];
static CONCURRENT: AtomicBool = AtomicBool::new(false);
static SERIAL: AtomicU64 = AtomicU64::new(0);

pub fn expect_concurrent_calls() {
    CONCURRENT.store(true, Relaxed);
}

#[inline(always)]
fn with<T>(handle: Handle, action: impl FnOnce(&mut Shard) -> T) -> T {
    let Guarded(lock, shard) = &SHARDS[slot_of(handle as u64, SHARDS.len().ilog2())];
    let _alone = CONCURRENT.load(Relaxed).then(|| lock.lock().unwrap_or_else(PoisonError::into_inner));
    // SAFETY: see `Guarded`.
    action(unsafe { &mut *shard.get() })
}

/// To be read before a call that completes requests.
#[inline(always)]
pub fn serial() -> u64 {
    SERIAL.load(Acquire)
}

#[inline(always)]
pub fn insert(handle: Handle, request: Request) {
    let concurrent = CONCURRENT.load(Relaxed);
    let serial = if concurrent { SERIAL.fetch_add(1, AcqRel) + 1 } else { 0 };
    with(
        handle,
        #[inline(always)]
        |shard| {
            if let Some((serial, older)) = shard.newest.insert(handle, (serial, request))
                && concurrent
            {
                shard.overtaken.push((handle, serial, older));
            }
        },
    );
}

/// A request with nothing to count has been made.
#[inline(always)]
pub fn insert_other(handle: impl FnOnce() -> Option<Handle>) {
    let taken = |handle| {
        with(handle, |shard| {
            shard.newest.contains_key(&handle) || shard.overtaken.iter().any(|entry| entry.0 == handle)
        })
    };
    if CONCURRENT.load(Relaxed)
        && let Some(handle) = handle().filter(|&handle| taken(handle))
    {
        insert(handle, Request::Other);
    }
}

/// For a request that the calling thread holds, and which therefore has the newest entry if any.
pub fn update<T>(handle: Handle, action: impl FnOnce(&mut Request) -> T) -> Option<T> {
    with(handle, |shard| shard.newest.get_mut(&handle).map(|(_, request)| action(request)))
}

/// As `update`.
pub fn remove(handle: Handle) -> Option<Request> {
    with(handle, |shard| shard.newest.remove(&handle).map(|(_, request)| request))
}

/// Returns what was waiting for this completion. A persistent request keeps its entry.
#[inline(always)]
pub fn complete(handle: Handle, serial: u64) -> Option<Request> {
    with(
        handle,
        #[inline(always)]
        |shard| match shard.newest.entry(handle) {
            Entry::Occupied(mut entry) if entry.get().0 <= serial => match &mut entry.get_mut().1 {
                Request::Persistent { started, .. } => started.take().map(Request::Receive),
                _ => Some(entry.remove().1),
            },
            _ => {
                let at = shard.overtaken.iter().rposition(|entry| entry.0 == handle && entry.1 <= serial)?;
                Some(shard.overtaken.remove(at).2)
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The table is shared, so each test has handles of its own.
    #[test]
    fn a_completion_takes_its_entry_once() {
        expect_concurrent_calls();
        insert(1, Request::Cancelling);
        assert!(matches!(complete(1, serial()), Some(Request::Cancelling)));
        assert!(complete(1, serial()).is_none());
    }

    #[test]
    fn a_handle_that_is_reused_during_a_completion_leaves_each_call_its_own_entry() {
        expect_concurrent_calls();
        insert(2, Request::Cancelling);
        let before_the_call = serial();
        // MPI has freed the request inside that call, and gives its handle to another thread.
        insert_other(|| Some(2));
        assert!(matches!(complete(2, serial()), Some(Request::Other)));
        assert!(matches!(complete(2, before_the_call), Some(Request::Cancelling)));
        assert!(remove(2).is_none());
    }
}
