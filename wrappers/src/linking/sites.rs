//! Remembers the definition that each call site should reach, where that differs between the libraries that call.

use std::ffi::CStr;
use std::hash::Hash;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rankscope_collector::stacks::modules;
use rankscope_collector::state::faults::contain;
use rankscope_collector::store::interned::Interned;
use rankscope_collector::sys::next;

use super::libraries::{Library, library_at, loaded_libraries};

pub struct Remembered<K>(Interned<K, Found>);

struct Found {
    address: AtomicUsize,
    /// After a `dlclose`, both the site and the address may mean other code.
    at_unloads: AtomicU64,
}

impl<K: Hash + Eq + 'static> Remembered<K> {
    pub const fn new() -> Remembered<K> {
        Remembered(Interned::new())
    }

    pub fn get_or_find(&self, key: K, find: impl FnOnce() -> Option<usize>) -> Option<usize> {
        let unloads = modules::unloads();
        if let Some(known) = self.0.get(&key).filter(|known| known.value.at_unloads.load(Acquire) == unloads)
        {
            return Some(known.value.address.load(Relaxed));
        }
        let address = find()?;
        contain(|| {
            let found =
                &self.0.insert(key, Found { address: address.into(), at_unloads: unloads.into() }).value;
            found.address.store(address, Relaxed);
            found.at_unloads.store(unloads, Release);
        });
        Some(address)
    }
}

/// The definition that a call from this address would have reached without us. Two Python modules may each bring
/// their own.
pub fn definition_for(name: &'static CStr, caller: usize) -> Option<usize> {
    static FOUND: Remembered<(usize, usize)> = Remembered::new();
    FOUND.get_or_find((name.as_ptr() as usize, caller), || {
        // After a tail call the return address is in another library, so all the rest are tried too.
        let local = || {
            library_at(caller)
                .into_iter()
                .chain(loaded_libraries())
                .find_map(|path| Library::open(&path)?.symbol(name))
        };
        next::dlsym(libc::RTLD_NEXT, name).or_else(local)
    })
}
