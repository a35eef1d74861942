//! glibc's streams reach the kernel without passing any exported function. They do go through a table of
//! methods, which is exported, so four of its entries are replaced. That sees the same calls as `strace`,
//! whichever of stdio's many functions and macros filled the buffer.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankscope_collector::probes::files::Operation;
use rankscope_collector::stacks::image::Image;
use rankscope_collector::state::mode;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_collector::sys::next::Search;

use super::{closing, on, read, written};

type Method = unsafe extern "C-unwind" fn(*mut libc::FILE, usize, usize) -> isize;

/// The four lie side by side in a table, from this entry on.
const FIRST: usize = 14;
const NAMES: [&CStr; 4] = [c"_IO_file_read", c"_IO_file_write", c"_IO_file_seek", c"_IO_file_close"];
static ORIGINALS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; _];

unsafe extern "C-unwind" fn method<const WHICH: usize>(
    stream: *mut libc::FILE,
    second: usize,
    third: usize,
) -> isize {
    let original = ORIGINALS[WHICH].load(Relaxed);
    // SAFETY: the C library calls this with an open stream, as it would have called the original.
    let (descriptor, call) = unsafe {
        (libc::fileno(stream), || std::mem::transmute::<usize, Method>(original)(stream, second, third))
    };
    match WHICH {
        0 => on(descriptor, original, call, read),
        // It returns what it wrote before any error.
        1 => on(descriptor, original, call, |result| written(result).filter(|_| result > 0)),
        2 => on(descriptor, original, call, |result| (result >= 0).then_some(Operation::Seek)),
        _ => closing(descriptor as c_int, original, call),
    }
}

/// Nothing is changed unless both tables hold what is expected.
fn replace_methods() -> Option<()> {
    let entries_of =
        |table| Some((Search::InLibc.find(table)? as *mut usize).wrapping_add(FIRST).cast::<[usize; 4]>());
    let tables = [entries_of(c"_IO_file_jumps")?, entries_of(c"_IO_wfile_jumps")?];
    let originals = NAMES.map(|name| Search::InLibc.find(name).unwrap_or(0));
    // SAFETY: a table has more entries than these.
    if tables.iter().any(|entries| unsafe { entries.read() } != originals) {
        return None;
    }
    for (kept, original) in ORIGINALS.iter().zip(originals) {
        kept.store(original, Relaxed);
    }
    let ours = [method::<0> as Method, method::<1>, method::<2>, method::<3>];
    let both = tables[0].min(tables[1]) as usize..tables[0].max(tables[1]).wrapping_add(1) as usize;
    let change = || {
        for entries in tables {
            for (index, method) in ours.into_iter().enumerate() {
                // SAFETY: the entry is writable meanwhile. Another thread finds either method, and both work.
                unsafe { entries.cast::<Method>().add(index).write_volatile(method) };
            }
        }
    };
    Image::around(both.start)?.with_writable(both, change).then_some(())
}

pub fn follow_streams() {
    if mode::is_measuring() && replace_methods().is_none() {
        problems::note(Problem::StdioUnseen);
    }
}
