//! Decodes one writer's events into lanes, as many at a time as are asked for.

use std::fs::File;

use indexmap::IndexMap;
use rankscope_format::events::{Cursor, Event, Events};
use rankscope_format::records::{End, Sample};

use super::ends::{Ends, PENDING};
use super::lanes::Thread;
use super::recording::{Edge, Marks, Recording};
use crate::model::StackId;
use crate::model::timeline::{Call, LATEST, Landmark, Lane, NO_CALL, Reading, Span, TimedSample};

/// So many calls in a row were on one thread.
#[derive(Clone, Copy)]
struct Row {
    first_number: u32,
    thread: usize,
    /// That of the first among the thread's calls.
    place: u32,
}

/// Calls are numbered in the order of their ends over all threads. `lend` numbers them through the lanes in turn.
pub struct Decoder<'a> {
    recording: &'a Recording,
    marks: Marks,
    pub rank: u32,
    /// On its host's clock, the moment from which its times count.
    pub origin: u64,
    pub traced: bool,
    pub is_malformed: bool,
    pub ends: Ends,
    /// Where only the calls are wanted, and not what they do.
    pub skips_operations: bool,
    /// For how many more of its tasks' events there is room. `None` once there were too many.
    pub room_for_tasks: Option<usize>,
    /// What puts its moments on the job's clock.
    pub shift: i64,
    pub next_chunk: usize,
    chunk: Option<(Events, Cursor)>,
    has_ended: bool,
    /// The trace reached its limit.
    is_cut: bool,
    pub threads: IndexMap<u32, Thread>,
    current: usize,
    /// How many the lanes hold, and how many hidden ones there have been.
    pub calls: u32,
    hidden_calls: u64,
    rows: Vec<Row>,
    /// The thread that opened the measured part, when it did, and when that was last closed. These and the next two
    /// are without the shift.
    main: Option<usize>,
    opened: u64,
    closed: Option<u64>,
    latest: u64,
    /// That of the chosen stretch.
    first_moment: u64,
}

fn timed(at: u64, stack: StackId, weight: u64) -> TimedSample {
    TimedSample { at, stack, weight: weight.min(1 << 30) * Sample::TIME_UNIT.0 }
}

impl<'a> Decoder<'a> {
    pub fn new(rank: u32, recording: &'a Recording, marks: Marks) -> Decoder<'a> {
        Decoder {
            recording,
            marks,
            rank,
            origin: 0,
            traced: false,
            is_malformed: false,
            ends: Ends::default(),
            skips_operations: false,
            room_for_tasks: Some(0),
            shift: 0,
            next_chunk: 0,
            chunk: None,
            has_ended: false,
            is_cut: false,
            threads: IndexMap::new(),
            current: 0,
            calls: 0,
            hidden_calls: 0,
            rows: Vec::new(),
            main: None,
            opened: 0,
            closed: None,
            latest: 0,
            first_moment: 0,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// What it decodes next lies before the chosen stretch.
    pub fn is_before_stretch(&self) -> bool {
        !self.has_ended && self.next_chunk + usize::from(self.chunk.is_none()) <= self.recording.hidden
    }

    /// Goes on for up to so many hidden calls, and stops at the chosen stretch.
    pub fn pass_hidden(&mut self, most: u32) {
        let until = self.hidden_calls + u64::from(most);
        self.decode(self.recording.hidden, |decoder| decoder.hidden_calls >= until);
    }

    /// Goes on until the lanes hold so many calls.
    pub fn decode_up_to(&mut self, calls: u32) {
        self.decode(usize::MAX, |decoder| decoder.calls >= calls);
    }

    pub fn decode_one_chunk(&mut self) {
        self.decode(self.next_chunk + 1, |_| false);
    }

    /// Stops before the chunk `last`, or after a call at which it has enough.
    fn decode(&mut self, last: usize, has_enough: impl Fn(&Decoder) -> bool) {
        let mut file = None;
        while !self.has_ended && (self.chunk.is_some() || self.next_chunk < last) && !has_enough(self) {
            let Some((events, mut cursor)) = self.chunk.take().or_else(|| self.open_chunk(&mut file)) else {
                return self.end();
            };
            let is_hidden = self.next_chunk <= self.recording.hidden;
            while !events.is_at_end(&cursor) {
                let Some(was_call) =
                    events.read(&mut cursor).and_then(|(event, at)| self.take(event, at, is_hidden))
                else {
                    self.is_malformed = true;
                    return self.end();
                };
                if was_call && !events.is_at_end(&cursor) && has_enough(self) {
                    self.chunk = Some((events, cursor));
                    return;
                }
            }
        }
    }

    fn open_chunk(&mut self, file: &mut Option<File>) -> Option<(Events, Cursor)> {
        if self.next_chunk == self.recording.hidden {
            self.enter_stretch();
        }
        if self.next_chunk == self.recording.chunks.len() {
            return None;
        }
        let events = self.recording.read(self.next_chunk, file);
        self.is_malformed = events.is_none();
        self.next_chunk += 1;
        let events = events?;
        // Tracing stops for good at the limit. It also stops as MPI starts, on a rank that is not to be traced.
        if self.traced && !events.traced && self.main.is_some() {
            self.is_cut = true;
            return None;
        }
        self.origin = events.origin.min(1 << 61);
        self.traced = events.traced;
        self.ends.communicators.extend(&events.communicators);
        Some((events, Cursor::default()))
    }

    #[inline]
    fn stack(&self, id: u32) -> StackId {
        self.recording.stacks.get(id).copied().unwrap_or(self.marks.lost)
    }

    #[inline]
    fn shifted(&self, moment: u64) -> u64 {
        moment.saturating_add_signed(self.shift).min(LATEST)
    }

    /// Returns whether it was a call, or `None` if it is malformed.
    #[inline(always)]
    fn take(&mut self, event: Event, moments: [u64; 2], is_hidden: bool) -> Option<bool> {
        if let Event::Operation(operation) = event {
            if !self.skips_operations {
                self.threads.get_index_mut(self.current)?.1.operations.push(operation);
            }
            return Some(false);
        }
        let latest = moments[0].max(moments[1]);
        if latest > LATEST / 2 || self.calls >= PENDING - 1 {
            return None;
        }
        self.latest = self.latest.max(latest);
        if let Event::Thread(number) = event {
            let entry = self.threads.entry(number);
            self.current = entry.index();
            entry.or_default().lane.thread = number;
            return Some(false);
        }
        self.threads.get_index(self.current)?;
        let call = match event {
            Event::Call { site, failed_polls } if !is_hidden => self.add_call(site, failed_polls, moments),
            Event::Call { .. } | Event::Hidden => {
                self.threads[self.current].counts.clear();
                self.hidden_calls += 1;
                NO_CALL
            }
            other => {
                self.take_other(other, moments, is_hidden);
                return Some(false);
            }
        };
        let operations = &mut self.threads[self.current].operations;
        self.ends.apply(operations, call)?;
        operations.clear();
        Some(true)
    }

    #[inline(always)]
    fn add_call(&mut self, site: u32, failed_polls: u32, moments: [u64; 2]) -> u32 {
        let [begin, end] = moments.map(|moment| self.shifted(moment));
        let site = self.stack(site);
        let is_latest = self.rows.last().is_some_and(|row| row.thread == self.current);
        let thread = &mut self.threads[self.current];
        let is_part_of_last = is_latest && thread.polls_on(begin, end, site);
        thread.note_polls(failed_polls, end.saturating_sub(begin));
        if is_part_of_last { self.calls - 1 } else { self.push_call(self.current, begin, end, site) }
    }

    #[inline(always)]
    fn push_call(&mut self, index: usize, begin: u64, end: u64, site: StackId) -> u32 {
        let thread = &mut self.threads[index];
        // A call that a callback made ends first, so the outer one keeps only what follows.
        let begin = begin.max(thread.lane.end_of_calls());
        if self.rows.last().is_none_or(|row| row.thread != index) {
            self.rows.push(Row {
                first_number: self.calls,
                thread: index,
                place: thread.lane.calls.len() as u32,
            });
        }
        thread.lane.calls.push(Call::new(begin, end, site));
        thread.take_counts(begin);
        self.calls += 1;
        self.calls - 1
    }

    #[inline(never)]
    fn take_other(&mut self, event: Event, moments: [u64; 2], is_hidden: bool) {
        let [begin, end] = moments.map(|moment| self.shifted(moment));
        let (recording, lost) = (self.recording, self.marks.lost);
        let stack = |id| recording.stacks.get(id).copied().unwrap_or(lost);
        let thread = &mut self.threads[self.current];
        match event {
            Event::Count(count) => thread.counts.push(count),
            Event::Begin(region) => thread.regions.push((region, begin)),
            Event::End(id) => {
                if let Some(at) = thread.regions.iter().rposition(|open| open.0 == id) {
                    let span = Span {
                        begin: thread.regions.remove(at).1.min(begin),
                        end: begin,
                        region: recording.region(id),
                    };
                    thread.lane.regions.extend((!is_hidden).then_some(span));
                }
            }
            Event::Close => {
                thread.take_counts(begin);
                self.closed = Some(moments[0]);
            }
            Event::Open => self.open(moments[0], is_hidden),
            _ if is_hidden => thread.counts.clear(),
            Event::Burst { from, to, skipped } => {
                thread.push_burst(begin, end, (stack(from), stack(to)), skipped)
            }
            Event::Landmark { from, to } => {
                thread.lane.landmarks.push(Landmark { begin, sites: (stack(from), stack(to)) })
            }
            Event::Task(event) => {
                self.room_for_tasks = self.room_for_tasks.and_then(|room| room.checked_sub(1));
                thread.lane.task_events.extend(self.room_for_tasks.map(|_| (begin, event.map_site(stack))));
            }
            Event::Reading { over, instructions, cycles } => {
                thread.lane.readings.push(Reading { at: begin, over, instructions, cycles })
            }
            Event::Sample { stack: id, weight } => thread.lane.samples.push(timed(begin, stack(id), weight)),
            Event::Blocked { stack: id, weight } => thread.lane.blocked.push(timed(begin, stack(id), weight)),
            Event::Thread(_) | Event::Operation(_) | Event::Call { .. } | Event::Hidden => {}
        }
    }

    fn open(&mut self, moment: u64, is_hidden: bool) {
        let now = self.shifted(moment);
        match (self.main, self.closed.take()) {
            (None, _) => {
                self.main = Some(self.current);
                self.opened = moment;
                self.threads[self.current].lane.start = now;
                self.threads[self.current].lane.is_main = true;
            }
            (Some(main), Some(closed)) if !is_hidden => {
                self.threads[main].lane.resumed.push(now);
                if self.traced {
                    self.push_call(main, self.shifted(closed), now, self.marks.gap);
                }
            }
            _ => {}
        }
    }

    fn moment_of(&self, edge: &Edge) -> u64 {
        // The first is late for a trace that began at a mark, and the second by the process's start-up.
        let measuring = edge.mpi.as_ref().filter(|mpi| self.main.is_some() && mpi.finalize.is_none());
        let since_init =
            measuring.map(|mpi| self.opened.saturating_add(mpi.measured).saturating_add(mpi.paused));
        since_init.unwrap_or(u64::MAX).min(edge.elapsed).min(LATEST / 2)
    }

    fn enter_stretch(&mut self) {
        let Some(start) = &self.recording.start else { return };
        self.first_moment = self.moment_of(start);
        let first = self.shifted(self.first_moment);
        for thread in self.threads.values_mut() {
            thread.lane.start = thread.lane.start.max(first);
        }
    }

    /// Adds what was under way at the last checkpoint.
    fn end(&mut self) {
        self.has_ended = true;
        if let Some(edge) = self.recording.end.as_ref().filter(|_| !self.is_cut && !self.is_malformed) {
            let last = self.moment_of(edge);
            if self.recording.is_stretch && edge.end.is_none() {
                self.latest = last.max(self.first_moment);
            }
            let in_call = edge.mpi.as_ref().and_then(|mpi| mpi.in_call).zip(self.recording.open_call);
            let is_open =
                self.traced && self.closed.is_none() && matches!(edge.end, None | Some(End::Signal(_)));
            if let Some(((length, site), main)) = in_call.zip(self.main).filter(|_| is_open) {
                self.push_call(main, self.shifted(last.saturating_sub(length)), self.shifted(last), site);
            }
        }
        let latest = self.shifted(self.latest);
        for thread in self.threads.values_mut() {
            thread.weigh();
            let open = thread.regions.drain(..);
            thread.lane.regions.extend(open.map(|(id, begin)| Span {
                begin,
                end: latest,
                region: self.recording.region(id),
            }));
        }
    }

    /// Hands out the lanes as they are so far. Their `first` counts from the rank's first call.
    pub fn lend(&mut self) -> Vec<Lane> {
        let main = self.main.or(self.threads.get_index_of(&0));
        let first_moment = self.shifted(self.first_moment);
        let end = self.has_ended.then(|| self.shifted(self.closed.unwrap_or(self.latest)));
        let mut lanes: Vec<Lane> = Vec::new();
        for (index, thread) in self.threads.values_mut().enumerate() {
            let mut lane = std::mem::take(&mut thread.lane);
            for span in &mut lane.regions {
                span.begin = span.begin.max(first_moment).min(span.end);
            }
            lane.regions.sort_by_key(|span| (span.begin, std::cmp::Reverse(span.end)));
            lane.samples.sort_by_key(|sample| sample.at);
            lane.blocked.sort_by_key(|sample| sample.at);
            if self.room_for_tasks.is_none() {
                lane.has_too_many_tasks = true;
                lane.task_events = Vec::new();
            }
            lane.rank = self.rank;
            lane.is_main = Some(index) == main;
            if !lane.is_main {
                lane.start = lane.calls.first().map_or(0, |call| call.begin());
            } else if self.traced && self.main.is_some() {
                lane.edges = [Some(self.marks.start), self.closed.map(|_| self.marks.end)];
            }
            let last_call = lane.end_of_calls();
            lane.end = end.filter(|_| lane.is_main).unwrap_or(0).max(last_call);
            lane.first = lanes.last().map_or(0, |before| before.first + before.calls.len() as u32);
            lanes.push(lane);
        }
        let rows = std::mem::take(&mut self.rows);
        if rows.len() > 1 {
            self.ends.each_call(|call| {
                let row = rows[rows.partition_point(|row| row.first_number <= *call) - 1];
                *call = lanes[row.thread].first + row.place + (*call - row.first_number);
            });
        }
        lanes
    }

    /// Keeps of its lanes' calls those that a later window needs: the future, the last before that, and those that
    /// operations still refer to.
    pub fn take_back(&mut self, lanes: &[Lane]) {
        let mut is_kept = vec![false; lanes.iter().map(|lane| lane.calls.len()).sum()];
        self.ends.each_call(|call| is_kept[*call as usize] = true);
        let mut numbers = Vec::with_capacity(is_kept.len());
        self.calls = 0;
        for (index, (thread, lane)) in self.threads.values_mut().zip(lanes).enumerate() {
            let is_kept = &mut is_kept[numbers.len()..][..lane.calls.len()];
            is_kept[lane.fresh().end.saturating_sub(1)..].fill(true);
            if !is_kept.is_empty() {
                self.rows.push(Row { first_number: self.calls, thread: index, place: 0 });
            }
            for &is_kept in is_kept.iter() {
                numbers.push(self.calls);
                self.calls += u32::from(is_kept);
            }
            thread.carry_over(lane, is_kept);
        }
        self.ends.each_call(|call| *call = numbers[*call as usize]);
    }

    /// Calls have been taken out of the lanes, and no operation refers to any.
    pub fn forget_numbers(&mut self) {
        self.rows.drain(..self.rows.len().saturating_sub(1));
        self.calls = 1;
    }

    /// How many of the lanes' calls are there only because a window before has left them.
    pub fn carried(&self) -> u32 {
        self.threads.values().map(|thread| thread.lane.carried.len() as u32).sum()
    }
}
