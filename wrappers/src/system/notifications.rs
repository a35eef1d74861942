//! The threads that the C library starts for `SIGEV_THREAD`, which do not pass through `pthread_create`.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use rankscope_collector::runtime::{interrupts, thread};
use rankscope_collector::state::mode;

use crate::frame::{Frame, TRAMPOLINE_SIZE};

/// The threads of any more functions than this are not sampled.
const MOST_FUNCTIONS: usize = 64;
static FUNCTIONS: [AtomicUsize; MOST_FUNCTIONS] = [const { AtomicUsize::new(0) }; _];

/// `struct sigevent`, as it is for `SIGEV_THREAD`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Request {
    _value: usize,
    _signal: c_int,
    how: c_int,
    function: usize,
    _rest: [usize; 5],
}

next! {
    TIMER_CREATE = c"timer_create" as fn(libc::clockid_t, *const Request, *mut libc::timer_t) -> c_int;
    MQ_NOTIFY = c"mq_notify" as fn(libc::mqd_t, *const Request) -> c_int;
}

entry!(entry, notified);
trampolines!(trampolines, MOST_FUNCTIONS, entry);

extern "C-unwind" fn notified(slot: u32, frame: Frame) {
    thread::begin();
    // SAFETY: the C library called the trampoline with the function's one argument.
    unsafe { frame.forward(FUNCTIONS[slot as usize].load(Acquire), 1) };
}

/// A copy that has a trampoline in place of its function, if the request is for a thread.
fn measured(request: Option<&Request>) -> Option<Request> {
    let request = request.filter(|request| request.how == libc::SIGEV_THREAD && mode::is_measuring())?;
    thread::before_another();
    let holds_it = |slot: &AtomicUsize| match slot.compare_exchange(0, request.function, AcqRel, Acquire) {
        Ok(_) => true,
        Err(function) => function == request.function,
    };
    let slot = FUNCTIONS.iter().position(holds_it)?;
    Some(Request { function: trampolines as *const () as usize + slot * TRAMPOLINE_SIZE, ..*request })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn timer_create(
    clock: libc::clockid_t,
    request: *const Request,
    timer: *mut libc::timer_t,
) -> c_int {
    let Some(real) = TIMER_CREATE.find() else { return super::not_implemented() };
    // SAFETY: the program's own call. The C library copies the request.
    let result = unsafe {
        match measured(request.as_ref()) {
            Some(request) => real(clock, &request, timer),
            None => real(clock, request, timer),
        }
    };
    interrupts::reclaim_signal();
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mq_notify(queue: libc::mqd_t, request: *const Request) -> c_int {
    let Some(real) = MQ_NOTIFY.find() else { return super::not_implemented() };
    // SAFETY: as above.
    unsafe {
        match measured(request.as_ref()) {
            Some(request) => real(queue, &request),
            None => real(queue, request),
        }
    }
}
