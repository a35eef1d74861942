//! Where the sampled time went: by function, by line and by call path.

mod flat;
mod paths;
mod tree;

pub use flat::{Flat, FunctionRow, flat};
pub use paths::{Filter, Paths};
pub use tree::{Direction, Node, Tree, tree};

use rankscope_format::records::Mark;

use crate::Scope;
use crate::profile::Place;

/// What the call graph rests on.
#[derive(Default, Clone, Copy)]
pub struct Basis {
    pub samples: u64,
    /// Samples whose stacks end before the thread's start.
    pub cut: u64,
}

pub fn basis(scope: &Scope) -> Basis {
    let mut is_cut = rustc_hash::FxHashMap::default();
    let mut basis = Basis::default();
    for sample in scope.ranks.iter().flat_map(|rank| scope.options.filter.samples(rank)) {
        let outermost = || scope.code().places(sample.stack).last() == Some(Place::Mark(Mark::Cut));
        basis.samples += sample.count;
        basis.cut += if *is_cut.entry(sample.stack).or_insert_with(outermost) { sample.count } else { 0 };
    }
    basis
}
