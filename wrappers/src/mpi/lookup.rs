//! Finds the definition that a call would have reached without this library.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use rankscope_collector::{calls, next};
use rustc_hash::FxHashMap;

use super::routine::SYMBOLS;
use crate::libraries::{Library, library_at, loaded_libraries};

#[derive(Clone, Copy)]
pub struct Target {
    pub address: usize,
    /// It belongs to a stand-in for MPI, which a real one may be loaded beside.
    pub is_stub: bool,
}

/// Definitions in the global scope, which are the same for every caller.
static GLOBAL: [AtomicUsize; SYMBOLS.len()] = [const { AtomicUsize::new(0) }; _];

/// Definitions in libraries loaded with `RTLD_LOCAL`, by symbol and call site, with the number of
/// unloads at the time. Two Python modules may each bring their own.
type Local = FxHashMap<(usize, usize), (u64, Option<Target>)>;
static LOCAL: RwLock<Option<Local>> = RwLock::new(None);

static GLOBAL_AT_START: AtomicBool = AtomicBool::new(false);

pub fn look_up() {
    GLOBAL_AT_START.store(next::symbol(libc::RTLD_NEXT, c"MPI_Init").is_some(), Relaxed);
}

#[inline(always)]
pub fn target(symbol: usize, caller: usize) -> Option<Target> {
    match GLOBAL[symbol].load(Relaxed) {
        0 => search(symbol, caller),
        address => Some(Target { address, is_stub: false }),
    }
}

#[cold]
fn search(symbol: usize, caller: usize) -> Option<Target> {
    let known = LOCAL
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .as_ref()
        .and_then(|local| local.get(&(symbol, caller)).copied());
    if let Some((_, target @ Some(_))) = known.filter(|&(unloads, _)| unloads == calls::unloads()) {
        return target;
    }
    let name = SYMBOLS[symbol].name;
    let global = next::symbol(libc::RTLD_NEXT, name).map(|address| Target { address, is_stub: false });
    // Open MPI makes itself global as it starts, when a stub's callers have been bound already.
    let stub_loaded =
        || loaded_libraries().iter().filter_map(|path| Library::open(path)).any(|library| library.is_stub());
    if let Some(target) = global.filter(|_| GLOBAL_AT_START.load(Relaxed) || !stub_loaded()) {
        GLOBAL[symbol].store(target.address, Relaxed);
        return global;
    }
    // After a tail call the return address is in another library, so all the rest are tried too.
    let target = library_at(caller)
        .into_iter()
        .chain(loaded_libraries())
        .find_map(|path| {
            let library = Library::open(&path)?;
            Some(Target { address: library.symbol(name)?, is_stub: library.is_stub() })
        })
        .or(global);
    let mut local = LOCAL.write().unwrap_or_else(PoisonError::into_inner);
    local.get_or_insert_default().insert((symbol, caller), (calls::unloads(), target));
    target
}
