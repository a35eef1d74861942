//! Finds the definition that a call would have reached without this library.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rankscope_collector::sys::next::{self, Search};

use super::routine::SYMBOLS;
use crate::linking::libraries::{Library, library_at, loaded_libraries};
use crate::linking::sites::Remembered;

#[derive(Clone, Copy)]
pub struct Target {
    pub address: usize,
    /// It belongs to a stand-in for MPI, which a real one may be loaded beside.
    pub is_stub: bool,
}

/// Definitions in the global scope, which are the same for every caller.
static GLOBAL: [AtomicUsize; SYMBOLS.len()] = [const { AtomicUsize::new(0) }; _];

/// Definitions in libraries loaded with `RTLD_LOCAL`, by symbol and call site. Two Python modules may each bring
/// their own.
static LOCAL: Remembered<(usize, usize)> = Remembered::new();
/// Set in a remembered address that is a stub's.
const IS_STUB: usize = 1 << 63;

static GLOBAL_AT_START: AtomicBool = AtomicBool::new(false);

pub fn note_scope_at_start() {
    GLOBAL_AT_START.store(Search::AfterUs.find(c"MPI_Init").is_some(), Relaxed);
}

/// `None` until `target` has found it in the global scope.
#[inline(always)]
pub fn global(symbol: usize) -> Option<usize> {
    Some(GLOBAL.get(symbol)?.load(Relaxed)).filter(|&address| address != 0)
}

#[inline(always)]
pub fn target(symbol: usize, caller: usize) -> Option<Target> {
    match global(symbol) {
        Some(address) => Some(Target { address, is_stub: false }),
        None => search(symbol, caller),
    }
}

/// Whether our stub of that name leads to this definition.
pub fn forwards_to(name: &std::ffi::CStr, definition: usize) -> bool {
    let symbol = SYMBOLS.iter().position(|symbol| symbol.name() == name);
    symbol.and_then(|symbol| target(symbol, 0)).is_some_and(|target| target.address == definition)
}

#[cold]
fn search(symbol: usize, caller: usize) -> Option<Target> {
    let found = LOCAL.get_or_find((symbol, caller), || find(symbol, caller))?;
    Some(Target { address: found & !IS_STUB, is_stub: found & IS_STUB != 0 })
}

fn find(symbol: usize, caller: usize) -> Option<usize> {
    let name = SYMBOLS[symbol].name();
    // This needs no lock, so `MPI_Abort` may come first in a signal handler.
    let linked = if GLOBAL_AT_START.load(Relaxed) { Search::AfterUs.find(name) } else { None };
    let global = linked.or_else(|| next::dlsym(libc::RTLD_NEXT, name));
    // Open MPI makes itself global as it starts, when a stub's callers have been bound already.
    let stub_loaded =
        || loaded_libraries().iter().filter_map(|path| Library::open(path)).any(|library| library.is_stub());
    if let Some(address) = global.filter(|_| GLOBAL_AT_START.load(Relaxed) || !stub_loaded()) {
        GLOBAL[symbol].store(address, Relaxed);
        return global;
    }
    // After a tail call the return address is in another library, so all the rest are tried too.
    let mut paths = library_at(caller).into_iter().chain(loaded_libraries());
    let local = paths.find_map(|path| {
        let library = Library::open(&path)?;
        Some(library.symbol(name)? | if library.is_stub() { IS_STUB } else { 0 })
    });
    local.or(global)
}
