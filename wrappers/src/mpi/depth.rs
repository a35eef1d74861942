//! Tells the program's calls from those that MPI, a binding or another tool makes on its behalf.

use std::cell::Cell;
use std::marker::PhantomData;

use rankscope_collector::probes::calls::{self, Suspended};

use crate::frame::Frame;

/// Valid when zeroed.
pub struct Depth {
    /// A call is in progress, so any other is made on its behalf.
    pub inside: Cell<bool>,
    /// The call of a Fortran name that is in progress, or null.
    binding: Cell<*const Binding>,
    /// How many calls in progress have led to the program's own code.
    suspended: Cell<u32>,
    /// MPI started this thread.
    mpis_thread: Cell<bool>,
}

zeroed_thread_local!(pub fn depth() -> Depth, "rankscope_mpi_depth");

/// Whether what this thread does now is MPI's doing.
#[inline(always)]
pub fn is_mpis_own() -> bool {
    depth().inside.get() || depth().mpis_thread.get()
}

pub fn mark_mpis_thread(started_by_mpi: bool) {
    depth().mpis_thread.set(started_by_mpi);
}

/// A Fortran call on its way to the C function, where it will be counted.
pub struct Binding {
    pub routine: u16,
    pub frame: Frame,
    pub reached: Cell<bool>,
}

impl Depth {
    pub fn is_in_callback(&self) -> bool {
        self.suspended.get() > 0
    }

    #[inline(always)]
    pub fn binding(&self) -> Option<&Binding> {
        // SAFETY: `InBinding` removes the pointer before the binding's frame ends.
        unsafe { self.binding.get().as_ref() }
    }
}

/// Marks the thread as inside MPI, until it is dropped by a return or by an exception.
pub struct Inside {
    was: bool,
}

impl Inside {
    #[inline(always)]
    pub fn enter() -> Inside {
        Inside { was: depth().inside.replace(true) }
    }

    /// For a thread that is known not to be inside.
    #[inline(always)]
    pub fn from_outside() -> Inside {
        depth().inside.set(true);
        Inside { was: false }
    }
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        depth().inside.set(self.was);
    }
}

/// Until it is dropped, only the call of a binding's own routine is the program's.
pub struct InBinding<'a>(PhantomData<&'a Binding>);

impl InBinding<'_> {
    /// For a thread that is in no call and no other binding.
    #[inline(always)]
    pub fn enter(binding: &Binding) -> InBinding<'_> {
        depth().binding.set(binding);
        InBinding(PhantomData)
    }
}

impl Drop for InBinding<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        depth().binding.set(std::ptr::null());
    }
}

/// Until it is dropped, calls are the program's again, even if MPI is further up the stack.
pub struct AsProgram {
    inside: bool,
    binding: *const Binding,
    suspended: Option<Suspended>,
}

impl AsProgram {
    #[inline(always)]
    pub fn enter() -> AsProgram {
        let inside = depth().inside.replace(false);
        if inside {
            depth().suspended.update(|calls| calls + 1);
        }
        AsProgram {
            inside,
            binding: depth().binding.replace(std::ptr::null()),
            suspended: calls::of_this_thread().filter(|_| inside).and_then(|thread| thread.suspend()),
        }
    }
}

impl Drop for AsProgram {
    #[inline(always)]
    fn drop(&mut self) {
        depth().inside.set(self.inside);
        depth().binding.set(self.binding);
        if self.inside {
            depth().suspended.update(|calls| calls - 1);
        }
        if let (Some(call), Some(thread)) = (self.suspended, calls::of_this_thread()) {
            thread.resume(call);
        }
    }
}
