//! What stops the measuring for good: a panic, a lack of memory, or a profile that cannot be written.
//! The program goes on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use once_cell::race::OnceBox;

use super::problems::{self, Problem};
use super::{mode, requests};
use crate::sys::escape::{self, Stack};
use crate::sys::heap;

static CAUSE: OnceBox<String> = OnceBox::new();

/// The standard library's own answers would be a message on the program's standard error, and an abort.
pub(crate) fn prepare() {
    std::panic::set_hook(Box::new(|panic| {
        problems::note(Problem::CollectorFault);
        stop(panic.to_string());
    }));
    heap::on_exhaustion(|| {
        problems::note(Problem::OutOfMemory);
        mode::stop();
    });
}

pub(crate) fn stop(cause: String) {
    mode::stop();
    let _ = CAUSE.set(Box::new(cause));
}

/// Why measuring stopped early, if it did.
pub(crate) fn cause() -> Option<&'static str> {
    let no_memory =
        (problems::count(Problem::OutOfMemory) > 0).then_some("the process has no memory to spare");
    no_memory.or(CAUSE.get().map(String::as_str))
}

/// Runs the collector's work so that a panic in it stops the measuring, not the program. It costs nothing
/// until there is one.
#[inline(always)]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn save_what_there_is() {
        requests::checkpoint_soon();
    }
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| save_what_there_is()).ok()
}

/// As `contain`, for work in a signal handler or with a lock held, which is abandoned instead of unwound.
///
/// # Safety
/// Nothing else may use the stack meanwhile.
pub(crate) unsafe fn contain_on(stack: Stack, mut work: impl FnMut()) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { escape::run(stack, &mut work) }
}
