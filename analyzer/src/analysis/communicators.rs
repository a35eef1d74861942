//! MPI calls by the communicator that they were made on.
//!
//! The rows of a process grid are many communicators, which a user thinks of as one. So those count as one that have
//! the same name, size and stride, and were made in the same place.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Scope;
use super::mpi::Totals;
use crate::model::{Communicator, JobId, Source};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Family<'a> {
    pub job: JobId,
    pub name: &'a str,
    pub size: u32,
    /// How far the second member's world rank is from the first's.
    pub stride: Option<i64>,
    /// The routine that made them, then its callers.
    pub made_by: Vec<Source>,
}

pub struct Row<'a> {
    /// Families are numbered by falling time. `None` for calls that name no communicator.
    pub number: Option<u32>,
    pub job: JobId,
    pub family: Option<Family<'a>>,
    /// How many of the family's communicators have different first members.
    pub copies: u64,
    pub routine: &'a str,
    pub totals: Totals,
}

#[derive(Default)]
struct Sums<'a> {
    first_members: FxHashSet<Option<u32>>,
    routines: IndexMap<&'a str, Totals>,
}

fn family<'a>(scope: &Scope<'a>, job: JobId, communicator: &'a Communicator) -> Family<'a> {
    let code = scope.code();
    let [first, second] = communicator.leaders;
    let name = code.text(communicator.name);
    // Open MPI makes up names such as "MPI COMMUNICATOR 3 SPLIT FROM 0", whose numbers differ between ranks.
    let is_made_up = name.starts_with("MPI COMM");
    Family {
        job,
        name: if is_made_up { "" } else { name },
        size: communicator.size,
        stride: first.zip(second).map(|(first, second)| i64::from(second) - i64::from(first)),
        made_by: communicator.made_by.map(|stack| code.frames(stack).collect()).unwrap_or_default(),
    }
}

/// Empty for a profile that has no communicators.
pub fn rows<'a>(scope: &Scope<'a>) -> Vec<Row<'a>> {
    let mut families = IndexMap::<(JobId, Option<Family>), Sums>::new();
    for rank in scope.each_rank().filter(|rank| !rank.communicators.is_empty()) {
        let mut places = Vec::new();
        for communicator in [None].into_iter().chain(rank.communicators.iter().map(Some)) {
            let entry = families.entry((rank.job, communicator.map(|one| family(scope, rank.job, one))));
            places.push(entry.index());
            entry.or_default().first_members.extend(communicator.map(|one| one.leaders[0]));
        }
        for tally in rank.calls.iter() {
            let sums =
                &mut families[places.get(usize::from(tally.communicator)).copied().unwrap_or(places[0])];
            sums.routines.entry(scope.code().text(tally.routine)).or_default().add(rank, &tally);
        }
    }
    let time = |sums: &Sums| sums.routines.values().map(|totals| totals.time).sum::<u64>();
    families.retain(|_, sums| !sums.routines.is_empty());
    families.sort_by_cached_key(|(_, family), sums| (family.is_none(), Reverse(time(sums))));
    let mut rows = Vec::new();
    for (number, ((job, family), sums)) in (0..).zip(families) {
        let copies = sums.first_members.len() as u64;
        for (routine, totals) in sums.routines.into_iter().sorted_by_key(|(_, totals)| Reverse(totals.time)) {
            rows.push(Row {
                number: family.as_ref().map(|_| number),
                job,
                family: family.clone(),
                copies,
                routine,
                totals,
            });
        }
    }
    rows
}
