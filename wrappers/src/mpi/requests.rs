//! The requests whose bytes are still to be counted, shared by all threads.
//!
//! MPI frees a request inside the call that completes it, so with `MPI_THREAD_MULTIPLE` another
//! thread can be given the same handle before the first has looked it up. Each entry therefore has
//! a serial number, and a completion takes the newest entry that is older than its own call.
//! At lower thread levels the program keeps its calls apart, and no lock is taken. Nor is one until a second thread
//! makes a call, since many programs ask for that level and never use it.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, compiler_fence};

use rankscope_collector::probes::files::File;
use rankscope_collector::stacks::sites::Caller;
use rankscope_collector::state::faults::contain;
use rankscope_collector::sys::clock::{self, Nanoseconds, Ticks};
use rankscope_collector::sys::futex;
use rankscope_format::hashing::slot_of;

use super::flat_map::{self, FlatMap};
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
#[repr(u8)]
pub enum Request {
    /// Nothing to count. It hides an older entry with the same handle.
    Other,
    Receive(Awaited),
    Persistent {
        volume: Volume,
        started: Option<Awaited>,
    },
    /// A send on which `MPI_Cancel` was called.
    Cancelling,
}

struct Shard {
    newest: FlatMap<(u64, Request)>,
    /// Entries whose handle was reused before their completion had taken them.
    overtaken: Option<Vec<(Handle, u64, Request)>>,
}

#[repr(align(64))]
struct Guarded(AtomicBool, UnsafeCell<Shard>);

// SAFETY: `Access` gives out a shard under its lock, or when only one thread can be asking.
unsafe impl Sync for Guarded {}

const SHARD_COUNT: usize = 16;
static SHARDS: [Guarded; SHARD_COUNT] = [const {
    Guarded(
        AtomicBool::new(false),
        UnsafeCell::new(Shard { newest: FlatMap::new((0, Request::Other)), overtaken: None }),
    )
}; _];
static MAY_BE_CONCURRENT: AtomicBool = AtomicBool::new(false);
static THREADS: AtomicU32 = AtomicU32::new(0);
static CONCURRENT: AtomicBool = AtomicBool::new(false);
/// A shard is in use with no lock.
static UNLOCKED_USE: AtomicBool = AtomicBool::new(false);
static SERIAL: AtomicU64 = AtomicU64::new(0);

/// MPI's thread level allows them.
pub fn expect_concurrent_calls() {
    MAY_BE_CONCURRENT.store(true, SeqCst);
    start_locking_if_needed();
}

/// The calling thread is about to make its first call.
pub fn add_thread() {
    THREADS.fetch_add(1, SeqCst);
    start_locking_if_needed();
}

/// The first thread sets `UNLOCKED_USE` and then reads `CONCURRENT`, with no fence between, as that would cost as much
/// as the lock. So this waits far longer than any processor holds a store back, and then for that use to end.
fn start_locking_if_needed() {
    const STORES_ARE_SEEN: Nanoseconds = Nanoseconds(200_000);
    static IS_SETTLED: AtomicBool = AtomicBool::new(false);
    if !MAY_BE_CONCURRENT.load(SeqCst) || THREADS.load(SeqCst) < 2 || IS_SETTLED.load(Acquire) {
        return;
    }
    CONCURRENT.store(true, SeqCst);
    let began = clock::monotonic();
    while clock::monotonic().since(began) < STORES_ARE_SEEN || UNLOCKED_USE.load(Acquire) {
        futex::wait(&AtomicU32::new(0), 0, STORES_ARE_SEEN);
    }
    IS_SETTLED.store(true, Release);
}

/// The use of a handle's shard, until it is dropped.
struct Access {
    shard: &'static mut Shard,
    slot: usize,
    /// The shard's lock, or else `UNLOCKED_USE`. Either is cleared in the same way.
    flag: &'static AtomicBool,
    is_concurrent: bool,
}

impl Access {
    #[inline(always)]
    fn to(handle: Handle) -> Access {
        /// It is held for a few instructions, so only a holder that has lost its core keeps anyone waiting.
        #[cold]
        #[inline(never)]
        fn lock(guarded: &'static Guarded) {
            while guarded.0.swap(true, Acquire) {
                std::thread::yield_now();
            }
        }
        let slot = slot_of(handle as u64, (SHARD_COUNT * flat_map::SLOTS).ilog2());
        let guarded = &SHARDS[slot / flat_map::SLOTS];
        let is_concurrent = CONCURRENT.load(Relaxed) || !claim_unlocked_use();
        if is_concurrent {
            lock(guarded);
        }
        let flag = if is_concurrent { &guarded.0 } else { &UNLOCKED_USE };
        // SAFETY: see `Guarded`.
        Access { shard: unsafe { &mut *guarded.1.get() }, slot, flag, is_concurrent }
    }
}

/// False if a second thread has just come.
#[inline(always)]
fn claim_unlocked_use() -> bool {
    UNLOCKED_USE.store(true, Relaxed);
    compiler_fence(SeqCst);
    if CONCURRENT.load(Relaxed) {
        UNLOCKED_USE.store(false, Release);
        return false;
    }
    true
}

impl Drop for Access {
    #[inline(always)]
    fn drop(&mut self) {
        self.flag.store(false, Release);
    }
}

/// To be read before a call that completes requests.
#[inline(always)]
pub fn serial() -> u64 {
    SERIAL.load(Acquire)
}

#[inline(always)]
pub fn insert(handle: Handle, request: Request) {
    #[cold]
    #[inline(never)]
    fn keep(overtaken: &mut Option<Vec<(Handle, u64, Request)>>, handle: Handle, older: &(u64, Request)) {
        contain(|| overtaken.get_or_insert_default().push((handle, older.0, older.1)));
    }
    let access = Access::to(handle);
    let Some((place, has_older)) = access.shard.newest.place(access.slot, handle) else { return };
    if has_older && access.is_concurrent {
        keep(&mut access.shard.overtaken, handle, place);
    }
    place.0 = if access.is_concurrent { SERIAL.fetch_add(1, AcqRel) + 1 } else { 0 };
    place.1 = request;
}

/// A request with nothing to count has been made.
#[inline(always)]
pub fn insert_other(handle: Option<Handle>) {
    #[cold]
    #[inline(never)]
    fn hide_older(handle: Handle) {
        let access = Access::to(handle);
        let is_taken = access.shard.newest.get_mut(access.slot, handle).is_some()
            || access.shard.overtaken.iter().flatten().any(|entry| entry.0 == handle);
        drop(access);
        if is_taken {
            insert(handle, Request::Other);
        }
    }
    if CONCURRENT.load(Relaxed)
        && let Some(handle) = handle
    {
        hide_older(handle);
    }
}

/// For a request that the calling thread holds, and which therefore has the newest entry if any.
pub fn update<T>(handle: Handle, action: impl FnOnce(&mut Request) -> T) -> Option<T> {
    let access = Access::to(handle);
    access.shard.newest.get_mut(access.slot, handle).map(|(_, request)| action(request))
}

/// As `update`.
pub fn remove(handle: Handle) -> Option<Request> {
    let access = Access::to(handle);
    let (_, request) = *access.shard.newest.get_mut(access.slot, handle)?;
    access.shard.newest.remove(access.slot, handle);
    Some(request)
}

/// What a completion has to do.
#[derive(Clone, Copy)]
pub enum Completed<'a> {
    Receive(&'a Awaited),
    CancellingSend,
}

impl Request {
    #[inline(always)]
    fn completed(&self) -> Option<Completed<'_>> {
        match self {
            Request::Receive(awaited) | Request::Persistent { started: Some(awaited), .. } => {
                Some(Completed::Receive(awaited))
            }
            Request::Cancelling => Some(Completed::CancellingSend),
            Request::Persistent { .. } | Request::Other => None,
        }
    }
}

impl Shard {
    /// It stays where it is, with a handle that no request has, until the next is taken.
    #[cold]
    #[inline(never)]
    fn take_overtaken(&mut self, handle: Handle, serial: u64) -> Option<&mut Request> {
        const TAKEN: Handle = 0;
        let overtaken = self.overtaken.as_mut()?;
        overtaken.retain(|entry| entry.0 != TAKEN);
        let entry = overtaken.iter_mut().rfind(|entry| entry.0 == handle && entry.1 <= serial)?;
        entry.0 = TAKEN;
        Some(&mut entry.2)
    }
}

/// Hands what was waiting for this completion, if anything was, to `action`. A persistent request keeps its entry.
#[inline(always)]
pub fn complete<T>(handle: Handle, serial: u64, action: impl FnOnce(Completed) -> Option<T>) -> Option<T> {
    let access = Access::to(handle);
    let (request, is_newest) = match access.shard.newest.get_mut(access.slot, handle) {
        Some((made, request)) if *made <= serial => (request, true),
        _ if access.is_concurrent => (access.shard.take_overtaken(handle, serial)?, false),
        _ => return None,
    };
    let result = match request.completed() {
        Some(completed) => action(completed),
        None => None,
    };
    match request {
        Request::Persistent { started, .. } => *started = None,
        _ if is_newest => access.shard.newest.remove(access.slot, handle),
        _ => {}
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it was waiting.
    fn completes(handle: Handle, serial: u64) -> bool {
        complete(handle, serial, |_| Some(())).is_some()
    }

    fn add_threads() {
        expect_concurrent_calls();
        add_thread();
        add_thread();
    }

    /// The table is shared, so each test has handles of its own.
    #[test]
    fn a_completion_takes_its_entry_once() {
        add_threads();
        insert(1, Request::Cancelling);
        assert!(completes(1, serial()));
        assert!(!completes(1, serial()));
    }

    #[test]
    fn a_handle_that_is_reused_during_a_completion_leaves_each_call_its_own_entry() {
        add_threads();
        insert(2, Request::Cancelling);
        let before_the_call = serial();
        // MPI has freed the request inside that call, and gives its handle to another thread.
        insert_other(Some(2));
        assert!(!completes(2, serial()));
        assert!(completes(2, before_the_call));
        assert!(remove(2).is_none());
    }
}
