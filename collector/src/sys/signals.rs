//! Masks and actions as the kernel has them, past the C library and the sanitizers.

use std::ffi::c_int;
use std::ops::RangeInclusive;

use super::arch;
use super::clock::{self, Nanoseconds};
use super::syscall::{self, Result};

pub const ALL: RangeInclusive<c_int> = 1..=64;

/// The signal that interrupts a thread for a sample. glibc keeps it for cancelling threads, so it lets no program
/// block, catch or wait for it, and runtimes and debuggers know to leave it alone.
pub const INTERRUPT: c_int = 32;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Set(pub u64);

impl Set {
    pub const FULL: Set = Set(u64::MAX);

    pub const fn only(signal: c_int) -> Set {
        Set(1 << (signal - 1))
    }

    pub fn with(self, other: Set) -> Set {
        Set(self.0 | other.0)
    }

    pub fn without(self, other: Set) -> Set {
        Set(self.0 & !other.0)
    }

    /// The kernel uses only the first word of the C library's set.
    pub fn within(set: &mut libc::sigset_t) -> &mut Set {
        // SAFETY: a set is an array of words.
        unsafe { &mut *std::ptr::from_mut(set).cast() }
    }
}

/// `how` is `SIG_BLOCK`, `SIG_UNBLOCK` or `SIG_SETMASK`. Returns the mask as it was.
pub(crate) fn change_mask(how: c_int, set: Set) -> Set {
    let mut old = Set::default();
    // SAFETY: both sets are valid.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, how, &raw const set, &raw mut old, size_of::<Set>()) };
    old
}

/// While one exists, no handler runs on this thread, and it cannot be cancelled.
pub struct Blocked {
    before: Set,
}

pub fn block_all() -> Blocked {
    Blocked { before: change_mask(libc::SIG_SETMASK, Set::FULL) }
}

impl Blocked {
    /// Takes these out of the mask that comes back.
    pub(crate) fn then_unblock(&mut self, set: Set) {
        self.before = self.before.without(set);
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        if self.before != Set::FULL.without(Set::only(libc::SIGKILL)).without(Set::only(libc::SIGSTOP)) {
            change_mask(libc::SIG_SETMASK, self.before);
        }
    }
}

/// Removes a blocked signal that one of our own calls has raised.
pub(crate) fn take_back(signal: c_int) {
    let set = Set::only(signal);
    let at_once = clock::timespec(Nanoseconds::ZERO);
    // SAFETY: the kernel only reads the set and the timeout.
    let _ = unsafe { syscall!(SYS_rt_sigtimedwait, &raw const set, 0, &raw const at_once, size_of::<Set>()) };
}

pub(crate) type Handler = unsafe extern "C-unwind" fn(c_int, &mut libc::siginfo_t, &mut libc::ucontext_t);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: Set,
}

impl Action {
    /// It runs with every signal blocked, on the thread's alternate stack.
    pub fn ours(handler: Handler) -> Action {
        const SA_RESTORER: u64 = 0x0400_0000;
        let flags = (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64;
        let restorer = arch::signal_restorer();
        let flags = if restorer == 0 { flags } else { flags | SA_RESTORER };
        Action { handler: handler as usize, flags, restorer, mask: Set::FULL }
    }

    pub fn has_flag(&self, flag: c_int) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }
}

/// Returns the action as it was.
pub(crate) fn swap_action(signal: c_int, new: Option<&Action>) -> Result<Action> {
    let new = new.map_or(std::ptr::null(), std::ptr::from_ref);
    let mut old = Action::default();
    // SAFETY: both structures are valid, and an action's handler is ours or one that the program set.
    unsafe { syscall!(SYS_rt_sigaction, signal, new, &raw mut old, size_of::<Set>()) }.map(|_| old)
}

/// Makes the signal that is being handled end the process as soon as the handler returns. The kernel then finds
/// the same registers and the same cause as it would have without the handler, so the core dump is the same.
pub(crate) fn die_on_return(signal: c_int, cause: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let _ = swap_action(signal, Some(&Action::default()));
    *Set::within(&mut context.uc_sigmask) = Set::FULL.without(Set::only(signal));
    let process = syscall::process_id();
    // SAFETY: both calls only send a signal to this process. The second works even if the queue is full.
    unsafe {
        let cause = std::ptr::from_ref(cause);
        if syscall!(SYS_rt_tgsigqueueinfo, process, syscall::thread_id(), signal, cause).is_err() {
            let _ = syscall!(SYS_kill, process, signal);
        }
    }
}

/// Whether this process sent the signal to the thread, as `raise` and `abort` do.
pub(crate) fn was_raised(cause: &libc::siginfo_t) -> bool {
    // SAFETY: a signal with this code has a sender.
    cause.si_code == libc::SI_TKILL && unsafe { cause.si_pid() } as u32 == syscall::process_id()
}
