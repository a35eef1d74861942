//! Carries raw events from one thread to the recorder, a whole group at a time.

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rankscope_format::events::Operation;

use crate::calls::Caller;
use crate::regions::Node;

const CAPACITY: usize = 1 << 16;

/// Moments are ticks.
#[derive(Clone, Copy)]
pub enum Raw {
    Operation(Operation),
    Count(u64),
    /// The call before a burst, and the ticks in bursts that were left out.
    From(Caller, u64),
    Burst(Caller, [u64; 2]),
    Call(Caller, [u64; 2]),
    Poll(Caller, [u64; 2]),
    Hidden(u64),
    Window(bool, u64),
    Region(*const Node, bool, u64),
}

impl Raw {
    /// Those that end a group have one.
    pub fn moment(&self) -> Option<u64> {
        match *self {
            Raw::Operation(_) | Raw::Count(_) | Raw::From(..) => None,
            Raw::Burst(_, [_, at])
            | Raw::Call(_, [_, at])
            | Raw::Poll(_, [_, at])
            | Raw::Hidden(at)
            | Raw::Window(_, at)
            | Raw::Region(_, _, at) => Some(at),
        }
    }
}

pub struct Ring {
    slots: Box<[MaybeUninit<UnsafeCell<Raw>>; CAPACITY]>,
    /// Only the owning thread touches these two.
    head: Cell<usize>,
    hurried: Cell<usize>,
    published: AtomicUsize,
    read: AtomicUsize,
}

impl Ring {
    #[cold]
    pub fn new() -> Ring {
        let _errno = crate::KeepErrno::save();
        let Ok(slots) = Box::new_uninit_slice(CAPACITY).try_into() else {
            unreachable!("it has that length")
        };
        Ring {
            slots,
            head: Cell::new(0),
            hurried: Cell::new(0),
            published: AtomicUsize::new(0),
            read: AtomicUsize::new(0),
        }
    }

    fn slot(&self, at: usize) -> *mut Raw {
        UnsafeCell::raw_get(self.slots[at % CAPACITY].as_ptr())
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.head.get() - self.read.load(Acquire) == CAPACITY
    }

    /// # Safety
    /// The ring must not be full.
    #[inline(always)]
    pub unsafe fn push(&self, raw: Raw) {
        let head = self.head.replace(self.head.get() + 1);
        // SAFETY: the recorder has finished with the slot, and will not look at it before `publish`.
        unsafe { self.slot(head).write(raw) };
    }

    pub fn has_unpublished(&self) -> bool {
        self.head.get() != self.published.load(Relaxed)
    }

    /// Returns true when the recorder should be hurried.
    #[inline(always)]
    pub fn publish(&self) -> bool {
        let head = self.head.get();
        self.published.store(head, Release);
        let filling = head - self.hurried.get().max(self.read.load(Relaxed)) >= CAPACITY * 3 / 4;
        if filling {
            self.hurried.set(head);
        }
        filling
    }

    /// The places of the events that wait for the recorder.
    pub fn waiting(&self) -> std::ops::Range<usize> {
        self.read.load(Relaxed)..self.published.load(Acquire)
    }

    /// # Safety
    /// The place must be one that `waiting` gave, and not yet released.
    #[inline(always)]
    pub unsafe fn get(&self, at: usize) -> Raw {
        // SAFETY: passed on to the caller.
        unsafe { self.slot(at).read() }
    }

    pub fn release(&self, before: usize) {
        self.read.store(before, Release);
    }
}
