//! Programs that confine themselves: by giving up rights, by changing their root, or with a seccomp filter.

use libc::{sock_filter, sock_fprog};

use super::{actions, checkpoint, interrupts, output, writer};
use crate::stacks::modules;
use crate::state::faults::contain;
use crate::state::mode;
use crate::state::problems::{self, Problem};
use crate::state::process::{self, End};
use crate::sys::checked::Memory;
use crate::sys::{descriptors, seccomp, syscall};

/// The process may be about to lose sight of the profile or of `/proc`.
pub fn before_losing_rights() {
    if mode::is_measuring() && process::own().is_some() {
        contain(modules::add_program);
        checkpoint::keep_files_open();
        output::mark_irreplaceable();
    }
}

pub enum Filter {
    /// Only `read`, `write` and `exit` are left.
    Strict,
    /// The address of a `struct sock_fprog`, which may be a bad one.
    At(usize),
}

pub fn before_filter(filter: Filter) {
    if process::own().is_none() {
        return;
    }
    let is_harmless = match filter {
        Filter::Strict => Some(false),
        Filter::At(address) => {
            contain(|| instructions(address).is_none_or(|filter| seccomp::lets_collector_work(&filter)))
        }
    };
    if is_harmless == Some(true) { before_losing_rights() } else { withdraw() }
}

/// `None` if the kernel will refuse it too.
fn instructions(address: usize) -> Option<Vec<sock_filter>> {
    let mut memory = Memory::new();
    // SAFETY: the bytes are readable, and any bytes make these structures.
    unsafe {
        let header = memory
            .bytes(address as u64, size_of::<sock_fprog>())?
            .as_ptr()
            .cast::<sock_fprog>()
            .read_unaligned();
        let bytes = memory.bytes(header.filter as u64, usize::from(header.len) * size_of::<sock_filter>())?;
        let each = bytes.chunks_exact(size_of::<sock_filter>());
        let filter: Vec<_> =
            each.map(|bytes| bytes.as_ptr().cast::<sock_filter>().read_unaligned()).collect();
        (!filter.is_empty()).then_some(filter)
    }
}

/// Writes what there is, and leaves nothing behind that could make a system call.
fn withdraw() {
    problems::note(Problem::Sandboxed);
    writer::stop();
    interrupts::give_up_signal();
    actions::uncover_all();
    super::process::finish(End::Unmeasured);
    mode::stop();
    descriptors::close_inherited(None);
    syscall::seal();
}
