//! Files for other programs to read.

mod dot;
mod flamegraph;
mod folded;
pub mod mpitrace;
pub mod placement;
mod pprof;
mod rows;

pub use dot::dot;
pub use flamegraph::flamegraph;
pub use folded::folded;
pub use pprof::pprof;

pub use rows::{csv, json};
