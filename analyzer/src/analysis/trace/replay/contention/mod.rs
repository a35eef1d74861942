//! Messages follow the topology's routes, and share the links there. A latency is added to each once its bytes are through.
//!
//! - `flows`: the sharing. `algorithms`: the messages that collectives become.

mod algorithms;
mod flows;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::machine::Machine;
use crate::base::Result;
use crate::base::error::refuse;
use crate::model::Code;
use crate::model::timeline::Timeline;
use crate::model::timeline::by_call::ByCall;
use crate::model::timeline::steps::Steps;
use crate::model::timeline::sweep::Links;
use crate::network::{End, Network, Node, Topology};
use algorithms::Algorithm;
use flows::{Flows, Route};

#[derive(Clone, Copy)]
pub struct Wiring<'a> {
    pub network: &'a Network,
    /// The links between a fat tree's switches carry so many times less than all the nodes below them could send.
    pub thinning: f64,
}

/// One direction of a link that has held messages up.
pub struct Congested {
    pub from: End,
    pub to: End,
    pub bytes: u64,
    /// Summed over those messages.
    pub delay: u64,
}

#[derive(Clone, Copy)]
enum Tag {
    Message(u32),
    /// By the indices of its sender's and its receiver's parts.
    InCollective([u32; 2]),
}

/// Something that lanes may wait for.
#[derive(Clone, Copy, Default)]
struct Awaited {
    /// How many things must still happen before its next stage, and when the latest of the others did.
    missing: u32,
    time: u64,
    is_done: bool,
    sleepers: [Option<u32>; 2],
}

impl Awaited {
    /// Returns whether that was the last that was missing.
    fn note(&mut self, at: u64) -> bool {
        self.time = self.time.max(at);
        self.missing = self.missing.saturating_sub(1);
        self.missing == 0
    }

    fn end_or_sleep(&mut self, lane: usize) -> Option<u64> {
        if !self.is_done && !self.sleepers.contains(&Some(lane as u32)) {
            self.sleepers = [Some(lane as u32), self.sleepers[0]];
        }
        self.is_done.then_some(self.time)
    }

    fn finish(&mut self, awake: &mut Vec<usize>) {
        self.is_done = true;
        awake.extend(self.sleepers.iter().flatten().map(|&lane| lane as usize));
    }
}

pub struct Contention<'a> {
    timeline: &'a Timeline,
    wiring: Wiring<'a>,
    machine: Machine,
    /// Messages within a node take what they took in the trace.
    within_node: Machine,
    /// By lane.
    nodes: Vec<Node>,
    flows: Flows<(Tag, bool)>,
    links: IndexSet<(End, End), FxBuildHasher>,
    routes: FxHashMap<(Node, Node), Route>,
    /// The messages that cannot leave before a call begins.
    gated: ByCall<u32>,
    messages: Vec<Awaited>,
    /// By collective, with the place of its root.
    algorithms: Vec<(Algorithm, u32)>,
    /// Each with its round, once it has entered.
    parts: Vec<(Awaited, Option<u32>)>,
}

impl<'a> Contention<'a> {
    pub fn new(
        code: &Code,
        timeline: &'a Timeline,
        steps: &Steps,
        wiring: Wiring<'a>,
        machine: Machine,
        real: Machine,
    ) -> Result<Contention<'a>> {
        let Some(nodes) = timeline.lanes.iter().map(|lane| wiring.network.node(lane.rank)).collect() else {
            refuse!("the ranks' hosts are not known; give --ranks-per-node or --placement")
        };
        if machine.bandwidth.is_infinite() {
            refuse!(
                "links can only be congested if they have a bandwidth, and the trace does not tell it; give --bandwidth"
            );
        }
        let gates = |index: u32| {
            let message = &timeline.messages[index as usize];
            std::iter::once(message.send).chain(steps.is_rendezvous(index).then_some(message.post))
        };
        let indices = || 0..timeline.messages.len() as u32;
        let gated = ByCall::new(timeline.call_count(), |gated| {
            for index in indices() {
                gates(index).for_each(|call| gated.add(call, index));
            }
        });
        let messages = indices()
            .map(|index| Awaited { missing: gates(index).count() as u32, ..Awaited::default() })
            .collect();
        let algorithm = |collective| {
            let parts = timeline.parts_of(collective);
            let routine = code.innermost(timeline.call(parts[0].call).site());
            let root = parts.iter().position(|part| part.is_root).unwrap_or(0);
            (Algorithm::of(routine, parts.iter().map(|part| part.bytes).max().unwrap_or(0)), root as u32)
        };
        Ok(Contention {
            timeline,
            wiring,
            machine,
            within_node: real,
            nodes,
            flows: Flows::new(machine.bandwidth / 1e9),
            links: IndexSet::default(),
            routes: FxHashMap::default(),
            gated,
            messages,
            algorithms: timeline.collectives.iter().map(algorithm).collect(),
            parts: vec![Default::default(); timeline.parts.len()],
        })
    }

    /// In nodes' own links. A fat tree's switch stands for all those that serve its nodes at that level.
    fn width(&self, link: (End, End)) -> f64 {
        match (&self.wiring.network.topology, link) {
            (Topology::FatTree(sizes), (End::Switch(one, _), End::Switch(other, _))) => {
                f64::from(sizes[..usize::from(one.min(other))].iter().product::<u32>()) / self.wiring.thinning
            }
            _ => 1.0,
        }
    }

    fn route(&mut self, from: Node, to: Node) -> Route {
        if let Some(route) = self.routes.get(&(from, to)) {
            return route.clone();
        }
        let mut route = Vec::new();
        for link in self.wiring.network.topology.route(from, to).into_iter().tuple_windows() {
            let (index, is_new) = self.links.insert_full(link);
            if is_new {
                self.flows.add_link(self.width(link));
            }
            route.push(index as u32);
        }
        self.routes.entry((from, to)).or_insert(route.into()).clone()
    }

    /// `calls` are one of the sender's and one of the receiver's.
    fn send(&mut self, tag: Tag, calls: [u32; 2], at: u64, bytes: u64) {
        let lanes = calls.map(|call| self.timeline.lane_of(call));
        let [from, to] = lanes.map(|lane| self.nodes[lane]);
        let route = self.route(from, to);
        let at = if from == to { at.saturating_add(self.within_node.transfer(bytes) as u64) } else { at };
        self.flows.start(
            (tag, from != to),
            at,
            lanes.map(|lane| self.timeline.lanes[lane].rank),
            route,
            bytes,
        );
    }

    /// Takes a part to its next round that has messages. Each leaves once both its ends have come to its round.
    fn go_on(&mut self, index: u32, awake: &mut Vec<usize>) {
        let timeline = self.timeline;
        let collective = timeline.parts[index as usize].collective as usize;
        let (algorithm, root) = self.algorithms[collective];
        let (first, size) = (
            timeline.collectives[collective].parts.start,
            timeline.collectives[collective].parts.len() as u32,
        );
        let member = (index - first + size - root) % size;
        let (own, round) = &mut self.parts[index as usize];
        let later = (round.map_or(0, |round| round + 1)..algorithm.rounds(size))
            .map(|round| (round, algorithm.pairs(size, round, member)));
        let Some((next, pairs)) = { later }.find(|(_, pairs)| !pairs.is_empty()) else {
            return own.finish(awake);
        };
        *round = Some(next);
        own.missing = pairs.len() as u32;
        for (from, to) in pairs {
            let ends = [from, to].map(|member| first + (member + root) % size);
            let [sender, receiver] = ends.map(|part| self.parts[part as usize]);
            if sender.1 == receiver.1 {
                let parts = ends.map(|part| timeline.parts[part as usize]);
                let bytes = algorithm.bytes(size, parts[0].bytes, parts[1].bytes);
                self.send(
                    Tag::InCollective(ends),
                    parts.map(|part| part.call),
                    sender.0.time.max(receiver.0.time),
                    bytes,
                );
            }
        }
    }

    pub fn into_congested(self) -> Vec<Congested> {
        let all = self.links.into_iter().zip(self.flows.links);
        let all =
            all.map(|((from, to), link)| Congested { from, to, bytes: link.bytes, delay: link.delay as u64 });
        all.filter(|link| link.delay > 0)
            .sorted_by_key(|link| (std::cmp::Reverse(link.delay), link.from, link.to))
            .collect()
    }
}

impl Links for Contention<'_> {
    fn call_began(&mut self, call: u32, at: u64) {
        for place in 0..self.gated.of_call(call).len() {
            let index = self.gated.of_call(call)[place];
            if self.messages[index as usize].note(at) {
                let message = self.timeline.messages[index as usize];
                self.send(
                    Tag::Message(index),
                    [message.send, message.post],
                    self.messages[index as usize].time,
                    message.bytes,
                );
            }
        }
    }

    fn entered(&mut self, part: u32, at: u64) {
        self.parts[part as usize].0.time = at;
        // Nobody waits for a part before it has entered.
        self.go_on(part, &mut Vec::new());
    }

    fn arrival(&mut self, message: u32, sleeper: usize) -> Option<u64> {
        self.messages[message as usize].end_or_sleep(sleeper)
    }

    fn end_of_part(&mut self, part: u32, sleeper: usize) -> Option<u64> {
        self.parts[part as usize].0.end_or_sleep(sleeper)
    }

    fn advance(&mut self, awake: &mut Vec<usize>) {
        while awake.is_empty()
            && let Some((now, ended)) = self.flows.step()
        {
            for (tag, has_left_node) in ended {
                let at =
                    now.saturating_add(if has_left_node { (self.machine.latency + 0.5) as u64 } else { 0 });
                match tag {
                    Tag::Message(index) => {
                        self.messages[index as usize].time = at;
                        self.messages[index as usize].finish(awake);
                    }
                    Tag::InCollective(ends) => {
                        for part in ends {
                            if self.parts[part as usize].0.note(at) {
                                self.go_on(part, awake);
                            }
                        }
                    }
                }
            }
        }
    }
}
