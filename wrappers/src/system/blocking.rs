//! The C library's functions in which a thread may sleep, other than those on open files and children.
//! Each of these may run in a signal handler, or inside `malloc`.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use rankscope_collector::probes::blocking::{self, Call, Reason};
use rankscope_collector::sys::checkers;

/// Runs a call of the function at `address`. What MPI does inside its own calls is MPI's time.
#[inline(always)]
pub fn waiting<T>(address: usize, reason: Reason, forward: impl FnOnce() -> T) -> T {
    if !blocking::is_watched() || crate::mpi::is_mpis_own() {
        return forward();
    }
    blocking::timed(Call { address, reason }, forward).0
}

/// Defines each function as a wait for that reason. It is timed only if `$may_block` says so of its first argument.
macro_rules! wrap {
    ($($reason:ident if $may_block:ident: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
            next! { REAL = { c_name!($name) } as fn(usize, usize, usize, usize, usize, usize) -> isize; }
            /// It stays 0 under valgrind, whose race detectors would report the look at a lock.
            static DIRECT: AtomicUsize = AtomicUsize::new(0);

            /// It is apart, so that a call which cannot block only jumps on.
            #[inline(never)]
            unsafe extern "C-unwind" fn slowly(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                let Some(real) = REAL.find() else { return super::not_implemented() as isize };
                if DIRECT.load(Relaxed) == 0 && !checkers::under_valgrind() {
                    DIRECT.store(real as usize, Relaxed);
                }
                // SAFETY: passed on to the caller.
                unsafe { timed(a, b, c, d, e, f, real, Reason::$reason) }
            }
            // SAFETY: the program's own call. Each takes at most six words, and ignores those beyond its own.
            unsafe {
                match std::mem::transmute::<usize, Option<Real>>(DIRECT.load(Relaxed)) {
                    Some(real) if !$may_block(a) => real(a, b, c, d, e, f),
                    _ => slowly(a, b, c, d, e, f),
                }
            }
        }
    )*)*};
}

wrap! {
    Sleep if always: sleep usleep nanosleep clock_nanosleep thrd_sleep;
    Signal if always: pause sigsuspend sigwait sigwaitinfo sigtimedwait;
    Poll if always: poll __poll_chk ppoll __ppoll_chk select pselect epoll_wait epoll_pwait;
    Socket if always: recv __recv_chk recvfrom __recvfrom_chk recvmsg recvmmsg send sendto sendmsg sendmmsg connect;
    Lock if mutex_is_held: pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock mtx_lock mtx_timedlock;
    Lock if has_writer: pthread_rwlock_rdlock pthread_rwlock_timedrdlock;
    Lock if has_reader_or_writer: pthread_rwlock_wrlock pthread_rwlock_timedwrlock;
    Condition if semaphore_is_zero: sem_wait sem_timedwait sem_clockwait;
    Lock if always: flock lockf lockf64;
    Condition if always: pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait cnd_wait cnd_timedwait;
    Condition if always: pthread_barrier_wait semop semtimedop;
    Thread if always: pthread_join pthread_timedjoin_np thrd_join;
    Child if always: system;
    File if always: msync sync syncfs aio_suspend aio_suspend64;
    File if always: stat stat64 lstat lstat64 fstatat fstatat64 access opendir readdir readdir64;
    File if always: __xstat __xstat64 __lxstat __lxstat64 __fxstatat __fxstatat64;
}

type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> isize;

#[inline(never)]
#[expect(clippy::too_many_arguments, reason = "the first six stay in their registers")]
unsafe fn timed(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    real: Real,
    reason: Reason,
) -> isize {
    // SAFETY: passed on to the caller.
    waiting(real as usize, reason, || unsafe { real(a, b, c, d, e, f) })
}

// Most locks are free, and timing those would cost more than taking them. So glibc's first word of each is looked at.
// A wrong guess changes nothing for the program, and at worst leaves a wait with no place.

unsafe fn always(_: usize) -> bool {
    true
}

/// # Safety
/// The address is that of a lock, which the C library is about to read too.
unsafe fn first_word(lock: usize) -> u32 {
    // SAFETY: passed on to the caller.
    unsafe { AtomicU32::from_ptr(lock as *mut u32) }.load(Relaxed)
}

unsafe fn mutex_is_held(mutex: usize) -> bool {
    // SAFETY: see `first_word`, as for the next three.
    unsafe { first_word(mutex) != 0 }
}

/// The lowest bit of a read-write lock says only who had it last.
const WRITE_LOCKED: u32 = 2;

unsafe fn has_writer(lock: usize) -> bool {
    // SAFETY: see `mutex_is_held`.
    unsafe { first_word(lock) & WRITE_LOCKED != 0 }
}

unsafe fn has_reader_or_writer(lock: usize) -> bool {
    // SAFETY: see `mutex_is_held`.
    unsafe { first_word(lock) >= WRITE_LOCKED }
}

unsafe fn semaphore_is_zero(semaphore: usize) -> bool {
    // SAFETY: see `mutex_is_held`.
    unsafe { first_word(semaphore) == 0 }
}
