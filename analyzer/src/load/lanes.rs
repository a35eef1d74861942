//! One thread's lane, as its events are decoded.

use rankscope_format::events::{LONG_BURST, Operation, SHORTEST_BURST};

use crate::model::StackId;
use crate::model::timeline::{Burst, Call, LATEST, Lane, TimedSample};

#[derive(Default)]
pub struct Thread {
    pub lane: Lane,
    /// These wait for the call or burst that they belong to.
    pub operations: Vec<Operation>,
    pub counts: Vec<u64>,
    /// Those that are open, each with its begin.
    pub regions: Vec<(u32, u64)>,
    /// How many of the lane's bursts have their weights.
    weighed: usize,
    skipped: u64,
    /// The lane's last call is polls that failed.
    is_polling: bool,
}

impl Thread {
    /// A loop that does nothing but poll is one call, with the poll that ends it, so that it reads as a wait.
    /// Returns whether this call has become part of the last.
    #[inline]
    pub fn polls_on(&mut self, begin: u64, end: u64, site: StackId) -> bool {
        if !self.is_polling || self.lane.calls.len() <= self.lane.carried.len() {
            return false;
        }
        let length = end.saturating_sub(begin);
        let goes_on = |last: &&mut Call| {
            last.site() == site
                && end >= last.end() + length
                && begin - last.end() <= 2 * length + last.duration() / 10 + SHORTEST_BURST
        };
        let last = self.lane.calls.last_mut().filter(goes_on);
        last.map(|last| *last = Call::new(end - length - last.duration(), end, site)).is_some()
    }

    #[inline]
    pub fn take_counts(&mut self, end: u64) {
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

    pub fn push_burst(&mut self, begin: u64, end: u64, sites: (StackId, StackId), skipped: u64) {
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
    pub fn weigh(&mut self) {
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

    #[inline]
    pub fn note_polls(&mut self, failed: u32, time: u64) {
        self.is_polling = failed > 0;
        if self.is_polling {
            let (count, before) = self.lane.failed_polls;
            self.lane.failed_polls = (count + u64::from(failed), (before + time).min(LATEST));
        }
    }

    /// Goes on from a lane that was in a window, with only some of its calls.
    pub fn carry_over(&mut self, old: &Lane, is_kept: &[bool]) {
        let &Lane { thread, is_main, .. } = old;
        let past = old.fresh().end;
        let start = past.checked_sub(1).map_or(old.start, |last| old.calls[last].end());
        let mut calls = Vec::with_capacity(old.calls.len());
        calls.extend(old.calls.iter().zip(is_kept).filter(|(_, is_kept)| **is_kept).map(|(&call, _)| call));
        // A thread that makes no calls neither waits nor is waited for.
        let is_needed = |sample: &TimedSample| sample.at >= start && (is_main || !calls.is_empty());
        let [samples, blocked] =
            [&old.samples, &old.blocked].map(|timed| timed.iter().copied().filter(is_needed).collect());
        let carried = (0..past as u32).filter(|&place| is_kept[place as usize]).collect();
        self.lane = Lane { thread, is_main, start, calls, samples, blocked, carried, ..Lane::default() };
    }
}
