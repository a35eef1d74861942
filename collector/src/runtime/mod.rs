//! The life of the process and its threads, and its checkpoints. It knows the probes only as a list.
//!
//! - [`process`], [`thread`]: from start to end, and across `fork`. [`exec`]: starting other programs.
//! - [`interrupts`]: the collector's own signal. [`fatal`], [`actions`]: the signals that end a process.
//! - `checkpoint`: gathers what the `probes` have measured, by the `schedule`.
//! - `description`: a process's first record. `output`: where checkpoints go.
//! - [`writer`]: the thread that makes the checkpoints of an MPI process. [`sandbox`]: programs that confine themselves.

pub mod actions;
mod checkpoint;
mod description;
pub mod exec;
pub mod fatal;
pub mod interrupts;
mod output;
mod probes;
pub mod process;
pub mod sandbox;
mod schedule;
pub mod thread;
pub mod writer;
