//! Stands in for the default action of each signal that ends a process, so that the program cannot tell.
//!
//! The program's own calls go through to the kernel as they are. Afterwards, a default action is covered with our
//! handler, and wherever an answer shows one of ours, the action that it covers is put in its place. Two kinds of the
//! program's handlers lead to death with no call that we see, so they are covered too, by a stub that jumps to them.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::fatal;
use crate::state::process::{self, Process};
use crate::sys::signals::{self, Action, Set};

const HARMLESS_BY_DEFAULT: [c_int; 8] = [
    libc::SIGCHLD,
    libc::SIGCONT,
    libc::SIGSTOP,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
    libc::SIGURG,
    libc::SIGWINCH,
];
/// glibc's own.
const RESERVED: [c_int; 2] = [32, 33];

/// What the kernel would hold for a signal without us, while one of our handlers covers it.
struct Covered {
    handler: AtomicUsize,
    flags: AtomicU64,
    restorer: AtomicUsize,
    mask: AtomicU64,
}

// SAFETY: zero is a valid atomic, and zeros are the default action.
static COVERED: [Covered; *signals::ALL.end() as usize + 1] = unsafe { std::mem::zeroed() };
static IS_COVERING: AtomicBool = AtomicBool::new(false);

impl Covered {
    fn of(signal: c_int) -> &'static Covered {
        &COVERED[signal as usize % COVERED.len()]
    }

    fn get(&self) -> Action {
        Action {
            handler: self.handler.load(Acquire),
            flags: self.flags.load(Relaxed),
            restorer: self.restorer.load(Relaxed),
            mask: Set(self.mask.load(Relaxed)),
        }
    }

    fn set(&self, action: Action) {
        // Left alone, the table's page is never copied or even mapped.
        if self.get() != action {
            self.flags.store(action.flags, Relaxed);
            self.restorer.store(action.restorer, Relaxed);
            self.mask.store(action.mask.0, Relaxed);
            self.handler.store(action.handler, Release);
        }
    }
}

/// The latest handler of the program's that each stub was put in front of. It stays, for a signal on its way.
static BEHIND_STUB: [AtomicUsize; COVERED.len()] = [const { AtomicUsize::new(0) }; _];

fn is_fatal(signal: c_int) -> bool {
    signal != libc::SIGKILL && !HARMLESS_BY_DEFAULT.contains(&signal) && !RESERVED.contains(&signal)
}

fn fatal_signals() -> impl Iterator<Item = c_int> {
    signals::ALL.filter(|&signal| is_fatal(signal))
}

fn is_ours(handler: usize) -> bool {
    handler == stand_in().handler || handler == stub as *const () as usize
}

fn stand_in() -> Action {
    Action::ours(fatal::on_fatal_signal)
}

/// The first process of a pid namespace gets no signal that it has no handler for.
pub(super) fn is_immune(process: &Process) -> bool {
    process.pid == 1
}

/// Nearly every action is the default at the start, so each is replaced first and looked at afterwards.
pub(super) fn cover_all() {
    if process::current().is_none_or(is_immune) {
        return;
    }
    let _blocked = signals::block_all();
    IS_COVERING.store(true, Relaxed);
    for signal in fatal_signals() {
        match signals::swap_action(signal, Some(&stand_in())) {
            Ok(old) if old.handler == libc::SIG_DFL => Covered::of(signal).set(old),
            Ok(old) => {
                let _ = signals::swap_action(signal, Some(&old));
                cover(signal);
            }
            Err(_) => {}
        }
    }
}

pub(super) fn uncover_all() {
    IS_COVERING.store(false, Relaxed);
    for signal in fatal_signals() {
        if signals::swap_action(signal, None).is_ok_and(|action| is_ours(action.handler)) {
            let _ = signals::swap_action(signal, Some(&Covered::of(signal).get()));
        }
    }
}

fn cover(signal: c_int) {
    let Ok(current) = signals::swap_action(signal, None) else { return };
    let ours = match current.handler {
        libc::SIG_DFL => stand_in(),
        libc::SIG_IGN => return,
        handler if is_ours(handler) => return,
        // The kernel puts back the default action as it calls this handler, and `abort` does after calling that one.
        handler if current.has_flag(libc::SA_RESETHAND) || signal == libc::SIGABRT => {
            BEHIND_STUB[signal as usize].store(handler, Release);
            Action {
                handler: stub as *const () as usize,
                flags: current.flags | libc::SA_SIGINFO as u64,
                ..current
            }
        }
        _ => return,
    };
    Covered::of(signal).set(current);
    // Another thread may have set an action since, and that one counts.
    if let Ok(newer) = signals::swap_action(signal, Some(&ours))
        && newer != current
    {
        let _ = signals::swap_action(signal, Some(&newer));
    }
}

/// Jumps to the program's handler, so that no frame of ours shows in the stack that it may print.
#[unsafe(naked)]
unsafe extern "C" fn stub() {
    jump_after!(before_handler);
}

extern "C" fn before_handler(
    signal: c_int,
    cause: Option<&libc::siginfo_t>,
    context: Option<&libc::ucontext_t>,
) -> usize {
    let handler = BEHIND_STUB[signal as usize % BEHIND_STUB.len()].load(Acquire);
    if Covered::of(signal).get().has_flag(libc::SA_RESETHAND) {
        after_change(signal);
    }
    if let (libc::SIGABRT, Some(cause), Some(context)) = (signal, cause, context) {
        fatal::before_abort_handler(cause, context);
    }
    handler
}

/// What a signal's action looks like to the program. It is taken before a call that may change the action.
pub struct Appearance(Action);

impl Appearance {
    pub fn of(signal: c_int) -> Appearance {
        Appearance(Covered::of(signal).get())
    }

    pub fn correct_handler(&self, answer: libc::sighandler_t) -> libc::sighandler_t {
        if is_ours(answer) { self.0.handler } else { answer }
    }

    pub fn correct_action(&self, answer: &mut libc::sigaction) {
        if is_ours(answer.sa_sigaction) {
            answer.sa_sigaction = self.0.handler;
            answer.sa_flags = self.0.flags as c_int;
            *Set::within(&mut answer.sa_mask) = self.0.mask;
            // SAFETY: it is null, or the address of the C library's function.
            answer.sa_restorer =
                unsafe { std::mem::transmute::<usize, Option<extern "C" fn()>>(self.0.restorer) };
        }
    }
}

/// The program has set the action of a signal. A child of `vfork` has actions of its own, but shares our table.
pub fn after_change(signal: c_int) {
    if IS_COVERING.load(Relaxed)
        && signals::ALL.contains(&signal)
        && is_fatal(signal)
        && process::own().is_some()
    {
        cover(signal);
    }
}
