//! Sorts bursts into phases.
//!
//! Bursts between the same two calls start as one group. A group is split where it holds different
//! code: in a fixed cycle, by its samples, or by counters. Groups of the same code and size are then
//! joined. Sizes are relative to the rank's own, so an imbalanced phase stays one phase; and a
//! difference in duration alone splits nothing, since a busy machine causes that too.
//!
//! For example, a time step calls `forces`, `MPI_Barrier`, `output`, `MPI_Barrier` through one helper, so every burst
//! lies between the same two calls. They alternate between 9 ms and 1 ms, which is a fixed cycle, and the group is
//! split in two. If set-up runs `forces` once between other calls, that burst has the same code and size, and joins
//! the first phase.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::{Blamer, Draft, Mix, Piece, density};
use crate::model::FunctionId;

const LONGEST_CYCLE: usize = 12;
/// With fewer bursts on each rank, nothing can be told from their spread.
const FEWEST: usize = 6;
/// The width of a cell, as a logarithm, for counts and for durations.
const COUNT_CELL: f64 = 0.1;
const TIME_CELL: f64 = 0.2;
/// Sizes further apart than this ratio differ, as do IPCs further apart than the next.
const OTHER_SIZE: f64 = 1.5;
const OTHER_IPC: f64 = 1.1;
/// Fewer samples say nothing about a group's code.
const FEWEST_SAMPLES: usize = 4;

struct Member {
    row: u32,
    index: u32,
    /// Its number among its rank's bursts between these calls.
    nth: u32,
    /// Logarithms: of its instructions or else its duration, over the rank's mean; and of its IPC.
    point: (f64, f64),
    /// How many samples it has of each function.
    samples: Box<[(usize, FunctionId)]>,
}

impl Member {
    /// The function of most of its samples.
    fn function(&self) -> Option<FunctionId> {
        Some(self.samples.iter().max()?.1)
    }

    /// It has several samples, and nearly all are of one function.
    fn is_pure(&self) -> bool {
        let all: usize = self.samples.iter().map(|samples| samples.0).sum();
        all >= 3 && self.samples.iter().any(|samples| 5 * samples.0 >= 4 * all)
    }
}

/// What a set of members is like.
#[derive(Default, Clone)]
struct Traits {
    time: f64,
    /// Medians, as logarithms, and how far the middle half of the sizes spreads.
    size: f64,
    ipc: Option<f64>,
    spread: f64,
    mix: Mix,
    samples: usize,
}

fn piece<'a>(rows: &'a [Draft], member: &Member) -> &'a Piece {
    &rows[member.row as usize].pieces[member.index as usize]
}

/// How many ranks they are from. They must be in the order of rows.
fn ranks(members: &[Member]) -> usize {
    members.iter().map(|member| member.row).dedup().count()
}

/// The first quartile, the median and the third.
fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    let length = values.len();
    [1, 2, 3].map(|quarter| {
        if length == 0 { 0.0 } else { *values.select_nth_unstable_by(length * quarter / 4, f64::total_cmp).1 }
    })
}

impl Traits {
    fn of<'a>(
        rows: &[Draft],
        members: impl Iterator<Item = &'a Member> + Clone,
        size: impl Fn(&Member) -> f64,
    ) -> Traits {
        let [low, size, high] = quartiles(members.clone().map(size).collect());
        let ipcs = members
            .clone()
            .filter_map(|member| piece(rows, member).counts)
            .map(|(instructions, cycles)| (instructions as f64 / cycles as f64).ln())
            .collect_vec();
        let mut traits = Traits {
            size,
            spread: high - low,
            ipc: (!ipcs.is_empty()).then(|| quartiles(ipcs)[1]),
            ..Traits::default()
        };
        for member in members {
            traits.time += piece(rows, member).time();
            for &(samples, function) in &member.samples {
                *traits.mix.entry(function).or_default() += samples as f64;
                traits.samples += samples;
            }
        }
        traits
    }

    /// `None` if either has too few samples to tell.
    fn same_code(&self, other: &Traits) -> Option<bool> {
        let share = |traits: &Traits, function| {
            traits.mix.get(function).map_or(0.0, |samples| samples / traits.samples as f64)
        };
        let overlap: f64 =
            self.mix.keys().map(|function| share(self, function).min(share(other, function))).sum();
        // With few samples, chance alone makes two mixes differ.
        let fewest = self.samples.min(other.samples);
        (fewest >= FEWEST_SAMPLES).then(|| overlap > (0.7 - 1.3 / (fewest as f64).sqrt()).min(0.5))
    }

    fn same_size(&self, other: &Traits) -> bool {
        (self.size - other.size).abs() < OTHER_SIZE.ln()
    }

    fn same_ipc(&self, other: &Traits) -> Option<bool> {
        Some((self.ipc? - other.ipc?).abs() < OTHER_IPC.ln())
    }
}

/// The parts are in the order of their first members.
fn split_by<K: std::hash::Hash + Eq>(
    members: Vec<Member>,
    key: impl FnMut(&Member) -> K,
) -> Vec<Vec<Member>> {
    let mut keys = IndexSet::<K, FxBuildHasher>::default();
    let places = members.iter().map(key).map(|key| keys.insert_full(key).0 as u32).collect_vec();
    if keys.len() == 1 {
        return vec![members];
    }
    // A group may have millions of members, so no part is left to grow.
    let mut lengths = vec![0; keys.len()];
    for &place in &places {
        lengths[place as usize] += 1;
    }
    let mut parts = lengths.into_iter().map(Vec::with_capacity).collect_vec();
    for (member, place) in members.into_iter().zip(places) {
        parts[place as usize].push(member);
    }
    parts
}

/// The length of the shortest cycle that has the most kinds of turn.
fn cycle(rows: &[Draft], members: &[Member]) -> usize {
    const ENOUGH: usize = 20_000;
    let members = &members[..members.len().min(ENOUGH)];
    let longest = members.iter().map(|member| member.nth as usize + 1).max().unwrap_or(0) / 4;
    // Ranks in step are sampled at the same points, so they add little to what one of them shows.
    let fewest_samples = 2 * FEWEST_SAMPLES * ranks(members);
    let kinds = |length: usize| {
        let mut kinds: Vec<Traits> = Vec::new();
        for turn in 0..length {
            let traits = Traits::of(
                rows,
                members.iter().filter(|member| member.nth as usize % length == turn),
                |member| member.point.0,
            );
            let differs = |kind: &Traits| {
                kind.samples.min(traits.samples) >= fewest_samples && kind.same_code(&traits) == Some(false)
                    || !kind.same_size(&traits)
                        && (kind.size - traits.size).abs() > 2.0 * (kind.spread + traits.spread)
            };
            if kinds.iter().all(differs) {
                kinds.push(traits);
            }
        }
        kinds.len()
    };
    (1..=LONGEST_CYCLE.min(longest)).min_by_key(|&length| Reverse(kinds(length))).unwrap_or(1)
}

fn split(rows: &[Draft], members: Vec<Member>, has_counts: bool, smallest: f64) -> Vec<Vec<Member>> {
    let time = |members: &mut dyn Iterator<Item = &Member>| {
        members.map(|member| piece(rows, member).time()).sum::<f64>()
    };
    if time(&mut members.iter().filter(|member| member.is_pure())) > 0.8 * time(&mut members.iter()) {
        return split_by(members, Member::function);
    }
    let ranks = ranks(&members);
    if members.len() < FEWEST * ranks {
        return vec![members];
    }
    let points = members.iter().map(|member| member.point).collect_vec();
    let mut labels =
        density::clusters(&points, if has_counts { COUNT_CELL } else { TIME_CELL }, (ranks / 4).max(2))
            .into_iter();
    let parts = split_by(members, |_| labels.next())
        .into_iter()
        .map(|part| (Traits::of(rows, part.iter(), |member| member.point.0), part));
    let mut kept: Vec<(Traits, Vec<Member>)> = Vec::new();
    for (traits, part) in parts.sorted_by_key(|(traits, _)| Reverse(traits.time as u64)) {
        let is_own = |(other, _): &(Traits, _)| {
            traits.time >= smallest && (has_counts || other.same_code(&traits) == Some(false))
        };
        match kept
            .iter_mut()
            .filter(|other| !is_own(other))
            .min_by_key(|(other, _)| ((other.size - traits.size).abs() * 1e6) as u64)
        {
            Some((_, nearest)) => nearest.extend(part),
            None => kept.push((traits, part)),
        }
    }
    kept.into_iter().map(|(_, part)| part).collect()
}

fn groups(rows: &[Draft], blamer: &mut Blamer) -> Vec<Vec<Member>> {
    let mut groups = IndexMap::<_, Vec<Member>, FxBuildHasher>::default();
    for (row, Draft { lane, pieces }) in (0..).zip(rows) {
        for (index, piece) in (0..).zip(pieces) {
            let samples = blamer.samples(lane, piece).map(|sample| sample.0).sorted().dedup_with_count();
            let member = Member { row, index, nth: 0, point: (0.0, 0.0), samples: samples.collect() };
            groups.entry(piece.sites).or_default().push(member);
        }
    }
    groups.into_values().collect()
}

/// Returns whether the points are of counts.
fn place(rows: &[Draft], members: &mut [Member]) -> bool {
    let has_counts =
        members.iter().filter(|member| piece(rows, member).counts.is_none()).count() * 10 <= members.len();
    for own in members.chunk_by_mut(|a, b| a.row == b.row) {
        let point = |member: &Member| match (has_counts, piece(rows, member)) {
            (true, piece) => piece.counts.map(|(instructions, cycles)| {
                ((instructions as f64).ln(), (instructions as f64 / cycles as f64).ln())
            }),
            (false, piece) => Some(((piece.duration().max(1) as f64).ln(), 0.0)),
        };
        let (sum, count) = own
            .iter()
            .filter_map(point)
            .fold(((0.0, 0.0), 0.0), |(sum, count), point| ((sum.0 + point.0, sum.1 + point.1), count + 1.0));
        for (nth, member) in (0..).zip(own) {
            member.nth = nth;
            member.point =
                point(member).map_or((0.0, 0.0), |point| (point.0 - sum.0 / count, point.1 - sum.1 / count));
        }
    }
    has_counts
}

/// Sets each piece's `phase` to a label, and its `turn`. Parts below `smallest` in time are no phase.
pub fn cluster(rows: &mut [Draft], blamer: &mut Blamer, smallest: f64) {
    let mut parts = Vec::new();
    for mut members in groups(rows, blamer) {
        if members.iter().map(|member| piece(rows, member).time()).sum::<f64>() < smallest {
            parts.push(members);
            continue;
        }
        let has_counts = place(rows, &mut members);
        let length = cycle(rows, &members) as u32;
        for member in members.iter() {
            rows[member.row as usize].pieces[member.index as usize].turn = (member.nth % length) as u8;
        }
        parts.extend(
            split_by(members, |member| member.nth % length)
                .into_iter()
                .flat_map(|turn| split(rows, turn, has_counts, smallest)),
        );
    }
    let described: Vec<_> = parts
        .into_par_iter()
        .map(|part| {
            (
                Traits::of(rows, part.iter(), |member| (piece(rows, member).duration().max(1) as f64).ln()),
                part,
            )
        })
        .collect();
    let mut leaders: Vec<(Traits, Piece)> = Vec::new();
    for (label, (traits, part)) in
        (0..).zip(described.into_iter().sorted_by_key(|(traits, _)| Reverse(traits.time as u64)))
    {
        let example = *piece(rows, &part[0]);
        // The length of a burst or two, such as a loop's first, may be that of a stall.
        let is_rare = part.len() <= 2 * part.iter().map(|member| member.row).dedup().unique().count()
            && traits.samples > 0;
        let joins = |(leader, theirs): &&(Traits, Piece)| {
            let same_end = theirs.sites.map(|sites| sites.1) == example.sites.map(|sites| sites.1)
                && (theirs.sites != example.sites || theirs.turn != example.turn || traits.time < smallest);
            let same_code = leader.same_code(&traits).or_else(|| {
                let foreign = traits.mix.iter().filter(|(function, _)| !leader.mix.contains_key(function));
                (2.0 * foreign.map(|(_, samples)| samples).sum::<f64>() > traits.samples as f64)
                    .then_some(false)
            });
            (leader.same_size(&traits) || is_rare && same_end)
                && leader.same_ipc(&traits) != Some(false)
                && same_code.unwrap_or(same_end)
        };
        let phase = leaders.iter().find(joins).map(|leader| leader.1.phase);
        if phase.is_none() && traits.time >= smallest / 10.0 {
            leaders.push((traits, Piece { phase: label, ..example }));
        }
        for member in part.iter() {
            rows[member.row as usize].pieces[member.index as usize].phase = phase.unwrap_or(label);
        }
    }
}
