//! Sums that one thread adds to while the recorder reads them, with no lock.

use std::cell::UnsafeCell;
use std::hash::Hash;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use rustc_hash::FxHashMap;

/// A sum with one writer, which therefore needs no atomic addition.
#[derive(Default)]
pub struct Sum(AtomicU64);

impl Sum {
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A list that one thread adds to while others read it. Its items never move.
pub struct Published<T>(AtomicPtr<Link<T>>);

#[repr(C)]
struct Link<T> {
    item: T,
    older: *mut Link<T>,
}

impl<T> Default for Published<T> {
    fn default() -> Self {
        Published(AtomicPtr::default())
    }
}

impl<T> Published<T> {
    /// Only one thread may add.
    pub fn push(&self, item: T) -> &T {
        let link = Box::into_raw(Box::new(Link { item, older: self.0.load(Relaxed) }));
        self.0.store(link, Release);
        // SAFETY: links live as long as `self`.
        unsafe { &(*link).item }
    }

    /// Newest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: links are complete before they are published, and live as long as `self`.
        let links =
            unsafe { std::iter::successors(self.0.load(Acquire).as_ref(), |link| link.older.as_ref()) };
        links.map(|link| &link.item)
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        let mut link = *self.0.get_mut();
        while !link.is_null() {
            // SAFETY: each link came from a box, and is in the list once.
            link = unsafe { Box::from_raw(link) }.older;
        }
    }
}

#[repr(C)]
struct Entry<L, const N: usize> {
    sums: [Sum; N],
    /// The sums as the recorder last saw them.
    recorded: [Sum; N],
    label: L,
}

/// `N` sums for each key. The label tells the recorder what the key meant when it was first seen.
pub struct Tallies<K, L, const N: usize> {
    /// Only the owning thread touches this.
    index: UnsafeCell<FxHashMap<K, *const Entry<L, N>>>,
    entries: Published<Entry<L, N>>,
}

impl<K, L, const N: usize> Default for Tallies<K, L, N> {
    fn default() -> Self {
        Tallies { index: UnsafeCell::default(), entries: Published::default() }
    }
}

impl<K: Hash + Eq, L, const N: usize> Tallies<K, L, N> {
    /// Allocates only for a new key.
    ///
    /// # Safety
    /// Only the owning thread may call this, and not from within itself.
    #[inline(always)]
    pub unsafe fn add(&self, key: K, amounts: [u64; N], label: impl FnOnce() -> L) {
        // SAFETY: the caller has the index to itself, and entries live as long as `self`.
        let entry = unsafe {
            let index = &mut *self.index.get();
            &*match index.get(&key) {
                Some(&entry) => entry,
                None => self.insert(index, key, label),
            }
        };
        entry.sums.iter().zip(amounts).for_each(|(sum, amount)| sum.add(amount));
    }

    #[cold]
    #[inline(never)]
    fn insert(
        &self,
        index: &mut FxHashMap<K, *const Entry<L, N>>,
        key: K,
        label: impl FnOnce() -> L,
    ) -> *const Entry<L, N> {
        let _errno = crate::KeepErrno::save();
        let zeros = || std::array::from_fn(|_| Sum::default());
        let entry = self.entries.push(Entry { sums: zeros(), recorded: zeros(), label: label() });
        index.insert(key, entry);
        entry
    }

    /// Makes each key that `stale` names start a new entry. The old one keeps its sums.
    ///
    /// # Safety
    /// As for `add`.
    pub unsafe fn forget(&self, mut stale: impl FnMut(&K, &L) -> bool) {
        // SAFETY: as in `add`.
        unsafe { (*self.index.get()).retain(|key, entry| !stale(key, &(**entry).label)) };
    }

    /// Gives what was added since the last drain. Only one thread may drain at a time.
    pub fn drain(&self, mut each: impl FnMut(&L, [u64; N])) {
        for entry in self.entries.iter() {
            let added: [u64; N] = std::array::from_fn(|at| {
                let added = entry.sums[at].get().wrapping_sub(entry.recorded[at].get());
                entry.recorded[at].add(added);
                added
            });
            if added != [0; N] {
                each(&entry.label, added);
            }
        }
    }
}
