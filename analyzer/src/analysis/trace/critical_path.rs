//! The chain of work and messages with no waiting on it, which alone decides when the job ends.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::waits::add_samples;
use crate::analysis::Scope;
use crate::base::Result;
use crate::model::JobId;
use crate::model::timeline::{Kind, Timeline};
use crate::model::{FunctionId, Source, StackId};

pub struct PathRow {
    pub job: JobId,
    /// `None` for computation with no samples and no known caller.
    pub function: Option<FunctionId>,
    /// With no samples to tell, it is the function that called MPI next.
    pub guessed: bool,
    pub time: u64,
    /// The rank on which most of that time lies.
    pub rank: u32,
}

#[derive(Default)]
struct Stretch {
    in_call: u64,
    before: u64,
    samples: FxHashMap<FunctionId, (i64, Source)>,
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
        add_samples(scope.code(), lane, (from, until), 1, &mut stretch.samples);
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

/// By falling time. Computation is shared out as its samples are.
pub fn critical_path(scope: &Scope) -> Result<Vec<PathRow>> {
    let code = scope.code();
    let mut rows = Vec::new();
    for (job, timeline) in super::traced(scope, "the critical path")? {
        let mut parts: Vec<_> = Vec::new();
        for ((rank, site), stretch) in walk(scope, job, timeline) {
            let frame =
                |depth| site.and_then(|site| code.frames(site).nth(depth)).map(|frame| frame.function);
            parts.push((((frame(0), false), rank), stretch.in_call));
            match stretch.samples.values().map(|sum| sum.0 as f64).sum::<f64>() {
                0.0 => parts.push((((frame(1), true), rank), stretch.before)),
                sampled => parts.extend(stretch.samples.iter().map(|(&function, sum)| {
                    (((Some(function), false), rank), (stretch.before as f64 * sum.0 as f64 / sampled) as u64)
                })),
            }
        }
        let sums = parts.into_iter().filter(|part| part.1 > 0).into_grouping_map().sum();
        for ((function, guessed), ranks) in sums
            .into_iter()
            .map(|((function, rank), time)| (function, (time, Reverse(rank))))
            .into_group_map()
        {
            rows.push(PathRow {
                job,
                function,
                guessed,
                time: ranks.iter().map(|part| part.0).sum(),
                rank: ranks.iter().max().map_or(0, |part| part.1.0),
            });
        }
    }
    rows.sort_by_key(|row| (Reverse(row.time), row.function));
    Ok(rows)
}
