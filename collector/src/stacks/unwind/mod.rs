//! Walks a stack by its `.eh_frame` rules. It checks every read of the stack, so it may run on garbage.

mod cache;
pub mod infer;
mod rules;

use rankscope_format::records::Mark;

use super::generated;
use super::modules::{self, Module};
use super::word::Word;
use crate::sys::arch::{self, Registers};
use crate::sys::checked::Memory;
use rules::Step;

/// Deeper stacks keep their innermost frames and count as cut.
pub const MOST_FRAMES: usize = 2048;
/// Only the vDSO holds the kernel's signal trampoline, and it is smaller than this.
const LARGEST_VDSO: u64 = 128 << 10;

#[derive(Clone, Copy)]
pub struct Frame {
    pub word: Word,
    /// Of its instruction, in memory.
    pub address: u64,
    pub stack_pointer: u64,
    pub in_collector: bool,
    /// A signal came here, which is also so for the first frame.
    pub was_interrupted: bool,
}

/// Leads a walk on from a frame at which the tables fail.
#[derive(Default)]
pub struct Bridge {
    /// How many frames come before that one.
    depth: usize,
    /// Innermost first. The tables serve again for the last.
    callers: Vec<Registers>,
}

/// Yields frames, innermost first.
pub struct Walk {
    next: Option<Registers>,
    /// The next frame was interrupted, so its `pc` is no return address.
    interrupted: bool,
    /// The thread's outermost frame was reached.
    pub complete: bool,
    memory: Memory,
    /// Modules found to be loaded during this walk.
    checked: [*const Module; 8],
    depth: usize,
    bridge: Bridge,
}

impl Walk {
    pub fn new(registers: Registers) -> Walk {
        Walk {
            next: Some(registers),
            interrupted: true,
            complete: false,
            memory: Memory::new(),
            checked: [std::ptr::null(); 8],
            depth: 0,
            bridge: Bridge::default(),
        }
    }

    pub fn over(self, bridge: Bridge) -> Walk {
        Walk { bridge, ..self }
    }

    fn is_loaded(&mut self, module: &Module) -> bool {
        let slot = &mut self.checked[module.id as usize % 8];
        if !std::ptr::eq(*slot, module) && module.is_still_running(&mut self.memory) {
            *slot = module;
        }
        std::ptr::eq(*slot, module)
    }

    fn step(&mut self, address: u64, registers: &Registers) -> (Option<&'static Module>, Option<Step>) {
        if let Some((module, rule)) = cache::get(address).filter(|(module, _)| self.is_loaded(module)) {
            return (Some(module), rule.apply(registers, &mut self.memory));
        }
        let module = modules::containing(address, &mut self.memory);
        let step = module.and_then(|module| {
            rules::step(module, address, registers, &mut self.memory, |rule| {
                cache::put(address, module, rule)
            })
        });
        (module, step)
    }
}

impl Iterator for Walk {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let registers = self.next.take()?;
        let was_interrupted = self.interrupted;
        // A return address may already belong to the next line or function.
        let address = registers.pc.wrapping_sub(u64::from(!self.interrupted));
        let (module, mut step) = self.step(address, &registers);
        if module.is_none_or(|module| module.image.span.end - module.image.span.start <= LARGEST_VDSO) {
            let interrupted = arch::leave_signal_frame(&registers, |address| self.memory.word(address));
            step = interrupted.map(Step::Interrupted).or(step);
        }
        // Runtimes that name their code for `perf` also keep the frame pointers that it needs.
        let is_generated = module.is_none() && step.is_none() && generated::has_map();
        if is_generated {
            step = registers.up_by_frame_pointer(|address| self.memory.word(address)).map(Step::Called);
        }
        if let Some(&caller) = self.bridge.callers.get(self.depth.wrapping_sub(self.bridge.depth)) {
            step = Some(Step::Called(caller));
        }
        self.depth += 1;
        match step {
            Some(Step::Outermost) => self.complete = true,
            Some(Step::Interrupted(caller)) => (self.next, self.interrupted) = (Some(caller), true),
            // Callers lie higher on the stack, which also ends any loop in garbage.
            Some(Step::Called(caller))
                if caller.stack_pointer()
                    >= registers.stack_pointer().saturating_add(u64::from(!self.interrupted)) =>
            {
                (self.next, self.interrupted) = (Some(caller), false);
            }
            _ => {}
        }
        Some(Frame {
            word: if is_generated { Word::generated(address) } else { word(module, address) },
            address,
            stack_pointer: registers.stack_pointer(),
            in_collector: module.is_some_and(|module| module.is_collector),
            was_interrupted,
        })
    }
}

fn word(module: Option<&Module>, address: u64) -> Word {
    module.map_or(Word::mark(Mark::Anonymous), |module| {
        Word::code(module.id, address.wrapping_sub(module.image.bias))
    })
}

/// The frame of the call that returns to `address`.
pub fn call_site(address: usize) -> Word {
    code_at(arch::plain_address(address as u64).wrapping_sub(1) as usize)
}

pub fn code_at(address: usize) -> Word {
    word(modules::containing(address as u64, &mut Memory::new()), address as u64)
}
