//! Gives each call its operations, and each message and collective a communicator.
//!
//! A timeline does not keep a message's communicator. Readers match the messages of one communicator, pair and tag in
//! their order, so one that has overtaken another goes into a copy of `MPI_COMM_WORLD`.

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::model::timeline::{NO_CALL, Timeline};

/// In the order in which a call's operations are written. The first three lie at its begin, and the rest at its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Post,
    Send,
    Join,
    Sent,
    Receive,
    Leave,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operation {
    pub call: u32,
    pub step: Step,
    /// Into the timeline's messages or parts.
    pub index: u32,
}

pub struct Traffic {
    /// In order.
    operations: Vec<Operation>,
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

fn operations(timeline: &Timeline) -> Vec<Operation> {
    let mut operations = Vec::with_capacity(4 * timeline.messages.len() + 2 * timeline.parts.len());
    for (index, message) in (0..).zip(&timeline.messages) {
        let mut add = |call, step| operations.push(Operation { call, step, index });
        add(message.send, Step::Send);
        add(message.received, Step::Receive);
        if message.sent != message.send && message.sent != NO_CALL {
            add(message.sent, Step::Sent);
        }
        if message.post != message.received {
            add(message.post, Step::Post);
        }
    }
    for (index, part) in (0..).zip(&timeline.parts) {
        operations.push(Operation { call: part.call, step: Step::Join, index });
        operations.push(Operation { call: part.done, step: Step::Leave, index });
    }
    operations.par_sort_unstable_by_key(|one| {
        u128::from(one.call) << 64 | (one.step as u128) << 32 | u128::from(one.index)
    });
    operations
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

    /// Those of this call and of all later ones.
    pub fn operations_from(&self, call: u32) -> &[Operation] {
        &self.operations[self.operations.partition_point(|operation| operation.call < call)..]
    }
}
