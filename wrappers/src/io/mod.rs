//! File I/O. What MPI does inside its own calls is left out: MPI-IO is counted where the program calls it.
//! All of this may run in a signal handler.

mod posix;
mod stdio;

use std::ffi::c_int;

use rankscope_collector::probes::blocking::{self, Call, Reason};
use rankscope_collector::probes::files::{self, File, Operation};
use rankscope_collector::state::process;
use rankscope_collector::sys::clock::Ticks;
use rankscope_collector::sys::{descriptors, errno};

pub use stdio::follow_streams;

/// Times a call of the function at `address` on a file. Inside MPI, that is part of MPI's call.
#[inline(always)]
fn timed<T>(address: usize, call: impl FnOnce() -> T) -> (T, Ticks) {
    if crate::mpi::is_mpis_own() {
        return (call(), Ticks::ZERO);
    }
    blocking::timed(Call { address, reason: Reason::File }, call)
}

/// Runs a call of the function at `address` on a descriptor. `operation` says what its result means; a failed call
/// is not counted.
#[inline(always)]
fn on<T: Copy>(
    descriptor: c_int,
    address: usize,
    call: impl FnOnce() -> T,
    operation: impl FnOnce(T) -> Option<Operation>,
) -> T {
    let Some(file) = programs_file(descriptor) else {
        return crate::system::waiting(address, Reason::Pipe, call);
    };
    let (result, time) = timed(address, call);
    if let Some(operation) = operation(result) {
        file.tally(operation, time);
    }
    result
}

#[inline(always)]
fn programs_file(descriptor: c_int) -> Option<File> {
    if crate::mpi::is_mpis_own() { None } else { File::at(descriptor) }
}

/// Runs a call that makes descriptors. If it fails for lack of one, those of the collector make way.
#[inline(always)]
fn with_room(call: impl Fn() -> isize, has_failed: fn(isize) -> bool) -> isize {
    let errno_before = errno::get();
    loop {
        let result = call();
        if !has_failed(result)
            || errno::get() != libc::EMFILE
            || process::own().is_none()
            || !descriptors::make_room()
        {
            return result;
        }
        errno::set(errno_before);
    }
}

fn read(result: isize) -> Option<Operation> {
    u64::try_from(result).ok().map(Operation::Read)
}

fn written(result: isize) -> Option<Operation> {
    u64::try_from(result).ok().map(Operation::Write)
}

/// Runs a call that opens something, of which `descriptor` gives the number.
#[inline(always)]
fn opening<T: Copy>(address: usize, call: impl FnOnce() -> T, descriptor: impl FnOnce(T) -> c_int) -> T {
    let (result, time) = timed(address, call);
    if let number @ 0.. = descriptor(result) {
        files::forget(number as u32..=number as u32);
        if let Some(file) = programs_file(number) {
            file.tally(Operation::Open, time);
        }
    }
    result
}

/// Runs a call after which a descriptor is closed, or is another file.
#[inline(always)]
pub fn closing<T>(descriptor: c_int, address: usize, call: impl FnOnce() -> T) -> T {
    // Forgotten before, as another thread may get the number at once; and after, as one may have used it meanwhile.
    let file = File::known_at(descriptor);
    let forget = || files::forget(descriptor as u32..=descriptor as u32);
    forget();
    let (result, time) = if file.is_some() { timed(address, call) } else { (call(), Ticks::ZERO) };
    forget();
    if let Some(file) = file {
        file.tally(Operation::Close, time);
    }
    result
}
