//! Routines that move data: blocking, non-blocking and persistent.

use rankscope_collector::probes::calls::Traffic;
use rankscope_collector::probes::files::Operation;
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode::is_tracing;
use rankscope_format::records::{Peer, Sizing};

use super::call::{Call, Returned};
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
pub fn transfer<const COPY: usize>(call: &Call, mpi: &Mpi) -> usize {
    // Sized first: once the call is made, another thread may free the datatype.
    let volume = contain(|| call.with_caches(|caches| volume::of(mpi, call.arguments, caches)))
        .unwrap_or(Volume::NONE);
    let mut spare = Status::default();
    let status = if volume.from_status { ensure_status(call, mpi, &mut spare) } else { None };
    // SAFETY: the argument is null or points to one handle.
    let message = unsafe { call.arguments.handle_at(mpi, Role::Message, 0) };
    let peer = contain(|| blocked_on(call, mpi, &volume)).flatten();
    if peer.is_some() {
        call.thread.set_peer(peer);
    }
    let returned = call.forward();
    if peer.is_some() {
        call.thread.set_peer(None);
    }
    call.contain::<COPY, _>(
        #[inline(always)]
        |call| account(call, mpi, volume, status, returned),
    );
    if is_tracing() && returned.succeeded() {
        call.contain::<COPY, _>(
            #[inline(always)]
            move |call| trace::transfer(call, mpi, &volume, status, message),
        );
    }
    returned.result
}

/// Whom a blocking send or receive waits for, in case it never returns.
#[inline(always)]
fn blocked_on(call: &Call, mpi: &Mpi, volume: &Volume) -> Option<Peer> {
    if call.arguments.has(Role::Request) {
        return None;
    }
    match (call.arguments.int(Role::Source).filter(|_| volume.from_status), volume.message) {
        (Some(..0), _) => Some(Peer::FromAny),
        (Some(source), _) => match call.arguments.handle(mpi, Role::Comm)? {
            comm if comm == mpi.comm_world => Some(source as u32),
            comm => call.with_caches(|caches| caches.communicators.get(mpi, comm)?.world_rank(mpi, source)),
        }
        .map(Peer::From),
        (None, Some(volume::Peer::World(rank))) => Some(Peer::To(rank)),
        _ => None,
    }
}

#[inline(always)]
fn account(call: &Call, mpi: &Mpi, mut volume: Volume, status: Option<usize>, returned: Returned) {
    let arguments = call.arguments;
    // SAFETY: the call has succeeded, so the argument points to a handle.
    let request = || unsafe { arguments.handle_at(mpi, Role::Request, 0) };
    if !returned.succeeded() {
        return call.tally(Traffic { sizing: volume.traffic.sizing, ..Traffic::NONE }, returned.time);
    }
    if arguments.symbol.routine.persistent {
        if let Some(handle) = request() {
            requests::insert(handle, Request::Persistent { volume, started: None });
        }
        return call.tally(Traffic::NONE, returned.time);
    }
    if let Some(status) = status {
        // SAFETY: the call has succeeded, so MPI has filled the status.
        volume.traffic.received = unsafe { mpi.bytes_in(status) };
    } else if volume.from_status && (call.counted || is_tracing()) {
        let rebin = (volume.traffic.sizing == Sizing::Received).then_some(returned.time);
        let key = request().or_else(|| arguments.word(Role::File).map(split_key));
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
    call.tally(volume.traffic, returned.time);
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
        contain(|| unsafe { call.tally_received(mpi, awaited, status) });
    }
    returned.result
}
