//! glibc's streams reach the kernel without passing any exported function. They do go through a table of
//! methods, which is exported, so four of its entries are replaced. That sees the same calls as `strace`,
//! whichever of stdio's many functions and macros filled the buffer.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankscope_collector::files::Operation;
use rankscope_collector::{Problem, next, problems, process};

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
    // SAFETY: the C library calls this with an open stream, as it would have called the original.
    let (descriptor, call) = unsafe {
        (libc::fileno(stream), || {
            std::mem::transmute::<usize, Method>(ORIGINALS[WHICH].load(Relaxed))(stream, second, third)
        })
    };
    match WHICH {
        0 => on(descriptor, call, read),
        // It returns what it wrote before any error.
        1 => on(descriptor, call, |result| written(result).filter(|_| result > 0)),
        2 => on(descriptor, call, |result| (result >= 0).then_some(Operation::Seek)),
        _ => closing(descriptor as c_int, call),
    }
}

fn replace(table: &CStr) -> Option<()> {
    let entries = (next::symbol(libc::RTLD_NEXT, table)? + FIRST * size_of::<usize>()) as *mut [usize; 4];
    let originals = NAMES.map(|name| next::symbol(libc::RTLD_NEXT, name).unwrap_or(0));
    // SAFETY: a table has more entries than these. It is written only if it holds what is expected, and its
    // pages get back the protection that they had.
    unsafe {
        (entries.read() == originals).then_some(())?;
        ORIGINALS.iter().zip(originals).for_each(|(kept, original)| kept.store(original, Relaxed));
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        for (entry, ours) in (0..).map(|at| entries.cast::<usize>().add(at)).zip([
            method::<0> as Method,
            method::<1>,
            method::<2>,
            method::<3>,
        ]) {
            let protect = |protection: i32| {
                libc::syscall(libc::SYS_mprotect, entry as usize / page * page, page, protection) == 0
            };
            let is_protected = process::is_relocated_read_only(entry as usize, page)?;
            protect(libc::PROT_READ | libc::PROT_WRITE).then(|| entry.write_volatile(ours as usize))?;
            (!is_protected || protect(libc::PROT_READ)).then_some(())?;
        }
    }
    Some(())
}

pub fn follow_streams() {
    if process::is_measuring()
        && [c"_IO_file_jumps", c"_IO_wfile_jumps"].into_iter().try_for_each(replace).is_none()
    {
        problems::note(Problem::StdioUnseen);
    }
}
