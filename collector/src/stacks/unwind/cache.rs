//! Rules by address, shared by all threads. Each slot is a sequence lock that nobody waits for:
//! a reader that meets a writer misses, and a second writer gives up.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use rankscope_format::hashing::slot_of;

use super::rules::Simple;
use crate::stacks::modules::Module;

const SLOT_BITS: u32 = 12;
const RULE_WORDS: usize = size_of::<Simple>() / 8;

struct Slot {
    /// Odd while the slot is being written.
    sequence: AtomicU64,
    address: AtomicU64,
    module: AtomicU64,
    rule: [AtomicU64; RULE_WORDS],
}

// SAFETY: zero is a valid atomic.
static SLOTS: [Slot; 1 << SLOT_BITS] = unsafe { std::mem::zeroed() };

fn slot(address: u64) -> &'static Slot {
    &SLOTS[slot_of(address, SLOT_BITS)]
}

pub fn get(address: u64) -> Option<(&'static Module, Simple)> {
    let slot = slot(address);
    let sequence = slot.sequence.load(Acquire);
    let (key, module) = (slot.address.load(Relaxed), slot.module.load(Relaxed));
    let rule = slot.rule.each_ref().map(|word| word.load(Relaxed));
    fence(Acquire);
    if key != address || sequence % 2 == 1 || slot.sequence.load(Relaxed) != sequence {
        return None;
    }
    // SAFETY: modules are never freed, and any bytes make a `Simple`.
    unsafe {
        Some(((module as *const Module).as_ref()?, std::mem::transmute::<[u64; RULE_WORDS], Simple>(rule)))
    }
}

pub fn put(address: u64, module: &'static Module, rule: Simple) {
    let slot = slot(address);
    let sequence = slot.sequence.fetch_or(1, Acquire);
    if sequence % 2 == 1 {
        return;
    }
    fence(Release);
    slot.address.store(address, Relaxed);
    slot.module.store(std::ptr::from_ref(module) as u64, Relaxed);
    // SAFETY: `Simple` has no padding.
    let words = unsafe { std::mem::transmute::<Simple, [u64; RULE_WORDS]>(rule) };
    for (word, value) in slot.rule.iter().zip(words) {
        word.store(value, Relaxed);
    }
    slot.sequence.store(sequence + 2, Release);
}
