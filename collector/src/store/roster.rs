//! Each thread's part of a probe: the thread finds it in a thread-local [`Slot`], and the recorder in a [`Roster`].
//!
//! A thread joins and leaves without waiting for anyone. Its part stays until one more checkpoint has drained it.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::list::List;
use super::lock::{Turn, TurnCell};
use crate::state::process::ThreadIndex;

/// Other threads may touch only a part's atomics, what never changes, and what is marked as the recorder's.
#[repr(C)]
pub struct Member<T> {
    part: T,
    pub(crate) thread: ThreadIndex,
    ended: AtomicBool,
}

impl<T> Member<T> {
    pub(crate) fn has_ended(&self) -> bool {
        self.ended.load(Acquire)
    }
}

impl<T> Deref for Member<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.part
    }
}

/// A part that another probe holds on to.
pub type Shared<T> = Arc<Member<T>>;

/// Zeros stand for none.
pub struct Slot<T>(Cell<*const Member<T>>);

impl<T: 'static> Slot<T> {
    /// The reference holds until the thread ends.
    #[inline(always)]
    pub fn get(&self) -> Option<&'static Member<T>> {
        // SAFETY: the roster keeps a member until it has left its slot.
        unsafe { self.0.get().as_ref() }
    }

    pub fn share(&self) -> Option<Shared<T>> {
        let member = std::ptr::from_ref(self.get()?);
        // SAFETY: `join` took the pointer from an `Arc`, which is still alive. It is the same pointer.
        unsafe {
            Arc::increment_strong_count(member);
            Some(Arc::from_raw(member))
        }
    }

    /// The calling thread is ending, and is done with its part.
    pub fn leave(&self) {
        if let Some(member) = self.get() {
            self.0.set(std::ptr::null());
            member.ended.store(true, Release);
        }
    }
}

pub struct Roster<T> {
    arrivals: List<Shared<T>>,
    members: TurnCell<Vec<Shared<T>>>,
}

impl<T: 'static> Roster<T> {
    pub const fn new() -> Roster<T> {
        Roster { arrivals: List::new(), members: TurnCell::new() }
    }

    pub fn join(&self, slot: &Slot<T>, thread: ThreadIndex, part: T) {
        let member = Arc::new(Member { part, thread, ended: AtomicBool::new(false) });
        let address = Arc::as_ptr(&member);
        // A panic in `push` frees the member, so the slot must not point to it before that.
        self.arrivals.push(member);
        slot.0.set(address);
    }

    /// Those that have ended since the last drain are among them.
    pub fn members<'a>(&'a self, turn: &'a Turn) -> std::cell::RefMut<'a, Vec<Shared<T>>> {
        let mut members = self.members.get(turn);
        // SAFETY: `join` drops the only reference that the list gives out.
        members.extend(unsafe { self.arrivals.take() });
        members
    }

    /// Gives each member, and whether that is for the last time.
    pub fn drain(&self, turn: &Turn, mut each: impl FnMut(&Member<T>, bool)) {
        self.members(turn).retain(|member| {
            // Read first: all that the thread did before it ended is then drained.
            let has_ended = member.has_ended();
            each(member, has_ended);
            !has_ended
        });
    }

    /// In a forked child, all the members are the parent's.
    pub fn reset(&self, slot: &Slot<T>, turn: &mut Turn) {
        slot.0.set(std::ptr::null());
        self.arrivals.forget();
        self.members.reset(turn);
    }
}
