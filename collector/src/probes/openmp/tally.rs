//! One thread's time in one construct.

use std::cell::Cell;

use rankscope_format::records::ConstructTally;

use super::construct::Construct;
use crate::probes::probe::Checkpoint;
use crate::stacks::unwind;
use crate::stacks::word::Word;
use crate::store::sum::Tally;
use crate::sys::clock::Ticks;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub construct: Construct,
    pub is_task: bool,
    pub in_window: bool,
    pub member: u16,
    /// 0 unless the thread opened the region.
    pub team: u16,
}

impl std::hash::Hash for Key {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write_u32(u32::from(self.construct.0) | u32::from(self.team) << 16);
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Amounts {
    pub calls: u64,
    pub wall: Ticks,
    pub busy: Ticks,
    pub at_locks: Ticks,
}

#[repr(C)]
pub struct Sums {
    calls: Tally,
    wall: Tally<Ticks>,
    busy: Tally<Ticks>,
    at_locks: Tally<Ticks>,
    site: Word,
    key: Key,
    /// The recorder's. Only the first record has the function's name.
    is_named: Cell<bool>,
}

impl Sums {
    pub fn new(key: Key) -> Sums {
        Sums {
            calls: Tally::default(),
            wall: Tally::default(),
            busy: Tally::default(),
            at_locks: Tally::default(),
            site: unwind::call_site(key.construct.address()),
            key,
            is_named: Cell::new(false),
        }
    }

    #[inline(always)]
    pub fn add(&self, amounts: Amounts) {
        self.calls.add(amounts.calls);
        self.wall.add(amounts.wall);
        self.busy.add(amounts.busy);
        self.at_locks.add(amounts.at_locks);
    }

    /// `None` if nothing was added since the last time.
    pub fn drain(&self, checkpoint: &mut Checkpoint) -> Option<ConstructTally> {
        let new = Amounts {
            calls: self.calls.drain(),
            wall: self.wall.drain(),
            busy: self.busy.drain(),
            at_locks: self.at_locks.drain(),
        };
        if new == Amounts::default() {
            return None;
        }
        Some(ConstructTally {
            site: checkpoint.stacks.id(&[self.site]),
            function: self.key.construct.function().filter(|_| !self.is_named.replace(true)).cloned(),
            is_task: self.key.is_task,
            member: self.key.member.into(),
            measured: self.key.in_window,
            calls: new.calls,
            wall: checkpoint.time(new.wall),
            team: self.key.team.into(),
            busy: checkpoint.time(new.busy),
            at_locks: checkpoint.time(new.at_locks),
        })
    }
}
