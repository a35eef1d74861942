//! What each call path holds on the heap, from a sample of the allocations. All of it runs inside the program's calls
//! of its allocator.
//!
//! - `sampler`: which allocations are looked at, and what each stands for.
//! - `blocks`, `mappings`: those that are alive. `paths`: the sums, and the peak.

mod blocks;
mod mappings;
mod paths;
mod sampler;

use std::ops::Range;

use rankscope_format::records::{Heap, Mark, Record};

use super::probe::{Checkpoint, Probe};
use super::samples;
use crate::stacks::unwind;
use crate::stacks::word::Word;
use crate::state::faults::{contain, contain_on};
use crate::state::problems::{self, Problem};
use crate::state::{mode, process, requests};
use crate::store::lock::Turn;
use crate::sys::{arch, clock, signal_stack, signals};
pub use blocks::{Block, may_be_sampled};
use paths::Path;
pub use sampler::passes;

/// Whether the wrappers can begin to report allocations. If not, the reason is noted.
pub fn prepare() -> bool {
    let is_ready = blocks::prepare();
    if !is_ready {
        problems::note(Problem::HeapUnseen);
    }
    is_ready
}

/// Hands `record` the calling thread's path, which ends in the function at `allocator`.
#[inline(always)]
fn with_path(allocator: usize, mut record: impl FnMut(&'static Path)) {
    const USUAL_DEPTH: usize = 64;
    // A child of `vfork` shares the memory, and leaves it to its parent.
    if !mode::is_measuring() || process::own().is_none() {
        return;
    }
    let registers = arch::current_registers();
    let blocked = signals::block_all();
    let work = || {
        let began = clock::monotonic();
        let mut stack = Vec::with_capacity(USUAL_DEPTH);
        if signal_stack::is_provided() {
            samples::capture::capture(registers, &mut stack);
            stack.pop_if(|innermost| *innermost == Word::mark(Mark::Collector));
        } else {
            stack.push(Word::mark(Mark::Cut));
        }
        stack.push(unwind::code_at(allocator));
        record(paths::of(&stack));
        sampler::charge(began..clock::monotonic());
    };
    // SAFETY: the stack is this thread's, and every signal is blocked while it is in use.
    unsafe { contain_on(signal_stack::for_work(), work) };
    drop(blocked);
    // The kernel kills a program as it touches the memory, so the path is stored before the program has it.
    if paths::has_outgrown_the_profile() {
        requests::checkpoint_now();
    }
}

/// Follows an allocation that did not pass.
#[cold]
#[inline(never)]
pub fn allocated(allocator: usize, address: usize, size: u64) {
    let Some(bytes @ 1..) = contain(|| sampler::weigh(size)) else { return };
    with_path(allocator, |path| {
        path.count_allocation(bytes, size);
        if freeing(address).is_some() {
            problems::note(Problem::FreeUnseen);
        }
        keep(address, Block { path, bytes });
    });
}

/// Also undoes `freeing`, when `realloc` has failed.
pub fn keep(address: usize, block: Block) {
    match contain(|| blocks::insert(address, block)) {
        Some(true) => block.path.grow(block.bytes),
        _ => problems::note(Problem::HeapSampleDropped),
    }
}

/// Comes before the block is freed, since another thread may get its address at once.
#[cold]
#[inline(never)]
pub fn freeing(address: usize) -> Option<Block> {
    blocks::remove(address).inspect(|block| block.path.shrink(block.bytes))
}

/// Follows a mapping of anonymous memory. Each is counted.
pub fn mapped(allocator: usize, pages: Range<usize>) {
    with_path(allocator, |path| {
        path.count_allocation(pages.len() as u64, pages.len() as u64);
        mappings::insert(pages.clone(), path);
    });
}

/// Comes before pages are unmapped or replaced. Returns whether any of them were counted.
pub fn unmapping(pages: Range<usize>) -> bool {
    mode::is_measuring() && contain(|| mappings::remove(pages)) == Some(true)
}

pub(crate) struct HeapProbe;

impl Probe for HeapProbe {
    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        if !checkpoint.process.settings.heap {
            return Vec::new();
        }
        let changed = paths::drain(|stack| samples::stack_id(stack, checkpoint));
        if changed.is_empty() {
            return Vec::new();
        }
        vec![Record::Heap(Heap { widest_step: sampler::widest_step(), paths: changed })]
    }

    /// What a child has of its parent's memory stays the parent's.
    fn reset(&self, turn: &mut Turn) {
        blocks::reset();
        mappings::reset(turn);
        paths::reset();
    }
}
