//! For each call, the messages and collectives that it takes part in or has to wait for.

use rayon::prelude::*;

use super::by_call::ByCall;
use crate::model::timeline::{EAGER, Kind, Message, NO_CALL, Timeline};

/// Whether the model has a message wait for its receive: by the send's mode, or else by its size.
#[inline]
fn is_rendezvous(timeline: &Timeline, message: &Message) -> bool {
    match timeline.kind(timeline.call(message.send)) {
        Kind::Transfer(Some(waits)) => waits,
        _ => message.bytes > EAGER,
    }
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

impl Default for Step {
    fn default() -> Step {
        Step::Enter(0)
    }
}

pub struct Steps {
    by_call: ByCall<Step>,
    /// By message.
    sendings: Vec<Sending>,
}

#[derive(Clone, Copy)]
struct Sending {
    is_rendezvous: bool,
    could_wait: bool,
    /// The receiver's call that the send waited for, if it was blocked.
    awaited: u32,
}

impl Sending {
    /// A small message may be posted for in good time, yet need its receiver to be in MPI before its request completes.
    /// A request that is still not done when the receiver comes to complete its own has waited for that.
    fn of(timeline: &Timeline, message: &Message) -> Sending {
        let is_rendezvous = is_rendezvous(timeline, message);
        if is_rendezvous || message.sent == NO_CALL {
            return Sending { is_rendezvous, could_wait: message.sent != NO_CALL, awaited: message.post };
        }
        let completion = timeline.call(message.sent);
        let is_during = |call| (completion.begin()..completion.end()).contains(&timeline.call(call).begin());
        if message.sent != message.send && is_during(message.received) {
            return Sending { is_rendezvous, could_wait: true, awaited: message.received };
        }
        Sending { is_rendezvous, could_wait: is_during(message.post), awaited: message.post }
    }
}

impl Steps {
    pub fn of(timeline: &Timeline) -> Steps {
        let sendings: Vec<Sending> =
            timeline.messages.par_iter().map(|one| Sending::of(timeline, one)).collect();
        let by_call = ByCall::new(timeline.call_count(), |steps| {
            let messages = || (0..).zip(&timeline.messages);
            for (index, part) in (0..).zip(&timeline.parts) {
                steps.add(part.call, Step::Enter(index));
            }
            for (index, message) in messages() {
                steps.add(message.received, Step::Receive(index));
            }
            for &(call, message) in &timeline.peeks {
                steps.add(call, Step::Peek(message));
            }
            for (index, message) in messages().filter(|&(index, _)| sendings[index as usize].could_wait) {
                steps.add(message.sent, Step::Sent(index));
            }
            for (index, part) in (0..).zip(&timeline.parts) {
                steps.add(part.done, Step::Leave(index));
            }
        });
        Steps { by_call, sendings }
    }

    /// In the order in which they are taken.
    #[inline]
    pub fn of_call(&self, call: u32) -> &[Step] {
        self.by_call.of_call(call)
    }

    #[inline]
    pub fn awaited_by_send(&self, message: u32) -> u32 {
        self.sendings[message as usize].awaited
    }

    #[inline]
    pub fn is_rendezvous(&self, message: u32) -> bool {
        self.sendings[message as usize].is_rendezvous
    }
}
