//! What a trace needs of the arguments of `GOMP_task` and its kin.
//!
//! The runtime gives a task no name, only a copy of its block of variables. So a task's key is a hash of that block, which
//! is taken as it is made and again as it runs. Where the program has a function that makes the copy, as it does for arrays
//! and C++ objects, the key is that of the copy's address, which a trampoline before that function sees.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use rankscope_collector::probes::openmp::{CONSTRUCTS, Construct, OpenMp};
use rankscope_format::events::TaskEvent;

use crate::frame::Frame;

/// The places of `GOMP_task`'s arguments. `GOMP_taskloop` has the first three too, and its flags in place of the `if` clause.
const DATA: usize = 1;
pub const COPIER: usize = 2;
const SIZE: usize = 3;
const IF_CLAUSE: usize = 5;
const FLAGS: usize = 6;
const DEPENDENCES: usize = 7;

const IS_FINAL: usize = 1 << 1;
const HAS_DEPENDENCES: usize = 1 << 3;
const LOOP_HAS_NO_GROUP: usize = 1 << 11;
const IS_DETACHED: usize = 1 << 13;
const MOST_BYTES_HASHED: usize = 248;

/// By construct. It is 0 where the copy may differ from the block: in a loop, or with an event in it.
static BYTES_HASHED: [AtomicU8; CONSTRUCTS] = [const { AtomicU8::new(0) }; _];
/// In place of a number of bytes.
const BY_ADDRESS: u8 = u8::MAX;

pub fn key_of_copy(address: usize) -> u32 {
    super::task_key(std::iter::once(address as u64))
}

/// # Safety
/// `data` must be the block of a task of this construct.
#[inline(never)]
pub unsafe fn key(task: Construct, data: usize) -> u32 {
    let length = match BYTES_HASHED[usize::from(task.0) % CONSTRUCTS].load(Relaxed) {
        BY_ADDRESS => return key_of_copy(data),
        _ if data == 0 => 0,
        length => usize::from(length),
    };
    // SAFETY: without a copier, all blocks of a construct have one size. Padding may hold anything, so the reads are volatile.
    let bytes = (0..length).map(|at| u64::from(unsafe { (data as *const u8).add(at).read_volatile() }));
    super::task_key(std::iter::once(u64::from(task.0) + 1).chain(bytes))
}

/// A task that is run at once, by its `if` clause or by the runtime's choice, first waits for those it depends on.
pub fn may_wait_for_others(frame: Frame) -> bool {
    // SAFETY: `GOMP_task` has had that argument from its first release.
    unsafe { *frame.argument(FLAGS) & HAS_DEPENDENCES != 0 }
}

/// The list starts with its length and how many of its addresses are written to, which come first. A newer form has 0,
/// the length, and the numbers of those that are written, exclusive and read. The rest point to an address and its kind.
///
/// # Safety
/// It must be such a list.
pub unsafe fn trace_dependences(thread: &OpenMp, list: *const usize) {
    const READS: usize = 1;
    // SAFETY: passed on to the caller.
    unsafe {
        let word = |at: usize| *list.add(at);
        let (first, count, written, plain) = match word(0) {
            0 if word(1) == 0 => return,
            0 => (5, word(1), word(2) + word(3), word(2) + word(3) + word(4)),
            count => (2, count, word(1), count),
        };
        for index in 0..count {
            let (address, writes) = if index < plain {
                (word(first + index), index < written)
            } else {
                let object = word(first + index) as *const usize;
                (*object, *object.add(1) != READS)
            };
            thread.trace_task(TaskEvent::Depend { address: address as u64, writes });
        }
    }
}

/// Returns the copier, if the task is to get its key from that.
#[inline(never)]
pub fn trace_making(thread: &OpenMp, task: Construct, is_loop: bool, frame: Frame) -> Option<Construct> {
    // SAFETY: both entry points have seven arguments at least, and the eighth is read only if the flags say that it is there.
    unsafe {
        let argument = |at: usize| *frame.argument(at);
        let has_copier = argument(COPIER) != 0;
        let copier = if has_copier && !is_loop { Construct::at(argument(COPIER) + 1) } else { None };
        let is_copied_as_is = !is_loop && !has_copier && argument(FLAGS) & IS_DETACHED == 0;
        let length = match copier {
            Some(_) => BY_ADDRESS,
            None if is_copied_as_is => argument(SIZE).min(MOST_BYTES_HASHED) as u8,
            None => 0,
        };
        BYTES_HASHED[usize::from(task.0) % CONSTRUCTS].store(length, Relaxed);
        let holds_maker = if is_loop {
            argument(IF_CLAUSE) & LOOP_HAS_NO_GROUP == 0
        } else {
            argument(IF_CLAUSE) as u8 == 0
        };
        let is_final = argument(if is_loop { IF_CLAUSE } else { FLAGS }) & IS_FINAL != 0;
        let key = if copier.is_some() { 0 } else { key(task, argument(DATA)) };
        thread.trace_task(TaskEvent::Make { site: task, key, is_loop, holds_maker, is_final });
        if !is_loop && may_wait_for_others(frame) {
            trace_dependences(thread, argument(DEPENDENCES) as *const usize);
        }
        copier
    }
}
