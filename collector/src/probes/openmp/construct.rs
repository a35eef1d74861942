//! The parallel regions and tasks in the program's source, and what a thread is doing in them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use once_cell::race::OnceBox;
use rankscope_format::hashing::slot_of;

use crate::stacks::word::Word;
use crate::state::faults::contain;
use crate::state::problems::{self, Problem};

pub const CONSTRUCTS: usize = 4096;

/// What is known of a construct.
struct Known {
    /// An address in it, or 0 for a free place.
    address: AtomicUsize,
    /// The frame that stands for the stack that last opened it, or 0.
    opened_by: AtomicU64,
    /// The function that it is written in.
    function: OnceBox<Option<String>>,
}

static KNOWN: [Known; CONSTRUCTS] = [const {
    Known { address: AtomicUsize::new(0), opened_by: AtomicU64::new(0), function: OnceBox::new() }
}; _];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Construct(pub u16);

impl Construct {
    pub(super) const NONE: Construct = Construct(u16::MAX);

    /// The one that `address` is a return address in.
    #[inline]
    pub fn at(address: usize) -> Option<Construct> {
        let first = slot_of(address as u64, CONSTRUCTS.ilog2());
        for slot in (first..first + CONSTRUCTS).map(|slot| slot % CONSTRUCTS) {
            let place = &KNOWN[slot].address;
            let held = match place.load(Acquire) {
                0 => place.compare_exchange(0, address, Release, Acquire).err().unwrap_or(address),
                held => held,
            };
            if held == address {
                return Some(Construct(slot as u16));
            }
        }
        problems::note(Problem::ConstructUnseen);
        None
    }

    #[inline]
    fn known(self) -> &'static Known {
        &KNOWN[usize::from(self.0) % CONSTRUCTS]
    }

    /// Returns whether it has a name.
    #[inline]
    pub fn name_with(self, function: impl FnOnce() -> Option<String>) -> bool {
        contain(|| self.known().function.get_or_init(|| Box::new(function())).is_some()) == Some(true)
    }

    pub(super) fn function(self) -> Option<&'static String> {
        self.known().function.get()?.as_ref()
    }

    #[inline]
    pub fn address(self) -> usize {
        self.known().address.load(Acquire)
    }

    #[inline]
    pub(super) fn opener(self) -> Option<Word> {
        Some(Word(self.known().opened_by.load(Acquire))).filter(|word| word.0 != 0)
    }

    pub(super) fn set_opener(self, opener: Word) {
        if self.known().opened_by.load(Relaxed) != opener.0 {
            self.known().opened_by.store(opener.0, Release);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Busy = 1,
    AtLock = 2,
    /// At a barrier, or in no region.
    Idle = 3,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Doing {
    pub(super) region: Construct,
    pub(super) task: Construct,
    pub state: State,
}

impl Doing {
    pub const NOTHING: Doing = Doing { region: Construct::NONE, task: Construct::NONE, state: State::Idle };

    pub fn region(region: Construct) -> Doing {
        Doing { region, task: Construct::NONE, state: State::Busy }
    }

    pub fn task(self, task: Construct) -> Doing {
        Doing { task, state: State::Busy, ..self }
    }

    pub fn with(self, state: State) -> Doing {
        Doing { state, ..self }
    }

    pub fn is_task(self) -> bool {
        self.task != Construct::NONE
    }

    pub fn in_region(self) -> Option<Construct> {
        Some(self.region).filter(|&region| region != Construct::NONE)
    }

    /// Never 0, and below 2^40.
    pub fn pack(self) -> u64 {
        u64::from(self.region.0) | u64::from(self.task.0) << 16 | (self.state as u64) << 32
    }

    pub fn unpack(packed: u64) -> Option<Doing> {
        let state = match (packed >> 32) as u8 {
            1 => State::Busy,
            2 => State::AtLock,
            3 => State::Idle,
            _ => return None,
        };
        Some(Doing { region: Construct(packed as u16), task: Construct((packed >> 16) as u16), state })
    }
}
