//! The packets of MPI calls. They are too many to make a `Packet` for each, so they are put together from parts.

use std::io::{self, Write};

use prost::Message as _;
use prost::encoding::{self, WireType};

use super::{BEGIN, END, Event, NEEDS_STATE, Packet};
use crate::base::pool;
use crate::model::timeline::by_call::ByCall;
use crate::model::timeline::{Lane, Message, Timeline};

/// Fields of a trace and of a packet, and those of an event with the messages that start and end in it.
const PACKET: u8 = 1;
const TIMESTAMP: u8 = 8;
const EVENT: u8 = 11;
const FLOWS: u32 = 47;
const ENDING_FLOWS: u32 = 48;

/// A slab's packets fit the processor's caches.
const CALLS_IN_A_SLAB: usize = 4096;
const SLABS_AT_ONCE: usize = 16;

pub struct Calls {
    /// By site, the id of its routine's name, or 0 until that has one.
    pub name_ids: Vec<u64>,
    /// Each is a message's number, from 1.
    sends: ByCall<u32>,
    receives: ByCall<u32>,
    /// The fields that all packets have alike.
    common: Vec<u8>,
}

/// For a field whose key is one byte.
fn push_number(field: u8, wire_type: WireType, number: u64, out: &mut Vec<u8>) {
    out.push(field << 3 | wire_type as u8);
    encoding::encode_varint(number, out);
}

impl Calls {
    pub fn new(timeline: &Timeline) -> Calls {
        let ends = |call: fn(&Message) -> u32| {
            ByCall::new(timeline.call_count(), |ends| {
                for (number, message) in (1..).zip(&timeline.messages) {
                    ends.add(call(message), number);
                }
            })
        };
        let (sends, receives) = rayon::join(|| ends(|one| one.send), || ends(|one| one.received));
        let common = Packet { sequence: 1, sequence_flags: NEEDS_STATE, ..Packet::default() }.encode_to_vec();
        Calls { name_ids: vec![0; timeline.kinds.len()], sends, receives, common }
    }

    fn push_edge(&self, at: u64, event: Event, (field, flows): (u32, &[u32]), out: &mut Vec<u8>) {
        let event_length = event.encoded_len() + flows.len() * encoding::fixed64::encoded_len(field, &0);
        let [at_field, event_head] =
            [at, event_length as u64].map(|one| 1 + encoding::encoded_len_varint(one));
        let packet_length = at_field + self.common.len() + event_head + event_length;
        push_number(PACKET, WireType::LengthDelimited, packet_length as u64, out);
        push_number(TIMESTAMP, WireType::Varint, at, out);
        out.extend_from_slice(&self.common);
        push_number(EVENT, WireType::LengthDelimited, event_length as u64, out);
        event.encode_raw(out);
        for &message in flows {
            encoding::fixed64::encode(field, &message.into(), out);
        }
    }

    /// All of the lane's sites have their names.
    pub fn write(&self, lane: &Lane, track: u64, out: &mut dyn Write) -> io::Result<()> {
        let fill = |number: usize, slab: &mut Vec<u8>| {
            slab.clear();
            let first = number * CALLS_IN_A_SLAB;
            for (id, call) in (lane.first + first as u32..).zip(&lane.calls[first..]).take(CALLS_IN_A_SLAB) {
                let begin = Event { kind: BEGIN, name: self.name_ids[call.site().index()], track };
                self.push_edge(call.begin(), begin, (FLOWS, self.sends.of_call(id)), slab);
                let end = Event { kind: END, name: 0, track };
                self.push_edge(call.end(), end, (ENDING_FLOWS, self.receives.of_call(id)), slab);
            }
        };
        let slabs = lane.calls.len().div_ceil(CALLS_IN_A_SLAB);
        pool::fill_and_write(slabs, SLABS_AT_ONCE, fill, |_, slab| out.write_all(slab))
    }
}
