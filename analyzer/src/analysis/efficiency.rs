//! The factors of the POP model: how much of the ranks' time is useful, and where the rest goes.

use crate::analysis::Scope;
use crate::analysis::counters::{self, Reading};
use crate::analysis::spread::{Spread, ratio};
use crate::analysis::trace::{self, replay};

/// Of the chosen ranks of one job. Fractions run from 0 to 1.
#[derive(Clone)]
pub struct Efficiency<'a> {
    /// The longest measured time.
    pub runtime: u64,
    pub useful: Spread<'a>,
    /// That spread is over threads.
    is_over_threads: bool,
    /// The run time on an ideal network, which needs a whole trace.
    pub ideal: Option<u64>,
    pub instructions: Option<u64>,
    pub cycles: Option<u64>,
}

pub fn efficiency<'a>(scope: &Scope<'a>) -> Option<Efficiency<'a>> {
    let (number, job) = scope.only_job().ok()?;
    let runtime = Some(Spread::over(&scope.ranks, |rank| Some(rank.mpi()?.measured))?.max)
        .filter(|&runtime| runtime > 0)?;
    let useful = useful_times(scope)?;
    let whole = job.timeline.traced
        && scope.ranks.len() == job.ranks.len()
        && !has_traced_threads(scope)
        && replay::obstacle(job).is_none()
        && replay::traced_time(&job.timeline).abs_diff(runtime) <= runtime / 100;
    let compute = Reading::sum(scope.ranks.iter().filter_map(|rank| counters::compute(rank.run.as_ref()?)));
    let count = |event| compute.as_ref()?.count(event)?.value;
    Some(Efficiency {
        runtime,
        useful,
        is_over_threads: has_traced_threads(scope),
        // The model holds ranks in collectives that a real MPI lets go, so it could come out slower.
        ideal: whole.then(|| trace::analysed(scope, number).ideal.min(runtime).max(useful.max)),
        instructions: count("instructions"),
        cycles: count("cycles"),
    })
}

fn has_traced_threads(scope: &Scope) -> bool {
    scope.ranks.iter().filter_map(|rank| rank.mpi()).any(|mpi| mpi.useful_by_thread.len() > 1)
}

/// Of each rank, or of each thread where an imported trace has several to a rank.
fn useful_times<'a>(scope: &Scope<'a>) -> Option<Spread<'a>> {
    if !has_traced_threads(scope) {
        return Spread::over(&scope.ranks, |rank| rank.useful());
    }
    let mut spread = Spread::default();
    for &rank in scope.ranks.iter() {
        for &useful in rank.mpi().iter().flat_map(|mpi| &mpi.useful_by_thread) {
            spread.add(rank, useful);
        }
    }
    Some(spread)
}

/// Those of MPI, and then of OpenMP. The scope is of one job.
pub fn all_factors(scope: &Scope) -> Vec<Factor> {
    efficiency(scope)
        .into_iter()
        .flat_map(|model| model.factors())
        .chain(crate::analysis::openmp::factors(scope))
        .collect()
}

impl Efficiency<'_> {
    pub fn parallel(&self) -> f64 {
        self.useful.mean() / self.runtime as f64
    }

    pub fn load_balance(&self) -> Option<f64> {
        (self.useful.max > 0).then(|| self.useful.mean() / self.useful.max as f64)
    }

    pub fn ipc(&self) -> Option<f64> {
        ratio(self.instructions?, self.cycles?)
    }

    pub fn gigahertz(&self) -> Option<f64> {
        ratio(self.cycles?, self.useful.sum)
    }
    /// Each is the product of those below it.
    pub fn factors(&self) -> Vec<Factor> {
        let factor = |depth, name, value, meaning| Factor { depth, name, value, meaning };
        let [parallel, balance, communication] = if self.is_over_threads {
            [
                "the mean thread's time at work",
                "the mean thread's work, against the busiest's",
                "the busiest thread's time at work",
            ]
        } else {
            [
                "the mean rank's time outside MPI",
                "the mean rank's work, against the busiest's",
                "the busiest rank's time outside MPI",
            ]
        };
        vec![
            factor(0, "parallel_efficiency", Some(self.parallel()), parallel),
            factor(1, "load_balance", self.load_balance(), balance),
            factor(1, "communication_efficiency", ratio(self.useful.max, self.runtime), communication),
            factor(
                2,
                "serialization",
                self.ideal.and_then(|ideal| ratio(self.useful.max, ideal)),
                "the same, on an ideal network",
            ),
            factor(
                2,
                "transfer",
                self.ideal.and_then(|ideal| ratio(ideal, self.runtime)),
                "the run time that an ideal network leaves",
            ),
        ]
    }
}

pub struct Factor {
    pub depth: usize,
    pub name: &'static str,
    pub value: Option<f64>,
    pub meaning: &'static str,
}
