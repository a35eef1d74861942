//! For each call, the messages and collectives that it takes part in or has to wait for.

use crate::model::timeline::{Kind, Message, NO_CALL, Timeline};

/// Whether the model has a message wait for its receive: by the send's mode, or else by its size.
pub fn is_rendezvous(timeline: &Timeline, message: &Message) -> bool {
    const EAGER: u64 = 32 << 10;
    match timeline.kind(timeline.call(message.send)) {
        Kind::Transfer(Some(waits)) => waits,
        _ => message.bytes > EAGER,
    }
}

/// The receiver's call that a send waited for, if it was blocked.
///
/// A small message may be posted for in good time, yet need its receiver to be in MPI before its request completes.
/// A request that is still not done when the receiver comes to complete its own has waited for that.
pub fn awaited_by_send(timeline: &Timeline, message: &Message) -> u32 {
    let completion = timeline.call(message.sent);
    let during = completion.begin()..completion.end();
    let is_request = message.sent != message.send;
    let needed_progress = is_request
        && !is_rendezvous(timeline, message)
        && during.contains(&timeline.call(message.received).begin());
    if needed_progress { message.received } else { message.post }
}

/// Each holds an index into one of the timeline's lists.
#[derive(Clone, Copy)]
pub enum Step {
    Enter(u32),
    Receive(u32),
    Peek(u32),
    /// A send that is large, or that did wait, completes.
    Sent(u32),
    Leave(u32),
}

/// Sorted by call. A step is its place in all the lists end to end, which takes four bytes.
pub struct Steps<'a> {
    timeline: &'a Timeline,
    order: Vec<u32>,
}

impl<'a> Steps<'a> {
    pub fn of(timeline: &'a Timeline) -> Steps<'a> {
        let mut steps = Steps { timeline, order: Vec::new() };
        let could_wait = |message: &Message| {
            message.sent != NO_CALL
                && (is_rendezvous(timeline, message) || {
                    let completion = timeline.call(message.sent);
                    let awaited = timeline.call(awaited_by_send(timeline, message)).begin();
                    (completion.begin()..completion.end()).contains(&awaited)
                })
        };
        let all = 0..(2 * timeline.parts.len() + 2 * timeline.messages.len() + timeline.peeks.len()) as u32;
        let mut order: Vec<u32> = all.filter(|&packed| !matches!(steps.unpack(packed).1, Step::Sent(message) if !could_wait(&timeline.messages[message as usize]))).collect();
        rayon::slice::ParallelSliceMut::par_sort_by_key(&mut order[..], |&packed| steps.unpack(packed).0);
        steps.order = order;
        steps
    }

    #[inline]
    fn unpack(&self, packed: u32) -> (u32, Step) {
        let Timeline { parts, messages, peeks, .. } = self.timeline;
        let mut at = packed as usize;
        let mut within = |length: usize| {
            if at < length {
                Some(at)
            } else {
                at -= length;
                None
            }
        };
        if let Some(at) = within(parts.len()) {
            (parts[at].call, Step::Enter(at as u32))
        } else if let Some(at) = within(messages.len()) {
            (messages[at].received, Step::Receive(at as u32))
        } else if let Some(at) = within(peeks.len()) {
            (peeks[at].0, Step::Peek(peeks[at].1))
        } else if let Some(at) = within(messages.len()) {
            (messages[at].sent, Step::Sent(at as u32))
        } else {
            (parts[at].done, Step::Leave(at as u32))
        }
    }

    /// The place of the first step of this call or a later one.
    pub fn place_of(&self, call: u32) -> usize {
        self.order.partition_point(|&packed| self.unpack(packed).0 < call)
    }

    /// The step at a place, if it is this call's.
    #[inline]
    pub fn at(&self, place: usize, call: u32) -> Option<Step> {
        self.order
            .get(place)
            .map(|&packed| self.unpack(packed))
            .filter(|step| step.0 == call)
            .map(|step| step.1)
    }

    /// Each with its call.
    pub fn iter(&self) -> impl Iterator<Item = (u32, Step)> {
        self.order.iter().map(|&packed| self.unpack(packed))
    }
}
