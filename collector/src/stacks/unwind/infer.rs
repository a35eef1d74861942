//! Finds the callers of code that has no unwind tables, or wrong ones, as hand-written assembly often does.
//!
//! Its return address is somewhere above it on the stack, among data and the return addresses that earlier calls have
//! left. The tables must lead from there all the way to the thread's start, but so they may from an old one. So a word
//! is taken only on one of two grounds, and otherwise the callers stay unknown:
//!
//! - It follows a call of that very function.
//! - It follows a call through a pointer, and lies just above the stack pointer, or just above an address that a
//!   register holds. A function that realigns its stack keeps the old top in a register.

use std::ops::Range;

use super::{Bridge, MOST_FRAMES, Walk, rules};
use crate::stacks::{closing, image, modules};
use crate::sys::arch::{self, Call, LARGEST_FRAME, Registers};
use crate::sys::checked::Memory;

const LARGEST_FUNCTION: u64 = 1 << 20;
/// Each of so many frames in a row takes a search of its own.
const MOST_INFERRED: usize = 4;
const MOST_TRIALS: usize = 32;
/// The frames that the C library has above a program's `main`, or above a thread's.
const STARTING_FRAMES: usize = 3;
/// A function saves its caller's registers within this many words of its return address.
const SAVED_WORDS: u64 = 16;
/// A stack is aligned to more than the ABI asks for from so many bytes on.
const REALIGNED: u64 = 32;
const WORD: u64 = 8;

/// For a walk from `start` that ends early.
pub fn bridge(start: Registers) -> Option<Bridge> {
    let _no_closing = closing::begin_search()?;
    let mut search = Search { memory: Memory::new(), code: image::code_ranges(), trials: 0 };
    let (depth, mut lost) = search.lost_frame(start)?;
    let mut callers = Vec::new();
    while callers.len() < MOST_INFERRED {
        let caller = search.caller_of(&lost)?;
        callers.push(caller);
        if search.function_around(caller.pc - 1).is_some() {
            return Some(Bridge { depth, callers });
        }
        lost = caller;
    }
    None
}

fn words_from(start: u64, bytes: u64) -> impl Iterator<Item = u64> {
    (start..start.saturating_add(bytes)).step_by(WORD as usize)
}

fn likely_slots(lost: &Registers) -> impl Iterator<Item = u64> + use<> {
    let bottom = lost.stack_pointer();
    let is_on_stack =
        |address: &u64| address.wrapping_sub(bottom) < LARGEST_FRAME && address.is_multiple_of(WORD);
    let mut addresses: Vec<u64> = lost.values.into_iter().filter(is_on_stack).collect();
    addresses.sort_unstable();
    addresses.dedup();
    // Just above a realigned stack pointer lies a buffer, with whatever was there before.
    if bottom.is_multiple_of(REALIGNED) {
        addresses.rotate_left(1);
    }
    addresses.into_iter().flat_map(|address| words_from(address, SAVED_WORDS * WORD))
}

/// The registers of each frame from `first` on, if they reach the thread's start.
fn chain_from(first: Registers) -> Option<Vec<Registers>> {
    let mut walk = Walk { interrupted: false, ..Walk::new(first) };
    let mut chain = Vec::new();
    while let Some(registers) = walk.next.filter(|_| chain.len() < MOST_FRAMES) {
        if !walk.next()?.in_collector {
            chain.push(registers);
        }
    }
    (walk.complete && chain.len() > STARTING_FRAMES).then_some(chain)
}

struct Search {
    memory: Memory,
    /// Sorted. The search follows a word nowhere else, as it may point into a device's memory.
    code: Vec<Range<u64>>,
    trials: usize,
}

impl Search {
    /// The frame whose caller the tables miss, and its depth. `None` if the stack is what it seems, and ends in
    /// generated code or at the start of a coroutine.
    fn lost_frame(&mut self, start: Registers) -> Option<(usize, Registers)> {
        let mut walk = Walk::new(start);
        let mut last = None;
        for depth in 0..MOST_FRAMES {
            let Some(registers) = walk.next else { return last };
            let is_sound = walk.interrupted || self.call_before(registers.pc).is_some();
            let frame = walk.next()?;
            let is_signals_return = walk.next.is_some() && walk.interrupted;
            if !is_sound && !is_signals_return {
                let is_code = self.function_around(registers.pc).is_some()
                    || arch::call_before(registers.pc, &mut self.memory).is_some();
                return last.filter(|_| !is_code);
            }
            last = (!frame.in_collector).then_some((depth, registers));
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

    fn function_around(&mut self, address: u64) -> Option<Range<u64>> {
        rules::function_around(modules::containing(address, &mut self.memory)?, address)
    }

    /// Where the call before `return_address` went, unless that was through a pointer.
    fn target_before(&mut self, return_address: u64) -> Option<u64> {
        let Call::To(stub) = self.call_before(return_address)? else { return None };
        let is_in_code = self.code.iter().any(|range| range.contains(&stub));
        is_in_code.then(|| arch::behind_stub(stub, &mut self.memory).unwrap_or(stub))
    }

    /// That target, if it may be the start of the function that holds `address`.
    fn start_called(&mut self, return_address: u64, address: u64) -> Option<u64> {
        let target = self.target_before(return_address)?;
        let is_near = address.wrapping_sub(target) < LARGEST_FUNCTION;
        (is_near && self.function_around(target) == self.function_around(address)).then_some(target)
    }

    /// Whether a frame further up has called code that the tables cannot have led through. Those below it are old.
    ///
    /// With a frame pointer, even an old return address unwinds, and its frame then seems to hold the present one.
    fn is_stale(&mut self, chain: &[Registers], lost: &Registers) -> bool {
        let bottom = chain[0].stack_pointer();
        let first_frame =
            words_from(bottom, chain[1].stack_pointer().saturating_sub(bottom).min(LARGEST_FRAME));
        let mut addresses: Vec<u64> = first_frame.filter_map(|slot| self.memory.word(slot)).collect();
        addresses.extend(chain.iter().map(|frame| frame.pc));
        addresses.into_iter().any(|address| {
            let Some(target) = self.target_before(address) else { return false };
            self.function_around(target).is_none_or(|function| function.contains(&lost.pc))
        })
    }

    fn caller_of(&mut self, lost: &Registers) -> Option<Registers> {
        for slot in likely_slots(lost) {
            let Some(word) = self.memory.word(slot) else { continue };
            let guess = arch::caller_if_returning(lost, slot, word);
            if self.start_called(guess.pc, lost.pc).is_some() {
                break;
            }
            if matches!(self.call_before(guess.pc), Some(Call::Indirect))
                && let Some(chain) = self.unwind_from(guess)
            {
                if self.is_stale(&chain, lost) {
                    break;
                }
                return Some(chain[0]);
            }
        }
        self.direct_caller_of(lost)
    }

    /// With no tables, the function's start is not known. It is taken to be the nearest that any call went to.
    fn direct_caller_of(&mut self, lost: &Registers) -> Option<Registers> {
        let mut calls = Vec::new();
        for slot in words_from(lost.stack_pointer(), LARGEST_FRAME) {
            let Some(word) = self.memory.word(slot) else { break };
            let guess = arch::caller_if_returning(lost, slot, word);
            if let Some(start) = self.start_called(guess.pc, lost.pc) {
                calls.push((start, guess));
            }
        }
        let start = calls.iter().map(|call| call.0).max()?;
        calls.into_iter().filter(|call| call.0 == start).find_map(|(_, guess)| {
            if self.function_around(guess.pc - 1).is_none() {
                return Some(guess);
            }
            // What an earlier call of the function has left leads on through the present one.
            let chain = self.unwind_from(guess)?;
            chain.into_iter().rfind(|frame| self.start_called(frame.pc, lost.pc) == Some(start))
        })
    }

    /// The lost frame may have saved the frame pointer and used it for something else, so saved words are tried in
    /// its place.
    fn unwind_from(&mut self, guess: Registers) -> Option<Vec<Registers>> {
        self.trials += 1;
        if self.trials > MOST_TRIALS {
            return None;
        }
        let top = guess.stack_pointer();
        let slots = (2..=SAVED_WORDS).map(|words| top.wrapping_sub(words * WORD));
        let saved = slots.filter_map(|slot| self.memory.word(slot));
        let pointers = saved.filter(|pointer| pointer.wrapping_sub(top) < LARGEST_FRAME);
        std::iter::once(guess)
            .chain(pointers.map(|pointer| guess.with_frame_pointer(pointer)))
            .find_map(chain_from)
    }
}
