//! Reading memory that may not be there.

use std::borrow::Cow;

use super::checkers::{self, Unwatched};
use super::limits;
use super::syscall::{self, Errno};

/// The smallest page of any supported machine.
pub const PAGE: u64 = 4096;
const REMEMBERED_PAGES: usize = 16;

/// Whether memory can be unmapped between the check and the read.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// It belongs to a binary that this thread is running in.
    Firm,
    /// Another thread may close its binary at any moment.
    Loose,
}

/// Checked reads. It remembers the pages it has tried, so it must live no longer than one stack walk.
pub struct Memory {
    readable: [u64; REMEMBERED_PAGES],
    /// What is read may have been freed.
    _unwatched: Unwatched,
}

impl Memory {
    pub fn new() -> Memory {
        super::injection::step();
        Memory { readable: [u64::MAX; _], _unwatched: Unwatched::begin() }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(address, 8)?.try_into().ok()?))
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Option<&'static [u8]> {
        let last = address.checked_add(length.max(1) as u64 - 1)?;
        if !(address / PAGE..=last / PAGE).all(|page| self.has(page)) {
            return None;
        }
        // SAFETY: the kernel has just read from each of these pages.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }

    /// As `bytes`, for the memory of a binary. The kernel copies what could vanish.
    pub fn binary_bytes(&mut self, address: u64, length: usize, hold: Hold) -> Option<Cow<'static, [u8]>> {
        let bytes = self.bytes(address, length)?;
        if hold == Hold::Firm || !limits::has_threads() {
            return Some(bytes.into());
        }
        let mut copy = vec![0u8; length];
        let to = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: length };
        let from = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: the kernel writes no more than the copy's length, and checks the source.
        match unsafe {
            syscall!(SYS_process_vm_readv, syscall::thread_id(), &raw const to, 1, &raw const from, 1, 0)
        } {
            Ok(copied) => (copied == length).then_some(copy.into()),
            Err(Errno(libc::EFAULT)) => None,
            // A container forbids the call.
            Err(_) => Some(bytes.into()),
        }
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
        let slot = &mut self.readable[page as usize % REMEMBERED_PAGES];
        if *slot != page && page != 0 && kernel_can_read(page * PAGE) {
            *slot = page;
        }
        *slot == page
    }
}

/// `rt_sigprocmask` copies its set in before it looks at `how`, so with a bad `how` it changes
/// nothing and fails with `EFAULT` or `EINVAL`. Unlike `process_vm_readv`, no sandbox forbids it.
fn kernel_can_read(address: u64) -> bool {
    const BAD_HOW: i32 = -1;
    // SAFETY: the kernel checks the address, and neither call changes anything.
    unsafe {
        if checkers::under_valgrind() {
            // Valgrind warns of the bad `how`. No stack is walked there, so a page that is mapped is readable.
            let page = address - address % super::mapping::page_size() as u64;
            return syscall!(SYS_madvise, page, 1, libc::MADV_WILLNEED).is_ok();
        }
        syscall!(SYS_rt_sigprocmask, BAD_HOW, address, 0, size_of::<u64>()) == Err(Errno(libc::EINVAL))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::mapping::{Mapping, page_size};

    #[test]
    fn reads_stop_at_a_page_that_would_fault() {
        let mapping = Mapping::anonymous(2 * page_size()).unwrap();
        mapping.guard_start();
        let edge = (mapping.start() + page_size()) as u64;
        let mut memory = Memory::new();
        assert_eq!(memory.word(edge), Some(0));
        for address in [edge - 1, edge - 8, 0, 8, u64::MAX - 3, 1 << 62] {
            assert_eq!(memory.word(address), None, "{address:#x}");
        }
        assert_eq!(memory.string(c"name".as_ptr() as u64), Some(&b"name"[..]));
    }
}
