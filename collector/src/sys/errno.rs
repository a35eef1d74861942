//! The program's `errno`. The collector's own system calls leave it alone, but the C library's functions do not.

/// Restores `errno` when dropped.
pub struct KeepErrno(i32);

impl KeepErrno {
    pub fn save() -> KeepErrno {
        KeepErrno(get())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        set(self.0);
    }
}

pub fn get() -> i32 {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() }
}

pub fn set(errno: i32) {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = errno };
}
