//! Adds one tally to another of the same kind.

use rankscope_format::records::{ConstructTally, Counts, FileTally};

use super::Sample;

/// Only if both are of one thread and stack. Returns whether they are.
pub(crate) fn join_samples(sum: &mut Sample, other: &Sample) -> bool {
    let is_same = (sum.thread, sum.stack) == (other.thread, other.stack);
    if is_same {
        sum.count += other.count;
        sum.weight += other.weight;
    }
    is_same
}

pub(crate) fn add_counts(sum: &mut Counts, other: &Counts) {
    for (sum, other) in sum.iter_mut().zip(other) {
        sum.enabled = sum.enabled.saturating_add(other.enabled);
        sum.running = sum.running.saturating_add(other.running);
        for (sum, value) in sum.values.iter_mut().zip(&other.values) {
            *sum = sum.saturating_add(*value);
        }
    }
}

pub(crate) fn add_file(sum: &mut FileTally, other: &FileTally) {
    for (sum, other) in [(&mut sum.reads, &other.reads), (&mut sum.writes, &other.writes)] {
        for (sum, calls) in sum.calls.iter_mut().zip(other.calls) {
            *sum += calls;
        }
        sum.bytes += other.bytes;
        sum.time += other.time;
    }
    sum.opens += other.opens;
    sum.seeks += other.seeks;
    sum.syncs += other.syncs;
    sum.other_time += other.other_time;
}

pub(crate) fn add_construct(sum: &mut ConstructTally, other: &ConstructTally) {
    sum.calls += other.calls;
    sum.wall += other.wall;
    sum.busy += other.busy;
    sum.at_locks += other.at_locks;
}
