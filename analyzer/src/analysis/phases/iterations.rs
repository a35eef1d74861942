//! The finest loop: where it starts, its period, and the turns that are slow.
//!
//! A burst's symbol is the call that ends it, so a step that does extra work now and then is still a
//! step; where that call ends a cycle of phases, it is the phase too. The period is the shortest lag at
//! which one rank's symbols nearly all repeat.

use std::cmp::Reverse;

use itertools::Itertools;
use rankscope_format::events::{LONG_BURST, SHORTEST_BURST};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Phases, Piece, Row};
use crate::analysis::Scope;
use crate::model::StackId;

const LONGEST_PERIOD: usize = 2000;
const LOOKED_AT: usize = 20_000;
const REPEATS: f64 = 0.85;
const FEWEST: usize = 3;
/// Less than one part in this many of the time makes no loop of its own.
const SLIGHT: u64 = 10;
/// With no calls to go by, samples may beat against a much quicker loop, and so seem to show a few long turns.
const FEWEST_FROM_SAMPLES: usize = 5;
/// An iteration is slow if it takes this many times the median.
const SLOW: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct Iteration {
    /// From 1.
    pub number: u64,
    /// Since the rank's measured part began.
    pub start: u64,
    pub duration: u64,
}

pub struct Loop {
    pub rank: u32,
    /// Those that were recorded.
    pub iterations: Vec<Iteration>,
    /// Some were not, so their count and the later numbers are estimates.
    pub estimate: bool,
    pub count: u64,
    /// The median duration.
    pub period: u64,
}

pub(super) fn median(iterations: &[Iteration]) -> u64 {
    crate::base::median(iterations.iter().map(|iteration| iteration.duration))
}

impl Loop {
    /// Numbers the turns, of which there is one at least, and fills each gap between them with turns of their mean.
    pub(super) fn of(rank: u32, mut iterations: Vec<Iteration>, estimate: bool, least_count: u64) -> Loop {
        let mean = (iterations.iter().map(|iteration| iteration.duration).sum::<u64>()
            / iterations.len() as u64)
            .max(1);
        let mut number = 0;
        let mut reached = iterations[0].start;
        for iteration in &mut iterations {
            number += 1 + (iteration.start.saturating_sub(reached) + mean / 2) / mean;
            iteration.number = number;
            reached = iteration.start + iteration.duration;
        }
        Loop { rank, count: least_count.max(number), period: median(&iterations), iterations, estimate }
    }

    pub fn slow(&self) -> impl Iterator<Item = &Iteration> {
        self.iterations.iter().filter(|iteration| iteration.duration as f64 > SLOW * self.period as f64)
    }

    /// How much longer those of the last quarter take than those of the first, as a fraction.
    pub fn drift(&self) -> Option<f64> {
        let quarter = Some(self.iterations.len() / 4).filter(|&quarter| quarter >= FEWEST)?;
        Some(
            crate::analysis::spread::ratio(
                median(&self.iterations[self.iterations.len() - quarter..]),
                median(&self.iterations[..quarter]),
            )? - 1.0,
        )
    }
}

type Symbol = (Option<StackId>, u32);

/// How far the intervals between each `stride`th moment are from their median, in whole steps of a quarter. A burst
/// that some turns end by another call does worse than one that every turn has.
fn unevenness(moments: &[u64], stride: usize) -> u64 {
    const STEP: f64 = 1.25;
    let intervals =
        moments.iter().step_by(stride).tuple_windows().map(|(from, to)| (to - from).max(1) as f64);
    let intervals = intervals.sorted_by(f64::total_cmp).collect_vec();
    let Some(median) = intervals.get(intervals.len() / 2) else { return 0 };
    intervals.iter().map(|interval| (interval / median).log(STEP).abs() as u64).sum()
}

/// The pieces that start iterations, if they repeat.
fn markers(row: &Row) -> Option<Vec<usize>> {
    let ends = |piece: &Piece| Some(piece.sites?.1);
    let all = row.pieces.iter().filter_map(ends).counts();
    let mut cyclic = row.pieces.iter().filter(|piece| piece.turn > 0).filter_map(ends).counts();
    cyclic.retain(|site, turns| 3 * *turns > all[site]);
    let symbol = |piece: &Piece| match piece.sites {
        Some((_, site)) if !cyclic.contains_key(&site) => (Some(site), 0),
        sites => (sites.map(|sites| sites.1), piece.phase),
    };
    let mut major = row.pieces.iter().enumerate().filter(|(_, piece)| piece.phase != u32::MAX).collect_vec();
    major.dedup_by_key(|(at, piece)| piece.sites.map_or(Ok(piece.phase), |_| Err(*at)));
    let mut times: FxHashMap<Symbol, (usize, u64)> = FxHashMap::default();
    for (_, piece) in &major {
        let sum = times.entry(symbol(piece)).or_default();
        *sum = (sum.0 + 1, sum.1 + piece.duration());
    }
    // Bursts near the shortest that is recorded come and go by chance, and hide the pattern of the others.
    let is_chancy = |&(count, time): &(usize, u64)| time < 2 * SHORTEST_BURST * count as u64;
    let all_time: u64 = times.values().map(|sum| sum.1).sum();
    let is_slight =
        times.values().filter(|sum| is_chancy(sum)).map(|sum| sum.1).sum::<u64>() < all_time / SLIGHT;
    major.retain(|(_, piece)| {
        let sum = &times[&symbol(piece)];
        sum.0 >= FEWEST && !(is_slight && is_chancy(sum))
    });
    let symbols = major.iter().take(LOOKED_AT).map(|(_, piece)| symbol(piece)).collect_vec();
    let repeats = |&lag: &usize| {
        let allowed = ((1.0 - REPEATS) * (symbols.len() - lag) as f64) as usize;
        symbols.iter().zip(&symbols[lag..]).filter(|(a, b)| a != b).nth(allowed).is_none()
    };
    let lag = (1..=LONGEST_PERIOD.min(symbols.len() / FEWEST)).find(repeats);
    let in_a_period =
        |symbol: &Symbol| lag.map_or(1.0, |lag| (times[symbol].0 * lag) as f64 / major.len() as f64);
    let each = |symbol: &Symbol| in_a_period(symbol).round() as usize;
    // A short burst is not recorded in every turn, and an inner loop's count may vary, so turns are counted
    // by the rarest of the long ones. The first symbol that agrees with that one marks them.
    let is_short = |symbol: &Symbol| times[symbol].1 < 3 * SHORTEST_BURST * times[symbol].0 as u64;
    let regular = || symbols.iter().filter(|symbol| in_a_period(symbol) > 0.75);
    let begins = major.iter().take(LOOKED_AT).map(|(_, piece)| (symbol(piece), piece.begin)).into_group_map();
    let order = |symbol: &&Symbol| {
        // Turns may be long and short by turns, which shows in no pair of them.
        let over = |turns: usize| unevenness(&begins[symbol], turns * each(symbol));
        (is_short(symbol), each(symbol), lag.map(|_| over(1).min(over(2))), Reverse(times[symbol].1))
    };
    let surest = regular().unique().min_by_key(order)?;
    let agrees = |symbol: &&Symbol| times[symbol].0 * each(surest) == times[surest].0 * each(symbol);
    let marker = if lag.is_some() { regular().find(agrees)? } else { surest };
    let all = major.iter().filter(|(_, piece)| symbol(piece) == *marker).map(|&(at, _)| at);
    Some(all.step_by(each(marker)).collect())
}

/// Set-up often runs the loop's body once. It shows by a call, between that and the next, that is in no later turn.
fn starts_with_set_up(scope: &Scope, phases: &Phases, row: &Row, markers: &[usize]) -> bool {
    let rank = &scope.profile.job(phases.job).ranks[row.lane.rank as usize];
    let sites = |pieces: &[Piece]| {
        pieces
            .iter()
            .filter_map(|piece| piece.sites)
            .flat_map(|sites| [sites.0, sites.1])
            .collect::<FxHashSet<_>>()
    };
    let calls = |site: StackId| {
        rank.calls
            .iter()
            .filter(|tally| scope.code().frames(tally.site).eq(scope.code().frames(site)))
            .map(|tally| tally.calls)
            .sum::<u64>()
    };
    let later = sites(&row.pieces[markers[1] + 1..markers[markers.len() - 1]]);
    sites(&row.pieces[markers[0] + 1..markers[1]])
        .difference(&later)
        .any(|&site| 10 * calls(site) < markers.len() as u64)
}

pub(super) fn finest_loop(scope: &Scope, phases: &Phases, row: &Row) -> Option<Loop> {
    let mut markers = markers(row).filter(|markers| markers.len() >= FEWEST)?;
    let is_from_samples = row.pieces[0].sites.is_none();
    if is_from_samples && markers.len() < FEWEST_FROM_SAMPLES {
        return None;
    }
    if starts_with_set_up(scope, phases, row, &markers) {
        markers.remove(0);
    }
    let pieces = &row.pieces;
    let last = markers[markers.len() - 1];
    let turn = |begin: u64, end: u64| Iteration {
        number: 0,
        start: begin.saturating_sub(row.lane.start),
        duration: end - begin,
    };
    let whole = markers.iter().tuple_windows().filter(|&(&from, &to)| {
        let resumed = &row.lane.resumed[row.lane.resumed.partition_point(|&at| at <= pieces[from].begin)..];
        resumed.first().is_none_or(|&at| at > pieces[to].begin)
            && pieces[from + 1..=to]
                .iter()
                .all(|piece| !piece.after_gap || pieces[from].duration() >= LONG_BURST)
    });
    let mut iterations = whole.map(|(&from, &to)| turn(pieces[from].begin, pieces[to].begin)).collect_vec();
    // With no call between start-up and the loop, the first burst holds both.
    let first = pieces[markers[0]];
    let second = pieces[markers[1]];
    if let Some(iteration) =
        iterations.first_mut().filter(|iteration| iteration.start + row.lane.start == first.begin)
        && first.sites.map(|sites| sites.0) != second.sites.map(|sites| sites.0)
        && first.duration() as f64 > SLOW * second.duration() as f64
    {
        let start_up = first.duration() - second.duration();
        iteration.start += start_up;
        iteration.duration -= start_up;
    }
    let estimate = iterations.len() < markers.len() - 1 || pieces[last].weight > 1.0;
    if iterations.is_empty() {
        return None;
    }
    // The last turn has no next to end it. It lasts as far as its phases go, and the usual time beyond.
    let length = last - markers[markers.len() - 2];
    let work_ends = |from: usize| {
        pieces[from..]
            .iter()
            .take(length)
            .filter(|piece| piece.phase != u32::MAX)
            .map(|piece| piece.end)
            .max()
            .unwrap_or(0)
    };
    let beyond = pieces[last].begin.saturating_sub(work_ends(last - length));
    let end = (work_ends(last) + beyond).min(row.lane.end).max(pieces[last].end);
    iterations.extend((pieces[last].weight == 1.0).then(|| turn(pieces[last].begin, end)));
    let weights: f64 = markers.iter().map(|&at| f64::from(pieces[at].weight)).sum();
    Some(Loop::of(row.lane.rank, iterations, estimate || is_from_samples, weights.round() as u64))
}
