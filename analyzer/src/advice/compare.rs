//! What differs between runs, and how a series of them scales.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::analysis::efficiency::{Efficiency, efficiency};
use crate::analysis::phases::Phase;
use crate::analysis::spread::ratio;
use crate::analysis::{Scope, calls, energy, mpi, phases};
use crate::base::Result;
use crate::base::error::refuse;
use crate::model::{Code, Measure};

/// A change is noise within this many standard deviations of the counts of samples.
const DEVIATIONS: f64 = 2.0;
/// Minor phases count too, or a phase that shrank would read as gone.
const SMALLEST_PHASE: f64 = 1e-4;
const MINOR_PHASES: &str = "(minor phases)";
/// What grows to over this many times its size is new, and a percentage would say nothing.
const NEW: u64 = 100;

/// A name, a time and a count.
type Figures = (String, u64, u64);

#[derive(Clone)]
pub struct Point<'a> {
    pub name: String,
    pub ranks: u64,
    pub elapsed: u64,
    /// The measured part, or with no MPI, all of it.
    pub runtime: u64,
    pub efficiency: Option<Efficiency<'a>>,
    /// `None` unless every host's meter was read.
    pub joules: Option<f64>,
    /// That of the largest rank.
    pub memory: Option<u64>,
    /// Against the first run: speedup, then the factors that `SCALING` names.
    pub speedup: f64,
    pub scaling: [Option<f64>; 6],
}

pub const SCALING: [&str; 6] = [
    "efficiency",
    "global_efficiency",
    "computation_scaling",
    "instruction_scaling",
    "ipc_scaling",
    "frequency_scaling",
];

pub struct Comparison<'a> {
    /// By rising number of ranks.
    pub scopes: Vec<Scope<'a>>,
    pub points: Vec<Point<'a>>,
    /// The work grows with the ranks.
    pub weak: bool,
}

#[derive(Clone)]
pub struct Change {
    pub name: String,
    /// Summed over ranks; in a weak series, the second is scaled to as many ranks as the first.
    pub times: [u64; 2],
    /// Calls or bursts.
    pub counts: Option<[u64; 2]>,
    /// `None` where the times are not sampled.
    pub within_noise: Option<bool>,
}

impl Change {
    pub fn difference(&self) -> f64 {
        self.times[1] as f64 - self.times[0] as f64
    }

    pub fn fraction(&self) -> Option<f64> {
        (self.times[0] > self.times[1] / NEW).then(|| self.difference() / self.times[0] as f64)
    }
}

fn point<'a>(scope: &Scope<'a>) -> Result<Point<'a>> {
    let name = scope.profile.path.display().to_string();
    if scope.only_job().is_err() {
        refuse!(
            "{name} has {}; choose one with --job",
            crate::base::text::count(scope.jobs().count(), "job")
        );
    }
    let Some(elapsed) = scope
        .ranks
        .iter()
        .filter_map(|rank| rank.run.as_ref())
        .map(|run| run.elapsed)
        .max()
        .filter(|&elapsed| elapsed > 0)
    else {
        refuse!("{name} has no times to compare")
    };
    let efficiency = efficiency(scope);
    let ranks = if efficiency.is_some() { scope.ranks.len() as u64 } else { 1 };
    Ok(Point {
        name,
        ranks,
        elapsed,
        runtime: efficiency.as_ref().map_or(elapsed, |model| model.runtime),
        efficiency,
        joules: energy::total(scope).filter(|total| total.unread_hosts == 0).map(|total| total.joules),
        memory: scope.ranks.iter().filter_map(|rank| rank.usage()).map(|usage| usage.max_rss_bytes).max(),
        speedup: 1.0,
        scaling: [None; 6],
    })
}

fn scaling(base: &Point, point: &Point, weak: bool) -> (f64, [Option<f64>; 6]) {
    let growth = point.ranks as f64 / base.ranks as f64;
    let work = if weak { growth } else { 1.0 };
    let speedup = work * base.runtime as f64 / point.runtime as f64;
    let models = base.efficiency.as_ref().zip(point.efficiency.as_ref());
    let computation = models.and_then(|(base, own)| Some(work * ratio(base.useful.sum, own.useful.sum)?));
    let factors = [
        Some(speedup / growth),
        models.zip(computation).map(|((_, own), computation)| own.parallel() * computation),
        computation,
        models.and_then(|(base, own)| Some(work * ratio(base.instructions?, own.instructions?)?)),
        models.and_then(|(base, own)| Some(own.ipc()? / base.ipc()?)),
        models.and_then(|(base, own)| Some(own.gigahertz()? / base.gigahertz()?)),
    ];
    (speedup, factors.map(|factor| factor.filter(|factor| factor.is_finite())))
}

impl<'a> Comparison<'a> {
    pub fn new(scopes: &[Scope<'a>], weak: bool) -> Result<Comparison<'a>> {
        let mut runs =
            scopes.iter().map(|scope| Ok((scope.clone(), point(scope)?))).collect::<Result<Vec<_>>>()?;
        runs.sort_by_key(|(_, point)| point.ranks);
        let (scopes, mut points): (Vec<_>, Vec<Point>) = runs.into_iter().unzip();
        for at in 0..points.len() {
            (points[at].speedup, points[at].scaling) = scaling(&points[0], &points[at], weak);
        }
        Ok(Comparison { scopes, points, weak })
    }

    fn changes(&self, is_sampled: bool, rows: impl Fn(&Scope) -> Vec<Figures>) -> Vec<Change> {
        self.paired(is_sampled, [&self.scopes[0], &self.scopes[self.scopes.len() - 1]].map(rows))
    }

    /// From the first run to the last, by falling size.
    fn paired(&self, is_sampled: bool, rows: [Vec<Figures>; 2]) -> Vec<Change> {
        let last = self.points.len() - 1;
        let scale =
            if self.weak { self.points[0].ranks as f64 / self.points[last].ranks as f64 } else { 1.0 };
        let mut sums: IndexMap<String, [(u64, u64); 2]> = IndexMap::new();
        for (side, rows) in rows.into_iter().enumerate() {
            for (name, time, count) in rows {
                let sum = &mut sums.entry(name).or_default()[side];
                *sum = (sum.0 + time, sum.1 + count);
            }
        }
        let weights = [0, last].map(|at| {
            if is_sampled {
                ratio(calls::Paths::of(&self.scopes[at]).total(), calls::basis(&self.scopes[at]).samples)
                    .unwrap_or(0.0)
            } else {
                0.0
            }
        });
        let changes = sums.into_iter().map(|(name, [before, after])| {
            let times = [before.0, (after.0 as f64 * scale) as u64];
            // One more sample on each side keeps a function that was just missed from standing out.
            let variance = (before.0 as f64 + weights[0]) * weights[0]
                + (after.0 as f64 + weights[1]) * weights[1] * scale * scale;
            let within_noise =
                is_sampled.then(|| times[0].abs_diff(times[1]) as f64 <= DEVIATIONS * variance.sqrt());
            Change { name, times, counts: (!is_sampled).then_some([before.1, after.1]), within_noise }
        });
        changes.sorted_by_key(|change| Reverse(change.times[0].abs_diff(change.times[1]))).collect()
    }

    /// Empty unless both runs sampled their CPU time.
    pub fn functions(&self) -> Vec<Change> {
        if !self.scopes.iter().all(|scope| {
            scope.measure == Measure::CpuTime && scope.ranks.iter().any(|rank| !rank.samples.is_empty())
        }) {
            return Vec::new();
        }
        self.changes(true, |scope| {
            calls::flat(scope)
                .rows
                .iter()
                .filter(|row| row.id.is_some() && row.own.sum > 0)
                .map(|row| (row.name.into(), row.own.sum, 0))
                .collect()
        })
    }

    pub fn mpi(&self) -> Vec<Change> {
        self.changes(false, |scope| {
            mpi::routines(scope)
                .iter()
                .map(|row| (row.routine.into(), row.totals.time, row.totals.calls))
                .collect()
        })
    }

    /// Two runs need not cut their code into the same bursts, so phases are paired by their code. Each sample goes to
    /// the deepest of its functions that names a phase in either run, and takes its share of its phase's time along.
    pub fn phases(&self) -> Vec<Change> {
        let found = [&self.scopes[0], &self.scopes[self.scopes.len() - 1]].map(|scope| {
            let phases = phases::down_to(scope, SMALLEST_PHASE).map(|found| found.phases);
            (scope.code(), phases.unwrap_or_default())
        });
        let major = found.iter().flat_map(|(code, phases)| {
            phases.iter().filter(|phase| phase.share >= phases::SMALLEST).map(|phase| phase_name(code, phase))
        });
        let all: FxHashSet<String> = major.collect();
        let [before, after] = found.each_ref().map(|(code, phases)| sampled_functions(code, phases));
        let is_shared = |name: &&String| before.contains(name.as_str()) && after.contains(name.as_str());
        let names = PhaseNames { shared: all.iter().filter(is_shared).cloned().collect(), all };
        let rows = found
            .map(|(code, phases)| phases.iter().flat_map(|phase| by_code(code, phase, &names)).collect());
        let mut changes = self.paired(false, rows);
        // A count means something only where both runs have such bursts.
        for change in &mut changes {
            change.counts = change.counts.filter(|counts| !counts.contains(&0) || change.times.contains(&0));
        }
        changes
    }
}

fn phase_name(code: &Code, phase: &Phase) -> String {
    match phase.function(code) {
        Some(function) => code.name(function).into(),
        None => format!("(before {})", phase.sites.map_or("the end", |sites| code.innermost(sites.1))),
    }
}

/// Of both runs' major phases.
struct PhaseNames {
    all: FxHashSet<String>,
    /// Those whose function ran in both. They go first, as only they can be compared.
    shared: FxHashSet<String>,
}

fn sampled_functions<'a>(code: &'a Code, phases: &[Phase]) -> FxHashSet<&'a str> {
    let stacks = phases.iter().flat_map(|phase| phase.samples.iter()).map(|(stack, _)| stack);
    stacks.flat_map(|stack| code.frames(stack)).map(|frame| code.name(frame.function)).collect()
}

fn by_code(code: &Code, phase: &Phase, names: &PhaseNames) -> Vec<Figures> {
    let own =
        Some(phase_name(code, phase)).filter(|name| names.all.contains(name)).unwrap_or(MINOR_PHASES.into());
    let mut rows = Vec::new();
    let mut left = phase.total;
    for (stack, weight) in phase.samples.iter() {
        let deepest = |among: &FxHashSet<String>| {
            code.frames(stack).map(|frame| code.name(frame.function)).find(|&name| among.contains(name))
        };
        let named = deepest(&names.shared).or_else(|| deepest(&names.all));
        if let Some(name) = named.filter(|&name| name != own) {
            let time = ((phase.total as f64 * weight / phase.samples.total()) as u64).min(left);
            left -= time;
            rows.push((name.into(), time, 0));
        }
    }
    rows.push((own, left, phase.bursts));
    rows
}
