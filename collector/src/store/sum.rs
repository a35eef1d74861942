//! Numbers with one writer, which therefore need no atomic addition.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sys::clock::Ticks;
use crate::sys::injection;

/// What fits in one atomic word.
pub trait Quantity: Copy {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

impl Quantity for u64 {
    #[inline(always)]
    fn to_word(self) -> u64 {
        self
    }

    #[inline(always)]
    fn from_word(word: u64) -> u64 {
        word
    }
}

impl Quantity for Ticks {
    #[inline(always)]
    fn to_word(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn from_word(word: u64) -> Ticks {
        Ticks(word)
    }
}

/// One thread sets it, and any may read it. It starts as the word 0.
pub struct Sum<T = u64>(AtomicU64, PhantomData<T>);

impl<T> Default for Sum<T> {
    fn default() -> Self {
        Sum(AtomicU64::new(0), PhantomData)
    }
}

impl<T: Quantity> Sum<T> {
    #[inline(always)]
    pub fn add(&self, amount: T) {
        self.set(T::from_word(self.0.load(Relaxed).wrapping_add(amount.to_word())));
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        self.0.store(value.to_word(), Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        T::from_word(self.0.load(Relaxed))
    }
}

/// A sum of which each checkpoint takes what is new.
pub struct Tally<T = u64> {
    total: Sum<T>,
    /// Only the recorder touches this.
    drained: Sum,
}

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Tally { total: Sum::default(), drained: Sum::default() }
    }
}

impl<T: Quantity> Tally<T> {
    /// Returns the total.
    #[inline(always)]
    pub fn add(&self, amount: T) -> T {
        let total = T::from_word(self.total.get().to_word().wrapping_add(amount.to_word()));
        self.total.set(total);
        total
    }

    /// What was added since the last drain.
    pub fn drain(&self) -> T {
        injection::step();
        let new = self.total.get().to_word().wrapping_sub(self.drained.get());
        // A write would take the cache line from the thread that is adding.
        if new != 0 {
            self.drained.add(new);
        }
        T::from_word(new)
    }
}

impl Tally {
    /// The compiler leaves no atomic access out, even where it knows that the amount is 0.
    #[inline(always)]
    pub fn add_if_any(&self, amount: u64) {
        if amount != 0 {
            self.add(amount);
        }
    }
}

/// The id that the recorder has given something, once it has.
#[derive(Default)]
pub struct RecordedId(Sum);

impl RecordedId {
    pub fn get(&self) -> Option<u32> {
        self.0.get().checked_sub(1).map(|id| id as u32)
    }

    pub fn get_or_define(&self, define: impl FnOnce() -> u32) -> u32 {
        let id = self.get().unwrap_or_else(define);
        self.0.set(u64::from(id) + 1);
        id
    }
}
