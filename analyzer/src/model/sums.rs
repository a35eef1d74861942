//! Adds one tally to another of the same kind, or takes it away.

use rankscope_format::records::{ConstructTally, Counts, FileTally, Usage};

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

pub fn file_time(tally: &FileTally) -> u64 {
    tally.reads.time + tally.writes.time + tally.other_time
}

pub(crate) fn subtract_construct(sum: &mut ConstructTally, other: &ConstructTally) {
    sum.calls = sum.calls.saturating_sub(other.calls);
    sum.wall = sum.wall.saturating_sub(other.wall);
    sum.busy = sum.busy.saturating_sub(other.busy);
    sum.at_locks = sum.at_locks.saturating_sub(other.at_locks);
}

pub(crate) fn subtract_counts(sum: &mut Counts, other: &Counts) {
    for (sum, other) in sum.iter_mut().zip(other) {
        sum.enabled = sum.enabled.saturating_sub(other.enabled);
        sum.running = sum.running.saturating_sub(other.running);
        for (sum, value) in sum.values.iter_mut().zip(&other.values) {
            *sum = sum.saturating_sub(*value);
        }
    }
}

/// The peak is no sum, and stays.
pub(crate) fn subtract_usage(sum: Usage, other: Usage) -> Usage {
    Usage {
        user: sum.user.saturating_sub(other.user),
        system: sum.system.saturating_sub(other.system),
        max_rss_bytes: sum.max_rss_bytes,
        minor_faults: sum.minor_faults.saturating_sub(other.minor_faults),
        major_faults: sum.major_faults.saturating_sub(other.major_faults),
        blocks_in: sum.blocks_in.saturating_sub(other.blocks_in),
        blocks_out: sum.blocks_out.saturating_sub(other.blocks_out),
        voluntary_switches: sum.voluntary_switches.saturating_sub(other.voluntary_switches),
        involuntary_switches: sum.involuntary_switches.saturating_sub(other.involuntary_switches),
    }
}
