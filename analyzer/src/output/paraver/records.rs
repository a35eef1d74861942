//! The states, events and messages of a Paraver trace. Slabs of time are written out on all cores at once.

use std::io::{self, Write};
use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::Paraver;
use crate::base::pool;
use crate::load::paraver::codes::*;
use crate::model::StackId;
use crate::model::timeline::{Kind, Lane, NO_CALL, Part};

/// A slab has about so many calls, whose text fits the processor's caches, but so many for each lane at least.
const CALLS_IN_A_SLAB: usize = 4096;
const FEWEST_OF_A_LANE: usize = 16;
const SLABS_AT_ONCE: usize = 16;
const NOT_CREATED: u64 = 2;

/// What is written for each call at one site. The texts are types and values, each after a colon.
#[derive(Clone, Default)]
struct Site {
    state: u64,
    entry: String,
    caller: String,
    exit: String,
}

struct Records<'a> {
    trace: &'a Paraver<'a>,
    /// By stack.
    sites: Vec<Site>,
    counters: Vec<u64>,
    /// Those of blocking collectives, in the order of their calls.
    parts: Vec<&'a Part>,
    /// For each lane, when which region becomes the innermost.
    region_edges: Vec<Vec<(u64, u64)>>,
    /// When each was sent, and its index.
    messages: Vec<(u64, u32)>,
}

/// The lines with times in a range.
struct Slab {
    times: Range<u64>,
    text: Vec<u8>,
    /// Each with its time.
    lines: Vec<(u64, Range<u32>)>,
}

impl Slab {
    /// `rest` writes what follows the line's time.
    fn add(&mut self, kind: u8, object: &str, at: u64, rest: impl FnOnce(&mut Slab)) {
        if !self.times.contains(&at) {
            return;
        }
        let start = self.text.len() as u32;
        self.text.extend([kind, b':']);
        self.push(object);
        self.numbers([at]);
        rest(self);
        self.text.push(b'\n');
        self.lines.push((at, start..self.text.len() as u32));
    }

    fn push(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    fn numbers<const N: usize>(&mut self, numbers: [impl itoa::Integer; N]) {
        for number in numbers {
            self.text.push(b':');
            self.push(itoa::Buffer::new().format(number));
        }
    }

    /// Only the state of a call is written when it has no length.
    fn state(&mut self, object: &str, from: u64, to: u64, state: u64) {
        if from < to || state > NOT_CREATED {
            self.add(b'1', object, from, |slab| slab.numbers([to, state]));
        }
    }

    fn in_order(mut self) -> Vec<u8> {
        self.lines.sort_unstable_by_key(|(at, line)| (*at, line.start));
        let mut text = Vec::with_capacity(self.text.len());
        for (_, line) in self.lines {
            text.extend_from_slice(&self.text[line.start as usize..line.end as usize]);
        }
        text
    }
}

/// Those items of a list, which is in the order of their times, that lie in a slab.
fn within<'a, T>(items: &'a [(u64, T)], times: &Range<u64>) -> &'a [(u64, T)] {
    let [first, last] = [times.start, times.end].map(|time| items.partition_point(|item| item.0 < time));
    &items[first..last]
}

fn site(trace: &Paraver, site: StackId) -> Site {
    let (state, event) = trace.coding(site);
    let caller = trace.scope.code().caller(site).and_then(|caller| trace.callers.get_index_of(&caller));
    let caller = caller.map(|index| format!(":{}:{2}:{}:{2}", CALLER + 1, CALLER_LINE + 1, index + 1));
    Site {
        state,
        entry: event.map(|(kind, value)| format!(":{kind}:{value}")).unwrap_or_default(),
        caller: caller.unwrap_or_default(),
        exit: event.map(|(kind, _)| format!(":{kind}:0")).unwrap_or_default(),
    }
}

fn region_edges(trace: &Paraver, lane: &Lane) -> Vec<(u64, u64)> {
    let edges = lane.regions.iter().flat_map(|span| {
        let value = trace.regions.get_index_of(&*span.region).map_or(0, |index| index as u64 + 1);
        [(span.begin, value), (span.end, 0)]
    });
    edges.sorted_by_key(|edge| edge.0).map(|(at, value)| (trace.time(at), value)).collect()
}

impl<'a> Records<'a> {
    fn new(trace: &'a Paraver<'a>) -> Records<'a> {
        let timeline = trace.timeline;
        let mut sites = vec![Site::default(); timeline.kinds.len()];
        for &stack in &trace.sites {
            sites[stack.index()] = site(trace, stack);
        }
        let mut parts = timeline.parts.iter().filter(|part| part.call == part.done).collect_vec();
        parts.par_sort_unstable_by_key(|part| part.call);
        let sent =
            timeline.messages.par_iter().map(|message| trace.time(timeline.call(message.send).begin()));
        let mut messages: Vec<(u64, u32)> = sent.zip(0..timeline.messages.len() as u32).collect();
        messages.par_sort_unstable();
        Records {
            trace,
            sites,
            counters: (0..timeline.events.len()).map(|column| trace.counter(column).0).collect(),
            parts,
            region_edges: timeline.lanes.iter().map(|lane| region_edges(trace, lane)).collect(),
            messages,
        }
    }

    /// Where each slab starts, and where the last ends.
    fn boundaries(&self) -> Vec<u64> {
        let lanes = &self.trace.timeline.lanes;
        let sampled = lanes.iter().flat_map(|lane| lane.calls.iter().step_by(FEWEST_OF_A_LANE));
        let times = sampled.map(|call| self.trace.time(call.begin())).sorted_unstable();
        let inner = times.step_by(lanes.len().max(CALLS_IN_A_SLAB / FEWEST_OF_A_LANE));
        itertools::chain!([0], inner, [u64::MAX]).dedup().collect()
    }

    fn add_collective(&self, call: u32, slab: &mut Slab) {
        let Ok(index) = self.parts.binary_search_by_key(&call, |part| part.call) else { return };
        let part = self.parts[index];
        let collective = &self.trace.timeline.collectives[part.collective as usize];
        let direction =
            if collective.kind != Kind::FromRoot || part.is_root { BYTES_SENT } else { BYTES_RECEIVED };
        slab.numbers([direction, part.bytes, COMMUNICATOR, u64::from(collective.communicator) + 1]);
        if part.is_root {
            slab.numbers([IS_ROOT, 1]);
        }
    }

    /// With the computation before it.
    fn add_call(&self, lane: &Lane, index: usize, object: &str, slab: &mut Slab) {
        let call = lane.calls[index];
        let site = &self.sites[call.site().index()];
        let before = index.checked_sub(1).map_or(lane.start, |before| lane.calls[before].end());
        let [before, begin, end] = [before, call.begin(), call.end()].map(|moment| self.trace.time(moment));
        slab.state(object, before, begin, RUNNING);
        slab.state(object, begin, end, site.state);
        let counts = self.counters.iter().zip(lane.counts_at(call.begin()).unwrap_or_default());
        let counts = counts.filter(|(_, count)| **count > 0);
        if !site.entry.is_empty() || !site.caller.is_empty() || counts.clone().next().is_some() {
            slab.add(b'2', object, begin, |slab| {
                slab.push(&site.entry);
                if !matches!(self.trace.timeline.kinds[call.site().index()], Kind::Transfer(_) | Kind::Local)
                {
                    self.add_collective(lane.first + index as u32, slab);
                }
                slab.push(&site.caller);
                counts.for_each(|(&kind, &count)| slab.numbers([kind, count]));
            });
        }
        if !site.exit.is_empty() {
            slab.add(b'2', object, end, |slab| slab.push(&site.exit));
        }
    }

    fn add_lane(&self, index: usize, slab: &mut Slab) {
        let trace = self.trace;
        let (lane, object) = (&trace.timeline.lanes[index], &trace.objects[index]);
        // Around a part of a run, and for a rank that was left out, tracing was off.
        let is_whole = !lane.is_main || trace.is_whole;
        slab.state(object, 0, trace.time(lane.start), if is_whole { NOT_CREATED } else { NOT_TRACED });
        let [first, last] = [slab.times.start, slab.times.end]
            .map(|time| lane.calls.partition_point(|call| trace.time(call.end()) < time));
        for call in first..lane.calls.len().min(last + 1) {
            self.add_call(lane, call, object, slab);
        }
        let last_call = trace.time(lane.end_of_calls());
        let is_traced = !lane.calls.is_empty() || !lane.is_main;
        slab.state(object, last_call, trace.time(lane.end), if is_traced { RUNNING } else { NOT_TRACED });
        if !is_whole {
            slab.state(object, trace.time(lane.end), trace.time(u64::MAX), NOT_TRACED);
        }
        for &(at, value) in within(&self.region_edges[index], &slab.times) {
            slab.add(b'2', object, at, |slab| slab.numbers([USER_FUNCTION, value]));
        }
    }

    fn add_messages(&self, slab: &mut Slab) {
        let timeline = self.trace.timeline;
        let object = |call| &self.trace.objects[timeline.lane_of(call)];
        for &(sent, index) in within(&self.messages, &slab.times) {
            let message = &timeline.messages[index as usize];
            let left = timeline.call(if message.sent == NO_CALL { message.send } else { message.sent }).end();
            let arrival = [timeline.call(message.post).begin(), timeline.call(message.received).end()];
            slab.add(b'3', object(message.send), sent, |slab| {
                slab.numbers([self.trace.time(left)]);
                slab.push(":");
                slab.push(object(message.received));
                slab.numbers(arrival.map(|moment| self.trace.time(moment)));
                slab.numbers([message.bytes]);
                slab.numbers([message.tag]);
            });
        }
    }

    fn text(&self, times: Range<u64>) -> Vec<u8> {
        const USUAL_BYTES: usize = 256 * CALLS_IN_A_SLAB;
        let mut slab = Slab { times, text: Vec::with_capacity(USUAL_BYTES), lines: Vec::new() };
        for lane in 0..self.trace.timeline.lanes.len() {
            self.add_lane(lane, &mut slab);
        }
        self.add_messages(&mut slab);
        slab.in_order()
    }
}

pub fn write(trace: &Paraver, out: &mut dyn Write) -> io::Result<()> {
    let records = Records::new(trace);
    let slabs = records.boundaries().into_iter().tuple_windows().map(|(from, to)| from..to).collect_vec();
    let fill = |slab: usize, text: &mut Vec<u8>| *text = records.text(slabs[slab].clone());
    pool::fill_and_write(slabs.len(), SLABS_AT_ONCE, fill, |_, text| out.write_all(text))
}
