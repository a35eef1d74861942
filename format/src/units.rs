//! Quantities that are easily taken for one another, each with a type of its own.

use std::fmt;
use std::ops::{Add, AddAssign};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanoseconds(pub u64);

impl Nanoseconds {
    pub const ZERO: Nanoseconds = Nanoseconds(0);
    pub const MICROSECOND: Nanoseconds = Nanoseconds(1000);
    pub const SECOND: Nanoseconds = Nanoseconds::seconds(1);

    pub const fn seconds(seconds: u64) -> Nanoseconds {
        Nanoseconds(seconds * 1_000_000_000)
    }

    /// The time from `earlier` to this moment, or zero if that is in fact later.
    #[inline(always)]
    pub fn since(self, earlier: Nanoseconds) -> Nanoseconds {
        Nanoseconds(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Nanoseconds {
    type Output = Nanoseconds;

    #[inline(always)]
    fn add(self, other: Nanoseconds) -> Nanoseconds {
        Nanoseconds(self.0 + other.0)
    }
}

impl AddAssign for Nanoseconds {
    #[inline(always)]
    fn add_assign(&mut self, other: Nanoseconds) {
        self.0 += other.0;
    }
}

/// A rank in `MPI_COMM_WORLD`, as opposed to one in the communicator of some call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorldRank(pub u32);

/// Jobs are numbered from 0, in the order in which they started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u32);

impl JobId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);
