//! Gives each stretch of computation the counts that were read in it. A reading counts from the one before.

use super::records::{DROPPED, Thread};
use crate::model::timeline::Reading;

/// A counter's sum, and the time that it covers.
#[derive(Clone, Copy, Default)]
pub struct Counted {
    pub sum: u64,
    pub time: u64,
}

impl Counted {
    pub fn add(&mut self, more: Counted) {
        self.sum = self.sum.saturating_add(more.sum);
        self.time = self.time.saturating_add(more.time);
    }

    /// As if it had been counted for all of `time`.
    pub fn scaled_to(self, time: u64) -> u64 {
        (u128::from(self.sum) * u128::from(time)).checked_div(self.time.into()).unwrap_or(0) as u64
    }
}

/// By counter. `None` if nothing was read after `begin` and up to `end`.
pub fn between(thread: &Thread, begin: u64, end: u64, width: usize) -> Option<Vec<Counted>> {
    let first = thread.readings.partition_point(|reading| reading.at <= begin);
    let count = thread.readings[first..].partition_point(|reading| reading.at <= end);
    if count == 0 {
        return None;
    }
    let mut counted = vec![Counted::default(); width];
    let mut since = begin;
    for index in first..first + count {
        let reading = &thread.readings[index];
        let next = thread.readings.get(index + 1).map_or(thread.counts.len(), |next| next.first_count);
        let counts = &thread.counts[reading.first_count..next];
        // A reading of nothing but zeros starts the counters.
        if counts.iter().any(|&(_, count)| count > 0) || reading.at == end {
            for &(column, sum) in counts.iter().filter(|count| count.0 != DROPPED) {
                counted[usize::from(column)].add(Counted { sum, time: reading.at - since });
            }
        }
        since = reading.at;
    }
    Some(counted)
}

/// Those that have both counters, whose columns are given.
pub fn readings(thread: &Thread, [instructions, cycles]: [usize; 2]) -> Vec<Reading> {
    let mut readings = Vec::new();
    for (index, reading) in thread.readings.iter().enumerate().skip(1) {
        let next = thread.readings.get(index + 1).map_or(thread.counts.len(), |next| next.first_count);
        let count = |column| {
            thread.counts[reading.first_count..next].iter().find(|count| usize::from(count.0) == column)
        };
        if let Some((&(_, instructions), &(_, cycles))) = count(instructions).zip(count(cycles)) {
            let over = reading.at.saturating_sub(thread.readings[index - 1].at);
            readings.push(Reading { at: reading.at, over, instructions, cycles });
        }
    }
    readings
}
