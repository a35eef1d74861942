//! Turns stacks of addresses into paths of functions, as the user's filters would have them.

use rustc_hash::FxHashMap;

use crate::profile::{Code, Place, Rank, Sample, Source, StackId};
use crate::{NumberSet, Scope};

#[derive(Default, Clone)]
pub struct Filter {
    pub threads: Option<NumberSet>,
    /// Show the frames below an MPI routine.
    pub mpi_internals: bool,
}

impl Filter {
    pub fn samples<'a>(&self, rank: &'a Rank) -> impl Iterator<Item = &'a Sample> {
        rank.samples
            .iter()
            .filter(|sample| self.threads.as_ref().is_none_or(|threads| threads.contains(sample.thread)))
    }

    /// Whether every sample counts, so that the time with no sample belongs beside them.
    pub fn keeps_all(&self) -> bool {
        self.threads.is_none()
    }
}

/// The path of each stack in a scope's samples.
pub struct Paths {
    index: FxHashMap<StackId, Option<usize>>,
    /// Outermost first, and never empty.
    pub paths: Vec<Vec<Source>>,
}

impl Paths {
    pub fn of(scope: &Scope) -> Paths {
        let filter = &scope.options.filter;
        let (mut index, mut paths) = (FxHashMap::default(), Vec::new());
        for sample in scope.ranks.iter().flat_map(|rank| filter.samples(rank)) {
            index.entry(sample.stack).or_insert_with(|| {
                paths.push(path(scope.code(), sample.stack, filter)?);
                Some(paths.len() - 1)
            });
        }
        Paths { index, paths }
    }

    /// A rank's samples that pass the filter, each with the index of its path.
    pub fn samples<'a>(&self, scope: &Scope, rank: &'a Rank) -> impl Iterator<Item = (usize, &'a Sample)> {
        scope.options.filter.samples(rank).filter_map(|sample| Some((self.index[&sample.stack]?, sample)))
    }
}

fn path(code: &Code, stack: StackId, filter: &Filter) -> Option<Vec<Source>> {
    let mut places: Vec<Place> = code.places(stack).collect();
    places.reverse();
    if let Some(routine) =
        places.iter().position(|place| matches!(place, Place::Routine(_))).filter(|_| !filter.mpi_internals)
    {
        places.truncate(routine + 1);
    }
    // The C library's frames above `main` are the same in every stack.
    let is_main = |&place: &Place| {
        matches!(place, Place::Code(module, _) if code.module(module).main.is_some())
            && code.name(code.sources(place)[0].function) == "main"
    };
    let start = places.iter().take(5).position(is_main).unwrap_or(0);
    let mut path: Vec<Source> = Vec::new();
    for (at, &place) in places.iter().enumerate().skip(start) {
        // The routine's own function, just below its wrapper, would be the same name twice.
        let repeats = at > 0
            && matches!(places[at - 1], Place::Routine(name) if code.text(name) == code.name(code.sources(place)[0].function));
        path.extend(&code.sources(place)[usize::from(repeats)..]);
    }
    (!path.is_empty()).then_some(path)
}
