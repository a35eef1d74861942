//! Lets the program close or reuse any descriptor as if the collector's were not there.
//! Each of these may run in a signal handler.

use std::ffi::{c_int, c_uint};

use rankscope_collector::probes::files;
use rankscope_collector::state::process;
use rankscope_collector::sys::descriptors;

use crate::io::closing;

next! {
    CLOSE = c"close" as fn(c_int) -> c_int;
    DUP2 = c"dup2" as fn(c_int, c_int) -> c_int;
    DUP3 = c"dup3" as fn(c_int, c_int, c_int) -> c_int;
    CLOSE_RANGE = c"close_range" as fn(c_uint, c_uint, c_int) -> c_int;
    CLOSEFROM = c"closefrom" as fn(c_int);
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn close(number: c_int) -> c_int {
    if descriptors::is_ours(number) {
        return super::fail(libc::EBADF);
    }
    // SAFETY: the program's own call.
    closing(number, CLOSE.get() as usize, || unsafe { CLOSE.get()(number) })
}

/// A child of `vfork` has descriptors of its own, but shares our record of them.
fn surrender(number: c_int) {
    if descriptors::is_ours(number) && process::own().is_some() {
        descriptors::surrender(number);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dup2(from: c_int, to: c_int) -> c_int {
    surrender(to);
    // SAFETY: the program's own call.
    closing(to, DUP2.get() as usize, || unsafe { DUP2.get()(from, to) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
    surrender(to);
    // SAFETY: the program's own call.
    closing(to, DUP3.get() as usize, || unsafe { DUP3.get()(from, to, flags) })
}

fn ours_from(first: c_uint) -> impl Iterator<Item = c_uint> {
    descriptors::ours().map(|number| number as c_uint).filter(move |&number| number >= first)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn close_range(mut first: c_uint, last: c_uint, flags: c_int) -> c_int {
    let Some(real) = CLOSE_RANGE.find() else { return super::not_implemented() };
    files::forget(first..=last);
    for ours in ours_from(first).take_while(|&ours| ours <= last) {
        // SAFETY: a part of the program's own call.
        if first < ours && unsafe { real(first, ours - 1, flags) } != 0 {
            return -1;
        }
        if ours == last {
            return 0;
        }
        first = ours + 1;
    }
    // SAFETY: the rest of the program's own call.
    unsafe { real(first, last, flags) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn closefrom(first: c_int) {
    let first = first.max(0);
    files::forget(first as u32..=u32::MAX);
    let rest = ours_from(first as c_uint).last().map_or(first, |highest| highest as c_int + 1);
    // SAFETY: the program's own call, in parts.
    unsafe {
        if first < rest && close_range(first as c_uint, rest as c_uint - 1, 0) != 0 {
            for number in first..rest {
                close(number);
            }
        }
        if let Some(closefrom) = CLOSEFROM.find() {
            closefrom(rest);
        }
    }
}
