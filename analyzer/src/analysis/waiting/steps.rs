//! Finds imbalance step by step, from the recorded bursts. It needs no trace, and no clock that the hosts share.
//!
//! A *stretch* is a rank's computation up to a call in which ranks wait, and its *gap* is the time in MPI after that.
//! A stretch and its gap make a step, which lasts as long on every rank. So among the stretches of one call site and
//! one length of step, those with the shortest gaps are the late ones: of n ranks, one stretch in n. What the late
//! ones ran beyond the mean is the excess, and removing it would shorten each step by as much.
//!
//! ```text
//! rank 0   a a b b b │ a a · · · │        late:  a a b b b
//! rank 1   a a · · · │ a a b b b │        mean:  a a, and half of b b b
//! ```
//!
//! Here both ranks have the same totals, yet `b` is uneven in every step.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Scope;
use crate::analysis::culprit::Weights;
use crate::analysis::mpi::SiteLines;
use crate::model::StackId;
use crate::model::timeline::{Burst, Kind, Lane, Timeline};

/// Ranks meet at a site whose gaps have this share of the time in all gaps.
const MEETING: f64 = 0.02;
/// A stretch was held back if the gap before it is this share of its own length.
const HELD_BACK: f64 = 0.2;
/// Of a longer trace, only the first bursts of each rank are used, and stand for the rest.
const MOST_BURSTS: usize = 2_000_000;

/// The steps that end at one call site. Times are those of one rank over the whole run.
#[derive(Default)]
pub struct Meeting {
    /// That site, and those of the last calls in its gaps.
    pub sites: FxHashSet<StackId>,
    /// The sum of the longest less the mean.
    pub imbalance: f64,
    pub late: Weights,
    pub excess: Weights,
}

#[derive(Default)]
pub struct Steps {
    pub meetings: Vec<Meeting>,
    /// How much of the imbalance each rank was the late one in.
    pub lateness: FxHashMap<u32, f64>,
    /// What ranks ran right after waiting for a message. In a chain, others wait for that in turn.
    pub held_back: Weights,
}

impl Steps {
    pub fn imbalance(&self) -> u64 {
        self.meetings.iter().map(|meeting| meeting.imbalance).sum::<f64>() as u64
    }

    pub fn sum(&self, weights: impl Fn(&Meeting) -> &Weights) -> Weights {
        let mut sum = Weights::default();
        for meeting in &self.meetings {
            sum.add_all(weights(meeting), 1.0);
        }
        sum
    }
}

#[derive(Clone, Copy)]
struct Stretch<'a> {
    lane: &'a Lane,
    begin: u64,
    end: u64,
    gap: u64,
    /// How many it stands for.
    weight: f64,
    /// Most have none. That is quick to see while they are in the order of time.
    has_samples: bool,
}

impl Stretch<'_> {
    fn length(&self) -> u64 {
        self.end - self.begin
    }

    fn step(&self) -> u64 {
        (self.length() + self.gap).max(1)
    }
}

/// Those that end at one site.
#[derive(Default)]
struct Stretches<'a> {
    usable: Vec<Stretch<'a>>,
    /// The time in all of them, with those whose gaps were not recorded.
    time: f64,
    last_calls: FxHashSet<StackId>,
}

/// `None` where bursts were left out, or measuring was paused.
fn gap(timeline: &Timeline, lane: &Lane, burst: &Burst, next: &Burst) -> Option<u64> {
    let resumed = &lane.resumed[lane.resumed.partition_point(|&at| at <= burst.end)..];
    let is_paused = resumed.first().is_some_and(|&at| at <= next.begin)
        || timeline.kinds.get(burst.sites.1.index()) == Some(&Kind::Gap);
    (!next.after_gap && !is_paused).then(|| next.begin.saturating_sub(burst.end))
}

/// The samples of some stretches, scaled so that they add up to those stretches' exact time.
#[derive(Default)]
struct Profile {
    samples: Weights,
    time: f64,
}

impl Profile {
    fn add(&mut self, stretch: &Stretch, weight: f64) {
        if stretch.has_samples {
            self.samples.add_stretch(stretch.lane, stretch.begin, stretch.end + 1, weight);
        }
        self.time += stretch.length() as f64 * weight;
    }

    fn scale(&self) -> Option<f64> {
        Some(self.time / self.samples.total()).filter(|scale| scale.is_finite())
    }
}

fn meeting(mut stretches: Stretches, ranks: f64, lateness: &mut FxHashMap<u32, f64>) -> Meeting {
    let usable: f64 = stretches.usable.iter().map(|one| one.length() as f64 * one.weight).sum();
    let stands_for = stretches.time / usable.max(1.0);
    let idle_share = |one: &Stretch| one.gap as f64 / one.step() as f64;
    // The bits of numbers that are not negative are in their order.
    stretches.usable.sort_by_cached_key(|one| (one.step().ilog2(), idle_share(one).to_bits()));
    let mut late = Profile::default();
    let mut mean = Profile::default();
    let mut imbalance = 0.0;
    for alike in stretches.usable.chunk_by(|one, other| one.step().ilog2() == other.step().ilog2()) {
        let all: f64 = alike.iter().map(|one| one.weight).sum();
        let mean_of = |value: fn(&Stretch) -> u64| {
            alike.iter().map(|one| value(one) as f64 * one.weight).sum::<f64>() / all
        };
        let mean_length = mean_of(|one| one.length());
        let mean_gap = mean_of(|one| one.gap);
        let mut left = all / ranks;
        let mut longer = 0.0;
        let mut shorter_gaps = 0.0;
        for stretch in alike {
            mean.add(stretch, stretch.weight * stands_for / ranks);
            let share = stretch.weight.min(left);
            if share > 0.0 {
                left -= share;
                late.add(stretch, share * stands_for);
                longer += share * (stretch.length() as f64 - mean_length);
                shorter_gaps += share * (mean_gap - stretch.gap as f64);
                *lateness.entry(stretch.lane.rank).or_default() +=
                    share * stands_for * (mean_gap - stretch.gap as f64);
            }
        }
        // In a pipeline the gaps differ too, but no stretch is the longer for it.
        imbalance += f64::min(longer, shorter_gaps).max(0.0) * stands_for;
    }
    let mut found = Meeting { sites: stretches.last_calls, imbalance, ..Meeting::default() };
    if let Some((late_scale, mean_scale)) = late.scale().zip(mean.scale()) {
        found.late.add_all(&late.samples, late_scale);
        found.excess.add_all(&late.samples, late_scale);
        found.excess.add_all(&mean.samples, -mean_scale);
    }
    found
}

/// Over the chosen ranks. The scope is of one job.
pub fn steps(scope: &Scope) -> Arc<Steps> {
    scope.cached(|| {
        let Ok((number, job)) = scope.only_job() else { return Steps::default() };
        let lanes = scope
            .lanes(number)
            .filter(|lane| lane.is_main && (job.timeline.windows.is_none() || !lane.bursts.is_empty()))
            .collect_vec();
        if lanes.len() < 2 { Steps::default() } else { find(scope, &job.timeline, &lanes) }
    })
}

fn find(scope: &Scope, timeline: &Timeline, lanes: &[&Lane]) -> Steps {
    let most = MOST_BURSTS / lanes.len();
    let lines = SiteLines::new(scope.code());
    let mut gaps = FxHashMap::<StackId, f64>::default();
    for lane in lanes {
        for (burst, next) in timeline.bursts(lane).take(most).tuple_windows() {
            let time = gap(timeline, lane, &burst, &next).unwrap_or(0) as f64 * f64::from(burst.weight);
            *gaps.entry(lines.first_on_line(burst.sites.1)).or_default() += time;
        }
    }
    let least = MEETING * gaps.values().sum::<f64>();
    gaps.retain(|_, time| *time >= least);

    let mut steps = Steps::default();
    let mut by_site = FxHashMap::<StackId, Stretches>::default();
    let mut kinds = FxHashMap::default();
    for &lane in lanes {
        let mut bursts = timeline.bursts(lane).take(most).peekable();
        let reached = timeline.bursts(lane).nth(most).map_or(lane.end, |burst| burst.begin);
        let for_the_rest = (lane.end - lane.start) as f64 / reached.saturating_sub(lane.start).max(1) as f64;
        let mut opening: Option<Burst> = None;
        let mut gap_before = 0;
        while let Some(burst) = bursts.next() {
            let first = *opening.get_or_insert(burst);
            let site = lines.first_on_line(burst.sites.1);
            let next = bursts.peek();
            let gap = next.and_then(|next| gap(timeline, lane, &burst, next));
            if !gaps.contains_key(&site) {
                opening = opening.filter(|_| gap.is_some());
                continue;
            }
            opening = None;
            let weight = f64::from(burst.weight) * for_the_rest;
            let end = burst.end.max(first.begin);
            let has_samples = lane.time_in(first.begin, end + 1).next().is_some();
            let stretch =
                Stretch { lane, begin: first.begin, end, gap: gap.unwrap_or(0), weight, has_samples };
            let stretches = by_site.entry(site).or_default();
            stretches.time += stretch.length() as f64 * weight;
            stretches.usable.extend(gap.map(|_| stretch));
            stretches.last_calls.extend([site]);
            stretches.last_calls.extend(next.map(|next| lines.first_on_line(next.sites.0)));

            let opener = *kinds.entry(first.sites.0).or_insert_with(|| Kind::of(scope.code(), first.sites.0));
            let held = gap_before as f64 / stretch.length().max(1) as f64;
            if matches!(opener, Kind::Transfer(_) | Kind::FromRoot) && held >= HELD_BACK {
                // What it waited for took the other rank as long, so the rest is work that all do at once.
                let end = stretch.end.min(stretch.begin + gap_before);
                steps.held_back.add_stretch(lane, stretch.begin, end + 1, weight);
            }
            gap_before = stretch.gap;
        }
    }
    for (_, stretches) in by_site.into_iter().sorted_by_key(|&(site, _)| site) {
        steps.meetings.push(meeting(stretches, lanes.len() as f64, &mut steps.lateness));
    }
    steps
}
