//! Gives every call new times, each after the calls that it depends on.
//!
//! Aligning clocks and replaying a trace both need this, and differ only in their [`Model`] of how long things take.
//! Sorting the calls by their recorded times would not do, since those are the very times that are wrong or changed.
//! So each lane runs until it needs a call that has not begun, sleeps, and is woken when that call begins.
//!
//! Take a message that costs 1 s, and a model that doubles the speed of computation:
//!
//! ```text
//!            recorded                             swept
//! rank 0     compute 0–8, send at 8               send at 4
//! rank 1     compute 0–2, receive 2–9             receive 1–5
//! ```
//!
//! Rank 1 runs first, begins its receive at 1, and sleeps because the send has no time yet. Rank 0 then begins its
//! send at 4 and wakes rank 1, whose receive ends at 4 + 1.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::steps::{Step, Steps};
use crate::model::timeline::{Call, Collective, EAGER, Kind, Part, Timeline};

const UNKNOWN: u64 = u64::MAX;

pub trait Model {
    /// When a lane begins a call, having ended the one before at `ready`. That one was recorded as ending at `recorded`.
    fn begin(&self, lane: usize, ready: u64, recorded: u64, call: Call) -> u64;
    /// When a call ends, once all that it waits for has come.
    fn end(&mut self, id: u32, call: Call, begin: u64, waited_until: u64) -> u64;
    /// Whether any message waits for its receive to be posted.
    fn has_rendezvous(&self) -> bool;
    /// Whether a small send that did wait for its receiver does so again.
    fn holds_small_sends(&self) -> bool {
        false
    }
    fn transfer(&self, bytes: u64) -> u64;
    /// Of the message with this index.
    fn arrival(&self, _message: u32, start: u64, bytes: u64) -> u64 {
        start.saturating_add(self.transfer(bytes))
    }
    /// The time that a part takes after all whom it waits for have entered; `None` if it waits for nobody.
    fn collective(&self, collective: &Collective, part: &Part) -> Option<u64>;
    /// A call that must begin before this one ends, although the trace has no operation that says so.
    fn also_waits_for(&self, _call: u32) -> Option<u32> {
        None
    }
    /// Where messages slow each other down, these decide when they arrive and when collectives end.
    fn links(&mut self) -> Option<&mut dyn Links> {
        None
    }
}

/// A network whose messages all move on together. It does so only once every lane sleeps, since any that is awake could
/// still send. Whatever a lane does after it is woken comes later than what woke it.
pub trait Links {
    fn call_began(&mut self, call: u32, at: u64);
    fn entered(&mut self, part: u32, at: u64);
    /// These two give `None` until it is known, and the lane is woken then.
    fn arrival(&mut self, message: u32, sleeper: usize) -> Option<u64>;
    fn end_of_part(&mut self, part: u32, sleeper: usize) -> Option<u64>;
    /// Goes on until some lane is woken, or nothing is under way.
    fn advance(&mut self, awake: &mut Vec<usize>);
}

#[derive(Default)]
struct Progress {
    /// The next call to end, and its next step.
    call: usize,
    step: usize,
    /// When the call before ended, or the earliest that this one can.
    time: u64,
    /// When the last fresh call ended.
    ready: u64,
    /// The lanes that wait for a call of this one.
    sleepers: BinaryHeap<Reverse<(u32, usize)>>,
}

#[derive(Clone, Default)]
struct Gathering {
    entered: u32,
    latest: u64,
    /// When its root entered.
    root: Option<u64>,
    sleepers: Vec<usize>,
}

struct Sweep<'a, M> {
    timeline: &'a Timeline,
    steps: &'a Steps,
    model: &'a mut M,
    begins: Vec<u64>,
    lanes: Vec<Progress>,
    gatherings: Vec<Gathering>,
    awake: Vec<usize>,
}

/// How far a lane had come in the window before.
#[derive(Default)]
pub struct Resumed {
    /// When each of its carried calls began, and when the last of them ended.
    pub begins: Vec<u64>,
    pub ready: u64,
}

pub struct Swept {
    /// By call.
    pub begins: Vec<u64>,
    /// By lane, when its last fresh call ended.
    pub ready: Vec<u64>,
}

/// `resumed` is by lane. It is empty unless the timeline is a later window.
pub fn sweep(timeline: &Timeline, steps: &Steps, model: &mut impl Model, resumed: &[Resumed]) -> Swept {
    let lanes = timeline.lanes.iter().map(|lane| Progress {
        time: lane.start,
        ready: lane.start,
        ..Progress::default()
    });
    let mut sweep = Sweep {
        timeline,
        steps,
        model,
        begins: vec![UNKNOWN; timeline.call_count()],
        lanes: lanes.collect(),
        gatherings: vec![Gathering::default(); timeline.collectives.len()],
        awake: (0..timeline.lanes.len()).collect(),
    };
    for (lane, resumed) in resumed.iter().enumerate() {
        sweep.resume(lane, resumed);
    }
    loop {
        while let Some(lane) = sweep.awake.pop() {
            sweep.run(lane, false);
        }
        if let Some(links) = sweep.model.links() {
            links.advance(&mut sweep.awake);
            if !sweep.awake.is_empty() {
                continue;
            }
        }
        // The real MPI buffered what the model does not. The call that really ended first goes on.
        let stuck = timeline
            .lanes
            .iter()
            .zip(&sweep.lanes)
            .enumerate()
            .filter_map(|(index, (lane, progress))| Some((lane.calls.get(progress.call)?.end(), index)));
        match stuck.min() {
            Some((_, lane)) => sweep.run(lane, true),
            None => {
                return Swept {
                    begins: sweep.begins,
                    ready: sweep.lanes.iter().map(|lane| lane.ready).collect(),
                };
            }
        }
    }
}

impl<M: Model> Sweep<'_, M> {
    fn resume(&mut self, index: usize, resumed: &Resumed) {
        for (call, &begin) in (self.timeline.lanes[index].first..).zip(&resumed.begins) {
            self.begins[call as usize] = begin;
            for &step in self.steps.of_call(call).iter().filter(|step| matches!(step, Step::Enter(_))) {
                self.take(step, index);
            }
        }
        let progress = &mut self.lanes[index];
        progress.call = resumed.begins.len();
        progress.time = resumed.ready;
        progress.ready = resumed.ready;
    }

    /// With `force`, the first thing that the lane lacks is done without.
    fn run(&mut self, index: usize, mut force: bool) {
        let lane = &self.timeline.lanes[index];
        while let Some(&call) = lane.calls.get(self.lanes[index].call) {
            let progress = &mut self.lanes[index];
            let id = lane.first + progress.call as u32;
            if self.begins[id as usize] == UNKNOWN {
                let recorded =
                    progress.call.checked_sub(1).map_or(lane.start, |before| lane.calls[before].end());
                self.begins[id as usize] = self.model.begin(index, progress.time, recorded, call);
                progress.time = self.begins[id as usize];
                if let Some(links) = self.model.links() {
                    links.call_began(id, progress.time);
                }
                while let Some(&Reverse((_, sleeper))) =
                    progress.sleepers.peek().filter(|sleeper| sleeper.0.0 <= id)
                {
                    progress.sleepers.pop();
                    self.awake.push(sleeper);
                }
            }
            let steps = self.steps;
            for &step in &steps.of_call(id)[self.lanes[index].step..] {
                match self.take(step, index) {
                    Some(time) => self.lanes[index].time = self.lanes[index].time.max(time),
                    None if std::mem::take(&mut force) => {}
                    None => return,
                }
                self.lanes[index].step += 1;
            }
            if let Some(other) = self.model.also_waits_for(id) {
                match self.begin_of(other, index) {
                    Some(time) => self.lanes[index].time = self.lanes[index].time.max(time),
                    None if std::mem::take(&mut force) => {}
                    None => return,
                }
            }
            let progress = &mut self.lanes[index];
            progress.time = self.model.end(id, call, self.begins[id as usize], progress.time);
            progress.call += 1;
            progress.step = 0;
            if progress.call <= lane.fresh().end {
                progress.ready = progress.time;
            }
        }
    }

    #[inline(always)]
    fn is_rendezvous(&self, message: u32) -> bool {
        self.model.has_rendezvous() && self.steps.is_rendezvous(message)
    }

    #[inline(always)]
    fn begin_of(&mut self, call: u32, sleeper: usize) -> Option<u64> {
        let begin = Some(self.begins[call as usize]).filter(|&begin| begin != UNKNOWN);
        if begin.is_none() {
            self.sleep_until(call, sleeper);
        }
        begin
    }

    #[inline(never)]
    fn sleep_until(&mut self, call: u32, sleeper: usize) {
        self.lanes[self.timeline.lane_of(call)].sleepers.push(Reverse((call, sleeper)));
    }

    /// The earliest that a step lets its call end. `None` puts the lane to sleep.
    #[inline(always)]
    fn take(&mut self, step: Step, lane: usize) -> Option<u64> {
        let timeline = self.timeline;
        match step {
            Step::Peek(message) => Some(
                self.begin_of(timeline.messages[message as usize].send, lane)?
                    .saturating_add(self.model.transfer(0)),
            ),
            Step::Sent(index) if !self.is_rendezvous(index) => {
                if self.model.holds_small_sends() {
                    self.begin_of(self.steps.awaited_by_send(index), lane)
                } else {
                    Some(0)
                }
            }
            Step::Receive(index) | Step::Sent(index) => {
                if let Some(links) = self.model.links() {
                    return links.arrival(index, lane);
                }
                let message = &timeline.messages[index as usize];
                let posted = if self.is_rendezvous(index) { self.begin_of(message.post, lane)? } else { 0 };
                let start = self.begin_of(message.send, lane)?.max(posted);
                Some(self.model.arrival(index, start, message.bytes))
            }
            Step::Enter(part) => {
                self.enter(part);
                Some(0)
            }
            Step::Leave(part) => self.leave(part, lane),
        }
    }

    fn enter(&mut self, index: u32) {
        let part = &self.timeline.parts[index as usize];
        let collective = &self.timeline.collectives[part.collective as usize];
        let begin = self.begins[part.call as usize];
        if let Some(links) = self.model.links() {
            return links.entered(index, begin);
        }
        let gathering = &mut self.gatherings[part.collective as usize];
        gathering.entered += 1;
        gathering.latest = gathering.latest.max(begin);
        gathering.root = gathering.root.or(part.is_root.then_some(begin));
        if gathering.entered as usize == collective.parts.len()
            || part.is_root && collective.kind == Kind::FromRoot
        {
            self.awake.extend(std::mem::take(&mut gathering.sleepers));
        }
    }

    fn leave(&mut self, index: u32, lane: usize) -> Option<u64> {
        if let Some(links) = self.model.links() {
            return links.end_of_part(index, lane);
        }
        let part = &self.timeline.parts[index as usize];
        let collective = &self.timeline.collectives[part.collective as usize];
        let Some(cost) = self.model.collective(collective, part) else { return Some(0) };
        let own_end =
            if part.bytes > EAGER { self.begins[part.call as usize].saturating_add(cost) } else { 0 };
        if !collective.holds(part) {
            return Some(own_end);
        }
        let gathering = &mut self.gatherings[part.collective as usize];
        let awaited = match collective.kind {
            Kind::FromRoot => gathering.root,
            _ => (gathering.entered as usize == collective.parts.len()).then_some(gathering.latest),
        };
        if awaited.is_none() {
            gathering.sleepers.push(lane);
        }
        Some(awaited?.saturating_add(cost).max(own_end))
    }
}
