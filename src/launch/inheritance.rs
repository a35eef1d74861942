//! What the program would have inherited from rankscope's parent, had nothing stood between them.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};

/// A write that fails must not end rankscope, so it ignores these. Rust's runtime also fills closed
/// standard descriptors before `main`, so what the program should inherit is noted earlier still.
const IGNORED: [Signal; 2] = [Signal::SIGPIPE, Signal::SIGXFSZ];
static WAS_IGNORED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_before_main;

extern "C" fn note_before_main() {
    for (ignored, was_ignored) in IGNORED.into_iter().zip(&WAS_IGNORED) {
        // SAFETY: no handler is installed.
        let before = unsafe { signal::signal(ignored, SigHandler::SigIgn) };
        was_ignored.store(before == Ok(SigHandler::SigIgn), Relaxed);
    }
    for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
        // SAFETY: asking about a descriptor changes nothing.
        let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFD) };
        was_closed.store(flags < 0, Relaxed);
    }
}

#[derive(Clone, Copy)]
pub struct Inheritance {
    pub mask: SigSet,
    on_child: SigHandler,
}

impl Inheritance {
    /// Blocks every signal, and returns how things stood before.
    pub fn set_aside() -> io::Result<Inheritance> {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: no handler is installed. A child whose signal is ignored cannot be waited for.
        let on_child = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Inheritance { mask, on_child })
    }

    /// Runs between `fork` and `exec`, so it makes only system calls.
    pub fn hand_over(&self) -> io::Result<()> {
        // SAFETY: this is what `exec` left, so it is the default or to ignore, and no handler.
        unsafe { signal::signal(Signal::SIGCHLD, self.on_child) }?;
        for (ignored, was_ignored) in IGNORED.into_iter().zip(&WAS_IGNORED) {
            let action = if was_ignored.load(Relaxed) { SigHandler::SigIgn } else { SigHandler::SigDfl };
            // SAFETY: no handler is installed.
            unsafe { signal::signal(ignored, action) }?;
        }
        for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
            if was_closed.load(Relaxed) {
                // SAFETY: it holds the runtime's /dev/null, which nothing uses from here to `exec`.
                unsafe { libc::close(descriptor) };
            }
        }
        Ok(self.mask.thread_set_mask()?)
    }
}
