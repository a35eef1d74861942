//! Ranks that behave alike, so that thousands read as a few lines.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::Scope;
use crate::analysis::blame::Blame;
use crate::model::{Rank, Source};

const FUNCTIONS: usize = 8;
const MOST_GROUPS: usize = 12;
/// Ranks of a group differ by less than this share of their time, beyond what sampling explains.
const ALIKE: f64 = 0.1;
/// A group is an outlier if there are this many ranks for each of its own.
const OUTNUMBERED: usize = 8;

#[derive(Clone)]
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
    let ranks = scope.ranks.iter().copied().filter(|rank| rank.run.is_some()).collect_vec();
    let mut blame = Blame::new(scope.code());
    let functions = blame
        .functions(&ranks)
        .into_iter()
        .sorted_by_key(|&(function, (weight, _))| (Reverse(weight), function))
        .take(FUNCTIONS)
        .map(|(function, _)| function)
        .collect_vec();
    let mut leaders: Vec<([f64; FUNCTIONS + 1], Vec<&Rank>)> = Vec::new();
    for &rank in &ranks {
        let mut shares = [0.0; FUNCTIONS + 1];
        let mut weight = 0.0;
        let mut samples = 1.0;
        for (sample, source) in
            rank.samples.iter().filter_map(|sample| Some((sample, blame.source(sample.stack)?)))
        {
            weight += sample.weight as f64;
            samples += sample.count as f64;
            if let Some(at) = functions.iter().position(|&function| function == source.function) {
                shares[at] += sample.weight as f64;
            }
        }
        for share in shares.iter_mut() {
            *share /= f64::max(weight, 1.0);
        }
        shares[FUNCTIONS] = rank.mpi_share().unwrap_or(0.0);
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
        let shares = members.iter().filter_map(|rank| rank.mpi_share()).collect_vec();
        Group {
            mpi_share: (!shares.is_empty()).then(|| shares.iter().sum::<f64>() / shares.len() as f64),
            hottest: blame.hottest(&members).map(|(weight, source)| (weight / members.len() as u64, source)),
            is_outlier: members.len() * OUTNUMBERED <= ranks.len(),
            ranks: members,
        }
    };
    leaders.into_iter().map(group).sorted_by_key(|group| Reverse(group.ranks.len())).collect()
}

/// The ranks of each host, in the order of their first ranks.
pub fn hosts<'a>(scope: &Scope<'a>) -> Vec<Vec<&'a Rank>> {
    let by_host = scope.ranks.iter().copied().into_group_map_by(|rank| rank.host.as_deref());
    by_host.into_values().sorted_by_key(|ranks| ranks[0].seat()).collect()
}

/// The mean rank's time outside MPI and files, and its time in MPI. `None` if none of the ranks was timed.
pub fn compute_and_mpi(ranks: &[&Rank]) -> Option<(u64, u64)> {
    let mut compute = 0;
    let mut mpi = 0;
    let mut count = 0;
    for (rank, run) in ranks.iter().filter_map(|rank| Some((rank, rank.run.as_ref()?))) {
        compute += rank.useful().unwrap_or(run.elapsed).saturating_sub(super::io::outside_mpi(rank));
        mpi += run.mpi.as_ref().map_or(0, |mpi| mpi.inside);
        count += 1;
    }
    (count > 0).then(|| (compute / count, mpi / count))
}
