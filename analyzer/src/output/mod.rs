//! Views as text, CSV and JSON, and the profile in other tools' formats.
//!
//! - [`report`], [`brief`], [`summary`]: text for people, whose tables are each a [`Grid`]. [`bar`] draws the ledger.
//! - `rows`: CSV and JSON.
//! - `folded`, `flamegraph`, `pprof`, `dot`: stacks. `perfetto`, `paraver`: traces.
//! - [`mpitrace`]: IBM's files. [`placement`]: launchers' files.

pub mod bar;
pub mod brief;
mod dot;
mod flamegraph;
mod folded;
pub mod grid;
pub mod mpitrace;
mod paraver;
mod perfetto;
pub mod placement;
mod pprof;
pub mod report;
mod rows;
mod summary;

pub use dot::dot;
pub use flamegraph::flamegraph;
pub use folded::folded;
pub use grid::Grid;
pub use paraver::Paraver;
pub use perfetto::perfetto;
pub use pprof::pprof;
pub use rows::{csv, json};
pub use summary::summary;
