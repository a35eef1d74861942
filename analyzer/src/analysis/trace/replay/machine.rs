//! The machine that a trace is played on.

use itertools::Itertools;

use crate::model::timeline::{Collective, EAGER, Timeline};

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

    /// A message's nanoseconds, with the network to itself.
    pub fn transfer(&self, bytes: u64) -> f64 {
        self.latency + bytes as f64 * 1e9 / self.bandwidth
    }

    /// A latency for each level of a binary tree, and the time for the bytes that the rank sends or receives.
    pub fn collective(&self, collective: &Collective, bytes: u64) -> f64 {
        levels(collective)
            .checked_sub(1)
            .map_or(0.0, |more| self.transfer(bytes) + f64::from(more) * self.latency)
    }

    pub fn has_ideal_network(&self) -> bool {
        self.latency == 0.0 && self.bandwidth.is_infinite()
    }

    /// The network that the trace was made on, from the messages whose receivers were waiting for them, or with
    /// none, from its collectives.
    pub fn measured(timeline: &Timeline) -> Machine {
        const SMALL: u64 = 1024;
        const MOST: usize = 100_000;
        let timed =
            timeline.messages.iter().step_by(timeline.messages.len() / MOST + 1).filter_map(|message| {
                // A large message does not leave before its receive is posted.
                let posted = if message.bytes > EAGER { timeline.call(message.post).begin() } else { 0 };
                let sent = timeline.call(message.send).begin().max(posted);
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
        Machine { latency, bandwidth: usual_bandwidth(&large, latency), ..Machine::IDEAL }
    }
}

/// From messages that each have their bytes and nanoseconds. One whose rank had lost its core would pass for a slow
/// network, so those that were far slower than the median byte are left out.
fn usual_bandwidth(messages: &[(u64, f64)], latency: f64) -> f64 {
    const FAR_SLOWER: f64 = 3.0;
    let on_wire = |&(_, time): &(u64, f64)| (time - latency).max(0.0);
    let pace = |message: &(u64, f64)| on_wire(message) / message.0 as f64;
    let half = messages.iter().map(|message| message.0 as f64).sum::<f64>() / 2.0;
    let mut slowest_pace = 0.0;
    let mut bytes = 0.0;
    let mut time = 0.0;
    for message in messages.iter().sorted_by(|one, other| pace(one).total_cmp(&pace(other))) {
        if bytes < half {
            slowest_pace = FAR_SLOWER * pace(message);
        }
        if pace(message) <= slowest_pace {
            bytes += message.0 as f64;
            time += on_wire(message);
        }
    }
    if time > 0.0 { bytes / time * 1e9 } else { f64::INFINITY }
}

/// Of a binary tree over its members.
fn levels(collective: &Collective) -> u32 {
    collective.parts.len().next_power_of_two().ilog2()
}
