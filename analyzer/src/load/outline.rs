//! What stands in memory for a trace that is too long to hold: each lane's totals, and a sample of its bursts.
//!
//! As in a run with no trace, the sample is rows of bursts from all over the run, and every long one between those.

use rankscope_format::events::{self, LONG_BURST, SHORTEST_BURST};

use super::events::Decoder;
use super::lanes::Thread;
use super::recording::Recording;
use crate::model::timeline::{Call, Kind, Lane, TimedSample};

/// The ranks that have bursts share about so many, in rows of so many at least.
const BURSTS: usize = 150_000;
const SHORTEST_ROW: usize = 1000;

/// One thread's outline so far.
#[derive(Default)]
struct Sketch {
    kept: Thread,
    /// The last call that was no local query.
    before: Option<Call>,
    left_in_row: usize,
    skipped: u64,
}

impl Sketch {
    /// Takes all calls out of a lane but its last, which the next poll may still change, unless the lane has ended.
    fn add(&mut self, lane: &mut Lane, kinds: &[Kind], has_ended: bool, has_bursts: bool) {
        let count = lane.calls.len().saturating_sub(usize::from(!has_ended));
        for index in 0..count {
            let call = lane.calls[index];
            let kind = kinds[call.site().index()];
            let left_out = &mut self.kept.lane.left_out;
            left_out.calls += 1;
            left_out.time += call.duration();
            left_out.gaps += if kind == Kind::Gap { call.duration() } else { 0 };
            if kind != Kind::Local
                && let Some(before) = self.before.replace(call)
                && call.begin() >= before.end() + SHORTEST_BURST
                && has_bursts
            {
                self.add_burst(lane, before, call);
            }
        }
        lane.calls.drain(..count);
        let is_needed =
            |sample: &TimedSample| has_bursts && self.before.is_none_or(|before| sample.at >= before.end());
        lane.samples.retain(is_needed);
        lane.blocked.retain(is_needed);
        let width = lane.counts.len().checked_div(lane.counted.len()).unwrap_or(0);
        let used = lane.counted.partition_point(|&at| self.before.is_some_and(|before| at <= before.end()));
        lane.counted.drain(..used);
        lane.counts.drain(..used * width);
        lane.regions.clear();
        lane.readings.clear();
    }

    fn add_burst(&mut self, lane: &Lane, before: Call, after: Call) {
        let (begin, end) = (before.end(), after.begin());
        if self.left_in_row == 0 && end - begin < LONG_BURST {
            self.skipped += end - begin;
            return;
        }
        self.left_in_row = self.left_in_row.saturating_sub(1);
        self.kept.counts.extend(lane.counts_at(end).into_iter().flatten());
        self.kept.push_burst(begin, end, (before.site(), after.site()), std::mem::take(&mut self.skipped));
        self.kept.lane.samples.extend(lane.samples_in(begin, end + 1));
        self.kept.lane.blocked.extend(lane.blocked_in(begin, end + 1));
    }

    fn finish(mut self, lane: Lane) -> Lane {
        // An empty burst carries the time in those left out since the last.
        if let Some(last) = self.before {
            self.kept.push_burst(last.end(), last.end(), (last.site(), last.site()), self.skipped);
        }
        self.kept.weigh();
        let Lane { bursts, counted, counts, samples, blocked, left_out, .. } = self.kept.lane;
        if left_out.calls == 0 && !lane.bursts.is_empty() {
            return lane;
        }
        let end = lane.end.max(self.before.map_or(0, Call::end));
        Lane { bursts, counted, counts, samples, blocked, left_out, end, edges: [None; 2], first: 0, ..lane }
    }
}

/// The decoder's rank is the one at `index` of `size` that have events.
pub fn of_rank(
    decoder: &mut Decoder,
    recording: &Recording,
    kinds: &[Kind],
    index: u32,
    size: u32,
) -> Vec<Lane> {
    let has_bursts = events::records_bursts(index, size);
    let budget = BURSTS / size.min(events::MOST_RANKS_WITH_BURSTS) as usize;
    let chunks = (recording.chunks.len() - recording.hidden).max(1);
    let rows = (budget / SHORTEST_ROW).clamp(1, chunks);
    let mut sketches: Vec<Sketch> = Vec::new();
    let mut row = None;
    decoder.skips_operations = true;
    while !decoder.has_ended() {
        let present_row = (decoder.next_chunk.saturating_sub(recording.hidden) * rows / chunks).min(rows - 1);
        let starts_row = !decoder.is_before_stretch() && row.replace(present_row) != Some(present_row);
        decoder.decode_one_chunk();
        let has_ended = decoder.has_ended();
        sketches.resize_with(decoder.threads.len(), Sketch::default);
        for (sketch, thread) in sketches.iter_mut().zip(decoder.threads.values_mut()) {
            sketch.left_in_row += if starts_row { budget / rows } else { 0 };
            let has_bursts = has_bursts && thread.lane.is_main;
            if thread.lane.bursts.is_empty() {
                sketch.add(&mut thread.lane, kinds, has_ended, has_bursts);
            }
        }
        decoder.forget_numbers();
    }
    sketches.into_iter().zip(decoder.lend()).map(|(sketch, lane)| sketch.finish(lane)).collect()
}
