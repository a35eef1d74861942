//! How this library's symbols and the program's find each other.
//!
//! - `libraries`, `sites`: definitions that are not in the global scope.
//! - `weak`: keeps our names from answering for an MPI or an OpenMP runtime that is not there.
//! - `bypasses`: leads `dlsym` and `RTLD_DEEPBIND` to our stubs. `versions`: leads calls of glibc's oldest forms past them.
//! - `memory`, `unwinder`: what compiled Rust calls without being asked, bound in ways of our own.

pub mod bypasses;
pub mod libraries;
pub mod memory;
pub mod sites;
mod unwinder;
pub mod versions;
pub mod weak;

use rankscope_collector::stacks::image::Image;
use rankscope_collector::sys::elf::Reference;

/// For a binary none of whose code has run yet.
pub fn redirect(reference: &Reference, address: usize) {
    let slot = reference.slot as usize;
    if let Some(image) = Image::around(slot) {
        // SAFETY: the slot is writable meanwhile, and gets what the linker could have put there itself.
        image.with_writable(slot..slot + size_of::<usize>(), || unsafe {
            reference.slot.write_unaligned(address)
        });
    }
}
