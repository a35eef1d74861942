//! Lays the many bursts of a phase, or the calls of a region, over one another. Each has few samples or none, but all
//! together show what runs from its start to its end.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Phases;
use crate::analysis::Scope;
use crate::model::timeline::Lane;
use crate::model::{FunctionId, JobId, Origin, Profile};

const FEWEST_SAMPLES: usize = 40;
const SAMPLES_IN_A_SLICE: usize = 5;
const MOST_SLICES: usize = 40;
const FEWEST_TURNS: usize = 3;
const MOST_REGIONS: usize = 16;
/// Readings follow on from each other if less than this share of the burst lies between them.
const GAP: f64 = 0.01;

#[derive(Clone)]
pub enum Subject {
    /// By its index.
    Phase(usize),
    Region(Arc<str>),
}

/// An equal part of the burst.
#[derive(Default)]
pub struct Slice {
    /// By falling share.
    pub functions: Vec<(FunctionId, f64)>,
    pub ipc: Option<f64>,
}

pub struct Folded {
    pub job: JobId,
    pub subject: Subject,
    pub samples: usize,
    pub turns: usize,
    pub mean: u64,
    pub slices: Vec<Slice>,
}

/// One burst or call.
#[derive(Clone, Copy)]
struct Turn<'a> {
    lane: &'a Lane,
    begin: u64,
    end: u64,
}

impl Turn<'_> {
    /// From 0 to 1.
    fn position(&self, moment: u64, lateness: u64) -> f64 {
        let begin = self.begin.saturating_add(lateness);
        moment.saturating_sub(begin) as f64 / self.end.saturating_sub(begin).max(1) as f64
    }

    /// Positions, each with the instructions and the cycles up to it for each nanosecond of the turn.
    fn progress(&self, lateness: u64) -> Vec<(f64, [f64; 2])> {
        let readings =
            &self.lane.readings[self.lane.readings.partition_point(|reading| reading.at <= self.begin)..];
        let length = (self.end - self.begin) as f64;
        let is_near = |one: u64, other: u64| one.abs_diff(other) as f64 <= GAP * length;
        let mut points = Vec::new();
        let mut last = (self.begin, [0.0; 2]);
        for reading in readings.iter().take_while(|reading| reading.at <= self.end) {
            let before = match reading.at.saturating_sub(reading.over) {
                from if from == last.0 => last.1,
                from if is_near(from, self.begin) => [0.0; 2],
                _ => continue,
            };
            last = (
                reading.at,
                [
                    before[0] + reading.instructions as f64 / length,
                    before[1] + reading.cycles as f64 / length,
                ],
            );
            points.push((self.position(reading.at, lateness), last.1));
        }
        points
    }
}

fn slice_of(position: f64, slices: usize) -> usize {
    ((position * slices as f64) as usize).min(slices - 1)
}

/// From how far the mean reading has come in the slices on either side.
fn ipcs(turns: &[Turn], slices: usize, lateness: u64) -> Vec<Option<f64>> {
    let mut sums = vec![([0.0; 2], 0.0); slices];
    for (position, counts) in turns.iter().flat_map(|turn| turn.progress(lateness)) {
        let (sum, readings) = &mut sums[slice_of(position, slices)];
        *sum = [sum[0] + counts[0], sum[1] + counts[1]];
        *readings += 1.0;
    }
    let mean = |slice: usize| {
        sums.get(slice).filter(|sum| sum.1 > 0.0).map(|(sum, readings)| sum.map(|count| count / readings))
    };
    let ipc = |slice: usize| {
        let before = slice.checked_sub(1).map_or(Some([0.0; 2]), mean).or(mean(slice))?;
        let after = mean(slice + 1).or(mean(slice))?;
        let [instructions, cycles] = [after[0] - before[0], after[1] - before[1]];
        (cycles > 0.0 && instructions >= 0.0).then(|| instructions / cycles)
    };
    (0..slices).map(ipc).collect()
}

/// A sample gets its moment only once the kernel has delivered its signal, which may take a twentieth of a short burst.
/// That shows as a gap at the start: if the first tenth of the samples lie in the first 160 µs of a burst of 1 ms, and
/// not in 100, they are about 60 µs late. `offsets` are theirs from the starts of their turns.
fn lateness(mut offsets: Vec<u64>, mean: u64) -> u64 {
    const EARLIEST_PART: u64 = 10;
    const MOST_NANOSECONDS: u64 = 100_000;
    let place = offsets.len() / EARLIEST_PART as usize;
    let &mut offset = offsets.select_nth_unstable(place).1;
    offset.saturating_sub(mean / EARLIEST_PART).min(MOST_NANOSECONDS).min(mean / 2)
}

/// `None` with too few samples or turns.
fn fold(profile: &Profile, job: JobId, subject: Subject, turns: &[Turn]) -> Option<Folded> {
    // The times of OTF2's regions are no samples.
    if profile.origin == Origin::Otf2 {
        return None;
    }
    let code = &profile.code;
    let samples = || {
        turns.iter().flat_map(|turn| {
            turn.lane.samples_in(turn.begin, turn.end).iter().map(move |sample| (turn, sample))
        })
    };
    let count =
        Some(samples().count()).filter(|&count| count >= FEWEST_SAMPLES && turns.len() >= FEWEST_TURNS)?;
    let slices = (count / SAMPLES_IN_A_SLICE).min(MOST_SLICES);
    let mean =
        turns.iter().map(|turn| turn.end - turn.begin).fold(0, u64::saturating_add) / turns.len() as u64;
    let lateness = lateness(samples().map(|(turn, sample)| sample.at - turn.begin).collect(), mean);
    let mut blamed = FxHashMap::default();
    let mut counts = vec![FxHashMap::<FunctionId, f64>::default(); slices];
    for (turn, sample) in samples() {
        let function = || {
            code.blame(sample.stack).or_else(|| code.frames(sample.stack).next()).map(|frame| frame.function)
        };
        if let Some(function) = *blamed.entry(sample.stack).or_insert_with(function) {
            *counts[slice_of(turn.position(sample.at, lateness), slices)].entry(function).or_default() += 1.0;
        }
    }
    let slice = |(counts, ipc): (FxHashMap<FunctionId, f64>, Option<f64>)| {
        let all: f64 = counts.values().sum();
        let largest =
            counts.into_iter().sorted_by_key(|&(function, count)| (Reverse(count as u64), function));
        Slice { functions: largest.map(|(function, count)| (function, count / all)).collect(), ipc }
    };
    Some(Folded {
        job,
        subject,
        samples: count,
        turns: turns.len(),
        mean,
        slices: counts.into_iter().zip(ipcs(turns, slices, lateness)).map(slice).collect(),
    })
}

/// Only bursts are folded. The phases of a program with no MPI are cut by their samples, and so are alike throughout.
pub fn of_phase(scope: &Scope, found: &Phases, phase: usize) -> Option<Folded> {
    let rows = found.rows.iter().filter(|row| scope.options.filter.has_thread(row.lane.thread));
    let turns = rows.flat_map(|row| {
        let own =
            row.pieces.iter().filter(move |piece| piece.phase as usize == phase && piece.sites.is_some());
        own.map(|piece| Turn { lane: row.lane, begin: piece.begin, end: piece.end })
    });
    fold(scope.profile, found.job, Subject::Phase(phase), &turns.collect_vec())
}

/// Those with most time.
fn of_regions(scope: &Scope, job: JobId) -> Vec<Folded> {
    let mut regions: IndexMap<&Arc<str>, Vec<Turn>> = IndexMap::new();
    for lane in scope.lanes(job).filter(|lane| scope.options.filter.has_thread(lane.thread)) {
        for span in lane.regions.iter().filter(|span| span.begin < span.end) {
            regions.entry(&span.region).or_default().push(Turn { lane, begin: span.begin, end: span.end });
        }
    }
    regions.sort_by_cached_key(|_, turns| {
        Reverse(turns.iter().map(|turn| turn.end - turn.begin).fold(0, u64::saturating_add))
    });
    let folded = regions
        .iter()
        .filter_map(|(&name, turns)| fold(scope.profile, job, Subject::Region(name.clone()), turns));
    folded.take(MOST_REGIONS).collect()
}

/// Each chosen job's phases, and then its regions.
pub fn all(scope: &Scope) -> Vec<Folded> {
    let mut all = Vec::new();
    for (job, _) in scope.jobs() {
        if let Some(found) = super::phases(&scope.of_job(job)) {
            all.extend((0..found.phases.len()).filter_map(|phase| of_phase(scope, &found, phase)));
        }
        all.extend(of_regions(scope, job));
    }
    all
}

#[test]
fn functions_and_ipc_change_where_they_were_planted() {
    use crate::model::timeline::{Reading, TimedSample};

    // Each burst of 1 ms has one sample. For its first 300 µs the IPC is 2, and then 0.5, at a cycle a nanosecond.
    let mut run = crate::builder::Builder::serial();
    let stacks = ["main>pack", "main>solve"].map(|path| run.stack(path));
    let mut profile = run.finish();
    let mut lane = Lane::default();
    let begins = (0..1000).map(|burst| burst * 2_000_000).collect_vec();
    for (&begin, over) in begins.iter().zip((500..).step_by(1000)) {
        let at = begin + over;
        lane.samples.push(TimedSample { at, stack: stacks[usize::from(over > 300_000)], weight: 1 });
        lane.readings.push(Reading {
            at,
            over,
            cycles: over,
            instructions: 2 * over.min(300_000) + over.saturating_sub(300_000) / 2,
        });
    }
    let turns = begins.iter().map(|&begin| Turn { lane: &lane, begin, end: begin + 1_000_000 }).collect_vec();
    let slices = fold(&profile, JobId(0), Subject::Phase(0), &turns).unwrap().slices;
    let names =
        slices.iter().map(|slice| profile.code.name(slice.functions[0].0)).dedup_with_count().collect_vec();
    assert_eq!(names, [(12, "pack"), (28, "solve")]);
    profile.origin = Origin::Otf2;
    assert!(fold(&profile, JobId(0), Subject::Phase(0), &turns).is_none());
    let ipc = |slice: usize| (slices[slice].ipc.unwrap() * 100.0).round() / 100.0;
    assert_eq!([0, 10, 13, 39].map(ipc), [2.0, 2.0, 0.5, 0.5]);
}

#[test]
fn samples_that_come_late_are_put_back() {
    let offsets = |late: u64| (0..1000).map(|sample| sample * 1000 + late).collect();
    assert_eq!([0, 60_000, 400_000].map(|late| lateness(offsets(late), 1_000_000)), [0, 60_000, 100_000]);
}
