//! Gives each call its operations, and each message and collective a communicator.
//!
//! A timeline does not keep a message's communicator. Readers match the messages of one communicator, pair and tag in
//! their order, so one that has overtaken another goes into a copy of `MPI_COMM_WORLD`.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::model::timeline::by_call::ByCall;
use crate::model::timeline::{NO_CALL, Timeline};

/// In the order in which a call's operations are written. The first three lie at its begin, and the rest at its end.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    #[default]
    Post,
    Send,
    Join,
    Sent,
    Receive,
    Leave,
}

#[derive(Clone, Copy, Default)]
pub struct Operation {
    pub step: Step,
    /// Into the timeline's messages or parts.
    pub index: u32,
}

pub struct Traffic {
    pub operations: ByCall<Operation>,
    /// By message. The first of these communicators is `MPI_COMM_WORLD` itself.
    pub copies: Vec<u32>,
    pub worlds: u32,
    /// Those of collectives, by their numbers in the timeline, each with its ranks in order. Their ids follow the copies'.
    pub communicators: IndexMap<u32, Vec<u32>>,
}

pub fn rank_of(timeline: &Timeline, call: u32) -> u32 {
    timeline.lanes[timeline.lane_of(call)].rank
}

fn copies(timeline: &Timeline) -> Vec<u32> {
    /// The latest send and the latest post in a copy, each as its begin and its call.
    type Latest = [(u64, u32); 2];
    let mut channels: FxHashMap<(u32, u32, i32), Vec<Latest>> = FxHashMap::default();
    let mut copies = Vec::with_capacity(timeline.messages.len());
    for message in &timeline.messages {
        let key = (rank_of(timeline, message.send), rank_of(timeline, message.post), message.tag);
        let ends = [message.send, message.post].map(|call| (timeline.call(call).begin(), call));
        let latest = channels.entry(key).or_default();
        let copy = latest
            .iter()
            .position(|latest| latest[0] <= ends[0] && latest[1] <= ends[1])
            .unwrap_or(latest.len());
        latest.resize(latest.len().max(copy + 1), ends);
        latest[copy] = ends;
        copies.push(copy as u32);
    }
    copies
}

fn operations(timeline: &Timeline) -> ByCall<Operation> {
    ByCall::new(timeline.call_count(), |operations| {
        let mut add = |call, step, index| operations.add(call, Operation { step, index });
        let messages = || (0..).zip(&timeline.messages);
        let parts = || (0..).zip(&timeline.parts);
        for (index, message) in messages().filter(|(_, one)| one.post != one.received) {
            add(message.post, Step::Post, index);
        }
        for (index, message) in messages() {
            add(message.send, Step::Send, index);
        }
        for (index, part) in parts() {
            add(part.call, Step::Join, index);
        }
        for (index, message) in messages().filter(|(_, one)| one.sent != one.send && one.sent != NO_CALL) {
            add(message.sent, Step::Sent, index);
        }
        for (index, message) in messages() {
            add(message.received, Step::Receive, index);
        }
        for (index, part) in parts() {
            add(part.done, Step::Leave, index);
        }
    })
}

impl Traffic {
    pub fn new(timeline: &Timeline) -> Traffic {
        let (copies, operations) = rayon::join(|| copies(timeline), || operations(timeline));
        let mut communicators = IndexMap::new();
        for collective in &timeline.collectives {
            let ranks = timeline.parts_of(collective).iter().map(|part| rank_of(timeline, part.call));
            communicators.entry(collective.communicator).or_insert_with(|| ranks.sorted().collect());
        }
        Traffic { operations, worlds: copies.iter().max().map_or(1, |last| last + 1), copies, communicators }
    }
}
