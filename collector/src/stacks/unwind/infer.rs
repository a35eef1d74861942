//! Finds the callers of code that has no unwind tables, or wrong ones, as hand-written assembly often does.
//!
//! Its return address is somewhere above it on the stack, among data and what earlier calls have left. A word is
//! taken for it if it follows a call that could have led to that code, and if the tables lead from there all the way
//! to the thread's start.

use std::ops::Range;

use super::{Bridge, MOST_FRAMES, Walk, rules};
use crate::stacks::{image, modules};
use crate::sys::arch::{self, Call, Registers};
use crate::sys::checked::Memory;

/// BLAS kernels keep buffers of up to half this on the stack.
const LARGEST_FRAME: u64 = 128 << 10;
const MOST_TRIALS: usize = 64;
/// The frames that the C library has above a program's `main`, or above a thread's.
const STARTING_FRAMES: usize = 3;
/// A function of at most this many bytes may do nothing but choose another and jump to it.
const LARGEST_DISPATCHER: u64 = 256;
/// A function saves its caller's registers within this many words of its return address.
const SAVED_WORDS: u64 = 16;
const WORD: u64 = 8;

/// For a walk from `start` that ends early.
pub fn bridge(start: Registers) -> Option<Bridge> {
    let mut search = Search { memory: Memory::new(), code: image::code_ranges() };
    let (depth, lost) = search.last_sound_frame(start)?;
    Some(Bridge { depth, caller: search.caller_of(&lost)? })
}

/// A function with a large frame keeps the address of its top in a register, since the rest is full of what earlier
/// calls have left. So the words above the stack pointer come first, then those above such addresses, and then all.
fn slots_to_try(lost: &Registers) -> impl Iterator<Item = u64> {
    let words_from = |start: u64, bytes: u64| (start..start.saturating_add(bytes)).step_by(WORD as usize);
    let bottom = lost.stack_pointer();
    let is_on_stack =
        |address: &u64| address.wrapping_sub(bottom) < LARGEST_FRAME && address.is_multiple_of(WORD);
    let mut kept: Vec<u64> = lost.values.into_iter().filter(is_on_stack).collect();
    kept.sort_unstable();
    kept.dedup();
    let likely = kept.into_iter().flat_map(move |address| words_from(address, SAVED_WORDS * WORD));
    likely.chain(words_from(bottom, LARGEST_FRAME))
}

struct Search {
    memory: Memory,
    /// Sorted. Nothing else is read, as a word may point into a device's memory.
    code: Vec<Range<u64>>,
}

impl Search {
    /// Wrong tables lead on to garbage for a frame or two.
    fn last_sound_frame(&mut self, start: Registers) -> Option<(usize, Registers)> {
        let mut walk = Walk::new(start);
        let mut last = None;
        for depth in 0..MOST_FRAMES {
            let Some(registers) = walk.next else { return last };
            if walk.interrupted || self.call_before(registers.pc).is_some() {
                last = Some((depth, registers));
            }
            walk.next();
        }
        None
    }

    fn call_before(&mut self, address: u64) -> Option<Call> {
        let below = &self.code[..self.code.partition_point(|range| range.start < address)];
        if !below.last()?.contains(&address) {
            return None;
        }
        arch::call_before(address, &mut self.memory)
    }

    fn caller_of(&mut self, lost: &Registers) -> Option<Registers> {
        // The first that unwinds, though its call went to other code. That may have jumped on.
        let mut doubtful = None;
        let mut trials = 0;
        for slot in slots_to_try(lost) {
            let Some(word) = self.memory.word(slot) else { break };
            let guess = arch::caller_if_returning(lost, slot, word);
            let Some(call) = self.call_before(guess.pc) else { continue };
            trials += 1;
            if trials > MOST_TRIALS {
                break;
            }
            let Some((caller, frames)) = self.unwind_from(guess) else { continue };
            if frames <= STARTING_FRAMES {
                continue;
            }
            if self.may_lead_to(call, lost.pc) {
                return Some(caller);
            }
            doubtful = doubtful.or(Some(caller));
        }
        doubtful
    }

    /// The lost frame may have saved the frame pointer and used it for something else, so saved words are tried in
    /// its place. Returns the registers that lead to the thread's start, and through how many frames.
    fn unwind_from(&mut self, guess: Registers) -> Option<(Registers, usize)> {
        let top = guess.stack_pointer();
        let slots = (2..=SAVED_WORDS).map(|words| top.wrapping_sub(words * WORD));
        let saved = slots.filter_map(|slot| self.memory.word(slot));
        let pointers = saved.filter(|pointer| pointer.wrapping_sub(top) < LARGEST_FRAME);
        let mut variants =
            std::iter::once(guess).chain(pointers.map(|pointer| guess.with_frame_pointer(pointer)));
        variants.find_map(|registers| {
            let mut walk = Walk { interrupted: false, ..Walk::new(registers) };
            let frames = walk.by_ref().take(MOST_FRAMES).filter(|frame| !frame.in_collector).count();
            walk.complete.then_some((registers, frames))
        })
    }

    fn may_lead_to(&mut self, call: Call, address: u64) -> bool {
        let Call::To(stub) = call else { return true };
        let target = arch::behind_stub(stub, &mut self.memory).unwrap_or(stub);
        let Some(module) = modules::containing(target, &mut self.memory) else { return false };
        match rules::function_around(module, target) {
            Some(function) => {
                function.contains(&address) || function.end - function.start <= LARGEST_DISPATCHER
            }
            None => module.image.span.contains(&address),
        }
    }
}
