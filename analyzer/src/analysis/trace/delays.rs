//! Finds the calls that waited, and the call that each waited for.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::waits::WaitKind;
use crate::model::StackId;
use crate::model::timeline::steps::{Step, Steps};
use crate::model::timeline::{Kind, NO_CALL, Timeline};

/// See [`crate::model::timeline::Lane::key`].
pub type LaneKey = (u32, u32);

/// A call waited from its own begin until that of `awaited`.
#[derive(Clone, Copy)]
pub struct Wait {
    pub call: u32,
    pub awaited: u32,
    /// The lanes of those two, and their sites.
    pub lanes: [u32; 2],
    pub sites: [StackId; 2],
    pub begin: u64,
    pub until: u64,
    /// That of the call.
    pub end: u64,
    /// The end of the waiting lane's call in which the two last met.
    pub met: u64,
    pub kind: WaitKind,
}

impl Wait {
    pub fn time(&self) -> u64 {
        self.until - self.begin
    }
}

/// Those of a timeline's fresh calls, by lane and in the order of the calls.
#[derive(Default)]
pub struct Waits(pub Vec<Vec<Wait>>);

impl Waits {
    /// How many of a lane's waits come before this call.
    pub fn before(&self, lane: usize, call: u32) -> usize {
        self.0[lane].partition_point(|wait| wait.call < call)
    }

    pub fn in_call(&self, lane: usize, call: u32) -> Option<&Wait> {
        self.0[lane].get(self.before(lane, call)).filter(|wait| wait.call == call)
    }
}

/// When a lane last met others.
#[derive(Default)]
struct Meetings {
    /// The end of its last call that involved each other lane.
    with: FxHashMap<LaneKey, u64>,
    /// The end of its last collective.
    with_all: Option<u64>,
}

/// Is given the windows of a trace in their order.
#[derive(Default)]
pub struct Finder(FxHashMap<LaneKey, Meetings>);

/// The call that a step may have to wait for. `last_in` has that of each collective.
#[inline]
fn awaited_by(timeline: &Timeline, steps: &Steps, last_in: &[u32], step: Step) -> Option<(u32, WaitKind)> {
    let message = |index: u32| &timeline.messages[index as usize];
    match step {
        Step::Enter(_) => None,
        Step::Receive(index) | Step::Peek(index) => Some((message(index).send, WaitKind::LateSender)),
        Step::Sent(index) => Some((steps.awaited_by_send(index), WaitKind::LateReceiver)),
        Step::Leave(part) => {
            let part = &timeline.parts[part as usize];
            let kind = match timeline.collectives[part.collective as usize].kind {
                Kind::FromRoot => WaitKind::LateBroadcast,
                Kind::ToRoot if part.is_root => WaitKind::EarlyReduce,
                Kind::ToRoot => return None,
                _ => WaitKind::AtCollective,
            };
            Some((last_in[part.collective as usize], kind))
        }
    }
}

fn of_lane(
    timeline: &Timeline,
    steps: &Steps,
    last_in: &[u32],
    index: usize,
    met: &mut Meetings,
) -> Vec<Wait> {
    let lane = &timeline.lanes[index];
    let Range { start, end } = lane.fresh();
    let mut waits = Vec::new();
    let key = |lane: usize| timeline.lanes[lane].key();
    let gathered = met.with_all.get_or_insert(lane.start);
    let mut partners = Vec::new();
    for (id, call) in (lane.first + start as u32..).zip(&lane.calls[start..end]) {
        let mut latest = None;
        let mut gathers = false;
        for (awaited, kind) in
            steps.of_call(id).iter().filter_map(|&step| awaited_by(timeline, steps, last_in, step))
        {
            gathers |= !matches!(kind, WaitKind::LateSender | WaitKind::LateReceiver);
            let partner = timeline.lane_of(awaited);
            let other = timeline.lanes[partner].calls[(awaited - timeline.lanes[partner].first) as usize];
            partners.push(partner);
            // A call that ended before the other began did not need it.
            if partner != index && other.begin() > call.begin() && other.begin() <= call.end() {
                latest = latest.max(Some((other.begin(), kind, awaited, partner, other.site())));
            }
        }
        if let Some((until, kind, awaited, partner, site)) = latest {
            waits.push(Wait {
                call: id,
                awaited,
                lanes: [index as u32, partner as u32],
                sites: [call.site(), site],
                begin: call.begin(),
                until,
                end: call.end(),
                met: met.with.get(&key(partner)).copied().unwrap_or(0).max(*gathered),
                kind,
            });
        }
        for partner in partners.drain(..).dedup() {
            met.with.insert(key(partner), call.end());
        }
        if gathers {
            *gathered = call.end();
        }
    }
    waits
}

impl Finder {
    pub fn find(&mut self, timeline: &Timeline, steps: &Steps) -> Waits {
        let last_in =
            timeline.collectives.iter().map(|collective| timeline.last_in(collective).unwrap_or(NO_CALL));
        let last_in = last_in.collect_vec();
        let keys = || timeline.lanes.iter().map(|lane| lane.key());
        let mut meetings = keys().map(|key| self.0.remove(&key).unwrap_or_default()).collect_vec();
        let by_lane = meetings.par_iter_mut().enumerate();
        let waits = by_lane.map(|(lane, met)| of_lane(timeline, steps, &last_in, lane, met)).collect();
        self.0.extend(keys().zip(meetings));
        Waits(waits)
    }
}
