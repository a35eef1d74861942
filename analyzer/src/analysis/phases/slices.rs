//! Phases of a program with no MPI, from its samples alone.
//!
//! Functions are one phase if samples go from one to the other about as often as chance would have it.
//! Between two phases they do so only at the edges.

use std::cmp::Reverse;

use indexmap::IndexSet;
use itertools::Itertools;

use super::{Blamer, Draft, Piece};
use crate::model::timeline::Lane;

const MOST_FUNCTIONS: usize = 64;
/// Of the changes that chance would give.
const INTERLEAVED: f64 = 0.4;

/// For each kind of sample, the kind that leads its phase.
fn leaders(sequences: &[Vec<Option<usize>>], kinds: usize) -> Vec<usize> {
    let mut counts = vec![0.0; kinds];
    let mut changes = vec![vec![0.0; kinds]; kinds];
    let mut leaders = (0..kinds).collect_vec();
    for sequence in sequences {
        for &kind in sequence.iter().flatten() {
            counts[kind] += 1.0;
        }
        for (&a, &b) in sequence.iter().flatten().tuple_windows() {
            changes[a][b] += 1.0;
            changes[b][a] += 1.0;
        }
    }
    loop {
        let lift = |&(a, b): &(usize, usize)| {
            changes[a][b] * (counts[a] + counts[b]) / (2.0 * counts[a] * counts[b])
        };
        let pairs = (0..kinds).filter(|&kind| leaders[kind] == kind).tuple_combinations();
        let Some((kept, joined)) =
            pairs.filter(|pair| lift(pair) >= INTERLEAVED).max_by(|a, b| f64::total_cmp(&lift(a), &lift(b)))
        else {
            return leaders;
        };
        counts[kept] += counts[joined];
        #[expect(clippy::needless_range_loop, reason = "it indexes both rows and columns")]
        for other in 0..kinds {
            changes[kept][other] += changes[joined][other];
            changes[other][kept] = changes[kept][other];
        }
        for leader in leaders.iter_mut().filter(|leader| **leader == joined) {
            *leader = kept;
        }
    }
}

/// Each sample's phase. A lone sample of a phase that comes in long stretches is of a helper that others call too.
fn smoothed(sequence: &[Option<usize>], leaders: &[usize]) -> Vec<u32> {
    const LONG: usize = 4;
    let phases = sequence.iter().scan(0, |last, kind| {
        *last = kind.map_or(*last, |kind| leaders[kind] as u32);
        Some(*last)
    });
    let stretches = phases.dedup_with_count().collect_vec();
    let lengths = stretches.iter().map(|&(length, phase)| (phase, length)).into_group_map();
    let is_long = lengths
        .into_iter()
        .filter(|(_, all)| all.iter().sum::<usize>() >= LONG * all.len())
        .map(|(phase, _)| phase)
        .collect_vec();
    stretches.into_iter().fold(Vec::new(), |mut all, (length, phase)| {
        let before = all.last().copied().filter(|_| length == 1 && is_long.contains(&phase));
        all.extend(std::iter::repeat_n(before.unwrap_or(phase), length));
        all
    })
}

pub fn rows<'a>(lanes: &[&'a Lane], blamer: &mut Blamer) -> Vec<Draft<'a>> {
    let lanes = lanes.iter().copied().filter(|lane| !lane.samples.is_empty()).collect_vec();
    let functions = lanes
        .iter()
        .map(|lane| lane.samples.iter().map(|sample| blamer.function(sample.stack)).collect_vec())
        .collect_vec();
    let common = functions
        .iter()
        .flatten()
        .flatten()
        .copied()
        .counts()
        .into_iter()
        .sorted_by_key(|&(function, count)| (Reverse(count), function));
    let common: IndexSet<_> = common.take(MOST_FUNCTIONS).map(|(function, _)| function).collect();
    let sequences = functions
        .iter()
        .map(|lane| lane.iter().map(|function| common.get_index_of(function.as_ref()?)).collect_vec())
        .collect_vec();
    let leaders = leaders(&sequences, common.len());
    let row = |(lane, sequence): (&'a Lane, &Vec<Option<usize>>)| {
        let mut pieces: Vec<Piece> = Vec::new();
        for (sample, phase) in lane.samples.iter().zip(smoothed(sequence, &leaders)) {
            let begin = sample.at.saturating_sub(sample.weight);
            let last = pieces.last().copied();

            match pieces.last_mut() {
                // A longer gap between samples is time off the CPU, which is in no phase.
                Some(last) if last.phase == phase && begin <= last.end + sample.weight / 2 => {
                    last.end = sample.at
                }
                _ => pieces.push(Piece {
                    begin: begin.max(last.map_or(0, |last| last.end + 1)).min(sample.at),
                    end: sample.at,
                    weight: 1.0,
                    after_gap: false,
                    sites: None,
                    counts: None,
                    phase,
                    turn: 0,
                }),
            }
        }
        Draft { lane, pieces }
    };
    lanes.into_iter().zip(&sequences).map(row).collect()
}

#[test]
fn a_lone_sample_does_not_cut_a_long_stretch() {
    let sequence = [[0; 5], [0, 0, 1, 0, 0], [1; 5], [1; 5]].concat().into_iter().map(Some).collect_vec();
    assert_eq!(smoothed(&sequence, &[0, 1]), [[0; 10], [1; 10]].concat());
}
