//! Files for other programs to read.

mod dot;
mod flamegraph;
mod folded;
pub mod mpitrace;
mod paraver;
mod perfetto;
pub mod placement;
mod pprof;
mod rows;

pub use dot::dot;
pub use flamegraph::flamegraph;
pub use folded::folded;
pub use paraver::Paraver;
pub use perfetto::perfetto;
pub use pprof::pprof;

pub use rows::{csv, json};
