//! Routines that start, complete, cancel or free requests.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use rankscope_collector::probes::calls::{Calls, Traffic};
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_format::events::Operation;

use super::abi::UNDEFINED;
use super::call::{Call, Returned, tally_received};
use super::library::{Handle, Mpi, Status, answer, place};
use super::requests::{self, Awaited, Completed, Request};
use super::routine::Role;
use super::trace;

/// The copies of so many requests, and their statuses, are on the stack.
const ON_THE_STACK: usize = 16;
const WORDS_OF_A_STATUS: usize = size_of::<Status>() / size_of::<Handle>();

/// Room for a call's copies of its requests and for its statuses. Only one of the two is used.
type SmallRoom = MaybeUninit<[Handle; ON_THE_STACK * (1 + WORDS_OF_A_STATUS)]>;
type LargeRoom = Option<Box<[MaybeUninit<Handle>]>>;

/// `None` if there is no memory for that many requests.
#[cold]
#[inline(never)]
fn large_room(length: usize) -> LargeRoom {
    let mut words = Vec::new();
    words.try_reserve_exact(length * (1 + WORDS_OF_A_STATUS)).ok()?;
    // SAFETY: there is room, and they need no values.
    unsafe { words.set_len(words.capacity()) };
    Some(words.into())
}

/// The request handles as they were before a call, which may overwrite them.
#[derive(Clone, Copy)]
struct Before<'a> {
    handles: &'a [Handle],
    /// The address of room for a status for each, and for one at least.
    statuses: usize,
    /// The program's own array.
    requests: usize,
}

impl<'a> Before<'a> {
    /// `None` for arguments that MPI will refuse.
    #[inline(always)]
    fn copy(
        call: &Call,
        mpi: &Mpi,
        small: &'a mut SmallRoom,
        large: &'a mut LargeRoom,
    ) -> Option<Before<'a>> {
        let length = usize::try_from(call.arguments.int(Role::Length).unwrap_or(1)).ok()?;
        let requests = call.arguments.pointer(Role::Requests)?;
        let copies: *mut Handle = match length {
            ..=ON_THE_STACK => small.as_mut_ptr().cast(),
            _ => large.insert(large_room(length)?).as_mut_ptr().cast(),
        };
        // SAFETY: the program's array is this long, and so is the room before the statuses.
        unsafe {
            for index in 0..length {
                // So few are copied sooner one by one than by the vector code that the compiler would make.
                copies.add(index).write_volatile(mpi.handle_at(requests, index));
            }
            let handles = std::slice::from_raw_parts(copies, length);
            Some(Before { handles, statuses: copies.add(length) as usize, requests })
        }
    }

    /// What the program's array holds now.
    fn current(&self, mpi: &Mpi, index: usize) -> Handle {
        assert!(index < self.handles.len());
        // SAFETY: the program's array is that long.
        unsafe { mpi.handle_at(self.requests, index) }
    }
}

#[inline(always)]
pub fn complete<const PREPARED: bool>(call: &Call, mpi: &Mpi) -> usize {
    let arguments = call.arguments;
    let role = if arguments.has(Role::Statuses) { Role::Statuses } else { Role::Status };
    let mut small = SmallRoom::uninit();
    let mut large = None;
    let Some(before) = Before::copy(call, mpi, &mut small, &mut large) else { return call.plain().result };
    if arguments.word(role) == Some(mpi.abi.status_ignore) {
        arguments.replace(role, before.statuses);
    }
    let serial = requests::serial();
    let returned = call.plain();
    if let Some(statuses) = arguments.pointer(role) {
        let completion = Completion { call: *call, mpi, before, statuses, serial };
        // As in `transfer`.
        if PREPARED {
            completion.account(returned);
        } else {
            contain(move || completion.account(returned));
        }
    }
    returned.result
}

#[derive(Clone, Copy)]
enum Outcome {
    Received,
    Sent,
    Cancelled,
}

/// # Safety
/// As for `tally_received`.
#[inline(always)]
unsafe fn take(thread: &Calls, mpi: &Mpi, completed: Completed, status: usize) -> Outcome {
    // SAFETY: passed on to the caller.
    unsafe {
        match completed {
            Completed::Receive(awaited) if awaited.cancelling && mpi.was_cancelled(status) => {
                Outcome::Cancelled
            }
            Completed::Receive(awaited) => {
                tally_received(thread, mpi, awaited, status);
                Outcome::Received
            }
            Completed::CancellingSend if mpi.was_cancelled(status) => {
                problems::note(Problem::SendCancelled);
                Outcome::Cancelled
            }
            Completed::CancellingSend => Outcome::Sent,
        }
    }
}

#[derive(Clone, Copy)]
struct Completion<'a> {
    call: Call,
    mpi: &'a Mpi,
    before: Before<'a>,
    statuses: usize,
    serial: u64,
}

impl Completion<'_> {
    #[inline(always)]
    fn account(&self, returned: Returned) {
        if !returned.succeeded() {
            // A copy of its own keeps the compiler from storing all this for every call.
            let Completion { call, mpi, before, statuses, serial } = *self;
            let call = Call { prepared: None, ..call };
            return Completion { call, mpi, before, statuses, serial }
                .contain_failure(returned.result as c_int);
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
            (None, None) => self.before.handles.len(),
        };
        for at in 0..count {
            let index = chosen.or_else(|| int(Role::Indices, at)).map_or(at, |index| index as usize);
            each(index, self.statuses + at * self.mpi.abi.status_size);
        }
    }

    #[inline(always)]
    fn settle(&self, index: usize, status: Option<usize>) {
        let Some(handle) =
            self.before.handles.get(index).copied().filter(|&handle| handle != self.mpi.request_null)
        else {
            return;
        };
        let Completion { call: Call { thread, .. }, mpi, .. } = *self;
        let outcome = requests::complete(
            handle,
            self.serial,
            #[inline(always)]
            // SAFETY: MPI has filled the status, and the thread is inside its call.
            move |completed| Some(unsafe { take(thread, mpi, completed, status?) }),
        );
        if self.call.is_traced {
            let timeline = thread.timeline();
            match (outcome, status) {
                (Some(Outcome::Cancelled), _) | (_, None) => {
                    timeline.trace_operation(Operation::Dropped(handle as u64))
                }
                // SAFETY: MPI has filled the status.
                (Some(Outcome::Received), Some(status)) => unsafe {
                    trace::received(&self.call, mpi, handle, status)
                },
                (Some(Outcome::Sent) | None, _) => timeline.trace_operation(Operation::Done(handle as u64)),
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn contain_failure(self, code: c_int) {
        contain(|| self.account_failure(code));
    }

    /// Some requests may have succeeded, and those that failed are gone all the same.
    #[cold]
    fn account_failure(self, code: c_int) {
        let mpi = self.mpi;
        let mut settled = vec![false; self.before.handles.len()];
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
        let freed = (0..self.before.handles.len())
            .filter(|&index| !settled[index] && self.before.current(mpi, index) == mpi.request_null);
        for index in freed {
            self.settle(index, None);
        }
    }
}

pub fn start(call: &Call, mpi: &Mpi) -> usize {
    let mut small = SmallRoom::uninit();
    let mut large = None;
    let Some(before) = Before::copy(call, mpi, &mut small, &mut large) else { return call.plain().result };
    let returned = call.forward();
    contain(|| {
        let mut total = Traffic::NONE;
        for (index, &old) in before.handles.iter().enumerate().filter(|_| returned.succeeded()) {
            let handle = before.current(mpi, index);
            // Open MPI hands out a new request when the old one is still busy with a buffered send.
            if old != handle
                && let Some(request) = requests::remove(old)
            {
                requests::insert(handle, request);
            }
            if call.is_traced {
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
                Some(_) if awaited.cancelling && mpi.was_cancelled(place(&mut status)) => {}
                Some(_) => tally_received(call.thread, mpi, &awaited, place(&mut status)),
            }
        });
    }
    let returned = call.plain();
    if let Some(handle) = handle.filter(|_| call.is_traced) {
        contain(|| trace::freed(call, handle));
    }
    returned.result
}
