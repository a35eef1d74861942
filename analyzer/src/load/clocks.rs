//! Puts the lanes of all hosts on one clock, so that no message arrives before it was sent.
//!
//! Hosts are first taken to have left `MPI_Init` together. Then each message, and each collective
//! that all must enter, bounds the difference between two clocks. A line through the middle of those
//! bounds gives a host's offset and drift. What still runs backwards is pushed forwards.
//!
//! For example, host B's clock is 5 ms ahead of A's and messages take at least 1 ms. The quickest from A to B then
//! seems to take 6 ms, and the quickest back seems to take −4 ms. B is so ahead by at most 6 ms and at least 4, and the
//! middle, 5 ms, is taken off its times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::model::timeline::steps::Steps;
use crate::model::timeline::sweep::{Model, sweep};
use crate::model::timeline::{Call, Collective, Kind, LATEST, Lane, Message, Part, Timeline};

const BUCKETS: usize = 32;
/// Far above any real clock's.
const MAX_DRIFT: f64 = 0.01;
/// Under a nanosecond in an hour.
const DRIFT_PRECISION: f64 = 1e-13;

/// What to add to a time.
#[derive(Clone, Copy, Default)]
struct Line {
    offset: f64,
    slope: f64,
}

impl Line {
    fn at(self, time: f64) -> f64 {
        self.offset + self.slope * time
    }
}

/// In each stretch of the run, when the quickest message from one host to another arrived, and how long it seemed to take.
type Delays = [Option<(f64, f64)>; BUCKETS];

/// What to add to the second host's times to get the first's, and how uncertain that is.
fn fit(there: Option<&Delays>, back: Option<&Delays>) -> (Line, f64) {
    let least = |delays: &Delays, slope: f64| {
        delays.iter().flatten().map(|&(at, delay)| delay + slope * at).fold(f64::INFINITY, f64::min)
    };
    let (Some(there), Some(back)) = (there, back) else {
        let needed = |delays: Option<&Delays>| delays.map_or(0.0, |delays| (-least(delays, 0.0)).max(0.0));
        return (Line { offset: needed(there) - needed(back), slope: 0.0 }, f64::MAX);
    };
    let room = |slope: f64| least(there, slope) + least(back, -slope);
    let (mut low, mut high) = if room(0.0) >= 0.0 { (0.0, 0.0) } else { (-MAX_DRIFT, MAX_DRIFT) };
    while high - low > DRIFT_PRECISION {
        let third = (high - low) / 3.0;
        if room(low + third) < room(high - third) { low += third } else { high -= third }
    }
    (Line { offset: (least(back, -low) - least(there, low)) / 2.0, slope: low }, room(low).abs())
}

/// Each pair of calls of which the first must begin before the second ends.
fn causes(timeline: &Timeline, mut each: impl FnMut(u32, u32)) {
    for message in timeline.messages.iter() {
        each(message.send, message.received);
    }
    for collective in timeline.collectives.iter().filter(|collective| collective.kind == Kind::Everyone) {
        let parts = timeline.parts_of(collective);
        if parts.iter().all(|part| timeline.binds(part)) {
            for part in parts[1..].iter() {
                each(parts[0].call, part.done);
                each(part.call, parts[0].done);
            }
        }
    }
}

fn corrections(timeline: &Timeline, hosts: &[usize], count: usize) -> Vec<Line> {
    let start = timeline.span().0 as f64;
    let length = timeline.lanes.iter().map(|lane| lane.end as f64 - start).fold(1.0, f64::max);
    let mut delays: FxHashMap<(usize, usize), Delays> = FxHashMap::default();
    causes(timeline, |cause, effect| {
        let from = hosts[timeline.lane_of(cause)];
        let to = hosts[timeline.lane_of(effect)];
        if from != to {
            let sent = timeline.call(cause).begin() as f64;
            let arrived = timeline.call(effect).end() as f64;
            let bucket = (((arrived - start) / length * BUCKETS as f64) as usize).min(BUCKETS - 1);
            let bucket = &mut delays.entry((from, to)).or_insert([None; BUCKETS])[bucket];
            if bucket.is_none_or(|(_, least)| arrived - sent < least) {
                *bucket = Some((arrived, arrived - sent));
            }
        }
    });
    let neighbours = delays.keys().flat_map(|&(a, b)| [(a, b), (b, a)]).sorted().dedup().into_group_map();
    // Each host takes its clock from the one that it is most tightly bound to.
    let mut lines: Vec<Option<Line>> = vec![None; count];
    for root in 0..count {
        let mut queue = BinaryHeap::from([Reverse((0u64, root, root))]);
        while let Some(Reverse((doubt, host, parent))) = queue.pop() {
            let between = |a, b| fit(delays.get(&(a, b)), delays.get(&(b, a)));
            if lines[host].is_none() {
                let Line { offset, slope } = between(parent, host).0;
                let above = lines[parent].unwrap_or_default();
                lines[host] = Some(Line {
                    offset: offset + above.at(offset),
                    slope: slope + above.slope * (1.0 + slope),
                });
                let open = neighbours.get(&host).into_iter().flatten().filter(|&&next| lines[next].is_none());
                queue.extend(
                    open.map(|&next| {
                        Reverse((doubt.saturating_add(between(host, next).1 as u64), next, host))
                    }),
                );
            }
        }
    }
    lines.into_iter().flatten().collect()
}

fn retime(lane: &mut Lane, new: impl Fn(u64) -> u64) {
    for call in lane.calls.iter_mut() {
        *call = Call::new(new(call.begin()), new(call.end()), call.site());
    }
    let bursts = lane.bursts.iter_mut().flat_map(|burst| [&mut burst.begin, &mut burst.end]);
    let regions = lane.regions.iter_mut().flat_map(|span| [&mut span.begin, &mut span.end]);
    let others = lane
        .samples
        .iter_mut()
        .chain(&mut lane.blocked)
        .map(|sample| &mut sample.at)
        .chain(lane.landmarks.iter_mut().map(|landmark| &mut landmark.begin))
        .chain(lane.readings.iter_mut().map(|reading| &mut reading.at))
        .chain(lane.task_events.iter_mut().map(|(at, _)| at))
        .chain(&mut lane.counted)
        .chain(&mut lane.resumed)
        .chain([&mut lane.start, &mut lane.end]);
    for time in bursts.chain(regions).chain(others) {
        *time = new(*time);
    }
}

/// Adds each lane's line to its times, and as much to all as keeps any from getting earlier. Returns what each lane's
/// end has gained.
fn apply(timeline: &mut Timeline, lines: Vec<Line>) -> Vec<i64> {
    let at_ends =
        timeline.lanes.iter().zip(&lines).flat_map(|(lane, line)| [0, lane.end].map(|at| line.at(at as f64)));
    let least = at_ends.fold(f64::INFINITY, f64::min);
    let retime_lane = |(lane, line): (&mut Lane, Line)| {
        let gain = |time: u64| (line.at(time as f64) - least + 0.5) as u64;
        let at_end = gain(lane.end).min(LATEST);
        if line.slope != 0.0 {
            retime(lane, |time| time.saturating_add(gain(time)).min(LATEST));
        } else if at_end > 0 {
            retime(lane, |time| (time + at_end).min(LATEST));
        }
        at_end as i64
    };
    timeline.lanes.par_iter_mut().zip(lines).map(retime_lane).collect()
}

/// Takes the hosts to have left `MPI_Init` together. `origins` are the times on the hosts' clocks from which each
/// lane's times count. Returns what each lane's times have gained.
pub fn start_together(timeline: &mut Timeline, hosts: &[usize], origins: &[u64]) -> Vec<i64> {
    let mut starts = FxHashMap::default();
    for (lane, &host, origin) in itertools::izip!(&timeline.lanes, hosts, origins) {
        let start = (!lane.is_main, origin + lane.start);
        starts.entry(host).and_modify(|earliest| *earliest = start.min(*earliest)).or_insert(start);
    }
    let line = |(host, &origin): (&usize, &u64)| Line {
        offset: (origin as i64 - starts[host].1 as i64) as f64,
        slope: 0.0,
    };
    apply(timeline, hosts.iter().zip(origins).map(line).collect())
}

pub fn is_in_order(timeline: &Timeline) -> bool {
    let is_forwards =
        |message: &Message| timeline.call(message.send).begin() <= timeline.call(message.received).end();
    timeline.messages.par_iter().all(is_forwards)
}

/// Goes by the messages and collectives. Returns what each lane's end has gained.
pub fn correct(timeline: &mut Timeline, hosts: &[usize]) -> Vec<i64> {
    let count = hosts.iter().max().map_or(0, |last| last + 1);
    let lines = if count > 1 { corrections(timeline, hosts, count) } else { vec![Line::default()] };
    let gains = apply(timeline, hosts.iter().map(|&host| lines[host]).collect());
    if !is_in_order(timeline) {
        restore_order(timeline);
    }
    gains
}

/// Keeps every time, unless it would come before its cause.
struct Causal(Vec<u64>);

impl Model for Causal {
    fn begin(&self, _: usize, ready: u64, _: u64, call: Call) -> u64 {
        ready.max(call.begin())
    }

    fn end(&mut self, id: u32, call: Call, _: u64, waited_until: u64) -> u64 {
        self.0[id as usize] = waited_until.max(call.end());
        self.0[id as usize]
    }

    fn has_rendezvous(&self) -> bool {
        false
    }

    fn transfer(&self, _: u64) -> u64 {
        0
    }

    fn collective(&self, _: &Collective, _: &Part) -> Option<u64> {
        None
    }
}

fn restore_order(timeline: &mut Timeline) {
    let mut ends = Causal(vec![0; timeline.call_count()]);
    let begins = sweep(timeline, &Steps::of(timeline), &mut ends, &[]).begins;
    for lane in &mut timeline.lanes {
        for (id, call) in (lane.first as usize..).zip(&mut lane.calls) {
            *call = Call::new(begins[id], ends.0[id], call.site());
        }
        lane.end = lane.end.max(lane.calls.last().map_or(0, |call| call.end()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builder::{Builder, MICROSECOND, MILLISECOND};

    const LATENCY: u64 = 20 * MICROSECOND;

    /// Two hosts pass a message back and forth for 20 s, and the second's clock reads as `skew` says.
    fn delays_after_aligning(skew: impl Fn(u64) -> u64) -> Vec<u64> {
        let mut run = Builder::mpi(2);
        run.latency = LATENCY;
        for turn in 0..200 {
            run.compute(turn % 2, "main>work", 100 * MILLISECOND);
            run.message(turn % 2, 1 - turn % 2, "main", 8);
        }
        let mut timeline = run.traced().finish().jobs.remove(0).timeline;
        retime(&mut timeline.lanes[1], skew);
        timeline.lanes[1].start = 0;
        correct(&mut timeline, &[0, 1]);
        let delay = |message: &Message| {
            timeline.call(message.received).end().checked_sub(timeline.call(message.send).begin())
        };
        timeline
            .messages
            .iter()
            .map(|message| delay(message).expect("none arrives before it was sent"))
            .collect()
    }

    #[test]
    fn an_offset_is_taken_out_exactly() {
        assert!(delays_after_aligning(|time| time + 5 * MILLISECOND).iter().all(|&delay| delay == LATENCY));
    }

    #[test]
    fn a_drift_of_a_hundred_parts_in_a_million_is_taken_out() {
        let delays = delays_after_aligning(|time| time + time / 10_000);
        assert!(delays.iter().all(|delay| delay.abs_diff(LATENCY) < MICROSECOND), "{delays:?}");
    }

    #[test]
    fn a_clock_that_jumps_leaves_no_message_running_backwards() {
        let jump = |time| if time > 10_000 * MILLISECOND { time + 3 * MILLISECOND } else { time };
        assert_eq!(delays_after_aligning(jump).len(), 200);
    }
}
