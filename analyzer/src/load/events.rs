//! One writer's events, as lanes and as the ends of messages and collectives.

use std::collections::VecDeque;
use std::sync::Arc;

use rankscope_format::events::{Communicator, Event, Events, LONG_BURST, Operation, SHORTEST_BURST};
use rankscope_format::records::{MpiStatus, Sample, Status};
use rustc_hash::FxHashMap;

use super::matching::{Ends, Receive};
use crate::model::timeline::{
    Burst, Call, LATEST, Landmark, Lane, Message, NO_CALL, Part, Span, TimedSample,
};
use crate::model::{Renumbering, StackId};

/// An operation that has not completed: its list in `Ends`, and its place there.
#[derive(Clone, Copy)]
enum Open {
    Send(usize, usize),
    Receive(usize, usize),
    Collective(usize, usize),
}

#[derive(Default)]
struct Thread {
    lane: Lane,
    /// These wait for the call or burst that they belong to.
    operations: Vec<Operation>,
    counts: Vec<u64>,
    regions: Vec<(u32, u64)>,
    /// How many of the lane's bursts have their weights.
    weighed: usize,
    skipped: u64,
    /// The lane's last call is polls that failed.
    is_polling: bool,
}

/// Calls are numbered in the order of their ends over all threads, until `finish`.
#[derive(Default)]
pub struct Recorded {
    pub origin: u64,
    pub traced: bool,

    pub lanes: Vec<Lane>,
    pub ends: Ends,
    /// The events that come next lie outside the chosen stretch, and only keep messages matched.
    pub is_hidden: bool,
    /// The stretch's first moment and its last.
    first: u64,
    last: Option<u64>,
    threads: indexmap::IndexMap<u32, Thread>,
    current: usize,
    communicators: Vec<Communicator>,
    /// The requests' operations, oldest first, since a handle may be shared or reused early. Each has
    /// the number of the call that began it.
    requests: FxHashMap<u64, VecDeque<(u64, Open)>>,
    serial: u64,
    calls: u32,
    /// For each run of calls on one thread: its first number, the thread's index, and the place there.
    runs: Vec<(u32, usize, u32)>,
    /// The thread that opened the measured part, when it did, and when that was last closed.
    main: Option<usize>,
    opened: u64,
    closed: Option<u64>,
    latest: u64,
    /// The trace reached its limit.
    is_cut: bool,
}

pub trait Names {
    fn stack(&mut self, id: u32) -> StackId;
    fn gap(&mut self) -> StackId;
    fn edge(&mut self, name: &str) -> StackId;
    fn region(&mut self, id: u32) -> Arc<str>;
}

fn timed(at: u64, stack: StackId, weight: u64) -> TimedSample {
    TimedSample { at, stack, weight: weight.min(1 << 30) * Sample::TIME_UNIT.0 }
}

impl Recorded {
    /// `None` if the record is malformed.
    pub fn add(&mut self, events: &Events, names: &mut impl Names) -> Option<()> {
        // Tracing stops for good at the limit. It also stops as MPI starts, on a rank that is not to be traced.
        self.is_cut |= self.traced && !events.traced && self.main.is_some();
        if self.is_cut {
            return Some(());
        }
        self.origin = events.origin.min(1 << 61);
        self.traced = events.traced;
        self.communicators.extend(&events.communicators);
        for item in events.iter() {
            let (event, [begin, end]) = item?;
            if begin.max(end) > LATEST / 2 || self.calls >= NO_CALL - 1 {
                return None;
            }
            self.latest = self.latest.max(begin).max(end);
            if let Event::Thread(number) = event {
                let entry = self.threads.entry(number);
                self.current = entry.index();
                entry.or_default().lane.thread = number;
                continue;
            }
            let (_, thread) = self.threads.get_index_mut(self.current)?;
            match event {
                Event::Thread(_) => {}
                Event::Operation(operation) => thread.operations.push(operation),
                Event::Count(count) => thread.counts.push(count),
                Event::Hidden => self.apply_operations(NO_CALL)?,
                Event::Call { .. } | Event::Burst { .. } if self.is_hidden => {
                    thread.counts.clear();
                    self.apply_operations(NO_CALL)?;
                }
                Event::Landmark { .. } | Event::Sample { .. } | Event::Blocked { .. } if self.is_hidden => {}
                Event::Call { site, failed_polls } => {
                    if failed_polls > 0 {
                        let (count, time) = thread.lane.failed_polls;
                        thread.lane.failed_polls =
                            (count + u64::from(failed_polls), (time + end.saturating_sub(begin)).min(LATEST));
                    }
                    let site = names.stack(site);
                    let is_latest = self.runs.last().is_some_and(|run| run.1 == self.current);
                    let call = match is_latest && thread.polls_on(begin, end, site) {
                        true => self.calls - 1,
                        false => self.push_call(self.current, begin, end, site),
                    };
                    self.threads[self.current].is_polling = failed_polls > 0;
                    self.apply_operations(call)?;
                }
                Event::Burst { from, to, skipped } => {
                    thread.push_burst(begin, end, (names.stack(from), names.stack(to)), skipped)
                }
                Event::Landmark { from, to } => thread
                    .lane
                    .landmarks
                    .push(Landmark { begin, sites: (names.stack(from), names.stack(to)) }),
                Event::Sample { stack, weight } => {
                    thread.lane.samples.push(timed(begin, names.stack(stack), weight))
                }
                Event::Blocked { stack, weight } => {
                    thread.lane.blocked.push(timed(begin, names.stack(stack), weight))
                }
                Event::Begin(region) => thread.regions.push((region, begin)),
                Event::End(region) => {
                    if let Some(at) = thread.regions.iter().rposition(|open| open.0 == region) {
                        thread.lane.regions.push(Span {
                            begin: thread.regions.remove(at).1.min(begin),
                            end: begin,
                            region: names.region(region),
                        });
                    }
                }
                Event::Close => {
                    thread.take_counts(begin);
                    self.closed = Some(begin);
                }
                Event::Open => match (self.main, self.closed.take()) {
                    (None, _) => {
                        self.main = Some(self.current);
                        self.opened = begin;
                        thread.lane.start = begin;
                    }
                    (Some(main), Some(closed)) if !self.is_hidden => {
                        self.threads[main].lane.resumed.push(begin);
                        events.traced.then(|| self.push_call(main, closed, begin, names.gap()));
                    }
                    _ => {}
                },
            }
        }
        Some(())
    }

    fn push_call(&mut self, index: usize, begin: u64, end: u64, site: StackId) -> u32 {
        let thread = &mut self.threads[index];
        // A call that a callback made ends first, so the outer one keeps only what follows.
        let begin = begin.max(thread.lane.calls.last().map_or(thread.lane.start, |call| call.end()));
        if self.runs.last().is_none_or(|run| run.1 != index) {
            self.runs.push((self.calls, index, thread.lane.calls.len() as u32));
        }
        thread.lane.calls.push(Call::new(begin, end, site));
        thread.take_counts(begin);
        self.calls += 1;
        self.calls - 1
    }

    fn apply_operations(&mut self, call: u32) -> Option<()> {
        let mut operations = std::mem::take(&mut self.threads[self.current].operations);
        self.serial += 1;
        operations.drain(..).try_for_each(|operation| self.apply(operation, call))?;
        self.threads[self.current].operations = operations;
        Some(())
    }

    fn apply(&mut self, operation: Operation, call: u32) -> Option<()> {
        let ends = &mut self.ends;
        let communicator = |index: u32| self.communicators.get(index as usize).copied();
        let done = |request| if request == 0 { call } else { NO_CALL };
        let (request, open) = match operation {
            Operation::Send { comm, to, tag, bytes, request } => {
                let comm = communicator(comm)?;
                let message =
                    Message { send: call, sent: done(request), post: NO_CALL, received: NO_CALL, bytes, tag };
                let (list, at) = Ends::push(&mut ends.sends, (comm.id, comm.rank, to), message);
                (request, Open::Send(list, at))
            }
            Operation::Post { comm, source, tag, request } => {
                let (list, at) = Ends::push(
                    &mut ends.receives,
                    communicator(comm)?.id,
                    Receive { post: call, received: done(request), source, tag },
                );
                (request, Open::Receive(list, at))
            }
            Operation::Collective { comm, is_root, bytes, request } => {
                let comm = communicator(comm)?;
                let (list, at) = Ends::push(
                    &mut ends.collectives,
                    (comm.id, comm.size),
                    Part { call, done: done(request), is_root, bytes, collective: 0 },
                );
                (request, Open::Collective(list, at))
            }
            Operation::Peek { comm, source, tag } => {
                let id = communicator(comm)?.id;
                ends.peeks.push((
                    id,
                    ends.receives.get(&id).map_or(0, Vec::len),
                    Receive { post: call, received: call, source, tag },
                ));
                return Some(());
            }
            Operation::Renamed(old, new) => {
                let moved = self.requests.remove(&old).unwrap_or_default();
                self.requests.entry(new).or_default().extend(moved);
                return Some(());
            }
            Operation::Received { request, .. }
            | Operation::Done(request)
            | Operation::Freed(request)
            | Operation::Dropped(request) => {
                self.complete(request, operation, call);
                return Some(());
            }
        };
        if request != 0 {
            self.requests.entry(request).or_default().push_back((self.serial, open));
        }
        Some(())
    }

    fn complete(&mut self, request: u64, how: Operation, call: u32) {
        let Some(queue) = self.requests.get_mut(&request) else { return };
        let began = queue.front().map(|open| open.0);
        let call = if matches!(how, Operation::Freed(_)) { NO_CALL } else { call };
        // `MPI_Isendrecv` has two operations to a request.
        while let Some((_, open)) = queue.pop_front_if(|open| Some(open.0) == began) {
            match (open, how) {
                (Open::Send(list, at), Operation::Dropped(_)) => self.ends.sends[list][at].tag = -1,
                (Open::Send(list, at), _) => self.ends.sends[list][at].sent = call,
                (Open::Collective(list, at), _) => self.ends.collectives[list][at].done = call,
                (Open::Receive(list, at), _) => {
                    let receive = &mut self.ends.receives[list][at];
                    receive.received = call;
                    match how {
                        Operation::Received { source, tag, .. } => {
                            receive.source = source;
                            receive.tag = tag;
                        }
                        Operation::Dropped(_) => receive.source = -1,
                        _ => {}
                    }
                }
            }
        }
    }

    /// That of a checkpoint.
    fn moment_of(&self, elapsed: u64, mpi: Option<&MpiStatus>) -> u64 {
        // The first is late for a trace that began at a mark, and the second by the process's start-up.
        let since_init = mpi.map(|mpi| self.opened.saturating_add(mpi.measured).saturating_add(mpi.paused));
        let is_measured = self.main.is_some() && mpi.is_some_and(|mpi| mpi.finalize.is_none());
        since_init.filter(|_| is_measured).map_or(elapsed, |moment| moment.min(elapsed)).min(LATEST / 2)
    }

    /// The chosen stretch begins with this checkpoint.
    pub fn start_at(&mut self, status: &Status) {
        self.first = self.moment_of(status.elapsed, status.mpi.as_ref());
        for thread in self.threads.values_mut() {
            thread.lane.start = thread.lane.start.max(self.first);
        }
    }

    pub fn end_at(&mut self, status: &Status) {
        let last = self.moment_of(status.elapsed, status.mpi.as_ref());
        self.closed = self.closed.filter(|&closed| closed <= last);
        self.last = status.end.is_none().then_some(last);
    }

    /// Adds the call that the main thread was still in at its last checkpoint.
    pub fn add_open_call(&mut self, site: StackId, elapsed: u64, mpi: &MpiStatus) {
        if let (Some(main), Some(length), None, true) =
            (self.main, mpi.in_call, self.closed, self.traced && !self.is_cut)
        {
            let end = self.moment_of(elapsed, Some(mpi));
            self.push_call(main, end.saturating_sub(length), end, site);
        }
    }

    /// Makes the lanes, and numbers the calls through them in turn.
    pub fn finish(&mut self, names: &mut impl Names) {
        let main = self.main.or(self.threads.get_index_of(&0));
        let end = self.closed.or(self.last).unwrap_or(self.latest);
        let mut first = 0;
        for (index, (_, mut thread)) in std::mem::take(&mut self.threads).into_iter().enumerate() {
            thread.weigh();
            let mut lane = thread.lane;
            lane.regions.extend(thread.regions.into_iter().map(|(region, begin)| Span {
                begin,
                end: self.latest,
                region: names.region(region),
            }));
            for span in &mut lane.regions {
                span.begin = span.begin.max(self.first);
                span.end = span.end.min(self.last.unwrap_or(LATEST));
            }
            lane.regions.retain(|span| span.begin <= span.end);
            lane.regions.sort_by_key(|span| (span.begin, std::cmp::Reverse(span.end)));
            lane.samples.sort_by_key(|sample| sample.at);
            lane.blocked.sort_by_key(|sample| sample.at);
            lane.is_main = Some(index) == main;
            if !lane.is_main {
                lane.start = lane.calls.first().map_or(0, |call| call.begin());
            } else if self.traced && self.main.is_some() {
                lane.edges = [Some(names.edge("(start)")), self.closed.map(|_| names.edge("(end)"))];
            }
            lane.end = lane.calls.last().map_or(lane.start, |call| call.end()).max(if lane.is_main {
                end
            } else {
                0
            });
            lane.first = first;
            first += lane.calls.len() as u32;
            lane.calls.shrink_to_fit();
            self.lanes.push(lane);
        }
        let runs = std::mem::take(&mut self.runs);
        let lanes = &self.lanes;
        if runs.len() > 1 {
            self.ends.renumber(|call| {
                let (number, lane, at) = runs[runs.partition_point(|run| run.0 <= call) - 1];
                lanes[lane].first + at + (call - number)
            });
        }
        (self.requests, self.communicators) = Default::default();
    }

    pub fn renumber(&mut self, ids: &Renumbering) {
        for lane in &mut self.lanes {
            for call in lane.calls.iter_mut() {
                *call = Call::new(call.begin(), call.end(), ids.stack(call.site()));
            }
            for burst in lane.bursts.iter_mut() {
                burst.sites = (ids.stack(burst.sites.0), ids.stack(burst.sites.1));
            }
            for landmark in lane.landmarks.iter_mut() {
                landmark.sites = (ids.stack(landmark.sites.0), ids.stack(landmark.sites.1));
            }
            lane.edges = lane.edges.map(|site| site.map(|site| ids.stack(site)));
            for sample in lane.samples.iter_mut().chain(&mut lane.blocked) {
                sample.stack = ids.stack(sample.stack);
            }
        }
    }
}

impl Thread {
    /// A loop that does nothing but poll is one call, with the poll that ends it, so that it reads as a wait.
    /// Returns whether this call has become part of the last.
    fn polls_on(&mut self, begin: u64, end: u64, site: StackId) -> bool {
        let is_polling = self.is_polling;
        let length = end.saturating_sub(begin);
        let goes_on = |last: &&mut Call| {
            is_polling
                && last.site() == site
                && end >= last.end() + length
                && begin - last.end() <= 2 * length + last.duration() / 10 + SHORTEST_BURST
        };
        let last = self.lane.calls.last_mut().filter(goes_on);
        last.map(|last| *last = Call::new(end - length - last.duration(), end, site)).is_some()
    }

    #[inline]
    fn take_counts(&mut self, end: u64) {
        let lane = &mut self.lane;
        if !self.counts.is_empty()
            && lane.counts.len() == lane.counted.len() * self.counts.len()
            && lane.counted.last() < Some(&end)
        {
            lane.counted.push(end);
            lane.counts.extend(&self.counts);
        }
        self.counts.clear();
    }

    fn push_burst(&mut self, begin: u64, end: u64, sites: (StackId, StackId), skipped: u64) {
        let begin = begin.max(self.lane.bursts.last().map_or(self.lane.start, |burst| burst.end));
        let end = end.max(begin);
        self.skipped = self.skipped.saturating_add(skipped).min(LATEST);
        if self.skipped > 0 && end - begin < LONG_BURST {
            self.weigh();
        }
        self.lane.bursts.extend((begin < end).then_some(Burst {
            begin,
            end,
            sites,
            weight: 1.0,
            after_gap: skipped > 0,
        }));
        self.take_counts(end);
    }

    /// The short bursts of a window stand for those left out after it.
    fn weigh(&mut self) {
        let first = std::mem::replace(&mut self.weighed, self.lane.bursts.len());
        let mut window: Vec<&mut Burst> = self.lane.bursts[first..]
            .iter_mut()
            .filter(|burst| burst.end - burst.begin < LONG_BURST)
            .collect();
        let recorded: u64 = window.iter().map(|burst| burst.end - burst.begin).sum();
        let weight = 1.0 + std::mem::take(&mut self.skipped) as f32 / recorded.max(1) as f32;
        for burst in window.iter_mut() {
            burst.weight = weight;
        }
    }
}
