//! How long the calls of one kind take when nobody keeps them waiting, which tells waiting from transfer with no trace.
//!
//! A few calls are kept from all over the run, as a reservoir sample is. The quickest of those have not waited.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rankscope_format::hashing::scatter;
use rankscope_format::records::CallTimes;

use crate::probes::probe::Checkpoint;
use crate::store::sum::Sum;
use crate::sys::clock::Ticks;

const KEPT: usize = 64;

pub struct Timings {
    /// Ticks, and 0 where there is no call yet. A longer call than fits is cut to the most that does.
    kept: [AtomicU32; KEPT],
    /// How many calls there were at the last of those, and when the recorder last wrote them.
    calls: Sum,
    calls_written: Sum,
}

impl Default for Timings {
    fn default() -> Timings {
        Timings {
            kept: [const { AtomicU32::new(0) }; _],
            calls: Sum::default(),
            calls_written: Sum::default(),
        }
    }
}

impl Timings {
    /// Keeps the call with this number, from 1, and returns the number of the next to keep.
    #[cold]
    #[inline(never)]
    pub fn keep(&self, number: u64, time: Ticks) -> u64 {
        let chance = scatter(number ^ time.0 << 32);
        let place = if number <= KEPT as u64 { number - 1 } else { chance >> 32 };
        self.kept[place as usize % KEPT].store(time.0.clamp(1, u32::MAX.into()) as u32, Relaxed);
        self.calls.set(number);
        // Of n calls a reservoir keeps one in n ÷ `KEPT`.
        number + 1 + chance % (2 * (number / KEPT as u64)).max(1)
    }

    /// Only once the calls have doubled, or at the end, so that a long run writes little.
    pub fn drain(&self, kind: u32, checkpoint: &Checkpoint) -> Option<CallTimes> {
        let calls = self.calls.get();
        let written = self.calls_written.get();
        if calls == written || calls < 2 * written && checkpoint.status.end.is_none() {
            return None;
        }
        self.calls_written.set(calls);
        let mut times: Vec<u32> =
            self.kept.iter().map(|time| time.load(Relaxed)).filter(|&time| time > 0).collect();
        times.sort_unstable();
        let last = times.len().checked_sub(1)?;
        let sixteenths = |sixteenths: usize| checkpoint.time(Ticks(times[last * sixteenths / 16].into()));
        Some(CallTimes {
            kind,
            least: sixteenths(0),
            median: sixteenths(8),
            above: [9, 11, 13, 15].map(sixteenths),
        })
    }
}
