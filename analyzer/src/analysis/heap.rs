//! What holds the heap, by the line of the user's code that allocated it.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_format::records::Problem;

use super::culprit::{Judge, Weights};
use super::memory::{self, Growth};
use super::{Scope, blocked};
use crate::model::heap::HeapPath;
use crate::model::{Code, FunctionId, Owner, Place, Rank, Source, StackId};

/// Less growth is within the error of sampling: in bytes, and as one part of the heap's peak.
const LEAST_GROWTH: (u64, u64) = (4 << 20, 20);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site<'a> {
    /// The deepest in the user's code.
    pub place: Option<Source>,
    /// The allocator's function, or the MPI routine that called it.
    pub call: &'a str,
    /// Where `place` is in a helper of several functions, the one of those that the memory is for.
    pub owner: Option<FunctionId>,
}

pub struct Holder<'a> {
    pub rank: &'a Rank,
    pub site: Site<'a>,
    pub paths: Vec<&'a HeapPath>,
}

impl Holder<'_> {
    pub fn sum(&self, figure: fn(&HeapPath) -> u64) -> u64 {
        self.paths.iter().map(|path| figure(path)).sum()
    }

    /// `in build_halo (halo.c:12)`, with whom that is for.
    pub fn describe(&self, code: &Code) -> String {
        let Some(place) = self.site.place else { return format!("in {}", self.site.call) };
        let mut words = format!("in {}", super::culprit::describe(code, place));
        if self.site.call.starts_with("MPI_") {
            words = format!("by {} {words}", self.site.call);
        }
        words + &self.site.owner.map(|owner| format!(" for {}", code.name(owner))).unwrap_or_default()
    }
}

/// The routine that a stack is in, and its caller.
fn in_mpi(code: &Code, stack: StackId) -> Option<(&str, Option<Source>)> {
    let is_routine = |&above: &StackId| matches!(code.places(above).next(), Some(Place::Routine(_)));
    let call = code.callers(stack).filter(is_routine).last()?;
    Some((code.innermost(call), code.frames(call).skip(1).find(|&frame| code.is_programs(frame))))
}

/// By falling peak.
pub fn holders<'a>(code: &'a Code, judge: &mut Judge, rank: &'a Rank) -> Vec<Holder<'a>> {
    let paths = || rank.heap.iter().flat_map(|heap| &heap.paths);
    let caller = |path: &HeapPath| code.callers(path.stack).nth(1).unwrap_or(path.stack);
    // Paths weigh alike here, or one large array would make a helper seem to be its caller's alone.
    let weights: Weights = paths().map(|path| (caller(path), 1)).collect();
    let whole = judge.totals(&weights);
    let mut holders = IndexMap::<Site, Vec<&HeapPath>>::new();
    for path in paths().filter(|path| path.peak > 0 || path.end > 0 || path.allocated > 0) {
        let site = if let Some((call, place)) = in_mpi(code, path.stack) {
            Site { place, call, owner: None }
        } else {
            let frames = judge.path(caller(path));
            let is_users = |frame: &&Source| code.owner(frame.function) != Some(Owner::Package);
            let place = frames.iter().rfind(is_users).or(frames.last()).copied();
            let place = place.filter(|&place| code.is_programs(place));
            let depth_of = |function| frames.iter().position(|frame| frame.function == function);
            let owner = judge.owner(caller(path), &whole).map(|owner| owner.function);
            let is_above =
                |&owner: &FunctionId| place.is_some_and(|place| depth_of(owner) < depth_of(place.function));
            Site { place, call: blocked::call_name(code, path.stack), owner: owner.filter(is_above) }
        };
        holders.entry(site).or_default().push(path);
    }
    let holders = holders.into_iter().map(|(site, paths)| Holder { rank, site, paths });
    holders
        .sorted_by_key(|holder| Reverse((holder.sum(|path| path.peak), holder.sum(|path| path.allocated))))
        .collect()
}

/// The holder that grows fastest, if any grows steadily.
pub fn growing<'a>(scope: &Scope<'a>, judge: &mut Judge, rank: &'a Rank) -> Option<(Holder<'a>, Growth)> {
    if rank.run.as_ref()?.problems.iter().any(|&(problem, _)| problem == Problem::FreeUnseen) {
        return None;
    }
    let life = memory::life(scope, rank)?;
    let (bytes, parts) = LEAST_GROWTH;
    let least = bytes.max(rank.heap.as_ref()?.peak() / parts);
    let with_growth = |holder: Holder<'a>| {
        let growth = Growth::of(|moment| holder.paths.iter().map(|path| path.held_at(moment)).sum(), life)?;
        (growth.over(life.length()) >= least).then_some((holder, growth))
    };
    let growing = holders(scope.code(), judge, rank).into_iter().filter_map(with_growth);
    growing.max_by_key(|(_, growth)| growth.over(life.length()))
}
