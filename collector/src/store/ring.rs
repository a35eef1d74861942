//! Carries items from one thread to the recorder, in order and a whole group at a time.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::mapping::Mapping;

/// A place counts all the items that were ever pushed.
pub struct Ring<T, const CAPACITY: usize> {
    slots: Mapping,
    /// Only the owning thread touches these two: the next place, and the place at the last call for a checkpoint.
    head: Cell<usize>,
    hurried: Cell<usize>,
    published: AtomicUsize,
    read: AtomicUsize,
    items: PhantomData<T>,
}

impl<T: Copy, const CAPACITY: usize> Ring<T, CAPACITY> {
    #[cold]
    pub fn new() -> Option<Self> {
        Some(Ring {
            slots: Mapping::anonymous(CAPACITY * size_of::<T>())?,
            head: Cell::new(0),
            hurried: Cell::new(0),
            published: AtomicUsize::new(0),
            read: AtomicUsize::new(0),
            items: PhantomData,
        })
    }

    #[inline(always)]
    fn slot(&self, place: usize) -> *mut T {
        (self.slots.start() as *mut T).wrapping_add(place % CAPACITY)
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        CAPACITY - (self.head.get() - self.read.load(Acquire))
    }

    /// # Safety
    /// There must be room.
    #[inline(always)]
    pub unsafe fn push(&self, item: T) {
        let head = self.head.replace(self.head.get() + 1);
        // SAFETY: the recorder has finished with the slot, and will not look at it before `publish`.
        unsafe { self.slot(head).write(item) };
    }

    pub fn has_unpublished(&self) -> bool {
        self.head.get() != self.published.load(Relaxed)
    }

    /// Shows the recorder what was pushed.
    #[inline(always)]
    pub fn publish(&self) {
        self.published.store(self.head.get(), Release);
    }

    /// True once each time that `backlog` more items have come to wait.
    #[inline(always)]
    pub fn needs_checkpoint(&self, backlog: usize) -> bool {
        let head = self.head.get();
        let is_filling = head - self.hurried.get().max(self.read.load(Relaxed)) >= backlog;
        if is_filling {
            self.hurried.set(head);
        }
        is_filling
    }

    /// The places of the items that wait for the recorder.
    pub fn waiting(&self) -> Range<usize> {
        self.read.load(Relaxed)..self.published.load(Acquire)
    }

    /// # Safety
    /// The place must be one that `waiting` gave, and not yet released.
    #[inline(always)]
    pub unsafe fn get(&self, place: usize) -> T {
        // SAFETY: passed on to the caller.
        unsafe { self.slot(place).read() }
    }

    pub fn release(&self, before: usize) {
        self.read.store(before, Release);
    }
}
