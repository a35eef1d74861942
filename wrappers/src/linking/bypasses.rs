//! Two ways to reach a library pass by a preloaded one: `dlsym` with that library's handle, as in Python's `ctypes`
//! and in Julia, and `RTLD_DEEPBIND`. Each is led to our stub, but only where that goes on to the same definition.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode;
use rankscope_collector::sys::elf::{self, Object};
use rankscope_collector::sys::errno::KeepErrno;
use rankscope_collector::sys::next::DLSYM;

/// The binaries that a program is linked with cannot pass us by, so only later ones are looked at.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub fn note_start() {
    HAS_STARTED.store(true, Relaxed);
}

fn is_mpis(name: &[u8]) -> bool {
    name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"MPI_"))
}

/// The real one takes its scope from its return address, so it is jumped to.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    jump_after!(choose_dlsym);
}

extern "C" fn choose_dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    let is_of_library = handle != libc::RTLD_DEFAULT && handle != libc::RTLD_NEXT;
    // SAFETY: the name is a C string.
    if is_of_library && mode::is_measuring() && is_mpis(unsafe { CStr::from_ptr(name) }.to_bytes()) {
        return dlsym_of_mpi as *const () as usize;
    }
    DLSYM.get() as usize
}

unsafe extern "C" fn dlsym_of_mpi(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the program's own call.
    let found = unsafe { DLSYM.get()(handle, name) };
    if found.is_null() {
        return found;
    }
    let _errno = KeepErrno::save();
    let stub = contain(|| {
        // SAFETY: the name is a C string.
        let name = unsafe { CStr::from_ptr(name) };
        let stub = elf::own_object()?.symbol(name)?;
        crate::mpi::forwards_to(name, found as usize).then_some(stub)
    });
    stub.flatten().map_or(found, |stub| stub as *mut c_void)
}

/// Binds a new library's calls of MPI to our stubs, as the dynamic linker does without `RTLD_DEEPBIND`.
pub fn rebind(library: &Object) {
    let Some(ours) = elf::own_object().filter(|_| HAS_STARTED.load(Relaxed)) else { return };
    for reference in library.references() {
        let name = reference.name.to_bytes();
        if !is_mpis(name.strip_prefix(b"P").unwrap_or(name)) && name != b"pthread_create" {
            continue;
        }
        let Some(stub) = ours.symbol(reference.name).filter(|&stub| stub != reference.value()) else {
            continue;
        };
        if has_one_definition(reference.name) {
            super::redirect(&reference, stub);
        }
    }
}

/// One besides ours, in a library that comes after us.
fn has_one_definition(name: &CStr) -> bool {
    let defines = |object: &&Object| object.symbol(name).is_some();
    let mut definers = elf::objects().filter(defines);
    definers.next().is_some_and(Object::is_own) && definers.count() == 1
}
