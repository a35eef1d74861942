//! One lane's events.

use super::Otf2;
use super::records::Field::{Byte, Id, Number};
use super::records::Records;
use super::traffic::{Operation, Step, rank_of};
use crate::load::otf2::codes::{self, UNDEFINED, event, value};
use crate::model::timeline::{Call, Kind, Lane, Span};

pub const CHUNK_SIZE: u64 = 1 << 20;
/// The only attribute, which has an MPI call's callers, and the only class of metrics.
pub const CALLERS: u32 = 0;
pub const COUNTERS: u32 = 0;

/// In the order of OTF2's numbers for them.
const COLLECTIVES: [&str; 17] = [
    "barrier",
    "bcast",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "allreduce",
    "reduce",
    "reduce_scatter",
    "scan",
    "exscan",
    "reduce_scatter_block",
];
const CREATE_HANDLE: u8 = 17;
const DESTROY_HANDLE: u8 = 18;

/// OTF2's number for what a collective routine does.
pub fn collective_operation(routine: &str) -> u8 {
    let name = routine.to_lowercase();
    let name = name.trim_start_matches("mpi_");
    match COLLECTIVES.iter().position(|&known| name == known || name.strip_prefix('i') == Some(known)) {
        Some(number) => number as u8,
        None if name.ends_with("free") => DESTROY_HANDLE,
        None => CREATE_HANDLE,
    }
}

struct Events<'a> {
    trace: &'a Otf2<'a>,
    lane: &'a Lane,
    records: Records,
    /// No event is written before the last.
    now: u64,
    /// The marked regions that are still to begin, and those that are open, each with when it is left.
    spans: &'a [Span],
    open: Vec<(u32, u64)>,
    counts: Vec<u64>,
}

impl Events<'_> {
    #[inline]
    fn at(&mut self, moment: u64) -> &mut Records {
        self.now = self.now.max(moment);
        self.records.at(self.now)
    }

    /// Regions must nest, so one that outlasts the region around it ends with that.
    #[inline]
    fn mark_regions_until(&mut self, moment: u64) {
        loop {
            let next = self.spans.first().filter(|span| span.begin <= moment);
            let until = next.map_or(moment, |span| span.begin);
            while let Some((region, end)) = self.open.pop_if(|&mut (_, end)| end <= until) {
                self.at(end.min(self.lane.end)).put(event::LEAVE, [Id(region)]);
            }
            let Some(span) = next else { return };
            self.spans = &self.spans[1..];
            let region = self.trace.marked_region(&span.region);
            self.open.push((region, span.end.min(self.open.last().map_or(u64::MAX, |outer| outer.1))));
            self.at(span.begin.min(self.lane.end)).put(event::ENTER, [Id(region)]);
        }
    }

    #[inline]
    fn add_counts(&mut self, end_of_burst: u64) {
        let Some(counts) = self.lane.counts_at(end_of_burst).filter(|_| !self.counts.is_empty()) else {
            return;
        };
        let mut fields = vec![Id(COUNTERS), Byte(self.counts.len() as u8)];
        for (sum, &column) in self.counts.iter_mut().zip(&self.trace.counters) {
            *sum = sum.saturating_add(counts.get(column).copied().unwrap_or(0));
            fields.extend([Byte(value::UINT64), Number(*sum)]);
        }
        self.at(end_of_burst).put_many(event::METRIC, fields);
    }

    fn switch(&mut self, moment: u64, mode: u8) {
        self.at(moment).put(event::MEASUREMENT, [Byte(mode)]);
    }

    #[inline]
    fn add_call(&mut self, call: Call, operations: &[Operation]) {
        self.mark_regions_until(call.begin());
        self.add_counts(call.begin());
        let Some(site) = self.trace.sites[call.site().index()] else {
            self.switch(call.begin(), codes::MEASUREMENT_OFF);
            return self.switch(call.end(), codes::MEASUREMENT_ON);
        };
        let records = self.at(call.begin());
        if let Some(context) = site.callers {
            records.put(event::ATTRIBUTES, [Id(1), Id(CALLERS), Byte(value::CALLING_CONTEXT), Id(context)]);
        }
        records.put(event::ENTER, [Id(site.region)]);
        for &Operation { step, index } in operations {
            let moment = if step <= Step::Join { call.begin() } else { call.end() };
            match step {
                Step::Join | Step::Leave => self.add_collective(moment, step, index),
                _ => self.add_message(moment, step, index),
            }
        }
        self.at(call.end()).put(event::LEAVE, [Id(site.region)]);
    }

    #[inline]
    fn add_message(&mut self, moment: u64, step: Step, index: u32) {
        let trace = self.trace;
        let message = trace.timeline.messages[index as usize];
        let is_sender = matches!(step, Step::Send | Step::Sent);
        let request = Number(3 * u64::from(index) + u64::from(is_sender));
        let peer = Id(rank_of(trace.timeline, if is_sender { message.post } else { message.send }));
        let [communicator, tag] = [trace.traffic.copies[index as usize], message.tag as u32].map(Id);
        let bytes = Number(message.bytes);
        let records = self.at(moment);
        match step {
            Step::Post => records.put(event::IRECV_REQUEST, [request]),
            Step::Sent => records.put(event::ISEND_COMPLETE, [request]),
            Step::Send if message.sent == message.send => {
                records.put(event::SEND, [peer, communicator, tag, bytes])
            }
            Step::Send => records.put(event::ISEND, [peer, communicator, tag, bytes, request]),
            _ if message.post == message.received => {
                records.put(event::RECV, [peer, communicator, tag, bytes])
            }
            _ => records.put(event::IRECV, [peer, communicator, tag, bytes, request]),
        };
    }

    fn add_collective(&mut self, moment: u64, step: Step, index: u32) {
        let trace = self.trace;
        let part = &trace.timeline.parts[index as usize];
        let request = Number(3 * u64::from(index) + 2);
        let is_blocking = part.call == part.done;
        let records = self.at(moment);
        if step == Step::Join {
            match is_blocking {
                true => records.put(event::COLLECTIVE_BEGIN, []),
                false => records.put(event::COLLECTIVE_REQUEST, [request]),
            };
            return;
        }
        let collective = &trace.timeline.collectives[part.collective as usize];
        let (number, _, ranks) =
            trace.traffic.communicators.get_full(&collective.communicator).expect("all have one");
        let communicator = Id(trace.traffic.worlds + number as u32);
        let root = trace.roots[part.collective as usize].and_then(|root| ranks.binary_search(&root).ok());
        let root = Id(root.map_or(UNDEFINED, |root| root as u32));
        let site = trace.sites[trace.timeline.call(part.call).site().index()];
        let operation = Byte(site.map_or(CREATE_HANDLE, |site| site.operation));
        let only_receives = collective.kind == Kind::FromRoot && !part.is_root;
        let [sent, received] = if only_receives { [0, part.bytes] } else { [part.bytes, 0] }.map(Number);
        match is_blocking {
            true => records.put(event::COLLECTIVE_END, [operation, communicator, root, sent, received]),
            false => records
                .put(event::COLLECTIVE_COMPLETE, [operation, communicator, root, sent, received, request]),
        };
    }
}

pub fn of_lane(trace: &Otf2, lane: &Lane, records: Records) -> Records {
    let mut events = Events {
        trace,
        lane,
        records,
        now: 0,
        spans: &lane.regions,
        open: Vec::new(),
        counts: vec![0; trace.counters.len()],
    };
    // A rank that was left out of the trace has only a sample of its bursts.
    if lane.calls.is_empty() && !lane.bursts.is_empty() {
        return events.records;
    }
    events.switch(lane.start, codes::MEASUREMENT_ON);
    for (id, &call) in (lane.first..).zip(&lane.calls) {
        events.add_call(call, trace.traffic.operations.of_call(id));
    }
    events.mark_regions_until(u64::MAX);
    events.add_counts(lane.end);
    events.switch(lane.end, codes::MEASUREMENT_OFF);
    events.records
}
