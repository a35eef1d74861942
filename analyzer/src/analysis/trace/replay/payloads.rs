//! Which bytes cross the network. What a rank sends to itself does not.

use crate::model::Code;
use crate::model::timeline::{Collective, Part, Timeline};

pub struct Payloads {
    /// By site. Its routine's bytes are a block for each member.
    has_blocks: Vec<bool>,
}

impl Payloads {
    pub fn new(code: &Code) -> Payloads {
        let has_blocks = |site| {
            let routine = code.innermost(site).to_lowercase();
            ["alltoall", "gather", "scatter"].iter().any(|word| routine.contains(word))
        };
        Payloads { has_blocks: code.stacks().map(has_blocks).collect() }
    }

    pub fn of_part(&self, timeline: &Timeline, collective: &Collective, part: &Part) -> u64 {
        let has_all_blocks = self.has_blocks[timeline.call(part.call).site().index()]
            && (part.is_root || !collective.has_root());
        part.bytes - if has_all_blocks { part.bytes / collective.parts.len() as u64 } else { 0 }
    }
}

pub fn stays_on_rank(timeline: &Timeline, message: u32) -> bool {
    let message = &timeline.messages[message as usize];
    let [from, to] = [message.send, message.post].map(|call| timeline.lanes[timeline.lane_of(call)].rank);
    from == to
}
