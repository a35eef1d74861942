//! What calls take besides waiting and the time on the wire, which for small messages is most of it.
//!
//! Each call in the trace is held against the model. One that had nothing left to wait for keeps its own time. For those
//! that did, the model misses by a little, and all of a thread's at one site get the mean of that. A call that misses by
//! far more was disturbed, as by the loss of its core, and keeps that for itself.

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::machine::Machine;
use super::payloads::Payloads;
use crate::analysis::waiting::calls::Role;
use crate::model::timeline::steps::{Step, Steps};
use crate::model::timeline::{Call, EAGER, Kind, Lane, Timeline};
use crate::model::{Code, StackId};

/// In nanoseconds.
const DISTURBED: f64 = 20_000.0;

pub struct Costs {
    /// By call, in nanoseconds. It is below 0 where the model's network is slower than the real one was.
    own: Vec<f32>,
    /// By site, the mean bytes of its messages or its parts in collectives.
    bytes: Vec<u64>,
    pub real: Machine,
    pub payloads: Payloads,
    /// For a call that the model would not hold, the other rank's call that it seems to have waited for.
    pub hidden_waits: FxHashMap<u32, u32>,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.sum += value;
        self.count += 1.0;
    }

    fn value(self) -> f64 {
        self.sum / self.count.max(1.0)
    }
}

/// Of calls that belong together, each that `may_wait` is taken to have waited for the last that began before it ended.
fn add_waits(
    timeline: &Timeline,
    mut together: Vec<u32>,
    least: u64,
    may_wait: impl Fn(u32) -> bool,
    waits: &mut FxHashMap<u32, u32>,
) {
    let begin = |call: u32| timeline.call(call).begin();
    together.sort_by_key(|&call| begin(call));
    for &call in together.iter().filter(|&&call| may_wait(call)) {
        let end = timeline.call(call).end();
        let last = together[together.partition_point(|&other| begin(other) <= end) - 1];
        if begin(last) > begin(call) + least {
            waits.insert(call, last);
        }
    }
}

/// The trace does not say whom a fence or a neighbourhood collective waits for. Where all ranks make as many, the nth
/// are taken to be one. The root of a broadcast need not wait, and neither need the others in a reduction, but a large
/// message or a full buffer makes them.
fn hidden_waits(code: &Code, timeline: &Timeline) -> FxHashMap<u32, u32> {
    /// No call that waits for nobody takes so many nanoseconds.
    const SURELY_HELD: u64 = 20_000;
    let meets = |name: &str| name == "MPI_Win_fence" || name.starts_with("MPI_Neighbor_");
    let is_meeting = code.stacks().map(|site| meets(code.innermost(site))).collect_vec();
    let meetings = |lane: &Lane| {
        let calls = (lane.first..).zip(&lane.calls);
        calls.filter(|(_, call)| is_meeting[call.site().index()]).map(|(id, _)| id).collect_vec()
    };
    let by_lane = timeline.lanes.iter().filter(|lane| lane.is_main).map(meetings).collect_vec();
    let mut waits = FxHashMap::default();
    for nth in 0..by_lane.iter().map(Vec::len).all_equal_value().unwrap_or(0) {
        add_waits(timeline, by_lane.iter().map(|calls| calls[nth]).collect(), 0, |_| true, &mut waits);
    }
    for collective in timeline.collectives.iter().filter(|one| one.has_root()) {
        let parts = timeline.parts_of(collective);
        let root = parts.iter().find(|part| part.is_root).map(|part| part.call);
        let is_free = |call| (Some(call) == root) == (collective.kind == Kind::FromRoot);
        add_waits(timeline, parts.iter().map(|part| part.call).collect(), SURELY_HELD, is_free, &mut waits);
    }
    waits
}

fn mean_bytes(timeline: &Timeline) -> Vec<u64> {
    let mut means = vec![Mean::default(); timeline.kinds.len()];
    let messages =
        timeline.messages.iter().flat_map(|one| [(one.send, one.bytes), (one.received, one.bytes)]);
    for (call, bytes) in messages.chain(timeline.parts.iter().map(|part| (part.done, part.bytes))) {
        means[timeline.call(call).site().index()].add(bytes as f64);
    }
    means.into_iter().map(|mean| mean.value() as u64).collect()
}

/// Holds calls against the model.
struct Judge<'a> {
    timeline: &'a Timeline,
    steps: &'a Steps,
    real: Machine,
    /// By collective, when it could start.
    starts: Vec<u64>,
    /// By site.
    is_poll: Vec<bool>,
    hidden_waits: &'a FxHashMap<u32, u32>,
    payloads: &'a Payloads,
}

impl Judge<'_> {
    /// When the model would let a step end, if all calls began as they really did.
    fn allowed_by(&self, step: Step) -> f64 {
        let Judge { timeline, real, .. } = self;
        let begin = |call| timeline.call(call).begin() as f64;
        let message = |index: u32| &timeline.messages[index as usize];
        match step {
            Step::Enter(_) => 0.0,
            Step::Peek(index) => begin(message(index).send) + real.latency,
            Step::Sent(index) if !self.steps.is_rendezvous(index) => begin(self.steps.awaited_by_send(index)),
            Step::Receive(index) | Step::Sent(index) => {
                let message = message(index);
                let posted = if self.steps.is_rendezvous(index) { begin(message.post) } else { 0.0 };
                begin(message.send).max(posted) + real.transfer(message.bytes)
            }
            Step::Leave(part) => {
                let part = &timeline.parts[part as usize];
                let collective = &timeline.collectives[part.collective as usize];
                let others = collective.holds(part).then(|| self.starts[part.collective as usize] as f64);
                let own = (part.bytes > EAGER).then(|| begin(part.call));
                let time = real.collective(collective, self.payloads.of_part(timeline, collective, part));
                others.into_iter().chain(own).reduce(f64::max).map_or(0.0, |start| start + time)
            }
        }
    }

    /// By how much a call ended later than the model would let it. `None` if it had nothing left to wait for.
    fn miss(&self, id: u32, call: Call) -> Option<f64> {
        let hidden =
            self.hidden_waits.get(&id).map_or(0.0, |&other| self.timeline.call(other).begin() as f64);
        let allowed = self.steps.of_call(id).iter().map(|&step| self.allowed_by(step)).fold(hidden, f64::max);
        (allowed > call.begin() as f64).then(|| call.end() as f64 - allowed)
    }

    fn own_time(&self, id: u32, call: Call) -> f64 {
        // A poll that finds nothing is a part of the wait that a later one ends.
        let is_failed_poll = self.is_poll[call.site().index()] && self.steps.of_call(id).is_empty();
        if is_failed_poll || self.timeline.kind(call) == Kind::Gap { 0.0 } else { call.duration() as f64 }
    }

    fn costs_of(&self, lane: &Lane) -> Vec<f32> {
        let mut usual = FxHashMap::<StackId, Mean>::default();
        let mut costs = Vec::with_capacity(lane.calls.len());
        let mut waiting = Vec::new();
        for (id, &call) in (lane.first..).zip(&lane.calls) {
            let miss = self.miss(id, call);
            if let Some(miss) = miss.filter(|&miss| miss < DISTURBED) {
                usual.entry(call.site()).or_default().add(miss);
                waiting.push(costs.len());
            }
            costs.push(miss.unwrap_or_else(|| self.own_time(id, call)) as f32);
        }
        for place in waiting {
            costs[place] = usual[&lane.calls[place].site()].value() as f32;
        }
        costs
    }
}

impl Costs {
    pub fn measure(code: &Code, timeline: &Timeline, steps: &Steps, real: Machine) -> Costs {
        let hidden_waits = hidden_waits(code, timeline);
        let starts = timeline
            .collectives
            .iter()
            .map(|collective| timeline.last_in(collective).map_or(0, |call| timeline.call(call).begin()));
        let starts = starts.collect_vec();
        let is_poll = code.stacks().map(|site| Role::of(code, site) == Role::Poll).collect_vec();
        let payloads = Payloads::new(code);
        let judge = Judge {
            payloads: &payloads,
            timeline,
            steps,
            real,
            starts,
            is_poll,
            hidden_waits: &hidden_waits,
        };
        let own = timeline.lanes.par_iter().flat_map_iter(|lane| judge.costs_of(lane)).collect();
        Costs { payloads, own, bytes: mean_bytes(timeline), real, hidden_waits }
    }

    pub fn of_call(&self, call: u32) -> f64 {
        self.own[call as usize].into()
    }

    /// By site. On a faster network calls are quicker in proportion, so that on an ideal one they take no time.
    pub fn factors(&self, timeline: &Timeline, machine: &Machine) -> Vec<f64> {
        let factor = |(kind, &bytes): (&Kind, &u64)| match kind {
            Kind::Other | Kind::Local => 1.0,
            _ if machine.has_ideal_network() && !self.real.has_ideal_network() => 0.0,
            _ if machine.transfer(bytes) < self.real.transfer(bytes) => {
                machine.transfer(bytes) / self.real.transfer(bytes)
            }
            _ => 1.0,
        };
        timeline.kinds.iter().zip(&self.bytes).map(factor).collect()
    }
}
