//! The collector's only kind of lock, which keeps two checkpoints apart. No thread needs one to measure.
//!
//! It cannot take part in a deadlock. Its holder has every signal blocked and runs no code of the program's or the C
//! library's, so it always finishes. A forked child, which lacks the holder, starts with the lock free. And a
//! thread that wants it says how long it will wait, which for most is not at all.

use std::cell::{RefCell, RefMut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::clock::{self, Nanoseconds};
use crate::sys::futex;
use crate::sys::signals::{self, Blocked};

const FREE: u32 = 0;
const HELD: u32 = 1;
const WANTED: u32 = 2;

pub struct Lock(AtomicU32);

pub struct Held {
    lock: &'static Lock,
    _blocked: Blocked,
}

impl Lock {
    pub const fn new() -> Lock {
        Lock(AtomicU32::new(FREE))
    }

    pub fn take(&'static self, patience: Nanoseconds) -> Option<Held> {
        let blocked = signals::block_all();
        if self.0.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            let deadline = clock::monotonic() + patience;
            while self.0.swap(WANTED, Acquire) != FREE {
                let left = deadline.since(clock::monotonic());
                if left == Nanoseconds::ZERO {
                    return None;
                }
                futex::wait(&self.0, WANTED, left);
            }
        }
        Some(Held { lock: self, _blocked: blocked })
    }

    /// Only in a forked child.
    pub fn reset(&self) {
        self.0.store(FREE, Relaxed);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.lock.0.swap(FREE, Release) == WANTED {
            futex::wake_all(&self.lock.0);
        }
    }
}

/// The right to act as the recorder. It is never held during a write to the profile.
pub struct Turn {
    _held: Held,
}

static TURN: Lock = Lock::new();

impl Turn {
    /// Only a thread that a debugger has stopped holds the turn for this long.
    pub const PATIENCE: Nanoseconds = Nanoseconds::seconds(5);

    pub fn take(patience: Nanoseconds) -> Option<Turn> {
        TURN.take(patience).map(|held| Turn { _held: held })
    }

    /// Only in a forked child.
    pub fn reset() {
        TURN.reset();
    }
}

/// What only the recorder touches. It starts as its type's default.
pub struct TurnCell<T>(std::cell::UnsafeCell<RefCell<Option<T>>>);

// SAFETY: it is reached only through the turn, which one thread has at a time.
unsafe impl<T> Sync for TurnCell<T> {}

impl<T: Default> TurnCell<T> {
    pub const fn new() -> TurnCell<T> {
        TurnCell(std::cell::UnsafeCell::new(RefCell::new(None)))
    }

    pub fn get<'a>(&'a self, _: &'a Turn) -> RefMut<'a, T> {
        // SAFETY: only `reset` writes the cell itself, and it too needs the turn.
        RefMut::map(unsafe { &*self.0.get() }.borrow_mut(), Option::get_or_insert_default)
    }

    /// For a forked child. The parent may have been halfway through a change, so the value is leaked, not dropped.
    pub fn reset(&self, _: &mut Turn) {
        // SAFETY: no borrow from `get` is left while the turn is borrowed uniquely.
        unsafe { self.0.get().write(RefCell::new(None)) };
    }
}
