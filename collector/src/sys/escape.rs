//! Work that runs on a stack of our own, and that can be abandoned halfway.
//!
//! Samples and checkpoints run in signal handlers, where the program's stack may be nearly full and where no
//! unwinder can be loaded. So a panic or a lack of memory there jumps straight back to where the work began.

use std::cell::Cell;

use super::{arch, checkers};

// The stack pointer to go back to, or 0.
zeroed_thread_local!(fn way_out() -> Cell<usize>, "rankscope_way_out");

#[derive(Clone, Copy)]
pub enum Stack {
    Current,
    /// The 16-byte aligned end of a stack.
    EndingAt(usize),
}

/// Returns false if the work was abandoned. What it owned is then leaked.
///
/// # Safety
/// Nothing else may use the stack meanwhile.
pub unsafe fn run(stack: Stack, mut work: &mut dyn FnMut()) -> bool {
    extern "C-unwind" fn call(work: usize) {
        // SAFETY: `run` passes the address of its reference.
        unsafe { (*(work as *mut &mut dyn FnMut()))() }
    }
    let top = match stack {
        // Valgrind warns of a stack pointer that jumps.
        Stack::EndingAt(top) if !checkers::under_valgrind() => top,
        _ => 0,
    };
    let outer = way_out().get();
    // SAFETY: passed on to the caller.
    let finished = unsafe { arch::call_on_stack(&raw mut work as usize, call, top, way_out().as_ptr()) };
    way_out().set(outer);
    finished
}

/// Leaves the innermost `run` on this thread. Returns only if there is none.
pub fn abandon() {
    let saved = way_out().get();
    if saved != 0 {
        // SAFETY: `run` is still on this thread's stack, and has saved its registers there.
        unsafe { arch::return_from_stack(saved) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_innermost_work_is_abandoned() {
        let mut stack = vec![0u128; 8192];
        let own = stack.as_mut_ptr_range();
        let mut steps = Vec::new();
        let mut outer = || {
            let local = 0u8;
            steps.push(own.contains(&(&raw const local as *mut u128)));
            // SAFETY: the work stays on the stack that it is on.
            steps.push(unsafe { run(Stack::Current, &mut || abandon()) });
        };
        // SAFETY: the vector is used for nothing else.
        assert!(unsafe { run(Stack::EndingAt(own.end as usize), &mut outer) });
        abandon();
        assert_eq!(steps, [true, false]);
    }
}
