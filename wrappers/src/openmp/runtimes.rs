//! Finds the definition that a call would have reached. Python's packages each bring a runtime of their own.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rankscope_collector::sys::next::{self, Search};

use crate::linking::libraries::{Library, library_at, loaded_libraries};
use crate::linking::sites::Remembered;

/// Set in the address of a runtime that reports through OMPT itself.
pub const HAS_OMPT: usize = 1 << 63;

static GLOBAL_AT_START: AtomicBool = AtomicBool::new(false);

pub fn note_scope_at_start() {
    GLOBAL_AT_START.store(Search::AfterUs.find(c"GOMP_barrier").is_some(), Relaxed);
}

pub struct Target {
    name: &'static CStr,
    global: AtomicUsize,
}

impl Target {
    pub const fn new(name: &'static CStr) -> Target {
        Target { name, global: AtomicUsize::new(0) }
    }

    /// For code at the first of `callers` that lies in a library which has one.
    #[inline]
    pub fn find(&self, callers: impl FnOnce() -> [usize; 2]) -> Option<usize> {
        Some(self.global.load(Relaxed)).filter(|&address| address != 0).or_else(|| self.search(callers()))
    }

    #[cold]
    fn search(&self, callers: [usize; 2]) -> Option<usize> {
        static LOCAL: Remembered<(&CStr, [usize; 2])> = Remembered::new();
        // One that is global from the start serves everyone. One that became so later serves only later callers.
        if GLOBAL_AT_START.load(Relaxed)
            && let Some(address) = next::dlsym(libc::RTLD_NEXT, self.name).map(marked)
        {
            self.global.store(address, Relaxed);
            return Some(address);
        }
        LOCAL.get_or_find((self.name, callers), || {
            let in_library = |path: CString| Library::open(&path)?.symbol(self.name);
            let own = callers.into_iter().filter_map(library_at).find_map(in_library);
            let global = || next::dlsym(libc::RTLD_NEXT, self.name);
            own.or_else(global).or_else(|| loaded_libraries().into_iter().find_map(in_library)).map(marked)
        })
    }
}

fn marked(address: usize) -> usize {
    match Library::containing(address).and_then(|runtime| runtime.symbol(c"__kmpc_barrier")) {
        Some(_) => address | HAS_OMPT,
        None => address,
    }
}
