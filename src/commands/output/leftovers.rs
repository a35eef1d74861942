//! Removes temporary files when Ctrl-C or `kill` ends a command. A trace's may be gigabytes, and hidden.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use nix::sys::signal::{self, SigHandler, Signal};

const INTERRUPTIONS: [Signal; 3] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM];

/// A list that only grows and is never freed, so that a signal handler can walk it at any time.
struct Leftover {
    path: CString,
    earlier: *const Leftover,
}

static LATEST: AtomicPtr<Leftover> = AtomicPtr::new(std::ptr::null_mut());

/// The name is random, so once the file has been renamed there is nothing of that name to remove.
/// Only the main thread writes files.
pub fn remove_if_interrupted(temporary: &Path) {
    static HANDLERS: Once = Once::new();
    let Ok(path) = CString::new(temporary.as_os_str().as_bytes()) else { return };
    LATEST.store(Box::into_raw(Box::new(Leftover { path, earlier: LATEST.load(SeqCst) })), SeqCst);
    HANDLERS.call_once(install_handlers);
}

fn install_handlers() {
    for interruption in INTERRUPTIONS {
        // SAFETY: the handler makes only system calls. What was ignored, as under `nohup`, stays so.
        unsafe {
            if signal::signal(interruption, SigHandler::Handler(remove_and_die)) == Ok(SigHandler::SigIgn) {
                let _ = signal::signal(interruption, SigHandler::SigIgn);
            }
        }
    }
}

/// Runs in a signal handler.
extern "C" fn remove_and_die(number: i32) {
    let mut next: *const Leftover = LATEST.load(SeqCst);
    // SAFETY: an entry is complete before it is in the list, and is never changed or freed.
    while let Some(leftover) = unsafe { next.as_ref() } {
        // SAFETY: the path ends with a NUL.
        unsafe { libc::unlink(leftover.path.as_ptr()) };
        next = leftover.earlier;
    }
    // SAFETY: no handler is installed.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
}
