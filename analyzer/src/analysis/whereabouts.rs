//! Where the ranks of a job that hangs are, or were when it was killed.

use std::cmp::Reverse;

use itertools::Itertools;
use rankscope_format::records::Peer;

use crate::analysis::Scope;
use crate::base::{NumberSet, text};
use crate::model::{Rank, State};

/// A job is worth describing once some rank has been in one call for this long.
const STUCK: u64 = 2_000_000_000;

pub struct Place<'a> {
    pub ranks: Vec<&'a Rank>,
    /// `rank 2 in MPI_Recv from 0 at solver.c:88 for 40 s`.
    pub description: String,
    /// The others most likely wait for these.
    pub is_odd: bool,
}

fn describe(scope: &Scope, ranks: &[&Rank]) -> String {
    let code = scope.code();
    let first = ranks[0];
    let numbers = NumberSet::of(ranks.iter().map(|rank| rank.number)).as_ranks();
    let job = if scope.has_several_jobs() { format!(" of job {}", first.job) } else { String::new() };
    let who = if ranks.len() == 1 {
        format!("{numbers}{job}")
    } else {
        format!("{} ({}){job}", text::count(ranks.len(), "rank"), numbers.trim_start_matches("ranks "))
    };
    let Some(site) = first
        .mpi()
        .filter(|mpi| mpi.finalize.is_none() || mpi.in_call.is_some())
        .and_then(|mpi| mpi.last_call)
    else {
        return format!("{who} {}", if first.mpi().is_some() { "past MPI_Finalize" } else { "with no data" });
    };
    let at = code
        .caller(site)
        .map(|caller| {
            code.position(caller)
                .map_or(format!(" in {}", code.name(caller.function)), |position| format!(" at {position}"))
        })
        .unwrap_or_default();
    let peer = match ranks.iter().map(|rank| rank.mpi().and_then(|mpi| mpi.peer)).all_equal_value() {
        Ok(Some(Peer::From(rank))) => format!(" from {rank}"),
        Ok(Some(Peer::To(rank))) => format!(" to {rank}"),
        Ok(Some(Peer::FromAny)) => " from any rank".into(),
        _ => String::new(),
    };
    match ranks.iter().filter_map(|rank| rank.mpi()?.in_call).min() {
        Some(time) => format!("{who} in {}{peer}{at} for {}", code.innermost(site), text::time(time)),
        None => format!("{who} outside MPI, after {}{at}", code.innermost(site)),
    }
}

/// The largest group first. Empty unless some rank is stuck.
pub fn whereabouts<'a>(scope: &Scope<'a>) -> Vec<Place<'a>> {
    let in_call = |rank: &Rank| {
        rank.mpi()
            .and_then(|mpi| mpi.in_call)
            .filter(|_| matches!(rank.state, State::Running | State::Killed))
    };
    let mut places = Vec::new();
    for of_job in scope
        .jobs()
        .map(|(job, _)| scope.of_job(job))
        .filter(|of_job| of_job.ranks.iter().any(|rank| in_call(rank) >= Some(STUCK)))
    {
        let by_site = of_job
            .ranks
            .iter()
            .map(|&rank| ((in_call(rank).is_some(), rank.mpi().and_then(|mpi| mpi.last_call)), rank))
            .into_group_map();
        let mut groups = by_site
            .into_iter()
            .map(|((inside, _), ranks)| (inside, ranks))
            .sorted_by_key(|(_, ranks)| (Reverse(ranks.len()), ranks[0].number))
            .collect_vec();
        // A rank outside MPI holds up those in it.
        let oddness = |(inside, ranks): &(bool, Vec<&Rank>)| (!inside, Reverse(ranks.len()));
        let odd = groups
            .iter()
            .enumerate()
            .max_set_by_key(|(_, group)| oddness(group))
            .into_iter()
            .exactly_one()
            .ok()
            .map(|(at, _)| at)
            .filter(|_| groups.len() > 1);
        places.extend(groups.drain(..).enumerate().map(|(at, (_, ranks))| Place {
            description: describe(scope, &ranks),
            is_odd: Some(at) == odd,
            ranks,
        }));
    }
    places
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}{}", self.description, if self.is_odd { "  ← odd one out" } else { "" })
    }
}
