//! The chain of work and messages with no waiting on it, which alone decides when the job ends.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::delays::{self, LaneKey, Waits};
use crate::analysis::culprit::{Judge, Weights};
use crate::analysis::{Scope, waiting};
use crate::model::JobId;
use crate::model::timeline::steps::Steps;
use crate::model::timeline::{Kind, Lane, Timeline};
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

/// By rank and site: the time in those calls, and in the computation before them.
type Stretches = FxHashMap<(u32, Option<StackId>), Stretch>;

/// The lane that ends last.
fn last_lane(timeline: &Timeline) -> Option<LaneKey> {
    let lanes =
        timeline.lanes.iter().filter(|lane| lane.is_main && (timeline.kinds.is_empty() || lane.has_calls()));
    lanes.max_by_key(|lane| lane.end).map(Lane::key)
}

/// Walks back through a window, from a lane's last fresh call or from its end, to the first call that is not fresh.
fn walk(timeline: &Timeline, waits: &Waits, from: LaneKey, from_its_end: bool, stretches: &mut Stretches) {
    let Some(mut index) = timeline.lanes.iter().position(|lane| lane.key() == from) else { return };
    let mut lane = &timeline.lanes[index];
    let mut next = lane.fresh().end;
    let last_call = next.checked_sub(1).map(|last| lane.calls[last]);
    let mut until = if from_its_end { lane.end } else { last_call.map_or(lane.start, |call| call.end()) };
    let mut site = last_call.map(|call| call.site());
    for _ in 0..=timeline.call_count() {
        let call = next.checked_sub(1).map(|at| lane.calls[at]);
        let from = call.map_or(lane.start, |call| call.end());
        if next >= lane.carried.len() {
            let stretch = stretches.entry((lane.rank, site)).or_default();
            stretch.before += until.saturating_sub(from);
            stretch.samples.add_stretch(lane, from, until, 1.0);
        }
        let Some(call) = call.filter(|_| next > lane.carried.len()) else { break };
        let rank = lane.rank;
        let id = lane.first + next as u32 - 1;
        let goes_on;
        (index, goes_on) =
            waits.in_call(index, id).map_or((index, id), |wait| (wait.lanes[1] as usize, wait.awaited));
        lane = &timeline.lanes[index];
        next = (goes_on - lane.first) as usize;
        until = lane.calls[next].begin();
        site = Some(lane.calls[next].site());
        if timeline.kind(call) != Kind::Gap {
            stretches.entry((rank, Some(call.site()))).or_default().in_call += call.end() - until;
        }
    }
}

/// For each lane, the one on which the walk back from its last fresh call leaves the window.
fn exits(timeline: &Timeline, waits: &Waits) -> FxHashMap<LaneKey, LaneKey> {
    let mut known = FxHashMap::default();
    let mut exits = FxHashMap::default();
    for (start, lane) in timeline.lanes.iter().enumerate() {
        let (mut index, mut call) = (start, u32::MAX);
        let mut passed = Vec::new();
        while let Some(wait) = waits.0[index][..waits.before(index, call)].last() {
            if let Some(&exit) = known.get(&wait.call) {
                index = exit;
                break;
            }
            known.insert(wait.call, index);
            passed.push(wait.call);
            (index, call) = (wait.lanes[1] as usize, wait.awaited);
        }
        known.extend(passed.into_iter().map(|call| (call, index)));
        exits.insert(lane.key(), timeline.lanes[index].key());
    }
    exits
}

/// The path is known only from its end. So a long trace is gone through twice: to learn on which lane the path leaves
/// each window, and then to walk it.
fn stretches(scope: &Scope, job: JobId, timeline: &Timeline) -> Stretches {
    let mut stretches = Stretches::default();
    let Some(last) = last_lane(timeline) else { return stretches };
    if timeline.windows.is_none() {
        walk(timeline, &super::analysed(scope, job).waits, last, true, &mut stretches);
        return stretches;
    }
    let waits_in = |window: &Timeline| delays::Finder::default().find(window, &Steps::of(window));
    let mut all_exits = Vec::new();
    timeline.each_window(|window| all_exits.push(exits(window, &waits_in(window))));
    let mut entries = vec![last];
    for exits in all_exits.iter().skip(1).rev() {
        let entry = entries[entries.len() - 1];
        entries.push(exits.get(&entry).copied().unwrap_or(entry));
    }
    timeline.each_window(|window| {
        if let Some(entry) = entries.pop() {
            walk(window, &waits_in(window), entry, entries.is_empty(), &mut stretches);
        }
    });
    stretches
}

/// Computation is shared out as its samples are, and a helper's time goes to its callers.
fn of_trace(scope: &Scope, job: JobId, timeline: &Timeline) -> Vec<PathRow> {
    let code = scope.code();
    let stretches = stretches(scope, job, timeline);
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
    let rows = scope.jobs().flat_map(|(number, job)| match job.timeline.shows_waits() {
        true => of_trace(scope, number, &job.timeline),
        false => waiting::path::estimate(&scope.of_job(number), number),
    });
    rows.sorted_by_key(|row| (Reverse(row.time), row.function)).collect()
}
