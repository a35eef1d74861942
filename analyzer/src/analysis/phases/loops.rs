//! The run's nested loops.
//!
//! `iterations` finds the finest pattern that repeats. An outer loop shows by a *landmark*: a burst between two calls
//! that comes once in each of its turns, at fairly even intervals. Landmarks that come about equally often mark the
//! same loop, and the one whose turns divide the run best stands for it.

use itertools::Itertools;
use rankscope_format::events::{LANDMARKS_OF_A_KIND, SHORTEST_BURST};
use rustc_hash::FxHashMap;

use super::iterations::{self, Iteration, Loop};
use super::{Phases, Piece, Row};
use crate::analysis::Scope;
use crate::analysis::culprit::{Judge, Weights};
use crate::analysis::mpi::SiteLines;
use crate::analysis::waiting::calls::Role;
use crate::model::{FunctionId, Place, Rank, StackId};

const FEWEST_TURNS: usize = 4;
/// A turn is regular within this factor of the median, and a loop has this share of regular turns.
const REGULAR: f64 = 2.0;
const REGULAR_TURNS: f64 = 0.8;
/// A loop's regular turns take this share of the rank's run, and it spans this share of the loop inside it.
const LEAST_SPAN: f64 = 0.5;
const HOLDS_THE_INNER: f64 = 0.9;
/// A loop holds this many turns of the next. Landmarks whose counts are closer mark the same loop.
const NESTED: f64 = 1.9;
/// A shorter burst is recorded only now and then, and so marks nothing.
const SURELY_RECORDED: u64 = 2 * SHORTEST_BURST;
/// A loop's function has this share of the samples of its turns, and this share of those in MPI.
const HOLDS_THE_TURNS: f64 = 0.9;
const HOLDS_THE_CALLS: f64 = 0.6;
const FEWEST_SAMPLES_IN_MPI: u64 = 5;
/// The finest loop is the time step if calls that come in each of its turns end this share of the computation.
const WHOLE_STEP: f64 = 0.97;

pub struct Level {
    pub found: Loop,
    /// The deepest that holds nearly all of it.
    pub function: Option<FunctionId>,
}

#[derive(Default)]
pub struct Loops {
    /// The outermost first.
    pub levels: Vec<Level>,
    /// The level that is most like a time step.
    pub step: usize,
}

impl Loops {
    /// The level that the user chose, or else the time step.
    pub fn chosen(&self, scope: &Scope) -> Option<&Loop> {
        self.levels.get(scope.options.loop_level.unwrap_or(self.step)).map(|level| &level.found)
    }
}

/// The calls around a burst, and where those do not tell bursts apart, its phase.
type Symbol = (Option<(StackId, StackId)>, Option<u32>);

#[derive(Default)]
struct Marks {
    moments: Vec<u64>,
    /// How many they stand for, and the time in those that are pieces.
    weight: f64,
    time: u64,
    pieces: u64,
}

fn marks(scope: &Scope, row: &Row) -> Vec<Marks> {
    let lines = SiteLines::new(scope.code());
    let mut all = FxHashMap::<Symbol, Marks>::default();
    let phases_between =
        row.pieces.iter().map(|piece| (piece.sites, piece.phase)).unique().counts_by(|(sites, _)| sites);
    for (index, piece) in row.pieces.iter().enumerate() {
        let goes_on = index > 0 && row.pieces[index - 1].phase == piece.phase;
        let by_calls = piece.sites.map(|sites| (Some(sites), None));
        let by_phase = (phases_between[&piece.sites] > 1 && piece.phase != u32::MAX && !goes_on)
            .then_some((piece.sites, Some(piece.phase)));
        for symbol in by_calls.into_iter().chain(by_phase) {
            let marks = all.entry(symbol).or_default();
            marks.moments.push(piece.begin);
            marks.weight += f64::from(piece.weight);
            marks.time += piece.duration();
            marks.pieces += 1;
        }
    }
    for landmark in &row.lane.landmarks {
        let sites = (lines.first_on_line(landmark.sites.0), lines.first_on_line(landmark.sites.1));
        all.entry((Some(sites), None)).or_default().moments.push(landmark.begin);
    }
    let mut all =
        all.into_values().filter(|marks| marks.time >= SURELY_RECORDED * marks.pieces).collect_vec();
    for marks in &mut all {
        marks.moments.sort_unstable();
    }
    all.sort_by_key(|marks| marks.moments[0]);
    all
}

fn is_regular(duration: u64, period: u64) -> bool {
    (period as f64 / REGULAR..period as f64 * REGULAR).contains(&(duration as f64))
}

/// Set-up may run a part of the loop's body once. Its turn then has a burst that is longer than a whole later turn.
fn starts_with_set_up(row: &Row, moments: &[u64], period: u64) -> bool {
    let first = row.pieces.iter().skip_while(|piece| piece.begin < moments[0]);
    let longest = first.take_while(|piece| piece.begin < moments[1]).map(Piece::duration).max();
    longest.is_some_and(|longest| longest > period)
}

/// `gaps` are the moments before which bursts were left out, or measuring was paused.
fn follow(row: &Row, marks: &Marks, gaps: &[u64]) -> Option<Loop> {
    let has_all = !row.lane.landmarks.is_empty()
        && row.lane.resumed.is_empty()
        && marks.moments.len() < LANDMARKS_OF_A_KIND;
    let is_whole = |&(from, to): &(u64, u64)| {
        has_all || gaps.get(gaps.partition_point(|&gap| gap <= from)).is_none_or(|&gap| gap > to)
    };
    let turn = |(from, to): (u64, u64)| Iteration {
        number: 0,
        start: from.saturating_sub(row.lane.start),
        duration: to - from,
    };
    let turns =
        |moments: &[u64]| moments.iter().copied().tuple_windows().filter(is_whole).map(turn).collect_vec();

    let mut moments = &marks.moments[..];
    if moments.len() < FEWEST_TURNS {
        return None;
    }
    if starts_with_set_up(row, moments, iterations::median(&turns(moments))) {
        moments = &moments[1..];
    }
    let mut whole = turns(moments);
    let period = iterations::median(&whole);
    let regular = whole.iter().filter(|turn| is_regular(turn.duration, period)).count();
    if whole.len() + 1 < FEWEST_TURNS || (regular as f64) < REGULAR_TURNS * whole.len() as f64 {
        return None;
    }
    let last = moments[moments.len() - 1];
    let estimate = whole.len() + 1 < moments.len() || !has_all && gaps.last().is_some_and(|&gap| gap > last);
    whole.push(turn((last, (last + period).min(row.lane.end).max(last))));
    let count = if estimate { marks.weight.round() as u64 } else { 0 };
    Some(Loop::of(row.lane.rank, whole, estimate, count))
}

impl Loop {
    fn begin(&self) -> u64 {
        self.iterations[0].start
    }

    fn end(&self) -> u64 {
        let last = &self.iterations[self.iterations.len() - 1];
        last.start + last.duration
    }

    fn span(&self) -> f64 {
        (self.end() - self.begin()) as f64
    }

    fn regular_turns(&self) -> impl Iterator<Item = &Iteration> {
        self.iterations.iter().filter(|turn| is_regular(turn.duration, self.period))
    }

    fn regular_share(&self) -> f64 {
        self.regular_turns().count() as f64 / self.iterations.len() as f64
    }

    /// The time in regular turns, with those that were left out.
    fn regular_time(&self) -> f64 {
        let regular: u64 = self.regular_turns().map(|turn| turn.duration).sum();
        let recorded: u64 = self.iterations.iter().map(|turn| turn.duration).sum();
        self.span() * regular as f64 / recorded.max(1) as f64
    }

    /// How well its turns divide the run. A landmark that comes twice in some turns, or in set-up too, does worse.
    fn fit(&self) -> f64 {
        self.regular_time() * self.regular_share()
    }
}

/// Those with fewer turns than the finest, by rising count.
fn outer_loops(scope: &Scope, row: &Row, finest: Option<&Loop>) -> Vec<Loop> {
    let left_out = row.pieces.iter().filter(|piece| piece.after_gap).map(|piece| piece.begin);
    let gaps = left_out.chain(row.lane.resumed.iter().copied()).sorted().collect_vec();
    let busy = row.pieces.last().map_or(0, |last| last.end - row.pieces[0].begin);
    let is_outer = |count: f64| finest.is_none_or(|finest| count * NESTED <= finest.count as f64);
    let candidates = marks(scope, row).into_iter().filter(|marks| is_outer(marks.moments.len() as f64));
    let found = candidates.filter_map(|marks| follow(row, &marks, &gaps));
    let found = found
        .filter(|found| is_outer(found.count as f64) && found.regular_time() >= LEAST_SPAN * busy as f64);

    let mut loops: Vec<Loop> = Vec::new();
    for candidate in found.sorted_by_key(|found| found.count) {
        match loops.last_mut() {
            Some(last) if (candidate.count as f64) < NESTED * last.count as f64 => {
                if candidate.fit() > last.fit() {
                    *last = candidate;
                }
            }
            _ => loops.push(candidate),
        }
    }
    // What happens a few times may be evenly spread by chance. A real loop spans the loop inside it.
    while loops.len() > 1 && loops[0].span() < HOLDS_THE_INNER * loops[1].span() {
        loops.remove(0);
    }
    loops
}

/// The samples of a rank that were taken in MPI, between its start and its end, by the functions above them.
fn in_mpi(scope: &Scope, rank: &Rank) -> Option<FxHashMap<FunctionId, f64>> {
    let code = scope.code();
    let is_routine = |&site: &StackId| matches!(code.places(site).next(), Some(Place::Routine(_)));
    let mut shares = FxHashMap::<FunctionId, f64>::default();
    let mut count = 0;
    for sample in rank.samples.iter() {
        let Some(site) = code
            .callers(sample.stack)
            .find(is_routine)
            .filter(|&site| Role::of(code, site) != Role::Lifetime)
        else {
            continue;
        };
        count += sample.count;
        for function in code.frames(site).map(|frame| frame.function).unique() {
            *shares.entry(function).or_default() += sample.count as f64;
        }
    }
    for share in shares.values_mut() {
        *share /= count as f64;
    }
    (count >= FEWEST_SAMPLES_IN_MPI).then_some(shares)
}

fn function(
    judge: &mut Judge,
    row: &Row,
    found: &Loop,
    in_mpi: Option<&FxHashMap<FunctionId, f64>>,
) -> Option<FunctionId> {
    let mut samples = Weights::default();
    // The first turn may hold the end of the set-up.
    for turn in found.regular_turns().skip(usize::from(found.iterations.len() > FEWEST_TURNS)) {
        let begin = row.lane.start + turn.start;
        samples.add_stretch(row.lane, begin, begin + turn.duration, 1.0);
    }
    let totals = judge.totals(&samples);
    let holds_it = |function: FunctionId| {
        totals.of(function) >= HOLDS_THE_TURNS * totals.all
            && in_mpi
                .is_none_or(|shares| shares.get(&function).is_some_and(|&share| share >= HOLDS_THE_CALLS))
    };
    let deepest = |stack| {
        judge
            .path(stack)
            .iter()
            .map(|frame| frame.function)
            .enumerate()
            .rfind(|&(_, function)| holds_it(function))
    };
    samples.iter().map(|(stack, _)| stack).filter_map(deepest).max().map(|(_, function)| function)
}

/// Whether the loops around the finest are only steps that do some more now and then, as when lists are built anew.
fn is_whole_step(row: &Row, finest: &Loop) -> bool {
    /// A call that comes in each turn is counted within this share of a multiple of the turns.
    const MISCOUNTED: f64 = 0.03;
    let mut by_site = FxHashMap::<_, (f64, f64)>::default();
    let within = row.lane.start + finest.begin()..row.lane.start + finest.end();
    let is_sure = |piece: &&Piece| within.contains(&piece.begin) && piece.duration() >= SURELY_RECORDED;
    for piece in row.pieces.iter().filter(is_sure) {
        let (count, time) = by_site.entry(piece.sites.map(|sites| sites.1)).or_default();
        *count += f64::from(piece.weight);
        *time += piece.time();
    }
    // Bursts near that length are counted in only some turns, and a rank that loses its core makes a long one anywhere.
    by_site.retain(|_, &mut (count, time)| {
        count >= FEWEST_TURNS as f64 && time >= count * 2.0 * SURELY_RECORDED as f64
    });
    let is_in_each = |count: f64| {
        let each = count / finest.count as f64;
        each > 0.5 && (each - each.round()).abs() <= MISCOUNTED * each.round()
    };
    let time = |only_in_each: bool| -> f64 {
        by_site
            .values()
            .filter(|&&(count, _)| !only_in_each || is_in_each(count))
            .map(|&(_, time)| time)
            .sum()
    };
    time(true) >= WHOLE_STEP * time(false) && finest.regular_share() >= REGULAR_TURNS
}

/// Whether `outer` is only something that `inner` does every so many turns, such as writing results.
fn is_interval_of(outer: &Level, inner: &Level) -> bool {
    let turns_before =
        |turn: &Iteration| inner.found.iterations.partition_point(|inner| inner.start < turn.start);
    let counts = outer.found.iterations.iter().map(turns_before).tuple_windows().map(|(from, to)| to - from);
    outer.function == inner.function && counts.into_iter().all_equal()
}

/// On the rank with most computation.
pub fn loops(scope: &Scope, phases: &Phases) -> Loops {
    let Some(row) = phases.rows.iter().max_by_key(|row| row.pieces.iter().map(Piece::duration).sum::<u64>())
    else {
        return Loops::default();
    };
    let finest = iterations::finest_loop(scope, phases, row);
    let job = scope.profile.job(phases.job);
    // With no MPI there are only phases to go by, and the finest loop has used those.
    let outer = if job.mpi.is_some() { outer_loops(scope, row, finest.as_ref()) } else { Vec::new() };
    let is_step = finest.as_ref().is_some_and(|finest| is_whole_step(row, finest));

    let in_mpi = in_mpi(scope, &job.ranks[row.lane.rank as usize]);
    let mut judge = Judge::new(scope.code());
    // With hardly a sample in MPI, the function that makes the calls cannot be told from a kernel that it calls.
    let can_be_named = job.mpi.is_none() || in_mpi.is_some();
    let level = |found: Loop| Level {
        function: function(&mut judge, row, &found, in_mpi.as_ref()).filter(|_| can_be_named),
        found,
    };
    let levels = outer.into_iter().chain(finest).map(level).collect_vec();
    // A loop that has a function to itself, calls and all, is a solver within the step.
    let is_apart = in_mpi.is_some() && !levels.iter().map(|level| level.function).all_equal();
    let step = if is_step && !is_apart {
        levels.len() - 1
    } else {
        levels.windows(2).take_while(|pair| is_interval_of(&pair[0], &pair[1])).count()
    };
    Loops { levels, step }
}
