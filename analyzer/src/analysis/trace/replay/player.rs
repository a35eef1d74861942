//! How long things take in a replay.

use super::FAR_FUTURE;
use super::balance::Balance;
use super::contention::Contention;
use super::costs::Costs;
use super::machine::Machine;
use super::overlap::Overlap;
use super::payloads::stays_on_rank;
use crate::model::timeline::steps::Steps;
use crate::model::timeline::sweep::{Links, Model, sweep};
use crate::model::timeline::{Call, Collective, Kind, Lane, Part, Timeline};

pub struct Replay<'a> {
    timeline: &'a Timeline,
    machine: Machine,
    balance: Option<Balance>,
    costs: &'a Costs,
    /// By site, what those are multiplied by on this machine.
    factors: Vec<f64>,
    /// By rank, how many times as long it computes. It may be empty.
    pub slowdowns: &'a [f64],
    pub overlap: Option<&'a Overlap>,
    pub contention: Option<Contention<'a>>,
}

impl<'a> Replay<'a> {
    pub fn new(timeline: &'a Timeline, machine: Machine, costs: &'a Costs) -> Replay<'a> {
        Replay {
            timeline,
            machine,
            balance: machine.balanced.then(|| Balance::of(timeline)),
            costs,
            factors: costs.factors(timeline, &machine),
            slowdowns: &[],
            overlap: None,
            contention: None,
        }
    }

    /// When a lane that is ready then has done what it computed between two moments of the trace.
    #[inline]
    fn computed(&self, lane: usize, ready: u64, from: u64, until: u64) -> u64 {
        let slowdown = self.slowdowns.get(self.timeline.lanes[lane].rank as usize).unwrap_or(&1.0);
        let scale = self.balance.as_ref().map_or(1.0, |balance| balance.scale(lane, until)) * slowdown
            / self.machine.speed;
        if scale == 1.0 {
            return (ready + until.saturating_sub(from)).min(FAR_FUTURE);
        }
        ready.saturating_add((until.saturating_sub(from) as f64 * scale + 0.5) as u64).min(FAR_FUTURE)
    }
}

impl Model for Replay<'_> {
    fn begin(&self, lane: usize, ready: u64, recorded: u64, call: Call) -> u64 {
        self.computed(lane, ready, recorded, call.begin())
    }

    fn end(&mut self, id: u32, call: Call, begin: u64, waited_until: u64) -> u64 {
        let kind = self.timeline.kind(call);
        let mut cost = self.costs.of_call(id) * self.factors[call.site().index()];
        // What a call spent on copying a message goes on beside the computation too.
        if self.overlap.is_some() && matches!(kind, Kind::Transfer(_)) {
            cost = cost.clamp(0.0, self.machine.latency);
        }
        waited_until.saturating_add_signed(cost.round() as i64).clamp(begin, FAR_FUTURE)
    }

    fn has_rendezvous(&self) -> bool {
        self.overlap.is_none()
    }

    fn holds_small_sends(&self) -> bool {
        self.overlap.is_none() && !self.machine.has_ideal_network()
    }

    fn transfer(&self, bytes: u64) -> u64 {
        (self.machine.transfer(bytes) + 0.5) as u64
    }

    fn arrival(&self, message: u32, start: u64, bytes: u64) -> u64 {
        match self.overlap {
            _ if stays_on_rank(self.timeline, message) && !self.machine.has_ideal_network() => {
                start.saturating_add(self.costs.real.transfer(bytes) as u64)
            }
            Some(overlap) => overlap.arrival(message, start, bytes, &self.machine),
            None => start.saturating_add(self.transfer(bytes)),
        }
    }

    fn collective(&self, collective: &Collective, part: &Part) -> Option<u64> {
        let bytes = self.costs.payloads.of_part(self.timeline, collective, part);
        Some((self.machine.collective(collective, bytes) + 0.5) as u64)
    }

    fn also_waits_for(&self, call: u32) -> Option<u32> {
        self.costs.hidden_waits.get(&call).copied()
    }

    fn links(&mut self) -> Option<&mut dyn Links> {
        Some(self.contention.as_mut()?)
    }
}

impl Replay<'_> {
    /// The time of the whole run.
    pub fn play(&mut self, steps: &Steps) -> u64 {
        let timeline = self.timeline;
        let swept = sweep(timeline, steps, self, &[]);
        let main = timeline.lanes.iter().zip(swept.ready).enumerate().filter(|(_, (lane, _))| lane.is_main);
        let time = |(index, (lane, ready)): (usize, (&Lane, u64))| {
            self.computed(index, ready, lane.end_of_calls(), lane.end).saturating_sub(lane.start)
        };
        main.map(time).max().unwrap_or(0)
    }
}
