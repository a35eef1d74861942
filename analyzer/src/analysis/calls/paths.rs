//! Turns stacks of addresses into paths of functions, as the user's filters would have them.

use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::records::Mark;
use rustc_hash::FxHashMap;

use crate::analysis::Filter;
use crate::analysis::Scope;
use crate::model::{Code, FunctionId, Place, Rank, Sample, Source, StackId};

/// The C library's frames that lead to `main`.
const MOST_ABOVE_MAIN: usize = 4;

/// The path of each stack in a scope's samples.
pub struct Paths {
    index: FxHashMap<StackId, Option<usize>>,
    /// Outermost first, and never empty.
    pub paths: Vec<Vec<Source>>,
    /// By path, over the chosen ranks.
    pub weights: Vec<u64>,
}

impl Paths {
    pub fn of(scope: &Scope) -> Arc<Paths> {
        scope.cached(|| {
            let mut paths = Paths::with_minor_functions(scope);
            let share = scope.options.filter.min_share;
            if let Some(minor) = scope.code().minor_functions().filter(|_| share > 0.0) {
                paths.join_minor(scope.code(), share, minor);
            }
            paths
        })
    }

    pub(super) fn with_minor_functions(scope: &Scope) -> Paths {
        let filter = &scope.options.filter;
        let [libraries, focus, hide] = filter.chosen(scope.code());
        let is_in = |chosen: &[bool], frame: &Source| chosen[frame.function.index()];
        let filtered = |stack| {
            let mut path = path(scope.code(), stack, filter);
            if !focus.as_ref().is_none_or(|focus| path.iter().any(|frame| is_in(focus, frame))) {
                return None;
            }
            if let Some(hide) = &hide {
                path.retain(|frame| !is_in(hide, frame));
            }
            let innermost = path.last()?;
            libraries.as_ref().is_none_or(|libraries| is_in(libraries, innermost)).then_some(path)
        };
        let mut index = FxHashMap::default();
        let mut paths = Vec::new();
        let mut weights = Vec::new();
        for sample in scope.ranks.iter().flat_map(|rank| filter.samples(rank, &scope.measure)) {
            let path = *index.entry(sample.stack).or_insert_with(|| {
                paths.push(filtered(sample.stack)?);
                weights.push(0);
                Some(paths.len() - 1)
            });
            if let Some(path) = path {
                weights[path] += sample.weight;
            }
        }
        Paths { index, paths, weights }
    }

    /// The figures of every other function stay as they are.
    fn join_minor(&mut self, code: &Code, share: f64, minor: FunctionId) {
        let mut totals = vec![0; code.function_count()];
        for (path, weight) in self.paths.iter().zip(&self.weights) {
            for function in path.iter().map(|frame| frame.function).unique() {
                totals[function.index()] += weight;
            }
        }
        let least = share * self.total() as f64;
        for path in &mut self.paths {
            for frame in path.iter_mut().filter(|frame| (totals[frame.function.index()] as f64) < least) {
                *frame = Source { function: minor, file: None, line: None };
            }
            path.dedup_by(|a, b| a.function == minor && b.function == minor);
        }
    }

    pub fn total(&self) -> u64 {
        self.weights.iter().sum()
    }

    /// A rank's samples that pass the filter, each with the index of its path.
    pub fn samples<'a>(
        &'a self,
        scope: &'a Scope,
        rank: &'a Rank,
    ) -> impl Iterator<Item = (usize, Sample)> + use<'a> {
        scope
            .options
            .filter
            .samples(rank, &scope.measure)
            .filter_map(|sample| Some((self.index[&sample.stack]?, sample)))
    }
}

fn path(code: &Code, stack: StackId, filter: &Filter) -> Vec<Source> {
    let mut places: Vec<Place> = code.places(stack).collect();
    places.reverse();
    if let Some(routine) =
        places.iter().position(|place| matches!(place, Place::Routine(_))).filter(|_| !filter.mpi_internals)
    {
        places.truncate(routine + 1);
    }
    // A worker's stack goes on from the code that opened its region, and not from the start of its thread.
    if let Some(team) = places.iter().position(|&place| place == Place::Mark(Mark::Team)) {
        let runtime = places[team..].iter().position(|&place| code.is_openmp(code.sources(place)[0]));
        places.drain(team..team + runtime.unwrap_or(1));
    }
    // The C library's frames above `main`, or above a script, are the same in every stack.
    let is_main = |&place: &Place| {
        matches!(place, Place::Code(module, _) if code.module(module).main.is_some())
            && code.name(code.sources(place)[0].function) == "main"
    };
    let is_start = |place: &Place| is_main(place) || matches!(place, Place::Line(..)) && code.has_python();
    let outermost = places.iter().take(MOST_ABOVE_MAIN + 1);
    let start = outermost.take_while(|place| !matches!(place, Place::Mark(_))).position(is_start);
    let is_users = |place: &Place| {
        let frame = code.sources(*place)[0];
        code.is_programs(frame) && code.name(frame.function) != "_start" && !code.is_offset(frame.function)
    };
    let start =
        start.filter(|&start| is_main(&places[start]) || !places[..start].iter().any(is_users)).unwrap_or(0);
    let mut path: Vec<Source> = Vec::new();
    for (at, &place) in places.iter().enumerate().skip(start) {
        // The routine's own function, just below its wrapper, would be the same name twice.
        let repeats = at > 0
            && matches!(places[at - 1], Place::Routine(name) if code.text(name) == code.name(code.sources(place)[0].function));
        path.extend(&code.sources(place)[usize::from(repeats)..]);
    }
    if !filter.mpi_internals {
        fold_openmp(code, &mut path);
        fold_packages(code, &mut path);
    }
    path
}

/// Python's packages are stripped, and their offsets say nothing to a script's author. Each binary's become one row,
/// and so do the six frames that each import takes.
fn fold_packages(code: &Code, path: &mut Vec<Source>) {
    let Some(script) = path.iter().position(|frame| code.owner(frame.function).is_some()) else { return };
    for frame in path[script..].iter_mut().filter(|frame| code.is_offset(frame.function)) {
        *frame = code.whole_binary(frame.function).map_or(*frame, Source::of);
    }
    let is_importer = |frame: &Source| code.module_name(frame.function).starts_with("<frozen importlib");
    path.dedup_by(|callee, caller| {
        let is_whole_binary = code.whole_binary(callee.function) == Some(callee.function);
        callee == caller && is_whole_binary || is_importer(callee) && is_importer(caller)
    });
}

/// Leaves the runtime's frames out, and gives one name to the time in it, which is mostly waiting.
fn fold_openmp(code: &Code, path: &mut Vec<Source>) {
    let inside = code.below_openmp(path.iter().rev().copied());
    path.truncate(path.len() - inside.unwrap_or(0));
    path.retain(|&frame| !code.is_openmp(frame));
    path.extend(inside.and(code.openmp_runtime()).map(|function| Source {
        function,
        file: None,
        line: None,
    }));
}
