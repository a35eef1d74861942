//! File I/O. What MPI does inside its own calls is left out: MPI-IO is counted where the program calls it.
//! All of this may run in a signal handler.

mod posix;
mod stdio;

use std::ffi::c_int;

use rankscope_collector::files::{self, File, Operation};

pub use posix::look_up;
pub use stdio::follow_streams;

/// Runs a call on a descriptor. `operation` says what its result means; a failed call is not counted.
#[inline(always)]
fn on<T: Copy>(
    descriptor: c_int,
    call: impl FnOnce() -> T,
    operation: impl FnOnce(T) -> Option<Operation>,
) -> T {
    let Some(file) = (!crate::mpi::is_mpis_own()).then(|| File::at(descriptor)).flatten() else {
        return call();
    };
    let (result, ticks) = files::timed(call);
    operation(result).inspect(|&operation| file.tally(operation, ticks));
    result
}

fn read(result: isize) -> Option<Operation> {
    u64::try_from(result).ok().map(Operation::Read)
}

fn written(result: isize) -> Option<Operation> {
    u64::try_from(result).ok().map(Operation::Write)
}

/// Runs a call that opens something, of which `descriptor` gives the number.
#[inline(always)]
fn opening<T: Copy>(call: impl FnOnce() -> T, descriptor: impl FnOnce(T) -> c_int) -> T {
    let (result, ticks) = files::timed(call);
    if let number @ 0.. = descriptor(result) {
        files::forget(number as u32..=number as u32);
        (!crate::mpi::is_mpis_own())
            .then(|| File::at(number))
            .flatten()
            .inspect(|file| file.tally(Operation::Open, ticks));
    }
    result
}

/// Runs a call after which a descriptor is closed, or is another file.
#[inline(always)]
pub fn closing<T>(descriptor: c_int, call: impl FnOnce() -> T) -> T {
    // Forgotten before, as another thread may get the number at once; and after, as one may have used it meanwhile.
    let (file, forget) =
        (File::known_at(descriptor), || files::forget(descriptor as u32..=descriptor as u32));
    forget();
    let (result, ticks) = files::timed(call);
    forget();
    file.inspect(|file| file.tally(Operation::Close, ticks));
    result
}
