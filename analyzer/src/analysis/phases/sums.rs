//! Adds up the pieces of each phase.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Draft, Phase, Piece, count};
use crate::analysis::culprit::{Culprit, Judge, Totals, Weights};
use crate::model::timeline::Lane;
use crate::model::{Code, FunctionId, StackId};

#[derive(Default)]
pub struct Sums {
    bursts: f64,
    pub time: f64,
    by_row: FxHashMap<usize, f64>,
    instructions: f64,
    cycles: f64,
    /// Misses, and the instructions of the pieces that have them.
    misses: (f64, f64),
    pub samples: Weights,
    sample_count: usize,
    sites: FxHashMap<(StackId, StackId), f64>,
}

/// What all the phases are parts of.
pub struct Whole {
    /// The computation of the rows, and how many they are.
    pub time: f64,
    pub rows: usize,
    /// How many ranks each row stands for.
    pub scale: f64,
    pub samples: Totals,
}

/// By the pieces' labels. `misses` is the column of the lanes' counts that has those of the last cache.
pub fn by_label(rows: &[Draft], misses: Option<usize>) -> FxHashMap<u32, Sums> {
    let mut sums = FxHashMap::<u32, Sums>::default();
    for (index, row) in rows.iter().enumerate() {
        for piece in &row.pieces {
            sums.entry(piece.phase).or_default().add(index, row.lane, piece, misses);
        }
    }
    sums
}

fn next_function(code: &Code, samples: &Weights, culprit: Culprit) -> Option<(FunctionId, f64)> {
    let by_function =
        samples.iter().filter_map(|(stack, weight)| Some((code.blame(stack)?.function, weight)));
    let others =
        by_function.filter(|&(function, _)| function != culprit.place.function).into_grouping_map().sum();
    let (function, weight) =
        others.into_iter().max_by_key(|&(function, weight)| (weight as u64, function))?;
    Some((function, weight / samples.total()))
}

impl Sums {
    fn add(&mut self, row: usize, lane: &Lane, piece: &Piece, misses: Option<usize>) {
        let (instructions, cycles) = piece.counts.unwrap_or_default();
        self.bursts += f64::from(piece.weight);
        self.time += piece.time();
        self.instructions += instructions as f64;
        self.cycles += cycles as f64;
        if let Some(misses) = count(lane, piece.end, misses) {
            self.misses = (self.misses.0 + misses as f64, self.misses.1 + instructions as f64);
        }
        *self.by_row.entry(row).or_default() += piece.time();
        if let Some(sites) = piece.sites {
            *self.sites.entry(sites).or_default() += piece.time();
        }
        for sample in lane.time_in(piece.begin, piece.end + 1) {
            self.samples.add(sample.stack, sample.weight as f64 * f64::from(piece.weight));
            self.sample_count += 1;
        }
    }

    pub fn into_phase(self, whole: &Whole, code: &Code, judge: &mut Judge) -> Phase {
        let culprit = judge.culprit(&self.samples, &whole.samples).filter(|_| self.sample_count > 1);
        let busiest = self.by_row.values().copied().fold(0.0, f64::max);
        Phase {
            bursts: (self.bursts * whole.scale).round() as u64,
            total: (self.time * whole.scale) as u64,
            share: self.time / whole.time,
            ipc: (self.cycles > 0.0).then(|| self.instructions / self.cycles),
            cache_mpki: (self.misses.1 > 0.0).then(|| 1000.0 * self.misses.0 / self.misses.1),
            load_balance: self.time / whole.rows as f64 / busiest,
            next_function: culprit.and_then(|culprit| next_function(code, &self.samples, culprit)),
            culprit,
            samples: self.samples,
            sites: self
                .sites
                .into_iter()
                .max_by_key(|&(sites, time)| (time as u64, sites))
                .map(|most| most.0),
        }
    }
}
