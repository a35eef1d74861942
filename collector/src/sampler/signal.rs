//! Shares the sampling signal with the program, which must not be able to tell.
//!
//! The signal is `SIGURG`: few programs use it, debuggers pass it silently, and by default it is
//! ignored, so one that slips past the handler (across `exec`, say) kills nothing. It stays unblocked
//! and keeps our handler; what the program asks for is remembered, shown back to it, and honoured
//! for any `SIGURG` that is not ours. All of this may run in a signal handler.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t, stack_t};

use crate::next::{PTHREAD_SIGMASK, SIGACTION, SIGALTSTACK};

pub const SIGNAL: c_int = libc::SIGURG;
pub(super) const TIMER_COOKIE: usize = 0x7261_6E6B_7363_6F70;
/// The bit of `SIGNAL` in the first word of a set, which is all that the kernel uses.
const BIT: u64 = 1 << (SIGNAL - 1);

static TAKEN: AtomicBool = AtomicBool::new(false);
/// The program's own action.
static HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static FLAGS: AtomicI32 = AtomicI32::new(0);
static MASK: AtomicU64 = AtomicU64::new(0);

struct Local {
    /// The program believes that this thread blocks the signal.
    blocked: Cell<bool>,
    /// The start and size of our alternate stack, or zeros.
    stack: Cell<(usize, usize)>,
}
crate::zeroed_thread_local!(fn local() -> Local, "rankscope_signal_local");

fn bits(set: &sigset_t) -> u64 {
    // SAFETY: a set is an array of words.
    unsafe { *std::ptr::from_ref(set).cast() }
}

fn set_bits(set: &mut sigset_t, bits: u64) {
    // SAFETY: a set is an array of words.
    unsafe { *std::ptr::from_mut(set).cast() = bits };
}

pub(crate) fn set_of(bits: u64) -> sigset_t {
    // SAFETY: zeros are the empty set.
    let mut set = unsafe { std::mem::zeroed() };
    set_bits(&mut set, bits);
    set
}

/// Changes the thread's real mask, and returns the old one.
pub(crate) fn really(how: c_int, signals: u64) -> u64 {
    let mut old = set_of(0);
    // SAFETY: both sets are valid.
    unsafe { PTHREAD_SIGMASK.get()(how, &set_of(signals), &mut old) };
    bits(&old)
}

pub fn is_taken() -> bool {
    TAKEN.load(Acquire)
}

pub(crate) fn take() {
    // SAFETY: zeros are a valid action, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let (mut ours, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        ours.sa_sigaction = on_signal as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        ours.sa_mask = set_of(u64::MAX);
        if SIGACTION.get()(SIGNAL, &ours, &mut old) == 0 {
            exchange_action(Some(&old));
            TAKEN.store(true, Release);
        }
    }
}

/// What `sigaction` does for `SIGNAL`, as the program sees it.
pub fn exchange_action(new: Option<&libc::sigaction>) -> libc::sigaction {
    let old = libc::sigaction {
        sa_sigaction: HANDLER.load(Acquire),
        sa_flags: FLAGS.load(Relaxed),
        sa_mask: set_of(MASK.load(Relaxed)),
        sa_restorer: None,
    };
    if let Some(new) = new {
        FLAGS.store(new.sa_flags, Relaxed);
        MASK.store(bits(&new.sa_mask), Relaxed);
        HANDLER.store(new.sa_sigaction, Release);
    }
    old
}

/// What `pthread_sigmask` does, as the program sees it. `real` makes the call.
pub fn change_mask(
    how: c_int,
    set: Option<sigset_t>,
    old: Option<&mut sigset_t>,
    real: impl FnOnce(*const sigset_t, *mut sigset_t) -> c_int,
) -> c_int {
    let was_blocked = local().blocked.get();
    let passed = set.map(|mut set| {
        let named = bits(&set) & BIT != 0;
        match how {
            SIG_BLOCK => local().blocked.set(was_blocked || named),
            SIG_UNBLOCK => local().blocked.set(was_blocked && !named),
            SIG_SETMASK => local().blocked.set(named),
            _ => {}
        }
        if how != SIG_UNBLOCK {
            let others = bits(&set) & !BIT;
            set_bits(&mut set, others);
        }
        set
    });
    let mut before = set_of(0);
    let result = real(passed.as_ref().map_or(std::ptr::null(), |set| set), &mut before);
    if let (0, Some(old)) = (result, old) {
        set_bits(old, bits(&before) | if was_blocked { BIT } else { 0 });
    }
    result
}

/// Whether a thread created now should believe that it blocks the signal.
pub fn believed_blocked() -> bool {
    local().blocked.get()
}

/// Lets the signal reach the calling thread, on the given stack unless the program has set its own.
pub(super) fn admit(stack: (usize, usize), inherited_block: bool) {
    let was_blocked = really(SIG_UNBLOCK, BIT) & BIT != 0;
    local().blocked.set(was_blocked || inherited_block);
    // A forked child is still set to use its parent's stack.
    let replace = real_stack(None).is_none_or(|current| current == local().stack.get());
    local().stack.set(stack);
    if replace {
        real_stack(Some(stack));
    }
}

/// Returns false if the alternate stack is in use, and so must not be freed.
pub(super) fn dismiss() -> bool {
    let ours = local().stack.replace((0, 0));
    if real_stack(None) == Some(ours) {
        real_stack(Some((0, 0)));
    }
    real_stack(None) != Some(ours)
}

fn real_stack(new: Option<(usize, usize)>) -> Option<(usize, usize)> {
    let describe = |(start, size): (usize, usize)| stack_t {
        ss_sp: start as _,
        ss_size: size,
        ss_flags: if size == 0 { libc::SS_DISABLE } else { 0 },
    };
    let (new, mut old) = (new.map(describe), describe((0, 0)));
    // SAFETY: a new stack is a mapping that outlives its use; see `dismiss`.
    unsafe { SIGALTSTACK.get()(new.as_ref().map_or(std::ptr::null(), |new| new), &mut old) };
    (old.ss_flags & libc::SS_DISABLE == 0).then_some((old.ss_sp as usize, old.ss_size))
}

/// Follows a successful `sigaltstack` of the program's: hides our stack from its answer, and puts
/// ours back if the program has just removed its own.
pub fn hide_stack(old: Option<&mut stack_t>) {
    let ours = local().stack.get();
    if ours.1 == 0 {
        return;
    }
    if let Some(old) = old.filter(|old| old.ss_sp as usize == ours.0) {
        *old = stack_t { ss_sp: std::ptr::null_mut(), ss_size: 0, ss_flags: libc::SS_DISABLE };
    }
    if real_stack(None).is_none() {
        real_stack(Some(ours));
    }
}

/// It may be on a small stack of the program's, so it does little before moving to its own.
extern "C" fn on_signal(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    const POLL_IN: c_int = 1;
    // SAFETY: a timer's signal carries a value.
    let timer =
        info.si_code == libc::SI_TIMER && unsafe { info.si_value() }.sival_ptr as usize == TIMER_COOKIE;
    if timer || info.si_code == POLL_IN {
        super::on_trigger(context);
    } else {
        pass_on(info, context);
    }
}

#[cold]
fn pass_on(info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let interrupted = bits(&context.uc_sigmask);
    if local().blocked.get() {
        // Block it in earnest and send it again, so that it waits as the program expects.
        let _errno = crate::KeepErrno::save();
        set_bits(&mut context.uc_sigmask, interrupted | BIT);
        // SAFETY: both calls only send a signal to this process.
        unsafe {
            if info.si_code == libc::SI_TKILL {
                libc::raise(SIGNAL)
            } else {
                libc::kill(libc::getpid(), SIGNAL)
            };
        }
        return;
    }
    let handler = HANDLER.load(Acquire);
    if handler == libc::SIG_DFL || handler == libc::SIG_IGN {
        return;
    }
    let flags = FLAGS.load(Relaxed);
    if flags & libc::SA_RESETHAND != 0 {
        HANDLER.store(libc::SIG_DFL, Release);
    }
    really(
        SIG_SETMASK,
        interrupted | MASK.load(Relaxed) | if flags & libc::SA_NODEFER == 0 { BIT } else { 0 },
    );
    type Handler = unsafe extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the program gave this as its handler. One that takes a single argument ignores the rest.
    unsafe {
        std::mem::transmute::<usize, Handler>(handler)(SIGNAL, info, std::ptr::from_mut(context).cast())
    };
}
