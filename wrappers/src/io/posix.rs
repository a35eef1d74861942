//! The C library's calls on descriptors. Every argument is passed on as a machine word.

use std::ffi::c_int;

use rankscope_collector::probes::blocking::Reason;
use rankscope_collector::probes::files::{self, Operation};
use rankscope_collector::sys::clock::Ticks;

use super::{closing, on, opening, programs_file, with_room, written};
use crate::system::waiting;

/// Defines each function as `$how`, which is given its arguments and a closure that forwards them.
macro_rules! wrap {
    ($($how:ident: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
            next! { REAL = { c_name!($name) } as fn(usize, usize, usize, usize, usize, usize) -> isize; }
            let Some(real) = REAL.find() else { return crate::system::not_implemented() as isize };
            // SAFETY: the program's own call. Each takes at most six words, and ignores those beyond its own.
            $how(Call { words: [a, b, c, d, e], address: real as usize }, || unsafe { real(a, b, c, d, e, f) })
        }
    )*)*};
}

wrap! {
    opens: open open64 openat openat64 creat creat64 __open_2 __open64_2 __openat_2 __openat64_2;
    opens_from_template: mkstemp mkstemp64 mkostemp mkostemp64;
    opens_stream: fopen fopen64 tmpfile tmpfile64;
    reopens_stream: freopen freopen64;
    reads: read __read_chk pread pread64 __pread_chk __pread64_chk readv preadv preadv64 preadv2 preadv64v2;
    writes: write pwrite pwrite64 writev pwritev pwritev64 pwritev2 pwritev64v2;
    seeks: lseek lseek64;
    syncs: fsync fdatasync;
    copies: copy_file_range splice;
    sends: sendfile sendfile64;
    accepts: accept accept4;
    makes: dup socket eventfd timerfd_create signalfd;
    makes_two: pipe pipe2;
    makes_pair: socketpair;
    maps: mmap mmap64;
    closes_stream: pclose;
    closes_directory: closedir;
}

/// The first arguments of a call, and where its real function is.
#[derive(Clone, Copy)]
struct Call {
    words: [usize; 5],
    address: usize,
}

/// An `int` fills only the low half of the register.
fn is_negative(result: isize) -> bool {
    (result as c_int) < 0
}

fn opens(real: Call, call: impl Fn() -> isize) -> isize {
    opens_from_template(real, || with_room(&call, is_negative))
}

/// These change their argument, so they cannot be tried again.
fn opens_from_template(real: Call, call: impl FnOnce() -> isize) -> isize {
    opening(real.address, call, |result| result as c_int)
}

fn opens_stream(real: Call, call: impl Fn() -> isize) -> isize {
    reopens_stream(real, || with_room(&call, |stream| stream == 0))
}

fn reopens_stream(real: Call, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the call returns null or an open stream.
    opening(real.address, call, |stream| if stream == 0 { -1 } else { unsafe { libc::fileno(stream as _) } })
}

#[inline(always)]
fn reads(Call { words: [descriptor, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, address, call, super::read)
}

#[inline(always)]
fn writes(Call { words: [descriptor, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, address, call, written)
}

fn seeks(Call { words: [descriptor, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, address, call, |result| (result >= 0).then_some(Operation::Seek))
}

fn syncs(Call { words: [descriptor, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, address, call, |result| (result as c_int == 0).then_some(Operation::Sync))
}

/// The time goes to the file that is written.
fn copy(from: usize, to: usize, address: usize, call: impl FnOnce() -> isize) -> isize {
    let result = on(to as c_int, address, call, written);
    if let Some((operation, source)) = super::read(result).zip(programs_file(from as c_int)) {
        source.tally(operation, Ticks::ZERO);
    }
    result
}

fn copies(Call { words: [from, _, to, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    copy(from, to, address, call)
}

fn sends(Call { words: [to, from, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    copy(from, to, address, call)
}

fn maps(
    Call { words: [_, _, protection, flags, descriptor], .. }: Call,
    call: impl FnOnce() -> isize,
) -> isize {
    let result = call();
    let has = |word: usize, bit: c_int| word as c_int & bit != 0;
    if !has(flags, libc::MAP_ANONYMOUS)
        && result != libc::MAP_FAILED as isize
        && let Some(file) = files::File::known_at(descriptor as c_int)
        && !crate::mpi::is_mpis_own()
    {
        file.note_mapped(has(flags, libc::MAP_SHARED) && has(protection, libc::PROT_WRITE));
    }
    result
}

/// What is no file may get the number of one that a raw system call closed.
fn forget(descriptor: c_int) {
    if let Ok(number) = u32::try_from(descriptor) {
        files::forget(number..=number);
    }
}

fn makes(_: Call, call: impl Fn() -> isize) -> isize {
    let result = with_room(call, is_negative);
    forget(result as c_int);
    result
}

fn accepts(real: Call, call: impl Fn() -> isize) -> isize {
    makes(real, || waiting(real.address, Reason::Socket, &call))
}

fn makes_two(Call { words: [descriptors, ..], .. }: Call, call: impl Fn() -> isize) -> isize {
    let result = with_room(call, is_negative);
    if !is_negative(result) {
        // SAFETY: the call has succeeded, so it has stored two descriptors.
        for descriptor in unsafe { *(descriptors as *const [c_int; 2]) } {
            forget(descriptor);
        }
    }
    result
}

fn makes_pair(Call { words: [.., descriptors, _], address }: Call, call: impl Fn() -> isize) -> isize {
    makes_two(Call { words: [descriptors; _], address }, call)
}

fn closes_stream(Call { words: [stream, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the program is about to close this stream.
    closing(unsafe { libc::fileno(stream as _) }, address, || waiting(address, Reason::Child, call))
}

fn closes_directory(Call { words: [directory, ..], address }: Call, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the program is about to close this directory, which may be null.
    closing(if directory == 0 { -1 } else { unsafe { libc::dirfd(directory as _) } }, address, call)
}
