//! What many runs show together: the trend of each program, where it became slower, and what the core-hours went to.
//!
//! - [`digest`]: what is kept of each run.

pub mod digest;

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::base::median;
use digest::Digest;

/// A slowdown has so many runs on each side, is at least this share, and stands so many standard errors clear of the noise.
const FEWEST_ON_A_SIDE: usize = 3;
const LEAST_SLOWDOWN: f64 = 0.05;
const STANDARD_ERRORS: f64 = 6.0;

pub struct Run {
    pub profile: String,
    pub digest: Digest,
}

pub struct Slowdown<'a> {
    /// The first that was slow.
    pub run: &'a Run,
    /// Medians.
    pub before: u64,
    pub after: u64,
    /// The one that best explains it, with by how much, if that is a third of the slowdown or more.
    pub function: Option<(&'a str, u64)>,
}

/// The successful runs of one command on one number of ranks.
pub struct Trend<'a> {
    /// In the order of time.
    pub runs: Vec<&'a Run>,
    pub median: u64,
    /// From the median of the first third of the runs to that of the last, as a share.
    pub change: Option<f64>,
    pub slowdown: Option<Slowdown<'a>>,
}

fn median_time(runs: &[&Run]) -> u64 {
    median(runs.iter().map(|run| run.digest.elapsed))
}

/// As a finding's culprit does, it has much of the slowdown, which is much of its own time. An MPI routine is named only
/// if no function is, since the others wait for longer whenever one rank's function grows.
fn grown_function<'a>(before: &[&'a Run], after: &[&'a Run]) -> Option<(&'a str, u64)> {
    let time = |runs: &[&Run], name: &str| median(runs.iter().map(|run| run.digest.time_in(name)));
    let slowdown = median_time(after) - median_time(before);
    let mut best = None;
    for (name, _) in after[0].digest.functions.iter().chain(&after[after.len() / 2].digest.functions) {
        let now = time(after, name);
        let growth = now.saturating_sub(time(before, name));
        let score = growth.min(slowdown) as f64 / (slowdown + now) as f64;
        let rank = (!name.starts_with("MPI_"), score);
        if growth >= slowdown / 3 && best.is_none_or(|(best, _)| rank > best) {
            best = Some((rank, (name.as_str(), growth)));
        }
    }
    best.map(|(_, function)| function)
}

/// The cut that best parts the runs into quicker and slower ones. Each time is first taken as the median of itself and its
/// neighbours, so that a single slow run is no slowdown. The noise is judged from the steps between neighbours.
fn slowdown<'a>(runs: &[&'a Run]) -> Option<Slowdown<'a>> {
    /// The median step between two values of a normal distribution, in its standard deviations.
    const MEDIAN_STEP: f64 = 0.954;
    let count = runs.len();
    let smooth = (0..count).map(|at| {
        median_time(&runs[at.saturating_sub(1).min(count.saturating_sub(3))..][..count.min(3)]) as f64
    });
    let sums = smooth
        .scan(0.0, |sum, time| {
            *sum += time;
            Some(*sum)
        })
        .collect_vec();
    let weight = |cut: usize| ((cut * (count - cut)) as f64 / count as f64).sqrt();
    let contrast = |cut: usize| {
        weight(cut) * ((sums[count - 1] - sums[cut - 1]) / (count - cut) as f64 - sums[cut - 1] / cut as f64)
    };
    let cut = (1..count).max_by(|&one, &other| contrast(one).total_cmp(&contrast(other)))?;
    if cut.min(count - cut) < FEWEST_ON_A_SIDE {
        return None;
    }
    let (earlier, later) = runs.split_at(cut);
    let (before, after) = (median_time(earlier), median_time(later));
    let step = median(
        runs.iter().tuple_windows().map(|(one, next)| one.digest.elapsed.abs_diff(next.digest.elapsed)),
    );
    let growth = after as f64 - before as f64;
    let is_clear = growth >= LEAST_SLOWDOWN * before as f64
        && growth * weight(cut) >= STANDARD_ERRORS * step as f64 / MEDIAN_STEP;
    is_clear.then(|| Slowdown { run: later[0], before, after, function: grown_function(earlier, later) })
}

/// By falling core-hours. `runs` are in the order of time.
pub fn trends(runs: &[Run]) -> Vec<Trend<'_>> {
    let mut series: BTreeMap<(&str, u64), Vec<&Run>> = BTreeMap::new();
    for run in runs.iter().filter(|run| run.digest.has_succeeded) {
        series.entry((&run.digest.program, run.digest.ranks)).or_default().push(run);
    }
    let trends = series.into_values().map(|runs| {
        let third = runs.len() / 3;
        let change = (third > 0).then(|| {
            median_time(&runs[runs.len() - third..]) as f64 / median_time(&runs[..third]).max(1) as f64 - 1.0
        });
        Trend { median: median_time(&runs), change, slowdown: slowdown(&runs), runs }
    });
    trends.sorted_by(|one, other| other.core_hours().total_cmp(&one.core_hours())).collect()
}

impl Trend<'_> {
    pub fn core_hours(&self) -> f64 {
        self.runs.iter().map(|run| run.digest.core_hours(run.digest.elapsed)).sum()
    }
}

pub struct Loss<'a> {
    /// A kind of finding, or `failed` for all the time of runs that did not succeed.
    pub cause: &'a str,
    pub runs: u64,
    pub core_hours: f64,
}

/// By falling core-hours.
pub fn losses(runs: &[Run]) -> Vec<Loss<'_>> {
    let mut sums: BTreeMap<&str, Loss> = BTreeMap::new();
    for Run { digest, .. } in runs {
        let of_run = match digest.has_succeeded {
            true => {
                digest.losses.iter().map(|(cause, gain)| (cause.as_str(), *gain)).into_grouping_map().sum()
            }
            false => [("failed", digest.elapsed)].into(),
        };
        for (cause, time) in of_run {
            let sum = sums.entry(cause).or_insert(Loss { cause, runs: 0, core_hours: 0.0 });
            sum.runs += 1;
            sum.core_hours += digest.core_hours(time.min(digest.elapsed));
        }
    }
    sums.into_values().sorted_by(|one, other| other.core_hours.total_cmp(&one.core_hours)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs of 100 s with 3% of noise, of which `extra` gives the further seconds in `solve`.
    fn slow_run(seed: u64, count: usize, extra: impl Fn(usize) -> f64) -> Option<(String, Option<String>)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let run = |index: usize| {
            let solve = ((57.0 + 6.0 * random.f64() + extra(index)) * 1e9) as u64;
            let functions = vec![("solve".into(), solve), ("pack".into(), 40_000_000_000)];
            let digest = Digest {
                began: 0,
                program: "heat".into(),
                ranks: 1,
                cores: 1,
                elapsed: solve + 40_000_000_000,
                has_succeeded: true,
                mpi_share: None,
                losses: Vec::new(),
                functions,
            };
            Run { profile: index.to_string(), digest }
        };
        let runs = (0..count).map(run).collect_vec();
        let found = trends(&runs).remove(0).slowdown?;
        Some((found.run.profile.clone(), found.function.map(|(name, _)| name.into())))
    }

    #[test]
    fn a_step_is_found_at_its_run_with_its_function() {
        for (count, at) in [(1000, 700), (1000, 996), (8, 4)] {
            let found = slow_run(1, count, |index| if index >= at { 30.0 } else { 0.0 });
            assert_eq!(found, Some((at.to_string(), Some("solve".into()))));
        }
    }

    #[test]
    fn noise_one_or_two_slow_runs_and_a_gain_are_no_slowdown() {
        for (seed, count) in (0..200).zip([1, 2, 6, 10, 50].into_iter().cycle()) {
            assert_eq!(slow_run(seed, count, |_| 0.0), None);
            assert_eq!(slow_run(seed, count, |index| if index + 1 == count { 200.0 } else { 0.0 }), None);
            assert_eq!(slow_run(seed, count, |index| if index + 2 >= count { 200.0 } else { 0.0 }), None);
            assert_eq!(slow_run(seed, count, |index| if index < count / 2 { 30.0 } else { 0.0 }), None);
        }
    }
}
