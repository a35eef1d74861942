//! What the command, the collector and the analyzer agree on: a profile's bytes on disk, and how
//! a run is described to the processes in it. `docs/format.md` is the specification.
//!
//! - [`records`]: what a chunk can hold. [`events`]: the record of what happened when.
//! - [`chunk`]: framing, checksums, and finding the next sound chunk after damage.
//! - [`directory`]: the names of the files in a profile.
//! - [`settings`]: what `rankscope run` asks of the collector.
//! - [`launcher`]: which job and rank a process belongs to, without asking MPI.
#![forbid(unsafe_code)]

pub mod chunk;
pub mod directory;
pub mod events;
pub mod launcher;
pub mod records;
pub mod settings;
