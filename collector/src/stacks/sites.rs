//! Where a call was made: its return address, or a whole list of its callers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::python;
use super::unwind::{self, Walk};
use super::word::Word;
use crate::state::faults::contain;
use crate::store::interned::{Entry, Interned};
use crate::sys::{arch, checkers};

/// Set in a site that is the address of a list of callers.
const HAS_CALLERS: u64 = 1 << 63;
/// Where every stack is new, as in deep recursion, memory is bounded by keeping only the innermost frame once
/// the lists hold this many words.
const MOST_WORDS: usize = 200_000;

type Callers = Entry<Box<[Word]>, ()>;

/// Each runs outermost frame first.
static CALLERS: Interned<Box<[Word]>, ()> = Interned::new();
static WORDS: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site(pub(crate) u64);

impl Site {
    #[inline(always)]
    pub fn at(return_address: usize) -> Site {
        Site(arch::plain_address(return_address as u64))
    }

    #[inline(always)]
    pub fn word(self) -> u64 {
        self.0
    }

    /// The `depth` frames above the wrapper whose own frame is at the address `frame`. `None` under valgrind,
    /// where a stack cannot be read safely.
    #[inline(never)]
    pub fn with_callers(frame: usize, depth: usize) -> Option<Site> {
        if checkers::under_valgrind() {
            return None;
        }
        contain(|| {
            let frames = python::Stack::of(Walk::new(arch::current_registers()));
            let above = frames.filter(|found| found.stack_pointer > frame as u64 && !found.in_collector);
            let mut stack: Vec<Word> = above.take(depth).map(|found| found.word).collect();
            stack.reverse();
            Site::of(&stack)
        })
    }

    pub(super) fn of(callers: &[Word]) -> Site {
        Site(HAS_CALLERS | std::ptr::from_ref(intern(callers)) as u64)
    }

    /// The frame that stands for this site's callers in a sample.
    pub(crate) fn as_opener(self) -> Word {
        Word::opener((self.0 & !HAS_CALLERS) / align_of::<Callers>() as u64)
    }

    pub(crate) fn from_opener(word: Word) -> Option<Site> {
        word.as_opener().map(|number| Site(HAS_CALLERS | (number * align_of::<Callers>() as u64)))
    }

    /// Outermost frame first.
    pub(crate) fn frames(self) -> Vec<Word> {
        if self.0 & HAS_CALLERS == 0 {
            return vec![unwind::call_site(self.0 as usize)];
        }
        // SAFETY: `with_callers` took the address from an entry, and those are never freed.
        unsafe { &*((self.0 & !HAS_CALLERS) as *const Callers) }.key.to_vec()
    }
}

fn intern(mut stack: &[Word]) -> &'static Callers {
    if WORDS.load(Relaxed) > MOST_WORDS && CALLERS.get(stack).is_none() {
        stack = &stack[stack.len().saturating_sub(1)..];
    }
    CALLERS.get(stack).unwrap_or_else(|| {
        WORDS.fetch_add(stack.len() + size_of::<Callers>() / size_of::<Word>(), Relaxed);
        CALLERS.insert(stack.into(), ())
    })
}

/// Stands for a communicator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label(pub(crate) u16);

impl Label {
    pub const NONE: Label = Label(0);
}

/// An MPI routine, by its index, called from a site.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Caller {
    pub site: Site,
    pub routine: u16,
    pub communicator: Label,
}

impl Caller {
    /// With no communicator.
    #[inline(always)]
    pub fn new(site: Site, routine: u16) -> Caller {
        Caller { site, routine, communicator: Label::NONE }
    }

    /// Outermost frame first, ending with the routine.
    pub(crate) fn stack(self) -> Vec<Word> {
        let mut stack = self.site.frames();
        stack.push(Word::routine(self.routine));
        stack
    }
}
