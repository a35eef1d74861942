//! Merges the threads' raw events by time, and encodes them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;
use std::ops::Range;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use rankscope_format::events::{Event, Events, SHORTEST_BURST};
use rankscope_format::records::{Problem, Record};

use super::ring::{Raw, Ring};
use super::{is_tracing, set_tracing};
use crate::calls::Caller;
use crate::clock::Scale;
use crate::process::Process;
use crate::thread::Thread;

/// With no trace, a burst keeps at most this many of its samples, and a program with no MPI keeps
/// this many at each of ever wider spacings.
const SAMPLES_IN_BURST: usize = 8;
const SAMPLES_AT_A_SPACING: u64 = 20_000;
const MAX_HELD: usize = 512;

/// Failed polls in a row.
struct Polls {
    caller: Caller,
    end: u64,
    inside: u64,
    count: u32,
}

#[derive(Clone, Copy)]
struct Sample {
    thread: u32,
    at: u64,
    stack: u32,
    weight: u64,
}

#[derive(Default)]
pub struct Encoder {
    events: Events,
    thread: Option<u32>,
    polls: Option<Polls>,
    from: Option<(Caller, u64)>,
    /// Samples that wait to learn whether their burst is recorded.
    held: Vec<Sample>,
    samples_seen: u64,
    /// Handles lie close together, so only how they differ from this one is stored.
    first_request: Option<u64>,
    communicators: usize,
    /// Set once the process has joined an MPI job: its thread there, and how many ranks share the limit.
    pub job: Option<(u32, u64)>,
    bytes: u64,
}

/// A thread's events that were published before a drain began.
pub struct Waiting<'a>(&'a Thread, &'a Ring, Range<usize>);

impl Waiting<'_> {
    pub fn of(thread: &Thread) -> Option<Waiting<'_>> {
        thread.timeline.ring.get().map(|ring| Waiting(thread, ring, ring.waiting()))
    }

    /// A group that overflowed its ring has no end yet, and goes at once.
    fn next_moment(&self) -> Option<u64> {
        // SAFETY: the places are waiting.
        (!self.2.is_empty())
            .then(|| self.2.clone().find_map(|at| unsafe { self.1.get(at) }.moment()).unwrap_or(0))
    }
}

/// Turns ticks into nanoseconds since the collector started.
#[derive(Clone, Copy)]
struct Clock(u64, Scale);

impl Clock {
    fn of(process: &Process, scale: Scale) -> Clock {
        Clock(process.origin.ticks, scale)
    }

    #[inline(always)]
    fn at(self, tick: u64) -> u64 {
        self.1.nanoseconds(tick.saturating_sub(self.0))
    }
}

/// Thins samples to every `step`th, which takes the weight of those before it.
fn thinned(samples: &[Sample], step: usize) -> Vec<Sample> {
    samples
        .chunks(step.max(1))
        .map(|run| Sample { weight: run.iter().map(|sample| sample.weight).sum(), ..run[run.len() - 1] })
        .collect()
}

impl Encoder {
    fn switch_to(&mut self, thread: u32) {
        if self.thread.replace(thread) != Some(thread) {
            self.events.push(Event::Thread(thread), [0; 2]);
        }
    }

    fn push_sample(&mut self, Sample { thread, at, stack, weight }: Sample) {
        self.switch_to(thread);
        self.events.push(Event::Sample { stack, weight: weight / 1000 }, [at, 0]);
    }

    pub fn sample(&mut self, thread: &Thread, tick: u64, stack: u32, weight: u64, scale: Scale) {
        let sample =
            Sample { thread: thread.index, at: Clock::of(thread.process, scale).at(tick), stack, weight };
        match self.job {
            _ if thread.process.settings.sample_on.is_some() || !thread.process.is_marked() => {}
            _ if is_tracing() => self.push_sample(sample),
            Some((main, _)) if main == thread.index => {
                self.held.push(sample);
                if self.held.len() == MAX_HELD {
                    self.held = thinned(&self.held, 2);
                }
            }
            None if thread.index == 0 => {
                let spacing = 1 << (self.samples_seen / SAMPLES_AT_A_SPACING + 1).ilog2();
                self.samples_seen += 1;
                if self.samples_seen.is_multiple_of(spacing) {
                    self.push_sample(Sample { weight: weight * spacing, ..sample });
                }
            }
            _ => {}
        }
    }

    /// Takes the groups that ended by the tick `until`, read before `waiting` was. So if one
    /// thread's call completes a request of another's, that other call has been taken before it.
    pub fn drain(
        &mut self,
        mut waiting: Vec<Waiting>,
        until: u64,
        scale: Scale,
        mut site: impl FnMut(Caller) -> u32,
    ) {
        let mut order: BinaryHeap<_> = waiting
            .iter()
            .enumerate()
            .filter_map(|(index, one)| Some(Reverse((one.next_moment()?, index))))
            .collect();
        while let Some(Reverse((_, index))) = order.pop().filter(|next| next.0.0 <= until) {
            let (one, turn_ends) =
                (&mut waiting[index], order.peek().map_or(until, |next| next.0.0.min(until)));
            let clock = Clock::of(one.0.process, scale);
            self.switch_to(one.0.index);
            if order.is_empty() {
                // With no other thread to take turns with, the last group to take is found from the end.
                // SAFETY: the places are waiting.
                let raw = |at| unsafe { one.1.get(at) };
                let last = one.2.clone().rfind(|&at| raw(at).moment().is_some_and(|moment| moment <= until));
                let end = last.map_or(one.2.start, |last| last + 1);
                (one.2.start..end).for_each(
                    #[inline(always)]
                    |at| self.encode(raw(at), clock, &mut site),
                );
                one.2.start = end;
            }
            while one.next_moment().is_some_and(|moment| moment <= turn_ends) {
                for at in one.2.by_ref() {
                    // SAFETY: the place is waiting.
                    let raw = unsafe { one.1.get(at) };
                    self.encode(raw, clock, &mut site);
                    if raw.moment().is_some() {
                        break;
                    }
                }
            }
            self.end_polls(&mut site);
            one.1.release(one.2.start);
            order.extend(one.next_moment().map(|moment| Reverse((moment, index))));
        }
    }

    fn end_polls(&mut self, site: &mut impl FnMut(Caller) -> u32) {
        if let Some(Polls { caller, end, inside, count }) = self.polls.take() {
            self.events.push(Event::Call { site: site(caller), failed_polls: count }, [end - inside, end]);
        }
    }

    #[inline(always)]
    fn encode(&mut self, raw: Raw, clock: Clock, site: &mut impl FnMut(Caller) -> u32) {
        if let Raw::Poll(caller, moments) = raw {
            let [begin, end] = moments.map(|tick| clock.at(tick));
            if self.polls.as_ref().is_some_and(|polls| begin.wrapping_sub(polls.end) >= SHORTEST_BURST) {
                self.end_polls(site);
            }
            let polls = self.polls.get_or_insert(Polls { caller, end, inside: 0, count: 0 });
            (polls.end, polls.inside, polls.count) =
                (end, polls.inside + end.saturating_sub(begin), polls.count + 1);
            return;
        }
        if self.polls.is_some() {
            self.end_polls(site);
        }
        let (event, moments) = match raw {
            // These two are nearly all, and each gets a copy of `push` that is cut down to it.
            Raw::Operation(operation) => {
                let shortened = operation.map_requests(|handle| match handle {
                    0 => 0,
                    _ => (handle ^ *self.first_request.get_or_insert(handle)).wrapping_add(1),
                });
                return self.events.push(Event::Operation(shortened), [0; 2]);
            }
            Raw::Call(caller, [begin, end]) | Raw::Poll(caller, [begin, end]) => {
                return self.events.push(
                    Event::Call { site: site(caller), failed_polls: 0 },
                    [clock.at(begin), clock.at(end)],
                );
            }
            Raw::Count(count) => (Event::Count(count), [0; 2]),
            Raw::Hidden(_) => (Event::Hidden, [0; 2]),
            Raw::Window(open, at) => (if open { Event::Open } else { Event::Close }, [clock.at(at), 0]),
            Raw::From(caller, skipped) => return self.from = Some((caller, clock.1.nanoseconds(skipped))),
            Raw::Burst(to, moments) => {
                let ([begin, end], (from, skipped)) =
                    (moments.map(|tick| clock.at(tick)), self.from.take().unwrap_or((to, 0)));
                let earlier = self.held.partition_point(|sample| sample.at <= end);
                let inside: Vec<Sample> =
                    self.held.drain(..earlier).filter(|sample| sample.at >= begin).collect();
                thinned(&inside, inside.len().div_ceil(SAMPLES_IN_BURST))
                    .into_iter()
                    .for_each(|sample| self.push_sample(sample));
                (Event::Burst { from: site(from), to: site(to), skipped }, [begin, end])
            }
            Raw::Region(node, begins, at) => {
                // SAFETY: a thread's nodes outlive its ring's contents. The recorder has given this one an id.
                let region = unsafe { &*node }.id.load(Relaxed) - 1;
                (if begins { Event::Begin(region) } else { Event::End(region) }, [clock.at(at), 0])
            }
        };
        self.events.push(event, moments);
    }

    /// Has `write` store what was encoded since the last time, and say how many bytes that took.
    pub fn flush(&mut self, process: &Process, write: impl FnOnce(&Record) -> usize) {
        if self.events.is_empty() {
            return;
        }
        let mut events = take(&mut self.events);
        let all = process.timeline.communicators.lock().unwrap_or_else(PoisonError::into_inner);
        events.communicators = all[std::mem::replace(&mut self.communicators, all.len())..].to_vec();
        drop(all);
        (events.origin, events.traced, self.thread) = (process.origin.nanoseconds, is_tracing(), None);
        let record = Record::Events(events);
        self.bytes += write(&record) as u64;
        if let Record::Events(events) = record {
            self.events = events;
            self.events.clear();
        }
        let sharers = self.job.map_or(1, |job| job.1.max(1));
        if is_tracing()
            && process.settings.trace.as_ref().is_some_and(|trace| self.bytes >= trace.limit / sharers)
        {
            set_tracing(false);
            crate::problems::note(Problem::TraceLimit);
        }
    }
}
