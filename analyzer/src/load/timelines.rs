//! Joins the events of a job's ranks into its timeline: whole, or for a long trace, one window after another.

use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::events::Decoder;
use super::matching::{self, Outlook, Party};
use super::recording::{Marks, Recording};
use super::{clocks, outline};
use crate::base::progress;
use crate::model::Job;
use crate::model::timeline::{Kind, Lane, Timeline, Windows};

/// A window has about so many calls, which fit the processor's caches, but so many for each rank at least.
const WINDOW: u32 = 400_000;
const FEWEST_OF_A_RANK: u32 = 200;
/// A job's ranks share these. A task has three or more, and its graph takes about 200 bytes for each.
const MOST_TASK_EVENTS: usize = 10_000_000;
/// Hosts' clocks agree to within these nanoseconds, even before they have been corrected.
const SKEW: u64 = 5_000_000;

pub struct Trace {
    /// In the order of their ranks.
    recordings: Vec<(u32, Recording)>,
    /// For each of those, a number for its host.
    hosts: Vec<usize>,
    has_all_ranks: bool,
    marks: Marks,
    kinds: Arc<[Kind]>,
    events: Vec<String>,
    window: u32,
}

/// How far the decoding of a trace has come.
struct Reader<'a> {
    trace: &'a Trace,
    decoders: Vec<Decoder<'a>>,
    is_aligned: bool,
}

impl Trace {
    pub fn new(job: &Job, recordings: Vec<(u32, Recording)>, marks: Marks, kinds: Arc<[Kind]>) -> Trace {
        let mut names = IndexSet::new();
        let hosts =
            recordings.iter().map(|&(rank, _)| names.insert_full(&job.ranks[rank as usize].host).0).collect();
        let run = job.ranks.iter().find_map(|rank| rank.run.as_ref());
        let events =
            run.iter().flat_map(|run| run.events.iter().flatten()).map(|event| event.name.clone()).collect();
        let has_all_ranks = recordings.len() == job.ranks.len();
        Trace { recordings, hosts, has_all_ranks, marks, kinds, events, window: WINDOW }
    }

    fn reader(&self) -> Reader<'_> {
        let decoders = self.recordings.iter().map(|(rank, recording)| {
            let mut decoder = Decoder::new(*rank, recording, self.marks);
            decoder.room_for_tasks = Some(MOST_TASK_EVENTS / self.recordings.len());
            decoder
        });
        Reader { trace: self, decoders: decoders.collect(), is_aligned: false }
    }

    /// A trace of more calls than `most_calls` becomes an outline, which has the windows.
    pub fn assemble(mut self, job: &mut Job, most_calls: u32) {
        self.window = WINDOW.min(most_calls);
        // Every call has two moments, which take half a byte at least.
        let bytes: u64 = self.recordings.iter().map(|(_, recording)| recording.bytes()).sum();
        let may_be_long =
            bytes > u64::from(most_calls / 2) && self.recordings.iter().any(|(_, one)| one.begins_traced());
        let outline = may_be_long.then(|| self.outline());
        let calls = |timeline: &Timeline| timeline.lanes.iter().map(|lane| lane.left_out.calls).sum::<u64>();
        if let Some(outline) = outline.filter(|outline| calls(outline) > most_calls.into()) {
            job.timeline = Timeline { windows: Some(Box::new(self)), ..outline };
            return;
        }
        let mut reader = self.reader();
        reader.pass_hidden();
        reader.decoders.par_iter_mut().for_each(|decoder| decoder.decode_up_to(u32::MAX));
        job.timeline = reader.window();
        for decoder in reader.decoders.iter().filter(|decoder| decoder.is_malformed) {
            job.ranks[decoder.rank as usize].lost_chunks += 1;
        }
        for lane in &mut job.timeline.lanes {
            lane.calls.shrink_to_fit();
        }
    }

    fn outline(&self) -> Timeline {
        let mut reader = self.reader();
        let size = self.recordings.len() as u32;
        let of_rank = |(index, (decoder, (_, recording))): (usize, (&mut Decoder, &(u32, Recording)))| {
            outline::of_rank(decoder, recording, &self.kinds, index as u32, size)
        };
        let lanes = reader.decoders.par_iter_mut().zip(&self.recordings).enumerate().map(of_rank).collect();
        let mut timeline = reader.join(lanes);
        reader.start_together(&mut timeline);
        timeline
    }
}

impl Windows for Trace {
    fn each(&self, visit: &mut dyn FnMut(&Timeline)) {
        let bytes = self.recordings.iter().map(|(_, recording)| recording.bytes()).collect_vec();
        let all = bytes.iter().sum::<u64>().max(1) as f64;
        let share =
            |&bytes: &u64| ((bytes as f64 / all * f64::from(self.window)) as u32).max(FEWEST_OF_A_RANK);
        let shares = bytes.iter().map(share).collect_vec();
        let mut reader = self.reader();
        let chunks_read =
            |reader: &Reader| reader.decoders.iter().map(|decoder| decoder.next_chunk as u64).sum::<u64>();
        progress::begin("analysing", self.recordings.iter().map(|(_, one)| one.chunks.len() as u64).sum());
        reader.pass_hidden();
        let next_window = |reader: &mut Reader| {
            let before = chunks_read(reader);
            let decoders = reader.decoders.par_iter_mut().zip(&shares);
            decoders
                .for_each(|(decoder, share)| decoder.decode_up_to(decoder.carried().saturating_add(*share)));
            progress::advance(chunks_read(reader) - before);
            reader.window()
        };
        // One window is analysed while the next is made, since each has parts that take only one core.
        let mut next = Some(next_window(&mut reader));
        while let Some(window) = next.take() {
            rayon::in_place_scope(|scope| {
                if reader.outlook() != Outlook::Nothing {
                    scope.spawn(|_| {
                        reader.take_back(&window);
                        next = Some(next_window(&mut reader));
                    });
                }
                visit(&window);
            });
        }
    }
}

/// Makes those calls the next window's for which some rank's may not have been decoded yet.
fn leave_the_future(timeline: &mut Timeline, decoders: &[Decoder]) {
    let lanes_of = |rank| {
        let lanes = &timeline.lanes[timeline.lanes.partition_point(|lane| lane.rank < rank)..];
        lanes.iter().take_while(move |lane| lane.rank == rank)
    };
    let reach = |decoder: &Decoder| {
        let new = || lanes_of(decoder.rank).map(|lane| &lane.calls[lane.carried.len()..]);
        let first = new().filter_map(|calls| Some(calls.first()?.end())).min()?;
        let last = new().filter_map(|calls| Some(calls.last()?.end())).max()?;
        Some(last - SKEW.min((last - first) / 10))
    };
    let horizon =
        decoders.iter().filter(|decoder| !decoder.has_ended()).filter_map(reach).min().unwrap_or(u64::MAX);
    for lane in &mut timeline.lanes {
        let new = &lane.calls[lane.carried.len()..];
        lane.future = new.len() - new.partition_point(|call| call.end() <= horizon);
    }
}

impl Reader<'_> {
    fn outlook(&self) -> Outlook {
        if self.decoders.iter().all(Decoder::has_ended) {
            return Outlook::Nothing;
        }
        let is_traced = |decoder: &Decoder| decoder.traced || !decoder.has_ended();
        Outlook::More { has_all_ranks: self.trace.has_all_ranks && self.decoders.iter().all(is_traced) }
    }

    /// The operations before the chosen stretch only have to be matched with one another.
    fn pass_hidden(&mut self) {
        let most = (self.trace.window / self.decoders.len().max(1) as u32).max(FEWEST_OF_A_RANK);
        while self.decoders.iter().any(Decoder::is_before_stretch) {
            self.decoders.par_iter_mut().for_each(|decoder| decoder.pass_hidden(most));
            let firsts = vec![0; self.decoders.len()];
            self.match_ends(&mut Timeline::default(), &firsts, Outlook::More { has_all_ranks: true });
        }
    }

    /// `lanes` has those of each decoder.
    fn join(&self, lanes: Vec<Vec<Lane>>) -> Timeline {
        let mut timeline = Timeline {
            traced: self.decoders.iter().any(|decoder| decoder.traced),
            events: self.trace.events.clone(),
            ..Timeline::default()
        };
        for lanes in lanes {
            let first = timeline.call_count() as u32;
            timeline.lanes.extend(lanes.into_iter().map(|lane| Lane { first: first + lane.first, ..lane }));
        }
        if timeline.lanes.iter().any(Lane::has_calls) {
            timeline.kinds = self.trace.kinds.clone();
        }
        timeline
    }

    /// A figure of each decoder, for each of its lanes.
    fn by_lane<T: Clone>(&self, figure: impl Fn(usize, &Decoder) -> T) -> Vec<T> {
        let repeated =
            |(index, decoder): (usize, &Decoder)| vec![figure(index, decoder); decoder.threads.len()];
        self.decoders.iter().enumerate().flat_map(repeated).collect()
    }

    fn hosts(&self) -> Vec<usize> {
        self.by_lane(|index, _| self.trace.hosts[index])
    }

    /// What is decoded from now on gains what the lanes' ends have.
    fn shift(&mut self, gains: &[i64]) {
        let mut gains = gains;
        for decoder in &mut self.decoders {
            let own;
            (own, gains) = gains.split_at(decoder.threads.len());
            decoder.shift = decoder.shift.saturating_add(own.first().copied().unwrap_or(0));
        }
    }

    fn start_together(&mut self, timeline: &mut Timeline) {
        let gains =
            clocks::start_together(timeline, &self.hosts(), &self.by_lane(|_, decoder| decoder.origin));
        self.shift(&gains);
    }

    fn match_ends(&mut self, timeline: &mut Timeline, firsts: &[u32], outlook: Outlook) {
        let decoders = self.decoders.iter().zip(firsts);
        let parties =
            decoders.map(|(one, &first)| Party { rank: one.rank, first, ends: &one.ends }).collect_vec();
        let retired = matching::match_messages(&parties, timeline, outlook);
        let collectives = matching::match_collectives(&parties, timeline, outlook);
        self.decoders.par_iter_mut().zip(retired).zip(collectives).for_each(
            |((decoder, mut retired), collectives)| {
                retired.collectives = collectives;
                match outlook {
                    Outlook::Nothing => decoder.ends = Default::default(),
                    Outlook::More { .. } => decoder.ends.retire(&retired),
                }
            },
        );
    }

    /// Of all that has been decoded and not been in a window yet.
    fn window(&mut self) -> Timeline {
        let lanes: Vec<Vec<Lane>> = self.decoders.par_iter_mut().map(Decoder::lend).collect();
        let counts = lanes.iter().map(|lanes| lanes.iter().map(|lane| lane.calls.len() as u32).sum::<u32>());
        let firsts = counts.scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect_vec();
        let mut timeline = self.join(lanes);
        let is_first = !std::mem::replace(&mut self.is_aligned, true);
        if is_first {
            self.start_together(&mut timeline);
        }
        leave_the_future(&mut timeline, &self.decoders);
        self.match_ends(&mut timeline, &firsts, self.outlook());
        if is_first || !clocks::is_in_order(&timeline) {
            let gains = clocks::correct(&mut timeline, &self.hosts());
            self.shift(&gains);
        }
        timeline
    }

    fn take_back(&mut self, window: &Timeline) {
        let mut lanes = &window.lanes[..];
        let own = self
            .decoders
            .iter()
            .map(|decoder| lanes.split_off(..decoder.threads.len()).unwrap_or_default())
            .collect_vec();
        self.decoders.par_iter_mut().zip(own).for_each(|(decoder, lanes)| decoder.take_back(lanes));
    }
}
