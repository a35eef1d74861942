//! Routines that move data: blocking, non-blocking and persistent.

use rankscope_collector::probes::calls::Traffic;
use rankscope_collector::probes::files::Operation;
use rankscope_collector::state::faults::contain;
use rankscope_format::records::{Peer, Sizing};

use super::arguments::Arguments;
use super::caches::{self, Caches};
use super::call::{Call, Returned, tally_received};
use super::library::{Handle, Mpi, Status, place};
use super::requests::{self, Awaited, Request};
use super::routine::Role;
use super::volume::{self, Volume};
use super::{files, trace};

/// A split collective read is tracked like a request, under a key that no request can have.
fn split_key(file: usize) -> Handle {
    file | 1 << 63
}

/// Returns where the status will be, having put `spare` in place of `MPI_STATUS_IGNORE`.
#[inline(always)]
pub fn ensure_status(call: &Call, mpi: &Mpi, spare: &mut Status) -> Option<usize> {
    if call.arguments.word(Role::Status)? == mpi.abi.status_ignore {
        call.arguments.replace(Role::Status, place(spare));
    }
    call.arguments.pointer(Role::Status)
}

#[inline(always)]
pub fn transfer<const PREPARED: bool>(call: &Call, mpi: &Mpi) -> usize {
    // Sized first: once the call is made, another thread may free the datatype.
    let arguments = call.arguments;
    let size = move || {
        // SAFETY: the thread is marked as inside MPI, and has not forwarded the call.
        let caches = unsafe { caches::of_this_thread() }?;
        let volume = volume::of(mpi, arguments, caches);
        Some((volume, blocked_on(arguments, mpi, &volume, caches)))
    };
    let (volume, peer) = match call.prepared {
        Some(prepared) => (prepared.volume(arguments.symbol.routine.meaning), prepared.blocked_on),
        None if PREPARED => (Volume::NONE, None),
        None => contain(size).flatten().unwrap_or((Volume::NONE, None)),
    };
    let mut spare = Status::default();
    let status = if volume.from_status { ensure_status(call, mpi, &mut spare) } else { None };
    // SAFETY: the argument is null or points to one handle.
    let message = unsafe { call.arguments.handle_at(mpi, Role::Message, 0) };
    let may_block = !call.arguments.has(Role::Request) && (volume.from_status || volume.message.is_some());
    if may_block {
        call.thread.set_peer(peer);
    }
    let returned = call.forward();
    if may_block {
        call.thread.set_peer(None);
    }
    // Containing a fault costs, as the compiler does not inline it. The work on a prepared call can have one only in
    // cold parts, which contain their own.
    if PREPARED {
        record(call, mpi, volume, status, message, returned);
    } else {
        let call = *call;
        contain(move || record(&call, mpi, volume, status, message, returned));
    }
    returned.result
}

#[inline(always)]
fn record(
    call: &Call,
    mpi: &Mpi,
    volume: Volume,
    status: Option<usize>,
    message: Option<Handle>,
    returned: Returned,
) {
    account(call, mpi, volume, status, returned);
    if call.is_traced && returned.succeeded() {
        trace::transfer(call, mpi, &volume, status, message);
    }
}

/// Whom a blocking send or receive waits for, in case it never returns.
#[inline(always)]
pub fn blocked_on(arguments: Arguments, mpi: &Mpi, volume: &Volume, caches: &mut Caches) -> Option<Peer> {
    if arguments.has(Role::Request) {
        return None;
    }
    match (arguments.int(Role::Source).filter(|_| volume.from_status), volume.message) {
        (Some(..0), _) => Some(Peer::FromAny),
        (Some(source), _) => match arguments.handle(mpi, Role::Comm)? {
            comm if comm == mpi.comm_world => Some(source as u32),
            comm => caches.communicators.get(mpi, comm)?.world_rank(mpi, source),
        }
        .map(Peer::From),
        (None, Some(volume::Peer::World(rank))) => Some(Peer::To(rank)),
        _ => None,
    }
}

#[inline(always)]
fn account(call: &Call, mpi: &Mpi, mut volume: Volume, status: Option<usize>, returned: Returned) {
    let arguments = call.arguments;
    if !returned.succeeded() {
        return call.tally(Traffic { sizing: volume.traffic.sizing, ..Traffic::NONE }, returned.time);
    }
    // SAFETY: the call has succeeded, so the argument points to a handle.
    let request = unsafe { arguments.handle_at(mpi, Role::Request, 0) };
    if arguments.symbol.routine.persistent {
        if let Some(handle) = request {
            requests::insert(handle, Request::Persistent { volume, started: None });
        }
        return call.tally(Traffic::NONE, returned.time);
    }
    if let Some(status) = status {
        // SAFETY: the call has succeeded, so MPI has filled the status.
        volume.traffic.received = unsafe { mpi.bytes_in(status) };
    } else if volume.from_status && (call.counted || call.is_traced) {
        let rebin = (volume.traffic.sizing == Sizing::Received).then_some(returned.time);
        let key = request.or(arguments.word(Role::File).map(split_key));
        if let Some(key) = key {
            let awaited = Awaited {
                poster: call.caller,
                rebin,
                cancelling: false,
                counted: call.counted,
                file: files::of(call),
            };
            requests::insert(key, Request::Receive(awaited));
        }
    } else {
        requests::insert_other(request);
    }
    if status.is_some() {
        call.tally(volume.traffic, returned.time);
    } else {
        call.tally_as_expected(volume.traffic, returned.time);
    }
    call.tally_message(&volume);
    match (files::of(call), volume.from_status) {
        (Some(file), false) => file.tally(Operation::Write(volume.traffic.sent), returned.time),
        (Some(file), true) if status.is_some() => {
            file.tally(Operation::Read(volume.traffic.received), returned.time)
        }
        _ => {}
    }
}

pub fn end_split_read(call: &Call, mpi: &Mpi) -> usize {
    let begun = call.arguments.word(Role::File).and_then(|file| requests::remove(split_key(file)));
    let mut spare = Status::default();
    let status = ensure_status(call, mpi, &mut spare);
    let returned = call.plain();
    if let (Some(Request::Receive(awaited)), Some(status), true) = (begun, status, returned.succeeded()) {
        // SAFETY: the call has succeeded, so MPI has filled the status.
        contain(|| unsafe { tally_received(call.thread, mpi, &awaited, status) });
    }
    returned.result
}
