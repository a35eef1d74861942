//! MPI is given trampolines in place of the program's functions, so that the calls those make
//! count as the program's, although MPI is on the stack.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rankscope_collector::state::problems::{self, Problem};

use super::arguments::Arguments;
use super::depth::AsProgram;
use crate::frame::{Frame, TRAMPOLINE_SIZE};

/// How many different functions can be given trampolines.
const SLOTS: usize = 1024;

/// Fortran's attribute copy function has seven arguments, which is the most.
const ARITY: u8 = 7;

static FUNCTIONS: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; _];

entry!(entry, call_program);

extern "C-unwind" fn call_program(slot: u32, frame: Frame) -> usize {
    let _program = AsProgram::enter();
    // SAFETY: MPI called the trampoline with the function's arguments. Where there are fewer, the
    // extra word is read from MPI's own frame and ignored.
    unsafe { frame.forward(FUNCTIONS[slot as usize].load(Relaxed), ARITY) }
}

trampolines!(trampolines, SLOTS, entry);

fn trampoline(function: usize) -> Option<usize> {
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, function, Relaxed, Relaxed).err().is_none_or(|held| held == function)
    };
    FUNCTIONS.iter().position(claim).map(|slot| trampolines as *const () as usize + slot * TRAMPOLINE_SIZE)
}

pub fn substitute(arguments: Arguments) {
    for position in (0..8).filter(|position| arguments.symbol.routine.callbacks & 1 << position != 0) {
        // SAFETY: the table gives the routine an argument at this position.
        let function = unsafe { &mut *arguments.frame.argument(position) };
        // Small values stand for MPI's predefined functions.
        if *function >= 4096 {
            match trampoline(*function) {
                Some(trampoline) => *function = trampoline,
                None => problems::note(Problem::CallbackUnseen),
            }
        }
    }
}
