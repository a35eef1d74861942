//! The chain of work and messages with no waiting on it, which alone decides when the job ends.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::analysis::culprit::{Judge, Weights};
use crate::analysis::{Scope, waiting};
use crate::model::JobId;
use crate::model::timeline::{Kind, Timeline};
use crate::model::{FunctionId, StackId};

pub struct PathRow {
    pub job: JobId,
    /// `None` for computation with no samples and no known caller.
    pub function: Option<FunctionId>,
    /// There is no trace, or no sample, in which case it is the function that called MPI next.
    pub guessed: bool,
    pub time: u64,
    /// The rank on which most of that time lies.
    pub rank: u32,
}

#[derive(Default)]
struct Stretch {
    in_call: u64,
    before: u64,
    samples: Weights,
}

/// Walks back from the end. By rank and site: the time in those calls, and in the computation before them.
fn walk(scope: &Scope, job: JobId, timeline: &Timeline) -> FxHashMap<(u32, Option<StackId>), Stretch> {
    let waits = &super::analysed(scope, job).waits;
    let mut stretches = FxHashMap::<_, Stretch>::default();
    let Some(mut lane) = timeline
        .lanes
        .iter()
        .filter(|lane| lane.is_main && (timeline.kinds.is_empty() || !lane.calls.is_empty()))
        .max_by_key(|lane| lane.end)
    else {
        return stretches;
    };
    let mut next = lane.calls.len();
    let mut until = lane.end;
    let mut site = lane.calls.last().map(|call| call.site());
    for _ in 0..=timeline.call_count() {
        let call = next.checked_sub(1).map(|at| lane.calls[at]);
        let from = call.map_or(lane.start, |call| call.end());
        let stretch = stretches.entry((lane.rank, site)).or_default();
        stretch.before += until.saturating_sub(from);
        stretch.samples.add_stretch(lane, from, until, 1.0);
        let Some(call) = call else { break };
        let rank = lane.rank;
        let id = lane.first + next as u32 - 1;
        let goes_on =
            waits.binary_search_by_key(&id, |wait| wait.call).map_or(id, |wait| waits[wait].awaited);
        lane = &timeline.lanes[timeline.lane_of(goes_on)];
        next = (goes_on - lane.first) as usize;
        until = lane.calls[next].begin();
        site = Some(lane.calls[next].site());
        if timeline.kind(call) != Kind::Gap {
            stretches.entry((rank, Some(call.site()))).or_default().in_call += call.end() - until;
        }
    }
    stretches
}

/// Computation is shared out as its samples are, and a helper's time goes to its callers.
fn of_trace(scope: &Scope, job: JobId, timeline: &Timeline) -> Vec<PathRow> {
    let code = scope.code();
    let stretches = walk(scope, job, timeline);
    let mut judge = Judge::new(code);
    let mut all = Weights::default();
    for stretch in stretches.values() {
        all.add_all(&stretch.samples, 1.0);
    }
    let whole = judge.totals(&all);
    // By function and whether that is a guess, the time on each rank.
    let mut times = FxHashMap::<_, FxHashMap<u32, u64>>::default();
    for ((rank, site), stretch) in stretches {
        let mut add = |function, guessed, time: u64| {
            if time > 0 {
                *times.entry((function, guessed)).or_default().entry(rank).or_default() += time;
            }
        };
        let frame = |depth| site.and_then(|site| code.frames(site).nth(depth)).map(|frame| frame.function);
        add(frame(0), false, stretch.in_call);
        let owners = judge.by_owner(&stretch.samples, &whole);
        let sampled: f64 = owners.values().sum();
        if sampled == 0.0 {
            add(frame(1), true, stretch.before);
        }
        for (function, weight) in owners {
            add(Some(function), false, (stretch.before as f64 * weight / sampled) as u64);
        }
    }
    let row = |((function, guessed), ranks): (_, FxHashMap<u32, u64>)| PathRow {
        job,
        function,
        guessed,
        time: ranks.values().sum(),
        rank: ranks.into_iter().max_by_key(|&(rank, time)| (time, Reverse(rank))).map_or(0, |most| most.0),
    };
    times.into_iter().map(row).collect()
}

/// By falling time. That of a job with no trace is an estimate.
pub fn critical_path(scope: &Scope) -> Vec<PathRow> {
    let rows = scope.jobs().flat_map(|(number, job)| match job.timeline.traced {
        true => of_trace(scope, number, &job.timeline),
        false => waiting::path::estimate(&scope.of_job(number), number),
    });
    rows.sorted_by_key(|row| (Reverse(row.time), row.function)).collect()
}
