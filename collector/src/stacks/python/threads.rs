//! Finds the calling thread's state in the interpreter, from a signal handler.
//!
//! Up to 3.12 the interpreter's own function does that safely. Later ones keep it in a thread-local, whose use may
//! call `malloc`, so there it is looked for in their lists. Other threads may be changing those.

use std::cell::Cell;
use std::iter::successors;

use rankscope_format::python::{Chain, table};

use super::Interpreter;
use super::objects::Read;
use crate::sys::checked::{Hold, Memory};

/// A list that is being changed could hold a loop.
const MOST_IN_A_LIST: usize = 4096;

zeroed_thread_local!(fn last_found() -> Cell<u64>, "rankscope_python_thread");

fn loose_field(object: u64, offset: u64, memory: &mut Memory) -> Option<u64> {
    let bytes = memory.binary_bytes(object.checked_add(offset)?, size_of::<u64>(), Hold::Loose)?;
    Some(u64::from_ne_bytes(bytes[..].try_into().ok()?)).filter(|&word| word != 0)
}

fn list(first: Option<u64>, next: u64) -> impl Iterator<Item = u64> {
    let mut memory = Memory::new();
    successors(first, move |&item| loose_field(item, next, &mut memory)).take(MOST_IN_A_LIST)
}

impl Interpreter {
    /// `None` for a thread that runs no Python now.
    pub(super) fn thread_in_handler(&self, memory: &mut Memory) -> Option<u64> {
        let Chain::Direct { top, next_thread_in_table, thread_id_in_table, .. } = self.layout.chain else {
            return self.thread();
        };
        let mut offset = |word: u64| memory.field(self.runtime, word);
        let first_interpreter = offset(table::FIRST_INTERPRETER)?;
        let next_interpreter = offset(table::NEXT_INTERPRETER)?;
        let first_thread = offset(table::FIRST_THREAD)?;
        let next_thread = offset(next_thread_in_table)?;
        let thread_id = offset(thread_id_in_table)?;
        // SAFETY: it only reads the thread pointer.
        let own_id = unsafe { libc::pthread_self() } as u64;
        let mut is_own = |&thread: &u64| {
            loose_field(thread, thread_id, memory) == Some(own_id)
                && loose_field(thread, top, memory).is_some()
        };
        let field = |object, offset| loose_field(object, offset, &mut Memory::new());
        let first = field(self.runtime, first_interpreter)?;
        // A thread has a state in each interpreter that it has entered, and the newest comes first.
        if field(first, next_interpreter).is_none() && is_own(&last_found().get()) {
            return Some(last_found().get());
        }
        let interpreters = list(Some(first), next_interpreter);
        let found = interpreters.flat_map(|one| list(field(one, first_thread), next_thread)).find(is_own)?;
        last_found().set(found);
        Some(found)
    }

    #[inline(always)]
    pub(super) fn thread(&self) -> Option<u64> {
        // SAFETY: it may be called at any time, with or without the GIL.
        Some(unsafe { (self.this_thread)() }).filter(|&thread| thread != 0)
    }
}
