//! The C library's calls on descriptors. Every argument is passed on as a machine word.

use std::ffi::c_int;

use rankscope_collector::probes::files::{self, Operation};
use rankscope_collector::sys::clock::Ticks;

use super::{closing, on, opening, programs_file, with_room, written};

/// Defines each function as `$how`, which is given its arguments and a closure that forwards them.
macro_rules! wrap {
    ($($how:ident: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
            next! { REAL = { c_name!($name) } as fn(usize, usize, usize, usize, usize, usize) -> isize; }
            let Some(real) = REAL.find() else { return crate::system::not_implemented() as isize };
            // SAFETY: the program's own call. Each takes at most six words, and ignores those beyond its own.
            $how([a, b, c, d, e], || unsafe { real(a, b, c, d, e, f) })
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
    makes: dup socket accept accept4 eventfd timerfd_create signalfd;
    makes_two: pipe pipe2;
    makes_pair: socketpair;
    maps: mmap mmap64;
    closes_stream: pclose;
    closes_directory: closedir;
}

type Words = [usize; 5];

/// An `int` fills only the low half of the register.
fn is_negative(result: isize) -> bool {
    (result as c_int) < 0
}

fn opens(words: Words, call: impl Fn() -> isize) -> isize {
    opens_from_template(words, || with_room(&call, is_negative))
}

/// These change their argument, so they cannot be tried again.
fn opens_from_template(_: Words, call: impl FnOnce() -> isize) -> isize {
    opening(call, |result| result as c_int)
}

fn opens_stream(words: Words, call: impl Fn() -> isize) -> isize {
    reopens_stream(words, || with_room(&call, |stream| stream == 0))
}

fn reopens_stream(_: Words, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the call returns null or an open stream.
    opening(call, |stream| if stream == 0 { -1 } else { unsafe { libc::fileno(stream as _) } })
}

#[inline(always)]
fn reads([descriptor, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, call, super::read)
}

#[inline(always)]
fn writes([descriptor, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, call, written)
}

fn seeks([descriptor, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, call, |result| (result >= 0).then_some(Operation::Seek))
}

fn syncs([descriptor, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    on(descriptor as c_int, call, |result| (result as c_int == 0).then_some(Operation::Sync))
}

/// The time goes to the file that is written.
fn copy(from: usize, to: usize, call: impl FnOnce() -> isize) -> isize {
    let result = on(to as c_int, call, written);
    if let Some((operation, source)) = super::read(result).zip(programs_file(from as c_int)) {
        source.tally(operation, Ticks::ZERO);
    }
    result
}

fn copies([from, _, to, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    copy(from, to, call)
}

fn sends([to, from, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    copy(from, to, call)
}

fn maps([_, _, protection, flags, descriptor]: Words, call: impl FnOnce() -> isize) -> isize {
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

fn makes(_: Words, call: impl Fn() -> isize) -> isize {
    let result = with_room(call, is_negative);
    forget(result as c_int);
    result
}

fn makes_two([descriptors, ..]: Words, call: impl Fn() -> isize) -> isize {
    let result = with_room(call, is_negative);
    if !is_negative(result) {
        // SAFETY: the call has succeeded, so it has stored two descriptors.
        for descriptor in unsafe { *(descriptors as *const [c_int; 2]) } {
            forget(descriptor);
        }
    }
    result
}

fn makes_pair([.., descriptors, _]: Words, call: impl Fn() -> isize) -> isize {
    makes_two([descriptors; _], call)
}

fn closes_stream([stream, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the program is about to close this stream.
    closing(unsafe { libc::fileno(stream as _) }, call)
}

fn closes_directory([directory, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the program is about to close this directory, which may be null.
    closing(if directory == 0 { -1 } else { unsafe { libc::dirfd(directory as _) } }, call)
}
