//! Perfetto's trace format: a process for each rank, with tracks for its calls, regions and samples.
//!
//! - `calls`: the packets of MPI calls, which are nearly all of the file.

mod calls;

use std::io::{self, Write};

use indexmap::IndexSet;
use itertools::Itertools;
use prost::Message;

use crate::analysis::Scope;
use crate::model::timeline::{Lane, Timeline};
use calls::Calls;

/// Files of this message can be joined end to end, so each packet is written as one.
#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = 1)]
    packet: Option<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = 8)]
    timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    sequence: u32,
    #[prost(message, optional, tag = 11)]
    event: Option<Event>,
    #[prost(message, optional, tag = 12)]
    interned: Option<Interned>,
    #[prost(uint32, tag = 13)]
    sequence_flags: u32,
    #[prost(message, optional, tag = 60)]
    track: Option<Track>,
}

const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

#[derive(Message)]
struct Interned {
    #[prost(message, optional, tag = 2)]
    name: Option<Name>,
}

#[derive(Message)]
struct Name {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    name: String,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(message, optional, tag = 3)]
    process: Option<Process>,
    #[prost(uint64, tag = 5)]
    parent: u64,
}

#[derive(Message)]
struct Process {
    #[prost(uint32, tag = 1)]
    pid: u32,
    #[prost(string, tag = 6)]
    name: String,
}

#[derive(Message)]
struct Event {
    #[prost(uint32, tag = 9)]
    kind: u32,
    #[prost(uint64, tag = 10)]
    name: u64,
    #[prost(uint64, tag = 11)]
    track: u64,
}

const BEGIN: u32 = 1;
const END: u32 = 2;
const INSTANT: u32 = 3;

struct Writer<'a> {
    out: &'a mut dyn Write,
    names: IndexSet<&'a str>,
    tracks: u64,
}

impl<'a> Writer<'a> {
    fn packet(&mut self, packet: Packet) -> io::Result<()> {
        self.out.write_all(&Trace { packet: Some(Packet { sequence: 1, ..packet }) }.encode_to_vec())
    }

    fn track(&mut self, track: Track) -> io::Result<u64> {
        self.tracks += 1;
        self.packet(Packet { track: Some(Track { id: self.tracks, ..track }), ..Packet::default() })
            .map(|()| self.tracks)
    }

    fn event(&mut self, at: u64, name: Option<&'a str>, mut event: Event) -> io::Result<()> {
        event.name = name.map_or(Ok(0), |name| self.name_id(name))?;
        self.packet(Packet {
            timestamp: Some(at),
            event: Some(event),
            sequence_flags: NEEDS_STATE,
            ..Packet::default()
        })
    }

    /// Names it in a packet of its own, if it is new.
    fn name_id(&mut self, name: &'a str) -> io::Result<u64> {
        let (index, is_new) = self.names.insert_full(name);
        let id = index as u64 + 1;
        if is_new {
            let interned = Some(Interned { name: Some(Name { id, name: name.into() }) });
            self.packet(Packet { interned, sequence_flags: NEEDS_STATE, ..Packet::default() })?;
        }
        Ok(id)
    }

    fn regions(&mut self, lane: &'a Lane, track: u64) -> io::Result<()> {
        let begins = lane.regions.iter().map(|span| (span.begin, BEGIN, Some(&*span.region)));
        let edges =
            begins.chain(lane.regions.iter().map(|span| (span.end, END, None))).sorted_by_key(|edge| edge.0);
        edges
            .into_iter()
            .try_for_each(|(at, kind, name)| self.event(at, name, Event { kind, track, ..Event::default() }))
    }
}

pub fn perfetto<'a>(scope: &Scope<'a>, timeline: &'a Timeline, out: &'a mut dyn Write) -> io::Result<()> {
    let code = scope.code();
    let job = scope.ranks[0].job;
    let mut writer = Writer { out, names: IndexSet::new(), tracks: 0 };
    writer.packet(Packet { sequence_flags: STATE_CLEARED, ..Packet::default() })?;
    let mut calls = Calls::new(timeline);
    for (rank, lanes) in &scope.lanes(job).chunk_by(|lane| lane.rank) {
        let parent = writer.track(Track {
            process: Some(Process { pid: rank + 1, name: format!("rank {rank}") }),
            ..Track::default()
        })?;
        for lane in lanes {
            let track = |what: &str| Track {
                name: if lane.is_main { what.into() } else { format!("{what}, thread {}", lane.thread) },
                parent,
                ..Track::default()
            };
            if !lane.calls.is_empty() {
                let track = writer.track(track("MPI"))?;
                for call in &lane.calls {
                    let name = &mut calls.name_ids[call.site().index()];
                    if *name == 0 {
                        *name = writer.name_id(code.innermost(call.site()))?;
                    }
                }
                calls.write(lane, track, writer.out)?;
            }
            if !lane.regions.is_empty() {
                let track = writer.track(track("regions"))?;
                writer.regions(lane, track)?;
            }
            if !lane.samples.is_empty() {
                let track = writer.track(track("samples"))?;
                for sample in &lane.samples {
                    let name = code.blame(sample.stack).map_or("MPI", |source| code.name(source.function));
                    writer.event(
                        sample.at,
                        Some(name),
                        Event { kind: INSTANT, track, ..Event::default() },
                    )?;
                }
            }
        }
    }
    Ok(())
}
