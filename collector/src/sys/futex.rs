//! Sleeping until a word changes.

use std::sync::atomic::AtomicU32;

use super::clock::{self, Nanoseconds};

/// Returns at once if the word is no longer `value`, and may return early.
pub fn wait(word: &AtomicU32, value: u32, at_most: Nanoseconds) {
    let timeout = clock::timespec(at_most);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only reads the word and the timeout.
    let _ = unsafe { syscall!(SYS_futex, word.as_ptr(), operation, value, &raw const timeout) };
}

pub fn wake_all(word: &AtomicU32) {
    // SAFETY: the kernel uses only the word's address.
    let _ =
        unsafe { syscall!(SYS_futex, word.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, i32::MAX) };
}
