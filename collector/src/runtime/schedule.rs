//! When checkpoints are due.
//!
//! They are the points of the run's series, so they lie close together while the run is young. All processes of a run
//! count from its start, by the wall clock, so that a stretch of the run means the same time on every rank.

use crate::state::mode;
use crate::state::process::Process;
use crate::sys::clock::{self, Nanoseconds};

const MILLISECOND: u64 = 1_000_000;
/// Until the run is so many seconds old, the interval is so many milliseconds.
const EARLY: [(u64, u64); 3] = [(2, 100), (6, 250), (15, 500)];
const USUAL: u64 = 1000 * MILLISECOND;
/// A kill still loses under two seconds, even where a checkpoint is left out.
const LATE: u64 = 1900 * MILLISECOND;
const LATE_FROM: Nanoseconds = Nanoseconds::seconds(600);
/// Early checkpoints wait for one another, so that the file system gets no more writes than later on.
pub const BETWEEN_WRITES: Nanoseconds = Nanoseconds(900 * MILLISECOND);

/// The time until the next checkpoint. One that would follow this one closely is left out.
pub fn until_next(process: &Process) -> Nanoseconds {
    let age = clock::read(libc::CLOCK_REALTIME).since(Nanoseconds(process.settings.began));
    let early = EARLY.into_iter().find(|&(seconds, _)| age < Nanoseconds::seconds(seconds));
    let interval = match early {
        _ if process.seniority() >= LATE_FROM => LATE,
        Some((_, milliseconds)) if !mode::is_in_large_job() => milliseconds * MILLISECOND,
        _ => USUAL,
    };
    let left = interval - age.0 % interval;
    Nanoseconds(if left < interval / 20 { left + interval } else { left })
}
