//! Reads a call's arguments by their roles.

use super::library::{Handle, Mpi};
use super::routine::{Role, Symbol};
use crate::frame::Frame;

#[derive(Clone, Copy)]
pub struct Arguments {
    pub frame: Frame,
    pub symbol: &'static Symbol,
}

impl Arguments {
    #[inline(always)]
    pub fn has(self, role: Role) -> bool {
        self.symbol.routine.position(role).is_some()
    }

    /// `None` if the routine has no such argument.
    #[inline(always)]
    pub fn word(self, role: Role) -> Option<usize> {
        // SAFETY: the table gives the routine an argument at this position.
        self.symbol.routine.position(role).map(|position| unsafe { *self.frame.argument(position) })
    }

    /// Changes what the call will be forwarded with.
    #[inline(always)]
    pub fn replace(self, role: Role, value: usize) {
        if let Some(position) = self.symbol.routine.position(role) {
            // SAFETY: as in `word`. A function may overwrite its own arguments.
            unsafe { *self.frame.argument(position) = value };
        }
    }

    #[inline(always)]
    pub fn int(self, role: Role) -> Option<i32> {
        self.word(role).map(|word| word as i32)
    }

    /// A negative count, which MPI will refuse, reads as 0.
    #[inline(always)]
    pub fn count(self, role: Role) -> Option<u64> {
        let word = self.word(role)?;
        Some(
            match self.int(Role::Partitions) {
                Some(partitions) => (word as i64).saturating_mul(partitions.into()),
                None if self.symbol.large => word as i64,
                None => (word as i32).into(),
            }
            .max(0) as u64,
        )
    }

    #[inline(always)]
    pub fn handle(self, mpi: &Mpi, role: Role) -> Option<Handle> {
        self.word(role).map(|word| word & mpi.handle_mask)
    }

    /// `None` for a null pointer too.
    #[inline(always)]
    pub fn pointer(self, role: Role) -> Option<usize> {
        self.word(role).filter(|&pointer| pointer != 0)
    }

    /// # Safety
    /// The argument must be null or an array of more than `index` ints. So for the next two.
    #[inline(always)]
    pub unsafe fn int_at(self, role: Role, index: usize) -> Option<i32> {
        // SAFETY: passed on to the caller.
        self.pointer(role).map(|array| unsafe { *(array as *const i32).add(index) })
    }

    pub unsafe fn count_at(self, role: Role, index: usize) -> Option<u64> {
        // SAFETY: passed on to the caller.
        let count = unsafe {
            if self.symbol.large {
                *(self.pointer(role)? as *const i64).add(index)
            } else {
                self.int_at(role, index)?.into()
            }
        };
        Some(count.max(0) as u64)
    }

    #[inline(always)]
    pub unsafe fn handle_at(self, mpi: &Mpi, role: Role, index: usize) -> Option<Handle> {
        // SAFETY: passed on to the caller.
        self.pointer(role).map(|array| unsafe { mpi.handle_at(array, index) })
    }
}
