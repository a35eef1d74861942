//! Reads only a stretch of the run, for `--from` and `--to`.
//!
//! A checkpoint is in the stretch if the middle of the time that it covers is. Records that add up are read only from
//! those. Of running totals, those before the stretch are taken from those at its end.

use rankscope_format::records::{Account, ConstructTally, FileTally, Record, RegionTotals, Status};

use super::programs::sampled_beside_main;
use crate::model::series::Stretch;
use crate::model::sums::{subtract_counts, subtract_usage};
use crate::model::{Blocked, MpiTimes, Rank, Run, StackId};

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Side {
    #[default]
    Before,
    Inside,
    After,
}

impl Side {
    pub fn of(moment: u64, stretch: Stretch) -> Side {
        match moment {
            _ if moment < stretch.from => Side::Before,
            _ if moment < stretch.to => Side::Inside,
            _ => Side::After,
        }
    }

    /// What is to be read of a record on this side. The first tally of a file or a construct has its name.
    pub fn filter(self, record: Record) -> Option<Record> {
        use Record::*;
        match (self, record) {
            (Side::Inside, record) => Some(record),
            (_, Samples(_) | Spins(_) | Blocked(_) | Calls(_) | Messages(_)) => None,
            (Side::After, Regions(_) | Heap(_) | Files(_) | Constructs(_)) => None,
            (_, Constructs(tallies)) => {
                let name = |tally| ConstructTally { calls: 0, wall: 0, busy: 0, at_locks: 0, ..tally };
                Some(Constructs(tallies.into_iter().map(name).collect()))
            }
            (_, Files(tallies)) => {
                let name = |FileTally { id, name, .. }| FileTally { id, name, ..FileTally::default() };
                Some(Files(tallies.into_iter().map(name).collect()))
            }
            (_, record) => Some(record),
        }
    }
}

/// How a writer stood after one of its checkpoints.
#[derive(Clone, Default)]
pub struct Standing {
    pub status: Option<Box<Status>>,
    pub account: Option<Box<Account>>,
    pub last_call: Option<StackId>,
    /// The waits that were under way.
    pub still_blocked: Vec<Blocked>,
}

/// How far a writer has come.
#[derive(Default)]
pub struct Narrowing {
    pub side: Side,
    /// A checkpoint's time is known only from its last record.
    pub pending: Vec<Record>,
    /// How many chunks of events there are until the end of the stretch.
    pub chunks_to_end: usize,
    pub at_start: Standing,
    pub at_end: Standing,
    pub regions_at_start: Vec<RegionTotals>,
}

pub fn subtract_region(totals: &mut RegionTotals, before: &RegionTotals) {
    totals.calls = totals.calls.saturating_sub(before.calls);
    totals.time = (totals.time.saturating_add(totals.open.take().unwrap_or(0)))
        .saturating_sub(before.time.saturating_add(before.open.unwrap_or(0)));
    totals.own_time = totals.own_time.saturating_sub(before.own_time);
    subtract_counts(&mut totals.counts, &before.counts);
    subtract_counts(&mut totals.own_counts, &before.own_counts);
    if let Some(((work, _), (earlier, _))) = totals.work.as_mut().zip(before.work.as_ref()) {
        *work -= earlier;
    }
}

/// A call that was under way as the stretch began has all its time in the tally that it ended in, which is taken to be
/// the largest that it can be.
pub fn subtract_from_largest<'a>(times: impl Iterator<Item = &'a mut u64>, before: u64) {
    if let Some(largest) = times.max() {
        *largest = largest.saturating_sub(before);
    }
}

fn subtract_run(run: &mut Run, before: &Run) {
    run.started = run.started.saturating_add(before.elapsed);
    run.elapsed = run.elapsed.saturating_sub(before.elapsed);
    run.usage = run.usage.zip(before.usage).map(|(usage, before)| subtract_usage(usage, before));
    run.off_cpu = run.off_cpu.map(|time| time.saturating_sub(before.off_cpu.unwrap_or(0)));
    run.unsampled_beside_main = run.unsampled_beside_main.saturating_sub(before.unsampled_beside_main);
    subtract_counts(&mut run.counts, &before.counts);
    if let Some((mpi, before)) = run.mpi.as_mut().zip(before.mpi.as_ref()) {
        mpi.init = mpi.init.map(|time| time.saturating_sub(before.init.unwrap_or(0)));
        mpi.measured = mpi.measured.saturating_sub(before.measured);
        mpi.paused = mpi.paused.saturating_sub(before.paused);
        mpi.finalize = mpi.finalize.map(|time| time.saturating_sub(before.finalize.unwrap_or(0)));
        mpi.inside = mpi.inside.saturating_sub(before.inside).min(mpi.measured);
        mpi.mixed = mpi.mixed.saturating_sub(before.mixed);
        subtract_counts(&mut mpi.compute, &before.compute);
    }
    // The account starts afresh as MPI is initialised.
    let earlier = before.account.as_deref().filter(|_| run.mpi.is_some() == before.mpi.is_some());
    if let Some(account) = run.account.as_deref_mut() {
        let start_up = account.start_up.saturating_sub(before.elapsed);
        *account = Account {
            start_up,
            ..account.combined(earlier.copied().unwrap_or_default(), u64::saturating_sub)
        };
    }
}

/// Gives a process the figures of the stretch, from those at its two edges.
pub fn narrow(rank: &mut Rank, [before, end]: [Option<Box<Run>>; 2], stretch: Stretch) {
    let Some(whole) = rank.run.take() else { return };
    let not_started = || {
        let mut counts = whole.counts.clone();
        subtract_counts(&mut counts, &whole.counts);
        Run { usage: Some(Default::default()), events: whole.events.clone(), counts, ..Run::default() }
    };
    let mut run = end.unwrap_or_else(|| not_started().into());
    let peak_before = before.as_ref().and_then(|before| before.usage).map(|usage| usage.max_rss_bytes);
    let reaches_the_end = run.elapsed == whole.elapsed - whole.unobserved.min(whole.elapsed);
    if let Some(before) = before {
        subtract_run(&mut run, &before);
    }
    run.unsampled_beside_main =
        run.unsampled_beside_main.saturating_sub(sampled_beside_main(rank.samples.iter()));
    if let Some((mpi, whole)) = run.mpi.as_mut().zip(whole.mpi.as_ref()) {
        (mpi.last_call, mpi.in_call, mpi.peer) = (whole.last_call, whole.in_call, whole.peer);
    }
    // A peak from before the stretch gives way to what was seen in it.
    let seen = rank.series.intervals().filter(|interval| stretch.contains(interval.time.middle()));
    let seen = seen.map(|interval| interval.end.resident).max().filter(|&bytes| bytes > 0);
    if let Some(usage) = run.usage.as_mut().filter(|usage| Some(usage.max_rss_bytes) == peak_before) {
        usage.max_rss_bytes = seen.unwrap_or(usage.max_rss_bytes);
    }
    if whole.mpi.is_some() && run.mpi.is_none() {
        run.mpi = Some(MpiTimes::default());
        run.account = whole.account.map(|_| Box::default());
    }
    run.cut_short &= reaches_the_end;
    rank.is_outside_stretch = run.elapsed == 0;
    rank.run = Some(run);
    rank.files
        .retain(|tally| *tally != FileTally { id: tally.id, name: tally.name.clone(), ..Default::default() });
    rank.regions.retain(|region| region.totals.calls > 0 || region.totals.time > 0);
    rank.constructs.retain(|(_, tally)| tally.calls > 0 || tally.busy > 0 || tally.wall > 0);
    rank.blocked.retain(|blocked| blocked.sample.weight > 0);
}
