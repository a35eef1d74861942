//! The run time on a network that takes no time, which tells transfer from serialisation. Unlike a replay, it can go
//! through a trace window by window.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::delays::LaneKey;
use crate::model::timeline::steps::Steps;
use crate::model::timeline::sweep::{Model, Resumed, sweep};
use crate::model::timeline::{Call, Collective, Kind, Lane, Part, Timeline};

struct Ideal<'a>(&'a Timeline);

impl Model for Ideal<'_> {
    fn begin(&self, _: usize, ready: u64, recorded: u64, call: Call) -> u64 {
        ready.saturating_add(call.begin().saturating_sub(recorded))
    }

    /// Only the calls that need no other rank take any time of their own.
    fn end(&mut self, _: u32, call: Call, _: u64, waited_until: u64) -> u64 {
        let is_alone = matches!(self.0.kind(call), Kind::Other | Kind::Local);
        waited_until.saturating_add(if is_alone { call.duration() } else { 0 })
    }

    fn has_rendezvous(&self) -> bool {
        true
    }

    fn transfer(&self, _: u64) -> u64 {
        0
    }

    fn collective(&self, _: &Collective, _: &Part) -> Option<u64> {
        Some(0)
    }
}

/// What a lane has done in the windows so far.
struct Played {
    start: u64,
    /// When each call of the last window began, and when its last fresh one ended.
    begins: Vec<u64>,
    ready: u64,
}

/// Is given the windows of a trace in their order.
#[derive(Default)]
pub struct IdealRun {
    lanes: FxHashMap<LaneKey, Played>,
}

impl IdealRun {
    /// Returns the run time, if this is the last window.
    pub fn play(&mut self, timeline: &Timeline, steps: &Steps) -> u64 {
        let resume = |lane: &Lane| match self.lanes.get(&lane.key()).filter(|_| !lane.carried.is_empty()) {
            Some(played) => Resumed {
                begins: lane.carried.iter().map(|&place| played.begins[place as usize]).collect(),
                ready: played.ready,
            },
            None => Resumed { begins: Vec::new(), ready: lane.start },
        };
        let resumed = timeline.lanes.iter().map(resume).collect_vec();
        let swept = sweep(timeline, steps, &mut Ideal(timeline), &resumed);
        let mut longest = 0;
        for (lane, ready) in timeline.lanes.iter().zip(swept.ready) {
            let start = self.lanes.get(&lane.key()).map_or(lane.start, |played| played.start);
            let begins = swept.begins[lane.first as usize..][..lane.calls.len()].to_vec();
            self.lanes.insert(lane.key(), Played { start, begins, ready });
            if lane.is_main {
                let end = ready.saturating_add(lane.end.saturating_sub(lane.end_of_calls()));
                longest = longest.max(end.saturating_sub(start));
            }
        }
        longest
    }
}
