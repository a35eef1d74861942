//! The collector's one way into the kernel.
//!
//! The C library's functions would set `errno`, act as cancellation points, and be seen by sanitizers and other
//! preloaded tools. With every call listed here, a seccomp filter can also be checked before it takes effect.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::arch;

macro_rules! calls {
    (needed: $($needed:ident)*; optional: $($optional:ident)*;) => {
        #[derive(Clone, Copy)]
        #[repr(u32)]
        #[allow(non_camel_case_types, reason = "they are the kernel's names")]
        pub enum Call {
            $($needed = libc::$needed as u32,)*
            $($optional = libc::$optional as u32,)*
        }

        impl Call {
            /// Without these the figures would be wrong.
            pub const NEEDED: &[Call] = &[$(Call::$needed),*];
            /// These may fail, and the collector then measures less.
            pub const OPTIONAL: &[Call] = &[$(Call::$optional),*];
        }
    };
}

calls! {
    needed: SYS_read SYS_write SYS_close SYS_fstat SYS_mmap SYS_munmap SYS_futex SYS_getpid SYS_gettid
        SYS_getrusage SYS_clock_gettime SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn SYS_tgkill;
    optional: SYS_openat SYS_pread64 SYS_pwrite64 SYS_newfstatat SYS_readlinkat SYS_faccessat SYS_mkdirat
        SYS_renameat2 SYS_getcwd SYS_fstatfs SYS_fdatasync SYS_fcntl SYS_ioctl SYS_mprotect SYS_madvise
        SYS_getppid SYS_uname SYS_prlimit64 SYS_prctl SYS_sched_getaffinity SYS_sched_yield SYS_clock_getres
        SYS_sigaltstack SYS_rt_sigtimedwait SYS_rt_tgsigqueueinfo SYS_kill SYS_timer_create SYS_timer_settime
        SYS_timer_delete SYS_perf_event_open SYS_clone SYS_clone3 SYS_rseq SYS_set_robust_list SYS_wait4
        SYS_exit SYS_process_vm_readv;
}

/// The kernel's reason for a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub i32);

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> io::Error {
        io::Error::from_raw_os_error(errno.0)
    }
}

/// The C library's own text may be translated, which takes a lock.
impl std::fmt::Display for Errno {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            libc::EFBIG => write!(out, "File too large"),
            libc::ENOSPC => write!(out, "No space left on device"),
            libc::EMFILE => write!(out, "Too many open files"),
            errno => write!(out, "{} (error {errno})", io::Error::from(*self).kind()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Errno>;

static SEALED: AtomicBool = AtomicBool::new(false);

/// From now on every call fails without reaching the kernel, which might kill the program for it.
pub fn seal() {
    SEALED.store(true, Relaxed);
}

pub fn is_sealed() -> bool {
    SEALED.load(Relaxed)
}

/// # Safety
/// The arguments must be what the call takes.
#[inline]
pub unsafe fn make(call: Call, given: &[usize]) -> Result<usize> {
    const HIGHEST_ERRNO: isize = 4095;
    if is_sealed() {
        return Err(Errno(libc::ENOSYS));
    }
    let arguments = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    // SAFETY: passed on to the caller.
    let result = unsafe { arch::system_call(call as usize, arguments) };
    if (-HIGHEST_ERRNO..0).contains(&result) { Err(Errno(-result as i32)) } else { Ok(result as usize) }
}

/// Makes a system call whose arguments are integers and raw pointers. It is unsafe as the call is.
macro_rules! syscall {
    ($call:ident $(, $argument:expr)* $(,)?) => {
        $crate::sys::syscall::make($crate::sys::syscall::Call::$call, &[$($argument as usize),*])
    };
}

/// 0 once calls are sealed.
pub fn process_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { syscall!(SYS_getpid) }.unwrap_or(0) as u32
}

pub fn thread_id() -> i32 {
    // SAFETY: the call has no arguments.
    unsafe { syscall!(SYS_gettid) }.unwrap_or(0) as i32
}
