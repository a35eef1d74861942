//! The life of the process and its threads, and its checkpoints. It knows the probes only as a list.
//!
//! - [`process`], [`thread`]: from start to end, and across `fork`. [`exec`]: starting other programs.
//! - [`interrupts`]: the collector's own signal. [`fatal`], [`actions`]: the signals that end a process.
//! - `checkpoint`: gathers what the `probes` have measured. `description`: its first record. `output`: where it goes.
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
pub mod thread;
pub mod writer;
