//! Valgrind and the sanitizers, which watch the program too and must find nothing of ours to report.

use std::ops::Range;

use super::{arch, elf};

/// Valgrind's numbers for its client requests, from `valgrind.h`.
const RUNNING_ON_VALGRIND: usize = 0x1001;
const CHANGE_ERROR_DISABLEMENT: usize = 0x1801;
/// Helgrind's, from `helgrind.h`, which DRD takes too.
const MAKE_UNTRACKED: usize = 0x4847_0127;

#[inline]
pub fn under_valgrind() -> bool {
    arch::valgrind_request(RUNNING_ON_VALGRIND, [0, 0]) != 0
}

/// Valgrind's race detectors do not understand atomics, and would report those in this memory of ours.
pub(crate) fn hide_from_race_detectors(memory: Range<usize>) {
    arch::valgrind_request(MAKE_UNTRACKED, [memory.start, memory.len()]);
}

pub fn under_sanitizer() -> bool {
    elf::objects().any(|object| object.symbol(c"__sanitizer_set_report_path").is_some())
}

/// While one exists, valgrind reports no error on this thread. Without valgrind it does nothing.
pub(crate) struct Unwatched(());

impl Unwatched {
    #[inline]
    pub fn begin() -> Unwatched {
        arch::valgrind_request(CHANGE_ERROR_DISABLEMENT, [1, 0]);
        Unwatched(())
    }
}

impl Drop for Unwatched {
    #[inline]
    fn drop(&mut self) {
        arch::valgrind_request(CHANGE_ERROR_DISABLEMENT, [-1isize as usize, 0]);
    }
}
