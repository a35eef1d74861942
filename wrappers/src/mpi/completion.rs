//! Routines that start, complete, cancel or free requests.

use std::ffi::c_int;
use std::mem::take;

use rankscope_collector::probes::calls::Traffic;
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode::is_tracing;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_format::events::Operation;

use super::abi::UNDEFINED;
use super::call::{Call, Returned};
use super::library::{Handle, Mpi, Status, answer, place};
use super::requests::{self, Awaited, Request};
use super::routine::Role;
use super::trace;

/// The request handles as they were before a call, which may overwrite them, and room for statuses.
struct Before {
    scratch: Vec<u64>,
    length: usize,
    /// The program's own array.
    requests: usize,
}

impl Before {
    /// `None` for arguments that MPI will refuse.
    #[inline(always)]
    fn copy(call: &Call, mpi: &Mpi, statuses: usize) -> Option<Before> {
        let length = usize::try_from(call.arguments.int(Role::Length).unwrap_or(1)).ok()?;
        let requests = call.arguments.pointer(Role::Requests)?;
        // Taken out of the caches, since a callback could make another such call meanwhile.
        let mut scratch = call.with_caches(|caches| take(&mut caches.scratch));
        let words = length + statuses.min(length.max(1)) * size_of::<Status>() / 8;
        if scratch.len() < words {
            scratch.resize(words, 0);
        }
        for (index, copy) in scratch[..length].iter_mut().enumerate() {
            // SAFETY: the program's array is this long.
            *copy = unsafe { mpi.handle_at(requests, index) } as u64;
        }
        Some(Before { scratch, length, requests })
    }

    #[inline(always)]
    fn handle(&self, index: usize) -> Option<Handle> {
        self.scratch[..self.length].get(index).map(|&handle| handle as Handle)
    }

    /// What the program's array holds now.
    fn current(&self, mpi: &Mpi, index: usize) -> Handle {
        assert!(index < self.length);
        // SAFETY: the program's array is that long.
        unsafe { mpi.handle_at(self.requests, index) }
    }

    #[inline(always)]
    fn give_back(self, call: &Call) {
        call.with_caches(|caches| caches.scratch = self.scratch);
    }
}

#[inline(always)]
pub fn complete<const COPY: usize>(call: &Call, mpi: &Mpi) -> usize {
    let arguments = call.arguments;
    let (role, most) =
        if arguments.has(Role::Statuses) { (Role::Statuses, usize::MAX) } else { (Role::Status, 1) };
    let ignored = arguments.word(role) == Some(mpi.abi.status_ignore);
    let Some(mut before) = Before::copy(call, mpi, if ignored { most } else { 0 }) else {
        return call.plain().result;
    };
    if ignored {
        arguments.replace(role, before.scratch[before.length..].as_mut_ptr() as usize);
    }
    let serial = requests::serial();
    let returned = call.forward();
    call.contain::<COPY, _>(
        #[inline(always)]
        |call| {
            call.tally(Traffic::NONE, returned.time);
            if let Some(statuses) = call.arguments.pointer(role) {
                Completion { call: *call, mpi, before: &before, statuses, serial }.account(returned);
            }
        },
    );
    before.give_back(call);
    returned.result
}

#[derive(Clone, Copy)]
struct Completion<'a> {
    call: Call,
    mpi: &'a Mpi,
    before: &'a Before,
    statuses: usize,
    serial: u64,
}

impl Completion<'_> {
    #[inline(always)]
    fn account(&self, returned: Returned) {
        if !returned.succeeded() {
            return self.account_failure(returned.result as c_int);
        }
        self.each_completed(
            #[inline(always)]
            |index, status| self.settle(index, Some(status)),
        );
    }

    /// Gives the index and the status of each request that the call says it completed.
    #[inline(always)]
    fn each_completed(&self, mut each: impl FnMut(usize, usize)) {
        let arguments = self.call.arguments;
        // SAFETY: MPI has filled these results, and `Completed` of the indices.
        let int = |role, index| unsafe { arguments.int_at(role, index) };
        if int(Role::Flag, 0) == Some(0) {
            return;
        }
        let chosen = int(Role::Index, 0);
        let count = match (chosen, int(Role::Completed, 0)) {
            (Some(UNDEFINED), _) | (_, Some(UNDEFINED)) => 0,
            (Some(_), _) => 1,
            (_, Some(count)) => count as usize,
            (None, None) => self.before.length,
        };
        for at in 0..count {
            let index = chosen.or_else(|| int(Role::Indices, at)).map_or(at, |index| index as usize);
            each(index, self.statuses + at * self.mpi.abi.status_size);
        }
    }

    #[inline(always)]
    fn settle(&self, index: usize, status: Option<usize>) {
        let Some(handle) = self.before.handle(index).filter(|&handle| handle != self.mpi.request_null) else {
            return;
        };
        // SAFETY: MPI has filled the status.
        unsafe {
            let request = requests::complete(handle, self.serial);
            let cancelled = match (request, status) {
                (
                    Some(Request::Receive(Awaited { cancelling: true, .. }) | Request::Cancelling),
                    Some(status),
                ) => self.mpi.was_cancelled(status),
                _ => false,
            };
            match (request, status) {
                (Some(Request::Receive(awaited)), Some(status)) => {
                    self.call.tally_received(self.mpi, awaited, status)
                }
                (Some(Request::Cancelling), _) if cancelled => problems::note(Problem::SendCancelled),
                _ => {}
            }
            if is_tracing() {
                match (request, status.filter(|_| !cancelled)) {
                    (_, None) => {
                        self.call.thread.timeline().trace_operation(Operation::Dropped(handle as u64))
                    }
                    (Some(Request::Receive(_)), Some(status)) => {
                        trace::received(&self.call, self.mpi, handle, status)
                    }
                    _ => self.call.thread.timeline().trace_operation(Operation::Done(handle as u64)),
                }
            }
        }
    }

    /// Some requests may have succeeded, and those that failed are gone all the same.
    #[cold]
    fn account_failure(self, code: c_int) {
        let mpi = self.mpi;
        let mut settled = vec![false; self.before.length];
        // SAFETY: the query takes a code and a place for an int.
        if answer(|class| unsafe { mpi.ask.error_class(code as usize, class) }) == Some(mpi.abi.err_in_status)
        {
            self.each_completed(|index, status| {
                // SAFETY: with that error, MPI has set the field in every status.
                if unsafe { *((status + mpi.abi.status_error_offset) as *const c_int) } == 0 {
                    self.settle(index, Some(status));
                    settled[index] = true;
                }
            });
        }
        let freed = (0..self.before.length)
            .filter(|&index| !settled[index] && self.before.current(mpi, index) == mpi.request_null);
        for index in freed {
            self.settle(index, None);
        }
    }
}

pub fn start(call: &Call, mpi: &Mpi) -> usize {
    let Some(before) = Before::copy(call, mpi, 0) else { return call.plain().result };
    let returned = call.forward();
    contain(|| {
        let mut total = Traffic::NONE;
        for index in (0..before.length).filter(|_| returned.succeeded()) {
            let handle = before.current(mpi, index);
            // Open MPI hands out a new request when the old one is still busy with a buffered send.
            if let Some(request) =
                before.handle(index).filter(|&old| old != handle).and_then(requests::remove)
            {
                requests::insert(handle, request);
            }
            if let Some(old) = before.handle(index).filter(|_| is_tracing()) {
                trace::started(call, old, handle);
            }
            requests::update(handle, |request| {
                let Request::Persistent { volume, started } = request else { return };
                *started = volume.from_status.then_some(Awaited {
                    poster: call.caller,
                    rebin: None,
                    cancelling: false,
                    counted: call.counted,
                    file: None,
                });
                total.sent += volume.traffic.sent;
                total.received += volume.traffic.received;
                call.tally_message(volume);
            });
        }
        call.tally(total, returned.time);
    });
    before.give_back(call);
    returned.result
}

fn only_request(call: &Call, mpi: &Mpi) -> Option<Handle> {
    // SAFETY: the argument is null or points to one handle.
    unsafe { call.arguments.handle_at(mpi, Role::Requests, 0) }.filter(|&handle| handle != mpi.request_null)
}

pub fn cancel(call: &Call, mpi: &Mpi) -> usize {
    let mark = |request: &mut Request| {
        if let Request::Receive(awaited) | Request::Persistent { started: Some(awaited), .. } = request {
            awaited.cancelling = true;
        }
    };
    if let Some(handle) = only_request(call, mpi).filter(|&handle| requests::update(handle, mark).is_none()) {
        requests::insert(handle, Request::Cancelling);
    }
    call.plain().result
}

/// A freed receive never gives a status, unless it has completed already.
pub fn free(call: &Call, mpi: &Mpi) -> usize {
    let handle = only_request(call, mpi);
    if let Some(handle) = handle
        && let Some(Request::Receive(awaited) | Request::Persistent { started: Some(awaited), .. }) =
            requests::remove(handle)
    {
        let mut status = Status::default();
        // SAFETY: the request is the program's, and the status is read only if MPI has filled it.
        contain(|| unsafe {
            match answer::<c_int>(|done| mpi.ask.request_status(handle, done, place(&mut status))) {
                None | Some(0) => problems::note(Problem::ReceiveFreed),
                Some(_) => call.tally_received(mpi, awaited, place(&mut status)),
            }
        });
    }
    let returned = call.plain();
    if let Some(handle) = handle.filter(|_| is_tracing()) {
        contain(|| trace::freed(call, handle));
    }
    returned.result
}
