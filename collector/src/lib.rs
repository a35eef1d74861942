//! Measures a process from inside. It knows no MPI ABI and exports no C symbol: the wrappers tell
//! it what happens.
//!
//! - [`process`], [`thread`]: the state of each, from start to exit. [`deaths`]: how children ended.
//! - [`calls`]: times and tallies MPI calls. [`window`]: the part of a run between init and finalize.
//! - `regions`: the regions that the program marks. [`timeline`]: traces, and the sample of bursts.
//! - [`openmp`]: parallel regions and tasks. [`files`]: I/O by file.
//! - `sampler`: takes stacks on a signal, which [`signal`] shares with the program.
//! - `unwind`, `modules`, `memory`: walk a stack safely inside a signal handler.
//! - `counters`: perf events and the kernel's accounting, with [`descriptors`] kept out of the way.
//! - `recorder`, `status`, `writer`: turn all that into checkpoints, on a thread of their own.
//! - [`arch`], `clock`, [`next`], [`problems`], `stack`, `tally`: what the others stand on.

pub mod arch;
pub mod calls;
mod clock;
mod counters;
pub mod deaths;
pub mod descriptors;
pub mod files;
mod memory;
mod modules;
pub mod next;
pub mod openmp;
pub mod problems;
pub mod process;
mod recorder;
mod regions;
mod sampler;
mod stack;
mod status;
mod tally;
pub mod thread;
pub mod timeline;
mod unwind;
pub mod window;
mod writer;

pub use memory::KeepErrno;
pub use rankscope_format::records::{End, Problem, Sizing, World};
pub use regions::Which;
pub use sampler::signal;
