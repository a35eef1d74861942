//! The Fortran names. A binding ends in the C function, where the call is counted; here it is only
//! noted which routine the program called, and from where.

use std::cell::Cell;

use rankscope_collector::probes::calls::{self, Traffic};
use rankscope_collector::stacks::sites::{Caller, Site};
use rankscope_collector::state::faults::contain;
use rankscope_collector::state::mode;
use rankscope_collector::state::problems::{self, Problem};
use rankscope_collector::sys::clock::Ticks;

use super::arguments::Arguments;
use super::depth::{AsProgram, Binding, InBinding, Inside, depth};
use super::lifetime;
use super::routine::Meaning;

/// Whatever the depth, the call is the program's: MPI does not call its own Fortran names, and
/// Fortran's callbacks cannot all be given trampolines.
pub fn call(arguments: Arguments, target: usize) -> usize {
    let Arguments { frame, symbol } = arguments;
    // One binding may be written in terms of another.
    if !depth().inside.get() && depth().binding().is_some_and(|outer| outer.routine == symbol.routine.id) {
        // SAFETY: the target is the same routine.
        return unsafe { frame.forward(target, symbol.arity) };
    }
    let _program = AsProgram::enter();
    call_from_outside(arguments, target)
}

/// For a thread that is in no call and no other binding.
#[inline(always)]
pub fn call_from_outside(arguments: Arguments, target: usize) -> usize {
    let Arguments { frame, symbol } = arguments;
    let routine = symbol.routine;
    let binding =
        Binding { routine: routine.id, frame, reached: Cell::new(routine.meaning == Meaning::Inquiry) };
    let result = {
        let _in_binding = InBinding::enter(&binding);
        // SAFETY: the target is the same routine.
        unsafe { frame.forward(target, symbol.arity) }
    };
    if !binding.reached.get() {
        note_unreached(arguments);
    }
    result
}

/// A binding may return early, as Open MPI's do when given no requests.
#[cold]
#[inline(never)]
fn note_unreached(arguments: Arguments) {
    if lifetime::active().is_some() && !mode::is_paused() {
        contain(|| count_unreached(arguments));
    }
}

fn count_unreached(Arguments { frame, symbol }: Arguments) {
    if !matches!(symbol.routine.meaning, Meaning::Complete | Meaning::Start) {
        problems::note(Problem::BindingBypassed);
    }
    let _inside = Inside::enter();
    let caller = Caller::new(Site::at(frame.return_address()), symbol.routine.id);
    if let Some(thread) = crate::system::measured_part(calls::of_this_thread) {
        // SAFETY: the thread is marked as inside MPI, so no other tally can interrupt this one.
        unsafe { thread.tally(caller, 1, Traffic::NONE, Ticks::ZERO) };
    }
}
