//! A map that any thread may add to, in a signal handler too. Its entries never move and are never freed.
//!
//! It is a tree in which each entry has four children, and the next two bits of a key's hash choose among them. A
//! new entry takes the empty place where the search for it ended, in one atomic step. So nothing is ever locked or
//! rehashed, and an empty map is one word.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use rustc_hash::FxBuildHasher;

const BITS_PER_LEVEL: u32 = 2;
const CHILDREN: usize = 1 << BITS_PER_LEVEL;

pub struct Interned<K, V>(AtomicPtr<Entry<K, V>>);

/// Its alignment lets a stack frame hold its address.
#[repr(align(16))]
pub struct Entry<K, V> {
    pub key: K,
    pub value: V,
    children: [Interned<K, V>; CHILDREN],
}

impl<K: 'static, V: 'static> Interned<K, V> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Interned(AtomicPtr::new(std::ptr::null_mut()))
    }

    fn entry(&self) -> Option<&'static Entry<K, V>> {
        // SAFETY: entries are complete before they are published, and never freed.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// The entry for `key`, or else the empty place for it.
    fn search<Q>(&self, key: &Q) -> Result<&'static Entry<K, V>, &Interned<K, V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let mut hash = FxBuildHasher.hash_one(key);
        let mut place = self;
        while let Some(entry) = place.entry() {
            if entry.key.borrow() == key {
                return Ok(entry);
            }
            place = &entry.children[hash as usize % CHILDREN];
            hash = hash.rotate_right(BITS_PER_LEVEL);
        }
        Err(place)
    }

    pub fn get<Q>(&self, key: &Q) -> Option<&'static Entry<K, V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.search(key).ok()
    }

    /// If the key is there already, its entry stays, and `value` is dropped.
    pub fn insert(&self, key: K, value: V) -> &'static Entry<K, V>
    where
        K: Hash + Eq,
    {
        crate::sys::injection::step();
        let new = Box::into_raw(Box::new(Entry { key, value, children: [const { Interned::new() }; _] }));
        // SAFETY: the box is ours until it is published, and is then never freed.
        unsafe {
            loop {
                match self.search(&(*new).key) {
                    Ok(earlier) => {
                        drop(Box::from_raw(new));
                        return earlier;
                    }
                    Err(place)
                        if place.0.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire).is_ok() =>
                    {
                        return &*new;
                    }
                    Err(_) => {}
                }
            }
        }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &'static Entry<K, V>> {
        let mut waiting = Vec::from_iter(self.entry());
        std::iter::from_fn(move || {
            let entry = waiting.pop()?;
            waiting.extend(entry.children.iter().filter_map(Interned::entry));
            Some(entry)
        })
    }

    /// Empties the map. Its entries stay valid.
    pub fn forget(&self) {
        self.0.store(std::ptr::null_mut(), Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_add_the_same_keys_get_the_same_entries() {
        static MAP: Interned<u64, u32> = Interned::new();
        let owners = |thread| (0..5000).map(|key| MAP.insert(key << 12, thread).value).collect::<Vec<_>>();
        let threads = [0, 1, 2].map(|thread| std::thread::spawn(move || owners(thread)));
        let [first, second, third] = threads.map(|thread| thread.join().unwrap());
        assert!(first == second && second == third);
        assert_eq!(MAP.iter().count(), 5000);
        assert!(MAP.get(&(4999 << 12)).is_some() && MAP.get(&1).is_none());
    }
}
