//! An event as a thread notes it, before the recorder encodes it.

use rankscope_format::events::{Operation, TaskEvent};

use crate::stacks::sites::Caller;
use crate::stacks::word::Word;
use crate::store::sum::RecordedId;
use crate::sys::clock::Ticks;

const CAPACITY: usize = 1 << 16;
/// With this many events waiting, a checkpoint is asked for.
pub const BACKLOG: usize = CAPACITY / 4 * 3;

pub type Ring = crate::store::ring::Ring<Raw, CAPACITY>;

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub begin: Ticks,
    pub end: Ticks,
}

#[derive(Clone, Copy)]
pub enum Raw {
    Operation(Operation),
    Count(u64),
    /// Comes before a burst: the call that it follows, and the time in bursts that were left out.
    From {
        call: Caller,
        skipped: Ticks,
    },
    /// With the call that ends it.
    Burst(Caller, Span),
    /// The same for a burst of which only the start is kept.
    Landmark(Caller, Span),
    Call(Caller, Span),
    /// A call that found nothing.
    Poll(Caller, Span),
    /// A call that is not in the trace, but whose operations are.
    Hidden(Ticks),
    Window {
        opens: bool,
        at: Ticks,
    },
    Region {
        id: &'static RecordedId,
        begins: bool,
        at: Ticks,
    },
    Task(TaskEvent<Word>, Ticks),
}

impl Raw {
    /// Those that end a group have one.
    pub fn moment(&self) -> Option<Ticks> {
        match *self {
            Raw::Operation(_) | Raw::Count(_) | Raw::From { .. } => None,
            Raw::Burst(_, span) | Raw::Landmark(_, span) | Raw::Call(_, span) | Raw::Poll(_, span) => {
                Some(span.end)
            }
            Raw::Hidden(at) | Raw::Task(_, at) | Raw::Window { at, .. } | Raw::Region { at, .. } => Some(at),
        }
    }
}
