//! The sampled blocks that are alive, by their addresses. Any thread may free any of them, and none waits for another.
//!
//! Every `free` asks here, so a small array of counts answers for nearly all addresses at once.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use rankscope_format::hashing::slot_of;

use super::paths::Path;
use crate::sys::mapping::Mapping;

const COUNT_BITS: u32 = 17;
const SLOT_BITS: u32 = 16;
/// A block lies in one of so many slots, from the one that its address chooses.
const REACH: usize = 16;

#[derive(Clone, Copy)]
pub struct Block {
    pub(super) path: &'static Path,
    /// What it stands for.
    pub(super) bytes: u64,
}

/// Zeros are an empty one. Only the thread that owns the memory at its address touches its block.
struct Slot {
    address: AtomicUsize,
    block: AtomicPtr<Block>,
}

type Slots = [Slot; (1 << SLOT_BITS) + REACH];

/// How many blocks have an address that chooses each.
static COUNTS: [AtomicU8; 1 << COUNT_BITS] = [const { AtomicU8::new(0) }; _];
static SLOTS: AtomicPtr<Slots> = AtomicPtr::new(std::ptr::null_mut());

/// Returns whether there is memory for the slots.
pub fn prepare() -> bool {
    let start = Mapping::anonymous(size_of::<Slots>()).map_or(0, Mapping::leak);
    SLOTS.store(start as *mut Slots, Release);
    start != 0
}

#[inline(always)]
fn count_of(address: usize) -> &'static AtomicU8 {
    &COUNTS[slot_of(address as u64, COUNT_BITS)]
}

#[inline(always)]
pub fn may_be_sampled(address: usize) -> bool {
    count_of(address).load(Relaxed) != 0
}

fn slots_of(address: usize) -> &'static [Slot] {
    // SAFETY: it is null, or zeroed memory of that size which is never unmapped.
    let slots = unsafe { SLOTS.load(Acquire).as_ref() };
    slots.map_or(&[], |slots| &slots[slot_of(address as u64, SLOT_BITS)..][..REACH])
}

/// Returns whether there was room.
pub fn insert(address: usize, block: Block) -> bool {
    let claim = |slot: &&Slot| slot.address.compare_exchange(0, address, AcqRel, Relaxed).is_ok();
    let Some(slot) = slots_of(address).iter().find(claim) else { return false };
    slot.block.store(Box::into_raw(Box::new(block)), Release);
    count_of(address).fetch_add(1, Relaxed);
    true
}

pub fn remove(address: usize) -> Option<Block> {
    let slot = slots_of(address).iter().find(|slot| address != 0 && slot.address.load(Acquire) == address)?;
    let block = slot.block.swap(std::ptr::null_mut(), AcqRel);
    // The program frees one block twice at once.
    if block.is_null() {
        return None;
    }
    slot.address.store(0, Release);
    count_of(address).fetch_sub(1, Relaxed);
    // SAFETY: `insert` made the box, and the swap gave it to this thread alone.
    Some(*unsafe { Box::from_raw(block) })
}

/// Only in a forked child.
pub fn reset() {
    if !SLOTS.load(Relaxed).is_null() {
        prepare();
        for count in COUNTS.iter().filter(|count| count.load(Relaxed) != 0) {
            count.store(0, Relaxed);
        }
    }
}
