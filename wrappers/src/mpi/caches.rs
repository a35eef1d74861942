//! What each thread remembers about datatypes and communicators, so that most calls ask MPI nothing.
//! A freed handle may come back meaning something else, so freeing makes all threads forget it.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};

use rankscope_collector::sys::errno::KeepErrno;
use rankscope_format::hashing::slot_of;
use rustc_hash::FxHashMap;

use super::communicator::Communicator;
use super::library::{Handle, Mpi, answer};

const TYPE_SLOTS: usize = 32;

/// Starts at 1, so that an empty slot matches nothing.
static TYPES_FREED: AtomicU64 = AtomicU64::new(1);
/// For each communicator that a thread remembers, whether it still exists.
static ALIVE: Mutex<Option<FxHashMap<Handle, Arc<AtomicBool>>>> = Mutex::new(None);

pub fn forget_types() {
    TYPES_FREED.fetch_add(1, Release);
}

/// Forgets one communicator, or all of them.
pub fn forget_communicators(only: Option<Handle>) {
    let mut alive = ALIVE.lock().unwrap_or_else(PoisonError::into_inner);
    let alive = alive.get_or_insert_default();
    match only {
        Some(handle) => alive.remove(&handle).into_iter().for_each(|flag| flag.store(false, Release)),
        None => alive.drain().for_each(|(_, flag)| flag.store(false, Release)),
    }
}

#[derive(Default)]
pub struct Caches {
    pub types: Types,
    pub communicators: Communicators,
    /// The index of `MPI_COMM_WORLD` in the trace, and the rank in it.
    pub traced_world: Option<(u32, i32)>,
    /// Room for a completion's copies of requests and its statuses.
    pub scratch: Vec<u64>,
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
