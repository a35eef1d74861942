//! Gives each sample to the function that is the program's own to change.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::model::{Code, FunctionId, Rank, Source, StackId};

/// The sampled time outside MPI, by the function that is the program's own to change.
pub struct Blame<'a> {
    code: &'a Code,
    known: FxHashMap<StackId, Option<Source>>,
}

impl<'a> Blame<'a> {
    pub fn new(code: &'a Code) -> Blame<'a> {
        Blame { code, known: FxHashMap::default() }
    }

    pub fn source(&mut self, stack: StackId) -> Option<Source> {
        *self.known.entry(stack).or_insert_with(|| self.code.blame(stack))
    }

    /// Summed over the ranks, each with its hottest line.
    pub fn functions(&mut self, ranks: &[&Rank]) -> FxHashMap<FunctionId, (u64, Source)> {
        let mut lines: FxHashMap<Source, u64> = FxHashMap::default();
        for sample in ranks.iter().flat_map(|rank| rank.samples.iter()) {
            if let Some(source) = self.source(sample.stack) {
                *lines.entry(source).or_default() += sample.weight;
            }
        }
        let mut functions: FxHashMap<FunctionId, (u64, Source)> = FxHashMap::default();
        for (source, weight) in
            lines.into_iter().sorted_by_key(|&(source, weight)| (Reverse(weight), source.line))
        {
            functions.entry(source.function).or_insert((0, source)).0 += weight;
        }
        functions
    }

    pub fn hottest(&mut self, ranks: &[&Rank]) -> Option<(u64, Source)> {
        self.functions(ranks).into_values().max_by_key(|&(weight, source)| (weight, source.function))
    }
}
