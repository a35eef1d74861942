//! The signal that ends this process, with where it struck, and those that have ended its children. A child that
//! `SIGKILL` ends cannot say so itself, so the parent that waits for it does.

use rankscope_format::memory::{self, Limit};
use rankscope_format::records::{Crash, Mark, Record};

use super::probe::{Checkpoint, Death, Probe};
use crate::stacks::unwind::{MOST_FRAMES, Walk};
use crate::stacks::word::Word;
use crate::state::faults::contain;
use crate::state::{mode, process, requests};
use crate::store::definitions::unless_empty;
use crate::store::list::List;
use crate::store::lock::Turn;
use crate::sys::file;

/// Each as its pid and the signal.
static CHILDREN: List<(u32, i32)> = List::new();
static DISMISSED: List<(u32, i32)> = List::new();
static LIMITS: List<Limit> = List::new();
static OWN: List<Death> = List::new();

pub fn note_child(pid: i32, signal: i32) {
    if mode::is_measuring() && process::own().is_some() {
        contain(|| {
            CHILDREN.push((pid as u32, signal));
            // The kernel's count of kills says whether this one was for lack of memory.
            if signal == libc::SIGKILL {
                memory::limit(file::read_start).map(|limit| LIMITS.push(limit));
            }
        });
        requests::checkpoint_soon();
    }
}

/// This process has sent another a signal. One that ends by a signal which its parent sent has not failed.
pub fn note_signal_sent(pid: i32, signal: i32) {
    let asks_to_end = matches!(signal, libc::SIGTERM | libc::SIGKILL | libc::SIGINT | libc::SIGHUP);
    if asks_to_end && pid > 0 && mode::is_measuring() && process::own().is_some() {
        contain(|| _ = DISMISSED.push((pid as u32, signal)));
    }
}

/// Outermost frame first.
fn stack_of(death: &Death) -> Vec<Word> {
    let mut walk = Walk::new(death.registers);
    let frames: Vec<_> = walk.by_ref().take(MOST_FRAMES).collect();
    // A handler that ends in `raise` only passes on what struck the code that it interrupted.
    let struck = frames.iter().rposition(|frame| frame.was_interrupted).filter(|_| death.was_raised);
    let own = frames[struck.unwrap_or(0)..].iter().filter(|frame| !frame.in_collector);
    let mut stack: Vec<Word> = own.map(|frame| frame.word).collect();
    if !walk.complete || stack.is_empty() {
        stack.push(Word::mark(Mark::Cut));
    }
    stack.reverse();
    stack
}

pub(crate) struct DeathsProbe;

impl Probe for DeathsProbe {
    /// The stack is walked in the checkpoint, which has the room for that. The thread stays in its handler.
    fn dying(&self, death: &Death) {
        OWN.push(Death { ..*death });
    }

    fn drain(&self, checkpoint: &mut Checkpoint) -> Vec<Record> {
        // SAFETY: no list's references are kept.
        let (children, dismissed, own) = unsafe { (CHILDREN.take(), DISMISSED.take(), OWN.take()) };
        let crash =
            |death: Death| Crash { signal: death.signal, stack: checkpoint.stacks.id(&stack_of(&death)) };
        // SAFETY: as above.
        let limits = unsafe { LIMITS.take() }.map(Record::MemoryLimit);
        let crashes = own.map(crash).map(Record::Crash).chain(limits);
        let deaths = unless_empty(children.collect()).map(Record::Deaths);
        crashes.chain(deaths).chain(unless_empty(dismissed.collect()).map(Record::Dismissals)).collect()
    }

    fn reset(&self, _: &mut Turn) {
        CHILDREN.forget();
        DISMISSED.forget();
        LIMITS.forget();
        OWN.forget();
    }
}
