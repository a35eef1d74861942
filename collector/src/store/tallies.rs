//! One thread's sums by key, which the recorder reads as they grow.

use std::cell::UnsafeCell;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::list::List;

pub struct Tallies<K, V> {
    /// Only the owning thread touches this.
    index: UnsafeCell<FxHashMap<K, *const V>>,
    entries: List<V>,
}

impl<K, V> Default for Tallies<K, V> {
    fn default() -> Self {
        Tallies { index: UnsafeCell::default(), entries: List::new() }
    }
}

impl<K: Hash + Eq, V> Tallies<K, V> {
    /// Allocates only for a new key.
    ///
    /// # Safety
    /// Only the owning thread may call this, and not from within itself.
    #[inline(always)]
    pub unsafe fn entry(&self, key: K, new: impl FnOnce() -> V) -> &V {
        // SAFETY: the caller has the index to itself, and entries live as long as `self`.
        unsafe {
            let index = &mut *self.index.get();
            match index.get(&key) {
                Some(&entry) => &*entry,
                None => self.insert(index, key, new),
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn insert(&self, index: &mut FxHashMap<K, *const V>, key: K, new: impl FnOnce() -> V) -> &V {
        let entry = self.entries.push(new());
        // With no memory for a larger index, measuring has just stopped.
        if index.try_reserve(1).is_ok() {
            index.insert(key, entry);
        }
        entry
    }

    /// Makes each key that `is_stale` names start a new entry. The old one keeps its sums.
    ///
    /// # Safety
    /// As for `entry`.
    pub unsafe fn forget(&self, mut is_stale: impl FnMut(&K, &V) -> bool) {
        // SAFETY: as in `entry`.
        unsafe { (*self.index.get()).retain(|key, entry| !is_stale(key, &**entry)) };
    }

    pub fn iter(&self) -> impl Iterator<Item = &V> {
        self.entries.iter()
    }
}
