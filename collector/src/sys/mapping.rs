//! Pages straight from the kernel, past the hooks that MPI libraries put on `mmap`.

use std::ops::Range;

use super::checkers;
use super::syscall::Result;

pub fn page_size() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

pub struct Mapping {
    start: usize,
    length: usize,
}

impl Mapping {
    /// Zeroed memory, which costs nothing until it is touched.
    pub fn anonymous(length: usize) -> Option<Mapping> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        Mapping::new(length, libc::PROT_READ | libc::PROT_WRITE, flags, -1)
    }

    pub fn new(length: usize, protection: i32, flags: i32, descriptor: i32) -> Option<Mapping> {
        // SAFETY: with no address given, the kernel picks unused pages.
        let start = unsafe { syscall!(SYS_mmap, 0, length, protection, flags, descriptor) }.ok()?;
        checkers::hide_from_race_detectors(start..start + length);
        Some(Mapping { start, length })
    }

    pub fn start(&self) -> usize {
        self.start
    }

    pub fn end(&self) -> usize {
        self.start + self.length
    }

    /// Makes the first page fault when it is touched, so that a stack cannot grow past it.
    pub fn guard_start(&self) {
        // SAFETY: the page is this mapping's own.
        let _ = unsafe { protect(self.start..self.start + page_size(), libc::PROT_NONE) };
    }

    /// The pages stay until `from_parts` takes them back.
    pub fn leak(self) -> usize {
        std::mem::ManuallyDrop::new(self).start
    }

    /// # Safety
    /// `start` must come from `leak`, on a mapping of this length.
    pub unsafe fn from_parts(start: usize, length: usize) -> Mapping {
        Mapping { start, length }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this mapping's own.
        let _ = unsafe { syscall!(SYS_munmap, self.start, self.length) };
    }
}

/// # Safety
/// Nothing may rely on an access that the pages lose.
pub unsafe fn protect(pages: Range<usize>, protection: i32) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { syscall!(SYS_mprotect, pages.start, pages.len(), protection) }.map(drop)
}
