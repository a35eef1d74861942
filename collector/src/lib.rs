//! Measures a process from inside. It knows no MPI ABI and exports no C symbol: the wrappers tell it what happens.
//!
//! It is a guest in the program. It has its own memory and makes its own system calls, so any of it may run in a
//! signal handler or just after `fork`, and neither a sanitizer nor another preloaded library sees it work.
//!
//! Each folder uses only those before it:
//!
//! - [`sys`]: the machine, the kernel and the C library.
//! - [`state`]: what every part may ask about the process, and a way to ask for a checkpoint.
//! - [`store`]: tallies, rings and tables that one thread writes while another reads.
//! - [`stacks`]: loaded binaries, unwinding and call sites.
//! - [`probes`]: a file or folder for each thing that is measured.
//! - [`runtime`]: the life of the process and its threads, and its checkpoints.

#[macro_use]
pub mod sys;

pub mod probes;
pub mod runtime;
pub mod stacks;
pub mod state;
pub mod store;
