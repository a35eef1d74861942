//! The libraries that the program has loaded, with `RTLD_LOCAL` too.

use std::ffi::{CStr, CString, c_int, c_void};

use rankscope_collector::sys::errno::KeepErrno;
use rankscope_collector::sys::{elf, next};

/// A loaded library and those it depends on.
pub struct Library(*mut c_void);

// SAFETY: a handle may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    pub fn containing(address: usize) -> Option<Library> {
        Library::open(&library_at(address)?)
    }

    pub fn open(path: &CStr) -> Option<Library> {
        let _errno = KeepErrno::save();
        // SAFETY: with RTLD_NOLOAD, no new code runs.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
            (!handle.is_null()).then(|| Library(handle))
        }
    }

    /// Whether it holds a stand-in for MPI, which has no profiling interface.
    pub fn is_stub(&self) -> bool {
        self.symbol(c"MPI_Init").is_some() && self.symbol(c"PMPI_Init").is_none()
    }

    /// Never one of this library's own stubs.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        let ours = elf::own_object()?.symbol(name);
        next::dlsym(self.0, name).filter(|&address| Some(address) != ours)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        crate::system::release(self.0);
    }
}

pub fn library_at(address: usize) -> Option<CString> {
    // SAFETY: zeros are a valid `Dl_info`, and on success it holds a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as _, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

pub fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker passes a valid entry, and the pointer given below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths: Vec<CString> = Vec::new();
    // SAFETY: the callback has the required signature.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}
