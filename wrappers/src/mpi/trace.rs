//! What a trace needs beyond the tallies, so that messages and collectives can be matched afterwards.

use std::ffi::c_int;
use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use rankscope_collector::probes::timeline;
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode::{self, is_tracing};
use rankscope_format::events::{self, Operation};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::caches::Caches;
use super::call::Call;
use super::communicator::Communicator;
use super::library::{Handle, Mpi, Status};
use super::routine::{Meaning, Role};
use super::transfer::ensure_status;
use super::volume::{Peer, Volume};

#[derive(Default)]
struct Known {
    /// By hash of its members, how many communicators have been made.
    made: FxHashMap<u64, u64>,
    /// By handle, the id of each that was made, and its index once it has been used.
    communicators: FxHashMap<Handle, (u64, Option<u32>)>,
    persistent: FxHashMap<Handle, Operation>,
}

fn known<T>(action: impl FnOnce(&mut Known) -> T) -> T {
    static KNOWN: Mutex<Option<Known>> = Mutex::new(None);
    action(KNOWN.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
}

/// The index of a call's communicator, and whether this rank is its root.
#[inline(always)]
fn communicator(call: &Call, mpi: &Mpi) -> Option<(u32, bool)> {
    #[cold]
    fn define(mpi: &Mpi, handle: Handle, comm: &Communicator) -> Option<u32> {
        let rank = comm.rank as u32;
        let size = (comm.size + if comm.is_inter { comm.peers } else { 0 }) as u32;
        let members = comm.members(mpi);
        known(|known| {
            let (id, index) = known.communicators.entry(handle).or_insert((members, None));
            *index = index.or_else(|| timeline::define(events::Communicator { id: *id, rank, size }));
            *index
        })
    }
    #[cold]
    #[inline(never)]
    fn look_up(mpi: &Mpi, handle: Handle, caches: &mut Caches) -> Option<(u32, i32)> {
        let epoch = mode::epoch();
        let found = contain(|| {
            let comm = caches.communicators.get(mpi, handle)?;
            let index = comm.traced_as.or_else(|| define(mpi, handle, comm))?;
            comm.traced_as = Some(index);
            Some((index, if comm.is_inter { mpi.abi.root } else { comm.rank }))
        })??;
        caches.last_traced = ((handle, epoch), found);
        Some(found)
    }
    let handle = call.arguments.handle(mpi, Role::Comm)?;
    let (index, as_root) = call.with_caches(
        #[inline(always)]
        |caches| match caches.last_traced {
            (last, found) if last == (handle, mode::epoch()) => Some(found),
            _ => look_up(mpi, handle, caches),
        },
    )??;
    Some((index, call.arguments.int(Role::Root) == Some(as_root)))
}

pub fn forget_communicator(handle: Handle) {
    if is_tracing() {
        known(|known| known.communicators.remove(&handle));
    }
}

/// All members make a communicator in the same order, so its place among those with the same
/// members names it alike on all of them.
pub fn make_communicator(call: &Call, mpi: &Mpi) -> usize {
    let returned = call.plain();
    if returned.succeeded() {
        contain(|| super::labels::note_made(call, mpi));
    }
    contain(|| {
        if !is_tracing() || !returned.succeeded() {
            return None;
        }
        collective(call, mpi, 0);
        // SAFETY: the call has succeeded, so the argument points to a handle.
        let new = unsafe { call.arguments.handle_at(mpi, Role::NewComm, 0) }?;
        // A duplicate that is still being made cannot be asked.
        let model =
            if call.arguments.has(Role::Request) { call.arguments.handle(mpi, Role::Comm)? } else { new };
        let members = Communicator::describe(mpi, model)?.members(mpi);
        known(|known| {
            let ordinal = known.made.entry(members).and_modify(|made| *made += 1).or_default();
            known.communicators.insert(new, (FxBuildHasher.hash_one((members, *ordinal)), None))
        })
    });
    returned.result
}

#[inline(always)]
fn request(call: &Call, mpi: &Mpi) -> u64 {
    // SAFETY: the call has succeeded, so the argument points to a handle.
    unsafe { call.arguments.handle_at(mpi, Role::Request, 0) }.unwrap_or(0) as u64
}

#[inline(always)]
fn record(call: &Call, mpi: &Mpi, operation: Operation) {
    if call.arguments.symbol.routine.persistent {
        let handle = request(call, mpi) as Handle;
        known(move |known| known.persistent.insert(handle, operation));
    } else {
        call.thread.timeline().trace_operation(operation);
    }
}

#[inline(always)]
fn collective(call: &Call, mpi: &Mpi, bytes: u64) {
    if let Some((comm, is_root)) = communicator(call, mpi) {
        record(call, mpi, Operation::Collective { comm, is_root, bytes, request: request(call, mpi) });
    }
}

/// # Safety
/// MPI must have filled the status. In every ABI the source and the tag come just before the error.
#[inline(always)]
unsafe fn envelope(mpi: &Mpi, status: usize) -> (i32, i32) {
    // SAFETY: passed on to the caller.
    unsafe { *((status + mpi.abi.status_error_offset - 8) as *const [c_int; 2]) }.into()
}

/// A matched message's handle is kept apart from those of requests.
fn message_key(handle: Handle) -> u64 {
    handle as u64 | 1 << 63
}

/// After a call that succeeded. `message` is what its argument of that role held before.
#[inline(always)]
pub fn transfer(
    call: &Call,
    mpi: &Mpi,
    volume: &Volume,
    status: Option<usize>,
    message: Option<Handle>,
) -> Option<()> {
    let arguments = call.arguments;
    match (arguments.symbol.routine.meaning, message) {
        (Meaning::Receive, Some(message)) if arguments.has(Role::Request) => {
            record(call, mpi, Operation::Renamed(message_key(message), request(call, mpi)))
        }
        (Meaning::Receive, Some(message)) => record(call, mpi, Operation::Done(message_key(message))),
        (Meaning::Send | Meaning::Receive | Meaning::SendReceive, _) => {
            let (comm, _) = communicator(call, mpi)?;
            let request = request(call, mpi);
            if let (Some(Peer::World(to)), Some(tag)) = (volume.message, arguments.int(Role::Tag)) {
                record(call, mpi, Operation::Send { comm, to, tag, bytes: volume.traffic.sent, request });
            }
            let asked = (
                arguments.int(Role::Source).filter(|&source| source != mpi.abi.proc_null)?,
                arguments.int(Role::ReceiveTag)?,
            );
            // SAFETY: the call has succeeded, so MPI has filled the status.
            let (source, tag) = status.map_or(asked, |status| unsafe { envelope(mpi, status) });
            record(call, mpi, Operation::Post { comm, source, tag, request });
        }
        (
            Meaning::Plain
            | Meaning::ReceiveParts
            | Meaning::Write
            | Meaning::OneSided
            | Meaning::Fetch
            | Meaning::Swap
            | Meaning::NeighbourGather
            | Meaning::NeighbourAll,
            _,
        ) => {}
        _ => collective(call, mpi, volume.traffic.sent.max(volume.traffic.received)),
    }
    Some(())
}

pub fn started(call: &Call, old: Handle, new: Handle) {
    let Some(mut operation) = known(|known| {
        known.persistent.remove(&old).inspect(|&operation| _ = known.persistent.insert(new, operation))
    }) else {
        return;
    };
    if let Operation::Send { request, .. }
    | Operation::Post { request, .. }
    | Operation::Collective { request, .. } = &mut operation
    {
        *request = new as u64;
    }
    call.thread.timeline().trace_operation(operation);
}

pub fn freed(call: &Call, handle: Handle) {
    known(|known| known.persistent.remove(&handle));
    call.thread.timeline().trace_operation(Operation::Freed(handle as u64));
}

/// # Safety
/// MPI must have filled the status.
#[inline(always)]
pub unsafe fn received(call: &Call, mpi: &Mpi, handle: Handle, status: usize) {
    // SAFETY: passed on to the caller.
    let (source, tag) = unsafe { envelope(mpi, status) };
    call.thread.timeline().trace_operation(Operation::Received { source, tag, request: handle as u64 });
}

#[inline(always)]
pub fn probe(call: &Call, mpi: &Mpi) -> usize {
    let mut spare = Status::default();
    let status = ensure_status(call, mpi, &mut spare);
    let returned = call.plain();
    // SAFETY: the call has succeeded, so MPI has set the flag, and with it the status and any message.
    contain(|| unsafe {
        if !returned.succeeded() || call.arguments.int_at(Role::Flag, 0) == Some(0) {
            return None;
        }
        let (source, tag) = Some(envelope(mpi, status?)).filter(|envelope| envelope.0 >= 0)?;
        let (comm, _) = communicator(call, mpi)?;
        call.thread.timeline().trace_operation(Operation::Peek { comm, source, tag });
        let request = message_key(call.arguments.handle_at(mpi, Role::Message, 0)?);
        call.thread.timeline().trace_operation(Operation::Post { comm, source, tag, request });
        Some(())
    });
    returned.result
}

/// Ends the events of any call.
#[inline(always)]
pub fn commit(call: &Call, result: usize) {
    // SAFETY: the call has succeeded, so MPI has set these results.
    let is_0 = |role| result as i32 == 0 && unsafe { call.arguments.int_at(role, 0) } == Some(0);
    call.thread.timeline().trace_call(call.caller, call.counted, is_0(Role::Flag) || is_0(Role::Completed));
}
