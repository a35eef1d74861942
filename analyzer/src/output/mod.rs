//! Views as text, CSV and JSON, and the profile in other tools' formats.
//!
//! - [`report`], [`brief`], [`summary`]: text for people, whose tables are each a [`Grid`]. [`bar`] draws the ledger.
//! - `rows`: CSV and JSON. [`html`]: a page to send to others. `markup` keeps text as text there and in SVG.
//! - `folded`, `flamegraph`, `pprof`, `dot`: stacks. `task_graph`: tasks. `perfetto`, `paraver`, `otf2`: traces.
//! - [`mpitrace`]: IBM's files. [`placement`]: launchers' files.

pub mod bar;
pub mod brief;
mod dot;
mod flamegraph;
mod folded;
pub mod grid;
pub mod html;
mod markup;
pub mod mpitrace;
mod otf2;
mod paraver;
mod perfetto;
pub mod placement;
mod pprof;
pub mod report;
mod rows;
mod summary;
mod task_graph;

pub use dot::dot;
pub use flamegraph::flamegraph;
pub use folded::folded;
pub use grid::Grid;
pub use otf2::Otf2;
pub use paraver::Paraver;
pub use perfetto::perfetto;
pub use pprof::pprof;
pub use rows::{csv, json};
pub use summary::summary;
pub use task_graph::task_graph;
