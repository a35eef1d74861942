//! Finds the definition that a call would have reached. Python's packages each bring a runtime of their own.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use rankscope_collector::{calls, next};
use rustc_hash::FxHashMap;

use crate::libraries::{Library, library_at, loaded_libraries};

/// Set in the address of a runtime that reports through OMPT itself.
pub const HAS_OMPT: usize = 1 << 63;

static GLOBAL_AT_START: AtomicBool = AtomicBool::new(false);

pub fn look_up() {
    GLOBAL_AT_START.store(next::symbol(libc::RTLD_NEXT, c"GOMP_barrier").is_some(), Relaxed);
}

pub struct Target {
    /// It ends in a zero.
    name: &'static str,
    global: AtomicUsize,
}

impl Target {
    pub const fn new(name: &'static str) -> Target {
        Target { name, global: AtomicUsize::new(0) }
    }

    /// For code at the first of `callers` that lies in a library which has one.
    #[inline]
    pub fn find(&self, callers: impl FnOnce() -> [usize; 2]) -> Option<usize> {
        Some(self.global.load(Relaxed)).filter(|&address| address != 0).or_else(|| self.search(callers()))
    }

    #[cold]
    fn search(&self, callers: [usize; 2]) -> Option<usize> {
        type Local = FxHashMap<(&'static str, [usize; 2]), (u64, usize)>;
        static LOCAL: RwLock<Option<Local>> = RwLock::new(None);
        let key = (self.name, callers);
        let known = LOCAL
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .and_then(|local| local.get(&key).copied());
        if let Some((_, address)) = known.filter(|&(unloads, _)| unloads == calls::unloads()) {
            return Some(address);
        }
        let name = CStr::from_bytes_with_nul(self.name.as_bytes()).ok()?;
        let marked = |address: usize| match Library::containing(address)
            .and_then(|runtime| runtime.symbol(c"__kmpc_barrier"))
        {
            Some(_) => address | HAS_OMPT,
            None => address,
        };
        // One that is global from the start serves everyone. One that became so later serves only later callers.
        let global = next::symbol(libc::RTLD_NEXT, name);
        if let Some(address) = global.filter(|_| GLOBAL_AT_START.load(Relaxed)).map(marked) {
            self.global.store(address, Relaxed);
            return Some(address);
        }
        let in_library = |path: CString| Library::open(&path)?.symbol(name);
        let own = callers.into_iter().filter_map(library_at).find_map(in_library);
        let address = marked(own.or(global).or_else(|| loaded_libraries().into_iter().find_map(in_library))?);
        LOCAL
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .get_or_insert_default()
            .insert(key, (calls::unloads(), address));
        Some(address)
    }
}
