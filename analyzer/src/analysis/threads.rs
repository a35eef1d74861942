//! The threads of a rank, and the time that each used.

use std::collections::BTreeMap;

use rankscope_format::records::Mark;
use rustc_hash::FxHashMap;

use super::Scope;
use crate::model::{Code, FunctionId, Measure, Place, Rank, StackId};

/// What lies between the start of a thread and the function that the program gave it.
const STARTERS: [&str; 5] = ["libc.", "libc-", "libpthread", "libstdc++", "ld-"];

pub struct Thread {
    /// 0 is the main thread, and the others follow in the order in which they started.
    pub number: u32,
    /// `None` where no stack reaches that far.
    pub start_function: Option<FunctionId>,
    /// From its samples. `None` where those are not of CPU time.
    pub cpu: Option<u64>,
    /// `None` where blocking was not measured, and for a helper that hardly does anything but wait.
    pub blocked: Option<u64>,
    pub name: Option<String>,
}

/// The outermost function that the thread itself ran, past the C library's.
fn start_function(code: &Code, stack: StackId) -> Option<FunctionId> {
    // Above this mark lies the stack of the thread that opened a worker's region.
    let own: Vec<Place> = code.places(stack).take_while(|&place| place != Place::Mark(Mark::Team)).collect();
    if matches!(own.last(), Some(Place::Mark(_))) {
        return None;
    }
    let mut functions = own.iter().rev().flat_map(|&place| code.sources(place)).map(|source| source.function);
    if let Some(main) = functions.clone().find(|&function| code.name(function) == "main") {
        return Some(main);
    }
    functions.find(|&function| {
        !STARTERS.iter().any(|library| code.module_name(function).starts_with(library))
            && !code.name(function).starts_with("std::")
    })
}

/// Those that have a sample on the CPU or off it, by number.
pub fn of_rank(scope: &Scope, rank: &Rank) -> Vec<Thread> {
    let mut weights: BTreeMap<u32, FxHashMap<Option<FunctionId>, u64>> = BTreeMap::new();
    for sample in scope.options.filter.samples(rank, &scope.profile.sampled) {
        let start = start_function(scope.code(), sample.stack);
        *weights.entry(sample.thread).or_default().entry(start).or_default() += sample.weight;
    }
    let mut blocked = FxHashMap::<u32, u64>::default();
    for sample in scope.options.filter.samples(rank, &Measure::BlockedTime) {
        *blocked.entry(sample.thread).or_default() += sample.weight;
        weights
            .entry(sample.thread)
            .or_default()
            .entry(start_function(scope.code(), sample.stack))
            .or_default();
    }
    let names: FxHashMap<u32, &String> =
        rank.thread_names.iter().map(|(thread, name)| (*thread, name)).collect();
    let thread = |(number, by_start): (u32, FxHashMap<Option<FunctionId>, u64>)| Thread {
        number,
        start_function: by_start
            .iter()
            .filter_map(|(&start, &weight)| Some((weight, start?)))
            .max()
            .map(|most| most.1),
        cpu: (scope.profile.sampled == Measure::CpuTime).then(|| by_start.values().sum()),
        blocked: blocked.get(&number).copied().or((number == 0 && rank.account().is_some()).then_some(0)),
        name: names.get(&number).map(|&name| name.clone()),
    };
    weights.into_iter().map(thread).collect()
}
