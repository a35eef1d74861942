//! A map from handles, for those that are live at one time. Each has one slot, and the few that find theirs taken
//! spill into a hash map.

use rankscope_collector::state::faults::contain;
use rustc_hash::FxHashMap;

use super::library::Handle;

pub const SLOTS: usize = 64;
/// No request has this handle.
const EMPTY: Handle = 0;

/// Callers give the same slot for the same handle.
pub struct FlatMap<V> {
    slots: [(Handle, V); SLOTS],
    spilled: Option<Box<FxHashMap<Handle, V>>>,
}

impl<V: Copy> FlatMap<V> {
    pub const fn new(filler: V) -> FlatMap<V> {
        FlatMap { slots: [(EMPTY, filler); _], spilled: None }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, slot: usize, handle: Handle) -> Option<&mut V> {
        #[cold]
        #[inline(never)]
        fn among<V>(spilled: &mut FxHashMap<Handle, V>, handle: Handle) -> Option<&mut V> {
            spilled.get_mut(&handle)
        }
        match &mut self.slots[slot % SLOTS] {
            (taken, value) if *taken == handle => Some(value),
            _ => among(self.spilled.as_mut()?, handle),
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: usize, handle: Handle) {
        match &mut self.slots[slot % SLOTS] {
            (taken, _) if *taken == handle => *taken = EMPTY,
            _ => self.remove_spilled(handle),
        }
    }

    #[cold]
    #[inline(never)]
    fn remove_spilled(&mut self, handle: Handle) {
        if let Some(spilled) = &mut self.spilled {
            spilled.remove(&handle);
        }
        self.spilled.take_if(|spilled| spilled.is_empty());
    }

    /// Where the handle's value is to be written, and whether an older one is there. `None` once measuring has stopped.
    #[inline(always)]
    pub fn place(&mut self, slot: usize, handle: Handle) -> Option<(&mut V, bool)> {
        if self.slots[slot % SLOTS].0 != EMPTY || self.spilled.is_some() {
            return self.place_among_others(slot, handle);
        }
        let (taken, value) = &mut self.slots[slot % SLOTS];
        *taken = handle;
        Some((value, false))
    }

    #[cold]
    #[inline(never)]
    fn place_among_others(&mut self, slot: usize, handle: Handle) -> Option<(&mut V, bool)> {
        let has_older = self.get_mut(slot, handle).is_some();
        match &mut self.slots[slot % SLOTS] {
            _ if has_older => {}
            (taken @ EMPTY, _) => *taken = handle,
            &mut (_, filler) => _ = contain(|| self.spilled.get_or_insert_default().insert(handle, filler))?,
        }
        Some((self.get_mut(slot, handle)?, has_older))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handles_that_share_slots_behave_as_in_a_hash_map() {
        let mut flat = FlatMap::new(0);
        let mut plain = FxHashMap::default();
        for step in 0..10_000 {
            let random = rankscope_format::hashing::scatter(step) >> 32;
            let handle = 1 + (random % 9) as usize;
            let slot = handle % 2;
            assert_eq!(flat.get_mut(slot, handle), plain.get_mut(&handle));
            if (random / 9).is_multiple_of(3) {
                let (place, has_older) = flat.place(slot, handle).unwrap();
                assert_eq!(has_older.then_some(std::mem::replace(place, step)), plain.insert(handle, step));
            } else {
                flat.remove(slot, handle);
                plain.remove(&handle);
            }
        }
    }
}
