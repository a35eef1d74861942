//! Reading memory that may not be there, and getting memory without `malloc`.
//! All of it may run in a signal handler.

/// The smallest page of any supported machine.
pub(crate) const PAGE: u64 = 4096;
/// A multiple of every supported page size.
pub const GUARD: usize = 64 << 10;

/// Restores `errno` when dropped.
pub struct KeepErrno(i32);

impl KeepErrno {
    pub fn save() -> KeepErrno {
        KeepErrno(errno())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: every thread has an errno.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

pub fn errno() -> i32 {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() }
}

/// Checked reads. It remembers the pages it has tried, so it must live no longer than one stack walk.
pub struct Memory {
    readable: [u64; 16],
}

impl Memory {
    pub fn new() -> Memory {
        Memory { readable: [u64::MAX; 16] }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(address, 8)?.try_into().ok()?))
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Option<&'static [u8]> {
        let last = address.checked_add(length.max(1) as u64 - 1)?;
        (address / PAGE..=last / PAGE).all(|page| self.has(page)).then(|| {
            // SAFETY: the kernel has just read from each of these pages.
            unsafe { std::slice::from_raw_parts(address as *const u8, length) }
        })
    }

    /// A C string of at most `PATH_MAX` bytes, without its terminator.
    pub fn string(&mut self, address: u64) -> Option<&'static [u8]> {
        let mut length = 0;
        while length < libc::PATH_MAX as usize {
            let start = address.checked_add(length as u64)?;
            let part = self.bytes(start, (PAGE - start % PAGE) as usize)?;
            if let Some(end) = part.iter().position(|&byte| byte == 0) {
                return self.bytes(address, length + end);
            }
            length += part.len();
        }
        None
    }

    fn has(&mut self, page: u64) -> bool {
        let slot = &mut self.readable[page as usize % 16];
        if *slot != page && page != 0 && kernel_can_read(page * PAGE) {
            *slot = page;
        }
        *slot == page
    }
}

/// `rt_sigprocmask` copies its set in before it looks at `how`, so with a bad `how` it changes
/// nothing and fails with `EFAULT` or `EINVAL`. Unlike `process_vm_readv`, no sandbox forbids it.
fn kernel_can_read(address: u64) -> bool {
    let _errno = KeepErrno::save();
    // SAFETY: the kernel checks the address.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, 8) };
    errno() == libc::EINVAL
}

/// Pages straight from the kernel, past the hooks that MPI libraries put on `mmap`.
pub struct Mapping {
    pub start: usize,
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
        let start =
            unsafe { libc::syscall(libc::SYS_mmap, 0usize, length, protection, flags, descriptor, 0usize) };
        (start != -1).then(|| Mapping { start: start as usize, length })
    }

    /// Makes `GUARD` bytes at `offset` fault when touched.
    pub fn guard(&self, offset: usize) {
        assert!(offset + GUARD <= self.length);
        // SAFETY: the pages are this mapping's own.
        unsafe { libc::syscall(libc::SYS_mprotect, self.start + offset, GUARD, libc::PROT_NONE) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this mapping's own.
        unsafe { libc::syscall(libc::SYS_munmap, self.start, self.length) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_stop_at_a_page_that_would_fault() {
        let mapping = Mapping::anonymous(2 * GUARD).unwrap();
        mapping.guard(GUARD);
        let edge = (mapping.start + GUARD) as u64;
        let mut memory = Memory::new();
        assert_eq!(memory.word(edge - 8), Some(0));
        for address in [edge - 7, edge, 0, 8, u64::MAX - 3, 1 << 62] {
            assert_eq!(memory.word(address), None, "{address:#x}");
        }
        assert_eq!(memory.string(c"name".as_ptr() as u64), Some(&b"name"[..]));
    }
}
