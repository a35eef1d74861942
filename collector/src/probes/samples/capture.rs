//! Takes the stack of an interrupted thread, as the user should see it.

use rankscope_format::records::Mark;

use crate::probes::{calls, openmp};
use crate::stacks::python::Stack;
use crate::stacks::unwind::{MOST_FRAMES, Walk, infer};
use crate::stacks::word::Word;
use crate::state::problems::{self, Problem};
use crate::sys::arch::Registers;

/// Fills `stack`, outermost frame first. The collector's own frames are left out, and the MPI routine being
/// called is put where its wrapper was.
pub fn capture(registers: Registers, stack: &mut Vec<Word>) {
    let mut is_whole = push_frames(Stack::of(Walk::new(registers)), stack);
    if !is_whole && let Some(bridge) = infer::bridge(registers) {
        stack.clear();
        is_whole = push_frames(Stack::of(Walk::new(registers).over(bridge)), stack);
        problems::note(Problem::StackInferred);
    }
    if !is_whole {
        stack.push(Word::mark(Mark::Cut));
    }
    stack.extend(openmp::of_this_thread().and_then(|openmp| openmp.opener()));
    stack.reverse();
}

/// Innermost first. Returns whether they reach the thread's start.
fn push_frames(mut frames: Stack, stack: &mut Vec<Word>) -> bool {
    let mut call = calls::of_this_thread().and_then(|calls| calls.open_call());
    let mut below_wrapper = false;
    for frame in frames.by_ref().take(MOST_FRAMES) {
        if let Some(open) = call.take_if(|open| below_wrapper && frame.stack_pointer > open.frame as u64) {
            stack.push(Word::routine(open.caller.routine));
        }
        // Going by the first frame above would misplace it when a handler runs on another stack.
        below_wrapper = call.is_some_and(|open| frame.stack_pointer <= open.frame as u64);
        let is_innermost = stack.is_empty();
        // A return address in no binary is more often garbage than generated code.
        if !is_innermost && frame.word == Word::mark(Mark::Anonymous) {
            continue;
        }
        if !frame.in_collector {
            stack.push(frame.word);
        } else if is_innermost {
            stack.push(Word::mark(Mark::Collector));
        }
    }
    frames.is_whole()
}
