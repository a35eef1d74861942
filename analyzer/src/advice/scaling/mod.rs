//! Says what a series of runs would take on more ranks, and which of its parts would take most.
//!
//! A run has parts that shrink and parts that grow, which no single term follows. So each large function and MPI routine
//! gets a [`model`], all else gets one, and the run is their sum.

pub mod model;

use indexmap::IndexMap;
use itertools::Itertools;

use super::compare::Comparison;
use crate::analysis::waiting::calls::Role;
use crate::analysis::{Scope, calls, mpi};
use crate::base::Result;
use crate::base::error::refuse;
use crate::model::Measure;
use model::{Estimate, Model, Point};

const FEWEST_SIZES: usize = 5;
/// A function or routine gets a model if it has this share of any run.
const LARGE: f64 = 0.02;

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Run,
    Function,
    Routine,
    Rest,
}

/// Times are the mean rank's seconds.
pub struct Part {
    pub name: String,
    pub kind: Kind,
    /// The run has none of its own.
    pub model: Option<Model>,
    pub estimate: Estimate,
    /// The mean share by which it misses a size that it was not fitted to.
    pub error: f64,
    /// In the largest run.
    pub last: f64,
}

pub struct Forecast {
    pub ranks: u32,
    pub run: Part,
    /// By falling predicted time.
    pub parts: Vec<Part>,
}

impl Forecast {
    /// Otherwise the runs are too noisy or too irregular to say what will take the time.
    pub fn is_sound(&self) -> bool {
        const MOST_ERROR: f64 = 0.15;
        const WIDEST_INTERVAL: f64 = 10.0;
        self.run.error <= MOST_ERROR && self.run.estimate.high <= WIDEST_INTERVAL * self.run.estimate.low
    }
}

impl Part {
    fn new(name: String, kind: Kind, model: Option<Model>, estimate: Estimate, points: &[Point]) -> Part {
        let error = model::error(&estimate.unseen, points);
        Part { name, kind, model, estimate, error, last: points[points.len() - 1].seconds }
    }
}

/// Runs of one size count as their mean. `seconds` are by run.
fn by_size(comparison: &Comparison, seconds: &[f64]) -> Vec<Point> {
    let runs = comparison.points.iter().map(|point| point.ranks).zip(seconds).collect_vec();
    let mean = |runs: &[(u64, &f64)]| Point {
        ranks: runs[0].0 as f64,
        seconds: runs.iter().map(|run| run.1).sum::<f64>() / runs.len() as f64,
    };
    runs.chunk_by(|one, other| one.0 == other.0).map(mean).collect()
}

/// Shrinks them alike if they add up to more than `room`, as the times of several threads do.
fn fit_into(mut times: Vec<(String, f64)>, room: f64) -> Vec<(String, f64)> {
    let all: f64 = times.iter().map(|(_, time)| time).sum();
    for (_, time) in times.iter_mut().filter(|_| all > room) {
        *time *= room / all;
    }
    times
}

/// The mean rank's seconds in one run, which add up to its `runtime` at most.
fn parts_of(scope: &Scope, runtime: f64) -> impl Iterator<Item = (Kind, String, f64)> {
    let mean = |sum: u64| sum as f64 / 1e9 / scope.ranks.len() as f64;
    let routines = mpi::routines(scope);
    let measured = routines.iter().filter(|row| Role::of_routine(row.routine) != Role::Lifetime);
    let routines =
        fit_into(measured.map(|row| (row.routine.to_owned(), mean(row.totals.time))).collect(), runtime);
    let in_mpi: f64 = routines.iter().map(|(_, time)| time).sum();

    let flat = calls::flat(scope);
    let is_timed = scope.measure == Measure::CpuTime;
    let own =
        flat.rows.iter().filter(|row| is_timed && row.id.is_some() && !["", "MPI"].contains(&row.module));
    let functions = own.map(|row| (row.name.to_owned(), mean(row.own.sum))).collect();
    let functions = fit_into(functions, (runtime - in_mpi).max(0.0));
    let of_kind = |kind| move |(name, time)| (kind, name, time);
    functions.into_iter().map(of_kind(Kind::Function)).chain(routines.into_iter().map(of_kind(Kind::Routine)))
}

/// The parts' errors are taken to go the same way, so the interval is on the wide side.
fn sum_of(parts: &[Part], sizes: usize) -> Estimate {
    let mut sum = Estimate { unseen: vec![0.0; sizes], ..Estimate::default() };
    for Part { estimate, .. } in parts {
        sum.predicted += estimate.predicted;
        sum.low += estimate.low;
        sum.high += estimate.high;
        for (sum, time) in sum.unseen.iter_mut().zip(&estimate.unseen) {
            *sum += time;
        }
    }
    sum
}

pub fn forecast(comparison: &Comparison, ranks: u32) -> Result<Forecast> {
    let runtimes = comparison.points.iter().map(|point| point.runtime as f64 / 1e9).collect_vec();
    let sizes = by_size(comparison, &runtimes);
    if sizes.len() < FEWEST_SIZES {
        refuse!(
            "--predict needs runs on {FEWEST_SIZES} different numbers of ranks at least, and these are on {}",
            sizes.len()
        );
    }
    let mut series: IndexMap<(Kind, String), Vec<f64>> = IndexMap::new();
    for (run, scope) in comparison.scopes.iter().enumerate() {
        for (kind, name, seconds) in parts_of(scope, runtimes[run]) {
            series.entry((kind, name)).or_insert_with(|| vec![0.0; runtimes.len()])[run] += seconds;
        }
    }
    series.retain(|_, seconds| seconds.iter().zip(&runtimes).any(|(own, whole)| *own >= LARGE * whole));
    let rest =
        |run: usize| (runtimes[run] - series.values().map(|seconds| seconds[run]).sum::<f64>()).max(0.0);
    series.insert((Kind::Rest, "(the rest)".into()), (0..runtimes.len()).map(rest).collect());

    let fit = |((kind, name), seconds): ((Kind, String), Vec<f64>)| {
        let points = by_size(comparison, &seconds);
        let (model, estimate) = model::predict(&points, ranks.into());
        Part::new(name, kind, Some(model), estimate, &points)
    };
    let mut parts = series.into_iter().map(fit).collect_vec();
    parts.sort_by(|one, other| other.estimate.predicted.total_cmp(&one.estimate.predicted));
    let run = Part::new("(run)".into(), Kind::Run, None, sum_of(&parts, sizes.len()), &sizes);
    Ok(Forecast { ranks, run, parts })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Options;
    use crate::builder::{Builder, MILLISECOND, SECOND};

    #[test]
    fn a_collective_that_grows_overtakes_work_that_shrinks() {
        let profile = |ranks: u32| {
            let mut run = Builder::mpi(ranks);
            for rank in 0..ranks as usize {
                run.compute(rank, "main>solve", 128 * SECOND / u64::from(ranks));
            }
            run.latency = 20 * MILLISECOND * u64::from(ranks);
            run.collective("main>MPI_Alltoall", 8);
            run.finish()
        };
        let profiles = [2, 4, 8, 16, 32].map(profile);
        let scopes = profiles.each_ref().map(|profile| Scope::new(profile, Options::default()).unwrap());
        assert!(forecast(&Comparison::new(&scopes[..4], false).unwrap(), 1024).is_err());
        let forecast = forecast(&Comparison::new(&scopes, false).unwrap(), 1024).unwrap();
        let milliseconds = |part: &Part| (part.name.clone(), (part.estimate.predicted * 1e3).round());
        let found = [&forecast.run, &forecast.parts[0], &forecast.parts[1]].map(milliseconds);
        assert_eq!(
            found,
            [("(run)".into(), 20_605.0), ("MPI_Alltoall".into(), 20_480.0), ("solve".into(), 125.0)]
        );
    }
}
