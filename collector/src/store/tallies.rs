//! One thread's sums by key, which the recorder reads as they grow.

use std::cell::{Cell, UnsafeCell};
use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::list::List;
use crate::state::faults::contain;

const RECENT: usize = 32;

pub struct Tallies<K, V> {
    /// Only the owning thread touches these two. The first has one place for each key, and is the quicker.
    recent: [Cell<*const (K, V)>; RECENT],
    index: UnsafeCell<FxHashMap<K, *const (K, V)>>,
    entries: List<(K, V)>,
}

impl<K, V> Default for Tallies<K, V> {
    fn default() -> Self {
        Tallies {
            recent: [const { Cell::new(std::ptr::null()) }; _],
            index: UnsafeCell::default(),
            entries: List::new(),
        }
    }
}

impl<K: Hash + Eq + Copy, V> Tallies<K, V> {
    /// Allocates only for a new key, and never panics. `None` once measuring has stopped.
    ///
    /// # Safety
    /// Only the owning thread may call this, and not from within itself.
    #[inline(always)]
    pub unsafe fn entry(&self, key: K, new: fn(K) -> V) -> Option<&V> {
        let place = &self.recent[FxBuildHasher.hash_one(key) as usize % RECENT];
        // SAFETY: entries live as long as `self`, and the rest is passed on to the caller.
        unsafe {
            match place.get().as_ref() {
                Some((known, value)) if *known == key => Some(value),
                _ => self.find(place, key, new),
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn find(&self, place: &Cell<*const (K, V)>, key: K, new: fn(K) -> V) -> Option<&V> {
        // SAFETY: the caller has the index to itself.
        let index = unsafe { &mut *self.index.get() };
        let known = index.get(&key).copied();
        let insert = || {
            let entry = std::ptr::from_ref(self.entries.push((key, new(key))));
            // With no memory for a larger index, measuring has just stopped.
            if index.try_reserve(1).is_ok() {
                index.insert(key, entry);
            }
            entry
        };
        let entry = known.or_else(|| contain(insert))?;
        place.set(entry);
        // SAFETY: entries live as long as `self`.
        Some(unsafe { &(*entry).1 })
    }

    /// Makes each key that `is_stale` names start a new entry. The old one keeps its sums.
    ///
    /// # Safety
    /// As for `entry`.
    pub unsafe fn forget(&self, mut is_stale: impl FnMut(&K, &V) -> bool) {
        for place in &self.recent {
            place.set(std::ptr::null());
        }
        // SAFETY: as in `find`.
        unsafe { (*self.index.get()).retain(|key, entry| !is_stale(key, &(**entry).1)) };
    }

    pub fn iter(&self) -> impl Iterator<Item = &V> {
        self.entries.iter().map(|(_, value)| value)
    }
}
