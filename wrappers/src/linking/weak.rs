//! A program may test a weak reference to `MPI_Init` to learn whether it is linked with MPI, and so for OpenMP. The
//! dynamic linker binds that reference to this library's name. So before any code of a binary runs, its references
//! that only we satisfy are set back to null.

use std::ffi::CStr;

use rankscope_collector::stacks::python;
use rankscope_collector::state::faults::contain;
use rankscope_collector::sys::elf::{self, Object};

use crate::frame::Frame;

/// These are meant to be found.
fn is_offered(name: &CStr) -> bool {
    name.to_bytes().starts_with(b"rankscope_") || name == c"__gmon_start__"
}

pub fn clear_references(object: &Object) {
    let Some(ours) = elf::own_object() else { return };
    for reference in
        object.addresses_taken().filter(|reference| reference.is_weak && !is_offered(reference.name))
    {
        let is_bound_to_us = ours.symbol(reference.name) == Some(reference.value());
        let has_another =
            || elf::objects().any(|other| !other.is_own() && other.symbol(reference.name).is_some());
        if is_bound_to_us && !has_another() {
            super::redirect(&reference, 0);
        }
    }
}

next! {
    GMON_START = c"__gmon_start__" as fn();
}

entry!(entry, binary_is_starting);

/// Every binary's `_init` calls this, if it exists, before the binary's constructors. It is meant for `gprof`,
/// whose programs have their own.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __gmon_start__() {
    jump_with_index!(entry, 0);
}

extern "C" fn binary_is_starting(_: u32, frame: Frame) {
    // A binary's dynamic section lies above its code. The linker's lock keeps the list as it is.
    let above = elf::objects().filter(|object| object.dynamic as usize > frame.return_address());
    if let Some(caller) = above.min_by_key(|object| object.dynamic as usize).filter(|caller| !caller.is_own())
    {
        contain(|| clear_references(caller));
        contain(|| super::versions::restore_first_forms(caller));
        contain(|| super::bypasses::rebind(caller));
        contain(|| python::notice(caller));
        contain(|| crate::heap::follow(caller));
    }
    if let Some(next) = GMON_START.find() {
        // SAFETY: the binary's own call.
        unsafe { next() };
    }
}
