//! Predicts the run time on another machine, by playing the trace again.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::balance::Balance;
use crate::analysis::Scope;
use crate::base::Result;
use crate::base::error::refuse;
use crate::model::timeline::steps::{self, Steps};
use crate::model::timeline::sweep::{Model, Resumed, sweep};
use crate::model::timeline::{Call, Collective, Kind, Lane, Message, Part, Timeline};
use crate::model::{Job, State};

#[derive(Clone, Copy)]
pub struct Machine {
    /// Nanoseconds.
    pub latency: f64,
    /// Bytes a second.
    pub bandwidth: f64,
    /// How many times as fast as the real one it computes.
    pub speed: f64,
    /// In each step, every rank computes for as long as the mean one.
    pub balanced: bool,
}

impl Machine {
    pub const IDEAL: Machine =
        Machine { latency: 0.0, bandwidth: f64::INFINITY, speed: 1.0, balanced: false };

    /// The network that the trace was made on, from the messages whose receivers were waiting for them, or with
    /// none, from its collectives.
    pub fn measured(timeline: &Timeline) -> Machine {
        const SMALL: u64 = 1024;
        const MOST: usize = 100_000;
        let timed =
            timeline.messages.iter().step_by(timeline.messages.len() / MOST + 1).filter_map(|message| {
                let sent = timeline.call(message.send).begin();
                let receive = timeline.call(message.received);
                (receive.begin() <= sent).then(|| (message.bytes, receive.end().saturating_sub(sent) as f64))
            });
        let (mut small, mut large): (Vec<_>, Vec<_>) = timed.partition(|&(bytes, _)| bytes <= SMALL);
        let gathered = timeline.collectives.iter().step_by(timeline.collectives.len() / MOST + 1).filter_map(
            |collective| {
                let parts = timeline.parts_of(collective);
                let last = parts.iter().max_by_key(|part| timeline.call(part.call).begin())?;
                let end =
                    parts.iter().map(|part| timeline.call(part.done).end()).sum::<u64>() / parts.len() as u64;
                let time = end.saturating_sub(timeline.call(last.call).begin()) as f64;
                (timeline.binds(last) && last.call == last.done && parts.len() > 1).then(|| {
                    (
                        last.bytes,
                        if last.bytes <= SMALL { time / f64::from(levels(collective)) } else { time },
                    )
                })
            },
        );
        let (few_bytes, many_bytes): (Vec<_>, Vec<_>) = gathered.partition(|&(bytes, _)| bytes <= SMALL);
        for (timed, otherwise) in [(&mut small, few_bytes), (&mut large, many_bytes)] {
            if timed.is_empty() {
                *timed = otherwise;
            }
        }
        let latency =
            small.iter().map(|timed| timed.1).sorted_by(f64::total_cmp).nth(small.len() / 2).unwrap_or(0.0);
        let (bytes, time) = large.iter().fold((0.0, 0.0), |sum, &(bytes, time)| {
            (sum.0 + bytes as f64, sum.1 + (time - latency).max(0.0))
        });
        Machine {
            latency,
            bandwidth: if time > 0.0 { bytes / time * 1e9 } else { f64::INFINITY },
            ..Machine::IDEAL
        }
    }
}

/// Of a binary tree over its members.
fn levels(collective: &Collective) -> u32 {
    collective.parts.len().next_power_of_two().ilog2()
}

struct Replay<'a> {
    timeline: &'a Timeline,
    machine: &'a Machine,
    balance: Option<Balance>,
}

impl Replay<'_> {
    /// When a lane that is ready then has done what it computed between two moments of the trace.
    fn computed(&self, lane: usize, ready: u64, from: u64, until: u64) -> u64 {
        let scale =
            self.balance.as_ref().map_or(1.0, |balance| balance.scale(lane, until)) / self.machine.speed;
        if scale == 1.0 {
            return (ready + until.saturating_sub(from)).min(1 << 62);
        }
        ready.saturating_add((until.saturating_sub(from) as f64 * scale) as u64).min(1 << 62)
    }
}

impl Model for Replay<'_> {
    fn begin(&self, lane: usize, ready: u64, recorded: u64, call: Call) -> u64 {
        self.computed(lane, ready, recorded, call.begin())
    }

    fn end(&self, begin: u64, call: Call) -> u64 {
        begin
            + if matches!(self.timeline.kind(call), Kind::Other | Kind::Local) { call.duration() } else { 0 }
    }

    fn is_rendezvous(&self, message: &Message) -> bool {
        steps::is_rendezvous(self.timeline, message)
    }

    fn transfer(&self, bytes: u64) -> u64 {
        (self.machine.latency + bytes as f64 * 1e9 / self.machine.bandwidth + 0.5) as u64
    }

    /// A latency for each level of a binary tree, and the time for the rank's own bytes.
    fn collective(&self, collective: &Collective, part: &Part) -> Option<u64> {
        Some(levels(collective).checked_sub(1).map_or(0, |more| {
            self.transfer(part.bytes).saturating_add((f64::from(more) * self.machine.latency) as u64)
        }))
    }
}

/// What a lane has done in the windows so far.
struct Played {
    start: u64,
    /// When each call of the last window began, and when its last fresh one ended.
    begins: Vec<u64>,
    ready: u64,
}

/// Plays a trace on a machine, window by window.
pub(super) struct Player {
    machine: Machine,
    lanes: FxHashMap<(u32, u32), Played>,
}

impl Player {
    pub fn new(machine: Machine) -> Player {
        Player { machine, lanes: FxHashMap::default() }
    }

    /// Returns the run time, if this is the last window.
    pub fn play(&mut self, timeline: &Timeline, steps: &Steps) -> u64 {
        let machine = &self.machine;
        let mut replay =
            Replay { timeline, machine, balance: machine.balanced.then(|| Balance::of(timeline)) };
        let resume = |lane: &Lane| match self.lanes.get(&lane.key()).filter(|_| !lane.carried.is_empty()) {
            Some(played) => Resumed {
                begins: lane.carried.iter().map(|&place| played.begins[place as usize]).collect(),
                ready: played.ready,
            },
            None => Resumed { begins: Vec::new(), ready: lane.start },
        };
        let swept = sweep(timeline, steps, &mut replay, &timeline.lanes.iter().map(resume).collect_vec());
        let mut longest = 0;
        for (index, (lane, ready)) in timeline.lanes.iter().zip(swept.ready).enumerate() {
            let start = self.lanes.get(&lane.key()).map_or(lane.start, |played| played.start);
            let begins = swept.begins[lane.first as usize..][..lane.calls.len()].to_vec();
            self.lanes.insert(lane.key(), Played { start, begins, ready });
            if lane.is_main {
                let last_call = lane.calls.last().map_or(lane.start, |call| call.end());
                longest =
                    longest.max(replay.computed(index, ready, last_call, lane.end).saturating_sub(start));
            }
        }
        longest
    }
}

/// The longest that any rank was traced.
pub fn traced_time(timeline: &Timeline) -> u64 {
    let gaps = |lane: &Lane| {
        lane.calls
            .iter()
            .filter(|&&call| timeline.kind(call) == Kind::Gap)
            .map(|call| call.duration())
            .sum::<u64>()
    };
    timeline
        .lanes
        .iter()
        .filter(|lane| lane.is_main)
        .map(|lane| (lane.end - lane.start).saturating_sub(gaps(lane) + lane.left_out.gaps))
        .max()
        .unwrap_or(0)
}

/// Why a job's trace cannot be played again, if it cannot.
pub fn obstacle(job: &Job) -> Option<&'static str> {
    let timeline = &job.timeline;
    let cut = |rank: &crate::model::Rank| {
        rank.lost_chunks > 0
            || rank.state != State::Finished
            || rank.run.as_ref().is_some_and(|run| {
                run.problems.iter().any(|problem| problem.0 == rankscope_format::records::Problem::TraceLimit)
            })
    };
    if timeline.lanes.iter().filter(|lane| lane.is_main && lane.has_calls()).count() < job.ranks.len() {
        Some("some ranks have no MPI calls in the trace")
    } else if timeline.lacks_messages {
        Some("the tracer has left out the ends of many messages")
    } else {
        job.ranks.iter().any(cut).then_some("the trace was cut short")
    }
}

pub struct Prediction {
    pub machine: Machine,
    pub measured: u64,
    pub predicted: u64,
    /// What the model gives for the machine that the trace was made on.
    unchanged: u64,
}

impl Prediction {
    /// Says so if the model misses the run that was measured by more than a tenth.
    pub fn doubt(&self) -> Option<String> {
        (self.unchanged.abs_diff(self.measured) > self.measured / 10).then(|| {
            let [unchanged, measured] = [self.unchanged, self.measured].map(crate::base::text::time);
            format!("the model does not fit this program: with nothing changed it gives {unchanged} for a run of {measured}, so the prediction is rough")
        })
    }
}

/// `change` is given the machine that the trace was made on.
pub fn replay(scope: &Scope, change: impl FnOnce(Machine) -> Machine) -> Result<Prediction> {
    let timeline = super::only_trace(scope, "replay")?;
    if let Some(obstacle) =
        obstacle(scope.only_job()?.1).or(scope.options.ranks.as_ref().map(|_| "--ranks leaves some out"))
    {
        refuse!("replay needs a whole trace of every rank, and {obstacle}");
    }
    let real = Machine::measured(timeline);
    let steps = Steps::of(timeline);
    let machine = change(real);
    Ok(Prediction {
        machine,
        measured: traced_time(timeline),
        predicted: Player::new(machine).play(timeline, &steps),
        unchanged: Player::new(real).play(timeline, &steps),
    })
}
