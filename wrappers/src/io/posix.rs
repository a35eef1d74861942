//! The C library's calls on descriptors. Every argument is passed on as a machine word.

use std::ffi::c_int;

use rankscope_collector::files::{self, File, Operation};
use rankscope_collector::next;

use super::{closing, on, opening, written};

/// Defines each function as `$how`, which is given its arguments and a closure that forwards them.
macro_rules! wrap {
    ($($how:ident: $($name:ident)*;)*) => {
        $($(mod $name {
            pub static NEXT: super::Forward = super::forward(concat!(stringify!($name), "\0"));

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                let Some(next) = NEXT.find() else { return crate::system::not_implemented() as isize };
                // SAFETY: the program's own call. A function ignores arguments beyond its own.
                super::$how([a, b, c, d], || unsafe { next(a, b, c, d, e, f) })
            }
        })*)*

        pub fn look_up() {
            $($($name::NEXT.find();)*)*
        }
    };
}

type Forward = next::Next<unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> isize>;

const fn forward(name: &'static str) -> Forward {
    let Ok(name) = std::ffi::CStr::from_bytes_with_nul(name.as_bytes()) else {
        panic!("a name ends in one zero")
    };
    // SAFETY: each of these functions takes at most six integers or pointers, and returns one.
    unsafe { Forward::new(name) }
}

wrap! {
    opens: open open64 openat openat64 creat creat64 __open_2 __open64_2 __openat_2 __openat64_2
        mkstemp mkstemp64 mkostemp mkostemp64;
    opens_stream: fopen fopen64 freopen freopen64 tmpfile tmpfile64;
    reads: read __read_chk pread pread64 __pread_chk __pread64_chk readv preadv preadv64 preadv2 preadv64v2;
    writes: write pwrite pwrite64 writev pwritev pwritev64 pwritev2 pwritev64v2;
    seeks: lseek lseek64;
    syncs: fsync fdatasync;
    copies: copy_file_range splice;
    sends: sendfile sendfile64;
    makes: socket accept accept4 eventfd timerfd_create signalfd;
    makes_two: pipe pipe2;
    makes_pair: socketpair;
    closes_stream: pclose;
    closes_directory: closedir;
}

type Words = [usize; 4];

fn opens(_: Words, call: impl FnOnce() -> isize) -> isize {
    opening(call, |result| result as c_int)
}

fn opens_stream(_: Words, call: impl FnOnce() -> isize) -> isize {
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
    super::read(result)
        .filter(|_| !crate::mpi::is_mpis_own())
        .and_then(|operation| Some((File::at(from as c_int)?, operation)))
        .inspect(|&(file, operation)| file.tally(operation, 0));
    result
}

fn copies([from, _, to, _]: Words, call: impl FnOnce() -> isize) -> isize {
    copy(from, to, call)
}

fn sends([to, from, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    copy(from, to, call)
}

/// What is no file may get the number of one that a raw system call closed.
fn forget(descriptor: c_int) {
    u32::try_from(descriptor).into_iter().for_each(|number| files::forget(number..=number));
}

fn makes(_: Words, call: impl FnOnce() -> isize) -> isize {
    let result = call();
    forget(result as c_int);
    result
}

fn makes_two([descriptors, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    let result = call();
    // SAFETY: the call has succeeded, so it has stored two descriptors.
    (result as c_int == 0).then(|| unsafe { *(descriptors as *const [c_int; 2]) }.map(forget));
    result
}

fn makes_pair([.., descriptors]: Words, call: impl FnOnce() -> isize) -> isize {
    makes_two([descriptors; 4], call)
}

fn closes_stream([stream, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the program is about to close this stream.
    closing(unsafe { libc::fileno(stream as _) }, call)
}

fn closes_directory([directory, ..]: Words, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the program is about to close this directory, which may be null.
    closing(if directory == 0 { -1 } else { unsafe { libc::dirfd(directory as _) } }, call)
}
