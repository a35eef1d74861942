//! Ranks that behave alike, so that thousands read as a few lines.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::Scope;
use crate::profile::{Code, FunctionId, Rank, Source, StackId};

const FUNCTIONS: usize = 8;
const MOST_GROUPS: usize = 12;
/// Ranks of a group differ by less than this share of their time, beyond what sampling explains.
const ALIKE: f64 = 0.1;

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
        for sample in ranks.iter().flat_map(|rank| &rank.samples) {
            self.source(sample.stack).inspect(|&source| *lines.entry(source).or_default() += sample.weight);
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

pub struct Group<'a> {
    pub ranks: Vec<&'a Rank>,
    pub mpi_share: Option<f64>,
    /// Its hottest function, with that function's time on a mean rank.
    pub hottest: Option<(u64, Source)>,
    /// It has few of the ranks.
    pub is_outlier: bool,
}

/// By falling size.
pub fn groups<'a>(scope: &Scope<'a>) -> Vec<Group<'a>> {
    let (ranks, mut blame) = (
        scope.ranks.iter().copied().filter(|rank| rank.run.is_some()).collect_vec(),
        Blame::new(scope.code()),
    );
    let functions = blame
        .functions(&ranks)
        .into_iter()
        .sorted_by_key(|&(function, (weight, _))| (Reverse(weight), function))
        .take(FUNCTIONS)
        .map(|(function, _)| function)
        .collect_vec();
    let mut leaders: Vec<([f64; FUNCTIONS + 1], Vec<&Rank>)> = Vec::new();
    for &rank in &ranks {
        let (mut shares, mut weight, mut samples) = ([0.0; FUNCTIONS + 1], 0.0, 1.0);
        for (sample, source) in
            rank.samples.iter().filter_map(|sample| Some((sample, blame.source(sample.stack)?)))
        {
            (weight, samples) = (weight + sample.weight as f64, samples + sample.count as f64);
            functions
                .iter()
                .position(|&function| function == source.function)
                .inspect(|&at| shares[at] += sample.weight as f64);
        }
        shares.iter_mut().for_each(|share| *share /= f64::max(weight, 1.0));
        shares[FUNCTIONS] = crate::overview::mpi_share(rank).unwrap_or(0.0);
        let apart = |leader: &[f64; FUNCTIONS + 1]| {
            let differences =
                (0..FUNCTIONS).map(|at| (leader[at] - shares[at]).abs() - 2.0 / f64::sqrt(samples));
            differences.fold((leader[FUNCTIONS] - shares[FUNCTIONS]).abs(), f64::max)
        };
        let is_full = leaders.len() == MOST_GROUPS;
        match leaders
            .iter_mut()
            .filter(|(_, members)| is_full || members[0].job == rank.job)
            .min_by(|a, b| apart(&a.0).total_cmp(&apart(&b.0)))
        {
            Some((leader, members)) if is_full || apart(leader) < ALIKE => members.push(rank),
            _ => leaders.push((shares, vec![rank])),
        }
    }
    let group = |(_, members): (_, Vec<&'a Rank>)| {
        let shares = members.iter().filter_map(|rank| crate::overview::mpi_share(rank)).collect_vec();
        Group {
            mpi_share: (!shares.is_empty()).then(|| shares.iter().sum::<f64>() / shares.len() as f64),
            hottest: blame.hottest(&members).map(|(weight, source)| (weight / members.len() as u64, source)),
            is_outlier: members.len() * 8 <= ranks.len(),
            ranks: members,
        }
    };
    leaders.into_iter().map(group).sorted_by_key(|group| Reverse(group.ranks.len())).collect()
}
