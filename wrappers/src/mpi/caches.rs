//! What each thread remembers about datatypes and communicators, so that most calls ask MPI nothing.
//! A freed handle may come back meaning something else, so freeing makes all threads forget it.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};

use rankscope_collector::probes::calls::Calls;
use rankscope_collector::stacks::python;
use rankscope_collector::state::mode;
use rankscope_collector::sys::errno::KeepErrno;
use rankscope_format::hashing::slot_of;
use rustc_hash::FxHashMap;

use super::communicator::Communicator;
use super::library::{Handle, Mpi, answer};
use super::prepared::Recent;

const TYPE_SLOTS: usize = 32;

/// Starts at 1, so that an empty slot matches nothing.
static TYPES_FREED: AtomicU64 = AtomicU64::new(1);
/// For each communicator that a thread remembers, whether it still exists.
static ALIVE: Mutex<Option<FxHashMap<Handle, Arc<AtomicBool>>>> = Mutex::new(None);

zeroed_thread_local!(fn own() -> Cell<*mut Caches>, "rankscope_mpi_caches");

/// `None` before the thread's first call that counts.
///
/// # Safety
/// Nothing else may use them meanwhile, as a callback from a forwarded call could.
#[inline(always)]
pub unsafe fn of_this_thread() -> Option<&'static mut Caches> {
    // SAFETY: passed on to the caller.
    unsafe { own().get().as_mut() }
}

/// Frees a thread's caches as it ends.
struct Owner;

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: `provide` made the box on this thread.
        drop(unsafe { Box::from_raw(own().replace(std::ptr::null_mut())) });
    }
}

#[inline(always)]
pub fn provide(thread: &Calls) {
    #[cold]
    fn make(thread: &Calls) {
        super::requests::add_thread();
        own().set(Box::into_raw(Box::default()));
        thread.keep(Box::new(Owner));
    }
    if own().get().is_null() {
        make(thread);
    }
}

pub fn forget_types() {
    TYPES_FREED.fetch_add(1, Release);
    mode::start_epoch();
}

/// Forgets one communicator, or all of them.
pub fn forget_communicators(only: Option<Handle>) {
    let mut alive = ALIVE.lock().unwrap_or_else(PoisonError::into_inner);
    let alive = alive.get_or_insert_default();
    match only {
        Some(handle) => alive.remove(&handle).into_iter().for_each(|flag| flag.store(false, Release)),
        None => alive.drain().for_each(|(_, flag)| flag.store(false, Release)),
    }
    mode::start_epoch();
}

#[derive(Default)]
pub struct Caches {
    pub types: Types,
    pub communicators: Communicators,
    /// A communicator and an epoch; its index in the trace, and the root that means this rank.
    pub last_traced: ((Handle, u64), (u32, i32)),
    pub recent: Recent,
    pub python_sites: python::Sites,
}

#[derive(Default)]
pub struct Types {
    /// Handle, the count of frees when it was asked about, and size.
    slots: [(Handle, u64, u64); TYPE_SLOTS],
}

impl Types {
    /// 0 for a handle that is no datatype, which the program's own call will then fail on.
    #[inline(always)]
    pub fn size(&mut self, mpi: &Mpi, datatype: Handle) -> u64 {
        let freed = TYPES_FREED.load(Acquire);
        let slot = &mut self.slots[slot_of(datatype as u64, TYPE_SLOTS.ilog2())];
        if (slot.0, slot.1) != (datatype, freed) {
            *slot = (datatype, freed, ask_size(mpi, datatype));
        }
        slot.2
    }
}

#[inline(never)]
fn ask_size(mpi: &Mpi, datatype: Handle) -> u64 {
    // SAFETY: the query takes a datatype and a place for an `MPI_Count`.
    let ask = || answer::<i64>(|size| unsafe { mpi.ask.type_size(datatype, size) });
    mpi.is_plausible(datatype, mpi.datatype_null).then(ask).flatten().map_or(0, |size| size.max(0) as u64)
}

#[derive(Default)]
pub struct Communicators {
    known: FxHashMap<Handle, (Arc<AtomicBool>, Communicator)>,
}

impl Communicators {
    /// `None` for a handle that is no communicator.
    #[inline]
    pub fn get(&mut self, mpi: &Mpi, handle: Handle) -> Option<&mut Communicator> {
        if !self.known.get(&handle).is_some_and(|(alive, _)| alive.load(Acquire)) {
            self.learn(mpi, handle)?;
        }
        self.known.get_mut(&handle).map(|(_, communicator)| communicator)
    }

    #[cold]
    fn learn(&mut self, mpi: &Mpi, handle: Handle) -> Option<()> {
        let _errno = KeepErrno::save();
        let communicator = Communicator::describe(mpi, handle)?;
        let mut alive = ALIVE.lock().unwrap_or_else(PoisonError::into_inner);
        let alive =
            alive.get_or_insert_default().entry(handle).or_insert_with(|| Arc::new(true.into())).clone();
        if self.known.len() == self.known.capacity() {
            self.known.retain(|_, (alive, _)| alive.load(Acquire));
        }
        self.known.insert(handle, (alive, communicator));
        Some(())
    }
}
