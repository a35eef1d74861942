//! Loops that wait by polling. The time between their calls is waiting too, and no work.

use itertools::Itertools;

use super::calls::{Baselines, Made, Role};
use crate::model::{Code, Rank, Source};

/// A rank has wait loops if it polls this often, and this many times for each other call.
const MANY: u64 = 10_000;
const POLLS_TO_A_CALL: u64 = 10;
/// A wait loop reaches so many lines from its call.
const LOOP_LINES: u32 = 2;

pub fn are_wait_loops(polls: u64, other_calls: u64) -> bool {
    polls >= MANY.max(other_calls.saturating_mul(POLLS_TO_A_CALL))
}

/// The polls' share of a rank's calls, if it has such loops.
pub fn share_in_wait_loops(baselines: &Baselines, rank: &Rank) -> Option<f64> {
    let &Made { calls, polls, .. } = baselines.made(rank);
    are_wait_loops(polls, calls - polls).then(|| polls as f64 / calls as f64)
}

/// The main thread's CPU time on the lines around its frequent polls.
pub fn between_polls(code: &Code, rank: &Rank) -> u64 {
    let polls =
        rank.calls.iter().filter(|tally| tally.calls >= MANY && Role::of(code, tally.site) == Role::Poll);
    let callers = polls.filter_map(|tally| code.caller(tally.site)).collect_vec();
    let is_in_loop = |place: Source| {
        let is_near = |caller: &Source| {
            caller.line.zip(place.line).is_some_and(|(one, other)| one.abs_diff(other) <= LOOP_LINES)
        };
        callers.iter().any(|caller| caller.function == place.function && is_near(caller))
    };
    let own = rank.samples.iter().filter(|sample| sample.thread == 0 && !code.is_in_collector(sample.stack));
    own.filter(|sample| code.blame(sample.stack).is_some_and(is_in_loop)).map(|sample| sample.weight).sum()
}
