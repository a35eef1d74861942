//! Tells communicators apart as a user would: by name, size, members and the place where they were made.

use std::ffi::CStr;
use std::sync::{Mutex, PoisonError};

use rankscope_collector::probes::calls::communicators;
use rankscope_collector::stacks::sites::{Caller, Label, Site};
use rankscope_collector::sys::errno::KeepErrno;
use rustc_hash::FxHashMap;

use super::arguments::Arguments;
use super::caches::Caches;
use super::call::Call;
use super::communicator::Communicator;
use super::library::{Handle, Mpi, place};
use super::routine::{Meaning, Role};

/// Many programs make all their communicators in one helper, so its callers are kept too.
const CALLERS: usize = 4;
/// Four times the largest `MPI_MAX_OBJECT_NAME`.
const NAME_BYTES: usize = 512;

fn makers<T>(action: impl FnOnce(&mut FxHashMap<Handle, Caller>) -> T) -> T {
    static MAKERS: Mutex<Option<FxHashMap<Handle, Caller>>> = Mutex::new(None);
    action(MAKERS.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
}

/// After a call that has made a communicator.
pub fn note_made(call: &Call, mpi: &Mpi) {
    // SAFETY: the call has succeeded, so the argument points to a handle.
    if let Some(new) = unsafe { call.arguments.handle_at(mpi, Role::NewComm, 0) } {
        let site = Site::with_callers(call.frame, CALLERS).unwrap_or(call.caller.site);
        makers(|makers| makers.insert(new, Caller::new(site, call.caller.routine)));
    }
}

pub fn forget(handle: Handle) {
    makers(|makers| makers.remove(&handle));
}

pub fn of_call(arguments: Arguments, mpi: &Mpi, caches: &mut Caches) -> Label {
    let is_used = !matches!(arguments.symbol.routine.meaning, Meaning::FreeComm | Meaning::NameComm);
    let Some(handle) = arguments.handle(mpi, Role::Comm).filter(|_| is_used) else { return Label::NONE };
    let Some(comm) = caches.communicators.get(mpi, handle) else { return Label::NONE };
    let label = comm.label.unwrap_or_else(|| make_label(mpi, handle, comm));
    comm.label = Some(label);
    label
}

#[cold]
fn make_label(mpi: &Mpi, handle: Handle, comm: &mut Communicator) -> Label {
    let _errno = KeepErrno::save();
    let mut name = vec![0u8; NAME_BYTES];
    // SAFETY: the buffer is long enough for any name.
    unsafe { mpi.ask.comm_name(handle, name.as_mut_ptr() as usize, place(&mut 0)) };
    communicators::label(communicators::Communicator {
        made_by: makers(|makers| makers.get(&handle).copied()),
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        size: (comm.size + if comm.is_inter { comm.peers } else { 0 }) as u32,
        leaders: [0, 1].map(|member| comm.world_rank(mpi, member)),
    })
}
