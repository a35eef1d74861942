//! A file or folder for each thing that is measured. Each has a [`probe::Probe`], through which the runtime reaches
//! it, and functions of its own for the wrappers. A probe uses only those before it:
//!
//! - `usage`: the kernel's totals for the process. `account`: those of one thread, for the ledger.
//! - `memory`: what is resident, and its limit. [`deaths`]: the signals that end the process and its children.
//! - [`files`]: I/O by file. `counters`: perf events and the kernel's accounting, by thread.
//! - `energy`: what the host uses.
//! - [`timeline`]: traces, and the sample of bursts. [`calls`]: MPI calls, and the window that they lie in.
//! - [`regions`]: what the program marks. [`openmp`]: parallel regions and tasks.
//! - `samples`: stacks on the CPU. [`blocking`]: stacks off it. [`heap`]: stacks that allocate.

pub(crate) mod probe;

pub(crate) mod account;
pub mod blocking;
pub mod calls;
pub(crate) mod counters;
pub mod deaths;
pub(crate) mod energy;
pub mod files;
pub mod heap;
pub(crate) mod memory;
pub mod openmp;
pub mod regions;
pub(crate) mod samples;
pub mod timeline;
pub(crate) mod usage;
