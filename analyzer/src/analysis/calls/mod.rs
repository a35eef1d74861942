//! Where the sampled time went: by function, by line and by call path.

mod assembly;
mod flat;
mod graph;
mod paths;
mod shares;
mod source;
mod tree;

pub use assembly::assembly;
pub use flat::{Flat, FunctionRow, flat, libraries, lines};
pub use graph::{Edge, graph};
pub use paths::Paths;
pub use shares::Share;
pub use source::{Listing, Row, source, source_at};
pub use tree::{Direction, Flame, Node, Tree, tree};

use rankscope_format::records::Mark;

use crate::analysis::Scope;
use crate::model::Place;

/// What the call graph rests on.
#[derive(Default, Clone, Copy)]
pub struct Basis {
    pub samples: u64,
    /// Samples whose stacks end before the thread's start.
    pub cut: u64,
    /// Callers were not sampled, but estimated from counts of calls.
    pub estimated: bool,
}

pub fn basis(scope: &Scope) -> Basis {
    let mut is_cut = rustc_hash::FxHashMap::default();
    let mut basis = Basis { estimated: flat::call_counts(scope).is_some(), ..Basis::default() };
    let paths = Paths::of(scope);
    for (_, sample) in scope.ranks.iter().flat_map(|rank| paths.samples(scope, rank)) {
        let outermost =
            || !basis.estimated && scope.code().places(sample.stack).last() == Some(Place::Mark(Mark::Cut));
        basis.samples += sample.count;
        basis.cut += if *is_cut.entry(sample.stack).or_insert_with(outermost) { sample.count } else { 0 };
    }
    basis
}
