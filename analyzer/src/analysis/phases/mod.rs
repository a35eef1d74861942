//! The structure of a run: kinds of computation, and the loop that repeats them.
//!
//! - `cluster`: sorts bursts into phases, with `density`. `slices`: the same for a program with no MPI.
//! - `sums`: each phase's figures. `alignment`: whether ranks go through the phases alike. [`iterations`]: the finest loop.
//! - [`loops`]: the loops around that, and which is the time step. [`folding`]: what goes on within a phase.

mod alignment;
mod cluster;
mod density;
pub mod folding;
pub mod iterations;
pub mod loops;
mod slices;
mod sums;

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::Scope;
use crate::analysis::culprit::{Culprit, Judge, Totals, Weights};
use crate::analysis::mpi::SiteLines;
use crate::analysis::spread::ratio;
use crate::model::JobId;
use crate::model::timeline::{Lane, Timeline};
use crate::model::{Code, FunctionId, StackId};

/// A kind of burst with less of the computation than this is no phase.
pub const SMALLEST: f64 = 0.02;
/// Of a longer trace, only some ranks' bursts are used, and only the first of each.
const MOST_BURSTS: usize = 4_000_000;

/// A burst, or in a program with no MPI, a stretch of one kind of sample.
#[derive(Clone, Copy)]
pub struct Piece {
    pub begin: u64,
    pub end: u64,
    /// How many it stands for.
    pub weight: f32,
    pub after_gap: bool,
    /// The calls before and after it.
    pub sites: Option<(StackId, StackId)>,
    /// Instructions and cycles.
    pub counts: Option<(u64, u64)>,
    /// While clustering, any number. Then an index into the phases, or past them for a minor piece.
    pub phase: u32,
    /// Its place in a fixed cycle of different pieces between the same calls.
    turn: u8,
}

impl Piece {
    pub fn duration(&self) -> u64 {
        self.end - self.begin
    }

    fn time(&self) -> f64 {
        self.duration() as f64 * f64::from(self.weight)
    }
}

#[derive(Clone)]
pub struct Row<'a> {
    pub lane: &'a Lane,
    pub pieces: Arc<[Piece]>,
}

/// A row whose pieces are still to get their phases.
struct Draft<'a> {
    lane: &'a Lane,
    pieces: Vec<Piece>,
}

#[derive(Clone)]
pub struct Phase {
    /// Over all the chosen ranks.
    pub bursts: u64,
    pub total: u64,
    /// Of all computation.
    pub share: f64,
    pub ipc: Option<f64>,
    pub cache_mpki: Option<f64>,
    pub load_balance: f64,
    /// `None` with no samples, or only one.
    pub culprit: Option<Culprit>,
    /// The hottest function besides that one, with its share of the phase.
    pub next_function: Option<(FunctionId, f64)>,
    pub samples: Weights,
    /// The calls around most of its time.
    pub sites: Option<(StackId, StackId)>,
}

#[derive(Clone)]
pub struct Phases<'a> {
    pub job: JobId,
    /// By falling time.
    pub phases: Vec<Phase>,
    pub rows: Vec<Row<'a>>,
    /// From 0 to 1; `None` for one rank.
    pub spmd: Option<f64>,
    /// The figures are scaled up from some of the ranks or some of the bursts.
    pub estimate: bool,
}

impl Phase {
    /// With no samples, the function that calls MPI after it.
    pub fn function(&self, code: &Code) -> Option<FunctionId> {
        self.culprit
            .map(|culprit| culprit.place.function)
            .or_else(|| Some(code.caller(self.sites?.1)?.function))
    }
}

impl Phases<'_> {
    /// The phase of a rank's row at a moment.
    pub fn at(&self, row: &Row, moment: u64) -> Option<usize> {
        let piece = row
            .pieces
            .get(crate::analysis::trace::activity::first_ending_after(&row.pieces, |piece| piece.end, moment))
            .filter(|piece| piece.begin <= moment)?;
        Some(piece.phase as usize).filter(|&phase| phase < self.phases.len())
    }

    /// The phase with most of a stretch's time, unless it is mostly in none.
    pub fn over(&self, row: &Row, begin: u64, length: u64, draw: u64) -> Option<usize> {
        const LOOKS: u64 = 5;
        let seen = (0..LOOKS)
            .map(|look| {
                self.at(row, crate::analysis::trace::activity::moment_in(begin, length, draw * LOOKS + look))
            })
            .collect_vec();
        seen.iter().copied().max_by_key(|one| seen.iter().filter(|other| *other == one).count())?
    }
}

/// One character for a phase in a picture: its number, or `+` from the tenth on.
pub fn symbol(phase: usize) -> char {
    char::from_digit(phase as u32 + 1, 10).unwrap_or('+')
}

/// The weights of a piece's samples, by the function that they are blamed on.
type Mix = FxHashMap<FunctionId, f64>;

/// Gives each sample to the deepest function that is no helper of several.
struct Blamer<'a> {
    judge: Judge<'a>,
    whole: Totals,
    owners: FxHashMap<StackId, Option<FunctionId>>,
}

impl<'a> Blamer<'a> {
    fn new(code: &'a Code, lanes: &[&Lane]) -> Blamer<'a> {
        let mut judge = Judge::new(code);
        let samples = lanes.iter().flat_map(|lane| &lane.samples);
        let whole = judge.totals(&samples.map(|sample| (sample.stack, sample.weight)).collect());
        Blamer { judge, whole, owners: FxHashMap::default() }
    }

    fn function(&mut self, stack: StackId) -> Option<FunctionId> {
        *self.owners.entry(stack).or_insert_with(|| Some(self.judge.owner(stack, &self.whole)?.function))
    }

    fn samples(&mut self, lane: &Lane, piece: &Piece) -> impl Iterator<Item = (FunctionId, f64)> {
        let weight = f64::from(piece.weight);
        lane.samples_in(piece.begin, piece.end + 1)
            .iter()
            .filter_map(move |sample| Some((self.function(sample.stack)?, sample.weight as f64 * weight)))
    }
}

fn column(timeline: &Timeline, event: &str) -> Option<usize> {
    timeline.events.iter().position(|name| name == event)
}

fn count(lane: &Lane, end: u64, column: Option<usize>) -> Option<u64> {
    let column = column?;
    lane.counts_at(end)?.get(column).copied().filter(|&count| count > 0)
}

fn burst_rows<'a>(code: &Code, timeline: &'a Timeline, lanes: &[&'a Lane]) -> Vec<Draft<'a>> {
    let lines = SiteLines::new(code);
    let instructions = column(timeline, "instructions");
    let cycles = column(timeline, "cycles");
    let step =
        lanes.iter().map(|lane| timeline.bursts(lane).count()).sum::<usize>().div_ceil(MOST_BURSTS) | 1;
    let row = |&lane: &&'a Lane| {
        let pieces = timeline.bursts(lane).take(MOST_BURSTS).map(|burst| Piece {
            begin: burst.begin,
            end: burst.end,
            weight: burst.weight,
            after_gap: burst.after_gap,
            sites: Some((lines.first_on_line(burst.sites.0), lines.first_on_line(burst.sites.1))),
            counts: count(lane, burst.end, instructions).zip(count(lane, burst.end, cycles)),
            phase: 0,
            turn: 0,
        });
        Draft { lane, pieces: pieces.collect() }
    };
    lanes.par_iter().step_by(step).map(row).collect()
}

/// `None` where the job has no bursts and no samples with times. The scope is of one job.
pub fn phases<'a>(scope: &Scope<'a>) -> Option<Phases<'a>> {
    /// A cache can hold no reference, so each row has the index of its lane.
    struct Kept {
        without_rows: Phases<'static>,
        rows: Vec<(usize, Arc<[Piece]>)>,
    }
    let lanes = &scope.only_job().ok()?.1.timeline.lanes;
    let kept = scope.cached(|| {
        let Phases { job, phases, rows, spmd, estimate } = down_to(scope, SMALLEST)?;
        let index = |row: &Row| lanes.element_offset(row.lane).expect("the lane is one of the job's");
        Some(Kept {
            without_rows: Phases { job, phases, rows: Vec::new(), spmd, estimate },
            rows: rows.into_iter().map(|row| (index(&row), row.pieces)).collect(),
        })
    });
    let Kept { without_rows, rows } = kept.as_ref().as_ref()?;
    let rows = rows.iter().map(|(lane, pieces)| Row { lane: &lanes[*lane], pieces: pieces.clone() });
    Some(Phases { rows: rows.collect(), ..without_rows.clone() })
}

/// As `phases`, with those of at least this share.
pub(crate) fn down_to<'a>(scope: &Scope<'a>, smallest: f64) -> Option<Phases<'a>> {
    let (number, job) = scope.only_job().ok()?;
    let has_bursts = |lane: &Lane| job.timeline.windows.is_none() || !lane.bursts.is_empty();
    let lanes = scope.lanes(number).filter(|lane| lane.is_main && has_bursts(lane)).collect_vec();
    let mut blamer = Blamer::new(scope.code(), &lanes);
    let mut rows = if job.mpi.is_some() {
        burst_rows(scope.code(), &job.timeline, &lanes)
    } else {
        slices::rows(&lanes, &mut blamer)
    };
    let ranks = || rows.iter().map(|row| &job.ranks[row.lane.rank as usize]);
    let recorded: f64 = rows.iter().flat_map(|row| &row.pieces).map(Piece::time).sum();
    let useful = if job.timeline.traced {
        rows.iter().map(|row| row.lane.useful() as f64).sum()
    } else {
        ranks().filter_map(|rank| rank.mpi()).map(|mpi| mpi.outside() as f64).sum::<f64>()
    };
    let whole =
        Some(recorded.max(if job.mpi.is_some() { useful } else { 0.0 })).filter(|_| recorded > 0.0)?;
    if job.mpi.is_some() {
        cluster::cluster(&mut rows, &mut blamer, SMALLEST * whole);
    }
    let misses = crate::model::last_level_event(&scope.profile.formulas)
        .and_then(|event| column(&job.timeline, &event));
    let sums = sums::by_label(&rows, misses);
    let mut all = Weights::default();
    for sum in sums.values() {
        all.add_all(&sum.samples, 1.0);
    }
    let all = blamer.judge.totals(&all);
    let major = sums
        .into_iter()
        .filter(|(_, sum)| sum.time >= smallest * whole)
        .sorted_by_key(|(label, sum)| (Reverse(sum.time as u64), *label))
        .collect_vec();
    let indices: FxHashMap<u32, u32> = major.iter().map(|major| major.0).zip(0..).collect();
    for piece in rows.iter_mut().flat_map(|row| &mut row.pieces) {
        piece.phase = indices.get(&piece.phase).copied().unwrap_or(u32::MAX);
    }
    let measured =
        if job.mpi.is_some() { scope.ranks.iter().filter(|rank| rank.mpi().is_some()).count() } else { 0 };
    let scale = ratio(measured as u64, rows.len() as u64)?.max(1.0);
    let whole = sums::Whole { time: whole, rows: rows.len(), scale, samples: all };
    let estimate = scale > 1.0
        || rows
            .iter()
            .any(|row| row.pieces.len() == MOST_BURSTS || row.pieces.iter().any(|piece| piece.weight > 1.0));
    Some(Phases {
        job: number,
        phases: major
            .into_iter()
            .map(|(_, sums)| sums.into_phase(&whole, scope.code(), &mut blamer.judge))
            .collect(),
        spmd: alignment::score(&rows),
        rows: rows.into_iter().map(|row| Row { lane: row.lane, pieces: row.pieces.into() }).collect(),
        estimate,
    })
}

/// Those of each chosen job.
pub fn of_jobs<'a>(scope: &Scope<'a>) -> Vec<Phases<'a>> {
    scope
        .jobs()
        .filter_map(|(job, _)| phases(&scope.of_job(job)))
        .filter(|found| !found.phases.is_empty())
        .collect()
}
